#include "parquet/read/schema_element.h"

#include "base/limits.h"

enum {
    MAX_DECIMAL_DIGITS = 38
};

static void read_logical_parameters(struct thrift_reader *reader, enum thrift_type type,
                                    struct schema_element *out)
{
    const bool is_time = out->logical == LOGICAL_TIME || out->logical == LOGICAL_TIMESTAMP;
    struct thrift_field field = thrift_struct(reader, type);

    while (thrift_next(reader, &field)) {
        if (out->logical == LOGICAL_DECIMAL && field.id == 1)
            out->scale = thrift_i32(reader, field.type);
        else if (out->logical == LOGICAL_DECIMAL && field.id == 2)
            out->precision = thrift_i32(reader, field.type);
        else if (is_time && field.id == 1)
            out->is_utc = thrift_bool(reader, field.type);
        else if (is_time && field.id == 2)
            out->unit = thrift_union_tag(reader, field.type);
        else if (out->logical == LOGICAL_INTEGER && field.id == 1)
            out->integer_bits = thrift_i32(reader, field.type);
        else if (out->logical == LOGICAL_INTEGER && field.id == 2)
            out->is_signed = thrift_bool(reader, field.type);
        else
            thrift_skip(reader, field.type);
    }
    if (is_time || out->logical == LOGICAL_DECIMAL || out->logical == LOGICAL_INTEGER)
        thrift_require(reader, &field, THRIFT_FIELD_BIT(1) | THRIFT_FIELD_BIT(2));
}

static void read_logical_type(struct thrift_reader *reader, enum thrift_type type,
                              struct schema_element *out)
{
    for (struct thrift_field field = thrift_struct(reader, type); thrift_next(reader, &field);) {
        out->logical = field.id;
        read_logical_parameters(reader, field.type, out);
    }
}

static void apply_converted_type(int32_t converted, struct schema_element *out)
{
    static const enum parquet_logical same_meaning[] = {
        [CONVERTED_UTF8] = LOGICAL_STRING,       [CONVERTED_MAP] = LOGICAL_MAP,
        [CONVERTED_MAP_KEY_VALUE] = LOGICAL_MAP, [CONVERTED_LIST] = LOGICAL_LIST,
        [CONVERTED_ENUM] = LOGICAL_ENUM,         [CONVERTED_DECIMAL] = LOGICAL_DECIMAL,
        [CONVERTED_DATE] = LOGICAL_DATE,         [CONVERTED_JSON] = LOGICAL_JSON,
        [CONVERTED_BSON] = LOGICAL_BSON,
    };

    if (converted >= CONVERTED_TIME_MILLIS && converted <= CONVERTED_TIMESTAMP_MICROS) {
        const bool in_millis =
            converted == CONVERTED_TIME_MILLIS || converted == CONVERTED_TIMESTAMP_MILLIS;
        out->logical = converted <= CONVERTED_TIME_MICROS ? LOGICAL_TIME : LOGICAL_TIMESTAMP;
        out->unit = in_millis ? PARQUET_MILLIS : PARQUET_MICROS;
        out->is_utc = true;
    } else if (converted >= CONVERTED_UINT_8 && converted <= CONVERTED_INT_64) {
        out->logical = LOGICAL_INTEGER;
        out->integer_bits = 8 << (converted - CONVERTED_UINT_8) % 4;
        out->is_signed = converted >= CONVERTED_INT_8;
    } else if (converted >= 0 && converted < CONVERTED_INTERVAL) {
        out->logical = same_meaning[converted];
    }
    out->is_interval = converted == CONVERTED_INTERVAL;
}

void schema_element_read(struct thrift_reader *reader, enum thrift_type type,
                         struct schema_element *out)
{
    struct thrift_field field = thrift_struct(reader, type);
    int32_t converted = CONVERTED_NONE;

    *out = (struct schema_element){.id = FIELD_ID_NONE, .physical = -1};
    while (thrift_next(reader, &field)) {
        int32_t *const numbers[] = {
            [1] = &out->physical,    [2] = &out->length, [3] = &out->repetition,
            [5] = &out->child_count, [6] = &converted,   [7] = &out->scale,
            [8] = &out->precision,   [9] = &out->id,
        };
        if (field.id == 4)
            out->name = thrift_binary(reader, field.type);
        else if (field.id == 10)
            read_logical_type(reader, field.type, out);
        else if (field.id >= 1 && field.id <= 9)
            *numbers[field.id] = thrift_i32(reader, field.type);
        else
            thrift_skip(reader, field.type);
    }
    thrift_require(reader, &field, THRIFT_FIELD_BIT(4));
    if (out->id < 0)
        out->id = FIELD_ID_NONE;
    if (out->logical == LOGICAL_NONE)
        apply_converted_type(converted, out);
}

