/* A batch of the scan, cut into arrays the size of DuckDB's chunks. Nothing is copied.
 *
 * DuckDB's importer could cut it too, but would convert a whole dictionary again for each chunk. A
 * batch with nested columns is left whole, because the importer misreads a struct that has an
 * offset and a struct inside. */
#ifndef SQL_DUCK_CHUNKS_H
#define SQL_DUCK_CHUNKS_H

#include "sql/duck/duck.h"

/* All zero has no rows left. For one thread; the arrays that it gives may go to any. */
struct chunks {
    struct shared_batch *batch;
    int64_t next_row;
};

/* `batch` is moved, even on failure. Its dictionaries must be those of varve_scan_options. */
varve_status duck_chunks_start(struct chunks *chunks, struct ArrowArray *batch, varve_error *err);
void duck_chunks_reset(struct chunks *chunks);

/* Leaves `out` released after the last. */
varve_status duck_chunks_next(struct chunks *chunks, struct ArrowArray *out, varve_error *err);

#endif
