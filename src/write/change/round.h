/* One try at a change, against one view. Private to this folder. */
#ifndef WRITE_CHANGE_ROUND_H
#define WRITE_CHANGE_ROUND_H

#include "write/change/merge.h"
#include "write/copies.h"
#include "write/rows.h"

struct change_round {
    const struct row_change *change;
    struct transaction *transaction;
    const struct view *view;
    struct scan_stats *stats;
    struct arena arena;

    struct predicate filter; /* If the rows are selected. */
    bool filter_is_on_key;   /* There is one, and it names only the dedup key. */
    struct marks removed;
    struct new_files *new_rows;
    struct row_counts new_counts;
    struct new_files rewritten;
    struct change_result result;
    bool has_copies; /* The view may store several live copies of a row. */
    bool keeps_keys; /* Each removed row is known to have a new one with its key. */

    bool *is_masked;        /* For each file: its marked rows go by a delete file. */
    struct new_files masks; /* Those delete files. */
    bool *mask_was_taken;   /* For each of them, by the last attempt. */
    bool collisions_are_checked;

    struct predicate changed_series; /* All of them, unless change_note_extent finds fewer. */
    bool meets_unseen;
};

static inline varve_status change_collision(const struct change_round *round, varve_error *err)
{
    return error_set(err, VARVE_INVALID, "two rows would have the same %s; %s",
                     round->view->time ? "series and time" : "primary key",
                     round->change->merging
                         ? "the source has it more than once, or a row that it did not match has it"
                         : "delete one of them first");
}

/* Marks the rows that the change is about, with all their copies, and writes updated rows. */
varve_status change_find_rows(struct change_round *round, varve_error *err);

/* A hook, which needs only the round's `view` and `removed`: VARVE_CONFLICT after a rollback, or if
 * a later commit has a copy of a row that is removed or new. */
varve_status change_check_later_commits(void *context, struct transaction *transaction,
                                        const struct table_state *base, varve_error *err);

/* Sets `is_masked` for the files that lose few enough of their rows. */
varve_status change_choose_masks(struct change_round *round, varve_error *err);

/* Writes their delete files, and has each attempt add them or conflict. The marks then include the
 * rows that were deleted before. */
varve_status change_write_masks(struct change_round *round, varve_error *err);

/* Has each attempt fill in `mask_was_taken`. Call it after all else that may add masks. */
varve_status change_watch_masks(struct change_round *round, varve_error *err);

/* After the commit: removes the delete files that others of that commit took the place of. */
void change_discard_spare_masks(struct change_round *round);

/* Finds the series and times of a small change, and records the times for rollups. */
varve_status change_note_extent(struct change_round *round, varve_error *err);

/* After the commit: carries the handle's last values over it, if that is cheap. */
varve_status change_mend_last_values(const struct change_round *round, struct table *table,
                                     varve_error *err);

/* change_find_rows for a merge by key, but for older copies. */
varve_status merge_by_key(struct change_round *round, varve_error *err);

/* A hook, which needs only the round's `view`, and `change` if it has one: VARVE_CONFLICT if a
 * later merge has written rows that were looked for. */
varve_status merge_check_later_merges(void *context, struct transaction *transaction,
                                      const struct table_state *base, varve_error *err);

/* Adds to the transaction what makes it a merge's. */
varve_status merge_prepare_commit(struct change_round *round, varve_error *err);

/* Fails if more of the new rows are past retention than of the marked ones. */
varve_status change_check_retention(struct change_round *round, varve_error *err);

/* For an update of a time series without dedup: a source of the updated rows and of those that tie
 * with them, which it marks too. Close `*out` if it is set, even after a failure. */
varve_status change_keep_ties(struct change_round *round, struct sieve *updated,
                              struct batch_source **out, varve_error *err);

#endif
