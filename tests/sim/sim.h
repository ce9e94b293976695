/* A seeded simulation: several processes use one table in memory through the real library.
 *
 * Each process has its own lake, cache, clock and randomness, and runs as a fiber that can lose its
 * turn at any store call. There the world also fails calls, loses replies, crashes and stalls the
 * process, and steps clocks. A judge with no faults sees every commit as it lands, and keeps the
 * rows that the table must then hold.
 *
 *   world.c       scheduling, clocks and faults
 *   operations.c  what processes do; add new operations to its table
 *   writes.c      those that change rows
 *   transactions.c  those that make several changes in one commit, and their model
 *   mirror.c      a consumer of the change feed, and its copy
 *   history.c     the model: the commits, and whose they were
 *   rows.c        the model: what each change does to the rows
 *   checkers.c    what must hold
 *   foreign.c     a user's files in the table's folders
 *   parse_once.c  spares parsing the same text again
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
#define SIM_MOST_BATCHES 128
#define SIM_ROLLUP "plant.daily"

/* Upkeep believes a clock that has been ahead for a day. */
#define WRONG_CLOCK_LASTS_US (12 * US_PER_HOUR)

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

struct row {
    struct reading reading;
    int64_t ingest_us; /* 0 in a table without ingest times. */
    int64_t id;        /* ROW_ID_NONE until the table has shown one. */
    bool was_resent;   /* By the last commit. The table may have kept either of the equal copies. */
};

/* All zero is empty. */
struct rows {
    struct row *items;
    size_t count;
    size_t capacity;
};

/* One version of the table. */
struct commit {
    int64_t snapshot_id;  /* 0 while there is none. */
    struct rows rows;     /* After dedup, and sorted. */
    int64_t kept_from_us; /* Retention was free to drop the rows before this, which are left out. */
    int64_t ingest_high_us;
    bool is_exact; /* A reader without dedup must see just these rows. */
    bool has_batch[SIM_MOST_BATCHES];
};

enum intent_kind {
    INTENT_NONE,
    INTENT_APPEND,
    INTENT_DELETE,
    INTENT_UPDATE,
    INTENT_OVERWRITE,
    INTENT_MERGE,
    INTENT_TRANSACTION,
    INTENT_KINDS
};

/* Bounds, both included, on each column of the rows that a change takes. */
struct condition {
    struct reading least;
    struct reading most;
};

/* A change of rows that a process has asked for. It outlives a crash, as an unacknowledged message
 * does, and is retried until it is acknowledged. */
struct intent {
    enum intent_kind kind;
    int64_t batch; /* Its batch id. */
    struct readings rows;
    struct condition condition;
    int64_t value;    /* What an update sets. */
    bool keeps_value; /* A merge leaves that column out. */
    size_t landed_in; /* The last version that it made, or 0. */

    /* Of a transaction. A blind one only appends, and reads nothing. */
    struct intent *steps;
    size_t step_count;
    bool is_blind;
    size_t read_version; /* On its last try, like the next. */
    int64_t ingest_us;   /* Of a step. */
};

struct process {
    struct sim *sim;
    int number;
    enum role role;
    struct fiber *fiber; /* NULL unless it is running. */
    uint64_t asleep_until_turn;
    int64_t clock_offset_us;
    int64_t clock_high_us;        /* Leaves out the year of a wrong clock. */
    int64_t wrong_clock_until_us; /* In true time. Until then its clock is a year ahead. */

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
    int64_t orphan_fence_at_start;
    bool met_failure;
    bool had_wrong_clock;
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
    uint64_t changes[INTENT_KINDS]; /* That landed. */
    uint64_t overtaken_changes;     /* They left a matching row that came meanwhile. */
    uint64_t overtaken_transactions;
    uint64_t resent_rows;
    uint64_t masked_snapshots[2]; /* In versions 2 and 3. */
    uint64_t tables_made_exact;
    uint64_t row_ids;             /* Seen again after a commit. */
    uint64_t wrong_clock_commits; /* To a table with retention. */
    uint64_t foreign_files;
    uint64_t mirror_runs;
    uint64_t mirror_runs_cut_short;
    uint64_t rewrites;
    uint64_t holds;
    uint64_t later_tags;
    uint64_t digest; /* Of every store call. */
};

struct sim_mirror {
    struct readings copy;
    int64_t position; /* Stored with the copy, unless it goes row by row. */
    bool goes_row_by_row;
    uint64_t runs_begun;
    unsigned running;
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
    bool has_reshapes;
    bool awaits_wrong_clock;
    bool switches_masks;
    bool stamp_is_low; /* That of the commit in hand. */
    int64_t devices;

    /* The world. */
    int64_t now_us; /* True time, which only goes forward. */
    int64_t store_offset_us;
    uint64_t turn;
    uint64_t upsets; /* Stalls, clock steps and deletions, which may fail the work of others. */
    bool is_calm;
    bool is_dropping;
    struct process processes[SIM_MOST_PROCESSES];
    size_t process_count;
    int64_t batches;
    uint64_t names; /* Given to tags and columns. */
    struct sim_mirror mirror;

