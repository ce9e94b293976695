/* How DuckDB reads lake tables: the table function varve_scan, the macro latest() and the
 * replacement scan that turns `namespace.table` into a call of the former. */
#ifndef SQL_SCAN_FUNCTION_H
#define SQL_SCAN_FUNCTION_H

#include "sql/session.h"

#define SCAN_FUNCTION "varve_scan"

varve_status scan_function_register(varve_sql *sql, varve_error *err);

/* What the statement's scans have done so far. */
struct work scan_function_work(varve_sql *sql);

#endif
