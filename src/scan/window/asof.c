/* As-of joins. The left rows come in runs of one key and rising times, and a reader of the right
 * table follows them: it reads on where that is near, and otherwise seeks. */
#include <stdlib.h>

#include "column/key.h"
#include "scan/plan/plan.h"
#include "scan/read/by_series.h"
#include "scan/window/rows.h"
#include "scan/window/window.h"

/* So many batches are passed over before a seek is the better guess. */
#define BATCHES_BEFORE_SEEK 3

/* A seek for the last row before a time starts this share of the table's span earlier, and
 * goes so many times as far back whenever it finds none. */
#define FIRST_LOOK_BACK_SHARE 1024
#define LOOK_BACK_GROWTH 16

/* Where a column of the right table's series key gets its value. */
struct key_source {
    size_t column; /* Among the left inputs; SIZE_MAX for `fixed`. */
    struct value fixed;
};

struct asof_read {
    struct parted_read read;
    struct arena arena;
    const struct view *right_view;
    const struct view *left_view; /* NULL for rows of the caller's. */
    struct type left_schema;      /* Of the batches of `left`, each column with an id. */
    struct parted_read *left;
    struct parted_read *right;

    /* Each starts with the columns that are given out. */
    struct type left_inputs;
    struct type right_inputs;
    struct type outputs;
    size_t left_count;
    size_t right_count;
    size_t left_time;
    size_t right_time;
    struct key_source *keys;

    bool left_in_order; /* Its series are runs already; else each part is sorted. */
    bool looks_back;
    bool keeps_unmatched;
    int64_t shift; /* Added to a left time, it gives the first right time that is not before it. */
    uint64_t tolerance;
    struct time_range right_times;
};

/* A left row, for sorting. */
struct probe {
    int64_t time;
    uint32_t row;
};

struct asof_reader {
    struct part_reader base;
    const struct asof_read *read;
    struct part_reader *left;
    struct part_reader *right;
    bool left_ended;
    struct scan_batch unsorted; /* Its series are a flat vector of each row's key. */
    struct scan_batch sorted;
    struct buf order;
    struct buf probes;
    struct buf key;

    /* Consecutive right rows, flat. No row lies between `known_from` and the first of them. */
    struct scan_batch held;
    struct scan_batch spare;
    struct cut known_from;
    struct buf known_key;
    bool has_sought;
    bool right_ended;
    size_t series_hint;
    int64_t look_back;

    struct buf matches; /* For each left row a held row, or NO_ROW. */
    size_t matched;
    size_t gathered; /* The matches before this one are in `batch`. */
    struct buf scratch;
    struct scan_batch batch;
};

/* Following the right table. */

static const int64_t *held_times(const struct asof_reader *self)
{
    return VECTOR_DATA(int64_t, &self->held.rows.children[self->read->right_time]);
}

static struct cut held_place(const struct asof_reader *self, bool of_last)
{
    const struct vector *series = &self->held.series;

    return (struct cut){series_key(series, of_last ? series_count(series) - 1 : 0),
                        held_times(self)[of_last ? series->length - 1 : 0]};
}

/* Must come before the held rows change. */
static varve_status gather_matches(struct asof_reader *self, varve_error *err)
{
    const uint32_t *matches = (const uint32_t *)self->matches.data + self->gathered;

    for (size_t i = 0; i < self->read->right_count && self->matched > self->gathered; i++)
        TRY(rows_gather(&self->batch.rows.children[self->read->left_count + i],
                        &self->held.rows.children[i], matches, self->matched - self->gathered,
                        &self->scratch, err));
    self->gathered = self->matched;
    return VARVE_OK;
}

static varve_status know_from(struct asof_reader *self, struct cut place, varve_error *err)
{
    buf_clear(&self->known_key);
    TRY(buf_append(&self->known_key, place.key.data, place.key.length, err));
    self->known_from = (struct cut){buf_slice(&self->known_key), place.time};
    return VARVE_OK;
}

