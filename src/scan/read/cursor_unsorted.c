/* Files that Varve did not write are not trusted to be sorted. Each part reads such a file in
 * slices, keeps the rows that fall between its cuts, and sorts them in memory. That bounds memory
 * by the part. Where statistics show that every part would read much of the file, the first deals
 * out its rows to all parts through a temporary file. Without one, each does read it again. */
#include "scan/read/cursor.h"

#include "column/key.h"
#include "scan/plan/prune.h"
#include "scan/read/deletes.h"
#include "scan/read/spill.h"

/* Reading this many times a part's rows costs about as much as spilling them. */
#define MOST_REREADS 4

struct loader {
    struct cursor *cursor;
    const struct scan *scan;
    struct arena arena;
    struct part part; /* Without its cuts while rows are dealt out. */

    /* Passes at least the part's rows, and can be tested on statistics and dictionaries. */
    struct predicate coarse;

    /* Each has an entry for each column of the series key, and one more for time. */
    struct file_column *readers;
    struct vector *slice;
    struct vector *narrowed;

    struct buf mask;
    struct buf rows;
    struct vector slice_keys;
    struct vector scratch;
    struct vector keys;   /* Of the rows kept so far; their slots gather in the cursor's window. */
    struct vector **kept; /* Those slots, then the keys. */
};

/* The value of the first sort column at a cut. */
static varve_status leading_value(struct loader *loader, const struct cut *cut, struct value **out,
                                  varve_error *err)
{
    const struct scan *scan = loader->scan;
    struct vector **columns;

    TRY(ARENA_NEW(&loader->arena, *out, 1, err));
    (*out)->integer = cut->time;
    if (scan->key_count == 0)
        return VARVE_OK;

    TRY(ARENA_NEW(&loader->arena, columns, scan->key_count, err));
    for (size_t i = 0; i < scan->key_count; i++) {
        columns[i] = &loader->narrowed[i];
        TRY(vector_ready(columns[i], &scan->view->sort_columns[i]->type, VECTOR_FLAT, err));
    }
    TRY(key_decode(cut->key, columns, scan->key_count, 1, err));
    **out = vector_get(columns[0], 0);
    return value_keep(&loader->arena, columns[0]->type, *out, err);
}

static varve_status build_coarse_filter(struct loader *loader, varve_error *err)
{
    const struct part *part = &loader->part;
    const struct field *leading = loader->scan->view->sort_columns[0];
    struct predicate terms[3] = {loader->scan->key_filter};
    struct value *value;

    if (part->from) {
        TRY(leading_value(loader, part->from, &value, err));
        if (!value->is_null)
            terms[1] = predicate_leaf(PREDICATE_GREATER_EQUAL, leading, value, 1);
    }
    if (part->to) {
        struct predicate *either;
        TRY(leading_value(loader, part->to, &value, err));
        TRY(ARENA_NEW(&loader->arena, either, 2, err));
        either[0] = predicate_leaf(PREDICATE_LESS_EQUAL, leading, value, 1);
        either[1] = predicate_leaf(PREDICATE_IS_NULL, leading, NULL, 0);
        terms[2] = (struct predicate){.op = PREDICATE_OR, .children = either, .child_count = 2};
    }
    return predicate_conjoin(&loader->arena, terms, COUNT_OF(terms), &loader->coarse, err);
}

static const struct vector *slice_column(const void *context, const struct field *field)
{
    const struct loader *loader = context;

    return &loader->slice[view_find_sort_column(loader->scan->view, field)];
}

