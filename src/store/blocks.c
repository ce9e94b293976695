#include "store/blocks.h"

#include "base/cache.h"
#include "base/intern.h"
#include "base/limits.h"
#include "base/mem.h"

#define BLOCK_BYTES (64 * KIB)

/* Longer runs of missing blocks are split, so that several connections share the work. */
#define REQUEST_BYTES (4 * MIB)

/* A gap up to this size costs less to read through than another request. */
#define GAP_BYTES (2 * BLOCK_BYTES)

struct block {
    struct cache_item item;
    uint8_t bytes[];
};

/* The missing blocks of some ranges, joined into requests. */
struct fetch {
    struct store *store;
    struct cache *cache;
    struct store_range *runs;
    size_t count;
    size_t capacity;
    uint64_t bytes;
    struct intern planned;

    /* For a read: the range that is wanted now, and where it goes. */
    const struct store_range *wanted;
    uint8_t *out;
};

static void block_destroy(struct cache_item *item)
{
    mem_free(item);
}

static void deliver(const struct fetch *fetch, uint64_t offset, struct slice bytes)
{
    if (!fetch->wanted)
        return;
    const uint64_t start = MAX(offset, fetch->wanted->offset);
    const uint64_t end = MIN(offset + bytes.length, fetch->wanted->offset + fetch->wanted->length);

    if (start < end)
        memcpy(fetch->out + (start - fetch->wanted->offset), bytes.data + (start - offset),
               end - start);
}

static varve_status plan_block(struct fetch *fetch, const struct store_range *block,
                               varve_error *err)
{
    struct store_range *last = fetch->count ? &fetch->runs[fetch->count - 1] : NULL;
    const uint64_t end = last ? last->offset + last->length : 0;

    fetch->bytes += block->length;
    if (last && block->offset >= end && block->offset - end <= GAP_BYTES &&
        last->length < REQUEST_BYTES && last->object_size == block->object_size &&
        strcmp(last->location, block->location) == 0) {
        fetch->bytes += block->offset - end;
        last->length = block->offset + block->length - last->offset;
        return VARVE_OK;
    }
    TRY(MEM_GROW(fetch->runs, fetch->capacity, fetch->count + 1, err));
    fetch->runs[fetch->count++] = *block;
    return VARVE_OK;
}

/* Delivers the blocks of `range` that are cached, and plans the others while under `budget`. */
static varve_status plan_range(struct fetch *fetch, const struct store_range *range,
                               uint64_t budget, varve_error *err)
{
    const uint64_t end = MIN(range->offset + range->length, range->object_size);
    struct cache_key key = cache_key_of(range->location, range->object_size, CACHE_STORE_BLOCK);
    struct store_range block = *range;

    for (block.offset = range->offset / BLOCK_BYTES * BLOCK_BYTES;
         block.offset < end && fetch->bytes < budget; block.offset += BLOCK_BYTES) {
        const uint32_t planned_before = fetch->planned.count;
        uint32_t id;

        block.length = MIN(BLOCK_BYTES, range->object_size - block.offset);
        key.part = block.offset;
        struct cache_item *item = cache_find(fetch->cache, &key);
        if (item) {
            deliver(fetch, block.offset, slice_of(((struct block *)item)->bytes, block.length));
            cache_item_release(item);
            continue;
        }
        TRY(intern_add(&fetch->planned, slice_of(&key, sizeof key), &id, err));
        if (id == planned_before)
            TRY(plan_block(fetch, &block, err));
    }
    return VARVE_OK;
}

static varve_status keep_run(const struct fetch *fetch, const struct store_range *run,
                             struct slice bytes, varve_error *err)
{
    struct cache_key key = cache_key_of(run->location, run->object_size, CACHE_STORE_BLOCK);

    if (bytes.length != run->length)
        return backend_ends_early(run->location, run->offset + run->length, err);
    deliver(fetch, run->offset, bytes);
    for (size_t at = 0; fetch->cache && at < bytes.length; at += BLOCK_BYTES) {
        const size_t length = MIN(BLOCK_BYTES, bytes.length - at);
        struct block *block = mem_alloc(1, sizeof *block + length);

        if (!block)
            return error_no_memory(err);
        cache_item_init(&block->item, block_destroy);
        memcpy(block->bytes, bytes.data + at, length);
        key.part = run->offset + at;
        cache_add(fetch->cache, &key, &block->item, sizeof *block + length);
        cache_item_release(&block->item);
    }
    return VARVE_OK;
}

static varve_status fetch_planned(const struct fetch *fetch, varve_error *err)
{
    struct store_read *reads = NULL;
    struct buf *bodies = NULL;
    varve_status rc;

    TRY_DONE(MEM_NEW(reads, fetch->count, err));
    TRY_DONE(MEM_NEW(bodies, fetch->count, err));
    for (size_t i = 0; i < fetch->count; i++) {
        const struct store_range *run = &fetch->runs[i];

        reads[i] = (struct store_read){run->location, &bodies[i], .offset = run->offset,
                                       .length = run->length};
    }
    rc = store_read_together(fetch->store, reads, fetch->count, err);
    for (size_t i = 0; i < fetch->count; i++) {
        if (rc == VARVE_OK)
            rc = keep_run(fetch, &fetch->runs[i], buf_slice(&bodies[i]), err);
        buf_reset(&bodies[i]);
    }

done:
    mem_free(reads);
    mem_free(bodies);
    return rc;
}

static varve_status fetch_finish(struct fetch *fetch, varve_status rc, varve_error *err)
{
    if (rc == VARVE_OK && fetch->count > 0)
        rc = fetch_planned(fetch, err);
    mem_free(fetch->runs);
    intern_reset(&fetch->planned);
    return rc;
}

varve_status blocks_read(struct store_file *file, uint64_t offset, size_t length, void *out,
                         varve_error *err)
{
    const struct store_range range = {file->location, file->size, offset, length};
    struct fetch fetch = {file->store, store_runtime(file->store)->cache, .wanted = &range,
                          .out = out};

    if (!fetch.cache)
        return fetch_finish(&fetch, plan_block(&fetch, &range, err), err);
    return fetch_finish(&fetch, plan_range(&fetch, &range, UINT64_MAX, err), err);
}

varve_status blocks_prefetch(struct store *store, const struct store_range *ranges, size_t count,
                             varve_error *err)
{
    const struct runtime *runtime = store_runtime(store);
    struct fetch fetch = {store, runtime->cache};
    varve_status rc = VARVE_OK;

    /* What does not fit in a share of the memory is left to the reads themselves. */
    for (size_t i = 0; i < count && fetch.cache && rc == VARVE_OK; i++)
        rc = plan_range(&fetch, &ranges[i], runtime->memory_limit / 8, err);
    return fetch_finish(&fetch, rc, err);
}
