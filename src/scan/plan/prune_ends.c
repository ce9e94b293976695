#include "scan/plan/prune_ends.h"

#include "scan/read/deletes.h"

enum {
    SHORT_SERIES_ROWS = 32, /* Reading so few costs less than a look at their times. */
    MOST_STEP_ROWS = 32 * 1024,
    READ_ROWS = 1024,
};

/* From one end of a series inwards. */
struct walk {
    const struct series_ends *ends;
    struct time_range filter;
    uint64_t found; /* Rows, or times if ties count as one. */
    int64_t time;   /* Of the last. */
    uint64_t first;
    uint64_t end;
    bool is_done;
};

void end_finder_reset(struct end_finder *finder)
{
    vector_reset(&finder->times);
    file_column_close(&finder->time);
}

/* Whether the filter leaves out some of the file's times at the end that is asked for. */
static bool filter_cuts_end(const struct end_finder *finder)
{
    const struct time_range filter = finder->scan->time_filter;
    const struct time_range stored = finder->file->times;

    return finder->scan->request.ends.earliest ? filter.first > stored.first
                                               : filter.last < stored.last;
}

static bool needs_times(const struct end_finder *finder)
{
    const struct scan *scan = finder->scan;

    return filter_cuts_end(finder) ||
           (scan->request.ends.with_ties && (scan->rule == DEDUP_NONE || scan->extra_count));
}

/* `times` are those of `rows`, or NULL if they do not matter. */
static void walk_rows(struct walk *walk, const struct scan_file *file, struct row_range rows,
                      const int64_t *times)
{
    const bool rises = walk->ends->earliest;
    size_t start = 0;
    size_t end = rows.count;

    if (times && rises)
        start = times_lower_bound(times, 0, end, walk->filter.first);
    else if (times && walk->filter.last < INT64_MAX)
        end = times_lower_bound(times, 0, end, walk->filter.last + 1);

    for (size_t i = 0; i < end - start && !walk->is_done; i++) {
        const size_t at = rises ? start + i : end - 1 - i;
        const bool ties = times && walk->ends->with_ties && walk->found && times[at] == walk->time;

        if (row_is_deleted(file, rows.start + at))
            continue;
        if ((!ties && walk->found == walk->ends->count) ||
            (times && (times[at] < walk->filter.first || times[at] > walk->filter.last))) {
            walk->is_done = true;
            break;
        }
        walk->found += !ties;
        walk->time = times ? times[at] : 0;
        walk->first = MIN(walk->first, rows.start + at);
        walk->end = MAX(walk->end, rows.start + at + 1);
        walk->is_done = !walk->ends->with_ties && walk->found == walk->ends->count;
    }
}

/* Stops soon after the last time that the filter passes. */
static varve_status read_times(struct end_finder *finder, struct row_range rows, varve_error *err)
{
    const struct scan *scan = finder->scan;
    struct vector *times = &finder->times;

    if (!finder->time.field)
        TRY(file_column_open(scan, finder->file, scan->view->time, &finder->time, err));
    TRY(vector_ready(times, &scan->view->time->type, VECTOR_FLAT, err));
    do {
        const struct row_range piece = {rows.start + times->length,
                                        MIN(rows.count - times->length, READ_ROWS)};

        TRY(file_column_read(&finder->time, &piece, 1, times, err));
    } while (times->length < rows.count &&
             VECTOR_DATA(int64_t, times)[times->length - 1] <= scan->time_filter.last);
    scan->stats->rows_decoded += times->length;
    return VARVE_OK;
}

/* How many of the rows before `end` are in the page of the last. */
static varve_status count_page_rows(const struct end_finder *finder, uint64_t end, uint64_t *count,
                                    varve_error *err)
{
    struct parquet_pages pages = {0};

    TRY(parquet_pages_load(finder->file->parquet, finder->scan->view->time,
                           file_row_group_of(finder->file, end - 1), &pages, err));
    for (size_t i = 0; i < pages.count && pages.pages[i].rows.start < end; i++)
        *count = MIN(end - pages.pages[i].rows.start, MOST_STEP_ROWS);
    parquet_pages_reset(&pages);
    return VARVE_OK;
}

static varve_status walk_with_times(struct end_finder *finder, struct walk *walk,
                                    struct row_range rows, varve_error *err)
{
    const bool rises = walk->ends->earliest;
    uint64_t step = MIN(walk->ends->count, MOST_STEP_ROWS) + SHORT_SERIES_ROWS;

    /* Each step back would decode the page again from its start. */
    if (!rises && rows.count > step && filter_cuts_end(finder))
        TRY(count_page_rows(finder, range_end(rows), &step, err));
    for (; rows.count && !walk->is_done; step = MIN(8 * step, MOST_STEP_ROWS)) {
        const uint64_t count = MIN(step, rows.count);
        const uint64_t start = rises ? rows.start : range_end(rows) - count;

        TRY(read_times(finder, (struct row_range){start, count}, err));
        walk_rows(walk, finder->file, (struct row_range){start, finder->times.length},
                  VECTOR_DATA(int64_t, &finder->times));
        rows = (struct row_range){rows.start + (rises ? count : 0), rows.count - count};
    }
    return VARVE_OK;
}

varve_status end_finder_narrow(struct end_finder *finder, struct row_range *rows, varve_error *err)
{
    const struct ranges *left = &finder->file->rows;
    const bool has_times = needs_times(finder);
    struct walk walk = {&finder->scan->request.ends, finder->scan->time_filter,
                        .first = range_end(*rows), .end = rows->start};

    if (rows->count <= walk.ends->count || (has_times && rows->count <= SHORT_SERIES_ROWS))
        return VARVE_OK;

    const size_t first = ranges_find(left, rows->start);
    const size_t end = MIN(ranges_find(left, range_end(*rows)) + 1, left->count);
    for (size_t i = first; i < end && !walk.is_done; i++) {
        const struct row_range range = left->items[walk.ends->earliest ? i : end - 1 - (i - first)];
        const uint64_t start = MAX(range.start, rows->start);
        const uint64_t stop = MIN(range_end(range), range_end(*rows));

        if (start < stop && has_times)
            TRY(walk_with_times(finder, &walk, (struct row_range){start, stop - start}, err));
        else if (start < stop)
            walk_rows(&walk, finder->file, (struct row_range){start, stop - start}, NULL);
    }
    *rows = (struct row_range){walk.first, walk.found ? walk.end - walk.first : 0};
    return VARVE_OK;
}
