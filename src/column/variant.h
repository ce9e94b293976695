/* Variants, in the encoding of Parquet's VariantEncoding.md, to and from JSON.
 *
 * A vector holds each as one binary value: its metadata, and then its value. */
#ifndef COLUMN_VARIANT_H
#define COLUMN_VARIANT_H

#include "column/vector.h"

/* The form in which Parquet holds a variant: a struct of the binary fields metadata and value. */
extern const struct type VARIANT_PARTS;

/* Both append to `out`. Whole numbers are kept exactly, and others as doubles. Times, UUIDs and
 * binary values, which only other programs write, become JSON strings. */
varve_status variant_from_json(struct slice json, struct buf *out, varve_error *err);
varve_status variant_to_json(struct slice variant, struct buf *out, varve_error *err);

/* Each appends rows to a flat vector: variants as VARIANT_PARTS, and the reverse. */
varve_status variants_split(const struct vector *variants, struct vector *out, varve_error *err);
varve_status variants_join(const struct vector *from, struct vector *variants, varve_error *err);

/* Replaces each value with its JSON, and leaves the vector's type alone. */
varve_status variants_spell(struct vector *variants, varve_error *err);

/* The low two bits of a value's first byte. */
enum variant_basic_type {
    VARIANT_PRIMITIVE,
    VARIANT_SHORT_STRING,
    VARIANT_OBJECT,
    VARIANT_ARRAY,
};

/* The other six, for a primitive. */
enum variant_primitive {
    VARIANT_NULL,
    VARIANT_TRUE,
    VARIANT_FALSE,
    VARIANT_INT8,
    VARIANT_INT16,
    VARIANT_INT32,
    VARIANT_INT64,
    VARIANT_DOUBLE,
    VARIANT_DECIMAL4,
    VARIANT_DECIMAL8,
    VARIANT_DECIMAL16,
    VARIANT_DATE,
    VARIANT_TIMESTAMPTZ,
    VARIANT_TIMESTAMP,
    VARIANT_FLOAT,
    VARIANT_BINARY,
    VARIANT_STRING,
    VARIANT_TIME,
    VARIANT_TIMESTAMPTZ_NS,
    VARIANT_TIMESTAMP_NS,
    VARIANT_UUID,
};

#define VARIANT_VERSION 1

#endif
