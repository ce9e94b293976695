#include "scan/aggregate/tally.h"

#include "base/cache.h"
#include "column/grow.h"
#include "scan/plan/plan.h"
#include "scan/read/deletes.h"
#include "scan/read/file.h"

/* The times of one row group as runs of equal steps, which regular sampling makes long. Like a
 * directory it is immutable, and is kept in the cache. */

/* Arithmetic on these wraps. A run may go on from one series into the next. */
struct time_run {
    uint64_t first;
    uint64_t step;
    uint64_t end; /* The row of the file that follows it. */
};

struct time_runs {
    struct cache_item item;
    struct row_range rows;
    struct time_run *runs; /* NULL if they would be too short to be of use. */
    size_t count;
};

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

/* Accepts NULL. */
static void time_runs_release(const struct time_runs *runs)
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

/* As directory_seek. */
static varve_status time_runs_seek(const struct scan *scan, const struct scan_file *file,
                                   uint64_t row, const struct time_runs **runs, varve_error *err)
{
    if (*runs && row >= (*runs)->rows.start && row < range_end((*runs)->rows))
        return VARVE_OK;
    time_runs_release(*runs);
    return load_runs(scan, file, file_row_group_of(file, row), runs, err);
}

/* The run that holds a row of the file. */
static const struct time_run *time_runs_find(const struct time_runs *runs, uint64_t row)
{
    const struct time_run *run = runs->runs;

    for (size_t count = runs->count; count > 1;) {
        const size_t half = count / 2;
        run += run[half - 1].end <= row ? half : 0;
        count -= half;
    }
    return run;
}

/* The tally. */

/* Every step looks at each file that has the series. */
#define MOST_FILES 48

/* A file's next rows. A piece is of one series, one row group and one stretch of live rows. */
struct source {
    int64_t time; /* Of `row`. */
    uint64_t row;
    uint64_t run_end; /* Within the piece. */
    uint64_t piece_end;
    const struct time_run *run;

    const struct cursor *cursor;
    size_t range;          /* Their count once it has no more rows. */
    struct row_range live; /* The rows of that range from one deleted row to the next. */
    size_t series;         /* In the directory. */
    struct slice key;
    const struct directory *directory;
    const struct time_runs *runs;
};

struct tally {
    struct source sources[MOST_FILES];
    size_t source_count;
    struct buf key;
    struct source *active[MOST_FILES]; /* Those at the series `key`. */
    size_t active_count;
};

static bool has_rows(const struct source *source)
{
    return source->range < source->cursor->rows.count;
}

/* Times rise within a series, so only a damaged file has another step there. */
static inline void enter_run(struct source *source, uint64_t run_start)
{
    const struct time_run *run = source->run;

    source->time = (int64_t)(run->first + (source->row - run_start) * run->step);
    source->run_end = (int64_t)run->step > 0 ? MIN(run->end, source->piece_end) : source->row + 1;
}

static uint64_t start_of_run(const struct source *source)
{
    return source->run == source->runs->runs ? source->runs->rows.start : source->run[-1].end;
}

static void find_live_rows(struct source *source)
{
    for (; has_rows(source); source->range++) {
        const struct row_range range = source->cursor->rows.items[source->range];
        const uint64_t start = MAX(source->row, range.start);

        source->live = deletes_first_live(source->cursor->file,
                                          (struct row_range){start, range_end(range) - start});
        source->row = source->live.start;
        if (source->live.count)
            return;
    }
}

static varve_status enter_piece(struct source *source, varve_error *err)
{
    const struct scan *scan = source->cursor->reading->scan;
    const struct scan_file *file = source->cursor->file;

    if (source->row >= range_end(source->live))
        find_live_rows(source);
    if (!has_rows(source))
        return VARVE_OK;

    const bool in_same_group = source->run && source->row < range_end(source->runs->rows);
    TRY(time_runs_seek(scan, file, source->row, &source->runs, err));
    if (!source->runs->runs)
        return error_set(err, VARVE_CORRUPT, "%s changed while it was read",
                         file->entry->file.location);
    source->piece_end = MIN(range_end(source->live), range_end(source->runs->rows));

    if (scan->key_count) {
        TRY(directory_seek(scan, file, source->row, &source->directory, err));
        const struct directory *directory = source->directory;
        const size_t index = vector_seek_run(&directory->series,
                                             source->row - directory->rows.start, source->series);
        source->series = index;
        source->key = series_key(&directory->series, index);
        source->piece_end =
            MIN(source->piece_end, directory->rows.start + series_end(&directory->series, index));
    }
    if (!in_same_group)
        source->run = time_runs_find(source->runs, source->row);
    while (source->run->end <= source->row)
        source->run++;
    enter_run(source, start_of_run(source));
    return VARVE_OK;
}

/* Steps over rows of the present run. Returns whether any are left in the piece. */
static inline bool skip_rows(struct source *source, uint64_t count)
{
    source->row += count;
    if (source->row == source->piece_end)
        return false;
    if (source->row == source->run->end) {
        source->run++;
        enter_run(source, source->row);
    } else {
        enter_run(source, start_of_run(source));
    }
    return true;
}

/* How many rows of the present run come before a time that is later than the first. */
static inline uint64_t rows_before(const struct source *source, int64_t time)
{
    const uint64_t left = source->run_end - source->row;
    const uint64_t distance = (uint64_t)time - (uint64_t)source->time;

    if ((left - 1) * source->run->step < distance)
        return left;
    return (distance - 1) / source->run->step + 1;
}

