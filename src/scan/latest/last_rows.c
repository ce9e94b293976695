#include "scan/latest/last_rows.h"

#include "column/key.h"
#include "parquet/encoding/codec.h"
#include "parquet/read/reader.h"
#include "parquet/write/writer.h"

enum {
    OLDER,
    NEWER
};

/* Hashing each key twice costs less than waiting for its slot in a large table. */
#define PREFETCH_ROWS 16

static void destroy_rows(struct cache_item *item)
{
    struct last_rows *rows = (struct last_rows *)item;

    vector_reset(&rows->rows);
    vector_reset(&rows->keys);
    arena_reset(&rows->arena);
    mem_free(rows);
}

void last_rows_release(const struct last_rows *rows)
{
    cache_item_release((struct cache_item *)rows);
}

size_t last_rows_count(const struct last_rows *rows)
{
    return rows ? rows->rows.length : 0;
}

size_t last_rows_memory(const struct last_rows *rows)
{
    return rows ? vector_bytes(&rows->rows) + vector_bytes(&rows->keys) + rows->arena.bytes : 0;
}

/* `field` points into the view's schema. */
static const struct vector *column_of(const struct view *view, const struct last_rows *rows,
                                      const struct field *field)
{
    return &rows->rows.children[field - view->schema->fields];
}

/* Making a set. */

/* Release `*out` even after a failure. */
static varve_status start_rows(const struct view *view, struct last_rows **out, varve_error *err)
{
    TRY(MEM_NEW(*out, 1, err));

    struct last_rows *rows = *out;
    cache_item_init(&rows->item, destroy_rows);
    TRY(type_copy(&rows->arena, view->schema, &rows->schema, err));
    TRY(vector_init(&rows->rows, &rows->schema, VECTOR_FLAT, err));
    return vector_init(&rows->keys, type_primitive(TYPE_BINARY), VECTOR_FLAT, err);
}

static size_t first_slot(const struct last_rows *rows, struct slice key)
{
    return key_hash(key) & (rows->slot_count - 1);
}

static size_t next_slot(const struct last_rows *rows, size_t slot)
{
    return (slot + 1) & (rows->slot_count - 1);
}

static varve_status index_rows(const struct view *view, struct last_rows *rows, varve_error *err)
{
    const struct vector *times = column_of(view, rows, view->time);
    const size_t count = rows->rows.length;
    const struct vector **key_columns;

    TRY(ARENA_NEW(&rows->arena, key_columns, view->key_count, err));
    for (size_t i = 0; i < view->key_count; i++)
        key_columns[i] = column_of(view, rows, view->sort_columns[i]);
    if (count)
        TRY(key_encode(key_columns, view->key_count, count, &rows->keys, err));
    rows->slot_count = (size_t)1 << bit_width(count + count / 2);
    TRY(ARENA_NEW(&rows->arena, rows->slots, rows->slot_count, err));

    int64_t oldest = INT64_MAX;
    for (size_t row = 0; row < count; row++) {
        const struct slice key = vector_bytes_at(&rows->keys, row);
        if (row + PREFETCH_ROWS < count)
            __builtin_prefetch(
                &rows->slots[first_slot(rows, vector_bytes_at(&rows->keys, row + PREFETCH_ROWS))]);
        if (vector_is_null(times, row) ||
            (row && slice_compare(vector_bytes_at(&rows->keys, row - 1), key) >= 0))
            return error_set(err, VARVE_CORRUPT, "last values are out of order or lack a time");

        size_t slot = first_slot(rows, key);
        while (rows->slots[slot])
            slot = next_slot(rows, slot);
        rows->slots[slot] = (uint32_t)row + 1;
        oldest = MIN(oldest, VECTOR_DATA(int64_t, times)[row]);
    }
    rows->oldest_us = count ? view_time_to_us(view, oldest) : INT64_MAX;
    return VARVE_OK;
}

