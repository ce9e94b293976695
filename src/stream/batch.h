/* What the messages of one commit have become: rows, and dead letters. */
#ifndef STREAM_BATCH_H
#define STREAM_BATCH_H

#include "base/mem.h"
#include "column/vector.h"

/* All zero is empty. */
struct batch {
    struct vector *chunks; /* Of the layout's `row` type, none of them empty. */
    size_t chunk_count;
    size_t chunk_capacity;
    struct vector letters; /* See dead_letters.h. */

    uint64_t messages;
    size_t bytes; /* Of memory, roughly. */
};

static inline void batch_reset(struct batch *batch)
{
    for (size_t i = 0; i < batch->chunk_count; i++)
        vector_reset(&batch->chunks[i]);
    mem_free(batch->chunks);
    vector_reset(&batch->letters);
    *batch = (struct batch){0};
}

#endif
