/* Arrow arrays to and from vectors, uncopied wherever the two layouts agree.
 *
 * This folder is the only way in or out for Arrow's C interfaces. What comes in is checked
 * before it is used, and each struct is released exactly once. */
#ifndef COLUMN_ARROW_ARRAY_H
#define COLUMN_ARROW_ARRAY_H

#include "column/vector.h"
#include "varve/arrow.h"

/* Makes `out` from `rows` of the array. `type` is what arrow_schema_import gave for `schema` under
 * ARROW_FOR_DATA; vector_cast or batch_conform then lead to any other. Offsets, indexes and UTF-8
 * are checked. Dictionaries and runs of primitive values keep their layout.
 *
 * `out` borrows buffers from `array`, which must outlive it. `first_row` is the number of rows
 * that came before these, for messages. */
varve_status arrow_array_import(const struct ArrowSchema *schema, const struct ArrowArray *array,
                                struct row_range rows, const struct type *type, uint64_t first_row,
                                struct vector *out, varve_error *err);

/* Moves the buffers of a batch into `out`, which then depends on nothing: borrowed ones are
 * copied, unless they have a `lender` to keep a reference to. The batch is left with no rows, in
 * the same layouts, even on failure. `as_dictionary` is as for arrow_schema_export, whatever the
 * layouts of the columns. */
varve_status arrow_array_export(struct vector *batch, const bool *as_dictionary,
                                struct cache_item *lender, struct ArrowArray *out,
                                varve_error *err);

#endif
