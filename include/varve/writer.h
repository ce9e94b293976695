/* A buffered writer: takes rows one at a time, or in batches from many threads, and commits them
 * together, in the order in which it took them. All the writers of a lake share a few threads.
 *
 * Without a journal a row is durable when its commit is. With one it is durable when the journal is
 * synced, and the table may be out of reach for as long as the disk lasts, restarts included.
 *
 * Rows are checked as they are taken, and follow their table if it is renamed. If it later refuses
 * some, say because its columns have changed, they go to a Parquet file in the journal's folder, or
 * else in $TMPDIR, and the next flush or close fails, naming it. The other rows carry on. */
#ifndef VARVE_WRITER_H
#define VARVE_WRITER_H

#include "varve/adapt.h"
#include "varve/table.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_writer varve_writer;

typedef struct varve_writer_options {
    size_t struct_size;

    /* Creates the table if there is none, as with `if_not_exists`. May be NULL. */
    const varve_create_options *create;

    /* The longest that a row waits for its commit: 5 seconds, or 60 with a journal. */
    int64_t every_us;

    /* The most that waits in memory, though one batch may be larger: 64 MiB, or an eighth of
     * memory-limit if that is less. A commit starts early at half of it. */
    uint64_t buffer_bytes;

    /* A local folder, which is made if need be, for this table and one writer at a time: another is
     * VARVE_CONFLICT. What an earlier writer left in it is committed first, exactly once. */
    const char *journal;
    int64_t sync_every_us; /* The longest that a row waits for the journal: 1 second. */

    /* Hears of each commit, or else of each failure, whether or not it is tried again. One of the
     * two is NULL. It runs on any thread, and must not call this writer. */
    void (*on_commit)(void *context, const varve_append_result *result, const varve_error *failure);
    void *context;

    varve_choice maintain; /* These two as in varve_append_options. */
    bool keep_ingest_time;
    bool keys_may_be_missing; /* Take a key column that rows leave out as null. */
} varve_writer_options;

/* The table must be within reach, unless the journal has been used with it before. */
VARVE_API varve_status varve_writer_open(varve_lake *lake, const char *name,
                                         const varve_writer_options *options, varve_writer **out,
                                         varve_error *err);

/* Flushes and frees. With a journal it is no failure if rows have to stay there. No other call may
 * be under way. Accepts NULL. */
VARVE_API varve_status varve_writer_close(varve_writer *writer, varve_error *err);

/* One row at a time, from one thread at a time. Values are copied, and converted exactly to their
 * column's type; text also to times, decimals, UUIDs and variants. A NULL `text` or `data` is null.
 * A column that is not set gets its default. What goes wrong is told by varve_writer_end_row. */
VARVE_API void varve_writer_set_null(varve_writer *writer, const char *column);
VARVE_API void varve_writer_set_bool(varve_writer *writer, const char *column, bool value);
VARVE_API void varve_writer_set_int(varve_writer *writer, const char *column, int64_t value);
VARVE_API void varve_writer_set_float(varve_writer *writer, const char *column, float value);
VARVE_API void varve_writer_set_double(varve_writer *writer, const char *column, double value);
VARVE_API void varve_writer_set_time(varve_writer *writer, const char *column, int64_t epoch_us);
VARVE_API void varve_writer_set_time_ns(varve_writer *writer, const char *column, int64_t epoch_ns);
VARVE_API void varve_writer_set_text(varve_writer *writer, const char *column, const char *text);
VARVE_API void varve_writer_set_bytes(varve_writer *writer, const char *column, const void *data,
                                      size_t length);

/* Takes the row, or on failure drops it, and starts the next. With a full buffer it waits for room,
 * and fails if the commit or sync that would make room does. */
VARVE_API varve_status varve_writer_end_row(varve_writer *writer, varve_error *err);

/* Forgets what has been set since the last row. */
VARVE_API void varve_writer_drop_row(varve_writer *writer);

typedef struct varve_batch_options {
    size_t struct_size;

    /* A batch whose id the table or the writer has seen is not written again. */
    const char *batch_id;

    /* Called exactly once if the append succeeds, perhaps before that returns: when the rows are
     * durable, with a NULL `failure`, or when the writer has given them up. They are then not in
     * the table, unless the code is VARVE_COMMIT_UNKNOWN. It runs on any thread, and must not call
     * this writer. Such a batch does not wait for `every_us` or `sync_every_us`. */
    void (*on_durable)(void *context, bool duplicate, const varve_error *failure);
    void *context;

    /* With a full buffer, fail at once with VARVE_CONFLICT, which here has no other cause. */
    bool no_wait;
} varve_batch_options;

/* Takes all the rows of `data`, up to 1 GiB, or none; they are matched and converted as by
 * varve_table_append, and land in one commit. From any thread. `data` is moved. */
VARVE_API varve_status varve_writer_append(varve_writer *writer, struct ArrowArrayStream *data,
                                           const varve_batch_options *options, varve_error *err);

/* varve_table_adapt for the writer's table. Before a rewrite it commits the rows that wait, so that
 * none is set aside for it, and appends wait until it is over. */
VARVE_API varve_status varve_writer_adapt(varve_writer *writer, varve_table *table,
                                          const varve_adapt_options *options,
                                          varve_adapt_result *result, varve_error *err);

/* For programs that outlast a disk's absence; a writer with a journal does it by itself. From now
 * on the lake fails with VARVE_IO while its folder lacks the warehouse's mark, instead of seeming
 * empty. With `may_mark` one is made if need be. `*mark` is 0 if there is none, as in a warehouse
 * that is not on a disk. */
VARVE_API varve_status varve_lake_pin(varve_lake *lake, bool may_mark, int64_t *mark,
                                      varve_error *err);

/* These return once all rows taken so far are durable; or are in the table. After a failure the
 * writer keeps the rows and goes on trying, so do not write them again. From any thread. */
VARVE_API varve_status varve_writer_sync(varve_writer *writer, varve_error *err);
VARVE_API varve_status varve_writer_flush(varve_writer *writer, varve_error *err);

typedef struct varve_writer_counts {
    size_t struct_size;
    uint64_t commits;
    uint64_t rows_committed;
    uint64_t rows_set_aside;
    uint64_t buffer_bytes; /* These two are what waits now. */
    uint64_t journal_bytes;
} varve_writer_counts;

VARVE_API void varve_writer_get_counts(varve_writer *writer, varve_writer_counts *counts);

#ifdef __cplusplus
}
#endif

#endif
