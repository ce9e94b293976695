/* S3 and compatible stores, over store/http. Creating an object is a conditional write, and one
 * whose fate cannot be learned is VARVE_COMMIT_UNKNOWN. */
#ifndef STORE_S3_S3_H
#define STORE_S3_S3_H

#include <pthread.h>

#include "base/intern.h"
#include "store/s3/account.h"

/* Borrows its arguments. The account is looked up on first use. */
varve_status s3_backend_new(struct http *http, const struct store_options *options,
                            struct backend **out, varve_error *err);

/* The rest is shared by the backend's own files. */

struct s3 {
    struct backend backend;
    struct http *http;
    const struct store_options *options;

    pthread_mutex_t lock;
    bool has_account;
    struct aws_account account;
    struct intern checked_buckets; /* Those seen to honour If-None-Match. */
};

struct s3_writer {
    struct store_writer writer;
    struct buf pending;
    struct buf upload_id;  /* Encoded for a query; empty until a first part is due. */
    struct buf parts_list; /* The XML that completes the upload. */
    unsigned part_count;
    uint64_t size;
    bool may_exist;
};

struct slice s3_bucket(const char *location);
const char *s3_key(const char *location);

/* Starts a signed request on the bucket of `location` and the given key. The caller may add a query
 * to the URL, and resets the request whatever happens. */
varve_status s3_prepare(struct s3 *s3, struct http_request *request, const char *method,
                        const char *location, const char *key, varve_error *err);

/* The error for a reply that is not a success, with S3's code for it. */
varve_status s3_error(struct s3 *s3, const struct http_request *request, varve_error *err);

varve_status s3_read(struct backend *backend, struct store_read *reads, size_t count,
                     varve_error *err);
varve_status s3_stat(struct backend *backend, const char *location, struct store_object *out,
                     varve_error *err);

varve_status s3_replace(struct backend *backend, const char *location, struct slice data,
                        varve_error *err);
varve_status s3_create(struct backend *backend, const char *location, struct slice data,
                       const char *const *needed, size_t needed_count, varve_error *err);
varve_status s3_remove(struct backend *backend, const char *location, varve_error *err);
varve_status s3_put_many(struct backend *backend, const char *const *locations,
                         const struct slice *contents, size_t count, varve_error *err);
varve_status s3_remove_many(struct backend *backend, const char *const *locations, size_t count,
                            enum delete_order order, varve_error *err);

varve_status s3_writer_write(struct store_writer *writer, struct slice data, varve_error *err);
varve_status s3_writer_finish(struct store_writer *writer, varve_error *err);
void s3_writer_close(struct store_writer *writer);

#endif
