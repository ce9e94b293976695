/* Decompression of data whose size is not known beforehand, whole or piece by piece. */
#ifndef BASE_UNPACK_H
#define BASE_UNPACK_H

#include "base/buf.h"

/* Each appends to `out`. VARVE_CORRUPT for a damaged or unfinished stream; VARVE_LIMIT once `out`
 * passes LIMIT_BLOCK_BYTES. */
varve_status unpack_deflate(struct slice packed, struct buf *out, varve_error *err);
varve_status unpack_gzip(struct slice packed, struct buf *out, varve_error *err);
varve_status unpack_snappy(struct slice packed, struct buf *out, varve_error *err);
varve_status unpack_zstd(struct slice packed, struct buf *out, varve_error *err);

enum packing {
    PACKING_DEFLATE,
    PACKING_GZIP,
    PACKING_ZSTD,
};

struct unpacker;

varve_status unpacker_new(enum packing packing, struct unpacker **out, varve_error *err);
void unpacker_free(struct unpacker *unpacker);

/* Takes from the front of `packed`, and appends at most `room` bytes, perhaps none. An empty
 * `packed` is the end of the data: it sets `*ended` once all has been given out. */
varve_status unpacker_step(struct unpacker *unpacker, struct slice *packed, size_t room,
                           struct buf *out, bool *ended, varve_error *err);

#endif
