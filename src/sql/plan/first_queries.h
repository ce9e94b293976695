/* Small queries that run before a statement, each time that it runs, since a plan holds no data.
 * One gives a value, which goes into the statement's text as a constant, or a set of series, which
 * the scan takes as a filter; see series_set.h. */
#ifndef SQL_PLAN_FIRST_QUERIES_H
#define SQL_PLAN_FIRST_QUERIES_H

#include "sql/duck/tree.h"

#define MAX_FIRST_QUERIES 16

struct first_query {
    const char *text;  /* With holes, and the places of earlier values. */
    const char *table; /* Whose series it gives, or NULL for a value. */
};

/* Of a plan. All zero is none. */
struct first_queries {
    struct first_query queries[MAX_FIRST_QUERIES];
    size_t count;
};

/* Whether a part of the query that is being planned gives the same rows when it runs by itself, a
 * moment earlier. */
bool first_queries_may_take(varve_sql *sql, json_t *node);

/* Plans `query`, which it takes over, as one more. `*number` is -1 if there are too many. */
varve_status first_queries_add(varve_sql *sql, json_t *query, const char *table, int *number,
                               varve_error *err);

/* A new expression that stands for the value of one. */
json_t *first_queries_make_value(const varve_sql *sql, int number);

/* Adds the one value of a result to `out`, as an expression. VARVE_UNSUPPORTED if it has none. */
varve_status first_queries_spell_value(duckdb_v2_result_handle result, struct buf *out,
                                       varve_error *err);

/* Adds `text` to `out`, with the values in their places. */
void first_queries_fill(const varve_sql *sql, const char *text, const struct buf *values,
                        struct buf *out);

#endif
