/* OTLP's gauges, sums and histograms, with a row for each point. The series key is all that the
 * standard tells streams apart by. */
#include <math.h>
#include <stdlib.h>

#include "base/base64.h"
#include "base/json_writer.h"
#include "base/time_text.h"
#include "base/utf8.h"
#include "otlp.pb-c.h"
#include "serve/metrics/metrics.h"
#include "serve/metrics/protobuf.h"

#define FLAG_NO_VALUE 1
#define ROW_BYTES 128

enum {
    TEMPORALITY_DELTA = 1,
    TEMPORALITY_CUMULATIVE
};

/* Text first, and lists last. */
enum {
    NAME,
    RESOURCE,
    SCOPE,
    ATTRIBUTES,
    KIND,
    TEMPORALITY,
    UNIT,
    DESCRIPTION,
    SCHEMA_URL,
    TIME,
    NANOS,
    START_TIME,
    VALUE,
    INT_VALUE,
    COUNT,
    SUM,
    LEAST,
    GREATEST,
    BOUNDS,
    BUCKET_COUNTS,
    COLUMNS
};

#define COLUMN(name, kind)                           \
    {                                                \
        FIELD_ID_NONE, false, name, .type = { kind } \
    }
#define LIST(name, element)                   \
    {                                         \
        FIELD_ID_NONE, false, name, .type = { \
            TYPE_LIST,                        \
            .field_count = 1,                 \
            (struct field *)&(element)        \
        }                                     \
    }

static const struct field bound_field = COLUMN("element", TYPE_DOUBLE);
static const struct field count_field = COLUMN("element", TYPE_LONG);

/* Few engines read Iceberg's nanoseconds, so those have a column of their own. */
static const struct field fields[COLUMNS] = {
    [NAME] = COLUMN("name", TYPE_STRING),
    [RESOURCE] = COLUMN("resource", TYPE_STRING),
    [SCOPE] = COLUMN("scope", TYPE_STRING),
    [ATTRIBUTES] = COLUMN("attributes", TYPE_STRING),
    [KIND] = COLUMN("kind", TYPE_STRING),
    [TEMPORALITY] = COLUMN("temporality", TYPE_STRING),
    [UNIT] = COLUMN("unit", TYPE_STRING),
    [DESCRIPTION] = COLUMN("description", TYPE_STRING),
    [SCHEMA_URL] = COLUMN("schema_url", TYPE_STRING),
    [TIME] = COLUMN("time", TYPE_TIMESTAMPTZ),
    [NANOS] = COLUMN("nanos", TYPE_INT),
    [START_TIME] = COLUMN("start_time", TYPE_TIMESTAMPTZ),
    [VALUE] = COLUMN("value", TYPE_DOUBLE),
    [INT_VALUE] = COLUMN("int_value", TYPE_LONG),
    [COUNT] = COLUMN("count", TYPE_LONG),
    [SUM] = COLUMN("sum", TYPE_DOUBLE),
    [LEAST] = COLUMN("min", TYPE_DOUBLE),
    [GREATEST] = COLUMN("max", TYPE_DOUBLE),
    [BOUNDS] = LIST("bounds", bound_field),
    [BUCKET_COUNTS] = LIST("bucket_counts", count_field),
};

const struct metric_table otlp_table = {
    "otel.metrics",
    {TYPE_STRUCT, .field_count = COLUMNS, .fields = (struct field *)fields},
    {{"time-column", "time"},
     {"series-key", "name,resource,scope,attributes,kind,temporality,unit"},
     {"dedup", "last"},
     {"dedup-key", "nanos,start_time"}},
    4,
};

struct reader {
    struct metric_rows *out;
    size_t bytes;              /* Of the rows, if none shared its text. */
    struct value row[COLUMNS]; /* A list is the bytes of its elements. */
    const char *flaws[TIME];   /* Of each text; NULL if it can be stored. */
    struct buf json[ATTRIBUTES + 1];
};

/* Attributes. */

static bool put_attributes(struct json_writer *json, Otlp__KeyValue **pairs, size_t count);