/* Holds the next batch, after the last row of this one. */
static varve_status read_on(struct asof_reader *self, varve_error *err)
{
    struct scan_batch *held = &self->held;
    struct scan_batch *next = &self->spare;
    struct scan_batch *batch;

    TRY(self->right->next(self->right, &batch, err));
    self->right_ended = !batch;
    if (!batch)
        return VARVE_OK;

    const size_t count = batch->rows.length;
    TRY(vector_ready(&next->rows, &self->read->right_inputs, VECTOR_FLAT, err));
    TRY(series_ready(&next->series, err));
    if (held->rows.length) {
        const struct cut last = held_place(self, true);

        TRY(vector_append_range(&next->rows, &held->rows, held->rows.length - 1, 1, err));
        TRY(series_append(&next->series, last.key, 1, err));
        TRY(know_from(self, (struct cut){last.key, time_add(last.time, 1)}, err));
    }
    for (size_t i = 0; i < next->rows.child_count; i++)
        TRY(vector_append_range(&next->rows.children[i], &batch->rows.children[i], 0, count, err));
    next->rows.length += count;
    TRY(series_append_range(&next->series, &batch->series, (struct row_range){0, count}, err));
    vector_swap(&next->rows, &held->rows);
    vector_swap(&next->series, &held->series);
    self->series_hint = 0;
    return VARVE_OK;
}

static bool holds_row_from(const struct asof_reader *self, struct cut place)
{
    return self->right_ended ||
           (self->held.rows.length && cut_compare(held_place(self, true), place) >= 0);
}

/* The earliest time whose row could match for `place`. */
static int64_t earliest_match(const struct asof_read *read, struct cut place)
{
    if (!read->looks_back)
        return place.time;

    const int64_t time = read->tolerance > INT64_MAX
                             ? INT64_MIN
                             : time_add(place.time, -(int64_t)read->tolerance - 1);
    return time <= read->right_times.first ? INT64_MIN : time;
}

/* Whether no row before those held can be the match. */
static bool holds_enough_before(const struct asof_reader *self, struct cut place)
{
    const struct cut earliest = {place.key, earliest_match(self->read, place)};

    return self->has_sought &&
           (cut_compare(self->known_from, earliest) <= 0 ||
            (self->held.rows.length && cut_compare(held_place(self, false), place) < 0));
}

static varve_status seek(struct asof_reader *self, struct cut place, varve_error *err)
{
    const int64_t earliest = earliest_match(self->read, place);
    const int64_t latest = MIN(place.time, self->read->right_times.last);

    for (int64_t back = self->look_back;;
         back = MIN(back, INT64_MAX / LOOK_BACK_GROWTH) * LOOK_BACK_GROWTH) {
        const int64_t guess = time_add(latest, -back);
        const bool goes_all_the_way =
            guess <= MAX(earliest, self->read->right_times.first) || back > INT64_MAX / 2;

        TRY(know_from(self, (struct cut){place.key, goes_all_the_way ? earliest : guess}, err));
        TRY(by_series_seek(self->right, place.key, self->known_from.time, err));
        TRY(vector_ready(&self->held.rows, &self->read->right_inputs, VECTOR_FLAT, err));
        TRY(series_ready(&self->held.series, err));
        self->has_sought = true;
        TRY(read_on(self, err));
        if (holds_enough_before(self, place))
            return VARVE_OK;
    }
}

/* Makes the held rows include the two on either side of `place`, as far as they can match. */
static varve_status reach(struct asof_reader *self, struct cut place, varve_error *err)
{
    const bool is_behind = !holds_enough_before(self, place);

    if (!is_behind && holds_row_from(self, place))
        return VARVE_OK;
    TRY(gather_matches(self, err));
    if (is_behind)
        TRY(seek(self, place, err));
    for (size_t passed = 0; !holds_row_from(self, place); passed++) {
        if (passed == BATCHES_BEFORE_SEEK && !is_behind && by_series_seeks_rows(self->read->right))
            TRY(seek(self, place, err));
        else
            TRY(read_on(self, err));
    }
    return VARVE_OK;
}

/* The held rows of a series; perhaps none. */
static struct row_range find_series(struct asof_reader *self, struct slice key)
{
    const struct vector *series = &self->held.series;
    size_t index = self->series_hint;

