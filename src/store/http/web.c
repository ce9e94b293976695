#include "store/http/http.h"

#include "base/mem.h"
#include "base/percent.h"
#include "store/blocks.h"
#include "store/location.h"

struct web {
    struct backend backend;
    struct http *http;
};

static void prepare(struct http_request *request, const char *method, const char *location)
{
    const char *host = location_path(location);
    const char *path = host + strcspn(host, "/");

    *request =
        (struct http_request){.method = method, .subject = location, .follows_redirects = true};
    buf_put(&request->url, location, (size_t)(path - location));
    percent_encode(&request->url, slice_of_text(path), UNRESERVED "/=");
}

static varve_status web_read(struct backend *backend, struct store_read *reads, size_t count,
                             varve_error *err)
{
    struct http_request *requests;

    for (size_t i = 0; i < count; i++) {
        if (reads[i].listing)
            return error_set(err, VARVE_UNSUPPORTED,
                             "%s: a web server is read-only and cannot list", reads[i].location);
    }
    TRY(MEM_NEW(requests, count, err));
    for (size_t i = 0; i < count; i++) {
        prepare(&requests[i], "GET", reads[i].location);
        http_ask_range(&requests[i], &reads[i]);
    }

    varve_status rc = http_send(((struct web *)backend)->http, requests, count, err);
    for (size_t i = 0; i < count; i++) {
        if (rc == VARVE_OK)
            rc = http_finish_read(&requests[i], &reads[i], err);
        http_request_reset(&requests[i]);
    }
    mem_free(requests);
    return rc;
}

static varve_status web_stat(struct backend *backend, const char *location,
                             struct store_object *out, varve_error *err)
{
    struct http_request request;

    prepare(&request, "HEAD", location);
    varve_status rc = http_send(((struct web *)backend)->http, &request, 1, err);
    if (rc == VARVE_OK)
        rc = http_finish_stat(&request, out, err);
    http_request_reset(&request);
    return rc;
}

static void web_destroy(struct backend *backend)
{
    mem_free(backend);
}

varve_status web_backend_new(struct http *http, struct backend **out, varve_error *err)
{
    static const struct backend_methods methods = {
        .destroy = web_destroy,
        .read = web_read,
        .stat = web_stat,
        .file_bytes = sizeof(struct store_file),
        .file_read = blocks_read,
    };
    struct web *web;

    TRY(MEM_NEW(web, 1, err));
    *web = (struct web){{&methods}, http};
    *out = &web->backend;
    return VARVE_OK;
}
