/* Which calls of a query the aggregating scan can compute, and by what name it knows them. */
#ifndef SQL_SCAN_CALL_H
#define SQL_SCAN_CALL_H

#include "sql/plan/grouping.h"

struct scan_call {
    const char *function;
    const struct field *column; /* NULL for count(*). */
    const json_t *argument;     /* A constant expression, or NULL. */
    bool counts;                /* No rows give 0, not null. */
};

/* False for any other expression. */
bool scan_call_read(const struct grouping *grouping, const json_t *call, struct scan_call *out);

/* A new expression for the argument as the scan takes it: text, empty if there is none. */
json_t *scan_call_make_argument(const struct scan_call *call);

/* The type that varve/aggregate.h promises. NULL if the table has no such column. */
const struct type *scan_call_type(const struct pin *pin, const varve_aggregate *aggregate);

#endif
