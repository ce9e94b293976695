#include "base/number_text.h"
#include "base/time_text.h"
#include "column/value.h"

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
