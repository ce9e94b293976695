/* Avro schemas, as far as decoding needs them, with the field ids that Iceberg adds.
 * https://avro.apache.org/docs/1.11.1/specification/ */
#ifndef AVRO_SCHEMA_H
#define AVRO_SCHEMA_H

#include "base/arena.h"
#include "base/buf.h"

enum avro_kind {
    AVRO_NULL,
    AVRO_BOOLEAN,
    AVRO_INT,
    AVRO_LONG,
    AVRO_FLOAT,
    AVRO_DOUBLE,
    AVRO_BYTES,
    AVRO_STRING,
    AVRO_FIXED,
    AVRO_ENUM,
    AVRO_RECORD, /* One field for each member. */
    AVRO_ARRAY,  /* One field, the item. */
    AVRO_MAP,    /* One field, the value. */
    AVRO_UNION,  /* One field for each branch. */
};

struct avro_field {
    int32_t id; /* -1 if it has none. */
    const struct avro_type *type;
};

/* A named type may contain itself. */
struct avro_type {
    enum avro_kind kind;
    size_t size; /* AVRO_FIXED */
    size_t field_count;
    struct avro_field *fields;
};

varve_status avro_schema_parse(struct arena *arena, struct slice json, const struct avro_type **out,
                               varve_error *err);

/* Appends `name` with what Avro forbids escaped as other Iceberg writers do: "a-b" is "a_x2Db". */
void avro_escape_name(const char *name, struct buf *out);

#endif
