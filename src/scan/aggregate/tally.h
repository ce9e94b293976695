/* Counting the rows that survive dedup, when no column is wanted, by merging runs of times rather
 * than rows. */
#ifndef SCAN_AGGREGATE_TALLY_H
#define SCAN_AGGREGATE_TALLY_H

#include "scan/read/cursor.h"

/* `cursors` have just been opened, and are not moved on. If it sets `*counted`, `series` has gained
 * all the rows of their part; otherwise they must be merged. */
varve_status tally_part(const struct cursor *cursors, size_t count, struct vector *series,
                        bool *counted, varve_error *err);

#endif