    if (index && slice_compare(series_key(series, index - 1), key) >= 0)
        index = 0;
    index = self->series_hint = series_seek(series, index, key);
    if (index == series_count(series) || !slice_equal(series_key(series, index), key))
        return (struct row_range){0};

    const uint32_t start = series_start(series, index);
    return (struct row_range){start, series_end(series, index) - start};
}

/* Matches the left rows up to `end`, which have this key, as far as the held rows allow. */
static void match_held(struct asof_reader *self, struct slice key, const int64_t *times, size_t end)
{
    const struct asof_read *read = self->read;
    const struct row_range rows = find_series(self, key);
    const size_t last = range_end(rows);
    const bool may_go_on = !self->right_ended && rows.count && last == self->held.rows.length;
    const int64_t *right = held_times(self);
    const int64_t shift = read->shift;
    const uint64_t tolerance = read->tolerance;
    const bool looks_back = read->looks_back;
    uint32_t *matches = (uint32_t *)self->matches.data;
    size_t row = rows.start;
    size_t i = self->matched;

    for (; i < end; i++) {
        const int64_t time = time_add(times[i], shift);

        /* Mostly the next match is a few rows on, and counting them needs no branch. */
        if (row + 4 <= last && right[row + 3] >= time)
            row += (size_t)(right[row] < time) + (right[row + 1] < time) + (right[row + 2] < time);
        else
            row = times_lower_bound(right, row, last, time);
        if (row == last && may_go_on)
            break;
        if (looks_back)
            matches[i] =
                row > rows.start && (uint64_t)times[i] - (uint64_t)right[row - 1] <= tolerance
                    ? (uint32_t)row - 1
                    : NO_ROW;
        else
            matches[i] = row < last && (uint64_t)right[row] - (uint64_t)times[i] <= tolerance
                             ? (uint32_t)row
                             : NO_ROW;
    }
    self->matched = i;
}

/* The left rows. */

/* Puts in `self->key` the right series of a left row. False if it can match nothing. */
static bool make_key(struct asof_reader *self, const struct vector *rows, size_t row)
{
    const struct asof_read *read = self->read;

    buf_clear(&self->key);
    for (size_t i = 0; i < read->right_view->key_count; i++) {
        const struct key_source *source = &read->keys[i];
        const bool is_fixed = source->column == SIZE_MAX;
        const struct value value =
            is_fixed ? source->fixed : vector_get(&rows->children[source->column], row);

        if (value.is_null && !is_fixed)
            return false;
        key_put_value(&self->key, &read->right_view->sort_columns[i]->type, &value);
    }
    return !vector_is_null(&rows->children[read->left_time], row);
}

static int compare_probes(const void *left, const void *right)
{
    const struct probe *a = left;
    const struct probe *b = right;

    return a->time != b->time ? (a->time > b->time) - (a->time < b->time)
                              : (a->row > b->row) - (a->row < b->row);
}

/* Keys get a first byte that sets apart the rows that can match nothing. */
static varve_status take_unsorted(struct asof_reader *self, varve_error *err)
{
    struct vector *rows = &self->unsorted.rows;
    struct vector *keys = &self->unsorted.series;
    const size_t most_bytes = part_memory(self->read->read.runtime) / 8;

    TRY(vector_ready(rows, &self->read->left_inputs, VECTOR_FLAT, err));
    TRY(vector_ready(keys, type_primitive(TYPE_BINARY), VECTOR_FLAT, err));
    while (!self->left_ended && vector_bytes(rows) < most_bytes) {
        struct scan_batch *batch;

        TRY(self->left->next(self->left, &batch, err));
        self->left_ended = !batch;
        for (size_t i = 0; batch && i < rows->child_count; i++) {
            const int column = type_find_id(&self->read->left_schema, rows->type->fields[i].id);

            TRY(vector_append_range(&rows->children[i], &batch->rows.children[column], 0,
                                    batch->rows.length, err));
        }
        rows->length += batch ? batch->rows.length : 0;
    }
    for (size_t row = 0; row < rows->length; row++) {
        if (make_key(self, rows, row))
            buf_put_byte(&self->key, 1);
        else
            buf_clear(&self->key);
        TRY(buf_check(&self->key, err));
        TRY(vector_append_value(keys, &(struct value){.bytes = buf_slice(&self->key)}, 1, err));
    }
    return VARVE_OK;
}

