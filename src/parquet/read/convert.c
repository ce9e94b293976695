#include "parquet/read/convert.h"

#include <math.h>

#define DAY_US INT64_C(86400000000)
#define JULIAN_DAY_OF_EPOCH 2440588

static bool can_read_as(const struct type *stored, const struct type *wanted)
{
    if (type_is_nested(stored) || type_is_nested(wanted))
        return stored->kind == wanted->kind;
    if (wanted->flavor == FLAVOR_UNKNOWN)
        return stored->kind == wanted->kind;
    if (type_is_timestamp(stored))
        return type_is_timestamp(wanted);
    if (stored->kind == TYPE_DATE &&
        (wanted->kind == TYPE_TIMESTAMP || wanted->kind == TYPE_TIMESTAMP_NS))
        return true;
    if (type_is_bytes(stored))
        return type_is_bytes(wanted);
    if (stored->kind == TYPE_FIXED && wanted->kind == TYPE_UUID)
        return type_width(stored) == type_width(wanted);
    return type_widens_to(stored, wanted);
}

varve_status conversion_check(const struct schema_node *node, const struct type *stored,
                              const struct type *wanted, varve_error *err)
{
    char stored_text[TYPE_TEXT_SIZE];
    char wanted_text[TYPE_TEXT_SIZE];

    if (node->unsupported && (!node->flavor || node->flavor != wanted->flavor))
        return error_set(err, VARVE_UNSUPPORTED, "it has %s, which a table cannot hold",
                         node->unsupported);
    /* Its `value` alone would be only part of a shredded variant, which may lack the annotation. */
    if (wanted->flavor == FLAVOR_VARIANT && stored->kind == TYPE_STRUCT &&
        type_find_name(stored, "typed_value") >= 0)
        return error_set(err, VARVE_UNSUPPORTED,
                         "it has a shredded variant, which is not supported");
    if (!can_read_as(stored, wanted))
        return error_set(err, VARVE_INVALID, "it is stored as %s, which cannot be read as %s",
                         type_text(stored, stored_text), type_text(wanted, wanted_text));
    return VARVE_OK;
}

static void choose_scale(struct conversion *conversion)
{
    static const int64_t unit_ns[] = {
        [PARQUET_MILLIS] = 1000000, [PARQUET_MICROS] = 1000, [PARQUET_NANOS] = 1};
    const enum type_kind kind = conversion->to->kind;
    const bool wants_nanos = kind == TYPE_TIMESTAMP_NS || kind == TYPE_TIMESTAMPTZ_NS;
    const bool has_days = conversion->from->type.kind == TYPE_DATE;
    const int64_t from =
        has_days ? DAY_US * unit_ns[PARQUET_MICROS] : unit_ns[conversion->from->unit];
    const int64_t to = unit_ns[wants_nanos ? PARQUET_NANOS : PARQUET_MICROS];

    if (from > to)
        conversion->multiplier = from / to;
    else
        conversion->divisor = to / from;
}

struct conversion conversion_of(const struct leaf_format *from, const struct type *to)
{
    struct conversion conversion = {
        .from = from, .to = to, .width = type_width(to), .multiplier = 1, .divisor = 1};

    if (type_is_timestamp(to) || to->kind == TYPE_TIME)
        choose_scale(&conversion);

    conversion.decimal_limit = 1;
    for (int32_t digit = 0; digit < from->type.precision; digit++)
        conversion.decimal_limit *= 10;

    const bool resized = conversion.width != from->width;
    if (to->kind == TYPE_DECIMAL)
        conversion.kind = CONVERT_DECIMAL;
    else if (from->physical == PARQUET_INT96)
        conversion.kind = CONVERT_INT96;
    else if (type_is_floating(to) && type_is_integer(&from->type))
        conversion.kind = CONVERT_TO_DOUBLE;
    else if (type_is_floating(to))
        conversion.kind = resized ? CONVERT_FLOAT : CONVERT_NOTHING;
    else if (resized || conversion.multiplier != conversion.divisor ||
             (from->is_unsigned && to->kind == TYPE_LONG))
        conversion.kind = CONVERT_INTEGER;
    return conversion;
}

static varve_status too_precise(const struct conversion *conversion, varve_error *err)
{
    char text[TYPE_TEXT_SIZE];

    return error_set(err, VARVE_INVALID, "a value has nanoseconds, which %s cannot hold",
                     type_text(conversion->to, text));
}

static varve_status out_of_range(const struct type *type, varve_error *err)
{
    char text[TYPE_TEXT_SIZE];

    return error_set(err, VARVE_INVALID, "a value is out of range for %s", type_text(type, text));
}

static int64_t load_integer(const struct leaf_format *format, const uint8_t *values, size_t index)
{
    if (format->width == 8)
        return (int64_t)load_u64(values + index * 8);

    const uint32_t value = load_u32(values + index * 4);
    return format->is_unsigned ? (int64_t)value : (int32_t)value;
}

static varve_status convert_integers(const struct conversion *conversion, const uint8_t *values,
                                     size_t count, uint8_t *out, varve_error *err)
{
    const struct leaf_format format = *conversion->from;
    const int64_t multiplier = conversion->multiplier;
    const bool drops_nanos = conversion->divisor > 1;

    for (size_t i = 0; i < count; i++) {
        int64_t value = load_integer(&format, values, i);
        if (drops_nanos) {
            if (value % 1000)
                return too_precise(conversion, err);
            value /= 1000;
        }
        if ((format.is_unsigned && value < 0) || __builtin_mul_overflow(value, multiplier, &value))
            return out_of_range(conversion->to, err);
        store_u64(out + i * 8, (uint64_t)value);
    }
    return VARVE_OK;
}

