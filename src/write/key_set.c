#include "write/key_set.h"

#include "column/cast.h"
#include "column/key.h"
#include "scan/time_set.h"
#include "write/grouper.h"

/* A time and a group's id as they arrive, and the time again in order. */
#define BYTES_PER_ROW (2 * sizeof(int64_t) + sizeof(uint32_t))

struct reader {
    struct key_set *set;
    const struct view *view;

    /* The columns other than time, by their places in the input. */
    int *places;
    const struct field **fields;
    const struct vector **inputs;
    struct grouper grouper;
    bool has_too_many_groups;

    int time_place; /* Or -1. */
    struct time_range span;
    struct buf ids;   /* uint32_t; for every row while the set is to have `sought`. */
    struct buf times; /* int64_t; likewise. */
    uint64_t rows;
};

/* Given the whole series key and the time, other columns would hardly narrow more. */
static varve_status choose_columns(struct reader *self, const struct type *input, varve_error *err)
{
    const struct view *view = self->view;
    struct key_set *set = self->set;
    size_t count = 0;

    TRY(ARENA_NEW(&set->arena, self->places, input->field_count, err));
    TRY(ARENA_NEW(&set->arena, self->fields, input->field_count, err));
    TRY(ARENA_NEW(&set->arena, self->inputs, input->field_count, err));
    self->time_place = view->time ? type_find_name(input, view->time->name) : -1;
    set->has_sought = self->time_place >= 0;
    for (size_t i = 0; i < view->key_count; i++)
        set->has_sought &= type_find_name(input, view->sort_columns[i]->name) >= 0;

    for (size_t i = 0; i < input->field_count; i++) {
        const struct field *field;

        TRY(view_find_column(view, input->fields[i].name, &field, err));
        if (type_is_nested(&field->type) || field->type.flavor)
            return error_set(err, VARVE_INVALID, "rows cannot be sought by '%s', for its type",
                             field->name);
        if (!set->has_sought && field != view->time)
            self->fields[count++] = field;
    }
    for (size_t i = 0; set->has_sought && i < view->key_count; i++)
        self->fields[count++] = view->sort_columns[i];

    TRY(grouper_init(&self->grouper, count, view->runtime->pool, err));
    for (size_t i = 0; i < count; i++) {
        self->places[i] = type_find_name(input, self->fields[i]->name);
        self->grouper.columns[i].type = &self->fields[i]->type;
    }
    return VARVE_OK;
}

/* The cast borrows the field's type, so nulls are let through by a copy in the arena. */
static varve_status cast_column(struct reader *self, struct vector *column,
                                const struct field *field, varve_error *err)
{
    struct field *optional = arena_copy(&self->set->arena, field, sizeof *field);

    if (!optional)
        return error_no_memory(err);
    optional->required = false;
    return vector_cast(column, optional, self->rows, err);
}

/* No row has a null time, so whatever its slot holds only seeks one row too many. */
static varve_status add_times(struct reader *self, struct vector *column, varve_error *err)
{
    TRY(cast_column(self, column, self->view->time, err));
    TRY(vector_flatten(column, err));

    const int64_t *times = VECTOR_DATA(int64_t, column);
    for (size_t row = 0; row < column->length; row++) {
        if (!vector_is_null(column, row))
            self->span = time_range_join(self->span, (struct time_range){times[row], times[row]});
    }
    return buf_append(&self->times, times, column->length * sizeof *times, err);
}

static varve_status add_batch(struct reader *self, struct vector *batch, varve_error *err)
{
    const size_t limit = self->view->runtime->memory_limit / 4;

    self->has_too_many_groups |= grouper_memory(&self->grouper) > limit;
    if (self->has_too_many_groups || (self->rows + batch->length) * BYTES_PER_ROW > limit)
        self->set->has_sought = false;
    if (!self->set->has_sought) {
        buf_clear(&self->ids);
        buf_clear(&self->times);
    }
    if (self->time_place >= 0)
        TRY(add_times(self, &batch->children[self->time_place], err));
    if (self->has_too_many_groups)
        return VARVE_OK;

    for (size_t i = 0; i < self->grouper.column_count; i++) {
        self->inputs[i] = &batch->children[self->places[i]];
        TRY(cast_column(self, &batch->children[self->places[i]], self->fields[i], err));
    }

    const size_t known = self->ids.length;
    TRY(buf_resize(&self->ids, known + batch->length * sizeof(uint32_t), err));
    return grouper_assign(&self->grouper, self->inputs, batch->length,
                          (uint32_t *)(self->ids.data + known), err);
}

static varve_status describe_column(struct reader *self, size_t column, struct predicate *out,
                                    varve_error *err)
{
    const struct vector *distinct = &self->grouper.columns[column].values;
    const struct field *field = self->fields[column];
    struct arena *arena = &self->set->arena;
    struct predicate *either;
    struct value *values;
    bool has_null = false;

    TRY(ARENA_NEW(arena, values, distinct->length, err));
    for (size_t i = 0; i < distinct->length; i++) {
        values[i] = vector_get(distinct, i);
        TRY(value_keep(arena, &field->type, &values[i], err));
    }
    for (size_t rank = 0; rank < self->grouper.group_count; rank++)
        has_null |= vector_is_null(distinct, self->grouper.columns[column].codes[rank]);
    TRY(ARENA_NEW(arena, either, 2, err));
    either[0] = predicate_leaf(PREDICATE_IN, field, values, distinct->length);
    either[1] = predicate_leaf(PREDICATE_IS_NULL, field, NULL, 0);
    *out = has_null ? (struct predicate){PREDICATE_OR, .children = either, .child_count = 2}
                    : either[0];
    return VARVE_OK;
}

