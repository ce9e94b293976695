#include "table/commit/batch_files.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "table/clock.h"

/* Spark passes over a folder with such a name when it removes orphans. Trino does not. */
#define FOLDER "metadata/_batch-ids/"
#define SUFFIX ".ids"

#define BUCKET_MEAN 512
#define CHECKSUM_BYTES 8
#define SLOT_BYTES 16
#define MOST_ENTRIES (1 << 24) /* In a file that we read. */

/* A new file takes in one that is up to this many times its size, until it is full. */
#define GROWTH 8
#define FULL_ENTRIES (1 << 20)

static size_t bucket_count(const struct batch_file *file)
{
    return (size_t)file->count / BUCKET_MEAN + 1;
}

static size_t bucket_bytes(const struct batch_file *file)
{
    return CHECKSUM_BYTES + (size_t)file->slots * SLOT_BYTES;
}

static size_t bucket_of(const struct batch_file *file, uint64_t hash)
{
    return hash % bucket_count(file);
}

static uint64_t checksum(const struct batch_file *file, const uint8_t *bucket, size_t index)
{
    return XXH3_64bits_withSeed(bucket + CHECKSUM_BYTES, bucket_bytes(file) - CHECKSUM_BYTES,
                                index);
}

static varve_status explain(varve_status rc, varve_error *err)
{
    if (rc == VARVE_NOT_FOUND || rc == VARVE_CORRUPT)
        error_prefix(err,
                     "the table's older batch ids cannot be read; restore them, or forget them "
                     "by unsetting " PROPERTY_BATCH_FILES);
    return rc;
}

/* The list. */

static bool take_count(const char **at, int64_t *out)
{
    if (**at != ':')
        return false;

    const struct slice digits = slice_of(*at + 1, strspn(*at + 1, "0123456789"));
    *at += 1 + digits.length;
    return int64_parse(digits, out);
}

static bool take_file(const char **at, struct batch_file *out)
{
    const char *uuid = *at;

    *at = uuid_text_skip(uuid);
    if (!*at)
        return false;
    *out = (struct batch_file){0};
    memcpy(out->uuid, uuid, UUID_TEXT_SIZE - 1);
    return take_count(at, &out->count) && take_count(at, &out->slots) &&
           take_count(at, &out->first_sequence_number) && take_count(at, &out->time_ms) &&
           out->count <= MOST_ENTRIES && out->slots <= out->count && (**at == ',' || !**at);
}

varve_status batch_files_list(struct arena *arena, const struct metadata *metadata,
                              struct batch_files *out, varve_error *err)
{
    const char *at = properties_get(&metadata->properties, PROPERTY_BATCH_FILES);

    *out = (struct batch_files){0};
    if (!at)
        return VARVE_OK;
    TRY(ARENA_NEW(arena, out->items, strlen(at) / UUID_TEXT_SIZE + 1, err));
    for (; *at; at += *at == ',') {
        if (!take_file(&at, &out->items[out->count++]))
            return explain(error_set(err, VARVE_CORRUPT, "the list of their files is malformed"),
                           err);
    }
    return VARVE_OK;
}

const char *batch_files_text(struct arena *arena, const struct batch_files *files)
{
    struct buf text = {0};

    for (size_t i = 0; i < files->count; i++) {
        const struct batch_file *file = &files->items[i];

        buf_put_format(&text, "%s%s:%" PRId64 ":%" PRId64 ":%" PRId64 ":%" PRId64, i ? "," : "",
                       file->uuid, file->count, file->slots, file->first_sequence_number,
                       file->time_ms);
    }

    const char *copy = text.failed ? NULL : arena_copy(arena, text.data, text.length);
    buf_reset(&text);
    return copy;
}

const char *batch_file_location(struct arena *arena, const char *folder,
                                const struct batch_file *file)
{
    return arena_format(arena, "%s/" FOLDER "%s" SUFFIX, folder, file->uuid);
}

bool batch_file_has_path(const char *path)
{
    const char *rest =
        strncmp(path, FOLDER, strlen(FOLDER)) == 0 ? uuid_text_skip(path + strlen(FOLDER)) : NULL;

    return rest && strcmp(rest, SUFFIX) == 0;
}

/* Reading. */

static varve_status locate_bucket(struct arena *arena, const struct table_state *state,
                                  const struct batch_file *file, size_t index,
                                  struct store_range *out, varve_error *err)
{
    *out = (struct store_range){batch_file_location(arena, state->metadata->location, file),
                                bucket_count(file) * bucket_bytes(file), index * bucket_bytes(file),
                                bucket_bytes(file)};
    return out->location ? VARVE_OK : error_no_memory(err);
}

/* Appends the entries of the buckets in `range`: those with `*hash`, or all if it is NULL. */
static varve_status read_buckets(struct store *store, const struct batch_file *file,
                                 const struct store_range *range, const uint64_t *hash,
                                 struct buf *entries, varve_error *err)
{
    const size_t size = bucket_bytes(file);
    struct store_file *object = NULL;
    struct buf bucket = {0};
    varve_status rc;

    TRY_DONE(buf_resize(&bucket, size, err));
    TRY_DONE(store_file_open(store, range->location, range->object_size, &object, err));
    for (uint64_t offset = range->offset; offset < range->offset + range->length; offset += size) {
        TRY_DONE(store_file_read(object, offset, size, bucket.data, err));
        if (load_u64(bucket.data) != checksum(file, bucket.data, offset / size))
            TRY_DONE(error_set(err, VARVE_CORRUPT, "%s is damaged", range->location));
        for (size_t at = CHECKSUM_BYTES; at < size; at += SLOT_BYTES) {
            const struct batch_entry entry = {load_u64(bucket.data + at),
                                              (int64_t)load_u64(bucket.data + at + 8)};

            if (entry.sequence_number && (!hash || entry.hash == *hash))
                TRY_DONE(buf_append(entries, &entry, sizeof entry, err));
        }
    }
done:
    store_file_close(object);
    buf_reset(&bucket);
    return rc;
}

