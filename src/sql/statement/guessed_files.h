/* Keeps files that DuckDB would misread from changing a lake table. It guesses types from a sample,
 * the order of day and month, and which lines of CSV count. */
#ifndef SQL_STATEMENT_GUESSED_FILES_H
#define SQL_STATEMENT_GUESSED_FILES_H

#include "sql/statement/statement.h"

/* Inspects the files that the query reads, also through views and by way of temporary tables.
 * `changed` is the table's schema. VARVE_INVALID if a guess would do harm. */
varve_status guessed_files_refuse(struct statement *statement, const struct tokens *select,
                                  const struct type *changed, varve_error *err);

/* Remembers the files with which the statement is about to fill a temporary table. */
varve_status guessed_files_note_load(struct statement *statement, const char *table, bool is_new,
                                     varve_error *err);

#endif
