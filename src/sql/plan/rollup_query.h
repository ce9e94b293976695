/* From the SELECT that defines a rollup to the options that create it. */
#ifndef SQL_PLAN_ROLLUP_QUERY_H
#define SQL_PLAN_ROLLUP_QUERY_H

#include "sql/duck/tokens.h"
#include "sql/session.h"
#include "varve/rollup.h"

/* Sets the source, the bucket and the columns, whose text is the arena's. A query that no rollup
 * could keep up with is VARVE_UNSUPPORTED, with the reason.
 *
 * A filter belongs to the execution's `filter_taker`, which the caller releases if it is set, even
 * after a failure. */
varve_status rollup_query_read(varve_sql *sql, const struct tokens *select, struct arena *arena,
                               varve_rollup_options *out, varve_error *err);

#endif
