#include "feed/compare.h"

#include "base/hash.h"
#include "base/limits.h"
#include "column/cell.h"
#include "scan/read/spill.h"

#define BATCH_ROWS ((size_t)64 * 1024)
#define MOST_ASIDE_BYTES (256 * MIB)
#define MOST_PILES 4096

/* How far to look for a match, for each row that has found none. */
#define REACH_PER_MISS 8

/* What counting a row costs beside its values. */
#define COUNTED_ROW_BYTES 32

struct input {
    struct parted_read *read;
    struct part_stream *stream; /* NULL once it has ended. */
    struct scan_batch *batch;
    size_t row;
    size_t series;
    struct buf picks;    /* Rows of `batch` that found no match. */
    struct vector aside; /* Those rows, gathered. */
};

struct comparison {
    const struct view *view;
    struct input inputs[SIDE_COUNT];
    bool has_both;
    bool is_sorted_by_key;
    bool gives_replaced;
    int *key; /* The positions of its columns. */
    size_t key_count;
    uint64_t most_rows;
    struct buf differs;
    size_t misses; /* Rows of a plain table since the last that matched. */

    /* Pile 2n has rows from before, and pile 2n+1 the rows from after that could match them. */
    struct spill *spill;
    size_t pile_pairs;

    /* Giving out what was set aside: each pair's rows from before, and then each pair's others. */
    size_t turn;
    enum side side;
    struct buf surplus;
    size_t surplus_given;
    struct buf encoded;
    struct vector out;
};

static size_t count_rows(const struct buf *rows)
{
    return rows->length / sizeof(uint32_t);
}

/* The list has room. */
static void list_row(struct buf *rows, size_t row)
{
    ((uint32_t *)rows->data)[count_rows(rows)] = (uint32_t)row;
    rows->length += sizeof(uint32_t);
}

/* Walking both reads side by side. */

static bool has_rows(const struct input *input)
{
    return input->batch && input->row < input->batch->rows.length;
}

static varve_status refill(struct input *input, varve_error *err)
{
    if (has_rows(input) || !input->stream)
        return VARVE_OK;
    input->row = input->series = 0;
    TRY(part_stream_next(input->stream, &input->batch, err));
    if (input->batch)
        return buf_reserve(&input->picks, input->batch->rows.length * sizeof(uint32_t), err);
    part_stream_free(input->stream);
    input->stream = NULL;
    return VARVE_OK;
}

static void pick_until(struct input *input, size_t end)
{
    while (input->row < end)
        list_row(&input->picks, input->row++);
}

static const struct vector *column_of(const struct input *input, size_t column)
{
    return &input->batch->rows.children[column];
}

/* Of the rows so far ahead in one series. */
static int compare_places(const struct comparison *self, size_t ahead)
{
    const struct key_columns *columns = &self->view->state->columns;
    const struct input *a = &self->inputs[SIDE_BEFORE];
    const struct input *b = &self->inputs[SIDE_AFTER];

    const int64_t time_a = VECTOR_DATA(int64_t, column_of(a, columns->time))[a->row + ahead];
    const int64_t time_b = VECTOR_DATA(int64_t, column_of(b, columns->time))[b->row + ahead];
    int order = (time_a > time_b) - (time_a < time_b);

    for (size_t i = columns->series_count + 1; !order && i < columns->sort_count; i++) {
        const struct value first = vector_get(column_of(a, columns->sort[i]), a->row + ahead);
        const struct value second = vector_get(column_of(b, columns->sort[i]), b->row + ahead);

        order = value_compare(&self->view->sort_columns[i]->type, &first, &second);
    }
    return order;
}

static void mark_differences(const struct vector *a, size_t a_row, const struct vector *b,
                             size_t b_row, size_t count, uint8_t *differs)
{
    if (a->null_count || b->null_count || type_width(a->type) != sizeof(uint64_t)) {
        for (size_t i = 0; i < count; i++)
            differs[i] = differs[i] || !rows_are_identical(a, a_row + i, b, b_row + i);
        return;
    }

    const uint64_t *first = VECTOR_DATA(uint64_t, a) + a_row;
    const uint64_t *second = VECTOR_DATA(uint64_t, b) + b_row;
    for (size_t i = 0; i < count; i++)
        differs[i] |= first[i] != second[i];
}

