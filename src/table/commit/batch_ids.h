/* The batch ids that a table has seen.
 *
 * An id is in the summary of its snapshot, and counts while that is an ancestor of the current one.
 * So that it outlasts the snapshot, whoever expires that, the same commit puts a 64-bit hash of it
 * into a table property. From there the hashes move on to table/commit/batch_files.h.
 *
 * The property also has the sequence number of each, and the places where a snapshot's parent is
 * not the one numbered before it. So the ancestors of any snapshot can still be told from what a
 * rollback undid, whichever engine rolls back. docs/format.md has its form. */
#ifndef TABLE_COMMIT_BATCH_IDS_H
#define TABLE_COMMIT_BATCH_IDS_H

#include "table/commit/transaction.h"

#define SUMMARY_BATCH_ID "timelake.batch-id"
#define PROPERTY_BATCH_IDS "varve.expired-batch-ids"
#define PROPERTY_BATCH_IDS_AFTER "varve.batch-ids-after"
#define PROPERTY_BATCH_IDS_DOUBTED "varve.batch-ids-doubted"
#define BATCH_IDS_IN_PROPERTY 512
#define BATCH_ID_MAX_BYTES 1024

varve_status batch_id_check(const char *batch_id, varve_error *err);

/* Has the commit remember one of any number of ids, by its hash alone. It is for the caller to make
 * sure that the state it builds on does not know the id. */
varve_status batch_ids_add(struct transaction *transaction, const char *batch_id, varve_error *err);

/* VARVE_NOT_FOUND if a file of ids is gone, as it may be for a state that is out of date.
 * VARVE_EXISTS for an id in doubt. */
varve_status batch_id_is_known(const struct table_state *state, const char *batch_id, bool *known,
                               varve_error *err);

/* For an attempt at a commit: the ids that `base` has seen are forgotten after it, or else in
 * doubt. */
varve_status batch_ids_set_aside(struct transaction *transaction, const struct metadata *base,
                                 bool forgets, varve_error *err);

/* For an attempt at a commit, once it has all its own updates: adds what remembers the ids. */
varve_status batch_ids_carry(struct transaction *transaction, const struct table_state *base,
                             bool makes_snapshot, varve_error *err);

#endif
