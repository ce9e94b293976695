/* A PIVOT that does not list its values has no syntax tree, so no rule could take it. Its values
 * are found first, as DuckDB itself would find them, and written into its text. */
#ifndef SQL_RULE_PIVOT_VALUES_H
#define SQL_RULE_PIVOT_VALUES_H

#include "sql/duck/tokens.h"
#include "sql/session.h"

/* Adds the query with its list to `out`; or nothing, if it is no such PIVOT on one expression. */
varve_status pivot_list_values(varve_sql *sql, const struct tokens *query, struct buf *out,
                               varve_error *err);

#endif
