/* A chain is a run of snapshots with consecutive sequence numbers, each of which only appended
 * rows, compacted files or applied retention. What was worked out from one of its snapshots
 * therefore still holds for a later one, given the files with higher sequence numbers.
 *
 * Each snapshot of ours names its chain in its summary, so this outlasts expiry. Any other kind of
 * commit, and the first after a rollback, starts a new chain. Nothing here does I/O. */
#ifndef TABLE_CHAIN_H
#define TABLE_CHAIN_H

#include "iceberg/metadata/metadata.h"

#define SUMMARY_CHAIN "varve.last-values"

/* The summary key of a retention commit: it removed only rows older than this, in microseconds. */
#define SUMMARY_RETENTION_CUTOFF "varve.retention-cutoff-us"

struct chain {
    int64_t first_snapshot_id;
    int64_t cut_sequence_number; /* Of its last retention commit, or 0. */
    int64_t cutoff_us;           /* The latest cutoff of those commits. */
};

struct chain chain_of(const struct metadata *metadata, const struct snapshot *snapshot);

/* Whether only appends and compactions lead from the one current snapshot to the other. */
bool chain_only_grew(const struct metadata *earlier, const struct metadata *later);

/* The summary key that says "append" or "replace" where Iceberg must call ours an overwrite,
 * because it hides or drops copies that only other engines saw. */
#define SUMMARY_INTENT "varve.operation"

/* Whether that, or else its operation, is the one named. */
bool snapshot_is(const struct snapshot *snapshot, const char *operation);

/* Whether it only compacted files or applied retention. */
bool snapshot_is_upkeep(const struct snapshot *snapshot);

/* The summary key of a small change: its snapshot's id, and the first and last minute since the
 * epoch in which it removed or added rows. */
#define SUMMARY_CHANGED_MINUTES "varve.changed-minutes"

/* False if the snapshot does not say. The times are in microseconds, and both are included. */
bool snapshot_changed_times(const struct snapshot *snapshot, int64_t *first_us, int64_t *last_us);

/* False unless it applied retention. */
bool snapshot_retention_cutoff(const struct snapshot *snapshot, int64_t *cutoff_us);

struct transaction;

/* The value of SUMMARY_CHAIN for the snapshot that the transaction adds to `base`; NULL if out of
 * memory. */
const char *chain_next_text(struct arena *arena, const struct transaction *transaction,
                            const struct metadata *base);

#endif
