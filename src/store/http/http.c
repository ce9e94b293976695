#include "store/http/http.h"

#include <pthread.h>
#include <strings.h>

#include "base/ascii.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "store/http/libraries.h"

#define MAX_CONNECTIONS 64
#define MAX_IDLE_LANES 8
#define FIRST_BACKOFF_US 50000
#define MAX_BACKOFF_DOUBLINGS 7

/* CURLOPT_PROTOCOLS. Newer headers deprecate it for one that older libraries lack. */
#define PROTOCOLS_OPTION ((CURLoption)(CURLOPTTYPE_LONG + 181))

struct http {
    const struct runtime *runtime;
    const struct store_options *options;
    struct store_tally *tally;

    pthread_mutex_t lock;
    bool loaded;
    struct net_libraries lib;

    /* A lane is a multi handle with its open connections. One thread uses it at a time. */
    CURLM *idle_lanes[MAX_IDLE_LANES];
    size_t idle_count;
};

/* One try of a request. */
struct transfer {
    struct http_request *request;
    CURL *easy;
    struct curl_slist *headers;
    size_t sent;
    bool too_large;
};

varve_status http_new(const struct runtime *runtime, const struct store_options *options,
                      struct store_tally *tally, struct http **out, varve_error *err)
{
    TRY(MEM_NEW(*out, 1, err));
    **out = (struct http){runtime, options, tally};
    pthread_mutex_init(&(*out)->lock, NULL);
    return VARVE_OK;
}

void http_free(struct http *http)
{
    if (!http)
        return;
    for (size_t i = 0; i < http->idle_count; i++)
        http->lib.curl_multi_cleanup(http->idle_lanes[i]);
    pthread_mutex_destroy(&http->lock);
    mem_free(http);
}

varve_status http_libraries(struct http *http, const struct net_libraries **out, varve_error *err)
{
    pthread_mutex_lock(&http->lock);
    const varve_status rc = http->loaded ? VARVE_OK : net_libraries_load(&http->lib, err);
    http->loaded = rc == VARVE_OK;
    pthread_mutex_unlock(&http->lock);
    *out = &http->lib;
    return rc;
}

static CURLM *take_lane(struct http *http)
{
    pthread_mutex_lock(&http->lock);
    CURLM *lane = http->idle_count ? http->idle_lanes[--http->idle_count] : NULL;
    pthread_mutex_unlock(&http->lock);

    if (!lane && (lane = http->lib.curl_multi_init()))
        http->lib.curl_multi_setopt(lane, CURLMOPT_MAXCONNECTS, (long)MAX_CONNECTIONS);
    return lane;
}

static void return_lane(struct http *http, CURLM *lane)
{
    pthread_mutex_lock(&http->lock);
    const bool kept = http->idle_count < MAX_IDLE_LANES;
    if (kept)
        http->idle_lanes[http->idle_count++] = lane;
    pthread_mutex_unlock(&http->lock);
    if (!kept)
        http->lib.curl_multi_cleanup(lane);
}

static size_t give_body(char *out, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    const struct slice body = transfer->request->body;
    const size_t length = MIN(size * count, body.length - transfer->sent);

    if (length)
        memcpy(out, body.data + transfer->sent, length);
    transfer->sent += length;
    return length;
}

/* libcurl sends a request again by itself when a kept connection dies without a reply. */
static int rewind_body(void *context, curl_off_t offset, int origin)
{
    struct transfer *transfer = context;

    if (origin != SEEK_SET || offset != 0)
        return CURL_SEEKFUNC_CANTSEEK;
    transfer->request->may_have_applied |= transfer->sent > 0;
    transfer->sent = 0;
    return CURL_SEEKFUNC_OK;
}

static size_t take_body(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    struct buf *body = &transfer->request->reply.body;

    transfer->too_large = body->length + size * count > LIMIT_BLOCK_BYTES;
    if (!transfer->too_large)
        buf_put(body, data, size * count);
    return transfer->too_large || body->failed ? 0 : size * count;
}

