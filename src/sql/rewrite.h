/* Rewrites of DuckDB's syntax tree, which send known shapes of query down a shorter route.
 *
 * A rewrite looks at one SELECT of the tree at a time. To add one, write it in a file of its own
 * and give it a row in rewrite.c and a switch in tables.h. A rewritten query that DuckDB or the
 * scan refuses is run again as the user wrote it. */
#ifndef SQL_REWRITE_H
#define SQL_REWRITE_H

#include "sql/session.h"
#include "sql/tokens.h"

/* Adds the new text of a query to `out`, or nothing if no rewrite applies. */
varve_status rewrite_select(varve_sql *sql, const struct tokens *select, struct buf *out,
                            varve_error *err);

#endif
