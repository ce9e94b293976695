/* The tolerance of an ASOF JOIN: a second inequality in ON, which bounds the distance between the
 * two times. The nearest row passes it if any does, so it may be tested after the match. */
#ifndef SQL_PLAN_ASOF_TOLERANCE_H
#define SQL_PLAN_ASOF_TOLERANCE_H

#include "sql/duck/tree.h"

/* `lesser` < `greater`, or <=. Both are borrowed. */
struct inequality {
    json_t *lesser;
    json_t *greater;
    bool is_strict;
};

/* False for any other expression. */
bool asof_read_inequality(const json_t *term, struct inequality *out);

/* Whether `term` is a tolerance, as written or as the next function leaves it, for the join that
 * goes by `order`. */
bool asof_is_tolerance(const json_t *term, const struct inequality *order);

/* DuckDB refuses a second inequality. This gives those of a SELECT_NODE a form that it takes. */
varve_status asof_expand_tolerances(json_t *select, bool *changed, varve_error *err);

#endif
