/* One try at committing some parcels, and what becomes of one that the table refuses. */
#ifndef INGEST_DELIVERY_H
#define INGEST_DELIVERY_H

#include "ingest/parcel.h"
#include "write/append/append.h"

/* A commit that may have landed. All zero is none. */
struct doubt {
    int64_t snapshot_id;
    int64_t sequence_number;
};

struct delivery {
    struct parcel *first;
    size_t count;
    bool keep_ingest_time;

    /* Either of these makes sure that they land once. A doubt is set by a failure and settled by a
     * later try, which must have the same parcels. */
    const varve_commit_options *bookmark;
    struct doubt *doubt;

    /* Set by the call. The caller resets the result. */
    struct append_result result;
    bool is_refused; /* The fault is with the rows, so another try cannot help. */
};

/* Leaves out, and marks, the parcels whose batch ids the table or an earlier parcel has. If it can
 * no longer be told whether a commit landed, that is VARVE_COMMIT_UNKNOWN and a refusal. */
varve_status deliver(struct table *table, struct delivery *delivery, varve_error *err);

/* A version that shows rows to be committed may be one whose writer died before syncing it. */
varve_status delivery_make_durable(const struct table_state *state, varve_error *err);

/* Writes the rows of `count` parcels of one shape to a Parquet file, durably. */
varve_status parcels_save(struct store *store, const struct parcel *first, size_t count,
                          bool keeps_ingest_time, const char *path, varve_error *err);

#endif
