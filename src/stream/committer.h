/* Commits one batch, and applies the policy, on a thread of its own while the next batch is read.
 * There is never a third batch: a slow store makes the reader wait. */
#ifndef STREAM_COMMITTER_H
#define STREAM_COMMITTER_H

#include <stdatomic.h>

#include "base/pool.h"
#include "stream/events.h"
#include "stream/retention.h"

/* What one run of a binding has done. */
struct totals {
    uint64_t messages;
    uint64_t rows;
    uint64_t dead_letters;
    uint64_t missed;
    uint64_t rows_deleted;
    uint64_t commits;
    bool dropped_table;
};

/* The owner sets the first part. From committer_start until committer_wait, all of that, and the
 * target's registry, are the committer's to change. */
struct committer {
    struct target *target;
    const struct review *review;
    const struct events *events;
    struct totals *totals;
    struct pool *pool;

    struct pool_job job;
    bool is_started;
    atomic_bool is_finished;
    bool stores;
    bool applies_policy;
    struct batch batch;
    struct position position;
    varve_error error;

    uint64_t policy_applied;
    int64_t policy_due_us; /* On the monotonic clock. */
};

/* Stores `position`, unless it is NULL, with the contents of `batch`, which are then moved. */
varve_status committer_start(struct committer *committer, const struct position *position,
                             struct batch *batch, bool applies_policy, varve_error *err);

/* Whether committer_wait would return at once. */
bool committer_is_ready(const struct committer *committer);

/* Returns the outcome of the work that was started, if any. */
varve_status committer_wait(struct committer *committer, varve_error *err);

/* Whether the policy has rested long enough. Not while work is under way. */
bool committer_policy_is_due(const struct committer *committer);

/* Waits, whatever the outcome. */
void committer_reset(struct committer *committer);

#endif
