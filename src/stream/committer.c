#include "stream/committer.h"

#include <inttypes.h>

#include "stream/dead_letters.h"

/* A policy may rewrite files, so it rests for many times as long as it took. A time to live is also
 * left to lag by a small part of itself. */
#define POLICY_REST_FACTOR 10
#define POLICY_LEAST_REST_US US_PER_SECOND
#define TTL_STEPS 100

static void tell_gaps(const struct committer *committer, int64_t missed)
{
    const struct position *position = &committer->position;
    size_t first = position->gap_count;

    committer->totals->missed += (uint64_t)missed;
    while (first && missed > 0)
        missed -= position->gaps[--first].count;
    for (const struct gap *gap = position->gaps + first; gap < position->gaps + position->gap_count;
         gap++)
        events_tell(committer->events, "gap",
                    "Gap: offsets %" PRId64 " to %" PRId64 " of partition %" PRId32 " (%" PRId64
                    " in all) expired before they were read.",
                    gap->first, gap->first + gap->count - 1, gap->partition, gap->count);
    if (missed > 0)
        events_tell(committer->events, "gap",
                    "Gap: %" PRId64 " more offsets expired before they were read.", missed);
}

static varve_status store(struct committer *committer, varve_error *err)
{
    struct target *target = committer->target;
    struct batch *batch = &committer->batch;
    const int64_t missed = committer->position.missed - target->position.missed;
    const uint64_t letters = batch->letters.length;
    varve_append_result result = {.struct_size = sizeof result};
    struct totals *totals = committer->totals;

    if (letters)
        TRY(dead_letters_commit(target->registry->lake, target->binding->dead_letters,
                                &batch->letters, err));
    TRY(target_store(target, &committer->position, batch, &result, err));

    totals->commits++;
    totals->messages += batch->messages;
    totals->rows += result.rows;
    totals->dead_letters += letters;
    tell_gaps(committer, missed);
    if (batch->messages)
        events_tell(committer->events, "commit",
                    "Committed %" PRIu64 " messages as %" PRIu64 " rows.", batch->messages,
                    result.rows);
    if (result.rows_differing)
        events_tell(
            committer->events, "note",
            "Dedup dropped %" PRIu64 " rows of this batch that had the key and time of a "
            "different one. If they were not corrected by it, the key of %s lacks a column.",
            result.rows_differing, target->binding->table);
    if (letters)
        events_tell(committer->events, "dead-letters",
                    "Dead letters: %" PRIu64 " to %s; the first because %.*s", letters,
                    target->binding->dead_letters,
                    SLICE_ARGS(dead_letters_reason(&batch->letters)));
    if (result.maintenance.code != VARVE_OK)
        events_tell(committer->events, "note", "The rows are committed, but maintenance failed: %s",
                    result.maintenance.message);
    return VARVE_OK;
}

static varve_status apply_policy(struct committer *committer, varve_error *err)
{
    const struct policy policy = committer->target->binding->policy;
    const int64_t started_us = monotonic_us();
    uint64_t deleted = 0;
    varve_status rc = VARVE_OK;

    if (committer->target->table)
        rc = retention_apply(committer->target, committer->review, &committer->policy_applied,
                             &deleted, err);

    const int64_t now_us = monotonic_us();
    int64_t rest_us = MAX(POLICY_LEAST_REST_US, (now_us - started_us) * POLICY_REST_FACTOR);
    if (policy.kind == POLICY_TIME_TO_LIVE)
        rest_us = MAX(rest_us, MIN(policy.amount / TTL_STEPS, US_PER_HOUR));
    committer->policy_due_us = now_us + rest_us;
    committer->totals->rows_deleted += deleted;
    if (deleted)
        events_tell(committer->events, "policy", "The policy deleted %" PRIu64 " rows.", deleted);
    return rc;
}

static void work(void *context)
{
    struct committer *committer = context;
    varve_status rc = committer->stores ? store(committer, &committer->error) : VARVE_OK;

    batch_reset(&committer->batch);
    if (rc == VARVE_OK && committer->applies_policy)
        rc = apply_policy(committer, &committer->error);
    committer->error.code = rc;
    committer->is_finished = true;
}

varve_status committer_start(struct committer *committer, const struct position *position,
                             struct batch *batch, bool applies_policy, varve_error *err)
{
    if (!position && !applies_policy)
        return VARVE_OK;
    if (position) {
        TRY(position_copy(position, &committer->position, err));
        committer->batch = *batch;
        *batch = (struct batch){0};
    }
    committer->stores = position != NULL;
    committer->applies_policy = applies_policy;
    committer->is_started = true;
    committer->is_finished = false;
    committer->job = (struct pool_job){work, committer};
    pool_submit(committer->pool, &committer->job);
    return VARVE_OK;
}

bool committer_is_ready(const struct committer *committer)
{
    return !committer->is_started || committer->is_finished;
}

varve_status committer_wait(struct committer *committer, varve_error *err)
{
    if (!committer->is_started)
        return VARVE_OK;
    pool_wait(committer->pool, &committer->job);
    committer->is_started = false;
    return committer->error.code == VARVE_OK ? VARVE_OK : error_copy(err, &committer->error);
}

bool committer_policy_is_due(const struct committer *committer)
{
    return monotonic_us() >= committer->policy_due_us;
}

void committer_reset(struct committer *committer)
{
    status_ignore(committer_wait(committer, NULL));
    position_reset(&committer->position);
}
