/* The spans are sorted by key and start, so those of a series are searched in its rising times. */
#include <stdlib.h>

#include "column/key.h"
#include "scan/read/series.h"
#include "scan/window/rows.h"
#include "scan/window/sift.h"

struct keyed_span {
    uint32_t key; /* In the sifter's `keys`. */
    struct time_range times;
};

struct spans {
    size_t *keys; /* For each of their key columns, its place in the series key. */
    size_t key_count;
    struct keyed_span *items;
    size_t count;
};

static size_t find_first(const struct spans *spans, uint32_t key)
{
    size_t start = 0;

    for (size_t end = spans->count; start < end;) {
        const size_t middle = start + (end - start) / 2;

        if (spans->items[middle].key < key)
            start = middle + 1;
        else
            end = middle;
    }
    return start;
}

static varve_status find_key(const struct sifter *sifter, struct sifter_state *state,
                             struct slice series, uint32_t *key, varve_error *err)
{
    const struct view *view = sifter->request.view;
    const struct spans *spans = sifter->context;

    TRY(buf_resize(&state->scratch, view->key_count * sizeof(struct slice), err));
    struct slice *parts = (struct slice *)state->scratch.data;
    key_split(series, view->sort_columns, view->key_count, parts);
    buf_clear(&state->series);
    for (size_t i = 0; i < spans->key_count; i++)
        buf_put(&state->series, parts[spans->keys[i]].data, parts[spans->keys[i]].length);
    TRY(buf_check(&state->series, err));
    if (!intern_find(&sifter->keys, buf_slice(&state->series), key))
        *key = UINT32_MAX;
    return VARVE_OK;
}

static varve_status pick(const struct sifter *sifter, struct sifter_state *state,
                         struct scan_batch *batch, varve_error *err)
{
    const struct spans *spans = sifter->context;
    struct vector *column =
        &batch->rows.children[type_find_id(&sifter->inputs, sifter->request.view->time->id)];

    TRY(vector_flatten(column, err));

    const int64_t *times = VECTOR_DATA(int64_t, column);
    for (size_t series = 0; series < series_count(&batch->series); series++) {
        const size_t end = series_end(&batch->series, series);
        size_t row = series_start(&batch->series, series);
        uint32_t key;

        TRY(find_key(sifter, state, series_key(&batch->series, series), &key, err));
        for (size_t i = find_first(spans, key);
             i < spans->count && spans->items[i].key == key && row < end; i++) {
            const struct time_range span = spans->items[i].times;

            if (span.last < times[row])
                continue;

            const size_t start = times_lower_bound(times, row, end, span.first);
            row =
                span.last == INT64_MAX ? end : times_lower_bound(times, start, end, span.last + 1);
            TRY(ranges_add(&state->picks, start, row - start, err));
        }
    }
    return VARVE_OK;
}

static varve_status bind_columns(struct sifter *self, const struct type *schema, struct spans *out,
                                 varve_error *err)
{
    const struct view *view = self->request.view;

    if (schema->field_count < 2)
        return error_set(err, VARVE_INVALID, "spans end in two columns of times");
    out->key_count = schema->field_count - 2;
    TRY(ARENA_NEW(&self->arena, out->keys, out->key_count, err));
    for (size_t i = 0; i < out->key_count; i++) {
        const struct field *key;

        TRY(view_find_column(view, schema->fields[i].name, &key, err));
        out->keys[i] = view_find_sort_column(view, key);
        if (out->keys[i] >= view->key_count)
            return error_set(err, VARVE_UNSUPPORTED, "'%s' is not of the series key", key->name);
        TRY(columns_check_pair(&schema->fields[i], key, err));
    }
    TRY(columns_check_pair(&schema->fields[out->key_count], view->time, err));
    return columns_check_pair(&schema->fields[out->key_count + 1], view->time, err);
}

/* What is gathered while the spans are read. */
struct gathering {
    struct buf spans;
    struct buf values; /* For each span, those of its key. */
    struct buf key;
    struct time_range times;
};

static varve_status add_span(struct sifter *self, const struct vector *rows, size_t row,
                             struct gathering *into, varve_error *err)
{
    const size_t key_count = rows->child_count - 2;
    struct keyed_span span = {0,
                              {vector_get(&rows->children[key_count], row).integer,
                               vector_get(&rows->children[key_count + 1], row).integer}};

