/* The newest row of each series, from the data files.
 *
 * Groups are read from the newest back. Each is pruned only when its turn comes, so it skips the
 * series that later groups have settled. A lone group gives its series in order, and so needs no
 * table of them and no sort. */
#include "scan/latest/last_values.h"

#include "column/key.h"
#include "scan/plan/plan.h"

enum {
    BATCH_ROWS = 64 * 1024
};

struct newest_row {
    int64_t time;
    uint32_t row; /* In `kept`. */
};

struct latest {
    struct batch_source source;
    struct scan_request request;
    varve_progress progress;
    struct arena arena;
    struct type columns; /* Those asked for, and time. */
    size_t time_column;
    size_t memory_bytes;

    struct intern series;
    struct newest_row *newest; /* For each series. */
    size_t newest_capacity;
    struct vector kept;
    struct buf rows;
    struct buf order;    /* uint32_t: the kept row of each series, in order of key. */
    struct buf last_key; /* Of a lone group's rows so far. */

    bool found;
    size_t rows_given;
    struct vector batch;
};

static varve_status append_columns(struct vector *to, const struct vector *from,
                                   const uint32_t *rows, size_t count, varve_error *err)
{
    for (size_t i = 0; i < to->child_count; i++)
        TRY(vector_append_rows(&to->children[i], &from->children[i], rows, count, err));
    to->length += count;
    return VARVE_OK;
}

/* Keeps the first `count` of `rows`. */
static varve_status keep_rows(struct latest *self, const struct scan_batch *batch, size_t count,
                              varve_error *err)
{
    TRY(append_columns(&self->kept, &batch->rows, (const uint32_t *)self->rows.data, count, err));
    if (vector_bytes(&self->kept) + intern_memory(&self->series) + self->order.length >
        self->memory_bytes)
        return error_set(err, VARVE_LIMIT, "the last values do not fit in memory-limit");
    return VARVE_OK;
}

static varve_status keep_last_rows(struct latest *self, const struct scan_batch *batch,
                                   varve_error *err)
{
    const struct vector *series = &batch->series;
    const size_t count = series_count(series);
    const struct slice last_key = series_key(series, count - 1);

    if (self->order.length && slice_equal(series_key(series, 0), buf_slice(&self->last_key)))
        self->order.length -= sizeof(uint32_t);
    buf_clear(&self->last_key);
    TRY(buf_append(&self->last_key, last_key.data, last_key.length, err));
    TRY(buf_resize(&self->rows, count * sizeof(uint32_t), err));
    for (size_t i = 0; i < count; i++) {
        const uint32_t kept = (uint32_t)(self->kept.length + i);

        ((uint32_t *)self->rows.data)[i] = series_end(series, i) - 1;
        TRY(buf_append(&self->order, &kept, sizeof kept, err));
    }
    return keep_rows(self, batch, count, err);
}

static varve_status keep_newer_rows(struct latest *self, const struct scan_batch *batch,
                                    varve_error *err)
{
    const int64_t *times = VECTOR_DATA(int64_t, &batch->rows.children[self->time_column]);
    size_t count = 0;

    TRY(buf_resize(&self->rows, series_count(&batch->series) * sizeof(uint32_t), err));
    uint32_t *rows = (uint32_t *)self->rows.data;
    for (size_t i = 0; i < series_count(&batch->series); i++) {
        const uint32_t last = series_end(&batch->series, i) - 1;
        const uint32_t known = self->series.count;
        uint32_t id;
        TRY(intern_add(&self->series, series_key(&batch->series, i), &id, err));
        TRY(MEM_GROW(self->newest, self->newest_capacity, self->series.count, err));
        if (id < known && times[last] < self->newest[id].time)
            continue;
        self->newest[id] = (struct newest_row){times[last], (uint32_t)(self->kept.length + count)};
        rows[count++] = last;
    }
    return keep_rows(self, batch, count, err);
}

static varve_status read_lone_group(struct latest *self, struct scan *scan, varve_error *err)
{
    struct part_stream *stream;
    struct scan_batch *batch;
    varve_status rc;

    /* Without the cache, each part would build the directories at its ends again. */
    scan->read.is_serial = self->request.uncached;
    TRY(part_stream_new(&scan->read, NULL, &stream, err));
    do {
        TRY_DONE(progress_report(&self->progress, "latest", self->kept.length, 0, err));
        TRY_DONE(part_stream_next(stream, &batch, err));
        if (batch)
            TRY_DONE(keep_last_rows(self, batch, err));
    } while (batch);
done:
    part_stream_free(stream);
    return rc;
}