static varve_status convert_to_doubles(const struct conversion *conversion, const uint8_t *values,
                                       size_t count, uint8_t *out, varve_error *err)
{
    for (size_t i = 0; i < count; i++) {
        const int64_t whole = load_integer(conversion->from, values, i);
        const double real = (double)whole;

        if ((int128)real != whole)
            return out_of_range(conversion->to, err);
        memcpy(out + i * sizeof real, &real, sizeof real);
    }
    return VARVE_OK;
}

/* Nanoseconds of the day, then the Julian day. */
static varve_status convert_int96(const struct conversion *conversion, const uint8_t *value,
                                  uint8_t *out, varve_error *err)
{
    const int64_t day_ns = (int64_t)load_u64(value);
    const int32_t day = (int32_t)load_u32(value + 8);
    const int128 julian_us = (int128)day * DAY_US + day_ns / 1000;
    int128 time = julian_us - (int128)JULIAN_DAY_OF_EPOCH * DAY_US;

    /* Spark adds the epoch in 64 bits, so its very last years wrap around to before the first. */
    if (time < INT64_MIN && julian_us >= INT64_MIN)
        time += (int128)1 << 64;

    if (conversion->divisor == 1)
        time = time * 1000 + day_ns % 1000;
    else if (day_ns % 1000)
        return too_precise(conversion, err);
    if (time < INT64_MIN || time > INT64_MAX)
        return out_of_range(conversion->to, err);
    store_u64(out, (uint64_t)time);
    return VARVE_OK;
}

static float load_half_float(const uint8_t *bytes)
{
    const int exponent = bytes[1] >> 2 & 0x1F;
    const int fraction = (bytes[1] & 3) << 8 | bytes[0];
    float magnitude = 0;

    if (exponent == 0x1F)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent)
        magnitude = ldexpf((float)(fraction + 1024), exponent - 25);
    else
        magnitude = ldexpf((float)fraction, -24);
    return bytes[1] & 0x80 ? -magnitude : magnitude;
}

static void convert_floats(const struct conversion *conversion, const uint8_t *values, size_t count,
                           uint8_t *out)
{
    const bool from_half = conversion->from->is_half_float;
    const bool to_double = conversion->to->kind == TYPE_DOUBLE;

    for (size_t i = 0; i < count; i++) {
        float narrow = 0;
        if (from_half)
            narrow = load_half_float(values + i * 2);
        else
            memcpy(&narrow, values + i * sizeof narrow, sizeof narrow);

        const double wide = narrow;
        if (to_double)
            memcpy(out + i * sizeof wide, &wide, sizeof wide);
        else
            memcpy(out + i * sizeof narrow, &narrow, sizeof narrow);
    }
}

static varve_status store_decimal(const struct conversion *conversion, int128 value, uint8_t *out,
                                  varve_error *err)
{
    if (value >= conversion->decimal_limit || value <= -conversion->decimal_limit)
        return out_of_range(&conversion->from->type, err);
    memcpy(out, &value, sizeof value);
    return VARVE_OK;
}

varve_status convert_decimal_bytes(const struct conversion *conversion, struct slice bytes,
                                   uint8_t *out, varve_error *err)
{
    if (!bytes.length)
        return error_corrupt(err, "a decimal has no bytes");

    int128 value = bytes.data[0] & 0x80 ? -1 : 0;
    for (size_t i = 0; i < bytes.length; i++) {
        const int128 shifted = (int128)((uint128)value << 8 | bytes.data[i]);
        if (shifted >> 8 != value)
            return out_of_range(&conversion->from->type, err);
        value = shifted;
    }
    return store_decimal(conversion, value, out, err);
}

static varve_status convert_decimals(const struct conversion *conversion, const uint8_t *values,
                                     size_t count, uint8_t *out, varve_error *err)
{
    const struct leaf_format *format = conversion->from;

    for (size_t i = 0; i < count; i++, out += sizeof(int128)) {
        if (format->physical == PARQUET_FIXED_LEN_BYTE_ARRAY)
            TRY(convert_decimal_bytes(
                conversion, slice_of(values + i * format->width, format->width), out, err));
        else
            TRY(store_decimal(conversion, load_integer(format, values, i), out, err));
    }
    return VARVE_OK;
}

varve_status convert_values(const struct conversion *conversion, const uint8_t *values,
                            size_t count, uint8_t *out, varve_error *err)
{
    switch (conversion->kind) {
    case CONVERT_NOTHING:
        memcpy(out, values, count * conversion->width);
        break;
    case CONVERT_INTEGER:
        return convert_integers(conversion, values, count, out, err);
    case CONVERT_INT96:
        for (size_t i = 0; i < count; i++)
            TRY(convert_int96(conversion, values + i * 12, out + i * 8, err));
        break;
    case CONVERT_FLOAT:
        convert_floats(conversion, values, count, out);
        break;
    case CONVERT_TO_DOUBLE:
        return convert_to_doubles(conversion, values, count, out, err);
    case CONVERT_DECIMAL:
        return convert_decimals(conversion, values, count, out, err);
    }
    return VARVE_OK;
}
