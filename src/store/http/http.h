/* An HTTP client that sends requests side by side on kept connections, and tries again after
 * failures that may pass. Safe to share between threads. */
#ifndef STORE_HTTP_HTTP_H
#define STORE_HTTP_HTTP_H

#include "store/backend.h"
#include "store/options.h"

struct http;
struct net_libraries;

/* Borrows its arguments. Nothing is loaded yet. */
varve_status http_new(const struct runtime *runtime, const struct store_options *options,
                      struct store_tally *tally, struct http **out, varve_error *err);
void http_free(struct http *http);

/* The store's own client, and its options. */
struct http *store_http(struct store *store);
const struct store_options *store_options_of(const struct store *store);

/* Loads the libraries on the first call. */
varve_status http_libraries(struct http *http, const struct net_libraries **out, varve_error *err);

struct http_reply {
    long status;       /* 0 if none came; then `failure` says why. */
    char failure[256]; /* As long as CURL_ERROR_SIZE. */
    struct buf body;
    int64_t length; /* Content-Length, or -1. */
    int64_t modified_us;
    int64_t date_us; /* The server's clock, or 0. */
    char date[40];
    char etag[128];
    char content_range[80];
    char bucket_region[64];
};

/* Zero it, fill in the first part, and reset it whatever happens. */
struct http_request {
    const char *method;
    const char *subject; /* What messages call it. The URL never appears in one. */
    struct buf url;
    struct buf headers; /* Lines, each ended by a zero. */
    struct slice body;
    bool follows_redirects;
    bool bypasses_proxy;
    bool is_s3_write; /* Also retried after 409, and after a passing failure under 200 or 400. */
    bool tries_once;

    /* May add headers that hold for one try, such as a signature. */
    varve_status (*before_try)(struct http_request *request, void *context, varve_error *err);
    void *context;

    struct http_reply reply; /* To the last try. */
    bool may_have_applied;   /* The body went out on some try that got no clear refusal. */
    bool settled;
};

void http_request_reset(struct http_request *request);
void http_add_header(struct http_request *request, const char *name, const char *value);

/* Sends the requests that are not `settled`. An error status, or no reply at all, is not a failure
 * of this call: see each reply. */
varve_status http_send(struct http *http, struct http_request *requests, size_t count,
                       varve_error *err);

static inline bool http_succeeded(const struct http_request *request)
{
    return request->reply.status / 100 == 2;
}

/* The error for a reply that is not a success: VARVE_NOT_FOUND for 404, else VARVE_IO. */
varve_status http_error(const struct http_request *request, varve_error *err);

/* Asks for the range of a store_read, if it has one. */
void http_ask_range(struct http_request *request, const struct store_read *read);

/* Moves the reply to such a request into the read, or gives http_error. */
varve_status http_finish_read(struct http_request *request, struct store_read *read,
                              varve_error *err);

/* The same for the reply to a HEAD. */
varve_status http_finish_stat(const struct http_request *request, struct store_object *out,
                              varve_error *err);

/* Objects on a plain web server: read-only, and with no listing. */
varve_status web_backend_new(struct http *http, struct backend **out, varve_error *err);

#endif
