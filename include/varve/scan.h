/* Reading a table without SQL: pinned views, filters, scans and latest values. */
#ifndef VARVE_SCAN_H
#define VARVE_SCAN_H

#include "varve/table.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One snapshot of a table. Later commits do not change it. */
typedef struct varve_view varve_view;

typedef struct varve_view_options {
    size_t struct_size;

    /* Session settings, such as read-dedup, that override the table's for this view. */
    const varve_property *settings;
    size_t setting_count;

    /* At most one of these picks an earlier snapshot, which is read with the columns it had. */
    const char *version; /* A snapshot id in decimal, or a tag. */
    bool has_time;       /* The snapshot that was current at `time_us`. */
    int64_t time_us;

    /* The caller keeps only a few of the rows, or figures about them. So an overwrite is still
     * checked against an earlier read; see docs/changing.md. */
    bool is_glance;
} varve_view_options;

VARVE_API varve_status varve_view_open(varve_table *table, const varve_view_options *options,
                                       varve_view **out, varve_error *err);
VARVE_API void varve_view_close(varve_view *view);
VARVE_API varve_status varve_view_schema(const varve_view *view, struct ArrowSchema *out,
                                         varve_error *err);

/* With the session settings applied. */
VARVE_API const varve_contract *varve_view_contract(const varve_view *view);

/* 0 for a table that has never had rows. */
VARVE_API int64_t varve_view_snapshot_id(const varve_view *view);

/* Stored rows, replaced copies included: an upper bound that costs no reading. */
VARVE_API uint64_t varve_view_stored_rows(const varve_view *view);

/* A table in Iceberg's format version 3 has these two columns beside those of its schema. Scans and
 * filters take them by name. They are null in snapshots from before the upgrade. */
#define VARVE_ROW_ID "_row_id"
#define VARVE_LAST_UPDATED "_last_updated_sequence_number"
VARVE_API bool varve_view_has_lineage(const varve_view *view);

typedef enum varve_literal_kind {
    VARVE_LITERAL_NULL = 0,
    VARVE_LITERAL_INTEGER = 1, /* Also booleans, dates in days and times in microseconds. */
    VARVE_LITERAL_REAL = 2,
    VARVE_LITERAL_TIMESTAMP_US = 3, /* In `integer`, since the epoch. */
    VARVE_LITERAL_TIMESTAMP_NS = 4,
    VARVE_LITERAL_TEXT = 5, /* A string; or the text of a number, decimal, time or UUID. */
    VARVE_LITERAL_BYTES = 6 /* Binary, fixed, or the 16 bytes of a UUID. */
} varve_literal_kind;

/* A constant in a filter. One that its column cannot hold exactly is an error. */
typedef struct varve_literal {
    varve_literal_kind kind;
    int64_t integer;
    double real;
    const char *bytes; /* TEXT and BYTES; need not end in a zero. */
    size_t length;
} varve_literal;

typedef enum varve_filter_op {
    VARVE_FILTER_AND = 0, /* Of `children`; true when there are none. */
    VARVE_FILTER_OR = 1,
    VARVE_FILTER_IS_NULL = 2,
    VARVE_FILTER_IS_NOT_NULL = 3,
    VARVE_FILTER_IN = 4, /* Any number of values; with one, equality. */
    VARVE_FILTER_NOT_IN = 5,
    VARVE_FILTER_LESS = 6, /* These four take one value. */
    VARVE_FILTER_LESS_EQUAL = 7,
    VARVE_FILTER_GREATER = 8,
    VARVE_FILTER_GREATER_EQUAL = 9,
    VARVE_FILTER_HAS_BITS = 10, /* An int or long column has all the bits of one value set. */
    VARVE_FILTER_LACKS_BITS = 11,
    VARVE_FILTER_EXPRESSION = 12 /* `column` holds an expression, which is true. */
} varve_filter_op;

/* An expression is text in a small part of SQL, such as abs(value - 3) > 2, and means what it does
 * in DuckDB, except that a number with a point is a double.
 *
 *   values      column, "any column", 12, 1.5, 'text', true, NULL, value::type
 *   operators   + - * / // % & | >> = <> < <= > >= AND OR NOT IS NULL IN BETWEEN, CASE WHEN
 *   functions   abs ceil coalesce cos degrees epoch exp floor greatest isfinite isinf isnan least
 *               ln log10 log2 pow radians round sin sqrt trunc xor
 *
 * Overflow and integer division by zero fail the read, if a row gets that far: not one that an
 * earlier term of a filter's AND has dropped. Only its comparisons of a column with a constant
 * prune. */

/* A condition on top-level columns of primitive type. It is applied exactly, after dedup, and as
 * SQL would: a comparison with null is never true, and NaN equals itself and is above every number.
 * All zero keeps every row. */
typedef struct varve_filter {
    varve_filter_op op;
    const char *column;
    const varve_literal *values;
    size_t value_count;
    const struct varve_filter *children;
    size_t child_count;
    const void *reserved[2]; /* Must be zero. */
} varve_filter;

