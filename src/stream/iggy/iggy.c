/* Apache Iggy, through its HTTP API: log in, get a topic, poll, and before a drop list the streams.
 * No consumer offset is ever stored, since Iggy keeps every segment from the lowest one on. */
#include <inttypes.h>
#include <stdio.h>

#include "base/json_writer.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/percent.h"
#include "base/time_text.h"
#include "store/http/http.h"
#include "stream/iggy/reply.h"

#define DEFAULT_PORT "3000"

/* A poll is limited by a count of messages, which follows their size. */
#define PARTITIONS_AT_ONCE 8
#define REPLY_BYTES MIB
#define FIRST_COUNT 64
#define LARGEST_COUNT 10000

/* Iggy 0.8 shows the time at which it began to create a topic until its next start, and from then
 * on the time at which it had finished. */
#define LONGEST_CREATION_US US_PER_MINUTE

#define ASK_AGAIN_US (250 * US_PER_MS)

struct iggy {
    struct source base;
    struct runtime runtime;
    struct store_options options;
    struct store_tally tally;
    struct http *http;

    const char *username;
    const char *password;
    const char *subject;
    struct buf server_url;
    struct buf topic_url;
    struct buf authorization; /* Empty until logged in. */

    size_t turn; /* The cursor to poll next. */
    uint32_t count;
    struct sheets sheets;
    struct buf messages; /* struct source_message */
    struct arena payloads;
};

struct address {
    struct slice server;
    struct slice stream;
    struct slice topic;
};

static varve_status parse_address(const char *text, struct address *out, varve_error *err)
{
    const size_t server =
        strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:[]");
    const char *stream = text + server + (text[server] == '/');
    const char *topic = strchr(stream, '/');

    if (!server || text[server] != '/' || !topic || topic == stream || !topic[1] ||
        strchr(topic + 1, '/') || strchr(text, '?'))
        return error_set(err, VARVE_INVALID, "an Iggy source is iggy://HOST:PORT/STREAM/TOPIC");
    *out = (struct address){slice_of(text, server), slice_of(stream, (size_t)(topic - stream)),
                            slice_of_text(topic + 1)};
    return VARVE_OK;
}

static varve_status read_tls(const struct source_config *config, bool *uses_tls, varve_error *err)
{
    const char *value = source_setting(config, "tls");

    *uses_tls = value && strcmp(value, "true") == 0;
    if (!value || *uses_tls || strcmp(value, "false") == 0)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "the Iggy setting tls must be true or false");
}

static varve_status iggy_check(const struct source_config *config, varve_error *err)
{
    struct address address;
    bool uses_tls;

    for (size_t i = 0; i < config->setting_count; i++) {
        const char *name = config->settings[i].name;

        if (strcmp(name, "username") == 0 || strcmp(name, "password") == 0)
            return error_set(err, VARVE_INVALID,
                             "%s is a credential, and is not stored: set $IGGY_USERNAME and "
                             "$IGGY_PASSWORD where the binding runs",
                             name);
        if (strcmp(name, "tls") != 0 && strcmp(name, "ca-bundle") != 0)
            return error_set(err, VARVE_INVALID,
                             "an Iggy source has the settings tls and ca-bundle, not '%s'", name);
    }
    TRY(read_tls(config, &uses_tls, err));
    return parse_address(config->address, &address, err);
}

static void iggy_close(struct source *source)
{
    struct iggy *iggy = (struct iggy *)source;

    if (iggy->http)
        http_free(iggy->http);
    arena_reset(&iggy->options.arena);
    buf_reset(&iggy->server_url);
    buf_reset(&iggy->topic_url);
    buf_reset(&iggy->authorization);
    sheets_reset(&iggy->sheets);
    buf_reset(&iggy->messages);
    arena_reset(&iggy->payloads);
    mem_free(iggy);
}

static const char *credential(const struct source_config *config, const char *setting,
                              const char *variable)
{
    const char *value = source_setting(config, setting);

    return value ? value : environment_value(variable);
}

