/* AT (VERSION => ...) and AT (TIMESTAMP => ...).
 *
 * DuckDB does not show the clause to a replacement scan, which would read today's rows. So before
 * anything else looks at a statement, each table that has one is replaced with a call of our table
 * function. That is done on DuckDB's tokens rather than its tree, because only a SELECT has a tree,
 * and a query whose rewritten tree fails is run again without the rewrite. */
#ifndef SQL_PLAN_TIME_TRAVEL_H
#define SQL_PLAN_TIME_TRAVEL_H

#include "base/buf.h"
#include "sql/duck/tokens.h"

bool time_travel_is_used(const struct tokens *statement);

/* Adds the statement, with no such clause left in it, to `out`. */
varve_status time_travel_expand(const struct tokens *statement, struct buf *out, varve_error *err);

#endif
