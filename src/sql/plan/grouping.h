/* A SELECT that groups a lake table by columns of its series key and at most one time bucket. */
#ifndef SQL_PLAN_GROUPING_H
#define SQL_PLAN_GROUPING_H

#include "sql/plan/lake_select.h"

#define GROUPING_MAX_KEYS 32

struct grouping {
    const struct lake_select *select;
    int keys[GROUPING_MAX_KEYS]; /* Columns of the table. */
    size_t key_count;
    json_t *bucket; /* A call of time_bucket or date_trunc, a cast to DATE, or NULL. */
    json_t *others; /* See grouping_read_any. */
};

/* False if the query groups by anything else. One that does not group has an empty grouping. */
bool grouping_read(const struct lake_select *select, struct grouping *out);

/* The same, but other groups are added to `others`. With GROUP BY ALL, so are all other items. */
bool grouping_read_any(const struct lake_select *select, json_t *others, struct grouping *out);

/* The item that an expression of GROUP BY stands for, or else itself. */
json_t *grouping_resolve(const struct lake_select *select, json_t *expression);

/* The time that an expression puts into buckets, or NULL if it is no spelling of a bucket. */
json_t *grouping_bucketed_time(const json_t *expression);

/* Whether the scan can make these buckets. */
bool grouping_is_bucket(const struct lake_select *select, const json_t *expression);

bool grouping_has_key(const struct grouping *grouping, int column);
bool grouping_is_unnest(const json_t *node);

/* Whether the bucket follows the clock of a zone that may not be UTC. */
bool grouping_is_in_zone(const struct grouping *grouping);

/* Sets the route's `bucket`, `zone` and `unit`, which are new, and `origin`, which is borrowed.
 * False if out of memory. */
bool grouping_route_bucket(const struct grouping *grouping, struct route *route);

/* The bucket's width, as a new expression. */
json_t *grouping_make_width(const struct grouping *grouping);

#endif
