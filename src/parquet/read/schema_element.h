/* One SchemaElement of a footer, and the type that its annotation gives a primitive. */
#ifndef PARQUET_READ_SCHEMA_ELEMENT_H
#define PARQUET_READ_SCHEMA_ELEMENT_H

#include "parquet/read/schema.h"

/* A converted type is turned into the logical type that means the same. */
struct schema_element {
    struct slice name;
    int32_t id;
    int32_t repetition;
    int32_t child_count;
    int32_t physical; /* Negative for a group. */
    int32_t length;

    int32_t logical; /* An enum parquet_logical, or a number from a later version. */
    int32_t precision;
    int32_t scale;
    int32_t unit;
    bool is_utc;
    int32_t integer_bits;
    bool is_signed;
    bool is_interval;
};

void schema_element_read(struct thrift_reader *reader, enum thrift_type type,
                         struct schema_element *out);

/* Returns NULL, or what the primitive is if Iceberg has no type for it. */
const char *schema_element_format(const struct schema_element *element, struct leaf_format *out);

#endif
