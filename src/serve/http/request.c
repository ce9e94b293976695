/* The calls of http.h, and a request's way from its body to its reply. */
#include <netdb.h>
#include <snappy-c.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/ascii.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/runtime.h"
#include "base/time_text.h"
#include "base/unpack.h"
#include "base/utf8.h"
#include "column/arrow/stream.h"
#include "serve/http/exchange.h"
#include "serve/sessions.h"

/* All bodies together may take this many times max-body, and at least the amount below. */
#define BODIES_HELD 4
#define LEAST_HELD_BYTES (16 * MIB)

/* A reply of this size counts as a body until it has left, so that slow readers cannot pile up. */
#define LARGE_REPLY_BYTES (64 * KIB)

#define UNPACK_STEP_BYTES (256 * KIB)
#define STREAM_STEP_BYTES (64 * KIB)

struct held_table {
    struct outlet *outlet;
    struct held_table *next;
};

const struct route *request_route(const struct request *request)
{
    return request->route;
}

varve_lake *request_lake(const struct request *request)
{
    return request->server->lake;
}

struct influx *request_influx(const struct request *request)
{
    return request->server->influx;
}

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

struct search {
    const char *name;
    const char *value;
};

static enum MHD_Result match_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                       const char *value)
{
    struct search *search = context;

    (void)kind;
    if (strcmp(name, search->name) == 0)
        search->value = value ? value : "";
    return search->value ? MHD_NO : MHD_YES;
}

const char *request_parameter(const struct request *request, const char *name)
{
    struct search search = {name};

    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, match_parameter, &search);
    return search.value;
}

struct listing {
    size_t left;
    const char *name;
};

static enum MHD_Result count_down(void *context, enum MHD_ValueKind kind, const char *name,
                                  const char *value)
{
    struct listing *listing = context;

    (void)kind, (void)value;
    listing->name = listing->left-- ? NULL : name;
    return listing->name ? MHD_NO : MHD_YES;
}

const char *request_parameter_name(const struct request *request, size_t index)
{
    struct listing listing = {index};

    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, count_down, &listing);
    return listing.name;
}

const char *request_wildcard(const struct request *request)
{
    return request->wildcard;
}

bool request_has_type(const struct request *request, const char *type)
{
    const char *given = request_header(request, "Content-Type");

    return given && ascii_is_word(ascii_trim(slice_of(given, strcspn(given, ";"))), type);
}

struct slice request_body(const struct request *request)
{
    return buf_slice(&request->body);
}

size_t request_body_limit(const struct request *request)
{
    return (size_t)request->server->settings.max_body_bytes;
}

struct arena *request_arena(struct request *request)
{
    return &request->arena;
}

int64_t request_arrival_us(const struct request *request)
{
    return request->arrival_us;
}

int64_t request_take_times(struct request *request, uint64_t count)
{
    _Atomic int64_t *next_us = &request->server->next_time_us;
    int64_t seen_us = *next_us;
    int64_t first_us;

    do {
        /* A clock that was far ahead, and has been put right, is not waited for. */
        const bool is_near = seen_us - request->arrival_us < US_PER_HOUR;

        first_us = is_near ? MAX(seen_us, request->arrival_us) : request->arrival_us;
    } while (!atomic_compare_exchange_weak(next_us, &seen_us, first_us + (int64_t)count));
    return first_us;
}

void request_count_refused(struct request *request, uint64_t rows)
{
    request->server->counts.rows_refused += rows;
}

void request_count_omitted(struct request *request, uint64_t count)
{
    request->server->counts.notes_omitted += count;
}

/* Replies. */

struct buf *request_reply(struct request *request, unsigned status, const char *type)
{
    request->status = status;
    request->type = type;
    buf_clear(&request->reply);
    return &request->reply;
}

void request_add_header(struct request *request, const char *name, const char *value)
{
    buf_put(&request->headers, name, strlen(name) + 1);
    buf_put(&request->headers, value, strlen(value) + 1);
}

varve_status request_fail(struct request *request, unsigned status, varve_error *err,
                          const char *format, ...)
{
    const varve_status code = status < MHD_HTTP_INTERNAL_SERVER_ERROR ? VARVE_INVALID : VARVE_IO;
    char message[VARVE_ERROR_MESSAGE_SIZE];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    request->status_of_failure = status;
    return error_set(err, code, "%s", message);
}

static unsigned status_of(varve_status failure)
{
    switch (failure) {
    case VARVE_INVALID:
    case VARVE_UNSUPPORTED:
    case VARVE_LIMIT:
    case VARVE_EXISTS:
        return MHD_HTTP_BAD_REQUEST;
    case VARVE_CORRUPT:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    default:
        /* Also a table that has just gone: the retry creates it. */
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    }
}

