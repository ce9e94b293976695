/* Merging the windows of several cursors into one order, and choosing among copies of a row.
 *
 * The merge moves no data. It lists spans of rows, and compares keys once for each series and
 * times once for each span, so files that do not interleave are simply concatenated. */
#ifndef SCAN_READ_MERGE_H
#define SCAN_READ_MERGE_H

#include "scan/read/cursor.h"

struct merge_source {
    struct cursor *cursor;
    uint32_t index;
    const int64_t *times;
    int64_t time; /* Of `row`. */
    uint32_t row;
    uint32_t series;
    uint32_t series_end;
    struct slice key;
    uint64_t key_start[2]; /* Its first bytes as numbers, which settle most comparisons. */
};

/* All zero is empty. */
struct merge {
    const struct reading *reading;

    /* What the last step produced. A span's source is the index of its cursor, or the count of
     * cursors for rows that the merge rule has put together in `patches`, a vector for each slot.
     */
    struct span *spans;
    size_t span_count;
    size_t rows;
    struct vector *patches;

    size_t copies_dropped;
    size_t span_capacity;
    size_t patch_count;
    uint32_t patch_rows;
    struct merge_source *sources;
    size_t source_count;
    size_t source_capacity;

    /* Each source is in at most one of these lists, which share one allocation. */
    struct merge_source **by_key; /* A heap of those that wait for their series. */
    size_t by_key_count;
    struct merge_source **by_time; /* A heap of those in the series being merged. */
    size_t by_time_count;
    struct merge_source **spent; /* Those that need their next window. */
    size_t spent_count;

    struct span *copies;
    size_t copy_capacity;
    struct row_address *addresses;
    size_t address_capacity;
};

void merge_reset(struct merge *merge);

/* `cursors` are open, in commit order, and must stay in place. */
varve_status merge_start(struct merge *merge, const struct reading *reading, struct cursor *cursors,
                         size_t count, varve_error *err);

/* Lists the next rows and adds their series to `series`; none once all have been merged. The
 * windows that the spans name stay as they are until the next step. */
varve_status merge_step(struct merge *merge, struct vector *series, varve_error *err);

#endif
