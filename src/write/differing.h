/* Rows of one input that have one dedup key, but other values. Dedup keeps one of them, which is
 * right for a correction, and loses data if the key is too short to tell rows apart. So they are
 * counted; and where nobody chose the rule, the table's first load is refused. */
#ifndef WRITE_DIFFERING_H
#define WRITE_DIFFERING_H

#include "write/marks.h"

/* Whether the table's rule drops rows, rather than merging or keeping them. */
static inline bool differing_are_lost(const struct table_state *state)
{
    return state->contract.dedup_rule == DEDUP_LAST || state->contract.dedup_rule == DEDUP_FIRST;
}

/* Whether nobody chose that rule, and the table has never had a row. */
bool differing_are_refused(const struct table_state *state);

/* Whether rows that differ in this column of the table are different rows. */
bool differing_column_counts(const struct table_state *state, size_t position);

/* The refusal. `pair` is a batch of two such rows in the table's schema, whose columns outside the
 * series key are flat. */
varve_status differing_refuse(const struct table_state *state, const struct vector *pair,
                              varve_error *err);

/* Adds to `count` those among the files of a view, or refuses them. `files` and `left_out` are as
 * in a scan request. */
varve_status differing_count(const struct view *view, const struct manifest_entry *const *files,
                             const uint8_t *const *left_out, uint64_t *count, varve_error *err);

/* For a table with a primary key: adds to `count` the rows of `copies` that are in `losers`, and
 * differ from the copy that is not. */
varve_status differing_count_losers(const struct marks *copies, const struct marks *losers,
                                    uint64_t *count, varve_error *err);

#endif
