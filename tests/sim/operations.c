/* What the processes do. To add an operation, write a function and give it a row in OPERATIONS.
 *
 * Whatever commits without the batch id of an intent must leave the rows as they are. */
#include <inttypes.h>
#include <stdio.h>

#include "base/mem.h"
#include "sim/sim.h"
#include "table/commit/orphan_fence.h"

#define NAME_SIZE 32

/* Some query and then a scan. Closes the view. */
static varve_status read_view(struct sim *sim, varve_view *view, size_t version, varve_error *err)
{
    const struct readings_query *query =
        SIM_PICK_OF(sim, const struct readings_query *, &READINGS_LATEST, &READINGS_LATEST,
                    &READINGS_TOTALS, &READINGS_TOTALS, &READINGS_DEVICE_ONE);
    struct readings scanned = {0};
    struct readings answer = {0};
    varve_status rc;

    TRY_DONE(query->read(view, &answer, err));
    TRY_DONE(READINGS_SCAN.read(view, &scanned, err));
    check_scan(sim, version, &scanned);
    check_query(sim, query, &answer, &scanned);

done:
    sim->tally.reads += rc == VARVE_OK;
    sim->tally.failed_reads += rc != VARVE_OK;
    readings_reset(&answer);
    readings_reset(&scanned);
    varve_view_close(view);
    return rc;
}

static varve_status read_rows(struct process *process, varve_error *err)
{
    varve_view *view;

    TRY(varve_view_open(process->table, NULL, &view, err));
    return read_view(process->sim, view, check_view(process, view), err);
}

/* One that has not expired, or 0. */
static int64_t pick_snapshot(struct sim *sim)
{
    const struct metadata *metadata = sim->newest->metadata;

    if (!metadata->snapshot_count)
        return 0;
    return metadata->snapshots[sim_pick(sim, metadata->snapshot_count)]->id;
}

/* A snapshot may expire between being picked and being used. */
static varve_status unless_expired(const struct sim *sim, int64_t snapshot_id, varve_status rc)
{
    const bool has_expired = !metadata_find_snapshot(sim->newest->metadata, snapshot_id);

    return rc == VARVE_NOT_FOUND && has_expired ? VARVE_OK : rc;
}

/* The tag must keep its snapshot whole, however much is expired meanwhile. */
static varve_status read_a_tag(struct process *process, varve_error *err)
{
    struct sim *sim = process->sim;
    const int64_t snapshot_id = pick_snapshot(sim);
    char tag[NAME_SIZE];
    char version[NAME_SIZE];
    const varve_view_options options = {sizeof options, .version = tag};
    varve_view *view;

    if (!snapshot_id)
        return VARVE_OK;
    snprintf(tag, sizeof tag, "tag%" PRIu64, sim->names++);
    snprintf(version, sizeof version, "%" PRId64, snapshot_id);

    const varve_status rc = varve_table_tag(process->table, tag, version, err);
    if (rc != VARVE_OK)
        return unless_expired(sim, snapshot_id, rc);
    process->asleep_until_turn = sim->turn + 500;
    process_wait(process, 2 * US_PER_MINUTE);
    TRY(varve_view_open(process->table, &options, &view, err));
    TRY(read_view(sim, view, history_find(sim, snapshot_id), err));
    return varve_table_untag(process->table, tag, err);
}

static varve_status roll_back(struct process *process, varve_error *err)
{
    struct sim *sim = process->sim;
    const int64_t snapshot_id = pick_snapshot(sim);
    char version[NAME_SIZE];

    if (!snapshot_id || !sim->has_rollbacks)
        return VARVE_OK;
    snprintf(version, sizeof version, "%" PRId64, snapshot_id);
    return unless_expired(sim, snapshot_id, varve_table_rollback(process->table, version, err));
}

static varve_status add_and_drop_a_column(struct process *process, varve_error *err)
{
    char name[NAME_SIZE];
    const varve_column_change add = {VARVE_COLUMN_ADD, name, "int"};
    const varve_column_change drop = {VARVE_COLUMN_DROP, name};

    snprintf(name, sizeof name, "column%" PRIu64, process->sim->names++);
    TRY(varve_table_change_columns(process->table, &add, 1, err));
    process->asleep_until_turn = process->sim->turn + 200;
    process_wait(process, US_PER_SECOND);
    return varve_table_change_columns(process->table, &drop, 1, err);
}

