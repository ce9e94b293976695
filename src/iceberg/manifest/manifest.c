/* The life of a manifest in memory: inheritance, loading and caching. */
#include "base/hash.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/pool.h"
#include "iceberg/manifest/format.h"

/* Less is parsed sooner than another thread wakes. */
#define SHARED_PARSE_BYTES (64 * KIB)

static void manifest_destroy(struct cache_item *item)
{
    struct manifest *manifest = (struct manifest *)item;

    arena_reset(&manifest->arena);
    mem_free(manifest);
}

void manifest_release(const struct manifest *manifest)
{
    cache_item_release((struct cache_item *)manifest);
}

varve_status manifest_new(size_t count, struct manifest **out, varve_error *err)
{
    TRY(MEM_NEW(*out, 1, err));
    cache_item_init(&(*out)->item, manifest_destroy);
    (*out)->count = count;
    return ARENA_NEW(&(*out)->arena, (*out)->entries, count, err);
}

static varve_status inherit_numbers(struct manifest_entry *entry, const struct manifest_file *file,
                                    varve_error *err)
{
    if (entry->snapshot_id == SNAPSHOT_NONE)
        entry->snapshot_id = file->added_snapshot_id;
    if (entry->sequence_number == SEQUENCE_PENDING) {
        if (entry->status == ENTRY_EXISTING && file->sequence_number != 0)
            return error_set(err, VARVE_CORRUPT, "the entry of %s has no sequence number",
                             entry->file.location);
        entry->sequence_number = file->sequence_number;
    }

    /* Early version 2 writers did not record the file's own number. */
    if (entry->file_sequence_number == SEQUENCE_PENDING)
        entry->file_sequence_number =
            entry->status == ENTRY_ADDED ? file->sequence_number : entry->sequence_number;
    return VARVE_OK;
}

varve_status manifest_inherit(struct manifest *manifest, const struct manifest_file *file,
                              varve_error *err)
{
    int64_t next_row_id = file->holds_deletes ? ROW_ID_NONE : file->first_row_id;

    for (size_t i = 0; i < manifest->count; i++) {
        struct manifest_entry *entry = &manifest->entries[i];

        TRY(inherit_numbers(entry, file, err));
        if ((entry->file.content != CONTENT_DATA) != file->holds_deletes)
            return error_set(err, VARVE_CORRUPT, "data files and delete files are mixed");
        if (next_row_id == ROW_ID_NONE || entry->file.first_row_id != ROW_ID_NONE ||
            entry->status == ENTRY_DELETED)
            continue;
        entry->file.first_row_id = next_row_id;
        if (__builtin_add_overflow(next_row_id, entry->file.record_count, &next_row_id))
            return error_set(err, VARVE_CORRUPT, "the row ids overflow");
    }
    return VARVE_OK;
}

/* What entries inherit is part of the key, since it differs between attempts at a commit. */
static struct cache_key manifest_key(const struct manifest_file *file)
{
    const int64_t inherited[] = {file->sequence_number, file->added_snapshot_id, file->first_row_id,
                                 file->spec_id};
    struct cache_key key = cache_key_of(file->location, (uint64_t)file->size, CACHE_MANIFEST);

    key.part = hash_bytes(slice_of(inherited, sizeof inherited));
    return key;
}

static void remember(struct cache *cache, const struct manifest_file *file,
                     struct manifest *manifest)
{
    const struct cache_key key = manifest_key(file);

    cache_add(cache, &key, &manifest->item, sizeof *manifest + manifest->arena.bytes);
}

varve_status manifest_from_entries(struct cache *cache, const struct metadata *metadata,
                                   const struct manifest_file *file,
                                   const struct manifest_entry *entries, size_t count,
                                   struct manifest **out, varve_error *err)
{
    struct manifest *manifest = NULL;
    varve_status rc;

    *out = NULL;
    TRY_DONE(manifest_new(count, &manifest, err));
    for (size_t i = 0; i < count; i++) {
        struct manifest_entry *entry = &manifest->entries[i];

        *entry = entries[i];
        TRY_DONE(data_file_copy(&manifest->arena, metadata, &entries[i].file, &entry->file, err));
    }
    TRY_DONE(manifest_inherit(manifest, file, err));
    remember(cache, file, manifest);
    *out = manifest;
    manifest = NULL;

done:
    manifest_release(manifest);
    return rc;
}

struct parsing {
    const struct slice *contents;
    const struct metadata *metadata;
    const struct manifest_file *files;
    struct manifest **out;
};

static varve_status parse_one(void *context, size_t index, unsigned worker, varve_error *err)
{
    const struct parsing *parsing = context;

    (void)worker;
    return manifest_parse(parsing->contents[index], parsing->metadata, &parsing->files[index],
                          &parsing->out[index], err);
}

varve_status manifests_parse(struct pool *pool, const struct slice *contents,
                             const struct metadata *metadata, const struct manifest_file *files,
                             size_t count, struct manifest **out, varve_error *err)
{
    struct parsing parsing = {contents, metadata, files, out};
    size_t bytes = 0;

    for (size_t i = 0; i < count; i++) {
        bytes += contents[i].length;
        out[i] = NULL;
    }

    const varve_status rc =
        pool_for(bytes >= SHARED_PARSE_BYTES ? pool : NULL, count, parse_one, &parsing, err);
    for (size_t i = 0; i < count && rc != VARVE_OK; i++) {
        manifest_release(out[i]);
        out[i] = NULL;
    }
    return rc;
}

/* Loads up to FETCH_TOGETHER manifests. */
static varve_status load_some(struct store *store, struct cache *cache,
                              const struct metadata *metadata, const struct manifest_file *files,
                              size_t count, struct manifest **out, varve_error *err)
{
    const char *locations[FETCH_TOGETHER];
    size_t indexes[FETCH_TOGETHER];
    struct manifest_file wanted[FETCH_TOGETHER];
    struct slice contents[FETCH_TOGETHER];
    struct manifest *parsed[FETCH_TOGETHER];
    struct buf bytes[FETCH_TOGETHER] = {0};
    size_t missing = 0;
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < count; i++) {
        const struct cache_key key = manifest_key(&files[i]);

        out[i] = (struct manifest *)cache_find(cache, &key);
        if (!out[i]) {
            locations[missing] = files[i].location;
            wanted[missing] = files[i];
            indexes[missing++] = i;
        }
    }
    if (!missing)
        return VARVE_OK;
    TRY_DONE(store_get_many(store, locations, bytes, missing, err));
    for (size_t i = 0; i < missing; i++)
        contents[i] = buf_slice(&bytes[i]);
    TRY_DONE(manifests_parse(store_runtime(store)->pool, contents, metadata, wanted, missing,
                             parsed, err));
    for (size_t i = 0; i < missing; i++) {
        out[indexes[i]] = parsed[i];
        remember(cache, &wanted[i], parsed[i]);
    }

done:
    for (size_t i = 0; i < missing; i++)
        buf_reset(&bytes[i]);
    return rc;
}

varve_status manifests_load(struct store *store, struct cache *cache,
                            const struct metadata *metadata, const struct manifest_file *files,
                            size_t count, struct manifest **out, varve_error *err)
{
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < count; i++)
        out[i] = NULL;
    for (size_t start = 0; start < count && rc == VARVE_OK; start += FETCH_TOGETHER)
        rc = load_some(store, cache, metadata, files + start, MIN(count - start, FETCH_TOGETHER),
                       out + start, err);
    for (size_t i = 0; i < count && rc != VARVE_OK; i++) {
        manifest_release(out[i]);
        out[i] = NULL;
    }
    return rc;
}