static varve_status sort_left(struct asof_reader *self, varve_error *err)
{
    const struct vector *rows = &self->unsorted.rows;
    const struct vector *keys = &self->unsorted.series;
    const int64_t *times = VECTOR_DATA(int64_t, &rows->children[self->read->left_time]);
    const size_t count = rows->length;

    TRY(buf_resize(&self->order, count * sizeof(uint32_t), err));
    TRY(buf_resize(&self->probes, count * sizeof(struct probe), err));
    TRY(vector_ready(&self->sorted.rows, rows->type, VECTOR_FLAT, err));
    TRY(series_ready(&self->sorted.series, err));
    uint32_t *order = (uint32_t *)self->order.data;
    struct probe *probes = (struct probe *)self->probes.data;
    TRY(key_sort(keys, order, err));
    for (size_t start = 0, end = 0; start < count; start = end) {
        const struct slice key = vector_bytes_at(keys, order[start]);
        bool rises = true;

        for (; end < count && slice_equal(vector_bytes_at(keys, order[end]), key); end++) {
            probes[end] = (struct probe){key.length ? times[order[end]] : 0, order[end]};
            rises &= end == start || probes[end - 1].time <= probes[end].time;
        }
        if (!rises)
            qsort(probes + start, end - start, sizeof *probes, compare_probes);
        TRY(series_append(&self->sorted.series, key, end - start, err));
    }
    for (size_t i = 0; i < count; i++)
        order[i] = probes[i].row;
    return vector_append_rows(&self->sorted.rows, rows, order, count, err);
}

static varve_status next_left(struct asof_reader *self, struct scan_batch **out, varve_error *err)
{
    *out = NULL;
    if (self->read->left_in_order)
        return self->left->next(self->left, out, err);
    TRY(take_unsorted(self, err));
    if (self->unsorted.rows.length == 0)
        return VARVE_OK;
    *out = &self->sorted;
    return sort_left(self, err);
}

/* Joining. */

static varve_status match_batch(struct asof_reader *self, struct scan_batch *left, varve_error *err)
{
    struct vector *time_column = &left->rows.children[self->read->left_time];

    TRY(vector_flatten(time_column, err));
    TRY(buf_resize(&self->matches, left->rows.length * sizeof(uint32_t), err));
    self->matched = self->gathered = 0;

    const int64_t *times = VECTOR_DATA(int64_t, time_column);
    for (size_t run = 0; run < series_count(&left->series); run++) {
        const size_t end = series_end(&left->series, run);
        const bool can_match = make_key(self, &left->rows, self->matched);

        TRY(buf_check(&self->key, err));
        for (; !can_match && self->matched < end; self->matched++)
            ((uint32_t *)self->matches.data)[self->matched] = NO_ROW;
        while (self->matched < end) {
            const struct cut place = {buf_slice(&self->key),
                                      time_add(times[self->matched], self->read->shift)};

            TRY(reach(self, place, err));
            match_held(self, place.key, times, end);
        }
    }
    return gather_matches(self, err);
}

static varve_status drop_unmatched(struct asof_reader *self, varve_error *err)
{
    struct vector *rows = &self->batch.rows;
    const uint32_t *matches = (const uint32_t *)self->matches.data;
    struct vector kept = {0};
    varve_status rc = VARVE_OK;
    size_t count = 0;

    TRY(buf_resize(&self->scratch, (rows->length / 2 + 1) * sizeof(struct span), err));
    struct span *spans = (struct span *)self->scratch.data;
    size_t span_count = 0;
    for (uint32_t row = 0; row < rows->length; row++) {
        const uint32_t start = row;

        while (row < rows->length && matches[row] != NO_ROW)
            row++;
        if (row > start)
            spans[span_count++] = (struct span){0, start, row - start};
        count += row - start;
    }
    for (size_t i = 0; count && count < rows->length && i < rows->child_count; i++) {
        const struct vector *column = &rows->children[i];

        TRY_DONE(vector_ready(&kept, column->type, column->layout, err));
        TRY_DONE(vector_append_spans(&kept, &column, spans, span_count, count, err));
        vector_swap(&kept, &rows->children[i]);
    }
    rows->length = count;
done:
    vector_reset(&kept);
    return rc;
}

