/* Makes one commit of all that a draft (table/commit/draft.h) has done.
 *
 * If it only appended, and its caller read nothing, its files are appended to whatever the table
 * has become. Otherwise the difference between its first and last state is committed, under
 * snapshot isolation: that is VARVE_CONFLICT if another commit has written or deleted one of the
 * same rows, moved one of them, or changed a file that the draft has replaced. */
#ifndef WRITE_CHANGE_SQUASH_H
#define WRITE_CHANGE_SQUASH_H

#include "table/commit/draft.h"

/* Ends the draft whatever happens, and removes the files that the table cannot have taken. */
varve_status squash_draft(struct table *table, struct commit_result *result, varve_error *err);

#endif
