/* Making local files survive power loss. Safe to share between threads.
 *
 * A file is durable once it, its folder, and the entry of every folder above it are synced. Another
 * process may have made any of those folders a moment ago, so each entry is synced the first time
 * it is met and then remembered. */
#ifndef STORE_LOCAL_SYNC_H
#define STORE_LOCAL_SYNC_H

#include <pthread.h>

#include "base/intern.h"
#include "base/pool.h"

struct syncer {
    struct pool *pool;
    pthread_mutex_t lock;
    struct intern durable_folders;
};

void syncer_init(struct syncer *syncer, struct pool *pool);
void syncer_reset(struct syncer *syncer);

/* Syncs the local ones of `locations` side by side, so that the file system can join them into one
 * journal write. `unnamed` may be the path of one more file, whose own entry does not matter. */
varve_status syncer_sync(struct syncer *syncer, const char *const *locations, size_t count,
                         const char *unnamed, varve_error *err);

/* Syncs only the folder that holds `path`. */
varve_status sync_folder_of(const char *path, varve_error *err);

#endif
