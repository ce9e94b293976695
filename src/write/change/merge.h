/* Merges: updates that may also delete and add rows.
 *
 * A merge decides by what it did not find, too. So besides an update's conflicts, it has one if
 * another merge has meanwhile written a row that it looked for. An append that does so comes after
 * it, as if it had been later; unless it has the key of a row that the merge writes. */
#ifndef WRITE_CHANGE_MERGE_H
#define WRITE_CHANGE_MERGE_H

#include "write/change/change.h"
#include "write/key_set.h"

/* The summary key that marks a merge's commit: how many rows it changed or added. */
#define SUMMARY_MERGED_ROWS "varve.merged-rows"

/* Makes a change of the kind CHANGE_UPDATE, with a view, a merge. */
struct merging {
    /* If set, the rows have no addresses, and are matched by the table's key. They are written to
     * these files, which stay if the change fails. Otherwise they are as for SIEVE_MERGE. */
    struct new_files *by_key;
    const struct key_set *sought; /* What the caller looked for. NULL: any row. */
};

/* varve_table_merge. Of `change` it takes the rows, the batch id, the progress and the options. */
varve_status write_merge(struct table *table, const struct row_change *change,
                         struct change_result *result, varve_error *err);

#endif
