/* A snapshot whose manifests keep no entry of a file that an earlier one removed, and which drops
 * the delete files that apply to nothing. Such entries have the bounds of rows that are gone. */
#ifndef TABLE_COMMIT_PURGE_H
#define TABLE_COMMIT_PURGE_H

#include "table/commit/transaction.h"

#define SUMMARY_PURGED "varve.purged-manifests"

static inline varve_status transaction_purge_manifests(struct transaction *transaction,
                                                       varve_error *err)
{
    return transaction_set_summary(transaction, SUMMARY_PURGED, "true", err);
}

#endif
