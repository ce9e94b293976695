/* The settings that an import gives a new table, or checks against an old one. */
#include <inttypes.h>

#include "base/mem.h"
#include "base/suggest.h"
#include "import/import.h"
#include "table/settings/settings.h"
#include "text/names.h"

/* The most settings that an import adds to the caller's. */
#define ADDED_SETTINGS_MAX 5

/* A shorter history says little about the volume to come, and suits daily chunks anyway. */
#define SHORTEST_HISTORY_DAYS 60

/* Timelake cannot read yearly chunks, so they are only for histories of decades. */
#define LONG_HISTORY_DAYS 3650
#define MONTHLY_ROWS_PER_DAY 100

varve_status table_load_init(struct import *import, struct table_load *load, const char *name,
                             bool must_exist, varve_error *err)
{
    const struct importer *importer = import->importer;
    const size_t count = importer->options.setting_count;

    load->name = name;
    load->result.struct_size = sizeof load->result;
    load->setting_count = count;
    TRY(ARENA_NEW(&import->arena, load->settings, count + ADDED_SETTINGS_MAX, err));
    for (size_t i = 0; i < count; i++)
        load->settings[i] = importer->options.settings[i];

    /* A schema by itself needs no time column, and a primary key rules one out. */
    if ((!importer->name || settings_get(load->settings, count, "primary-key")) &&
        !settings_get(load->settings, count, "time-column"))
        TRY(table_load_set(load, "time-column", "none", err));
    if (!importer->name)
        return VARVE_OK;
    if (importer->table && strcmp(name, importer->table->name) != 0)
        return error_set(err, VARVE_INVALID, "the input is for %s, not for %s", name,
                         importer->table->name);
    if (importer->table)
        load->table = table_retain(importer->table);

    const varve_status rc =
        load->table ? VARVE_OK
                    : warehouse_open_table(importer->upkeep.warehouse, name, &load->table, err);
    if (rc != VARVE_OK)
        return rc == VARVE_NOT_FOUND && !must_exist ? VARVE_OK : rc;
    return table_current(load->table, importer->is_decoding ? TABLE_AGE_ANY : TABLE_AGE_CONTRACT,
                         &load->state, err);
}

/* The last mention, which is the one that counts; `count` if there is none. */
static size_t find_setting(const varve_property *settings, size_t count, const char *name)
{
    const struct setting *wanted = setting_find(name);

    for (size_t i = count; i-- > 0;) {
        if (settings[i].value && (wanted ? setting_find(settings[i].name) == wanted
                                         : strcmp(settings[i].name, name) == 0))
            return i;
    }
    return count;
}

const char *settings_get(const varve_property *settings, size_t count, const char *name)
{
    const size_t found = find_setting(settings, count, name);

    return found < count ? settings[found].value : NULL;
}

varve_status table_load_set(struct table_load *load, const char *name, const char *value,
                            varve_error *err)
{
    const size_t found = find_setting(load->settings, load->setting_count, name);

    if (!value)
        return error_no_memory(err);
    load->settings[found] = (varve_property){name, value};
    load->setting_count += found == load->setting_count;
    return VARVE_OK;
}

varve_status table_load_set_list(struct import *import, struct table_load *load, const char *name,
                                 struct name_list list, varve_error *err)
{
    struct buf text = {0};

    for (size_t i = 0; i < list.count; i++)
        buf_put_format(&text, "%s%s", i ? "," : "", list.names[i]);

    const char *value = text.failed ? NULL : arena_strdup(&import->arena, buf_text(&text));
    buf_reset(&text);
    return table_load_set(load, name, value, err);
}

varve_status table_load_get_list(struct import *import, const struct table_load *load,
                                 const char *name, struct name_list *out, varve_error *err)
{
    const char *text = settings_get(load->settings, load->setting_count, name);
    struct contract parsed = {0};

    /* The series key stands in for any list of columns. */
    if (text && !setting_text_is_none(text))
        TRY(setting_parse(setting_find("series-key"), text, &import->arena, &parsed, err));
    *out = parsed.series_key;
    return VARVE_OK;
}

static varve_status refuse_column(const char *setting, const char *name, const struct type *columns,
                                  varve_error *err)
{
    struct suggestion near = {.typed = name};
    struct buf known = {0};

    for (size_t i = 0; i < columns->field_count; i++) {
        suggest_consider(&near, columns->fields[i].name);
        buf_put_format(&known, "%s%s", i ? ", " : "", columns->fields[i].name);
    }
    error_write(err, VARVE_NOT_FOUND, "--%s: there is no column '%s' among %.*s%s", setting, name,
                SLICE_ARGS(slice_of_text(buf_text(&known))), suggest_hint(&near));
    buf_reset(&known);
    return VARVE_NOT_FOUND;
}

varve_status table_load_match_columns(struct import *import, struct table_load *load,
                                      const struct type *columns, varve_error *err)
{
    static const char *const settings[] = {"time-column", "series-key", "dedup-key", "primary-key",
                                           "other-times"};

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        struct name_list list;

        TRY(table_load_get_list(import, load, settings[i], &list, err));
        for (size_t j = 0; j < list.count; j++) {
            const int found = names_find_field(columns, slice_of_text(list.names[j]));

            if (found < 0)
                return refuse_column(settings[i], list.names[j], columns, err);
            list.names[j] = columns->fields[found].name;
        }
        if (list.count)
            TRY(table_load_set_list(import, load, settings[i], list, err));
    }
    return VARVE_OK;
}

varve_status table_load_hint_volume(struct import *import, struct table_load *load, uint64_t rows,
                                    uint64_t days, varve_error *err)
{
    if (days < SHORTEST_HISTORY_DAYS ||
        settings_get(load->settings, load->setting_count, "rows-per-day"))
        return VARVE_OK;

    const uint64_t per_day = MAX(rows / days, days < LONG_HISTORY_DAYS ? MONTHLY_ROWS_PER_DAY : 1);
    return table_load_set(load, "rows-per-day", arena_format(&import->arena, "%" PRIu64, per_day),
                          err);
}
