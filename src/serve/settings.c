/* The server's settings, by name. */
#include "base/mem.h"
#include "base/number_text.h"
#include "base/suggest.h"
#include "base/time_text.h"
#include "serve/serve.h"

#define LEAST_QUERY_BYTES (64 << 20)

enum kind {
    KIND_TEXT,
    KIND_ADDRESS,
    KIND_SWITCH,
    KIND_COUNT,
    KIND_SIZE,
    KIND_DURATION,
};

struct setting {
    const char *name;
    enum kind kind;
    size_t offset;
    const char *initial;
    int64_t most;
    const char *expected;
};

#define AT(member) offsetof(struct serve_settings, member)

static const struct setting settings[] = {
    {"http", KIND_ADDRESS, AT(http), "127.0.0.1:8181"},
    {"postgres", KIND_ADDRESS, AT(postgres), "127.0.0.1:5433"},
    {"tls-cert", KIND_TEXT, AT(tls_cert)},
    {"tls-key", KIND_TEXT, AT(tls_key)},
    {"hosts", KIND_TEXT, AT(hosts)},
    {"journal", KIND_TEXT, AT(journal)},
    {"insecure", KIND_SWITCH, AT(insecure), .expected = "true or false"},
    {"read-only", KIND_SWITCH, AT(read_only), .expected = "true or false"},
    {"no-auth", KIND_SWITCH, AT(no_auth), .expected = "true or false"},
    {"commit-every", KIND_DURATION, AT(commit_every_us), "5s", US_PER_DAY, "a duration up to 1d"},
    {"idle-timeout", KIND_DURATION, AT(idle_timeout_us), "2m", US_PER_DAY, "a duration up to 1d"},
    {"max-body", KIND_SIZE, AT(max_body_bytes), "64MiB", 1 << 28, "a size up to 256MiB"},
    {"max-connections", KIND_COUNT, AT(max_connections), "4096", 1000000, "from 1 to 1000000"},
    {"max-sessions", KIND_COUNT, AT(max_sessions), "64", 10000, "from 1 to 10000"},
    {"query-timeout", KIND_DURATION, AT(query_timeout_us), "1m", US_PER_DAY, "a duration up to 1d"},
    {"query-memory", KIND_SIZE, AT(query_memory_bytes), "1GiB", INT64_MAX, "a size"},
    {"max-tables", KIND_COUNT, AT(max_tables), "2000", 1000000, "from 1 to 1000000"},
    {"max-columns", KIND_COUNT, AT(max_columns), "1000", 10000, "from 1 to 10000"},
};

static bool parse_duration(struct slice text, int64_t *us)
{
    int32_t ms;

    if (text.length < 2 || memcmp(text.data + text.length - 2, "ms", 2) != 0)
        return duration_parse_typed(text, us);
    if (!int32_parse(slice_of(text.data, text.length - 2), &ms))
        return false;
    *us = ms * US_PER_MS;
    return true;
}

static bool parse_amount(const struct setting *setting, struct slice text, int64_t *out)
{
    uint64_t bytes = 0;

    if (setting->kind == KIND_DURATION)
        return parse_duration(text, out);
    if (setting->kind == KIND_COUNT)
        return int64_parse(text, out);

    const bool is_size = size_parse(text, &bytes);
    *out = (int64_t)MIN(bytes, INT64_MAX);
    return is_size;
}

static varve_status set(const struct setting *setting, const char *value, struct arena *arena,
                        struct serve_settings *out, varve_error *err)
{
    void *member = (char *)out + setting->offset;
    bool is_valid;

    if (setting->kind == KIND_ADDRESS && strcmp(value, "off") == 0) {
        *(const char **)member = NULL;
        return VARVE_OK;
    }
    if (setting->kind <= KIND_ADDRESS) {
        if (!*value)
            return error_set(err, VARVE_INVALID, "%s is empty", setting->name);
        *(const char **)member = arena_strdup(arena, value);
        return *(const char **)member ? VARVE_OK : error_no_memory(err);
    }
    if (setting->kind == KIND_SWITCH) {
        *(bool *)member = strcmp(value, "true") == 0;
        is_valid = *(bool *)member || strcmp(value, "false") == 0;
    } else {
        int64_t *amount = member;

        is_valid = parse_amount(setting, slice_of_text(value), amount) && *amount > 0 &&
                   *amount <= setting->most;
    }
    return is_valid ? VARVE_OK
                    : error_set(err, VARVE_INVALID, "%s must be %s, not '%s'", setting->name,
                                setting->expected, value);
}

static bool is_spelled(const char *name, const char *given)
{
    for (; *name && (*name == *given || (*name == '-' && *given == '_')); name++)
        given++;
    return !*name && !*given;
}

static varve_status set_given(const varve_property *given, struct arena *arena,
                              struct serve_settings *out, varve_error *err)
{
    struct suggestion nearest = {.typed = given->name};

    if (!given->name)
        return error_set(err, VARVE_INVALID, "a setting has no name");
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (is_spelled(settings[i].name, given->name))
            return given->value ? set(&settings[i], given->value, arena, out, err) : VARVE_OK;
        suggest_consider(&nearest, settings[i].name);
    }
    return error_set(err, VARVE_INVALID, "the server has no setting '%s'%s", given->name,
                     suggest_hint(&nearest));
}

varve_status serve_settings_read(const varve_property *given, size_t count, struct arena *arena,
                                 struct serve_settings *out, varve_error *err)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (settings[i].initial)
            TRY(set(&settings[i], settings[i].initial, arena, out, err));
    }

    const char *usual_postgres = out->postgres;
    for (size_t i = 0; i < count; i++)
        TRY(set_given(given ? &given[i] : &(varve_property){0}, arena, out, err));

    /* Whoever has a port picked means to run beside other servers. */
    if (out->postgres == usual_postgres && out->http) {
        const char *port;

        address_host(out->http, &port);
        out->postgres = strcmp(port, "0") == 0 ? "127.0.0.1:0" : usual_postgres;
    }
    if (out->query_memory_bytes < LEAST_QUERY_BYTES)
        return error_set(err, VARVE_INVALID, "query-memory must be at least 64MiB");
    if (!out->tls_cert != !out->tls_key)
        return error_set(err, VARVE_INVALID, "TLS needs both --tls-cert and --tls-key");
    if (out->read_only && out->journal)
        return error_set(err, VARVE_INVALID, "give --read-only or --journal, not both");
    return VARVE_OK;
}