static varve_status make_filter(struct reader *self, varve_error *err)
{
    const size_t count = self->has_too_many_groups ? 0 : self->grouper.column_count;
    struct arena *arena = &self->set->arena;
    struct predicate *terms;

    TRY(ARENA_NEW(arena, terms, count + 1, err));
    for (size_t i = 0; i < count; i++)
        TRY(describe_column(self, i, &terms[i], err));
    if (self->time_place >= 0)
        TRY(time_range_predicate(arena, self->view->time, self->span, &terms[count], err));
    return predicate_conjoin(arena, terms, count + 1, &self->set->filter, err);
}

static size_t end_of_rise(const int64_t *times, size_t start, size_t count)
{
    size_t end = start + 1;

    while (end < count && times[end - 1] <= times[end])
        end++;
    return MIN(end, count);
}

/* Times mostly come as a few rising runs, one from each file, so neighbouring runs are merged. */
static varve_status sort_times(int64_t *times, size_t count, struct buf *scratch, varve_error *err)
{
    while (end_of_rise(times, 0, count) < count) {
        for (size_t start = 0, end; start < count; start = end) {
            size_t right = end_of_rise(times, start, count);

            end = end_of_rise(times, right, count);
            buf_clear(scratch);
            TRY(buf_append(scratch, times + start, (right - start) * sizeof *times, err));

            const int64_t *left = (const int64_t *)scratch->data;
            for (size_t at = start; at < right; at++)
                times[at] = right < end && times[right] < *left ? times[right++] : *left++;
        }
    }
    return VARVE_OK;
}

static varve_status add_series(struct reader *self, size_t rank, size_t count, struct buf *key,
                               varve_error *err)
{
    buf_clear(key);
    for (size_t i = 0; i < self->grouper.column_count; i++) {
        const struct grouper_column *column = &self->grouper.columns[i];
        const struct value value = vector_get(&column->values, column->codes[rank]);

        key_put_value(key, column->type, &value);
    }
    TRY(buf_check(key, err));
    return series_append(&self->set->sought.series, buf_slice(key), count, err);
}

static varve_status make_sought(struct reader *self, varve_error *err)
{
    const uint32_t *ranks = self->grouper.ranks;
    const uint32_t *ids = (const uint32_t *)self->ids.data;
    struct key_set *set = self->set;
    struct buf key = {0};
    size_t *ends;
    varve_status rc = VARVE_OK;

    TRY(series_ready(&set->sought.series, err));
    TRY(buf_resize(&set->times, self->times.length, err));
    TRY(MEM_NEW(ends, self->grouper.group_count + 1, err));

    int64_t *times = (int64_t *)set->times.data;
    for (size_t row = 0; row < self->rows; row++)
        ends[ranks[ids[row]] + 1]++;
    for (size_t rank = 0; rank < self->grouper.group_count; rank++)
        ends[rank + 1] += ends[rank];
    for (size_t row = 0; row < self->rows; row++)
        times[ends[ranks[ids[row]]]++] = ((const int64_t *)self->times.data)[row];

    for (size_t rank = 0, start = 0; rank < self->grouper.group_count; start = ends[rank++]) {
        if (start == ends[rank])
            continue;
        TRY_DONE(sort_times(times + start, ends[rank] - start, &self->times, err));
        TRY_DONE(add_series(self, rank, ends[rank] - start, &key, err));
    }
    set->sought.times = times;
done:
    buf_reset(&key);
    mem_free(ends);
    return rc;
}

static varve_status read_keys(struct reader *self, struct batch_source *keys, varve_error *err)
{
    struct vector *batch;

    TRY(choose_columns(self, keys->schema, err));
    for (;; self->rows += batch->length) {
        TRY(keys->next(keys, &batch, err));
        if (!batch)
            break;
        TRY(add_batch(self, batch, err));
    }
    if (!self->rows || (self->time_place >= 0 && self->span.first > self->span.last)) {
        self->set->has_sought = false;
        self->set->filter.op = PREDICATE_OR;
        return VARVE_OK;
    }
    if (!self->has_too_many_groups)
        TRY(grouper_rank(&self->grouper, err));
    TRY(make_filter(self, err));
    return self->set->has_sought ? make_sought(self, err) : VARVE_OK;
}

varve_status key_set_read(struct key_set *set, const struct view *view, struct batch_source *keys,
                          varve_error *err)
{
    struct reader self = {set, view, .span = TIME_RANGE_NONE};

    *set = (struct key_set){0};

    const varve_status rc = read_keys(&self, keys, err);
    grouper_reset(&self.grouper);
    buf_reset(&self.times);
    buf_reset(&self.ids);
    return rc;
}

void key_set_reset(struct key_set *set)
{
    vector_reset(&set->sought.series);
    buf_reset(&set->times);
    arena_reset(&set->arena);
    *set = (struct key_set){0};
}

varve_status key_set_narrow(const struct key_set *set, struct arena *arena,
                            struct scan_request *request, varve_error *err)
{
    if (!set)
        return VARVE_OK;
    request->sought = set->has_sought ? &set->sought : NULL;
    return predicate_conjoin(arena, (struct predicate[]){request->filter, set->filter}, 2,
                             &request->filter, err);
}
