/* A broker answers "unknown topic" from its own copy of the cluster's metadata, which lags while
 * it starts or is cut off. So a topic is absent only when that answer has held for half of the
 * timeout, and the other brokers of the same cluster then give it too, over new connections. A
 * client without the right to see the topic gets another error, whether the topic exists or not. */
#include "stream/kafka/describe.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "base/runtime.h"

#define FIRST_WAIT_MS 250
#define ASK_AGAIN_MS 100
#define MOST_WITNESSES 7

struct answer {
    const rd_kafka_metadata_t *metadata;
    bool is_unknown;
    char cluster[SOURCE_IDENTITY_SIZE];
};

static void answer_reset(const struct kafka_library *rd, struct answer *answer)
{
    if (answer->metadata)
        rd->metadata_destroy(answer->metadata);
    *answer = (struct answer){0};
}

/* librdkafka keeps the id that came with the latest metadata. */
static void read_cluster(const struct kafka_client *client, char out[SOURCE_IDENTITY_SIZE])
{
    const struct kafka_library *rd = &client->target->rd;
    char *id = rd->clusterid(client->handle, 0);

    snprintf(out, SOURCE_IDENTITY_SIZE, "%s", id ? id : "");
    for (char *at = out; *at; at++) {
        if (*at < ' ' || *at > '~')
            *at = '?';
    }
    if (id)
        rd->mem_free(client->handle, id);
}

/* Replaces `out`. The waits start short, so that a refusal is reported without delay. */
static varve_status ask(struct kafka_client *client, int64_t deadline_us, struct answer *out,
                        varve_error *err)
{
    const struct kafka_library *rd = &client->target->rd;

    answer_reset(rd, out);
    for (int wait_ms = FIRST_WAIT_MS;; wait_ms *= 2) {
        wait_ms = MIN(wait_ms, kafka_ms_until(deadline_us));
        const rd_kafka_resp_err_t code =
            rd->metadata(client->handle, 0, client->topic, &out->metadata, wait_ms);

        if (!code)
            break;
        kafka_client_listen(client);
        if ((code != RD_KAFKA_RESP_ERR__TRANSPORT && code != RD_KAFKA_RESP_ERR__TIMED_OUT) ||
            client->was_refused || monotonic_us() >= deadline_us)
            return kafka_client_fail(client, code, err);
    }
    kafka_client_listen(client);
    client->complaint[0] = '\0';
    client->was_refused = false;

    const rd_kafka_metadata_t *metadata = out->metadata;
    if (metadata->broker_cnt < 1 || metadata->topic_cnt != 1 ||
        strcmp(metadata->topics[0].topic, client->target->address.topic) != 0)
        return kafka_client_fail(client, RD_KAFKA_RESP_ERR__PARTIAL, err);

    const rd_kafka_resp_err_t code = metadata->topics[0].err;
    out->is_unknown = code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    if (code && !out->is_unknown)
        return kafka_client_fail(client, code, err);
    read_cluster(client, out->cluster);
    return VARVE_OK;
}

static varve_status ask_witness(const struct kafka_target *target,
                                const rd_kafka_metadata_broker_t *broker, const char *cluster,
                                int64_t deadline_us, varve_error *err)
{
    struct kafka_client witness = {0};
    struct answer answer = {0};
    char address[320];
    varve_status rc = VARVE_OK;

    snprintf(address, sizeof address, strchr(broker->host, ':') ? "[%s]:%d" : "%s:%d", broker->host,
             broker->port);
    const varve_property only = {"bootstrap.servers", address};
    TRY_DONE(kafka_client_open(&witness, target, &only, 1, err));
    TRY_DONE(ask(&witness, deadline_us, &answer, err));
    if (!answer.is_unknown || strcmp(answer.cluster, cluster) != 0)
        rc = error_set(err, VARVE_IO, "Kafka topic %s: the brokers disagree on whether it exists",
                       target->address.topic);

done:
    answer_reset(&target->rd, &answer);
    kafka_client_close(&witness);
    return rc;
}

/* Leaves in `answer` either the topic, which has turned up, or its confirmed absence. */
static varve_status confirm_absence(struct kafka_client *client, int64_t deadline_us,
                                    struct answer *answer, varve_error *err)
{
    const struct kafka_target *target = client->target;
    const int64_t held_until_us = monotonic_us() + target->config.timeout_us / 2;

