#include "varve/maintain.h"
#include "base/time_text.h"
#include "table/clock.h"

#include "api/handles.h"
#include "base/json_writer.h"
#include "delta/publish.h"
#include "maintain/maintain.h"

static varve_status format_report(const varve_table *table, bool dry_run,
                                  const struct maintain_report *report, char **out,
                                  varve_error *err)
{
    const struct {
        const char *name;
        uint64_t value;
    } counts[] = {
        {"rollups_refreshed", report->rollups_refreshed},
        {"rollup_rows_written", report->rollup_rows_written},
        {"rollup_rows_refused", report->rollup_rows_refused},
        {"partitions_dropped", report->partitions_dropped},
        {"files_dropped", report->files_dropped},
        {"rows_dropped", report->rows_dropped},
        {"rows_held", report->rows_held},
        {"files_rewritten", report->files_rewritten},
        {"bytes_rewritten", report->bytes_rewritten},
        {"files_written", report->files_written},
        {"bytes_written", report->bytes_written},
        {"duplicates_removed", report->duplicates_removed},
        {"snapshots_expired", report->snapshots_expired},
        {"objects_deleted", report->objects_deleted},
        {"versions_deleted", report->versions_deleted},
        {"orphans_deleted", report->orphans_deleted},
        {"orphan_bytes", report->orphan_bytes},
    };
    struct buf text = {0};
    struct json_writer json = {.out = &text};

    json_begin_object(&json);
    json_member_text(&json, "table", table->table->name);
    json_member_bool(&json, "dry_run", dry_run);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        json_member_int(&json, counts[i].name, (int64_t)counts[i].value);
    json_end_object(&json);

    const varve_status rc = buf_take_text(&text, out, err);
    buf_reset(&text);
    return rc;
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
        .dry_run = own.dry_run,
        .skip_retention = own.skip_retention,
        .skip_compaction = own.skip_compaction,
        .skip_expiry = own.skip_expiry,
        .warehouse = table->lake->warehouse,
        .shard = {own.shard_index, own.shard_count},
        .progress = own.progress,
    };
    lake_settle(table);
    TRY(maintain_table(table->table, &options, &counts, err));
    return report ? format_report(table, own.dry_run, &counts, report, err) : VARVE_OK;
}

varve_status lake_maintain_after_write(varve_table *table, varve_choice choice,
                                       const varve_progress *progress, varve_error *err)
{
    const struct maintain_options options = {
        .routine = true, .warehouse = table->lake->warehouse, .progress = *progress};
    struct table_state *state;

    TRY(table_current(table->table, TABLE_AGE_ANY, &state, err));
    const bool by_default = state->contract.auto_maintain;
    table_state_release(state);

    if (choice == VARVE_YES || (choice == VARVE_UNSET && by_default))
        TRY(upkeeper_run(table->lake->upkeeper, table->table, &options, err));
    return delta_catch_up(table->table, err);
}

varve_status varve_table_time_ago(varve_table *table, int64_t age_us, int64_t *time_us,
                                  varve_error *err)
{
    struct table_state *state;

    *time_us = INT64_MIN;
    if (age_us < 0)
        return error_set(err, VARVE_INVALID, "an age cannot be negative");
    TRY(table_current(table->table, TABLE_AGE_FRESH, &state, err));

    const int64_t wary_us = clock_ago_us(state, age_us, !runtime_has_own_clock(state->runtime));
    const int64_t plain_us = clock_ago_us(state, age_us, false);
    const bool has_leapt = (int128)plain_us - wary_us > MAX(age_us, CLOCK_SKEW_MS * US_PER_MS);
    table_state_release(state);
    if (has_leapt)
        TRY(clock_commit_leaps(table->table, err));
    *time_us = has_leapt ? wary_us : plain_us;
    return VARVE_OK;
}

void lake_settle(varve_table *table)
{
    upkeeper_settle(table->lake->upkeeper, table->table->name);
}

varve_status varve_lake_finish_maintenance(varve_lake *lake, bool cancel, varve_error *err)
{
    return upkeeper_finish(lake->upkeeper, cancel, err);
}
