/* Tells apart the two passes of a clock through the hour that it shows twice, by the rows of each
 * series in and around that hour, and refuses where they do not tell. Every row is observed, in
 * order, before the first is placed; they are then placed in the same order. A live feed does so
 * piece by piece. All zero is empty. Not thread-safe. */
#ifndef TEXT_TIME_REPEATS_H
#define TEXT_TIME_REPEATS_H

#include "text/plan.h"

struct repeats {
    struct intern keys; /* A change of the clock, a column and a series. */
    struct buf walks;   /* For each key. */
    struct buf key;
    struct intern times; /* A walk and a time in its hour. */
    struct buf hashes;   /* For each of those, a uint64_t of the values of its first row. */

    /* Placed rows are committed before the next are known, so the oldest must come first. */
    bool is_live;
    bool is_first_load; /* The feed made its table, and has not yet seen a second pass. */
};

void repeats_reset(struct repeats *repeats);

/* `times` is what converting `batch` found. */
varve_status repeats_observe(struct repeats *repeats, const struct plan *plan,
                             const struct text_options *options, struct vector *batch,
                             const struct wall_times *times, varve_error *err);

/* Moves the times of the later pass to their place, and counts them in `times`. */
varve_status repeats_place(struct repeats *repeats, const struct plan *plan,
                           const struct text_options *options, struct vector *batch,
                           struct wall_times *times, varve_error *err);

#endif
