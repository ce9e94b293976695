#include "lake/handles.h"
#include "table/commit_options.h"

varve_status varve_table_commit(varve_table *table, const varve_commit_options *options,
                                varve_error *err)
{
    varve_commit_options own;

    TRY(options_read(options, &own, sizeof own, err));
    return lake_finish_change(table, "commit to", table_commit_options(table->table, &own, err),
                              err);
}

varve_status varve_table_upgrade(varve_table *table, const varve_upgrade_options *options,
                                 varve_error *err)
{
    varve_upgrade_options own;

    TRY(options_read(options, &own, sizeof own, err));
    return lake_finish_change(table, "upgrade",
                              table_upgrade(table->table, own.stable_row_ids, err), err);
}
