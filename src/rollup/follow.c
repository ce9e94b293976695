/* A rollup follows the changes to its source: its columns take the types that their functions now
 * give, and if a function follows one series, it gains the tags that the source's key has gained.
 * Its figures are converted and not computed again, since their rows may have expired. */
#include "base/ascii.h"
#include "column/cast.h"
#include "delta/describe.h"
#include "rollup/rollup.h"
#include "write/change/reshape.h"
#include "write/marks.h"
#include "write/rewrite.h"

static size_t column_count(const struct rollup *rollup)
{
    return rollup->source->key_count + rollup->call_count + rollup->derived_count + 1;
}

/* One of that many columns, or NULL for a key that it lacks, and the type that is called for. */
static const struct field *column_at(const struct rollup *rollup, size_t i,
                                     const struct type **wanted)
{
    if (i < rollup->source->key_count) {
        *wanted = &rollup->source->sort_columns[i]->type;
        return rollup->keys[i];
    }
    i -= rollup->source->key_count;
    if (i < rollup->call_count) {
        *wanted = aggregate_call_type(&rollup->calls[i]);
        return rollup->call_columns[i];
    }
    i -= rollup->call_count;
    if (i == rollup->derived_count) {
        *wanted = &rollup->source->time->type;
        return rollup->view.time;
    }
    *wanted = &rollup->derived[i].expression->field.type;
    return rollup->derived[i].column;
}

/* Fails unless `schema`, which may be the rollup's, has those types. */
static varve_status check_types(const struct rollup *rollup, const struct type *schema,
                                varve_error *err)
{
    char has[TYPE_TEXT_SIZE];
    char needs[TYPE_TEXT_SIZE];

    for (size_t i = 0; i < column_count(rollup); i++) {
        const struct type *wanted;
        const struct field *column = column_at(rollup, i, &wanted);

        if (column &&
            !type_equal(&schema->fields[column - rollup->view.schema->fields].type, wanted))
            return error_set(err, VARVE_UNSUPPORTED,
                             "its column '%s' is %s, and the source calls for %s", column->name,
                             type_text(&column->type, has), type_text(wanted, needs));
    }
    return VARVE_OK;
}

static bool follows_series(const struct rollup *rollup)
{
    for (size_t i = 0; i < rollup->call_count; i++) {
        if (rollup->calls[i].function->needs_one_series)
            return true;
    }
    return false;
}

/* A column of the source's series key, or NULL. */
static const struct field *find_missing_key(const struct rollup *rollup)
{
    if (!follows_series(rollup))
        return NULL;
    for (size_t i = 0; i < rollup->source->key_count; i++) {
        if (!rollup->keys[i])
            return rollup->source->sort_columns[i];
    }
    return NULL;
}

bool rollup_is_behind(const struct rollup *rollup)
{
    return check_types(rollup, rollup->view.schema, NULL) != VARVE_OK || find_missing_key(rollup);
}

/* Types. */

static varve_status check_time_unit(const struct rollup *rollup, varve_error *err)
{
    if (type_equal(&rollup->view.time->type, &rollup->source->time->type))
        return VARVE_OK;
    if (follows_series(rollup))
        return error_set(err, VARVE_UNSUPPORTED, "its functions over steps count in microseconds");
    if (properties_get(&rollup->view.metadata->properties, PROPERTY_DELTA_PUBLISH))
        return error_set(err, VARVE_UNSUPPORTED,
                         "it is published for Delta, which has no nanoseconds");
    return VARVE_OK;
}

static varve_status plan_types(struct arena *arena, const struct rollup *rollup,
                               struct evolution *evolution, struct evolution_plan *plan,
                               varve_error *err)
{
    struct type *widest;

    TRY(check_time_unit(rollup, err));
    TRY(ARENA_NEW(arena, widest, 1, err));
    TRY(ARENA_NEW(arena, widest->fields, column_count(rollup), err));
    widest->kind = TYPE_STRUCT;
    for (size_t i = 0; i < column_count(rollup); i++) {
        const struct type *wanted;
        const struct field *column = column_at(rollup, i, &wanted);

        if (column)
            widest->fields[widest->field_count++] =
                (struct field){.name = column->name, .type = *wanted};
    }
    *evolution = (struct evolution){.widest = widest, .widens_sums = true};
    TRY(evolution_plan(arena, rollup->view.state, evolution, plan, err));

    /* An expression may read the bucket, and count in its unit. */
    if (rollup->derived_count && !type_equal(&rollup->view.time->type, &rollup->source->time->type))
        return error_set(err, VARVE_UNSUPPORTED, "its column '%s' is an expression",
                         rollup->derived->column->name);
    return check_types(rollup, plan->schema, err);
}

