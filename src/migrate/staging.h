/* The objects written for a commit that is made outside any transaction. One thread uses it. */
#ifndef MIGRATE_STAGING_H
#define MIGRATE_STAGING_H

#include "migrate/migrate.h"

struct staging {
    const struct destination *to;
    const char *folder;      /* The table's. */
    char id[UUID_TEXT_SIZE]; /* In every name, so that no two attempts share an object. */
    const char **objects;
    size_t count;
    size_t capacity;
    uint64_t bytes;
    int64_t found_us;      /* See struct folder_survey. */
    bool may_link;         /* The source will be dropped, so a copy may share its bytes. */
    struct mirror *mirror; /* Only for a backup. */
    struct arena arena;
};

/* For a table that exists in `folder`; or with NULL for a new one, whose name must be free. End it
 * even after a failure. */
varve_status staging_begin(struct staging *staging, const struct destination *to,
                           const char *folder, varve_error *err);

/* VARVE_EXISTS if a table of another catalog or format is in the folder. Call this before writing.
 */
varve_status staging_check_alone(struct staging *staging, varve_error *err);

/* Removes the objects, unless `outcome` says that the commit did or may have happened. */
void staging_end(struct staging *staging, varve_status outcome);

/* Call this before writing the object. `location` is borrowed; NULL means out of memory. */
varve_status staging_own(struct staging *staging, const char *location, varve_error *err);
varve_status staging_put(struct staging *staging, const char *location, struct slice bytes,
                         varve_error *err);

/* Writes a manifest, whose location is chosen here, and describes it in `*out`. */
varve_status staging_put_manifest(struct staging *staging, const struct metadata *metadata,
                                  struct manifest_draft draft, struct manifest_file *out,
                                  varve_error *err);

/* Writes the snapshot's manifest list, and points the snapshot at it. */
varve_status staging_put_list(struct staging *staging, struct snapshot *snapshot,
                              const struct manifest_file *files, size_t count, varve_error *err);

/* Makes `metadata` the first version of the new table, or the one after `base`. */
varve_status staging_enrol(const struct staging *staging, const struct table_version *base,
                           const struct metadata *metadata, varve_error *err);

#endif
