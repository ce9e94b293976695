/* Decompression of a whole stream whose size is not known beforehand. */
#ifndef BASE_UNPACK_H
#define BASE_UNPACK_H

#include "base/buf.h"

/* Each appends to `out`. VARVE_CORRUPT for a damaged or unfinished stream; VARVE_LIMIT once `out`
 * passes LIMIT_BLOCK_BYTES. */
varve_status unpack_deflate(struct slice packed, struct buf *out, varve_error *err);
varve_status unpack_gzip(struct slice packed, struct buf *out, varve_error *err);
varve_status unpack_snappy(struct slice packed, struct buf *out, varve_error *err);
varve_status unpack_zstd(struct slice packed, struct buf *out, varve_error *err);

#endif
