/* Picks the backend for each call, counts the call, and shows it to the interceptor. */
#include "store/store.h"

#include <stdatomic.h>
#include <string.h>

#include "base/arena.h"
#include "base/mem.h"
#include "store/backend.h"
#include "store/blocks.h"
#include "store/http/http.h"
#include "store/intercept.h"
#include "store/local/local.h"
#include "store/location.h"
#include "store/s3/s3.h"

/* Folders whose objects are read from a copy elsewhere. All zero is empty. Safe to share between
 * threads, since the list only grows, and at its head. */

struct mirrors {
    struct mirror *_Atomic newest;
};

struct mirror {
    struct mirror *older;
    char *original;
    char *copy;
};

static void mirror_free(struct mirror *mirror)
{
    mem_free(mirror->original);
    mem_free(mirror->copy);
    mem_free(mirror);
}

static varve_status mirrors_add(struct mirrors *mirrors, const char *original, const char *copy,
                                varve_error *err)
{
    struct mirror *mirror;

    for (mirror = mirrors->newest; mirror; mirror = mirror->older) {
        if (strcmp(mirror->original, original) == 0 && strcmp(mirror->copy, copy) == 0)
            return VARVE_OK;
    }
    TRY(MEM_NEW(mirror, 1, err));
    *mirror = (struct mirror){mirrors->newest, mem_strdup(original), mem_strdup(copy)};
    if (!mirror->original || !mirror->copy) {
        mirror_free(mirror);
        return error_no_memory(err);
    }
    while (!atomic_compare_exchange_weak(&mirrors->newest, &mirror->older, mirror))
        continue;
    return VARVE_OK;
}

static void mirrors_reset(struct mirrors *mirrors)
{
    for (struct mirror *mirror = mirrors->newest, *older; mirror; mirror = older) {
        older = mirror->older;
        mirror_free(mirror);
    }
    mirrors->newest = NULL;
}

/* Points `*location` at its copy, if it has one. The text then lives in `arena`. */
static varve_status mirrors_apply(const struct mirrors *mirrors, const char **location,
                                  struct arena *arena, varve_error *err)
{
    for (const struct mirror *mirror = mirrors->newest; mirror; mirror = mirror->older) {
        const char *rest = location_below(*location, mirror->original);

        if (!rest || location_is_under(*location, mirror->copy))
            continue;
        const char *moved = arena_format(arena, "%s/%s", mirror->copy, rest);
        if (!moved)
            return error_no_memory(err);
        *location = moved;
        break;
    }
    return VARVE_OK;
}

/* The store. */

struct store {
    const struct runtime *runtime;
    struct store_options options;
    struct backend *backends[SCHEME_UNKNOWN];
    struct backend *shared_memory;
    struct store_interceptor interceptor;
    struct mirrors mirrors;
    struct store_tally tally;
    struct http *http;
};

varve_status store_new(const struct runtime *runtime, const varve_property *options,
                       size_t option_count, struct store **out, varve_error *err)
{
    struct store *store;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(store, 1, err));
    store->runtime = runtime;
    TRY_DONE(store_options_read(options, option_count, &store->options, err));
    TRY_DONE(local_backend_new(runtime, &store->backends[SCHEME_FILE], err));
    TRY_DONE(memory_backend_new(runtime, &store->backends[SCHEME_MEMORY], err));
    TRY_DONE(http_new(runtime, &store->options, &store->tally, &store->http, err));
    TRY_DONE(s3_backend_new(store->http, &store->options, &store->backends[SCHEME_S3], err));
    TRY_DONE(web_backend_new(store->http, &store->backends[SCHEME_HTTP], err));
    *out = store;
    store = NULL;

done:
    store_free(store);
    return rc;
}

void store_free(struct store *store)
{
    if (!store)
        return;
    for (size_t i = 0; i < COUNT_OF(store->backends); i++) {
        if (store->backends[i])
            store->backends[i]->methods->destroy(store->backends[i]);
    }
    mirrors_reset(&store->mirrors);
    http_free(store->http);
    arena_reset(&store->options.arena);
    mem_free(store);
}

const struct runtime *store_runtime(const struct store *store)
{
    return store->runtime;
}

struct http *store_http(struct store *store)
{
    return store->http;
}

const struct store_options *store_options_of(const struct store *store)
{
    return &store->options;
}

