/* Whole runs at a time. With few rows in a series, a call for each run would cost more than its
 * rows. */
#ifndef COLUMN_RUNS_H
#define COLUMN_RUNS_H

#include "column/vector.h"

/* Adds to the runs vector `to` a run for each of `count` rows of the flat `from`. `ends` rise, and
 * count from the first row added. Only the first run is joined to an equal one before it. */
varve_status runs_append(struct vector *to, const struct vector *from, const uint32_t *rows,
                         const uint32_t *ends, size_t count, varve_error *err);

/* Adds every row of the flat primitive `from`, joining equal neighbours. */
varve_status runs_append_flat(struct vector *to, const struct vector *from, varve_error *err);

/* Adds every row of the runs vector `from` to the flat `to`. */
varve_status runs_expand(struct vector *to, const struct vector *from, varve_error *err);

#endif
