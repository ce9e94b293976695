/* Prometheus's remote write, version 1.0:
 *
 *   WriteRequest  1 series, 3 metadata
 *   series        1 label, 2 sample, 3 exemplar, 4 native histogram
 *   label         1 name, 2 value
 *   sample        1 value, 2 time in milliseconds */
#include <stdlib.h>

#include "base/json_writer.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "base/utf8.h"
#include "serve/metrics/metrics.h"
#include "serve/metrics/protobuf.h"

enum {
    REQUEST_SERIES = 1,
    REQUEST_METADATA = 3,
    REQUEST_SERIES_OF_VERSION_2 = 5
};
enum {
    SERIES_LABEL = 1,
    SERIES_SAMPLE,
    SERIES_EXEMPLAR,
    SERIES_HISTOGRAM
};

#define MOST_LABELS 1000
#define ROW_BYTES 24
#define SHORT_TEXT_BYTES 32

static const struct field sample_fields[SAMPLE_COLUMNS] = {
    {FIELD_ID_NONE, true, "name", .type = {TYPE_STRING}},
    {FIELD_ID_NONE, true, "labels", .type = {TYPE_STRING}},
    {FIELD_ID_NONE, true, "time", .type = {TYPE_TIMESTAMPTZ}},
    {FIELD_ID_NONE, true, "value", .type = {TYPE_DOUBLE}},
};

const struct metric_table samples_table = {
    "prometheus.samples",
    {TYPE_STRUCT, .field_count = SAMPLE_COLUMNS, .fields = (struct field *)sample_fields},
    {{"time-column", "time"}, {"series-key", "name,labels"}, {"dedup", "last"}},
    3,
};

/* The one in hand. */
struct series {
    struct slice name;
    struct label labels[MOST_LABELS]; /* But for the name, and those that are empty. */
    size_t label_count;
    bool is_sorted;
    const char *flaw;
    struct cursor samples; /* The fields from the first sample on. */
    size_t sample_count;
    size_t histogram_count;
    struct buf json;
};

static int compare_labels(const void *a, const void *b)
{
    return slice_compare(((const struct label *)a)->name, ((const struct label *)b)->name);
}

void labels_sort(struct label *labels, size_t count)
{
    if (count)
        qsort(labels, count, sizeof *labels, compare_labels);
}

static bool parse_label(struct slice message, struct label *out)
{
    const uint8_t *at = message.data;
    struct wire_field field;

    /* Nearly all are a short name and then a short value. */
    if (message.length < 0x80 && at[0] == WIRE_TAG(1, WIRE_BYTES) && at[1] + 4u <= message.length &&
        at[at[1] + 2] == WIRE_TAG(2, WIRE_BYTES) && at[1] + 4u + at[at[1] + 3] == message.length) {
        *out = (struct label){{at + 2, at[1]}, {at + at[1] + 4, at[at[1] + 3]}};
        return true;
    }
    *out = (struct label){{at, 0}, {at, 0}};
    for (struct cursor in = cursor_of(message); !cursor_done(&in);) {
        if (!wire_take_field(&in, &field) || (field.number <= 2 && field.type != WIRE_BYTES))
            return false;
        if (field.number <= 2)
            *(field.number == 1 ? &out->name : &out->value) = field.bytes;
    }
    return true;
}

static bool comes_before(struct slice a, struct slice b)
{
    return a.data[0] != b.data[0] ? a.data[0] < b.data[0] : slice_compare(a, b) < 0;
}

static void add_label(struct series *series, struct label label)
{
    const size_t count = series->label_count;

    if (!label.value.length)
        return;
    if (!label.name.length) {
        series->flaw = "a label has no name";
    } else if (slice_equal(label.name, slice_of_text(NAME_LABEL))) {
        if (series->name.length)
            series->flaw = "a label is given twice";
        series->name = label.value;
    } else if (count == MOST_LABELS) {
        series->flaw = "a series has more than 1000 labels";
    } else {
        series->is_sorted &= !count || comes_before(series->labels[count - 1].name, label.name);
        series->labels[series->label_count++] = label;
    }
}

