/* One try at a change, against one view. Private to this folder. */
#ifndef WRITE_CHANGE_ROUND_H
#define WRITE_CHANGE_ROUND_H

#include "write/change/change.h"
#include "write/copies.h"
#include "write/rows.h"

struct change_round {
    const struct row_change *change;
    struct transaction *transaction;
    const struct view *view;
    struct scan_stats *stats;
    struct arena arena;

    struct predicate filter; /* If the rows are selected. */
    struct marks removed;
    struct new_files *new_rows;
    struct row_counts new_counts;
    struct new_files rewritten;
    struct change_result result;
    bool meets_unseen;
};

static inline varve_status change_collision(varve_error *err)
{
    return error_set(err, VARVE_INVALID,
                     "two rows would have the same series and time; delete one of them first");
}

/* Marks the rows that the change is about, with all their copies, and writes updated rows. */
varve_status change_find_rows(struct change_round *round, varve_error *err);

/* A hook, which needs only the round's `view` and `removed`: VARVE_CONFLICT after a rollback, or if
 * a later commit has a copy of a row that is removed or new. */
varve_status change_check_later_commits(void *context, struct transaction *transaction,
                                        const struct table_state *base, varve_error *err);

/* Fails if more of the new rows are past retention than of the marked ones. */
varve_status change_check_retention(struct change_round *round, varve_error *err);

/* For an update of a time series without dedup: a source of the updated rows and of those that tie
 * with them, which it marks too. Close `*out` if it is set, even after a failure. */
varve_status change_keep_ties(struct change_round *round, struct sieve *updated,
                              struct batch_source **out, varve_error *err);

#endif