    for (size_t i = 0; i < rows->child_count; i++) {
        if (vector_get(&rows->children[i], row).is_null)
            return VARVE_OK;
    }
    buf_clear(&into->key);
    for (size_t i = 0; i < key_count; i++) {
        struct value value = vector_get(&rows->children[i], row);

        key_put_value(&into->key, rows->children[i].type, &value);
        TRY(value_keep(&self->arena, rows->children[i].type, &value, err));
        TRY(buf_append(&into->values, &value, sizeof value, err));
    }
    TRY(buf_check(&into->key, err));
    TRY(intern_add(&self->keys, buf_slice(&into->key), &span.key, err));
    into->times.first = MIN(into->times.first, span.times.first);
    into->times.last = MAX(into->times.last, span.times.last);
    return buf_append(&into->spans, &span, sizeof span, err);
}

static varve_status gather(struct sifter *self, struct batch_source *source, struct gathering *into,
                           varve_error *err)
{
    for (;;) {
        struct vector *rows;

        TRY(source->next(source, &rows, err));
        if (!rows)
            return VARVE_OK;
        for (size_t row = 0; row < rows->length; row++)
            TRY(add_span(self, rows, row, into, err));
    }
}

/* Lets the scan prune by the spans' keys and by their first and last time. */
static varve_status narrow_filter(struct sifter *self, const struct spans *spans,
                                  const struct gathering *from, varve_error *err)
{
    const struct view *view = self->request.view;
    const struct value *gathered = (const struct value *)from->values.data;
    struct predicate *terms;
    struct value *values;

    TRY(ARENA_NEW(&self->arena, terms, spans->key_count + 3, err));
    TRY(ARENA_NEW(&self->arena, values, spans->key_count * spans->count + 2, err));
    values[0].integer = from->times.first;
    values[1].integer = from->times.last;
    terms[0] = self->request.filter;
    terms[1] = predicate_leaf(PREDICATE_GREATER_EQUAL, view->time, values++, 1);
    terms[2] = predicate_leaf(PREDICATE_LESS_EQUAL, view->time, values++, 1);
    for (size_t key = 0; key < spans->key_count; key++, values += spans->count) {
        for (size_t i = 0; i < spans->count; i++)
            values[i] = gathered[i * spans->key_count + key];
        terms[3 + key] = predicate_leaf(PREDICATE_IN, view->sort_columns[spans->keys[key]], values,
                                        spans->count);
    }
    return predicate_conjoin(&self->arena, terms, spans->key_count + 3, &self->request.filter, err);
}

static int compare_spans(const void *left, const void *right)
{
    const struct keyed_span *a = left;
    const struct keyed_span *b = right;

    return a->key != b->key ? (a->key > b->key) - (a->key < b->key)
                            : (a->times.first > b->times.first) - (a->times.first < b->times.first);
}

static varve_status plan_spans(struct sifter *self, struct batch_source *source, varve_error *err)
{
    struct gathering gathering = {.times = {INT64_MAX, INT64_MIN}};
    struct spans *spans;
    varve_status rc;

    TRY(view_check_time_series(self->request.view, "spans of time", err));
    TRY(ARENA_NEW(&self->arena, spans, 1, err));
    TRY(bind_columns(self, source->schema, spans, err));
    TRY_DONE(gather(self, source, &gathering, err));
    spans->count = gathering.spans.length / sizeof *spans->items;
    spans->items = arena_copy(&self->arena, gathering.spans.data, gathering.spans.length);
    TRY_DONE(spans->items ? narrow_filter(self, spans, &gathering, err) : error_no_memory(err));
    qsort(spans->items, spans->count, sizeof *spans->items, compare_spans);
    columns_want(&self->inputs, self->request.view->time);
    self->pick = pick;
    self->context = spans;
done:
    buf_reset(&gathering.spans);
    buf_reset(&gathering.values);
    buf_reset(&gathering.key);
    return rc;
}

varve_status sift_open_spans(const struct scan_request *request, struct batch_source *spans,
                             struct parted_read **out, varve_error *err)
{
    struct sifter *self;
    varve_status rc;

    *out = NULL;
    TRY_DONE(sifter_new(request, "spans", &self, err));
    TRY_DONE(plan_spans(self, spans, err));
    rc = sifter_start(self, out, err);
done:
    if (self && rc != VARVE_OK)
        parted_read_free(&self->read);
    spans->close(spans);
    return rc;
}
