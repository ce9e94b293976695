#include "stream/mqtt/settings.h"

#include <inttypes.h>
#include <mosquitto.h>
#include <stdlib.h>

#include "base/ascii.h"
#include "base/hash.h"
#include "base/mem.h"
#include "base/number_text.h"

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
#define PLAIN_PORT 1883
#define TLS_PORT 8883
#define LONGEST_COLUMN_BYTES 255

static varve_status bad_address(const char *why, varve_error *err)
{
    return error_set(err, VARVE_INVALID,
                     "an MQTT source is mqtt://HOST:PORT/FILTER, such as plant/{device}/#: %s",
                     why);
}

/* Leaves `*text` at the filter. */
static varve_status parse_server(const char **text, struct arena *arena, struct mqtt_address *out,
                                 varve_error *err)
{
    const bool is_bracketed = **text == '[';
    const char *host = *text + is_bracketed;
    const size_t length = strspn(host, is_bracketed ? "0123456789abcdefABCDEF:." : HOST_CHARACTERS);
    const char *at = host + length;

    if (!length || (is_bracketed && *at++ != ']'))
        return bad_address("it has no host", err);
    if (*at == ':') {
        const struct slice digits = slice_of(at + 1, strspn(at + 1, "0123456789"));
        int64_t port;

        if (!int64_parse(digits, &port) || port < 1 || port > UINT16_MAX)
            return bad_address("the port is from 1 to 65535", err);
        out->port = (int)port;
        at += 1 + digits.length;
    }
    if (*at != '/' || !at[1])
        return bad_address("it has no filter after the host and port", err);
    *text = at + 1;
    out->host = arena_copy(arena, host, length);
    return out->host ? VARVE_OK : error_no_memory(err);
}

static varve_status add_column(struct topic_columns *columns, struct slice name, int level,
                               struct arena *arena, varve_error *err)
{
    if (!name.length || name.length > LONGEST_COLUMN_BYTES ||
        !slice_equal(name, ascii_trim(name)) || ascii_is_word(name, "none"))
        return bad_address("braces need the name of a column", err);
    for (size_t i = 0; i < columns->count; i++) {
        if (ascii_equal_fold(name, slice_of_text(columns->items[i].name)))
            return bad_address("it names a column twice", err);
    }

    const char *copy = arena_copy(arena, name.data, name.length);
    columns->items[columns->count++] = (struct topic_column){copy, level};
    return copy ? VARVE_OK : error_no_memory(err);
}

static varve_status parse_filter(const char *text, struct arena *arena, struct mqtt_address *out,
                                 varve_error *err)
{
    bool has_wildcard = false;
    char *filter;

    TRY(ARENA_NEW(arena, filter, strlen(text) + 1, err));
    TRY(ARENA_NEW(arena, out->columns.items, TOPIC_MOST_LEVELS + 1, err));
    out->filter = filter;
    for (int level = 0;; level++) {
        const size_t length = strcspn(text, "/");

        if (level == TOPIC_MOST_LEVELS)
            return bad_address("the filter has over 200 levels", err);
        if (*text == '{' && strcspn(text + 1, "{}+#,/") + 2 == length && text[length - 1] == '}') {
            TRY(add_column(&out->columns, slice_of(text + 1, length - 2), level, arena, err));
            *filter++ = '+';
        } else {
            const bool is_wildcard = length == 1 && (*text == '+' || (*text == '#' && !text[1]));

            if (!is_wildcard && strcspn(text, "{}+#/") < length)
                return bad_address("+ and {column} stand for a whole level, and # for the last",
                                   err);
            has_wildcard |= is_wildcard;
            memcpy(filter, text, length);
            filter += length;
        }
        if (!text[length])
            break;
        *filter++ = '/';
        text += length + 1;
    }
    if (!has_wildcard)
        return VARVE_OK;
    return add_column(&out->columns, slice_of_text(TOPIC_COLUMN), TOPIC_WHOLE, arena, err);
}