/* These two are false if a key is given twice. */
static bool put_any(struct json_writer *json, const Otlp__AnyValue *any)
{
    bool is_sound = true;

    switch (any ? any->value_case : OTLP__ANY_VALUE__VALUE__NOT_SET) {
    case OTLP__ANY_VALUE__VALUE_STRING_VALUE:
        json_put_slice(json, slice_of_binary(any->string_value));
        break;
    case OTLP__ANY_VALUE__VALUE_BOOL_VALUE:
        json_put_bool(json, any->bool_value);
        break;
    case OTLP__ANY_VALUE__VALUE_INT_VALUE:
        json_put_int(json, any->int_value);
        break;
    case OTLP__ANY_VALUE__VALUE_DOUBLE_VALUE:
        if (isfinite(any->double_value))
            json_put_double(json, any->double_value);
        else if (isnan(any->double_value))
            json_put_text(json, "NaN");
        else
            json_put_text(json, any->double_value < 0 ? "-Infinity" : "Infinity");
        break;
    case OTLP__ANY_VALUE__VALUE_ARRAY_VALUE:
        json_begin_array(json);
        for (size_t i = 0; i < any->array_value->n_values; i++)
            is_sound &= put_any(json, any->array_value->values[i]);
        json_end_array(json);
        break;
    case OTLP__ANY_VALUE__VALUE_KVLIST_VALUE:
        return put_attributes(json, any->kvlist_value->values, any->kvlist_value->n_values);
    case OTLP__ANY_VALUE__VALUE_BYTES_VALUE:
        json_put_raw(json, slice_of_text("\""));
        base64_put(json->out, slice_of_binary(any->bytes_value));
        buf_put_byte(json->out, '"');
        break;
    default:
        json_put_null(json);
    }
    return is_sound;
}

static int compare_keys(const void *a, const void *b)
{
    return slice_compare(slice_of_binary((*(Otlp__KeyValue *const *)a)->key),
                         slice_of_binary((*(Otlp__KeyValue *const *)b)->key));
}

static bool put_attributes(struct json_writer *json, Otlp__KeyValue **pairs, size_t count)
{
    bool is_sound = true;

    if (count)
        qsort(pairs, count, sizeof *pairs, compare_keys);
    json_begin_object(json);
    for (size_t i = 0; i < count; i++) {
        metric_put_key(json, slice_of_binary(pairs[i]->key));
        is_sound &=
            put_any(json, pairs[i]->value) && (!i || compare_keys(&pairs[i - 1], &pairs[i]));
    }
    json_end_object(json);
    return is_sound;
}

/* Text. */

static void set_text(struct reader *reader, size_t column, struct slice text)
{
    reader->row[column] = (struct value){.is_null = !text.length, .bytes = text};
    reader->flaws[column] = utf8_is_valid(text) ? NULL : "some text is not UTF-8";
}

static struct json_writer begin_json(struct reader *reader, size_t column)
{
    buf_clear(&reader->json[column]);
    return (struct json_writer){.out = &reader->json[column]};
}

static varve_status end_json(struct reader *reader, size_t column, bool is_sound, varve_error *err)
{
    set_text(reader, column, buf_slice(&reader->json[column]));
    if (!is_sound)
        reader->flaws[column] = "an attribute is given twice";
    return buf_check(&reader->json[column], err);
}

static varve_status set_attributes(struct reader *reader, size_t column, Otlp__KeyValue **pairs,
                                   size_t count, varve_error *err)
{
    struct json_writer json = begin_json(reader, column);

    return end_json(reader, column, put_attributes(&json, pairs, count), err);
}

static void put_member(struct json_writer *json, const char *key, ProtobufCBinaryData text)
{
    if (text.len) {
        json_put_key(json, key);
        json_put_slice(json, slice_of_binary(text));
    }
}

static varve_status set_scope(struct reader *reader, const Otlp__ScopeMetrics *group,
                              varve_error *err)
{
    const Otlp__Scope *scope = group->scope ? group->scope : &(Otlp__Scope){0};
    struct json_writer json = begin_json(reader, SCOPE);
    bool is_sound = true;

    json_begin_object(&json);
    if (scope->n_attributes) {
        json_put_key(&json, "attributes");
        is_sound = put_attributes(&json, scope->attributes, scope->n_attributes);
    }
    put_member(&json, "name", scope->name);
    put_member(&json, "schema_url", group->schema_url);
    put_member(&json, "version", scope->version);
    json_end_object(&json);
    return end_json(reader, SCOPE, is_sound, err);
}

static void set_kind(struct reader *reader, const char *kind, int32_t temporality)
{
    const char *text = temporality == TEMPORALITY_DELTA        ? "delta"
                       : temporality == TEMPORALITY_CUMULATIVE ? "cumulative"
                                                               : "";

    set_text(reader, KIND, slice_of_text(kind));
    set_text(reader, TEMPORALITY, slice_of_text(text));
}