/* Hands `rows` over or releases them, depending on how filling them went. */
static varve_status finish_rows(const struct view *view, struct last_rows *rows, varve_status rc,
                                struct last_rows **out, varve_error *err)
{
    if (rc == VARVE_OK)
        rc = index_rows(view, rows, err);
    if (rc != VARVE_OK)
        last_rows_release(rows);
    *out = rc == VARVE_OK ? rows : NULL;
    return rc;
}

static varve_status append_source(struct vector *to, struct batch_source *source, varve_error *err)
{
    for (;;) {
        struct vector *batch;
        TRY(source->next(source, &batch, err));
        if (!batch)
            return VARVE_OK;
        TRY(vector_append_range(to, batch, 0, batch->length, err));
    }
}

varve_status last_rows_collect(const struct view *view, struct batch_source *source,
                               struct last_rows **out, varve_error *err)
{
    struct last_rows *rows = NULL;
    varve_status rc = start_rows(view, &rows, err);

    if (rc == VARVE_OK)
        rc = append_source(&rows->rows, source, err);
    return finish_rows(view, rows, rc, out, err);
}

/* Parquet. */

varve_status last_rows_encode(const struct view *view, const struct last_rows *rows,
                              struct buf *out, varve_error *err)
{
    const struct parquet_write_options options = {
        .pool = rows->rows.length > PARQUET_DEFAULT_PAGE_ROWS ? view->runtime->pool : NULL,
        .codec = CODEC_ZSTD,
        .level = CODEC_HASTY_LEVEL,
    };
    struct parquet_writer *writer = NULL;
    varve_status rc;

    TRY_DONE(parquet_writer_open_memory(out, &rows->schema, &options, &writer, err));
    TRY_DONE(parquet_writer_write(writer, &rows->rows, NULL, 0, err));
    TRY_DONE(parquet_writer_finish(writer, NULL, err));
done:
    parquet_writer_free(writer);
    return rc;
}

static varve_status read_columns(struct parquet_file *file, struct last_rows *rows,
                                 varve_error *err)
{
    const struct row_range all = {0, parquet_file_rows(file)};

    if (all.count > VECTOR_MAX_LENGTH)
        return error_set(err, VARVE_CORRUPT, "last values have too many rows");
    for (size_t i = 0; all.count && i < rows->schema.field_count; i++) {
        struct parquet_column *column;
        TRY(parquet_column_open(file, &rows->schema.fields[i], &column, err));
        const varve_status rc = parquet_column_read(column, all, &rows->rows.children[i], err);
        parquet_column_close(column);
        TRY(rc);
    }
    rows->rows.length = all.count;
    return VARVE_OK;
}

varve_status last_rows_decode(const struct view *view, const char *name, struct slice parquet,
                              struct last_rows **out, varve_error *err)
{
    struct parquet_file *file = NULL;
    struct last_rows *rows = NULL;
    varve_status rc;

    TRY_DONE(start_rows(view, &rows, err));
    TRY_DONE(parquet_file_open_memory(view->runtime, name, parquet, &file, err));
    TRY_DONE(read_columns(file, rows, err));
done:
    parquet_file_close(file);
    return finish_rows(view, rows, rc, out, err);
}

/* Finding series. */

static struct row_range find_key(const struct last_rows *rows, struct slice key)
{
    for (size_t slot = first_slot(rows, key); rows->slots[slot]; slot = next_slot(rows, slot)) {
        const uint32_t row = rows->slots[slot] - 1;
        if (slice_equal(vector_bytes_at(&rows->keys, row), key))
            return (struct row_range){row, 1};
    }
    return (struct row_range){0};
}

static struct row_range find_prefix(const struct last_rows *rows, struct slice prefix)
{
    const struct vector *keys = &rows->keys;
    size_t first = 0;
    size_t end = keys->length;

