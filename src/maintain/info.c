#include "maintain/info.h"

#include <stdlib.h>

#include "base/mem.h"
#include "base/time_text.h"
#include "maintain/partitions.h"
#include "rollup/rollup.h"
#include "scan/scan.h"
#include "table/chain.h"
#include "table/clock.h"
#include "table/commit/batch_ids.h"
#include "table/settings/settings.h"
#include "write/append/append.h"
#include "write/masks.h"

#define QUIET_SERIES_NAMED 10

/* How far one column is behind time, in the latest row of each series that has a value. */
struct lags {
    double *seconds;
    size_t count;
    size_t capacity;
};

struct freshness {
    struct view view;
    struct arena arena;
    struct type columns; /* The series key, time, then those that lag. */
    struct lags *lags;   /* One for each column. */
    int64_t newest_us;   /* Capped by the clock. */
    uint64_t series;
    uint64_t quiet;
    struct buf quiet_json;
};

static int128 to_ns(const struct type *type, int64_t time)
{
    const bool in_ns = type_is_nanoseconds(type);

    return (int128)time * (in_ns ? 1 : NS_PER_US);
}

static double to_seconds(int128 ns)
{
    return (double)ns / NS_PER_SECOND;
}

static void add_column(struct freshness *self, const struct field *field)
{
    if (field && type_find_id(&self->columns, field->id) < 0)
        self->columns.fields[self->columns.field_count++] = *field;
}

static varve_status prepare(struct freshness *self, const struct table_state *state,
                            varve_error *err)
{
    const struct view *view = &self->view;
    const struct key_columns *keys = &state->columns;
    const size_t most = keys->series_count + 2 + keys->other_time_count;

    TRY(view_init_deduped(&self->view, state, err));
    TRY(ARENA_NEW(&self->arena, self->columns.fields, most, err));
    TRY(ARENA_NEW(&self->arena, self->lags, most, err));
    self->columns.kind = TYPE_STRUCT;
    for (size_t i = 0; i <= view->key_count; i++)
        add_column(self, view->sort_columns[i]);
    add_column(self, view->ingest);
    for (size_t i = 0; i < keys->other_time_count; i++)
        add_column(self, &state->schema->fields[keys->other_times[i]]);
    self->newest_us = newest_data_us(view);
    return VARVE_OK;
}

static void name_quiet(struct freshness *self, const struct vector *rows, size_t row)
{
    struct json_writer json = {.out = &self->quiet_json, .after_value = self->quiet > 0};
    struct buf text = {0};

    json_begin_object(&json);
    for (size_t i = 0; i <= self->view.key_count; i++) {
        const struct value value = vector_get(&rows->children[i], row);

        buf_clear(&text);
        value_format(&self->columns.fields[i].type, &value, &text);
        json_member_scrubbed(&json, self->columns.fields[i].name,
                             value.is_null ? NULL : buf_text(&text));
        self->quiet_json.failed |= text.failed;
    }
    json_end_object(&json);
    buf_reset(&text);
}

static varve_status add_series(struct freshness *self, const struct vector *rows, size_t row,
                               varve_error *err)
{
    const struct view *view = &self->view;
    const struct value time = vector_get(&rows->children[view->key_count], row);

    self->series++;
    if (time.is_null)
        return VARVE_OK;
    if ((int128)self->newest_us - view_time_to_us(view, time.integer) >
        view->contract.late_after_us) {
        if (self->quiet < QUIET_SERIES_NAMED)
            name_quiet(self, rows, row);
        self->quiet++;
    }
    for (size_t i = view->key_count + 1; i < self->columns.field_count; i++) {
        const struct value other = vector_get(&rows->children[i], row);
        struct lags *lags = &self->lags[i];

        if (other.is_null)
            continue;
        TRY(MEM_GROW(lags->seconds, lags->capacity, lags->count + 1, err));
        lags->seconds[lags->count++] =
            to_seconds(to_ns(&self->columns.fields[i].type, other.integer) -
                       to_ns(&view->time->type, time.integer));
    }
    return VARVE_OK;
}

static varve_status read_latest(struct freshness *self, varve_error *err)
{
    const struct scan_request request = {
        .view = &self->view, .columns = &self->columns, .series_unused = true};
    struct batch_source *source;
    struct parted_read *read;
    struct vector *rows;
    varve_status rc;

    TRY(scan_latest_open(&request, NULL, &read, err));
    TRY(parted_read_into_source(read, NULL, &source, err));
    do {
        TRY_DONE(source->next(source, &rows, err));
        for (size_t i = 0; rows && i < rows->length; i++)
            TRY_DONE(add_series(self, rows, i, err));
    } while (rows);
    TRY_DONE(buf_check(&self->quiet_json, err));
done:
    source->close(source);
    return rc;
}

static int compare_seconds(const void *left, const void *right)
{
    const double a = *(const double *)left;
    const double b = *(const double *)right;

    return (a > b) - (a < b);
}

