/* What each kind of store provides. The contracts are those of store.h. */
#ifndef STORE_BACKEND_H
#define STORE_BACKEND_H

#include <stdatomic.h>

#include "store/store.h"

/* The running totals behind store_counts. */
struct store_tally {
    _Atomic uint64_t requests;
    _Atomic uint64_t round_trips;
    _Atomic uint64_t bytes_read;
    _Atomic uint64_t bytes_written;
};

/* A backend embeds this as its first member. */
struct backend {
    const struct backend_methods *methods;
};

/* And these two in its own open files and writers. The store fills them in. */
struct store_file {
    struct store *store;
    struct backend *backend;
    char *location;
    uint64_t size;
};

struct store_writer {
    struct store *store;
    struct backend *backend;
    char *location;
    bool finished;
    bool failed;
};

struct backend_methods {
    void (*destroy)(struct backend *backend);

    /* Outputs arrive empty. A range may come back short. */
    varve_status (*read)(struct backend *backend, struct store_read *reads, size_t count,
                         varve_error *err);
    varve_status (*stat)(struct backend *backend, const char *location, struct store_object *out,
                         varve_error *err);

    /* The store allocates a file or writer, zeroed. Opening one may need no method. */
    size_t file_bytes;
    varve_status (*file_open)(struct store_file *file, varve_error *err);
    varve_status (*file_read)(struct store_file *file, uint64_t offset, size_t length, void *out,
                              varve_error *err);
    void (*file_close)(struct store_file *file);

    /* A read-only store has none of the rest. */
    size_t writer_bytes;
    varve_status (*writer_open)(struct store_writer *writer, varve_error *err);
    varve_status (*writer_write)(struct store_writer *writer, struct slice data, varve_error *err);
    varve_status (*writer_finish)(struct store_writer *writer, varve_error *err);
    void (*writer_close)(struct store_writer *writer);

    varve_status (*replace)(struct backend *backend, const char *location, struct slice data,
                            varve_error *err);
    varve_status (*create)(struct backend *backend, const char *location, struct slice data,
                           const char *const *needed, size_t needed_count, varve_error *err);
    varve_status (*remove)(struct backend *backend, const char *location, varve_error *err);

    /* Only where many at once are quicker than one by one. */
    varve_status (*put_many)(struct backend *backend, const char *const *locations,
                             const struct slice *contents, size_t count, varve_error *err);
    varve_status (*remove_many)(struct backend *backend, const char *const *locations, size_t count,
                                enum delete_order order, varve_error *err);

    /* Only where writes are not durable at once, and where there are folders. */
    varve_status (*sync)(struct backend *backend, const char *const *locations, size_t count,
                         varve_error *err);
    void (*remove_empty_folder)(struct backend *backend, const char *folder);
    bool (*link)(struct backend *backend, const char *from, const char *to);
};

/* Adds `object` to a listing under the location `folder`/`name`. */
varve_status listing_add(struct store_listing *listing, const char *folder, struct slice name,
                         struct store_object object, varve_error *err);

/* Keeps the message of a failure, and makes it VARVE_COMMIT_UNKNOWN. */
varve_status backend_outcome_unknown(varve_error *err);

varve_status backend_too_large(const char *location, varve_error *err);
varve_status backend_ends_early(const char *location, uint64_t needed_size, varve_error *err);

/* memory:// objects, which behave like those of a bucket and last as long as the backend. */
varve_status memory_backend_new(const struct runtime *runtime, struct backend **out,
                                varve_error *err);

#endif
