/* What the files of the rule in split.c share. */
#ifndef SQL_PLAN_SPLIT_H
#define SQL_PLAN_SPLIT_H

#include "sql/rule/time_grain.h"
#include "sql/scan/call.h"

/* In the order in which they are tried. */
enum split_way {
    SPLIT_FINAL,     /* The scan's groups are the query's. */
    SPLIT_BY_BUCKET, /* All uses of the time, if any, are one bucket that the scan can make. */
    SPLIT_BY_GRAIN,
    SPLIT_FINAL_BY_VALUES /* As the first, even with groups of other columns or tests of keys. */
};

enum split_clause {
    CLAUSE_OF_ROWS,
    CLAUSE_OF_GROUPS,
    CLAUSE_ORDER /* Where aliases hide columns, and ALL is a star. */
};

/* What the scan must group by, for the expressions so far. */
struct split_uses {
    struct grouping grouping;
    struct grain grain;
};

struct split {
    struct lake_select table; /* With the query as written. */
    json_t *tables;           /* All of its FROM clause. */
    const json_t *outer_join; /* The LEFT JOIN whose right side the table is, or NULL. */
    enum split_way way;
    enum split_clause clause;
    struct split_uses uses;
    struct route route;
    json_t *values; /* The expressions of other columns that the scan groups by. */
    bool may_add_values;
    bool feeds_whole_window;
    bool
        needs_own_groups; /* An aggregate holds only if no two of the scan's groups are combined. */
    json_t *kept;         /* Owns the bucket and its origin. */
    const char *why;      /* Not. */
};

static inline bool split_is_final(const struct split *self)
{
    return self->way == SPLIT_FINAL || self->way == SPLIT_FINAL_BY_VALUES;
}

bool split_has_groups(const struct split *self);

/* Whether final figures go out as the scan gives them, with no GROUP BY above. */
bool split_drops_grouping(const struct split *self);

/* A new expression over the scan's groups for one of a row, if it is the same for all rows of a
 * group once the scan groups by more. Otherwise NULL. Only with `adds_values` may that be by other
 * columns than keys and time, and only those stay after a failure. */
json_t *split_make_above(struct split *self, const json_t *expression, bool adds_values);

/* False if a joined table has one of the expression's columns too. */
bool split_is_own(struct split *self, json_t *expression);

/* A new expression over the scan's groups for a call of an aggregate, or NULL. */
json_t *split_aggregate(struct split *self, json_t *call);

#endif