static bool survey(struct slice message, struct series *series, uint64_t *exemplars)
{
    struct wire_field field;
    struct label label;

    series->name = slice_of_text("");
    series->label_count = series->sample_count = series->histogram_count = 0;
    series->is_sorted = true;
    series->flaw = NULL;
    for (struct cursor in = cursor_of(message); !cursor_done(&in);) {
        const struct cursor before = in;

        if (!wire_take_field(&in, &field) ||
            (field.number <= SERIES_HISTOGRAM && field.type != WIRE_BYTES))
            return false;
        if (field.number == SERIES_LABEL) {
            if (!parse_label(field.bytes, &label))
                return false;
            add_label(series, label);
            continue;
        }
        if (field.number == SERIES_SAMPLE && !series->sample_count++)
            series->samples = before;
        *exemplars += field.number == SERIES_EXEMPLAR;
        series->histogram_count += field.number == SERIES_HISTOGRAM;
    }
    return true;
}

/* Both ends have slack. */
static uint8_t *put_quoted(uint8_t *to, struct slice text, uint8_t after)
{
    *to++ = '"';
    if (text.length <= SHORT_TEXT_BYTES)
        memcpy(to, text.data, SHORT_TEXT_BYTES);
    else
        memcpy(to, text.data, text.length);
    to += text.length;
    *to++ = '"';
    *to++ = after;
    return to;
}

/* False if the labels need escapes or are not ASCII. They take no more room than their message. */
static bool spell_plainly(struct series *series)
{
    uint8_t *const text = series->json.data;
    uint8_t *to = text;
    uint32_t odd_bytes = 0;

    *to++ = '{';
    for (size_t i = 0; i < series->label_count; i++) {
        to = put_quoted(to, series->labels[i].name, ':');
        to = put_quoted(to, series->labels[i].value, ',');
    }
    to -= series->label_count > 0;
    *to++ = '}';
    series->json.length = (size_t)(to - text);

    /* In whole blocks, which the compiler makes a few instructions of. */
    memset(to, ' ', SHORT_TEXT_BYTES);
    for (const uint8_t *block = text; block < to; block += SHORT_TEXT_BYTES) {
        uint8_t count = 0;

        for (size_t i = 0; i < SHORT_TEXT_BYTES; i++)
            count += ((int8_t)block[i] < ' ') | (block[i] == '"') | (block[i] == '\\');
        odd_bytes += count;
    }
    return odd_bytes == 4 * series->label_count;
}

static void spell_with_care(struct series *series)
{
    struct json_writer json = {.out = &series->json};

    buf_clear(json.out);
    json_begin_object(&json);
    for (size_t i = 0; i < series->label_count; i++) {
        metric_put_key(&json, series->labels[i].name);
        json_put_slice(&json, series->labels[i].value);
        if (memchr(series->labels[i].name.data, 0, series->labels[i].name.length))
            series->flaw = "a label's name has a zero byte";
    }
    json_end_object(&json);
    if (!utf8_is_valid(buf_slice(json.out)))
        series->flaw = "a label is not UTF-8";
}

static varve_status spell_labels(struct series *series, size_t message_bytes, varve_error *err)
{
    if (!series->name.length)
        series->flaw = "a series has no " NAME_LABEL;
    else if (!utf8_is_valid(series->name))
        series->flaw = "the name is not UTF-8";
    if (!series->is_sorted) {
        labels_sort(series->labels, series->label_count);
        for (size_t i = 1; i < series->label_count; i++) {
            if (slice_equal(series->labels[i - 1].name, series->labels[i].name))
                series->flaw = "a label is given twice";
        }
    }
    buf_clear(&series->json);
    TRY(buf_reserve(&series->json, message_bytes, err));
    if (!spell_plainly(series))
        spell_with_care(series);
    return buf_check(&series->json, err);
}

