/* How DuckDB reads lake tables: the table function varve_scan, and the replacement scan that turns
 * a name into a call of it wherever the planner has not. */
#ifndef SQL_SCAN_FUNCTION_H
#define SQL_SCAN_FUNCTION_H

#include "sql/plan/direct.h"

#define SCAN_FUNCTION "varve_scan"

struct running_scan {
    atomic_size_t references; /* DuckDB's, and the result's if it is direct. */
    struct binding *binding;
    struct read read;
    struct direct *direct;           /* NULL if DuckDB gets the rows. */
    atomic_uint_fast64_t rows_given; /* As in struct work, like the next. */
    atomic_bool kept_order;
    struct running_scan *next;
};

varve_status scan_function_register(struct engine *engine, varve_error *err);
varve_status scan_function_resolve_names(varve_sql *sql, varve_error *err);

/* What the statement's scans have done so far. */
struct work scan_function_work(varve_sql *sql);

/* The scan that DuckDB was given no rows of, or NULL; see direct.h. Release it once it has ended.
 */
struct running_scan *scan_function_take_direct(varve_sql *sql);

/* Accepts NULL. */
void scan_function_release(struct running_scan *running);

#endif
