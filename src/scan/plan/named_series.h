/* The series that a filter names outright, as `device IN ('a', 'b') AND metric = 'rpm'` does. */
#ifndef SCAN_PLAN_NAMED_SERIES_H
#define SCAN_PLAN_NAMED_SERIES_H

#include "column/predicate.h"
#include "scan/view.h"

/* All zero is empty. */
struct named_series {
    /* How many leading columns of the series key the filter pins down; 0 if it names nothing. */
    size_t column_count;

    /* Rising encoded keys of those columns. Every row that passes starts with one of them. */
    struct slice *keys;
    size_t count;
};

/* `filter` is an AND. The result lives in `arena`. */
varve_status named_series_find(const struct view *view, const struct predicate *filter,
                               struct arena *arena, struct named_series *out, varve_error *err);

#endif
