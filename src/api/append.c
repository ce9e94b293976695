/* Appending, in one call or in stages, and making a table ready for it. */
#include "write/append/append.h"

#include "api/adapt.h"
#include "api/table.h"
#include "column/arrow/array.h"
#include "column/arrow/schema.h"
#include "column/arrow/stream.h"
#include "column/cast.h"
#include "maintain/reshape.h"
#include "varve/adapt.h"
#include "varve/staged.h"
#include "write/append/staged.h"

/* Leaves out the plain columns that the table has: their Arrow types need only convert. */
static varve_status import_candidates(struct arena *arena, const struct ArrowSchema *schema,
                                      const struct table_state *state, struct type *out,
                                      varve_error *err)
{
    struct ArrowSchema rest = *schema;

    TRY(arrow_schema_import(arena, schema, ARROW_FOR_DATA, out, err));
    if (strcmp(schema->format, "+s") == 0) {
        rest.n_children = 0;
        TRY(ARENA_NEW(arena, rest.children, schema->n_children, err));
        for (size_t i = 0; i < out->field_count; i++) {
            const struct field *field = &out->fields[i];

            if (type_is_nested(&field->type) || type_find_name(state->schema, field->name) < 0)
                rest.children[rest.n_children++] = schema->children[i];
        }
    }
    return arrow_schema_import(
        arena, &rest, state->metadata->format_version >= 3 ? ARROW_FOR_V3_TABLE : ARROW_FOR_TABLE,
        out, err);
}

static varve_status add_new_columns(varve_table *table, struct ArrowArrayStream *data,
                                    const varve_append_options *options, varve_error *err)
{
    struct table_state *state = NULL;
    struct ArrowSchema schema = {0};
    struct arena arena = {0};
    varve_append_options own;
    struct type columns;
    varve_status rc;

    TRY(options_read(options, &own, sizeof own, err));
    if (!own.add_columns || !data || !data->release)
        return VARVE_OK;
    TRY_DONE(arrow_stream_check(data, data->get_schema(data, &schema), err));
    TRY_DONE(table_current(table->table, TABLE_AGE_FRESH, &state, err));
    TRY_DONE(import_candidates(&arena, &schema, state, &columns, err));
    TRY_DONE(table_evolve(table->table, &(struct evolution){.wanted = &columns}, err));
done:
    if (schema.release)
        schema.release(&schema);
    arena_reset(&arena);
    table_state_release(state);
    return rc;
}

static bool values_fit(struct vector *values, const struct field *column)
{
    struct field optional = *column;

    optional.required = false;
    return vector_cast(values, &optional, 0, NULL) != VARVE_INVALID;
}

/* Leaves in `given`, the columns of the caller's rows, those whose values `schema` cannot hold. */
static varve_status keep_misfits(struct arena *arena, const varve_adapt_options *options,
                                 const struct type *schema, struct type *given, varve_error *err)
{
    const struct row_range all = {0, (uint64_t)MAX(options->rows->length, 0)};
    struct type misfits = {.kind = TYPE_STRUCT};
    struct vector batch = {0};
    varve_status rc;

    TRY(ARENA_NEW(arena, misfits.fields, given->field_count, err));
    TRY_DONE(arrow_array_import(options->schema, options->rows, all, given, 0, &batch, err));
    for (size_t i = 0; i < given->field_count; i++) {
        const int found = type_find_name(schema, given->fields[i].name);

        if (found >= 0 && !values_fit(&batch.children[i], &schema->fields[found]))
            misfits.fields[misfits.field_count++] = given->fields[i];
    }
done:
    vector_reset(&batch);
    *given = misfits;
    return rc;
}

/* `*needed` is about the table as it was last seen. */
static varve_status plan_adaption(struct arena *arena, const struct table_state *state,
                                  const varve_adapt_options *options, struct evolution *out,
                                  enum reshape_outcome *needed, varve_error *err)
{
    struct evolution_plan plan;
    struct type *wanted;
    struct type *widest;
    struct type extended;

    TRY(ARENA_NEW(arena, wanted, 1, err));
    TRY(ARENA_NEW(arena, widest, 1, err));
    TRY(import_candidates(arena, options->schema, state, wanted, err));
    TRY(arrow_schema_import(arena, options->schema, ARROW_FOR_DATA, widest, err));
    *out = (struct evolution){.wanted = wanted,
                              .widest = widest,
                              .layout.tags = {(const char **)options->tags, options->tag_count}};

    /* Most rows have the table's types, and are spared a look at their values. */
    const varve_status rc = evolution_plan(arena, state, out, &plan, err);
    if (options->rows && (rc != VARVE_OK || plan.change.update_count)) {
        TRY(columns_after_adding(arena, state, wanted, &extended, err));
        TRY(keep_misfits(arena, options, &extended, widest, err));
        TRY(evolution_plan(arena, state, out, &plan, err));
    } else {
        TRY(rc);
    }
    *needed = !plan.change.update_count ? RESHAPE_NOTHING
              : plan.rewrites           ? RESHAPE_REWRITE
                                        : RESHAPE_METADATA;
    return VARVE_OK;
}

static varve_status check_adapt_options(const varve_adapt_options *options, varve_error *err)
{
    if (!options->schema || !options->schema->format || strcmp(options->schema->format, "+s") != 0)
        return error_set(err, VARVE_INVALID, "the rows need a schema, which is a struct");
    for (size_t i = 0; i < options->tag_count; i++) {
        if (!options->tags || !options->tags[i])
            return error_set(err, VARVE_INVALID, "a tag has no name");
    }
    return VARVE_OK;
}

