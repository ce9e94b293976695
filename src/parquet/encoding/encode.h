/* This folder has Parquet's value encodings, its codecs and Thrift. It does no I/O. Decoders
 * trust no length in their input, and each AVX2 kernel has a portable twin with the same
 * results.
 *
 * The encoders below follow Encodings.md. Each appends to `out`, in which a failed allocation is
 * remembered. */
#ifndef PARQUET_ENCODING_ENCODE_H
#define PARQUET_ENCODING_ENCODE_H

#include "base/buf.h"

/* Values as Parquet stores them, with no nulls among them. */
struct physical_values {
    const uint8_t *data;
    const uint32_t *offsets; /* count + 1 of them for byte arrays; else NULL. */
    size_t width;            /* Of one value, when there are no offsets. */
    size_t count;
    bool floating;
};

static inline struct slice physical_value(const struct physical_values *values, size_t index)
{
    const uint32_t *offsets = values->offsets;

    if (offsets)
        return slice_of(values->data + offsets[index], offsets[index + 1] - offsets[index]);
    return slice_of(values->data + index * values->width, values->width);
}

static inline struct physical_values physical_range(struct physical_values values, size_t start,
                                                    size_t count)
{
    if (values.offsets)
        values.offsets += start;
    else if (start)
        values.data += start * values.width;
    values.count = count;
    return values;
}

void encode_plain(const struct physical_values *values, struct buf *out);

/* PLAIN for booleans, which are given as one byte each. */
void encode_booleans(const struct physical_values *values, struct buf *out);

void encode_byte_stream_split(const struct physical_values *values, struct buf *out);

/* DELTA_BINARY_PACKED, of integers four or eight bytes wide. With `for_compression`, stretches of
 * repeating steps are packed in whole bytes: larger, but far smaller once compressed. */
void encode_delta(const struct physical_values *values, bool for_compression, struct buf *out);

/* DELTA_BYTE_ARRAY. */
void encode_delta_bytes(const struct physical_values *values, struct buf *out);

/* The hybrid of runs and bit packing, with no length before it. `width` is from 1 to 32. */
void encode_hybrid(const uint32_t *values, size_t count, unsigned width, struct buf *out);

/* One run of that hybrid. */
void encode_hybrid_run(uint32_t value, size_t count, unsigned width, struct buf *out);

/* That hybrid at a width of 1, from bits [start, start + count) of a bitmap. */
void encode_hybrid_bitmap(const uint8_t *bitmap, size_t start, size_t count, struct buf *out);

#endif
