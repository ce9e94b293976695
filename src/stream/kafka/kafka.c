/* Kafka as a source. A broker answers a connection's requests in order, and holds a fetch back
 * while it has nothing new, so questions go through a client of their own. That one is replaced
 * after any failure, and then remembers nothing of a topic or a cluster that is gone. */
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "base/runtime.h"
#include "stream/kafka/client.h"
#include "stream/kafka/describe.h"

/* Reads a topic's partitions ahead, in librdkafka's threads, into one bounded queue. */

#define KAFKA_POLL_MESSAGES 2048

/* All zero is stopped. It must not move while it runs. */
struct kafka_reader {
    struct kafka_client client;

    /* The cursors as the last poll left them, and so where the queue goes on. */
    struct source_cursor *cursors;
    size_t cursor_count;

    varve_error failure; /* Met after some messages, and kept for the next poll. */
    size_t fullest;      /* The queue's greatest length since the fetchers were last woken. */

    rd_kafka_message_t *held[KAFKA_POLL_MESSAGES];
    size_t held_count;
    struct source_message messages[KAFKA_POLL_MESSAGES];
};

#define POLL_BYTES (4 << 20)
#define TAKEN_AT_ONCE 64

static void release_messages(struct kafka_reader *reader)
{
    for (size_t i = 0; i < reader->held_count; i++)
        reader->client.target->rd.message_destroy(reader->held[i]);
    reader->held_count = 0;
}

/* Forgets all that was read ahead. */
static void kafka_reader_stop(struct kafka_reader *reader)
{
    release_messages(reader);
    for (size_t i = 0; i < reader->cursor_count; i++)
        reader->client.target->rd.consume_stop(reader->client.topic, reader->cursors[i].partition);
    kafka_client_close(&reader->client);
    mem_free(reader->cursors);
    reader->cursors = NULL;
    reader->cursor_count = 0;
    reader->failure.code = VARVE_OK;
    reader->fullest = 0;
}

static bool continues(const struct kafka_reader *reader, const struct source_cursor *cursors,
                      size_t count)
{
    if (!reader->client.handle || count != reader->cursor_count)
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct source_cursor *ours = &reader->cursors[i];

        if (cursors[i].partition != ours->partition || cursors[i].next != ours->next ||
            cursors[i].is_out_of_range != ours->is_out_of_range)
            return false;
    }
    return true;
}

/* A new client instead of a seek: after a seek librdkafka can still deliver an error about the old
 * position, and releases before 2.0 lose other partitions' messages. */
static varve_status start(struct kafka_reader *reader, const struct kafka_target *target,
                          const struct source_cursor *cursors, size_t count, varve_error *err)
{
    struct kafka_client *client = &reader->client;

    kafka_reader_stop(reader);
    TRY(MEM_NEW(reader->cursors, MAX(count, 1), err));
    TRY(kafka_client_open(client, target, NULL, 0, err));
    for (size_t i = 0; i < count; i++) {
        if (target->rd.consume_start_queue(client->topic, cursors[i].partition, cursors[i].next,
                                           client->queue) != 0)
            return kafka_client_fail(client, target->rd.last_error(), err);
        reader->cursors[reader->cursor_count++] =
            (struct source_cursor){.partition = cursors[i].partition, .next = cursors[i].next};
    }
    return VARVE_OK;
}

/* Any request wakes the thread of the broker that it is for. This is a cheap one that goes to
 * every leader, and nothing waits for its answer. */
static void wake_fetchers(struct kafka_reader *reader)
{
    const struct kafka_target *target = reader->client.target;
    rd_kafka_topic_partition_list_t *list =
        target->rd.topic_partition_list_new((int)reader->cursor_count);

    for (size_t i = 0; i < reader->cursor_count; i++) {
        target->rd
            .topic_partition_list_add(list, target->address.topic, reader->cursors[i].partition)
            ->offset = RD_KAFKA_OFFSET_END;
    }
    target->rd.offsets_for_times(reader->client.handle, list, 0);
    target->rd.topic_partition_list_destroy(list);
}

/* The queue may be full by count or by bytes, so wake them each time that it has halved. */
static void keep_fetchers_busy(struct kafka_reader *reader)
{
    const size_t length = reader->client.target->rd.queue_length(reader->client.queue);

    if (reader->fullest > TAKEN_AT_ONCE && length <= reader->fullest / 2) {
        wake_fetchers(reader);
        reader->fullest = 0;
    }
    reader->fullest = MAX(reader->fullest, length);
}

static int compare_partition(const void *partition, const void *cursor)
{
    const int32_t wanted = *(const int32_t *)partition;
    const int32_t found = ((const struct source_cursor *)cursor)->partition;

    return (wanted > found) - (wanted < found);
}

/* The end of a partition and an offset out of range both come with the place that the fetcher had
 * reached, which is past any transaction markers, aborted messages and compacted offsets. Every
 * other error ends the reading, because librdkafka goes on after a batch that it cannot decode. */
