/* The address of a Kafka topic, and the settings that are passed through to librdkafka. */
#ifndef STREAM_KAFKA_SETTINGS_H
#define STREAM_KAFKA_SETTINGS_H

#include "stream/kafka/library.h"
#include "stream/source.h"

struct kafka_address {
    char brokers[2048]; /* HOST[:PORT], joined by commas. */
    char topic[250];
};

varve_status kafka_address_parse(const char *text, struct kafka_address *out, varve_error *err);

/* Refuses what must not be stored in a lake. */
varve_status kafka_settings_check_stored(const struct source_config *config, varve_error *err);

/* Our defaults, then the user's settings, then those that exactly-once reading rests on. */
varve_status kafka_settings_apply(const struct kafka_library *rd,
                                  const struct source_config *config, rd_kafka_conf_t *conf,
                                  varve_error *err);

/* For a setting whose value is no secret. */
varve_status kafka_setting_put(const struct kafka_library *rd, rd_kafka_conf_t *conf,
                               const char *name, const char *value, varve_error *err);

/* Blots out of a text of librdkafka's whatever it repeats of the credentials. */
void kafka_settings_hide_secrets(const struct source_config *config, char *text);

#endif
