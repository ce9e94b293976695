#include "stream/binding.h"

#include "base/mem.h"
#include "base/number_text.h"
#include "base/suggest.h"
#include "base/utf8.h"
#include "stream/pointer.h"

#define DEFAULT_BATCH_SIZE "32MiB"
#define DEFAULT_BATCH_AGE "5s"
#define DEFAULT_TIMEOUT "10s"
#define LONGEST_WAIT_US US_PER_DAY

static const char *const setting_names[] = {
    "payload",  "measurement",    "add-columns", "time-unit", "time-format",
    "timezone", "truncate-times", "batch-size",  "batch-age", "timeout",
};

const char *pairs_get(struct pairs pairs, const char *name)
{
    return source_setting(
        &(struct source_config){.settings = pairs.items, .setting_count = pairs.count}, name);
}

varve_status pairs_check(struct pairs pairs, bool may_unset, varve_error *err)
{
    for (size_t i = 0; i < pairs.count; i++) {
        const varve_property *pair = pairs.items ? &pairs.items[i] : NULL;

        if (!pair || !pair->name || !*pair->name || !utf8_is_valid(slice_of_text(pair->name)))
            return error_set(err, VARVE_INVALID, "a setting or field needs a name in UTF-8");
        if (pair->value ? !utf8_is_valid(slice_of_text(pair->value)) : !may_unset)
            return error_set(err, VARVE_INVALID, "%s needs a value in UTF-8", pair->name);
    }
    return VARVE_OK;
}

void binding_reset(struct binding *binding)
{
    arena_reset(&binding->arena);
    *binding = (struct binding){0};
}

static struct pairs read_pairs(struct json_reader *reader, const json_t *parent, const char *key)
{
    json_t *object = json_read_object(reader, parent, key);
    varve_property *items = json_read_alloc(reader, json_object_size(object), sizeof *items);
    size_t count = 0;
    const char *name;
    json_t *value;

    json_object_foreach(object, name, value)
    {
        if (items)
            items[count++] = (varve_property){json_read_keep(reader, name),
                                              json_read_text(reader, object, name)};
    }
    return (struct pairs){items, count};
}

static const char *setting_or(const struct binding *binding, const char *name, const char *fallback)
{
    const char *value = pairs_get(binding->settings, name);

    return value ? value : fallback;
}

static varve_status check_setting_name(const char *name, varve_error *err)
{
    struct suggestion nearest = {.typed = name};

    for (size_t i = 0; i < COUNT_OF(setting_names); i++) {
        if (strcmp(name, setting_names[i]) == 0)
            return VARVE_OK;
        suggest_consider(&nearest, setting_names[i]);
    }
    return error_set(err, VARVE_INVALID, "a binding has no setting '%s'%s", name,
                     suggest_hint(&nearest));
}

/* `*out` says whether it is the second word. The first is the default. */
static varve_status read_either(const struct binding *binding, const char *name, const char *first,
                                const char *second, bool *out, varve_error *err)
{
    const char *value = setting_or(binding, name, first);

    *out = strcmp(value, second) == 0;
    if (*out || strcmp(value, first) == 0)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "%s must be %s or %s, not '%s'", name, first, second,
                     value);
}

static varve_status read_wait(const struct binding *binding, const char *name, const char *fallback,
                              int64_t least_s, int64_t *us, varve_error *err)
{
    const char *value = setting_or(binding, name, fallback);

    if (duration_parse(slice_of_text(value), us) && *us >= least_s * US_PER_SECOND &&
        *us <= LONGEST_WAIT_US)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "%s must be a duration from %ds to 1d, not '%s'", name,
                     (int)least_s, value);
}

static varve_status read_settings(struct binding *out, varve_error *err)
{
    const char *size = setting_or(out, "batch-size", DEFAULT_BATCH_SIZE);
    const char *payload = setting_or(out, "payload", "json");

    for (size_t i = 0; i < out->settings.count; i++)
        TRY(check_setting_name(out->settings.items[i].name, err));
    out->is_line_protocol = strcmp(payload, "line") == 0;
    out->is_bare_value = strcmp(payload, "value") == 0;
    if (!out->is_line_protocol && !out->is_bare_value && strcmp(payload, "json") != 0)
        return error_set(err, VARVE_INVALID, "payload must be json or line, or value, not '%s'",
                         payload);
    TRY(read_either(out, "add-columns", "false", "true", &out->adds_columns, err));
    TRY(read_either(out, "truncate-times", "false", "true", &out->text.truncate_times, err));
    TRY(read_wait(out, "batch-age", DEFAULT_BATCH_AGE, 0, &out->batch_age_us, err));
    TRY(read_wait(out, "timeout", DEFAULT_TIMEOUT, 1, &out->timeout_us, err));
    if (!size_parse(slice_of_text(size), &out->batch_bytes) || !out->batch_bytes)
        return error_set(err, VARVE_INVALID, "batch-size must be a size such as 32MiB, not '%s'",
                         size);

    out->measurement = setting_or(out, "measurement", NULL);
    if (out->measurement && (!out->is_line_protocol || !*out->measurement))
        return error_set(err, VARVE_INVALID, "measurement needs a name, and the payload line");
    out->text.skips_bad_rows = true;
    return text_options_set_times(&out->text, &out->arena, setting_or(out, "time-unit", NULL),
                                  setting_or(out, "time-format", NULL),
                                  setting_or(out, "timezone", NULL), err);
}

