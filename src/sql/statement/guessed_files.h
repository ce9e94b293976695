/* Keeps files that DuckDB would misread from changing a lake table. It guesses types from a sample,
 * the order of day and month, and which lines of CSV count. */
#ifndef SQL_STATEMENT_GUESSED_FILES_H
#define SQL_STATEMENT_GUESSED_FILES_H

#include "column/type.h"
#include "sql/duck/tokens.h"
#include "sql/session.h"

/* Inspects the files that the query names by a path alone, or in a reader that is told nothing of
 * values. `changed` is the table's schema. VARVE_INVALID if a guess would do harm. */
varve_status guessed_files_refuse(varve_sql *sql, const struct tokens *select,
                                  const struct type *changed, varve_error *err);

#endif
