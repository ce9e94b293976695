/* A first query that lists the keys and times of a join's small side, by which the scan of its
 * large side seeks. Its value is the `windows` of READ_PROBED_WHERE or READ_SPANS. */
#ifndef SQL_RULE_PROBES_H
#define SQL_RULE_PROBES_H

#include "sql/plan/lake_select.h"

#define MOST_PROBES 10000

/* All is borrowed. */
struct probes {
    const struct lake_select *table; /* The large side. */
    const json_t *keys;              /* Names of its key columns. */
    json_t *values; /* Expressions of the small side: one for each key, and then the times. */
    int kind;       /* The digit that comes first. */
    const json_t *from;
    const json_t *where; /* May be NULL. */
};

/* Whether a table or a condition gives the same rows when it runs a second time. */
bool probes_may_repeat(varve_sql *sql, json_t *node);

/* Whether the scan can seek by this column, as a key or as the time. */
bool probes_take_column(const struct pin *pin, int column);

/* Sets `*out` to a new expression for the value, or to NULL if the plan has no room. */
varve_status probes_add(const struct probes *self, json_t **out, varve_error *err);

#endif
