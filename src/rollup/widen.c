/* When a column of the source is widened, the rollup's columns that come from it follow. */
#include "rollup/rollup.h"
#include "table/commit/transaction.h"

/* Field ids stay as they are. */
static bool widen_type(struct type *type, const struct type *wanted)
{
    if (!type_is_nested(type)) {
        if (!type_widens_to(type, wanted))
            return false;
        *type = *wanted;
        return true;
    }
    if (type->kind != wanted->kind || type->field_count != wanted->field_count)
        return false;
    for (size_t i = 0; i < type->field_count; i++) {
        if (!widen_type(&type->fields[i].type, &wanted->fields[i].type))
            return false;
    }
    return true;
}

static varve_status widen_column(struct type *schema, const struct field *column,
                                 const struct type *wanted, varve_error *err)
{
    struct type *type = &schema->fields[type_find_id(schema, column->id)].type;
    char has[TYPE_TEXT_SIZE];
    char needs[TYPE_TEXT_SIZE];

    if (widen_type(type, wanted) && type_equal(type, wanted))
        return VARVE_OK;
    return error_set(err, VARVE_UNSUPPORTED, "its column '%s' is %s, and the source calls for %s",
                     column->name, type_text(&column->type, has), type_text(wanted, needs));
}

static varve_status widen_schema(const struct rollup *rollup, struct type *schema, varve_error *err)
{
    const struct view *source = rollup->source;

    for (size_t i = 0; i < source->key_count; i++) {
        if (rollup->keys[i])
            TRY(widen_column(schema, rollup->keys[i], &source->sort_columns[i]->type, err));
    }
    for (size_t i = 0; i < rollup->call_count; i++) {
        TRY(widen_column(schema, rollup->call_columns[i], aggregate_call_type(&rollup->calls[i]),
                         err));
    }
    return VARVE_OK;
}

varve_status rollup_widen(const struct rollup *rollup, varve_error *err)
{
    struct schema schema = {0};
    const struct requirement same_schema = {.kind = REQUIRE_CURRENT_SCHEMA,
                                            .number = rollup->view.metadata->schema->id};
    const struct update add = {.kind = UPDATE_ADD_SCHEMA, .schema = &schema};
    const struct update select = {.kind = UPDATE_SET_CURRENT_SCHEMA, .number = UPDATE_LAST_ADDED};
    struct transaction *transaction;
    varve_status rc;

    TRY(transaction_begin(rollup->table, OPERATION_APPEND, &transaction, err));
    TRY_DONE(type_copy(transaction_arena(transaction), rollup->view.schema, &schema.type, err));
    TRY_DONE(widen_schema(rollup, &schema.type, err));
    TRY_DONE(transaction_require(transaction, &same_schema, err));
    TRY_DONE(transaction_update(transaction, &add, err));
    TRY_DONE(transaction_update(transaction, &select, err));
    rc = transaction_commit(transaction, NULL, err);
done:
    transaction_free(transaction);
    return rc;
}
