/* What rules ask of FROM and WHERE clauses, and of the queries inside them. Functions that build
 * return false when out of memory. */
#ifndef SQL_PLAN_CLAUSES_H
#define SQL_PLAN_CLAUSES_H

#include "sql/plan/origin_place.h"

/* A new array of the terms that a condition joins by AND. `condition` may be null. */
json_t *clauses_list_terms(json_t *condition);

/* Joins `term`, which it takes over, to the condition that is this member of the node. */
bool clauses_add_term(json_t *node, const char *member, json_t *term);

/* A new array of the tables and subqueries that a FROM clause joins. */
json_t *clauses_list_tables(json_t *from);

/* Whether one of those, or a join of them, has a column of this name. */
enum finding clauses_find_column(varve_sql *sql, const json_t *from, const char *name);

/* Whether each row of the join is made of one row of `table`, and the others only choose and repeat
 * those by conditions that are in the tree. */
bool clauses_keep_rows_of(const json_t *from, const json_t *table);

/* Opens the largest lake table of a SELECT_NODE's FROM clause, and says whether that keeps its
 * rows. `*place` is its place in the list of tables. The pin is NULL if there is none. */
bool clauses_open_largest(varve_sql *sql, json_t *node, struct lake_select *out, size_t *place);

/* Whether a query, or a table of a FROM clause, names no column of a query around it: POSSIBLE if
 * that depends on columns that only DuckDB knows. */
enum finding clauses_stand_alone(varve_sql *sql, json_t *node);

/* Whether `node` calls only stable functions, aggregates and windows, and samples nothing. */
bool clauses_are_stable(json_t *node);

bool clauses_is_aggregate(const json_t *expression);

/* Whether an expression has an aggregate outside its subqueries. */
bool clauses_have_aggregate(json_t *expression);

/* The name of the result column that an item makes, if that is an alias or a column's; or NULL. */
const char *clauses_item_name(const json_t *item);

/* The query of a subquery, in a FROM clause or an expression; or NULL. */
static inline json_t *clauses_subquery(const json_t *node)
{
    return json_object_get(json_object_get(node, "subquery"), "node");
}

#endif
