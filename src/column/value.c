#include "column/value.h"

#include <math.h>

#include "base/ascii.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "base/utf8.h"
#include "column/convert.h"

static int compare_reals(double a, double b)
{
    if (isnan(a) || isnan(b))
        return (isnan(a) != 0) - (isnan(b) != 0);
    return (a > b) - (a < b);
}

int value_compare(const struct type *type, const struct value *a, const struct value *b)
{
    if (a->is_null || b->is_null)
        return b->is_null - a->is_null;
    if (value_has_bytes(type))
        return slice_compare(a->bytes, b->bytes);
    if (type_is_floating(type))
        return compare_reals(a->real, b->real);
    if (type->kind == TYPE_DECIMAL)
        return (a->decimal > b->decimal) - (a->decimal < b->decimal);
    return (a->integer > b->integer) - (a->integer < b->integer);
}

varve_status value_keep(struct arena *arena, const struct type *type, struct value *value,
                        varve_error *err)
{
    if (value->is_null || !value_has_bytes(type))
        return VARVE_OK;

    const uint8_t *copy = arena_copy(arena, value->bytes.data, value->bytes.length);
    if (!copy)
        return error_no_memory(err);
    value->bytes.data = copy;
    return VARVE_OK;
}

static void put_hex(struct slice bytes, bool is_uuid, struct buf *out)
{
    static const char digits[] = "0123456789abcdef";

    for (size_t i = 0; i < bytes.length; i++) {
        if (is_uuid && (i == 4 || i == 6 || i == 8 || i == 10))
            buf_put_byte(out, '-');
        buf_put_byte(out, digits[bytes.data[i] >> 4]);
        buf_put_byte(out, digits[bytes.data[i] & 15]);
    }
}

static size_t format_number(const struct type *type, const struct value *value, char *text)
{
    switch (type->kind) {
    case TYPE_FLOAT:
        return float_format((float)value->real, text);
    case TYPE_DOUBLE:
        return double_format(value->real, text);
    case TYPE_DECIMAL:
        return decimal_format(value->decimal, type->scale, text);
    case TYPE_DATE:
        return date_format((int32_t)value->integer, text);
    case TYPE_TIME:
        return time_of_day_format(value->integer, text);
    case TYPE_TIMESTAMP:
        return timestamp_format_us(value->integer, TIMESTAMP_PLAIN, text);
    case TYPE_TIMESTAMPTZ:
        return timestamp_format_us(value->integer, TIMESTAMP_Z, text);
    case TYPE_TIMESTAMP_NS:
        return timestamp_format_ns(value->integer, TIMESTAMP_PLAIN, text);
    case TYPE_TIMESTAMPTZ_NS:
        return timestamp_format_ns(value->integer, TIMESTAMP_Z, text);
    default:
        return int64_format(value->integer, text);
    }
}

void value_format(const struct type *type, const struct value *value, struct buf *out)
{
    char text[NUMBER_TEXT_SIZE + TIME_TEXT_SIZE];

    if (value->is_null)
        buf_put_text(out, "null");
    else if (type->kind == TYPE_BOOLEAN)
        buf_put_text(out, value->integer ? "true" : "false");
    else if (type->kind == TYPE_STRING)
        buf_put(out, value->bytes.data, value->bytes.length);
    else if (value_has_bytes(type))
        put_hex(value->bytes, type->kind == TYPE_UUID, out);
    else
        buf_put(out, text, format_number(type, value, text));
}

/* `bytes` has room for half the text. */
static bool parse_hex(struct slice text, uint8_t *bytes, struct value *out)
{
    static const char digits[] = "0123456789abcdef";

    for (size_t i = 0; i < text.length; i++) {
        const char *digit = memchr(digits, ascii_lower(text.data[i]), sizeof digits - 1);

        if (!digit)
            return false;
        bytes[i / 2] = (uint8_t)(bytes[i / 2] << 4 | (digit - digits));
    }
    out->bytes = slice_of(bytes, text.length / 2);
    return text.length % 2 == 0;
}

static bool parse_value(const struct type *type, struct slice text, uint8_t *scratch,
                        struct value *out)
{
    float single = 0;

    switch (type->kind) {
    case TYPE_BOOLEAN:
        out->integer = ascii_is_word(text, "true");
        return out->integer || ascii_is_word(text, "false");
    case TYPE_INT:
    case TYPE_LONG:
        return int64_parse(text, &out->integer) &&
               (type->kind == TYPE_LONG || out->integer == (int32_t)out->integer);
    case TYPE_FLOAT:
        if (!float_parse(text, &single))
            return false;
        out->real = single;
        return isfinite(out->real);
    case TYPE_DOUBLE:
        return double_parse(text, &out->real) && isfinite(out->real);
    case TYPE_DECIMAL:
        return decimal_parse(text, type->precision, type->scale, &out->decimal);
    case TYPE_STRING:
        out->bytes = text;
        return utf8_is_valid(text) && !memchr(text.data, 0, text.length);
    case TYPE_FIXED:
    case TYPE_BINARY:
        return parse_hex(text, scratch, out) &&
               (type->kind == TYPE_BINARY || out->bytes.length == type_width(type));
    default:
        return value_convert(type_primitive(TYPE_STRING), &(struct value){.bytes = text}, type,
                             scratch, out);
    }
}

varve_status value_parse_default(struct arena *arena, const struct field *field, struct slice text,
                                 const struct value **out, varve_error *err)
{
    const struct type *type = &field->type;
    char name[TYPE_TEXT_SIZE];
    struct value *value;
    uint8_t *scratch;

    if (type_is_nested(type) || type->flavor)
        return error_set(err, VARVE_UNSUPPORTED, "the %s column \"%s\" cannot have a default",
                         type_text(type, name), field->name);
    TRY(ARENA_NEW(arena, value, 1, err));
    TRY(ARENA_NEW(arena, scratch, text.length + UUID_BYTES, err));
    if (!parse_value(type, text, scratch, value))
        return error_set(err, VARVE_INVALID,
                         "the default of \"%s\" must be a constant %s, not '%.*s'", field->name,
                         type_text(type, name), SLICE_ARGS(text));
    *out = value;
    return value_keep(arena, type, value, err);
}
