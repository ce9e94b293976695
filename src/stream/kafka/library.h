/* librdkafka, loaded when a Kafka source is first used, so that nothing else needs it installed.
 * $VARVE_LIBRDKAFKA names a file to take instead of the system's. */
#ifndef STREAM_KAFKA_LIBRARY_H
#define STREAM_KAFKA_LIBRARY_H

#include <librdkafka/rdkafka.h>
#include <stdbool.h>

#include "base/error.h"

#define KAFKA_FUNCTIONS(X)              \
    X(err2str)                          \
    X(last_error)                       \
    X(conf_new)                         \
    X(conf_set)                         \
    X(conf_get)                         \
    X(conf_set_log_cb)                  \
    X(conf_set_error_cb)                \
    X(conf_set_opaque)                  \
    X(conf_destroy)                     \
    X(new)                              \
    X(poll)                             \
    X(destroy)                          \
    X(mem_free)                         \
    X(topic_new)                        \
    X(topic_destroy)                    \
    X(metadata)                         \
    X(metadata_destroy)                 \
    X(clusterid)                        \
    X(topic_partition_list_new)         \
    X(topic_partition_list_add)         \
    X(topic_partition_list_destroy)     \
    X(offsets_for_times)                \
    X(queue_new)                        \
    X(queue_length)                     \
    X(queue_poll)                       \
    X(queue_destroy)                    \
    X(consume_start_queue)              \
    X(consume_stop)                     \
    X(consume_batch_queue)              \
    X(message_timestamp)                \
    X(message_errstr)                   \
    X(message_destroy)                  \
    X(ConfigResource_new)               \
    X(ConfigResource_error)             \
    X(ConfigResource_configs)           \
    X(ConfigResource_destroy)           \
    X(ConfigEntry_name)                 \
    X(ConfigEntry_value)                \
    X(DescribeConfigs)                  \
    X(event_DescribeConfigs_result)     \
    X(DescribeConfigs_result_resources) \
    X(event_error)                      \
    X(event_destroy)

/* What librdkafka 2.3 added for topic ids. The header at hand may be older. */
struct kafka_id_functions {
    void *(*TopicCollection_of_topic_names)(const char **topics, size_t count);
    void (*TopicCollection_destroy)(void *topics);
    void (*DescribeTopics)(rd_kafka_t *handle, const void *topics, const void *options,
                           rd_kafka_queue_t *queue);
    const void *(*event_DescribeTopics_result)(rd_kafka_event_t *event);
    const void **(*DescribeTopics_result_topics)(const void *result, size_t *count);
    const void *(*TopicDescription_error)(const void *description);
    const void *(*TopicDescription_topic_id)(const void *description);
    int64_t (*Uuid_most_significant_bits)(const void *id);
    int64_t (*Uuid_least_significant_bits)(const void *id);
};

/* Each member is the function of that name after "rd_kafka_". */
struct kafka_library {
#define X(name) __typeof__(rd_kafka_##name) *(name);
    KAFKA_FUNCTIONS(X)
#undef X
    bool has_topic_ids;
    struct kafka_id_functions ids;
};

/* VARVE_UNSUPPORTED if it is not installed. It stays loaded for the rest of the process. */
varve_status kafka_library_load(struct kafka_library *out, varve_error *err);

#endif
