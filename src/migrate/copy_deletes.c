/* Position deletes name their data files, so a copy writes them anew. */
#include "base/mem.h"
#include "iceberg/manifest/delete_index.h"
#include "iceberg/puffin.h"
#include "migrate/copier.h"
#include "parquet/read/reader.h"
#include "parquet/write/writer.h"

#define GROUP_ROWS (1 << 20)

enum {
    PATH,
    POSITION,
    COLUMN_COUNT
};

struct position_copy {
    struct field fields[COLUMN_COUNT];
    struct type schema;
    struct parquet_file *file;
    struct parquet_column *columns[COLUMN_COUNT];
    struct parquet_writer *writer;
    struct vector paths;
    struct vector batch;
};

static varve_status copy_group(struct copier *copier, struct position_copy *self,
                               struct row_range rows, varve_error *err)
{
    struct vector *mapped = &self->batch.children[PATH];

    TRY(vector_ready(&self->paths, &self->fields[PATH].type, VECTOR_RUNS, err));
    TRY(vector_ready(mapped, &self->fields[PATH].type, VECTOR_RUNS, err));
    vector_clear(&self->batch.children[POSITION]);
    TRY(parquet_column_read(self->columns[PATH], rows, &self->paths, err));
    TRY(parquet_column_read(self->columns[POSITION], rows, &self->batch.children[POSITION], err));
    for (size_t run = 0; mapped->length < rows.count; run++) {
        struct value path = vector_get(&self->paths, mapped->length);

        if (!path.is_null)
            TRY(copier_map(copier, path.bytes, &path.bytes, err));
        TRY(vector_append_value(mapped, &path,
                                VECTOR_DATA(uint32_t, &self->paths)[run] - mapped->length, err));
    }
    self->batch.length = rows.count;
    return parquet_writer_write(self->writer, &self->batch, NULL, 0, err);
}

/* Readers match a delete file to one data file by the bounds of its paths, so those stay whole. */
static varve_status describe(struct arena *arena, const struct parquet_summary *summary,
                             struct data_file *to, varve_error *err)
{
    const struct bounds *paths = &summary->leaves[PATH].bounds;
    struct column_metrics *metrics;

    TRY(ARENA_NEW(arena, metrics, 1, err));
    *metrics = (struct column_metrics){DELETE_FILE_PATH.id, -1, to->record_count, 0, -1};
    if (!paths->lower.is_null && !paths->upper.is_null) {
        metrics->lower = paths->lower.bytes;
        metrics->upper = paths->upper.bytes;
    }
    to->size = (int64_t)summary->bytes;
    to->columns = metrics;
    to->column_count = 1;
    TRY(slice_keep(arena, &metrics->lower, err));
    return slice_keep(arena, &metrics->upper, err);
}

varve_status copy_position_deletes(struct copier *copier, const struct data_file *from,
                                   struct data_file *to, varve_error *err)
{
    struct staging *staging = copier->staging;
    struct position_copy self = {.fields = {DELETE_FILE_PATH, DELETE_POSITION}};
    struct parquet_summary summary;
    varve_status rc;

    self.schema =
        (struct type){.kind = TYPE_STRUCT, .fields = self.fields, .field_count = COLUMN_COUNT};
    TRY_DONE(parquet_file_open(copier->store, staging->to->runtime, from->location,
                               (uint64_t)from->size, NULL, &self.file, err));
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        TRY_DONE(parquet_column_open(self.file, &self.fields[i], &self.columns[i], err));
    TRY_DONE(vector_init(&self.batch, &self.schema, VECTOR_FLAT, err));
    TRY_DONE(staging_own(staging, to->location, err));
    TRY_DONE(parquet_writer_open(staging->to->store, to->location, &self.schema,
                                 &(struct parquet_write_options){0}, &self.writer, err));
    for (uint64_t row = 0, rows = parquet_file_rows(self.file); row < rows; row += GROUP_ROWS)
        TRY_DONE(
            copy_group(copier, &self, (struct row_range){row, MIN(GROUP_ROWS, rows - row)}, err));
    TRY_DONE(parquet_writer_finish(self.writer, &summary, err));
    TRY_DONE(describe(&staging->arena, &summary, to, err));
    staging->bytes += summary.bytes;
done:
    parquet_writer_free(self.writer);
    vector_reset(&self.batch);
    vector_reset(&self.paths);
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        parquet_column_close(self.columns[i]);
    parquet_file_close(self.file);
    return rc;
}

varve_status copy_deletion_vector(struct copier *copier, const struct data_file *from,
                                  uint64_t data_rows, struct data_file *to, varve_error *err)
{
    struct store_read read = {.location = from->location,
                              .data = &copier->bytes,
                              .offset = (uint64_t)from->content_offset,
                              .length = (uint64_t)from->content_size};
    uint8_t *bitmap = NULL;
    uint64_t deleted = 0;
    varve_status rc;

    TRY_DONE(MEM_NEW(bitmap, data_rows / 8 + BUF_SLACK, err));

    /* A vector that has outlived its data file deletes nothing. */
    if (data_rows) {
        TRY_DONE(store_read_together(copier->store, &read, 1, err));
        TRY_DONE(
            deletion_vector_decode(buf_slice(&copier->bytes), bitmap, data_rows, &deleted, err));
    }
    buf_clear(&copier->bytes);
    to->column_count = 0;
    TRY_DONE(deletion_vector_encode(bitmap, data_rows, to, &copier->bytes, err));
    TRY_DONE(staging_put(copier->staging, to->location, buf_slice(&copier->bytes), err));
done:
    if (rc != VARVE_OK)
        error_prefix(err, "%s", from->location);
    mem_free(bitmap);
    return rc;
}
