/* An MQTT subscription as a queue. The client can acknowledge only all that it has read, so it is
 * flushed only while the inbox is empty, and nothing is read during a commit. What arrives
 * meanwhile waits in the socket, and is the next batch. */
#include "base/intern.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/runtime.h"
#include "base/time_text.h"
#include "stream/mqtt/client.h"
#include "stream/mqtt/inbox.h"

#define POLL_MESSAGES 4096
#define MOST_HELD_BYTES (32 * MIB)

/* Pings wait behind acknowledgements, and must not wait for long. */
#define LONGEST_HOLD_US (15 * US_PER_SECOND)
#define LONGEST_DOUBT_US (2 * US_PER_SECOND)

/* A broker sends only so many messages unacknowledged, and does not say how many. Silence after a
 * few suggests that window; and more messages right after their acknowledgement confirm it. */
#define LIKELY_LEAST_WINDOW 10
#define STALL_US (200 * US_PER_MS)
#define PROMPT_US (100 * US_PER_MS)
#define LULL_US US_PER_MS

struct mqtt {
    struct source base;
    struct mqtt_client client;
    struct inbox inbox;
    struct runtime runtime;
    struct arena arena;

    bool is_reader;      /* It has been given a position, and so may use the binding's session. */
    varve_error failure; /* Why the connection ended; told once the inbox is stored. */

    bool is_first_reading; /* Not all of the first subscription's messages were read before. */
    struct intern topics;  /* Those whose retained message would then be no news. */

    size_t unacknowledged;
    size_t window; /* 0 if none is known. */
    size_t suspected_window;
    int64_t active_us; /* When the last message came, or the last acknowledgement left. */
    int64_t empty_us;  /* When the inbox last was. */
};

/* A retained message is a topic's last, sent for each SUBSCRIBE. Only at the start of
 * a session is it news. */
static varve_status is_news(struct mqtt *mqtt, const struct mosquitto_message *message, bool *out,
                            varve_error *err)
{
    const uint32_t known = mqtt->topics.count;
    uint32_t id;

    /* The last reader stopped among them, and the session has kept the rest. */
    mqtt->is_first_reading |=
        message->retain && !mqtt->client.is_subscribed && inbox_ends_with_retained(&mqtt->inbox);

    /* MQTT 5 is asked for none later, so what comes is left over from the first time. */
    *out = !message->retain || mqtt->client.version == MQTT_PROTOCOL_V5;
    if (!mqtt->is_first_reading || (!message->retain && mqtt->client.is_subscribed))
        return VARVE_OK;
    TRY(intern_add(&mqtt->topics, slice_of_text(message->topic), &id, err));
    *out = !message->retain || id == known;
    return VARVE_OK;
}

/* A session that the user has named keeps the subscriptions of whoever had it before. */
static bool is_stray(const struct mqtt_client *client, const char *topic)
{
    bool matches = true;

    if (client->settings.is_named)
        (void)client->library.topic_matches_sub(client->settings.address.filter, topic, &matches);
    return !matches;
}

static varve_status take(struct mqtt *mqtt, const struct mosquitto_message *message, bool is_resent,
                         varve_error *err)
{
    const struct arrival arrival = {
        slice_of_text(message->topic),
        slice_of(message->payload ? message->payload : "", (size_t)message->payloadlen),
        message->qos ? (uint16_t)message->mid : 0,
        is_resent,
        runtime_now_us(&mqtt->runtime),
        message->retain,
        is_stray(&mqtt->client, message->topic)};
    const int64_t now_us = monotonic_us();
    bool is_wanted;

    if (!mqtt->unacknowledged)
        mqtt->window = now_us - mqtt->active_us < PROMPT_US ? mqtt->suspected_window : 0;
    mqtt->unacknowledged += message->qos > 0;
    mqtt->active_us = now_us;
    TRY(is_news(mqtt, message, &is_wanted, err));
    return is_wanted ? inbox_add(&mqtt->inbox, &arrival, err) : VARVE_OK;
}

static void on_message(void *context, const struct mosquitto_message *message, bool is_resent)
{
    struct mqtt *mqtt = context;

    if (mqtt->failure.code == VARVE_OK)
        mqtt->failure.code = take(mqtt, message, is_resent, &mqtt->failure);
}

/* The next three leave a failure in `failure`, and the client closed. */

static void note_outcome(struct mqtt *mqtt, varve_status status, const varve_error *cause)
{
    if (status != VARVE_OK && mqtt->failure.code == VARVE_OK)
        mqtt->failure = *cause;
    if (mqtt->failure.code == VARVE_OK)
        return;
    mqtt_client_close(&mqtt->client, false);
    inbox_drop_doubtful(&mqtt->inbox);
}

