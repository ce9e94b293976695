/* What the reader's own source needs of a column beyond reader.h. */
#ifndef PARQUET_READ_COLUMN_H
#define PARQUET_READ_COLUMN_H

#include "parquet/read/reader.h"

/* VECTOR_DICTIONARY for strings whose dictionary at the start of `rows` is much smaller than they
 * are, else VECTOR_FLAT. */
varve_status column_choose_layout(struct parquet_column *column, struct row_range rows,
                                  enum vector_layout *out, varve_error *err);

#endif
