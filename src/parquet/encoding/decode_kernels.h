/* The inner loops of decoding, each with an AVX2 path and a portable one.
 *
 * Packed input is least significant bit first, and `first` counts values into it. Kernels may read
 * up to 32 bytes past their input, so it must lie in an owned buf. They write only `count` values.
 */
#ifndef PARQUET_ENCODING_DECODE_KERNELS_H
#define PARQUET_ENCODING_DECODE_KERNELS_H

#include <stddef.h>
#include <stdint.h>

/* `bits` is at most 32. */
void decode_unpack(const uint8_t *packed, unsigned bits, size_t first, size_t count, uint32_t *out);

/* Part of a DELTA_BINARY_PACKED miniblock. `bits` is at most 64. */
struct packed_deltas {
    const uint8_t *packed;
    unsigned bits;
    size_t first;
    uint64_t min_delta;
};

/* Writes the running sums after `last` as integers of `width` 4 or 8, and returns the final one.
 * With a width of 4 only its low half counts. */
uint64_t decode_deltas(const struct packed_deltas *deltas, uint64_t last, size_t count,
                       size_t width, void *out);

uint32_t decode_highest(const uint32_t *values, size_t count);

/* Bit-packed indexes into a dictionary, from number `first` on. */
struct packed_indexes {
    const uint8_t *packed;
    unsigned bits;
    size_t first;
    const uint8_t *entries;
    size_t entry_count;
};

/* Writes the entries. Returns an index that is outside the dictionary if there is one. */
uint32_t decode_look_up(const struct packed_indexes *indexes, size_t width, size_t count,
                        uint8_t *out);

/* Writes `count` copies of a value of `width` bytes. */
void decode_fill(const uint8_t *value, size_t width, size_t count, uint8_t *out);

/* Joins `width` byte streams that start `stride` bytes apart. */
void decode_byte_streams(const uint8_t *streams, size_t stride, size_t width, size_t count,
                         uint8_t *out);

/* Moves the first `present` values apart, to the rows that `validity` has. The others become zero.
 */
void decode_spread(uint8_t *values, size_t width, const uint8_t *validity, size_t rows,
                   size_t present);

#endif
