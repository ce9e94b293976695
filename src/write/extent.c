#include "write/extent.h"

#include "column/key.h"

/* A column of the series key with more distinct values than this gets no condition. */
#define MOST_KEY_VALUES 4096

struct key_values {
    struct intern seen;
    struct buf values; /* struct value */
    bool too_many;     /* Or one is null. */
};

varve_status extent_init(struct extent *extent, const struct view *view, struct arena *arena,
                         varve_error *err)
{
    *extent = (struct extent){TIME_RANGE_NONE, view, arena};
    return ARENA_NEW(arena, extent->keys, view->key_count, err);
}

void extent_reset(struct extent *extent)
{
    for (size_t i = 0; extent->keys && i < extent->view->key_count; i++) {
        intern_reset(&extent->keys[i].seen);
        buf_reset(&extent->keys[i].values);
    }
    buf_reset(&extent->scratch);
    *extent = (struct extent){0};
}

static varve_status add_values(struct extent *extent, struct key_values *key,
                               const struct vector *column, varve_error *err)
{
    const struct vector *values = column->layout == VECTOR_FLAT ? column : &column->children[0];

    for (size_t row = 0; row < values->length && !key->too_many; row++) {
        struct value value = vector_get(values, row);
        const uint32_t known = key->seen.count;
        uint32_t id;

        buf_clear(&extent->scratch);
        key_put_value(&extent->scratch, values->type, &value);
        TRY(buf_check(&extent->scratch, err));
        TRY(intern_add(&key->seen, buf_slice(&extent->scratch), &id, err));
        key->too_many = value.is_null || id == MOST_KEY_VALUES;
        if (id == known && !key->too_many) {
            TRY(value_keep(extent->arena, values->type, &value, err));
            TRY(buf_append(&key->values, &value, sizeof value, err));
        }
    }
    return VARVE_OK;
}

static varve_status measure(struct extent *extent, struct batch_source *source, varve_error *err)
{
    const size_t key_count = extent->view->key_count;

    for (;;) {
        struct time_range span = extent->times;
        struct vector *batch;

        TRY(source->next(source, &batch, err));
        if (!batch)
            return VARVE_OK;
        for (size_t i = 0; i < key_count; i++)
            TRY(add_values(extent, &extent->keys[i], &batch->children[i], err));

        const int64_t *times = VECTOR_DATA(int64_t, &batch->children[key_count]);
        for (size_t row = 0; row < batch->length; row++)
            span = time_range_join(span, (struct time_range){times[row], times[row]});
        extent->times = span;
    }
}

varve_status extent_add(struct extent *extent, struct scan_request request, struct marks *only,
                        const varve_progress *progress, varve_error *err)
{
    struct type columns = {.kind = TYPE_STRUCT, .field_count = extent->view->key_count + 1};
    struct batch_source *source;
    struct sieve sieve = {0};
    varve_status rc;

    TRY(ARENA_NEW(extent->arena, columns.fields, columns.field_count, err));
    for (size_t i = 0; i < columns.field_count; i++)
        columns.fields[i] = *extent->view->sort_columns[i];
    request.columns = &columns;
    TRY(addressed_scan_open(request, extent->arena, progress, &source, err));
    if (only)
        TRY_DONE(sieve_open(&sieve, source, only, SIEVE_MARKED, err));
    TRY_DONE(measure(extent, only ? &sieve.source : source, err));
done:
    sieve_close(&sieve);
    source->close(source);
    return rc;
}

varve_status extent_series(const struct extent *extent, struct predicate *out, varve_error *err)
{
    const struct view *view = extent->view;
    struct predicate *terms;

    TRY(ARENA_NEW(extent->arena, terms, view->key_count, err));
    for (size_t i = 0; i < view->key_count; i++) {
        const struct key_values *key = &extent->keys[i];

        if (key->too_many || !key->seen.count)
            continue;

        struct value *values = arena_copy(extent->arena, key->values.data, key->values.length);
        if (!values)
            return error_no_memory(err);
        terms[i] = predicate_leaf(PREDICATE_IN, view->sort_columns[i], values, key->seen.count);
    }
    return predicate_conjoin(extent->arena, terms, view->key_count, out, err);
}
