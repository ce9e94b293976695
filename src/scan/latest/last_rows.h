/* The last row of each series in some files, in memory: all columns, in order of series, and found
 * by the series hash. Immutable, counted by reference, and borrowing nothing.
 *
 * Two sets combine into the last rows of both their files, provided that the newer one's files
 * follow the older one's in commit order. They may also repeat the end of the older one's, as a
 * file does that compaction has merged from both. */
#ifndef SCAN_LATEST_LAST_ROWS_H
#define SCAN_LATEST_LAST_ROWS_H

#include "base/cache.h"
#include "scan/plan/named_series.h"
#include "scan/ranges.h"

struct last_rows {
    struct cache_item item;
    struct arena arena;
    struct type schema;
    struct vector rows; /* A batch of flat columns. */
    struct vector keys;
    int64_t oldest_us; /* INT64_MAX if there are no rows. */
    uint32_t *slots;   /* A row number plus one, or 0. Their count is a power of two. */
    size_t slot_count;
};

/* Accepts NULL. */
void last_rows_release(const struct last_rows *rows);

/* 0 for NULL. */
size_t last_rows_count(const struct last_rows *rows);
size_t last_rows_memory(const struct last_rows *rows);

/* `source` has the view's schema and rising series; else the result is VARVE_CORRUPT. */
varve_status last_rows_collect(const struct view *view, struct batch_source *source,
                               struct last_rows **out, varve_error *err);

/* As a Parquet file, which is appended to `out`. */
varve_status last_rows_encode(const struct view *view, const struct last_rows *rows,
                              struct buf *out, varve_error *err);
varve_status last_rows_decode(const struct view *view, const char *name, struct slice parquet,
                              struct last_rows **out, varve_error *err);

/* Adds to `out` the rows that pass a filter on the series key, of which `named` was found. */
varve_status last_rows_match(const struct view *view, const struct last_rows *rows,
                             const struct predicate *filter, const struct named_series *named,
                             struct ranges *out, varve_error *err);

#define LAST_ROW_NONE UINT32_MAX

/* Where a series' last row is: in the older set or the newer, or under the merge rule in both. */
struct last_pick {
    uint32_t rows[2];
};

/* The sets are the older and the newer, and the newer may be NULL. */
struct last_pair {
    const struct view *view;
    const struct last_rows *sets[2];
};

/* Replaces `picks` with a struct last_pick for each series among the `candidates` of either set. */
varve_status last_pair_pick(const struct last_pair *pair, const struct ranges candidates[2],
                            struct buf *picks, varve_error *err);

int64_t last_pair_time(const struct last_pair *pair, struct last_pick pick);

/* Appends the picked rows to `batch`, whose columns are some of the view's. */
varve_status last_pair_gather(const struct last_pair *pair, const struct last_pick *picks,
                              size_t count, struct vector *batch, varve_error *err);

/* Takes only the rows in `older` of that set, unless it is NULL. */
varve_status last_pair_merge(const struct last_pair *pair, const struct ranges *older,
                             struct last_rows **out, varve_error *err);

#endif
