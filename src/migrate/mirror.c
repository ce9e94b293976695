#include "migrate/mirror.h"

#include "base/hash.h"
#include "base/limits.h"
#include "base/mem.h"
#include "maintain/reach.h"
#include "parquet/read/verify.h"
#include "store/location.h"

#define BLOCK_BYTES (8 * MIB)

static bool find_listed(const struct staging *staging, const char *location, uint64_t *size)
{
    const char *path = location_below(location, staging->folder);
    uint32_t id;

    if (!path || !intern_find(&staging->mirror->listed, slice_of_text(path), &id))
        return false;
    *size = staging->mirror->sizes[id];
    return true;
}

varve_status mirror_survey(struct mirror *mirror, const struct staging *staging, bool *is_whole,
                           varve_error *err)
{
    struct store_listing listing = {0};
    varve_status rc;

    TRY_DONE(store_list(staging->to->store, staging->folder, "", true, &listing, err));
    TRY_DONE(MEM_NEW(mirror->sizes, listing.count, err));
    for (size_t i = 0; i < listing.count; i++) {
        const char *path = location_below(listing.objects[i].location, staging->folder);
        uint32_t id;

        if (!path)
            continue;
        TRY_DONE(intern_add(&mirror->listed, slice_of_text(path), &id, err));
        mirror->sizes[id] = listing.objects[i].size;
    }
    *is_whole = true;
    for (uint32_t i = 0; i < mirror->reached.count && *is_whole; i++) {
        const char *location = locations_get(&mirror->reached, i);
        uint64_t size;

        *is_whole = !location_is_under(location, staging->folder) ||
                    (find_listed(staging, location, &size) && size > 0);
    }
done:
    store_listing_reset(&listing);
    return rc;
}

/* `tail` has the file's last bytes. One that Varve cannot read is taken as it is. */
static varve_status verify(const struct original *original, struct slice tail, varve_error *err)
{
    const struct parquet_read_options options = {.tail = tail, .uncached = true};
    struct parquet_file *file = NULL;
    varve_status rc = parquet_file_open(original->store, store_runtime(original->store),
                                        original->location, original->size, &options, &file, err);

    if (rc == VARVE_OK)
        rc = parquet_file_verify(file, err);
    parquet_file_close(file);
    return rc == VARVE_UNSUPPORTED || rc == VARVE_LIMIT ? VARVE_OK : rc;
}

/* Hashes an object, past every cache, and passes its bytes to `writer` unless that is NULL. */
static varve_status read_through(const struct staging *staging, const struct original *from,
                                 struct store_writer *writer, uint64_t *hash, varve_error *err)
{
    struct buf block = {0};
    varve_status rc = VARVE_OK;

    *hash = 0;
    for (uint64_t offset = 0; offset < from->size; offset += BLOCK_BYTES) {
        struct store_read read = {from->location, &block, .offset = offset,
                                  .length = MIN(BLOCK_BYTES, from->size - offset)};

        TRY_DONE(progress_report(staging->to->progress, staging->to->name,
                                 staging->mirror->bytes_written + (writer ? offset : 0), 0, err));
        TRY_DONE(store_read_together(from->store, &read, 1, err));
        *hash = XXH3_64bits_withSeed(block.data, block.length, *hash);
        if (writer)
            TRY_DONE(store_writer_write(writer, buf_slice(&block), err));
    }
    if (from->is_parquet)
        rc = verify(from, buf_slice(&block), err);
    if (rc == VARVE_CORRUPT)
        error_prefix(err, "the source is damaged");
done:
    buf_reset(&block);
    return rc;
}

static varve_status refuse_unlike(const char *location, varve_error *err)
{
    return error_set(err, VARVE_IO, "%s does not read back as it was written", location);
}

static varve_status hash_copy(const struct staging *staging, const char *location, uint64_t size,
                              uint64_t *hash, varve_error *err)
{
    return read_through(staging, &(struct original){staging->to->store, location, size}, NULL, hash,
                        err);
}

static varve_status write_checked(const struct staging *staging, const struct original *from,
                                  const char *to, varve_error *err)
{
    struct store_writer *writer = NULL;
    uint64_t sent;
    uint64_t stored;
    varve_status rc;

    TRY_DONE(store_writer_open(staging->to->store, to, &writer, err));
    TRY_DONE(read_through(staging, from, writer, &sent, err));
    TRY_DONE(store_writer_finish(writer, err));
    TRY_DONE(hash_copy(staging, to, from->size, &stored, err));
    if (stored != sent)
        rc = refuse_unlike(to, err);
done:
    store_writer_free(writer);
    return rc;
}

