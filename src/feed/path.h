/* The snapshots that the feed goes through. Nothing here does I/O. */
#ifndef FEED_PATH_H
#define FEED_PATH_H

#include "iceberg/metadata/metadata.h"

/* It starts where the copy is. NULL stands for a table with no snapshot. All zero is empty. */
struct path {
    const struct snapshot **items;
    size_t count;
    size_t capacity;
};

void path_reset(struct path *path);
varve_status path_add(struct path *path, const struct snapshot *snapshot, varve_error *err);

static inline const struct snapshot *path_last(const struct path *path)
{
    return path->items[path->count - 1];
}

/* Adds `until` and, before it, those of its ancestors that are newer than the path's end and have
 * not expired. After a rollback that may be none. */
varve_status path_extend(struct path *path, const struct metadata *metadata,
                         const struct snapshot *until, varve_error *err);

#endif
