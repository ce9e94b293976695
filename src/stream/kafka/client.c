#include "stream/kafka/client.h"

#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>

#include "base/mem.h"
#include "base/runtime.h"

#define DESTROY_WAIT_SECONDS 3

static void on_complaint(rd_kafka_t *handle, int code, const char *reason, void *context)
{
    struct kafka_client *client = context;
    const bool is_refusal =
        code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL;

    (void)handle;
    /* "All brokers are down" follows each real cause, and would hide it. */
    if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN || (client->was_refused && !is_refusal))
        return;
    client->was_refused = is_refusal;
    snprintf(client->complaint, sizeof client->complaint, "%s", reason);
    kafka_settings_hide_secrets(&client->target->config, client->complaint);
}

static varve_status configure(struct kafka_client *client, rd_kafka_conf_t *conf,
                              const varve_property *own, size_t own_count, varve_error *err)
{
    const struct kafka_target *target = client->target;
    const struct kafka_library *rd = &target->rd;
    size_t size = 0;

    rd->conf_set_log_cb(conf, NULL);
    rd->conf_set_error_cb(conf, on_complaint);
    rd->conf_set_opaque(conf, client);
    TRY(kafka_settings_apply(rd, &target->config, conf, err));
    TRY(kafka_setting_put(rd, conf, "bootstrap.servers", target->address.brokers, err));
    for (size_t i = 0; i < own_count; i++)
        TRY(kafka_setting_put(rd, conf, own[i].name, own[i].value, err));
    client->sleeps_when_full =
        rd->conf_get(conf, "fetch.queue.backoff.ms", NULL, &size) != RD_KAFKA_CONF_OK;
    return VARVE_OK;
}

varve_status kafka_client_open(struct kafka_client *client, const struct kafka_target *target,
                               const varve_property *own, size_t own_count, varve_error *err)
{
    const struct kafka_library *rd = &target->rd;
    rd_kafka_conf_t *conf = rd->conf_new();
    char reason[384];
    varve_status rc = VARVE_OK;

    *client = (struct kafka_client){.target = target};
    TRY_DONE(configure(client, conf, own, own_count, err));
    client->handle = rd->new (RD_KAFKA_CONSUMER, conf, reason, sizeof reason);
    if (!client->handle) {
        kafka_settings_hide_secrets(&target->config, reason);
        TRY_DONE(error_set(err, VARVE_INVALID, "Kafka settings: %s", reason));
    }
    conf = NULL;
    client->queue = rd->queue_new(client->handle);
    client->topic = rd->topic_new(client->handle, target->address.topic, NULL);
    if (!client->topic)
        rc = kafka_client_fail(client, rd->last_error(), err);

done:
    if (conf)
        rd->conf_destroy(conf);
    if (rc != VARVE_OK)
        kafka_client_close(client);
    return rc;
}

struct destruction {
    void (*destroy)(rd_kafka_t *handle);
    rd_kafka_t *handle;
};

static void *run_destruction(void *argument)
{
    const struct destruction destruction = *(struct destruction *)argument;

    mem_free(argument);
    destruction.destroy(destruction.handle);
    return NULL;
}

/* librdkafka can wait for ever for a thread of its own, if a topic vanished while a request about
 * it was under way. Leaving that handle behind costs a few idle threads, and saves the runner. */
static void destroy_or_abandon(const struct kafka_library *rd, rd_kafka_t *handle)
{
    struct destruction *destruction = mem_zalloc(1, sizeof *destruction);
    struct timespec deadline;
    pthread_t thread;

    if (destruction)
        *destruction = (struct destruction){rd->destroy, handle};
    if (!destruction || pthread_create(&thread, NULL, run_destruction, destruction) != 0) {
        mem_free(destruction);
        rd->destroy(handle);
        return;
    }
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += DESTROY_WAIT_SECONDS;
    if (pthread_timedjoin_np(thread, NULL, &deadline) != 0)
        pthread_detach(thread);
}

void kafka_client_close(struct kafka_client *client)
{
    if (client->handle) {
        const struct kafka_library *rd = &client->target->rd;

        rd->queue_destroy(client->queue);
        if (client->topic)
            rd->topic_destroy(client->topic);
        destroy_or_abandon(rd, client->handle);
    }
    *client = (struct kafka_client){0};
}

void kafka_client_listen(struct kafka_client *client)
{
    client->target->rd.poll(client->handle, 0);
}

varve_status kafka_client_fail(struct kafka_client *client, rd_kafka_resp_err_t code,
                               varve_error *err)
{
    const struct kafka_target *target = client->target;
    const bool is_from_broker = code > RD_KAFKA_RESP_ERR_NO_ERROR;

    kafka_client_listen(client);
    return error_set(err, VARVE_IO, "Kafka topic %s: %s", target->address.topic,
                     is_from_broker || !client->complaint[0] ? target->rd.err2str(code)
                                                             : client->complaint);
}

varve_status kafka_client_fail_on(const struct kafka_client *client,
                                  const rd_kafka_message_t *message, varve_error *err)
{
    const struct kafka_target *target = client->target;

    return error_set(err, VARVE_IO, "Kafka topic %s, partition %" PRId32 ": %s",
                     target->address.topic, message->partition, target->rd.message_errstr(message));
}

void kafka_message_view(const struct kafka_library *rd, const rd_kafka_message_t *message,
                        size_t cursor, struct source_message *out)
{
    const int64_t time_ms = rd->message_timestamp(message, NULL);

    *out = (struct source_message){
        .cursor = cursor,
        .offset = message->offset,
        .time_us = time_ms >= 0 && time_ms <= INT64_MAX / 1000 ? time_ms * 1000 : SOURCE_UNKNOWN,
        .payload = slice_of(message->payload ? message->payload : "", message->len),
    };
}

int kafka_ms_until(int64_t deadline_us)
{
    const int64_t left_ms = (deadline_us - monotonic_us()) / 1000;

    return (int)MIN(MAX(left_ms, 1), INT_MAX / 1000);
}