/* Maintenance that is asked for takes the clock at its word. */
static varve_status maintain(struct process *process, varve_error *err)
{
    if (process->had_wrong_clock)
        return VARVE_OK;
    return varve_table_maintain(process->table, NULL, NULL, err);
}

static varve_status maintain_a_shard(struct process *process, varve_error *err)
{
    const varve_maintain_options options = {
        .struct_size = sizeof options,
        .shard_index = (uint32_t)sim_pick(process->sim, 2),
        .shard_count = 2,
    };

    return varve_table_maintain(process->table, &options, NULL, err);
}

static varve_status erase(struct process *process, varve_error *err)
{
    char *report = NULL;
    const varve_status rc =
        process->had_wrong_clock ? VARVE_OK : varve_table_erase(process->table, NULL, &report, err);

    varve_free(report);
    return rc;
}

/* Nothing in the simulation damages a table, so it must find no problem. */
static varve_status check(struct process *process, varve_error *err)
{
    return varve_table_check(process->table, NULL, NULL, err);
}

/* A commit with no snapshot. */
static varve_status alter(struct process *process, varve_error *err)
{
    const varve_property setting = {"compact-min-files",
                                    SIM_PICK_OF(process->sim, const char *, "2", "3", "4")};

    return varve_table_alter(process->table, &setting, 1, err);
}

/* Not under `merge`, where old copies give way to a merged row, whose stamp the model cannot tell.
 */
static varve_status switch_masks(struct process *process, varve_error *err)
{
    const varve_property setting = {
        "mask-replaced", process->sim->newest->contract.mask_replaced ? "false" : "true"};

    if (!process->sim->switches_masks || process->sim->newest->contract.dedup_rule == DEDUP_MERGE)
        return VARVE_OK;
    return varve_table_alter(process->table, &setting, 1, err);
}

/* Reads of READINGS_TOTALS may then be answered from it. */
static varve_status roll_up(struct process *process, varve_error *err)
{
    static const varve_aggregate columns[] = {
        {NULL, "device"}, {"max", "ts"}, {"count"}, {"sum", "value"}};
    const varve_property settings[] = {{"min-snapshots", "1"},
                                       {"snapshot-retention", "1m"},
                                       {"delete-grace", "0s"},
                                       {"compression-codec", "lz4"}};
    const varve_rollup_options options = {
        .struct_size = sizeof options,
        .source = READINGS_TABLE,
        .bucket_us = US_PER_DAY,
        .columns = columns,
        .column_count = COUNT_OF(columns),
        .settings = settings,
        .setting_count = COUNT_OF(settings),
        .if_not_exists = true,
    };

    if (!process->sim->has_rollup)
        return VARVE_OK;
    TRY(varve_rollup_create(process->lake, SIM_ROLLUP, &options, err));

    /* Its creator may have died while undoing a failed first refresh. */
    const varve_status rc = varve_rollup_refresh(process->lake, SIM_ROLLUP, NULL, NULL, err);
    return rc == VARVE_NOT_FOUND && strstr(err->message, "is being dropped") ? VARVE_OK : rc;
}

/* A rollback cannot go back past it. */
static varve_status upgrade(struct process *process, varve_error *err)
{
    if (process->sim->has_rollbacks || sim_pick(process->sim, 3))
        return VARVE_OK;
    const varve_upgrade_options options = {sizeof options, sim_pick(process->sim, 2)};

    return varve_table_upgrade(process->table, &options, err);
}

/* Once in a seed: a second time would look like proof of the first. */
static varve_status set_wrong_clock(struct process *process, varve_error *err)
{
    struct sim *sim = process->sim;

    if (sim->awaits_wrong_clock) {
        process->wrong_clock_until_us =
            sim->now_us + SIM_PICK_OF(sim, int64_t, 10 * US_PER_MINUTE, WRONG_CLOCK_LASTS_US);
        process->had_wrong_clock = true;
        sim->upsets++;
    }
    sim->awaits_wrong_clock = false;
    return send_append(process, err);
}

/* After a commit by a right clock, no snapshot is left in the future. */
static varve_status read_as_of_now(struct process *process, varve_error *err)
{
    const varve_view_options options = {sizeof options, .has_time = true,
                                        .time_us = process_now_us(process)};
    varve_view *view;

    TRY(varve_view_open(process->table, &options, &view, err));
    return read_view(process->sim, view, check_view(process, view), err);
}