static void keep_header(struct slice line, const char *name, char *out, size_t size)
{
    const size_t length = strlen(name);

    if (line.length <= length || strncasecmp((const char *)line.data, name, length) != 0)
        return;

    /* A part of a value is no value. */
    const struct slice value = ascii_trim(slice_of(line.data + length, line.length - length));
    if (value.length < size)
        snprintf(out, size, "%.*s", SLICE_WHOLE(value));
}

static size_t take_header(char *data, size_t size, size_t count, void *context)
{
    struct http_reply *reply = context;
    struct slice line = slice_of(data, size * count);

    while (line.length && (data[line.length - 1] == '\r' || data[line.length - 1] == '\n'))
        line.length--;
    keep_header(line, "date:", reply->date, sizeof reply->date);
    keep_header(line, "etag:", reply->etag, sizeof reply->etag);
    keep_header(line, "content-range:", reply->content_range, sizeof reply->content_range);
    keep_header(line, "x-amz-bucket-region:", reply->bucket_region, sizeof reply->bucket_region);
    return size * count;
}

static varve_status list_headers(const struct http *http, struct transfer *transfer,
                                 varve_error *err)
{
    struct http_request *request = transfer->request;
    struct buf *lines = &request->headers;
    const size_t lasting_length = lines->length;

    if (request->before_try)
        TRY(request->before_try(request, request->context, err));
    /* Waiting for "100 Continue" would cost a round trip. */
    http_add_header(request, "Expect", "");
    TRY(buf_check(lines, err));

    for (size_t at = 0; at < lines->length; at += strlen((const char *)lines->data + at) + 1) {
        const char *line = (const char *)lines->data + at;

        if (strpbrk(line, "\r\n"))
            return error_set(err, VARVE_INVALID, "%s: the header %.*s holds a line break",
                             request->subject, (int)strcspn(line, ":"), line);
        struct curl_slist *longer = http->lib.curl_slist_append(transfer->headers, line);
        if (!longer)
            return error_no_memory(err);
        transfer->headers = longer;
    }
    lines->length = lasting_length;
    return VARVE_OK;
}

#define SET(option, value) \
    (good &= http->lib.curl_easy_setopt(transfer->easy, option, value) == CURLE_OK)

static bool configure(const struct http *http, struct transfer *transfer)
{
    const struct store_options *options = http->options;
    struct http_request *request = transfer->request;
    const char *url = buf_text(&request->url);
    bool good = true;

    SET(CURLOPT_URL, url);
    SET(CURLOPT_PATH_AS_IS, 1L);
    SET(CURLOPT_HTTPHEADER, transfer->headers);
    SET(CURLOPT_USERAGENT, "varve/" VARVE_VERSION);
    SET(CURLOPT_PRIVATE, transfer);
    SET(CURLOPT_NOSIGNAL, 1L);
    SET(CURLOPT_TCP_KEEPALIVE, 1L);
    SET(CURLOPT_FILETIME, 1L);
    SET(CURLOPT_BUFFERSIZE, 128L * 1024);
    SET(CURLOPT_ERRORBUFFER, request->reply.failure);
    SET(CURLOPT_CONNECTTIMEOUT_MS, (long)(options->number[OPTION_CONNECT_TIMEOUT] / US_PER_MS));
    SET(CURLOPT_LOW_SPEED_LIMIT, 1L);
    SET(CURLOPT_LOW_SPEED_TIME, (long)(options->number[OPTION_TIMEOUT] / US_PER_SECOND));
    SET(CURLOPT_WRITEFUNCTION, take_body);
    SET(CURLOPT_WRITEDATA, transfer);
    SET(CURLOPT_HEADERFUNCTION, take_header);
    SET(CURLOPT_HEADERDATA, &request->reply);
    if (options->text[OPTION_CA_BUNDLE])
        SET(CURLOPT_CAINFO, options->text[OPTION_CA_BUNDLE]);
    if (request->bypasses_proxy)
        SET(CURLOPT_PROXY, "");

    /* A redirect may lead to HTTP(S) only, and never from HTTPS to HTTP. */
    const long protocols = CURLPROTO_HTTPS | (strncasecmp(url, "https", 5) ? CURLPROTO_HTTP : 0);
    SET(PROTOCOLS_OPTION, protocols);
    SET(CURLOPT_FOLLOWLOCATION, (long)request->follows_redirects);
    SET(CURLOPT_MAXREDIRS, 5L);

    if (strcmp(request->method, "PUT") == 0 || strcmp(request->method, "POST") == 0) {
        SET(CURLOPT_UPLOAD, 1L);
        SET(CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->body.length);
        SET(CURLOPT_READFUNCTION, give_body);
        SET(CURLOPT_READDATA, transfer);
        SET(CURLOPT_SEEKFUNCTION, rewind_body);
        SET(CURLOPT_SEEKDATA, transfer);
    }
    if (strcmp(request->method, "HEAD") == 0)
        SET(CURLOPT_NOBODY, 1L);
    SET(CURLOPT_CUSTOMREQUEST, request->method);
    return good;
}