typedef struct varve_scan_options {
    size_t struct_size;

    /* NULL: every column. Otherwise `column_count` names; with none, batches only count rows. */
    const char *const *columns;
    size_t column_count;
    const varve_filter *filter;

    /* Of the rows that pass the filter, only the newest of each series. */
    bool latest;

    /* The caller wants only the newest so many rows that pass the filter. The scan returns at
     * least those, ties included, and leaves out older ones where that saves reading. The rows
     * come in no particular order. */
    uint64_t newest;

    /* String and binary columns of the series key come as dictionary arrays with int32 indexes, so
     * that a key is stored once for each run of rows. */
    bool dictionary_keys;

    /* The caller does not need the rows of a series in time order, which can save a merge. */
    bool any_order;

    /* Asked by varve_scan_stream, on the thread that pulls from the stream. */
    varve_progress progress;

    /* Adds two int64 columns at the end, which together say where in the view each row is stored:
     * see varve_table_update_rows. Not with an option that picks or orders rows. */
    bool addresses;

    /* If not 0, all string and binary columns come as dictionary arrays with int32 indexes. Where a
     * file's own dictionary has at most so many entries, rows share them; elsewhere each row has
     * one. Ignored with an option that picks or orders rows. */
    size_t dictionary_entries;

    /* As `latest` and `newest`, from the other end of time. */
    bool earliest;
    uint64_t oldest;

    /* If set, `newest` and `oldest` go by this column or expression instead of the time: they ask
     * for its greatest values and its least. Nulls come last either way. So do `latest` and
     * `earliest` for each series, and other rows may then come too. */
    const char *ranked_by;

    /* With `latest` or `earliest`: so many rows of each series instead of one, in no particular
     * order. With ties, rows that share a time count as one. With `newest` or `oldest`: the scan
     * may leave out a series' rows beyond so many times. */
    uint64_t series_rows;
    bool with_ties;

    /* With `latest` or `earliest`: more rows, and perhaps all, so that they have each series'
     * nearest value of these columns that is not null. */
    const char *const *valued;
    size_t valued_count;

    /* The rows come in rising order of these columns, and only the first `limit` unless that is 0.
     * The scan never sorts: opening is VARVE_UNSUPPORTED unless they are the first of the series
     * key and time, and hold no null. Keys to which the filter leaves one value may be left out. */
    const char *const *order_by;
    size_t order_count;
    uint64_t limit;
} varve_scan_options;

/* A planned read. Its rows are delivered once, by one varve_scan_stream or by any number of
 * varve_scan_worker streams. A stream keeps its scan alive. */
typedef struct varve_scan varve_scan;

VARVE_API varve_status varve_scan_open(varve_view *view, const varve_scan_options *options,
                                       varve_scan **out, varve_error *err);
VARVE_API void varve_scan_close(varve_scan *scan);
VARVE_API varve_status varve_scan_schema(const varve_scan *scan, struct ArrowSchema *out,
                                         varve_error *err);

/* All rows, decoded ahead on the lake's threads. The rows of one series come in time order. */
VARVE_API varve_status varve_scan_stream(varve_scan *scan, struct ArrowArrayStream *out,
                                         varve_error *err);

/* For a caller with threads of its own. The scan is cut into parts; a worker stream takes the next
 * unread part whenever it needs one, and decodes it on the thread that pulls. */
VARVE_API size_t varve_scan_part_count(const varve_scan *scan);
VARVE_API varve_status varve_scan_worker(varve_scan *scan, struct ArrowArrayStream *out,
                                         varve_error *err);

/* The part that a worker stream's last batch came from. Parts in rising order, each with its
 * batches in turn, give the order of varve_scan_stream. */
VARVE_API size_t varve_scan_worker_part(const struct ArrowArrayStream *worker);

/* Why a stream of this scan failed, with the status that Arrow's error numbers cannot carry.
 * VARVE_OK if none has. */
VARVE_API varve_status varve_scan_status(varve_scan *scan, varve_error *err);

typedef struct varve_scan_stats {
    size_t struct_size;
    const char *route; /* Static: scan, or a route of docs/sql.md. */
    uint64_t files_read;
    uint64_t rows_decoded;

    /* For people: which rollup an aggregate reads, or why it reads none. NULL if the table has no
     * rollups. It lasts as long as the scan. */
    const char *rollup_note;
} varve_scan_stats;

/* The work done so far. */
VARVE_API void varve_scan_get_stats(const varve_scan *scan, varve_scan_stats *stats);

/* Opens a view and a scan of the table as it is now, and gives its stream. */
VARVE_API varve_status varve_table_scan(varve_table *table, const varve_scan_options *options,
                                        struct ArrowArrayStream *out, varve_error *err);

/* The newest row of every series, with all columns. */
VARVE_API varve_status varve_table_latest(varve_table *table, struct ArrowArrayStream *out,
                                          varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
