#include "api/handles.h"
#include "base/mem.h"
#include "table/commit/bookmarks.h"
#include "table/commit/options.h"

varve_status varve_table_commit(varve_table *table, const varve_commit_options *options,
                                varve_error *err)
{
    varve_commit_options own;

    TRY(options_read(options, &own, sizeof own, err));
    return lake_finish_change(table, "commit to", table_commit_options(table->table, &own, err),
                              err);
}

varve_status varve_table_bookmark(varve_table *table, const char *name, char **value,
                                  varve_error *err)
{
    struct table_state *state;
    const char *found;

    *value = NULL;
    TRY(table_current(table->table, TABLE_AGE_FRESH, &state, err));

    varve_status rc = bookmark_find(state->metadata, name, &found, err);
    if (found) {
        *value = mem_strdup(found);
        rc = *value ? VARVE_OK : error_no_memory(err);
    }
    table_state_release(state);
    return rc;
}

varve_status varve_table_upgrade(varve_table *table, const varve_upgrade_options *options,
                                 varve_error *err)
{
    varve_upgrade_options own;

    TRY(options_read(options, &own, sizeof own, err));
    lake_settle(table);
    return lake_finish_change(table, "upgrade",
                              table_upgrade(table->table, own.stable_row_ids, err), err);
}
