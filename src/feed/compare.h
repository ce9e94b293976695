/* The rows that one of two reads has and the other lacks.
 *
 * With a key, a row whose values have changed comes only from the later read. Without one, equal
 * rows are counted, and the surplus comes. Rows that are sorted by their key are merged as they
 * pass; others are set aside, through a temporary file if they outgrow memory. */
#ifndef FEED_COMPARE_H
#define FEED_COMPARE_H

#include "scan/scan.h"

enum side {
    SIDE_BEFORE,
    SIDE_AFTER,
    SIDE_COUNT
};

struct comparison;

/* The reads are moved, and either may be NULL. If there are two, each has all the view's columns in
 * one order of series and time, and at most `most_rows` together. With `gives_replaced` a changed
 * row comes from both reads, even with a key. Borrows the rest. */
varve_status comparison_new(const struct view *view, struct parted_read *reads[SIDE_COUNT],
                            uint64_t most_rows, bool gives_replaced, const varve_progress *progress,
                            struct comparison **out, varve_error *err);

/* Accepts NULL. */
void comparison_free(struct comparison *self);

/* As a batch source's `next`, and says whose rows they are. */
varve_status comparison_next(struct comparison *self, enum side *side, struct vector **rows,
                             varve_error *err);

#endif