varve_status batch_files_find(const struct table_state *state, uint64_t hash, struct buf *found,
                              varve_error *err)
{
    struct store_range *ranges;
    struct batch_files files;
    struct arena arena = {0};
    varve_status rc = batch_files_list(&arena, state->metadata, &files, err);

    if (rc != VARVE_OK || !files.count)
        goto done;
    TRY_DONE(ARENA_NEW(&arena, ranges, files.count, err));
    for (size_t i = 0; i < files.count; i++) {
        const struct batch_file *file = &files.items[i];

        TRY_DONE(locate_bucket(&arena, state, file, bucket_of(file, hash), &ranges[i], err));
    }
    rc = store_prefetch(state->store, ranges, files.count, err);
    for (size_t i = 0; i < files.count && rc == VARVE_OK; i++)
        rc = read_buckets(state->store, &files.items[i], &ranges[i], &hash, found, err);
    rc = explain(rc, err);
done:
    arena_reset(&arena);
    return rc;
}

varve_status batch_file_read(const struct table_state *state, const struct batch_file *file,
                             struct buf *entries, varve_error *err)
{
    struct store_range whole;
    struct arena arena = {0};
    varve_status rc;

    TRY_DONE(locate_bucket(&arena, state, file, 0, &whole, err));
    whole.length = whole.object_size;
    TRY_DONE(store_prefetch(state->store, &whole, 1, err));
    rc = read_buckets(state->store, file, &whole, NULL, entries, err);
done:
    arena_reset(&arena);
    return rc;
}

/* Writing. */

/* Fills in all of `file` but its name and time. */
static varve_status encode(const struct batch_entry *entries, size_t count, struct batch_file *file,
                           struct buf *out, varve_error *err)
{
    uint32_t *loads;

    file->count = (int64_t)count;
    file->first_sequence_number = INT64_MAX;
    TRY(MEM_NEW(loads, bucket_count(file), err));
    for (size_t i = 0; i < count; i++) {
        const uint32_t load = ++loads[bucket_of(file, entries[i].hash)];

        file->slots = MAX(file->slots, load);
        file->first_sequence_number = MIN(file->first_sequence_number, entries[i].sequence_number);
    }

    const size_t size = bucket_bytes(file);
    const varve_status rc = buf_resize(out, bucket_count(file) * size, err);
    if (rc == VARVE_OK) {
        memset(out->data, 0, out->length);
        for (size_t i = 0; i < count; i++) {
            const size_t bucket = bucket_of(file, entries[i].hash);
            uint8_t *slot =
                out->data + bucket * size + CHECKSUM_BYTES + (size_t)--loads[bucket] * SLOT_BYTES;

            store_u64(slot, entries[i].hash);
            store_u64(slot + 8, (uint64_t)entries[i].sequence_number);
        }
        for (size_t i = 0; i < bucket_count(file); i++)
            store_u64(out->data + i * size, checksum(file, out->data + i * size, i));
    }
    mem_free(loads);
    return rc;
}

static varve_status write_file(struct transaction *transaction, const struct table_state *base,
                               const struct buf *entries, struct batch_file *out, varve_error *err)
{
    struct buf bytes = {0};
    varve_status rc;

    *out = (struct batch_file){.time_ms = MAX(clock_latest_ms(base), 0)};
    runtime_uuid(base->runtime, out->uuid);

    const char *location =
        batch_file_location(transaction_arena(transaction), base->metadata->location, out);
    if (!location)
        return error_no_memory(err);
    TRY_DONE(encode((const struct batch_entry *)entries->data,
                    entries->length / sizeof(struct batch_entry), out, &bytes, err));
    TRY_DONE(transaction_own_object(transaction, location, err));
    rc = store_put(base->store, location, buf_slice(&bytes), err);
done:
    buf_reset(&bytes);
    return rc;
}

varve_status batch_files_add(struct transaction *transaction, const struct table_state *base,
                             struct buf *entries, int64_t *first_sequence_number, varve_error *err)
{
    const int64_t old_ms = clock_ago_us(base, BATCH_IDS_KEPT_DAYS * US_PER_DAY, true) / US_PER_MS;
    struct arena *arena = transaction_arena(transaction);
    int64_t count = (int64_t)(entries->length / sizeof(struct batch_entry));
    struct batch_files next = {.count = 1};
    struct batch_files files;
    size_t i = 0;

    TRY(batch_files_list(arena, base->metadata, &files, err));
    for (; i < files.count && files.items[i].count <= MIN(GROWTH * count, FULL_ENTRIES - count);
         i++) {
        TRY(explain(batch_file_read(base, &files.items[i], entries, err), err));
        count += files.items[i].count;
    }
    TRY(ARENA_NEW(arena, next.items, files.count + 1, err));
    TRY(write_file(transaction, base, entries, &next.items[0], err));
    *first_sequence_number = next.items[0].first_sequence_number;
    for (; i < files.count && (count < BATCH_IDS_KEPT || files.items[i].time_ms >= old_ms); i++) {
        next.items[next.count++] = files.items[i];
        count += files.items[i].count;
        *first_sequence_number = MIN(*first_sequence_number, files.items[i].first_sequence_number);
    }

    const char *text = batch_files_text(arena, &next);
    return text ? transaction_set_property(transaction, PROPERTY_BATCH_FILES, text, err)
                : error_no_memory(err);
}
