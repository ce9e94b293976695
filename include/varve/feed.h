/* The change feed: the upserts and deletes that lead from one snapshot of a table to another.
 * docs/changes.md says how to apply them to a copy. */
#ifndef VARVE_FEED_H
#define VARVE_FEED_H

#include "varve/scan.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The feed has these columns after the table's. */
#define VARVE_FEED_CHANGE "_change"        /* "upsert" or "delete". */
#define VARVE_FEED_EXPIRED "_expired"      /* True for a delete that retention made. */
#define VARVE_FEED_SNAPSHOT "_snapshot_id" /* The commit. */
#define VARVE_FEED_ORDER "_order"          /* Counts the rows from 0. */

typedef struct varve_changes_options {
    size_t struct_size;

    /* Each a snapshot id in decimal, a tag, an ISO 8601 time, or "0" for the table before its first
     * commit. Without `since` every row comes as an upsert; without `until` the feed ends at the
     * current snapshot. It has the columns that its last snapshot had. */
    const char *since;
    const char *until;

    /* Instead of those: from where this consumer last acknowledged up to now, with the table's
     * present columns. A new name starts with every row. Opening commits to the table. */
    const char *consumer;

    /* How long the table waits for the consumer's next run. 0 keeps its setting, at first 7 days.
     */
    int64_t hold_us;

    /* Acknowledges this varve_changes_position first. A caller that stores it together with its
     * copy gets each change exactly once. 0 is that of an empty copy. */
    bool has_after;
    int64_t after;
} varve_changes_options;

/* One stretch of a table's history. Later commits do not change it. */
typedef struct varve_changes varve_changes;

/* VARVE_NOT_FOUND if a snapshot that it needs has expired. */
VARVE_API varve_status varve_changes_open(varve_table *table, const varve_changes_options *options,
                                          varve_changes **out, varve_error *err);
VARVE_API void varve_changes_close(varve_changes *changes);

/* A scan of the changes, in commit order and in one part. `progress` may be NULL. */
VARVE_API varve_status varve_changes_scan(varve_changes *changes, const varve_progress *progress,
                                          varve_scan **out, varve_error *err);

/* The snapshot at which they end; 0 if the table has none. */
VARVE_API int64_t varve_changes_snapshot_id(const varve_changes *changes);

/* A number for the consumer's place after them, which only rises. */
VARVE_API int64_t varve_changes_position(const varve_changes *changes);

/* Whether they end short of the present, because changes that the consumer was given before must
 * be acknowledged first. */
VARVE_API bool varve_changes_has_more(const varve_changes *changes);

/* Moves the consumer past them. VARVE_CONFLICT if another run has moved it meanwhile, and
 * VARVE_INVALID if a scan of them has begun but none has come to the end. It may be repeated. */
VARVE_API varve_status varve_changes_acknowledge(varve_changes *changes, varve_error *err);

/* A JSON array, for varve_free. Each has "name", "position", "snapshot_id", "held_until",
 * "unacknowledged" (it has been given changes past its place) and "lost" (they have expired). */
VARVE_API varve_status varve_table_consumers(varve_table *table, char **json, varve_error *err);

/* Forgets a consumer, and lets its snapshots expire. */
VARVE_API varve_status varve_table_drop_consumer(varve_table *table, const char *name,
                                                 varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