/* The next rows of the two have the same places. */
static varve_status match_rows(struct comparison *self, size_t count, varve_error *err)
{
    const struct view *view = self->view;
    struct input *a = &self->inputs[SIDE_BEFORE];
    struct input *b = &self->inputs[SIDE_AFTER];

    TRY(buf_resize(&self->differs, count, err));
    uint8_t *differs = memset(self->differs.data, 0, count);
    for (size_t i = 0; i < view->schema->field_count; i++) {
        if (view_find_sort_column(view, &view->schema->fields[i]) < view->key_count)
            continue;
        TRY(vector_flatten(&a->batch->rows.children[i], err));
        TRY(vector_flatten(&b->batch->rows.children[i], err));
        mark_differences(column_of(a, i), a->row, column_of(b, i), b->row, count, differs);
    }
    for (size_t i = 0; i < count; i++) {
        if (differs[i] && (!self->is_sorted_by_key || self->gives_replaced))
            list_row(&a->picks, a->row + i);
        if (differs[i])
            list_row(&b->picks, b->row + i);
    }
    a->row += count;
    b->row += count;
    return VARVE_OK;
}

static varve_status merge_series(struct comparison *self, size_t a_end, size_t b_end,
                                 varve_error *err)
{
    struct input *a = &self->inputs[SIDE_BEFORE];
    struct input *b = &self->inputs[SIDE_AFTER];

    while (a->row < a_end && b->row < b_end) {
        const size_t most = MIN(a_end - a->row, b_end - b->row);
        const int order = compare_places(self, 0);
        size_t count = 1;

        if (order) {
            struct input *lower = order < 0 ? a : b;

            pick_until(lower, lower->row + 1);
            continue;
        }
        while (count < most && compare_places(self, count) == 0)
            count++;
        TRY(match_rows(self, count, err));
    }
    return VARVE_OK;
}

/* How far ahead `input` has the other's next row; 0 if not within `reach`. */
static size_t find_ahead(const struct input *input, const struct input *other, size_t reach)
{
    const struct vector *rows = &input->batch->rows;

    for (size_t ahead = 1; ahead <= reach && input->row + ahead < rows->length; ahead++) {
        if (rows_are_identical(rows, input->row + ahead, &other->batch->rows, other->row))
            return ahead;
    }
    return 0;
}

/* A plain table has no order, but a rewritten file mostly keeps that of its rows. Looking for the
 * other side ever further and less often costs little where it does not. */
static varve_status align_rows(struct comparison *self, varve_error *err)
{
    struct input *a = &self->inputs[SIDE_BEFORE];
    struct input *b = &self->inputs[SIDE_AFTER];

    for (size_t i = 0; i < self->view->schema->field_count; i++) {
        TRY(vector_flatten(&a->batch->rows.children[i], err));
        TRY(vector_flatten(&b->batch->rows.children[i], err));
    }
    while (has_rows(a) && has_rows(b)) {
        if (rows_are_identical(&a->batch->rows, a->row, &b->batch->rows, b->row)) {
            a->row++;
            b->row++;
            self->misses = 0;
            continue;
        }

        const size_t misses = ++self->misses;
        const size_t reach = misses & (misses - 1) ? 0 : misses * REACH_PER_MISS;
        const size_t gone = find_ahead(a, b, reach);
        const size_t added = gone ? 0 : find_ahead(b, a, reach);

        pick_until(a, a->row + (gone || added ? gone : 1));
        pick_until(b, b->row + (gone || added ? added : 1));
    }
    return VARVE_OK;
}

/* Where the series of the next row ends, and its key. */
static size_t find_series(const struct comparison *self, struct input *input, struct slice *key)
{
    const struct vector *series = &input->batch->series;

    *key = slice_of_text("");
    if (!self->view->key_count)
        return input->batch->rows.length;
    while (series_end(series, input->series) <= input->row)
        input->series++;
    *key = series_key(series, input->series);
    return series_end(series, input->series);
}

/* Uses up a batch of at least one read, and sets aside the rows that found no match. */
static varve_status merge_batches(struct comparison *self, varve_error *err)
{
    struct input *a = &self->inputs[SIDE_BEFORE];
    struct input *b = &self->inputs[SIDE_AFTER];

    TRY(refill(a, err));
    TRY(refill(b, err));
    if (!a->batch != !b->batch)
        pick_until(a->batch ? a : b, (a->batch ? a : b)->batch->rows.length);
    else if (a->batch && !self->view->time)
        TRY(align_rows(self, err));
    while (has_rows(a) && has_rows(b)) {
        struct slice a_key;
        struct slice b_key;
        const size_t a_end = find_series(self, a, &a_key);
        const size_t b_end = find_series(self, b, &b_key);
        const int order = slice_compare(a_key, b_key);

        if (order)
            pick_until(order < 0 ? a : b, order < 0 ? a_end : b_end);
        else
            TRY(merge_series(self, a_end, b_end, err));
    }
    for (struct input *input = a; input <= b; input++) {
        if (input->picks.length)
            TRY(vector_append_rows(&input->aside, &input->batch->rows,
                                   (const uint32_t *)input->picks.data, count_rows(&input->picks),
                                   err));
        input->picks.length = 0;
    }
    return VARVE_OK;
}

