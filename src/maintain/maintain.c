#include "maintain/maintain.h"

#include "base/json_writer.h"
#include "delta/checkpoint.h"
#include "delta/describe.h"
#include "delta/publish.h"
#include "maintain/derived.h"
#include "maintain/expired_list.h"
#include "maintain/reach.h"
#include "table/commit/draft.h"
#include "write/masks.h"

varve_status maintain_delta_log(struct table *table, const struct maintain_options *options,
                                struct maintain_report *report, varve_error *err)
{
    struct table_state *state = NULL;
    struct intern released = {0};
    struct delta_outcome outcome;
    varve_status rc;

    (void)report;
    TRY(table_current(table, TABLE_AGE_ANY, &state, err));
    rc = VARVE_OK;
    if (options->dry_run || !properties_get(&state->metadata->properties, PROPERTY_DELTA_PUBLISH))
        goto done;

    /* Without a checkpoint, the log of a table that has gone quiet would hold old files for ever.
     */
    TRY_DONE(delta_sync(table, !options->routine, &outcome, err));
    TRY_DONE(delta_log_trim(state, options->erases, &released, err));

    /* Cleanup passed over these while the log named them, so they are proposed again. */
    if (released.count && reach_may_delete(state))
        TRY_DONE(expired_list_propose(state, &released, err));
done:
    if (rc != VARVE_OK)
        error_prefix(err, "keep the Delta log of %s", table->name);
    intern_reset(&released);
    table_state_release(state);
    return rc;
}

/* Cleanup follows expiry. Where nothing expires, old versions go at every so many instead; a prime,
 * so that no rhythm of commits steps over it for ever. */
#define CLEANUP_VERSIONS 61

#define STALE_ATTEMPTS 3

typedef varve_status (*step_fn)(struct table *table, const struct maintain_options *options,
                                struct maintain_report *report, varve_error *err);

varve_status maintain_view(struct table *table, struct view *view, varve_error *err)
{
    struct table_state *state;

    *view = (struct view){0};
    TRY(table_current(table, TABLE_AGE_ANY, &state, err));

    const varve_status rc = view_init_deduped(view, state, err);
    table_state_release(state);
    return rc;
}

static varve_status writable_version(struct table *table, int64_t max_age_us, int64_t *version,
                                     varve_error *err)
{
    struct table_state *state;

    TRY(table_current(table, max_age_us, &state, err));
    const varve_status rc = table_state_check_writable(state, err);
    *version = state->version;
    table_state_release(state);
    return rc;
}

/* A file that has gone is no damage if the table has moved on: another maintainer deleted it. */
static varve_status run_step(step_fn step, struct table *table,
                             const struct maintain_options *options, struct maintain_report *report,
                             varve_error *err)
{
    for (unsigned attempt = 1;; attempt++) {
        int64_t before;
        int64_t after;

        TRY(writable_version(table, TABLE_AGE_ANY, &before, err));
        const varve_status rc = step(table, options, report, err);
        if (rc != VARVE_NOT_FOUND || attempt == STALE_ATTEMPTS ||
            writable_version(table, TABLE_AGE_FRESH, &after, NULL) != VARVE_OK || after == before)
            return rc;
    }
}

static varve_status store_last_values(struct table *table, const struct maintain_options *options,
                                      struct maintain_report *report, varve_error *err)
{
    const enum refresh_need routine = options->hurried ? REFRESH_HURRIED : REFRESH_ROUTINE;

    (void)report;
    return derived_refresh_last_values(table, options->routine ? routine : REFRESH_FULL, 0, err);
}

static varve_status add_missing_masks(struct table *table, const struct maintain_options *options,
                                      struct maintain_report *report, varve_error *err)
{
    (void)options;
    (void)report;
    return masks_catch_up(table, err);
}

static varve_status rewrite(struct table *table, const struct maintain_options *options,
                            bool may_drop, struct maintain_report *report, varve_error *err)
{
    if (may_drop)
        TRY(run_step(maintain_retention, table, options, report, err));
    if (!options->skip_compaction)
        TRY(run_step(maintain_compaction, table, options, report, err));
    if (options->dry_run || options->shard.index != 0)
        return VARVE_OK;

    /* Routine maintenance follows a write, which has done this. */
    if (!options->routine)
        TRY(run_step(add_missing_masks, table, options, report, err));
    return run_step(store_last_values, table, options, report, err);
}

/* A rollup that fails holds up only retention, which would take rows that it has not seen. */
static varve_status roll_up_and_rewrite(struct table *table, const struct maintain_options *options,
                                        struct maintain_report *report, varve_error *err)
{
    struct maintain_options after = *options;
    struct table_state *state;
    varve_error failure;
    bool may_drop;

    TRY(table_current(table, TABLE_AGE_ANY, &state, err));
    after.rolled_up = options->warehouse ? state : NULL;

    const varve_status rolled =
        maintain_rollups(table, state, options, &may_drop, report, &failure);
    const varve_status rc =
        rolled == VARVE_CANCELLED ? VARVE_OK : rewrite(table, &after, may_drop, report, err);

    table_state_release(state);
    TRY(rc);
    return rolled == VARVE_OK ? VARVE_OK : error_copy(err, &failure);
}

static varve_status release(struct table *table, const struct maintain_options *options,
                            int64_t version, struct maintain_report *report, varve_error *err)
{
    if (options->skip_expiry || options->shard.index != 0)
        return VARVE_OK;
    TRY(run_step(maintain_expiry, table, options, report, err));
    if (!options->routine || report->snapshots_expired || version % CLEANUP_VERSIONS == 0) {
        TRY(run_step(maintain_delta_log, table, options, report, err));
        TRY(run_step(maintain_cleanup, table, options, report, err));
    }
    if (!options->routine || report->day_ended)
        TRY(run_step(maintain_orphans, table, options, report, err));
    return VARVE_OK;
}

varve_status maintain_table(struct table *table, const struct maintain_options *options,
                            struct maintain_report *report, varve_error *err)
{
    int64_t version;

    TRY(table_refuse_draft(table, "maintenance", err));
    TRY(writable_version(table, options->routine ? TABLE_AGE_ANY : TABLE_AGE_FRESH, &version, err));

    /* Space is given back even when a merge fails, as it does on a full disk. */
    const varve_status rc = roll_up_and_rewrite(table, options, report, err);
    if (rc == VARVE_CANCELLED)
        return rc;
    const varve_status released =
        release(table, options, version, report, rc == VARVE_OK ? err : NULL);
    TRY(rc);
    TRY(released);
    return options->dry_run ? VARVE_OK : derived_refresh_head(table, options->routine, err);
}

varve_status maintain_report_format(const char *name, bool dry_run,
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
    json_member_text(&json, "table", name);
    json_member_bool(&json, "dry_run", dry_run);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        json_member_int(&json, counts[i].name, (int64_t)counts[i].value);
    json_end_object(&json);
    return buf_take_text(&text, out, err);
}
