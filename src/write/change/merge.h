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

/* A merge sets a column whole, so it refuses a `given` struct that lacks fields of the column's. */
varve_status merge_check_fields(const struct type *given, const struct field *column,
                                varve_error *err);

/* That refusal. `who` is the subject of its sentence. */
varve_status merge_refuse_partial(const char *who, const struct field *parent,
                                  const struct field *field, varve_error *err);

#endif
