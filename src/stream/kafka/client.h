/* One librdkafka handle on one topic. It uses the simple consumer, which reads the partitions that
 * it is told to and needs no group, nor the rights to one. */
#ifndef STREAM_KAFKA_CLIENT_H
#define STREAM_KAFKA_CLIENT_H

#include "stream/kafka/settings.h"

/* What the clients of one source share. */
struct kafka_target {
    struct kafka_library rd;
    struct source_config config;
    struct kafka_address address;
};

/* All zero is closed. It must not move while it is open. */
struct kafka_client {
    const struct kafka_target *target;
    rd_kafka_t *handle;
    rd_kafka_topic_t *topic;
    rd_kafka_queue_t *queue;

    /* The last that librdkafka said of its connections. Its calls only ever say "timed out". */
    char complaint[384];
    bool was_refused; /* By TLS or SASL, so that waiting will not help. */

    bool sleeps_when_full; /* Before 2.2, a fetcher that finds the queue full rests for a second. */
};

/* `own` settings are put on top of the user's. Connects in the background. */
varve_status kafka_client_open(struct kafka_client *client, const struct kafka_target *target,
                               const varve_property *own, size_t own_count, varve_error *err);

/* Its partitions must have been stopped, and its messages destroyed. */
void kafka_client_close(struct kafka_client *client);

/* Takes in librdkafka's complaints, which pile up otherwise. */
void kafka_client_listen(struct kafka_client *client);

/* Yields VARVE_IO, with the last complaint if that explains `code`. */
varve_status kafka_client_fail(struct kafka_client *client, rd_kafka_resp_err_t code,
                               varve_error *err);

/* Yields VARVE_IO for a message that carries an error. */
varve_status kafka_client_fail_on(const struct kafka_client *client,
                                  const rd_kafka_message_t *message, varve_error *err);

void kafka_message_view(const struct kafka_library *rd, const rd_kafka_message_t *message,
                        size_t cursor, struct source_message *out);

/* The time left on the monotonic clock, as librdkafka takes it. At least 1. */
int kafka_ms_until(int64_t deadline_us);

#endif
