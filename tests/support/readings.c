#include "support/readings.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "column/arrow/stream.h"

#define MOST_SETTINGS 24

static struct field FIELDS[] = {
    {1, false, "device", NULL, {.kind = TYPE_STRING}},
    {2, false, "ts", NULL, {.kind = TYPE_TIMESTAMPTZ}},
    {3, false, "batch", NULL, {.kind = TYPE_LONG}},
    {4, false, "value", NULL, {.kind = TYPE_DOUBLE}},
};

static const struct type SCHEMA = {.kind = TYPE_STRUCT, .field_count = 4, .fields = FIELDS};

void readings_reset(struct readings *readings)
{
    mem_free(readings->rows);
    *readings = (struct readings){0};
}

varve_status readings_add(struct readings *readings, struct reading row, varve_error *err)
{
    TRY(MEM_GROW(readings->rows, readings->capacity, readings->count + 1, err));
    readings->rows[readings->count++] = row;
    return VARVE_OK;
}

int readings_compare(const void *left, const void *right)
{
    const int64_t a[] = {READING_ARGS((const struct reading *)left)};
    const int64_t b[] = {READING_ARGS((const struct reading *)right)};

    for (size_t i = 0; i < COUNT_OF(a); i++) {
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    }
    return 0;
}

void readings_sort(struct readings *readings)
{
    if (readings->count)
        qsort(readings->rows, readings->count, sizeof *readings->rows, readings_compare);
}

bool readings_equal(const struct readings *actual, const struct readings *expected,
                    varve_error *why)
{
    for (size_t i = 0; i < MAX(actual->count, expected->count); i++) {
        int order = i == actual->count ? 1 : -1;

        if (i < actual->count && i < expected->count)
            order = readings_compare(&actual->rows[i], &expected->rows[i]);
        if (order == 0)
            continue;

        const struct reading *row = order < 0 ? &actual->rows[i] : &expected->rows[i];
        error_write(why, VARVE_CORRUPT,
                    "%zu rows where %zu were expected; " READING_FORMAT " is %s", actual->count,
                    expected->count, READING_ARGS(row), order < 0 ? "one too many" : "missing");
        return false;
    }
    return true;
}

/* Writing. */

varve_status readings_create(varve_lake *lake, const varve_property *settings, size_t count,
                             varve_table **out, varve_error *err)
{
    varve_property all[MOST_SETTINGS] = {
        {"time-column", "ts"}, {"series-key", "device"}, {"chunk", "day"}};
    varve_create_options options = {
        .struct_size = sizeof options,
        .schema_text = "device:string,ts:timestamptz,batch:long,value:double",
        .settings = all,
        .setting_count = 3,
    };

    if (options.setting_count + count > MOST_SETTINGS)
        return error_set(err, VARVE_INVALID, "too many settings");
    for (size_t i = 0; i < count; i++)
        all[options.setting_count++] = settings[i];
    return varve_table_create(lake, READINGS_TABLE, &options, out, err);
}

struct readings_source {
    struct batch_source base;
    const struct readings *unread;
    struct vector batch;
};

static varve_status put_reading(struct vector *batch, const struct reading *row, varve_error *err)
{
    char device[NUMBER_TEXT_SIZE];

    int64_format(row->device, device);

    const struct value cells[] = {
        {.bytes = slice_of_text(device)},
        {.integer = row->time_us},
        {.integer = row->batch},
        {.real = (double)row->value, .is_null = row->value == READINGS_NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cells); i++)
        TRY(vector_append_value(&batch->children[i], &cells[i], 1, err));
    batch->length++;
    return VARVE_OK;
}

static varve_status source_next(struct batch_source *base, struct vector **batch, varve_error *err)
{
    struct readings_source *source = (struct readings_source *)base;

    *batch = NULL;
    if (!source->unread)
        return VARVE_OK;
    TRY(vector_init(&source->batch, &SCHEMA, VECTOR_FLAT, err));
    for (size_t i = 0; i < source->unread->count; i++)
        TRY(put_reading(&source->batch, &source->unread->rows[i], err));
    source->unread = NULL;
    *batch = &source->batch;
    return VARVE_OK;
}

static void source_close(struct batch_source *base)
{
    vector_reset(&((struct readings_source *)base)->batch);
    mem_free(base);
}

varve_status readings_stream(const struct readings *readings, struct ArrowArrayStream *out,
                             varve_error *err)
{
    struct readings_source *source;

    TRY(MEM_NEW(source, 1, err));
    source->base = (struct batch_source){&SCHEMA, source_next, source_close};
    source->unread = readings;
    return arrow_stream_export(&source->base, NULL, out, err);
}

varve_status readings_append(varve_table *table, const struct readings *readings,
                             varve_choice maintain, varve_append_result *result, varve_error *err)
{
    char batch_id[NUMBER_TEXT_SIZE];
    const varve_append_options options = {sizeof options, batch_id, maintain};
    struct ArrowArrayStream stream;

    if (result)
        *result = (varve_append_result){.struct_size = sizeof *result};
    int64_format(readings->rows[0].batch, batch_id);
    TRY(readings_stream(readings, &stream, err));
    return varve_table_append(table, &stream, &options, result, err);
}

/* Reading. */

varve_status readings_add_batch(const struct vector *batch, struct readings *out, varve_error *err)
{
    for (size_t i = 0; i < batch->length; i++) {
        const struct value value = vector_get(&batch->children[3], i);
        struct reading row = {
            .time_us = vector_get(&batch->children[1], i).integer,
            .batch = vector_get(&batch->children[2], i).integer,
            .value = value.is_null ? READINGS_NULL : (int64_t)value.real,
        };

        if (!int64_parse(vector_get(&batch->children[0], i).bytes, &row.device))
            return error_set(err, VARVE_INVALID, "a device that was never written");
        TRY(readings_add(out, row, err));
    }
    return VARVE_OK;
}