void store_share_memory(struct store *store, struct store *owner)
{
    store->shared_memory = owner->backends[SCHEME_MEMORY];
}

void store_intercept(struct store *store, struct store_interceptor interceptor)
{
    store->interceptor = interceptor;
}

struct store_counts store_counts(const struct store *store)
{
    return (struct store_counts){store->tally.requests, store->tally.round_trips,
                                 store->tally.bytes_read, store->tally.bytes_written};
}

bool store_is_remote(const char *location)
{
    const enum location_scheme scheme = location_scheme(location);

    return scheme == SCHEME_S3 || scheme == SCHEME_HTTP;
}

static varve_status backend_for(struct store *store, const char *location, struct backend **out,
                                varve_error *err)
{
    const enum location_scheme scheme = location_scheme(location);

    if (scheme == SCHEME_UNKNOWN)
        return error_set(err, VARVE_UNSUPPORTED, "%s: no store handles this kind of location",
                         location);
    *out = scheme == SCHEME_MEMORY && store->shared_memory ? store->shared_memory
                                                           : store->backends[scheme];
    return VARVE_OK;
}

static varve_status writable_backend_for(struct store *store, const char *location,
                                         struct backend **out, varve_error *err)
{
    struct arena arena = {0};
    const char *actual = location;
    varve_status rc;

    TRY_DONE(mirrors_apply(&store->mirrors, &actual, &arena, err));
    TRY_DONE(backend_for(store, actual, out, err));
    if (actual != location || !(*out)->methods->create)
        rc = error_set(err, VARVE_UNSUPPORTED, "%s: this kind of store is read-only", actual);

done:
    arena_reset(&arena);
    return rc;
}

static varve_status before(struct store *store, enum store_call call, const char *location,
                           varve_error *err)
{
    const struct store_interceptor *hook = &store->interceptor;

    return hook->before ? hook->before(hook->context, call, location, err) : VARVE_OK;
}

static varve_status after(struct store *store, enum store_call call, const char *location,
                          varve_error *err)
{
    const struct store_interceptor *hook = &store->interceptor;

    return hook->after ? hook->after(hook->context, call, location, err) : VARVE_OK;
}

/* Remote backends count for themselves, since only they know of pages, parts and retries. */
static void tally(struct store *store, const char *location, size_t requests, uint64_t bytes_read,
                  uint64_t bytes_written)
{
    if (store_is_remote(location))
        return;
    store->tally.requests += requests;
    store->tally.round_trips += requests > 0;
    store->tally.bytes_read += bytes_read;
    store->tally.bytes_written += bytes_written;
}

/* Reading. */

varve_status store_add_mirror(struct store *store, const char *original, const char *copy,
                              varve_error *err)
{
    return mirrors_add(&store->mirrors, original, copy, err);
}

varve_status store_check_not_mirrored(struct store *store, const char *location, varve_error *err)
{
    struct arena arena = {0};
    const char *inside = arena_format(&arena, "%s/metadata", location);
    const char *actual = inside;
    varve_status rc =
        inside ? mirrors_apply(&store->mirrors, &actual, &arena, err) : error_no_memory(err);

    if (rc == VARVE_OK && actual != inside)
        rc = error_set(
            err, VARVE_INVALID,
            "this lake has opened a copy of %s, and reads that in its place; open the lake again",
            location);
    arena_reset(&arena);
    return rc;
}

static varve_status read_from_one_backend(struct store *store, struct store_read *reads,
                                          size_t count, varve_error *err)
{
    struct backend *backend;
    uint64_t bytes = 0;

    TRY(backend_for(store, reads[0].location, &backend, err));
    for (size_t i = 0; i < count; i++)
        TRY(before(store, reads[i].listing ? STORE_LIST : STORE_GET, reads[i].location, err));

    const varve_status rc = backend->methods->read(backend, reads, count, err);
    for (size_t i = 0; i < count; i++)
        bytes += reads[i].listing ? 0 : reads[i].data->length;
    tally(store, reads[0].location, count, bytes, 0);
    TRY(rc);

    for (size_t i = 0; i < count; i++)
        TRY(after(store, reads[i].listing ? STORE_LIST : STORE_GET, reads[i].location, err));
    return VARVE_OK;
}

