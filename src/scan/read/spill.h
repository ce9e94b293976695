/* Rows set aside in a temporary file, in a number of piles. The file is in $TMPDIR or else /tmp,
 * and has no name, so it goes with the process. One thread adds; afterwards any may read. */
#ifndef SCAN_READ_SPILL_H
#define SCAN_READ_SPILL_H

#include "column/vector.h"

struct spill;

/* Trouble with the file is VARVE_IO, here and below. */
varve_status spill_new(size_t pile_count, struct spill **out, varve_error *err);

/* Accepts NULL. */
void spill_free(struct spill *spill);

/* Adds the same rows of each flat column to a pile. */
varve_status spill_add(struct spill *spill, size_t pile, struct vector *const *columns,
                       size_t column_count, const uint32_t *rows, size_t row_count,
                       varve_error *err);

/* Appends a pile's rows, in the order they were added, to flat columns of the same types. */
varve_status spill_read(const struct spill *spill, size_t pile, struct vector *const *columns,
                        size_t column_count, varve_error *err);

#endif