static bool has_ended(const struct comparison *self)
{
    return !self->inputs[SIDE_BEFORE].stream && !self->inputs[SIDE_AFTER].stream;
}

/* Matching rows that are in no useful order. */

/* The row's key if `by_key` and there is one; else all of it. */
static varve_status encode_row(struct comparison *self, const struct vector *rows, size_t row,
                               bool by_key, varve_error *err)
{
    const size_t key_count = by_key ? self->key_count : 0;

    buf_clear(&self->encoded);
    for (size_t i = 0; i < key_count; i++)
        cell_encode(&self->encoded, &rows->children[self->key[i]], row);
    if (!key_count)
        cell_encode(&self->encoded, rows, row);
    return buf_check(&self->encoded, err);
}

static varve_status deal_side(struct comparison *self, enum side side, varve_error *err)
{
    struct vector *rows = &self->inputs[side].aside;
    struct buf *lists;
    varve_status rc = VARVE_OK;

    TRY(MEM_NEW(lists, self->pile_pairs, err));
    for (uint32_t row = 0; row < rows->length; row++) {
        TRY_DONE(encode_row(self, rows, row, true, err));

        /* The set of a pile goes by the low bits of the same hash. */
        const size_t pair = (hash_bytes(buf_slice(&self->encoded)) >> 40) % self->pile_pairs;
        TRY_DONE(buf_append(&lists[pair], &row, sizeof row, err));
    }
    for (size_t i = 0; i < self->pile_pairs; i++) {
        if (lists[i].length)
            TRY_DONE(spill_add(self->spill, SIDE_COUNT * i + side, &rows, 1,
                               (const uint32_t *)lists[i].data, count_rows(&lists[i]), err));
    }
    vector_clear(rows);
done:
    for (size_t i = 0; i < self->pile_pairs; i++)
        buf_reset(&lists[i]);
    mem_free(lists);
    return rc;
}

static varve_status set_all_aside(struct comparison *self, varve_error *err)
{
    const size_t room = MIN(self->view->runtime->memory_limit / 16, MOST_ASIDE_BYTES);
    const struct vector *a = &self->inputs[SIDE_BEFORE].aside;
    const struct vector *b = &self->inputs[SIDE_AFTER].aside;

    while (!has_ended(self)) {
        TRY(merge_batches(self, err));

        const size_t rows = a->length + b->length;
        const size_t bytes = vector_bytes(a) + vector_bytes(b) + rows * COUNTED_ROW_BYTES;
        if (!rows || (bytes <= room && !(self->spill && has_ended(self))))
            continue;
        if (!self->spill) {
            self->pile_pairs = MIN(self->most_rows / (room / (bytes / rows) + 1) + 2, MOST_PILES);
            TRY(spill_new(SIDE_COUNT * self->pile_pairs, &self->spill, err));
        }
        TRY(deal_side(self, SIDE_BEFORE, err));
        TRY(deal_side(self, SIDE_AFTER, err));
    }
    return VARVE_OK;
}

/* Lists the rows in hand of one side that the other lacks. An upsert needs no delete of its key. */
static varve_status find_surplus(struct comparison *self, varve_error *err)
{
    const bool by_key = self->side == SIDE_BEFORE && self->key_count && !self->gives_replaced;
    const struct vector *own = &self->inputs[self->side].aside;
    const struct vector *other = &self->inputs[!self->side].aside;
    struct intern set = {0};
    uint32_t *counts;
    uint32_t id;
    varve_status rc;

    self->surplus.length = self->surplus_given = 0;
    TRY(MEM_NEW(counts, other->length, err));
    TRY_DONE(buf_reserve(&self->surplus, own->length * sizeof(uint32_t), err));
    for (size_t row = 0; own->length && row < other->length; row++) {
        TRY_DONE(encode_row(self, other, row, by_key, err));
        TRY_DONE(intern_add(&set, buf_slice(&self->encoded), &id, err));
        counts[id]++;
    }
    for (size_t row = 0; row < own->length; row++) {
        if (set.count)
            TRY_DONE(encode_row(self, own, row, by_key, err));
        if (set.count && intern_find(&set, buf_slice(&self->encoded), &id) && counts[id])
            counts[id]--;
        else
            list_row(&self->surplus, row);
    }
done:
    intern_reset(&set);
    mem_free(counts);
    return rc;
}

static varve_status take_turn(struct comparison *self, varve_error *err)
{
    const size_t pair = self->turn % self->pile_pairs;

    self->side = self->turn++ < self->pile_pairs ? SIDE_BEFORE : SIDE_AFTER;
    for (size_t side = 0; self->spill && side < SIDE_COUNT; side++) {
        struct vector *rows = &self->inputs[side].aside;

        vector_clear(rows);
        TRY(spill_read(self->spill, SIDE_COUNT * pair + side, &rows, 1, err));
    }
    return find_surplus(self, err);
}

