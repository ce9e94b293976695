/* The JSON mapping of Protocol Buffers, for the kinds of field that otlp.proto has. */
#include <jansson.h>

#include "base/base64.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "serve/metrics/metrics.h"
#include "serve/metrics/protobuf.h"

/* About what jansson takes for a value. */
#define NODE_BYTES 128

#define NAME_SIZE 64

static void skip_string(struct cursor *in)
{
    while (!cursor_done(in) && !cursor_take(in, '"'))
        in->at += *in->at == '\\' && cursor_rest(in).length > 1 ? 2 : 1;
}

/* Whether jansson would refuse the number as too large an integer, or lose the sign of its zero. */
static bool needs_quotes(struct slice number)
{
    struct cursor in = cursor_of(number);
    int64_t integer;

    const bool is_negative = cursor_take(&in, '-');
    return cursor_take_digits(&in).length && cursor_done(&in) &&
           (!int64_parse(number, &integer) || (is_negative && !integer));
}

/* Copies the text, with such numbers as strings, which the mapping allows for all. */
static varve_status prepare(struct slice text, size_t most_bytes, struct buf *out, varve_error *err)
{
    struct cursor in = cursor_of(text);
    const uint8_t *copied = in.at;
    size_t nodes = 0;

    while (!cursor_done(&in)) {
        const uint8_t *start = in.at++;

        nodes += *start == '{' || *start == '[' || *start == ',';
        if (*start == '"')
            skip_string(&in);
        if (*start != '-' && !ascii_is_digit(*start))
            continue;
        while (cursor_peek(&in) && strchr("0123456789+-.eE", *in.at))
            in.at++;

        const struct slice number = slice_of(start, (size_t)(in.at - start));
        if (needs_quotes(number)) {
            buf_put(out, copied, (size_t)(start - copied));
            buf_put_format(out, "\"%.*s\"", SLICE_WHOLE(number));
            copied = in.at;
        }
    }
    TRY(buf_check(out, err));
    TRY(buf_append(out, copied, (size_t)(in.at - copied), err));
    return metric_check_size(nodes * NODE_BYTES, most_bytes, err);
}

static struct slice text_of(const json_t *value)
{
    return slice_of(json_string_value(value), json_string_length(value));
}

static bool read_double(const json_t *value, uint64_t *bits)
{
    double real = json_number_value(value);

    const bool is_read =
        json_is_number(value) || (json_is_string(value) && double_parse(text_of(value), &real));
    memcpy(bits, &real, sizeof real);
    return is_read;
}

static bool read_integer(const json_t *value, ProtobufCType type, uint64_t *bits)
{
    const bool is_signed = type != PROTOBUF_C_TYPE_FIXED64 && type != PROTOBUF_C_TYPE_UINT32;
    const double real = json_real_value(value);
    int64_t integer = json_integer_value(value);

    if (json_is_string(value)) {
        if (type == PROTOBUF_C_TYPE_FIXED64)
            return uint64_parse(text_of(value), bits);
        if (!int64_parse(text_of(value), &integer))
            return false;
    } else if (json_is_real(value) && real > -0x1p63 && real < 0x1p63 &&
               real == (double)(int64_t)real) {
        integer = (int64_t)real;
    } else if (!json_is_integer(value)) {
        return false;
    }
    *bits = (uint64_t)integer;
    return (is_signed || integer >= 0) &&
           (type != PROTOBUF_C_TYPE_UINT32 || integer <= UINT32_MAX) &&
           (type != PROTOBUF_C_TYPE_INT32 || integer == (int32_t)integer);
}

/* In either alphabet, with or without padding. */
static bool put_base64(struct slice text, uint32_t number, struct buf *out)
{
    const size_t start = out->length;

    for (size_t at = 0; at < text.length; at += 4) {
        const size_t count = MIN(text.length - at, 4);
        uint8_t digits[4] = {'=', '=', '=', '='};
        uint8_t bytes[sizeof digits];
        size_t length;

        for (size_t i = 0; i < count; i++) {
            const uint8_t digit = text.data[at + i];

            digits[i] = digit == '-' ? '+' : digit == '_' ? '/' : digit;
        }
        if (!base64_parse(slice_of(digits, sizeof digits), bytes, &length) ||
            (length < 3 && at + count < text.length))
            return false;
        buf_put(out, bytes, length);
    }
    wire_enclose(out, number, start);
    return true;
}