static varve_status read_together(struct store *store, struct store_read *reads, size_t count,
                                  varve_error *err)
{
    for (struct store_read *read = reads; read < reads + count; read++) {
        read->found = read->listing != NULL;
        if (read->listing)
            *read->listing = (struct store_listing){0};
        else
            buf_clear(read->data);
        if (!read->name_prefix)
            read->name_prefix = "";
    }
    for (size_t start = 0, end = 0; start < count; start = end) {
        const enum location_scheme scheme = location_scheme(reads[start].location);

        while (end < count && location_scheme(reads[end].location) == scheme)
            end++;
        TRY(read_from_one_backend(store, reads + start, end - start, err));
    }
    return VARVE_OK;
}

varve_status store_read_together(struct store *store, struct store_read *reads, size_t count,
                                 varve_error *err)
{
    struct arena arena = {0};
    struct store_read *moved;
    varve_status rc;

    if (!store->mirrors.newest)
        return read_together(store, reads, count, err);

    TRY_DONE(ARENA_NEW(&arena, moved, count, err));
    for (size_t i = 0; i < count; i++) {
        moved[i] = reads[i];
        TRY_DONE(mirrors_apply(&store->mirrors, &moved[i].location, &arena, err));
    }
    rc = read_together(store, moved, count, err);
    for (size_t i = 0; i < count; i++)
        reads[i].found = moved[i].found;

done:
    arena_reset(&arena);
    return rc;
}

varve_status store_get(struct store *store, const char *location, struct buf *out, varve_error *err)
{
    struct store_read read = {.location = location, .data = out};

    return store_read_together(store, &read, 1, err);
}

varve_status store_get_many(struct store *store, const char *const *locations, struct buf *outs,
                            size_t count, varve_error *err)
{
    struct store_read *reads;

    TRY(MEM_NEW(reads, count, err));
    for (size_t i = 0; i < count; i++)
        reads[i] = (struct store_read){.location = locations[i], .data = &outs[i]};
    const varve_status rc = store_read_together(store, reads, count, err);
    mem_free(reads);
    return rc;
}

varve_status store_list(struct store *store, const char *folder, const char *name_prefix,
                        bool recursive, struct store_listing *out, varve_error *err)
{
    struct store_read read = {
        .location = folder, .listing = out, .name_prefix = name_prefix, .recursive = recursive};

    *out = (struct store_listing){0};
    const varve_status rc = store_read_together(store, &read, 1, err);
    if (rc != VARVE_OK)
        store_listing_reset(out);
    return rc;
}

static varve_status stat_object(struct store *store, const char *location, struct store_object *out,
                                varve_error *err)
{
    struct backend *backend;

    *out = (struct store_object){0};
    TRY(backend_for(store, location, &backend, err));
    TRY(before(store, STORE_STAT, location, err));
    tally(store, location, 1, 0, 0);
    TRY(backend->methods->stat(backend, location, out, err));
    return after(store, STORE_STAT, location, err);
}

varve_status store_stat(struct store *store, const char *location, struct store_object *out,
                        varve_error *err)
{
    struct arena arena = {0};
    const char *actual = location;
    varve_status rc = mirrors_apply(&store->mirrors, &actual, &arena, err);

    if (rc == VARVE_OK)
        rc = stat_object(store, actual, out, err);
    out->location = location;
    arena_reset(&arena);
    return rc;
}

/* Room for a backend's file or writer, followed by a copy of its location. */
static void *handle_new(size_t handle_bytes, const char *location, char **copy)
{
    char *handle = mem_zalloc(1, handle_bytes + strlen(location) + 1);

    if (handle)
        *copy = memcpy(handle + handle_bytes, location, strlen(location) + 1);
    return handle;
}

static varve_status open_file(struct store *store, const char *location, uint64_t size,
                              struct store_file **out, varve_error *err)
{
    struct backend *backend;
    char *copy;

    TRY(backend_for(store, location, &backend, err));
    struct store_file *file = handle_new(backend->methods->file_bytes, location, &copy);
    if (!file)
        return error_no_memory(err);
    *file = (struct store_file){store, backend, copy, size};

    const varve_status rc =
        backend->methods->file_open ? backend->methods->file_open(file, err) : VARVE_OK;
    if (rc == VARVE_OK)
        *out = file;
    else
        mem_free(file);
    return rc;
}

varve_status store_file_open(struct store *store, const char *location, uint64_t size,
                             struct store_file **out, varve_error *err)
{
    struct arena arena = {0};
    varve_status rc = mirrors_apply(&store->mirrors, &location, &arena, err);

