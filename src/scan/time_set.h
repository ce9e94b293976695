/* Sets of times, as rising ranges that neither overlap nor touch. All zero is empty. */
#ifndef SCAN_TIME_SET_H
#define SCAN_TIME_SET_H

#include "column/predicate.h"
#include "scan/aggregate/buckets.h"

struct time_set {
    struct time_range *items;
    size_t count;
    size_t capacity;
};

void time_set_reset(struct time_set *set);

/* These take ranges in any order; one whose ends are crossed is empty. */
varve_status time_set_add(struct time_set *set, struct time_range range, varve_error *err);
varve_status time_set_add_all(struct time_set *set, const struct time_set *other, varve_error *err);

/* Drops the times outside `range`. */
void time_set_clip(struct time_set *set, struct time_range range);

/* These drop the times that `other` lacks, and those that it has. */
varve_status time_set_intersect(struct time_set *set, const struct time_set *other,
                                varve_error *err);
varve_status time_set_subtract(struct time_set *set, const struct time_set *other,
                               varve_error *err);

/* Replaces the set with all the times that it lacks. */
varve_status time_set_invert(struct time_set *set, varve_error *err);

/* Grows each range to the edges of the buckets that it meets. */
void time_set_widen(struct time_set *set, const struct buckets *buckets);

/* Fills the narrowest gaps until there are at most `count` ranges, which must not be 0. */
void time_set_coarsen(struct time_set *set, size_t count);

bool time_set_meets(const struct time_set *set, struct time_range range);

/* The condition that `time` lies within `range`. */
varve_status time_range_predicate(struct arena *arena, const struct field *time,
                                  struct time_range range, struct predicate *out, varve_error *err);

/* The same for a set. */
varve_status time_set_predicate(struct arena *arena, const struct field *time,
                                const struct time_set *set, struct predicate *out,
                                varve_error *err);

/* Narrows `range` by a comparison of the time column with a constant. False for any other term. */
bool time_range_narrow(struct time_range *range, const struct field *column,
                       const struct predicate *term);

#endif
