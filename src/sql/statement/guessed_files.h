/* Keeps files that DuckDB would misread from filling a table. It guesses types from a sample,
 * the order of day and month, and which lines of CSV count. */
#ifndef SQL_STATEMENT_GUESSED_FILES_H
#define SQL_STATEMENT_GUESSED_FILES_H

#include "sql/statement/statement.h"

/* Inspects the files that a statement reads, before it stores their rows in any table. `changed` is
 * the schema of a lake table, or NULL. VARVE_INVALID if a guess would do harm. */
varve_status guessed_files_refuse(struct statement *statement, const struct tokens *select,
                                  const struct type *changed, varve_error *err);

#endif
