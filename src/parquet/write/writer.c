#include "parquet/write/writer.h"

#include "base/limits.h"
#include "base/mem.h"
#include "base/pool.h"
#include "column/bounds.h"
#include "parquet/write/leaf.h"

/* Output is gathered up to this size, so that a small file takes one write. */
#define FLUSH_BYTES (256 * KIB)

/* A row group with fewer values than this is done before another thread could wake. */
#define PARALLEL_VALUES 32768

struct parquet_writer {
    struct arena arena;
    const struct type *schema;
    struct parquet_write_options options;
    struct write_leaf *leaves;
    struct parquet_leaf_summary *summaries;
    size_t leaf_count;
    struct write_scratch *scratch; /* One for each thread of the pool. */
    size_t scratch_count;
    struct write_footer footer;
    struct buf split_offsets; /* int64_t */
    uint64_t rows;
    bool closed; /* Finished, or failed. */

    struct store_writer *object; /* NULL when the file goes to memory. */
    struct buf pending;
    struct buf *out; /* `pending`, or the caller's memory. */
    uint64_t offset;

    /* The row group being written. */
    const struct vector *batch;
    struct buf page_ends; /* uint32_t */
    size_t page_count;
};

void parquet_writer_free(struct parquet_writer *writer)
{
    if (!writer)
        return;

    for (size_t i = 0; i < writer->leaf_count; i++)
        write_leaf_reset(&writer->leaves[i]);
    for (size_t i = 0; i < writer->scratch_count; i++) {
        struct write_scratch *scratch = &writer->scratch[i];
        codec_context_reset(&scratch->codec);
        dictionary_encoder_reset(&scratch->dictionary);
        buf_reset(&scratch->encoded);
        buf_reset(&scratch->compressed);
        buf_reset(&scratch->indexes);
        buf_reset(&scratch->pages);
    }
    if (writer->object)
        store_writer_free(writer->object);
    write_footer_reset(&writer->footer);
    buf_reset(&writer->split_offsets);
    buf_reset(&writer->pending);
    buf_reset(&writer->page_ends);
    arena_reset(&writer->arena);
    mem_free(writer);
}

static varve_status mark_sorted_leaves(struct parquet_writer *writer, varve_error *err)
{
    const struct type *schema = writer->schema;
    const struct parquet_write_options *options = &writer->options;
    const size_t keys = options->sorted_by_count;

    for (size_t i = 0; i < keys + options->other_time_count; i++) {
        const size_t position =
            (size_t)(i < keys ? options->sorted_by[i] : options->other_times[i - keys]);
        if (position >= schema->field_count || type_is_nested(&schema->fields[position].type))
            return error_set(err, VARVE_INVALID, "a file can be sorted only by primitive columns");
        for (size_t leaf = 0; leaf < writer->leaf_count; leaf++)
            writer->leaves[leaf].sorted |= writer->leaves[leaf].path[0].position == position;
    }
    return VARVE_OK;
}

static varve_status start_file(struct parquet_writer *writer, varve_error *err)
{
    struct arena *arena = &writer->arena;
    const size_t threads = pool_threads(writer->options.pool);

    if (!writer->options.page_rows)
        writer->options.page_rows = PARQUET_DEFAULT_PAGE_ROWS;
    TRY(write_schema_leaves(arena, writer->schema, &writer->leaves, &writer->leaf_count, err));
    TRY(mark_sorted_leaves(writer, err));
    TRY(ARENA_NEW(arena, writer->scratch, threads, err));
    writer->scratch_count = threads;
    TRY(ARENA_NEW(arena, writer->summaries, writer->leaf_count, err));
    for (size_t i = 0; i < writer->leaf_count; i++) {
        const struct write_leaf *leaf = &writer->leaves[i];
        writer->summaries[i] = (struct parquet_leaf_summary){
            .field = leaf->path[leaf->depth - 1].field,
            .repeated = leaf->max_repetition > 0,
            .bounds = BOUNDS_EMPTY,
        };
    }
    writer->offset = PARQUET_MAGIC_BYTES;
    return buf_append(writer->out, PARQUET_MAGIC, PARQUET_MAGIC_BYTES, err);
}

