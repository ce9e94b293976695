/* Turns DuckDB's filters into the scan's, wherever the two mean exactly the same. */
#ifndef SQL_SCAN_PUSHDOWN_H
#define SQL_SCAN_PUSHDOWN_H

#include "sql/duck/duck.h"

/* DuckDB's filter pushdown callback. */
void pushdown_filters(duckdb_v2_table_function_filter_pushdown_info_handle info,
                      duck_context context, duck_error *slot);

#endif
