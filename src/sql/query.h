/* Hands statements to DuckDB. `err` may not be NULL, and `out` stays released if there are no rows
 * to give. */
#ifndef SQL_QUERY_H
#define SQL_QUERY_H

#include "column/type.h"
#include "sql/duck/tokens.h"
#include "sql/session.h"

/* A SELECT, which may be rewritten, and the rest of the statement around it. */
struct query {
    const char *before; /* May be NULL, like `after`. */
    struct tokens select;
    const char *after;
    bool reuse; /* Keep the plan for the next time. */
};

varve_status query_run(varve_sql *sql, const struct query *query, struct ArrowArrayStream *out,
                       varve_error *err);

/* Runs any one statement as it is. */
varve_status query_run_text(varve_sql *sql, struct slice text, struct ArrowArrayStream *out,
                            varve_error *err);

/* The same for the text in a buffer, which is checked first and reset afterwards. */
varve_status query_run_buffer(varve_sql *sql, struct buf *text, struct ArrowArrayStream *out,
                              varve_error *err);

/* The columns that a SELECT would give, in the types of types_from_duck. It reads no rows. */
varve_status query_columns(varve_sql *sql, const struct tokens *select, struct arena *arena,
                           struct type *out, varve_error *err);

/* The same in DuckDB's types. The caller destroys the schema. */
varve_status query_schema(varve_sql *sql, struct slice select, duck_schema *out, varve_error *err);

/* Adds the value of an expression to `out`, as text; nothing for null. */
varve_status query_value(varve_sql *sql, struct slice expression, struct buf *out,
                         varve_error *err);

#endif
