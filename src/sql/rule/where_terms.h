/* What a term of a WHERE clause asks of one lake table. */
#ifndef SQL_PLAN_WHERE_TERMS_H
#define SQL_PLAN_WHERE_TERMS_H

#include "sql/plan/lake_select.h"

struct term_contents {
    bool has_key;
    bool has_time;
    bool has_value;
    bool has_more; /* Than those and stable functions: another table's column, or a subquery. */
};

/* A name in a subquery counts unless that is known to stand alone. */
struct term_contents term_read_contents(const struct lake_select *table, json_t *term);

/* Whether it only compares columns with constants, in ways that the scan is expected to apply. */
bool term_is_simple(const struct lake_select *table, json_t *term);

/* The column that a reference may read, be it a field of that, or -1. For the whole row it is the
 * number of columns. */
int term_find_column(const struct lake_select *table, const json_t *reference);

#endif
