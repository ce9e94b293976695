/* Reading one part: its cursors are merged, the spans gathered, and the rows filtered. */
#include "column/bitmap.h"
#include "scan/aggregate/tally.h"
#include "scan/plan/prefetch.h"
#include "scan/read/merge.h"

enum {
    WINDOW_ROWS = 32 * 1024,
    MERGED_WINDOW_ROWS = 4096, /* Many windows are kept small, to fit the processor's cache. */
    MIN_WINDOW_ROWS = 32,
    PAGE_BYTES_GUESS = 256 * 1024,
    COLUMN_READER_BYTES = 1024,

    /* Taking a range of rows by itself costs as much as decoding or copying so many rows. */
    RANGE_COST_ROWS = 96,
};

struct scan_reader {
    struct part_reader base;
    struct scan *scan;
    struct reading reading;
    struct parquet_scratch scratch;
    struct cursor *cursors;
    size_t cursor_count;
    size_t cursor_capacity;
    struct merge merge;
    bool is_tallied; /* The batch's series are all that is left of the part. */
    const struct vector **sources;
    size_t source_capacity;

    /* The rows in hand: a vector for each slot, then one for each column of the series key. */
    struct vector *columns;
    struct vector **keys;
    bool filter_needs_keys;
    bool output_needs_keys;
    struct scan_batch batch;

    struct buf mask;
    struct buf rows;
    struct ranges picks;
    struct vector *spares; /* One for each slot, then one for the series. */
};

static void finish_part(struct scan_reader *reader)
{
    for (size_t i = 0; i < reader->cursor_capacity; i++)
        cursor_close(&reader->cursors[i]);
    reader->cursor_count = 0;
    reader->is_tallied = false;
    part_close(&reader->reading.part);
}

static void free_reader(struct part_reader *base)
{
    struct scan_reader *reader = (struct scan_reader *)base;
    const struct scan *scan = reader->scan;

    finish_part(reader);
    for (size_t i = 0; i < reader->cursor_capacity; i++)
        cursor_reset(&reader->cursors[i]);
    for (size_t i = 0; reader->columns && i < scan->slot_count + scan->key_count; i++)
        vector_reset(&reader->columns[i]);
    for (size_t i = 0; reader->spares && i <= scan->slot_count; i++)
        vector_reset(&reader->spares[i]);
    parquet_scratch_reset(&reader->scratch);
    merge_reset(&reader->merge);
    scan_batch_reset(&reader->batch);
    ranges_reset(&reader->picks);
    buf_reset(&reader->rows);
    buf_reset(&reader->mask);
    mem_free(reader->spares);
    mem_free(reader->keys);
    mem_free(reader->columns);
    mem_free(reader->sources);
    mem_free(reader->cursors);
    mem_free(reader->reading.timings);
    mem_free(reader);
}

/* Starting a part. */

/* Without a merge, the filter comes before the slots that it does not name. Values of varying size
 * cannot wait, since they decide how many rows a window has. */
static bool waits_for_filter(const struct scan_reader *reader, size_t index)
{
    const struct scan *scan = reader->scan;

    return !reader->reading.merging && !predicate_is_true(&scan->row_filter) &&
           !scan->slots[index].filtered && !scan->slots[index].varies &&
           !(index == SLOT_TIME && scan->ordered && cursor_trims(reader->cursors));
}

static void choose_timings(struct scan_reader *reader)
{
    const struct scan *scan = reader->scan;
    const bool keys_first = reader->reading.merging && !scan->request.on_copies &&
                            (scan->rule == DEDUP_LAST || scan->rule == DEDUP_FIRST) &&
                            scan->view->contract.read_dedup_strategy == DEDUP_STRATEGY_KEYS_FIRST;

    reader->reading.decodes = false;
    for (size_t i = 0; i < scan->slot_count; i++) {
        const bool orders_rows =
            i <= scan->extra_count ||
            (i == scan->ingest_slot && reader->reading.part.group->needs_ingest_time);
        enum slot_timing timing = READ_NEVER;
        if (reader->reading.merging && orders_rows)
            timing = READ_WITH_WINDOW;
        else if (scan->slots[i].wanted)
            timing =
                keys_first || waits_for_filter(reader, i) ? READ_AFTER_MERGE : READ_WITH_WINDOW;
        reader->reading.timings[i] = timing;
        reader->reading.decodes |= timing != READ_NEVER;
    }
}

