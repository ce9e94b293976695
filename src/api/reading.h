/* What is behind the public handles for reading, and the calls that their files share. */
#ifndef API_READING_H
#define API_READING_H

#include "api/table.h"
#include "rollup/rollup.h"
#include "scan/filter.h"
#include "scan/scan.h"
#include "varve/scan.h"

/* Holds a reference to its lake. */
struct varve_view {
    atomic_size_t references;
    varve_lake *lake;
    struct table *table; /* Also held. NULL in a view of an earlier snapshot. */
    bool is_glance;
    pthread_t opener; /* Whose reads these are, whichever threads run them. */
    struct view view;
    struct varve_contract contract;
    struct key_set *sought; /* See varve_view_narrow. May be NULL. */
};

/* Holds a reference to its view, and each stream holds one to it. */
struct varve_scan {
    atomic_size_t references;
    varve_view *view;
    varve_view *joined; /* The right side of an as-of join, also held; or NULL. */
    struct arena arena; /* For all that `read` borrows. */
    struct scan_stats stats;
    varve_progress progress;
    struct rollup_route rollup;
    struct parted_read *read;
    enum read_extent extent;
    bool *as_dictionary; /* For each column, or NULL. */

    pthread_mutex_t lock; /* Guards the rest. */
    enum {
        SCAN_UNREAD,
        SCAN_STREAMED,
        SCAN_SHARED
    } use;
    size_t next_part;
    varve_error failure;
};

/* What scans and aggregates open with. `plan` sets the scan's `read` from `options`. */
struct scan_opening {
    varve_status (*plan)(varve_scan *scan, const void *options, varve_error *err);
    const void *options;
    varve_progress progress;
    bool dictionary_keys;
};

varve_status lake_scan_open(varve_view *view, const struct scan_opening *opening, varve_scan **out,
                            varve_error *err);

/* A struct of the named columns, or with NULL for `names` the view's schema. */
varve_status lake_bind_columns(const struct view *view, const char *const *names, size_t count,
                               struct arena *arena, const struct type **out, varve_error *err);

#endif
