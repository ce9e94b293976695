/* Scheduling, clocks and faults. Nothing here depends on anything but the seed. */
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "api/table.h"
#include "base/hash.h"
#include "sim/fiber.h"
#include "sim/sim.h"
#include "store/intercept.h"
#include "store/location.h"
#include "support/unit.h"

/* 2001. Maintenance trusts no clock that is ahead of the real one. */
#define START_US (INT64_C(1000000000) * US_PER_SECOND)
#define MOST_TURNS 1000000

/* A commit's few calls are where a fault matters most. */
#define COMMIT_FAULT_FACTOR 12

static const char *const CALL_NAMES[] = {"get",   "list", "stat",    "read",   "put",
                                         "write", "sync", "replace", "create", "delete"};

/* The linker sends the library's calls of these two functions here. */
static const struct sim *running;

bool __wrap_store_is_remote(const char *location);
int64_t __wrap_monotonic_us(void);

bool __wrap_store_is_remote(const char *location)
{
    return running->is_remote;
}

int64_t __wrap_monotonic_us(void)
{
    return running->now_us - START_US;
}

size_t sim_pick(struct sim *sim, size_t limit)
{
    return random_next(&sim->random) % limit;
}

void sim_trace(const struct process *process, const char *format, ...)
{
    va_list args;

    if (!process->sim->traces || sim_has_failed(process->sim))
        return;
    printf("%14.3f  p%d  ", (double)(process->sim->now_us - START_US) / 1e6, process->number);
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
}

void sim_fail(struct sim *sim, const char *format, ...)
{
    va_list args;

    if (sim_has_failed(sim))
        return;
    sim->violation.code = VARVE_CORRUPT;
    va_start(args, format);
    vsnprintf(sim->violation.message, sizeof sim->violation.message, format, args);
    va_end(args);
}

/* Time and turns. */

int64_t process_now_us(struct process *process)
{
    const int64_t now_us = process->sim->now_us + process->clock_offset_us;

    process->clock_high_us = MAX(process->clock_high_us, now_us);
    return now_us + (process->sim->now_us < process->wrong_clock_until_us ? 365 * US_PER_DAY : 0);
}

void process_wait(struct process *process, int64_t duration_us)
{
    process->sim->now_us += duration_us;
    if (process->fiber)
        fiber_pause(process->fiber);
}

static int64_t host_now_us(void *process)
{
    return process_now_us(process);
}

static void host_sleep_us(void *process, int64_t duration_us)
{
    process_wait(process, duration_us);
}

static uint64_t host_random(void *process)
{
    return random_next(&((struct process *)process)->sim->random);
}

static int64_t store_now_us(void *context)
{
    const struct sim *sim = context;

    return sim->now_us + sim->store_offset_us;
}

/* One that is awake if there is any, else the first to wake; NULL when all have ended. */
static struct process *next_to_run(struct sim *sim)
{
    const size_t first = sim_pick(sim, sim->process_count);
    struct process *next = NULL;

    for (size_t i = 0; i < sim->process_count; i++) {
        struct process *process = &sim->processes[(first + i) % sim->process_count];

        if (process->fiber && process->asleep_until_turn <= sim->turn)
            return process;
        if (process->fiber && (!next || process->asleep_until_turn < next->asleep_until_turn))
            next = process;
    }
    return next;
}

void world_run(struct sim *sim, void (*body)(void *process))
{
    for (size_t i = 0; i < sim->process_count; i++)
        sim->processes[i].fiber = fiber_new(body, &sim->processes[i]);
    for (struct process *process; (process = next_to_run(sim));) {
        if (!fiber_resume(process->fiber)) {
            fiber_free(process->fiber);
            process->fiber = NULL;
        }
    }
}

/* Faults. */

static bool strikes(struct sim *sim, enum fault fault, enum store_call call)
{
    const unsigned factor = call == STORE_CREATE ? COMMIT_FAULT_FACTOR : 1;

    if (sim->is_calm || sim_pick(sim, 10000) >= sim->fault_rates[fault] * factor)
        return false;
    sim->tally.faults[fault]++;
    return true;
}

/* Some are longer than any grace period or pruning age. */
static int64_t pick_long_duration(struct sim *sim)
{
    return SIM_PICK_OF(sim, int64_t, 2 * US_PER_SECOND, 90 * US_PER_SECOND, 20 * US_PER_MINUTE,
                       3 * US_PER_HOUR, 30 * US_PER_HOUR, 8 * US_PER_DAY);
}

static void stall(struct process *process)
{
    struct sim *sim = process->sim;
    const int64_t duration_us = pick_long_duration(sim);

    sim_trace(process, "STALLS for %.0f s", (double)duration_us / 1e6);
    sim->upsets++;
    process->asleep_until_turn = sim->turn + SIM_PICK_OF(sim, uint64_t, 50, 400, 1500, 4000);
    process_wait(process, duration_us);
}

/* The process's clock, the store's, or all of them, as on a single machine. */
static void step_clock(struct process *process)
{
    struct sim *sim = process->sim;
    const int64_t duration_us = pick_long_duration(sim);
    const int64_t step_us = sim_pick(sim, 2) ? duration_us : -duration_us;
    const char *whose = SIM_PICK_OF(sim, const char *, "own", "own", "store", "every");

    sim_trace(process, "%s CLOCK STEPS by %.0f s", whose, (double)step_us / 1e6);
    sim->upsets++;
    if (strcmp(whose, "own") != 0)
        sim->store_offset_us += step_us;
    for (size_t i = 0; i < sim->process_count; i++) {
        if (strcmp(whose, "every") == 0 ||
            (strcmp(whose, "own") == 0 && &sim->processes[i] == process)) {
            sim->processes[i].clock_offset_us += step_us;
            sim->processes[i].wrong_clock_until_us = 0;
        }
    }
}