static varve_status configure(struct iggy *iggy, const struct source_config *config,
                              varve_error *err)
{
    struct address address;
    bool uses_tls;

    TRY(parse_address(config->address, &address, err));
    TRY(read_tls(config, &uses_tls, err));
    iggy->username = credential(config, "username", "IGGY_USERNAME");
    iggy->password = credential(config, "password", "IGGY_PASSWORD");
    if (!iggy->username || !iggy->password)
        return error_set(err, VARVE_INVALID, "Iggy needs $IGGY_USERNAME and $IGGY_PASSWORD");

    const bool has_port = memchr(address.server.data, ':', address.server.length) &&
                          address.server.data[address.server.length - 1] != ']';
    buf_put_text(&iggy->server_url, uses_tls ? "https://" : "http://");
    buf_put(&iggy->server_url, address.server.data, address.server.length);
    buf_put_text(&iggy->server_url, has_port ? "" : ":" DEFAULT_PORT);
    TRY(buf_check(&iggy->server_url, err));
    buf_put_format(&iggy->topic_url, "%s/streams/", buf_text(&iggy->server_url));
    percent_encode(&iggy->topic_url, address.stream, UNRESERVED);
    buf_put_text(&iggy->topic_url, "/topics/");
    percent_encode(&iggy->topic_url, address.topic, UNRESERVED);
    TRY(buf_check(&iggy->topic_url, err));

    iggy->subject = arena_format(&iggy->options.arena, "iggy://%s", config->address);
    if (!iggy->subject)
        return error_no_memory(err);
    iggy->options.text[OPTION_CA_BUNDLE] = source_setting(config, "ca-bundle");
    iggy->options.number[OPTION_ALLOW_HTTP] = true;
    iggy->options.number[OPTION_CONNECT_TIMEOUT] = config->timeout_us;
    iggy->options.number[OPTION_TIMEOUT] = config->timeout_us;
    iggy->options.number[OPTION_MAX_RETRIES] = 1;
    return http_new(&iggy->runtime, &iggy->options, &iggy->tally, &iggy->http, err);
}

static varve_status iggy_open(const struct source_config *config, struct source **out,
                              varve_error *err)
{
    struct iggy *iggy;

    *out = NULL;
    TRY(MEM_NEW(iggy, 1, err));
    iggy->base.kind = &iggy_source;
    iggy->runtime = runtime_default();
    iggy->count = FIRST_COUNT;

    const varve_status rc = configure(iggy, config, err);
    if (rc == VARVE_OK)
        *out = &iggy->base;
    else
        iggy_close(&iggy->base);
    return rc;
}

/* Whatever is not a success teaches nothing about the topic. */
static varve_status check_reply(struct iggy *iggy, const struct http_request *request,
                                const char *action, varve_error *err)
{
    const struct http_reply *reply = &request->reply;

    if (http_succeeded(request))
        return VARVE_OK;
    if (!reply->status)
        return error_set(err, VARVE_IO, "%s: cannot %s: %s", iggy->subject, action, reply->failure);

    const struct slice code = iggy_error_code(&iggy->sheets, buf_slice(&reply->body));
    return error_set(err, VARVE_IO, "%s: cannot %s: HTTP %ld%s%.*s", iggy->subject, action,
                     reply->status, code.length ? " " : "", SLICE_ARGS(code));
}

static varve_status log_in(struct iggy *iggy, varve_error *err)
{
    struct http_request request = {.method = "POST", .subject = iggy->subject};
    struct buf body = {0};
    struct json_writer json = {.out = &body};
    struct slice token;
    varve_status rc;

    buf_clear(&iggy->authorization);
    json_begin_object(&json);
    json_member_scrubbed(&json, "username", iggy->username);
    json_member_scrubbed(&json, "password", iggy->password);
    json_end_object(&json);
    TRY_DONE(buf_check(&body, err));
    request.body = buf_slice(&body);
    buf_put_format(&request.url, "%s/users/login", buf_text(&iggy->server_url));
    http_add_header(&request, "Content-Type", "application/json");
    TRY_DONE(http_send(iggy->http, &request, 1, err));
    TRY_DONE(check_reply(iggy, &request, "log in", err));
    TRY_DONE(iggy_read_login(&iggy->sheets, buf_slice(&request.reply.body), &token, err));
    buf_put_text(&iggy->authorization, "Bearer ");
    buf_put(&iggy->authorization, token.data, token.length);
    rc = buf_check(&iggy->authorization, err);
done:
    if (rc != VARVE_OK)
        buf_clear(&iggy->authorization);
    http_request_reset(&request);
    buf_reset(&body);
    return rc;
}

