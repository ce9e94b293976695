/* Asks the brokers whether a topic exists, which one it is, and where its partitions begin and
 * end. */
#ifndef STREAM_KAFKA_DESCRIBE_H
#define STREAM_KAFKA_DESCRIBE_H

#include "stream/kafka/client.h"

/* As a source's `describe`. Unless it finds the topic, what `client` has cached may be stale, and
 * the caller should close it. */
varve_status kafka_describe(struct kafka_client *client, struct arena *arena,
                            struct source_topic *out, varve_error *err);

/* Whether the topic's policy lets messages go only from the start of a partition. False if it may
 * be compacted, or if the client has no right to know. */
varve_status kafka_is_never_compacted(struct kafka_client *client, bool *out, varve_error *err);

#endif