/* Closes the scan. */
static varve_status drain(varve_scan *scan, struct readings *out, varve_error *err)
{
    struct batch_source *source = NULL;
    struct ArrowArrayStream stream;
    varve_status rc;

    TRY_DONE(varve_scan_stream(scan, &stream, err));
    TRY_DONE(arrow_source_open(&stream, NULL, NULL, &source, err));
    for (;;) {
        struct vector *batch;

        TRY_DONE(source->next(source, &batch, err));
        if (!batch)
            break;
        TRY_DONE(readings_add_batch(batch, out, err));
    }
    readings_sort(out);

done:
    if (source)
        source->close(source);
    varve_scan_close(scan);
    return rc;
}

static varve_status scan_with(varve_view *view, varve_scan_options options, struct readings *out,
                              varve_error *err)
{
    varve_scan *scan;

    options.struct_size = sizeof options;
    TRY(varve_scan_open(view, &options, &scan, err));
    return drain(scan, out, err);
}

static varve_status read_all(varve_view *view, struct readings *out, varve_error *err)
{
    return scan_with(view, (varve_scan_options){0}, out, err);
}

static varve_status derive_all(const struct readings *all, struct readings *out, varve_error *err)
{
    for (size_t i = 0; i < all->count; i++)
        TRY(readings_add(out, all->rows[i], err));
    return VARVE_OK;
}

static varve_status read_device_one(varve_view *view, struct readings *out, varve_error *err)
{
    const varve_literal one = {VARVE_LITERAL_TEXT, .bytes = "1", .length = 1};
    const varve_filter filter = {VARVE_FILTER_IN, "device", &one, 1};

    return scan_with(view, (varve_scan_options){.filter = &filter}, out, err);
}

static varve_status derive_device_one(const struct readings *all, struct readings *out,
                                      varve_error *err)
{
    for (size_t i = 0; i < all->count; i++) {
        if (all->rows[i].device == 1)
            TRY(readings_add(out, all->rows[i], err));
    }
    return VARVE_OK;
}

varve_status readings_row_ids(varve_view *view, struct readings *out, varve_error *err)
{
    static const char *const columns[] = {"device", "ts", VARVE_ROW_ID, "value"};

    return scan_with(view, (varve_scan_options){.columns = columns, .column_count = 4}, out, err);
}

static varve_status read_latest(varve_view *view, struct readings *out, varve_error *err)
{
    return scan_with(view, (varve_scan_options){.latest = true}, out, err);
}

static bool ends_device(const struct readings *all, size_t row)
{
    return row + 1 == all->count || all->rows[row + 1].device != all->rows[row].device;
}

static varve_status derive_latest(const struct readings *all, struct readings *out,
                                  varve_error *err)
{
    for (size_t i = 0; i < all->count; i++) {
        if (ends_device(all, i))
            TRY(readings_add(out, all->rows[i], err));
    }
    return VARVE_OK;
}

static varve_status read_totals(varve_view *view, struct readings *out, varve_error *err)
{
    static const varve_aggregate aggregates[] = {{"max", "ts"}, {"count"}, {"sum", "value"}};
    const varve_aggregate_options options = {
        .struct_size = sizeof options,
        .group_by = (const char *const[]){"device"},
        .group_count = 1,
        .aggregates = aggregates,
        .aggregate_count = COUNT_OF(aggregates),
    };
    varve_scan *scan;

    TRY(varve_aggregate_open(view, &options, &scan, err));
    return drain(scan, out, err);
}

static varve_status derive_totals(const struct readings *all, struct readings *out,
                                  varve_error *err)
{
    struct reading total = {0};

    for (size_t i = 0; i < all->count; i++) {
        const struct reading *row = &all->rows[i];

        total =
            (struct reading){row->device, row->time_us, total.batch + 1, total.value + row->value};
        if (ends_device(all, i)) {
            TRY(readings_add(out, total, err));
            total = (struct reading){0};
        }
    }
    return VARVE_OK;
}

const struct readings_query READINGS_SCAN = {"scan", read_all, derive_all};
const struct readings_query READINGS_DEVICE_ONE = {"device 1", read_device_one, derive_device_one};
const struct readings_query READINGS_LATEST = {"latest", read_latest, derive_latest};
const struct readings_query READINGS_TOTALS = {"totals", read_totals, derive_totals};

varve_status readings_read(varve_table *table, const struct readings_query *query,
                           struct readings *out, varve_error *err)
{
    varve_view *view;

    TRY(varve_view_open(table, NULL, &view, err));

    const varve_status rc = query->read(view, out, err);

    varve_view_close(view);
    return rc;
}

varve_status readings_correct(varve_table *table, const struct reading *row,
                              varve_change_result *result, varve_error *err)
{
    char name[NUMBER_TEXT_SIZE];

    int64_format(row->device, name);

    const varve_literal device = {VARVE_LITERAL_TEXT, .bytes = name, .length = strlen(name)};
    const varve_literal time = {VARVE_LITERAL_TIMESTAMP_US, row->time_us};
    const varve_filter terms[] = {{VARVE_FILTER_IN, "device", &device, 1},
                                  {VARVE_FILTER_IN, "ts", &time, 1}};
    const varve_filter filter = {.children = terms, .child_count = 2};
    const varve_assignment set = {"value", {VARVE_LITERAL_INTEGER, row->value}};
    const varve_change_options options = {sizeof options, .maintain = VARVE_NO};

    if (row->value == READINGS_NULL)
        return varve_table_delete(table, &filter, &options, result, err);
    return varve_table_update(table, &filter, &set, 1, &options, result, err);
}