    /* The judge. Its store owns the objects. */
    struct runtime runtime;
    struct store *store;
    struct table_state *newest;
    struct commit *commits; /* By version, from 1. */
    size_t version;
    size_t last_rollback; /* A version, or 0. */
    size_t last_rewrite;  /* The same. */
    size_t commit_capacity;
    struct intern live;  /* What `newest` reaches; empty until it is needed. */
    int64_t next_row_id; /* No lower one may be given out. */
    struct intern foreign;
    int64_t found_through_us; /* Of the foreign files that came before the table; or 0. */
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

/* writes.c. Each sends the process's intent again, if it has one. */

varve_status send_append(struct process *process, varve_error *err);
varve_status send_copies(struct process *process, varve_error *err);
varve_status send_delete(struct process *process, varve_error *err);
varve_status send_update(struct process *process, varve_error *err);
varve_status send_overwrite(struct process *process, varve_error *err);
varve_status send_merge(struct process *process, varve_error *err);
varve_status send_transaction(struct process *process, varve_error *err);

/* Picks a change of the newest batch. */
void intent_pick(struct sim *sim, enum intent_kind kind, bool resends, struct intent *out);
varve_status intent_call(struct process *process, varve_table *table, const struct intent *intent,
                         bool with_batch_id, varve_change_result *result, varve_error *err);

/* Whether it was refused for rows that are past retention, which no retry helps. */
bool intent_is_past_retention(const struct sim *sim, const struct intent *intent, varve_status rc,
                              const varve_error *err);
void intent_reset(struct intent *intent);

/* transactions.c */

void transaction_pick(struct sim *sim, struct intent *intent);
varve_status transaction_call(struct process *process, varve_change_result *result,
                              varve_error *err);

/* Changes the rows that `commit` has from the version before. */
void transaction_apply(struct sim *sim, const struct intent *intent, struct commit *commit);

/* mirror.c */

varve_status mirror_table(struct process *process, varve_error *err);

/* reshapes.c */

varve_status rewrite_table(struct process *process, varve_error *err);
varve_status add_a_tag(struct process *process, varve_error *err);

/* rows.c */

void rows_reset(struct rows *rows);
void rows_add(struct sim *sim, struct rows *rows, struct row row);
void rows_sort(struct rows *rows);
struct rows rows_from(struct sim *sim, const struct rows *rows, int64_t first_us);
struct readings rows_readings(struct sim *sim, const struct rows *rows);

/* If the readings of the two differ, `why` names the first difference. */
bool rows_equal(struct sim *sim, const struct rows *actual, const struct rows *expected,
                varve_error *why);
bool rows_match(const struct rows *rows, const struct condition *condition);

/* Applies an intent that took its rows from `read`. False if `rows` no longer has one of those, so
 * that the change had to be redone. */
bool rows_apply(struct sim *sim, struct rows *rows, const struct intent *intent,
                const struct rows *read, int64_t ingest_us);

/* history.c */

void history_reset(struct sim *sim);

/* The process has just created this object. */
void history_observe(struct process *process, const char *location);

/* The newest version with this current snapshot, or 0. */
size_t history_find(const struct sim *sim, int64_t snapshot_id);

/* checkers.c */

/* An acknowledged change has landed or found no row, and one that was refused has not landed. */
void check_outcome(struct process *process, size_t landed_before, varve_status rc,
                   bool is_duplicate);

/* The newest version's rows, sorted. */
struct rows read_newest_rows(struct sim *sim, bool with_dedup);

/* Rows keep their ids and ingest times, and new ids were never used; `expected` learns them. */
void check_row_identities(struct sim *sim, const struct rows *stored, struct rows *expected);

/* A failure has a cause, and a message. */
void check_failure(struct process *process, const char *operation, const varve_error *err);

/* A view is of a real commit, and fresh enough. Returns its version. */
size_t check_view(struct process *process, const varve_view *view);

/* A scan gives the rows of the model; and any other query what follows from the scan. */
void check_scan(struct sim *sim, size_t version, const struct readings *scanned);
void check_scan_of(struct sim *sim, const struct commit *commit, const char *what,
                   const struct readings *scanned);
void check_query(struct sim *sim, const struct readings_query *query, struct readings *answer,
                 const struct readings *scanned);

/* No file that the newest version reaches is deleted, or missing when it is committed. */
void check_deletion(struct sim *sim, const char *location);
void check_files_exist(struct sim *sim);

/* The store has no data file or manifest that the newest version does not reach. */
void check_no_garbage(struct sim *sim);

/* foreign.c */

void foreign_add_file(struct sim *sim);
bool foreign_has(const struct sim *sim, const char *location);

/* Also true of the table's own if a store's clock that stepped back has made it seem as old. */
bool foreign_may_have(const struct sim *sim, const struct store_object *object);

/* Each is as it was written. After a drop, the folder has nothing else. */
void check_foreign_files(struct sim *sim, bool is_dropped);

/* parse_once.c */

void parse_once_forget(void);

#endif
