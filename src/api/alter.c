/* Changing a table's settings, and telling beforehand what a new retention would drop. */
#include <inttypes.h>
#include <stdio.h>

#include "api/handles.h"
#include "base/time_text.h"
#include "maintain/maintain.h"
#include "rollup/rollup.h"
#include "table/settings/settings.h"

/* `*out` is the retention that the settings leave, if it is shorter, or else SETTING_NONE. */
static varve_status find_shorter_retention(const struct table_state *state,
                                           const varve_property *settings, size_t count,
                                           int64_t *out, varve_error *err)
{
    const int64_t old_us = state->contract.retention_us;
    const struct setting *retention = setting_find("retention");
    struct contract contract = state->contract;

    for (size_t i = 0; i < count; i++) {
        const struct setting *setting;

        if (setting_is_foreign(settings[i].name) ||
            setting_lookup(settings[i].name, &setting, NULL) != VARVE_OK || setting != retention)
            continue;
        TRY(setting_parse(retention, settings[i].value, NULL, &contract, err));
    }
    *out = old_us == SETTING_NONE || contract.retention_us < old_us ? contract.retention_us
                                                                    : SETTING_NONE;
    return VARVE_OK;
}

static varve_status check_rollup(struct warehouse *warehouse, const struct table_state *source,
                                 const char *name, int64_t retention_us, varve_error *err)
{
    struct rollup rollup = {0};
    struct table *table;
    varve_status rc;

    TRY(rollup_open_listed(warehouse, name, source->metadata, &table, err));
    if (!table)
        return VARVE_OK;
    TRY_DONE(rollup_load(table, TABLE_AGE_ANY, &rollup, err));
    rc = rollup_check_retention(&rollup.definition, retention_us, err);
done:
    if (rc != VARVE_OK)
        error_prefix(err, "the rollup %s", name);
    rollup_reset(&rollup);
    table_release(table);
    return rc;
}

static varve_status check_retention(varve_table *table, const varve_property *settings,
                                    size_t count, int64_t *shorter_us, varve_error *err)
{
    struct table_state *state;

    *shorter_us = SETTING_NONE;
    TRY(table_current(table->table, TABLE_AGE_FRESH, &state, err));

    const struct name_list *rollups = &state->contract.own_rollups;
    varve_status rc = find_shorter_retention(state, settings, count, shorter_us, err);
    for (size_t i = 0; rc == VARVE_OK && *shorter_us != SETTING_NONE && i < rollups->count; i++)
        rc = check_rollup(table->lake->warehouse, state, rollups->names[i], *shorter_us, err);
    table_state_release(state);
    return rc;
}

varve_status varve_table_alter(varve_table *table, const varve_property *settings, size_t count,
                               varve_error *err)
{
    int64_t shorter_us;

    lake_settle(table);

    varve_status rc = check_retention(table, settings, count, &shorter_us, err);
    if (rc == VARVE_OK)
        rc = table_alter(table->table, settings, count, err);
    return lake_finish_published_change(table, "alter", rc, err);
}

varve_status varve_table_preview_alter(varve_table *table, const varve_property *settings,
                                       size_t count, varve_alter_preview *out, varve_error *err)
{
    varve_alter_preview preview = {0};
    char span[TIME_TEXT_SIZE];
    int64_t shorter_us;

    lake_settle(table);

    varve_status rc = check_retention(table, settings, count, &shorter_us, err);
    if (rc == VARVE_OK)
        rc = table_check_alter(table->table, settings, count, err);
    if (rc == VARVE_OK && shorter_us != SETTING_NONE)
        rc = retention_count_rows(table->table, shorter_us, &preview.rows_to_drop, err);
    if (rc != VARVE_OK) {
        error_prefix(err, "alter %s", table->table->name);
    } else if (shorter_us != SETTING_NONE) {
        preview.shortens_retention = true;
        duration_spell(shorter_us, span);
        (void)snprintf(preview.notice, sizeof preview.notice,
                       "A retention of %s will drop %" PRIu64 " row%s of %s.", span,
                       preview.rows_to_drop, preview.rows_to_drop == 1 ? "" : "s",
                       table->table->name);
    }
    result_write(out, &preview, sizeof preview);
    return rc;
}