/* Points. */

static void begin_point(struct reader *reader, uint64_t time_ns, uint64_t start_ns)
{
    struct value *row = reader->row;

    for (size_t i = TIME; i < COLUMNS; i++)
        row[i] = VALUE_NULL;
    row[TIME] = (struct value){!time_ns, .integer = (int64_t)(time_ns / NS_PER_US)};
    row[NANOS] = (struct value){.integer = (int64_t)(time_ns % NS_PER_US)};
    row[START_TIME] = (struct value){!start_ns, .integer = (int64_t)(start_ns / NS_PER_US)};
}

static varve_status append_list(struct vector *list, struct slice elements, varve_error *err)
{
    struct vector *child = list->children;

    if (!list->length)
        buf_put(&list->offsets, &(uint32_t){0}, sizeof(uint32_t));
    TRY(buf_append(&child->values, elements.data, elements.length, err));
    TRY(vector_extend(child, NULL, 0, elements.length / type_width(child->type), err));
    buf_put(&list->offsets, &(uint32_t){(uint32_t)child->length}, sizeof(uint32_t));
    TRY(buf_check(&list->offsets, err));
    return vector_extend(list, NULL, 0, 1, err);
}

/* Adds the row, unless it has a flaw: the one given, or another. */
static varve_status end_point(struct reader *reader, const char *flaw, varve_error *err)
{
    const struct value *row = reader->row;
    struct vector *batch = &reader->out->batch;
    size_t bytes = ROW_BYTES;

    for (size_t i = 0; i < TIME; i++) {
        flaw = reader->flaws[i] ? reader->flaws[i] : flaw;
        bytes += row[i].bytes.length;
    }
    if (row[NAME].is_null || row[TIME].is_null)
        flaw = row[NAME].is_null ? "a metric has no name" : "a point has no time";
    if (flaw) {
        metric_rows_refuse(reader->out, 1, row[NAME].bytes, flaw);
        return VARVE_OK;
    }
    reader->bytes += bytes;
    TRY(metric_check_size(reader->bytes, reader->out->most_bytes, err));
    for (size_t i = 0; i < COLUMNS; i++) {
        if (i < BOUNDS)
            TRY(vector_append_value(&batch->children[i], &row[i], 1, err));
        else if (row[i].is_null)
            TRY(vector_append_nulls(&batch->children[i], 1, err));
        else
            TRY(append_list(&batch->children[i], row[i].bytes, err));
    }
    batch->length++;
    return VARVE_OK;
}

static varve_status add_numbers(struct reader *reader, const Otlp__Numbers *numbers,
                                varve_error *err)
{
    struct value *row = reader->row;

    for (size_t i = 0; i < numbers->n_data_points; i++) {
        const Otlp__NumberPoint *point = numbers->data_points[i];
        const bool is_integer = point->value_case == OTLP__NUMBER_POINT__VALUE_AS_INT;
        const bool has_value = !(point->flags & FLAG_NO_VALUE);

        begin_point(reader, point->time_unix_nano, point->start_time_unix_nano);
        TRY(set_attributes(reader, ATTRIBUTES, point->attributes, point->n_attributes, err));
        row[VALUE] = (struct value){!has_value,
                                    .real = is_integer ? (double)point->as_int : point->as_double};
        row[INT_VALUE] = (struct value){!has_value || !is_integer, .integer = point->as_int};
        reader->out->omitted += point->n_exemplars;
        TRY(end_point(reader, has_value && !point->value_case ? "a point has no value" : NULL,
                      err));
    }
    return VARVE_OK;
}

/* Gives its flaw, or NULL. */
static const char *set_buckets(struct value *row, const Otlp__HistogramPoint *point)
{
    uint64_t count_bits = point->count;

    for (size_t i = 0; i < point->n_bucket_counts; i++)
        count_bits |= point->bucket_counts[i];
    row[COUNT] = (struct value){.integer = (int64_t)point->count};
    row[SUM] = (struct value){!point->has_sum, .real = point->sum};
    row[LEAST] = (struct value){!point->has_min, .real = point->min};
    row[GREATEST] = (struct value){!point->has_max, .real = point->max};
    row[BOUNDS] = (struct value){
        .bytes = slice_of(point->explicit_bounds, point->n_explicit_bounds * sizeof(double))};
    row[BUCKET_COUNTS] = (struct value){
        .bytes = slice_of(point->bucket_counts, point->n_bucket_counts * sizeof(uint64_t))};
    if (count_bits > INT64_MAX)
        return "a count is too large";
    if (point->n_explicit_bounds + (point->n_bucket_counts > 0) != point->n_bucket_counts)
        return "a histogram must have one more bucket than bounds";
    return NULL;
}

