/* Prometheus's remote write and read, and OTLP's metrics. */
#include <inttypes.h>
#include <snappy-c.h>

#include "base/number_text.h"
#include "base/time_text.h"
#include "serve/http/http.h"
#include "serve/metrics/metrics.h"
#include "serve/metrics/protobuf.h"

#define MEDIA_PROTOBUF "application/x-protobuf"

/* As long as Prometheus lets a query take. */
#define MOST_READ_US (2 * US_PER_MINUTE)

static size_t most_bytes(const struct request *request)
{
    return MOST_EXPANSION * request_body_limit(request);
}

/* These rows are of our own making, so if their table refuses them, that is at fault. */
static varve_status write_batch(struct request *request, const struct metric_table *table,
                                struct vector *batch, varve_error *err)
{
    const struct delivery delivery = {table->name, NULL, table->settings, table->setting_count,
                                      .is_fixed = true};
    const varve_status rc = request_write_batch(request, &delivery, batch, err);

    if (rc == VARVE_OK || request_status_of(request, rc) != 400)
        return rc;
    return request_fail(request, 503, err, "%s cannot take the rows: %s", table->name,
                        err->message);
}

/* `parsed` is how parsing went. The batch is reset. */
static varve_status store(struct request *request, const struct metric_table *table,
                          varve_status parsed, struct metric_rows *rows, varve_error *err)
{
    varve_status rc = parsed;

    if (parsed == VARVE_LIMIT)
        rc = request_fail(request, 413, err, "send the body in parts: %s", err->message);
    else if (parsed == VARVE_UNSUPPORTED)
        rc = request_fail(request, 415, err, "%s", err->message);
    else if (parsed == VARVE_OK)
        rc = write_batch(request, table, &rows->batch, err);
    vector_reset(&rows->batch);
    if (rc == VARVE_OK) {
        request_count_refused(request, rows->refused);
        request_count_omitted(request, rows->omitted);
    }
    return rc;
}

/* Prometheus. */

static void spell_as_text(struct request *request, unsigned status, const char *message)
{
    buf_put_format(request_reply(request, status, MEDIA_TEXT), "%s\n", message);
}

/* A sender of version 2 falls back on 415. */
static varve_status check_write_type(struct request *request, varve_error *err)
{
    const char *type = request_header(request, "Content-Type");
    const char *message = type ? strcasestr(type, "proto=") : NULL;

    if (message && !strstr(message, "prometheus.WriteRequest"))
        return request_fail(request, 415, err,
                            "only remote write 1.0 is supported: send prometheus.WriteRequest");
    if ((type && !request_has_type(request, MEDIA_PROTOBUF)) ||
        !request_header(request, "Content-Encoding"))
        return request_fail(request, 415, err,
                            "send Content-Type: " MEDIA_PROTOBUF " and Content-Encoding: snappy");
    return VARVE_OK;
}

static varve_status remote_write(struct request *request, varve_error *err)
{
    struct metric_rows rows = {most_bytes(request)};

    TRY(check_write_type(request, err));
    TRY(store(request, &samples_table, remote_write_parse(request_body(request), &rows, err), &rows,
              err));
    if (!rows.refused)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     "%" PRIu64 " of the samples were refused, and any others stored; %s",
                     rows.refused, rows.reason.message);
}

static varve_status reply_packed(struct request *request, struct slice plain, varve_error *err)
{
    struct buf *out = request_reply(request, 200, MEDIA_PROTOBUF);
    size_t length = snappy_max_compressed_length(plain.length);

    TRY(buf_reserve(out, length, err));
    if (snappy_compress((const char *)plain.data, plain.length, (char *)out->data, &length) !=
        SNAPPY_OK)
        return error_no_memory(err);
    out->length = length;
    request_add_header(request, "Content-Encoding", "snappy");
    return VARVE_OK;
}

static varve_status remote_read(struct request *request, varve_error *err)
{
    const char *agent = request_header(request, "User-Agent");

    /* Snappy holds 32 bits of length. The dot changed its meaning with Prometheus 3. */
    const struct remote_read_options options = {
        most_bytes(request) < INT32_MAX ? most_bytes(request) : INT32_MAX, MOST_READ_US,
        .dot_takes_newline =
            !agent || !slice_starts_with(slice_of_text(agent), slice_of_text("Prometheus/2."))};
    struct buf plain = {0};
    varve_table *table;

    TRY(request_table(request, samples_table.name, &table, err));

    varve_status rc = remote_read_answer(table, request_body(request), &options, &plain, err);
    if (rc == VARVE_OK)
        rc = reply_packed(request, buf_slice(&plain), err);
    else if (rc == VARVE_LIMIT || rc == VARVE_CANCELLED)
        rc = request_fail(request, 400, err, "ask for fewer series or a shorter time: %s",
                          rc == VARVE_LIMIT ? err->message : "this takes over two minutes");
    buf_reset(&plain);
    return rc;
}

/* OTLP. A reply is in the encoding of its request. */

static bool is_json(const struct request *request)
{
    return request_has_type(request, MEDIA_JSON);
}

static void spell_as_status(struct request *request, unsigned status, const char *message)
{
    struct json_writer json = {
        .out = request_reply(request, status, is_json(request) ? MEDIA_JSON : MEDIA_PROTOBUF)};

    if (is_json(request)) {
        json_begin_object(&json);
        json_member_text(&json, "message", message);
        json_end_object(&json);
    } else {
        wire_put_bytes(json.out, 2, slice_of_text(message));
    }
}

/* With nothing refused, a message is a warning. */
static void reply_exported(struct request *request, const struct metric_rows *rows)
{
    const char *message = rows->refused   ? rows->reason.message
                          : rows->omitted ? "exemplars and metadata are not stored"
                                          : NULL;
    struct json_writer json = {
        .out = request_reply(request, 200, is_json(request) ? MEDIA_JSON : MEDIA_PROTOBUF)};
    char count[NUMBER_TEXT_SIZE];

    uint64_format(rows->refused, count);
    if (rows->refused)
        request_log(request, "%s of the points were refused; %s", count, message);
    if (is_json(request)) {
        json_begin_object(&json);
        if (message) {
            json_member_object(&json, "partialSuccess");
            json_member_text(&json, "rejectedDataPoints", count);
            json_member_text(&json, "errorMessage", message);
            json_end_object(&json);
        }
        json_end_object(&json);
    } else if (message) {
        wire_put_varint(json.out, 1, rows->refused);
        wire_put_bytes(json.out, 2, slice_of_text(message));
        wire_enclose(json.out, 1, 0);
    }
}

static varve_status export_metrics(struct request *request, varve_error *err)
{
    struct metric_rows rows = {most_bytes(request)};

    if (!is_json(request) && !request_has_type(request, MEDIA_PROTOBUF))
        return request_fail(request, 415, err,
                            "Content-Type must be " MEDIA_PROTOBUF " or " MEDIA_JSON);
    TRY(store(request, &otlp_table, otlp_parse(request_body(request), is_json(request), &rows, err),
              &rows, err));
    reply_exported(request, &rows);
    return VARVE_OK;
}

const struct route remote_write_route = {"POST", "/api/v1/write", VARVE_ACCESS_WRITE, remote_write,
                                         spell_as_text};
const struct route remote_read_route = {"POST", "/api/v1/read", VARVE_ACCESS_READ, remote_read,
                                        spell_as_text};
const struct route otlp_route = {"POST", "/v1/metrics", VARVE_ACCESS_WRITE, export_metrics,
                                 spell_as_status};
