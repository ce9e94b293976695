#include "scan/cursor.h"

#include "scan/deletes.h"

void cursor_close(struct cursor *cursor)
{
    for (size_t i = 0; i < cursor->column_count; i++)
        file_column_close(&cursor->readers[i]);
    directory_release(cursor->directory);
    cursor->directory = NULL;
    cursor->file = NULL;
}

void cursor_reset(struct cursor *cursor)
{
    cursor_close(cursor);
    for (size_t i = 0; i < cursor->column_count; i++)
        vector_reset(&cursor->columns[i]);
    mem_free(cursor->columns);
    mem_free(cursor->readers);
    vector_reset(&cursor->series);
    vector_reset(&cursor->spare);
    ranges_reset(&cursor->rows);
    ranges_reset(&cursor->window_ranges);
    ranges_reset(&cursor->picks);
    ranges_reset(&cursor->picked);
    *cursor = (struct cursor){0};
}

varve_status cursor_open(struct cursor *cursor, const struct reading *reading,
                         const struct scan_file *file, varve_error *err)
{
    const struct scan *scan = reading->scan;

    if (!cursor->columns)
        TRY(MEM_NEW(cursor->columns, scan->slot_count, err));
    if (!cursor->readers)
        TRY(MEM_NEW(cursor->readers, scan->slot_count, err));
    cursor->column_count = scan->slot_count;
    cursor->reading = reading;
    cursor->file = file;
    cursor->resorted = !file->sorted;
    cursor->rows.count = 0;
    cursor->next_range = 0;
    cursor->next_row = 0;
    TRY(series_ready(&cursor->series, err));

    if (cursor->resorted)
        return cursor_load_unsorted(cursor, err);
    return part_rows(scan, &reading->part, file, &cursor->rows, err);
}

varve_status cursor_reader(struct cursor *cursor, size_t slot, struct file_column **out,
                           varve_error *err)
{
    const struct scan *scan = cursor->reading->scan;

    *out = &cursor->readers[slot];
    if ((*out)->field)
        return VARVE_OK;
    TRY(file_column_open(scan, cursor->file, scan->slots[slot].field, *out, err));
    if ((*out)->parquet)
        parquet_column_share((*out)->parquet, cursor->reading->scratch);
    return VARVE_OK;
}

varve_status cursor_check_times(const struct cursor *cursor, const struct vector *times,
                                varve_error *err)
{
    if (times->null_count == 0)
        return VARVE_OK;
    return error_set(err, VARVE_CORRUPT, "%s has a row whose time column '%s' is null",
                     cursor->file->entry->file.location, cursor->reading->scan->view->time->name);
}

static varve_status read_slot(struct cursor *cursor, size_t index, const struct ranges *rows,
                              varve_error *err)
{
    const struct slot *slot = &cursor->reading->scan->slots[index];
    struct vector *column = &cursor->columns[index];
    struct file_column *reader;

    TRY(cursor_reader(cursor, index, &reader, err));
    TRY(vector_ready(column, &slot->field->type, slot->layout, err));
    TRY(file_column_read(reader, rows->items, rows->count, column, err));
    if (cursor->reading->frugal && reader->parquet)
        parquet_column_release(reader->parquet);
    return VARVE_OK;
}

static bool needs_trimming(const struct cursor *cursor)
{
    return !time_range_covers(cursor->reading->scan->time_filter, cursor->file->times);
}

static varve_status add_to_window(struct cursor *cursor, struct row_range rows, varve_error *err)
{
    const struct scan *scan = cursor->reading->scan;
    const bool needs_series =
        scan->needs_series || cursor->reading->merging || needs_trimming(cursor);

    if (scan->key_count == 0 || !needs_series) {
        TRY(series_append(&cursor->series, slice_of_text(""), rows.count, err));
    } else {
        TRY(directory_seek(scan, cursor->file, rows.start, &cursor->directory, err));
        const struct row_range group = cursor->directory->rows;
        rows.count = MIN(rows.count, range_end(group) - rows.start);
        TRY(series_append_range(&cursor->series, &cursor->directory->series,
                                (struct row_range){rows.start - group.start, rows.count}, err));
    }
    cursor->next_row = range_end(rows);
    return ranges_add(&cursor->window_ranges, rows.start, rows.count, err);
}

