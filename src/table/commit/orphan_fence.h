/* Keeps a writer that stalled from committing files that were deleted as orphans meanwhile.
 *
 * Before it deletes anything, orphan cleanup commits a higher PROPERTY_ORPHAN_FENCE. A writer
 * therefore either commits first, and its files are no orphans, or builds on a version with the new
 * fence. Only the store's own times are compared, so no clock of a process matters. */
#ifndef TABLE_COMMIT_ORPHAN_FENCE_H
#define TABLE_COMMIT_ORPHAN_FENCE_H

#include "table/commit/transaction.h"

/* -1 if it was never set. */
int64_t orphan_fence_of(const struct table_state *state);

/* VARVE_CONFLICT if a cleanup between the transaction's beginning and `base` may have taken one of
 * its new files. Makes no request if there was none. */
varve_status orphan_fence_check(const struct transaction *transaction,
                                const struct table_state *base, varve_error *err);

#endif
