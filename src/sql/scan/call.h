/* Which calls of a query the aggregating scan can compute, and by what name it knows them. */
#ifndef SQL_SCAN_CALL_H
#define SQL_SCAN_CALL_H

#include "sql/plan/grouping.h"

struct scan_call {
    const char *function;
    const struct field *column;
    const json_t *argument; /* A constant expression, or NULL. */
    bool counts;            /* No rows give 0, not null. */
};

/* For the time-series functions, and picks by time. False for any other expression. */
bool scan_call_read(const struct grouping *grouping, const json_t *call, struct scan_call *out);

/* A new expression for the argument as the scan takes it: text, empty if there is none. */
json_t *scan_call_make_argument(const struct scan_call *call);

/* What one aggregating read computes for a query. */
struct scan_calls {
    const struct grouping *grouping; /* Of the scan. */
    struct route *route;             /* Its aggregates and outputs are added to. */
    bool is_final; /* Each of the scan's groups is one of the query's, and comes once. */
};

/* A new expression over the read's outputs that has the value and the type of an aggregate call
 * over the table's rows. If the groups are final it has no aggregate. Otherwise its aggregates have
 * no FILTER, and combine any of the scan's groups, each any number of times.
 *
 * NULL if the scan cannot compute the call; the route is then of no more use. */
json_t *scan_calls_add(struct scan_calls *calls, const json_t *call);

/* Makes the scan group by an expression of the table's other columns too, and gives a new reference
 * to that output. NULL if the scan cannot evaluate it, or if it is likely to give many groups. */
json_t *scan_calls_add_group(struct scan_calls *calls, const json_t *expression);

/* The type of a column or of an expression's text; NULL if it is neither. */
const struct type *scan_input_type(const struct type *schema, struct arena *arena,
                                   const char *text);

/* For an aggregate as a route passes it, with a second column in `argument`: puts that in its
 * place, and finds the type that varve/aggregate.h promises. False if there is none. */
bool scan_call_complete(const struct pin *pin, struct arena *arena, varve_aggregate *aggregate,
                        struct type *type);

#endif