varve_status mqtt_address_parse(const char *text, struct arena *arena, struct mqtt_address *out,
                                varve_error *err)
{
    *out = (struct mqtt_address){0};
    TRY(parse_server(&text, arena, out, err));
    if (strlen(text) > UINT16_MAX)
        return bad_address("the filter is too long", err);
    if (strchr(text, '?'))
        return bad_address("settings are source options, and do not follow a '?'", err);
    if (slice_starts_with(slice_of_text(text), slice_of_text("$share/")))
        return bad_address("a shared subscription would give the table only some messages", err);
    return parse_filter(text, arena, out, err);
}

static const char *credential(const struct source_config *config, const char *name,
                              const char *variable)
{
    const char *given = source_setting(config, name);
    const char *value = given ? given : getenv(variable);

    return value && *value ? value : NULL;
}

static varve_status read_tls(const struct source_config *config, struct mqtt_settings *out,
                             varve_error *err)
{
    const char *tls = source_setting(config, "tls");

    if (tls && strcmp(tls, "true") != 0 && strcmp(tls, "false") != 0)
        return error_set(err, VARVE_INVALID, "the MQTT setting tls must be true or false");
    out->ca_bundle = source_setting(config, "ca-bundle");
    out->certificate = source_setting(config, "certificate");
    out->key = source_setting(config, "key");
    if (!out->certificate != !out->key)
        return error_set(err, VARVE_INVALID, "the MQTT settings certificate and key go together");
    out->uses_tls = config->kind == &mqtts_source ||
                    (tls ? strcmp(tls, "true") == 0 : out->ca_bundle || out->certificate);
    return VARVE_OK;
}

varve_status mqtt_settings_read(const struct source_config *config, struct arena *arena,
                                struct mqtt_settings *out, varve_error *err)
{
    const char *version = source_setting(config, "version");

    *out = (struct mqtt_settings){.client_id = source_setting(config, QUEUE_READER_SETTING),
                                  .username = credential(config, "username", "MQTT_USERNAME"),
                                  .password = credential(config, "password", "MQTT_PASSWORD"),
                                  .timeout_us = config->timeout_us};
    TRY(mqtt_address_parse(config->address, arena, &out->address, err));
    TRY(read_tls(config, out, err));
    if (!out->address.port)
        out->address.port = out->uses_tls ? TLS_PORT : PLAIN_PORT;
    if (version && strcmp(version, "5") != 0 && strcmp(version, "3.1.1") != 0)
        return error_set(err, VARVE_INVALID, "the MQTT setting version must be 5 or 3.1.1");
    if (version)
        out->version = *version == '5' ? MQTT_PROTOCOL_V5 : MQTT_PROTOCOL_V311;
    if (out->client_id && !*out->client_id)
        return error_set(err, VARVE_INVALID, "the MQTT setting client-id must not be empty");

    /* Every broker must take an id of up to 23 letters and digits. */
    out->is_named = out->client_id != NULL;
    if (!out->is_named)
        out->client_id =
            arena_format(arena, "varve%016" PRIx64, hash_bytes(slice_of_text(config->reader)));
    return out->client_id ? VARVE_OK : error_no_memory(err);
}

static varve_status check_storable(const char *name, varve_error *err)
{
    static const char *const storable[] = {"version",   "client-id",   "tls",
                                           "ca-bundle", "certificate", "key"};

    for (size_t i = 0; i < COUNT_OF(storable); i++) {
        if (strcmp(name, storable[i]) == 0)
            return VARVE_OK;
    }
    if (strcmp(name, "username") == 0 || strcmp(name, "password") == 0)
        return error_set(err, VARVE_INVALID,
                         "%s is a credential, and is not stored: set $MQTT_USERNAME and "
                         "$MQTT_PASSWORD where the binding runs",
                         name);
    return error_set(err, VARVE_INVALID,
                     "an MQTT source has the settings version, client-id, tls, ca-bundle, "
                     "certificate and key, not '%s'",
                     name);
}

varve_status mqtt_settings_check(const struct source_config *config, varve_error *err)
{
    const char *key = source_setting(config, "key");
    struct mqtt_settings settings;
    struct arena arena = {0};

    for (size_t i = 0; i < config->setting_count; i++)
        TRY(check_storable(config->settings[i].name, err));
    if (key && strstr(key, "-----BEGIN"))
        return error_set(err, VARVE_INVALID, "the MQTT setting key is the name of a file");

    const varve_status rc = mqtt_settings_read(config, &arena, &settings, err);
    arena_reset(&arena);
    return rc;
}