static varve_status read_next(struct part_reader *base, struct scan_batch **batch, varve_error *err)
{
    struct asof_reader *self = (struct asof_reader *)base;
    const struct asof_read *read = self->read;
    struct vector *rows = &self->batch.rows;

    *batch = NULL;
    if (!rows->type)
        TRY(vector_init(rows, &read->outputs, VECTOR_FLAT, err));
    do {
        struct scan_batch *left;

        TRY(next_left(self, &left, err));
        if (!left)
            return VARVE_OK;
        for (size_t i = read->left_count; i < rows->child_count; i++)
            TRY(vector_ready(&rows->children[i], &read->outputs.fields[i].type, VECTOR_FLAT, err));
        TRY(match_batch(self, left, err));
        for (size_t i = 0; i < read->left_count; i++)
            vector_swap(&rows->children[i], &left->rows.children[i]);
        rows->length = left->rows.length;
        if (!read->keeps_unmatched)
            TRY(drop_unmatched(self, err));
    } while (rows->length == 0);
    *batch = &self->batch;
    return VARVE_OK;
}

static varve_status start_reader(struct part_reader *base, size_t part, varve_error *err)
{
    struct asof_reader *self = (struct asof_reader *)base;

    self->left_ended = false;
    return self->left->start(self->left, part, err);
}

static void free_reader(struct part_reader *base)
{
    struct asof_reader *self = (struct asof_reader *)base;
    struct scan_batch *batches[] = {&self->unsorted, &self->sorted, &self->held, &self->spare,
                                    &self->batch};
    struct buf *buffers[] = {&self->order,     &self->probes,  &self->key,
                             &self->known_key, &self->matches, &self->scratch};

    for (size_t i = 0; i < COUNT_OF(batches); i++)
        scan_batch_reset(batches[i]);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buf_reset(buffers[i]);
    part_reader_free(self->left);
    part_reader_free(self->right);
    mem_free(self);
}

static varve_status new_reader(struct parted_read *base, struct part_reader **out, varve_error *err)
{
    const struct asof_read *read = (struct asof_read *)base;
    struct asof_reader *self;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(self, 1, err));
    self->base = (struct part_reader){start_reader, read_next, free_reader};
    self->read = read;
    self->look_back = 1 + MAX(read->right_times.last / FIRST_LOOK_BACK_SHARE -
                                  read->right_times.first / FIRST_LOOK_BACK_SHARE,
                              0);
    TRY_DONE(vector_init(&self->held.rows, &read->right_inputs, VECTOR_FLAT, err));
    TRY_DONE(read->left->new_reader(read->left, &self->left, err));
    TRY_DONE(read->right->new_reader(read->right, &self->right, err));
    *out = &self->base;
done:
    if (rc != VARVE_OK)
        free_reader(&self->base);
    return rc;
}

/* Planning. */

static varve_status copy_columns(struct arena *arena, const struct type *columns, size_t more,
                                 struct type *out, varve_error *err)
{
    *out = (struct type){TYPE_STRUCT};
    TRY(ARENA_NEW(arena, out->fields, columns->field_count + more, err));
    for (; out->field_count < columns->field_count; out->field_count++)
        out->fields[out->field_count] = columns->fields[out->field_count];
    return VARVE_OK;
}

static varve_status plan_columns(struct asof_read *self, const struct type *left,
                                 const struct type *right, varve_error *err)
{
    self->left_count = left->field_count;
    self->right_count = right->field_count;
    TRY(copy_columns(&self->arena, left, self->right_view->key_count + 1, &self->left_inputs, err));
    TRY(copy_columns(&self->arena, right, 1, &self->right_inputs, err));
    TRY(copy_columns(&self->arena, left, right->field_count, &self->outputs, err));
    self->right_time = columns_want(&self->right_inputs, self->right_view->time);
    for (size_t i = 0; i < right->field_count; i++) {
        struct field field = {FIELD_ID_NONE, false, right->fields[i].name, NULL,
                              right->fields[i].type};

        while (field.name && type_find_name(&self->outputs, field.name) >= 0)
            field.name = arena_format(&self->arena, "%s_right", field.name);
        if (!field.name)
            return error_no_memory(err);
        self->outputs.fields[self->outputs.field_count++] = field;
    }
    return VARVE_OK;
}