static varve_status read_group(struct latest *self, struct part_reader *reader,
                               const struct group *group, varve_error *err)
{
    for (size_t part = 0; part < group->part_count; part++) {
        struct scan_batch *batch;
        TRY(progress_report(&self->progress, "latest", self->kept.length, 0, err));
        TRY(reader->start(reader, group->first_part + part, err));
        TRY(reader->next(reader, &batch, err));
        while (batch) {
            TRY(keep_newer_rows(self, batch, err));
            TRY(reader->next(reader, &batch, err));
        }
    }
    return VARVE_OK;
}

static varve_status order_rows(struct latest *self, varve_error *err)
{
    const uint32_t count = self->series.count;
    struct vector keys = {0};
    varve_status rc = VARVE_OK;

    TRY_DONE(vector_init(&keys, type_primitive(TYPE_BINARY), VECTOR_FLAT, err));
    for (uint32_t id = 0; id < count; id++)
        TRY_DONE(vector_append_value(&keys, &(struct value){.bytes = intern_key(&self->series, id)},
                                     1, err));
    TRY_DONE(buf_resize(&self->order, count * sizeof(uint32_t), err));

    uint32_t *rows = (uint32_t *)self->order.data;
    TRY_DONE(key_sort(&keys, rows, err));
    for (uint32_t i = 0; i < count; i++)
        rows[i] = self->newest[rows[i]].row;
done:
    vector_reset(&keys);
    return rc;
}

static varve_status read_groups(struct latest *self, struct scan *scan, varve_error *err)
{
    struct part_reader *reader;
    varve_status rc;

    TRY(scan_reader_new(&scan->read, &reader, err));
    for (size_t i = scan->group_count; i > 0 && self->series.count < scan_most_series(scan); i--)
        TRY_DONE(read_group(self, reader, &scan->groups[i - 1], err));
    TRY_DONE(order_rows(self, err));
done:
    part_reader_free(reader);
    return rc;
}

static varve_status find_rows(struct latest *self, varve_error *err)
{
    struct scan *scan = NULL;
    varve_status rc = VARVE_OK;

    TRY_DONE(vector_init(&self->kept, &self->columns, VECTOR_FLAT, err));
    TRY_DONE(scan_new(&self->request, &scan, err));
    if (scan->group_count == 1)
        TRY_DONE(read_lone_group(self, scan, err));
    else if (scan->group_count > 1)
        TRY_DONE(read_groups(self, scan, err));
    self->found = true;
done:
    scan_free(scan);
    return rc;
}

static varve_status latest_next(struct batch_source *source, struct vector **batch,
                                varve_error *err)
{
    struct latest *self = (struct latest *)source;

    *batch = NULL;
    if (!self->found)
        TRY(find_rows(self, err));

    const size_t row_bytes = 1 + vector_bytes(&self->kept) / (self->kept.length + 1);
    const size_t fitting = 1 + part_memory(self->request.view->runtime) / 4 / row_bytes;
    const size_t count =
        MIN(self->order.length / sizeof(uint32_t) - self->rows_given, MIN(fitting, BATCH_ROWS));
    if (count == 0)
        return VARVE_OK;
    vector_reset(&self->batch);
    TRY(vector_init(&self->batch, source->schema, VECTOR_FLAT, err));
    TRY(append_columns(&self->batch, &self->kept,
                       (const uint32_t *)self->order.data + self->rows_given, count, err));
    self->rows_given += count;
    *batch = &self->batch;
    return VARVE_OK;
}

static void latest_close(struct batch_source *source)
{
    struct latest *self = (struct latest *)source;

    vector_reset(&self->batch);
    vector_reset(&self->kept);
    buf_reset(&self->rows);
    buf_reset(&self->order);
    buf_reset(&self->last_key);
    mem_free(self->newest);
    intern_reset(&self->series);
    arena_reset(&self->arena);
    mem_free(self);
}

varve_status latest_from_files(const struct scan_request *request, size_t memory_bytes,
                               const varve_progress *progress, struct batch_source **out,
                               varve_error *err)
{
    struct latest *self;

    *out = NULL;
    TRY(MEM_NEW(self, 1, err));
    self->source = (struct batch_source){request->columns, latest_next, latest_close};
    self->memory_bytes = memory_bytes;
    self->request = *request;
    self->request.ends = (struct series_ends){.count = 1};
    if (progress)
        self->progress = *progress;

    const varve_status rc = scan_ask_for_ends(&self->request, &self->series, &self->arena,
                                              &self->columns, &self->time_column, err);
    if (rc == VARVE_OK)
        *out = &self->source;
    else
        latest_close(&self->source);
    return rc;
}
