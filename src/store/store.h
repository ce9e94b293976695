/* Object stores behind one interface. Safe to share between threads.
 *
 * Every call takes an absolute location ("file:///d/t", "file:/d/t", "/d/t", "s3://bucket/key",
 * "https://host/key", "memory://name/key") and picks the backend by its scheme. Locations are plain
 * text, never percent-decoded. Every error names the location. A missing object is
 * VARVE_NOT_FOUND. */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include "base/arena.h"
#include "base/buf.h"
#include "base/runtime.h"

struct store;

/* Borrows `runtime`. `options` are storage options such as aws_region; an unknown one is an
 * error. */
varve_status store_new(const struct runtime *runtime, const varve_property *options,
                       size_t option_count, struct store **out, varve_error *err);
void store_free(struct store *store);
const struct runtime *store_runtime(const struct store *store);

/* Whether `name` is a storage option. */
bool store_is_option(const char *name);

/* Totals since store_new. Requests made together count as one round trip. */
struct store_counts {
    uint64_t requests;
    uint64_t round_trips;
    uint64_t bytes_read;
    uint64_t bytes_written;
};

struct store_counts store_counts(const struct store *store);

/* Whether reads from `location` cross a network, so that it pays to fetch ahead. */
bool store_is_remote(const char *location);

/* Reading. */

/* From now on, objects under `original` are read from the same place under `copy`, and cannot be
 * written. This is for a table that was moved, restored or put on a web server, whose metadata
 * still names the folder it was written in. */
varve_status store_add_mirror(struct store *store, const char *original, const char *copy,
                              varve_error *err);

/* VARVE_INVALID if reads of `location` would go to such a copy. */
varve_status store_check_not_mirrored(struct store *store, const char *location, varve_error *err);

/* Replaces the contents of `out` with a whole object; VARVE_LIMIT past LIMIT_BLOCK_BYTES. */
varve_status store_get(struct store *store, const char *location, struct buf *out,
                       varve_error *err);

/* The same for several objects at once. */
varve_status store_get_many(struct store *store, const char *const *locations, struct buf *outs,
                            size_t count, varve_error *err);

struct store_object {
    const char *location;
    uint64_t size;
    int64_t modified_us;
    uint64_t tag;   /* A hash of the ETag, only in a listing of a bucket; else 0. */
    bool is_folder; /* Only in a listing that is not recursive. */
};

/* `out->location` borrows the argument. */
varve_status store_stat(struct store *store, const char *location, struct store_object *out,
                        varve_error *err);

/* An immutable object, open for ranged reads from any thread. Opening makes no request. */
struct store_file;

varve_status store_file_open(struct store *store, const char *location, uint64_t size,
                             struct store_file **out, varve_error *err);
void store_file_close(struct store_file *file);

/* Reads exactly `length` bytes. An object that ends sooner is VARVE_CORRUPT. */
varve_status store_file_read(struct store_file *file, uint64_t offset, size_t length, void *out,
                             varve_error *err);

struct store_range {
    const char *location;
    uint64_t object_size;
    uint64_t offset;
    uint64_t length;
};

/* Fetches ranges of remote objects concurrently into the block cache, in one round trip, so that
 * store_file_read finds them there. Does nothing for local ones. */
varve_status store_prefetch(struct store *store, const struct store_range *ranges, size_t count,
                            varve_error *err);

/* Listing. */

struct store_listing {
    struct arena arena;
    struct store_object *objects; /* In no particular order. */
    size_t count;
    size_t capacity;
};

/* Lists what is in `folder` and has a name that starts with `name_prefix`, which may be "".
 * A missing folder is empty. VARVE_UNSUPPORTED where the store cannot list. */
varve_status store_list(struct store *store, const char *folder, const char *name_prefix,
                        bool recursive, struct store_listing *out, varve_error *err);
void store_listing_reset(struct store_listing *listing);

/* Reads that travel together. */

struct store_read {
    const char *location;

    /* Either an object. With `if_present`, a missing one is no error. */
    struct buf *data;
    bool if_present;
    uint64_t offset;
    uint64_t length; /* 0: all of it. */

    /* Or a folder. */
    struct store_listing *listing;
    const char *name_prefix;
    bool recursive;

    bool found; /* Set by the call. */
};

/* Makes all the reads in one round trip and in no particular order, such as a table's head with the
 * listing that confirms it. The caller resets the outputs whatever happens. */
varve_status store_read_together(struct store *store, struct store_read *reads, size_t count,
                                 varve_error *err);

/* Writing. Missing folders are made. */

/* Writes a new object under a name nobody else uses. It is durable only after store_sync. */
varve_status store_put(struct store *store, const char *location, struct slice data,
                       varve_error *err);

/* The same for several objects of one store, in one round trip. After a failure any of them may
 * exist. In a bucket this also serves for store_replace. */
varve_status store_put_many(struct store *store, const char *const *locations,
                            const struct slice *contents, size_t count, varve_error *err);

/* The same for an object that is written in pieces. Freeing an unfinished writer removes it. */
struct store_writer;

varve_status store_writer_open(struct store *store, const char *location, struct store_writer **out,
                               varve_error *err);
varve_status store_writer_write(struct store_writer *writer, struct slice data, varve_error *err);
varve_status store_writer_finish(struct store_writer *writer, varve_error *err);
void store_writer_free(struct store_writer *writer);

/* Gives an object a second name without copying it, if the store can. As after store_put, that is
 * durable only after store_sync. */
bool store_link(struct store *store, const char *from, const char *to);

/* Makes objects, and the folder entries that lead to them, survive power loss. */
varve_status store_sync(struct store *store, const char *const *locations, size_t count,
                        varve_error *err);

/* Replaces an object atomically, with no promise of durability: for hints and caches. */
varve_status store_replace(struct store *store, const char *location, struct slice data,
                           varve_error *err);

/* The commit point: makes the `needed` objects durable, then creates `location`, whole and
 * durably, only if it is absent.
 *
 * VARVE_EXISTS: something is there, possibly from an earlier try of this same call.
 * VARVE_COMMIT_UNKNOWN: the object may have been created.
 * After any other failure it was not. */
varve_status store_create(struct store *store, const char *location, struct slice data,
                          const char *const *needed, size_t needed_count, varve_error *err);

/* What store_create leaves beside its first object in a bucket, to test the bucket's conditions. */
#define STORE_PROBE_NAME ".varve-probe"

/* A missing object is no error. */
varve_status store_delete(struct store *store, const char *location, varve_error *err);

enum delete_order {
    DELETE_IN_ANY_ORDER,
    DELETE_IN_ORDER, /* None goes before those ahead of it, so a bucket takes a trip for each. */
};

/* The same for several objects of one store. After a failure any of them may have gone. */
varve_status store_delete_many(struct store *store, const char *const *locations, size_t count,
                               enum delete_order order, varve_error *err);

/* Removes `folder` if it is empty, where the store has folders. */
void store_remove_empty_folder(struct store *store, const char *folder);

/* Whether this is a file that store_create or store_replace leaves behind when it is killed. */
bool store_is_temporary(const char *location);

#endif
