/* Prometheus's remote read, with a reply of samples:
 *
 *   ReadResponse  1 result, one for each query
 *   result        1 series, as in remote_write.c
 *
 * Matchers are tested once for each series. Where a list of names does not say all, a first read of
 * the keys alone finds the series, so that the second decodes the samples of no others. */
#include <jansson.h>

#include "base/mem.h"
#include "base/runtime.h"
#include "base/time_text.h"
#include "column/arrow/stream.h"
#include "prometheus.pb-c.h"
#include "serve/metrics/matcher.h"
#include "serve/metrics/metrics.h"
#include "serve/metrics/protobuf.h"
#include "varve/aggregate.h"

#define RESPONSE_OF_SAMPLES 0
#define MOST_MATCHERS 256
#define MOST_SAMPLE_BYTES 22

/* What a series costs beside its text and its samples. */
#define SERIES_BYTES 256

static const char *const column_names[SAMPLE_COLUMNS] = {"name", "labels", "time", "value"};

struct query {
    const struct remote_read_options *options;
    int64_t deadline_us;
    size_t bytes; /* Of the reply so far. */

    struct matcher *matchers;
    size_t matcher_count;
    const struct intern *names; /* The only ones that can match; NULL if any may. */
    bool needs_search;

    struct intern keys;  /* Of the series that match: the name, a zero byte and the labels. */
    struct buf *replies; /* For each of them, its labels and then its samples. */
    size_t reply_capacity;
    struct buf key;
    struct buf labels; /* struct label */
};

static bool is_in_time(void *query, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage, (void)done, (void)total;
    return monotonic_us() < ((const struct query *)query)->deadline_us;
}

static varve_status check_limits(struct query *query, varve_error *err)
{
    if (!is_in_time(query, NULL, 0, 0))
        return error_set(err, VARVE_CANCELLED, "the query takes too long");
    return metric_check_size(query->bytes, query->options->most_bytes, err);
}

/* Series. */

/* The labels borrow from `object`. */
static varve_status list_labels(struct query *query, struct slice name, json_t *object,
                                varve_error *err)
{
    struct label label = {slice_of_text(NAME_LABEL), name};
    bool is_sound = json_is_object(object);
    const char *key;
    json_t *value;

    buf_clear(&query->labels);
    buf_put(&query->labels, &label, sizeof label);
    json_object_foreach(object, key, value)
    {
        label = (struct label){slice_of_text(key),
                               slice_of(json_string_value(value), json_string_length(value))};
        is_sound &= json_is_string(value);
        if (label.value.length)
            buf_put(&query->labels, &label, sizeof label);
    }
    if (!is_sound)
        return error_set(err, VARVE_INVALID,
                         "the labels of '%.*s' are not a JSON object of strings", SLICE_ARGS(name));
    return buf_check(&query->labels, err);
}

static bool is_for_name(const struct matcher *matcher)
{
    return slice_equal(matcher->label, slice_of_text(NAME_LABEL));
}

/* Tests the matchers of the name, or else the others. */
static varve_status test_labels(struct query *query, bool of_name, const struct label *labels,
                                size_t count, bool *matches, varve_error *err)
{
    *matches = true;
    for (size_t i = 0; i < query->matcher_count && *matches; i++) {
        struct matcher *matcher = &query->matchers[i];
        size_t at = 0;

        if (is_for_name(matcher) != of_name)
            continue;
        while (at < count && !slice_equal(labels[at].name, matcher->label))
            at++;
        TRY(matcher_test(matcher, at < count ? labels[at].value : slice_of_text(""), matches, err));
    }
    return VARVE_OK;
}

/* Spares most series their parsing: labels without escapes spell out each value that they have. */
static bool may_match(const struct query *query, struct slice text)
{
    for (size_t i = 0; i < query->matcher_count; i++) {
        const struct matcher *matcher = &query->matchers[i];

        if (matcher->pattern || matcher->is_negated || matcher->values.count != 1 ||
            is_for_name(matcher))
            continue;

        const struct slice value = intern_key(&matcher->values, 0);
        if (value.length && !memmem(text.data, text.length, value.data, value.length))
            return memchr(text.data, '\\', text.length) != NULL;
    }
    return true;
}

static varve_status add_series(struct query *query, struct label *labels, size_t count,
                               struct buf **out, varve_error *err)
{
    uint32_t id;

