/* Window functions and as-of joins, computed inside the scan from the stored order of the rows. */
#ifndef VARVE_WINDOW_H
#define VARVE_WINDOW_H

#include "varve/scan.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum varve_edge_kind {
    VARVE_EDGE_UNBOUNDED = 0, /* That end of the series. */
    VARVE_EDGE_ROWS = 1,
    VARVE_EDGE_TIME = 2 /* In microseconds. Rows that share a time are in or out together. */
} varve_edge_kind;

/* One end of a frame, included, counted from the current row: negative before it. */
typedef struct varve_edge {
    varve_edge_kind kind;
    int64_t offset;
} varve_edge;

/* A function of a row's series, in order of time, as in SQL. These look at the frame:
 *
 *   count                     rows if `column` is NULL, else values; long
 *   sum                       double, or for integers and decimals a decimal of 38 digits
 *   avg, stddev, variance, stddev_pop, var_pop   double
 *   ewma                      a mean in which weights halve every `argument` microseconds; double
 *   min, max                  of a number, boolean, date or time column, in its type
 *   first_value, last_value   of any column
 *
 * and these do not:
 *
 *   lag, lead                 the value `argument` rows away, or null
 *   row_number, rank, dense_rank   long; they take no column
 *
 * Decimals of more than 18 digits can only be counted and picked. Rows that share a time go by the
 * dedup key, and then by arrival. */
typedef struct varve_window {
    const char *function;
    const char *column; /* Or an expression. Either may name the results of earlier windows. */
    const char *name;   /* Of the result; NULL for "<function>_<column>" or "<function>". */
    varve_edge start;
    varve_edge end;
    int64_t argument;
    bool ignore_nulls;       /* For lag, lead, first_value and last_value. The rest always do. */
    const void *reserved[4]; /* Must be zero. */
} varve_window;

typedef struct varve_window_options {
    size_t struct_size;
    const char *const *columns; /* As in varve_scan_options, like the last two. */
    size_t column_count;
    const varve_filter *filter; /* Applies before the windows. */
    const varve_window *windows;
    size_t window_count;

    /* NULL, or columns of the series key that the caller takes to tell the series apart. The read
     * is refused unless the filter fixes each of the others. */
    const char *const *partition_by;
    size_t partition_count;

    bool dictionary_keys;
    varve_progress progress;

    /* If not 0, each series is cut at the multiples of this since 1970, and no window reaches
     * across a cut. */
    int64_t period_us;
} varve_window_options;

/* Gives the columns and then the windows, in order of series and time. VARVE_UNSUPPORTED for a
 * function that cannot take its column, or for frames too long to hold within memory-limit. */
VARVE_API varve_status varve_window_open(varve_view *view, const varve_window_options *options,
                                         varve_scan **out, varve_error *err);

/* Which row of the right table's series matches a time on the left. */
typedef enum varve_asof_match {
    VARVE_ASOF_AT_OR_BEFORE = 0, /* The last such row, like the next. */
    VARVE_ASOF_BEFORE = 1,
    VARVE_ASOF_AT_OR_AFTER = 2, /* The first such row, like the next. */
    VARVE_ASOF_AFTER = 3
} varve_asof_match;

typedef struct varve_asof_options {
    size_t struct_size;
    const char *const *columns; /* Of the left table, as in varve_scan_options. */
    size_t column_count;
    const varve_filter *filter;

    const char *const *right_columns; /* NULL: every column that is not joined on. */
    size_t right_column_count;
    const varve_filter *right_filter; /* Applies before the match. */

    /* Pairs of equal columns. Those on the right are of its series key, whose other columns
     * `right_filter` must fix. Null matches nothing. */
    const char *const *keys;
    const char *const *right_keys;
    size_t key_count;

    const char *time; /* A left column of the type of the right table's time; NULL for its own. */
    varve_asof_match match;
    bool has_tolerance; /* A row further away than `tolerance_us` does not match. */
    int64_t tolerance_us;
    bool keep_unmatched; /* With nulls on the right, as in a left join. */

    bool dictionary_keys;
    varve_progress progress;
} varve_asof_options;

/* Gives the left columns and then the right ones, in no promised order. A right column whose name
 * is taken gets the suffix "_right". The left table need not be a time series. VARVE_UNSUPPORTED
 * for keys that do not pick out one series on the right. */
VARVE_API varve_status varve_asof_open(varve_view *left, varve_view *right,
                                       const varve_asof_options *options, varve_scan **out,
                                       varve_error *err);

/* The same with any rows on the left, which take no filter and need `time`. `rows` is moved: it is
 * released whatever happens. It is pulled as the result is. */
VARVE_API varve_status varve_asof_open_rows(struct ArrowArrayStream *rows, varve_view *right,
                                            const varve_asof_options *options, varve_scan **out,
                                            varve_error *err);

typedef struct varve_spans_options {
    size_t struct_size;
    const char *const *columns; /* All as in varve_scan_options. */
    size_t column_count;
    const varve_filter *filter;
    bool dictionary_keys;
    varve_progress progress;
} varve_spans_options;

/* Gives, once each, the rows that lie within any of some spans, such as the minutes before each
 * alarm. `spans` has any columns of the series key, by name, and then a first and a last time, both
 * included. One with a null holds no row. It is moved, and is read whole into memory. */
VARVE_API varve_status varve_spans_open(struct ArrowArrayStream *spans, varve_view *view,
                                        const varve_spans_options *options, varve_scan **out,
                                        varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
