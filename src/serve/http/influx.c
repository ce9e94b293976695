/* The three versions take the same lines, and differ in their parameters, in whether a bad line
 * stops the good ones, and in how they say so. */
#include "serve/http/influx.h"

#include <inttypes.h>

#include "base/json_writer.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "base/utf8.h"

#define SHOWN_LINE_BYTES 200
#define LINES_IN_MESSAGE 10

/* Parameters. */

static varve_status read_precision(const struct request *request, int64_t usual_ns, int64_t *out,
                                   varve_error *err)
{
    static const struct {
        const char *names[3];
        int64_t ns;
    } units[] = {
        {{"ns", "n", "nanosecond"}, 1},
        {{"us", "u", "microsecond"}, NS_PER_US},
        {{"ms", "millisecond"}, NS_PER_US * US_PER_MS},
        {{"s", "second"}, NS_PER_SECOND},
        {{"m"}, NS_PER_US * US_PER_MINUTE},
        {{"h"}, NS_PER_US * US_PER_HOUR},
        {{"auto"}, 0},
    };
    const char *given = request_parameter(request, "precision");

    *out = usual_ns;
    if (!given || !*given)
        return VARVE_OK;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        for (size_t j = 0; j < COUNT_OF(units[i].names) && units[i].names[j]; j++) {
            if (strcmp(given, units[i].names[j]) == 0) {
                *out = units[i].ns;
                return VARVE_OK;
            }
        }
    }
    return error_set(err, VARVE_INVALID,
                     "invalid precision '%.*s': use ns, us, ms, s, m, h or auto",
                     SLICE_ARGS(slice_of_text(given)));
}

/* A retention policy holds points of its own, so each but the usual one is a namespace. It comes
 * as `rp`, or after a slash. */
static varve_status read_namespace(struct request *request, const char *parameter, const char **out,
                                   varve_error *err)
{
    const char *given = request_parameter(request, parameter);

    if (!given || !*given)
        return error_set(err, VARVE_INVALID, "%s is required",
                         strcmp(parameter, "db") == 0 ? "database" : parameter);

    const struct slice database = slice_of(given, strcspn(given, "/"));
    const char *policy =
        given[database.length] ? given + database.length + 1 : request_parameter(request, "rp");
    const bool is_usual =
        !policy || !*policy || strcmp(policy, "autogen") == 0 || strcmp(policy, "default") == 0;
    *out = arena_format(request_arena(request), "%.*s%s%s", SLICE_WHOLE(database),
                        is_usual ? "" : "_", is_usual ? "" : policy);
    return *out ? request_check_may_write(request, slice_of_text(*out), err) : error_no_memory(err);
}

static varve_status read_flag(const struct request *request, const char *name, bool *value,
                              varve_error *err)
{
    const char *given = request_parameter(request, name);

    if (!given)
        return VARVE_OK;
    *value = ascii_is_word(slice_of_text(given), "true");
    return *value || ascii_is_word(slice_of_text(given), "false")
               ? VARVE_OK
               : error_set(err, VARVE_INVALID, "%s must be true or false", name);
}

/* Replies. */

static struct json_writer begin_error(struct request *request, unsigned status)
{
    struct json_writer json = {.out = request_reply(request, status, MEDIA_JSON)};

    json_begin_object(&json);
    return json;
}

static void end_error(struct json_writer *json)
{
    json_end_object(json);
    buf_put_byte(json->out, '\n');
}

void influx_spell_error(struct request *request, unsigned status, const char *message)
{
    struct json_writer json = begin_error(request, status);
    char header[SHOWN_LINE_BYTES + 1] = "";

    json_member_text(&json, "error", message);
    end_error(&json);
    for (size_t i = 0; i < SHOWN_LINE_BYTES && message[i]; i++)
        header[i] =
            (char)((uint8_t)message[i] >= ' ' && (uint8_t)message[i] <= '~' ? message[i] : ' ');
    request_add_header(request, "X-Influxdb-Error", header);
}

static struct json_writer begin_error_2(struct request *request, unsigned status,
                                        const char *message)
{
    static const struct {
        unsigned status;
        const char *code;
    } codes[] = {
        {400, "invalid"},
        {401, "unauthorized"},
        {403, "forbidden"},
        {405, "method not allowed"},
        {413, "request too large"},
        {415, "unsupported media type"},
        {422, "unprocessable entity"},
        {429, "too many requests"},
        {503, "unavailable"},
    };
    struct json_writer json = begin_error(request, status);
    size_t at = 0;

    while (at < COUNT_OF(codes) && codes[at].status != status)
        at++;
    json_member_text(&json, "code", at < COUNT_OF(codes) ? codes[at].code : "internal error");
    json_member_text(&json, "message", message);
    return json;
}

static void spell_error_2(struct request *request, unsigned status, const char *message)
{
    struct json_writer json = begin_error_2(request, status, message);

    end_error(&json);
}

/* The start of a line, as UTF-8. */
static const char *show_line(struct slice line, char room[SHOWN_LINE_BYTES + 1])
{
    line = utf8_truncate(line, SHOWN_LINE_BYTES);
    memcpy(room, line.data, line.length);
    room[line.length] = 0;
    utf8_scrub(room, line.length);
    return room;
}

