/* The model. The store tells in which order commits landed and whose they were; which rows each
 * must hold follows from what that process had asked for, never from the table's data files. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/mem.h"
#include "iceberg/path_table.h"
#include "sim/sim.h"
#include "store/location.h"
#include "support/table_files.h"

void history_reset(struct sim *sim)
{
    for (size_t i = 0; i < sim->commit_capacity; i++)
        mem_free(sim->commits[i].copies);
    mem_free(sim->commits);
    table_state_release(sim->newest);
    intern_reset(&sim->live);
}

static void add_copy(struct sim *sim, struct commit *commit, struct copy copy)
{
    SIM_MUST(sim, MEM_GROW(commit->copies, commit->copy_capacity, commit->copy_count + 1, &err));
    copy.order = commit->copy_count;
    commit->copies[commit->copy_count++] = copy;
}

/* Appends that overlap in time may be stamped in either order, so the model takes the stamp from
 * the manifest. It must be above those of all commits from before the append began,
 * unless they may have been rolled back. */
static int64_t find_ingest_time(struct process *process, const struct table_state *state)
{
    struct sim *sim = process->sim;
    const struct file_set *files = NULL;
    int64_t ingest_us = INT64_MIN;

    SIM_MUST(sim, table_state_files(state, &files, &err));
    for (size_t i = 0; files && i < files->count; i++) {
        const struct field *field = &state->schema->fields[state->columns.ingest];

        if (files->entries[i]->snapshot_id == state->metadata->snapshot->id)
            ingest_us = data_file_bounds(&files->entries[i]->file, field).lower.integer;
    }
    if (sim->last_rollback <= process->version_at_start &&
        ingest_us <= sim->commits[process->version_at_start].ingest_high_us)
        sim_fail(sim, "version %zu is stamped no later than an earlier write", sim->version);
    return ingest_us;
}

void history_add_rows(struct process *process, const struct table_state *state,
                      struct commit *commit)
{
    const struct readings *rows = &process->intent.rows;
    int64_t ingest_us = 0;

    for (size_t i = 0; i < commit->copy_count; i++) {
        if (commit->copies[i].row.batch == rows->rows[0].batch)
            sim_fail(process->sim, "batch %" PRId64 " was committed twice", rows->rows[0].batch);
    }
    if (state->columns.ingest != COLUMN_NONE)
        ingest_us = find_ingest_time(process, state);
    commit->ingest_high_us = MAX(commit->ingest_high_us, ingest_us);
    for (size_t i = 0; i < rows->count; i++)
        add_copy(process->sim, commit, (struct copy){rows->rows[i], ingest_us});
}

void history_correct_row(struct process *process, const struct table_state *state,
                         struct commit *commit)
{
    const struct reading *wanted = &process->intent.rows.rows[0];
    size_t kept = 0;

    for (size_t i = 0; i < commit->copy_count; i++) {
        struct copy copy = commit->copies[i];
        const bool matches =
            copy.row.device == wanted->device && copy.row.time_us == wanted->time_us;

        if (matches)
            copy.row.value = wanted->value;
        copy.order = kept;
        if (!matches || wanted->value != READINGS_NULL)
            commit->copies[kept++] = copy;
    }
    commit->copy_count = kept;
}

/* Any other commit of the process is maintenance, which changes no row that retention keeps. */
static void apply_snapshot(struct process *process, struct commit *commit)
{
    struct sim *sim = process->sim;
    struct intent *intent = &process->intent;
    const int64_t retention_us = sim->newest->contract.retention_us;
    const char *operation = properties_get(&sim->newest->metadata->snapshot->summary, "operation");

    sim_trace(process, "version %zu is a snapshot: %s", sim->version, operation);
    if (process->is_changing_rows) {
        process->is_changing_rows = false;
        intent->apply(process, sim->newest, commit);
        intent->landed_in = sim->version;
    } else if (strcmp(operation, "delete") == 0 && retention_us != SETTING_NONE) {
        commit->kept_from_us = MAX(commit->kept_from_us, process->clock_high_us - retention_us);
    }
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
    for (size_t i = 0; i < source->copy_count; i++)
        add_copy(sim, commit, source->copies[i]);
    if (snapshot && !earlier)
        apply_snapshot(process, commit);
    sim->tally.commits++;
}

void history_observe(struct process *process, const char *location)
{
    struct sim *sim = process->sim;
    const size_t number = (size_t)path_version_number(location);
    struct table_state *state = NULL;

    if (!number || !location_is_under(location, SIM_FOLDER))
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

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_keys(const struct copy *a, const struct copy *b)
{
    const int order = compare_numbers(a->row.device, b->row.device);

    return order ? order : compare_numbers(a->row.time_us, b->row.time_us);
}

static int compare_write_order(const void *left, const void *right, void *rule)
{
    const struct copy *a = left;
    const struct copy *b = right;
    int order = compare_keys(a, b);

    if (order == 0 && *(const enum dedup_rule *)rule != DEDUP_MERGE)
        order = compare_numbers(a->ingest_us, b->ingest_us);
    return order ? order : compare_numbers((int64_t)a->order, (int64_t)b->order);
}

static void meet_later_copy(enum dedup_rule rule, struct reading *row, struct reading later)
{
    if (rule == DEDUP_MERGE && later.value == READINGS_NULL)
        later.value = row->value;
    if (rule != DEDUP_FIRST)
        *row = later;
}

struct readings history_rows(struct sim *sim, size_t version)
{
    const struct commit *commit = &sim->commits[version];
    enum dedup_rule rule = sim->newest->contract.dedup_rule;
    struct commit sorted = {0};
    struct readings rows = {0};

    for (size_t i = 0; i < commit->copy_count; i++) {
        if (commit->copies[i].row.time_us >= commit->kept_from_us)
            add_copy(sim, &sorted, commit->copies[i]);
    }
    if (sorted.copy_count)
        qsort_r(sorted.copies, sorted.copy_count, sizeof(struct copy), compare_write_order, &rule);
    for (size_t i = 0; i < sorted.copy_count; i++) {
        const struct copy *copy = &sorted.copies[i];

        if (i && rule != DEDUP_NONE && compare_keys(copy - 1, copy) == 0)
            meet_later_copy(rule, &rows.rows[rows.count - 1], copy->row);
        else
            SIM_MUST(sim, readings_add(&rows, copy->row, &err));
    }
    mem_free(sorted.copies);
    readings_sort(&rows);
    return rows;
}