static varve_status check_figures_fit(const struct view *view, const struct type *schema,
                                      varve_error *err)
{
    struct stored_rows rows = stored_rows_of(view, view->files, view->file_count, view->schema);
    struct batch_source *converted;
    uint64_t count;

    TRY(conform_source_open(&rows.source, schema, NULL, &converted, err));

    const varve_status rc = source_drain(converted, &count, err);
    converted->close(converted);
    return rc;
}

/* Keys. */

/* Of a key that the source had in its rows before, the rollup's figures know nothing. */
static varve_status check_keys_are_later(const struct rollup *rollup, varve_error *err)
{
    for (size_t i = 0; find_missing_key(rollup) && i < rollup->source->key_count; i++) {
        const char *name = rollup->source->sort_columns[i]->name;

        if (!rollup->keys[i] && !layout_is_later_key(rollup->source->state, name))
            return error_set(err, VARVE_UNSUPPORTED,
                             "it follows one series at a time, and does not group by '%s'", name);
    }
    return VARVE_OK;
}

/* Adds to the definition the column that the attempt adds to the table. */
static varve_status define_key(void *context, struct transaction *transaction,
                               const struct table_state *base, varve_error *err)
{
    const struct rollup *rollup = context;
    struct rollup_definition definition = rollup->definition;
    const size_t count = definition.column_count++;
    struct buf text = {0};

    if (base->version != rollup->view.state->version)
        return error_set(err, VARVE_CONFLICT, "others keep committing to it");
    TRY(ARENA_NEW(transaction_arena(transaction), definition.columns, count + 1, err));
    memcpy(definition.columns, rollup->definition.columns, count * sizeof *definition.columns);
    definition.columns[count] = (struct rollup_column){.id = base->metadata->last_column_id + 1,
                                                       .source_id = find_missing_key(rollup)->id};
    rollup_definition_put_json(&definition, &(struct json_writer){.out = &text});

    varve_status rc = buf_check(&text, err);
    if (rc == VARVE_OK)
        rc = transaction_set_property(transaction, PROPERTY_ROLLUP, buf_text(&text), err);
    buf_reset(&text);
    return rc;
}

static bool has_name(const struct type *schema, const char *name)
{
    for (size_t i = 0; i < schema->field_count; i++) {
        if (ascii_is_word(slice_of_text(name), schema->fields[i].name))
            return true;
    }
    return false;
}

static varve_status add_key(struct arena *arena, const struct rollup *rollup,
                            const struct field *source, varve_error *err)
{
    struct field key = {.name = source->name, .type = source->type};
    const struct type wanted = {.kind = TYPE_STRUCT, .field_count = 1, .fields = &key};
    const struct reshape reshape = {
        .evolution = {.wanted = &wanted, .layout.tags = {&key.name, 1}},
        .hook = define_key,
        .hook_context = (void *)rollup,
    };
    enum reshape_outcome outcome;

    TRY(check_keys_are_later(rollup, err));
    while (key.name && has_name(rollup->view.schema, key.name))
        key.name = arena_format(arena, "%s_", key.name);
    return key.name ? write_reshape(rollup->table, &reshape, &outcome, err) : error_no_memory(err);
}

varve_status rollup_catch_up(const struct rollup *rollup, varve_error *err)
{
    const struct field *key = find_missing_key(rollup);
    enum reshape_outcome outcome;
    struct reshape reshape = {0};
    struct evolution_plan plan;
    struct arena arena = {0};
    varve_status rc = key ? add_key(&arena, rollup, key, err)
                          : plan_types(&arena, rollup, &reshape.evolution, &plan, err);

    if (rc == VARVE_OK && !key)
        rc = write_reshape(rollup->table, &reshape, &outcome, err);
    arena_reset(&arena);
    return rc;
}

varve_status rollup_check_can_catch_up(const struct rollup *rollup, varve_error *err)
{
    struct evolution evolution;
    struct evolution_plan plan;
    struct arena arena = {0};
    varve_status rc;

    TRY(check_keys_are_later(rollup, err));
    TRY_DONE(plan_types(&arena, rollup, &evolution, &plan, err));
    if (plan.rewrites)
        rc = check_figures_fit(&rollup->view, plan.schema, err);
done:
    arena_reset(&arena);
    return rc;
}
