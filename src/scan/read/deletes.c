#include "scan/read/deletes.h"

#include <inttypes.h>

#include "base/cache.h"
#include "base/limits.h"
#include "column/bitmap.h"
#include "column/key.h"
#include "iceberg/puffin.h"
#include "scan/read/file.h"

enum {
    SLICE_ROWS = 32 * 1024,
    PREFETCH_FILES = 64,
};

/* Smaller delete files are fetched whole, and together. */
#define PREFETCH_FILE_BYTES MIB

/* Of the runs of one position delete file. */
#define MOST_CACHED_BYTES (8 * MIB)

static varve_status deletes_match_equalities(const struct scan *scan, struct scan_file *file,
                                             varve_error *err);

/* Opens a Parquet delete file, and checks it against its manifest. */
static varve_status delete_file_open(const struct view *view, const struct data_file *file,
                                     struct parquet_file **out, varve_error *err)
{
    return file_open_parquet(view, file, (struct parquet_read_options){0}, out, err);
}

/* Fails if the delete file lacks the column, which would else read as nulls. */
static varve_status delete_column_open(struct parquet_file *parquet, const struct data_file *file,
                                       const struct field *field, struct parquet_column **out,
                                       varve_error *err)
{
    if (!parquet_file_has_column(parquet, field))
        return error_set(err, VARVE_CORRUPT, "the delete file %s lacks the column '%s'",
                         file->location, field->name);
    return parquet_column_open(parquet, field, out, err);
}

/* Position delete files. */

struct position_reader {
    const struct data_file *file;
    const struct data_file *data;
    uint8_t *deleted;
    struct parquet_file *parquet;
    struct parquet_column *path_column;
    struct parquet_column *position_column;
    struct vector paths;
    struct vector positions;
    struct buf runs; /* struct row_range */
};

static varve_status mark_positions(struct position_reader *self, struct row_range rows,
                                   varve_error *err)
{
    TRY(vector_ready(&self->positions, &DELETE_POSITION.type, VECTOR_FLAT, err));
    TRY(parquet_column_read(self->position_column, rows, &self->positions, err));

    const uint64_t *positions = VECTOR_DATA(uint64_t, &self->positions);
    const uint64_t limit = (uint64_t)self->data->record_count;

    for (size_t i = 0; i < rows.count;) {
        struct row_range run = {positions[i], 1};

        while (++i < rows.count && positions[i] == run.start + run.count)
            run.count++;
        if (self->positions.null_count || run.start >= limit || run.count > limit - run.start)
            return error_set(err, VARVE_CORRUPT, "%s deletes a row that %s does not have",
                             self->file->location, self->data->location);
        bitmap_fill(self->deleted, run.start, run.count, true);
        if (self->runs.length < MOST_CACHED_BYTES)
            TRY(buf_append(&self->runs, &run, sizeof run, err));
    }
    return VARVE_OK;
}

static varve_status read_slice(struct position_reader *self, struct row_range rows,
                               varve_error *err)
{
    const struct slice location = slice_of_text(self->data->location);

    TRY(vector_ready(&self->paths, &DELETE_FILE_PATH.type, VECTOR_RUNS, err));
    TRY(parquet_column_read(self->path_column, rows, &self->paths, err));
    for (size_t run = 0, start = 0; start < rows.count; run++) {
        const size_t end = VECTOR_DATA(uint32_t, &self->paths)[run];

        if (slice_equal(vector_bytes_at(&self->paths.children[0], run), location))
            TRY(mark_positions(self, (struct row_range){rows.start + start, end - start}, err));
        start = end;
    }
    return VARVE_OK;
}

static varve_status read_row_group(struct position_reader *self, size_t group, varve_error *err)
{
    struct value location = {.bytes = slice_of_text(self->data->location)};
    const struct predicate names_it = predicate_leaf(PREDICATE_IN, &DELETE_FILE_PATH, &location, 1);
    const struct row_range rows = parquet_file_group(self->parquet, group);
    struct bounds bounds;

    TRY(parquet_group_bounds(self->parquet, &DELETE_FILE_PATH, group, &bounds, err));
    if (predicate_match_leaf(&names_it, &bounds) == MATCH_NONE)
        return VARVE_OK;
    for (uint64_t row = rows.start; row < range_end(rows); row += SLICE_ROWS)
        TRY(read_slice(self, (struct row_range){row, MIN(SLICE_ROWS, range_end(rows) - row)}, err));
    return VARVE_OK;
}

