/* The difference between the rows of any two snapshots, worked out from their files alone. So it
 * does not matter what was committed in between, nor by whom.
 *
 * A stored row is *touched* if it is live in just one of the two. Only those are read, one stretch
 * of time after another. Where a snapshot may hold copies, both sides also read the untouched
 * copies of touched rows, so that dedup picks the right one; any other row that comes along is the
 * same on both sides, and cancels out. */
#ifndef FEED_DIFFERENCE_H
#define FEED_DIFFERENCE_H

#include "feed/compare.h"

/* What it points to must outlive the difference. */
struct difference_request {
    const struct view *view;                      /* Both are read by its schema and contract. */
    const struct snapshot *snapshots[SIDE_COUNT]; /* NULL has no rows. */
    const varve_progress *progress;
    struct scan_stats *stats;
    bool gives_replaced; /* See comparison_new. */
};

struct difference;

varve_status difference_open(const struct difference_request *request, struct difference **out,
                             varve_error *err);

/* Accepts NULL. */
void difference_close(struct difference *self);

/* As comparison_next. */
varve_status difference_next(struct difference *self, enum side *side, struct vector **rows,
                             varve_error *err);

#endif
