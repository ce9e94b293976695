/* The series of one row group of a sorted file, and the rows of each. A directory is built from the
 * run-length encoded key columns, is immutable, and is kept in the cache. */
#ifndef SCAN_DIRECTORY_H
#define SCAN_DIRECTORY_H

#include "base/cache.h"
#include "scan/plan.h"

struct directory {
    struct cache_item item;
    struct row_range rows; /* Of the row group, in its file. */
    struct vector series;  /* Its rows count from the start of the row group. */

    /* The key of each series, column by column. */
    size_t key_count;
    struct type *types;
    struct vector *keys;
};

/* The scan must have a series key. */
varve_status directory_load(const struct scan *scan, const struct scan_file *file, size_t row_group,
                            const struct directory **out, varve_error *err);

/* Leaves `*directory` if it holds the file's `row`, and otherwise replaces it with the one that
 * does. It may be NULL to begin with. */
varve_status directory_seek(const struct scan *scan, const struct scan_file *file, uint64_t row,
                            const struct directory **directory, varve_error *err);

/* Accepts NULL. */
void directory_release(const struct directory *directory);

/* Adds to `out` the indexes of the series that pass the scan's key filter. */
varve_status directory_match(const struct scan *scan, const struct directory *directory,
                             struct ranges *out, varve_error *err);

#endif
