/* The values that some rows of a time series have in each column of the series key, and the span of
 * their times. Conditions made from it pass those rows, and perhaps others. */
#ifndef WRITE_EXTENT_H
#define WRITE_EXTENT_H

#include "scan/time_set.h"
#include "write/marks.h"

struct extent {
    struct time_range times; /* Its ends are crossed while there are no rows. */

    const struct view *view;
    struct arena *arena;
    struct key_values *keys;
    struct buf scratch;
};

/* Borrows its arguments. Reset the extent even after a failure; all zero is empty. */
varve_status extent_init(struct extent *extent, const struct view *view, struct arena *arena,
                         varve_error *err);
void extent_reset(struct extent *extent);

/* Adds the rows of a scan, whose columns it chooses; with `only`, just those that are marked. */
varve_status extent_add(struct extent *extent, struct scan_request request, struct marks *only,
                        const varve_progress *progress, varve_error *err);

/* A condition on the series key, which lasts as long as the arena. */
varve_status extent_series(const struct extent *extent, struct predicate *out, varve_error *err);

#endif
