/* One append whose files are written by many processes, on any machines that reach the table.
 *
 * A coordinator makes a plan and sends it to the writers. Each writes the files of one part, and
 * sends back their description. The coordinator commits one description for each part. Plans and
 * descriptions are text, for varve_free, and mean nothing to the caller.
 *
 * Files that are never committed are seen by no reader, and maintenance deletes them once they are
 * older than orphan-age. So a part may be written any number of times, even at once. */
#ifndef VARVE_STAGED_H
#define VARVE_STAGED_H

#include "varve/table.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Fixes the ingest time of all the rows, and the batch id. With a NULL `batch_id` the plan gets one
 * of its own, so committing it again is always safe. `*duplicate`, which may be NULL, says whether
 * the table has seen the id: the caller can then spare itself the writing. */
VARVE_API varve_status varve_table_plan_append(varve_table *table, const char *batch_id,
                                               char **plan, bool *duplicate, varve_error *err);

typedef struct varve_part_options {
    size_t struct_size;
    varve_progress progress;
} varve_part_options;

/* Writes the rows of `data` as varve_table_append does, into durable files, and commits nothing.
 * Copies of a row are ordered as if the parts were one input, by rising `part`. `data` is moved.
 * A failure removes the files. */
VARVE_API varve_status varve_table_write_part(varve_table *table, const char *plan, uint32_t part,
                                              struct ArrowArrayStream *data,
                                              const varve_part_options *options, char **description,
                                              varve_error *err);

/* Adds the files of all `descriptions`, which may come in any order, in one commit. It never
 * deletes them, so it may be tried again after any failure. `options` must not have `batch_id` or
 * `add_columns`. `result` may be NULL.
 *
 * VARVE_INVALID: a description is damaged or of another plan, or two are of one part.
 * VARVE_CONFLICT: maintenance may have taken files for orphans, or the table's partitions have
 * changed. Start again with a new plan. */
VARVE_API varve_status varve_table_commit_parts(varve_table *table, const char *plan,
                                                const char *const *descriptions, size_t count,
                                                const varve_append_options *options,
                                                varve_append_result *result, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
