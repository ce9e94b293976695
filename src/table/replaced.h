/* A table that has been replaced: one commit gave it another schema, contract and rows. Its earlier
 * snapshots are of what was in effect another table, and must be read by that one's contract, so a
 * property keeps it for as long as there are any. Nothing here does I/O. */
#ifndef TABLE_REPLACED_H
#define TABLE_REPLACED_H

#include "table/definition.h"

#define PROPERTY_REPLACED "varve.replaced"

/* In the summary of a replacing snapshot that has the same rows as its parent. */
#define SUMMARY_REWRITTEN "varve.rewritten"

/* The updates, in the arena, that give the table of `base` the definition. It keeps its settings
 * for upkeep, and other programs' properties, where the definition names none. */
varve_status replaced_plan(struct arena *arena, const struct table_state *base,
                           const struct table_definition *definition, struct change *out,
                           varve_error *err);

/* The text of the property, in the arena, once the table of `base` has been replaced. */
varve_status replaced_record(struct arena *arena, const struct metadata *base, bool keeps_rows,
                             const char **out, varve_error *err);

/* The lowest id that a new sort order may have. */
varve_status replaced_next_sort_order_id(const struct metadata *metadata, int32_t *id,
                                         varve_error *err);

/* Whether what was planned for the one, with its new ids, holds for the other. */
bool replaced_is_defined_alike(const struct metadata *a, const struct metadata *b);

/* Whether the table has been replaced between the two, and each time kept its rows. */
bool replaced_only_by_rewrites(const struct metadata *earlier, const struct metadata *later);

/* Changes with each replacement. */
int64_t replaced_stamp(const struct metadata *metadata);

/* Whether the table was replaced after the one snapshot, up to the other. */
varve_status replaced_between(const struct metadata *metadata, const struct snapshot *one,
                              const struct snapshot *other, bool *out, varve_error *err);

/* The state as it was defined just before it was next replaced after `snapshot`; NULL if it has not
 * been since. */
varve_status replaced_state_at(const struct table_state *state, const struct snapshot *snapshot,
                               struct table_state **out, varve_error *err);

#endif
