/* Column types: exactly those of Iceberg. A schema is a type of kind TYPE_STRUCT.
 *
 * Types are plain immutable trees that live in an arena, or in static memory. */
#ifndef COLUMN_TYPE_H
#define COLUMN_TYPE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/buf.h"

/* The comment on each kind is how a vector holds one value of it. */
enum type_kind {
    TYPE_BOOLEAN,        /* uint8_t, 0 or 1 */
    TYPE_INT,            /* int32_t */
    TYPE_LONG,           /* int64_t */
    TYPE_FLOAT,          /* float */
    TYPE_DOUBLE,         /* double */
    TYPE_DECIMAL,        /* int128, unscaled */
    TYPE_DATE,           /* int32_t days */
    TYPE_TIME,           /* int64_t microseconds */
    TYPE_TIMESTAMP,      /* int64_t microseconds */
    TYPE_TIMESTAMPTZ,    /* int64_t microseconds */
    TYPE_TIMESTAMP_NS,   /* int64_t nanoseconds */
    TYPE_TIMESTAMPTZ_NS, /* int64_t nanoseconds */
    TYPE_UUID,           /* 16 bytes, big-endian */
    TYPE_FIXED,          /* `length` bytes */
    TYPE_STRING,         /* offsets and UTF-8 bytes */
    TYPE_BINARY,         /* offsets and bytes */
    TYPE_STRUCT,         /* one child for each field */
    TYPE_LIST,           /* offsets and one child, the element */
    TYPE_MAP,            /* offsets and two children, the key and the value */
};

/* The types of Iceberg's version 3 that are held like one of the kinds above. */
enum type_flavor {
    FLAVOR_PLAIN,
    FLAVOR_UNKNOWN,   /* TYPE_INT, always null. */
    FLAVOR_VARIANT,   /* TYPE_BINARY; see variant.h. In Arrow it is TYPE_STRING, and JSON. */
    FLAVOR_GEOMETRY,  /* TYPE_BINARY, as WKB. */
    FLAVOR_GEOGRAPHY, /* The same. */
};

struct value;

#define FIELD_ID_NONE (-1)
#define DECIMAL_MAX_DIGITS 38

struct type {
    enum type_kind kind;
    int32_t precision; /* TYPE_DECIMAL */
    int32_t scale;     /* TYPE_DECIMAL */
    int32_t length;    /* TYPE_FIXED */
    size_t field_count;
    struct field *fields;
    enum type_flavor flavor;
    const char *crs;        /* Of a geometry or geography; NULL for the default. */
    int32_t edge_algorithm; /* Of a geography, as Parquet numbers them. */
};

struct field {
    int32_t id;
    bool required;
    const char *name;
    const char *doc; /* May be NULL. */
    struct type type;

    /* For rows from before the column, and for new rows that lack it. NULL stands for null. */
    const struct value *initial_default;
    const struct value *write_default;
};

static inline bool type_is_nested(const struct type *type)
{
    return type->kind == TYPE_STRUCT || type->kind == TYPE_LIST || type->kind == TYPE_MAP;
}

/* Strings and binary: values of varying length. */
static inline bool type_is_bytes(const struct type *type)
{
    return type->kind == TYPE_STRING || type->kind == TYPE_BINARY;
}

static inline bool type_is_integer(const struct type *type)
{
    return type->kind == TYPE_INT || type->kind == TYPE_LONG;
}

static inline bool type_is_floating(const struct type *type)
{
    return type->kind == TYPE_FLOAT || type->kind == TYPE_DOUBLE;
}

static inline bool type_is_number(const struct type *type)
{
    return type->kind >= TYPE_INT && type->kind <= TYPE_DECIMAL;
}

static inline bool type_is_timestamp(const struct type *type)
{
    return type->kind >= TYPE_TIMESTAMP && type->kind <= TYPE_TIMESTAMPTZ_NS;
}

static inline bool type_is_zoned(const struct type *type)
{
    return type->kind == TYPE_TIMESTAMPTZ || type->kind == TYPE_TIMESTAMPTZ_NS;
}

static inline bool type_is_nanoseconds(const struct type *type)
{
    return type->kind == TYPE_TIMESTAMP_NS || type->kind == TYPE_TIMESTAMPTZ_NS;
}

/* Gives a nanosecond type the unit of microseconds, and leaves others alone. */
static inline void type_use_microseconds(struct type *type)
{
    if (type_is_nanoseconds(type))
        type->kind = type->kind == TYPE_TIMESTAMP_NS ? TYPE_TIMESTAMP : TYPE_TIMESTAMPTZ;
}

/* The bytes of one value in a vector, or 0 for strings, binary and nested types. */
size_t type_width(const struct type *type);

/* A static type for a kind that has no parameters. */
const struct type *type_primitive(enum type_kind kind);

/* Compares kinds, parameters and the names of struct fields; not ids, docs or `required`. */
bool type_equal(const struct type *a, const struct type *b);

/* Whether Iceberg lets a column of type `from` be read as `to`: the same primitive type, int to
 * long, float to double, a decimal with more digits, or unknown to any. */
bool type_widens_to(const struct type *from, const struct type *to);

varve_status type_copy(struct arena *arena, const struct type *type, struct type *out,
                       varve_error *err);

/* The position of a direct child, or -1. Names match exactly. */
int type_find_name(const struct type *parent, const char *name);
int type_find_id(const struct type *parent, int32_t id);

/* The field with this id at any depth, or NULL. */
const struct field *type_find_nested_id(const struct type *parent, int32_t id);

/* Numbers all fields from `*last_id` + 1, each level before its children, as Iceberg does. */
void type_assign_ids(struct type *type, int32_t *last_id);

/* Iceberg's spelling: "long", "decimal(9, 2)", "fixed[4]"; and "list<int>", "map<string, long>",
 * "struct<a: int>". */
void type_format(const struct type *type, struct buf *out);

/* The same, cut to fit, for messages. Returns `text`. */
#define TYPE_TEXT_SIZE 128
const char *type_text(const struct type *type, char text[TYPE_TEXT_SIZE]);

/* Reads what type_format writes, in any case, and the usual SQL names for the same types.
 * Nested fields get FIELD_ID_NONE. */
varve_status type_parse(struct arena *arena, struct slice text, struct type *out, varve_error *err);

#endif
