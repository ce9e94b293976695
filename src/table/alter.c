/* Changes to a table's settings and columns. Each is worked out in a hook, against the very state
 * that it is committed on. */
#include "table/columns.h"
#include "table/settings.h"
#include "table/transaction.h"

static varve_status commit_with_hook(struct table *table, transaction_hook hook,
                                     const void *context, varve_error *err)
{
    struct transaction *transaction;
    varve_status rc;

    TRY_DONE(transaction_begin(table, OPERATION_APPEND, &transaction, err));
    TRY_DONE(transaction_add_hook(transaction, hook, (void *)context, err));
    TRY_DONE(transaction_commit(transaction, NULL, err));

done:
    transaction_free(transaction);
    return rc;
}

static varve_status change_setting(struct transaction *transaction, const varve_property *given,
                                   struct contract *contract, varve_error *err)
{
    struct arena *arena = transaction_arena(transaction);
    const struct setting *setting;
    const char *stored = NULL;

    if (setting_is_foreign(given->name))
        return transaction_set_property(transaction, given->name, given->value, err);
    TRY(setting_lookup(given->name, &setting, err));
    if (setting->scope != SCOPE_TABLE && setting->scope != SCOPE_SESSION)
        return setting_refuse(setting, "on an existing table", err);
    TRY(setting_parse(setting, given->value, arena, contract, err));
    if (given->value)
        TRY(setting_text(setting, contract, arena, &stored, err));
    return transaction_set_property(transaction, setting->property, stored, err);
}

static varve_status change_settings(void *context, struct transaction *transaction,
                                    const struct table_state *base, varve_error *err)
{
    const struct properties *settings = context;
    struct contract contract = base->contract;

    for (size_t i = 0; i < settings->count; i++)
        TRY(change_setting(transaction, &settings->items[i], &contract, err));
    return columns_check_contract(base->schema, &contract, err);
}

varve_status table_alter(struct table *table, const varve_property *settings, size_t count,
                         varve_error *err)
{
    const struct properties given = {settings, count};

    return commit_with_hook(table, change_settings, &given, err);
}

static varve_status replace_schema(struct transaction *transaction, const struct table_state *base,
                                   const struct schema *schema, varve_error *err)
{
    const struct requirement same_schema = {.kind = REQUIRE_CURRENT_SCHEMA,
                                            .number = base->metadata->schema->id};
    const struct requirement same_ids = {.kind = REQUIRE_LAST_COLUMN_ID,
                                         .number = base->metadata->last_column_id};
    const struct update add = {.kind = UPDATE_ADD_SCHEMA, .schema = schema};
    const struct update select = {.kind = UPDATE_SET_CURRENT_SCHEMA, .number = UPDATE_LAST_ADDED};

    TRY(transaction_require(transaction, &same_schema, err));
    TRY(transaction_require(transaction, &same_ids, err));
    TRY(transaction_update(transaction, &add, err));
    return transaction_update(transaction, &select, err);
}

static varve_status add_missing_columns(void *context, struct transaction *transaction,
                                        const struct table_state *base, varve_error *err)
{
    const struct type *wanted = context;
    const size_t old_count = base->schema->field_count;
    struct arena *arena = transaction_arena(transaction);
    int32_t last_id = base->metadata->last_column_id;
    struct type added = {.kind = TYPE_STRUCT};
    struct schema *schema;
    struct field *fields;

    TRY(ARENA_NEW(arena, fields, old_count + wanted->field_count, err));
    memcpy(fields, base->schema->fields, old_count * sizeof *fields);
    added.fields = fields + old_count;
    for (size_t i = 0; i < wanted->field_count; i++) {
        if (type_find_name(base->schema, wanted->fields[i].name) != COLUMN_NONE)
            continue;
        TRY(column_copy(arena, &wanted->fields[i], &added.fields[added.field_count], err));
        added.fields[added.field_count++].required = false;
    }
    if (!added.field_count)
        return VARVE_OK;

    TRY(ARENA_NEW(arena, schema, 1, err));
    schema->type = (struct type){
        .kind = TYPE_STRUCT, .field_count = old_count + added.field_count, .fields = fields};
    TRY(columns_check_names(&schema->type, err));
    type_assign_ids(&added, &last_id);
    return replace_schema(transaction, base, schema, err);
}

varve_status table_add_columns(struct table *table, const struct type *columns, varve_error *err)
{
    return commit_with_hook(table, add_missing_columns, columns, err);
}
