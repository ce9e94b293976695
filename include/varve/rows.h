/* Reads any result row by row: a scan's, the latest values, or that of a query. One thread uses a
 * reader at a time.
 *
 *     while (varve_rows_next(rows))
 *         printf("%s %g\n", varve_rows_text(rows, 0), varve_rows_double(rows, 2));
 *     status = varve_rows_close(rows, &err);
 *
 * The first failure, also of a getter, ends the rows, and varve_rows_close tells of it. */
#ifndef VARVE_ROWS_H
#define VARVE_ROWS_H

#include "varve/common.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_rows varve_rows;

/* `data` is moved: it is released whatever happens. */
VARVE_API varve_status varve_rows_open(struct ArrowArrayStream *data, varve_rows **out,
                                       varve_error *err);

/* Accepts NULL. */
VARVE_API varve_status varve_rows_close(varve_rows *rows, varve_error *err);

/* Columns count from 0. A name that is not there gives -1, and such a column NULL. */
VARVE_API int varve_rows_column_count(const varve_rows *rows);
VARVE_API int varve_rows_find(const varve_rows *rows, const char *name);
VARVE_API const char *varve_rows_name(const varve_rows *rows, int column);
VARVE_API const char *varve_rows_type(const varve_rows *rows, int column); /* "long", "string" */

/* Moves to the next row, the first to begin with. False at the end. */
VARVE_API bool varve_rows_next(varve_rows *rows);

/* A value is converted exactly, or that is a failure. A null gives 0, NaN or NULL. */
VARVE_API bool varve_rows_is_null(varve_rows *rows, int column);
VARVE_API bool varve_rows_bool(varve_rows *rows, int column);
VARVE_API int64_t varve_rows_int(varve_rows *rows, int column);
VARVE_API double varve_rows_double(varve_rows *rows, int column);
VARVE_API int64_t varve_rows_time(varve_rows *rows, int column); /* Microseconds since 1970. */
VARVE_API int64_t varve_rows_time_ns(varve_rows *rows, int column);

/* These last until the next row. Any value has a text; that of a nested one is JSON. */
VARVE_API const char *varve_rows_text(varve_rows *rows, int column);
VARVE_API const void *varve_rows_bytes(varve_rows *rows, int column, size_t *length);

#ifdef __cplusplus
}
#endif

#endif
