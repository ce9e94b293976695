/* Changing a table's settings and columns. */
#include <inttypes.h>
#include <stdio.h>

#include "api/table.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "maintain/maintain.h"
#include "rollup/rollup.h"
#include "table/evolve.h"
#include "table/settings/settings.h"
#include "varve/history.h"

varve_status varve_table_alter(varve_table *table, const varve_property *settings, size_t count,
                               varve_error *err)
{
    int64_t shorter_us;

    lake_settle(table);

    varve_status rc = retention_check_change(table->lake->warehouse, table->table, settings, count,
                                             &shorter_us, err);
    if (rc == VARVE_OK)
        rc = table_alter(table->table, settings, count, err);
    return upkeep_finish_published_change(table->table, "alter", rc, err);
}

varve_status varve_table_preview_alter(varve_table *table, const varve_property *settings,
                                       size_t count, varve_alter_preview *out, varve_error *err)
{
    varve_alter_preview preview = {0};
    char span[TIME_TEXT_SIZE];
    int64_t shorter_us;

    lake_settle(table);

    varve_status rc = retention_check_change(table->lake->warehouse, table->table, settings, count,
                                             &shorter_us, err);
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

varve_status varve_table_change_columns(varve_table *table, const varve_column_change *given,
                                        size_t count, varve_error *err)
{
    struct column_change *changes;
    struct arena arena = {0};
    varve_status rc = VARVE_OK;

    TRY_DONE(ARENA_NEW(&arena, changes, count, err));
    for (size_t i = 0; i < count; i++)
        TRY_DONE(read_change(&arena, &given[i], &changes[i], err));
    lake_settle(table);
    TRY_DONE(table_change_columns(table->table, changes, count, rollups_check_columns,
                                  table->lake->warehouse, err));
done:
    arena_reset(&arena);
    return upkeep_finish_published_change(table->table, "alter", rc, err);
}