    TRY(MEM_GROW(query->replies, query->reply_capacity, query->keys.count + 1, err));
    TRY(intern_add(&query->keys, buf_slice(&query->key), &id, err));

    struct buf *reply = *out = &query->replies[id];
    labels_sort(labels, count);
    for (size_t i = 0; i < count; i++) {
        const size_t start = reply->length;

        wire_put_bytes(reply, 1, labels[i].name);
        wire_put_bytes(reply, 2, labels[i].value);
        wire_enclose(reply, 1, start);
    }
    query->bytes += SERIES_BYTES + query->key.length + reply->length;
    return buf_check(reply, err);
}

/* `*out` is the series' reply, until the next call, or NULL if it does not match. */
static varve_status find_series(struct query *query, struct slice name, struct slice text,
                                struct buf **out, varve_error *err)
{
    bool matches;
    uint32_t id;

    *out = NULL;
    TRY(check_limits(query, err));
    buf_clear(&query->key);
    buf_put(&query->key, name.data, name.length);
    buf_put_byte(&query->key, 0);
    buf_put(&query->key, text.data, text.length);
    TRY(buf_check(&query->key, err));
    if (intern_find(&query->keys, buf_slice(&query->key), &id)) {
        *out = &query->replies[id];
        return VARVE_OK;
    }
    TRY(test_labels(query, true, &(struct label){slice_of_text(NAME_LABEL), name}, 1, &matches,
                    err));
    if (!matches || !may_match(query, text))
        return VARVE_OK;

    json_t *object = json_loadb((const char *)text.data, text.length, JSON_ALLOW_NUL, NULL);
    varve_status rc = list_labels(query, name, object, err);
    struct label *labels = (struct label *)query->labels.data;
    const size_t count = query->labels.length / sizeof *labels;
    if (rc == VARVE_OK)
        rc = test_labels(query, false, labels, count, &matches, err);
    if (rc == VARVE_OK && matches)
        rc = add_series(query, labels, count, out, err);
    json_decref(object);
    return rc;
}

/* Samples. */

static void put_sample(struct buf *out, int64_t time_us, const double *value)
{
    uint64_t rest = (uint64_t)(time_us / US_PER_MS - (time_us % US_PER_MS < 0));
    uint8_t *const start = out->data + out->length;
    uint8_t *at = start + 2;

    *at++ = WIRE_TAG(1, WIRE_FIXED64);
    memcpy(at, value, sizeof *value);
    at += sizeof *value;
    *at++ = WIRE_TAG(2, WIRE_VARINT);
    for (; rest >= 0x80; rest >>= 7)
        *at++ = (uint8_t)(rest | 0x80);
    *at++ = (uint8_t)rest;
    start[0] = WIRE_TAG(2, WIRE_BYTES);
    start[1] = (uint8_t)(at - start - 2);
    out->length += (size_t)(at - start);
}

static bool is_same_text(const struct vector *column, size_t a, size_t b)
{
    if (column->layout == VECTOR_DICTIONARY &&
        VECTOR_DATA(uint32_t, column)[a] == VECTOR_DATA(uint32_t, column)[b])
        return true;
    return slice_equal(vector_get(column, a).bytes, vector_get(column, b).bytes);
}

/* The batch has all columns, or just the keys. */
static varve_status take_batch(struct query *query, const struct vector *batch, varve_error *err)
{
    const struct vector *columns = batch->children;
    struct buf *reply;

    for (size_t row = 0, end; row < batch->length; row = end) {
        end = row + 1;
        while (end < batch->length && is_same_text(&columns[SAMPLE_NAME], row, end) &&
               is_same_text(&columns[SAMPLE_LABELS], row, end))
            end++;
        TRY(find_series(query, vector_get(&columns[SAMPLE_NAME], row).bytes,
                        vector_get(&columns[SAMPLE_LABELS], row).bytes, &reply, err));
        if (!reply || batch->child_count < SAMPLE_COLUMNS)
            continue;
        TRY(buf_reserve(reply, (end - row) * MOST_SAMPLE_BYTES, err));
        query->bytes -= reply->length;
        for (size_t i = row; i < end; i++)
            put_sample(reply, VECTOR_DATA(int64_t, &columns[SAMPLE_TIME])[i],
                       &VECTOR_DATA(double, &columns[SAMPLE_VALUE])[i]);
        query->bytes += reply->length;
    }
    return check_limits(query, err);
}