static varve_status open_cursors(struct scan_reader *reader, varve_error *err)
{
    const struct group *group = reader->reading.part.group;

    for (size_t i = 0; i < group->file_count; i++) {
        if (group->files[i].rows.count == 0)
            continue;
        TRY(MEM_GROW(reader->cursors, reader->cursor_capacity, reader->cursor_count + 1, err));
        struct cursor *cursor = &reader->cursors[reader->cursor_count];
        TRY(cursor_open(cursor, &reader->reading, &group->files[i], err));
        if (cursor->series.length || cursor_has_more(cursor))
            reader->cursor_count++;
        else
            cursor_close(cursor);
    }
    return VARVE_OK;
}

/* Rows are held in the windows, and again as they are gathered and while they wait to be taken. A
 * lone file gains nothing by letting go of its pages. */
static void share_bytes(struct scan_reader *reader)
{
    const struct runtime *runtime = reader->scan->view->runtime;
    const bool is_alone =
        reader->scan->read.is_serial && reader->reading.part.group->parts_used == 1;
    const size_t memory = is_alone ? runtime->memory_limit / 4 : part_memory(runtime);
    const size_t share = memory / reader->cursor_count;

    reader->reading.step_rows = MIN(1 + memory / 16 / reader->scan->row_bytes, WINDOW_ROWS);
    reader->reading.window_bytes = share / 4;
    reader->reading.page_bytes = reader->cursor_count > 1 ? share : SIZE_MAX;
}

static varve_status start_part(struct scan_reader *reader, varve_error *err)
{
    const struct scan *scan = reader->scan;
    struct reading *reading = &reader->reading;

    if (!reading->part.empty)
        TRY(open_cursors(reader, err));
    if (reader->cursor_count == 0)
        return VARVE_OK;

    const size_t useful =
        MIN(MAX(4 * WINDOW_ROWS / reader->cursor_count, MERGED_WINDOW_ROWS), WINDOW_ROWS);
    const size_t share = part_memory(scan->view->runtime) / 2 / reader->cursor_count;
    const size_t for_rows = share - MIN(scan->slot_count * COLUMN_READER_BYTES, share / 2);
    reading->window_rows = MIN(MAX(for_rows / scan->row_bytes, MIN_WINDOW_ROWS), useful);
    if (scan->request.expected_rows && predicate_is_true(&scan->row_filter))
        reading->window_rows =
            MIN(reading->window_rows, MAX(scan->request.expected_rows, MERGED_WINDOW_ROWS));
    if (reading->part.most_rows)
        reading->window_rows = MIN(reading->window_rows, reading->part.most_rows);
    reading->frugal = reader->cursor_count > 1 && share / PAGE_BYTES_GUESS < scan->slot_count / 4;
    share_bytes(reader);
    reader->reading.merging = reader->cursor_count > 1 || reader->cursors[0].resorted;
    choose_timings(reader);
    if (!reading->decodes && !scan->needs_series && predicate_is_true(&scan->filter))
        reading->window_rows = MAX(reading->window_rows, scan_part_rows(scan));
    TRY(prefetch_part(reader->cursors, reader->cursor_count, err));
    if (!reader->reading.merging)
        return VARVE_OK;

    TRY(series_ready(&reader->batch.series, err));
    TRY(tally_part(reader->cursors, reader->cursor_count, &reader->batch.series,
                   &reader->is_tallied, err));
    if (reader->is_tallied)
        return VARVE_OK;
    TRY(MEM_GROW(reader->sources, reader->source_capacity, reader->cursor_count + 1, err));
    return merge_start(&reader->merge, reading, reader->cursors, reader->cursor_count, err);
}

static varve_status start_reader(struct part_reader *base, size_t part, varve_error *err)
{
    struct scan_reader *reader = (struct scan_reader *)base;

    finish_part(reader);
    varve_status rc = part_open(reader->scan, part, &reader->reading.part, err);
    if (rc == VARVE_OK)
        rc = start_part(reader, err);
    if (rc != VARVE_OK)
        finish_part(reader);
    return file_explain_failure(rc, err);
}

varve_status scan_reader_start_lent(struct part_reader *base, const struct part *part,
                                    varve_error *err)
{
    struct scan_reader *reader = (struct scan_reader *)base;

    finish_part(reader);
    reader->reading.part = *part;
    const varve_status rc = start_part(reader, err);
    if (rc != VARVE_OK)
        finish_part(reader);
    return file_explain_failure(rc, err);
}

