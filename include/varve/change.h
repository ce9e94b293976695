/* Deleting, updating and overwriting rows. Each call is one durable commit, or changes nothing.
 *
 * A filter sees the rows that a scan gives, and a row goes together with all its older copies. A
 * NULL filter takes every row. `options` and `result` may be NULL.
 *
 * A change by filter starts again if another commit gets in its way, and after several tries fails
 * with VARVE_CONFLICT. */
#ifndef VARVE_CHANGE_H
#define VARVE_CHANGE_H

#include "varve/scan.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_change_options {
    size_t struct_size;
    const char *batch_id;  /* A change whose id the table has seen does nothing. */
    varve_choice maintain; /* Unset: as the table's auto-maintain says. */
    varve_progress progress;
    const varve_commit_options *commit;
    bool replace_unseen; /* See varve_table_overwrite. */
} varve_change_options;

typedef struct varve_change_result {
    size_t struct_size;
    uint64_t rows; /* Deleted, updated, or written by an overwrite. */
    uint64_t files_dropped;
    uint64_t files_rewritten;
    uint64_t files_read; /* These two count a file or a row again each time that it is read. */
    uint64_t rows_decoded;
    int64_t version;         /* Of the table's metadata. */
    int64_t snapshot_id;     /* 0 if nothing was committed. */
    bool duplicate;          /* The batch id was known. */
    varve_error maintenance; /* As in varve_append_result. */
    uint64_t rows_differing; /* Of an overwrite, likewise. */
    uint64_t rows_unkept;    /* `rows`, if a changed file reaches into a rollup's closed bucket. */
    uint64_t rows_inserted;  /* Those of a merge's `rows` that are new. */
} varve_change_result;

VARVE_API varve_status varve_table_delete(varve_table *table, const varve_filter *filter,
                                          const varve_change_options *options,
                                          varve_change_result *result, varve_error *err);

typedef struct varve_assignment {
    const char *column;
    varve_literal value; /* One that the column cannot hold exactly is an error. */
} varve_assignment;

/* An update that would give two rows the same dedup key is VARVE_INVALID. */
VARVE_API varve_status varve_table_update(varve_table *table, const varve_filter *filter,
                                          const varve_assignment *assignments, size_t count,
                                          const varve_change_options *options,
                                          varve_change_result *result, varve_error *err);

/* Deletes the rows that pass the filter, and appends all of `data`, which is moved.
 *
 * `data` may stem from an earlier read. So unless `replace_unseen` is set, it is VARVE_CONFLICT if
 * another thread or process has added or removed such rows since this thread read the table through
 * this lake. docs/changing.md says which read counts. */
VARVE_API varve_status varve_table_overwrite(varve_table *table, const varve_filter *filter,
                                             struct ArrowArrayStream *data,
                                             const varve_change_options *options,
                                             varve_change_result *result, varve_error *err);

/* Replaces the rows of `view` with `data`, which is moved, and keeps rows appended since: for data
 * that was computed from the view. On VARVE_CONFLICT, open another view and start again. */
VARVE_API varve_status varve_table_overwrite_view(varve_table *table, varve_view *view,
                                                  struct ArrowArrayStream *data,
                                                  const varve_change_options *options,
                                                  varve_change_result *result, varve_error *err);

/* For conditions and values of the caller's own. `rows`, which is moved, comes from a scan of
 * `view` with addresses, and still ends in those two columns. To delete, it needs no others. To
 * update, it has every column as the row is to be, and VARVE_ROW_ID if the row is to keep its id.
 * An update that gives an address twice is VARVE_INVALID.
 *
 * On VARVE_CONFLICT nothing has changed: open another view and start again. */
VARVE_API varve_status varve_table_delete_rows(varve_table *table, varve_view *view,
                                               struct ArrowArrayStream *rows,
                                               const varve_change_options *options,
                                               varve_change_result *result, varve_error *err);
VARVE_API varve_status varve_table_update_rows(varve_table *table, varve_view *view,
                                               struct ArrowArrayStream *rows,
                                               const varve_change_options *options,
                                               varve_change_result *result, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
