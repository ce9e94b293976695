#include "scan/read/cursor.h"

#include "scan/read/deletes.h"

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
    cursor->fitting_rows = SIZE_MAX;
    cursor->late_row_bytes = 0;
    cursor->has_survivors = true;
    cursor->frugal = false;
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

static void spare_pages(struct cursor *cursor, size_t slot)
{
    if ((cursor->reading->frugal || cursor->frugal) && cursor->readers[slot].parquet)
        parquet_column_release(cursor->readers[slot].parquet);
}

/* A filter tests each entry of a dictionary once. A merge would have to spell them out. */
static size_t most_entries(const struct cursor *cursor, const struct slot *slot)
{
    const size_t asked = cursor->reading->scan->request.dictionary_entries;

    if (cursor->reading->merging || cursor->resorted || slot->layout != VECTOR_FLAT ||
        !type_is_bytes(&slot->field->type) || slot->field->type.flavor != FLAVOR_PLAIN)
        return 0;
    return MIN(asked || !slot->filtered ? asked : SIZE_MAX, cursor->series.length / 4);
}

static varve_status ready_slot(struct cursor *cursor, size_t index, varve_error *err)
{
    const struct slot *slot = &cursor->reading->scan->slots[index];
    const size_t entries = most_entries(cursor, slot);
    enum vector_layout layout = slot->layout;
    struct file_column *reader;

    TRY(cursor_reader(cursor, index, &reader, err));
    if (entries && reader->parquet)
        TRY(parquet_column_choose_layout(reader->parquet, cursor->window_ranges.items->start,
                                         entries, &layout, err));
    TRY(vector_ready(&cursor->columns[index], &slot->field->type, layout, err));

    /* Growing page by page would copy the values several times. */
    const size_t width = layout == VECTOR_FLAT ? type_width(&slot->field->type) : 0;
    return width ? buf_reserve(&cursor->columns[index].values,
                               ranges_rows(&cursor->window_ranges) * width, err)
                 : VARVE_OK;
}

static varve_status read_slot(struct cursor *cursor, size_t slot, const struct ranges *rows,
                              varve_error *err)
{
    TRY(ready_slot(cursor, slot, err));
    TRY(file_column_read(&cursor->readers[slot], rows->items, rows->count, &cursor->columns[slot],
                         err));
    spare_pages(cursor, slot);
    if (slot == SLOT_TIME && cursor->reading->scan->ordered)
        return cursor_check_times(cursor, &cursor->columns[slot], err);
    return VARVE_OK;
}

static varve_status add_to_window(struct cursor *cursor, struct row_range rows, varve_error *err)
{
    const struct scan *scan = cursor->reading->scan;
    const bool needs_series =
        scan->needs_series || cursor->reading->merging || cursor_trims(cursor);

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
    const size_t limit = MIN(cursor->reading->window_rows, cursor->fitting_rows);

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
        TRY(ranges_add(&cursor->picks, start, end - start, err));
    }
    return VARVE_OK;
}

/* Narrows the window's series and ranges to its `picks`. */
static varve_status keep_picks(struct cursor *cursor, varve_error *err)
{
    TRY(series_ready(&cursor->spare, err));
    TRY(series_append_picks(&cursor->spare, &cursor->series, &cursor->picks, err));
    vector_swap(&cursor->series, &cursor->spare);

    TRY(ranges_pick(&cursor->window_ranges, &cursor->picks, &cursor->picked, err));
    cursor->window_ranges.count = 0;
    return ranges_add_all(&cursor->window_ranges, &cursor->picked, err);
}

static void keep_picked_times(struct cursor *cursor)
{
    struct vector *column = &cursor->columns[SLOT_TIME];
    int64_t *times = VECTOR_DATA(int64_t, column);

    column->length = 0;
    for (size_t i = 0; i < cursor->picks.count; i++) {
        const struct row_range pick = cursor->picks.items[i];
        memmove(times + column->length, times + pick.start, pick.count * sizeof *times);
        column->length += pick.count;
    }
    column->values.length = column->length * sizeof *times;
}