unsigned request_status_of(const struct request *request, varve_status failure)
{
    return request->status_of_failure ? request->status_of_failure : status_of(failure);
}

static void log_failure(const struct request *request, unsigned status, const char *message)
{
    const union MHD_ConnectionInfo *info =
        request->connection
            ? MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
            : NULL;
    char client[ADDRESS_SIZE];

    if (!info || getnameinfo(info->client_addr, sizeof(struct sockaddr_in6), client, sizeof client,
                             NULL, 0, NI_NUMERICHOST) != 0)
        strcpy(client, "?");
    log_sparingly(&request->server->log, "%u for %s from %s%s%s: %s", status,
                  request->route ? request->route->path : "an unknown path", client,
                  request->grant.name ? " as " : "", request->grant.name ? request->grant.name : "",
                  message);
}

void request_log(struct request *request, const char *format, ...)
{
    char message[VARVE_ERROR_MESSAGE_SIZE];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    log_failure(request, request->status, message);
}

static void reply_failure(struct request *request, unsigned status, char *message)
{
    utf8_scrub(message, strlen(message));
    log_failure(request, status, message);
    if (request->route && request->route->spell_error) {
        request->route->spell_error(request, status, message);
        return;
    }

    struct json_writer json = {.out = request_reply(request, status, MEDIA_JSON)};
    json_begin_object(&json);
    json_member_text(&json, "error", message);
    json_end_object(&json);
    buf_put_byte(json.out, '\n');
}

void request_refuse(struct request *request, unsigned status, const char *format, ...)
{
    char message[VARVE_ERROR_MESSAGE_SIZE];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    request_drop_body(request);
    reply_failure(request, status, message);
    request->state = REQUEST_DECIDED;
    request->is_last |= !request->grant.name;
}

static void count_reply(const struct request *request)
{
    static const int64_t bounds_us[LATENCY_BUCKETS - 1] = LATENCY_BOUNDS_US;
    struct serve_counts *counts = &request->server->counts;
    const int64_t took_us = monotonic_us() - request->begun_us;
    size_t bucket = 0;

    while (bucket < COUNT_OF(bounds_us) && took_us > bounds_us[bucket])
        bucket++;
    counts->replies[request->status % HTTP_STATUS_END]++;
    counts->latencies[bucket]++;
    counts->latency_sum_us += (uint64_t)took_us;
}

static void add_common_headers(struct request *request)
{
    if (request->type) {
        request_add_header(request, "Content-Type", request->type);
        request_add_header(request, "X-Content-Type-Options", "nosniff");
        request_add_header(request, "Cache-Control", "no-store");
    }
    if (request->status == MHD_HTTP_SERVICE_UNAVAILABLE ||
        request->status == MHD_HTTP_TOO_MANY_REQUESTS)
        request_add_header(request, "Retry-After", "1");
    if (request->has_duplicate)
        request_add_header(request, "Idempotent-Replayed", "true");
    if (request->is_last)
        request_add_header(request, "Connection", "close");
}

enum MHD_Result request_send(struct request *request)
{
    if (request->has_lost_rows)
        reply_failure(request, status_of(request->loss.code), request->loss.message);
    request_drop_body(request);
    if (request->reply.length >= LARGE_REPLY_BYTES) {
        request->held_bytes = request->reply.length;
        request->server->counts.held_bytes += request->held_bytes;
    }
    add_common_headers(request);
    if (request->reply.failed || request->headers.failed)
        return MHD_NO;

    struct MHD_Response *response =
        request->is_streaming
            ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_STEP_BYTES,
                                                http_read_reply, request, NULL)
            : MHD_create_response_from_buffer(request->reply.length, request->reply.data,
                                              MHD_RESPMEM_PERSISTENT);
    enum MHD_Result result = response ? MHD_YES : MHD_NO;
    for (size_t at = 0; response && at < request->headers.length;) {
        const char *name = (const char *)request->headers.data + at;
        const char *value = name + strlen(name) + 1;

        /* This refuses, and so leaves out, a value with a line break. */
        (void)MHD_add_response_header(response, name, value);
        at += strlen(name) + strlen(value) + 2;
    }
    if (response) {
        result = MHD_queue_response(request->connection, request->status, response);
        MHD_destroy_response(response);
    }
    count_reply(request);
    return result;
}

