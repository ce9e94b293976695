/* The VALUES of an INSERT. DuckDB gives the values of a column one type before the table sees them,
 * and may round some: a large integer beside a DOUBLE, or a long fraction beside a large number. */
#ifndef SQL_VALUES_LIST_H
#define SQL_VALUES_LIST_H

#include "sql/statement.h"

/* Copies the list to `out`, with a check around each value that might be rounded. Leaves `out`
 * empty if there is none. `columns` and `targets` are as for statement_append. */
varve_status values_list_guard(const struct statement *statement, const struct pin *pin,
                               struct tokens list, const struct type *columns,
                               const char *const *targets, struct buf *out, varve_error *err);

#endif