/* Reads the keys and times of a slice, and lists the rows that pass the coarse and time filters. */
static varve_status find_candidates(struct loader *loader, struct row_range range, size_t *count,
                                    varve_error *err)
{
    const struct scan *scan = loader->scan;

    for (size_t i = 0; i <= scan->key_count; i++) {
        const struct type *type = &scan->view->sort_columns[i]->type;
        TRY(vector_ready(&loader->slice[i], type,
                         type_is_bytes(type) ? VECTOR_DICTIONARY : VECTOR_FLAT, err));
        TRY(file_column_read(&loader->readers[i], &range, 1, &loader->slice[i], err));
    }
    TRY(cursor_check_times(loader->cursor, &loader->slice[scan->key_count], err));
    scan->stats->rows_decoded += range.count;

    const struct predicate_input input = {slice_column, loader, {0, range.count}};
    TRY(buf_resize(&loader->mask, range.count, err));
    TRY(buf_resize(&loader->rows, range.count * sizeof(uint32_t), err));
    TRY(predicate_test(&loader->coarse, &input, loader->mask.data, err));

    for (size_t row = 0; loader->cursor->file->deleted && row < range.count; row++)
        loader->mask.data[row] &= !row_is_deleted(loader->cursor->file, range.start + row);

    const int64_t *times = VECTOR_DATA(int64_t, &loader->slice[scan->key_count]);
    uint32_t *rows = (uint32_t *)loader->rows.data;
    *count = 0;
    for (uint32_t row = 0; row < range.count; row++) {
        rows[*count] = row;
        *count += loader->mask.data[row] &
                  time_range_covers(scan->time_filter, (struct time_range){times[row], times[row]});
    }
    return VARVE_OK;
}

/* Narrows the candidates to those between the part's cuts, and keeps their keys. */
static varve_status keep_between_cuts(struct loader *loader, const struct vector **key_columns,
                                      size_t *count, varve_error *err)
{
    const struct part *part = &loader->part;
    const size_t key_count = loader->scan->key_count;
    const int64_t *times = VECTOR_DATA(int64_t, &loader->slice[key_count]);
    uint32_t *rows = (uint32_t *)loader->rows.data;
    size_t kept = 0;

    for (size_t i = 0; i < key_count; i++) {
        key_columns[i] = &loader->narrowed[i];
        TRY(vector_ready(&loader->narrowed[i], loader->slice[i].type, VECTOR_FLAT, err));
        TRY(vector_append_rows(&loader->narrowed[i], &loader->slice[i], rows, *count, err));
    }
    TRY(vector_ready(&loader->slice_keys, loader->keys.type, VECTOR_FLAT, err));
    TRY(key_encode(key_columns, key_count, *count, &loader->slice_keys, err));

    for (size_t i = 0; i < *count; i++) {
        const struct cut place = {vector_bytes_at(&loader->slice_keys, i), times[rows[i]]};
        if ((part->from && cut_compare(place, *part->from) < 0) ||
            (part->to && cut_compare(place, *part->to) >= 0))
            continue;
        TRY(vector_append_value(&loader->keys, &(struct value){.bytes = place.key}, 1, err));
        rows[kept++] = rows[i];
    }
    *count = kept;
    return VARVE_OK;
}

static varve_status load_slice(struct loader *loader, const struct vector **key_columns,
                               struct row_range range, varve_error *err)
{
    struct cursor *cursor = loader->cursor;
    size_t count;

    TRY(find_candidates(loader, range, &count, err));
    if (count)
        TRY(keep_between_cuts(loader, key_columns, &count, err));
    for (size_t slot = 0; slot < cursor->column_count && count; slot++) {
        const struct vector *from = &loader->slice[loader->scan->key_count];
        if (slot != SLOT_TIME) {
            struct file_column *reader;
            from = &loader->scratch;
            TRY(cursor_reader(cursor, slot, &reader, err));
            TRY(vector_ready(&loader->scratch, &reader->field->type, VECTOR_FLAT, err));
            TRY(file_column_read(reader, &range, 1, &loader->scratch, err));
        }
        TRY(vector_append_rows(&cursor->columns[slot], from, (const uint32_t *)loader->rows.data,
                               count, err));
    }
    return VARVE_OK;
}

static void close_readers(struct loader *loader)
{
    for (size_t i = 0; loader->readers && i <= loader->scan->key_count; i++)
        file_column_close(&loader->readers[i]);
    for (size_t i = 0; i < loader->cursor->column_count; i++)
        file_column_close(&loader->cursor->readers[i]);
}

static varve_status reopen_readers(struct loader *loader, varve_error *err)
{
    const struct scan *scan = loader->scan;

    close_readers(loader);
    for (size_t i = 0; i <= scan->key_count; i++)
        TRY(file_column_open(scan, loader->cursor->file, scan->view->sort_columns[i],
                             &loader->readers[i], err));
    return VARVE_OK;
}