/* Gets the requests' URLs, and logs in again if the token has expired. */
static varve_status get_all(struct iggy *iggy, struct http_request *requests, size_t count,
                            varve_error *err)
{
    for (unsigned tries = 1;; tries++) {
        bool is_expired = false;

        if (!iggy->authorization.length)
            TRY(log_in(iggy, err));
        for (size_t i = 0; i < count; i++) {
            const struct buf url = requests[i].url;

            requests[i].url = (struct buf){0};
            http_request_reset(&requests[i]);
            requests[i] = (struct http_request){"GET", iggy->subject, url};
            http_add_header(&requests[i], "Authorization", buf_text(&iggy->authorization));
        }
        TRY(http_send(iggy->http, requests, count, err));
        for (size_t i = 0; i < count; i++)
            is_expired |= requests[i].reply.status == 401;
        if (is_expired)
            buf_clear(&iggy->authorization);
        if (!is_expired || tries == 2)
            return VARVE_OK;
    }
}

static struct source_batch polled(const struct iggy *iggy)
{
    return (struct source_batch){(const struct source_message *)iggy->messages.data,
                                 iggy->messages.length / sizeof(struct source_message)};
}

/* One request of a poll, and where its messages came to lie. */
struct question {
    int32_t partition;
    int64_t offset; /* SOURCE_UNKNOWN asks for the first. */
    size_t cursor;

    size_t first;
    size_t count;
    size_t reply_bytes;
};

static void forget_messages(struct iggy *iggy)
{
    buf_clear(&iggy->messages);
    arena_reset(&iggy->payloads);
}

/* At most PARTITIONS_AT_ONCE questions. Their messages replace those in hand. */
static varve_status ask(struct iggy *iggy, struct question *questions, size_t count, uint32_t most,
                        varve_error *err)
{
    struct http_request requests[PARTITIONS_AT_ONCE] = {0};
    varve_status rc;

    forget_messages(iggy);
    for (size_t i = 0; i < count; i++)
        buf_put_format(&requests[i].url,
                       "%s/messages?consumer_id=1&partition_id=%" PRId32 "&kind=%s&value=%" PRId64
                       "&count=%" PRIu32 "&auto_commit=false",
                       buf_text(&iggy->topic_url), questions[i].partition,
                       questions[i].offset == SOURCE_UNKNOWN ? "first" : "offset",
                       MAX(questions[i].offset, 0), most);
    TRY_DONE(get_all(iggy, requests, count, err));
    for (size_t i = 0; i < count; i++) {
        const struct slice body = buf_slice(&requests[i].reply.body);

        questions[i].first = polled(iggy).count;
        TRY_DONE(check_reply(iggy, &requests[i], "poll", err));
        TRY_DONE(iggy_read_messages(&iggy->sheets, body, questions[i].cursor, &iggy->payloads,
                                    &iggy->messages, err));
        questions[i].count = polled(iggy).count - questions[i].first;
        questions[i].reply_bytes = body.length;
    }
done:
    for (size_t i = 0; i < count; i++)
        http_request_reset(&requests[i]);
    return rc;
}

/* No member gives the lowest offset, so the first message has to. An empty reply shows nothing. */
static varve_status find_lows(struct iggy *iggy, struct source_topic *topic, varve_error *err)
{
    for (size_t start = 0; start < topic->partition_count; start += PARTITIONS_AT_ONCE) {
        const size_t count = MIN(PARTITIONS_AT_ONCE, topic->partition_count - start);
        struct source_partition *partitions = topic->partitions + start;
        struct question questions[PARTITIONS_AT_ONCE];

        for (size_t i = 0; i < count; i++)
            questions[i] = (struct question){partitions[i].id, SOURCE_UNKNOWN};
        TRY(ask(iggy, questions, count, 1, err));
        for (size_t i = 0; i < count; i++) {
            if (questions[i].count)
                partitions[i].low =
                    MIN(polled(iggy).messages[questions[i].first].offset, partitions[i].high);
        }
    }
    return VARVE_OK;
}

/* A proxy, or a route that the server lacks, also answers 404, but not with such a code. */
static bool says_not_found(struct iggy *iggy, const struct http_reply *reply)
{
    static const char *const codes[] = {
        "not_found",          "resource_not_found",    "stream_id_not_found",
        "topic_id_not_found", "stream_name_not_found", "topic_name_not_found"};

    if (reply->status != 404)
        return false;

    const struct slice code = iggy_error_code(&iggy->sheets, buf_slice(&reply->body));
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (slice_equal(code, slice_of_text(codes[i])))
            return true;
    }
    return false;
}

