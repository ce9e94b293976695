/* What an MQTT source's address and settings come to. */
#ifndef STREAM_MQTT_SETTINGS_H
#define STREAM_MQTT_SETTINGS_H

#include "stream/source.h"

struct mqtt_address {
    const char *host;
    int port;           /* 0 for the default. */
    const char *filter; /* As the broker takes it: with + for each {column}. */
    struct topic_columns columns;
};

/* `text` is HOST[:PORT]/FILTER. No message repeats it. */
varve_status mqtt_address_parse(const char *text, struct arena *arena, struct mqtt_address *out,
                                varve_error *err);

/* A text that is not given is NULL. */
struct mqtt_settings {
    struct mqtt_address address;
    int version; /* MQTT_PROTOCOL_V5 or _V311; or 0 for the newer one that the broker takes. */
    const char *client_id;
    bool is_named; /* The user chose that id. */
    const char *username;
    const char *password;
    bool uses_tls;
    const char *ca_bundle;
    const char *certificate;
    const char *key;
    int64_t timeout_us;
};

/* Borrows from `config`, `arena` and the environment. */
varve_status mqtt_settings_read(const struct source_config *config, struct arena *arena,
                                struct mqtt_settings *out, varve_error *err);

/* As `check` in struct source_kind. */
varve_status mqtt_settings_check(const struct source_config *config, varve_error *err);

#endif
