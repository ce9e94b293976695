/* The model. The store tells in which order commits landed and whose they were; which rows each
 * must hold follows from what that process had asked for, never from the table's data files. */
#include <inttypes.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "iceberg/catalog/path_table.h"
#include "sim/sim.h"
#include "store/location.h"
#include "support/table_files.h"
#include "table/commit/batch_ids.h"
#include "table/commit/hold.h"
#include "table/exactness.h"
#include "table/replaced.h"

void history_reset(struct sim *sim)
{
    for (size_t i = 0; i < sim->commit_capacity; i++)
        rows_reset(&sim->commits[i].rows);
    mem_free(sim->commits);
    table_state_release(sim->newest);
    intern_reset(&sim->live);
}

/* Appends that overlap in time may be stamped in either order, so the model takes the stamp from
 * the manifest. It must be above those of all commits from before the append began,
 * unless they may have been rolled back. */
static int64_t find_ingest_time(struct process *process, const struct table_state *state)
{
    struct sim *sim = process->sim;
    const struct file_set *files = NULL;
    int64_t ingest_us = INT64_MIN;

    sim->stamp_is_low = false;
    if (state->columns.ingest == COLUMN_NONE || !process->intent.rows.count)
        return 0;
    SIM_MUST(sim, table_state_files(state, &files, &err));
    for (size_t i = 0; files && i < files->count; i++) {
        const struct field *field = &state->schema->fields[state->columns.ingest];

        if (files->entries[i]->sequence_number == state->metadata->snapshot->sequence_number)
            ingest_us =
                MAX(ingest_us, data_file_bounds(&files->entries[i]->file, field).upper.integer);
    }

    /* The rows that a merge updates keep their stamps. */
    if (process->intent.kind == INTENT_MERGE)
        return ingest_us;

    /* An append of rows that were all there already stores none. */
    if (ingest_us == INT64_MIN && (state->contract.mask_replaced || sim->switches_masks))
        return sim->commits[sim->version].ingest_high_us;

    /* With masks, an append does not follow stamps that are far ahead of its clock. */
    sim->stamp_is_low =
        exact_through(state->metadata) == state->metadata->snapshot->sequence_number &&
        ingest_us <= state->ingest_high_us - US_PER_HOUR;
    if (sim->last_rollback <= process->version_at_start && !sim->stamp_is_low &&
        ingest_us <= sim->commits[process->version_at_start].ingest_high_us)
        sim_fail(sim, "version %zu is stamped no later than an earlier write", sim->version);
    return ingest_us;
}

/* A change acts on some version since it began, and leaves the rows that were appended after that.
 * Where that leaves a choice, the table's rows say which it was. */
static void apply_change(struct process *process, struct commit *commit, const struct rows *stored)
{
    struct sim *sim = process->sim;
    const struct intent *intent = &process->intent;
    const int64_t ingest_us = find_ingest_time(process, sim->newest);
    const size_t newest = sim->version - 1;
    const size_t oldest = intent->kind == INTENT_APPEND ? newest : process->version_at_start;
    const struct rows before = commit->rows;
    bool fits = false;

    commit->ingest_high_us = MAX(commit->ingest_high_us, ingest_us);
    commit->rows = (struct rows){0};
    for (size_t version = newest; !fits && version >= oldest; version--) {
        struct rows read = rows_from(sim, &sim->commits[version].rows, commit->kept_from_us);
        struct rows changed = rows_from(sim, &before, INT64_MIN);
        const bool is_allowed = rows_apply(sim, &changed, intent, &read, ingest_us);
        struct rows kept = rows_from(sim, &changed, commit->kept_from_us);

        fits = is_allowed && rows_equal(sim, stored, &kept, NULL);
        sim->tally.overtaken_changes += fits && version < newest;
        if (fits || version == newest) {
            rows_reset(&commit->rows);
            commit->rows = kept;
        } else {
            rows_reset(&kept);
        }
        rows_reset(&changed);
        rows_reset(&read);
    }
    mem_free(before.items);
}

static void apply_intent(struct process *process, struct commit *commit, const struct rows *stored)
{
    struct sim *sim = process->sim;
    struct intent *intent = &process->intent;

    if (commit->has_batch[intent->batch])
        sim_fail(sim, "batch %" PRId64 " was committed twice", intent->batch);
    commit->has_batch[intent->batch] = true;
    intent->landed_in = sim->version;
    sim->tally.changes[intent->kind]++;
    if (intent->kind == INTENT_TRANSACTION)
        transaction_apply(sim, intent, commit);
    else
        apply_change(process, commit, stored);
}

