/* The batch ids that a table has seen. Nothing here does I/O.
 *
 * An id is in the summary of its snapshot, and counts while that is an ancestor of the current one.
 * A commit that removes snapshots moves their ids to a table property, as 64-bit hashes, of which
 * the newest BATCH_IDS_KEPT are kept. Other commits only carry that text along.
 *
 * The property also has the sequence number of each, and the places where a snapshot's parent is
 * not the one numbered before it. So the ancestors of any snapshot can still be told from what a
 * rollback undid, whichever engine rolls back. docs/format.md has its form. */
#ifndef TABLE_BATCH_IDS_H
#define TABLE_BATCH_IDS_H

#include "iceberg/update.h"

#define SUMMARY_BATCH_ID "timelake.batch-id"
#define PROPERTY_BATCH_IDS "varve.expired-batch-ids"
#define BATCH_IDS_KEPT 1000
#define BATCH_ID_MAX_BYTES 1024

bool batch_id_is_known(const struct metadata *metadata, const char *batch_id);

/* The update of the property that must go with `updates`, in the arena. `*needed` is false, as for
 * any commit that removes no snapshot, if there is none. */
varve_status batch_ids_carry(struct arena *arena, const struct metadata *metadata,
                             const struct update *updates, size_t count, struct update *out,
                             bool *needed, varve_error *err);

#endif