/* Drops the rows outside the time filter from a window of which only the times have been read. */
static varve_status trim_window(struct cursor *cursor, varve_error *err)
{
    TRY(pick_by_time(cursor, err));
    if (ranges_rows(&cursor->picks) == cursor->series.length)
        return VARVE_OK;
    keep_picked_times(cursor);
    return keep_picks(cursor, err);
}

/* Values of varying size. Only a page tells what its rows will take, so they are read a piece at a
 * time, each within one page of every column, until the window has its bytes. */

static bool varies_at(const struct cursor *cursor, size_t slot, enum slot_timing timing)
{
    return cursor->reading->scan->slots[slot].varies && cursor->reading->timings[slot] == timing;
}

static varve_status weigh_slots(struct cursor *cursor, enum slot_timing timing, uint64_t row,
                                struct row_weight *weight, varve_error *err)
{
    for (size_t slot = 0; slot < cursor->column_count; slot++) {
        struct file_column *reader;

        if (!varies_at(cursor, slot, timing))
            continue;
        TRY(cursor_reader(cursor, slot, &reader, err));
        TRY(file_column_weigh(reader, row, weight, err));
    }
    return VARVE_OK;
}

/* What a row will take after the window is read: late slots, and a long key once it is spelled out.
 * A file whose rows all lose is spared the loading of late pages. */
static varve_status weigh_unread(struct cursor *cursor, struct row_weight *weight, varve_error *err)
{
    const size_t key_bytes = cursor->series.children->values.length / series_count(&cursor->series);

    *weight = (struct row_weight){cursor->has_survivors ? 0 : cursor->late_row_bytes, UINT64_MAX,
                                  cursor->reading->window_bytes / MAX(cursor->column_count, 1)};
    if (cursor->has_survivors)
        TRY(weigh_slots(cursor, READ_AFTER_MERGE, cursor->window_ranges.items->start, weight, err));
    cursor->late_row_bytes = weight->row_bytes;
    cursor->has_survivors = false;
    if (cursor->reading->scan->read.wants_flat && key_bytes > VARIABLE_VALUE_BYTES)
        weight->row_bytes += key_bytes;
    return VARVE_OK;
}

/* Sets `picked` to at most `count` of the window's rows, from `*row` on and before `end_row`. Moves
 * `*row` to the next, or to UINT64_MAX. */
static varve_status pick_piece(struct cursor *cursor, uint64_t *row, uint64_t end_row,
                               uint64_t count, varve_error *err)
{
    const struct ranges *window = &cursor->window_ranges;

    cursor->picked.count = 0;
    for (size_t i = ranges_find(window, *row); i < window->count; i++) {
        *row = MAX(*row, window->items[i].start);
        if (*row >= end_row)
            return VARVE_OK;

        const uint64_t taken = MIN(MIN(range_end(window->items[i]), end_row) - *row, count);
        TRY(ranges_add(&cursor->picked, *row, taken, err));
        *row += taken;
        count -= taken;
        if (*row < range_end(window->items[i]))
            return VARVE_OK;
    }
    *row = UINT64_MAX;
    return VARVE_OK;
}

static size_t flat_bytes(const struct vector *column)
{
    const struct vector *entries = column->children;
    size_t longest = 0;

    if (column->layout == VECTOR_FLAT)
        return vector_bytes(column);
    if (column->layout == VECTOR_RUNS)
        return entries->values.length / entries->length * column->length;
    for (size_t i = 0; i < entries->length; i++)
        longest = MAX(longest, vector_bytes_at(entries, i).length);
    return (longest + sizeof(uint32_t)) * column->length;
}

/* Adds the rows in `picked`, and says what all that has been read will take when flat. */
static varve_status read_piece(struct cursor *cursor, size_t *bytes, varve_error *err)
{
    *bytes = 0;
    for (size_t slot = 0; slot < cursor->column_count; slot++) {
        struct vector *column = &cursor->columns[slot];

        if (!varies_at(cursor, slot, READ_WITH_WINDOW))
            continue;
        TRY(file_column_read(&cursor->readers[slot], cursor->picked.items, cursor->picked.count,
                             column, err));
        *bytes += flat_bytes(column);
    }
    return VARVE_OK;
}

