/* Small queries that run before a statement, each time that it runs, since a plan holds no data.
 * One gives values, which go into the statement's text as constants, or a set of series, which
 * the scan takes as a filter; see series_set.h. */
#ifndef SQL_PLAN_FIRST_QUERIES_H
#define SQL_PLAN_FIRST_QUERIES_H

#include "sql/duck/tree.h"

#define MAX_FIRST_QUERIES 16

struct first_query {
    const char *text;  /* With holes, and the places of earlier values. */
    const char *table; /* Whose series it gives, or NULL for a row of values. */
    bool can_rerun;    /* As in a plan. */

    /* Adds each value to `out`, as an expression and a zero. */
    varve_status (*spell)(const void *context, duckdb_v2_result_handle result, struct buf *out,
                          varve_error *err);
    const void *context;
};

/* Of a plan. All zero is none. */
struct first_queries {
    struct first_query queries[MAX_FIRST_QUERIES];
    size_t count;
};

/* Whether a part of the query that is being planned gives the same rows when it runs by itself, a
 * moment earlier. */
bool first_queries_may_take(varve_sql *sql, json_t *node);

/* Plans `query`, which it takes over, as one more, which has a `table` or else a `spell`. `*number`
 * is -1 if there are too many. */
varve_status first_queries_add(varve_sql *sql, json_t *query, struct first_query added, int *number,
                               varve_error *err);

/* A new expression for a column of the row that the query of this number gives. */
json_t *first_queries_make_value(const varve_sql *sql, int number, size_t column);

/* Whether any gives series, which stay in DuckDB's plan for the statement. */
bool first_queries_give_series(const struct first_queries *first);

/* A `spell` for the values of one row. VARVE_UNSUPPORTED if one has no expression. */
varve_status first_queries_spell_values(const void *context, duckdb_v2_result_handle result,
                                        struct buf *out, varve_error *err);

/* Adds `text` to `out`, with the values in their places. */
void first_queries_fill(const varve_sql *sql, const char *text, const struct buf *values,
                        struct buf *out);

#endif