static struct leaf_format plain_format(const struct schema_element *element)
{
    static const struct {
        enum type_kind kind;
        size_t width;
    } plain[] = {
        [PARQUET_BOOLEAN] = {TYPE_BOOLEAN, 1},   [PARQUET_INT32] = {TYPE_INT, 4},
        [PARQUET_INT64] = {TYPE_LONG, 8},        [PARQUET_INT96] = {TYPE_TIMESTAMP, 12},
        [PARQUET_FLOAT] = {TYPE_FLOAT, 4},       [PARQUET_DOUBLE] = {TYPE_DOUBLE, 8},
        [PARQUET_BYTE_ARRAY] = {TYPE_BINARY, 0}, [PARQUET_FIXED_LEN_BYTE_ARRAY] = {TYPE_FIXED, 0},
    };
    struct leaf_format format = {
        .physical = element->physical,
        .width = plain[element->physical].width,
        .type.kind = plain[element->physical].kind,
        .unit = PARQUET_NANOS,
    };

    if (format.physical == PARQUET_FIXED_LEN_BYTE_ARRAY) {
        format.width = (size_t)element->length;
        format.type.length = element->length;
    }
    return format;
}

/* These return whether the annotation may stand on the physical type. */

static bool annotate(struct leaf_format *format, enum type_kind kind, enum parquet_type physical)
{
    format->type = (struct type){.kind = kind};
    return format->physical == physical;
}

static bool annotate_time(const struct schema_element *element, struct leaf_format *format)
{
    if (element->unit < PARQUET_MILLIS || element->unit > PARQUET_NANOS)
        return false;
    format->unit = element->unit;
    if (element->logical == LOGICAL_TIME)
        return annotate(format, TYPE_TIME,
                        format->unit == PARQUET_MILLIS ? PARQUET_INT32 : PARQUET_INT64);
    if (format->unit == PARQUET_NANOS)
        return annotate(format, element->is_utc ? TYPE_TIMESTAMPTZ_NS : TYPE_TIMESTAMP_NS,
                        PARQUET_INT64);
    return annotate(format, element->is_utc ? TYPE_TIMESTAMPTZ : TYPE_TIMESTAMP, PARQUET_INT64);
}

static bool annotate_decimal(const struct schema_element *element, struct leaf_format *format)
{
    format->type = (struct type){
        .kind = TYPE_DECIMAL, .precision = element->precision, .scale = element->scale};
    if (element->precision < 1 || element->scale < 0 || element->scale > element->precision)
        return false;
    return format->physical == PARQUET_INT32 || format->physical == PARQUET_INT64 ||
           format->physical >= PARQUET_BYTE_ARRAY;
}

static bool annotate_integer(const struct schema_element *element, struct leaf_format *format)
{
    format->is_unsigned = !element->is_signed;
    if (element->integer_bits == 64)
        return annotate(format, TYPE_LONG, PARQUET_INT64);

    const bool needs_long = element->integer_bits == 32 && format->is_unsigned;
    return annotate(format, needs_long ? TYPE_LONG : TYPE_INT, PARQUET_INT32);
}

static bool apply_annotation(const struct schema_element *element, struct leaf_format *format)
{
    switch (element->logical) {
    case LOGICAL_NONE:
        return true;
    case LOGICAL_STRING:
    case LOGICAL_ENUM:
    case LOGICAL_JSON:
        return annotate(format, TYPE_STRING, PARQUET_BYTE_ARRAY);
    case LOGICAL_BSON:
        return annotate(format, TYPE_BINARY, PARQUET_BYTE_ARRAY);
    case LOGICAL_DECIMAL:
        return annotate_decimal(element, format);
    case LOGICAL_DATE:
        return annotate(format, TYPE_DATE, PARQUET_INT32);
    case LOGICAL_TIME:
    case LOGICAL_TIMESTAMP:
        return annotate_time(element, format);
    case LOGICAL_INTEGER:
        return annotate_integer(element, format);
    case LOGICAL_UUID:
        return annotate(format, TYPE_UUID, PARQUET_FIXED_LEN_BYTE_ARRAY) && format->width == 16;
    case LOGICAL_FLOAT16:
        format->is_half_float = true;
        return annotate(format, TYPE_FLOAT, PARQUET_FIXED_LEN_BYTE_ARRAY) && format->width == 2;
    case LOGICAL_MAP:
    case LOGICAL_LIST:
    case LOGICAL_VARIANT:
        return false;
    default:
        format->has_unknown_annotation = true;
        return true;
    }
}

const char *schema_element_format(const struct schema_element *element, struct leaf_format *out)
{
    *out = plain_format(element);
    if (out->physical == PARQUET_FIXED_LEN_BYTE_ARRAY &&
        (element->length < 1 || out->width > LIMIT_VALUE_BYTES))
        return "a fixed length of 0 or of more than 64 MiB";
    if (element->is_interval)
        return "the Parquet type INTERVAL";
    if (element->logical == LOGICAL_UNKNOWN) {
        out->type = (struct type){.kind = TYPE_STRING};
        return NULL;
    }
    if (element->logical == LOGICAL_GEOMETRY)
        return "the Parquet type GEOMETRY";
    if (element->logical == LOGICAL_GEOGRAPHY)
        return "the Parquet type GEOGRAPHY";
    if (element->logical == LOGICAL_DECIMAL && element->precision > MAX_DECIMAL_DIGITS)
        return "a DECIMAL type of more than 38 digits";
    if (!apply_annotation(element, out))
        return "an annotation that does not fit its physical type";
    return NULL;
}
