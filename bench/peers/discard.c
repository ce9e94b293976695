/* The floor for reading a Kafka topic: a librdkafka consumer that drops every message.
 *
 * Usage: discard TOPIC PARTITIONS NAME=VALUE...
 * Reads each partition from its start to its end, and prints the count of messages. It uses the
 * callback interface, which is librdkafka's quickest. */
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct tally {
    long long messages;
    int ends;
};

static void fail(const char *reason)
{
    fprintf(stderr, "discard: %s\n", reason);
    exit(1);
}

static void on_message(rd_kafka_message_t *message, void *context)
{
    struct tally *tally = context;

    if (!message->err)
        tally->messages++;
    else if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
        tally->ends++;
    else
        fail(rd_kafka_message_errstr(message));
}

int main(int argc, char **argv)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    struct tally tally = {0};
    char reason[256];

    if (argc < 3)
        fail("usage: discard TOPIC PARTITIONS NAME=VALUE...");
    for (int i = 3; i < argc; i++) {
        char *equals = strchr(argv[i], '=');

        if (!equals)
            fail("a setting is NAME=VALUE");
        *equals = '\0';
        if (rd_kafka_conf_set(conf, argv[i], equals + 1, reason, sizeof reason))
            fail(reason);
    }

    rd_kafka_t *consumer = rd_kafka_new(RD_KAFKA_CONSUMER, conf, reason, sizeof reason);
    if (!consumer)
        fail(reason);

    rd_kafka_topic_t *topic = rd_kafka_topic_new(consumer, argv[1], NULL);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(consumer);
    const int partitions = (int)strtol(argv[2], NULL, 10);
    const rd_kafka_metadata_t *metadata = NULL;

    /* Left to itself, librdkafka may take a second to look for the leaders. */
    if (rd_kafka_metadata(consumer, 0, topic, &metadata, 10000))
        fail("the broker does not answer");
    for (int partition = 0; partition < partitions; partition++) {
        if (rd_kafka_consume_start_queue(topic, partition, 0, queue) != 0)
            fail(rd_kafka_err2str(rd_kafka_last_error()));
    }
    while (tally.ends < partitions)
        rd_kafka_consume_callback_queue(queue, 100, on_message, &tally);
    printf("%lld %s\n", tally.messages, rd_kafka_version_str());
    return 0;
}
