/* Opens the scan that a binding stands for, once DuckDB has said which columns it wants. */
#ifndef SQL_SCAN_READ_H
#define SQL_SCAN_READ_H

#include "sql/scan/binding.h"

#define SOURCE_ORDER SIZE_MAX

/* All zero is empty. */
struct read {
    varve_scan *scan;
    size_t *sources; /* For each wanted column, the scan's column that holds it, or SOURCE_ORDER. */
    size_t column_count;

    /* Set before opening, if the session's thread and not DuckDB will read it; see direct.h. */
    bool is_direct;
};

/* `wanted` indexes the binding's columns. Where a shortcut turns out not to hold, a read of rows
 * falls back to all of them, and one of aggregates fails with VARVE_UNSUPPORTED. */
varve_status read_open(struct binding *binding, const idx_t *wanted, size_t count, struct read *out,
                       varve_error *err);
void read_reset(struct read *read);

/* Opens the scan of a binding whose mode is READ_GROUPED_WHERE, with no further checks. */
varve_status read_plan_groups(const struct binding *binding, const struct pin *pin,
                              uint64_t newest_buckets, struct read *read, varve_error *err);

#endif
