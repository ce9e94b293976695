/* Dashboards send one query with other constants in its WHERE clause and LIMIT. Those are taken out
 * of the tree before it is planned, so that the plan cannot depend on them, and serves for any. */
#ifndef SQL_PLAN_HOLES_H
#define SQL_PLAN_HOLES_H

#include "sql/duck/tokens.h"
#include "sql/duck/tree.h"

/* All zero fits nothing. */
struct holes {
    struct slice written;
    struct token *tokens; /* Of `written`. */
    bool *is_hole;        /* For each. */
    size_t token_count;
};

/* Turns such constants of the query's tree into parameters with names of their own. */
varve_status holes_make(const varve_sql *sql, const struct tokens *query, json_t *root,
                        struct arena *arena, struct holes *out, varve_error *err);

/* Whether a query differs from the first only in those constants. */
bool holes_fit(const struct holes *holes, const struct tokens *query);

/* Adds `text`, with the constants of a query that fits in place of those parameters. */
void holes_fill(const varve_sql *sql, const struct holes *holes, const char *text,
                const struct tokens *query, struct buf *out);

#endif
