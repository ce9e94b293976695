/* From a statement to the text that DuckDB runs.
 *
 * Each query in it is parsed once, and its tree passes through these steps:
 *
 *   holes.h    constants that a dashboard would vary are set aside, so that the plan can be kept
 *   resolve.h  names become reads of lake tables, and views become subqueries
 *   expand.h   what DuckDB cannot define is spelled out
 *   rewrite.h  rules hand work to the scan; each is an equivalence, and has a switch
 *
 * A query that none of them needs to change runs as it was written. */
#ifndef SQL_PLAN_PLAN_H
#define SQL_PLAN_PLAN_H

#include "sql/catalog/tables.h"
#include "sql/plan/first_queries.h"
#include "sql/plan/holes.h"

/* All zero is empty. */
struct plan {
    struct arena arena;
    const char *text; /* With holes. NULL if the statement runs as written. */
    struct holes holes;
    struct first_queries first;
    const json_t *whole_query; /* While that is planned, unless a WITH clause comes before it. */
    bool is_plain;             /* It has no route, and DuckDB applies every filter itself too. */
    bool has_rules;            /* One applied. */
    bool is_for_once;          /* It holds something of the moment. */
    bool can_rerun;            /* So can DuckDB's own plan for it. */
    const struct projection *projection; /* See direct.h. May be NULL. */
    bool calls_macro;
    json_t *files; /* The paths and the calls of table functions that it reads, as nodes. */
};

/* `out` has only `is_plain` set, and must be reset even after a failure. */
varve_status plan_statement(varve_sql *sql, const struct tokens *statement, struct plan *out,
                            varve_error *err);
void plan_forget(struct plan *plan);

/* Adds the text to run for the statement, or for one that the plan's holes fit. */
void plan_put_text(const varve_sql *sql, const struct plan *plan, const struct tokens *statement,
                   struct buf *out);

/* Applies the rules to a query that one of them has made, and adds its text. */
varve_status plan_put_query(varve_sql *sql, json_t *root, struct buf *out, varve_error *err);

/* Adds a stored view's query, for a statement that has reached it without the planner, as through
 * a macro. May be called while DuckDB binds. */
varve_status plan_stored_view(varve_sql *sql, const struct pin *pin, struct buf *out,
                              varve_error *err);

/* The same for a view that is about to be stored, which fails if a reader would refuse it. */
varve_status plan_new_view(varve_sql *sql, const varve_view_definition *view, struct buf *out,
                           varve_error *err);

#endif