/* A disk shows a file while it is being written, so it gets its name afterwards. The first name is
 * one that the sweep for orphans knows. */
static varve_status write_whole(struct staging *staging, const struct original *from,
                                const char *to, bool exists, varve_error *err)
{
    struct store *target = staging->to->store;
    char uuid[UUID_TEXT_SIZE];
    struct store_object found;

    if (location_scheme(to) != SCHEME_FILE)
        return write_checked(staging, from, to, err);
    runtime_uuid(staging->to->runtime, uuid);

    const char *temporary =
        arena_format(&staging->arena, "%s/data/%s.parquet", staging->folder, uuid);
    if (!temporary)
        return error_no_memory(err);

    varve_status rc = write_checked(staging, from, temporary, err);
    if (rc == VARVE_OK && exists)
        rc = store_delete(target, to, err);
    if (rc == VARVE_OK && !store_link(target, temporary, to))
        rc = store_stat(target, to, &found, NULL) == VARVE_OK
                 ? error_set(err, VARVE_CONFLICT, "another backup is writing %s", to)
                 : error_set(err, VARVE_IO, "create %s: no hard link could be made", to);
    status_ignore(store_delete(target, temporary, NULL));
    return rc;
}

static varve_status compare(const struct staging *staging, const struct original *from,
                            const char *to, bool *is_same, varve_error *err)
{
    uint64_t wanted;
    uint64_t found;

    TRY(read_through(staging, from, NULL, &wanted, err));
    TRY(hash_copy(staging, to, from->size, &found, err));
    *is_same = found == wanted;
    return VARVE_OK;
}

varve_status mirror_file(struct staging *staging, const struct original *from, const char *to,
                         varve_error *err)
{
    struct mirror *mirror = staging->mirror;
    const struct slice key = slice_of(to, strlen(to) + 1);
    const bool is_reached = intern_find(&mirror->reached, key, NULL);
    uint64_t listed_size;
    const bool exists = find_listed(staging, to, &listed_size);
    bool is_same = exists && listed_size == from->size;
    struct store_object source;

    if (is_same && is_reached && mirror->builds_on_current)
        return VARVE_OK;
    TRY(store_stat(from->store, from->location, &source, err));
    if (source.size != from->size)
        return error_set(err, VARVE_CORRUPT, "%s does not have the size that its manifest gives",
                         from->location);
    TRY(locations_add(&mirror->unsynced, to, err));
    if (is_same && !intern_find(mirror->checked, key, NULL))
        TRY(compare(staging, from, to, &is_same, err));
    if (is_same)
        return locations_add(mirror->checked, to, err);

    /* A UUID in the name shows that it is a damaged copy of the same file. */
    if (exists && !is_reached && !reach_name_is_unique(location_name(to)))
        return error_set(err, VARVE_EXISTS, "%s is in the way, and differs from %s", to,
                         from->location);
    TRY(write_whole(staging, from, to, exists, err));
    mirror->files_written++;
    mirror->bytes_written += from->size;
    return locations_add(mirror->checked, to, err);
}

varve_status mirror_check_deletes(const struct staging *staging, const struct data_file *file,
                                  struct slice vector, varve_error *err)
{
    const struct original written = {staging->to->store, file->location, (uint64_t)file->size};
    struct buf stored = {0};
    varve_status rc = store_get(written.store, written.location, &stored, err);

    if (rc == VARVE_OK && (stored.length != written.size ||
                           (vector.length && !slice_equal(vector, buf_slice(&stored)))))
        rc = VARVE_CORRUPT;
    if (rc == VARVE_OK && !vector.length)
        rc = verify(&written, buf_slice(&stored), err);
    buf_reset(&stored);
    return rc == VARVE_CORRUPT ? refuse_unlike(written.location, err) : rc;
}

varve_status mirror_sync(const struct staging *staging, varve_error *err)
{
    const struct intern *unsynced = &staging->mirror->unsynced;
    const char **locations;

    TRY(MEM_NEW(locations, unsynced->count, err));
    for (uint32_t i = 0; i < unsynced->count; i++)
        locations[i] = locations_get(unsynced, i);

    const varve_status rc = store_sync(staging->to->store, locations, unsynced->count, err);
    mem_free(locations);
    return rc;
}

void mirror_reset(struct mirror *mirror)
{
    intern_reset(&mirror->reached);
    intern_reset(&mirror->listed);
    intern_reset(&mirror->unsynced);
    mem_free(mirror->sizes);
    *mirror = (struct mirror){0};
}
