/* Points of line protocol that have no timestamp all get the time of their import. So that they do
 * not replace one another, a series moves on by a microsecond whenever one of its fields comes
 * again. All zero is empty. Not thread-safe. */
#ifndef TEXT_TIME_UNTIMED_H
#define TEXT_TIME_UNTIMED_H

#include "text/plan.h"

struct untimed {
    struct intern series;
    struct buf states; /* For each series. */
    struct buf key;
    int64_t most_ticks;
};

void untimed_reset(struct untimed *untimed);

/* For each batch of the plan, in order. */
varve_status untimed_spread(struct untimed *untimed, const struct plan *plan, struct vector *batch,
                            varve_error *err);

#endif