/* A wrong clock counts from the table's last commit, which any of the clocks may have dated. */
static int64_t retention_cutoff_us(const struct process *process)
{
    const struct sim *sim = process->sim;
    int64_t now_us = process->clock_high_us;

    for (size_t i = 0; process->had_wrong_clock && i < sim->process_count; i++)
        now_us = MAX(now_us, sim->processes[i].clock_high_us + WRONG_CLOCK_LASTS_US);
    return now_us - sim->newest->contract.retention_us;
}

/* A snapshot without the intent's batch id is maintenance, which changes no row that retention
 * keeps. */
static void apply_snapshot(struct process *process, struct commit *commit)
{
    struct sim *sim = process->sim;
    const struct properties *summary = &sim->newest->metadata->snapshot->summary;
    const char *operation = properties_get(summary, "operation");
    const bool has_retention = sim->newest->contract.retention_us != SETTING_NONE;
    const bool is_intended =
        process->intent.kind &&
        properties_get_count(summary, SUMMARY_BATCH_ID) == process->intent.batch;

    sim_trace(process, "version %zu is a snapshot: %s", sim->version, operation);
    if (properties_get(summary, SUMMARY_REWRITTEN))
        sim->last_rewrite = sim->version;
    sim->tally.wrong_clock_commits += process->had_wrong_clock && has_retention;
    if (!is_intended && has_retention && strcmp(operation, "delete") == 0) {
        struct rows all = commit->rows;

        commit->kept_from_us = MAX(commit->kept_from_us, retention_cutoff_us(process));
        commit->rows = rows_from(sim, &all, commit->kept_from_us);
        rows_reset(&all);
    }

    /* A table whose masks were turned on is exact from its next change of rows. */
    if (is_intended && sim->newest->contract.mask_replaced) {
        sim->tally.tables_made_exact += !commit->is_exact && commit->rows.count;
        commit->is_exact = true;
    }

    struct rows all = read_newest_rows(sim, !commit->is_exact);
    struct rows stored = rows_from(sim, &all, commit->kept_from_us);
    varve_error why;

    if (is_intended)
        apply_intent(process, commit, &stored);
    if (rows_equal(sim, &stored, &commit->rows, &why))
        check_row_identities(sim, &stored, &commit->rows);
    else
        sim_fail(sim, "version %zu has %s", sim->version, why.message);
    rows_reset(&stored);
    rows_reset(&all);
}

static void record_commit(struct process *process)
{
    struct sim *sim = process->sim;
    const struct snapshot *snapshot = sim->newest->metadata->snapshot;

    SIM_MUST(sim, MEM_GROW(sim->commits, sim->commit_capacity, sim->version + 2, &err));

    /* A snapshot that has been current before has the rows that it had then. */
    const size_t earlier = history_find(sim, snapshot ? snapshot->id : 0);
    const struct commit *last = &sim->commits[sim->version++];
    const struct commit *source = earlier ? &sim->commits[earlier] : last;
    struct commit *commit = &sim->commits[sim->version];

    if (source != last) {
        sim_trace(process, "version %zu goes back to version %zu", sim->version, earlier);
        if (strcmp(process->operation, "roll back") != 0)
            sim_fail(sim, "version %zu goes back to version %zu", sim->version, earlier);
        sim->last_rollback = sim->version;
        sim->tally.rollbacks++;
    }
    commit->snapshot_id = snapshot ? snapshot->id : 0;
    commit->kept_from_us = last->kept_from_us;
    commit->ingest_high_us = source->ingest_high_us;
    commit->is_exact = source->is_exact && sim->newest->contract.mask_replaced;
    commit->rows = rows_from(sim, &source->rows, commit->kept_from_us);
    memcpy(commit->has_batch, source->has_batch, sizeof commit->has_batch);
    if (snapshot && !earlier)
        apply_snapshot(process, commit);
    sim->tally.commits++;
    sim->tally.holds += properties_get(&sim->newest->metadata->properties, PROPERTY_HOLD) != NULL;
}

void history_observe(struct process *process, const char *location)
{
    struct sim *sim = process->sim;
    const size_t number = (size_t)path_version_number(location);
    struct table_state *state = NULL;

    if (!number || sim->is_dropping || !location_is_under(location, SIM_FOLDER))
        return;
    if (number <= sim->version) {
        sim_trace(process, "version %zu is stale", number);
        sim->tally.stale_versions++;
        return;
    }
    if (number != sim->version + 1)
        sim_fail(sim, "version %zu follows version %zu", number, sim->version);
    SIM_MUST(sim, table_files_load_state(&sim->runtime, sim->store, location, &state, &err));
    if (!state)
        return;
    table_state_release(sim->newest);
    sim->newest = state;
    intern_clear(&sim->live);
    check_files_exist(sim);
    record_commit(process);
}

size_t history_find(const struct sim *sim, int64_t snapshot_id)
{
    size_t version = sim->version;

    while (version && sim->commits[version].snapshot_id != snapshot_id)
        version--;
    return version;
}
