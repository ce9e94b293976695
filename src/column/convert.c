#include "column/convert.h"

#include <math.h>

#include "base/ascii.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "base/utf8.h"

int128 decimal_limit(int digits)
{
    int128 limit = 1;

    for (; digits > 0; digits--)
        limit *= 10;
    return limit;
}

int64_t type_tick_ns(const struct type *type)
{
    switch (type->kind) {
    case TYPE_DATE:
        return US_PER_DAY * NS_PER_US;
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return NS_PER_US;
    case TYPE_TIMESTAMP_NS:
    case TYPE_TIMESTAMPTZ_NS:
        return 1;
    default:
        return 0;
    }
}

bool type_converts_to(const struct type *from, const struct type *to)
{
    if (from->kind == TYPE_STRING && (type_tick_ns(to) || to->kind == TYPE_TIME))
        return true;
    return from->kind == to->kind || (type_is_number(from) && type_is_number(to)) ||
           (type_tick_ns(from) && type_tick_ns(to)) ||
           (value_has_bytes(from) && value_has_bytes(to));
}

/* Stores a whole number, or a decimal already in the scale of `to`. */
static bool store_whole(int128 number, const struct type *to, struct value *out)
{
    if (to->kind == TYPE_DECIMAL) {
        const int128 limit = decimal_limit(to->precision);
        out->decimal = number;
        return number > -limit && number < limit;
    }
    out->integer = (int64_t)number;
    return type_width(to) == 4 ? number == (int32_t)number : number == out->integer;
}

static bool rescale(int128 *number, int from_scale, int to_scale)
{
    if (to_scale >= from_scale)
        return !__builtin_mul_overflow(*number, decimal_limit(to_scale - from_scale), number);

    const int128 divisor = decimal_limit(from_scale - to_scale);
    const bool exact = *number % divisor == 0;
    *number /= divisor;
    return exact;
}

static int scale_of(const struct type *type)
{
    return type->kind == TYPE_DECIMAL ? type->scale : 0;
}

/* A float and a decimal are the same number when the float's shortest text spells the decimal. */
static bool real_to_decimal(const struct type *from, double real, const struct type *to,
                            int128 *out)
{
    char text[NUMBER_TEXT_SIZE];
    const size_t length =
        from->kind == TYPE_FLOAT ? float_format((float)real, text) : double_format(real, text);

    return decimal_parse(slice_of(text, length), to->precision, to->scale, out);
}

static bool decimal_to_real(const struct type *from, int128 decimal, const struct type *to,
                            double *out)
{
    char digits[NUMBER_TEXT_SIZE];
    const struct slice text = slice_of(digits, decimal_format(decimal, from->scale, digits));
    float narrow = 0;
    int128 back = 0;

    if (to->kind == TYPE_FLOAT ? !float_parse(text, &narrow) : !double_parse(text, out))
        return false;
    if (to->kind == TYPE_FLOAT)
        *out = narrow;
    return real_to_decimal(to, *out, from, &back) && back == decimal;
}

static bool convert_real(const struct type *from, double real, const struct type *to,
                         struct value *out)
{
    if (to->kind == TYPE_DECIMAL)
        return real_to_decimal(from, real, to, &out->decimal);
    if (type_is_floating(to)) {
        out->real = real;
        return to->kind == TYPE_DOUBLE || isnan(real) || (float)real == real;
    }
    return fabs(real) <= 0x1p63 && real == trunc(real) && store_whole((int128)real, to, out);
}

static bool convert_number(const struct type *from, const struct value *in, const struct type *to,
                           struct value *out)
{
    if (type_is_floating(from))
        return convert_real(from, in->real, to, out);

    int128 number = from->kind == TYPE_DECIMAL ? in->decimal : in->integer;
    if (!type_is_floating(to))
        return rescale(&number, scale_of(from), scale_of(to)) && store_whole(number, to, out);
    if (scale_of(from))
        return decimal_to_real(from, number, to, &out->real);
    out->real = to->kind == TYPE_FLOAT ? (float)number : (double)number;
    return (int128)out->real == number;
}

static bool store_moment(int128 ns, const struct type *to, struct value *out)
{
    return ns % type_tick_ns(to) == 0 && store_whole(ns / type_tick_ns(to), to, out);
}

static bool parse_uuid(struct slice text, uint8_t out[UUID_BYTES])
{
    const uint8_t *at = text.data;

    if (text.length != 2 * UUID_BYTES + 4)
        return false;
    for (size_t i = 0; i < UUID_BYTES; i++, at += 2) {
        if ((i == 4 || i == 6 || i == 8 || i == 10) && *at++ != '-')
            return false;
        if (ascii_hex_value(at[0]) < 0 || ascii_hex_value(at[1]) < 0)
            return false;
        out[i] = (uint8_t)(ascii_hex_value(at[0]) << 4 | ascii_hex_value(at[1]));
    }
    return true;
}

static bool convert_bytes(const struct type *from, struct slice bytes, const struct type *to,
                          uint8_t scratch[UUID_BYTES], struct value *out)
{
    struct timestamp_parts parts;

    if (to->kind == TYPE_TIME)
        return time_of_day_parse(bytes, &out->integer);
    if (type_tick_ns(to))
        return timestamp_parse_parts(bytes, &parts) &&
               store_moment((int128)parts.seconds * NS_PER_SECOND + parts.nanos, to, out);
    if (from->kind == TYPE_STRING && to->kind == TYPE_UUID) {
        out->bytes = slice_of(scratch, UUID_BYTES);
        return parse_uuid(bytes, scratch);
    }
    out->bytes = bytes;
    if (to->kind == TYPE_STRING)
        return from->kind != TYPE_UUID && utf8_is_valid(bytes);
    return to->kind == TYPE_BINARY || bytes.length == type_width(to);
}

bool value_convert(const struct type *from, const struct value *in, const struct type *to,
                   uint8_t scratch[UUID_BYTES], struct value *out)
{
    *out = (struct value){0};
    if (type_is_number(from))
        return convert_number(from, in, to, out);
    if (value_has_bytes(from))
        return convert_bytes(from, in->bytes, to, scratch, out);
    if (type_tick_ns(from))
        return store_moment((int128)in->integer * type_tick_ns(from), to, out);
    *out = *in;
    return true;
}
