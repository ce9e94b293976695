/* Adapters between Arrow streams and batch sources.
 *
 * Each status has an errno value of its own, so a failure that crosses a stream in both directions
 * keeps its code and message. */
#ifndef COLUMN_ARROW_STREAM_H
#define COLUMN_ARROW_STREAM_H

#include "column/vector.h"
#include "varve/arrow.h"

/* Larger arrays are cut into batches of at most this size, or of one row. */
#define ARROW_BATCH_ROWS ((size_t)256 * 1024)
#define ARROW_BATCH_BYTES ((size_t)64 * 1024 * 1024)

/* Reads a stream, which is moved: it is released whatever happens. Batches are never empty, and
 * borrow the stream's buffers, so even children moved out last only until the next call.
 *
 * With a `schema`, which is borrowed, they conform to it as by batch_conform. With NULL they have
 * the stream's own columns, typed under ARROW_FOR_DATA. */
varve_status arrow_source_open(struct ArrowArrayStream *stream, const struct type *schema,
                               const char *filled_later, struct batch_source **out,
                               varve_error *err);

/* Makes a stream of `source`, which is moved: it is closed whatever happens. `as_dictionary` is as
 * for arrow_schema_export, and is copied. A stream that has failed stays failed. */
varve_status arrow_stream_export(struct batch_source *source, const bool *as_dictionary,
                                 struct ArrowArrayStream *out, varve_error *err);

/* The source behind a stream that arrow_stream_export made. */
const struct batch_source *arrow_stream_source(const struct ArrowArrayStream *stream);

/* The errno value that stands for a status; 0 for VARVE_OK. */
int arrow_errno(varve_status status);

/* Turns the result of a call to `stream` into a status, with the stream's message. */
varve_status arrow_stream_check(struct ArrowArrayStream *stream, int result, varve_error *err);

#endif
