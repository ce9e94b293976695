#include "varve/maintain.h"

#include "api/table.h"
#include "maintain/check.h"
#include "maintain/erase.h"
#include "table/clock.h"
#include "table/commit/draft.h"
#include "varve/erase.h"

static varve_status maintain_when_due(struct table *table, const struct maintain_options *options,
                                      struct maintain_report *counts, varve_error *err)
{
    struct table_state *state;

    TRY(table_current(table, TABLE_AGE_CONTRACT, &state, err));
    const bool is_wanted = state->contract.auto_maintain;
    table_state_release(state);
    if (!is_wanted)
        return VARVE_OK;
    TRY(maintain_table(table, options, counts, err));

    /* After an append this waits for the next expiry, but here there may be none. */
    const bool cleans = !options->skip_expiry && options->shard.index == 0;
    return cleans ? maintain_cleanup(table, options, counts, err) : VARVE_OK;
}

varve_status varve_table_maintain(varve_table *table, const varve_maintain_options *given,
                                  char **report, varve_error *err)
{
    struct maintain_report counts = {0};
    varve_maintain_options own;

    if (report)
        *report = NULL;
    TRY(options_read(given, &own, sizeof own, err));
    if (own.shard_index >= MAX(own.shard_count, 1)) {
        return error_set(err, VARVE_INVALID, "there is no shard %u of %u; they count from 0",
                         (unsigned)own.shard_index, (unsigned)own.shard_count);
    }

    const struct maintain_options options = {
        .routine = own.routine,
        .dry_run = own.dry_run,
        .skip_retention = own.skip_retention,
        .skip_compaction = own.skip_compaction,
        .skip_expiry = own.skip_expiry,
        .warehouse = table->lake->warehouse,
        .shard = {own.shard_index, own.shard_count},
        .progress = own.progress,
    };
    lake_settle(table);
    TRY((own.routine ? maintain_when_due : maintain_table)(table->table, &options, &counts, err));
    return report ? maintain_report_format(table->table->name, own.dry_run, &counts, report, err)
                  : VARVE_OK;
}

varve_status varve_table_erase(varve_table *table, const varve_erase_options *given, char **report,
                               varve_error *err)
{
    struct erase_report found = {0};
    const struct holder *first = &found.holders[0];
    varve_erase_options own;
    varve_status rc;

    if (report)
        *report = NULL;
    TRY(options_read(given, &own, sizeof own, err));
    lake_settle(table);
    TRY_DONE(erase_table(table->lake->warehouse, table->table, &own.progress, &found, err));
    if (report)
        rc = erase_report_format(table->table->name, &found, report, err);
    else if (found.holder_count)
        rc = error_set(err, VARVE_INVALID, "deleted rows of %s may be left in the %s %s%s: %s",
                       first->table, first->kind, first->name,
                       found.holder_count > 1 ? " and elsewhere" : "", first->reason);
done:
    arena_reset(&found.arena);
    return rc;
}

void lake_settle(varve_table *table)
{
    upkeeper_settle(table->lake->upkeep.upkeeper, table->table->name);
}

varve_status varve_lake_finish_maintenance(varve_lake *lake, bool cancel, varve_error *err)
{
    return upkeeper_finish(lake->upkeep.upkeeper, cancel, err);
}

varve_status varve_table_check(varve_table *table, const varve_check_options *given, char **report,
                               varve_error *err)
{
    struct check_report found = {0};
    varve_check_options own;
    varve_status rc;

    if (report)
        *report = NULL;
    TRY_DONE(options_read(given, &own, sizeof own, err));
    TRY_DONE(table_refuse_draft(table->table, "a check", err));
    TRY_DONE(check_table(table->lake->warehouse, table->table, &own.progress, &found, err));
    if (report)
        rc = check_report_format(table->table->name, &found, report, err);
    else if (found.problem_count)
        rc = error_set(err, VARVE_CORRUPT, "%s: %s", found.problems[0].object,
                       found.problems[0].text);
done:
    check_report_reset(&found);
    return rc;
}

varve_status varve_table_time_ago(varve_table *table, int64_t age_us, int64_t *time_us,
                                  varve_error *err)
{
    return clock_time_ago(table->table, age_us, time_us, err);
}
