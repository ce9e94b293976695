/* The rule for a query that needs only the first or the last few rows of each series, among those
 * that pass its filter.
 *
 * It changes only where the rows come from. The window, DISTINCT ON, aggregate, LIMIT or join
 * stays, and picks its answer from fewer rows. That is enough wherever all else that the pick goes
 * by is the same throughout a series. Only where the rows read are provably the answer is the pick
 * left out. scan/ends.h chooses the read. */
#ifndef SQL_PLAN_ENDS_H
#define SQL_PLAN_ENDS_H

#include "sql/plan/lake_select.h"

/* A time series in the FROM clause of `select.node`, alone or in a join. */
struct ends_table {
    struct lake_select select;
    json_t *reference;
};

bool ends_table_open(varve_sql *sql, json_t *node, json_t *reference, struct ends_table *out);
bool ends_table_is_alone(const struct ends_table *table);

/* What an expression depends on. */
enum {
    USES_KEYS = 1,
    USES_TIME = 2,
    USES_VALUES = 4,
    USES_OTHERS = 8, /* The columns of another table, or of an outer query. */
    USES_SUBQUERY = 16,
    USES_ALIAS = 32,
    USES_UNKNOWN = 64,
    VARIES_IN_SERIES = USES_TIME | USES_VALUES | USES_UNKNOWN
};

/* `aliases_may_hide` columns of the same name, as they do in ORDER BY. */
unsigned ends_uses(const struct ends_table *table, json_t *expression, bool aliases_may_hide);

/* The column that an expression stands for even where aliases hide columns, or -1. */
int ends_resolve(const struct ends_table *table, const json_t *expression);

/* Whether no table of the query can have a column of this name, nor a star give one. */
bool ends_names_only_item(const struct ends_table *table, const char *name);

/* Whether `join` is a JOIN of just these two, in either order. */
bool ends_joins_only(const json_t *join, const json_t *a, const json_t *b);

/* False for a JOIN whose right side only filters the left. */
bool ends_shows_right_side(const json_t *join);

/* Whether each term of a condition compares a column with constants, or uses only what is `spared`.
 * A read that cannot do without the whole filter costs a second plan where it does not get it. */
bool ends_scan_likely_applies(const struct ends_table *table, json_t *condition, unsigned spared);

/* Whether the joins and the WHERE clause treat all rows of a series alike, but for terms on the
 * table alone. In a join, copies of those are added to the array `terms`. */
bool ends_table_isolate(const struct ends_table *table, json_t *terms);

/* Is shown each table of a FROM clause, and strict conditions that its rows must meet to matter. A
 * JOIN among those stands for its USING clause. */
typedef varve_status ends_visitor(void *context, json_t *table, const json_t *terms,
                                  varve_error *err);
varve_status ends_visit_tables(json_t *node, ends_visitor *visit, void *context, varve_error *err);

/* The query behind a table of the FROM clause of `node`: a subquery, or a common table expression
 * of that same node. With `alone`, only if nothing else reads its rows. Else NULL. */
json_t *ends_find_query(json_t *node, const json_t *table, bool alone);

/* The rows that a query needs. The members are those of struct ends_read, and are borrowed. */
struct ends_demand {
    json_t *count; /* An expression. */
    bool earliest;
    bool with_ties;
    bool of_table;
    bool is_exact;
    bool takes_filter;
    const char *ranked_by;
    json_t *order; /* Names, like the next. Either may be NULL. */
    json_t *not_null;
};

/* Replaces the table with a read of those rows. With NULL `terms` the WHERE clause moves into the
 * read. Otherwise the read applies `terms`, which know the table as `alias`. */
varve_status ends_table_read(struct ends_table *table, const struct ends_demand *demand,
                             const json_t *terms, const char *alias, varve_error *err);

/* The value of varve_scan's argument `ends`. */
json_t *ends_make_argument(const struct ends_demand *demand);

/* The part of the rule for rows that are matched with the greatest or least time of their keys. */
varve_status ends_match_times(varve_sql *sql, json_t *node, bool *changed, varve_error *err);

#endif