static varve_status leave_a_file(struct process *process, varve_error *err)
{
    foreign_add_file(process->sim);
    return VARVE_OK;
}

static varve_status drop(struct process *process, varve_error *err)
{
    const varve_status rc = varve_rollup_drop(process->lake, SIM_ROLLUP, err);

    if (rc != VARVE_OK && rc != VARVE_NOT_FOUND)
        return rc;
    process->sim->is_dropping = true;
    return varve_table_drop(process->lake, READINGS_TABLE, err);
}

static varve_status restart(struct process *process, varve_error *err)
{
    process_stop(process);
    return VARVE_OK;
}

static const struct sim_operation {
    const char *name;
    varve_status (*run)(struct process *process, varve_error *err);
    unsigned weights[ROLE_KINDS]; /* For a writer, a reader and a maintainer. */
} OPERATIONS[] = {
    {"append", send_append, {14, 0, 0}},
    {"resend", send_copies, {3, 0, 0}},
    {"delete", send_delete, {2, 0, 0}},
    {"update", send_update, {3, 0, 0}},
    {"merge", send_merge, {3, 0, 0}},
    {"overwrite", send_overwrite, {2, 0, 0}},
    {"transaction", send_transaction, {5, 0, 0}},
    {"set the clock a year ahead", set_wrong_clock, {2, 0, 0}},
    {"leave a file", leave_a_file, {0, 1, 0}},
    {"drop", drop, {0, 0, 0}},
    {"read as of now", read_as_of_now, {0, 0, 0}},
    {"read", read_rows, {3, 12, 1}},
    {"mirror", mirror_table, {2, 6, 1}},
    {"maintain", maintain, {1, 0, 8}},
    {"maintain a shard", maintain_a_shard, {0, 0, 2}},
    {"erase", erase, {0, 0, 1}},
    {"check", check, {0, 1, 0}},
    {"alter", alter, {0, 0, 1}},
    {"switch masks", switch_masks, {0, 1, 1}},
    {"read a tag", read_a_tag, {0, 2, 1}},
    {"roll back", roll_back, {1, 0, 4}},
    {"add and drop a column", add_and_drop_a_column, {0, 0, 1}},
    {"rewrite", rewrite_table, {0, 0, 3}},
    {"add a tag", add_a_tag, {1, 0, 0}},
    {"roll up", roll_up, {0, 0, 5}},
    {"upgrade", upgrade, {0, 0, 1}},
    {"restart", restart, {1, 4, 1}},
};

static void run_operation(struct process *process, const struct sim_operation *operation)
{
    struct sim *sim = process->sim;
    varve_status rc = VARVE_OK;
    varve_error err = {0};

    sim_trace(process, "%s", operation->name);
    process->operation = operation->name;
    process->version_at_start = sim->version;
    process->upsets_at_start = sim->upsets;
    process->orphan_fence_at_start = orphan_fence_of(sim->newest);
    process->met_failure = false;
    process->had_wrong_clock = sim->now_us < process->wrong_clock_until_us;
    process_start(process);
    if (!process->table)
        rc = varve_table_open(process->lake, READINGS_TABLE, &process->table, &err);
    if (rc == VARVE_OK)
        rc = operation->run(process, &err);

    if (process->crashed)
        process_stop(process);
    else if (rc != VARVE_OK && rc != err.code)
        sim_fail(sim, "%s returned \"%s\" with the error \"%s\": %s", operation->name,
                 varve_status_name(rc), varve_status_name(err.code), err.message);
    else if (rc != VARVE_OK)
        check_failure(process, operation->name, &err);
}

void operate_at_random(struct process *process)
{
    const struct sim_operation *operation = OPERATIONS;
    size_t total = 0;

    for (size_t i = 0; i < COUNT_OF(OPERATIONS); i++)
        total += OPERATIONS[i].weights[process->role];
    for (size_t left = sim_pick(process->sim, total); left >= operation->weights[process->role];
         operation++)
        left -= operation->weights[process->role];
    run_operation(process, operation);
}

void operate(struct process *process, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(OPERATIONS); i++) {
        if (strcmp(OPERATIONS[i].name, name) == 0) {
            run_operation(process, &OPERATIONS[i]);
            return;
        }
    }
    sim_fail(process->sim, "there is no operation \"%s\"", name);
}