    *out = NULL;
    if (rc == VARVE_OK)
        rc = open_file(store, location, size, out, err);
    arena_reset(&arena);
    return rc;
}

void store_file_close(struct store_file *file)
{
    if (file && file->backend->methods->file_close)
        file->backend->methods->file_close(file);
    mem_free(file);
}

varve_status store_file_read(struct store_file *file, uint64_t offset, size_t length, void *out,
                             varve_error *err)
{
    if (offset > file->size || length > file->size - offset)
        return backend_ends_early(file->location, offset + length, err);
    if (length == 0)
        return VARVE_OK;
    TRY(before(file->store, STORE_READ, file->location, err));
    tally(file->store, file->location, 1, length, 0);
    TRY(file->backend->methods->file_read(file, offset, length, out, err));
    return after(file->store, STORE_READ, file->location, err);
}

varve_status store_prefetch(struct store *store, const struct store_range *ranges, size_t count,
                            varve_error *err)
{
    struct arena arena = {0};
    struct store_range *remote;
    size_t remote_count = 0;
    varve_status rc;

    TRY_DONE(ARENA_NEW(&arena, remote, count, err));
    for (size_t i = 0; i < count; i++) {
        remote[remote_count] = ranges[i];
        TRY_DONE(mirrors_apply(&store->mirrors, &remote[remote_count].location, &arena, err));
        remote_count += store_is_remote(remote[remote_count].location) && ranges[i].length > 0;
    }
    rc = blocks_prefetch(store, remote, remote_count, err);

done:
    arena_reset(&arena);
    return rc;
}

/* Writing. */

varve_status store_writer_open(struct store *store, const char *location, struct store_writer **out,
                               varve_error *err)
{
    struct backend *backend;
    char *copy;

    *out = NULL;
    TRY(writable_backend_for(store, location, &backend, err));
    struct store_writer *writer = handle_new(backend->methods->writer_bytes, location, &copy);
    if (!writer)
        return error_no_memory(err);
    *writer = (struct store_writer){store, backend, copy};

    const varve_status rc =
        backend->methods->writer_open ? backend->methods->writer_open(writer, err) : VARVE_OK;
    if (rc == VARVE_OK)
        *out = writer;
    else
        mem_free(writer);
    return rc;
}

/* Marks the writer failed until the step that begins has succeeded. */
static varve_status writer_begin(struct store_writer *writer, enum store_call call,
                                 varve_error *err)
{
    if (writer->failed || writer->finished)
        return error_set(err, VARVE_IO, "write %s: the writer has stopped", writer->location);
    writer->failed = true;
    return before(writer->store, call, writer->location, err);
}

varve_status store_writer_write(struct store_writer *writer, struct slice data, varve_error *err)
{
    TRY(writer_begin(writer, STORE_WRITE, err));
    tally(writer->store, writer->location, 0, 0, data.length);
    TRY(writer->backend->methods->writer_write(writer, data, err));
    TRY(after(writer->store, STORE_WRITE, writer->location, err));
    writer->failed = false;
    return VARVE_OK;
}

varve_status store_writer_finish(struct store_writer *writer, varve_error *err)
{
    TRY(writer_begin(writer, STORE_PUT, err));
    tally(writer->store, writer->location, 1, 0, 0);
    TRY(writer->backend->methods->writer_finish(writer, err));
    TRY(after(writer->store, STORE_PUT, writer->location, err));
    writer->finished = true;
    return VARVE_OK;
}

void store_writer_free(struct store_writer *writer)
{
    if (writer)
        writer->backend->methods->writer_close(writer);
    mem_free(writer);
}

varve_status store_put(struct store *store, const char *location, struct slice data,
                       varve_error *err)
{
    struct store_writer *writer;

    TRY(store_writer_open(store, location, &writer, err));
    tally(store, location, 0, 0, data.length);
    varve_status rc = writer->backend->methods->writer_write(writer, data, err);
    if (rc == VARVE_OK)
        rc = store_writer_finish(writer, err);
    store_writer_free(writer);
    return rc;
}

