/* Rewrites of DuckDB's syntax tree, which send known shapes of query down a shorter route.
 *
 * A rewrite looks at one SELECT of the tree at a time. To add one, write it in a file of its own
 * and give it a row in rewrite.c and a switch in tables.h. */
#ifndef SQL_PLAN_REWRITE_H
#define SQL_PLAN_REWRITE_H

#include "sql/plan/lake_select.h"

varve_status rewrite_all(varve_sql *sql, json_t *root, bool *changed, varve_error *err);

/* Only the rules that no read can refuse. It never clears `*changed`. */
varve_status rewrite_plain(varve_sql *sql, json_t *root, bool *changed, varve_error *err);

/* Comes after expand.h, which reads buckets as they were written. It never clears `*changed`. */
varve_status rewrite_utc_calendar(varve_sql *sql, json_t *root, bool *changed, varve_error *err);

/* Whether a scan in this FROM clause computes windows or an as-of join. */
bool rewrite_reads_windows(json_t *from);

/* A result column without an alias is named after its expression. The first gives a new array that
 * notes such items of a node, or NULL if out of memory. The second gives each that has changed
 * since the name that it had; it also takes a select list. */
json_t *rewrite_note_names(const json_t *node);
varve_status rewrite_keep_names(varve_sql *sql, const json_t *items_before, const json_t *node,
                                varve_error *err);

/* Sets `*changed` if it rewrites the SELECT_NODE. The nodes inside have been offered already. */
typedef varve_status rewrite_rule(varve_sql *sql, json_t *node, bool *changed, varve_error *err);

/* These come before the rest, which can then take a SELECT straight from its table. The first
 * takes any query, before the nodes inside it. */
rewrite_rule flatten_with;
rewrite_rule split_pivot;
rewrite_rule flatten_subqueries;
rewrite_rule flatten_values;

rewrite_rule keep_to_spans;

/* These add terms to WHERE that any read can prune by. */
rewrite_rule choose_series;
rewrite_rule bound_times;

/* Whether a query only projects and filters. */
bool flatten_takes(json_t *select);

/* Merges the subquery that a SELECT reads, and those that it reads in turn, though they have
 * windows. The result is only for the scan, since DuckDB takes no window inside another. */
rewrite_rule flatten_windows;

/* These are offered a node before those inside it. */
rewrite_rule rewrite_ends;
rewrite_rule stack_windows;

rewrite_rule rewrite_windows;
rewrite_rule rewrite_asof;
rewrite_rule rewrite_time_distances; /* Comes after those two. */
rewrite_rule split_aggregates;
rewrite_rule free_order;

#endif
