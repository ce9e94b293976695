/* The first or the last few rows of each series.
 *
 * Groups are read from that end of time inwards, and each skips the series that have enough. The
 * scan leaves out most other rows. Those that it gives all the same may be copies that have lost,
 * so they are cut off here. */
#include "scan/plan/plan.h"

/* What a series has given so far. */
struct share {
    uint64_t count;
    uint64_t valued; /* A bit for each of the first `valued_count` columns that was not all null. */
};

#define MOST_VALUED_COLUMNS 63

struct ends {
    struct batch_source source;
    struct scan_request request;
    varve_progress progress;
    struct arena arena;
    struct type columns; /* Those asked for, and time. */
    size_t time_column;

    struct scan *scan;
    struct part_reader *reader;
    size_t groups_read;
    size_t parts_read; /* Of the group in hand. */
    bool in_part;

    struct intern settled;
    struct intern begun; /* Series that have given some rows, but not enough. */
    struct share *given; /* For each of those. */
    size_t given_capacity;

    size_t valued_count;
    bool lacks_value; /* The rows of a settled series were all null in one of those columns. */

    /* The rows so far of the last series, which may go on in the next batch. */
    struct buf held_key;
    struct vector held;
    struct vector spare;

    struct buf picks; /* uint32_t */
    struct vector batch;
};

/* Narrows rows of one series to `wanted` rows, or times, and says how many it found. */
static uint64_t cut_to_end(const struct ends *self, const struct vector *batch, uint64_t wanted,
                           struct row_range *rows)
{
    const int64_t *times = VECTOR_DATA(int64_t, &batch->children[self->time_column]);
    const struct series_ends *ends = &self->request.ends;
    const int64_t *edge = times + (ends->earliest ? rows->start : range_end(*rows) - 1);
    const ptrdiff_t step = ends->earliest ? 1 : -1;
    uint64_t found = ends->with_ties ? 0 : MIN(wanted, rows->count);
    ptrdiff_t count = (ptrdiff_t)found;

    for (; ends->with_ties && count < (ptrdiff_t)rows->count; count++) {
        const bool ties = count && edge[step * count] == edge[step * (count - 1)];

        if (!ties && found == wanted)
            break;
        found += !ties;
    }
    rows->start += ends->earliest ? 0 : rows->count - (uint64_t)count;
    rows->count = (uint64_t)count;
    return found;
}

static bool has_value(const struct vector *column, struct row_range rows)
{
    for (uint64_t row = rows.start; row < range_end(rows); row++) {
        if (column->layout == VECTOR_FLAT ? !vector_is_null(column, row)
                                          : !vector_get(column, row).is_null)
            return true;
    }
    return false;
}

/* As cut_to_end for all of a series' rows in the group, to what the series still lacks. */
static varve_status take_end(struct ends *self, struct slice key, const struct vector *batch,
                             struct row_range *rows, varve_error *err)
{
    const uint64_t wanted = self->request.ends.count;
    uint32_t id;

    if (intern_find(&self->settled, key, NULL)) {
        rows->count = 0;
        return VARVE_OK;
    }

    struct share given = intern_find(&self->begun, key, &id) ? self->given[id] : (struct share){0};
    given.count += cut_to_end(self, batch, wanted - given.count, rows);
    for (size_t i = 0; i < self->valued_count; i++)
        given.valued |= (uint64_t)has_value(&batch->children[i], *rows) << i;
    self->lacks_value |= given.count == wanted && given.valued + 1 != 1ULL << self->valued_count;
    if (self->groups_read + 1 == self->scan->group_count)
        return VARVE_OK;
    if (given.count == wanted)
        return intern_add(&self->settled, key, &id, err);
    TRY(intern_add(&self->begun, key, &id, err));
    TRY(MEM_GROW(self->given, self->given_capacity, self->begun.count, err));
    self->given[id] = given;
    return VARVE_OK;
}