static varve_status before_many(struct store *store, enum store_call call,
                                const char *const *locations, size_t count, varve_error *err)
{
    for (size_t i = 0; i < count; i++) {
        struct backend *backend;

        if (location_scheme(locations[i]) != location_scheme(locations[0]))
            return error_set(err, VARVE_INVALID, "%s and %s are in different stores", locations[0],
                             locations[i]);
        TRY(writable_backend_for(store, locations[i], &backend, err));
        TRY(before(store, call, locations[i], err));
    }
    tally(store, locations[0], count, 0, 0);
    return VARVE_OK;
}

static varve_status after_many(struct store *store, enum store_call call,
                               const char *const *locations, size_t count, varve_error *err)
{
    for (size_t i = 0; i < count; i++)
        TRY(after(store, call, locations[i], err));
    return VARVE_OK;
}

varve_status store_put_many(struct store *store, const char *const *locations,
                            const struct slice *contents, size_t count, varve_error *err)
{
    struct backend *backend;

    if (count == 0)
        return VARVE_OK;
    TRY(writable_backend_for(store, locations[0], &backend, err));
    if (!backend->methods->put_many) {
        for (size_t i = 0; i < count; i++)
            TRY(store_put(store, locations[i], contents[i], err));
        return VARVE_OK;
    }
    TRY(before_many(store, STORE_PUT, locations, count, err));
    TRY(backend->methods->put_many(backend, locations, contents, count, err));
    return after_many(store, STORE_PUT, locations, count, err);
}

varve_status store_sync(struct store *store, const char *const *locations, size_t count,
                        varve_error *err)
{
    struct backend *local = store->backends[SCHEME_FILE];

    if (count == 0)
        return VARVE_OK;
    TRY(before(store, STORE_SYNC, locations[0], err));
    TRY(local->methods->sync(local, locations, count, err));
    return after(store, STORE_SYNC, locations[0], err);
}

varve_status store_replace(struct store *store, const char *location, struct slice data,
                           varve_error *err)
{
    struct backend *backend;

    TRY(writable_backend_for(store, location, &backend, err));
    TRY(before(store, STORE_REPLACE, location, err));
    tally(store, location, 1, 0, data.length);
    TRY(backend->methods->replace(backend, location, data, err));
    return after(store, STORE_REPLACE, location, err);
}

varve_status store_create(struct store *store, const char *location, struct slice data,
                          const char *const *needed, size_t needed_count, varve_error *err)
{
    struct backend *backend;

    TRY(writable_backend_for(store, location, &backend, err));
    TRY(before(store, STORE_CREATE, location, err));
    tally(store, location, 1, 0, data.length);
    TRY(backend->methods->create(backend, location, data, needed, needed_count, err));

    const varve_status rc = after(store, STORE_CREATE, location, err);
    if (rc == VARVE_OK || rc == VARVE_EXISTS)
        return rc;
    return error_set(err, VARVE_COMMIT_UNKNOWN, "create %s: the reply was lost", location);
}

varve_status store_delete(struct store *store, const char *location, varve_error *err)
{
    struct backend *backend;

    TRY(writable_backend_for(store, location, &backend, err));
    TRY(before(store, STORE_DELETE, location, err));
    tally(store, location, 1, 0, 0);
    TRY(backend->methods->remove(backend, location, err));
    return after(store, STORE_DELETE, location, err);
}

varve_status store_delete_many(struct store *store, const char *const *locations, size_t count,
                               enum delete_order order, varve_error *err)
{
    struct backend *backend;

    if (count == 0)
        return VARVE_OK;
    TRY(writable_backend_for(store, locations[0], &backend, err));
    if (!backend->methods->remove_many) {
        for (size_t i = 0; i < count; i++)
            TRY(store_delete(store, locations[i], err));
        return VARVE_OK;
    }
    TRY(before_many(store, STORE_DELETE, locations, count, err));
    TRY(backend->methods->remove_many(backend, locations, count, order, err));
    return after_many(store, STORE_DELETE, locations, count, err);
}

bool store_link(struct store *store, const char *from, const char *to)
{
    struct backend *source;
    struct backend *target;

    return writable_backend_for(store, from, &source, NULL) == VARVE_OK &&
           writable_backend_for(store, to, &target, NULL) == VARVE_OK && source == target &&
           target->methods->link && target->methods->link(target, from, to);
}

void store_remove_empty_folder(struct store *store, const char *folder)
{
    struct backend *local = store->backends[SCHEME_FILE];

    if (location_scheme(folder) == SCHEME_FILE)
        local->methods->remove_empty_folder(local, folder);
}
