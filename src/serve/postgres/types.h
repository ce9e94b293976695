/* PostgreSQL's types, and values on their way in. Those in binary become text first, so that one
 * way serves both. */
#ifndef SERVE_POSTGRES_TYPES_H
#define SERVE_POSTGRES_TYPES_H

#include "base/buf.h"

enum {
    OID_UNKNOWN = 0,
    OID_BOOL = 16,
    OID_BYTEA = 17,
    OID_INT8 = 20,
    OID_INT2 = 21,
    OID_INT4 = 23,
    OID_TEXT = 25,
    OID_OID = 26,
    OID_JSON = 114,
    OID_FLOAT4 = 700,
    OID_FLOAT8 = 701,
    OID_DATE = 1082,
    OID_TIME = 1083,
    OID_TIMESTAMP = 1114,
    OID_TIMESTAMPTZ = 1184,
    OID_INTERVAL = 1186,
    OID_NUMERIC = 1700,
    OID_UUID = 2950,
    OID_JSONB = 3802,
};

/* From 1970-01-01 to 2000-01-01, which binary dates and times count from. */
#define POSTGRES_EPOCH_DAYS 10957

#define NUMERIC_NEGATIVE 0x4000

struct wire_type {
    uint32_t oid;
    uint32_t array_oid;
    int16_t length;  /* -1 if it varies. */
    const char *sql; /* NULL for text, which needs no cast. */
};

/* For an array, the type of its items. NULL if it is not known. */
const struct wire_type *wire_type_find(uint32_t oid);

/* Adds "::" and the name of a known type. */
void wire_type_put_cast(uint32_t oid, struct buf *out);

/* Adds the text of a value that is in binary. */
varve_status value_put_text(uint32_t oid, struct slice binary, struct buf *out, varve_error *err);

/* Refuses text that a cast to the type would alter. Without a modifier, which is then -1, an
 * array of decimals has 12 places, and one decimal as many as it needs. */
varve_status value_check(uint32_t oid, int32_t modifier, struct slice text, varve_error *err);

/* Refuses text that is not an array of one dimension in braces, or whose items value_check would.
 */
varve_status value_check_array(uint32_t item_oid, int32_t modifier, struct slice text,
                               varve_error *err);

/* A date or a time without the offset at its end, such as +05:30. Any other text is as it was. */
struct slice value_without_offset(struct slice text);

/* Adds a value, whose data is NULL for a null, to a statement in PostgreSQL's dialect. */
varve_status value_put_literal(uint32_t oid, struct slice text, struct buf *out, varve_error *err);

/* Adds text in quotes, with `escape` before each quote and each `escape` in it. */
void put_quoted(struct buf *out, struct slice text, char quote, char escape);

void put_hex(struct buf *out, struct slice bytes);

#endif
