/* A table's metadata as that of a new table in another folder. */
#ifndef MIGRATE_REHOME_H
#define MIGRATE_REHOME_H

#include "migrate/staging.h"

/* What copying made of a snapshot. */
struct copied_snapshot {
    const char *manifest_list;
    int64_t added_bytes; /* Delete files change in size when their paths are rewritten. */
};

/* Whether a property speaks of the place of a table, so that no copy gets it. */
bool property_is_of_folder(const char *name);

/* The result has the staging's folder, a new UUID unless it is a backup, at least format version 2,
 * and nothing that is derived from the old table or would direct writes there. `copied` has an
 * element for each snapshot, or is NULL to keep pointing at the old files. Does no I/O. */
varve_status metadata_rehome(const struct metadata *source, const struct staging *staging,
                             const struct copied_snapshot *copied, struct metadata **out,
                             varve_error *err);

/* Copies all that the snapshots reach, from `store` to the staging, and rehomes the metadata. */
varve_status metadata_copy_files(const struct metadata *source, struct store *store,
                                 struct staging *staging, struct metadata **out, varve_error *err);

/* The same for just the files of batch ids, which are always in the table's own folder. `*out` is
 * the source with their new names, for metadata_rehome. */
varve_status metadata_copy_batch_files(const struct metadata *source, struct store *store,
                                       struct staging *staging, struct metadata **out,
                                       varve_error *err);

#endif