static varve_status add_histogram(struct reader *reader, const Otlp__Histogram *histogram,
                                  varve_error *err)
{
    set_kind(reader, "histogram", histogram->aggregation_temporality);
    for (size_t i = 0; i < histogram->n_data_points; i++) {
        const Otlp__HistogramPoint *point = histogram->data_points[i];

        begin_point(reader, point->time_unix_nano, point->start_time_unix_nano);
        TRY(set_attributes(reader, ATTRIBUTES, point->attributes, point->n_attributes, err));
        reader->out->omitted += point->n_exemplars;
        TRY(end_point(reader, point->flags & FLAG_NO_VALUE ? NULL : set_buckets(reader->row, point),
                      err));
    }
    return VARVE_OK;
}

static varve_status add_metric(struct reader *reader, const Otlp__Metric *metric, varve_error *err)
{
    const struct slice name = slice_of_binary(metric->name);

    set_text(reader, NAME, name);
    set_text(reader, UNIT, slice_of_binary(metric->unit));
    set_text(reader, DESCRIPTION, slice_of_binary(metric->description));
    reader->out->omitted += metric->n_metadata;
    if (metric->gauge) {
        set_kind(reader, "gauge", 0);
        TRY(add_numbers(reader, metric->gauge, err));
    }
    if (metric->sum) {
        set_kind(reader, metric->sum->is_monotonic ? "counter" : "sum",
                 metric->sum->aggregation_temporality);
        TRY(add_numbers(reader, metric->sum, err));
    }
    if (metric->histogram)
        TRY(add_histogram(reader, metric->histogram, err));
    if (metric->exponential_histogram)
        metric_rows_refuse(reader->out, metric->exponential_histogram->n_data_points, name,
                           "exponential histograms cannot be stored");
    if (metric->summary)
        metric_rows_refuse(reader->out, metric->summary->n_data_points, name,
                           "summaries cannot be stored");
    if (!metric->gauge && !metric->sum && !metric->histogram && !metric->exponential_histogram &&
        !metric->summary)
        metric_rows_refuse(reader->out, 1, name, "the metric is of no known kind");
    return VARVE_OK;
}

static varve_status add_resource(struct reader *reader, const Otlp__ResourceMetrics *group,
                                 varve_error *err)
{
    const Otlp__Resource *resource = group->resource ? group->resource : &(Otlp__Resource){0};

    TRY(set_attributes(reader, RESOURCE, resource->attributes, resource->n_attributes, err));
    set_text(reader, SCHEMA_URL, slice_of_binary(group->schema_url));
    for (size_t i = 0; i < group->n_scope_metrics; i++) {
        const Otlp__ScopeMetrics *scope = group->scope_metrics[i];

        TRY(set_scope(reader, scope, err));
        for (size_t j = 0; j < scope->n_metrics; j++)
            TRY(add_metric(reader, scope->metrics[j], err));
    }
    return VARVE_OK;
}

varve_status otlp_parse(struct slice body, bool is_json, struct metric_rows *out, varve_error *err)
{
    const ProtobufCMessageDescriptor *type = &otlp__request__descriptor;
    struct reader reader = {out};
    struct arena arena = {0};
    struct buf binary = {0};
    void *message;
    varve_status rc;

    TRY(metric_rows_begin(out, &otlp_table.schema, TIME, err));
    if (is_json)
        TRY_DONE(protobuf_from_json(type, body, out->most_bytes, &binary, err));
    TRY_DONE(protobuf_unpack(type, is_json ? buf_slice(&binary) : body, &arena, out->most_bytes,
                             &message, err));

    const Otlp__Request *request = message;
    for (size_t i = 0; i < request->n_resource_metrics; i++)
        TRY_DONE(add_resource(&reader, request->resource_metrics[i], err));
done:
    for (size_t i = 0; i <= ATTRIBUTES; i++)
        buf_reset(&reader.json[i]);
    buf_reset(&binary);
    arena_reset(&arena);
    return rc;
}
