#include "stream/source.h"

#include "base/mem.h"

static const struct source_kind *const kinds[] = {&iggy_source, &kafka_source, &mqtt_source,
                                                  &mqtts_source};

varve_status source_kind_find(const char *url, const struct source_kind **kind,
                              const char **address, varve_error *err)
{
    /* No message here repeats the URL, since it may hold a password. */
    if (strchr(url, '@'))
        return error_set(err, VARVE_INVALID,
                         "a source is stored in the lake, so it must not hold credentials: give "
                         "them to each run instead");

    const char *mark = strstr(url, "://");
    for (size_t i = 0; mark && i < COUNT_OF(kinds); i++) {
        if (slice_equal(slice_of(url, (size_t)(mark - url)), slice_of_text(kinds[i]->scheme))) {
            *kind = kinds[i];
            *address = mark + strlen("://");
            return VARVE_OK;
        }
    }
    return error_set(err, VARVE_INVALID,
                     "a source is iggy://HOST:PORT/STREAM/TOPIC, kafka://BROKERS/TOPIC or "
                     "mqtt://HOST:PORT/FILTER");
}

const char *source_setting(const struct source_config *config, const char *name)
{
    for (size_t i = config->setting_count; i-- > 0;) {
        if (strcmp(config->settings[i].name, name) == 0)
            return config->settings[i].value;
    }
    return NULL;
}
