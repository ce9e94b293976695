/* Choosing which files to merge.
 *
 * A merged file takes the highest sequence number of its inputs, so it keeps their place in commit
 * order only if they are neighbours in it. Files are therefore merged in runs of whole commits, and
 * a run never reaches across a file of another partition spec that may hold copies of its rows.
 *
 * An equality delete applies to every older file, so a merged file is numbered past the deletes
 * that were folded into it where no other commit is in the way. */
#ifndef MAINTAIN_COMPACT_PLAN_H
#define MAINTAIN_COMPACT_PLAN_H

#include "maintain/partitions.h"

/* More inputs than this are merged in several passes. */
#define COMPACT_MAX_FILES 32

enum compact_effort {
    COMPACT_HURRIED, /* As the next, with tiers twice as wide. */
    COMPACT_ROUTINE, /* After an append: size tiers, and partitions that have gone cold. */
    COMPACT_FULL,    /* Every partition, as if it were cold. */
    COMPACT_ERASING, /* As the last, and files with dropped columns too. */
};

struct merge_job {
    const struct manifest_entry *const *files; /* Of one partition, in commit order. */
    size_t file_count;
    int64_t sequence_number; /* For the result. */
    bool final;              /* No further merge of the result is expected. */
};

/* Borrows from the view. All zero is empty. */
struct compact_plan {
    struct merge_job *jobs; /* No two share a file. */
    size_t count;
    size_t capacity;
    struct partitions partitions;
};

/* One pass. Plan again after its jobs are done, until there are none. */
varve_status compact_plan(const struct view *view, enum compact_effort effort, struct shard shard,
                          struct compact_plan *out, varve_error *err);
void compact_plan_reset(struct compact_plan *plan);

#endif