/* `to` has the first columns of `from`. */
static varve_status append_range(struct vector *to, const struct vector *from,
                                 struct row_range rows, varve_error *err)
{
    for (size_t i = 0; i < to->child_count; i++)
        TRY(vector_append_range(&to->children[i], &from->children[i], rows.start, rows.count, err));
    to->length += rows.count;
    return VARVE_OK;
}

static varve_status give_held(struct ends *self, varve_error *err)
{
    struct row_range rows = {0, self->held.length};

    if (rows.count == 0)
        return VARVE_OK;
    TRY(take_end(self, buf_slice(&self->held_key), &self->held, &rows, err));
    TRY(append_range(&self->batch, &self->held, rows, err));
    vector_clear(&self->held);
    return VARVE_OK;
}

static struct row_range rows_of_series(const struct vector *series, size_t index)
{
    const uint32_t start = series_start(series, index);

    return (struct row_range){start, series_end(series, index) - start};
}

static varve_status hold(struct ends *self, const struct scan_batch *batch, size_t index,
                         varve_error *err)
{
    const struct slice key = series_key(&batch->series, index);
    struct row_range rows = rows_of_series(&batch->series, index);

    buf_clear(&self->held_key);
    TRY(buf_append(&self->held_key, key.data, key.length, err));
    cut_to_end(self, &batch->rows, self->request.ends.count, &rows);
    TRY(append_range(&self->held, &batch->rows, rows, err));

    rows = (struct row_range){0, self->held.length};
    cut_to_end(self, &self->held, self->request.ends.count, &rows);
    if (2 * rows.count <= self->held.length) {
        TRY(vector_ready(&self->spare, &self->columns, VECTOR_FLAT, err));
        TRY(append_range(&self->spare, &self->held, rows, err));
        vector_swap(&self->spare, &self->held);
    }
    if (vector_bytes(&self->held) > self->request.view->runtime->memory_limit)
        return error_set(err, VARVE_LIMIT, "so many rows of a series do not fit in memory-limit");
    return VARVE_OK;
}

/* Of the series from `first` to `end`, which lie wholly within the batch. */
static varve_status give_series(struct ends *self, const struct scan_batch *batch, size_t first,
                                size_t end, varve_error *err)
{
    size_t count = 0;

    TRY(buf_resize(&self->picks, batch->rows.length * sizeof(uint32_t), err));
    uint32_t *picks = (uint32_t *)self->picks.data;
    for (size_t i = first; i < end; i++) {
        struct row_range rows = rows_of_series(&batch->series, i);

        TRY(take_end(self, series_key(&batch->series, i), &batch->rows, &rows, err));
        for (uint64_t row = rows.start; row < range_end(rows); row++)
            picks[count++] = (uint32_t)row;
    }
    for (size_t i = 0; i < self->batch.child_count; i++)
        TRY(vector_append_rows(&self->batch.children[i], &batch->rows.children[i], picks, count,
                               err));
    self->batch.length += count;
    return VARVE_OK;
}

static varve_status take_batch(struct ends *self, const struct scan_batch *batch, varve_error *err)
{
    const size_t count = series_count(&batch->series);
    const bool goes_on =
        self->held.length && slice_equal(series_key(&batch->series, 0), buf_slice(&self->held_key));

    if (goes_on)
        TRY(hold(self, batch, 0, err));
    if (goes_on && count == 1)
        return VARVE_OK;
    TRY(give_held(self, err));
    TRY(give_series(self, batch, goes_on, count - 1, err));
    return hold(self, batch, count - 1, err);
}

