/* The series of one row group of a sorted file, and the rows of each; or of one page, for a scan
 * that names a few series. A directory is built from the run-length encoded key columns, is
 * immutable, and is kept in the cache. */
#ifndef SCAN_READ_DIRECTORY_H
#define SCAN_READ_DIRECTORY_H

#include "base/cache.h"
#include "scan/plan/plan.h"

struct directory {
    struct cache_item item;
    struct cache_key key;
    struct row_range rows; /* In its file. */
    struct vector series;  /* Its rows count from the start of those. */
};

static inline bool directories_are_of_pages(const struct scan *scan)
{
    return scan->named.column_count > 0 && scan->named.count <= 16;
}

/* Leaves `*directory` if it holds the file's `row`, and otherwise replaces it with the one that
 * does. It may be NULL to begin with. The scan must have a series key. */
varve_status directory_seek(const struct scan *scan, const struct scan_file *file, uint64_t row,
                            const struct directory **directory, varve_error *err);

/* Accepts NULL. */
void directory_release(const struct directory *directory);

/* Adds to `out` the indexes of the series that pass the scan's key filter. Those with none of
 * the file's `rows` may be left out. */
varve_status directory_match(const struct scan *scan, const struct directory *directory,
                             const struct ranges *rows, struct ranges *out, varve_error *err);

#endif
