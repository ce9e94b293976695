/* Reading the rows of a view: pruned, merged, deduplicated and filtered.
 *
 * Files whose time bounds overlap form a group; no row has copies in two groups. Each group is cut
 * by key into parts, which threads read independently. Within a group rows come in order of series
 * and time, and groups follow one another in time. */
#ifndef SCAN_SCAN_H
#define SCAN_SCAN_H

#include "base/intern.h"
#include "column/predicate.h"
#include "scan/aggregate/buckets.h"
#include "scan/parts.h"
#include "scan/view.h"

/* See combines_within. */
#define SCAN_MOST_JOINED_FILES 32

/* Columns that a scan can add: a row's number in its file, and that file's index in the list that
 * was scanned. A row that was merged from several copies has those of the last. */
extern const struct field SCAN_POSITION;
extern const struct field SCAN_FILE;

struct row_address {
    size_t file;
    uint64_t position;
};

/* Is shown the copies of one row as dedup prefers them; the scan gives the first one's address. */
typedef varve_status (*copies_visitor)(void *context, const struct row_address *copies,
                                       size_t count, varve_error *err);

/* Series and times, in rising order of both. */
struct sought_rows {
    struct vector series; /* See scan/read/series.h. */
    const int64_t *times;
};

/* So many rows at one end of each series. All zero stands for all rows. */
struct series_ends {
    uint64_t count;
    bool earliest;
    bool with_ties; /* Rows that share a time count as one. */
};

/* Several scans may add to one of these. */
struct scan_stats {
    atomic_uint_fast64_t files_read;
    atomic_uint_fast64_t rows_decoded;
    atomic_uint_fast64_t copies_dropped;
};

/* What it points to must outlive the scan. */
struct scan_request {
    const struct view *view;

    /* A struct of top-level fields of the view's schema, the two above or those of table/lineage.h,
     * each at most once. */
    const struct type *columns;
    struct predicate filter;

    /* Some of the view's files, to be read as if there were no others. NULL: all of them. A NULL
     * element is skipped, so that the others can keep their indexes. */
    const struct manifest_entry *const *files;
    size_t file_count;

    /* NULL, or for each file of the list a bitmap, or NULL, of rows to treat as deleted. */
    const uint8_t *const *left_out;
    bool leaves_out_others; /* The bitmaps have the rows to keep instead. */

    /* If set, only rows with one of these series and times are asked for. Others may come too, but
     * then need not be the copy that counts. */
    const struct sought_rows *sought;

    bool any_order; /* Merge only if dedup needs it. Implies the next. */

    /* All rows in one order of series and time, as a file needs them. Sorted files are then merged
     * by one reader, which keeps ahead of a writer and needs far less memory than several. */
    bool one_group;

    /* The caller combines each series' rows within these buckets; may be NULL. Where series have
     * few rows in a file, groups that share a bucket are then joined, since merging them costs less
     * than keeping a state for every series. */
    const struct buckets *combines_within;

    /* Strings that are stored in a dictionary of at most so many entries may come as
     * VECTOR_DICTIONARY. */
    size_t dictionary_entries;

    uint64_t expected_rows; /* The caller is likely to stop after so many; or 0. */

    bool series_unused; /* Batches may lack their series. */
    bool uncached;      /* The files will not be read again. */

    /* Other rows may be left out, as may the series in `known_series`. Those that come all the same
     * need not be the copy that counts. */
    struct series_ends ends;
    const struct intern *known_series;

    /* If set, it is called on any thread for each row that has several copies. The columns must
     * include SCAN_POSITION, and the filter may name only the dedup key. */
    copies_visitor on_copies;
    void *on_copies_context;
    bool only_differing_copies; /* Leave out those whose columns are as the first copy's. */

    struct scan_stats *stats; /* May be NULL. */
};

/* Plans from the manifests alone, unless the files are remote and few enough to fetch ahead.
 * Columns of the series key come as runs vectors. */
varve_status scan_open(const struct scan_request *request, struct parted_read **out,
                       varve_error *err);

/* Whether a file of a time-series table has the mark that lets scans trust its order. */
varve_status scan_file_is_sorted(const struct view *view, const struct manifest_entry *entry,
                                 bool *sorted, varve_error *err);

/* Of the rows that pass the filter, the newest of each series, in order of series. `progress` is
 * copied, and may be NULL. */
varve_status scan_latest_open(const struct scan_request *request, const varve_progress *progress,
                              struct parted_read **out, varve_error *err);

/* Of the rows that pass the filter, just the request's `ends`, in no order. */
varve_status scan_ends_open(const struct scan_request *request, const varve_progress *progress,
                            struct parted_read **out, varve_error *err);

/* A count for the request's `ends` at which they have each series' nearest value of each field of
 * `valued`; or 0 if that is too far from the ends. */
varve_status scan_ends_reach_values(const struct scan_request *request, const struct type *valued,
                                    const varve_progress *progress, uint64_t *count,
                                    varve_error *err);

/* At least the `count` newest rows that pass the filter, or the oldest, ties included, in no order.
 * Those beyond the count of the request's `ends`, if it has one, may be left out of a series. */
varve_status scan_newest_open(const struct scan_request *request, uint64_t count, bool oldest,
                              const varve_progress *progress, struct parted_read **out,
                              varve_error *err);

/* At least the `count` rows with the greatest values of a field, or the least, ties included, in no
 * order. Nulls come last either way. */
varve_status scan_extremes_open(const struct scan_request *request, const struct field *field,
                                uint64_t count, bool least, const varve_progress *progress,
                                struct parted_read **out, varve_error *err);

/* The rows in rising order of the fields of `order`, nulls last; only the first `limit` unless that
 * is 0. VARVE_UNSUPPORTED if that would take a sort. */
varve_status scan_sorted_open(const struct scan_request *request, const struct type *order,
                              uint64_t limit, const varve_progress *progress,
                              struct parted_read **out, varve_error *err);

#endif
