/* Deletes the rows that a policy lets go of. Rows without an offset are other writers', and stay.
 * Every delete fails with VARVE_CONFLICT if the target's position has moved. */
#ifndef STREAM_RETENTION_H
#define STREAM_RETENTION_H

#include "stream/review.h"
#include "stream/target.h"

/* Applies the policy of a claimed table, and adds to `*deleted`. `*applied`, which starts as 0,
 * lets a later call see that there is nothing new to do. */
varve_status retention_apply(struct target *target, const struct review *review, uint64_t *applied,
                             uint64_t *deleted, varve_error *err);

/* Deletes all of the binding's rows. */
varve_status retention_clear(struct target *target, uint64_t *deleted, varve_error *err);

#endif