/* What may happen on the way to the store, and again on the way back. */
static void travel(struct process *process, enum store_call call)
{
    struct sim *sim = process->sim;

    if (++sim->turn == MOST_TURNS)
        sim_fail(sim, "the processes do not come to an end");
    sim->now_us += (int64_t)sim_pick(sim, 500);
    if (strikes(sim, FAULT_CLOCK_STEP, call))
        step_clock(process);
    if (strikes(sim, FAULT_STALL, call))
        stall(process);
    else if (sim_pick(sim, 100) < sim->switch_percent)
        process_wait(process, 0);
    if (strikes(sim, FAULT_CRASH, call)) {
        sim_trace(process, "CRASHES");
        process->crashed = true;
    }
}

static varve_status fail_call(struct process *process, const char *how, const char *location,
                              varve_error *err)
{
    if (!process->crashed)
        sim_trace(process, "%s: %s", how, location_name(location));
    process->met_failure = true;
    return error_set(err, VARVE_IO, "%s: %s", location, how);
}

/* A process that has crashed reaches the store no more, and what it returns counts for nothing. */
static varve_status before_call(void *context, enum store_call call, const char *location,
                                varve_error *err)
{
    struct process *process = context;
    struct sim *sim = process->sim;

    if (!process->crashed)
        travel(process, call);
    if (process->crashed || sim_has_failed(sim))
        return fail_call(process, "CRASHED", location, err);
    if (strikes(sim, FAULT_FAILURE, call))
        process->failures_left = SIM_PICK_OF(sim, unsigned, 1, 1, 2, 8);
    if (process->failures_left && !sim->is_calm) {
        process->failures_left--;
        return fail_call(process, "THE CALL FAILS", location, err);
    }
    sim->tally.rollup_reads += call == STORE_READ && strcmp(process->operation, "read") == 0 &&
                               !location_is_under(location, SIM_FOLDER);
    sim->tally.digest = sim->tally.digest * 31 + hash_bytes(slice_of_text(location)) + call;
    sim_trace(process, "  %s %s", CALL_NAMES[call], location_name(location));
    return VARVE_OK;
}

static varve_status after_call(void *context, enum store_call call, const char *location,
                               varve_error *err)
{
    struct process *process = context;
    struct sim *sim = process->sim;

    if (call == STORE_CREATE)
        history_observe(process, location);
    if (call == STORE_DELETE) {
        sim->upsets++;
        sim->tally.deletes++;
        check_deletion(sim, location);
    }
    travel(process, call);
    if (!process->crashed && !strikes(sim, FAULT_LOST_REPLY, call))
        return VARVE_OK;

    /* A client that sends a create again meets its own object. */
    process->failures_left = SIM_PICK_OF(sim, unsigned, 0, 0, 1, 8);
    if (call == STORE_CREATE && sim_pick(sim, 3) == 0) {
        status_ignore(fail_call(process, "THE CREATE IS SENT TWICE", location, NULL));
        return error_set(err, VARVE_EXISTS, "%s exists already", location);
    }
    return fail_call(process, "THE REPLY IS LOST", location, err);
}

/* Processes. */

void process_start(struct process *process)
{
    struct sim *sim = process->sim;

    if (process->lake)
        return;
    process->sees_all_commits = sim_pick(sim, 2);

    const varve_property settings[] = {
        {"threads", "1"},
        {"cache-bytes", SIM_PICK_OF(sim, const char *, "0", "16KiB", "8MiB", "8MiB")},
        {"version-check-interval", process->sees_all_commits ? "0s" : "10m"},
    };
    const varve_lake_options options = {sizeof options, settings, COUNT_OF(settings)};

    assert_ok(varve_lake_open(SIM_LAKE, &options, &process->lake, &err));
    process->lake->runtime.host = (struct host){host_now_us, host_sleep_us, host_random, process};
    store_share_memory(process->lake->store, sim->store);
    store_intercept(process->lake->store,
                    (struct store_interceptor){before_call, after_call, process});
}

void process_stop(struct process *process)
{
    varve_table_close(process->table);
    varve_lake_close(process->lake);
    process->table = NULL;
    process->lake = NULL;
    process->crashed = false;
}

void world_open(struct sim *sim)
{
    running = sim;
    sim->now_us = START_US;
    sim->runtime = runtime_default();
    sim->runtime.host.now_us = store_now_us;
    sim->runtime.host.context = sim;
    assert_ok(cache_new((size_t)16 << 20, &sim->runtime.cache, &err));
    assert_ok(store_new(&sim->runtime, NULL, 0, &sim->store, &err));
}

void world_close(struct sim *sim)
{
    for (size_t i = 0; i < sim->process_count; i++) {
        process_stop(&sim->processes[i]);
        intent_reset(&sim->processes[i].intent);
    }
    readings_reset(&sim->mirror.copy);
    history_reset(sim);
    intern_reset(&sim->foreign);
    parse_once_forget();
    store_free(sim->store);
    cache_free(sim->runtime.cache);
    running = NULL;
}
