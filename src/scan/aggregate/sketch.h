/* A histogram of doubles for approximate quantiles. The scan and SQL share this.
 *
 * A value's bin is its rank among all doubles, less as few of the last bits as leave at most
 * SKETCH_BINS bins in use. So few distinct values are kept exactly, bins are narrow where values
 * lie close, and a sketch depends only on its values: not on their order, nor on how it was merged.
 * docs/format.md describes the stored form. */
#ifndef SCAN_AGGREGATE_SKETCH_H
#define SCAN_AGGREGATE_SKETCH_H

#include <math.h>

#include "base/bits.h"
#include "base/buf.h"

#define SKETCH_BINS 1024

/* All zero is empty. */
struct sketch {
    uint32_t dropped_bits;
    uint32_t bin_count;
    struct buf table; /* Check it for failure before the sketch is believed. */
};

/* An integer that sorts as the double does in column/value.h, except that -0.0 is below 0.0. */
static inline int64_t double_rank(double value)
{
    const int64_t bits = (int64_t)load_u64(&value);
    const int64_t rank = bits < 0 ? bits ^ INT64_MAX : bits;

    return (bits & INT64_MAX) > 0x7FF0000000000000 ? 0x7FF8000000000000 : rank;
}

static inline double double_of_rank(int64_t rank)
{
    double value;

    store_u64(&value, (uint64_t)(rank ^ ((rank >> 63) & INT64_MAX)));
    return value;
}

void sketch_add(struct sketch *sketch, const double *values, size_t count);
void sketch_merge(struct sketch *sketch, const struct sketch *other);

/* Check `out` afterwards. An empty sketch has no bytes. */
void sketch_encode(const struct sketch *sketch, struct buf *out);

/* Merges a stored sketch. False if the bytes are not one. */
bool sketch_absorb(struct sketch *sketch, struct slice bytes);

/* `fraction` is from 0 to 1. False if the sketch is empty. */
bool sketch_quantile(const struct sketch *sketch, double fraction, double *out);

#endif
