/* Reads a topic's partitions ahead, in librdkafka's threads, into one bounded queue. */
#ifndef STREAM_KAFKA_READER_H
#define STREAM_KAFKA_READER_H

#include "stream/kafka/client.h"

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

/* As a source's `poll`. With other cursors than the last poll left, it starts afresh. */
varve_status kafka_reader_poll(struct kafka_reader *reader, const struct kafka_target *target,
                               struct source_cursor *cursors, size_t count, int64_t wait_us,
                               struct source_batch *out, varve_error *err);

/* Forgets all that was read ahead. */
void kafka_reader_stop(struct kafka_reader *reader);

#endif
