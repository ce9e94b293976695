/* The portable form of 64-bit Roaring bitmaps, in which Iceberg and Delta store deletion vectors:
 * https://github.com/RoaringBitmap/RoaringFormatSpec. In memory a set is a plain bitmap. */
#ifndef COLUMN_ROARING_H
#define COLUMN_ROARING_H

#include "base/buf.h"

/* Sets the bit of each member in `bitmap`, which has `bits` bits, and counts the members. Damaged
 * input, bytes left over and a member past the bitmap are VARVE_CORRUPT. */
varve_status roaring_decode(struct slice encoded, uint8_t *bitmap, uint64_t bits, uint64_t *members,
                            varve_error *err);

/* Appends the set bits among the first `bits`; check the buffer afterwards. The rest of the last
 * byte must be clear. */
void roaring_encode(const uint8_t *bitmap, uint64_t bits, struct buf *out);

#endif
