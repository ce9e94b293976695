/* Finds how coarse time can be made without changing an expression of it. */
#ifndef SQL_PLAN_TIME_GRAIN_H
#define SQL_PLAN_TIME_GRAIN_H

#include "sql/plan/lake_select.h"

/* All zero: the time does not matter. */
struct grain {
    int64_t us;        /* Divides a day. */
    int64_t early_us;  /* So long before midnight in UTC a grain starts. */
    bool needs_modern; /* It holds only for times of which span_is_modern. */
};

/* If `step` is a function that drops the finer parts of the table's time, such as hour(ts), narrows
 * `grain` until it is constant within that. */
bool time_grain_narrow(const struct lake_select *select, json_t *step, struct grain *grain);

/* The length of the grains if the expression, such as floor(epoch(ts) / 300) * 300, has one value
 * throughout each and another for every other. Otherwise 0. */
int64_t time_grain_labelled(const struct lake_select *select, const json_t *expression);

/* The microseconds of a literal width, in which a month has 30 days. False if it is none. */
bool time_grain_read_width(varve_sql *sql, json_t *width, int64_t *out);

/* Whether an expression is a cast to a type without parameters of this name. */
bool time_is_cast_to(const json_t *expression, const char *type);

/* What name(time) or date_part('name', time) takes, or NULL. */
json_t *time_part_argument(const json_t *expression, const char *name);

#endif