static varve_status take(struct kafka_reader *reader, const rd_kafka_message_t *message,
                         size_t *count, varve_error *err)
{
    const bool is_out_of_range = message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET;

    if (message->err && !is_out_of_range && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
        return kafka_client_fail_on(&reader->client, message, err);

    struct source_cursor *cursor = bsearch(&message->partition, reader->cursors,
                                           reader->cursor_count, sizeof *cursor, compare_partition);
    if (!cursor || cursor->is_out_of_range)
        return VARVE_OK;

    if (message->err) {
        cursor->next = MAX(cursor->next, message->offset);
        cursor->is_out_of_range = is_out_of_range;
    } else if (message->offset < cursor->next || message->offset == INT64_MAX) {
        /* librdkafka stepped back, as it may after a change of leader. */
        cursor->is_out_of_range = true;
    } else {
        cursor->next = message->offset + 1;
        kafka_message_view(&reader->client.target->rd, message, (size_t)(cursor - reader->cursors),
                           &reader->messages[(*count)++]);
    }
    return VARVE_OK;
}

/* A call for several messages waits until it has them all, so only the first is waited for. */
static varve_status drain(struct kafka_reader *reader, int wait_ms, size_t *count, varve_error *err)
{
    const struct kafka_library *rd = &reader->client.target->rd;
    size_t wanted = 1;
    size_t bytes = 0;

    while (wanted > 0 && bytes < POLL_BYTES) {
        rd_kafka_message_t **taken = reader->held + reader->held_count;
        const ssize_t got = rd->consume_batch_queue(reader->client.queue, wait_ms, taken, wanted);

        if (got <= 0)
            break;
        reader->held_count += (size_t)got;
        for (ssize_t i = 0; i < got; i++) {
            TRY(take(reader, taken[i], count, err));
            bytes += taken[i]->len;
        }
        wait_ms = 0;
        wanted = MIN(reader->held_count, TAKEN_AT_ONCE);
        wanted = MIN(wanted, KAFKA_POLL_MESSAGES - reader->held_count);
    }
    return VARVE_OK;
}

/* As a source's `poll`. With other cursors than the last poll left, it starts afresh. */
static varve_status kafka_reader_poll(struct kafka_reader *reader,
                                      const struct kafka_target *target,
                                      struct source_cursor *cursors, size_t count, int64_t wait_us,
                                      struct source_batch *out, varve_error *err)
{
    size_t delivered = 0;
    varve_status rc = VARVE_OK;

    *out = (struct source_batch){0};
    release_messages(reader);
    if (!continues(reader, cursors, count))
        TRY_DONE(start(reader, target, cursors, count, err));
    kafka_client_listen(&reader->client);
    if (reader->client.sleeps_when_full)
        keep_fetchers_busy(reader);

    if (reader->failure.code == VARVE_OK) {
        const int wait_ms = wait_us > 0 ? kafka_ms_until(monotonic_us() + wait_us) : 0;

        status_ignore(drain(reader, wait_ms, &delivered, &reader->failure));
    }
    if (reader->failure.code != VARVE_OK && delivered == 0)
        TRY_DONE(error_copy(err, &reader->failure));
    if (count > 0)
        memcpy(cursors, reader->cursors, count * sizeof *cursors);
    *out = (struct source_batch){reader->messages, delivered};

done:
    if (rc != VARVE_OK)
        kafka_reader_stop(reader);
    return rc;
}

/* The source. */

struct kafka {
    struct source source;
    struct kafka_target target;
    struct kafka_reader reader;

    struct kafka_client asker;
    rd_kafka_message_t *fetched;
    struct source_message fetched_view;

    /* The topic that the reader reads. */
    char identity[SOURCE_IDENTITY_SIZE];
    char cluster[SOURCE_IDENTITY_SIZE];
};

static varve_status kafka_check(const struct source_config *config, varve_error *err)
{
    struct kafka_address address;
    struct kafka_library rd;

    TRY(kafka_address_parse(config->address, &address, err));
    TRY(kafka_settings_check_stored(config, err));

    /* A machine that only defines bindings need not have librdkafka. */
    if (config->setting_count == 0 || kafka_library_load(&rd, NULL) != VARVE_OK)
        return VARVE_OK;

    rd_kafka_conf_t *conf = rd.conf_new();
    const varve_status rc = kafka_settings_apply(&rd, config, conf, err);
    rd.conf_destroy(conf);
    return rc;
}

static void release_fetched(struct kafka *kafka)
{
    if (kafka->fetched)
        kafka->target.rd.message_destroy(kafka->fetched);
    kafka->fetched = NULL;
}

static varve_status ready_asker(struct kafka *kafka, varve_error *err)
{
    /* It reads single messages, and should read little past them. */
    static const varve_property own[] = {
        {"fetch.message.max.bytes", "4096"},
        {"fetch.min.bytes", "1"},
        {"fetch.wait.max.ms", "10"},
    };

    release_fetched(kafka);
    if (kafka->asker.handle)
        return VARVE_OK;
    return kafka_client_open(&kafka->asker, &kafka->target, own, COUNT_OF(own), err);
}

static void kafka_close(struct source *source)
{
    struct kafka *kafka = (struct kafka *)source;

    if (!kafka)
        return;
    kafka_reader_stop(&kafka->reader);
    release_fetched(kafka);
    kafka_client_close(&kafka->asker);
    mem_free(kafka);
}

static varve_status kafka_open(const struct source_config *config, struct source **out,
                               varve_error *err)
{
    struct kafka *kafka = NULL;
    varve_status rc = VARVE_OK;

    *out = NULL;
    TRY(MEM_NEW(kafka, 1, err));
    kafka->source.kind = &kafka_source;
    kafka->target.config = *config;
    TRY_DONE(kafka_address_parse(config->address, &kafka->target.address, err));
    TRY_DONE(kafka_library_load(&kafka->target.rd, err));
    TRY_DONE(ready_asker(kafka, err));
    *out = &kafka->source;

done:
    if (rc != VARVE_OK)
        kafka_close(&kafka->source);
    return rc;
}

static varve_status kafka_describe_topic(struct source *source, struct arena *arena,
                                         struct source_topic *out, varve_error *err)
{
    struct kafka *kafka = (struct kafka *)source;

    TRY(ready_asker(kafka, err));

    const varve_status rc = kafka_describe(&kafka->asker, arena, out, err);
    const bool is_found = rc == VARVE_OK && !out->is_absent;
    if (!is_found)
        kafka_client_close(&kafka->asker);

    /* What was read ahead may be of another topic than the one that the caller will settle on. */
    if (!is_found || strcmp(out->identity, kafka->identity) != 0 ||
        strcmp(out->cluster, kafka->cluster) != 0)
        kafka_reader_stop(&kafka->reader);
    memcpy(kafka->identity, out->identity, sizeof kafka->identity);
    memcpy(kafka->cluster, out->cluster, sizeof kafka->cluster);
    return rc;
}

static varve_status kafka_poll(struct source *source, struct source_cursor *cursors, size_t count,
                               int64_t wait_us, struct source_batch *out, varve_error *err)
{
    struct kafka *kafka = (struct kafka *)source;

    return kafka_reader_poll(&kafka->reader, &kafka->target, cursors, count, wait_us, out, err);
}

/* Leaves in `kafka->fetched` the first thing that the partition gives from `offset` on. */
static varve_status fetch_first(struct kafka *kafka, int32_t partition, int64_t offset,
                                varve_error *err)
{
    const struct kafka_library *rd = &kafka->target.rd;
    struct kafka_client *asker = &kafka->asker;
    const int wait_ms = kafka_ms_until(monotonic_us() + kafka->target.config.timeout_us);
    rd_kafka_queue_t *queue = rd->queue_new(asker->handle);
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;

    if (rd->consume_start_queue(asker->topic, partition, offset, queue) != 0) {
        code = rd->last_error();
    } else {
        if (rd->consume_batch_queue(queue, wait_ms, &kafka->fetched, 1) != 1)
            code = RD_KAFKA_RESP_ERR__TIMED_OUT;
        rd->consume_stop(asker->topic, partition);
    }
    rd->queue_destroy(queue);
    if (code)
        return kafka_client_fail(asker, code, err);

    const rd_kafka_message_t *first = kafka->fetched;
    const bool is_out_of_range =
        first->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET && first->offset >= offset;
    if (first->err && first->err != RD_KAFKA_RESP_ERR__PARTITION_EOF && !is_out_of_range)
        return kafka_client_fail_on(asker, first, err);
    return VARVE_OK;
}

static varve_status kafka_fetch(struct source *source, int32_t partition, int64_t offset,
                                struct source_batch *out, varve_error *err)
{
    struct kafka *kafka = (struct kafka *)source;
    varve_status rc = VARVE_OK;

    *out = (struct source_batch){0};
    TRY(ready_asker(kafka, err));
    TRY_DONE(fetch_first(kafka, partition, offset, err));

    const rd_kafka_message_t *first = kafka->fetched;
    if (!first->err) {
        kafka_message_view(&kafka->target.rd, first, 0, &kafka->fetched_view);
        *out = (struct source_batch){&kafka->fetched_view, 1};
    }
    if (first->offset > offset)
        rc = kafka_is_never_compacted(&kafka->asker, &out->never_had_it, err);

done:
    if (rc != VARVE_OK) {
        release_fetched(kafka);
        kafka_client_close(&kafka->asker);
    }
    return rc;
}

const struct source_kind kafka_source = {
    .scheme = "kafka",
    .check = kafka_check,
    .open = kafka_open,
    .close = kafka_close,
    .describe = kafka_describe_topic,
    .poll = kafka_poll,
    .fetch = kafka_fetch,
};