/* False if the value does not suit the field. */
static bool put_scalar(const ProtobufCFieldDescriptor *field, const json_t *value, struct buf *out)
{
    uint64_t bits;

    switch (field->type) {
    case PROTOBUF_C_TYPE_BYTES:
        if (json_is_string(value) && strcmp(field->name, "bytes_value") == 0)
            return put_base64(text_of(value), field->id, out);
        wire_put_bytes(out, field->id, text_of(value));
        return json_is_string(value);
    case PROTOBUF_C_TYPE_BOOL:
        wire_put_varint(out, field->id, json_is_true(value));
        return json_is_boolean(value);
    case PROTOBUF_C_TYPE_DOUBLE:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_SFIXED64:
        if (field->type == PROTOBUF_C_TYPE_DOUBLE ? !read_double(value, &bits)
                                                  : !read_integer(value, field->type, &bits))
            return false;
        buf_put_varint(out, WIRE_TAG(field->id, WIRE_FIXED64));
        buf_put(out, &bits, sizeof bits);
        return true;
    default:
        if (!read_integer(value, field->type, &bits))
            return false;
        wire_put_varint(out, field->id, bits);
        return true;
    }
}

/* Keys are the fields' names in camel case. */
static const ProtobufCFieldDescriptor *find_field(const ProtobufCMessageDescriptor *type,
                                                  const char *key)
{
    char name[NAME_SIZE];
    size_t length = 0;

    for (; *key && length + 2 < sizeof name; key++) {
        if (ascii_lower((uint8_t)*key) != (uint8_t)*key)
            name[length++] = '_';
        name[length++] = (char)ascii_lower((uint8_t)*key);
    }
    name[length] = 0;
    return protobuf_c_message_descriptor_get_field_by_name(type, name);
}

static varve_status put_message(const ProtobufCMessageDescriptor *type, json_t *object, int depth,
                                struct buf *out, varve_error *err)
{
    const char *key;
    json_t *member;

    if (!json_is_object(object))
        return error_set(err, VARVE_INVALID, "a %s must be an object", type->short_name);
    if (depth > PROTOBUF_MOST_DEPTH)
        return error_set(err, VARVE_INVALID, "messages are nested more than %d deep",
                         PROTOBUF_MOST_DEPTH);
    json_object_foreach(object, key, member)
    {
        const ProtobufCFieldDescriptor *field = find_field(type, key);

        if (!field || json_is_null(member))
            continue;

        const bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
        if (is_list && !json_is_array(member))
            return error_set(err, VARVE_INVALID, "'%s' must be an array", key);
        for (size_t i = 0; i < (is_list ? json_array_size(member) : 1); i++) {
            json_t *value = is_list ? json_array_get(member, i) : member;
            const size_t start = out->length;

            if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
                TRY(put_message(field->descriptor, value, depth + 1, out, err));
                wire_enclose(out, field->id, start);
            } else if (!put_scalar(field, value, out)) {
                return error_set(err, VARVE_INVALID, "'%s' of a %s has a value of the wrong kind",
                                 key, type->short_name);
            }
        }
    }
    return buf_check(out, err);
}

varve_status protobuf_from_json(const ProtobufCMessageDescriptor *type, struct slice text,
                                size_t most_bytes, struct buf *out, varve_error *err)
{
    struct buf prepared = {0};
    json_t *document = NULL;
    json_error_t problem;
    varve_status rc;

    TRY_DONE(prepare(text, most_bytes, &prepared, err));
    document = json_loadb((const char *)prepared.data, prepared.length,
                          JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &problem);
    if (document)
        rc = put_message(type, document, 1, out, err);
    else if (json_error_code(&problem) == json_error_out_of_memory)
        rc = error_no_memory(err);
    else
        rc = error_set(err, VARVE_INVALID, "invalid JSON in line %d: %s", problem.line,
                       problem.text);
done:
    json_decref(document);
    buf_reset(&prepared);
    return rc;
}