/* Getting the next rows in hand. */

static varve_status take_window(struct scan_reader *reader, varve_error *err)
{
    struct cursor *cursor = &reader->cursors[0];

    TRY(cursor_advance(cursor, err));
    vector_swap(&reader->batch.series, &cursor->series);
    for (size_t i = 0; i < reader->scan->slot_count; i++)
        vector_swap(&reader->columns[i], &cursor->columns[i]);
    return VARVE_OK;
}

static varve_status gather_slots(struct scan_reader *reader, enum slot_timing timing,
                                 varve_error *err)
{
    const struct scan *scan = reader->scan;
    const struct merge *merge = &reader->merge;

    for (size_t i = 0; i < scan->slot_count; i++) {
        if (!scan->slots[i].wanted || reader->reading.timings[i] != timing)
            continue;
        for (size_t source = 0; source < reader->cursor_count; source++) {
            /* A cursor that has given no rows yet may not have made its vector. */
            const struct vector *column = &reader->cursors[source].columns[i];
            reader->sources[source] = column->type ? column : &merge->patches[i];
        }
        reader->sources[reader->cursor_count] = &merge->patches[i];
        TRY(vector_ready(&reader->columns[i], &scan->slots[i].field->type, VECTOR_FLAT, err));
        TRY(vector_append_spans(&reader->columns[i], reader->sources, merge->spans,
                                merge->span_count, merge->rows, err));
    }
    return VARVE_OK;
}

/* Reads the late slots for just the merged rows, and points the spans at what was read. */
static varve_status read_survivors(struct scan_reader *reader, varve_error *err)
{
    const size_t count = reader->cursor_count;

    TRY(buf_resize(&reader->rows, count * sizeof(uint32_t), err));
    uint32_t *rows_picked = memset(reader->rows.data, 0, reader->rows.length);
    for (size_t i = 0; i < count; i++)
        reader->cursors[i].picks.count = 0;

    for (size_t i = 0; i < reader->merge.span_count; i++) {
        struct span *span = &reader->merge.spans[i];
        if (reader->cursors[span->source].resorted)
            continue;
        TRY(ranges_add(&reader->cursors[span->source].picks, span->start, span->count, err));
        span->start = rows_picked[span->source];
        rows_picked[span->source] += span->count;
    }
    for (size_t i = 0; i < count; i++) {
        if (rows_picked[i])
            TRY(cursor_read_late(&reader->cursors[i], err));
    }
    return VARVE_OK;
}

static varve_status merge_windows(struct scan_reader *reader, varve_error *err)
{
    TRY(series_ready(&reader->batch.series, err));
    TRY(merge_step(&reader->merge, &reader->batch.series, err));
    if (reader->merge.rows == 0)
        return VARVE_OK;

    TRY(gather_slots(reader, READ_WITH_WINDOW, err));
    for (size_t i = 0; i < reader->scan->slot_count; i++) {
        if (reader->reading.timings[i] == READ_AFTER_MERGE) {
            TRY(read_survivors(reader, err));
            return gather_slots(reader, READ_AFTER_MERGE, err);
        }
    }
    return VARVE_OK;
}

/* Filtering the rows in hand, and giving them out. */

static varve_status decode_keys(struct scan_reader *reader, varve_error *err)
{
    const struct scan *scan = reader->scan;

    for (size_t i = 0; i < scan->key_count; i++)
        TRY(vector_ready(reader->keys[i], &scan->view->sort_columns[i]->type, VECTOR_RUNS, err));
    return series_decode(&reader->batch.series, reader->keys, scan->key_count, err);
}

static struct vector *column_in_hand(const struct scan_reader *reader, const struct field *field)
{
    const size_t key = scan_find_key(reader->scan, field);

    return key == SLOT_NONE ? &reader->columns[scan_find_slot(reader->scan, field)]
                            : reader->keys[key];
}

static const struct vector *filter_column(const void *reader, const struct field *field)
{
    return column_in_hand(reader, field);
}

static bool is_unread(const struct scan_reader *reader, size_t slot)
{
    return !reader->reading.merging && reader->reading.timings[slot] == READ_AFTER_MERGE;
}

