/* Backups: a working copy of each table and view in another warehouse.
 *
 * A backup has the UUID, the snapshots and the data files' paths of its source, and only manifests
 * and delete files of its own. Each run gives it one new version. The target is always read before
 * the source, so that of two runs at once the older cannot win. */
#ifndef MIGRATE_BACKUP_H
#define MIGRATE_BACKUP_H

#include "base/intern.h"
#include "maintain/upkeep.h"
#include "migrate/migrate.h"
#include "varve/backup.h"

struct backup {
    struct warehouse *from;
    const struct upkeep *to;
    uint64_t to_hash; /* Of its location. */
    const varve_backup_options *options;
};

/* Adds members to the open object of `report`, also after a failure. */
varve_status migrate_backup(const struct backup *backup, struct json_writer *report,
                            varve_error *err);

/* For the above. */

struct backup_result {
    const char *outcome; /* NULL until there is one. */
    uint64_t files;
    uint64_t bytes;
    struct intern checked; /* See struct mirror. The caller resets it. */
};

/* One table in both warehouses, as it was at about one time. All zero is empty. */
struct backup_pair {
    const char *name;
    struct table *source_table;
    struct table_state *source;
    struct table *target; /* NULL if there is none, and then so are the next two. */
    struct table_state *state;
    struct table_version version;
};

/* Reset `pair` even after a failure. */
varve_status backup_pair_load(const struct backup *backup, const char *name,
                              struct backup_pair *pair, varve_error *err);
void backup_pair_reset(struct backup_pair *pair);

/* Adds to `result`. VARVE_CONFLICT and VARVE_NOT_FOUND are worth a new pair and another try. */
varve_status backup_table(const struct backup *backup, const struct backup_pair *pair,
                          bool replaces, struct backup_result *result, varve_error *err);

/* VARVE_EXISTS, for a target that has something to lose. */
varve_status backup_refuse(const char *loss, varve_error *err);

#endif
