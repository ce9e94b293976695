/* A seeded simulation: several processes use one table in memory through the real library.
 *
 * Each process has its own lake, cache, clock and randomness, and runs as a fiber that can lose its
 * turn at any store call. There the world also fails calls, loses replies, crashes and stalls the
 * process, and steps clocks. A judge with no faults sees every commit as it lands, and keeps the
 * rows that the table must then hold.
 *
 *   world.c       scheduling, clocks and faults
 *   operations.c  what processes do; add new operations to its table
 *   history.c     the model: the commits and their rows
 *   checkers.c    what must hold
 *   run.c         one seed from beginning to end */
#ifndef SIM_SIM_H
#define SIM_SIM_H

#include "base/intern.h"
#include "base/time_text.h"
#include "support/readings.h"
#include "table/state.h"

#define SIM_LAKE "memory://lake"
#define SIM_FOLDER SIM_LAKE READINGS_FOLDER
#define SIM_MOST_PROCESSES 7

enum fault {
    FAULT_FAILURE,
    FAULT_LOST_REPLY,
    FAULT_CRASH,
    FAULT_STALL,
    FAULT_CLOCK_STEP,
    FAULT_KINDS
};

enum role {
    ROLE_WRITER,
    ROLE_READER,
    ROLE_MAINTAINER,
    ROLE_KINDS
};

/* A row as the table stores it, before dedup. */
struct copy {
    struct reading row;
    int64_t ingest_us;
    size_t order; /* Of writing. */
};

/* One version of the table. */
struct commit {
    int64_t snapshot_id; /* 0 while there is none. */
    struct copy *copies;
    size_t copy_count;
    size_t copy_capacity;
    int64_t kept_from_us; /* Retention was free to drop the rows before this. */
    int64_t ingest_high_us;
};

struct process;

/* A change of rows that a process has asked for. It outlives a crash, as an unacknowledged message
 * does, and is retried until it is acknowledged. */
struct intent {
    /* Does to the model what the commit must have done to the table. NULL: there is no intent. */
    void (*apply)(struct process *process, const struct table_state *state, struct commit *commit);
    struct readings rows;
    size_t landed_in; /* The last version that it made, or 0. */
};

struct process {
    struct sim *sim;
    int number;
    enum role role;
    struct fiber *fiber; /* NULL unless it is running. */
    uint64_t asleep_until_turn;
    int64_t clock_offset_us;
    int64_t clock_high_us;

    varve_lake *lake; /* NULL before the first operation, and after a crash. */
    varve_table *table;
    bool sees_all_commits; /* Its version-check-interval is zero. */
    size_t version_seen;   /* It must never again see an older one. */
    bool crashed;
    unsigned failures_left; /* Of an outage. */
    struct intent intent;

    /* The operation under way. */
    const char *operation;
    size_t version_at_start;
    uint64_t upsets_at_start;
    bool met_failure;
    bool is_changing_rows; /* The next snapshot that it commits is that of its intent. */
};

/* What happened, so that a test can tell that the seeds reach what they are meant to. */
struct sim_tally {
    uint64_t faults[FAULT_KINDS];
    uint64_t commits;
    uint64_t rollbacks;
    uint64_t stale_versions; /* Created under a number that had been pruned. */
    uint64_t acknowledged;
    uint64_t unknown_outcomes;
    uint64_t duplicates;
    uint64_t reads;
    uint64_t failed_reads;
    uint64_t rollup_reads; /* Store calls of reads that went to the rollup. */
    uint64_t deletes;
    uint64_t digest; /* Of every store call. */
};

struct sim {
    uint64_t random;
    bool traces;
    struct sim_tally tally;
    varve_error violation; /* The first. */

    /* Picked by the seed. */
    unsigned fault_rates[FAULT_KINDS]; /* In 10,000 store calls. */
    unsigned switch_percent;
    bool is_remote; /* The library follows its protocol for buckets. */
    bool has_rollup;
    bool has_rollbacks;
    int64_t devices;

