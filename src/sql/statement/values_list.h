/* The VALUES of an INSERT. DuckDB gives the values of a column one type before the table sees them,
 * and may round some: a large integer beside a DOUBLE, a long fraction beside a large number, or
 * text with a time of day beside a DATE. */
#ifndef SQL_STATEMENT_VALUES_LIST_H
#define SQL_STATEMENT_VALUES_LIST_H

#include "sql/statement/statement.h"

/* Copies the list to `out`, with a check around each number that might be rounded, and with text
 * for all the values of a column that mixes text with other types. Leaves `out` empty if nothing
 * changes. `columns` and `targets` are as for statement_append; `passed` gets the new columns. */
varve_status values_list_guard(struct statement *statement, const struct pin *pin,
                               struct tokens list, const struct type *columns,
                               const char *const *targets, struct type *passed, struct buf *out,
                               varve_error *err);

#endif
