/* DELTA_BINARY_PACKED integers. The input must lie in an owned buf; see decode_kernels.h. */
#ifndef PARQUET_ENCODING_DECODE_DELTA_H
#define PARQUET_ENCODING_DECODE_DELTA_H

#include "parquet/encoding/decode_kernels.h"
#include "parquet/read/input.h"

struct delta_decoder {
    struct input in;
    size_t miniblock_size;
    size_t miniblocks_per_block;
    uint64_t deltas_ahead; /* Past the current stretch. */
    uint64_t last;
    bool first_is_pending;

    /* The bit widths of the block's remaining miniblocks. */
    struct input widths;

    /* The current stretch: neighbouring miniblocks of one width. */
    struct packed_deltas stretch;
    size_t left;
};

varve_status delta_decoder_init(struct delta_decoder *delta, struct input in, varve_error *err);

/* Writes integers of `width` 4 or 8. */
varve_status delta_read(struct delta_decoder *delta, size_t count, size_t width, void *out,
                        varve_error *err);
varve_status delta_skip(struct delta_decoder *delta, size_t count, varve_error *err);

/* The bytes that follow the last value. */
varve_status delta_find_end(const struct delta_decoder *delta, struct input *rest,
                            varve_error *err);

#endif
