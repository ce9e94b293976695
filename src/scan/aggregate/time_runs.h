/* The times of one row group as runs of equal steps, which regular sampling makes long. Like a
 * directory it is immutable, and is kept in the cache. */
#ifndef SCAN_AGGREGATE_TIME_RUNS_H
#define SCAN_AGGREGATE_TIME_RUNS_H

#include "base/cache.h"
#include "scan/plan/plan.h"

/* Arithmetic on these wraps. A run may go on from one series into the next. */
struct time_run {
    uint64_t first;
    uint64_t step;
    uint64_t end; /* The row of the file that follows it. */
};

struct time_runs {
    struct cache_item item;
    struct row_range rows;
    struct time_run *runs; /* NULL if they would be too short to be of use. */
    size_t count;
};

/* As directory_seek. */
varve_status time_runs_seek(const struct scan *scan, const struct scan_file *file, uint64_t row,
                            const struct time_runs **runs, varve_error *err);

/* Accepts NULL. */
void time_runs_release(const struct time_runs *runs);

/* The run that holds a row of the file. */
const struct time_run *time_runs_find(const struct time_runs *runs, uint64_t row);

#endif
