/* Addresses, signatures and errors. */
#include "store/s3/s3.h"

#include <time.h>

#include "base/mem.h"
#include "base/percent.h"
#include "store/blocks.h"
#include "store/location.h"
#include "store/s3/sign.h"
#include "store/s3/xml.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

struct slice s3_bucket(const char *location)
{
    const char *path = location_path(location);

    return slice_of(path, strcspn(path, "/"));
}

const char *s3_key(const char *location)
{
    const char *slash = strchr(location_path(location), '/');

    return slash ? slash + 1 : "";
}

static varve_status ensure_account(struct s3 *s3, varve_error *err)
{
    varve_status rc = VARVE_OK;

    pthread_mutex_lock(&s3->lock);
    if (!s3->has_account) {
        aws_account_reset(&s3->account);
        rc = aws_account_load(&s3->account, s3->options, err);
        s3->has_account = rc == VARVE_OK;
    }
    pthread_mutex_unlock(&s3->lock);
    return rc;
}

static varve_status sign(struct http_request *request, void *context, varve_error *err)
{
    struct s3 *s3 = context;
    const struct net_libraries *lib;
    char body_hash[SHA256_TEXT_SIZE];

    TRY(http_libraries(s3->http, &lib, err));
    TRY(aws_hash(lib, request->body, body_hash, err));

    /* The server judges by the true time, whatever clock the lake was given. */
    pthread_mutex_lock(&s3->lock);
    varve_status rc = aws_account_refresh(&s3->account, s3->options, s3->http, err);
    if (rc == VARVE_OK && s3->account.key.id)
        rc = aws_sign(lib, &s3->account, body_hash, time(NULL), request, err);
    pthread_mutex_unlock(&s3->lock);
    return rc;
}

/* By default only at AWS, and not for a name with dots, which no certificate there covers. */
static bool bucket_goes_in_host(const struct s3 *s3, struct slice bucket)
{
    if (s3->options->text[OPTION_VIRTUAL_HOSTED])
        return s3->options->number[OPTION_VIRTUAL_HOSTED];
    return !s3->account.endpoint && !memchr(bucket.data, '.', bucket.length);
}

static void put_bucket_url(const struct s3 *s3, struct slice bucket, struct buf *url)
{
    const char *endpoint = s3->account.endpoint ? s3->account.endpoint : "https://";
    const char *region = s3->account.region;
    const char *host = location_path(endpoint);
    const bool in_host = bucket_goes_in_host(s3, bucket);
    size_t host_length = strlen(host);

    while (host_length && host[host_length - 1] == '/')
        host_length--;
    buf_put(url, endpoint, (size_t)(host - endpoint));
    if (in_host)
        buf_put_format(url, "%.*s.", SLICE_WHOLE(bucket));
    if (s3->account.endpoint)
        buf_put(url, host, host_length);
    else
        buf_put_format(url, "s3.%s.amazonaws.com%s", region,
                       strncmp(region, "cn-", 3) ? "" : ".cn");
    if (!in_host)
        buf_put_format(url, "/%.*s", SLICE_WHOLE(bucket));
}

varve_status s3_prepare(struct s3 *s3, struct http_request *request, const char *method,
                        const char *location, const char *key, varve_error *err)
{
    const struct slice bucket = s3_bucket(location);

    http_request_reset(request);
    if (bucket.length == 0 || bucket.length > 128 ||
        strspn((const char *)bucket.data, LETTERS "0123456789.-_") != bucket.length)
        return error_set(err, VARVE_INVALID, "%s: not the name of a bucket", location);
    const varve_status rc = ensure_account(s3, err);
    if (rc != VARVE_OK) {
        error_prefix(err, "%s", location);
        return rc;
    }
    *request = (struct http_request){method, location, .before_try = sign, .context = s3};
    put_bucket_url(s3, bucket, &request->url);
    if (*key || bucket_goes_in_host(s3, bucket))
        buf_put_byte(&request->url, '/');
    percent_encode(&request->url, slice_of_text(key), UNRESERVED "/");
    return VARVE_OK;
}

/* Only the code is passed on: a server's own words may quote the key or the token. */
varve_status s3_error(struct s3 *s3, const struct http_request *request, varve_error *err)
{
    const struct http_reply *reply = &request->reply;
    varve_status rc = http_error(request, err);
    char *code;

    status_ignore(xml_find(s3->http, request, "Error/Code", &code, NULL));
    if (reply->bucket_region[0] && strcmp(reply->bucket_region, s3->account.region) != 0 &&
        (reply->status / 100 == 3 || reply->status == 400))
        rc = error_set(err, VARVE_IO, "%s: the bucket is in another region; set aws_region=%s",
                       request->subject, reply->bucket_region);
    else if (code && strcmp(code, "NoSuchBucket") == 0)
        rc = error_set(err, VARVE_IO, "%s: the bucket does not exist", request->subject);
    else if (code && rc != VARVE_NOT_FOUND)
        rc = error_set(err, rc, "%s %s: the store answered %ld %.*s", request->method,
                       request->subject, reply->status, (int)strspn(code, LETTERS), code);
    mem_free(code);
    return rc;
}

static void s3_destroy(struct backend *backend)
{
    struct s3 *s3 = (struct s3 *)backend;

    aws_account_reset(&s3->account);
    intern_reset(&s3->checked_buckets);
    pthread_mutex_destroy(&s3->lock);
    mem_free(s3);
}

varve_status s3_backend_new(struct http *http, const struct store_options *options,
                            struct backend **out, varve_error *err)
{
    static const struct backend_methods methods = {
        .destroy = s3_destroy,
        .read = s3_read,
        .stat = s3_stat,
        .file_bytes = sizeof(struct store_file),
        .file_read = blocks_read,
        .writer_bytes = sizeof(struct s3_writer),
        .writer_write = s3_writer_write,
        .writer_finish = s3_writer_finish,
        .writer_close = s3_writer_close,
        .replace = s3_replace,
        .create = s3_create,
        .remove = s3_remove,
        .put_many = s3_put_many,
        .remove_many = s3_remove_many,
    };
    struct s3 *s3;

    TRY(MEM_NEW(s3, 1, err));
    *s3 = (struct s3){{&methods}, http, options};
    pthread_mutex_init(&s3->lock, NULL);
    *out = &s3->backend;
    return VARVE_OK;
}
