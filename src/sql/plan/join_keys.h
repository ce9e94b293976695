/* Prunes the large side of a join by the keys that the small side has.
 *
 * A rewrite gives the two reads one link number. When the large one starts, it first reads the
 * small table's join column under the filters that DuckDB gave that side. The join itself stays
 * with DuckDB, so doing nothing is always right. */
#ifndef SQL_PLAN_JOIN_KEYS_H
#define SQL_PLAN_JOIN_KEYS_H

#include "base/intern.h"
#include "sql/scan/binding.h"

/* All zero is empty. */
struct join_keys {
    varve_filter filter; /* Keeps every row unless keys were found. */
    struct intern distinct;
    varve_literal *values;
};

/* Whether columns of these types are equal exactly when their stored values are. */
bool join_keys_can_match(const struct type *a, const struct type *b);

varve_status join_keys_read(const struct binding *large, struct join_keys *out, varve_error *err);
void join_keys_reset(struct join_keys *keys);

#endif
