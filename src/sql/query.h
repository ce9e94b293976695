/* Hands statements to DuckDB. `err` may not be NULL, and `out` stays released if there are no rows
 * to give.
 *
 * A statement is planned once and run once, with one exception. Only while DuckDB optimises does it
 * show whether the scan gets a whole filter, and keeps it. If not, or if DuckDB cannot bind what a
 * rule wrote, the plan is declined before its first row, and a plain one runs instead. */
#ifndef SQL_QUERY_H
#define SQL_QUERY_H

#include "column/type.h"
#include "sql/duck/tokens.h"
#include "sql/session.h"

/* The user's text, which is planned, and ours around it. */
struct query {
    const char *before; /* May be NULL, like `after`. */
    struct tokens select;
    const char *after;
    duck_schema *columns; /* If set, it gets them, and the rows are dropped. */
};

/* What binding a statement has shown. Either may be NULL. */
struct description {
    duck_schema columns;
    duck_schema parameters;
    bool returns_rows; /* Set beforehand, for a change with RETURNING. */
};

static inline void description_reset(struct description *description)
{
    duckdb_v2_schema_destroy(&description->columns);
    duckdb_v2_schema_destroy(&description->parameters);
}

varve_status query_run(varve_sql *sql, const struct query *query, struct ArrowArrayStream *out,
                       varve_error *err);

/* Runs text of our own as it is. The buffer is checked first and reset afterwards. */
varve_status query_run_buffer(varve_sql *sql, struct buf *text, struct ArrowArrayStream *out,
                              varve_error *err);

/* The columns that a SELECT would give, in the types of types_from_duck. It reads no rows. */
varve_status query_columns(varve_sql *sql, const struct tokens *select, struct arena *arena,
                           struct type *out, varve_error *err);

/* The same in DuckDB's types. The caller destroys the schema. */
varve_status query_schema(varve_sql *sql, const struct tokens *select, duck_schema *out,
                          varve_error *err);

/* DuckDB quotes the line of an error. This is for where that is not the user's. */
void query_drop_quotation(varve_error *err);

/* Fails if DuckDB cannot bind the text. */
varve_status query_bind(varve_sql *sql, const char *text, varve_error *err);

/* Starts a query of our own that has parts of the user's statement, with its parameters. The caller
 * destroys the result. */
varve_status query_start_aside(varve_sql *sql, struct buf *text, duckdb_v2_result_handle *result,
                               varve_error *err);

/* Adds the value of an expression to `out`, as text; nothing for null. */
varve_status query_value(varve_sql *sql, struct slice expression, struct buf *out,
                         varve_error *err);

#endif