    while (first < end) {
        const size_t middle = first + (end - first) / 2;
        if (slice_compare(vector_bytes_at(keys, middle), prefix) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    while (end < keys->length && slice_starts_with(vector_bytes_at(keys, end), prefix))
        end++;
    return (struct row_range){first, end - first};
}

static const struct vector *filtered_column(const void *context, const struct field *field)
{
    const struct last_rows *rows = context;

    return &rows->rows.children[type_find_id(&rows->schema, field->id)];
}

static varve_status add_passing(const struct last_rows *rows, const struct predicate *filter,
                                struct row_range range, struct buf *mask, struct ranges *out,
                                varve_error *err)
{
    const struct predicate_input input = {filtered_column, rows, range};

    if (range.count == 0 || predicate_is_true(filter))
        return ranges_add(out, range.start, range.count, err);
    TRY(buf_resize(mask, range.count, err));
    TRY(predicate_test(filter, &input, mask->data, err));
    return ranges_add_mask(out, range.start, mask->data, range.count, err);
}

varve_status last_rows_match(const struct view *view, const struct last_rows *rows,
                             const struct predicate *filter, const struct named_series *named,
                             struct ranges *out, varve_error *err)
{
    struct buf mask = {0};
    varve_status rc = VARVE_OK;

    if (named->column_count == 0)
        rc = add_passing(rows, filter, (struct row_range){0, rows->rows.length}, &mask, out, err);
    for (size_t i = 0; i < named->count && rc == VARVE_OK; i++) {
        const struct row_range found = named->column_count == view->key_count
                                           ? find_key(rows, named->keys[i])
                                           : find_prefix(rows, named->keys[i]);
        rc = add_passing(rows, filter, found, &mask, out, err);
    }
    buf_reset(&mask);
    return rc;
}

/* Combining two sets. */

static int compare_cells(const struct last_pair *pair, struct last_pick pick,
                         const struct field *field)
{
    struct value cells[2];

    for (size_t side = OLDER; side <= NEWER; side++)
        cells[side] = vector_get(column_of(pair->view, pair->sets[side], field), pick.rows[side]);
    return value_compare(&field->type, &cells[OLDER], &cells[NEWER]);
}

/* Of two rows of one series, keeps what a scan would end the series with. */
static struct last_pick settle(const struct last_pair *pair, struct last_pick pick)
{
    const struct view *view = pair->view;
    const enum dedup_rule rule = view->contract.dedup_rule;
    int order = 0;

    for (size_t i = view->key_count; i < view->sort_count && order == 0; i++)
        order = compare_cells(pair, pick, view->sort_columns[i]);
    if (order == 0 && rule == DEDUP_MERGE)
        return pick;
    if (order == 0 && rule != DEDUP_NONE) {
        const bool older_came_last = view->ingest && compare_cells(pair, pick, view->ingest) > 0;
        order = older_came_last == (rule == DEDUP_LAST) ? 1 : -1;
    }
    pick.rows[order > 0 ? NEWER : OLDER] = LAST_ROW_NONE;
    return pick;
}

/* The rows of some ranges, one by one. */
struct walk {
    const struct ranges *ranges;
    size_t range;
    uint32_t offset;
};

static uint32_t walk_row(const struct walk *walk)
{
    if (walk->range == walk->ranges->count)
        return LAST_ROW_NONE;
    return (uint32_t)walk->ranges->items[walk->range].start + walk->offset;
}

static void walk_on(struct walk *walk)
{
    if (++walk->offset == walk->ranges->items[walk->range].count)
        *walk = (struct walk){walk->ranges, walk->range + 1};
}

static int compare_keys(const struct last_pair *pair, struct last_pick pick)
{
    if (pick.rows[OLDER] == LAST_ROW_NONE || pick.rows[NEWER] == LAST_ROW_NONE)
        return pick.rows[OLDER] == LAST_ROW_NONE ? 1 : -1;
    return slice_compare(vector_bytes_at(&pair->sets[OLDER]->keys, pick.rows[OLDER]),
                         vector_bytes_at(&pair->sets[NEWER]->keys, pick.rows[NEWER]));
}

varve_status last_pair_pick(const struct last_pair *pair, const struct ranges candidates[2],
                            struct buf *picks, varve_error *err)
{
    const size_t most = ranges_rows(&candidates[OLDER]) + ranges_rows(&candidates[NEWER]);
    struct walk older = {&candidates[OLDER]};
    struct walk newer = {&candidates[NEWER]};
    size_t count = 0;

    TRY(buf_resize(picks, most * sizeof(struct last_pick), err));
    while (walk_row(&older) != LAST_ROW_NONE || walk_row(&newer) != LAST_ROW_NONE) {
        struct last_pick pick = {{walk_row(&older), walk_row(&newer)}};
        const int order = compare_keys(pair, pick);
        if (order <= 0)
            walk_on(&older);
        if (order >= 0)
            walk_on(&newer);
        if (order == 0)
            pick = settle(pair, pick);
        else
            pick.rows[order < 0 ? NEWER : OLDER] = LAST_ROW_NONE;
        ((struct last_pick *)picks->data)[count++] = pick;
    }
    picks->length = count * sizeof(struct last_pick);
    return VARVE_OK;
}

int64_t last_pair_time(const struct last_pair *pair, struct last_pick pick)
{
    const size_t side = pick.rows[OLDER] == LAST_ROW_NONE ? NEWER : OLDER;
    const struct vector *times = column_of(pair->view, pair->sets[side], pair->view->time);

    return VECTOR_DATA(int64_t, times)[pick.rows[side]];
}

/* Returns their number. */
static size_t list_spans(const struct vector *newer, const struct last_pick *picks, size_t count,
                         struct span *spans)
{
    size_t used = 0;

    for (size_t i = 0; i < count; i++) {
        const uint32_t *rows = picks[i].rows;
        const bool from_older =
            rows[NEWER] == LAST_ROW_NONE ||
            (rows[OLDER] != LAST_ROW_NONE && vector_is_null(newer, rows[NEWER]));
        const uint32_t side = from_older ? OLDER : NEWER;
        struct span *last = used ? &spans[used - 1] : NULL;

        if (last && last->source == side && last->start + last->count == rows[side])
            last->count++;
        else
            spans[used++] = (struct span){side, rows[side], 1};
    }
    return used;
}

varve_status last_pair_gather(const struct last_pair *pair, const struct last_pick *picks,
                              size_t count, struct vector *batch, varve_error *err)
{
    const struct last_rows *older = pair->sets[OLDER];
    const struct last_rows *newer = pair->sets[NEWER] ? pair->sets[NEWER] : older;
    struct span *spans = mem_alloc(count, sizeof *spans);
    varve_status rc = spans ? VARVE_OK : error_no_memory(err);
    size_t span_count = 0;

    for (size_t i = 0; count && i < batch->child_count && rc == VARVE_OK; i++) {
        const struct field *field = &batch->type->fields[i];
        const struct vector *sources[] = {filtered_column(older, field),
                                          filtered_column(newer, field)};
        if (i == 0 || pair->view->contract.dedup_rule == DEDUP_MERGE)
            span_count = list_spans(sources[NEWER], picks, count, spans);
        rc = vector_append_spans(&batch->children[i], sources, spans, span_count, count, err);
    }
    batch->length += count;
    mem_free(spans);
    return rc;
}

varve_status last_pair_merge(const struct last_pair *pair, const struct ranges *older,
                             struct last_rows **out, varve_error *err)
{
    struct row_range all[2];
    struct ranges candidates[2];
    struct last_rows *rows = NULL;
    struct buf picks = {0};
    varve_status rc;

    for (size_t side = OLDER; side <= NEWER; side++) {
        all[side] = (struct row_range){0, last_rows_count(pair->sets[side])};
        candidates[side] = (struct ranges){&all[side], all[side].count > 0};
    }
    if (older)
        candidates[OLDER] = *older;
    TRY_DONE(start_rows(pair->view, &rows, err));
    TRY_DONE(last_pair_pick(pair, candidates, &picks, err));
    TRY_DONE(last_pair_gather(pair, (const struct last_pick *)picks.data,
                              picks.length / sizeof(struct last_pick), &rows->rows, err));
done:
    buf_reset(&picks);
    return finish_rows(pair->view, rows, rc, out, err);
}
