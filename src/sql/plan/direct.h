/* A result whose batches are the scan's own, and never become DuckDB's vectors.
 *
 * DuckDB still binds the query, hands the filter over and names and types the result. But where the
 * query is a projection (projection.h), the scan gives DuckDB no rows, and once DuckDB has finished
 * the result reads the scan itself. */
#ifndef SQL_PLAN_DIRECT_H
#define SQL_PLAN_DIRECT_H

#include "sql/scan/binding.h"
#include "sql/scan/read.h"

struct direct;

/* For a scan that is starting, of which DuckDB wants these columns. `*out` is NULL unless the scan
 * can serve the running query directly. */
varve_status direct_new(const struct binding *binding, const idx_t *wanted, size_t count,
                        struct direct **out, varve_error *err);

/* Accepts NULL. */
void direct_free(struct direct *direct);

/* Starts to stream `read`, which must have been opened for the same columns. Fails with
 * VARVE_UNSUPPORTED unless its arrays are just what DuckDB's `schema` describes. */
varve_status direct_start(struct direct *direct, const struct read *read,
                          const struct ArrowSchema *schema, varve_error *err);

/* Leaves `out` released at the end. */
varve_status direct_next(struct direct *direct, struct ArrowArray *out, varve_error *err);

#endif