/* With no `file`, the output gathers in the writer. */
static varve_status new_writer(struct buf *file, const struct type *schema,
                               const struct parquet_write_options *options,
                               struct parquet_writer **out, varve_error *err)
{
    struct parquet_writer *writer;

    *out = NULL;
    TRY(MEM_NEW(writer, 1, err));
    writer->schema = schema;
    writer->options = *options;
    writer->out = file ? file : &writer->pending;

    const varve_status rc = start_file(writer, err);
    if (rc == VARVE_OK)
        *out = writer;
    else
        parquet_writer_free(writer);
    return rc;
}

varve_status parquet_writer_open_memory(struct buf *file, const struct type *schema,
                                        const struct parquet_write_options *options,
                                        struct parquet_writer **out, varve_error *err)
{
    return new_writer(file, schema, options, out, err);
}

varve_status parquet_writer_open(struct store *store, const char *location,
                                 const struct type *schema,
                                 const struct parquet_write_options *options,
                                 struct parquet_writer **out, varve_error *err)
{
    TRY(new_writer(NULL, schema, options, out, err));

    const varve_status rc = store_writer_open(store, location, &(*out)->object, err);
    if (rc != VARVE_OK) {
        parquet_writer_free(*out);
        *out = NULL;
    }
    return rc;
}

uint64_t parquet_writer_bytes(const struct parquet_writer *writer)
{
    return writer->offset;
}

/* The parallel steps. */

static varve_status prepare_leaf(void *context, size_t index, unsigned worker, varve_error *err)
{
    struct parquet_writer *writer = context;
    struct write_leaf *leaf = &writer->leaves[index];

    TRY(write_leaf_shred(leaf, writer->batch, (const uint32_t *)writer->page_ends.data,
                         writer->page_count, err));
    return write_leaf_choose_encoding(leaf, &writer->options, &writer->scratch[worker], err);
}

/* Dictionaries come first, since they can be the largest pages by far. */
static varve_status encode_page(void *context, size_t index, unsigned worker, varve_error *err)
{
    struct parquet_writer *writer = context;
    struct write_scratch *scratch = &writer->scratch[worker];

    if (index < writer->leaf_count) {
        TRY(write_dictionary_page(&writer->leaves[index], &writer->options, scratch, err));
        writer->leaves[index].dictionary_page.worker = worker;
        return VARVE_OK;
    }

    index -= writer->leaf_count;
    struct write_leaf *leaf = &writer->leaves[index / writer->page_count];
    const size_t page = index % writer->page_count;
    leaf->pages[page].worker = worker;
    return write_data_page(leaf, page, &writer->options, scratch, err);
}

/* Output. */

static varve_status flush(struct parquet_writer *writer, varve_error *err)
{
    TRY(store_writer_write(writer->object, buf_slice(&writer->pending), err));
    buf_clear(&writer->pending);
    return VARVE_OK;
}

static varve_status emit_page(struct parquet_writer *writer, const struct written_page *page,
                              varve_error *err)
{
    if (!page->stored_bytes)
        return VARVE_OK;
    TRY(buf_append(writer->out, writer->scratch[page->worker].pages.data + page->offset,
                   page->stored_bytes, err));
    writer->offset += page->stored_bytes;
    return writer->pending.length >= FLUSH_BYTES ? flush(writer, err) : VARVE_OK;
}

/* Widens the bounds of the file, copying what they take from the batch. */
static varve_status add_to_summary(struct parquet_writer *writer, size_t index,
                                   const struct bounds *chunk, varve_error *err)
{
    const struct type *type = writer->leaves[index].type;
    struct bounds *total = &writer->summaries[index].bounds;

    bounds_add(type, total, chunk);
    if (!value_has_bytes(type) || chunk->lower.is_null)
        return VARVE_OK;
    if (total->lower.bytes.data == chunk->lower.bytes.data)
        TRY(value_keep(&writer->arena, type, &total->lower, err));
    if (total->upper.bytes.data == chunk->upper.bytes.data)
        TRY(value_keep(&writer->arena, type, &total->upper, err));
    return VARVE_OK;
}