/* Moves an active source whose piece has ended on to the next, or drops it. */
static varve_status end_piece(struct tally *tally, size_t index, varve_error *err)
{
    struct source *source = tally->active[index];

    TRY(enter_piece(source, err));
    if (!has_rows(source) || !slice_equal(source->key, buf_slice(&tally->key)))
        tally->active[index] = tally->active[--tally->active_count];
    return VARVE_OK;
}

/* Takes the copies of the rows from `time` on, for as long as their runs keep in step. */
static varve_status take_copies(struct tally *tally, const struct source *first, uint64_t *rows,
                                varve_error *err)
{
    const int64_t time = first->time;
    uint64_t count = first->run_end - first->row;

    for (size_t i = 0; i < tally->active_count; i++) {
        const struct source *other = tally->active[i];
        uint64_t most = other->run_end - other->row;

        if (other->time != time)
            most = rows_before(first, other->time);
        else if (other->run->step != first->run->step)
            most = 1;
        count = MIN(count, most);
    }
    *rows += count;
    for (size_t i = tally->active_count; i-- > 0;) {
        if (tally->active[i]->time == time && !skip_rows(tally->active[i], count))
            TRY(end_piece(tally, i, err));
    }
    return VARVE_OK;
}

static varve_status count_series(struct tally *tally, uint64_t *rows, varve_error *err)
{
    while (tally->active_count) {
        int64_t earliest = tally->active[0]->time;
        int64_t second = INT64_MAX;
        size_t index = 0;

        for (size_t i = 1; i < tally->active_count; i++) {
            const int64_t time = tally->active[i]->time;
            second = MIN(second, MAX(time, earliest));
            index = time < earliest ? i : index;
            earliest = MIN(time, earliest);
        }

        struct source *source = tally->active[index];
        if (earliest == second) {
            TRY(take_copies(tally, source, rows, err));
            continue;
        }

        const uint64_t start = source->row;
        bool in_piece = true;
        while (in_piece && source->time < second)
            in_piece = skip_rows(source, rows_before(source, second));
        *rows += source->row - start;
        if (!in_piece)
            TRY(end_piece(tally, index, err));
    }
    return VARVE_OK;
}

/* Makes the sources with the least key active; none at the end. */
static varve_status choose_series(struct tally *tally, varve_error *err)
{
    for (struct source *source = tally->sources; source < tally->sources + tally->source_count;
         source++) {
        if (!has_rows(source))
            continue;
        const int order =
            tally->active_count ? slice_compare(source->key, tally->active[0]->key) : 0;
        if (order < 0)
            tally->active_count = 0;
        if (order <= 0)
            tally->active[tally->active_count++] = source;
    }
    buf_clear(&tally->key);
    if (tally->active_count == 0)
        return VARVE_OK;
    return buf_append(&tally->key, tally->active[0]->key.data, tally->active[0]->key.length, err);
}

static varve_status count_all(struct tally *tally, struct vector *series, varve_error *err)
{
    for (size_t i = 0; i < tally->source_count; i++)
        TRY(enter_piece(&tally->sources[i], err));
    TRY(choose_series(tally, err));
    while (tally->active_count) {
        uint64_t rows = 0;

        TRY(count_series(tally, &rows, err));
        TRY(series_append(series, buf_slice(&tally->key), rows, err));
        TRY(choose_series(tally, err));
    }
    return VARVE_OK;
}

/* Finding the runs of whole row groups pays only if most of their rows are to be counted. */
static bool may_tally(const struct cursor *cursors, size_t count)
{
    const struct scan *scan = cursors->reading->scan;
    bool may = count <= MOST_FILES && scan->rule != DEDUP_NONE && scan->extra_count == 0 &&
               predicate_is_true(&scan->filter) && !scan->request.on_copies &&
               !scan->request.uncached && !scan->read.is_serial &&
               scan->view->contract.aggregate_routing;

    for (size_t i = 0; i < scan->slot_count; i++)
        may &= !scan->slots[i].wanted;
    for (size_t i = 0; i < count; i++)
        may &= cursors[i].file->sorted;
    return may;
}

static varve_status has_long_runs(struct source *source, bool *out, varve_error *err)
{
    const struct cursor *cursor = source->cursor;
    const uint64_t end = range_end(cursor->rows.items[cursor->rows.count - 1]);

    for (uint64_t row = cursor->rows.items[0].start; row < end && *out;
         row = range_end(source->runs->rows)) {
        TRY(time_runs_seek(cursor->reading->scan, cursor->file, row, &source->runs, err));
        *out = source->runs->runs != NULL;
    }
    return VARVE_OK;
}

varve_status tally_part(const struct cursor *cursors, size_t count, struct vector *series,
                        bool *counted, varve_error *err)
{
    struct tally *tally;
    varve_status rc = VARVE_OK;

    *counted = may_tally(cursors, count);
    if (!*counted)
        return VARVE_OK;
    TRY(MEM_NEW(tally, 1, err));
    tally->source_count = count;
    for (size_t i = 0; i < count && *counted; i++) {
        tally->sources[i].cursor = &cursors[i];
        TRY_DONE(has_long_runs(&tally->sources[i], counted, err));
    }
    if (*counted)
        rc = count_all(tally, series, err);
done:
    for (size_t i = 0; i < count; i++) {
        directory_release(tally->sources[i].directory);
        time_runs_release(tally->sources[i].runs);
    }
    buf_reset(&tally->key);
    mem_free(tally);
    return rc;
}
