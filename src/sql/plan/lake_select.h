/* A SELECT of the syntax tree that reads straight from one lake table: what rewrites work on. */
#ifndef SQL_PLAN_LAKE_SELECT_H
#define SQL_PLAN_LAKE_SELECT_H

#include "sql/duck/tree.h"
#include "sql/scan/binding.h"

struct lake_select {
    varve_sql *sql;
    json_t *node;
    const struct pin *pin;
    const char *alias; /* By which the query knows the table. */
};

/* False for any other node, and for one that samples the table or renames its columns. */
bool lake_select_open(varve_sql *sql, json_t *node, struct lake_select *out);

/* The same for one table of a FROM clause, such as a side of a join. It leaves `node` NULL. */
bool lake_select_open_table(varve_sql *sql, const json_t *from, struct lake_select *out);

/* The lake table that a table of a FROM clause reads, by any route; else NULL. */
const struct pin *lake_select_find_table(varve_sql *sql, const json_t *from);

/* Gives such a read this flag. False if out of memory. */
bool lake_select_ask(json_t *from, const char *flag);

/* The table's column that an expression names, or -1. For places where columns hide aliases, such
 * as WHERE and the arguments of aggregates. */
int lake_select_column(const struct lake_select *select, const json_t *expression);

/* The item of the select list that has this alias, or NULL. `name` may be NULL. */
json_t *lake_select_aliased(const struct lake_select *select, const char *name);

/* The item that a number in ORDER BY or GROUP BY stands for, or NULL. */
json_t *lake_select_numbered(const struct lake_select *select, const json_t *expression);

/* Whether an item is `*` or `table.*` and no more. */
bool lake_select_is_plain_star(const json_t *item);

/* The column that an expression stands for whether or not aliases hide columns, or -1. */
int lake_select_resolve(const struct lake_select *select, const json_t *expression);

/* Whether the WHERE clause depends on nothing but the row's own columns, so that DuckDB cannot
 * keep part of it from the scan unnoticed. */
bool lake_select_has_plain_filter(const struct lake_select *select, bool allow_subqueries);

/* Whether a term of `where`, which is about the table, leaves one value of the column. */
bool lake_select_fixes(const struct lake_select *select, json_t *where, int column);

/* The arguments of varve_scan that a route needs. Those that are NULL are left out. */
struct route {
    enum read_mode mode;
    json_t *column_names; /* An array of strings. */
    json_t
        *aggregates; /* For each, three expressions of text: its function, column and argument. */
    json_t *windows; /* An array of expressions of text; see scan/windows.h. */
    json_t *newest;  /* An expression, like the next. */
    json_t *ends;
    json_t *bucket;
    json_t *origin;
    json_t *zone;
    json_t *unit; /* Of date_trunc, if that and not time_bucket makes the buckets in the zone. */
    bool partial_groups;     /* As in varve/aggregate.h. */
    json_t *outputs;         /* Names for the results, null to omit one; NULL for the table's. */
    bool needs_modern_times; /* See time_grain.h. */
};

/* A new reference to the table by that route. */
json_t *lake_select_make_read(const struct lake_select *select, const struct route *route);

/* Replaces the table with a read by that route, and moves the WHERE clause into it. The route's
 * members are borrowed. */
varve_status lake_select_reroute(struct lake_select *select, const struct route *route,
                                 varve_error *err);

#endif