static bool read_packet(struct mqtt *mqtt, int64_t until_us)
{
    bool has_read = false;
    varve_error cause;

    note_outcome(mqtt, mqtt_client_read(&mqtt->client, until_us, &has_read, &cause), &cause);
    return has_read;
}

static void acknowledge_if_empty(struct mqtt *mqtt)
{
    const size_t count = mqtt->unacknowledged;
    varve_error cause;

    if (mqtt->inbox.count || !mqtt->client.handle)
        return;
    if (count && mqtt_client_has_input(&mqtt->client))
        mqtt->suspected_window = 0;
    else if (count)
        mqtt->suspected_window = mqtt->window ? MIN(mqtt->window, count) : count;
    note_outcome(mqtt, mqtt_client_flush(&mqtt->client, &cause), &cause);
    mqtt->unacknowledged = 0;
    mqtt->empty_us = monotonic_us();
    if (count)
        mqtt->active_us = mqtt->empty_us;
}

static varve_status tell_failure(struct mqtt *mqtt, varve_error *err)
{
    if (mqtt->failure.code == VARVE_OK || mqtt->inbox.count)
        return VARVE_OK;

    const varve_status rc = error_copy(err, &mqtt->failure);
    mqtt->failure.code = VARVE_OK;
    return rc;
}

/* It subscribes each time, since a session that was kept may never have got that far. */
static varve_status subscribe(struct mqtt *mqtt, varve_error *err)
{
    struct mqtt_client *client = &mqtt->client;

    TRY(mqtt_client_connect(client, MQTT_RESUME, err));
    mqtt->is_first_reading |= !client->has_session;
    TRY(mqtt_client_subscribe(client, mqtt->is_first_reading, err));
    mqtt->active_us = monotonic_us();

    const int64_t until_us = mqtt->active_us + client->settings.timeout_us;
    while (mqtt->failure.code == VARVE_OK && !client->is_subscribed && !mqtt->inbox.count) {
        if (monotonic_us() > until_us)
            return mqtt_client_fail(client, "it does not answer the subscription", err);
        acknowledge_if_empty(mqtt);
        if (client->handle)
            (void)read_packet(mqtt, until_us);
    }
    return VARVE_OK;
}

static varve_status resume_session(struct mqtt *mqtt, varve_error *err)
{
    varve_error cause;

    intern_reset(&mqtt->topics);
    mqtt->is_first_reading = !mqtt->inbox.first_offset;
    mqtt->inbox.seeks_receipt = true;
    mqtt->unacknowledged = mqtt->window = mqtt->suspected_window = 0;
    mqtt->empty_us = monotonic_us();
    mqtt->failure.code = VARVE_OK;
    note_outcome(mqtt, subscribe(mqtt, &cause), &cause);
    return tell_failure(mqtt, err);
}

static varve_status mqtt_describe(struct source *source, struct arena *arena,
                                  struct source_topic *out, varve_error *err)
{
    struct mqtt *mqtt = (struct mqtt *)source;

    *out = (struct source_topic){.partition_count = 1};
    TRY(ARENA_NEW(arena, out->partitions, 1, err));
    if (!mqtt->is_reader) {
        TRY(mqtt_client_connect(&mqtt->client, MQTT_LOOK, err));
        mqtt_client_close(&mqtt->client, true);
    } else if (!mqtt->client.handle && !mqtt->inbox.count) {
        TRY(resume_session(mqtt, err));
        out->is_new_queue = !mqtt->client.has_session;
    }
    return VARVE_OK;
}

static bool is_full(const struct mqtt *mqtt)
{
    return mqtt->inbox.count >= INBOX_MOST_MESSAGES || mqtt->inbox.bytes >= MOST_HELD_BYTES;
}

/* When silence will mean that the broker waits for an acknowledgement. */
static int64_t stalled_at_us(const struct mqtt *mqtt)
{
    if (mqtt->inbox.count > mqtt->inbox.ready)
        return mqtt->active_us + LONGEST_DOUBT_US;
    if (mqtt->window && mqtt->unacknowledged >= mqtt->window)
        return mqtt->active_us + LULL_US;
    return mqtt->unacknowledged >= LIKELY_LEAST_WINDOW ? mqtt->active_us + STALL_US : INT64_MAX;
}

