/* Integers, decimals and sizes. Floating point is in float_text.c. */
#include "base/number_text.h"

#include "base/bits.h"
#include "base/cursor.h"
#include "base/mem.h"

/* Joins neighbours into pairs, then those into fours, then the two fours. */
static bool read_eight_digits(const uint8_t *at, uint64_t *out)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    uint64_t digits = load_u64(at) ^ ones * '0';

    if ((digits | (digits + ones * 6)) & ones * 0xF0)
        return false;
    digits = (digits * 10 + (digits >> 8)) & UINT64_C(0x00FF00FF00FF00FF);
    digits = (digits * 100 + (digits >> 16)) & UINT64_C(0x0000FFFF0000FFFF);
    *out = (uint32_t)(digits * 10000 + (digits >> 32));
    return true;
}

bool uint64_parse(struct slice text, uint64_t *out)
{
    uint64_t value = 0;
    uint64_t eight;
    size_t i = 0;

    /* Sixteen digits cannot overflow. */
    for (; i < 16 && text.length - i >= 8 && read_eight_digits(text.data + i, &eight); i += 8)
        value = value * 100000000 + eight;
    for (; i < text.length; i++) {
        if (!ascii_is_digit(text.data[i]) || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, text.data[i] - '0', &value))
            return false;
    }
    *out = value;
    return text.length > 0;
}

bool int64_parse(struct slice text, int64_t *out)
{
    struct cursor in = cursor_of(text);
    const bool negative = cursor_take_sign(&in);
    uint64_t magnitude;

    if (!uint64_parse(cursor_rest(&in), &magnitude) || magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *out = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

bool int32_parse(struct slice text, int32_t *out)
{
    int64_t wide;

    if (!int64_parse(text, &wide) || wide < INT32_MIN || wide > INT32_MAX)
        return false;
    *out = (int32_t)wide;
    return true;
}

size_t uint64_format(uint64_t value, char *out)
{
    char digits[20];
    size_t start = sizeof digits;

    do {
        digits[--start] = (char)('0' + value % 10);
        value /= 10;
    } while (value);
    memcpy(out, digits + start, sizeof digits - start);
    out[sizeof digits - start] = '\0';
    return sizeof digits - start;
}

size_t int64_format(int64_t value, char *out)
{
    if (value >= 0)
        return uint64_format((uint64_t)value, out);
    *out = '-';
    return 1 + uint64_format(0 - (uint64_t)value, out + 1);
}

bool decimal_parse(struct slice text, int precision, int scale, int128 *unscaled)
{
    struct cursor in = cursor_of(text);
    const bool negative = cursor_take_sign(&in);
    const struct slice whole = cursor_take_digits(&in);
    const struct slice fraction = cursor_take(&in, '.') ? cursor_take_digits(&in) : slice_of("", 0);
    const int64_t count = (int64_t)(whole.length + fraction.length);
    int32_t exponent = 0;
    int128 value = 0;
    int used = 0;

    if (cursor_take(&in, 'e') || cursor_take(&in, 'E')) {
        if (!int32_parse(cursor_rest(&in), &exponent))
            return false;
    } else if (!cursor_done(&in)) {
        return false;
    }

    /* The first `kept` digits, padded with zeros, make the result. Any others must be zero. */
    const int64_t kept = (int64_t)whole.length + exponent + scale;
    for (int64_t i = 0; i < count || (i < kept && value); i++) {
        const size_t at = (size_t)i;
        int digit = 0;

        if (i < count)
            digit = (at < whole.length ? whole.data[at] : fraction.data[at - whole.length]) - '0';
        if (i >= kept ? digit != 0 : (value || digit) && ++used > precision)
            return false;
        if (i < kept)
            value = value * 10 + digit;
    }
    *unscaled = negative ? -value : value;
    return count > 0;
}

size_t decimal_format(int128 unscaled, int scale, char *out)
{
    uint128 rest = unscaled < 0 ? 0 - (uint128)unscaled : (uint128)unscaled;
    char text[NUMBER_TEXT_SIZE];
    size_t start = sizeof text;

    for (int place = 0; rest || place <= scale; place++) {
        if (place == scale && scale)
            text[--start] = '.';
        text[--start] = (char)('0' + (int)(rest % 10));
        rest /= 10;
    }
    if (unscaled < 0)
        text[--start] = '-';
    memcpy(out, text + start, sizeof text - start);
    out[sizeof text - start] = '\0';
    return sizeof text - start;
}

static bool size_unit(struct slice name, uint64_t *bytes)
{
    static const char prefixes[] = {'k', 'm', 'g', 't'};

    *bytes = 1;
    if (!name.length || ascii_is_word(name, "b"))
        return true;
    const char *prefix = memchr(prefixes, ascii_lower(name.data[0]), sizeof prefixes);
    const struct slice rest = slice_of(name.data + 1, name.length - 1);
    const bool decimal = ascii_is_word(rest, "b");
    if (!prefix || (!decimal && rest.length && !ascii_is_word(rest, "ib")))
        return false;
    for (ptrdiff_t power = prefix - prefixes; power >= 0; power--)
        *bytes *= decimal ? 1000 : 1024;
    return true;
}

bool size_parse(struct slice text, uint64_t *bytes)
{
    const uint64_t billion = 1000000000;
    struct cursor in = cursor_of(text);
    uint64_t whole;
    uint64_t unit;
    int32_t billionths = 0;

    if (!uint64_parse(cursor_take_digits(&in), &whole) ||
        (cursor_take(&in, '.') && !cursor_take_nanos(&in, &billionths)) ||
        !size_unit(ascii_trim(cursor_rest(&in)), &unit) || (unit == 1 && billionths))
        return false;
    const uint128 total = (uint128)whole * unit + (uint128)billionths * unit / billion;
    *bytes = (uint64_t)total;
    return total <= UINT64_MAX;
}

size_t size_format(uint64_t bytes, char *out)
{
    static const char *const units[] = {" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
    const unsigned unit = bytes ? (bit_width(bytes) - 1) / 10 : 0;
    size_t length;

    if (unit) {
        const uint128 twentieths = (uint128)bytes * 20 >> (10 * unit);
        length = decimal_format((int128)((twentieths + 1) / 2), 1, out);
    } else {
        length = uint64_format(bytes, out);
    }
    return (size_t)(stpcpy(out + length, units[unit]) - out);
}
