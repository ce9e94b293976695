/* Where a query's columns come from, through its joins, subqueries and WITH clauses. */
#ifndef SQL_PLAN_ORIGIN_H
#define SQL_PLAN_ORIGIN_H

#include "sql/plan/lake_select.h"

/* A query, and the queries that it lies in. */
struct scope {
    json_t *query;
    size_t visible; /* So many of its common table expressions can be named. */
    const struct scope *outer;
};

static inline struct scope scope_of(json_t *query, const struct scope *outer)
{
    return (struct scope){query, tree_count(json_object_get(query, "cte_map"), "map"), outer};
}

/* For one statement. After a failure the functions below find nothing, and `status` says why. */
struct tracer {
    varve_sql *sql;
    size_t steps;
    size_t names_made;
    varve_status status;
    varve_error *err;
};

/* A new expression: that of the scope's SELECT_NODE, with each column replaced by what computes it.
 * It is for the functions that follow, and cannot be printed. */
json_t *origin_of(struct tracer *tracer, const struct scope *scope, const json_t *expression);

/* Whether the scope's tables are known to lack this column. It may be a macro's parameter. */
bool origin_is_outside(struct tracer *tracer, const struct scope *scope, const json_t *column);

bool origin_same(const json_t *a, const json_t *b);

/* Whether the two use a column in common. */
bool origins_meet(json_t *a, json_t *b);

/* Whether an origin is just a column that a window made. */
bool origin_is_window(const json_t *origin);

/* For an origin that is just a column, a new reference to it by its bare name. */
json_t *origin_make_column(const json_t *origin);

/* If an origin is just a column of a lake table, that table and `*column`; else NULL. */
const struct pin *origin_lake_column(varve_sql *sql, const json_t *origin, int *column);

/* The item of a SELECT_NODE that an expression of its GROUP BY stands for, or else itself. */
json_t *origin_of_group(struct tracer *tracer, const struct scope *scope, json_t *expression);

/* What a lake table says of a row beyond its columns, as new expressions of the scope's query. */
struct row_marks {
    json_t *order;  /* Among rows of one time, it rises with the dedup key and then with arrival. */
    json_t *series; /* A hash of the series key. */
};

/* If `time` comes from the time column of a lake table, changes the queries on the way so that they
 * hand on the marks. Their results keep their columns. */
bool origin_carry_marks(struct tracer *tracer, const struct scope *scope, const json_t *time,
                        struct row_marks *out);

/* Hands on `source`, the origin of a lake table's column from which `expression` is computed, in
 * the same way. Gives it as a new expression of the scope's query, or NULL if it cannot. */
json_t *origin_carry_column(struct tracer *tracer, const struct scope *scope,
                            const json_t *expression, const json_t *source);

#endif
