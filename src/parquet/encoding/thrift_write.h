/* Writes the Thrift compact protocol. A failed allocation is remembered in the buffer. */
#ifndef PARQUET_ENCODING_THRIFT_WRITE_H
#define PARQUET_ENCODING_THRIFT_WRITE_H

#include "base/buf.h"
#include "parquet/format.h"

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
