#include "scan/aggregate/time_runs.h"

#include "scan/read/file.h"

enum {
    WINDOW_ROWS = 16 * 1024,
    LEAST_MEAN_RUN = 8,
    FEW_RUNS = 512, /* Are allowed whatever their length. */
};

static void destroy_runs(struct cache_item *item)
{
    mem_free(((struct time_runs *)item)->runs);
    mem_free(item);
}

void time_runs_release(const struct time_runs *runs)
{
    cache_item_release((struct cache_item *)runs);
}

static varve_status add_window(struct time_runs *self, size_t *capacity,
                               const struct vector *window, uint64_t first_row, varve_error *err)
{
    const uint64_t *times = VECTOR_DATA(uint64_t, window);

    for (size_t start = 0, end; start < window->length; start = end) {
        const uint64_t step = start + 1 < window->length ? times[start + 1] - times[start] : 0;

        end = start + 1;
        while (end < window->length && times[end] - times[end - 1] == step)
            end++;
        if (self->count == *capacity)
            TRY(MEM_GROW(self->runs, *capacity, self->count + 1, err));
        self->runs[self->count++] = (struct time_run){times[start], step, first_row + end};
    }
    return VARVE_OK;
}

/* A null is left for the cursors to report. */
static varve_status fill_runs(const struct scan *scan, const struct scan_file *file,
                              struct time_runs *self, size_t *capacity, varve_error *err)
{
    const uint64_t end = range_end(self->rows);
    struct file_column column = {0};
    struct vector window = {0};
    bool is_of_use = true;
    varve_status rc;

    TRY_DONE(file_column_open(scan, file, scan->view->time, &column, err));
    for (uint64_t row = self->rows.start; row < end && is_of_use; row += WINDOW_ROWS) {
        const struct row_range rows = {row, MIN(end - row, WINDOW_ROWS)};

        TRY_DONE(vector_ready(&window, &scan->view->time->type, VECTOR_FLAT, err));
        TRY_DONE(file_column_read(&column, &rows, 1, &window, err));
        TRY_DONE(add_window(self, capacity, &window, row, err));
        scan->stats->rows_decoded += rows.count;
        is_of_use =
            !window.null_count && self->count <= FEW_RUNS + self->rows.count / LEAST_MEAN_RUN;
    }
    if (!is_of_use) {
        mem_free(self->runs);
        self->runs = NULL;
        *capacity = 0;
    }
done:
    vector_reset(&window);
    file_column_close(&column);
    return rc;
}

static varve_status load_runs(const struct scan *scan, const struct scan_file *file, size_t group,
                              const struct time_runs **out, varve_error *err)
{
    struct cache *cache = scan->view->runtime->cache;
    struct cache_key key = file->cache_key;
    struct time_runs *self;
    size_t capacity = 0;

    key.kind = CACHE_TIME_RUNS;
    key.part = (uint64_t)scan->view->time->id << 32 | group;
    *out = (const struct time_runs *)cache_find(cache, &key);
    if (*out)
        return VARVE_OK;

    TRY(MEM_NEW(self, 1, err));
    cache_item_init(&self->item, destroy_runs);
    self->rows = parquet_file_group(file->parquet, group);

    const varve_status rc = fill_runs(scan, file, self, &capacity, err);
    if (rc != VARVE_OK) {
        time_runs_release(self);
        return rc;
    }
    cache_add(cache, &key, &self->item, sizeof *self + capacity * sizeof *self->runs);
    *out = self;
    return VARVE_OK;
}

varve_status time_runs_seek(const struct scan *scan, const struct scan_file *file, uint64_t row,
                            const struct time_runs **runs, varve_error *err)
{
    if (*runs && row >= (*runs)->rows.start && row < range_end((*runs)->rows))
        return VARVE_OK;
    time_runs_release(*runs);
    return load_runs(scan, file, file_row_group_of(file, row), runs, err);
}

const struct time_run *time_runs_find(const struct time_runs *runs, uint64_t row)
{
    const struct time_run *run = runs->runs;

    for (size_t count = runs->count; count > 1;) {
        const size_t half = count / 2;
        run += run[half - 1].end <= row ? half : 0;
        count -= half;
    }
    return run;
}
