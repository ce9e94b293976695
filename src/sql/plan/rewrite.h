/* Rewrites of DuckDB's syntax tree, which send known shapes of query down a shorter route.
 *
 * A rewrite looks at one SELECT of the tree at a time. To add one, write it in a file of its own
 * and give it a row in rewrite.c and a switch in tables.h. */
#ifndef SQL_PLAN_REWRITE_H
#define SQL_PLAN_REWRITE_H

#include "sql/plan/lake_select.h"

varve_status rewrite_all(varve_sql *sql, json_t *root, bool *changed, varve_error *err);

/* A result column without an alias is named after its expression. This gives each item of a
 * SELECT_NODE that has changed the name that it had. */
varve_status rewrite_keep_names(varve_sql *sql, const json_t *items_before, const json_t *node,
                                varve_error *err);

/* Sets `*changed` if it rewrites the SELECT_NODE. The nodes inside have been offered already. */
typedef varve_status rewrite_rule(varve_sql *sql, json_t *node, bool *changed, varve_error *err);

/* These come before the rest, which can then take a SELECT straight from its table. The first
 * takes any query, before the nodes inside it. */
rewrite_rule flatten_with;
rewrite_rule flatten_subqueries;
rewrite_rule flatten_scalars;

/* Whether a query only projects and filters. */
bool flatten_takes(json_t *select);

/* This is offered a node before those inside it, which it needs as they were written. */
rewrite_rule rewrite_ends;

rewrite_rule rewrite_windows;
rewrite_rule rewrite_asof;
rewrite_rule rewrite_grouped;
rewrite_rule rewrite_joins;

/* rewrite_grouped for the large side of the join with this link number; see join_keys.h. */
varve_status rewrite_grouped_taking_keys(varve_sql *sql, json_t *node, size_t link, bool *changed,
                                         varve_error *err);

/* A SELECT_NODE from an inner join of two lake tables. */
struct grouped_join {
    struct lake_select large; /* With the node. */
    const json_t *reference;  /* The side of the join that is the large table. */
    int column;               /* Its key column that the small side prunes. */
    const struct lake_select *small;
    size_t link;
};

/* If it sets `*changed`, the large side is aggregated first and `reference` is gone. */
varve_status rewrite_grouped_join(const struct grouped_join *given, bool *changed,
                                  varve_error *err);

#endif