    /* The time spent waiting is not taken from that for the questions. */
    deadline_us += target->config.timeout_us / 2;
    while (answer->is_unknown && monotonic_us() < held_until_us) {
        target->rd.poll(client->handle, ASK_AGAIN_MS);
        if (client->complaint[0])
            return kafka_client_fail(client, RD_KAFKA_RESP_ERR__TRANSPORT, err);
        TRY(ask(client, deadline_us, answer, err));
    }
    for (int i = 0; answer->is_unknown && i < MIN(answer->metadata->broker_cnt, MOST_WITNESSES);
         i++)
        TRY(ask_witness(target, &answer->metadata->brokers[i], answer->cluster, deadline_us, err));
    return VARVE_OK;
}

/* Empty with a librdkafka or a broker from before topic ids. */
static varve_status read_identity(struct kafka_client *client, int64_t deadline_us,
                                  char out[SOURCE_IDENTITY_SIZE], varve_error *err)
{
    const struct kafka_library *rd = &client->target->rd;
    const char *name = client->target->address.topic;

    out[0] = '\0';
    if (!rd->has_topic_ids)
        return VARVE_OK;

    rd_kafka_queue_t *replies = rd->queue_new(client->handle);
    void *names = rd->ids.TopicCollection_of_topic_names(&name, 1);
    rd->ids.DescribeTopics(client->handle, names, NULL, replies);
    rd->ids.TopicCollection_destroy(names);
    rd_kafka_event_t *reply = rd->queue_poll(replies, kafka_ms_until(deadline_us));
    rd_kafka_resp_err_t code = reply ? rd->event_error(reply) : RD_KAFKA_RESP_ERR__TIMED_OUT;

    if (!code) {
        size_t count = 0;
        const void **topics = rd->ids.DescribeTopics_result_topics(
            rd->ids.event_DescribeTopics_result(reply), &count);

        if (count != 1 || rd->ids.TopicDescription_error(topics[0])) {
            code = RD_KAFKA_RESP_ERR__PARTIAL;
        } else {
            const void *id = rd->ids.TopicDescription_topic_id(topics[0]);
            const uint64_t upper = (uint64_t)rd->ids.Uuid_most_significant_bits(id);
            const uint64_t lower = (uint64_t)rd->ids.Uuid_least_significant_bits(id);

            if (upper || lower)
                snprintf(out, SOURCE_IDENTITY_SIZE, "%016" PRIx64 "%016" PRIx64, upper, lower);
        }
    }
    if (reply)
        rd->event_destroy(reply);
    rd->queue_destroy(replies);
    return code ? kafka_client_fail(client, code, err) : VARVE_OK;
}

/* `end` is RD_KAFKA_OFFSET_BEGINNING or _END. Where a time belongs they ask each leader for all
 * its watermarks at once. Under read_committed the end is before the first open transaction. */
static varve_status read_watermarks(struct kafka_client *client, int64_t end, int64_t deadline_us,
                                    struct source_topic *topic, varve_error *err)
{
    const struct kafka_library *rd = &client->target->rd;
    rd_kafka_topic_partition_list_t *list =
        rd->topic_partition_list_new((int)topic->partition_count);

    for (size_t i = 0; i < topic->partition_count; i++)
        rd->topic_partition_list_add(list, client->target->address.topic, (int32_t)i)->offset = end;

    rd_kafka_resp_err_t code =
        rd->offsets_for_times(client->handle, list, kafka_ms_until(deadline_us));
    for (int i = 0; !code && i < list->cnt; i++) {
        const rd_kafka_topic_partition_t *found = &list->elems[i];
        struct source_partition *partition = &topic->partitions[found->partition];

        partition->id = found->partition;
        if (found->err)
            code = found->err;
        else if (found->offset < partition->low)
            code = RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE;
        else if (end == RD_KAFKA_OFFSET_BEGINNING)
            partition->low = found->offset;
        else
            partition->high = found->offset;
    }
    rd->topic_partition_list_destroy(list);
    return code ? kafka_client_fail(client, code, err) : VARVE_OK;
}