/* Sets the series and the ranges of the next window. */
static varve_status choose_window(struct cursor *cursor, varve_error *err)
{
    const size_t limit = cursor->reading->window_rows;

    TRY(series_ready(&cursor->series, err));
    cursor->window_ranges.count = 0;
    while (cursor->series.length < limit && cursor_has_more(cursor)) {
        const struct row_range range = cursor->rows.items[cursor->next_range];
        const uint64_t start = MAX(range.start, cursor->next_row);
        const uint64_t count = MIN(range_end(range) - start, limit - cursor->series.length);
        const struct row_range live =
            deletes_first_live(cursor->file, (struct row_range){start, count});
        cursor->next_row = live.start;
        if (live.count)
            TRY(add_to_window(cursor, live, err));
        cursor->next_range += cursor->next_row == range_end(range);
    }
    return VARVE_OK;
}

static varve_status pick_by_time(struct cursor *cursor, varve_error *err)
{
    const struct scan *scan = cursor->reading->scan;
    const struct time_range wanted = scan->time_filter;
    const int64_t *times = VECTOR_DATA(int64_t, &cursor->columns[SLOT_TIME]);

    cursor->picks.count = 0;
    for (size_t i = 0; i < series_count(&cursor->series); i++) {
        size_t start = series_start(&cursor->series, i);
        size_t end = series_end(&cursor->series, i);
        if (times[start] > wanted.last || times[end - 1] < wanted.first)
            continue;
        if (times[start] < wanted.first)
            start = times_lower_bound(times, start, end, wanted.first);
        if (times[end - 1] > wanted.last)
            end = times_lower_bound(times, start, end, wanted.last + 1);
        if (scan->last_rows_only && start < end)
            start = end - 1;
        TRY(ranges_add(&cursor->picks, start, end - start, err));
    }
    return VARVE_OK;
}

/* Drops the rows outside the time filter from a window of which only the times have been read. */
static varve_status trim_window(struct cursor *cursor, varve_error *err)
{
    struct vector *column = &cursor->columns[SLOT_TIME];
    int64_t *times = VECTOR_DATA(int64_t, column);

    TRY(pick_by_time(cursor, err));
    if (ranges_rows(&cursor->picks) == column->length)
        return VARVE_OK;

    column->length = 0;
    for (size_t i = 0; i < cursor->picks.count; i++) {
        const struct row_range pick = cursor->picks.items[i];
        memmove(times + column->length, times + pick.start, pick.count * sizeof *times);
        column->length += pick.count;
    }
    column->values.length = column->length * sizeof *times;

    TRY(series_ready(&cursor->spare, err));
    TRY(series_append_picks(&cursor->spare, &cursor->series, &cursor->picks, err));
    vector_swap(&cursor->series, &cursor->spare);

    TRY(ranges_pick(&cursor->window_ranges, &cursor->picks, &cursor->picked, err));
    cursor->window_ranges.count = 0;
    return ranges_add_all(&cursor->window_ranges, &cursor->picked, err);
}

static varve_status read_window(struct cursor *cursor, varve_error *err)
{
    const struct scan *scan = cursor->reading->scan;
    const enum slot_timing *timings = cursor->reading->timings;
    const bool trims = needs_trimming(cursor);
    size_t slot = 0;

    TRY(choose_window(cursor, err));
    if (cursor->series.length == 0)
        return VARVE_OK;
    if (trims || cursor->reading->decodes)
        scan->stats->rows_decoded += cursor->series.length;
    if (scan->ordered && (trims || timings[SLOT_TIME] == READ_WITH_WINDOW)) {
        TRY(read_slot(cursor, slot++, &cursor->window_ranges, err));
        TRY(cursor_check_times(cursor, &cursor->columns[SLOT_TIME], err));
        if (trims)
            TRY(trim_window(cursor, err));
    }
    for (; slot < scan->slot_count && cursor->series.length; slot++) {
        if (timings[slot] == READ_WITH_WINDOW)
            TRY(read_slot(cursor, slot, &cursor->window_ranges, err));
    }
    return VARVE_OK;
}

varve_status cursor_advance(struct cursor *cursor, varve_error *err)
{
    TRY(series_ready(&cursor->series, err));
    while (cursor->series.length == 0 && cursor_has_more(cursor))
        TRY(read_window(cursor, err));
    return VARVE_OK;
}

varve_status cursor_read_late(struct cursor *cursor, varve_error *err)
{
    TRY(ranges_pick(&cursor->window_ranges, &cursor->picks, &cursor->picked, err));
    for (size_t slot = 0; slot < cursor->column_count; slot++) {
        if (cursor->reading->timings[slot] == READ_AFTER_MERGE)
            TRY(read_slot(cursor, slot, &cursor->picked, err));
    }
    return VARVE_OK;
}
