/* The public API of include/varve.h. This folder is wrappers only: it reads a caller's options,
 * keeps the handles, and calls the folder of the feature. Nothing includes it.
 *
 * A handle holds a reference to the one that it came from, so they can be closed in any order. */
#ifndef API_LAKE_H
#define API_LAKE_H

#include <pthread.h>

#include "base/sized.h"
#include "maintain/upkeep.h"
#include "varve/table.h"

struct varve_lake {
    atomic_size_t references;
    struct runtime runtime;
    struct store *store;
    struct warehouse *warehouse;
    struct upkeep upkeep; /* Its upkeeper is the lake's own. */
    char *location;
    bool has_own_memory_limit;

    struct arena arena;
    varve_property *session; /* Defaults for the session settings, already checked. */
    size_t session_count;

    pthread_mutex_t parts_lock;
    struct kept_part *parts;
};

static inline varve_status lake_check_name(const char *name, varve_error *err)
{
    return name ? VARVE_OK : error_set(err, VARVE_INVALID, "the table has no name");
}

#endif