    /* The world. */
    int64_t now_us; /* True time, which only goes forward. */
    int64_t store_offset_us;
    uint64_t turn;
    uint64_t upsets; /* Stalls, clock steps and deletions, which may fail the work of others. */
    bool is_calm;
    struct process processes[SIM_MOST_PROCESSES];
    size_t process_count;
    int64_t batches;
    uint64_t names; /* Given to tags and columns. */

    /* The judge. Its store owns the objects. */
    struct runtime runtime;
    struct store *store;
    struct table_state *newest;
    struct commit *commits; /* By version, from 1. */
    size_t version;
    size_t last_rollback; /* A version, or 0. */
    size_t commit_capacity;
    struct intern live; /* What `newest` reaches; empty until it is needed. */
};

/* run.c. Returns false after a violation, which `violation` then describes. */
bool sim_run(uint64_t seed, bool traces, struct sim_tally *tally, varve_error *violation);

/* world.c */

void world_open(struct sim *sim);
void world_close(struct sim *sim);

/* Runs `body` as each process, interleaved, until all have returned. */
void world_run(struct sim *sim, void (*body)(void *process));

/* Gives the process a lake if it has none; and ends it, as an exit or a crash does. */
void process_start(struct process *process);
void process_stop(struct process *process);
int64_t process_now_us(struct process *process);

/* Lets the others run while the process is idle. */
void process_wait(struct process *process, int64_t duration_us);

size_t sim_pick(struct sim *sim, size_t limit);
#define SIM_PICK_OF(sim, type, ...) \
    ((type[]){__VA_ARGS__})[sim_pick(sim, sizeof((type[]){__VA_ARGS__}) / sizeof(type))]

void sim_trace(const struct process *process, const char *format, ...) PRINTF_LIKE(2, 3);

/* Records a violation, which ends the run. */
void sim_fail(struct sim *sim, const char *format, ...) PRINTF_LIKE(2, 3);

/* For calls of the judge, whose failure is a violation. The call passes `&err`. */
#define SIM_MUST(sim, call)                                   \
    do {                                                      \
        varve_error err;                                      \
        if ((call) != VARVE_OK)                               \
            sim_fail(sim, "%s: %s", __func__, (err).message); \
    } while (0)

static inline bool sim_has_failed(const struct sim *sim)
{
    return sim->violation.code != VARVE_OK;
}

/* operations.c */

/* Runs one operation that suits the process's role, or the one of that name. */
void operate_at_random(struct process *process);
void operate(struct process *process, const char *name);

/* history.c */

void history_reset(struct sim *sim);

/* The process has just created this object. */
void history_observe(struct process *process, const char *location);

/* The `apply` of a correction: the intent's one row gets its value, or without one is deleted. */
void history_correct_row(struct process *process, const struct table_state *state,
                         struct commit *commit);

/* The `apply` of an append. */
void history_add_rows(struct process *process, const struct table_state *state,
                      struct commit *commit);

/* The newest version with this current snapshot, or 0. */
size_t history_find(const struct sim *sim, int64_t snapshot_id);

/* What a read of that version gives from `kept_from_us` on, sorted. */
struct readings history_rows(struct sim *sim, size_t version);

/* checkers.c */

/* An acknowledged change has landed, and one that was refused has not. */
void check_outcome(struct process *process, size_t landed_before, varve_status rc,
                   bool is_duplicate);

/* A failure has a cause, and a message. */
void check_failure(struct process *process, const char *operation, const varve_error *err);

/* A view is of a real commit, and fresh enough. Returns its version. */
size_t check_view(struct process *process, const varve_view *view);

/* A scan gives the rows of the model; and any other query what follows from the scan. */
void check_scan(struct sim *sim, size_t version, const struct readings *scanned);
void check_query(struct sim *sim, const struct readings_query *query, struct readings *answer,
                 const struct readings *scanned);

/* No file that the newest version reaches is deleted, or missing when it is committed. */
void check_deletion(struct sim *sim, const char *location);
void check_files_exist(struct sim *sim);

/* The store has no data file or manifest that the newest version does not reach. */
void check_no_garbage(struct sim *sim);

#endif
