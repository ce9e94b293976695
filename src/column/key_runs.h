/* The series of sorted rows, from key columns that are runs. */
#ifndef COLUMN_KEY_RUNS_H
#define COLUMN_KEY_RUNS_H

#include "column/vector.h"

/* Fills `series`, an empty runs vector of binary, with keys as column/key.h has them. A run ends
 * wherever one of any column does. There is at least one column, and all have the same length. */
varve_status key_encode_runs(const struct vector *const *columns, size_t column_count,
                             struct vector *series, varve_error *err);

#endif
