/* The hybrid of run-length encoding and bit packing that holds levels, dictionary indexes and
 * booleans. The input must lie in an owned buf; see decode_kernels.h. */
#ifndef PARQUET_ENCODING_DECODE_RLE_H
#define PARQUET_ENCODING_DECODE_RLE_H

#include "parquet/read/input.h"

struct rle_decoder {
    struct input in;
    unsigned bits; /* At most 32. */

    /* The current run. */
    size_t left;
    const uint8_t *packed; /* NULL if it repeats `value`. */
    size_t position;       /* In `packed`. */
    uint32_t value;
};

static inline struct rle_decoder rle_decoder_of(struct input in, unsigned bits)
{
    return (struct rle_decoder){.in = in, .bits = bits};
}

/* Bit-packed values with no header. `bits` is at least 1. */
static inline struct rle_decoder rle_decoder_of_packed(struct input in, unsigned bits)
{
    return (struct rle_decoder){
        .in = {in.end, in.end}, .bits = bits, .packed = in.at, .left = input_left(&in) * 8 / bits};
}

/* Zeros without end: the levels of a column that stores none. */
static inline struct rle_decoder rle_decoder_of_zeros(void)
{
    return (struct rle_decoder){.left = SIZE_MAX};
}

/* Takes from `in` runs that are preceded by their length in bytes. */
varve_status rle_decoder_take(struct rle_decoder *rle, struct input *in, unsigned bits,
                              varve_error *err);

varve_status rle_next_run(struct rle_decoder *rle, varve_error *err);

/* Makes sure that the current run has values left. */
static inline varve_status rle_prepare(struct rle_decoder *rle, varve_error *err)
{
    return rle->left ? VARVE_OK : rle_next_run(rle, err);
}

/* Passes over values of the current run. */
static inline void rle_advance(struct rle_decoder *rle, size_t count)
{
    rle->left -= count;
    rle->position += count;
}

varve_status rle_read(struct rle_decoder *rle, size_t count, uint32_t *out, varve_error *err);
varve_status rle_skip(struct rle_decoder *rle, size_t count, varve_error *err);

/* These two are for values of one bit. `bitmap` needs eight spare bytes at its end. */
varve_status rle_count_ones(struct rle_decoder *rle, size_t count, size_t *ones, varve_error *err);
varve_status rle_read_bitmap(struct rle_decoder *rle, size_t count, uint8_t *bitmap,
                             varve_error *err);

#endif
