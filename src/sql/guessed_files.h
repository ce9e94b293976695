/* Keeps files that DuckDB would misread from changing a lake table. It guesses types from a sample,
 * the order of day and month, and which lines of CSV count. */
#ifndef SQL_GUESSED_FILES_H
#define SQL_GUESSED_FILES_H

#include "sql/session.h"
#include "sql/tokens.h"

/* Reads through each file that the query names by a path alone, or in a reader with no option.
 * VARVE_INVALID if it has such a value. */
varve_status guessed_files_refuse(varve_sql *sql, const struct tokens *select, varve_error *err);

#endif
