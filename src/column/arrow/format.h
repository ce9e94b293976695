/* The format strings of the Arrow C data interface, decoded. */
#ifndef COLUMN_ARROW_FORMAT_H
#define COLUMN_ARROW_FORMAT_H

#include "column/type.h"
#include "varve/arrow.h"

#define ARROW_KEY_TYPE "varve.type" /* The Iceberg type, where the Arrow type leaves it open. */
#define ARROW_KEY_DOC "doc"
#define ARROW_KEY_DEFAULT "varve.default"
#define ARROW_KEY_FIELD_ID "PARQUET:field_id"
#define ARROW_KEY_EXTENSION "ARROW:extension:name"
#define ARROW_EXTENSION_UUID "arrow.uuid"

/* How the buffers hold the values. */
enum arrow_storage {
    ARROW_NULL,
    ARROW_BITS,
    ARROW_SIGNED,
    ARROW_UNSIGNED,
    ARROW_HALF,
    ARROW_SLOTS, /* As in a vector. */
    ARROW_BYTES,
    ARROW_BYTE_VIEWS,
    ARROW_STRUCT,
    ARROW_LIST, /* Maps too. */
    ARROW_LIST_VIEWS,
    ARROW_FIXED_LIST,
    ARROW_RUN_ENDS,
};

struct arrow_format {
    enum arrow_storage storage;
    int32_t width;    /* The bytes of a value or offset; the elements of a fixed-size list. */
    struct type type; /* Under ARROW_FOR_DATA, without fields. */
    int64_t multiply; /* What a stored integer is multiplied by; 0 for nothing. */
    int64_t divide;   /* And divided by. */
};

/* For a dictionary this describes the indexes. Checks that the children are there. */
varve_status arrow_format_read(const struct ArrowSchema *schema, struct arrow_format *out,
                               varve_error *err);

/* The value of a metadata key; NULL data if there is none. */
struct slice arrow_metadata_find(const struct ArrowSchema *schema, const char *key);

#endif