/* Telegraf looks for "partial write" and "unable to parse", and then does not send it again. */
static void put_refusals(const struct influx_load *load, struct buf *out)
{
    const struct points *points = load->points;
    const size_t shown = MIN(points->refused, LINES_IN_MESSAGE);
    char line[SHOWN_LINE_BYTES + 1];

    if (load->written || !points->first_malformed.number)
        buf_put_text(out, "partial write: ");
    for (size_t i = 0; i < shown; i++) {
        const struct point_refusal *refusal = &points->refusals[i];

        buf_put_text(out, i ? "\n" : "");
        if (refusal->is_malformed)
            buf_put_format(out, "unable to parse '%s': ", show_line(refusal->line, line));
        buf_put_format(out, "%s (line %" PRIu32 ")", refusal->reason, refusal->number);
    }
    buf_put_format(out, " dropped=%" PRIu64, points->refused + points->swallowed);
}

static varve_status reply_refusals(const struct influx_load *load, unsigned status,
                                   varve_error *err)
{
    struct buf message = {0};

    put_refusals(load, &message);

    const varve_status rc = buf_check(&message, err);
    if (rc == VARVE_OK)
        request_route(load->request)->spell_error(load->request, status, buf_text(&message));
    buf_reset(&message);
    return rc;
}

static varve_status reply_malformed_2(const struct influx_load *load, varve_error *err)
{
    const struct point_refusal *refusal = &load->points->first_malformed;
    char line[SHOWN_LINE_BYTES + 1];
    const char *message =
        arena_format(request_arena(load->request),
                     "unable to parse '%s': %s (line %" PRIu32 "); nothing was written",
                     show_line(refusal->line, line), refusal->reason, refusal->number);

    if (!message)
        return error_no_memory(err);

    struct json_writer json = begin_error_2(load->request, STATUS_BAD_REQUEST, message);
    json_member_int(&json, "line", refusal->number);
    end_error(&json);
    return VARVE_OK;
}

static void put_refusal_3(struct json_writer *json, const struct point_refusal *refusal)
{
    char line[SHOWN_LINE_BYTES + 1];

    json_begin_object(json);
    json_member_text(json, "original_line", show_line(refusal->line, line));
    json_member_int(json, "line_number", refusal->number);
    json_member_text(json, "error_message", refusal->reason);
    json_end_object(json);
}

static void reply_refusals_3(const struct influx_load *load, bool is_partial)
{
    const struct points *points = load->points;
    struct json_writer json = begin_error(load->request, STATUS_BAD_REQUEST);

    json_member_text(&json, "error",
                     is_partial ? "partial write of line protocol occurred"
                                : "parsing failed for write_lp endpoint");
    if (is_partial) {
        json_member_int(&json, "dropped", (int64_t)(points->refused + points->swallowed));
        json_member_array(&json, "data");
        for (size_t i = 0; i < MIN(points->refused, POINTS_LISTED_REFUSALS); i++)
            put_refusal_3(&json, &points->refusals[i]);
        json_end_array(&json);
    } else {
        json_put_key(&json, "data");
        put_refusal_3(&json, points->refusals);
    }
    end_error(&json);
}

/* Writing. */

static varve_status write_1(struct influx_load *load, varve_error *err)
{
    TRY(read_namespace(load->request, "db", &load->namespace, err));
    TRY(read_precision(load->request, 1, &load->unit_ns, err));
    TRY(influx_load_read(load, err));
    TRY(influx_load_write(load, err));
    return load->points->refused ? reply_refusals(load, STATUS_BAD_REQUEST, err) : VARVE_OK;
}

static varve_status write_2(struct influx_load *load, varve_error *err)
{
    TRY(read_namespace(load->request, "bucket", &load->namespace, err));
    TRY(read_precision(load->request, 1, &load->unit_ns, err));
    TRY(influx_load_read(load, err));
    if (load->points->first_malformed.number)
        return reply_malformed_2(load, err);
    TRY(influx_load_write(load, err));
    return load->points->refused ? reply_refusals(load, STATUS_UNPROCESSABLE, err) : VARVE_OK;
}

/* `no_sync` is passed over: a success always means durable. */
static varve_status write_3(struct influx_load *load, varve_error *err)
{
    bool accepts_partial = true;

    TRY(read_namespace(load->request, "db", &load->namespace, err));
    TRY(read_precision(load->request, 0, &load->unit_ns, err));
    TRY(read_flag(load->request, "accept_partial", &accepts_partial, err));
    TRY(influx_load_read(load, err));
    if (accepts_partial || !load->points->refused)
        TRY(influx_load_write(load, err));
    if (load->points->refused)
        reply_refusals_3(load, accepts_partial || load->written);
    return VARVE_OK;
}

struct version {
    varve_status (*write)(struct influx_load *load, varve_error *err);
};

static varve_status run(struct request *request, varve_error *err)
{
    const struct version *version = request_route(request)->context;
    struct influx_load load = {request};

    const varve_status rc = version->write(&load, err);
    if (rc == VARVE_OK && load.points->refused) {
        const struct point_refusal *first = load.points->refusals;

        request_count_refused(request, load.points->lines - load.written);
        request_log(request, "line %" PRIu32 " for %s: %s", first->number, load.namespace,
                    first->reason);
    }
    influx_load_end(&load);
    return rc;
}

static const struct version versions[] = {{write_1}, {write_2}, {write_3}};

const struct route influx_1_route = {
    "POST", "/write", VARVE_ACCESS_WRITE, run, influx_spell_error, "p", &versions[0]};
const struct route influx_2_route = {
    "POST", "/api/v2/write", VARVE_ACCESS_WRITE, run, spell_error_2, NULL, &versions[1]};
const struct route influx_3_route = {"POST", "/api/v3/write_lp", VARVE_ACCESS_WRITE, run, NULL,
                                     NULL,   &versions[2]};
