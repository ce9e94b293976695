/* Thrift's compact protocol, in which Parquet's metadata is written. */
#ifndef PARQUET_ENCODING_THRIFT_H
#define PARQUET_ENCODING_THRIFT_H

#include "base/buf.h"
#include "parquet/format.h"
#include "parquet/read/input.h"

/* Reading the Thrift compact protocol.
 *
 * Malformed input, or a value of another type than the caller reads, sets `failed`. From then on
 * everything reads as zero or empty, so callers check once, at the end. */

struct thrift_reader {
    struct input in;
    bool failed;
};

/* A walk over the fields of a struct:
 *
 *     for (struct thrift_field field = thrift_struct(reader, type); thrift_next(reader, &field);)
 *
 * The body must read or skip each value, passing `field.type`. */
struct thrift_field {
    int id;
    enum thrift_type type;
    uint32_t seen; /* A bit for each id below 32 so far. */
};

#define THRIFT_FIELD_BIT(id) (UINT32_C(1) << (id))

struct thrift_field thrift_struct(struct thrift_reader *reader, enum thrift_type type);

/* A field that comes twice is a failure. */
bool thrift_next(struct thrift_reader *reader, struct thrift_field *field);

/* After the walk: fails unless the struct had all of these THRIFT_FIELD_BITs. */
void thrift_require(struct thrift_reader *reader, const struct thrift_field *field, uint32_t ids);

bool thrift_bool(struct thrift_reader *reader, enum thrift_type type);
int32_t thrift_i32(struct thrift_reader *reader, enum thrift_type type);
int64_t thrift_i64(struct thrift_reader *reader, enum thrift_type type);

/* An integer that must not be negative: a size, count or offset. */
uint64_t thrift_size(struct thrift_reader *reader, enum thrift_type type);

/* Borrows from the input. */
struct slice thrift_binary(struct thrift_reader *reader, enum thrift_type type);

/* Returns the number of elements, which is at most the number of bytes left. */
size_t thrift_list(struct thrift_reader *reader, enum thrift_type type, enum thrift_type *element);

/* The field id that a union holds; its value is skipped. */
int thrift_union_tag(struct thrift_reader *reader, enum thrift_type type);

void thrift_skip(struct thrift_reader *reader, enum thrift_type type);

/* Writes the Thrift compact protocol. A failed allocation is remembered in the buffer. */

/* One struct being written. Its fields must come in rising order. A struct that is the root or an
 * element of a list starts as `{out}`. */
struct thrift_out {
    struct buf *out;
    int last_id;
};

/* The start of a field whose value the caller appends. */
void thrift_put_field(struct thrift_out *to, int id, enum thrift_type type);

void thrift_put_bool(struct thrift_out *to, int id, bool value);
void thrift_put_i32(struct thrift_out *to, int id, int32_t value);
void thrift_put_i64(struct thrift_out *to, int id, int64_t value);
void thrift_put_binary(struct thrift_out *to, int id, struct slice value);

/* Starts a nested struct, which thrift_put_end closes. */
struct thrift_out thrift_put_struct(struct thrift_out *to, int id);
void thrift_put_empty_struct(struct thrift_out *to, int id);
void thrift_put_end(struct thrift_out *to);

/* Starts a list. Exactly `count` elements must follow. */
void thrift_put_list(struct thrift_out *to, int id, enum thrift_type element, size_t count);
void thrift_put_bool_element(struct thrift_out *to, bool value);
void thrift_put_integer_element(struct thrift_out *to, int64_t value);
void thrift_put_binary_element(struct thrift_out *to, struct slice value);

#endif
