/* Cells of any type as bytes, for matching them in memory. Unlike column/key.h it has no order, and
 * is never stored. */
#ifndef COLUMN_CELL_H
#define COLUMN_CELL_H

#include "column/vector.h"

/* Appends bytes that are equal just for identical cells. The column is flat at every depth. */
void cell_encode(struct buf *out, const struct vector *column, size_t row);

#endif
