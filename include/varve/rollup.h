/* Rollups: tables of aggregates by time bucket that Varve keeps up to date.
 *
 * A rollup is read like any table. varve_aggregate_open on its source also uses it, wherever that
 * gives the same answer. Appends and varve_table_maintain refresh it. */
#ifndef VARVE_ROLLUP_H
#define VARVE_ROLLUP_H

#include "varve/aggregate.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_rollup_options {
    size_t struct_size;
    const char *source; /* A time-series table. */

    /* As in varve_aggregate_options. A width is a whole number of seconds. */
    int64_t bucket_us;
    int32_t bucket_months;
    bool has_origin;
    int64_t origin_us;

    /* The rollup's columns, in order. One without a function groups by its `column`, which is of
     * the series key or, for the bucket, the time column. Unless it is listed, the bucket comes
     * first. Its name defaults to "bucket".
     *
     * The function "expression" makes `column` an expression of the rollup's keys and aggregates by
     * their names, such as "turnover / volume". Whatever has an expression needs a name. */
    const varve_aggregate *columns;
    size_t column_count;

    /* Of the rollup's table: retention, refresh-interval, chunk, or any that can be altered. */
    const varve_property *settings;
    size_t setting_count;

    bool if_not_exists; /* Accept a rollup of this very source that has the name. */
    varve_progress progress;

    /* May be NULL. Only these rows count, so the rollup serves only reads that ask for no others.
     */
    const varve_filter *filter;
} varve_rollup_options;

/* Creates and fills a rollup. One that could not be kept up to date is refused, with the reason. */
VARVE_API varve_status varve_rollup_create(varve_lake *lake, const char *name,
                                           const varve_rollup_options *options, varve_error *err);

typedef struct varve_rollup_refresh_options {
    size_t struct_size;
    bool full; /* Compute every bucket whose rows the source still has, changed or not. */
    varve_progress progress;
} varve_rollup_refresh_options;

typedef struct varve_rollup_refresh_result {
    size_t struct_size;
    uint64_t rows_read;    /* Of the source. */
    uint64_t rows_written; /* Groups that were computed. */

    /* Late rows that were left out, because retention has dropped the rest of their bucket. */
    uint64_t rows_refused;
} varve_rollup_refresh_result;

/* Computes again, in one commit, the buckets in which the source has changed. It is safe beside
 * other writers and refreshers. `result` may be NULL. */
VARVE_API varve_status varve_rollup_refresh(varve_lake *lake, const char *name,
                                            const varve_rollup_refresh_options *options,
                                            varve_rollup_refresh_result *result, varve_error *err);

/* As varve_table_drop, but VARVE_INVALID for a table that is no rollup. */
VARVE_API varve_status varve_rollup_drop(varve_lake *lake, const char *name, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
