/* Checks a Parquet file against the checksums that it has, without decoding a value. */
#ifndef PARQUET_READ_VERIFY_H
#define PARQUET_READ_VERIFY_H

#include "parquet/read/reader.h"

/* Reads every page, past the cache. A page without a checksum need only be of its stated length.
 * The footer was checked when the file was opened. */
varve_status parquet_file_verify(struct parquet_file *file, varve_error *err);

#endif
