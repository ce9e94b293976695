#include "maintain/upkeep.h"

#include "base/sized.h"
#include "delta/publish.h"
#include "maintain/derived.h"
#include "rollup/rollup.h"

static varve_status run_routine(const struct upkeep *upkeep, struct table *table,
                                varve_choice choice, const varve_progress *progress,
                                varve_error *err)
{
    const struct maintain_options options = {.thins_history = upkeep->is_for_writer,
                                             .routine = true,
                                             .warehouse = upkeep->warehouse,
                                             .progress = *progress};
    struct table_state *state;

    TRY(table_current(table, TABLE_AGE_ANY, &state, err));
    const bool by_default = state->contract.auto_maintain;
    table_state_release(state);

    if (choice == VARVE_YES || (choice == VARVE_UNSET && by_default))
        TRY(upkeeper_run(upkeep->upkeeper, table, &options, upkeep->is_for_writer, err));
    return delta_catch_up(table, err);
}

void upkeep_after_rows(const struct upkeep *upkeep, struct table *table, varve_choice choice,
                       const varve_progress *progress, varve_error *failure)
{
    if (table->draft)
        return;
    failure->code = run_routine(upkeep, table, choice, progress, failure);
    status_ignore(derived_refresh_head(table, true, NULL));
}

static varve_append_result public_result(const struct append_result *result)
{
    return (varve_append_result){
        .rows = result->rows,
        .rows_replaced = result->rows_replaced,
        .rows_differing = result->rows_differing,
        .rows_superseded = result->rows_superseded,
        .rows_unchanged = result->rows_unchanged,
        .rows_future = result->rows_future,
        .rows_expired = result->rows_expired,
        .files = result->files,
        .bytes = result->bytes,
        .version = result->version,
        .snapshot_id = result->snapshot_id,
        .attempts = result->attempts,
        .duplicate = result->duplicate,
        .rows_unkept = result->rows_expired,
    };
}

void upkeep_after_append(const struct upkeep *upkeep, struct table *table,
                         const varve_append_options *options, const struct append_result *written,
                         varve_append_result *result)
{
    varve_append_result outcome = public_result(written);

    if (written->snapshot_id) {
        seen_note_written(table, written->snapshot_id);

        /* Maintenance meets the same failure, and reports it. */
        status_ignore(rollups_count_unkept(upkeep->warehouse, table, written->snapshot_id,
                                           &outcome.rows_unkept, NULL));
    }
    if (written->rows)
        upkeep_after_rows(upkeep, table, options->maintain, &options->progress,
                          &outcome.maintenance);
    result_write(result, &outcome, sizeof outcome);
}

bool upkeep_after_change(const struct upkeep *upkeep, struct table *table, int64_t snapshot_id,
                         varve_choice choice, const varve_progress *progress, varve_error *failure)
{
    bool missed = false;

    status_ignore(rollups_miss_change(upkeep->warehouse, table, snapshot_id, &missed, NULL));
    upkeep_after_rows(upkeep, table, choice, progress, failure);
    return missed;
}

varve_status upkeep_append(const struct upkeep *upkeep, struct table *table,
                           struct batch_source *source, const varve_append_options *options,
                           varve_append_result *result, varve_error *err)
{
    struct append_result written = {0};
    const varve_append_result nothing = {0};
    varve_commit_options commit;
    varve_append_options own;

    result_write(result, &nothing, sizeof nothing);
    TRY(options_read(options, &own, sizeof own, err));
    TRY(options_read(own.commit, &commit, sizeof commit, err));

    const struct append_options wanted = {own.batch_id, own.progress, &commit,
                                          own.keep_ingest_time};
    const varve_status rc = write_append(table, source, &wanted, &written, err);

    if (rc == VARVE_OK)
        upkeep_after_append(upkeep, table, &own, &written, result);
    append_result_reset(&written);
    return rc;
}

void upkeep_before_rollback(const struct upkeep *upkeep, struct table *table)
{
    const struct maintain_options options = {.warehouse = upkeep->warehouse};
    struct maintain_report report = {0};
    struct table_state *state;
    bool may_drop;

    if (table->draft || table_current(table, TABLE_AGE_FRESH, &state, NULL) != VARVE_OK)
        return;
    if (properties_get(&state->metadata->properties, PROPERTY_EXPIRED_BEFORE))
        status_ignore(maintain_rollups(table, state, &options, &may_drop, &report, NULL));
    table_state_release(state);
}

varve_status upkeep_finish_change(struct table *table, const char *verb, varve_status status,
                                  varve_error *err)
{
    if (status != VARVE_OK)
        error_prefix(err, "%s %s", verb, table->name);
    else
        status_ignore(derived_refresh_head(table, false, NULL));
    return status;
}

varve_status upkeep_finish_published_change(struct table *table, const char *verb,
                                            varve_status status, varve_error *err)
{
    varve_error behind;

    TRY(upkeep_finish_change(table, verb, status, err));
    if (delta_catch_up(table, &behind) == VARVE_OK)
        return VARVE_OK;
    return error_set(err, VARVE_COMMIT_UNKNOWN, "%s %s: it is done, but %s", verb, table->name,
                     behind.message);
}
