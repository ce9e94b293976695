#include "stream/request.h"

#include "base/sized.h"
#include "base/utf8.h"
#include "stream/status.h"

#define NAME_MAX_BYTES 128

static varve_status check_name(const char *name, varve_error *err)
{
    const size_t length =
        name ? strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.")
             : 0;

    if (length && !name[length] && length <= NAME_MAX_BYTES && *name != '-')
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     "a binding's name must be 1 to %d letters, digits, '_', '.' or '-'",
                     NAME_MAX_BYTES);
}

varve_status request_begin(struct request *request, varve_lake *lake, const char *name,
                           const varve_binding_options *options, varve_error *err)
{
    const varve_binding_options *own = &request->options;

    *request = (struct request){.registry = {lake}};
    TRY(check_name(name, err));
    request->name = name;
    TRY(options_read(options, &request->options, sizeof request->options, err));

    const varve_property texts[] = {
        {"the source", own->source}, {"the table", own->table}, {"the schema", own->schema_text}};
    TRY(pairs_check((struct pairs){texts, COUNT_OF(texts)}, true, err));
    TRY(pairs_check((struct pairs){own->settings, own->setting_count}, true, err));
    TRY(pairs_check((struct pairs){own->fields, own->field_count}, true, err));
    TRY(pairs_check((struct pairs){own->source_settings, own->source_setting_count}, true, err));
    return pairs_check((struct pairs){own->table_settings, own->table_setting_count}, true, err);
}

static varve_status write_report(const struct request *request, char **report, varve_error *err)
{
    struct buf out = {0};
    struct json_writer json = {.out = &out};

    json_begin_object(&json);
    status_put_definition(&json, &request->binding);
    json_member_array(&json, "notes");
    for (uint32_t i = 0; i < request->notes.sentences.count; i++) {
        const struct slice note = intern_key(&request->notes.sentences, i);

        json_put_slice(&json, slice_of(note.data, utf8_valid_length(note)));
    }
    json_end_array(&json);
    json_end_object(&json);

    const varve_status rc = buf_take_text(&out, report, err);
    buf_reset(&out);
    return rc;
}

varve_status request_end(struct request *request, const char *verb, varve_status status,
                         char **report, varve_error *err)
{
    if (report)
        *report = NULL;
    if (status == VARVE_OK && report)
        status = write_report(request, report, err);
    if (status != VARVE_OK && request->name)
        error_prefix(err, "%s binding %s", verb, request->name);
    target_close(&request->target);
    binding_reset(&request->binding);
    notes_reset(&request->notes);
    arena_reset(&request->arena);
    registry_reset(&request->registry);
    return status;
}

/* The stored spelling of one of our settings; the name of an Iceberg property has a dot. */
static const char *spell(struct arena *arena, const char *given)
{
    static const char *const prefixes[] = {"varve.", "timelake."};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (slice_starts_with(slice_of_text(given), slice_of_text(prefixes[i])))
            given += strlen(prefixes[i]);
    }
    if (strchr(given, '.'))
        return given;

    char *name = arena_strdup(arena, given);
    for (char *at = name; at && *at; at++)
        *at = (char)(*at == '_' ? '-' : ascii_lower((uint8_t)*at));
    return name;
}

static varve_status set_policy(json_t *stored, const char *text, varve_error *err)
{
    json_t *policy;

    TRY(policy_parse(text ? text : "keep", &policy, err));
    return registry_set(stored, "retention", policy, err);
}

/* With an arena, the names are those of our settings. */
static varve_status merge(json_t *stored, const char *key, struct pairs pairs, struct arena *arena,
                          varve_error *err)
{
    json_t *object;

    TRY(registry_child(stored, key, &object, err));
    for (size_t i = 0; i < pairs.count; i++) {
        const char *name = arena ? spell(arena, pairs.items[i].name) : pairs.items[i].name;
        const char *value = pairs.items[i].value;

        if (!name)
            return error_no_memory(err);
        if (strcmp(key, "settings") == 0 && strcmp(name, "policy") == 0)
            TRY(set_policy(stored, value, err));
        else if (value)
            TRY(registry_set(object, name, json_string(value), err));
        else
            json_object_del(object, name);
    }
    return VARVE_OK;
}

static varve_status check_binding(const struct binding *binding, varve_error *err)
{
    if (binding->fields.count && binding->is_line_protocol)
        return error_set(err, VARVE_INVALID, "fields are for the payload json, not line");
    for (size_t i = 0; i < binding->fields.count; i++) {
        const char *column = binding->fields.items[i].name;

        if (layout_name_is_reserved(slice_of_text(column)))
            return error_set(err, VARVE_INVALID, "the column '%s' is filled by Varve", column);
    }
    return binding_check_source(binding, err);
}

varve_status request_apply(struct request *request, json_t *stored, varve_error *err)
{
    const varve_binding_options *own = &request->options;
    struct arena *arena = &request->arena;

    if (own->source)
        TRY(registry_set(stored, "source", json_string(own->source), err));
    if (own->schema_text)
        TRY(registry_set(stored, "schema", json_string(own->schema_text), err));
    TRY(merge(stored, "settings", (struct pairs){own->settings, own->setting_count}, arena, err));
    TRY(merge(stored, "fields", (struct pairs){own->fields, own->field_count}, NULL, err));
    TRY(merge(stored, "source-settings",
              (struct pairs){own->source_settings, own->source_setting_count}, NULL, err));
    TRY(merge(stored, "table-settings",
              (struct pairs){own->table_settings, own->table_setting_count}, arena, err));
    TRY(binding_read(request->name, stored, &request->binding, err));
    return check_binding(&request->binding, err);
}

varve_status request_explain_policy(struct request *request, varve_error *err)
{
    struct buf text = {0};

    policy_explain(request->binding.policy, request->binding.table, &text);

    varve_status rc = buf_check(&text, err);
    if (rc == VARVE_OK)
        rc = notes_add(&request->notes, err, "%s", buf_text(&text));
    buf_reset(&text);
    return rc;
}
