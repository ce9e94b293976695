#include "varve/rollup.h"

#include "api/lake.h"
#include "maintain/drop.h"
#include "rollup/rollup.h"

static varve_status check_name(const char *name, const char *what, varve_error *err)
{
    return name ? VARVE_OK : error_set(err, VARVE_INVALID, "the rollup has no %s", what);
}

varve_status varve_rollup_create(varve_lake *lake, const char *name,
                                 const varve_rollup_options *given, varve_error *err)
{
    varve_rollup_options options;

    TRY(options_read(given, &options, sizeof options, err));
    TRY(check_name(name, "name", err));
    TRY(check_name(options.source, "source", err));
    for (size_t i = 0; i < options.column_count; i++)
        TRY(reserved_check(options.columns[i].reserved, sizeof options.columns[i].reserved, err));
    return maintain_create_rollup(lake->warehouse, name, &options, err);
}

varve_status varve_rollup_refresh(varve_lake *lake, const char *name,
                                  const varve_rollup_refresh_options *given,
                                  varve_rollup_refresh_result *result, varve_error *err)
{
    varve_rollup_refresh_result outcome = {0};
    varve_rollup_refresh_options own;
    struct refresh_report report = {0};
    struct table *table;

    result_write(result, &outcome, sizeof outcome);
    TRY(options_read(given, &own, sizeof own, err));
    TRY(check_name(name, "name", err));
    TRY(warehouse_open_table(lake->warehouse, name, &table, err));

    const struct refresh_options options = {.full = own.full, .progress = own.progress};
    const varve_status rc = rollup_refresh(lake->warehouse, table, &options, &report, err);

    table_release(table);
    outcome.rows_read = report.rows_read;
    outcome.rows_written = report.rows_written;
    outcome.rows_refused = report.rows_refused;
    result_write(result, &outcome, sizeof outcome);
    return rc;
}

varve_status varve_rollup_drop(varve_lake *lake, const char *name, varve_error *err)
{
    TRY(lake_check_name(name, err));
    return drop_table(&lake->upkeep, name, NULL, true, err);
}
