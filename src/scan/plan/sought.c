#include "scan/plan/sought.h"

#include "scan/read/directory.h"
#include "scan/read/file.h"

struct seeker {
    const struct scan *scan;
    const struct scan_file *file;
    struct file_column time;
    struct vector times;
    struct ranges kept;

    /* Of the row group in hand. */
    const struct directory *directory;
    struct parquet_pages pages;
    size_t page;
};

/* The sought times of one series. */
struct wanted {
    const int64_t *times;
    size_t next;
    size_t end;
};

static struct wanted wanted_of(const struct sought_rows *sought, size_t series)
{
    return (struct wanted){sought->times, series_start(&sought->series, series),
                           series_end(&sought->series, series)};
}

/* Steps over the times before `range`, and says whether the next is within it. */
static bool wants_within(struct wanted *wanted, struct time_range range)
{
    wanted->next = times_lower_bound(wanted->times, wanted->next, wanted->end, range.first);
    return wanted->next < wanted->end && wanted->times[wanted->next] <= range.last;
}

static varve_status seek_in_page(struct seeker *self, struct row_range rows, struct wanted wanted,
                                 varve_error *err)
{
    TRY(vector_ready(&self->times, &self->scan->view->time->type, VECTOR_FLAT, err));
    TRY(file_column_read(&self->time, &rows, 1, &self->times, err));

    const int64_t *times = VECTOR_DATA(int64_t, &self->times);
    for (size_t row = 0; row < rows.count;) {
        if (!wants_within(&wanted, (struct time_range){times[row], times[rows.count - 1]}))
            break;
        if (times[row] == wanted.times[wanted.next])
            TRY(ranges_add(&self->kept, rows.start + row++, 1, err));
        else
            row = times_lower_bound(times, row, rows.count, wanted.times[wanted.next]);
    }
    return VARVE_OK;
}

static varve_status seek_in_series(struct seeker *self, struct row_range rows, struct wanted wanted,
                                   varve_error *err)
{
    while (range_end(self->pages.pages[self->page].rows) <= rows.start)
        self->page++;
    for (size_t i = self->page;
         i < self->pages.count && self->pages.pages[i].rows.start < range_end(rows); i++) {
        const struct parquet_page_bounds *page = &self->pages.pages[i];
        const uint64_t start = MAX(page->rows.start, rows.start);
        const uint64_t end = MIN(range_end(page->rows), range_end(rows));
        struct wanted in_page = wanted;

        if (page->bounds.lower.is_null || page->bounds.upper.is_null ||
            wants_within(&in_page, (struct time_range){page->bounds.lower.integer,
                                                       page->bounds.upper.integer}))
            TRY(seek_in_page(self, (struct row_range){start, end - start}, in_page, err));
    }
    return VARVE_OK;
}

static varve_status seek_in_group(struct seeker *self, size_t group, varve_error *err)
{
    const struct sought_rows *sought = self->scan->request.sought;
    const struct row_range rows = parquet_file_group(self->file->parquet, group);
    const size_t next = ranges_find(&self->file->rows, rows.start);

    if (next == self->file->rows.count || self->file->rows.items[next].start >= range_end(rows))
        return VARVE_OK;
    parquet_pages_reset(&self->pages);
    TRY(parquet_pages_load(self->file->parquet, self->scan->view->time, group, &self->pages, err));
    self->page = 0;
    if (!self->scan->key_count)
        return seek_in_series(self, rows, wanted_of(sought, 0), err);

    TRY(directory_seek(self->scan, self->file, rows.start, &self->directory, err));
    const struct vector *stored = &self->directory->series;
    size_t at = 0;
    for (size_t i = series_seek(&sought->series, 0, series_key(stored, 0));
         i < series_count(&sought->series); i++) {
        const struct slice key = series_key(&sought->series, i);
        struct wanted wanted = wanted_of(sought, i);

        if (!wants_within(&wanted, self->file->times))
            continue;
        at = series_seek(stored, at, key);
        if (at == series_count(stored))
            break;
        if (slice_equal(series_key(stored, at), key))
            TRY(seek_in_series(
                self,
                (struct row_range){rows.start + series_start(stored, at),
                                   series_end(stored, at) - series_start(stored, at)},
                wanted, err));
    }
    return VARVE_OK;
}

varve_status sought_keep_rows(const struct scan *scan, struct scan_file *file,
                              struct parquet_scratch *scratch, varve_error *err)
{
    struct seeker self = {scan, file};
    varve_status rc;

    TRY_DONE(file_column_open(scan, file, scan->view->time, &self.time, err));
    if (self.time.parquet)
        parquet_column_share(self.time.parquet, scratch);
    for (size_t i = 0; i < parquet_file_group_count(file->parquet); i++)
        TRY_DONE(seek_in_group(&self, i, err));
    TRY_DONE(ranges_intersect(&file->rows, &self.kept, err));
done:
    parquet_pages_reset(&self.pages);
    directory_release(self.directory);
    ranges_reset(&self.kept);
    vector_reset(&self.times);
    file_column_close(&self.time);
    return rc;
}