varve_status request_flush(struct request *request, varve_error *err)
{
    TRY(buf_check(&request->reply, err));
    if (request->connection) {
        request->is_streaming = request->is_paused = true;
        http_hand_back(request->server->http, request);
        while (sem_wait(&request->may_go_on) != 0)
            continue;
    }
    buf_clear(&request->reply);
    request->sent_bytes = 0;
    return request->connection ? VARVE_OK : error_set(err, VARVE_CANCELLED, "the client has gone");
}

/* Bodies. */

varve_status request_claim(struct request *request, uint64_t bytes, varve_error *err)
{
    _Atomic uint64_t *held = &request->server->counts.held_bytes;
    const uint64_t most = request_body_limit(request);
    char text[NUMBER_TEXT_SIZE];

    if (bytes <= request->held_bytes)
        return VARVE_OK;
    if (bytes > most) {
        size_format(most, text);
        return request_fail(request, MHD_HTTP_CONTENT_TOO_LARGE, err,
                            "the body is larger than the server's --max-body of %s", text);
    }

    const uint64_t more = bytes - request->held_bytes;
    request->held_bytes = bytes;
    if (atomic_fetch_add(held, more) + more <= MAX(BODIES_HELD * most, LEAST_HELD_BYTES))
        return VARVE_OK;
    return request_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, err,
                        "the server has too many rows in hand; try again");
}

void request_drop_body(struct request *request)
{
    buf_reset(&request->body);
    request->server->counts.held_bytes -= request->held_bytes;
    request->held_bytes = 0;
}

static varve_status unpack_stream(struct request *request, enum packing packing, struct buf *out,
                                  varve_error *err)
{
    struct slice packed = request_body(request);
    struct unpacker *unpacker;
    varve_status rc = unpacker_new(packing, &unpacker, err);

    for (bool ended = false; rc == VARVE_OK && !ended;) {
        rc = unpacker_step(unpacker, &packed, UNPACK_STEP_BYTES, out, &ended, err);
        if (rc == VARVE_OK)
            rc = request_claim(request, out->length, err);
    }
    unpacker_free(unpacker);
    return rc;
}

static varve_status unpack(struct request *request, struct slice encoding, struct buf *out,
                           varve_error *err)
{
    const struct slice packed = request_body(request);
    size_t size;

    if (ascii_is_word(encoding, "gzip") || ascii_is_word(encoding, "x-gzip"))
        return unpack_stream(request, PACKING_GZIP, out, err);
    if (ascii_is_word(encoding, "zstd"))
        return unpack_stream(request, PACKING_ZSTD, out, err);
    if (!ascii_is_word(encoding, "snappy"))
        return request_fail(request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, err,
                            "Content-Encoding must be gzip, zstd or snappy, not '%.*s'",
                            SLICE_ARGS(encoding));
    if (snappy_uncompressed_length((const char *)packed.data, packed.length, &size) == SNAPPY_OK)
        TRY(request_claim(request, size, err));
    return unpack_snappy(packed, out, err);
}

static varve_status decode_body(struct request *request, varve_error *err)
{
    const char *header = request_header(request, "Content-Encoding");
    const struct slice encoding = ascii_trim(slice_of_text(header ? header : ""));
    struct buf plain = {0};

    if (request->body.length && encoding.length && !ascii_is_word(encoding, "identity")) {
        const varve_status rc = unpack(request, encoding, &plain, err);

        buf_reset(&request->body);
        request->body = plain;
        if (rc == VARVE_CORRUPT)
            return request_fail(request, MHD_HTTP_BAD_REQUEST, err, "the body: %s", err->message);
        TRY(rc);
    }
    return buf_reserve(&request->body, 0, err);
}

/* Tables. */

bool request_may_use(const struct request *request, struct slice namespace)
{
    return grant_covers(&request->grant, namespace);
}

static varve_status check_reach(struct request *request, struct slice namespace, varve_error *err)
{
    request->status_of_failure = 0;
    TRY(name_check(namespace, "namespace", err));
    if (request_may_use(request, namespace))
        return VARVE_OK;
    return request_fail(request, MHD_HTTP_FORBIDDEN, err,
                        "the token '%s' may not use the namespace '%.*s'", request->grant.name,
                        SLICE_ARGS(namespace));
}

varve_status request_check_may_read(struct request *request, const char *name, varve_error *err)
{
    struct slice namespace;

    TRY(name_split(name, &namespace, err));
    TRY(check_reach(request, namespace, err));
    if (request->grant.access & VARVE_ACCESS_READ)
        return VARVE_OK;
    return request_fail(request, MHD_HTTP_FORBIDDEN, err, "the token '%s' has no read access",
                        request->grant.name);
}