varve_status adapt_table(varve_table *table, struct writer *writer,
                         const varve_adapt_options *options, varve_adapt_result *result,
                         varve_error *err)
{
    enum reshape_outcome outcome = RESHAPE_NOTHING;
    struct table_state *state = NULL;
    varve_obstacle obstacle = VARVE_OBSTACLE_NONE;
    struct reshape reshape = {0};
    struct arena arena = {0};
    varve_adapt_options own;
    enum reshape_outcome needed = RESHAPE_NOTHING;
    varve_status rc;

    TRY_DONE(options_read(options, &own, sizeof own, err));
    TRY_DONE(check_adapt_options(&own, err));
    TRY_DONE(table_current(table->table, TABLE_AGE_ANY, &state, err));
    rc = plan_adaption(&arena, state, &own, &reshape.evolution, &needed, err);

    /* What an old state refuses, another caller may have settled since. */
    if (rc == VARVE_INVALID) {
        table_state_release(state);
        TRY_DONE(table_current(table->table, TABLE_AGE_FRESH, &state, err));
        rc = plan_adaption(&arena, state, &own, &reshape.evolution, &needed, err);
    }
    reshape.progress = own.progress;
    if (rc != VARVE_OK)
        error_prefix(err, "adapt %s", table->table->name);
    if (rc != VARVE_OK || needed == RESHAPE_NOTHING)
        goto done;

    const bool pauses = writer && needed == RESHAPE_REWRITE;
    if (pauses)
        TRY_DONE(writer_pause(writer, err));
    rc = upkeep_reshape(&table->lake->upkeep, table->table, "adapt", reshape, &outcome, err);
    if (pauses)
        writer_resume(writer);
    if (rc == VARVE_INVALID)
        obstacle = outcome == RESHAPE_BLOCKED ? VARVE_OBSTACLE_DEPENDENT : VARVE_OBSTACLE_VALUE;
done:
    result_write(
        result,
        &(varve_adapt_result){.changed = outcome == RESHAPE_METADATA || outcome == RESHAPE_REWRITE,
                              .rewritten = outcome == RESHAPE_REWRITE,
                              .obstacle = obstacle},
        sizeof(varve_adapt_result));
    table_state_release(state);
    arena_reset(&arena);
    return rc;
}

varve_status varve_table_adapt(varve_table *table, const varve_adapt_options *options,
                               varve_adapt_result *result, varve_error *err)
{
    return adapt_table(table, NULL, options, result, err);
}

varve_status varve_table_append(varve_table *table, struct ArrowArrayStream *data,
                                const varve_append_options *options, varve_append_result *result,
                                varve_error *err)
{
    const varve_append_result nothing = {0};
    struct batch_source *source;

    result_write(result, &nothing, sizeof nothing);
    varve_status rc = add_new_columns(table, data, options, err);
    if (rc != VARVE_OK) {
        if (data && data->release)
            data->release(data);
        return rc;
    }
    TRY(arrow_source_open(data, NULL, NULL, &source, err));
    rc = append_check_keys(table->table, source->schema, err);
    if (rc == VARVE_OK)
        rc = upkeep_append(&table->lake->upkeep, table->table, source, options, result, err);
    source->close(source);
    return rc;
}

varve_status varve_table_plan_append(varve_table *table, const char *batch_id, char **plan,
                                     bool *duplicate, varve_error *err)
{
    bool known = false;

    *plan = NULL;
    const varve_status rc = staged_plan(table->table, batch_id, plan, &known, err);
    if (duplicate)
        *duplicate = rc == VARVE_OK && known;
    return rc;
}

varve_status varve_table_write_part(varve_table *table, const char *plan, uint32_t part,
                                    struct ArrowArrayStream *data,
                                    const varve_part_options *options, char **description,
                                    varve_error *err)
{
    struct batch_source *source;
    varve_part_options own;

    *description = NULL;
    TRY(arrow_source_open(data, NULL, NULL, &source, err));

    varve_status rc = options_read(options, &own, sizeof own, err);
    if (rc == VARVE_OK)
        rc = append_check_keys(table->table, source->schema, err);
    if (rc == VARVE_OK)
        rc = staged_write(table->table, plan, part, source, &own.progress, description, err);
    source->close(source);
    return rc;
}

varve_status varve_table_commit_parts(varve_table *table, const char *plan,
                                      const char *const *descriptions, size_t count,
                                      const varve_append_options *options,
                                      varve_append_result *result, varve_error *err)
{
    const varve_append_result nothing = {0};
    struct append_result written;
    varve_commit_options commit;
    varve_append_options own;

    result_write(result, &nothing, sizeof nothing);
    TRY(options_read(options, &own, sizeof own, err));
    TRY(options_read(own.commit, &commit, sizeof commit, err));
    if (own.batch_id || own.add_columns)
        return error_set(err, VARVE_INVALID,
                         "give the batch id to the plan, and add columns before making it");

    const struct append_options wanted = {NULL, own.progress, &commit, own.keep_ingest_time};
    const varve_status rc =
        staged_commit(table->table, plan, descriptions, count, &wanted, &written, err);
    if (rc == VARVE_OK)
        upkeep_after_append(&table->lake->upkeep, table->table, &own, &written, result);
    append_result_reset(&written);
    return rc;
}
