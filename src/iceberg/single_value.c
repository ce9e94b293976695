#include "iceberg/single_value.h"

#include <math.h>

static struct slice encode_decimal(int128 value, uint8_t scratch[SINGLE_VALUE_SCRATCH])
{
    size_t length = 1;

    while (length < SINGLE_VALUE_SCRATCH && value >> (8 * length - 1) != (value < 0 ? -1 : 0))
        length++;
    for (size_t i = 0; i < length; i++)
        scratch[i] = (uint8_t)(value >> (8 * (length - 1 - i)));
    return slice_of(scratch, length);
}

struct slice single_value_encode(const struct type *type, const struct value *value,
                                 uint8_t scratch[SINGLE_VALUE_SCRATCH])
{
    if (value_has_bytes(type))
        return value->bytes;
    if (type->kind == TYPE_DECIMAL)
        return encode_decimal(value->decimal, scratch);
    if (type->kind == TYPE_FLOAT)
        memcpy(scratch, &(float){(float)value->real}, sizeof(float));
    else if (type->kind == TYPE_DOUBLE)
        memcpy(scratch, &value->real, sizeof(double));
    else
        store_u64(scratch, (uint64_t)value->integer);
    return slice_of(scratch, type_width(type));
}

varve_status single_value_bound(struct arena *arena, const struct type *type,
                                const struct value *value, bool is_upper, struct slice *out,
                                varve_error *err)
{
    uint8_t scratch[SINGLE_VALUE_SCRATCH];
    struct value bound = *value;

    *out = (struct slice){0};
    if (bound.is_null || (type_is_floating(type) && isnan(bound.real)))
        return VARVE_OK;

    /* We take the two zeros for one; Iceberg puts -0.0 first. */
    if (type_is_floating(type) && bound.real == 0)
        bound.real = is_upper ? 0.0 : -0.0;

    const struct slice bytes = single_value_encode(type, &bound, scratch);
    *out = slice_of(arena_copy(arena, bytes.data, bytes.length), bytes.length);
    return out->data ? VARVE_OK : error_no_memory(err);
}

static struct value decode_decimal(struct slice bytes)
{
    if (!bytes.length || bytes.length > sizeof(int128))
        return VALUE_NULL;

    uint128 bits = bytes.data[0] & 0x80 ? ~(uint128)0 : 0;
    for (size_t i = 0; i < bytes.length; i++)
        bits = bits << 8 | bytes.data[i];
    return (struct value){.decimal = (int128)bits};
}

static struct value decode_real(struct slice bytes)
{
    double wide = NAN;
    float narrow;

    if (bytes.length == sizeof narrow) {
        memcpy(&narrow, bytes.data, sizeof narrow);
        wide = narrow;
    } else if (bytes.length == sizeof wide) {
        memcpy(&wide, bytes.data, sizeof wide);
    }
    return isnan(wide) ? VALUE_NULL : (struct value){.real = wide};
}

struct value single_value_decode(const struct type *type, struct slice bytes)
{
    const bool may_be_narrow =
        type->kind == TYPE_INT || type->kind == TYPE_LONG || type->kind == TYPE_DATE;

    if (!bytes.data || type_is_nested(type))
        return VALUE_NULL;
    if (value_has_bytes(type)) {
        if (!type_is_bytes(type) && bytes.length != type_width(type))
            return VALUE_NULL;
        return (struct value){.bytes = bytes};
    }
    if (type->kind == TYPE_DECIMAL)
        return decode_decimal(bytes);
    if (type_is_floating(type))
        return decode_real(bytes);
    if (type->kind == TYPE_BOOLEAN)
        return bytes.length == 1 ? (struct value){.integer = bytes.data[0] != 0} : VALUE_NULL;
    if (bytes.length == sizeof(int32_t) && may_be_narrow)
        return (struct value){.integer = (int32_t)load_u32(bytes.data)};
    if (bytes.length == sizeof(int64_t))
        return (struct value){.integer = (int64_t)load_u64(bytes.data)};
    return VALUE_NULL;
}
