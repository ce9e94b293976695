/* Which of a snapshot's manifests the next one keeps as they are. Nothing here does I/O.
 *
 * Manifests fall into tiers by their live files: under 8, under 64, under 512, and the rest. When
 * a tier other than the last has gathered eight, they join the commit's own manifest. So a file is
 * rewritten about three times in its life, and a list holds at most 21 small manifests. */
#ifndef TABLE_COMMIT_MANIFEST_PLAN_H
#define TABLE_COMMIT_MANIFEST_PLAN_H

#include "iceberg/manifest/manifest.h"

enum manifest_fate {
    FATE_KEEP,
    FATE_DROP,    /* It has no live file. */
    FATE_FOLD,    /* Its files join the commit's own manifest. */
    FATE_REWRITE, /* Its files get a manifest to themselves. */
};

/* -1 if the list does not say. */
static inline int64_t manifest_live_files(const struct manifest_file *file)
{
    if (file->added_files < 0 || file->existing_files < 0 || file->added_files > INT32_MAX ||
        file->existing_files > INT32_MAX)
        return -1;
    return file->added_files + file->existing_files;
}

bool manifests_hold_deletes(const struct manifest_file *files, size_t count);

/* Only files of one kind can share a manifest. */
struct manifest_kind {
    int32_t spec_id;
    bool holds_deletes;
};

static inline bool manifest_is_of(const struct manifest_file *file, struct manifest_kind kind)
{
    return file->spec_id == kind.spec_id && file->holds_deletes == kind.holds_deletes;
}

/* The fate of a manifest before tiers are considered. */
enum manifest_fate manifest_first_fate(const struct manifest_file *file, bool loses_files);

/* Folds the full tiers among the manifests of one kind, to which the commit adds `added` files.
 * `fates` has an element for each of the `count` manifests. */
void manifests_fold_tiers(const struct manifest_file *files, size_t count,
                          struct manifest_kind kind, size_t added, enum manifest_fate *fates);

#endif
