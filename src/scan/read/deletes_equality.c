/* Equality deletes. The rows of delete files that compare the same columns gather in one set, as
 * keys, and the data file is matched against it whenever it is full and at the end. */
#include <inttypes.h>

#include "column/key.h"
#include "scan/read/deletes.h"
#include "scan/read/file.h"

enum {
    SLICE_ROWS = 8 * 1024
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

        for (uint64_t row = rows->items[i].start; row < end; row += SLICE_ROWS) {
            TRY(read_keys(self, self->data_columns,
                          (struct row_range){row, MIN(SLICE_ROWS, end - row)}, err));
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

    for (uint64_t row = 0; row < rows; row += SLICE_ROWS) {
        TRY(read_keys(self, self->delete_columns,
                      (struct row_range){row, MIN(SLICE_ROWS, rows - row)}, err));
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

varve_status deletes_match_equalities(const struct scan *scan, struct scan_file *file,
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
