#include "cli/verb/source_flags.h"

#include <errno.h>
#include <stdlib.h>

const struct flag source_flags[] = {
    {"source-option", "NAME=VALUE", "A setting of the broker's client, for this call only", true},
    {"source-config", "FILE", "The same, as lines of NAME=VALUE; the place for secrets"},
    {0},
};

struct client_settings {
    struct settings settings;
    char *file; /* The values point into it. */
};

static char *trim(char *text)
{
    size_t length;

    text += strspn(text, " \t");
    for (length = strlen(text); length && strchr(" \t\r", text[length - 1]);)
        length--;
    text[length] = '\0';
    return text;
}

static varve_status read_config(const char *path, struct client_settings *out, varve_error *err)
{
    FILE *file = fopen(path, "r");
    size_t capacity = 0;

    if (!file)
        return fail(err, VARVE_IO, "%s: %s", path, strerror(errno));

    const bool is_empty = getdelim(&out->file, &capacity, '\0', file) < 0;
    const int failure = ferror(file) ? errno : 0;
    (void)fclose(file);
    if (failure)
        return fail(err, VARVE_IO, "%s: %s", path, strerror(failure));

    char *rest = is_empty ? NULL : out->file;
    for (size_t number = 1; rest; number++) {
        char *value = trim(strsep(&rest, "\n"));

        if (!*value || *value == '#')
            continue;

        char *name = strsep(&value, "=");
        if (!value)
            return fail(err, VARVE_INVALID, "%s: line %zu is not NAME=VALUE", path, number);
        settings_add(&out->settings, trim(name), trim(value));
    }
    return VARVE_OK;
}

varve_status with_source_settings(struct call *call, source_fn fn, varve_error *err)
{
    const char *path = call_value(call, "source-config");
    struct client_settings client = {0};

    varve_status rc = path ? read_config(path, &client, err) : VARVE_OK;
    if (rc == VARVE_OK)
        rc = call_settings(call, "source-option", &client.settings, err);
    if (rc == VARVE_OK)
        rc = fn(call, &client.settings, err);
    settings_reset(&client.settings);
    free(client.file);
    return rc;
}