static varve_status start(struct http *http, CURLM *lane, struct transfer *transfer,
                          varve_error *err)
{
    struct http_reply *reply = &transfer->request->reply;

    buf_reset(&reply->body);
    *reply = (struct http_reply){0};
    TRY(buf_check(&transfer->request->url, err));
    TRY(list_headers(http, transfer, err));
    transfer->easy = http->lib.curl_easy_init();
    if (!transfer->easy || !configure(http, transfer) ||
        http->lib.curl_multi_add_handle(lane, transfer->easy) != CURLM_OK)
        return error_set(err, VARVE_IO, "%s: libcurl refused the request",
                         transfer->request->subject);
    http->tally->requests++;
    return VARVE_OK;
}

static void stop(struct http *http, CURLM *lane, struct transfer *transfer)
{
    if (transfer->easy) {
        http->lib.curl_multi_remove_handle(lane, transfer->easy);
        http->lib.curl_easy_cleanup(transfer->easy);
    }
    http->lib.curl_slist_free_all(transfer->headers);
    if (transfer->sent > 0 && transfer->request->reply.status / 100 != 4)
        transfer->request->may_have_applied = true;
    *transfer = (struct transfer){0};
}

/* S3 says 200 before it has completed an upload, and 400 if the body stalled on its way. */
static bool names_passing_failure(const struct http_reply *reply)
{
    static const char *const codes[] = {"<Code>InternalError<", "<Code>SlowDown<",
                                        "<Code>ServiceUnavailable<", "<Code>RequestTimeout<"};

    for (size_t i = 0; reply->body.length && i < COUNT_OF(codes); i++) {
        if (memmem(reply->body.data, reply->body.length, codes[i], strlen(codes[i])))
            return true;
    }
    return false;
}

static bool may_pass(const struct http_request *request, CURLcode result)
{
    const long status = request->reply.status;

    switch (result) {
    case CURLE_OK:
        return (status >= 500 && status != 501) || status == 408 || status == 429 ||
               (request->is_s3_write && (status == 409 || names_passing_failure(&request->reply)));
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_TOO_MANY_REDIRECTS:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return false;
    default:
        return true;
    }
}

