/* From the columns of a table to those of its data files: they have their stored names, a variant
 * is a struct of two, and a column of the type unknown is left out. */
#ifndef WRITE_STORED_COLUMNS_H
#define WRITE_STORED_COLUMNS_H

#include "parquet/write/writer.h"

/* `columns` must outlive the result, which is in the arena. */
varve_status stored_schema_make(struct arena *arena, const struct type *columns,
                                const struct type **out, varve_error *err);

/* Turns positions among `columns` into those in the file. */
varve_status stored_positions(struct arena *arena, const struct type *columns,
                              const int **positions, size_t count, varve_error *err);

/* parquet_writer_write for a batch of the columns that `stored` was made from. */
varve_status stored_rows_write(struct parquet_writer *file, const struct type *stored,
                               const struct vector *batch, const uint32_t *breaks,
                               size_t break_count, varve_error *err);

#endif