static varve_status find_left_column(const struct asof_read *self, const char *name,
                                     const struct field **out, varve_error *err)
{
    if (self->left_view)
        return view_find_column(self->left_view, name, out, err);

    const int column = name ? type_find_name(&self->left_schema, name) : -1;
    if (column < 0)
        return error_set(err, VARVE_INVALID, "the rows have no column '%s'", name ? name : "");
    *out = &self->left_schema.fields[column];
    return VARVE_OK;
}

static varve_status plan_keys(struct asof_read *self, const struct predicate *right_filter,
                              const varve_asof_options *options, varve_error *err)
{
    const struct view *right = self->right_view;

    TRY(ARENA_NEW(&self->arena, self->keys, right->key_count, err));
    for (size_t i = 0; i < right->key_count; i++)
        self->keys[i].column = SIZE_MAX;
    for (size_t i = 0; i < options->key_count; i++) {
        const struct field *field;
        const struct field *key;

        TRY(find_left_column(self, options->keys[i], &field, err));
        TRY(view_find_column(right, options->right_keys[i], &key, err));

        const size_t index = view_find_sort_column(right, key);
        if (index >= right->key_count || self->keys[index].column != SIZE_MAX)
            return error_set(err, VARVE_UNSUPPORTED,
                             "'%s' is not of the right table's series key, or is joined on twice",
                             key->name);
        TRY(columns_check_pair(field, key, err));
        self->keys[index].column = columns_want(&self->left_inputs, field);
    }
    for (size_t i = 0; i < right->key_count; i++) {
        if (self->keys[i].column == SIZE_MAX &&
            !filter_fixes(right_filter, right->sort_columns[i], &self->keys[i].fixed))
            return error_set(err, VARVE_UNSUPPORTED,
                             "the right table's '%s' is neither joined on nor fixed by its filter",
                             right->sort_columns[i]->name);
    }
    return VARVE_OK;
}

static varve_status plan_match(struct asof_read *self, const varve_asof_options *options,
                               varve_error *err)
{
    const struct field *time = self->left_view ? self->left_view->time : NULL;

    if ((unsigned)options->match > VARVE_ASOF_AFTER)
        return error_set(err, VARVE_INVALID, "unknown kind of match %d", (int)options->match);
    if (options->has_tolerance && options->tolerance_us < 0)
        return error_set(err, VARVE_INVALID, "a tolerance cannot be negative");
    if (options->time)
        TRY(find_left_column(self, options->time, &time, err));
    if (!time)
        return error_set(err, VARVE_INVALID, "name the left column that holds the time");
    TRY(columns_check_pair(time, self->right_view->time, err));
    self->left_time = columns_want(&self->left_inputs, time);
    self->looks_back = options->match <= VARVE_ASOF_BEFORE;
    self->shift = options->match == VARVE_ASOF_AT_OR_BEFORE || options->match == VARVE_ASOF_AFTER;
    self->keeps_unmatched = options->keep_unmatched;
    self->tolerance = options->has_tolerance
                          ? (uint64_t)view_time_from_us(self->right_view, options->tolerance_us)
                          : UINT64_MAX;
    return VARVE_OK;
}

/* Whether the left table's series come in the order of the right ones that they match. */
static bool is_in_order(const struct asof_read *self, const struct scan_request *left)
{
    const struct view *view = left->view;
    const struct field *inputs = self->left_inputs.fields;
    struct value value;
    size_t next = 0;

    if (!view->time || inputs[self->left_time].id != view->time->id)
        return false;
    for (size_t i = 0; i < self->right_view->key_count; i++) {
        if (self->keys[i].column == SIZE_MAX)
            continue;

        const size_t index = view_find_sort_column(view, &inputs[self->keys[i].column]);
        if (index >= view->key_count)
            return false;
        while (next < index && filter_fixes(&left->filter, view->sort_columns[next], &value))
            next++;
        if (next < index)
            return false;
        next = MAX(next, index + 1);
    }
    return true;
}

