#include "sql/duck/chunks.h"

#include <stdatomic.h>

#include "base/mem.h"

struct shared_batch {
    atomic_size_t references;
    struct ArrowArray array;
};

struct column {
    struct ArrowArray array;
    struct ArrowArray dictionary;
};

struct chunk {
    struct shared_batch *batch;
    struct column columns[]; /* Then the pointers to their arrays. */
};

static void batch_release(struct shared_batch *batch)
{
    if (!batch || atomic_fetch_sub(&batch->references, 1) != 1)
        return;
    batch->array.release(&batch->array);
    mem_free(batch);
}

void duck_chunks_reset(struct chunks *chunks)
{
    batch_release(chunks->batch);
    *chunks = (struct chunks){0};
}

varve_status duck_chunks_start(struct chunks *chunks, struct ArrowArray *batch, varve_error *err)
{
    duck_chunks_reset(chunks);
    chunks->batch = mem_alloc(1, sizeof *chunks->batch);
    if (!chunks->batch) {
        batch->release(batch);
        return error_no_memory(err);
    }
    atomic_init(&chunks->batch->references, 1);
    chunks->batch->array = *batch;
    batch->release = NULL;
    return VARVE_OK;
}

static void release_chunk(struct ArrowArray *array)
{
    struct chunk *chunk = array->private_data;

    batch_release(chunk->batch);
    mem_free(chunk);
    array->release = NULL;
}

/* The importer keeps a chunk whole, and never moves a column out of it. */
static void release_view(struct ArrowArray *array)
{
    array->release = NULL;
}

static struct ArrowArray view_of(const struct ArrowArray *whole, int64_t start, int64_t count)
{
    struct ArrowArray view = *whole;

    view.offset += start;
    view.length = count;
    view.null_count = whole->null_count ? -1 : 0;
    view.release = release_view;
    return view;
}

/* The indexes are the scan's own memory, and no other chunk has these. */
static void narrow_dictionary(struct column *column)
{
    struct ArrowArray *array = &column->array;
    int32_t *indexes = (int32_t *)array->buffers[1] + array->offset;
    const int64_t count = array->length;
    int32_t least = INT32_MAX;
    int32_t most = 0;

    for (int64_t i = 0; i < count; i++) {
        least = MIN(least, indexes[i]);
        most = MAX(most, indexes[i]);
    }
    for (int64_t i = 0; i < count; i++)
        indexes[i] -= least;
    column->dictionary = view_of(array->dictionary, least, most - least + 1);
    array->dictionary = &column->dictionary;
}

static bool has_nested_columns(const struct ArrowArray *batch)
{
    for (int64_t i = 0; i < batch->n_children; i++) {
        if (batch->children[i]->n_children)
            return true;
    }
    return false;
}

varve_status duck_chunks_next(struct chunks *chunks, struct ArrowArray *out, varve_error *err)
{
    out->release = NULL;
    if (!chunks->batch || chunks->next_row == chunks->batch->array.length)
        return VARVE_OK;

    const struct ArrowArray *whole = &chunks->batch->array;
    const size_t count = (size_t)whole->n_children;
    struct chunk *chunk =
        mem_alloc(1, sizeof *chunk + count * (sizeof(struct column) + sizeof(struct ArrowArray *)));
    if (!chunk)
        return error_no_memory(err);

    atomic_fetch_add(&chunks->batch->references, 1);
    chunk->batch = chunks->batch;
    *out = *whole;
    if (!has_nested_columns(whole))
        out->length = MIN(whole->length - chunks->next_row, DUCK_CHUNK_ROWS);
    out->children = (struct ArrowArray **)(chunk->columns + count);
    out->release = release_chunk;
    out->private_data = chunk;
    for (size_t i = 0; i < count; i++) {
        struct column *column = &chunk->columns[i];

        column->array = view_of(whole->children[i], chunks->next_row, out->length);
        if (column->array.dictionary)
            narrow_dictionary(column);
        out->children[i] = &column->array;
    }
    chunks->next_row += out->length;
    return VARVE_OK;
}
