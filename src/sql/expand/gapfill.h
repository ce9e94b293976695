/* What the files that spell out time_bucket_gapfill share. The query becomes four, each reading the
 * one before:
 *
 *   groups  its own FROM, WHERE, groups and aggregates, by plain time_bucket, for the rules to
 * route joined  those, and a row of nulls for each bucket of the range that a series lacks fills
 * two sets of windows: the functions over steps in empty buckets, then locf and interpolate itself
 * its items, HAVING and the rest, over columns of those */
#ifndef SQL_EXPAND_GAPFILL_H
#define SQL_EXPAND_GAPFILL_H

#include "sql/plan/expand.h"

/* Of time_bucket_gapfill. */
enum gapfill_argument {
    GAPFILL_WIDTH,
    GAPFILL_TIME,
    GAPFILL_ZONE,
    GAPFILL_START,
    GAPFILL_FINISH,
    GAPFILL_ORIGIN,
    GAPFILL_LOOK_BACK,
    GAPFILL_LOOK_AHEAD,
    GAPFILL_ARGUMENT_COUNT
};

struct gapfill {
    struct tracer *tracer;
    const struct scope *scope; /* Of the query as it was written. */
    json_t *call;
    json_t *arguments[GAPFILL_ARGUMENT_COUNT]; /* Within `call`. NULL if left out. */
    json_t *items; /* Of groups: the bucket, the keys, the aggregates. */
    json_t *names; /* Of those. */
    json_t *keys;  /* References to the keys. */
    json_t *steps; /* The items of the first set of windows. */
    json_t *fills; /* Those of the second. */
};

/* Whether the two are the same expression of the query as it was written. */
bool gapfill_same(const struct gapfill *self, const json_t *a, const json_t *b);

/* A new call of time_bucket, for a time that it takes over. */
json_t *gapfill_make_bucket(const struct gapfill *self, json_t *time);

/* `*joined` is a new query that reads `groups`, a SELECT_NODE, whose WHERE it may widen. Besides
 * `names` it has the columns "#present", "#end" (of the bucket) and "#in_range". */
varve_status gapfill_join_range(const struct gapfill *self, json_t *groups, json_t **joined,
                                varve_error *err);

#endif