varve_status binding_read(const char *name, json_t *stored, struct binding *out, varve_error *err)
{
    struct json_reader reader = {&out->arena, err};
    json_t *policy = json_read_member(stored, "retention");

    binding_reset(out);
    out->name = json_read_keep(&reader, name);
    out->id = json_read_text(&reader, stored, "id");
    out->revision = json_read_int32(&reader, stored, "revision");
    out->source = json_read_text(&reader, stored, "source");
    out->table = json_read_text(&reader, stored, "table");
    out->policy = policy_read(policy);
    out->policy_json = policy ? json_read_source(&reader, policy) : slice_of_text("null");
    out->settings = read_pairs(&reader, stored, "settings");
    out->fields = read_pairs(&reader, stored, "fields");
    out->source_settings = read_pairs(&reader, stored, "source-settings");
    out->schema_text = json_read_text_or(&reader, stored, "schema", NULL);
    out->table_settings = read_pairs(&reader, stored, "table-settings");
    out->home = json_read_text_or(&reader, stored, "home", "");
    out->start = json_read_text(&reader, stored, "start");
    TRY(reader.status);

    out->dead_letters = arena_format(&out->arena, "%s%s", out->table, DEAD_LETTERS_SUFFIX);
    if (!out->dead_letters)
        return error_no_memory(err);
    for (size_t i = 0; i < out->fields.count; i++)
        TRY(pointer_check(out->fields.items[i].value, err));
    TRY(read_settings(out, err));
    TRY(source_kind_find(out->source, &out->kind, &out->address, err));
    out->is_queue = out->kind->queue != NULL;
    if (!out->is_queue)
        return VARVE_OK;
    return out->kind->queue->columns(out->address, &out->arena, &out->topic_columns, err);
}

varve_status binding_check_fields(const struct binding *binding, const struct type *schema,
                                  varve_error *err)
{
    for (size_t i = 0; i < binding->fields.count && !binding->adds_columns; i++) {
        struct suggestion nearest = {.typed = binding->fields.items[i].name};

        if (type_find_name(schema, nearest.typed) >= 0)
            continue;
        for (size_t j = 0; j < schema->field_count; j++)
            suggest_consider(&nearest, schema->fields[j].name);
        return error_set(err, VARVE_NOT_FOUND, "%s has no column '%s' (--add-columns adds it)%s",
                         binding->table, nearest.typed, suggest_hint(&nearest));
    }
    return VARVE_OK;
}

varve_status binding_check_source(const struct binding *binding, varve_error *err)
{
    const struct source_config config = {binding->address,
                                         binding->source_settings.items,
                                         binding->source_settings.count,
                                         binding->timeout_us,
                                         binding->kind,
                                         binding->id};

    return binding->kind->check(&config, err);
}

/* A queue gives each message to one reader, so a backup must not pass for its original. */
static varve_status name_reader(struct binding *binding, struct registry *registry,
                                struct pairs extra, const char **out, varve_error *err)
{
    const char *here;

    TRY(registry_locate(registry, &binding->arena, &here, err));
    if (pairs_get(binding->source_settings, QUEUE_READER_SETTING) &&
        !pairs_get(extra, QUEUE_READER_SETTING) && strcmp(binding->home, here) != 0)
        return error_set(err, VARVE_INVALID,
                         "this lake is a copy, and with its original's client-id would take that "
                         "one's messages; give it one: varve bind set %s --source-option "
                         "client-id=ID",
                         binding->name);
    *out = arena_format(&binding->arena, "%s %s", binding->id, here);
    return *out ? VARVE_OK : error_no_memory(err);
}

varve_status binding_open_source(struct binding *binding, struct registry *registry,
                                 struct pairs extra, int64_t timeout_us, struct source **out,
                                 varve_error *err)
{
    const struct pairs own = binding->source_settings;
    struct source_config *config;
    varve_property *settings;

    *out = NULL;
    TRY(binding_check_source(binding, err));
    TRY(ARENA_NEW(&binding->arena, config, 1, err));
    TRY(ARENA_NEW(&binding->arena, settings, own.count + extra.count, err));
    for (size_t i = 0; i < own.count + extra.count; i++)
        settings[i] = i < own.count ? own.items[i] : extra.items[i - own.count];
    *config = (struct source_config){
        binding->address,
        settings,
        own.count + extra.count,
        timeout_us ? MIN(timeout_us, binding->timeout_us) : binding->timeout_us,
        binding->kind,
        binding->id};
    if (binding->is_queue)
        TRY(name_reader(binding, registry, extra, &config->reader, err));
    return binding->kind->open(config, out, err);
}

void source_close(struct source *source)
{
    if (source)
        source->kind->close(source);
}
