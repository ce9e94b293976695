/* Appends rows to a table in one commit, from one process or, by staged.h, from several. An
 * append that loses a race tries again, and one with a batch id lands at most once. */
#ifndef WRITE_APPEND_APPEND_H
#define WRITE_APPEND_APPEND_H

#include "column/vector.h"
#include "varve/commit.h"
#include "varve/common.h"

struct masking;
struct new_files;
struct row_counts;
struct table;
struct table_state;
struct transaction;

/* Summary keys of an append, each left out when it is 0; see write/rows.h and
 * write/append/resends.h. */
#define SUMMARY_LATE_ROWS "varve.late-rows"
#define SUMMARY_UNCHANGED_ROWS "varve.unchanged-rows"

struct append_options {
    const char *batch_id; /* May be NULL. If the table knows it, the append does nothing. */
    varve_progress progress;
    const varve_commit_options *commit; /* May be NULL. */
    bool keep_ingest_time;

    /* May be NULL. Runs once the transaction has begun, before the source is looked at. */
    varve_status (*prepare)(void *context, struct transaction *transaction, varve_error *err);
    void *context;
};

struct append_result {
    uint64_t rows; /* These as in varve_append_result. */
    uint64_t rows_replaced;
    uint64_t rows_differing;
    uint64_t rows_unchanged;
    uint64_t rows_superseded;
    uint64_t rows_future;  /* Written, but dated more than a day past the clock. */
    uint64_t rows_expired; /* Written, but already past retention. */
    uint64_t files;
    uint64_t bytes;
    int64_t version;     /* Of the table afterwards. */
    int64_t snapshot_id; /* 0 if nothing was committed. */
    unsigned attempts;
    bool duplicate; /* The batch id was known, and nothing was written. */

    /* The chunks that received rows, as rising values of the time partition transform. */
    int64_t *chunks;
    size_t chunk_count;
};

void append_result_reset(struct append_result *result);

/* Reads `source` to its end, without closing it. Columns are matched by name and converted
 * without loss; an optional column that the source lacks is null. No rows make no commit.
 *
 * On VARVE_COMMIT_UNKNOWN the files stay; any other failure removes them. `options` may be NULL.
 * The caller serializes use of `table`, and resets `result` afterwards. */
varve_status write_append(struct table *table, struct batch_source *source,
                          const struct append_options *options, struct append_result *result,
                          varve_error *err);

/* The last step of an append: adds `files` to the transaction, commits and fills `result`. */
varve_status append_commit_files(struct transaction *transaction, const struct new_files *files,
                                 const struct row_counts *counts, struct masking *masking,
                                 struct append_result *result, varve_error *err);

/* contract_check_input for a caller's rows. */
varve_status append_check_keys(struct table *table, const struct type *input, varve_error *err);
varve_status append_check_keys_in(const struct table_state *state, const struct type *input,
                                  varve_error *err);

#endif