static varve_status read_on(struct ends *self, varve_error *err)
{
    const struct scan *scan = self->scan;
    const size_t turn = self->groups_read;
    const struct group *group =
        &scan->groups[self->request.ends.earliest ? turn : scan->group_count - 1 - turn];
    struct scan_batch *batch;

    if (!self->in_part && self->parts_read == group->part_count) {
        TRY(give_held(self, err));
        self->parts_read = 0;
        self->groups_read = self->settled.count < scan_most_series(scan) ? turn + 1 : SIZE_MAX;
        return VARVE_OK;
    }
    TRY(progress_report(&self->progress, "scan", turn, scan->group_count, err));
    if (!self->in_part)
        TRY(self->reader->start(self->reader, group->first_part + self->parts_read++, err));
    TRY(self->reader->next(self->reader, &batch, err));
    self->in_part = batch != NULL;
    return batch ? take_batch(self, batch, err) : VARVE_OK;
}

static varve_status ends_next(struct batch_source *source, struct vector **batch, varve_error *err)
{
    struct ends *self = (struct ends *)source;

    *batch = NULL;
    vector_reset(&self->batch);
    TRY(vector_init(&self->batch, source->schema, VECTOR_FLAT, err));
    while (self->batch.length == 0 && self->groups_read < self->scan->group_count)
        TRY(read_on(self, err));
    if (self->batch.length)
        *batch = &self->batch;
    return VARVE_OK;
}

static void ends_close(struct batch_source *source)
{
    struct ends *self = (struct ends *)source;

    part_reader_free(self->reader);
    scan_free(self->scan);
    vector_reset(&self->batch);
    vector_reset(&self->held);
    vector_reset(&self->spare);
    buf_reset(&self->picks);
    buf_reset(&self->held_key);
    mem_free(self->given);
    intern_reset(&self->begun);
    intern_reset(&self->settled);
    arena_reset(&self->arena);
    mem_free(self);
}

static varve_status ends_new(const struct scan_request *request, const varve_progress *progress,
                             struct ends **out, varve_error *err)
{
    struct ends *self;
    varve_status rc;

    TRY(view_check_time_series(request->view, "first or latest values", err));
    TRY(MEM_NEW(self, 1, err));
    self->source = (struct batch_source){request->columns, ends_next, ends_close};
    self->request = *request;
    if (progress)
        self->progress = *progress;
    TRY_DONE(scan_ask_for_ends(&self->request, &self->settled, &self->arena, &self->columns,
                               &self->time_column, err));
    TRY_DONE(vector_init(&self->held, &self->columns, VECTOR_FLAT, err));
    TRY_DONE(scan_new(&self->request, &self->scan, err));
    TRY_DONE(scan_reader_new(&self->scan->read, &self->reader, err));
    *out = self;
done:
    if (rc != VARVE_OK)
        ends_close(&self->source);
    return rc;
}

varve_status scan_ends_open(const struct scan_request *request, const varve_progress *progress,
                            struct parted_read **out, varve_error *err)
{
    struct ends *self;

    *out = NULL;
    TRY(ends_new(request, progress, &self, err));
    return parted_read_from_source(&self->source, request->view->runtime, "series-ends", out, err);
}

static varve_status ends_have_values(const struct scan_request *request,
                                     const varve_progress *progress, bool *have, varve_error *err)
{
    struct vector *batch;
    struct ends *self;
    varve_status rc;

    TRY(ends_new(request, progress, &self, err));
    self->valued_count = request->columns->field_count;
    do {
        rc = ends_next(&self->source, &batch, err);
    } while (rc == VARVE_OK && batch && !self->lacks_value);
    *have = !self->lacks_value;
    ends_close(&self->source);
    return rc;
}

varve_status scan_ends_reach_values(const struct scan_request *request, const struct type *valued,
                                    const varve_progress *progress, uint64_t *count,
                                    varve_error *err)
{
    static const uint64_t tries[] = {16, 1024};
    struct scan_request probe = *request;
    bool have = false;

    probe.columns = valued;
    for (size_t i = 0; i < COUNT_OF(tries) && !have && valued->field_count <= MOST_VALUED_COLUMNS;
         i++) {
        probe.ends.count = MAX(tries[i], request->ends.count);
        TRY(ends_have_values(&probe, progress, &have, err));
    }
    *count = have ? probe.ends.count : 0;
    return VARVE_OK;
}