/* Takes the first `column_count` columns of the scan, and closes it. */
static varve_status take_scan(struct query *query, varve_scan *scan, size_t column_count,
                              varve_error *err)
{
    struct type schema = samples_table.schema;
    struct batch_source *source = NULL;
    struct ArrowArrayStream stream;
    struct vector *batch;
    varve_status rc;

    schema.field_count = column_count;
    TRY_DONE(varve_scan_stream(scan, &stream, err));
    TRY_DONE(arrow_source_open(&stream, &schema, NULL, &source, err));
    while ((rc = source->next(source, &batch, err)) == VARVE_OK && batch) {
        for (size_t i = SAMPLE_TIME; i < column_count; i++)
            TRY_DONE(vector_flatten(&batch->children[i], err));
        TRY_DONE(take_batch(query, batch, err));
    }
done:
    if (source)
        source->close(source);
    varve_scan_close(scan);
    return rc;
}

/* Reading. */

static varve_literal text_literal(struct slice text)
{
    return (varve_literal){VARVE_LITERAL_TEXT, .bytes = (const char *)text.data, text.length};
}

static varve_status filter_by_set(struct arena *arena, size_t column, const struct intern *set,
                                  varve_filter *out, varve_error *err)
{
    varve_literal *values;

    TRY(ARENA_NEW(arena, values, set->count, err));
    for (uint32_t i = 0; i < set->count; i++)
        values[i] = text_literal(intern_key(set, i));
    *out = (varve_filter){VARVE_FILTER_IN, column_names[column], values, set->count};
    return VARVE_OK;
}

/* Gathers the names, and the labels, of the series that match. */
static varve_status search(struct query *query, varve_view *view, const varve_filter *filter,
                           struct intern found[SAMPLE_TIME], varve_error *err)
{
    const varve_aggregate_options options = {sizeof options,
                                             filter,
                                             column_names,
                                             SAMPLE_TIME,
                                             .dictionary_keys = true,
                                             .progress = {is_in_time, query},
                                             .partial_groups = true};
    varve_scan *scan;
    uint32_t id;

    TRY(varve_aggregate_open(view, &options, &scan, err));
    TRY(take_scan(query, scan, SAMPLE_TIME, err));
    for (uint32_t i = 0; i < query->keys.count; i++) {
        const struct slice key = intern_key(&query->keys, i);
        const size_t zero = (size_t)((const uint8_t *)memrchr(key.data, 0, key.length) - key.data);

        TRY(intern_add(&found[SAMPLE_NAME], slice_of(key.data, zero), &id, err));
        TRY(intern_add(&found[SAMPLE_LABELS], slice_of(key.data + zero + 1, key.length - zero - 1),
                       &id, err));
    }
    return VARVE_OK;
}

static int64_t bound_us(int64_t time_ms)
{
    return MIN(MAX(time_ms, FIRST_SAMPLE_MS - 1), LAST_SAMPLE_MS + 1) * US_PER_MS;
}

static varve_status read_samples(struct query *query, varve_view *view,
                                 const Prometheus__Query *asked, varve_error *err)
{
    const varve_literal start = {VARVE_LITERAL_TIMESTAMP_US, bound_us(asked->start_ms)};
    const varve_literal end = {VARVE_LITERAL_TIMESTAMP_US, bound_us(asked->end_ms) + US_PER_MS};
    varve_filter terms[] = {{VARVE_FILTER_GREATER_EQUAL, column_names[SAMPLE_TIME], &start, 1},
                            {VARVE_FILTER_LESS, column_names[SAMPLE_TIME], &end, 1},
                            {0},
                            {0}};
    varve_filter *const by_key = &terms[2];
    varve_filter filter = {VARVE_FILTER_AND, .children = terms, 2 + (query->names != NULL)};
    const varve_scan_options options = {sizeof options,          column_names,
                                        SAMPLE_COLUMNS,          &filter,
                                        .dictionary_keys = true, .progress = {is_in_time, query}};
    struct intern found[SAMPLE_TIME] = {0};
    struct arena arena = {0};
    varve_status rc = VARVE_OK;
    varve_scan *scan;

    if (query->names)
        TRY_DONE(filter_by_set(&arena, SAMPLE_NAME, query->names, &by_key[SAMPLE_NAME], err));
    if (query->needs_search) {
        TRY_DONE(search(query, view, &filter, found, err));
        if (!query->keys.count)
            goto done;
        for (size_t i = 0; i < SAMPLE_TIME; i++)
            TRY_DONE(filter_by_set(&arena, i, &found[i], &by_key[i], err));
        filter.child_count = COUNT_OF(terms);
    }
    TRY_DONE(varve_scan_open(view, &options, &scan, err));
    rc = take_scan(query, scan, SAMPLE_COLUMNS, err);
done:
    for (size_t i = 0; i < SAMPLE_TIME; i++)
        intern_reset(&found[i]);
    arena_reset(&arena);
    return rc;
}

