#include "stream/kafka/library.h"

#include <stdlib.h>

#include "base/mem.h"
#include "base/symbols.h"

#define SYMBOL(name) {"rd_kafka_" #name, offsetof(struct kafka_library, name)},
#define ID_SYMBOL(name) {"rd_kafka_" #name, offsetof(struct kafka_id_functions, name)},

#define ID_FUNCTIONS(X)               \
    X(TopicCollection_of_topic_names) \
    X(TopicCollection_destroy)        \
    X(DescribeTopics)                 \
    X(event_DescribeTopics_result)    \
    X(DescribeTopics_result_topics)   \
    X(TopicDescription_error)         \
    X(TopicDescription_topic_id)      \
    X(Uuid_most_significant_bits)     \
    X(Uuid_least_significant_bits)

static const struct symbol symbols[] = {KAFKA_FUNCTIONS(SYMBOL)};
static const struct symbol id_symbols[] = {ID_FUNCTIONS(ID_SYMBOL)};

varve_status kafka_library_load(struct kafka_library *out, varve_error *err)
{
    const char *chosen = secure_getenv("VARVE_LIBRDKAFKA");
    const char *file = chosen && *chosen ? chosen : "librdkafka.so.1";
    const varve_status rc = symbols_load(file, symbols, COUNT_OF(symbols), out, err);

    if (rc != VARVE_OK)
        error_prefix(err, "Kafka needs librdkafka; install it (librdkafka1 on Debian), or name its "
                          "file in $VARVE_LIBRDKAFKA");
    else
        out->has_topic_ids =
            symbols_load(file, id_symbols, COUNT_OF(id_symbols), &out->ids, NULL) == VARVE_OK;
    return rc;
}