static void put_series(struct freshness *self, struct json_writer *json)
{
    json_member_int(json, "series", (int64_t)self->series);
    json_member_int(json, "quiet_series", (int64_t)self->quiet);
    json_member_array(json, "quiet");
    json_put_raw(json, buf_slice(&self->quiet_json));
    json_end_array(json);

    json_member_array(json, "lags");
    for (size_t i = 0; i < self->columns.field_count; i++) {
        const struct lags *lags = &self->lags[i];
        if (!lags->count)
            continue;
        qsort(lags->seconds, lags->count, sizeof *lags->seconds, compare_seconds);
        json_begin_object(json);
        json_member_text(json, "column", self->columns.fields[i].name);
        json_member_double(json, "min_seconds", lags->seconds[0]);
        json_member_double(json, "median_seconds", lags->seconds[lags->count / 2]);
        json_member_double(json, "max_seconds", lags->seconds[lags->count - 1]);
        json_end_object(json);
    }
    json_end_array(json);
}

static int64_t count_in(const struct snapshot *snapshot, const char *key)
{
    return MAX(snapshot_summary_count(snapshot, key), 0);
}

/* A copy in another commit is found, and counted, by the compaction that drops it. */
static void put_recent_counts(const struct metadata *metadata, struct json_writer *json)
{
    const struct snapshot *oldest = metadata->snapshot;
    uint64_t appended = 0;
    uint64_t late = 0;
    uint64_t replaced = 0;
    size_t steps = 0;
    char since[TIME_TEXT_SIZE];
    int64_t since_us;

    for (const struct snapshot *at = oldest; at && steps++ < metadata->snapshot_count;
         at = metadata_find_snapshot(metadata, at->parent_id)) {
        const int64_t unchanged = count_in(at, SUMMARY_UNCHANGED_ROWS);

        if (snapshot_is(at, "append"))
            appended += (uint64_t)count_in(at, "added-records") + (uint64_t)unchanged;
        replaced += (uint64_t)count_in(at, SUMMARY_MASKED_ROWS) + (uint64_t)unchanged;
        late += (uint64_t)count_in(at, SUMMARY_LATE_ROWS);
        replaced += (uint64_t)count_in(at, SUMMARY_REPLACED_ROWS);
        oldest = at;
    }
    if (oldest && !__builtin_mul_overflow(oldest->timestamp_ms, US_PER_MS, &since_us)) {
        timestamp_format_us(since_us, TIMESTAMP_Z, since);
        json_member_text(json, "counted_since", since);
    }
    json_member_int(json, "appended_rows", (int64_t)appended);
    json_member_int(json, "late_rows", (int64_t)late);
    json_member_int(json, "replaced_rows", (int64_t)replaced);
}

/* If the latest rows cannot be read, it says why in their place. */
static varve_status put_freshness(const struct table_state *state, struct json_writer *json,
                                  varve_error *err)
{
    struct freshness self = {0};
    varve_error failure;
    varve_status rc;

    if (state->columns.time == COLUMN_NONE)
        return VARVE_OK;
    TRY_DONE(prepare(&self, state, err));

    const varve_status read = read_latest(&self, &failure);
    if (read == VARVE_NO_MEMORY)
        TRY_DONE(error_no_memory(err));
    json_member_object(json, "freshness");
    if (self.view.file_count)
        json_member_double(
            json, "age_seconds",
            to_seconds(((int128)runtime_now_us(state->runtime) - self.newest_us) * NS_PER_US));
    put_recent_counts(state->metadata, json);
    if (read == VARVE_OK)
        put_series(&self, json);
    else
        json_member_scrubbed(json, "error", failure.message);
    json_end_object(json);
done:
    for (size_t i = 0; i < self.columns.field_count; i++)
        mem_free(self.lags[i].seconds);
    buf_reset(&self.quiet_json);
    arena_reset(&self.arena);
    view_reset(&self.view);
    return rc;
}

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
        if (field->doc)
            json_member_text(json, "comment", field->doc);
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
    const bool is_zoned = type_is_zoned(type);
    const bool in_ns = type_is_nanoseconds(type);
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
    if (properties_get(&metadata->properties, PROPERTY_COMMENT))
        json_member_text(json, "comment", properties_get(&metadata->properties, PROPERTY_COMMENT));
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
    TRY(put_freshness(state, json, err));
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

varve_status table_info(struct table *table, char **json, varve_error *err)
{
    struct buf text = {0};
    struct json_writer writer = {.out = &text};
    const struct file_set *files;
    struct table_state *state;
    varve_status rc;

    *json = NULL;
    TRY_DONE(table_current(table, TABLE_AGE_FRESH, &state, err));
    TRY_DONE(table_state_files(state, &files, err));
    TRY_DONE(put_info(table, state, files, &writer, err));
    TRY_DONE(buf_take_text(&text, json, err));

done:
    buf_reset(&text);
    table_state_release(state);
    return rc;
}
