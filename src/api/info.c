/* What `varve info` reports. All but the freshness comes from metadata and manifests. */
#include "api/freshness.h"
#include "api/handles.h"
#include "base/time_text.h"
#include "rollup/rollup.h"
#include "table/clock.h"
#include "table/commit/batch_ids.h"
#include "table/settings/json.h"

static void put_schema(const struct type *schema, struct json_writer *json)
{
    struct buf type = {0};

    json_member_array(json, "schema");
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];

        type_format(&field->type, &type);
        json_begin_object(json);
        json_member_int(json, "id", field->id);
        json_member_text(json, "name", field->name);
        json_member_text(json, "type", buf_text(&type));
        json_member_bool(json, "required", field->required);
        json_end_object(json);
        json->out->failed |= type.failed;
        buf_clear(&type);
    }
    json_end_array(json);
    buf_reset(&type);
}

static void put_features(const struct contract *contract, struct json_writer *json)
{
    json_member_object(json, "features");
    json_put_key(json, "reader");
    name_list_put_json(&contract->reader_features, json);
    json_put_key(json, "writer");
    name_list_put_json(&contract->writer_features, json);
    json_end_object(json);
}

static void put_properties(const struct properties *properties, struct json_writer *json)
{
    json_member_object(json, "properties");
    for (size_t i = 0; i < properties->count; i++) {
        const char *name = properties->items[i].name;

        if (strcmp(name, PROPERTY_BATCH_IDS) != 0 && strcmp(name, PROPERTY_LEAPS) != 0 &&
            strcmp(name, PROPERTY_ROLLUP) != 0 && strcmp(name, PROPERTY_ROLLUP_PROGRESS) != 0)
            json_member_text(json, name, properties->items[i].value);
    }
    json_end_object(json);
}

static void put_time(const char *key, const struct type *type, const struct value *time,
                     struct json_writer *json)
{
    const bool is_zoned = type->kind == TYPE_TIMESTAMPTZ || type->kind == TYPE_TIMESTAMPTZ_NS;
    const bool in_ns = type->kind == TYPE_TIMESTAMP_NS || type->kind == TYPE_TIMESTAMPTZ_NS;
    char text[TIME_TEXT_SIZE];

    if (!time->is_null)
        (in_ns ? timestamp_format_ns : timestamp_format_us)(
            time->integer, is_zoned ? TIMESTAMP_Z : TIMESTAMP_PLAIN, text);
    json_member_text(json, key, time->is_null ? NULL : text);
}

/* Null for a table with no rows, and where some file does not say. */
static void put_time_range(const struct field *field, const struct file_set *files,
                           struct json_writer *json)
{
    struct value oldest = VALUE_NULL;
    struct value newest = VALUE_NULL;

    for (size_t i = 0; i < files->count; i++) {
        const struct bounds bounds = data_file_bounds(&files->entries[i]->file, field);

        if (bounds.lower.is_null || bounds.upper.is_null) {
            oldest = newest = VALUE_NULL;
            break;
        }
        if (oldest.is_null || bounds.lower.integer < oldest.integer)
            oldest = bounds.lower;
        if (newest.is_null || bounds.upper.integer > newest.integer)
            newest = bounds.upper;
    }
    put_time("oldest_time", &field->type, &oldest, json);
    put_time("newest_time", &field->type, &newest, json);
}

static void put_history(const struct table_state *state, struct json_writer *json)
{
    const struct metadata *metadata = state->metadata;
    struct value updated = {0};

    updated.is_null =
        __builtin_mul_overflow(metadata->last_updated_ms, US_PER_MS, &updated.integer);
    json_member_int(json, "version", state->version);
    put_time("updated", type_primitive(TYPE_TIMESTAMPTZ), &updated, json);
    json_member_int(json, "snapshots", (int64_t)metadata->snapshot_count);
    json_put_key(json, "snapshot_id");
    if (metadata->snapshot)
        json_put_int(json, metadata->snapshot->id);
    else
        json_put_null(json);
}

/* Of deletes, only those that name one data file say how many rows they take. */
static uint64_t count_live_rows(const struct file_set *files)
{
    uint64_t rows = files->rows;

    for (size_t i = 0; files->deletes.count && i < files->count; i++) {
        struct delete_walk walk = delete_walk_start(&files->deletes, files->entries[i]);
        const struct manifest_entry *newest = delete_walk_next(&walk);

        if (newest && newest->file.referenced_data_file)
            rows -= (uint64_t)MIN(newest->file.record_count, files->entries[i]->file.record_count);
    }
    return rows;
}

static varve_status put_info(struct table *table, const struct table_state *state,
                             const struct file_set *files, struct json_writer *json,
                             varve_error *err)
{
    const struct metadata *metadata = state->metadata;

    json_begin_object(json);
    json_member_text(json, "name", table->name);
    json_member_text(json, "uuid", metadata->uuid);
    json_member_text(json, "location", metadata->location);
    json_member_text(json, "metadata_location", metadata->file);
    json_member_int(json, "iceberg_format_version", metadata->format_version);
    put_history(state, json);
    json_member_int(json, "files", (int64_t)files->count);
    json_member_int(json, "rows", (int64_t)count_live_rows(files));
    json_member_int(json, "bytes", (int64_t)files->bytes);
    json_member_int(json, "delete_files", (int64_t)files->deletes.count);
    json_member_int(json, "manifests", (int64_t)files->manifest_count);
    if (state->columns.time != COLUMN_NONE)
        put_time_range(&state->schema->fields[state->columns.time], files, json);
    TRY(freshness_put_json(state, json, err));
    put_schema(state->schema, json);
    json_put_key(json, "contract");
    contract_put_json(&state->contract, json);
    put_features(&state->contract, json);
    put_properties(&metadata->properties, json);
    if (is_rollup(metadata)) {
        json_put_key(json, "rollup");
        TRY(rollup_describe(table, json, err));
    }
    json_end_object(json);
    return VARVE_OK;
}

varve_status varve_table_info(varve_table *table, char **json, varve_error *err)
{
    struct buf text = {0};
    struct json_writer writer = {.out = &text};
    const struct file_set *files;
    struct table_state *state;
    varve_status rc;

    *json = NULL;
    TRY_DONE(table_current(table->table, TABLE_AGE_FRESH, &state, err));
    TRY_DONE(table_state_files(state, &files, err));
    TRY_DONE(put_info(table->table, state, files, &writer, err));
    TRY_DONE(buf_take_text(&text, json, err));

done:
    buf_reset(&text);
    table_state_release(state);
    return rc;
}