/* Leaves the window `count` rows, and the others, from `row` on, to the next. */
static varve_status cut_window(struct cursor *cursor, size_t count, uint64_t row, bool has_times,
                               varve_error *err)
{
    cursor->next_row = row;
    cursor->next_range = ranges_find(&cursor->rows, row);
    cursor->fitting_rows = 2 * count;
    cursor->picks.count = 0;
    TRY(ranges_add(&cursor->picks, 0, count, err));
    if (has_times)
        keep_picked_times(cursor);
    return keep_picks(cursor, err);
}

static void spare_varying_pages(struct cursor *cursor)
{
    const struct slot *slots = cursor->reading->scan->slots;
    size_t held = 0;

    for (size_t slot = 0; slot < cursor->column_count; slot++) {
        if (slots[slot].varies && cursor->readers[slot].parquet)
            held += parquet_column_held_bytes(cursor->readers[slot].parquet);
    }
    cursor->frugal = held > cursor->reading->page_bytes;
    for (size_t slot = 0; slot < cursor->column_count; slot++) {
        if (slots[slot].varies)
            spare_pages(cursor, slot);
    }
}

static varve_status read_varying(struct cursor *cursor, bool has_times, varve_error *err)
{
    const size_t piece_bytes = cursor->reading->window_bytes / 2;
    uint64_t row = cursor->window_ranges.items->start;
    struct row_weight unread;
    size_t count = 0;

    TRY(weigh_unread(cursor, &unread, err));
    for (size_t slot = 0; slot < cursor->column_count; slot++) {
        if (varies_at(cursor, slot, READ_WITH_WINDOW))
            TRY(ready_slot(cursor, slot, err));
    }
    for (size_t bytes = 0;
         row < unread.end_row && bytes + count * unread.row_bytes <= piece_bytes * 3 / 4;) {
        struct row_weight weight = unread;

        TRY(weigh_slots(cursor, READ_WITH_WINDOW, row, &weight, err));
        TRY(pick_piece(cursor, &row, weight.end_row,
                       weight.row_bytes ? 1 + piece_bytes / weight.row_bytes : SIZE_MAX, err));
        TRY(read_piece(cursor, &bytes, err));
        count += ranges_rows(&cursor->picked);
    }
    spare_varying_pages(cursor);
    if (count < cursor->series.length)
        return cut_window(cursor, count, row, has_times, err);
    return VARVE_OK;
}

static varve_status read_window(struct cursor *cursor, varve_error *err)
{
    const struct scan *scan = cursor->reading->scan;
    const enum slot_timing *timings = cursor->reading->timings;
    const bool trims = cursor_trims(cursor);
    const bool has_times = scan->ordered && (trims || timings[SLOT_TIME] == READ_WITH_WINDOW);

    TRY(choose_window(cursor, err));
    cursor->fitting_rows = MIN(cursor->fitting_rows, SIZE_MAX / 2) * 2;
    if (cursor->series.length == 0)
        return VARVE_OK;

    if (has_times)
        TRY(read_slot(cursor, SLOT_TIME, &cursor->window_ranges, err));
    const size_t chosen = cursor->series.length;
    if (has_times && trims)
        TRY(trim_window(cursor, err));

    const size_t trimmed = chosen - cursor->series.length;
    if (cursor->series.length)
        TRY(read_varying(cursor, has_times, err));
    if (trims || cursor->reading->decodes)
        scan->stats->rows_decoded += cursor->series.length + trimmed;
    for (size_t slot = has_times; slot < scan->slot_count && cursor->series.length; slot++) {
        if (timings[slot] == READ_WITH_WINDOW && !scan->slots[slot].varies)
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
    cursor->has_survivors = true;
    TRY(ranges_pick(&cursor->window_ranges, &cursor->picks, &cursor->picked, err));
    for (size_t slot = 0; slot < cursor->column_count; slot++) {
        if (cursor->reading->timings[slot] == READ_AFTER_MERGE)
            TRY(read_slot(cursor, slot, &cursor->picked, err));
    }
    return VARVE_OK;
}