static varve_status clear_kept(struct loader *loader, varve_error *err)
{
    const struct scan *scan = loader->scan;

    for (size_t i = 0; i < scan->slot_count; i++)
        TRY(vector_ready(loader->kept[i], &scan->slots[i].field->type, VECTOR_FLAT, err));
    return vector_ready(&loader->keys, type_primitive(TYPE_BINARY), VECTOR_FLAT, err);
}

static uint32_t part_of(const struct group *group, struct cut place)
{
    size_t first = 0;

    for (size_t end = group->parts_used - 1; first < end;) {
        const size_t middle = first + (end - first) / 2;
        if (cut_compare(group->cuts[middle], place) <= 0)
            first = middle + 1;
        else
            end = middle;
    }
    return (uint32_t)first;
}

/* Moves the rows kept so far to the piles of their parts, keeping their order. */
static varve_status deal_kept(struct loader *loader, struct spill *spill, varve_error *err)
{
    const struct group *group = loader->part.group;
    const int64_t *times = VECTOR_DATA(int64_t, loader->kept[SLOT_TIME]);
    const size_t count = loader->keys.length;

    TRY(buf_resize(&loader->rows, (2 * count + group->parts_used + 1) * sizeof(uint32_t), err));
    uint32_t *parts = (uint32_t *)loader->rows.data;
    uint32_t *order = parts + count;
    uint32_t *next = memset(order + count, 0, (group->parts_used + 1) * sizeof *next);

    for (size_t row = 0; row < count; row++) {
        parts[row] = part_of(group, (struct cut){vector_bytes_at(&loader->keys, row), times[row]});
        next[parts[row] + 1]++;
    }
    for (size_t part = 1; part < group->parts_used; part++)
        next[part] += next[part - 1];
    for (uint32_t row = 0; row < count; row++)
        order[next[parts[row]]++] = row;
    for (size_t part = 0, start = 0; part < group->parts_used; start = next[part++]) {
        if (next[part] > start)
            TRY(spill_add(spill, part, loader->kept, loader->scan->slot_count + 1, order + start,
                          next[part] - start, err));
    }
    return clear_kept(loader, err);
}

/* Finds the pages that may have rows between the loader's cuts. */
static varve_status pick_pages(struct loader *loader, varve_error *err)
{
    struct cursor *cursor = loader->cursor;

    TRY(build_coarse_filter(loader, err));
    cursor->picks.count = 0;
    TRY(ranges_add_all(&cursor->picks, &cursor->file->rows, err));
    return prune_pages(loader->scan, cursor->file, &loader->coarse, &cursor->picks, err);
}

/* With a `spill`, no rows stay kept. */
static varve_status load_picks(struct loader *loader, struct spill *spill, varve_error *err)
{
    const struct ranges *picks = &loader->cursor->picks;
    const uint64_t slice_rows = scan_part_rows(loader->scan) / 4;
    const struct vector **key_columns;

    TRY(ARENA_NEW(&loader->arena, key_columns, loader->scan->key_count, err));
    TRY(clear_kept(loader, err));
    for (size_t i = 0; i < picks->count; i++) {
        const uint64_t end = range_end(picks->items[i]);
        for (uint64_t row = picks->items[i].start; row < end; row += slice_rows) {
            TRY(load_slice(loader, key_columns, (struct row_range){row, MIN(slice_rows, end - row)},
                           err));
            if (spill)
                TRY(deal_kept(loader, spill, err));
        }
    }
    return VARVE_OK;
}

/* After VARVE_IO the rows are read directly, which reports it if it was the data file's. */
static varve_status deal_file(struct loader *loader, struct scan_file *file, varve_error *err)
{
    struct spill *spill = NULL;
    varve_status rc;

    loader->part.from = loader->part.to = NULL;
    TRY_DONE(spill_new(loader->part.group->parts_used, &spill, err));
    TRY_DONE(pick_pages(loader, err));
    TRY_DONE(load_picks(loader, spill, err));
    file->spill = spill;
    spill = NULL;
done:
    spill_free(spill);
    loader->part = loader->cursor->reading->part;
    return rc == VARVE_IO ? reopen_readers(loader, err) : rc;
}