static void receive(struct mqtt *mqtt, int64_t wait_us, struct source_batch *out)
{
    const int64_t until_us = monotonic_us() + wait_us;
    const size_t most = mqtt->inbox.count + POLL_MESSAGES;
    bool is_silent = false;

    while (!is_silent && mqtt->client.handle && !is_full(mqtt) && mqtt->inbox.count < most) {
        const int64_t before_us = mqtt->active_us;
        const bool was_holding = mqtt->inbox.count > 0;

        is_silent = !read_packet(mqtt, MIN(until_us, stalled_at_us(mqtt)));
        out->is_live |= was_holding && mqtt->active_us - before_us > LULL_US && !mqtt->window;
        if (mqtt->active_us >= until_us)
            break;
    }

    const int64_t now_us = monotonic_us();
    out->wants_commit = is_full(mqtt) || !mqtt->client.handle ||
                        now_us - mqtt->empty_us > LONGEST_HOLD_US ||
                        (is_silent && now_us >= stalled_at_us(mqtt));
    if (out->wants_commit && mqtt->inbox.count > mqtt->inbox.ready)
        inbox_end_doubt(&mqtt->inbox);
    if (is_silent && mqtt->inbox.count == mqtt->inbox.ready)
        out->silence_us = now_us - mqtt->active_us;
}

static varve_status mqtt_poll(struct source *source, struct source_cursor *cursors, size_t count,
                              int64_t wait_us, struct source_batch *out, varve_error *err)
{
    struct mqtt *mqtt = (struct mqtt *)source;
    const struct inbox *inbox = &mqtt->inbox;
    const size_t given = (size_t)(cursors->next - inbox->first_offset);

    (void)count;
    *out = (struct source_batch){0};
    acknowledge_if_empty(mqtt);
    if (given == inbox->ready)
        receive(mqtt, wait_us, out);
    TRY(tell_failure(mqtt, err));
    out->count = inbox->ready - given;
    out->messages = out->count ? inbox->messages + given : NULL;
    cursors->next += (int64_t)out->count;
    return VARVE_OK;
}

static void mqtt_settle(struct source *source, int64_t next, uint64_t receipt)
{
    struct mqtt *mqtt = (struct mqtt *)source;

    if (!mqtt->is_reader)
        mqtt->inbox.receipt = receipt;
    mqtt->is_reader = true;
    inbox_settle(&mqtt->inbox, next);
    acknowledge_if_empty(mqtt);
}

static void mqtt_leave(struct source *source)
{
    struct mqtt *mqtt = (struct mqtt *)source;

    mqtt_client_close(&mqtt->client, !mqtt->inbox.count);
    inbox_reset(&mqtt->inbox);
    intern_reset(&mqtt->topics);
    mqtt->is_reader = false;
}

/* A session that the user has named may be wanted again. */
static void mqtt_end(struct source *source)
{
    struct mqtt_client *client = &((struct mqtt *)source)->client;

    if (!client->settings.is_named)
        status_ignore(mqtt_client_connect(client, MQTT_END, NULL));
}

static void mqtt_close(struct source *source)
{
    mqtt_leave(source);
    arena_reset(&((struct mqtt *)source)->arena);
    mem_free(source);
}

static varve_status mqtt_open(const struct source_config *config, struct source **out,
                              varve_error *err)
{
    struct mqtt *mqtt;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(mqtt, 1, err));
    *mqtt = (struct mqtt){
        {config->kind}, {.on_message = on_message, .context = mqtt}, .runtime = runtime_default()};
    TRY_DONE(mqtt_settings_read(config, &mqtt->arena, &mqtt->client.settings, err));
    TRY_DONE(mqtt_library_load(&mqtt->client.library, err));
    *out = &mqtt->base;
    return VARVE_OK;
done:
    mqtt_close(&mqtt->base);
    return rc;
}

static varve_status mqtt_columns(const char *text, struct arena *arena, struct topic_columns *out,
                                 varve_error *err)
{
    struct mqtt_address address;

    TRY(mqtt_address_parse(text, arena, &address, err));
    *out = address.columns;
    return VARVE_OK;
}

static const struct source_queue queue = {mqtt_columns, mqtt_settle, mqtt_leave, mqtt_end};

#define MQTT_KIND(name)                                                                         \
    {                                                                                           \
        .scheme = (name), .check = mqtt_settings_check, .open = mqtt_open, .close = mqtt_close, \
        .describe = mqtt_describe, .poll = mqtt_poll, .queue = &queue                           \
    }

const struct source_kind mqtt_source = MQTT_KIND("mqtt");
const struct source_kind mqtts_source = MQTT_KIND("mqtts");