static varve_status emit_chunk(struct parquet_writer *writer, size_t index, varve_error *err)
{
    const struct write_leaf *leaf = &writer->leaves[index];
    const uint64_t start = writer->offset;
    struct bounds bounds = BOUNDS_EMPTY;

    TRY(emit_page(writer, &leaf->dictionary_page, err));
    for (size_t page = 0; page < leaf->page_count; page++) {
        TRY(emit_page(writer, &leaf->pages[page], err));
        bounds_add(leaf->type, &bounds, &leaf->pages[page].bounds);
    }
    writer->summaries[index].bytes += writer->offset - start;
    TRY(add_to_summary(writer, index, &bounds, err));
    return write_footer_add_chunk(&writer->footer, leaf, writer->options.codec, start, &bounds,
                                  err);
}

static varve_status write_row_group(struct parquet_writer *writer, const struct vector *batch,
                                    const uint32_t *breaks, size_t break_count, varve_error *err)
{
    const size_t leaves = writer->leaf_count;
    struct pool *pool = batch->length * leaves < PARALLEL_VALUES ? NULL : writer->options.pool;
    const int64_t start = (int64_t)writer->offset;

    TRY(write_cut_pages(batch, writer->options.page_rows, breaks, break_count, &writer->page_ends,
                        err));
    writer->batch = batch;
    writer->page_count = writer->page_ends.length / sizeof(uint32_t);
    for (size_t i = 0; i < writer->scratch_count; i++)
        buf_clear(&writer->scratch[i].pages);

    TRY(pool_for(pool, leaves, prepare_leaf, writer, err));
    TRY(pool_for(pool, leaves * (writer->page_count + 1), encode_page, writer, err));
    for (size_t i = 0; i < leaves; i++)
        TRY(emit_chunk(writer, i, err));
    writer->rows += batch->length;
    return buf_append(&writer->split_offsets, &start, sizeof start, err);
}

static varve_status check_open(const struct parquet_writer *writer, varve_error *err)
{
    if (writer->closed)
        return error_set(err, VARVE_INVALID, "the Parquet writer has finished or failed");
    return VARVE_OK;
}

varve_status parquet_writer_write(struct parquet_writer *writer, const struct vector *batch,
                                  const uint32_t *breaks, size_t break_count, varve_error *err)
{
    TRY(check_open(writer, err));
    if (!batch->length)
        return VARVE_OK;

    const varve_status rc = write_row_group(writer, batch, breaks, break_count, err);
    writer->closed = rc != VARVE_OK;
    return rc;
}

void parquet_writer_set_metadata(struct parquet_writer *writer, const varve_property *metadata,
                                 size_t count)
{
    writer->options.metadata = metadata;
    writer->options.metadata_count = count;
}

varve_status parquet_writer_finish(struct parquet_writer *writer, struct parquet_summary *out,
                                   varve_error *err)
{
    const size_t length_before = writer->out->length;

    TRY(check_open(writer, err));
    writer->closed = true;
    TRY(write_footer_finish(&writer->footer, writer->schema, writer->leaves, writer->leaf_count,
                            &writer->options, writer->offset, writer->out, err));
    writer->offset += writer->out->length - length_before;
    if (writer->object) {
        TRY(flush(writer, err));
        TRY(store_writer_finish(writer->object, err));
    }
    if (out) {
        *out = (struct parquet_summary){
            .rows = writer->rows,
            .bytes = writer->offset,
            .leaves = writer->summaries,
            .leaf_count = writer->leaf_count,
            .split_offsets = (const int64_t *)writer->split_offsets.data,
            .row_group_count = writer->split_offsets.length / sizeof(int64_t),
        };
    }
    return VARVE_OK;
}