/* A node of a cluster answers from its own state, which may be empty while it catches up. This gets
 * `url` from the primary instead; a node that cannot relay the question answers 307 or 503. A
 * server from before clusters ignores the parameter. */
static varve_status ask_primary(struct iggy *iggy, struct http_request *request, varve_error *err)
{
    buf_put_text(&request->url, "?consistency=linearizable");
    return get_all(iggy, request, 1, err);
}

static varve_status read_topic(struct iggy *iggy, const struct http_request *request,
                               struct arena *arena, struct source_topic *out, varve_error *err)
{
    *out = (struct source_topic){.is_absent = says_not_found(iggy, &request->reply)};
    if (out->is_absent)
        return VARVE_OK;
    TRY(check_reply(iggy, request, "get the topic", err));
    return iggy_read_topic(&iggy->sheets, buf_slice(&request->reply.body), arena, out, err);
}

static varve_status iggy_describe(struct source *source, struct arena *arena,
                                  struct source_topic *out, varve_error *err)
{
    struct iggy *iggy = (struct iggy *)source;
    struct http_request request = {0};
    varve_status rc;

    *out = (struct source_topic){0};
    buf_put_text(&request.url, buf_text(&iggy->topic_url));
    TRY_DONE(get_all(iggy, &request, 1, err));
    if (says_not_found(iggy, &request.reply)) {
        /* It counts only if said again by a server that has just let us in. */
        TRY_DONE(log_in(iggy, err));
        TRY_DONE(ask_primary(iggy, &request, err));
    }
    TRY_DONE(read_topic(iggy, &request, arena, out, err));
    rc = find_lows(iggy, out, err);
done:
    http_request_reset(&request);
    return rc;
}

/* An earlier time of creation is that of a node's stale state, or of a clock that was set back. */
static bool iggy_may_be_same(const char *known, const char *seen)
{
    const struct iggy_identity before = iggy_identity_parse(known);
    const struct iggy_identity now = iggy_identity_parse(seen);

    return now.created_us < before.created_us ||
           (now.id == before.id && now.created_us - before.created_us < LONGEST_CREATION_US);
}

/* The primary must go on saying for the whole timeout that nothing has the name, unless it shows
 * a later topic there. */
static varve_status check_absence_lasts(struct iggy *iggy, const char *identity,
                                        struct http_request *request, struct arena *arena,
                                        varve_error *err)
{
    const int64_t until_us = monotonic_us() + iggy->options.number[OPTION_TIMEOUT];
    struct source_topic topic;

    for (;; runtime_sleep_us(&iggy->runtime, ASK_AGAIN_US)) {
        buf_clear(&request->url);
        buf_put_text(&request->url, buf_text(&iggy->topic_url));
        TRY(ask_primary(iggy, request, err));
        TRY(read_topic(iggy, request, arena, &topic, err));
        if (!topic.is_absent && iggy_may_be_same(identity, topic.identity))
            return error_set(err, VARVE_IO, "%s: the topic was missing, but is there again",
                             iggy->subject);
        if (!topic.is_absent || monotonic_us() >= until_us)
            return VARVE_OK;
    }
}

/* Topics and streams can be renamed, and keep their ids. */
static varve_status find_renamed(struct iggy *iggy, const char *identity,
                                 struct http_request *request, struct arena *arena,
                                 char doubt[SOURCE_REASON_SIZE], varve_error *err)
{
    struct source_topic topic = {0};
    int64_t *streams = NULL;
    size_t count = 0;

    buf_clear(&request->url);
    buf_put_format(&request->url, "%s/streams", buf_text(&iggy->server_url));
    TRY(ask_primary(iggy, request, err));
    if (request->reply.status != 403) {
        TRY(check_reply(iggy, request, "list the streams", err));
        TRY(iggy_read_stream_ids(&iggy->sheets, buf_slice(&request->reply.body), arena, &streams,
                                 &count, err));
    }
    for (size_t i = 0; i < count && !*doubt && request->reply.status != 403; i++) {
        buf_clear(&request->url);
        buf_put_format(&request->url, "%s/streams/%" PRId64 "/topics/%" PRId64,
                       buf_text(&iggy->server_url), streams[i], iggy_identity_parse(identity).id);
        TRY(ask_primary(iggy, request, err));
        if (request->reply.status != 403)
            TRY(read_topic(iggy, request, arena, &topic, err));
        if (strcmp(topic.identity, identity) == 0)
            (void)snprintf(doubt, SOURCE_REASON_SIZE,
                           "the topic or its stream was renamed; give bind set the new --source");
    }
    if (request->reply.status == 403)
        (void)snprintf(doubt, SOURCE_REASON_SIZE,
                       "the topic is missing, and this user may not read all streams to see "
                       "whether it was only renamed");
    return VARVE_OK;
}

