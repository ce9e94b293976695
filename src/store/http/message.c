/* Building requests and reading replies. */
#include <inttypes.h>
#include <stdio.h>

#include "base/mem.h"
#include "store/http/http.h"

void http_request_reset(struct http_request *request)
{
    buf_reset(&request->url);
    buf_reset(&request->headers);
    buf_reset(&request->reply.body);
    *request = (struct http_request){0};
}

void http_add_header(struct http_request *request, const char *name, const char *value)
{
    buf_put_format(&request->headers, "%s:%s%s", name, *value ? " " : "", value);
    buf_put_byte(&request->headers, 0);
}

varve_status http_error(const struct http_request *request, varve_error *err)
{
    const struct http_reply *reply = &request->reply;

    if (reply->status == 404)
        return error_set(err, VARVE_NOT_FOUND, "%s does not exist", request->subject);
    if (reply->status == 0)
        return error_set(err, VARVE_IO, "%s %s: %s", request->method, request->subject,
                         reply->failure);
    return error_set(err, VARVE_IO, "%s %s: the server answered %ld", request->method,
                     request->subject, reply->status);
}

void http_ask_range(struct http_request *request, const struct store_read *read)
{
    char range[64];

    if (read->length)
        snprintf(range, sizeof range, "bytes=%" PRIu64 "-%" PRIu64, read->offset,
                 read->offset + read->length - 1);
    else
        snprintf(range, sizeof range, "bytes=%" PRIu64 "-", read->offset);
    if (read->length || read->offset)
        http_add_header(request, "Range", range);
}

varve_status http_finish_read(struct http_request *request, struct store_read *read,
                              varve_error *err)
{
    struct http_reply *reply = &request->reply;
    char expected[32];

    read->found = reply->status != 404;
    if ((!read->found && read->if_present) || reply->status == 416)
        return VARVE_OK;
    if (reply->status != 200 && reply->status != 206)
        return http_error(request, err);

    snprintf(expected, sizeof expected, "bytes %" PRIu64 "-", read->offset);
    if (reply->status == 206 && (strncmp(reply->content_range, expected, strlen(expected)) != 0 ||
                                 (!read->offset && !read->length)))
        return error_set(err, VARVE_IO, "GET %s: the server sent a range that was not asked for",
                         request->subject);

    /* A server that knows nothing of ranges sends the whole object. */
    const size_t skipped = reply->status == 200 ? MIN(read->offset, reply->body.length) : 0;
    const size_t left = reply->body.length - skipped;
    TRY(buf_reserve(&reply->body, 0, err));
    reply->body.length = read->length ? MIN(read->length, left) : left;
    if (skipped)
        memmove(reply->body.data, reply->body.data + skipped, reply->body.length);

    buf_reset(read->data);
    *read->data = reply->body;
    reply->body = (struct buf){0};
    return VARVE_OK;
}

varve_status http_finish_stat(const struct http_request *request, struct store_object *out,
                              varve_error *err)
{
    if (!http_succeeded(request))
        return http_error(request, err);
    if (request->reply.length < 0)
        return error_set(err, VARVE_UNSUPPORTED, "%s: the server does not tell its size",
                         request->subject);
    out->size = (uint64_t)request->reply.length;
    out->modified_us = request->reply.modified_us;
    return VARVE_OK;
}
