/* Bookmarks: named texts that change together with a table's rows; see varve/commit.h.
 *
 * A bookmark is a key in the summary of the snapshot that set it, and our commits copy it to each
 * later one, so a rollback takes it back along with the rows. Other engines copy nothing, and may
 * expire every snapshot that has it. For that case a table property of the same name holds
 * "<sequence number>:<value>", which counts for the snapshots after that number. */
#ifndef TABLE_COMMIT_BOOKMARKS_H
#define TABLE_COMMIT_BOOKMARKS_H

#include "table/commit/transaction.h"
#include "varve/commit.h"

#define BOOKMARK_PREFIX "varve.bookmark."

/* `*value` borrows from the metadata, and is NULL if there is no such bookmark. */
varve_status bookmark_find(const struct metadata *metadata, const char *name, const char **value,
                           varve_error *err);

/* Takes the bookmark of the transaction's options into its own memory, and checks it. */
varve_status bookmark_begin(struct transaction *transaction, varve_error *err);

/* Whether the transaction has a commit to make for its bookmark alone. */
bool bookmark_moves(const struct transaction *transaction);

/* At the start of an attempt: VARVE_CONFLICT unless the bookmark is as expected; then moves it. */
varve_status bookmark_apply(struct transaction *transaction, const struct metadata *base,
                            varve_error *err);

/* For an attempt that changes anything: passes on the bookmarks that it does not move. */
varve_status bookmarks_carry(struct transaction *transaction, const struct metadata *base,
                             bool makes_snapshot, varve_error *err);

#endif
