/* From the flat list of a footer's schema elements to an Iceberg type and the way it is stored,
 * by the rules of Parquet's LogicalTypes.md, those for old lists and maps included. */
#ifndef PARQUET_READ_SCHEMA_H
#define PARQUET_READ_SCHEMA_H

#include "column/type.h"
#include "parquet/encoding/thrift.h"

/* How the values of one column of the file are stored. */
struct leaf_format {
    enum parquet_type physical;
    size_t width;                /* Of one decoded value; 0 for byte arrays. */
    struct type type;            /* What it is read as unless another type is wanted. */
    enum parquet_time_unit unit; /* For times and timestamps. */
    bool is_unsigned;
    bool is_half_float;
    bool has_unknown_annotation;
};

/* There is one node for each field of the type, in a tree of the same shape. */
struct schema_node {
    /* What the field is, if that is something Iceberg has no type for. */
    const char *unsupported;
    enum type_flavor flavor; /* Unless plain, a column of this flavor can read it all the same. */
    bool is_always_null;     /* It can be read as any type, like a column that is not there. */

    /* An entry starts a row of this field if its repetition level is at most `repetition` and its
     * definition level at least `present`; from `defined` on, that row is not null. */
    uint8_t repetition;
    uint8_t present;
    uint8_t defined;

    size_t first_leaf;
    size_t leaf_count;
    struct schema_node *children;
};

struct file_schema {
    struct type type;
    struct schema_node root;
    struct leaf_format *leaves; /* root.leaf_count of them. */
    bool has_ids;
};

/* Reads FileMetaData.schema into the arena. */
varve_status file_schema_read(struct thrift_reader *reader, enum thrift_type type,
                              struct arena *arena, struct file_schema *out, varve_error *err);

#endif
