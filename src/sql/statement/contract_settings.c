#include "sql/statement/contract_settings.h"

#include "base/ascii.h"
#include "base/mem.h"

static bool is_named(const varve_property *setting, const char *name)
{
    return ascii_is_word(slice_of_text(setting->name), name);
}

static varve_status read_negation(varve_property *setting, const char *name, const char *off,
                                  varve_error *err)
{
    const struct slice value = slice_of_text(setting->value);
    const bool is_true = ascii_is_word(value, "true");

    if (!is_true && !ascii_is_word(value, "false"))
        return error_set(err, VARVE_INVALID, "%s must be true or false, not \"%s\"", setting->name,
                         setting->value);
    *setting = (varve_property){name, is_true ? off : NULL};
    return VARVE_OK;
}

static varve_status respell_columns(struct arena *arena, const struct type *schema,
                                    varve_property *setting, varve_error *err)
{
    char *list = arena_format(arena, "%s", setting->value);

    if (!list)
        return error_no_memory(err);
    setting->value = list;
    while (*list) {
        list += strspn(list, ", ");

        const struct slice name = ascii_trim(slice_of(list, strcspn(list, ",")));
        for (size_t i = 0; i < schema->field_count; i++) {
            if (ascii_equal_fold(name, slice_of_text(schema->fields[i].name)))
                memcpy(list, schema->fields[i].name, name.length);
        }
        list += strcspn(list, ",");
    }
    return VARVE_OK;
}

varve_status contract_settings_respell(struct arena *arena, const struct type *schema,
                                       struct setting_list *settings, varve_error *err)
{
    for (size_t i = 0; i < settings->count; i++) {
        varve_property *setting = &settings->items[i];

        if (!setting->value)
            continue;
        if (is_named(setting, "no_time_column"))
            TRY(read_negation(setting, "time-column", "none", err));
        else if (is_named(setting, "no_ingest_time"))
            TRY(read_negation(setting, "ingest-time", "false", err));
        else if (is_named(setting, "time_column") || is_named(setting, "series_key") ||
                 is_named(setting, "dedup_key") || is_named(setting, "other_times") ||
                 is_named(setting, "primary_key"))
            TRY(respell_columns(arena, schema, setting, err));
    }
    return VARVE_OK;
}
