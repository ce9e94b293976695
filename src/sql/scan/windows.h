/* The modes of varve_scan that varve/window.h serves.
 *
 * READ_WINDOW_WHERE gives the table's columns and then the windows. `column_names` is the
 * partition, and `windows` has the texts of enum window_text for each window, which may name those
 * before it as the binding does. `bucket` is the period.
 *
 * READ_ASOF_WHERE gives the table's columns and then those of the right table, which the WHERE
 * clause knows by ASOF_RIGHT and their names. `column_names` has a left and a right column for each
 * equality, and `windows` the texts of enum asof_text.
 *
 * READ_PROBED_WHERE gives the table's columns. `column_names` are those of its key that a join goes
 * by. `windows` has the digit of a varve_asof_match, and then for each left row its keys and its
 * time in microseconds; if it is empty, all rows are given. READ_SPANS is the same, but the digit
 * means nothing, each row has two times, and no filter need come first. */
#ifndef SQL_SCAN_WINDOWS_H
#define SQL_SCAN_WINDOWS_H

#include "sql/scan/read.h"

#define ASOF_RIGHT "#right "

/* An edge is "" if unbounded, or else "rows" or "time" and the sign of its offset, which like an
 * argument is a value cast to text. "step" is as "rows", but its offset may be negative. */
enum window_text {
    WINDOW_FUNCTION,
    WINDOW_COLUMN, /* "" for none, like the next. */
    WINDOW_IGNORE_NULLS,
    WINDOW_ARGUMENT,
    WINDOW_START,
    WINDOW_START_OFFSET,
    WINDOW_END,
    WINDOW_END_OFFSET,
    WINDOW_TEXT_COUNT
};

enum asof_text {
    ASOF_TABLE,
    ASOF_TIME,  /* The left column. */
    ASOF_MATCH, /* A digit: the varve_asof_match. With "=" after it, the times must be equal. */
    ASOF_KEEP_UNMATCHED, /* "" for no. */
    ASOF_TEXT_COUNT
};

/* In the binding's arena. */
struct texts {
    const char **items;
    size_t count;
};

static inline bool windows_take_mode(enum read_mode mode)
{
    return mode == READ_WINDOW_WHERE || mode == READ_ASOF_WHERE || mode == READ_PROBED_WHERE ||
           mode == READ_SPANS;
}

/* The type that varve/window.h promises for a column of this type, or for NULL none. False if the
 * function cannot take it. */
bool windows_result_type(const char *function, const struct type *column, struct type *out);

/* Sets the binding's columns and its `window`. */
varve_status windows_bind(struct binding *binding, const struct pin *pin, struct texts keys,
                          struct texts windows, varve_error *err);

/* As read_open, once the read has room for its sources. */
varve_status windows_open(const struct binding *binding, const struct pin *pin, const idx_t *wanted,
                          varve_progress progress, struct read *read, varve_error *err);

static inline varve_status windows_refuse_filter(varve_error *err)
{
    return error_set(err, VARVE_UNSUPPORTED,
                     "no window route, because only DuckDB can apply part of the filter");
}

#endif