static varve_status read_topic(struct kafka_client *client, int partition_count,
                               struct arena *arena, struct source_topic *out, varve_error *err)
{
    const char *name = client->target->address.topic;
    const int64_t deadline_us = monotonic_us() + client->target->config.timeout_us;
    char identity_after[SOURCE_IDENTITY_SIZE];
    char cluster_after[SOURCE_IDENTITY_SIZE];

    if (partition_count < 1)
        return kafka_client_fail(client, RD_KAFKA_RESP_ERR__PARTIAL, err);
    if (partition_count > SOURCE_MAX_PARTITIONS)
        return error_set(err, VARVE_UNSUPPORTED,
                         "Kafka topic %s has %d partitions; a binding reads at most %d", name,
                         partition_count, SOURCE_MAX_PARTITIONS);
    out->partition_count = (size_t)partition_count;
    TRY(ARENA_NEW(arena, out->partitions, out->partition_count, err));

    /* The watermarks are known to be this topic's only if it was there before and after. */
    TRY(read_identity(client, deadline_us, out->identity, err));
    TRY(read_watermarks(client, RD_KAFKA_OFFSET_BEGINNING, deadline_us, out, err));
    TRY(read_watermarks(client, RD_KAFKA_OFFSET_END, deadline_us, out, err));
    TRY(read_identity(client, deadline_us, identity_after, err));
    read_cluster(client, cluster_after);
    if (strcmp(out->identity, identity_after) != 0 || strcmp(out->cluster, cluster_after) != 0)
        return error_set(err, VARVE_IO, "Kafka topic %s changed while it was looked at", name);
    return VARVE_OK;
}

varve_status kafka_describe(struct kafka_client *client, struct arena *arena,
                            struct source_topic *out, varve_error *err)
{
    const int64_t deadline_us = monotonic_us() + client->target->config.timeout_us;
    struct answer answer = {0};
    struct source_topic topic = {0};
    varve_status rc = VARVE_OK;

    *out = topic;
    TRY_DONE(ask(client, deadline_us, &answer, err));
    TRY_DONE(confirm_absence(client, deadline_us, &answer, err));
    topic.is_absent = answer.is_unknown;
    memcpy(topic.cluster, answer.cluster, sizeof topic.cluster);
    if (!topic.is_absent)
        TRY_DONE(read_topic(client, answer.metadata->topics[0].partition_cnt, arena, &topic, err));
    *out = topic;

done:
    answer_reset(&client->target->rd, &answer);
    return rc;
}

static bool only_deletes(const struct kafka_library *rd, const rd_kafka_ConfigResource_t *topic)
{
    size_t count = 0;
    const rd_kafka_ConfigEntry_t **entries = rd->ConfigResource_configs(topic, &count);

    for (size_t i = 0; i < count; i++) {
        const char *value = rd->ConfigEntry_value(entries[i]);

        if (value && strcmp(rd->ConfigEntry_name(entries[i]), "cleanup.policy") == 0)
            return !strstr(value, "compact");
    }
    return false;
}

varve_status kafka_is_never_compacted(struct kafka_client *client, bool *out, varve_error *err)
{
    const struct kafka_target *target = client->target;
    const struct kafka_library *rd = &target->rd;
    rd_kafka_queue_t *replies = rd->queue_new(client->handle);
    rd_kafka_ConfigResource_t *topic =
        rd->ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, target->address.topic);

    *out = false;
    rd->DescribeConfigs(client->handle, &topic, 1, NULL, replies);
    rd->ConfigResource_destroy(topic);
    rd_kafka_event_t *reply =
        rd->queue_poll(replies, kafka_ms_until(monotonic_us() + target->config.timeout_us));
    rd_kafka_resp_err_t code = reply ? rd->event_error(reply) : RD_KAFKA_RESP_ERR__TIMED_OUT;

    if (!code) {
        size_t count = 0;
        const rd_kafka_ConfigResource_t **topics =
            rd->DescribeConfigs_result_resources(rd->event_DescribeConfigs_result(reply), &count);

        code = count == 1 ? rd->ConfigResource_error(topics[0]) : RD_KAFKA_RESP_ERR__PARTIAL;
        *out = !code && only_deletes(rd, topics[0]);
    }
    if (reply)
        rd->event_destroy(reply);
    rd->queue_destroy(replies);
    if (code && code != RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        return kafka_client_fail(client, code, err);
    return VARVE_OK;
}
