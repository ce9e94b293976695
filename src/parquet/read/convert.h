/* From values as Parquet stores them to those of a wanted type: exactly, or not at all. */
#ifndef PARQUET_READ_CONVERT_H
#define PARQUET_READ_CONVERT_H

#include "base/bits.h"
#include "parquet/read/schema.h"

struct conversion {
    enum {
        CONVERT_NOTHING,
        CONVERT_INTEGER, /* To 64 bits, and between units of time. */
        CONVERT_INT96,
        CONVERT_FLOAT,
        CONVERT_TO_DOUBLE, /* From an integer; only after parquet_file_read_as. */
        CONVERT_DECIMAL,
    } kind;
    const struct leaf_format *from;
    const struct type *to;
    size_t width; /* Of `to`. */
    int64_t multiplier;
    int64_t divisor;
    int128 decimal_limit; /* Ten to the power of the stored precision. */
};

/* Fails if the field that `node` and `stored` describe is unsupported or is not of a type that
 * can be read as `wanted`. Children are not looked at. */
varve_status conversion_check(const struct schema_node *node, const struct type *stored,
                              const struct type *wanted, varve_error *err);

/* For primitives that passed the check. Borrows both. */
struct conversion conversion_of(const struct leaf_format *from, const struct type *to);

/* Converts values of `from->width` bytes each. */
varve_status convert_values(const struct conversion *conversion, const uint8_t *values,
                            size_t count, uint8_t *out, varve_error *err);

/* Converts one decimal that is stored as big-endian bytes. */
varve_status convert_decimal_bytes(const struct conversion *conversion, struct slice bytes,
                                   uint8_t *out, varve_error *err);

#endif