varve_status request_table(struct request *request, const char *name, varve_table **out,
                           varve_error *err)
{
    struct held_table *held;
    struct slice namespace;

    *out = NULL;
    TRY(name_split(name, &namespace, err));
    TRY(check_reach(request, namespace, err));
    TRY(ARENA_NEW(&request->arena, held, 1, err));

    const varve_status rc = tables_find(request->server->tables, name, &held->outlet, err);
    if (rc == VARVE_UNSUPPORTED)
        request->status_of_failure = MHD_HTTP_SERVICE_UNAVAILABLE;
    TRY(rc);
    held->next = request->tables;
    request->tables = held;
    *out = held->outlet ? outlet_table(held->outlet) : NULL;
    return VARVE_OK;
}

varve_status request_session(struct request *request, bool only_reads, struct session **out,
                             varve_error *err)
{
    const int socket =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;

    if (only_reads)
        request->grant.access &= VARVE_ACCESS_READ;

    const varve_status rc = session_take(request->server, &request->grant, socket, out, err);

    if (rc != VARVE_OK)
        request->status_of_failure = MHD_HTTP_SERVICE_UNAVAILABLE;
    return rc;
}

void request_release(struct request *request)
{
    if (--request->holds == 0)
        http_hand_back(request->server->http, request);
}

static void note_durable(void *context, bool is_duplicate, const varve_error *failure)
{
    struct request *request = context;

    if (is_duplicate)
        request->has_duplicate = true;
    if (failure && !atomic_exchange(&request->has_lost_rows, true))
        request->loss = *failure;
    request_release(request);
}

varve_status request_check_may_write(struct request *request, struct slice namespace,
                                     varve_error *err)
{
    TRY(check_reach(request, namespace, err));
    if (request->server->settings.read_only)
        return request_fail(request, MHD_HTTP_FORBIDDEN, err, "the server is read-only");
    if (request->grant.access & VARVE_ACCESS_WRITE)
        return VARVE_OK;
    return request_fail(request, MHD_HTTP_FORBIDDEN, err, "the token '%s' has no write access",
                        request->grant.name);
}

varve_status request_write(struct request *request, const struct delivery *delivery,
                           varve_error *err)
{
    struct slice namespace;

    varve_status rc = name_split(delivery->table, &namespace, err);
    if (rc == VARVE_OK)
        rc = request_check_may_write(request, namespace, err);
    if (rc != VARVE_OK) {
        delivery->rows->release(delivery->rows);
        return rc;
    }
    request->holds++;
    rc = tables_write(request->server->tables, delivery, note_durable, request, err);
    if (rc != VARVE_OK)
        request->holds--;
    return rc;
}

struct one_batch {
    struct batch_source source;
    struct vector *batch;
};

/* Its reader leaves it empty. */
static varve_status next_batch(struct batch_source *source, struct vector **out, varve_error *err)
{
    struct vector *batch = ((struct one_batch *)source)->batch;

    (void)err;
    *out = batch->length ? batch : NULL;
    return VARVE_OK;
}

static void leave_batch(struct batch_source *source)
{
    (void)source;
}

varve_status request_write_batch(struct request *request, const struct delivery *delivery,
                                 struct vector *batch, varve_error *err)
{
    struct one_batch rows = {{batch->type, next_batch, leave_batch}, batch};
    struct delivery whole = *delivery;
    struct ArrowArrayStream stream;
    bool *as_dictionary;

    TRY(ARENA_NEW(&request->arena, as_dictionary, batch->child_count, err));
    for (size_t i = 0; i < batch->child_count; i++)
        as_dictionary[i] = batch->children[i].layout != VECTOR_FLAT;
    TRY(arrow_stream_export(&rows.source, as_dictionary, &stream, err));
    whole.rows = &stream;
    return request_write(request, &whole, err);
}

void request_handle(struct request *request)
{
    varve_error err = {0};

    varve_status rc = decode_body(request, &err);
    if (rc == VARVE_OK)
        rc = request->route->run(request, &err);
    request->is_cut_short = rc != VARVE_OK && request->is_streaming;
    if (request->is_cut_short)
        request_log(request, "the reply was cut short: %s", err.message);
    else if (rc != VARVE_OK)
        reply_failure(request, request_status_of(request, rc), err.message);
    for (const struct held_table *held = request->tables; held; held = held->next)
        outlet_release(held->outlet);

    /* Its claim stays, and stands for its rows in the writers. */
    buf_reset(&request->body);
}
