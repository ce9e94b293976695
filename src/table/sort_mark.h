/* The mark by which a data file says, in its Parquet footer, that Varve sorted it: the ids of the
 * columns it is sorted by, joined by commas, then ";unique" if no two rows agree on all of them.
 * A manifest's sort_order_id is no such proof, because any engine may claim it. */
#ifndef TABLE_SORT_MARK_H
#define TABLE_SORT_MARK_H

#include "column/type.h"

#define SORT_MARK_KEY "varve.sorted"
#define SORT_MARK_UNIQUE ";unique"

/* Appends the mark for the columns at these positions of `schema`; check the buffer afterwards. */
void sort_mark_format(const struct type *schema, const int *positions, size_t count, bool unique,
                      struct buf *out);

/* Whether the mark names exactly these columns and, if that is needed, promises unique rows. */
bool sort_mark_covers(struct slice mark, const struct field *const *columns, size_t count,
                      bool needs_unique);

#endif