static varve_status read_position_file(struct position_reader *self, const struct view *view,
                                       varve_error *err)
{
    const struct data_file *file = self->file;
    varve_status rc;

    TRY_DONE(delete_file_open(view, file, &self->parquet, err));
    TRY_DONE(delete_column_open(self->parquet, file, &DELETE_FILE_PATH, &self->path_column, err));
    TRY_DONE(
        delete_column_open(self->parquet, file, &DELETE_POSITION, &self->position_column, err));
    for (size_t i = 0; i < parquet_file_group_count(self->parquet); i++)
        TRY_DONE(read_row_group(self, i, err));
done:
    vector_reset(&self->positions);
    vector_reset(&self->paths);
    parquet_column_close(self->position_column);
    parquet_column_close(self->path_column);
    parquet_file_close(self->parquet);
    return rc;
}

/* What one delete file says of one data file. Every read of that needs all of it. */
struct cached_runs {
    struct cache_item item;
    size_t count;
    struct row_range runs[];
};

static void destroy_runs(struct cache_item *item)
{
    mem_free(item);
}

static varve_status cache_runs(struct cache *cache, const struct cache_key *key,
                               const struct buf *runs, varve_error *err)
{
    const size_t bytes = sizeof(struct cached_runs) + runs->length;
    struct cached_runs *cached = mem_zalloc(1, bytes);

    if (!cached)
        return error_no_memory(err);
    cache_item_init(&cached->item, destroy_runs);
    cached->count = runs->length / sizeof *cached->runs;
    if (runs->length)
        memcpy(cached->runs, runs->data, runs->length);
    cache_add(cache, key, &cached->item, bytes);
    cache_item_release(&cached->item);
    return VARVE_OK;
}

static varve_status read_positions(const struct view *view, const struct data_file *file,
                                   const struct data_file *data, uint8_t *deleted, varve_error *err)
{
    struct cache *cache = view->runtime->cache;
    struct cache_key key = cache_key_of(file->location, (uint64_t)file->size, CACHE_DELETED_ROWS);
    struct position_reader self = {.file = file, .data = data, .deleted = deleted};

    key.part =
        cache_key_of(data->location, (uint64_t)data->record_count, CACHE_DELETED_ROWS).file[0];

    struct cached_runs *known = (struct cached_runs *)cache_find(cache, &key);
    if (known) {
        for (size_t i = 0; i < known->count; i++)
            bitmap_fill(deleted, known->runs[i].start, known->runs[i].count, true);
        cache_item_release(&known->item);
        return VARVE_OK;
    }

    varve_status rc = read_position_file(&self, view, err);
    if (rc == VARVE_OK && self.runs.length < MOST_CACHED_BYTES)
        rc = cache_runs(cache, &key, &self.runs, err);
    buf_reset(&self.runs);
    return rc;
}

/* Deletion vectors. */

static varve_status decode_vector(struct slice blob, const struct data_file *file,
                                  const struct data_file *data, uint8_t *deleted, varve_error *err)
{
    uint64_t count;
    varve_status rc =
        deletion_vector_decode(blob, deleted, (uint64_t)data->record_count, &count, err);

    if (rc == VARVE_OK && count != (uint64_t)file->record_count)
        rc = error_set(err, VARVE_CORRUPT,
                       "a deletion vector has %" PRIu64 " rows, but its manifest says %" PRId64,
                       count, file->record_count);
    if (rc != VARVE_OK)
        error_prefix(err, "%s", file->location);
    return rc;
}

static varve_status read_vector(const struct view *view, const struct data_file *file,
                                const struct data_file *data, uint8_t *deleted, varve_error *err)
{
    struct store_file *object = NULL;
    struct buf blob = {0};
    varve_status rc;

    if (file->key_metadata.length)
        return error_set(err, VARVE_UNSUPPORTED, "%s is encrypted", file->location);
    if ((uint64_t)file->content_size > LIMIT_BLOCK_BYTES ||
        file->content_offset > file->size - file->content_size)
        return error_set(err, VARVE_CORRUPT,
                         "%s cannot hold the deletion vector that its manifest describes",
                         file->location);
    TRY_DONE(buf_resize(&blob, (size_t)file->content_size, err));
    TRY_DONE(store_file_open(view->store, file->location, (uint64_t)file->size, &object, err));
    TRY_DONE(store_file_read(object, (uint64_t)file->content_offset, blob.length, blob.data, err));
    TRY_DONE(decode_vector(buf_slice(&blob), file, data, deleted, err));
done:
    store_file_close(object);
    buf_reset(&blob);
    return rc;
}

