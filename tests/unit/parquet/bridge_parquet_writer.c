/* Lets the Python tests write an Arrow stream with Varve's Parquet writer. */
#include "base/mem.h"
#include "base/pool.h"
#include "column/arrow/stream.h"
#include "parquet/encoding/codec.h"
#include "parquet/write/writer.h"

struct bridge_options {
    enum parquet_codec codec;
    size_t page_rows;
    const int *sorted_by;
    size_t sorted_by_count;
    const uint32_t *breaks;
    size_t break_count;
    unsigned threads;
    bool legacy;
};

/* Writes each batch as a row group, and numbers the fields as Iceberg would. */
VARVE_API varve_status bridge_write_parquet(struct ArrowArrayStream *stream, const char *path,
                                            const struct bridge_options *given, varve_error *err);

varve_status bridge_write_parquet(struct ArrowArrayStream *stream, const char *path,
                                  const struct bridge_options *given, varve_error *err)
{
    const struct runtime runtime = runtime_default();
    const varve_property metadata = {"origin", "bridge"};
    struct parquet_write_options options = {
        .page_rows = given->page_rows,
        .legacy = given->legacy,
        .sorted_by = given->sorted_by,
        .sorted_by_count = given->sorted_by_count,
        .metadata = &metadata,
        .metadata_count = 1,
    };
    struct batch_source *source = NULL;
    struct parquet_writer *writer = NULL;
    struct store *store = NULL;
    struct arena arena = {0};
    struct type schema;
    struct vector *batch;
    int32_t last_id = 0;
    varve_status rc;

    TRY_DONE(arrow_source_open(stream, NULL, NULL, &source, err));
    TRY_DONE(type_copy(&arena, source->schema, &schema, err));
    type_assign_ids(&schema, &last_id);
    options.codec = given->codec;
    TRY_DONE(pool_new(given->threads, &options.pool, err));
    TRY_DONE(store_new(&runtime, NULL, 0, &store, err));
    TRY_DONE(parquet_writer_open(store, path, &schema, &options, &writer, err));
    for (;;) {
        TRY_DONE(source->next(source, &batch, err));
        if (!batch)
            break;
        TRY_DONE(parquet_writer_write(writer, batch, given->breaks, given->break_count, err));
    }
    TRY_DONE(parquet_writer_finish(writer, NULL, err));
done:
    parquet_writer_free(writer);
    store_free(store);
    pool_free(options.pool);
    arena_reset(&arena);
    if (source)
        source->close(source);
    return rc;
}
