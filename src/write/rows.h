/* write turns rows in any order into sorted data files, which append/ and change/ commit.
 *
 * A file holds rows of one partition in the table's order. Of two files of one commit, the later
 * has the greater name. A failed write removes its files, unless the outcome of its commit is
 * unknown. */
#ifndef WRITE_ROWS_H
#define WRITE_ROWS_H

#include "write/new_files.h"

struct load;
struct resends;
struct transaction;
struct view;

/* Copies that land in different files are all written, and none counts here. */
struct row_counts {
    uint64_t replaced;  /* Dropped in favour of another copy. */
    uint64_t differing; /* Those of them that had other values; see write/differing.h. */
    uint64_t future;    /* Written, but dated more than a day past the clock. */
    uint64_t expired;   /* Written, but already past retention. */
    uint64_t late;      /* Written more than late-after past their time. */

    int64_t expiry_time; /* The expired rows lie before this, in the time column's unit. */
};

/* May change the values of each sorted load before it is written. */
struct load_editor {
    const struct type *columns; /* Those of the files, but fewer may be required. */
    varve_status (*edit)(struct load_editor *editor, struct load *load, varve_error *err);
};

struct row_input {
    struct batch_source *source;
    int64_t ingest_us;              /* For rows that bring no ingest time. */
    const varve_progress *progress; /* May be NULL. */

    bool is_new;            /* The rows come from outside the table, so those that differ count. */
    bool stamps;            /* All rows get `ingest_us`; see stamp_files. */
    bool keeps_null_stamps; /* None gets it. */

    /* If set, it takes the rows that the table has already, provided that the input fits memory. */
    struct resends *resends;
    struct load_editor *editor; /* May be NULL. */
};

/* Reads the source to its end, without closing it, and adds to `files`, which must be empty if the
 * input stamps. Columns are matched by name and converted without loss. Input beyond the memory
 * limit becomes several files for each partition.
 *
 * After a failure the caller discards `files`. */
varve_status write_rows(struct new_files *files, const struct row_input *input,
                        struct row_counts *counts, varve_error *err);

/* For a hook: writes rows in the layout of `state`, as new rows of the attempt in hand. They keep
 * any ids that they bring. */
varve_status write_rows_in_attempt(struct transaction *transaction, const struct table_state *state,
                                   struct batch_source *source, varve_error *err);

/* Makes `view`, with dedup, one of just the new files from `first` on, in the order of their
 * writing. They may then grow. Reset it even after a failure. */
varve_status new_files_view(const struct new_files *files, size_t first, struct view *view,
                            varve_error *err);

/* Reads back the table's columns that have the names of those of `named`. Reset `view` after
 * closing `*out`, and after a failure. */
varve_status new_files_read(const struct new_files *files, const struct type *named,
                            struct view *view, struct batch_source **out, varve_error *err);

/* An input may bring ingest times, which order its own copies of a row. Its rows are stored with
 * the commit's time all the same, so that they never lose to rows written earlier.
 *
 * An input that is sorted whole is stamped as it is written. One that comes in several loads or
 * parts is first written with its own times, and then once more. */

/* If any of `files` has another ingest time than `ingest_us`, writes their rows anew, without
 * copies. `*outdated` is how many of the files, from the first, are then of no more use. */
varve_status stamp_files(struct new_files *files, int64_t ingest_us, const varve_progress *progress,
                         struct row_counts *counts, size_t *outdated, varve_error *err);

#endif
