/* Tells apart the two passes of a clock through the hour that it shows twice, by the order of the
 * rows of each series. Every such row is observed, in order, before the first is placed; they are
 * then placed in the same order. A live feed does so piece by piece. All zero is empty. Not
 * thread-safe. */
#ifndef TEXT_REPEATS_H
#define TEXT_REPEATS_H

#include "text/plan.h"

struct repeats {
    struct intern keys; /* A change of the clock and a series. */
    struct buf walks;   /* For each key. */
    struct buf key;

    /* Placed rows are committed before the next are known, so the oldest must come first. */
    bool is_live;

    /* Of all rows, to tell a file that has its newest rows first. */
    bool has_times;
    int64_t first_time;
    int64_t last_time;
};

void repeats_reset(struct repeats *repeats);

/* `batch` has rows, and `times` is what converting it found. */
varve_status repeats_observe(struct repeats *repeats, const struct plan *plan,
                             const struct zone *zone, struct vector *batch,
                             const struct wall_times *times, varve_error *err);

/* Moves the rows of the later pass to their time, and counts them in `times`. */
varve_status repeats_place(struct repeats *repeats, const struct plan *plan,
                           const struct zone *zone, struct vector *batch, struct wall_times *times,
                           varve_error *err);

#endif
