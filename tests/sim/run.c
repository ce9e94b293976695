/* One seed: it picks a table, processes and a fault mix; a storm follows, and then a calm. */
#include "base/mem.h"
#include "sim/sim.h"

#define STORM_OPERATIONS 12 /* For each process. */

_Static_assert(SIM_MOST_PROCESSES *(STORM_OPERATIONS + 2) < SIM_MOST_BATCHES, "each makes a batch");

static void pick_world(struct sim *sim)
{
    for (size_t i = 0; i < FAULT_KINDS; i++)
        sim->fault_rates[i] = SIM_PICK_OF(sim, unsigned, 0, 3, 12, 40);
    sim->switch_percent = SIM_PICK_OF(sim, unsigned, 1, 5, 30);
    sim->is_remote = sim_pick(sim, 2);
    sim->has_rollup = sim_pick(sim, 4) == 0;
    sim->has_rollbacks = sim_pick(sim, 4) == 0;
    sim->has_reshapes = !sim->has_rollbacks && sim_pick(sim, 3) == 0;
    sim->awaits_wrong_clock = sim_pick(sim, 3) == 0;
    sim->switches_masks = sim_pick(sim, 3) == 0;
    sim->devices = SIM_PICK_OF(sim, int64_t, 2, 4, 12);
    sim->process_count = 4 + sim_pick(sim, SIM_MOST_PROCESSES - 3);
    for (size_t i = 0; i < sim->process_count; i++) {
        static const enum role roles[SIM_MOST_PROCESSES] = {
            ROLE_WRITER, ROLE_WRITER,     ROLE_MAINTAINER, ROLE_READER,
            ROLE_WRITER, ROLE_MAINTAINER, ROLE_READER};

        sim->processes[i] =
            (struct process){.sim = sim, .number = (int)i, .role = roles[i], .operation = ""};
    }
}

/* Each setting, and the values that a seed picks from. */
static const struct {
    const char *name;
    const char *values[4];
} CHOICES[] = {
    {"dedup", {"last", "first", "merge", "none"}},
    {"ingest-time", {"true", "true", "false", "false"}},
    {"iceberg-version", {NULL, NULL, "3", "3"}},
    {"mask-replaced", {NULL, NULL, NULL, "false"}},
    {"buckets", {NULL, NULL, NULL, "2"}},
    {"retention", {NULL, NULL, "1d", "10d"}},
    {"auto-maintain", {"true", "true", "true", "false"}},
    {"compact-min-files", {"2", "2", "3", "8"}},
    {"compression-codec", {"uncompressed", "uncompressed", "lz4", "snappy"}},
    {"snapshot-retention", {"0s", "1m", "1m", "1h"}},
    {"min-snapshots", {"1", "1", "2", "3"}},
    {"max-snapshots", {"3", "3", "6", "100"}},
    {"head-format", {"arrow", "arrow", "json", "none"}},
    {"delete-grace", {"0s", "0s", "1m", "10m"}},
    {"orphan-age", {"1h", "1h", "1h", "3d"}},
    {"write.metadata.previous-versions-max", {"1", "2", "5", NULL}},
};

static void create_table(struct process *process)
{
    varve_property settings[COUNT_OF(CHOICES)];
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(CHOICES); i++) {
        const char *value = CHOICES[i].values[sim_pick(process->sim, COUNT_OF(CHOICES[i].values))];

        if (!value)
            continue;
        sim_trace(process, "%s = %s", CHOICES[i].name, value);
        settings[count++] = (varve_property){CHOICES[i].name, value};
    }
    sim_trace(process, "the store is %s", process->sim->is_remote ? "a bucket" : "a disk");
    for (size_t left = sim_pick(process->sim, 4); left; left--)
        foreign_add_file(process->sim);
    process_start(process);
    SIM_MUST(process->sim, readings_create(process->lake, settings, count, &process->table, &err));
}

static void storm(void *context)
{
    struct process *process = context;
    struct sim *sim = process->sim;

    for (int i = 0; i < STORM_OPERATIONS && !sim_has_failed(sim); i++) {
        operate_at_random(process);
        process_wait(process, SIM_PICK_OF(sim, int64_t, 0, 0, US_PER_SECOND, 5 * US_PER_MINUTE));
    }
}

/* With no faults and one process at a time, no operation has a reason to fail. */
static void operate_alone(struct process *process, const char *name)
{
    operate(process, name);
    if (process->intent.kind)
        sim_fail(process->sim, "p%d cannot commit even when all is calm", process->number);
}

static void calm(struct sim *sim)
{
    sim->is_calm = true;
    for (size_t i = 0; i < sim->process_count; i++) {
        sim->processes[i].wrong_clock_until_us = 0;
        operate_alone(&sim->processes[i], "append");
    }
    if (!sim->fault_rates[FAULT_CLOCK_STEP])
        operate_alone(&sim->processes[sim->process_count - 1], "read as of now");
    operate_alone(&sim->processes[0], "maintain");

    /* Each handle has gone through the storm, and must catch up. */
    sim->now_us += US_PER_HOUR;
    for (size_t i = 0; i < sim->process_count; i++) {
        sim->processes[i].version_seen = sim->version;
        operate_alone(&sim->processes[i], "read");
    }
    operate_alone(&sim->processes[1], "mirror");
    operate_alone(&sim->processes[1], "check");
}

/* Once every clock has passed every grace period, maintenance leaves nothing over. */
static void settle(struct sim *sim)
{
    struct process *process = &sim->processes[2];

    for (int round = 0; round < 3; round++) {
        sim->now_us += 365 * US_PER_DAY;
        operate_alone(process, "maintain");
    }
    operate_alone(process, "read");
    check_no_garbage(sim);
    check_foreign_files(sim, false);
    operate_alone(process, "drop");
    check_foreign_files(sim, true);
}

bool sim_run(uint64_t seed, bool traces, struct sim_tally *tally, varve_error *violation)
{
    struct sim sim = {.random = seed, .traces = traces, .tally = *tally, .is_calm = true};

    world_open(&sim);
    pick_world(&sim);
    create_table(&sim.processes[0]);
    sim.is_calm = false;
    world_run(&sim, storm);
    if (!sim_has_failed(&sim))
        calm(&sim);
    if (!sim_has_failed(&sim))
        settle(&sim);
    world_close(&sim);
    *tally = sim.tally;
    *violation = sim.violation;
    return !sim_has_failed(&sim);
}
