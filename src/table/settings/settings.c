#include "table/settings/settings.h"

#include <strings.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "base/suggest.h"
#include "base/utf8.h"
#include "iceberg/metadata/view_metadata.h"

/* Finding settings by name. */

static const char *after_our_prefix(const char *name)
{
    static const char *const prefixes[] = {"varve.", "timelake."};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        const size_t length = strlen(prefixes[i]);

        if (strncasecmp(name, prefixes[i], length) == 0)
            return name + length;
    }
    return name;
}

static uint8_t fold(char letter)
{
    return letter == '_' ? '-' : ascii_lower((uint8_t)letter);
}

static bool same_name(const char *a, const char *b)
{
    while (*a && fold(*a) == fold(*b)) {
        a++;
        b++;
    }
    return !*a && !*b;
}

const struct setting *setting_find(const char *name)
{
    const char *bare = after_our_prefix(name);
    size_t count;
    const struct setting *settings = settings_list(&count);

    for (const struct setting *setting = settings; setting < settings + count; setting++) {
        if (same_name(bare, setting->name) || same_name(bare, setting->field) ||
            (setting->property && same_name(name, setting->property)))
            return setting;
    }
    return NULL;
}

varve_status setting_lookup(const char *name, const struct setting **out, varve_error *err)
{
    *out = NULL;
    if (!name)
        return error_set(err, VARVE_INVALID, "a setting has no name");
    *out = setting_find(name);
    if (*out)
        return VARVE_OK;

    struct suggestion near = {.typed = after_our_prefix(name)};
    size_t count;
    const struct setting *settings = settings_list(&count);

    for (size_t i = 0; i < count; i++)
        suggest_consider(&near, settings[i].name);
    return error_set(err, VARVE_INVALID, "unknown setting \"%s\"%s", name, suggest_hint(&near));
}

varve_status setting_lookup_session(const char *name, const struct setting **out, varve_error *err)
{
    TRY(setting_lookup(name, out, err));

    const struct setting *setting = *out;

    if (setting->scope == SCOPE_SESSION)
        return VARVE_OK;
    *out = NULL;
    return setting_refuse(setting, "for a session", err);
}

varve_status setting_refuse(const struct setting *setting, const char *occasion, varve_error *err)
{
    static const char *const reasons[] = {
        [SCOPE_CREATION] = "it is fixed when a table is created",
        [SCOPE_TABLE] = "it belongs to a table",
        [SCOPE_SESSION] = "it belongs to a table or a session",
        [SCOPE_MANAGED] = "Varve manages it",
        [SCOPE_HINT] = "it is fixed when a table is created",
        [SCOPE_LAKE] = "it is given when the lake is opened",
    };

    return error_set(err, VARVE_INVALID, "%s cannot be set %s: %s", setting->name, occasion,
                     reasons[setting->scope]);
}

bool setting_is_foreign(const char *name)
{
    if (name && strcmp(name, PROPERTY_COMMENT) == 0)
        return true;
    return name && strchr(name, '.') && after_our_prefix(name) == name && !setting_find(name);
}

varve_status property_check_text(const char *name, const char *value, varve_error *err)
{
    if (name && !utf8_is_valid(slice_of_text(name)))
        return error_set(err, VARVE_INVALID, "the name of a setting is not UTF-8");
    if (name && value && !utf8_is_valid(slice_of_text(value)))
        return error_set(err, VARVE_INVALID, "the value of %s is not UTF-8", name);
    return VARVE_OK;
}

const char *setting_scope_name(enum setting_scope scope)
{
    static const char *const names[] = {
        [SCOPE_CREATION] = "creation", [SCOPE_TABLE] = "table",   [SCOPE_SESSION] = "session",
        [SCOPE_MANAGED] = "managed",   [SCOPE_HINT] = "creation", [SCOPE_LAKE] = "lake",
    };

    return names[scope];
}

/* Writes what was formatted into `text` as a string, and frees it. */
static void put_formatted(struct buf *text, struct json_writer *json)
{
    json_put_text(json, buf_text(text));
    json->out->failed |= text->failed;
    buf_reset(text);
}

static void put_as_text(const struct setting *setting, const struct contract *contract,
                        struct json_writer *json)
{
    struct buf text = {0};

    if (!setting_in_contract(setting) || !setting_has_value(setting, contract)) {
        json_put_null(json);
        return;
    }
    setting_format(setting, contract, &text);
    put_formatted(&text, json);
}

void settings_put_json(const struct contract *contract, struct json_writer *json)
{
    size_t count;
    const struct setting *settings = settings_list(&count);

    json_begin_array(json);
    for (const struct setting *setting = settings; setting < settings + count; setting++) {
        struct buf syntax = {0};

        json_begin_object(json);
        json_member_text(json, "name", setting->name);
        json_member_text(json, "property", setting->property);
        json_member_text(json, "scope", setting_scope_name(setting->scope));
        json_put_key(json, "syntax");
        setting_format_syntax(setting, &syntax);
        put_formatted(&syntax, json);
        json_member_text(json, "default", setting->fallback);
        if (contract) {
            json_put_key(json, "value");
            put_as_text(setting, contract, json);
        }
        json_member_text(json, "meaning", setting->meaning);
        json_end_object(json);
    }
    json_end_array(json);
}

void name_list_put_json(const struct name_list *list, struct json_writer *json)
{
    json_begin_array(json);
    for (size_t i = 0; i < list->count; i++)
        json_put_text(json, list->names[i]);
    json_end_array(json);
}

void contract_put_json(const struct contract *contract, struct json_writer *json)
{
    size_t count;
    const struct setting *settings = settings_list(&count);

    json_begin_object(json);
    for (const struct setting *setting = settings; setting < settings + count; setting++) {
        if (!setting_in_contract(setting))
            continue;

        const void *field = (const char *)contract + setting->offset;
        const bool is_number = setting->kind == SETTING_COUNT || setting->kind == SETTING_BYTES;

        json_put_key(json, setting->field);
        if (setting->kind == SETTING_LIST)
            name_list_put_json(field, json);
        else if (setting->kind == SETTING_BOOL)
            json_put_bool(json, *(const bool *)field);
        else if (is_number && setting_has_value(setting, contract))
            json_put_int(json, *(const int64_t *)field);
        else
            put_as_text(setting, contract, json);
    }
    json_end_object(json);
}
