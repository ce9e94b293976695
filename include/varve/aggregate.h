/* Aggregates by series and time bucket, computed inside the scan. */
#ifndef VARVE_AGGREGATE_H
#define VARVE_AGGREGATE_H

#include "varve/scan.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Nulls are skipped, as in SQL, and a group with no values gives null (a count gives 0).
 *
 *   count       rows if `column` is NULL, else values; long. count_if counts those that are true
 *   sum         of floats or doubles, double; of integers or decimals, a decimal of 38 digits
 *   avg         of those; double
 *   min, max    of any type that is not nested, in that type; also bool_and and bool_or
 *   first, last of those; the value at the earliest, or the latest, time that has one
 *   first_row, last_row   the same, but the value may be null
 *   value_at    as last, up to and at the time in `argument`
 *   arg_min, arg_max      the value where `second`, a number or time, is least or greatest
 *   var_samp or variance, var_pop, stddev_samp or stddev, stddev_pop     of numbers; double
 *   covar_samp, covar_pop, corr, regr_slope, regr_intercept, regr_r2, regr_sxx, regr_syy, regr_sxy
 *               of `column` as y and `second` as x; double
 *   median, quantile_cont, quantile_disc    at the fraction in `argument`; double, but the last is
 *               one of the values. They hold a group's values, within memory-limit
 *   approx_quantile       the same from a histogram of the finite values, which a rollup can hold
 *
 * docs/functions.md describes the rest, whose time is the table's and whose last argument is
 * `argument`. m4 and ohlc take any grouping. These need the whole series key: time_weighted_mean,
 * integral, counter_diff, counter_rate, time_in_state, flatline_count, flatline_seconds, and
 * gap_count and gap_seconds, which need no column. Their steps count across buckets.
 *
 * Readings that share a time go by the dedup key, and then by arrival. */
typedef struct varve_aggregate {
    const char *function;
    const char *column;      /* A name, or else an expression as in varve/scan.h. */
    const char *name;        /* Of the result; NULL for "<function>_<column>" or "count". */
    const char *argument;    /* For functions that take one, as text. */
    const char *second;      /* Like `column`, for functions of two. */
    const char *filter;      /* May be NULL. An expression: only rows where it is true count. */
    const void *reserved[2]; /* Must be zero. */
} varve_aggregate;

typedef struct varve_aggregate_options {
    size_t struct_size;
    const varve_filter *filter;

    /* Columns or expressions. Columns of the series key are much the fastest. */
    const char *const *group_by;
    size_t group_count;

    /* Also group by time, in buckets of a fixed width or of calendar months in UTC. Buckets count
     * from Monday 2000-01-03, months from 2000-01-01, as SQL's time_bucket does, unless there is
     * an origin. */
    int64_t bucket_us;
    int32_t bucket_months;
    bool has_origin;
    int64_t origin_us;

    /* The caller wants only the groups of the newest so many buckets that have rows. At least
     * those are returned, whole. */
    uint64_t newest_buckets;

    const varve_aggregate *aggregates;
    size_t aggregate_count;

    bool dictionary_keys; /* As in varve_scan_options. */
    varve_progress progress;

    /* Instead of a width, for calendars such as days in a time zone or shifts: rising times, each
     * of which starts a bucket that ends at the next. Rows outside them are left out. */
    const int64_t *bucket_edges_us;
    size_t bucket_edge_count;

    /* The caller combines rows of the same group. Groups by more than the series key may then come
     * several times, each for some of their rows, and any number of them fit memory-limit. */
    bool partial_groups;
} varve_aggregate_options;

/* Gives one row for each group, in no promised order: the grouping columns, then "bucket" in the
 * type of the time column if there is one, then the aggregates. With no grouping at all there is
 * exactly one row. VARVE_UNSUPPORTED for an aggregate that cannot be computed this way. */
VARVE_API varve_status varve_aggregate_open(varve_view *view,
                                            const varve_aggregate_options *options,
                                            varve_scan **out, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
