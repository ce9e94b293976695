/* Keeps PROPERTY_EXPIRED_BEFORE true of the current snapshot, through retention and rollbacks.
 * docs/format.md has the form of the values that earlier snapshots had. */
#ifndef TABLE_EXPIRED_H
#define TABLE_EXPIRED_H

#include "table/commit/transaction.h"

/* Sets it, and remembers the value of the snapshots that `base` has. */
varve_status expired_set(struct transaction *transaction, const struct metadata *base,
                         int64_t before_us, varve_error *err);

/* For a rollback: gives it the value that it had in `target`. */
varve_status expired_roll_back(struct transaction *transaction, const struct metadata *base,
                               const struct snapshot *target, varve_error *err);

#endif
