/* Passing vectors to and from a table through the public API. */
#ifndef STREAM_ROWS_H
#define STREAM_ROWS_H

#include "column/vector.h"
#include "varve.h"

/* A stream of `count` batches of one type, whose buffers it takes as they are pulled. The type and
 * the array are borrowed until it is released. */
varve_status rows_stream(const struct type *type, struct vector *batches, size_t count,
                         struct ArrowArrayStream *out, varve_error *err);

/* The batch has flat columns, and lasts for the call. */
typedef varve_status (*rows_fn)(void *context, const struct vector *batch, varve_error *err);

/* Shows `visit` the rows of a scan, in any order. */
varve_status rows_scan(varve_view *view, varve_scan_options options, rows_fn visit, void *context,
                       varve_error *err);

/* Opens a view of the table as it is now, whatever version-check-interval says. */
varve_status rows_view(varve_table *table, varve_view **out, varve_error *err);

/* `filter` may be NULL. */
varve_status rows_count_in(varve_view *view, const varve_filter *filter, uint64_t *count,
                           varve_error *err);
varve_status rows_count(varve_table *table, const varve_filter *filter, uint64_t *count,
                        varve_error *err);

static inline varve_filter rows_compare(const char *column, varve_filter_op op,
                                        const varve_literal *value)
{
    return (varve_filter){.op = op, .column = column, .values = value, .value_count = 1};
}

static inline varve_literal rows_integer(int64_t value)
{
    return (varve_literal){.kind = VARVE_LITERAL_INTEGER, .integer = value};
}

#endif
