/* A query that only picks and renames columns of one read of a lake table, perhaps in several
 * steps, with a WHERE clause on the read itself. Its result can come straight from the scan; see
 * direct.h. */
#ifndef SQL_SCAN_PROJECTION_H
#define SQL_SCAN_PROJECTION_H

#include "sql/scan/binding.h"

struct projection;

/* `*out` is in the arena, or NULL for a query of any other shape. */
varve_status projection_read(json_t *query, struct arena *arena, const struct projection **out,
                             varve_error *err);

/* Given the binding of the query's read, lists for each column of the result the binding's column
 * that it is. `*count` is 0 if DuckDB has more to do than that. */
varve_status projection_resolve(const struct projection *projection, const struct binding *binding,
                                struct arena *arena, size_t **columns, size_t *count,
                                varve_error *err);

#endif
