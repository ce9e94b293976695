/* Numbering rows by the values of some expressions, for groups that are not runs of the scan. */
#ifndef SCAN_AGGREGATE_VALUE_GROUPS_H
#define SCAN_AGGREGATE_VALUE_GROUPS_H

#include "base/intern.h"
#include "column/expression/expression.h"

/* Numbers count from 0 in order of arrival, and last until it is cleared. All zero is empty. */
struct value_groups {
    struct value_level *levels;
    size_t level_count;
    struct buf numbers;
    struct buf codes;
    struct buf entry_codes;
    struct buf key;
};

/* Of `expressions`, which are borrowed, those that are NULL are left out. */
varve_status value_groups_init(struct value_groups *groups,
                               const struct expression *const *expressions, size_t count,
                               varve_error *err);
void value_groups_reset(struct value_groups *groups);
void value_groups_clear(struct value_groups *groups);

/* Gives a number for each row of whole vectors. They last until the next call. */
varve_status value_groups_find(struct value_groups *groups, const struct predicate_input *input,
                               const uint32_t **numbers, varve_error *err);

/* The values of each number, encoded as in column/key.h. */
const struct intern *value_groups_keys(const struct value_groups *groups);
size_t value_groups_memory(const struct value_groups *groups);

#endif