static void free_read(struct parted_read *read)
{
    struct asof_read *self = (struct asof_read *)read;

    parted_read_free(self->left);
    parted_read_free(self->right);
    arena_reset(&self->arena);
    mem_free(self);
}

static varve_status new_read(const struct view *right, struct asof_read **out, varve_error *err)
{
    TRY(view_check_time_series(right, "rows as of a time", err));
    TRY(MEM_NEW(*out, 1, err));
    (*out)->read = (struct parted_read){&(*out)->outputs, right->runtime, "window",
                                        .new_reader = new_reader, .free = free_read};
    (*out)->right_view = right;
    return VARVE_OK;
}

static varve_status plan_join(struct asof_read *self, const struct type *left_columns,
                              struct scan_request right, const varve_asof_options *options,
                              varve_error *err)
{
    TRY(plan_columns(self, left_columns, right.columns, err));
    TRY(plan_keys(self, &right.filter, options, err));
    TRY(plan_match(self, options, err));
    right.columns = &self->right_inputs;
    TRY(scan_by_series_open(&right, &self->right, err));
    self->right_times = by_series_extent(self->right).times;
    return VARVE_OK;
}

varve_status asof_open(const struct scan_request *left, const struct scan_request *right,
                       const varve_asof_options *options, struct parted_read **out,
                       varve_error *err)
{
    struct scan_request input = *left;
    struct asof_read *self;
    varve_status rc;

    *out = NULL;
    TRY(new_read(right->view, &self, err));
    self->left_view = left->view;
    TRY_DONE(plan_join(self, left->columns, *right, options, err));
    self->left_schema = self->left_inputs;
    self->left_in_order = is_in_order(self, left);
    input.columns = &self->left_inputs;
    input.any_order = input.series_unused = true;
    TRY_DONE(self->left_in_order ? scan_by_series_open(&input, &self->left, err)
                                 : scan_open(&input, &self->left, err));
    self->read.part_count = self->left->part_count;
    *out = &self->read;
done:
    if (rc != VARVE_OK)
        free_read(&self->read);
    return rc;
}

static varve_status choose_left_columns(struct asof_read *self, const varve_asof_options *options,
                                        struct type *out, varve_error *err)
{
    TRY(copy_columns(&self->arena, self->left->schema, 0, &self->left_schema, err));

    /* No table has these. */
    for (size_t i = 0; i < self->left_schema.field_count; i++)
        self->left_schema.fields[i].id = FIELD_ID_NONE - 1 - (int32_t)i;
    *out = self->left_schema;
    if (!options->columns)
        return VARVE_OK;
    TRY(copy_columns(&self->arena, &(struct type){0}, options->column_count, out, err));
    for (size_t i = 0; i < options->column_count; i++) {
        const struct field *field;

        TRY(find_left_column(self, options->columns[i], &field, err));
        columns_want(out, field);
    }
    return VARVE_OK;
}

varve_status asof_open_rows(struct batch_source *rows, const struct scan_request *right,
                            const varve_asof_options *options, struct parted_read **out,
                            varve_error *err)
{
    struct asof_read *self;
    struct type columns;
    varve_status rc = new_read(right->view, &self, err);

    *out = NULL;
    if (rc != VARVE_OK) {
        rows->close(rows);
        return rc;
    }
    TRY_DONE(parted_read_from_source(rows, self->read.runtime, "scan", &self->left, err));
    TRY_DONE(choose_left_columns(self, options, &columns, err));
    TRY_DONE(plan_join(self, &columns, *right, options, err));
    for (size_t i = 0; i < self->left_count; i++)
        self->outputs.fields[i].id = FIELD_ID_NONE;
    self->read.part_count = 1;
    *out = &self->read;
done:
    if (rc != VARVE_OK)
        free_read(&self->read);
    return rc;
}
