/* A statement that DuckDB is running, as an Arrow stream. A session has one at a time. */
#ifndef SQL_RESULT_H
#define SQL_RESULT_H

#include "sql/session.h"

/* Moves `running` and drives it to its first batch, so that most failures show here. A statement
 * that gives no rows is run to its end, and `out` stays released. `marks` are as in
 * postgres/postgres.h. `err` may not be NULL. */
varve_status result_open(varve_sql *sql, duckdb_v2_arrow_result_handle running, const char *marks,
                         struct ArrowArrayStream *out, varve_error *err);

/* A stream with no columns. */
void result_empty(struct ArrowArrayStream *out);

/* Reads a stream to its end and releases it. Accepts one that is released. */
varve_status result_discard(struct ArrowArrayStream *stream, varve_error *err);

/* Stops the session's open result, if any. Its stream fails from then on. */
void result_abandon(varve_sql *sql);

#endif