/* Reads the slots that waited for the filter, for the rows in `picks`. */
static varve_status read_unread(struct scan_reader *reader, varve_error *err)
{
    struct cursor *cursor = &reader->cursors[0];

    if (reader->reading.merging)
        return VARVE_OK;
    cursor->picks.count = 0;
    TRY(ranges_add_all(&cursor->picks, &reader->picks, err));
    TRY(cursor_read_late(cursor, err));
    for (size_t i = 0; i < reader->scan->slot_count; i++) {
        if (is_unread(reader, i))
            vector_swap(&reader->columns[i], &cursor->columns[i]);
    }
    return VARVE_OK;
}

static size_t count_passed(const uint8_t *mask, size_t count)
{
    uint32_t passed = 0;

    for (size_t i = 0; i < count; i++)
        passed += mask[i];
    return passed;
}

static size_t count_ranges(const uint8_t *mask, size_t count)
{
    uint32_t ranges = mask[0];

    for (size_t i = 1; i < count; i++)
        ranges += mask[i] > mask[i - 1];
    return ranges;
}

/* Which rows of a series are kept does not matter here, only how many. */
static varve_status keep_series(struct scan_reader *reader, varve_error *err)
{
    struct vector *series = &reader->batch.series;
    struct vector *kept = &reader->spares[reader->scan->slot_count];

    reader->picks.count = 0;
    for (size_t i = 0; i < series_count(series); i++) {
        const size_t start = series_start(series, i);
        const size_t passed =
            count_passed(reader->mask.data + start, series_end(series, i) - start);

        if (passed)
            TRY(ranges_add(&reader->picks, start, passed, err));
    }
    TRY(series_ready(kept, err));
    TRY(series_append_picks(kept, series, &reader->picks, err));
    vector_swap(kept, series);
    return VARVE_OK;
}

/* The rows to keep, as `spans` if it is not NULL and otherwise one by one. */
struct selection {
    const struct span *spans;
    size_t span_count;
    const uint32_t *rows;
    size_t row_count;
};

static varve_status select_ranges(struct scan_reader *reader, struct selection *out,
                                  varve_error *err)
{
    const struct ranges *picks = &reader->picks;

    TRY(buf_resize(&reader->rows, picks->count * sizeof(struct span), err));
    struct span *spans = (struct span *)reader->rows.data;
    for (size_t i = 0; i < picks->count; i++)
        spans[i] =
            (struct span){0, (uint32_t)picks->items[i].start, (uint32_t)picks->items[i].count};
    *out = (struct selection){spans, picks->count, .row_count = reader->batch.series.length};
    return VARVE_OK;
}

static varve_status select_rows(struct scan_reader *reader, struct selection *out, varve_error *err)
{
    const size_t count = reader->mask.length;

    TRY(buf_resize(&reader->rows, count * sizeof(uint32_t), err));
    uint32_t *rows = (uint32_t *)reader->rows.data;
    *out = (struct selection){.rows = rows,
                              .row_count = mask_list_rows(reader->mask.data, count, rows)};
    return VARVE_OK;
}

static varve_status append_selected(struct vector *to, const struct vector *from,
                                    const struct selection *selection, varve_error *err)
{
    if (selection->spans)
        return vector_append_spans(to, &from, selection->spans, selection->span_count,
                                   selection->row_count, err);
    return vector_append_rows(to, from, selection->rows, selection->row_count, err);
}

/* A dictionary keeps its entries, and only its indexes are narrowed. */
static varve_status keep_selected(struct vector *column, struct vector *spare,
                                  const struct selection *selection, varve_error *err)
{
    if (column->layout != VECTOR_DICTIONARY) {
        TRY(vector_ready(spare, column->type, column->layout, err));
        TRY(append_selected(spare, column, selection, err));
        vector_swap(spare, column);
        return VARVE_OK;
    }

    const struct vector indexes = {type_primitive(TYPE_INT), .length = column->length,
                                   .values = column->values};
    TRY(vector_ready(spare, indexes.type, VECTOR_FLAT, err));
    TRY(append_selected(spare, &indexes, selection, err));
    column->length = spare->length;
    column->values = spare->values;
    spare->values = indexes.values;
    return VARVE_OK;
}

