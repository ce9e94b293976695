/* DuckDB's syntax tree, as the JSON of json_serialize_sql with default values left out.
 *
 * Every function accepts NULL for a node. Builders take over the references they are given and
 * return NULL when out of memory, so that calls can be nested and checked once. */
#ifndef SQL_DUCK_TREE_H
#define SQL_DUCK_TREE_H

#include <jansson.h>

#include "sql/session.h"

/* NULL in `*root` if the text is not one SELECT that DuckDB can parse. */
varve_status tree_parse(varve_sql *sql, const char *text, json_t **root, varve_error *err);

json_t *tree_query(const json_t *root);

/* Adds the text of the tree to `out`. */
varve_status tree_print(varve_sql *sql, const json_t *root, struct buf *out, varve_error *err);

/* Adds the name that DuckDB gives a result column of this expression. */
varve_status tree_print_name(varve_sql *sql, json_t *expression, struct buf *out, varve_error *err);

/* Whether neither a query nor a call can be in the node, so that a search for those may skip it. */
bool tree_is_leaf(const json_t *node);

/* "" if there is none. */
const char *tree_text(const json_t *node, const char *key);

/* The size of an array, and its items. */
size_t tree_count(const json_t *node, const char *key);
json_t *tree_item(const json_t *node, const char *key, size_t index);

/* Whether the member is there and not null. */
bool tree_has(const json_t *node, const char *key);

bool tree_is(const json_t *node, const char *type);
bool tree_is_class(const json_t *node, const char *class);
bool tree_integer(const json_t *expression, int64_t *out);

/* Whether it is the constant NULL. */
bool tree_is_null(const json_t *expression);

/* The text of a string constant, or NULL. */
const char *tree_string(const json_t *expression);

/* The name of a column reference that has no qualifier, or NULL. */
const char *tree_bare_name(const json_t *expression);

/* A call by this name alone, with that many positional arguments and no DISTINCT or FILTER. */
bool tree_is_call(const json_t *expression, const char *name, size_t arguments);
json_t *tree_argument(const json_t *call, size_t index);
json_t *tree_named_argument(const json_t *call, const char *name);

/* `name` is NULL for a positional one. Takes over `value`; false if out of memory. */
bool tree_add_argument(json_t *call, const char *name, json_t *value);

/* The name by which a query knows a table or subquery of its FROM clause, or "". */
const char *tree_table_alias(const json_t *from);

/* The query's ORDER_MODIFIER, LIMIT_MODIFIER or DISTINCT_MODIFIER, or NULL. */
json_t *tree_modifier(const json_t *query, const char *type);

/* Equal but for aliases and places in the text. */
bool tree_same(const json_t *a, const json_t *b);

enum verdict {
    VERDICT_NO,
    VERDICT_YES,        /* For the node and all that is in it. */
    VERDICT_LOOK_INSIDE /* For the node itself. */
};

/* Asks about each object in `node`, outermost first, until an answer is no. `judge` may replace a
 * node to which it says yes. */
bool tree_all(json_t *node, enum verdict (*judge)(json_t *node, void *context), void *context);

/* Whether there is an expression of this class in `node`, outside its subqueries. */
bool tree_has_class(json_t *node, const char *class);

/* Whether `node` refers anywhere to a column of this name, with or without a qualifier. */
bool tree_names_column(json_t *node, const char *name);

/* As tree_all, for the clauses of a SELECT_NODE, or a PIVOT, in which aggregates can be. */
bool tree_all_results(json_t *select, enum verdict (*judge)(json_t *node, void *context),
                      void *context);

/* Looks inside operators and the functions known to give one value that depends only on their
 * arguments. Says no to any other expression, columns included. */
enum verdict tree_judge_pure(json_t *node, void *context);

json_t *tree_make_column(const char *name);
json_t *tree_make_qualified(const char *table, const char *name); /* `table` may be "". */
json_t *tree_make_string(const char *text);
json_t *tree_make_null(void);
json_t *tree_make_integer(int64_t value);
json_t *tree_make_cast(json_t *value, const char *type);
json_t *tree_make_call(const char *name, json_t *argument);
json_t *tree_make_empty_call(const char *name);
json_t *tree_make_subquery(json_t *query, const char *alias); /* As a table of a FROM clause. */
json_t *tree_make_operator(const char *sign, json_t *left, json_t *right);
json_t *tree_make_coalesce(json_t *value, json_t *otherwise);
json_t *tree_with_alias(json_t *node, const char *alias);

/* How many rows the query's LIMIT and OFFSET reach; also NULL if that is not plain. */
json_t *tree_make_rows_reached(const json_t *query);

/* SELECT `items` FROM `from` WHERE `where`; the last may be json_null(). */
json_t *tree_make_select(json_t *items, json_t *from, json_t *where);

/* Turns `node` into `replacement` where it stands, keeping its alias. False if out of memory. */
bool tree_replace(json_t *node, json_t *replacement);

/* The same for a table of a FROM clause, which keeps the name that it is known by, its sample
 * and the names of its columns. */
bool tree_replace_table(json_t *from, json_t *replacement);

/* Makes the stars of a SELECT_NODE leave out a column of the table known as `table`.
 * False if out of memory. */
bool tree_hide_from_stars(json_t *select, const char *table, const char *column);

#endif
