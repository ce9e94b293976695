/* Deletion vectors: the `deletion-vector-v1` blobs of Puffin files. In memory a vector is a bitmap
 * with a bit for each row of its data file. Nothing here does I/O. */
#ifndef ICEBERG_PUFFIN_H
#define ICEBERG_PUFFIN_H

#include "iceberg/manifest/data_file.h"

#define FILE_FORMAT_PUFFIN "PUFFIN"
#define DELETION_VECTOR_MAGIC "\xD1\xD3\x39\x64"

/* Sets the bits of the deleted rows, and counts those. Damage is VARVE_CORRUPT. */
varve_status deletion_vector_decode(struct slice blob, uint8_t *bitmap, uint64_t rows,
                                    uint64_t *deleted, varve_error *err);

/* Sets `out` to a whole Puffin file with one vector, for the data file that `file` references.
 * Fills in the format, sizes, offset and record count of `file`. */
varve_status deletion_vector_encode(const uint8_t *bitmap, uint64_t rows, struct data_file *file,
                                    struct buf *out, varve_error *err);

#endif
