/* Statistics of the rows of a vector. */
#ifndef COLUMN_BOUNDS_H
#define COLUMN_BOUNDS_H

#include "column/vector.h"

/* Exact bounds and counts of rows [start, start + count) of a primitive vector in any layout.
 * The bounds are null when there is no value but NaN, and borrow bytes from the vector. A lower
 * bound of zero is -0.0 and an upper one +0.0, as Parquet asks. */
struct bounds vector_bounds(const struct vector *vector, size_t start, size_t count);

/* The bounds of no rows at all. */
#define BOUNDS_EMPTY ((struct bounds){VALUE_NULL, VALUE_NULL, 0, 0, 0})

/* Widens `total` to cover `part` too. Both are exact, as from vector_bounds; bytes stay
 * borrowed. */
void bounds_add(const struct type *type, struct bounds *total, const struct bounds *part);

#endif
