/* Refreshing a rollup in which the figures of a bucket depend on the buckets around it. */
#ifndef ROLLUP_NEIGHBOURS_H
#define ROLLUP_NEIGHBOURS_H

#include "rollup/rollup.h"

/* All zero is empty. It must stay where it is. */
struct neighbours {
    const varve_progress *progress; /* These two are the caller's to set, and may be NULL. */
    struct scan_stats *stats;

    struct rollup *rollup;
    struct time_range bounds; /* Whole buckets that hold all rows of both tables. */
    struct time_set clean;
    struct aggregate_request request;
    struct stored_groups stored;
    struct aggregate_focus focus;
};

/* The buckets of `dirty` are computed from the source, and the rest from the rollup's states. */
varve_status neighbours_init(struct neighbours *self, struct rollup *rollup,
                             const struct time_set *dirty, varve_error *err);
void neighbours_reset(struct neighbours *self);

/* Adds the buckets whose figures may change with those of `dirty`. */
varve_status neighbours_add(struct neighbours *self, struct time_range dirty, struct time_set *out,
                            varve_error *err);

/* The rollup's new rows for some whole buckets. One read can be open at a time. It fails with
 * VARVE_LIMIT before its first row if they do not fit in memory. */
varve_status neighbours_open(struct neighbours *self, struct time_range times,
                             struct parted_read **out, varve_error *err);

#endif
