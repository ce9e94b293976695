/* Keeps CSV that DuckDB would misread from changing a lake table. It takes long decimals for
 * floats and empty text for null, cuts nanoseconds, and leaves the guard on formulas in place. */
#ifndef SQL_GUESSED_CSV_H
#define SQL_GUESSED_CSV_H

#include "sql/session.h"
#include "sql/tokens.h"

/* Reads through each file that the query names by a path alone, or in read_csv with no option.
 * VARVE_INVALID if it has such a value. */
varve_status guessed_csv_refuse(varve_sql *sql, const struct tokens *select, varve_error *err);

#endif