varve_status deletes_read_positions(const struct view *view, const struct manifest_entry *data,
                                    uint8_t *deleted, varve_error *err)
{
    struct delete_walk walk = delete_walk_start(view->deletes, data);

    for (const struct manifest_entry *entry; (entry = delete_walk_next(&walk));) {
        if (is_deletion_vector(&entry->file))
            TRY(read_vector(view, &entry->file, &data->file, deleted, err));
        else if (entry->file.content == CONTENT_POSITION_DELETES)
            TRY(read_positions(view, &entry->file, &data->file, deleted, err));
    }
    return VARVE_OK;
}

/* All that applies to one file of a scan. */

static varve_status prefetch_deletes(const struct view *view, const struct manifest_entry *data,
                                     varve_error *err)
{
    struct delete_walk walk = delete_walk_start(view->deletes, data);
    struct store_range ranges[PREFETCH_FILES];
    size_t count = 0;

    for (const struct manifest_entry *entry;
         count < PREFETCH_FILES && (entry = delete_walk_next(&walk));) {
        const uint64_t size = (uint64_t)entry->file.size;

        if (size <= PREFETCH_FILE_BYTES)
            ranges[count++] = (struct store_range){entry->file.location, size, 0, size};
    }
    return store_prefetch(view->store, ranges, count, err);
}

varve_status deletes_load(const struct scan *scan, struct scan_file *file, varve_error *err)
{
    const uint8_t *left_out = scan->request.left_out ? scan->request.left_out[file->index] : NULL;
    const size_t bytes = bitmap_bytes(parquet_file_rows(file->parquet));

    if (file->deleted || (!left_out && !deletes_apply(scan->view->deletes, file->entry)))
        return VARVE_OK;

    uint8_t *restrict deleted = left_out ? mem_alloc(bytes, 1) : mem_zalloc(bytes, 1);
    const uint8_t flip = scan->request.leaves_out_others ? 0xFF : 0;

    if (!deleted)
        return error_no_memory(err);
    for (size_t i = 0; left_out && i < bytes; i++)
        deleted[i] = left_out[i] ^ flip;
    file->deleted = deleted;

    varve_status rc = prefetch_deletes(scan->view, file->entry, err);
    if (rc == VARVE_OK)
        rc = deletes_read_positions(scan->view, file->entry, file->deleted, err);
    if (rc == VARVE_OK)
        rc = deletes_match_equalities(scan, file, err);
    if (rc != VARVE_OK) {
        mem_free(file->deleted);
        file->deleted = NULL;
    }
    return rc;
}

struct row_range deletes_first_live(const struct scan_file *file, struct row_range rows)
{
    if (!file->deleted)
        return rows;

    const size_t start = bitmap_find(file->deleted, rows.start, range_end(rows), false);
    return (struct row_range){start,
                              bitmap_find(file->deleted, start, range_end(rows), true) - start};
}

/* Equality deletes. The rows of delete files that compare the same columns gather in one set, as
 * keys, and the data file is matched against it whenever it is full and at the end. */

enum {
    KEY_SLICE_ROWS = 8 * 1024
};

struct matcher {
    const struct scan *scan;
    struct scan_file *file;
    struct intern set;
    struct vector keys;

    /* For each compared column. */
    const int64_t *ids;
    size_t count;
    const struct field **fields;
    struct vector *values;
    const struct vector **inputs;
    struct file_column *data_columns;
    struct file_column *delete_columns;
    struct arena arena;
};

/* A delete still holds after its column has been dropped. */
static varve_status find_column(const struct view *view, const struct data_file *file, int64_t id,
                                const struct field **out, varve_error *err)
{
    const struct metadata *metadata = view->metadata;
    const struct field *field =
        id == (int32_t)id ? metadata_find_field(metadata, (int32_t)id) : NULL;

    if (!field || type_is_nested(&field->type))
        return error_set(err, VARVE_CORRUPT,
                         "%s compares field %" PRId64 ", which is no primitive column of the table",
                         file->location, id);
    *out = field;
    for (size_t i = 0; i < metadata->schema_count; i++) {
        if (type_find_id(&metadata->schemas[i]->type, field->id) >= 0)
            return VARVE_OK;
    }
    return error_set(err, VARVE_UNSUPPORTED, "%s compares '%s', a field inside a nested column",
                     file->location, field->name);
}

static void forget_columns(struct matcher *self)
{
    for (size_t i = 0; i < self->count; i++) {
        file_column_close(&self->data_columns[i]);
        vector_reset(&self->values[i]);
    }
    self->count = 0;
    arena_reset(&self->arena);
}

