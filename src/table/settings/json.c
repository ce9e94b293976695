#include "table/settings/json.h"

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
