/* Arrow batches of a scan, given to DuckDB a chunk at a time.
 *
 * DuckDB's importer makes several allocations for each column of each chunk, which cost more than
 * copying numbers and times does. So it gets only the types that need converting, and dictionaries,
 * which nothing else can make. A chunk of one repeated value becomes a constant, which DuckDB
 * hashes, compares and joins once. */
#ifndef SQL_DUCK_CHUNKS_H
#define SQL_DUCK_CHUNKS_H

#include "sql/duck/duck.h"

/* For one thread; the vectors that it fills may go to any. */
struct chunks;

/* `schema` is moved, even on failure. Chunks have `column_count` columns. */
varve_status duck_chunks_new(struct ArrowSchema *schema, size_t column_count, struct chunks **out,
                             varve_error *err);

/* Accepts NULL. */
void duck_chunks_free(struct chunks *chunks);

/* `batch` is moved, even on failure. Its dictionaries must be those of varve_scan_options. */
varve_status duck_chunks_start(struct chunks *chunks, struct ArrowArray *batch, bool any_order,
                               varve_error *err);

/* Moves to the batch's next chunk, and returns its rows: none after the last. */
size_t duck_chunks_next(struct chunks *chunks);

/* Fills a column of `output` from the batch's column `source`. A column that is filled for one
 * chunk must be for all, once and from the same source. */
varve_status duck_chunks_fill(struct chunks *chunks, duck_context context, size_t source,
                              duck_chunk output, size_t column, varve_error *err);

#endif
