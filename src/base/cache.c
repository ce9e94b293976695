/* Eviction is by least recent use, but a page or block gets into a full cache only if it was
 * offered before, and later than the item that it would push out was last used. A scan larger than
 * the cache then keeps a stable part of its pages, where plain LRU would evict each one just before
 * its next use; a single scan leaves the hot objects in place; and new work takes over on its
 * second run. */
#include "base/cache.h"

#include <pthread.h>

#include "base/hash.h"
#include "base/limits.h"
#include "base/mem.h"

enum {
    BUCKET_COUNT = 1 << 14,
};

/* Fresh memory is slow to touch, so a process that reads everything once takes no more than this.
 */
#define MOST_UNUSED_BYTES (256 * MIB)

struct offer {
    uint64_t hash;
    uint64_t time;
};

struct cache {
    pthread_mutex_t lock;
    size_t capacity_bytes;
    size_t bytes;
    size_t unused_bytes; /* Of items that have never been found. */
    uint64_t time;       /* Counts uses and offers. */
    struct cache_item *newest;
    struct cache_item *oldest;
    struct cache_item *buckets[BUCKET_COUNT];
    struct offer declined[BUCKET_COUNT];
};

struct cache_key cache_key_of(const char *location, uint64_t size, enum cache_kind kind)
{
    const XXH128_hash_t hash = XXH3_128bits_withSeed(location, strlen(location), size);

    return (struct cache_key){.file = {hash.low64, hash.high64}, .kind = kind};
}

void cache_item_init(struct cache_item *item, void (*destroy)(struct cache_item *item))
{
    *item = (struct cache_item){.references = 1, .destroy = destroy};
}

void cache_item_retain(struct cache_item *item)
{
    atomic_fetch_add_explicit(&item->references, 1, memory_order_relaxed);
}

void cache_item_release(struct cache_item *item)
{
    if (item && atomic_fetch_sub_explicit(&item->references, 1, memory_order_acq_rel) == 1)
        item->destroy(item);
}

varve_status cache_new(size_t capacity_bytes, struct cache **out, varve_error *err)
{
    TRY(MEM_NEW(*out, 1, err));
    pthread_mutex_init(&(*out)->lock, NULL);
    (*out)->capacity_bytes = capacity_bytes;
    return VARVE_OK;
}

static void release_from(struct cache_item *item)
{
    while (item) {
        struct cache_item *older = item->older;
        cache_item_release(item);
        item = older;
    }
}

void cache_free(struct cache *cache)
{
    if (!cache)
        return;
    release_from(cache->newest);
    pthread_mutex_destroy(&cache->lock);
    mem_free(cache);
}

static uint64_t hash_key(const struct cache_key *key)
{
    return hash_bytes(slice_of(key, sizeof *key));
}

static struct cache_item **find_link(struct cache *cache, const struct cache_key *key)
{
    struct cache_item **link = &cache->buckets[hash_key(key) % BUCKET_COUNT];

    while (*link && memcmp(&(*link)->key, key, sizeof *key) != 0)
        link = &(*link)->next_in_bucket;
    return link;
}

static void unlist(struct cache *cache, struct cache_item *item)
{
    *(item->newer ? &item->newer->older : &cache->newest) = item->older;
    *(item->older ? &item->older->newer : &cache->oldest) = item->newer;
}

static void list_as_newest(struct cache *cache, struct cache_item *item)
{
    item->used = ++cache->time;
    item->newer = NULL;
    item->older = cache->newest;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = item;
    cache->newest = item;
}

struct cache_item *cache_find(struct cache *cache, const struct cache_key *key)
{
    if (!cache)
        return NULL;

    pthread_mutex_lock(&cache->lock);
    struct cache_item *item = *find_link(cache, key);
    if (item) {
        unlist(cache, item);
        list_as_newest(cache, item);
        cache->unused_bytes -= item->was_found ? 0 : item->bytes;
        item->was_found = true;
        cache_item_retain(item);
    }
    pthread_mutex_unlock(&cache->lock);
    return item;
}

static bool admits(struct cache *cache, const struct cache_key *key, size_t bytes)
{
    const bool bulk = key->kind == CACHE_PARQUET_PAGE || key->kind == CACHE_STORE_BLOCK;
    const bool has_room = cache->bytes + bytes <= cache->capacity_bytes;

    if (bytes > cache->capacity_bytes / 2)
        return false;
    if (!bulk || (has_room && cache->unused_bytes < MOST_UNUSED_BYTES))
        return true;

    const uint64_t hash = hash_key(key);
    struct offer *last = &cache->declined[hash % BUCKET_COUNT];
    if (last->hash == hash && (has_room || last->time > cache->oldest->used)) {
        *last = (struct offer){0};
        return true;
    }

    /* A toss, or two keys of one bucket would wipe out each other's offers for ever. */
    const bool is_recent =
        last->time && last->hash != hash && cache->time - last->time < BUCKET_COUNT;
    cache->time++;
    if (!is_recent || hash_bytes(slice_of(&cache->time, sizeof cache->time)) & 1)
        *last = (struct offer){hash, cache->time};
    return false;
}

/* Evicted items are chained through `older`, to be released outside the lock. */
static void evict(struct cache *cache, struct cache_item *item, struct cache_item **evicted)
{
    unlist(cache, item);
    *find_link(cache, &item->key) = item->next_in_bucket;
    cache->bytes -= item->bytes;
    cache->unused_bytes -= item->was_found ? 0 : item->bytes;
    item->older = *evicted;
    *evicted = item;
}

static struct cache_item *evict_to_capacity(struct cache *cache)
{
    struct cache_item *evicted = NULL;

    while (cache->bytes > cache->capacity_bytes)
        evict(cache, cache->oldest, &evicted);
    return evicted;
}

void cache_add(struct cache *cache, const struct cache_key *key, struct cache_item *item,
               size_t bytes)
{
    if (!cache)
        return;

    pthread_mutex_lock(&cache->lock);
    struct cache_item **link = find_link(cache, key);
    if (!*link && admits(cache, key, bytes)) {
        cache_item_retain(item);
        item->key = *key;
        item->bytes = bytes;
        item->was_found = false;
        item->next_in_bucket = NULL;
        *link = item;
        list_as_newest(cache, item);
        cache->bytes += bytes;
        cache->unused_bytes += bytes;
    }
    struct cache_item *evicted = evict_to_capacity(cache);
    pthread_mutex_unlock(&cache->lock);
    release_from(evicted);
}

static bool is_of_one(const struct cache_item *item, const struct cache_key *files, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (item->key.file[0] == files[i].file[0] && item->key.file[1] == files[i].file[1])
            return true;
    }
    return false;
}

void cache_forget_files(struct cache *cache, const struct cache_key *files, size_t count)
{
    struct cache_item *evicted = NULL;

    if (!cache)
        return;
    pthread_mutex_lock(&cache->lock);
    for (struct cache_item *item = cache->oldest, *next; item; item = next) {
        next = item->newer;
        if (is_of_one(item, files, count))
            evict(cache, item, &evicted);
    }
    pthread_mutex_unlock(&cache->lock);
    release_from(evicted);
}
