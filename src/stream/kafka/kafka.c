/* Kafka as a source. A broker answers a connection's requests in order, and holds a fetch back
 * while it has nothing new, so questions go through a client of their own. That one is replaced
 * after any failure, and then remembers nothing of a topic or a cluster that is gone. */
#include <string.h>

#include "base/mem.h"
#include "base/runtime.h"
#include "stream/kafka/describe.h"
#include "stream/kafka/reader.h"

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
