/* A hold asks the table's other writers to wait a little, so that a commit which conflicts with
 * every other can land beside a steady stream.
 *
 * It is a courtesy, and no commit's correctness rests on it. A writer that has waited it out, or
 * whose clock is past it, lifts it, so a holder that dies stalls the table once. */
#ifndef TABLE_COMMIT_HOLD_H
#define TABLE_COMMIT_HOLD_H

#include "table/commit/transaction.h"

#define PROPERTY_HOLD "varve.hold"

/* Commits a hold for `holder`, whose own commit passes and lifts it. A duration of 0 lifts it now.
 */
varve_status hold_set(struct transaction *holder, int64_t duration_us, varve_error *err);

/* At the start of an attempt. If `*must_wait`, the attempt ends, and hold_wait comes before the
 * next. */
varve_status hold_meet(struct transaction *transaction, const struct table_state *base,
                       bool *must_wait, varve_error *err);

/* Lets go of the table's commit lock meanwhile, which the holder may need. */
void hold_wait(struct transaction *transaction, bool is_remote);

#endif
