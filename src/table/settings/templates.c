/* The usual shapes of table, to start from. */
#include "base/ascii.h"
#include "base/mem.h"
#include "table/definition.h"
#include "table/settings/settings.h"

#define MOST_COLUMNS 6
#define MOST_SETTINGS 3

struct shape {
    const char *name;
    struct {
        const char *name;
        enum type_kind kind;
        bool is_example; /* Left out when the user gives columns. */
    } columns[MOST_COLUMNS];
    varve_property settings[MOST_SETTINGS];
};

static const struct shape templates[] = {
    {"narrow",
     {{"device_id", TYPE_STRING, false},
      {"metric", TYPE_STRING, false},
      {"ts", TYPE_TIMESTAMPTZ, false},
      {"value", TYPE_DOUBLE, false},
      {"quality", TYPE_INT, false}},
     {{"time-column", "ts"}, {"series-key", "device_id,metric"}}},
    {"wide",
     {{"device_id", TYPE_STRING, false},
      {"ts", TYPE_TIMESTAMPTZ, false},
      {"temperature", TYPE_DOUBLE, true},
      {"pressure", TYPE_DOUBLE, true},
      {"humidity", TYPE_DOUBLE, true}},
     {{"time-column", "ts"}, {"series-key", "device_id"}}},
    /* Two events may share an instant, so neither replaces the other. */
    {"event",
     {{"device_id", TYPE_STRING, false},
      {"event_type", TYPE_STRING, false},
      {"ts", TYPE_TIMESTAMPTZ, false},
      {"severity", TYPE_INT, false},
      {"message", TYPE_STRING, false},
      {"payload", TYPE_STRING, false}},
     {{"time-column", "ts"}, {"series-key", "device_id,event_type"}, {"dedup", "none"}}},
    {"dimension",
     {{"device_id", TYPE_STRING, false},
      {"name", TYPE_STRING, true},
      {"site", TYPE_STRING, true},
      {"line", TYPE_STRING, true},
      {"model", TYPE_STRING, true}},
     {{NULL, NULL}}},
};

static varve_status apply_columns(struct arena *arena, const struct shape *shape,
                                  struct table_definition *definition, varve_error *err)
{
    const struct type none = {.kind = TYPE_STRUCT};
    const struct type *given = definition->schema ? definition->schema : &none;
    struct type *schema;

    TRY(ARENA_NEW(arena, schema, 1, err));
    TRY(ARENA_NEW(arena, schema->fields, MOST_COLUMNS + given->field_count, err));
    schema->kind = TYPE_STRUCT;
    for (size_t i = 0; i < MOST_COLUMNS && shape->columns[i].name; i++) {
        if (!shape->columns[i].is_example || !given->field_count)
            schema->fields[schema->field_count++] =
                (struct field){.name = shape->columns[i].name, .type.kind = shape->columns[i].kind};
    }

    const struct type own = *schema;
    const int payload = type_find_name(&own, "payload");

    if (payload >= 0 && definition_asks_for_v3(definition))
        own.fields[payload].type = (struct type){.kind = TYPE_BINARY, .flavor = FLAVOR_VARIANT};

    for (size_t i = 0; i < given->field_count; i++) {
        const int position = type_find_name(&own, given->fields[i].name);

        schema->fields[position < 0 ? schema->field_count++ : (size_t)position] = given->fields[i];
    }
    definition->schema = schema;
    return VARVE_OK;
}

static bool speaks_of_dedup(const struct table_definition *definition)
{
    for (size_t i = 0; i < definition->setting_count; i++) {
        const char *name = definition->settings[i].name;
        const struct setting *setting = name ? setting_find(name) : NULL;

        if (setting && (SETTING_IS(setting, dedup_rule) || SETTING_IS(setting, dedup_key)))
            return true;
    }
    return false;
}

static varve_status apply_settings(struct arena *arena, const struct shape *shape,
                                   struct table_definition *definition, varve_error *err)
{
    varve_property *settings;
    size_t count = 0;

    TRY(ARENA_NEW(arena, settings, MOST_SETTINGS + definition->setting_count, err));
    for (size_t i = 0; i < MOST_SETTINGS && shape->settings[i].name; i++) {
        if (strcmp(shape->settings[i].name, "dedup") != 0 || !speaks_of_dedup(definition))
            settings[count++] = shape->settings[i];
    }
    for (size_t i = 0; i < definition->setting_count; i++)
        settings[count++] = definition->settings[i];
    definition->settings = settings;
    definition->setting_count = count;
    return VARVE_OK;
}

varve_status definition_apply_template(struct arena *arena, const char *name,
                                       struct table_definition *definition, varve_error *err)
{
    for (size_t i = 0; i < COUNT_OF(templates); i++) {
        if (ascii_is_word(slice_of_text(name), templates[i].name)) {
            TRY(apply_columns(arena, &templates[i], definition, err));
            return apply_settings(arena, &templates[i], definition, err);
        }
    }
    return error_set(err, VARVE_INVALID,
                     "the template must be narrow, wide, event or dimension, not \"%s\"", name);
}
