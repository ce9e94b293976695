/* The VALUES of a statement that writes. DuckDB gives the values of a column one type before the
 * table sees them, and may round some: a large integer beside a DOUBLE, a long fraction beside a
 * large number, or text with a time of day beside a DATE. */
#ifndef SQL_STATEMENT_VALUES_LIST_H
#define SQL_STATEMENT_VALUES_LIST_H

#include "sql/statement/statement.h"

/* Puts a check around each value of a query's lists that might be rounded. If the query is itself a
 * list, all the values of a column that mixes text with other types become text instead. `columns`
 * and `targets` are as for statement_append; `passed` gets the new columns. */
varve_status values_list_guard(struct statement *statement, const struct pin *pin,
                               struct tokens *query, const struct type *columns,
                               const char *const *targets, struct type *passed, varve_error *err);

#endif
