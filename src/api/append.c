#include "write/append/append.h"

#include "api/handles.h"
#include "column/arrow/schema.h"
#include "column/arrow/stream.h"
#include "maintain/derived.h"
#include "rollup/rollup.h"
#include "table/evolve.h"
#include "text/parse/line_protocol.h"

static varve_append_result public_result(const struct append_result *result)
{
    return (varve_append_result){
        .rows = result->rows,
        .rows_replaced = result->rows_replaced,
        .rows_differing = result->rows_differing,
        .rows_superseded = result->rows_superseded,
        .rows_unchanged = result->rows_unchanged,
        .rows_future = result->rows_future,
        .rows_expired = result->rows_expired,
        .files = result->files,
        .bytes = result->bytes,
        .version = result->version,
        .snapshot_id = result->snapshot_id,
        .attempts = result->attempts,
        .duplicate = result->duplicate,
        .rows_unkept = result->rows_expired,
    };
}

void lake_finish_append(varve_table *table, const varve_append_options *options,
                        const struct append_result *written, varve_append_result *result)
{
    varve_append_result outcome = public_result(written);

    /* Maintenance meets the same failure, and reports it. */
    if (written->snapshot_id)
        status_ignore(rollups_count_unkept(table->lake->warehouse, table->table,
                                           written->snapshot_id, &outcome.rows_unkept, NULL));
    if (written->rows) {
        outcome.maintenance.code = lake_maintain_after_write(
            table, options->maintain, &options->progress, &outcome.maintenance);
        status_ignore(derived_refresh_head(table->table, true, NULL));
    }
    result_write(result, &outcome, sizeof outcome);
}

const char *contract_input_key(const struct contract *contract, size_t i)
{
    const struct name_list keys[] = {contract->series_key, contract->dedup_key};
    const char *ingest = contract->ingest_time_column;

    if (!contract->dedup)
        return NULL;
    for (const struct name_list *key = keys; key < keys + COUNT_OF(keys); key++) {
        for (size_t j = 0; j < key->count; j++) {
            const char *name = key->names[j];
            const bool is_exempt =
                strcmp(name, LINE_OVERFLOW_COLUMN) == 0 || (ingest && strcmp(name, ingest) == 0) ||
                (contract->time_column && strcmp(name, contract->time_column) == 0);

            if (!is_exempt && i-- == 0)
                return name;
        }
    }
    return NULL;
}

static varve_status check_keys_at(varve_table *table, int64_t max_age_us, const struct type *input,
                                  varve_error *err)
{
    struct table_state *state;
    varve_status rc = VARVE_OK;
    const char *key;

    TRY(table_current(table->table, max_age_us, &state, err));
    for (size_t i = 0; rc == VARVE_OK && (key = contract_input_key(&state->contract, i)); i++) {
        const int column = type_find_name(state->schema, key);

        if (column >= 0 && type_find_name(input, key) < 0 &&
            !state->schema->fields[column].write_default)
            rc = error_set(err, VARVE_INVALID,
                           "the rows lack the column '%s' of the table's key, and would replace "
                           "those of others; add it, with nulls if they are meant",
                           key);
    }
    table_state_release(state);
    return rc;
}

varve_status lake_check_input_keys(varve_table *table, const struct type *input, varve_error *err)
{
    /* Only a refusal is worth a trip to the store: the column may have been renamed. */
    if (check_keys_at(table, TABLE_AGE_ANY, input, NULL) == VARVE_OK)
        return VARVE_OK;
    return check_keys_at(table, TABLE_AGE_FRESH, input, err);
}

varve_status lake_append(varve_table *table, struct batch_source *source,
                         const varve_append_options *options, varve_append_result *result,
                         varve_error *err)
{
    struct append_result written = {0};
    const varve_append_result nothing = {0};
    varve_commit_options commit;
    varve_append_options own;

    result_write(result, &nothing, sizeof nothing);
    TRY(options_read(options, &own, sizeof own, err));
    TRY(options_read(own.commit, &commit, sizeof commit, err));

    const struct append_options wanted = {own.batch_id, own.progress, &commit,
                                          own.keep_ingest_time};
    const varve_status rc = write_append(table->table, source, &wanted, &written, err);

    if (rc == VARVE_OK)
        lake_finish_append(table, &own, &written, result);
    append_result_reset(&written);
    return rc;
}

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
    TRY_DONE(table_add_columns(table->table, &columns, err));
done:
    if (schema.release)
        schema.release(&schema);
    arena_reset(&arena);
    table_state_release(state);
    return rc;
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
    rc = lake_check_input_keys(table, source->schema, err);
    if (rc == VARVE_OK)
        rc = lake_append(table, source, options, result, err);
    source->close(source);
    return rc;
}
