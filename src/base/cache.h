/* A thread-safe cache, bounded in bytes, of immutable objects that were read from files.
 *
 * An object embeds a `struct cache_item` as its first member and is counted by reference, so that
 * eviction never frees what a reader holds. With a NULL cache nothing is ever found, and an object
 * lives until its last release. Since the files never change, nothing needs invalidating. */
#ifndef BASE_CACHE_H
#define BASE_CACHE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum cache_kind {
    CACHE_STORE_BLOCK = 1,
    CACHE_PARQUET_FOOTER,
    CACHE_PARQUET_PAGE_INDEX,
    CACHE_PARQUET_DICTIONARY,
    CACHE_PARQUET_PAGE,
    CACHE_MANIFEST,
    CACHE_MANIFEST_LIST,
    CACHE_SERIES_DIRECTORY,
    CACHE_TIME_RUNS,
    CACHE_DELETED_ROWS,
    CACHE_KEY_INDEX,
};

struct cache_key {
    uint64_t file[2]; /* A 128-bit hash of the file's location and size. */
    uint64_t kind;    /* An enum cache_kind. */
    uint64_t part;    /* Which of that kind in the file, such as an offset. */
};

struct cache_key cache_key_of(const char *location, uint64_t size, enum cache_kind kind);

struct cache_item {
    atomic_size_t references;
    void (*destroy)(struct cache_item *item);

    /* The cache's own, under its lock. */
    struct cache_key key;
    size_t bytes;
    uint64_t used;
    bool was_found;
    struct cache_item *next_in_bucket;
    struct cache_item *newer;
    struct cache_item *older;
};

/* Starts with one reference, the caller's. */
void cache_item_init(struct cache_item *item, void (*destroy)(struct cache_item *item));
void cache_item_retain(struct cache_item *item);

/* Accepts NULL. */
void cache_item_release(struct cache_item *item);

struct cache;

varve_status cache_new(size_t capacity_bytes, struct cache **out, varve_error *err);
void cache_free(struct cache *cache);

/* A new reference, or NULL. */
struct cache_item *cache_find(struct cache *cache, const struct cache_key *key);

/* Offers an item that is in no cache yet; the caller keeps its own reference. The cache may
 * decline, and does when it has the key already. */
void cache_add(struct cache *cache, const struct cache_key *key, struct cache_item *item,
               size_t bytes);

/* Evicts all items of the files that these keys are of. It looks at every item. */
void cache_forget_files(struct cache *cache, const struct cache_key *files, size_t count);

#endif
