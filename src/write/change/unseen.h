/* Keeps rows that stem from an earlier read from undoing what others have committed since. */
#ifndef WRITE_CHANGE_UNSEEN_H
#define WRITE_CHANGE_UNSEEN_H

#include "scan/plan/prune.h"
#include "table/seen.h"

/* VARVE_CONFLICT if a file that is to go has rows that the caller has not seen. */
varve_status unseen_check_file(const struct seen_rows *seen, const struct manifest_entry *removed,
                               varve_error *err);

/* VARVE_CONFLICT if others may have removed rows that the caller saw, and that it would bring back:
 * any at all, or with a filter, which is bound to `view`, those that pass. */
varve_status unseen_check_removals(const struct seen_rows *seen, const struct table_state *state,
                                   const struct view *view, const struct predicate *filter,
                                   varve_error *err);

#endif