/* Giving rows out. The caller may have moved the columns out of the last ones. */

static varve_status clear_out(struct comparison *self, varve_error *err)
{
    vector_reset(&self->out);
    return vector_init(&self->out, self->view->schema, VECTOR_FLAT, err);
}

static varve_status next_counted(struct comparison *self, struct vector **rows, varve_error *err)
{
    TRY(set_all_aside(self, err));
    while (self->surplus_given == count_rows(&self->surplus)) {
        if (self->turn == SIDE_COUNT * self->pile_pairs)
            return VARVE_OK;
        TRY(take_turn(self, err));
    }

    const uint32_t *first = (const uint32_t *)self->surplus.data + self->surplus_given;
    const size_t count = MIN(count_rows(&self->surplus) - self->surplus_given, BATCH_ROWS);
    self->surplus_given += count;
    TRY(clear_out(self, err));
    TRY(vector_append_rows(&self->out, &self->inputs[self->side].aside, first, count, err));
    *rows = &self->out;
    return VARVE_OK;
}

static varve_status next_merged(struct comparison *self, struct vector **rows, varve_error *err)
{
    for (;;) {
        self->side = self->inputs[SIDE_BEFORE].aside.length ? SIDE_BEFORE : SIDE_AFTER;
        if (self->inputs[self->side].aside.length)
            break;
        if (has_ended(self))
            return VARVE_OK;
        TRY(merge_batches(self, err));
    }
    TRY(clear_out(self, err));
    vector_swap(&self->out, &self->inputs[self->side].aside);
    *rows = &self->out;
    return VARVE_OK;
}

static varve_status next_of_one(struct comparison *self, struct vector **rows, varve_error *err)
{
    struct scan_batch *batch = NULL;

    self->side = self->inputs[SIDE_BEFORE].stream ? SIDE_BEFORE : SIDE_AFTER;
    if (self->inputs[self->side].stream)
        TRY(part_stream_next(self->inputs[self->side].stream, &batch, err));
    *rows = batch ? &batch->rows : NULL;
    return VARVE_OK;
}

varve_status comparison_next(struct comparison *self, enum side *side, struct vector **rows,
                             varve_error *err)
{
    *rows = NULL;
    if (!self->has_both)
        TRY(next_of_one(self, rows, err));
    else
        TRY(self->is_sorted_by_key ? next_merged(self, rows, err) : next_counted(self, rows, err));
    *side = self->side;
    return VARVE_OK;
}

varve_status comparison_new(const struct view *view, struct parted_read *reads[SIDE_COUNT],
                            uint64_t most_rows, bool gives_replaced, const varve_progress *progress,
                            struct comparison **out, varve_error *err)
{
    const struct name_list *key = contract_key(&view->contract);
    struct comparison *self = mem_zalloc(1, sizeof *self);
    varve_status rc = VARVE_OK;

    *out = NULL;
    if (!self) {
        parted_read_free(reads[SIDE_BEFORE]);
        parted_read_free(reads[SIDE_AFTER]);
        return error_no_memory(err);
    }
    *self = (struct comparison){
        .view = view,
        .inputs = {{reads[SIDE_BEFORE]}, {reads[SIDE_AFTER]}},
        .has_both = reads[SIDE_BEFORE] && reads[SIDE_AFTER],
        .is_sorted_by_key = view->time && view->contract.dedup,
        .gives_replaced = gives_replaced,
        .most_rows = most_rows,
        .pile_pairs = 1,
    };
    TRY_DONE(MEM_NEW(self->key, key->count, err));
    for (; self->key_count < key->count; self->key_count++)
        self->key[self->key_count] = type_find_name(view->schema, key->names[self->key_count]);
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        if (reads[side])
            TRY_DONE(part_stream_new(reads[side], progress, &self->inputs[side].stream, err));
        if (self->has_both)
            TRY_DONE(vector_init(&self->inputs[side].aside, view->schema, VECTOR_FLAT, err));
    }
    *out = self;
    self = NULL;
done:
    comparison_free(self);
    return rc;
}

void comparison_free(struct comparison *self)
{
    if (!self)
        return;
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        part_stream_free(self->inputs[side].stream);
        parted_read_free(self->inputs[side].read);
        buf_reset(&self->inputs[side].picks);
        vector_reset(&self->inputs[side].aside);
    }
    spill_free(self->spill);
    buf_reset(&self->differs);
    buf_reset(&self->surplus);
    buf_reset(&self->encoded);
    vector_reset(&self->out);
    mem_free(self->key);
    mem_free(self);
}
