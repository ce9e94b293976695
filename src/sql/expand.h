/* Functions whose meaning depends on the query around them, which DuckDB cannot define: counters in
 * time buckets, the fills, and first, last and lttb of a time and a value.
 *
 * Their calls are spelled out in the statement's text before anything else looks at it, so that a
 * view or a route gets the same meaning. Unlike a rewrite, this has no switch. */
#ifndef SQL_EXPAND_H
#define SQL_EXPAND_H

#include "sql/tokens.h"
#include "sql/tree.h"

/* Holds the new text of a statement. All zero is empty. */
struct expansion {
    struct buf text;
    struct token_list tokens;
};

/* Points `statement` into `out` if anything changes. Also makes the macros that it names. */
varve_status expand_statement(varve_sql *sql, struct tokens *statement, struct expansion *out,
                              varve_error *err);
void expansion_reset(struct expansion *expansion);

/* Spells out one call, if it is of such a function and needs nothing from the query around it. */
varve_status expand_call(varve_sql *sql, json_t *call, bool *changed, varve_error *err);

/* An expression in which the columns "#0" and "#1" stand for arguments. Its windows get the given
 * partitions and orders. All are borrowed. */
struct pattern {
    const char *text;
    json_t *arguments[2];
    json_t *partitions; /* May be NULL. */
    json_t *order;      /* An expression, by which rows rise. */
};

/* Replaces `node`, which may own what the pattern borrows. */
varve_status expand_pattern(varve_sql *sql, const struct pattern *pattern, json_t *node,
                            varve_error *err);

/* Gives a call another function. False if out of memory. */
bool expand_rename(json_t *call, const char *name);

/* Adds the step from the bucket before to each counter of a SELECT_NODE that groups by one. */
varve_status expand_counters(varve_sql *sql, json_t *node, bool *changed, varve_error *err);

/* Lists the groups of a SELECT_NODE whose GROUP BY ALL DuckDB would get wrong. */
bool expand_group_by_all_is_cued(const struct tokens *tokens);
varve_status expand_group_by_all(varve_sql *sql, json_t *node, bool *changed, varve_error *err);

/* Lets a SELECT_NODE that names a column of row lineage read it from its tables. */
bool expand_lineage_is_cued(const struct tokens *tokens);
varve_status expand_lineage(varve_sql *sql, json_t *node, bool *changed, varve_error *err);

#endif
