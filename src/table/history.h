/* A table's earlier snapshots: reading them, naming them and going back to them. */
#ifndef TABLE_HISTORY_H
#define TABLE_HISTORY_H

#include "base/json_writer.h"
#include "table/table.h"

/* Each fails with VARVE_NOT_FOUND, saying what the table still has. A version is a snapshot's id in
 * decimal, or a tag. */
varve_status history_find_version(const struct metadata *metadata, const char *version,
                                  const struct snapshot **out, varve_error *err);
varve_status history_find_time(const struct metadata *metadata, int64_t time_us,
                               const struct snapshot **out, varve_error *err);

/* A state, only to be read, whose current snapshot and schema are those of `snapshot`. It shares
 * no derived object with `state`. */
varve_status history_state_at(const struct table_state *state, const struct snapshot *snapshot,
                              struct table_state **out, varve_error *err);

/* An array with an object for each snapshot. */
varve_status history_put_json(const struct table_state *state, struct json_writer *json,
                              varve_error *err);

/* A tag keeps its snapshot from expiring. SNAPSHOT_NONE stands for the current one. */
varve_status table_tag(struct table *table, const char *name, int64_t snapshot_id,
                       varve_error *err);
varve_status table_untag(struct table *table, const char *name, varve_error *err);

/* Makes a snapshot the current one again. The schema and the settings stay as they are, and later
 * snapshots stay until they expire. */
varve_status table_rollback(struct table *table, int64_t snapshot_id, varve_error *err);

#endif
