#include "parquet/encoding/thrift.h"

#include <assert.h>

#include "base/bits.h"

enum {
    MAX_SKIP_DEPTH = 32,
    LONG_LIST = 15, /* In place of a list's length: a varint follows. */
};

static uint64_t fail(struct thrift_reader *reader)
{
    reader->failed = true;
    reader->in.at = reader->in.end;
    return 0;
}

static uint64_t read_varint(struct thrift_reader *reader)
{
    uint64_t value = 0;

    return input_varint(&reader->in, &value) ? value : fail(reader);
}

static uint8_t read_byte(struct thrift_reader *reader)
{
    const uint8_t *byte = input_take(&reader->in, 1);

    return byte ? *byte : fail(reader);
}

static size_t read_length(struct thrift_reader *reader)
{
    const uint64_t length = read_varint(reader);

    return length <= input_left(&reader->in) ? length : fail(reader);
}

/* Only a field holds a boolean in its type; elsewhere it takes a byte. */
static enum thrift_type element_type(unsigned bits)
{
    return bits == THRIFT_TRUE || bits == THRIFT_FALSE ? THRIFT_BYTE : (enum thrift_type)bits;
}

struct thrift_field thrift_struct(struct thrift_reader *reader, enum thrift_type type)
{
    if (type != THRIFT_STRUCT)
        fail(reader);
    return (struct thrift_field){0};
}

bool thrift_next(struct thrift_reader *reader, struct thrift_field *field)
{
    const uint8_t header = read_byte(reader);
    if (header == THRIFT_STOP)
        return false;

    const int64_t id = header >> 4 ? field->id + (header >> 4) : zigzag_decode(read_varint(reader));
    const uint32_t bit = id >= 0 && id < 32 ? THRIFT_FIELD_BIT(id) : 0;
    if (id < INT16_MIN || id > INT16_MAX || field->seen & bit)
        return fail(reader);
    field->id = (int)id;
    field->type = header & 0x0F;
    field->seen |= bit;
    return !reader->failed;
}

void thrift_require(struct thrift_reader *reader, const struct thrift_field *field, uint32_t ids)
{
    if ((field->seen & ids) != ids)
        fail(reader);
}

bool thrift_bool(struct thrift_reader *reader, enum thrift_type type)
{
    if (type == THRIFT_BYTE)
        return read_byte(reader) == THRIFT_TRUE;
    if (type != THRIFT_TRUE && type != THRIFT_FALSE)
        fail(reader);
    return type == THRIFT_TRUE;
}

int64_t thrift_i64(struct thrift_reader *reader, enum thrift_type type)
{
    if (type == THRIFT_BYTE)
        return (int8_t)read_byte(reader);
    if (type < THRIFT_I16 || type > THRIFT_I64)
        fail(reader);
    return zigzag_decode(read_varint(reader));
}

int32_t thrift_i32(struct thrift_reader *reader, enum thrift_type type)
{
    const int64_t value = thrift_i64(reader, type);

    return value == (int32_t)value ? (int32_t)value : (int32_t)fail(reader);
}

uint64_t thrift_size(struct thrift_reader *reader, enum thrift_type type)
{
    const int64_t value = thrift_i64(reader, type);

    return value >= 0 ? (uint64_t)value : fail(reader);
}

struct slice thrift_binary(struct thrift_reader *reader, enum thrift_type type)
{
    if (type != THRIFT_BINARY)
        fail(reader);

    const size_t length = read_length(reader);
    return slice_of(input_take(&reader->in, length), length);
}

size_t thrift_list(struct thrift_reader *reader, enum thrift_type type, enum thrift_type *element)
{
    if (type != THRIFT_LIST && type != THRIFT_SET)
        fail(reader);

    const uint8_t header = read_byte(reader);
    const size_t count = header >> 4 == LONG_LIST ? read_length(reader) : (size_t)header >> 4;
    *element = element_type(header & 0x0F);
    return count <= input_left(&reader->in) ? count : fail(reader);
}

static void skip(struct thrift_reader *reader, enum thrift_type type, unsigned depth);

static void skip_container(struct thrift_reader *reader, enum thrift_type type, unsigned depth)
{
    if (depth > MAX_SKIP_DEPTH) {
        fail(reader);
    } else if (type == THRIFT_STRUCT) {
        for (struct thrift_field field = {0}; thrift_next(reader, &field);)
            skip(reader, field.type, depth);
    } else if (type == THRIFT_MAP) {
        const size_t count = read_length(reader);
        const uint8_t types = count ? read_byte(reader) : 0;
        for (size_t i = 0; i < count && !reader->failed; i++) {
            skip(reader, element_type(types >> 4), depth);
            skip(reader, element_type(types & 0x0F), depth);
        }
    } else {
        enum thrift_type element = THRIFT_STOP;
        const size_t count = thrift_list(reader, type, &element);
        for (size_t i = 0; i < count && !reader->failed; i++)
            skip(reader, element, depth);
    }
}

static void skip(struct thrift_reader *reader, enum thrift_type type, unsigned depth)
{
    switch (type) {
    case THRIFT_TRUE:
    case THRIFT_FALSE:
        break;
    case THRIFT_BYTE:
    case THRIFT_I16:
    case THRIFT_I32:
    case THRIFT_I64:
        thrift_i64(reader, type);
        break;
    case THRIFT_DOUBLE:
    case THRIFT_UUID:
        if (!input_take(&reader->in, type == THRIFT_DOUBLE ? 8 : 16))
            fail(reader);
        break;
    case THRIFT_BINARY:
        thrift_binary(reader, type);
        break;
    default:
        skip_container(reader, type, depth + 1);
    }
}

void thrift_skip(struct thrift_reader *reader, enum thrift_type type)
{
    skip(reader, type, 0);
}

int thrift_union_tag(struct thrift_reader *reader, enum thrift_type type)
{
    int tag = 0;

    for (struct thrift_field field = thrift_struct(reader, type); thrift_next(reader, &field);) {
        tag = field.id;
        thrift_skip(reader, field.type);
    }
    return tag;
}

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
