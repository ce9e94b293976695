/* Changing a table's settings and columns. */
#include <inttypes.h>
#include <stdio.h>

#include "api/table.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "maintain/maintain.h"
#include "maintain/reshape.h"
#include "table/settings/settings.h"
#include "varve/history.h"

/* Settings as they were given: those that lay the rows out, and the rest. */
struct alteration {
    struct arena arena;
    struct evolution evolution;
    struct properties others;
    int64_t shorter_us; /* As from retention_check_change. */
};

static varve_status read_alteration(varve_table *table, const varve_property *settings,
                                    size_t count, struct alteration *out, varve_error *err)
{
    varve_property *others;

    lake_settle(table);
    TRY(ARENA_NEW(&out->arena, others, count, err));
    out->others.items = others;
    for (const varve_property *given = settings; given < settings + count; given++) {
        const struct setting *setting = given->name ? setting_find(given->name) : NULL;

        if (setting && SETTING_IS(setting, series_key))
            out->evolution.layout.series_key = given;
        else if (setting && SETTING_IS(setting, chunk))
            out->evolution.layout.chunk = given;
        else
            others[out->others.count++] = *given;
    }
    return retention_check_change(table->lake->warehouse, table->table, others, out->others.count,
                                  &out->shorter_us, err);
}

static varve_status check_alteration(struct table *table, struct alteration *alteration,
                                     varve_error *err)
{
    struct evolution_plan plan;
    struct table_state *state;

    TRY(table_check_alter(table, alteration->others.items, alteration->others.count, err));
    TRY(table_current(table, TABLE_AGE_FRESH, &state, err));

    const varve_status rc =
        evolution_plan(&alteration->arena, state, &alteration->evolution, &plan, err);
    table_state_release(state);
    return rc;
}

varve_status varve_table_preview_alter(varve_table *table, const varve_property *settings,
                                       size_t count, varve_alter_preview *out, varve_error *err)
{
    varve_alter_preview preview = {0};
    char span[TIME_TEXT_SIZE];
    struct alteration alteration = {0};
    varve_status rc = read_alteration(table, settings, count, &alteration, err);
    const int64_t shorter_us = alteration.shorter_us;

    if (rc == VARVE_OK)
        rc = check_alteration(table->table, &alteration, err);
    arena_reset(&alteration.arena);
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

_Static_assert((int)COLUMN_DROP == (int)VARVE_COLUMN_DROP, "the two lists of actions are the same");

static varve_status read_change(struct arena *arena, const varve_column_change *given,
                                struct column_change *out, varve_error *err)
{
    struct type *type;

    TRY(reserved_check(given->reserved, sizeof given->reserved, err));
    if ((unsigned)given->action > VARVE_COLUMN_DROP)
        return error_set(err, VARVE_INVALID, "unknown action %d", (int)given->action);
    if (!given->column || (!given->value && given->action != VARVE_COLUMN_DROP))
        return error_set(err, VARVE_INVALID, "a change lacks its column or its value");

    *out = (struct column_change){(enum column_change_kind)given->action, given->column};
    if (given->default_value && given->action != VARVE_COLUMN_ADD)
        return error_set(err, VARVE_INVALID, "only a new column takes a default");
    out->default_text = given->default_value;
    if (given->action == VARVE_COLUMN_RENAME)
        out->new_name = given->value;
    if (given->action == VARVE_COLUMN_RENAME || given->action == VARVE_COLUMN_DROP)
        return VARVE_OK;
    TRY(ARENA_NEW(arena, type, 1, err));
    out->type = type;
    return type_parse(arena, slice_of_text(given->value), type, err);
}

static varve_status read_modification(varve_table *table, const varve_modify_options *options,
                                      struct alteration *alteration, varve_error *err)
{
    struct column_change *changes;

    TRY(ARENA_NEW(&alteration->arena, changes, options->change_count, err));
    for (size_t i = 0; i < options->change_count; i++)
        TRY(read_change(&alteration->arena, &options->changes[i], &changes[i], err));
    alteration->evolution = (struct evolution){changes, options->change_count};
    return read_alteration(table, options->settings, options->setting_count, alteration, err);
}

varve_status varve_table_modify(varve_table *table, const varve_modify_options *options,
                                varve_error *err)
{
    struct alteration alteration = {0};
    varve_modify_options own;

    TRY(options_read(options, &own, sizeof own, err));

    varve_status rc = read_modification(table, &own, &alteration, err);
    const struct reshape reshape = {alteration.evolution, own.progress, .hook = settings_change,
                                    .hook_context = &alteration.others};

    /* A bad setting must not wait for the end of a rewrite. */
    if (rc == VARVE_OK && alteration.others.count &&
        (own.change_count || alteration.others.count < own.setting_count))
        rc = table_check_alter(table->table, alteration.others.items, alteration.others.count, err);
    if (rc == VARVE_OK)
        rc = upkeep_reshape(&table->lake->upkeep, table->table, "alter", reshape, NULL, err);
    else
        error_prefix(err, "alter %s", table->table->name);
    arena_reset(&alteration.arena);
    return rc;
}

varve_status varve_table_alter(varve_table *table, const varve_property *settings, size_t count,
                               varve_error *err)
{
    const varve_modify_options options = {sizeof options, .settings = settings, count};

    return varve_table_modify(table, &options, err);
}

varve_status varve_table_change_columns(varve_table *table, const varve_column_change *changes,
                                        size_t count, varve_error *err)
{
    const varve_modify_options options = {sizeof options, changes, count};

    return varve_table_modify(table, &options, err);
}
