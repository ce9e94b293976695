/* The last-value index: the last row of each series as of one snapshot.
 *
 * A commit does nothing for it. Maintenance stores it now and then, and the deltas to what it
 * stored are simply the data files with higher sequence numbers; table/chain.h says when that is
 * so. A handle keeps the index in memory and reads each new file into it once.
 *
 * Every view here must be of a snapshot for which last_values_apply is true.
 *
 * The index is checked before it is believed, and latest.c otherwise answers from the data
 * files. maintain/last_values.c decides when to store it. */
#ifndef SCAN_LATEST_LAST_VALUES_H
#define SCAN_LATEST_LAST_VALUES_H

#include "scan/latest/last_rows.h"
#include "scan/scan.h"

#define LAST_VALUES_NAME "varve-last-values"

/* With this many rows in files that an index does not cover, a newer one is worth its cost. */
#define LAST_VALUES_LAG_ROWS ((uint64_t)128 * 1024)

/* In a stamp's `series`: they did not fit in memory, and no rows follow. */
#define LAST_VALUES_TOO_MANY UINT64_MAX

/* What an index holds for. It starts the stored form as it is here, and Parquet follows. */
struct last_stamp {
    char magic[8];
    uint64_t checksum; /* Of all that follows it. */
    char table_uuid[40];
    uint64_t layout; /* A hash of the schema, the keys and the dedup rule. */
    int64_t chain;   /* The id of its first snapshot. */
    int64_t snapshot_id;
    int64_t sequence_number;
    int64_t oldest_us; /* No row is older. */
    uint64_t series;
    uint64_t parquet_bytes;
};

/* Immutable and counted by reference. */
struct last_values {
    struct cache_item item;
    struct last_stamp stamp;
    struct last_rows *base;
    struct last_rows *recent;   /* Kept apart while they are few beside the base; or NULL. */
    atomic_bool was_read_whole; /* The one thing that changes; see last_values_read_whole. */
};

/* Accepts NULL. */
void last_values_release(const struct last_values *values);

/* Whether the view can have an index. */
bool last_values_apply(const struct view *view);

/* How much work it may take to get one. */
enum last_effort {
    LAST_IF_CHEAP, /* For a few series, which the data files give soon enough. */
    LAST_ALWAYS,
    LAST_FROM_FILES, /* Trust and keep nothing. */
};

/* The index for the request's view, of which only the stats count besides. `*out` is NULL if it
 * would take more effort, or more memory than the limit allows. */
varve_status last_values_get(const struct scan_request *request, enum last_effort effort,
                             const varve_progress *progress, struct last_values **out,
                             varve_error *err);

/* For a read of every series. Replaces `*values` with an index that has no recent rows apart, which
 * can be handed out as it is; but if those are few, only at the second such read of a snapshot. */
varve_status last_values_read_whole(const struct view *view, struct last_values **values,
                                    varve_error *err);

/* Brings an index that holds for an earlier snapshot up to the view's. */
varve_status last_values_advance(const struct scan_request *request, const struct last_values *from,
                                 const varve_progress *progress, struct last_values **out,
                                 varve_error *err);

/* For a change that led from one view to the other, and touched only the series that pass a
 * condition on the key. If there is an index for the first, the handle gets one for the second. */
varve_status last_values_mend(const struct view *before, const struct view *after,
                              const struct predicate *series, varve_error *err);

/* A new reference to all its rows as one set. */
varve_status last_values_rows(const struct view *view, const struct last_values *values,
                              struct last_rows **out, varve_error *err);

/* The last rows of the request's files and filter. VARVE_LIMIT if they outgrow `memory_bytes`. */
varve_status last_rows_read(const struct scan_request *request, size_t memory_bytes,
                            const varve_progress *progress, struct last_rows **out,
                            varve_error *err);

/* Stamps. */

/* The stamp of an index of the view, without its counts. */
struct last_stamp last_stamp_of(const struct view *view);

/* Whether an index with this stamp, and the files that it does not cover, give the view's. */
bool last_stamp_holds(const struct last_stamp *stamp, const struct view *view);
uint64_t last_stamp_lag_rows(const struct last_stamp *stamp, const struct view *view);

/* Checks the whole of a stored index. Damage is VARVE_CORRUPT. */
varve_status last_stamp_parse(struct slice stored, struct last_stamp *out, varve_error *err);

/* The stored form. */

/* For mem_free; NULL if out of memory. */
char *last_values_location(const struct view *view);

/* Reads only the start of the stored index, and so checks nothing. All zero if there is none. */
varve_status last_stamp_fetch(const struct view *view, struct last_stamp *out, varve_error *err);

/* Replaces the contents of `out`. NULL `values` give the mark of LAST_VALUES_TOO_MANY. */
varve_status last_values_encode(const struct view *view, const struct last_values *values,
                                struct buf *out, varve_error *err);

/* `*out` is NULL if the index is sound but of no use to the view. */
varve_status last_values_decode(const struct view *view, struct slice stored,
                                struct last_values **out, varve_error *err);

/* Takes over the references to the sets, even on failure. */
varve_status last_values_new(struct last_stamp stamp, struct last_rows *base,
                             struct last_rows *recent, struct last_values **out, varve_error *err);

/* Gives what scan_latest_open does, from the data files alone. Reading is VARVE_LIMIT once the rows
 * found take more than `memory_bytes`. */
varve_status latest_from_files(const struct scan_request *request, size_t memory_bytes,
                               const varve_progress *progress, struct batch_source **out,
                               varve_error *err);

#endif
