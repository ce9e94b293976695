/* Asks the brokers whether a topic exists, which one it is, and where its partitions begin and
 * end. */
#ifndef STREAM_KAFKA_DESCRIBE_H
#define STREAM_KAFKA_DESCRIBE_H

#include "stream/kafka_client.h"

/* As a source's `describe`. Unless it finds the topic, what `client` has cached may be stale, and
 * the caller should close it. */
varve_status kafka_describe(struct kafka_client *client, struct arena *arena,
                            struct source_topic *out, varve_error *err);

#endif