static varve_status filter_rows(struct scan_reader *reader, varve_error *err)
{
    const struct scan *scan = reader->scan;
    const size_t count = reader->batch.series.length;
    const struct predicate_input input = {filter_column, reader, {0, count}};
    struct selection selection;

    if (predicate_is_true(&scan->row_filter))
        return VARVE_OK;
    if (reader->filter_needs_keys)
        TRY(decode_keys(reader, err));
    TRY(buf_resize(&reader->mask, count, err));
    TRY(predicate_test(&scan->row_filter, &input, reader->mask.data, err));
    TRY(keep_series(reader, err));
    if (reader->batch.series.length == 0)
        return VARVE_OK;

    const bool is_scattered = count_ranges(reader->mask.data, count) > 1 + count / RANGE_COST_ROWS;
    reader->picks.count = 0;
    TRY(is_scattered ? ranges_add(&reader->picks, 0, count, err)
                     : ranges_add_mask(&reader->picks, 0, reader->mask.data, count, err));
    TRY(read_unread(reader, err));
    if (reader->batch.series.length == count)
        return VARVE_OK;

    TRY(is_scattered ? select_rows(reader, &selection, err)
                     : select_ranges(reader, &selection, err));
    for (size_t i = 0; i < scan->slot_count; i++) {
        if (scan->slots[i].wanted && (is_scattered || !is_unread(reader, i)))
            TRY(keep_selected(&reader->columns[i], &reader->spares[i], &selection, err));
    }
    return VARVE_OK;
}

/* Swapping, not moving, hands the buffers of the last batch back for reuse. */
static varve_status fill_batch(struct scan_reader *reader, varve_error *err)
{
    const struct type *output = reader->scan->request.columns;
    struct vector *rows = &reader->batch.rows;

    if (reader->output_needs_keys)
        TRY(decode_keys(reader, err));
    if (!rows->type)
        TRY(vector_init(rows, output, VECTOR_FLAT, err));
    for (size_t i = 0; i < output->field_count; i++) {
        vector_swap(&rows->children[i], column_in_hand(reader, &output->fields[i]));
        if (rows->children[i].layout == VECTOR_DICTIONARY &&
            !reader->scan->request.dictionary_entries)
            TRY(vector_flatten(&rows->children[i], err));
    }
    rows->length = reader->batch.series.length;
    return VARVE_OK;
}

static varve_status next_batch(struct scan_reader *reader, struct scan_batch **batch,
                               varve_error *err)
{
    if (reader->is_tallied && reader->cursor_count) {
        reader->cursor_count = 0;
        TRY(fill_batch(reader, err));
        *batch = &reader->batch;
    }
    while (reader->cursor_count) {
        TRY(reader->reading.merging ? merge_windows(reader, err) : take_window(reader, err));
        if (reader->batch.series.length == 0)
            break;
        TRY(filter_rows(reader, err));
        if (reader->batch.series.length) {
            TRY(fill_batch(reader, err));
            *batch = &reader->batch;
            break;
        }
    }
    return VARVE_OK;
}

static varve_status read_next(struct part_reader *base, struct scan_batch **batch, varve_error *err)
{
    struct scan_reader *reader = (struct scan_reader *)base;

    *batch = NULL;
    const varve_status rc = next_batch(reader, batch, err);
    if (!*batch)
        finish_part(reader);
    return file_explain_failure(rc, err);
}

static bool is_not_key(void *scan, const struct field *field)
{
    return scan_find_key(scan, field) == SLOT_NONE;
}

varve_status scan_reader_new(struct parted_read *read, struct part_reader **out, varve_error *err)
{
    struct scan *scan = (struct scan *)read;
    const struct type *output = scan->request.columns;
    varve_status rc = VARVE_OK;
    struct scan_reader *reader;

    *out = NULL;
    TRY(MEM_NEW(reader, 1, err));
    reader->base = (struct part_reader){start_reader, read_next, free_reader};
    reader->scan = scan;
    reader->reading.scan = scan;
    reader->reading.scratch = &reader->scratch;
    TRY_DONE(MEM_NEW(reader->reading.timings, scan->slot_count, err));
    TRY_DONE(MEM_NEW(reader->columns, scan->slot_count + scan->key_count, err));
    TRY_DONE(MEM_NEW(reader->spares, scan->slot_count + 1, err));
    TRY_DONE(MEM_NEW(reader->keys, scan->key_count, err));
    for (size_t i = 0; i < scan->key_count; i++)
        reader->keys[i] = &reader->columns[scan->slot_count + i];
    reader->filter_needs_keys = !predicate_visit_fields(&scan->row_filter, is_not_key, scan);
    for (size_t i = 0; i < output->field_count; i++)
        reader->output_needs_keys |= !is_not_key(scan, &output->fields[i]);
    *out = &reader->base;
done:
    if (rc != VARVE_OK)
        free_reader(&reader->base);
    return rc;
}