static varve_status iggy_confirm_gone(struct source *source, const char *identity,
                                      char doubt[SOURCE_REASON_SIZE], varve_error *err)
{
    struct iggy *iggy = (struct iggy *)source;
    struct http_request request = {0};
    struct arena arena = {0};
    varve_status rc;

    TRY_DONE(check_absence_lasts(iggy, identity, &request, &arena, err));
    rc = find_renamed(iggy, identity, &request, &arena, doubt, err);
done:
    http_request_reset(&request);
    arena_reset(&arena);
    return rc;
}

static void adapt_count(struct iggy *iggy, const struct question *questions, size_t count)
{
    size_t message_bytes = 0;

    for (size_t i = 0; i < count; i++) {
        if (questions[i].count)
            message_bytes = MAX(message_bytes, questions[i].reply_bytes / questions[i].count);
    }
    if (message_bytes)
        iggy->count = (uint32_t)MIN(REPLY_BYTES / message_bytes + 1, LARGEST_COUNT);
}

/* Iggy answers an expired offset with the next that it has. Only what follows on is kept. */
static void take_answers(struct iggy *iggy, const struct question *questions, size_t count,
                         struct source_cursor *cursors)
{
    struct source_message *messages = (struct source_message *)iggy->messages.data;
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        struct source_cursor *cursor = &cursors[questions[i].cursor];

        for (size_t j = 0; j < questions[i].count && !cursor->is_out_of_range; j++) {
            const struct source_message message = messages[questions[i].first + j];

            cursor->is_out_of_range = message.offset > cursor->next;
            if (message.offset == cursor->next) {
                messages[kept++] = message;
                cursor->next++;
            }
        }
    }
    iggy->messages.length = kept * sizeof *messages;
}

static varve_status iggy_poll(struct source *source, struct source_cursor *cursors, size_t count,
                              int64_t wait_us, struct source_batch *out, varve_error *err)
{
    struct iggy *iggy = (struct iggy *)source;

    *out = (struct source_batch){0};
    forget_messages(iggy);
    for (size_t asked = 0; asked < count && !iggy->messages.length;) {
        const size_t at_once = MIN(PARTITIONS_AT_ONCE, count - asked);
        struct question questions[PARTITIONS_AT_ONCE];

        for (size_t i = 0; i < at_once; i++) {
            const size_t cursor = iggy->turn++ % count;

            questions[i] =
                (struct question){cursors[cursor].partition, cursors[cursor].next, cursor};
        }

        varve_status rc = ask(iggy, questions, at_once, iggy->count, err);
        if (rc == VARVE_LIMIT)
            rc = ask(iggy, questions, at_once, 1, err);
        TRY(rc);
        adapt_count(iggy, questions, at_once);
        take_answers(iggy, questions, at_once, cursors);
        asked += at_once;
    }
    *out = polled(iggy);
    if (!out->count)
        runtime_sleep_us(&iggy->runtime, wait_us);
    return VARVE_OK;
}

static varve_status iggy_fetch(struct source *source, int32_t partition, int64_t offset,
                               struct source_batch *out, varve_error *err)
{
    struct iggy *iggy = (struct iggy *)source;
    struct question question = {partition, offset};

    *out = (struct source_batch){0};
    TRY(ask(iggy, &question, 1, 1, err));
    *out = polled(iggy);
    return VARVE_OK;
}

const struct source_kind iggy_source = {
    .scheme = "iggy",
    .can_be_purged = true,
    .check = iggy_check,
    .open = iggy_open,
    .close = iggy_close,
    .describe = iggy_describe,
    .poll = iggy_poll,
    .fetch = iggy_fetch,
    .may_be_same = iggy_may_be_same,
    .confirm_gone = iggy_confirm_gone,
};
