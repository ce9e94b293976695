/* Whether two rows hold the very same value. Unlike value_compare, this goes by bits, so that the
 * two zeros differ, and it looks inside nested values. */
#ifndef COLUMN_IDENTICAL_H
#define COLUMN_IDENTICAL_H

#include "column/vector.h"

/* The vectors are flat, and of equal types. */
bool rows_are_identical(const struct vector *a, size_t a_row, const struct vector *b, size_t b_row);

#endif