static bool parse_sample(struct slice message, uint64_t *bits, int64_t *time_ms)
{
    struct wire_field field;

    *bits = 0;
    *time_ms = 0;
    for (struct cursor in = cursor_of(message); !cursor_done(&in);) {
        if (!wire_take_field(&in, &field))
            return false;
        if (field.number == 1 && field.type == WIRE_FIXED64)
            *bits = field.value;
        else if (field.number == 2 && field.type == WIRE_VARINT)
            *time_ms = (int64_t)field.value;
        else if (field.number <= 2)
            return false;
    }
    return true;
}

static varve_status malformed(const char *part, varve_error *err)
{
    return error_set(err, VARVE_INVALID, "the protobuf of a %s is malformed", part);
}

static varve_status add_samples(struct series *series, struct metric_rows *out, varve_error *err)
{
    struct vector *columns = out->batch.children;
    struct buf *times = &columns[SAMPLE_TIME].values;
    struct buf *values = &columns[SAMPLE_VALUE].values;
    struct wire_field field;
    size_t count = 0;
    uint64_t bits;
    int64_t time_ms;

    TRY(metric_check_size((out->batch.length + series->sample_count) * ROW_BYTES +
                              columns[SAMPLE_LABELS].children->values.length + series->json.length,
                          out->most_bytes, err));
    TRY(buf_reserve(times, series->sample_count * sizeof time_ms, err));
    TRY(buf_reserve(values, series->sample_count * sizeof bits, err));
    while (wire_take_field(&series->samples, &field)) {
        if (field.number != SERIES_SAMPLE)
            continue;
        if (!parse_sample(field.bytes, &bits, &time_ms))
            return malformed("Sample", err);
        if (time_ms < FIRST_SAMPLE_MS || time_ms > LAST_SAMPLE_MS) {
            metric_rows_refuse(out, 1, series->name,
                               "a time is not in milliseconds of the years 1 to 9999");
            continue;
        }
        store_u64(times->data + times->length, (uint64_t)(time_ms * US_PER_MS));
        store_u64(values->data + values->length, bits);
        times->length += sizeof time_ms;
        values->length += sizeof bits;
        count++;
    }
    if (!count)
        return VARVE_OK;
    out->batch.length += count;
    columns[SAMPLE_TIME].length = columns[SAMPLE_VALUE].length = out->batch.length;
    TRY(vector_append_value(&columns[SAMPLE_NAME], &(struct value){.bytes = series->name}, count,
                            err));
    return vector_append_value(&columns[SAMPLE_LABELS],
                               &(struct value){.bytes = buf_slice(&series->json)}, count, err);
}

static varve_status add_series(struct slice message, struct series *series, struct metric_rows *out,
                               varve_error *err)
{
    if (!survey(message, series, &out->omitted))
        return malformed("TimeSeries", err);
    metric_rows_refuse(out, series->histogram_count, series->name,
                       "native histograms cannot be stored");
    if (!series->sample_count)
        return VARVE_OK;
    TRY(spell_labels(series, message.length, err));
    if (!series->flaw)
        return add_samples(series, out, err);
    metric_rows_refuse(out, series->sample_count, series->name, series->flaw);
    return VARVE_OK;
}

varve_status remote_write_parse(struct slice body, struct metric_rows *out, varve_error *err)
{
    struct wire_field field;
    struct series *series;

    TRY(metric_rows_begin(out, &samples_table.schema, SAMPLE_TIME, err));
    TRY(MEM_NEW(series, 1, err));

    varve_status rc = VARVE_OK;
    for (struct cursor in = cursor_of(body); rc == VARVE_OK && !cursor_done(&in);) {
        if (!wire_take_field(&in, &field) ||
            (field.number == REQUEST_SERIES && field.type != WIRE_BYTES))
            rc = malformed("WriteRequest", err);
        else if (field.number == REQUEST_SERIES)
            rc = add_series(field.bytes, series, out, err);
        else if (field.number == REQUEST_SERIES_OF_VERSION_2)
            rc = error_set(err, VARVE_UNSUPPORTED, "remote write 2.0 is not supported; send 1.0");
        else
            out->omitted += field.number == REQUEST_METADATA;
    }
    buf_reset(&series->json);
    mem_free(series);
    return rc;
}
