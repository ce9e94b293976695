#include "parquet/encoding/thrift_write.h"

#include <assert.h>

#include "base/bits.h"

void thrift_put_field(struct thrift_out *to, int id, enum thrift_type type)
{
    const int step = id - to->last_id;

    assert(step > 0);
    if (step <= 15) {
        buf_put_byte(to->out, (uint8_t)(step << 4 | type));
    } else {
        buf_put_byte(to->out, (uint8_t)type);
        thrift_put_integer_element(to, id);
    }
    to->last_id = id;
}

void thrift_put_bool(struct thrift_out *to, int id, bool value)
{
    thrift_put_field(to, id, value ? THRIFT_TRUE : THRIFT_FALSE);
}

void thrift_put_i32(struct thrift_out *to, int id, int32_t value)
{
    thrift_put_field(to, id, THRIFT_I32);
    thrift_put_integer_element(to, value);
}

void thrift_put_i64(struct thrift_out *to, int id, int64_t value)
{
    thrift_put_field(to, id, THRIFT_I64);
    thrift_put_integer_element(to, value);
}

void thrift_put_binary(struct thrift_out *to, int id, struct slice value)
{
    thrift_put_field(to, id, THRIFT_BINARY);
    thrift_put_binary_element(to, value);
}

struct thrift_out thrift_put_struct(struct thrift_out *to, int id)
{
    thrift_put_field(to, id, THRIFT_STRUCT);
    return (struct thrift_out){to->out};
}

void thrift_put_empty_struct(struct thrift_out *to, int id)
{
    struct thrift_out empty = thrift_put_struct(to, id);

    thrift_put_end(&empty);
}

void thrift_put_end(struct thrift_out *to)
{
    buf_put_byte(to->out, THRIFT_STOP);
}

void thrift_put_list(struct thrift_out *to, int id, enum thrift_type element, size_t count)
{
    thrift_put_field(to, id, THRIFT_LIST);
    if (count < 15) {
        buf_put_byte(to->out, (uint8_t)(count << 4 | element));
    } else {
        buf_put_byte(to->out, (uint8_t)(0xF0 | element));
        buf_put_varint(to->out, count);
    }
}

void thrift_put_bool_element(struct thrift_out *to, bool value)
{
    buf_put_byte(to->out, value ? THRIFT_TRUE : THRIFT_FALSE);
}

void thrift_put_integer_element(struct thrift_out *to, int64_t value)
{
    buf_put_varint(to->out, zigzag_encode(value));
}

void thrift_put_binary_element(struct thrift_out *to, struct slice value)
{
    buf_put_varint(to->out, value.length);
    buf_put(to->out, value.data, value.length);
}
