#include "stream/kafka/settings.h"

#include <fnmatch.h>
#include <string.h>

#include "base/mem.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

/* An older librdkafka lacks some of these, and does without. */
static const varve_property defaults[] = {
    {"client.id", "varve"},           {"check.crcs", "true"},
    {"enable.metrics.push", "false"}, {"fetch.queue.backoff.ms", "5"},
    {"fetch.wait.max.ms", "100"},     {"socket.keepalive.enable", "true"},
    {"socket.nagle.disable", "true"},
};

static const varve_property fixed[] = {
    {"allow.auto.create.topics", "false"}, {"auto.commit.enable", "false"},
    {"auto.offset.reset", "error"},        {"enable.auto.commit", "false"},
    {"enable.auto.offset.store", "false"}, {"enable.partition.eof", "true"},
    {"isolation.level", "read_committed"},
};

/* The address names the brokers, offsets are kept in the table, and a topic that the client hides
 * from itself would look deleted. librdkafka takes "topic." before any setting of a topic. */
static const char *const refused[] = {
    "bootstrap.servers", "metadata.broker.list", "group.*",        "offset.store.*",
    "topic.auto.*",      "topic.enable.*",       "topic.offset.*", "topic.blacklist",
};

/* A list of what is harmless, since each release of librdkafka adds secrets, and some settings
 * name a program or a library that every runner would then execute. */
static const char *const storable[] = {
    "broker.address.*",
    "check.crcs",
    "client.id",
    "client.rack",
    "connections.max.idle.ms",
    "fetch.*",
    "max.partition.fetch.bytes",
    "queued.*",
    "receive.message.max.bytes",
    "reconnect.*",
    "sasl.kerberos.service.name",
    "sasl.mechanism",
    "sasl.mechanisms",
    "security.protocol",
    "socket.*",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.cipher.suites",
    "ssl.crl.location",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.location",
};

static const char *const secrets[] = {
    "*password*", "*passphrase*", "*secret*", "*key.pem", "sasl.oauthbearer.config",
};

static bool matches(const char *name, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    }
    return false;
}

varve_status kafka_address_parse(const char *text, struct kafka_address *out, varve_error *err)
{
    if (strchr(text, '@'))
        return error_set(err, VARVE_INVALID,
                         "a Kafka address takes no credentials; give sasl.username and "
                         "sasl.password when the binding runs");

    const size_t length = strspn(text, NAME_CHARACTERS ",:[]");
    if (strspn(text, ",:") >= length || length >= sizeof out->brokers || text[length] != '/')
        return error_set(err, VARVE_INVALID,
                         "a Kafka address is kafka://HOST:PORT[,HOST:PORT...]/TOPIC");

    const char *topic = text + length + 1;
    const size_t topic_length = strspn(topic, NAME_CHARACTERS);
    if (topic_length == 0 || topic_length >= sizeof out->topic || topic[topic_length] != '\0')
        return error_set(err, VARVE_INVALID,
                         "the name of a Kafka topic is 1 to 249 letters, digits, '.', '_' or '-'");

    *out = (struct kafka_address){0};
    memcpy(out->brokers, text, length);
    memcpy(out->topic, topic, topic_length);
    return VARVE_OK;
}

static varve_status check_is_free(const varve_property *setting, varve_error *err)
{
    if (matches(setting->name, refused, COUNT_OF(refused)))
        return error_set(err, VARVE_INVALID,
                         "a binding cannot use the Kafka setting %s: it reads the brokers of its "
                         "address, joins no group and keeps its offsets in its table",
                         setting->name);
    for (size_t i = 0; i < COUNT_OF(fixed); i++) {
        if (strcmp(setting->name, fixed[i].name) == 0 &&
            strcmp(setting->value, fixed[i].value) != 0)
            return error_set(err, VARVE_INVALID, "a binding needs the Kafka setting %s to be %s",
                             fixed[i].name, fixed[i].value);
    }
    return VARVE_OK;
}

varve_status kafka_settings_check_stored(const struct source_config *config, varve_error *err)
{
    for (size_t i = 0; i < config->setting_count; i++) {
        const varve_property *setting = &config->settings[i];

        TRY(check_is_free(setting, err));
        if (!matches(setting->name, storable, COUNT_OF(storable)))
            return error_set(err, VARVE_INVALID,
                             "the Kafka setting %s may be a credential, and is never stored; give "
                             "it when the binding runs",
                             setting->name);
    }
    return VARVE_OK;
}

varve_status kafka_setting_put(const struct kafka_library *rd, rd_kafka_conf_t *conf,
                               const char *name, const char *value, varve_error *err)
{
    char reason[256];

    if (rd->conf_set(conf, name, value, reason, sizeof reason) != RD_KAFKA_CONF_OK)
        return error_set(err, VARVE_INVALID, "Kafka setting %s: %s", name, reason);
    return VARVE_OK;
}

varve_status kafka_settings_apply(const struct kafka_library *rd,
                                  const struct source_config *config, rd_kafka_conf_t *conf,
                                  varve_error *err)
{
    for (size_t i = 0; i < COUNT_OF(defaults); i++)
        status_ignore(kafka_setting_put(rd, conf, defaults[i].name, defaults[i].value, NULL));

    for (size_t i = 0; i < config->setting_count; i++) {
        const varve_property *setting = &config->settings[i];
        char reason[256];

        /* A run's settings go to all its sources, and those without a dot are not Kafka's. */
        if (!strchr(setting->name, '.'))
            continue;
        TRY(check_is_free(setting, err));
        if (rd->conf_set(conf, setting->name, setting->value, reason, sizeof reason) !=
            RD_KAFKA_CONF_OK) {
            kafka_settings_hide_secrets(config, reason);
            return error_set(err, VARVE_INVALID, "Kafka setting %s: %s", setting->name, reason);
        }
    }

    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        TRY(kafka_setting_put(rd, conf, fixed[i].name, fixed[i].value, err));
    return VARVE_OK;
}

void kafka_settings_hide_secrets(const struct source_config *config, char *text)
{
    /* A complaint about this one goes on to quote a part of it. */
    static const char quoted[] = "sasl.oauthbearer.config";
    char *found = strstr(text, quoted);

    if (found)
        found[strlen(quoted)] = '\0';

    for (size_t i = 0; i < config->setting_count; i++) {
        const char *secret = config->settings[i].value;
        const size_t length = strlen(secret);

        if (length == 0 || !matches(config->settings[i].name, secrets, COUNT_OF(secrets)))
            continue;
        for (found = strstr(text, secret); found; found = strstr(found + length, secret))
            memset(found, '*', length);
    }
}
