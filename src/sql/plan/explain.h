/* What EXPLAIN adds to DuckDB's plan: how each lake table is read. */
#ifndef SQL_PLAN_EXPLAIN_H
#define SQL_PLAN_EXPLAIN_H

#include "sql/scan/binding.h"

/* Adds a line with the table, the route and the filter that the scan applies. */
void explain_binding(const struct binding *binding, struct buf *out);

/* Adds a line in which a rule says what it did, or why it did nothing. For the session's thread,
 * while it plans; it costs nothing outside EXPLAIN. `table` may be NULL. */
void explain_rule(varve_sql *sql, const char *table, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Forgets the plan that was just given up, and says why it was. */
void explain_restart(varve_sql *sql, const char *reason);

#endif
