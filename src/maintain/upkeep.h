/* What a write owes its table once it has committed: routine maintenance, the Delta log and the
 * head. None of that can undo the commit. */
#ifndef MAINTAIN_UPKEEP_H
#define MAINTAIN_UPKEEP_H

#include "maintain/upkeeper.h"
#include "table/warehouse.h"
#include "varve/table.h"
#include "write/append/append.h"

/* Where a table's rollups are found, and who does its routine maintenance. Both are borrowed. */
struct upkeep {
    struct warehouse *warehouse;
    struct upkeeper *upkeeper;
    bool is_for_writer; /* Rows are waiting for the next commit. */
};

/* Follows a commit that changed rows. Maintenance runs if the caller and the table want it. */
void upkeep_after_rows(const struct upkeep *upkeep, struct table *table, varve_choice choice,
                       const varve_progress *progress, varve_error *failure);

/* The same for an append, and fills in the caller's result. */
void upkeep_after_append(const struct upkeep *upkeep, struct table *table,
                         const varve_append_options *options, const struct append_result *written,
                         varve_append_result *result);

/* The same for a change. Says whether a file that it touched reaches into a rollup's closed bucket.
 */
bool upkeep_after_change(const struct upkeep *upkeep, struct table *table, int64_t snapshot_id,
                         varve_choice choice, const varve_progress *progress, varve_error *failure);

/* write_append under a caller's options, and then the above. */
varve_status upkeep_append(const struct upkeep *upkeep, struct table *table,
                           struct batch_source *source, const varve_append_options *options,
                           varve_append_result *result, varve_error *err);

/* Has the rollups note what retention has dropped, which a rollback makes the table forget. Their
 * closed buckets then last until it is undone. A failure must not stand in a rollback's way. */
void upkeep_before_rollback(const struct upkeep *upkeep, struct table *table);

/* Ends a call that changes only metadata: passes `status` on, saying what failed to `verb`. */
varve_status upkeep_finish_change(struct table *table, const char *verb, varve_status status,
                                  varve_error *err);

/* The same, for a change that Delta's readers must see. If the log cannot follow, it fails with
 * VARVE_COMMIT_UNKNOWN, since any other failure says that the table is unchanged. */
varve_status upkeep_finish_published_change(struct table *table, const char *verb,
                                            varve_status status, varve_error *err);

#endif
