/* What windows, as-of joins and sifters share. */
#ifndef SCAN_WINDOW_ROWS_H
#define SCAN_WINDOW_ROWS_H

#include "column/expression/expression.h"
#include "column/predicate.h"

#define NO_ROW UINT32_MAX

static inline int64_t time_add(int64_t time, int64_t offset)
{
    int64_t sum;

    if (__builtin_add_overflow(time, offset, &sum))
        return offset < 0 ? INT64_MIN : INT64_MAX;
    return sum;
}

/* The position of `field` in `columns`, to which it is added if need be; there must be room. */
size_t columns_want(struct type *columns, const struct field *field);

void columns_want_inputs(struct type *columns, const struct expression *expression);

/* VARVE_UNSUPPORTED unless equal values of the two have equal keys. */
varve_status columns_check_pair(const struct field *left, const struct field *right,
                                varve_error *err);

/* For a predicate_input whose context is a vector of rows. */
const struct vector *rows_find_column(const void *rows, const struct field *field);

bool rows_can_rank(const struct type *type);

/* Gives a flat column's values as integers in the same order, or in the opposite one. NaN is the
 * greatest, and integers and decimals that are not reversed stay as they are. */
varve_status rows_rank(const struct vector *column, bool reversed, struct buf *scratch,
                       int64_t **out, varve_error *err);

/* Whether all rows that pass the filter have one value in the column, and which. */
bool filter_fixes(const struct predicate *filter, const struct field *field, struct value *out);

/* For a flat vector. */
varve_status rows_set_null(struct vector *vector, size_t row, varve_error *err);

/* Adds from[rows[0]] and so on to the flat `to`, with null for NO_ROW. `from` is flat too. */
varve_status rows_gather(struct vector *to, const struct vector *from, const uint32_t *rows,
                         size_t count, struct buf *scratch, varve_error *err);

#endif
