/* The upkeep of a table's rollups, from their first filling on. */
#include "maintain/drop.h"
#include "maintain/maintain.h"
#include "rollup/rollup.h"
#include "table/settings/settings.h"

/* The rollup's own interval, if it was given one, counts instead of its source's. */
static bool is_due(const struct rollup *rollup, const struct table_state *source)
{
    const struct table_state *own = rollup->view.state;
    const char *property = setting_find("rollup-refresh-interval")->property;
    const struct table_state *ruling =
        properties_get(&own->metadata->properties, property) ? own : source;
    const int64_t interval_us = ruling->contract.rollup_refresh_interval_us;
    const int128 age_us = (int128)runtime_now_us(own->runtime) - rollup->progress.refreshed_us;

    if (interval_us == SETTING_NONE)
        return false;
    return !rollup->has_progress || age_us < 0 || age_us >= interval_us;
}

static varve_status refresh_one(struct table *table, const struct table_state *source,
                                const struct maintain_options *options, bool all,
                                struct maintain_report *report, varve_error *err)
{
    const struct refresh_options how = {.dry_run = options->dry_run, .progress = options->progress};
    struct refresh_report done = {0};
    struct maintain_report its_own = {0};
    struct rollup rollup;

    varve_status rc = rollup_load(table, TABLE_AGE_ANY, &rollup, err);

    /* Another process has deleted the files of the version that the handle knows. */
    if (rc == VARVE_NOT_FOUND) {
        rollup_reset(&rollup);
        rc = rollup_load(table, TABLE_AGE_FRESH, &rollup, err);
    }
    const bool wanted = rc == VARVE_OK && (all || is_due(&rollup, source));
    const bool maintains = !options->routine || rollup.view.contract.auto_maintain;
    rollup_reset(&rollup);
    if (!wanted)
        return rc;

    TRY(rollup_refresh(options->warehouse, table, &how, &done, err));
    report->rollups_refreshed += done.rollups;
    report->rollup_rows_written += done.rows_written;
    report->rollup_rows_refused += done.rows_refused;
    if (!maintains || !done.rollups || options->dry_run)
        return VARVE_OK;

    struct maintain_options own_options = *options;
    own_options.memo = NULL;
    own_options.shard = (struct shard){0};
    own_options.warehouse = NULL;
    return maintain_table(table, &own_options, &its_own, err);
}

static varve_status refresh_listed(const char *name, const struct table_state *source,
                                   const struct maintain_options *options, bool all,
                                   struct maintain_report *report, varve_error *err)
{
    struct table *table;

    TRY(rollup_open_listed(options->warehouse, name, source->metadata, &table, err));

    const varve_status rc =
        table ? refresh_one(table, source, options, all, report, err) : VARVE_OK;
    table_release(table);
    if (rc != VARVE_NOT_FOUND)
        return rc;

    /* The handle may have learnt only now that the rollup is being dropped. */
    TRY(rollup_open_listed(options->warehouse, name, source->metadata, &table, err));

    const bool stays = table != NULL;
    table_release(table);
    return stays ? rc : VARVE_OK;
}

varve_status maintain_rollups(struct table *table, const struct table_state *state,
                              const struct maintain_options *options, bool *may_drop,
                              struct maintain_report *report, varve_error *err)
{
    struct maintain_options trial = *options;
    struct maintain_report expiring = {0};
    varve_status rc = VARVE_OK;

    *may_drop = !options->skip_retention;
    if (!options->warehouse || options->shard.index != 0)
        return VARVE_OK;

    const struct name_list *names = &state->contract.own_rollups;
    if (names->count && options->routine && *may_drop) {
        trial.dry_run = true;
        TRY_DONE(maintain_retention(table, &trial, &expiring, err));
        *may_drop = expiring.files_dropped > 0;
    }

    /* One that fails does not hold up the others. */
    const bool all = !options->routine || *may_drop;
    for (size_t i = 0; i < names->count && rc != VARVE_CANCELLED; i++) {
        const varve_status own = refresh_listed(names->names[i], state, options, all, report,
                                                rc == VARVE_OK ? err : NULL);
        rc = rc == VARVE_OK ? own : rc;
    }
done:
    *may_drop &= rc == VARVE_OK;
    return rc;
}

varve_status maintain_create_rollup(struct warehouse *warehouse, const char *name,
                                    const varve_rollup_options *options, varve_error *err)
{
    const struct refresh_options first = {.progress = options->progress};
    struct refresh_report report = {0};
    struct table *table = NULL;
    varve_status rc = rollup_create(warehouse, name, options, &table, err);

    if (rc != VARVE_OK)
        error_prefix(err, "create the rollup %s", name);
    if (rc != VARVE_OK || !table)
        return rc;
    rc = rollup_refresh(warehouse, table, &first, &report, err);
    if (rc != VARVE_OK && rc != VARVE_COMMIT_UNKNOWN)
        status_ignore(drop_unused_rollup(warehouse, table, options->source));
    table_release(table);
    return rc;
}
