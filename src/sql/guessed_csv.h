/* Keeps CSV that DuckDB reads by guesswork from changing a lake table. It takes long decimals for
 * floats and empty text for null, cuts nanoseconds, and leaves the guard on formulas in place. */
#ifndef SQL_GUESSED_CSV_H
#define SQL_GUESSED_CSV_H

#include "sql/session.h"
#include "sql/tokens.h"

/* VARVE_UNSUPPORTED if the query reads CSV by a path alone, or by read_csv with no option. */
varve_status guessed_csv_refuse(varve_sql *sql, const struct tokens *select, varve_error *err);

#endif
