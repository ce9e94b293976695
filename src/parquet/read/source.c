/* A whole file as batches. A batch stays within one row group, and so within one dictionary. */
#include "base/mem.h"
#include "base/pool.h"
#include "parquet/read/column.h"
#include "parquet/read/file.h"

enum {
    BATCH_ROWS = 128 * 1024,
    BATCHES_IN_MEMORY_LIMIT = 32,
};

struct parquet_source {
    struct batch_source base;
    struct parquet_file *file;
    struct parquet_column **columns;
    struct vector batch;
    struct row_range rows; /* Of the batch. */
};

/* An estimate: a dictionary can hide long strings. */
static uint64_t bytes_per_row(const struct footer *footer, const struct row_group *group)
{
    uint64_t total = 1;

    for (size_t i = 0; i < group->chunk_count; i++) {
        const struct column_chunk *chunk = &group->chunks[i];
        const uint64_t width = MAX(type_width(&footer->schema.leaves[i].type), 8);
        const uint64_t values = MIN(chunk->value_count / group->rows.count, INT32_MAX);
        const uint64_t stored = chunk->uncompressed_bytes / group->rows.count;
        total += MIN(MAX(width * values, stored), INT32_MAX);
    }
    return total;
}

static struct row_range next_rows(const struct parquet_source *source)
{
    const struct footer *footer = source->file->footer;
    const uint64_t start = rows_end(source->rows);
    const struct row_group *group = &footer->groups[footer_find_group(footer, start)];
    const uint64_t budget = source->file->runtime->memory_limit / BATCHES_IN_MEMORY_LIMIT;
    const uint64_t fitting = budget / bytes_per_row(footer, group) + 1;

    return (struct row_range){start, MIN(MIN(fitting, BATCH_ROWS), rows_end(group->rows) - start)};
}

static varve_status read_column(void *context, size_t index, unsigned worker, varve_error *err)
{
    struct parquet_source *source = context;
    const struct type *type = &source->base.schema->fields[index].type;
    struct vector *out = &source->batch.children[index];
    enum vector_layout layout = VECTOR_FLAT;

    (void)worker;
    TRY(column_choose_layout(source->columns[index], source->rows, &layout, err));
    if (out->type == type && out->layout == layout) {
        vector_clear(out);
    } else {
        vector_reset(out);
        TRY(vector_init(out, type, layout, err));
    }
    return parquet_column_read(source->columns[index], source->rows, out, err);
}

static varve_status next_batch(struct batch_source *base, struct vector **batch, varve_error *err)
{
    struct parquet_source *source = (struct parquet_source *)base;

    *batch = NULL;
    if (rows_end(source->rows) == parquet_file_rows(source->file))
        return VARVE_OK;
    if (source->batch.type != base->schema) {
        vector_reset(&source->batch);
        TRY(vector_init(&source->batch, base->schema, VECTOR_FLAT, err));
    }

    source->rows = next_rows(source);
    const varve_status rc =
        pool_for(source->file->runtime->pool, base->schema->field_count, read_column, source, err);
    if (rc != VARVE_OK) {
        /* Another call must not carry on past these rows. */
        source->rows.count = 0;
        return rc;
    }
    source->batch.length = source->rows.count;
    *batch = &source->batch;
    return VARVE_OK;
}

static void close_source(struct batch_source *base)
{
    struct parquet_source *source = (struct parquet_source *)base;

    vector_reset(&source->batch);
    for (size_t i = 0; source->columns && i < base->schema->field_count; i++)
        parquet_column_close(source->columns[i]);
    mem_free(source->columns);
    parquet_file_close(source->file);
    mem_free(source);
}

varve_status parquet_source_open(struct parquet_file *file, struct batch_source **out,
                                 varve_error *err)
{
    const struct type *schema = parquet_file_schema(file);
    struct parquet_source *source = NULL;
    varve_status rc = MEM_NEW(source, 1, err);

    *out = NULL;
    if (rc != VARVE_OK) {
        parquet_file_close(file);
        return rc;
    }
    source->base = (struct batch_source){schema, next_batch, close_source};
    source->file = file;
    TRY_DONE(MEM_NEW(source->columns, schema->field_count, err));
    for (size_t i = 0; i < schema->field_count; i++)
        TRY_DONE(parquet_column_open(file, &schema->fields[i], &source->columns[i], err));
    *out = &source->base;

done:
    if (rc != VARVE_OK)
        close_source(&source->base);
    return rc;
}
