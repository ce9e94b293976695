/* Functions whose meaning depends on the query around them, which DuckDB cannot define. Their calls
 * are spelled out in the tree, by the files of sql/expand. Unlike a rewrite, this has no switch. */
#ifndef SQL_PLAN_EXPAND_H
#define SQL_PLAN_EXPAND_H

#include "sql/plan/origin.h"

/* All but the time-series aggregates, before the rules look at the tree. */
varve_status expand_functions(varve_sql *sql, json_t *root, bool *changed, varve_error *err);

/* The time-series aggregates, unless a rule has handed them to the scan. */
varve_status expand_aggregates(varve_sql *sql, json_t *root, bool *changed, varve_error *err);

/* An expression in which the columns "#0" to "#9" stand for arguments. Its windows get the given
 * partitions and orders. All are borrowed. */
struct pattern {
    const char *text;
    json_t *arguments[10];
    json_t *partitions; /* May be NULL. */
    json_t *order;      /* An expression, by which rows rise. May be NULL. */
    json_t *orders;     /* Or else the items of an ORDER BY. */
};

/* Replaces `node`, which may own what the pattern borrows. */
varve_status expand_pattern(varve_sql *sql, const struct pattern *pattern, json_t *node,
                            varve_error *err);

/* Whether `node` calls the function of this name, and not a user's macro that hides it. */
bool expand_calls(const varve_sql *sql, const json_t *node, const char *name);

/* Each spells out a call if it is one of its own. The first takes the windows over a series, and
 * histogram. `scope` is the query that has the call, and may be NULL. */
varve_status expand_series(varve_sql *sql, json_t *call, bool *changed, varve_error *err);
varve_status expand_date_bin(struct tracer *tracer, const struct scope *scope, json_t *call,
                             bool *changed, varve_error *err);

/* The same for time_bucket in a zone, after the rules: zone_edges.h gives the scan the same
 * buckets. */
varve_status expand_zoned_bucket(varve_sql *sql, json_t *call, bool *changed, varve_error *err);

#define GAPFILL "time_bucket_gapfill"
#define GAPFILL_MISUSED                                                                           \
    "locf and " GAPFILL " need a query that has the latter in its GROUP BY, with nothing around " \
    "it"

/* If the scope's SELECT_NODE calls that, gives it the buckets that have no rows. See
 * expand/gapfill.h. */
varve_status expand_gapfill(struct tracer *tracer, const struct scope *scope, bool *changed,
                            varve_error *err);

/* For a table of a FROM clause that calls sessions or runs. The first makes a subquery of the table
 * that it names, before names are resolved. */
varve_status expand_episodes_table(varve_sql *sql, json_t *from, varve_error *err);
varve_status expand_episodes(struct tracer *tracer, const struct scope *scope, json_t *from,
                             bool *changed, varve_error *err);

/* The query of a pattern that is a subquery, as a new reference, with a copy of `table` in place of
 * the table "#source". NULL if out of memory. */
json_t *expand_take_query(const json_t *subquery, json_t *table);

struct signature {
    const char *usage;
    const char *const *names; /* NULL after the last. */
    size_t required;
    size_t positional; /* Those from here on can only be named. */
    size_t skipped;    /* So can this one, unless it is 0. */
};

/* Sets one of `out` for each name: an argument of the call, or NULL if it is left out or is NULL.
 */
varve_status expand_read_arguments(const json_t *call, const struct signature *signature,
                                   json_t **out, varve_error *err);

/* Whether a call without OVER is of an aggregate, or of a user's macro that hides one. */
bool expand_is_aggregate(varve_sql *sql, json_t *call);

/* What an origin converts to local time, or NULL. */
json_t *expand_find_converted(const json_t *origin);

/* Turns the argument `name` of a function into an INTERVAL: text and numbers are durations as the
 * aggregates take them. If `time` is given and is a number or a date, a number stays one. */
varve_status expand_duration(varve_sql *sql, const char *function, const char *name,
                             json_t *duration, json_t *time, varve_error *err);

/* For patterns. DuckDB subtracts times in microseconds, and in days of the session's zone. */
#define SECONDS_BETWEEN(from, to)                                                                \
    "CASE WHEN suffix(typeof(" to "), 'NS') THEN (epoch_ns(" to ") - epoch_ns(" from ")) / 1e9 " \
    "ELSE (epoch_us(" to ") - epoch_us(" from ")) / 1e6 END"

/* Gives a call another function. False if out of memory. */
bool expand_rename(json_t *call, const char *name);

/* A condition for patterns, which DuckDB folds while it binds. */
#define IS_TIME(expression) "(typeof(" expression ") SIMILAR TO 'DATE|TIMESTAMP[A-Z_ ]*')"

/* The same of a lake table's column. */
bool expand_is_time(const struct type *type);

/* An item of ORDER BY, which rises. */
json_t *expand_make_order(const json_t *expression);

/* Of a time-series aggregate. */
json_t *expand_time_argument(const json_t *call);

/* These two spell out the aggregates of the scope's SELECT_NODE, in this order. The first settles
 * which argument is the time, and how ties go. The second adds the steps between time buckets. */
varve_status expand_readings(struct tracer *tracer, const struct scope *scope, bool *changed);
varve_status expand_steps(struct tracer *tracer, const struct scope *scope, bool *changed,
                          varve_error *err);

/* Whether `time` is a column of a lake table, whose whole series key the query groups by. */
bool expand_groups_by_series(struct tracer *tracer, const struct scope *scope, const json_t *time);

/* Refuses a function over steps whose FILTER may cut stretches of time out of a series. */
varve_status expand_check_filter(struct tracer *tracer, const struct scope *scope,
                                 const json_t *call, varve_error *err);

/* For a function over steps that shares none between `partitions`, which are those of its window or
 * what its query groups by. `*guard` is new, or NULL if they cannot divide a series. Applied to
 * what the call has become, it makes the query fail if they do. */
varve_status expand_make_guard(struct tracer *tracer, const struct scope *scope, const json_t *call,
                               const json_t *partitions, json_t **guard, varve_error *err);
varve_status expand_apply_guard(varve_sql *sql, const json_t *guard, json_t *call,
                                varve_error *err);

/* Moves all of a SELECT_NODE that comes before its windows into a subquery, and gives that; or NULL
 * if out of memory. The node has no star among its items, and no GROUP BY ALL. */
json_t *expand_split_off_windows(json_t *node);

/* What GROUP BY ALL stands for: a new array of numbers of items, as expressions. NULL for a
 * SELECT_NODE that groups in another way. */
varve_status expand_find_groups(varve_sql *sql, json_t *node, json_t **numbers, varve_error *err);

/* Makes the node group by those. False if out of memory. */
bool expand_set_groups(json_t *node, json_t *numbers);

/* Lists the groups of a SELECT_NODE whose GROUP BY ALL DuckDB would get wrong. */
varve_status expand_group_by_all(varve_sql *sql, json_t *node, bool *changed, varve_error *err);

/* Lets a SELECT_NODE that names a column of row lineage read it from its tables. */
varve_status expand_lineage(varve_sql *sql, json_t *node, bool *changed, varve_error *err);

#endif