static varve_status load_rows(struct loader *loader, varve_error *err)
{
    struct group *group = loader->part.group;
    struct scan_file *file = &group->files[loader->cursor->file - group->files];
    varve_status rc = VARVE_OK;

    TRY(reopen_readers(loader, err));
    TRY(pick_pages(loader, err));
    if (!group->cuts ||
        ranges_rows(&loader->cursor->picks) <= MOST_REREADS * scan_part_rows(loader->scan))
        return load_picks(loader, NULL, err);

    pthread_mutex_lock(&group->lock);
    if (!file->spill_was_tried)
        rc = deal_file(loader, file, err);
    file->spill_was_tried = true;
    pthread_mutex_unlock(&group->lock);
    TRY(rc);
    if (!file->spill) {
        TRY(pick_pages(loader, err));
        return load_picks(loader, NULL, err);
    }
    TRY(clear_kept(loader, err));
    return spill_read(file->spill, loader->part.index, loader->kept, loader->scan->slot_count + 1,
                      err);
}

/* The sort is stable, so copies of a row stay in the order of the file. */
static varve_status sort_rows(struct loader *loader, varve_error *err)
{
    struct cursor *cursor = loader->cursor;
    const size_t count = loader->keys.length;
    const size_t sort_count = 2 + loader->scan->extra_count;
    const struct vector **sort_columns;

    TRY(ARENA_NEW(&loader->arena, sort_columns, sort_count, err));
    sort_columns[0] = &loader->keys;
    for (size_t i = 1; i < sort_count; i++)
        sort_columns[i] = &cursor->columns[i - 1];
    TRY(vector_ready(&loader->scratch, loader->keys.type, VECTOR_FLAT, err));
    TRY(key_encode(sort_columns, sort_count, count, &loader->scratch, err));

    TRY(buf_resize(&loader->rows, count * sizeof(uint32_t), err));
    uint32_t *order = (uint32_t *)loader->rows.data;
    TRY(key_sort(&loader->scratch, order, err));

    for (size_t i = 0; i < count; i++)
        TRY(series_append(&cursor->series, vector_bytes_at(&loader->keys, order[i]), 1, err));
    for (size_t i = 0; i < cursor->column_count; i++) {
        TRY(vector_ready(&loader->scratch, cursor->columns[i].type, VECTOR_FLAT, err));
        TRY(vector_append_rows(&loader->scratch, &cursor->columns[i], order, count, err));
        vector_swap(&loader->scratch, &cursor->columns[i]);
    }
    return VARVE_OK;
}

varve_status cursor_load_unsorted(struct cursor *cursor, varve_error *err)
{
    struct loader loader = {
        .cursor = cursor, .scan = cursor->reading->scan, .part = cursor->reading->part};
    const size_t count = loader.scan->key_count + 1;
    varve_status rc = VARVE_OK;

    TRY_DONE(ARENA_NEW(&loader.arena, loader.readers, count, err));
    TRY_DONE(ARENA_NEW(&loader.arena, loader.slice, count, err));
    TRY_DONE(ARENA_NEW(&loader.arena, loader.narrowed, count, err));
    TRY_DONE(ARENA_NEW(&loader.arena, loader.kept, cursor->column_count + 1, err));
    for (size_t i = 0; i < cursor->column_count; i++)
        loader.kept[i] = &cursor->columns[i];
    loader.kept[cursor->column_count] = &loader.keys;
    TRY_DONE(load_rows(&loader, err));
    if (loader.keys.length)
        TRY_DONE(sort_rows(&loader, err));
done:
    for (size_t i = 0; i < count && loader.narrowed; i++) {
        vector_reset(&loader.slice[i]);
        vector_reset(&loader.narrowed[i]);
    }
    close_readers(&loader);
    vector_reset(&loader.keys);
    vector_reset(&loader.scratch);
    vector_reset(&loader.slice_keys);
    buf_reset(&loader.rows);
    buf_reset(&loader.mask);
    arena_reset(&loader.arena);
    return rc;
}
