#include "base/number_text.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bits.h"
#include "base/cursor.h"
#include "base/mem.h"

/* Integers, decimals and sizes. */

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

/* Floating point to and from text. Numbers of everyday size take exact 128-bit arithmetic. The
 * rest go to the C library, in a spelling without the decimal point that a locale could change. */

#define EXACT_DIGITS 19     /* So many always fit in 64 bits. */
#define DECIDING_DIGITS 770 /* Past these, a digit matters only by being zero or not. */
#define EXPONENT_BOUND 1000000000

static const double powers_of_ten[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                       1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

#define POWER_OF_FIVE_MAX 27

static uint64_t power_of_five(int64_t exponent)
{
    static const uint64_t low[] = {1, 5, 25, 125, 625, 3125, 15625, 78125};
    static const uint64_t high[] = {1, 390625, 152587890625, 59604644775390625};

    return low[exponent % 8] * high[exponent / 8];
}

static double power_of_two(int64_t exponent)
{
    const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The number `digits` times 10^exponent. */
struct scientific {
    uint64_t digits;
    int64_t exponent;
};

struct literal {
    struct scientific number; /* The digits hold only if `fits`. */
    bool fits;
    bool negative;
    struct slice mantissa;
};

static inline size_t accumulate_digits(struct cursor *in, uint64_t *digits)
{
    const uint8_t *start = in->at;

    for (; in->at < in->end && ascii_is_digit(*in->at); in->at++)
        *digits = *digits * 10 + (uint64_t)(*in->at - '0');
    return (size_t)(in->at - start);
}

static bool take_exponent(struct cursor *in, int64_t *exponent)
{
    const bool negative = cursor_take_sign(in);
    const struct slice digits = cursor_take_digits(in);
    int64_t value = 0;

    for (size_t i = 0; i < digits.length && value < EXPONENT_BOUND; i++)
        value = value * 10 + (digits.data[i] - '0');
    *exponent += negative ? -value : value;
    return digits.length > 0;
}

static inline bool scan_literal(struct slice text, struct literal *out)
{
    struct cursor in = cursor_of(text);
    uint64_t digits = 0;

    out->negative = cursor_take_sign(&in);
    const uint8_t *start = in.at;
    const size_t whole = accumulate_digits(&in, &digits);
    const size_t fraction = cursor_take(&in, '.') ? accumulate_digits(&in, &digits) : 0;
    size_t count = whole + fraction;
    if (!count)
        return false;

    out->mantissa = slice_of(start, (size_t)(in.at - start));
    out->number = (struct scientific){digits, -(int64_t)fraction};
    for (const uint8_t *at = start; count > EXACT_DIGITS && (*at == '0' || *at == '.'); at++)
        count -= *at == '0';
    out->fits = count <= EXACT_DIGITS;
    if (cursor_done(&in))
        return true;
    return (cursor_take(&in, 'e') || cursor_take(&in, 'E')) &&
           take_exponent(&in, &out->number.exponent) && cursor_done(&in);
}

static bool parse_special(struct slice text, double *out)
{
    struct cursor in = cursor_of(text);
    const bool negative = cursor_take_sign(&in);
    const struct slice word = cursor_rest(&in);

    if (ascii_is_word(word, "nan"))
        *out = (double)NAN;
    else if (ascii_is_word(word, "inf") || ascii_is_word(word, "infinity"))
        *out = negative ? -(double)INFINITY : (double)INFINITY;
    else
        return false;
    return true;
}

static double convert_slowly(const struct literal *literal, bool single)
{
    char text[DECIDING_DIGITS + 2 + NUMBER_TEXT_SIZE] = "0";
    int64_t exponent = literal->number.exponent;
    size_t length = 1;

    for (size_t i = 0; i < literal->mantissa.length; i++) {
        const char c = (char)literal->mantissa.data[i];

        if (c == '.' || (c == '0' && length == 1))
            continue;
        if (length <= DECIDING_DIGITS) {
            text[length++] = c;
            continue;
        }
        exponent++;
        if (c != '0')
            text[DECIDING_DIGITS] = '1';
    }
    text[length++] = 'e';
    int64_format(exponent, text + length);
    return single ? (double)strtof(text, NULL) : strtod(text, NULL);
}

/* Each way rounds once only, and so correctly. */
static inline double convert(const struct literal *literal)
{
    const uint64_t digits = literal->number.digits;
    const int64_t exponent = literal->number.exponent;
    const int64_t places = exponent < 0 ? -exponent : exponent;

    if (!literal->fits || places > POWER_OF_FIVE_MAX)
        return convert_slowly(literal, false);
    if (digits <= UINT64_C(1) << DBL_MANT_DIG && places < (int64_t)COUNT_OF(powers_of_ten)) {
        const double exact = (double)(int64_t)digits;
        return exponent < 0 ? exact / powers_of_ten[places] : exact * powers_of_ten[places];
    }

    const uint64_t five = power_of_five(places);
    if (exponent >= 0)
        return (double)((uint128)digits * five) * power_of_two(exponent);

    /* A quotient of 62 or 63 bits, whose lowest bit records that there was a remainder. */
    const unsigned shift = 62 + bit_width(five) - bit_width(digits);
    const uint128 scaled = (uint128)digits << shift;
    const uint64_t quotient = (uint64_t)(scaled / five);
    const bool inexact = (uint128)quotient * five != scaled;
    return (double)(int64_t)(quotient | inexact) * power_of_two(exponent - shift);
}

bool double_parse(struct slice text, double *out)
{
    struct literal literal;

    if (!scan_literal(text, &literal))
        return parse_special(text, out);
    const double magnitude = convert(&literal);
    *out = literal.negative ? -magnitude : magnitude;
    return magnitude <= DBL_MAX;
}

bool float_parse(struct slice text, float *out)
{
    const uint64_t spare_bits = (UINT64_C(1) << (DBL_MANT_DIG - FLT_MANT_DIG)) - 1;
    struct literal literal;
    double wide;

    if (!scan_literal(text, &literal)) {
        if (!parse_special(text, &wide))
            return false;
        *out = (float)wide;
        return true;
    }

    /* Rounding twice goes wrong only when the double lies halfway between two floats. */
    wide = convert(&literal);
    if ((load_u64(&wide) & spare_bits) == spare_bits / 2 + 1 || wide > (double)FLT_MAX ||
        (wide > 0 && wide < (double)FLT_MIN))
        wide = convert_slowly(&literal, true);
    *out = (float)(literal.negative ? -wide : wide);
    return wide <= (double)FLT_MAX;
}

/* Scales the interval of numbers that round to `value` into integers of about 18 digits, then
 * drops digits while an integer is left inside it. False if 128 bits are not enough. */
static bool shorten_exactly(double value, int mantissa_bits, struct scientific *out)
{
    const uint64_t hidden_bit = UINT64_C(1) << (DBL_MANT_DIG - 1);
    const uint64_t bits = load_u64(&value);
    const int64_t top = (int64_t)(bits >> (DBL_MANT_DIG - 1)) - 1023;
    const uint64_t fraction = bits & (hidden_bit - 1);
    const uint64_t mantissa = (fraction | hidden_bit) >> (DBL_MANT_DIG - mantissa_bits);
    const int64_t places = 17 - floor_div(top * 30103, 100000);
    const int64_t shift = mantissa_bits + 1 - top - places;

    if (places < 0 || places > POWER_OF_FIVE_MAX)
        return false;

    const uint128 quarter = (uint128)power_of_five(places) << MAX(-shift, 0);
    const uint128 middle = quarter * 4 * mantissa;
    const unsigned down = (unsigned)MAX(shift, 0);
    const unsigned odd = mantissa & 1; /* A tie goes to the even neighbour. */
    uint64_t below = (uint64_t)((middle - quarter * (fraction ? 2 : 1) - !odd) >> down);
    uint64_t highest = (uint64_t)((middle + quarter * 2 - odd) >> down);
    uint64_t digits = (uint64_t)(middle >> down);
    bool more = (uint128)digits << down != middle;
    uint64_t dropped = 0;

    out->exponent = -places;
    for (; below / 10 < highest / 10; out->exponent++) {
        more |= dropped != 0;
        dropped = digits % 10;
        digits /= 10;
        below /= 10;
        highest /= 10;
    }
    digits += dropped > 5 || (dropped == 5 && (more || digits % 2));
    out->digits = MAX(below + 1, MIN(digits, highest));
    return true;
}

static bool reads_back(struct scientific number, double value, bool single)
{
    char digits[NUMBER_TEXT_SIZE];
    const struct literal literal = {
        .number = number,
        .mantissa = slice_of(digits, uint64_format(number.digits, digits)),
    };

    return convert_slowly(&literal, single) == value;
}

static struct scientific shorten_by_trial(double value, bool single)
{
    struct scientific number = {0};

    for (int places = 0; places < DBL_DECIMAL_DIG; places++) {
        char text[NUMBER_TEXT_SIZE];

        (void)snprintf(text, sizeof text, "%.*e", places, value);
        struct cursor in = cursor_of(slice_of_text(text));
        number = (struct scientific){.exponent = -places};
        while (!cursor_done(&in) && !cursor_take(&in, 'e')) {
            if (!accumulate_digits(&in, &number.digits))
                in.at++;
        }
        take_exponent(&in, &number.exponent);
        if (reads_back(number, value, single))
            break;

        /* Above a power of two the interval is twice as wide as below it. */
        number.digits++;
        if (reads_back(number, value, single))
            break;
    }
    return number;
}

static char *put_zeros(char *out, int64_t count)
{
    for (; count > 0; count--)
        *out++ = '0';
    return out;
}

static char *put_number(char *out, struct scientific number)
{
    char digits[NUMBER_TEXT_SIZE];
    const int64_t count = (int64_t)uint64_format(number.digits, digits);
    const int64_t point = count + number.exponent;

    if (point < -3 || point > 16) {
        const int64_t exponent = point > 0 ? point - 1 : 1 - point;

        *out++ = digits[0];
        if (count > 1)
            out = stpcpy(stpcpy(out, "."), digits + 1);
        out = put_zeros(stpcpy(out, point > 0 ? "e+" : "e-"), exponent < 10);
        return out + int64_format(exponent, out);
    }
    if (point <= 0)
        return stpcpy(put_zeros(stpcpy(out, "0."), -point), digits);
    if (point >= count)
        return stpcpy(put_zeros(stpcpy(out, digits), point - count), ".0");
    memcpy(out, digits, (size_t)point);
    return stpcpy(stpcpy(out + point, "."), digits + point);
}

static size_t format_shortest(double value, bool single, char *out)
{
    struct scientific number = {0};
    char *end = out;

    if (isnan(value))
        return (size_t)(stpcpy(out, "nan") - out);
    if (signbit(value)) {
        *end++ = '-';
        value = -value;
    }
    if (isinf(value))
        return (size_t)(stpcpy(end, "inf") - out);
    if (value > 0 && !shorten_exactly(value, single ? FLT_MANT_DIG : DBL_MANT_DIG, &number))
        number = shorten_by_trial(value, single);
    return (size_t)(put_number(end, number) - out);
}

size_t double_format(double value, char *out)
{
    return format_shortest(value, false, out);
}

size_t float_format(float value, char *out)
{
    return format_shortest((double)value, true, out);
}