static varve_status finish(struct http *http, struct transfer *transfer, CURLcode result,
                           varve_error *err)
{
    struct http_request *request = transfer->request;
    struct http_reply *reply = &request->reply;
    curl_off_t length = -1;
    curl_off_t modified_s = -1;

    http->tally->bytes_read += reply->body.length;
    http->tally->bytes_written += transfer->sent;
    if (transfer->too_large)
        return backend_too_large(request->subject, err);
    TRY(buf_check(&reply->body, err));

    if (result == CURLE_OK)
        http->lib.curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &reply->status);
    else if (!reply->failure[0])
        snprintf(reply->failure, sizeof reply->failure, "%s", http->lib.curl_easy_strerror(result));
    http->lib.curl_easy_getinfo(transfer->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    http->lib.curl_easy_getinfo(transfer->easy, CURLINFO_FILETIME_T, &modified_s);
    reply->length = length;
    if (modified_s > 0 && modified_s < INT64_MAX / US_PER_SECOND)
        reply->modified_us = modified_s * US_PER_SECOND;

    const int64_t date_s = http->lib.curl_getdate(reply->date, NULL);
    if (date_s > 0 && date_s < INT64_MAX / US_PER_SECOND)
        reply->date_us = date_s * US_PER_SECOND;
    request->settled = request->tries_once || !may_pass(request, result);
    return VARVE_OK;
}

/* Moves the transfers on, and ends those that are done. Waits if none is. */
static varve_status advance(struct http *http, CURLM *lane, size_t *active, varve_error *err)
{
    const size_t active_before = *active;
    const CURLMsg *message;
    int count;

    if (http->lib.curl_multi_perform(lane, &count) != CURLM_OK)
        return error_set(err, VARVE_IO, "libcurl failed");
    while ((message = http->lib.curl_multi_info_read(lane, &count))) {
        struct transfer *transfer;

        http->lib.curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        TRY(finish(http, transfer, message->data.result, err));
        stop(http, lane, transfer);
        --*active;
    }
    if (*active == active_before && http->lib.curl_multi_poll(lane, NULL, 0, 250, NULL) != CURLM_OK)
        return error_set(err, VARVE_IO, "libcurl failed");
    return VARVE_OK;
}

/* Tries each request that is not settled once. */
static varve_status try_all(struct http *http, CURLM *lane, struct http_request *requests,
                            size_t count, varve_error *err)
{
    struct transfer transfers[MAX_CONNECTIONS] = {0};
    varve_status rc = VARVE_OK;
    size_t started = 0;
    size_t active = 0;

    for (size_t next = 0; rc == VARVE_OK && (next < count || active > 0);) {
        if (next == count || active == MAX_CONNECTIONS) {
            rc = advance(http, lane, &active, err);
        } else if (!requests[next++].settled) {
            struct transfer *vacant = transfers;

            while (vacant->request)
                vacant++;
            vacant->request = &requests[next - 1];
            rc = start(http, lane, vacant, err);
            started++;
            active++;
        }
    }
    for (size_t i = 0; i < MAX_CONNECTIONS; i++)
        stop(http, lane, &transfers[i]);
    http->tally->round_trips += (started + MAX_CONNECTIONS - 1) / MAX_CONNECTIONS;
    return rc;
}

static bool all_settled(const struct http_request *requests, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!requests[i].settled)
            return false;
    }
    return true;
}

static void back_off(const struct runtime *runtime, int64_t retry)
{
    const uint64_t longest_us = (uint64_t)FIRST_BACKOFF_US << MIN(retry, MAX_BACKOFF_DOUBLINGS);

    runtime_sleep_us(runtime, (int64_t)(longest_us - runtime_random(runtime) % (longest_us / 2)));
}

varve_status http_send(struct http *http, struct http_request *requests, size_t count,
                       varve_error *err)
{
    const struct net_libraries *lib;

    TRY(http_libraries(http, &lib, err));
    CURLM *lane = take_lane(http);
    if (!lane)
        return error_no_memory(err);

    varve_status rc = try_all(http, lane, requests, count, err);
    for (int64_t retry = 0; retry < http->options->number[OPTION_MAX_RETRIES]; retry++) {
        if (rc != VARVE_OK || all_settled(requests, count))
            break;
        back_off(http->runtime, retry);
        rc = try_all(http, lane, requests, count, err);
    }
    return_lane(http, lane);
    return rc;
}