static varve_status read_matchers(struct query *query, const Prometheus__Query *asked,
                                  varve_error *err)
{
    if (asked->n_matchers > MOST_MATCHERS)
        return error_set(err, VARVE_INVALID, "a query may have %d matchers", MOST_MATCHERS);
    TRY(MEM_NEW(query->matchers, asked->n_matchers, err));
    query->matcher_count = asked->n_matchers;
    for (size_t i = 0; i < asked->n_matchers; i++) {
        const Prometheus__Matcher *given = asked->matchers[i];
        struct matcher *matcher = &query->matchers[i];

        TRY(matcher_init(matcher, given->type, slice_of_binary(given->name),
                         slice_of_binary(given->value), query->options->dot_takes_newline, err));
        if (!query->names && is_for_name(matcher) && !matcher->pattern && !matcher->is_negated)
            query->names = &matcher->values;
        else
            query->needs_search = true;
    }
    return check_limits(query, err);
}

static varve_status answer(struct query *query, varve_view *view, const Prometheus__Query *asked,
                           struct buf *out, varve_error *err)
{
    const size_t start = out->length;

    varve_status rc = read_matchers(query, asked, err);
    if (rc == VARVE_OK && view)
        rc = read_samples(query, view, asked, err);
    for (uint32_t i = 0; i < query->keys.count; i++) {
        if (rc == VARVE_OK)
            wire_put_bytes(out, 1, buf_slice(&query->replies[i]));
        buf_reset(&query->replies[i]);
    }
    wire_enclose(out, 1, start);
    for (size_t i = 0; i < query->matcher_count; i++)
        matcher_reset(&query->matchers[i]);
    mem_free(query->matchers);
    mem_free(query->replies);
    intern_reset(&query->keys);
    buf_reset(&query->key);
    buf_reset(&query->labels);
    return rc == VARVE_OK ? buf_check(out, err) : rc;
}

static varve_status check_response_type(const Prometheus__ReadRequest *request, varve_error *err)
{
    bool is_accepted = !request->n_accepted_response_types;

    for (size_t i = 0; i < request->n_accepted_response_types; i++)
        is_accepted |= request->accepted_response_types[i] == RESPONSE_OF_SAMPLES;
    return is_accepted ? VARVE_OK
                       : error_set(err, VARVE_UNSUPPORTED, "the only response type is SAMPLES");
}

varve_status remote_read_answer(varve_table *table, struct slice body,
                                const struct remote_read_options *options, struct buf *out,
                                varve_error *err)
{
    /* Prometheus may have just written through another server. */
    static const varve_property newest = {"version-check-interval", "0s"};
    const varve_view_options view_options = {sizeof view_options, &newest, 1, .is_glance = true};
    const int64_t deadline_us = monotonic_us() + options->most_us;
    struct arena arena = {0};
    varve_view *view = NULL;
    void *message;
    varve_status rc;

    TRY_DONE(protobuf_unpack(&prometheus__read_request__descriptor, body, &arena,
                             options->most_bytes, &message, err));

    const Prometheus__ReadRequest *request = message;
    TRY_DONE(check_response_type(request, err));
    if (table)
        TRY_DONE(varve_view_open(table, &view_options, &view, err));
    for (size_t i = 0; i < request->n_queries; i++)
        TRY_DONE(answer(&(struct query){options, deadline_us, out->length}, view,
                        request->queries[i], out, err));
done:
    varve_view_close(view);
    arena_reset(&arena);
    return rc;
}