static varve_status choose_columns(struct matcher *self, const struct data_file *file,
                                   varve_error *err)
{
    const size_t count = file->equality_id_count;

    forget_columns(self);
    if (count == 0)
        return error_set(err, VARVE_CORRUPT, "the equality delete file %s names no columns",
                         file->location);
    TRY(ARENA_NEW(&self->arena, self->fields, count, err));
    TRY(ARENA_NEW(&self->arena, self->values, count, err));
    TRY(ARENA_NEW(&self->arena, self->inputs, count, err));
    TRY(ARENA_NEW(&self->arena, self->data_columns, count, err));
    TRY(ARENA_NEW(&self->arena, self->delete_columns, count, err));
    self->ids = file->equality_ids;
    self->count = count;
    for (size_t i = 0; i < count; i++) {
        self->inputs[i] = &self->values[i];
        TRY(find_column(self->scan->view, file, self->ids[i], &self->fields[i], err));
        TRY(file_column_open(self->scan, self->file, self->fields[i], &self->data_columns[i], err));
    }
    return VARVE_OK;
}

static varve_status read_keys(struct matcher *self, struct file_column *columns,
                              struct row_range rows, varve_error *err)
{
    for (size_t i = 0; i < self->count; i++) {
        TRY(vector_ready(&self->values[i], &self->fields[i]->type, VECTOR_FLAT, err));
        TRY(file_column_read(&columns[i], &rows, 1, &self->values[i], err));
    }
    TRY(vector_ready(&self->keys, type_primitive(TYPE_BINARY), VECTOR_FLAT, err));
    return key_encode(self->inputs, self->count, rows.count, &self->keys, err);
}

/* Marks the rows of the data file that are in the set, and empties it. */
static varve_status match_set(struct matcher *self, varve_error *err)
{
    const struct ranges *rows = &self->file->rows;

    for (size_t i = 0; self->set.count && i < rows->count; i++) {
        const uint64_t end = range_end(rows->items[i]);

        for (uint64_t row = rows->items[i].start; row < end; row += KEY_SLICE_ROWS) {
            TRY(read_keys(self, self->data_columns,
                          (struct row_range){row, MIN(KEY_SLICE_ROWS, end - row)}, err));
            for (size_t j = 0; j < self->keys.length; j++) {
                if (intern_find(&self->set, vector_bytes_at(&self->keys, j), NULL))
                    bit_put(self->file->deleted, row + j, true);
            }
        }
    }
    intern_reset(&self->set);
    return VARVE_OK;
}

static varve_status add_rows(struct matcher *self, uint64_t rows, varve_error *err)
{
    uint32_t id;

    for (uint64_t row = 0; row < rows; row += KEY_SLICE_ROWS) {
        TRY(read_keys(self, self->delete_columns,
                      (struct row_range){row, MIN(KEY_SLICE_ROWS, rows - row)}, err));
        for (size_t i = 0; i < self->keys.length; i++)
            TRY(intern_add(&self->set, vector_bytes_at(&self->keys, i), &id, err));
        if (intern_memory(&self->set) > part_memory(self->scan->view->runtime) / 2)
            TRY(match_set(self, err));
    }
    return VARVE_OK;
}

static varve_status add_file(struct matcher *self, const struct data_file *file, varve_error *err)
{
    struct parquet_file *parquet;
    varve_status rc;

    if (!self->count || self->count != file->equality_id_count ||
        memcmp(self->ids, file->equality_ids, self->count * sizeof *self->ids) != 0) {
        TRY(match_set(self, err));
        TRY(choose_columns(self, file, err));
    }
    TRY(delete_file_open(self->scan->view, file, &parquet, err));
    for (size_t i = 0; i < self->count; i++) {
        self->delete_columns[i].field = self->fields[i];
        TRY_DONE(delete_column_open(parquet, file, self->fields[i],
                                    &self->delete_columns[i].parquet, err));
    }
    TRY_DONE(add_rows(self, parquet_file_rows(parquet), err));
done:
    for (size_t i = 0; i < self->count; i++)
        file_column_close(&self->delete_columns[i]);
    parquet_file_close(parquet);
    return rc;
}

/* Sets the bits of those among `file->rows` that equality deletes match. */
static varve_status deletes_match_equalities(const struct scan *scan, struct scan_file *file,
                                             varve_error *err)
{
    struct delete_walk walk = delete_walk_start(scan->view->deletes, file->entry);
    struct matcher self = {.scan = scan, .file = file};
    varve_status rc;

    for (const struct manifest_entry *entry; (entry = delete_walk_next(&walk));) {
        if (entry->file.content == CONTENT_EQUALITY_DELETES)
            TRY_DONE(add_file(&self, &entry->file, err));
    }
    TRY_DONE(match_set(&self, err));
done:
    forget_columns(&self);
    vector_reset(&self.keys);
    intern_reset(&self.set);
    return rc;
}
