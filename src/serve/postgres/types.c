#include "serve/postgres/types.h"

#include <inttypes.h>

#include "base/cursor.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "base/utf8.h"
#include "serve/postgres/message.h"

#define MOST_DIMENSIONS 6
#define MOST_DECIMAL_DIGITS 38

/* In groups of four digits. A double has no more on either side of its point. */
#define MOST_NUMERIC_GROUPS 100

static const struct wire_type types[] = {
    {OID_TEXT, 1009, -1},
    {OID_BOOL, 1000, 1, "BOOLEAN"},
    {OID_BYTEA, 1001, -1, "BYTEA"},
    {OID_INT2, 1005, 2, "SMALLINT"},
    {OID_INT4, 1007, 4, "INTEGER"},
    {OID_INT8, 1016, 8, "BIGINT"},
    {OID_OID, 1028, 4, "BIGINT"},
    {OID_FLOAT4, 1021, 4, "REAL"},
    {OID_FLOAT8, 1022, 8, "DOUBLE"},
    {OID_NUMERIC, 1231, -1, "DECIMAL(38, 12)"},
    {OID_DATE, 1182, 4, "DATE"},
    {OID_TIME, 1183, 8, "TIME"},
    {OID_TIMESTAMP, 1115, 8, "TIMESTAMP"},
    {OID_TIMESTAMPTZ, 1185, 8, "TIMESTAMPTZ"},
    {OID_INTERVAL, 1187, 16, "INTERVAL"},
    {OID_UUID, 2951, 16, "UUID"},
    {OID_JSON, 199, -1, "JSON"},
    {OID_JSONB, 3807, -1, "JSON"},
    {18, 1002, -1},   /* "char" */
    {19, 1003, -1},   /* name */
    {1042, 1014, -1}, /* char */
    {1043, 1015, -1}, /* varchar */
};

const struct wire_type *wire_type_find(uint32_t oid)
{
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (types[i].oid == oid || types[i].array_oid == oid)
            return &types[i];
    }
    return NULL;
}

void wire_type_put_cast(uint32_t oid, struct buf *out)
{
    const struct wire_type *type = wire_type_find(oid);

    if (type)
        buf_put_format(out, "::%s%s", type->sql ? type->sql : "VARCHAR",
                       oid == type->oid ? "" : "[]");
}

void put_quoted(struct buf *out, struct slice text, char quote, char escape)
{
    if (buf_reserve(out, 2 * text.length + 2, NULL) != VARVE_OK) {
        out->failed = true;
        return;
    }

    uint8_t *at = out->data + out->length;
    *at++ = (uint8_t)quote;
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == (uint8_t)quote || text.data[i] == (uint8_t)escape)
            *at++ = (uint8_t)escape;
        *at++ = text.data[i];
    }
    *at++ = (uint8_t)quote;
    out->length = (size_t)(at - out->data);
}

void put_hex(struct buf *out, struct slice bytes)
{
    static const char digits[] = "0123456789abcdef";

    for (size_t i = 0; i < bytes.length; i++)
        buf_put(out, (char[]){digits[bytes.data[i] >> 4], digits[bytes.data[i] & 15]}, 2);
}

/* From binary to text. */

static void put_numeric(struct reader *in, struct buf *out)
{
    const int64_t count = reader_signed(in, 2);
    const int64_t weight = reader_signed(in, 2);
    const uint64_t sign = reader_unsigned(in, 2);
    const uint64_t scale = reader_unsigned(in, 2);

    if (sign > NUMERIC_NEGATIVE) {
        in->has_failed |= sign != 0xC000 && sign != 0xD000 && sign != 0xF000;
        buf_put_text(out, sign == 0xC000 ? "NaN" : sign == 0xD000 ? "Infinity" : "-Infinity");
        return;
    }
    in->has_failed |= count < 0 || weight > MOST_NUMERIC_GROUPS || scale > 4 * MOST_NUMERIC_GROUPS;
    buf_put_text(out, sign ? "-" : "");
    for (int64_t power = MAX(weight, 0); !in->has_failed && 4 * power + 4 > -(int64_t)scale;
         power--) {
        const bool is_given = power <= weight && weight - power < count;
        const uint64_t group = is_given ? reader_unsigned(in, 2) : 0;

        in->has_failed |= group > 9999;
        buf_put_format(out, "%s%0*" PRIu64, power == -1 ? "." : "", power == MAX(weight, 0) ? 1 : 4,
                       group);
    }
    if (!in->has_failed && !out->failed)
        out->length -= (4 - scale % 4) % 4;
}

static void put_moment(uint32_t oid, struct reader *in, struct buf *out)
{
    const bool is_date = oid == OID_DATE;
    const int64_t most = is_date ? INT32_MAX : INT64_MAX;
    const int64_t shift = POSTGRES_EPOCH_DAYS * (is_date ? 1 : US_PER_DAY);
    const int64_t value = reader_signed(in, is_date ? 4 : 8);
    char text[TIME_TEXT_SIZE];

    if (value == most || value == -most - 1) {
        buf_put_text(out, value < 0 ? "-infinity" : "infinity");
    } else if (value >= most - shift) {
        in->has_failed = true;
    } else {
        if (is_date)
            date_format((int32_t)(value + shift), text);
        else
            timestamp_format_us(value + shift,
                                TIMESTAMP_SPACE | (oid == OID_TIMESTAMPTZ ? TIMESTAMP_OFFSET : 0),
                                text);
        buf_put_text(out, text + (*text == '+'));
    }
}

static void put_float(bool is_narrow, struct reader *in, struct buf *out)
{
    const uint64_t bits = reader_unsigned(in, is_narrow ? 4 : 8);
    char text[NUMBER_TEXT_SIZE];
    double wide;
    float narrow;

    memcpy(&wide, &bits, sizeof wide);
    memcpy(&narrow, &bits, sizeof narrow);
    buf_put(out, text, is_narrow ? float_format(narrow, text) : double_format(wide, text));
}

static void put_scalar(const struct wire_type *type, struct reader *in, struct buf *out)
{
    char text[TIME_TEXT_SIZE];
    int64_t us;

    switch (type->oid) {
    case OID_BOOL:
        buf_put_text(out, reader_unsigned(in, 1) ? "true" : "false");
        break;
    case OID_INT2:
    case OID_INT4:
    case OID_INT8:
        buf_put(out, text, int64_format(reader_signed(in, (size_t)type->length), text));
        break;
    case OID_OID:
        buf_put(out, text, uint64_format(reader_unsigned(in, 4), text));
        break;
    case OID_FLOAT4:
    case OID_FLOAT8:
        put_float(type->oid == OID_FLOAT4, in, out);
        break;
    case OID_NUMERIC:
        put_numeric(in, out);
        break;
    case OID_DATE:
    case OID_TIMESTAMP:
    case OID_TIMESTAMPTZ:
        put_moment(type->oid, in, out);
        break;
    case OID_TIME:
        us = reader_signed(in, 8);
        in->has_failed |= us < 0 || us >= US_PER_DAY;
        buf_put(out, text, time_of_day_format(in->has_failed ? 0 : us, text));
        break;
    case OID_INTERVAL:
        buf_put_format(out, "%" PRId64 " microseconds", reader_signed(in, 8));
        buf_put_format(out, " %" PRId64 " days", reader_signed(in, 4));
        buf_put_format(out, " %" PRId64 " months", reader_signed(in, 4));
        break;
    case OID_UUID:
        for (const char *group = "42226"; *group; group++) {
            put_hex(out, reader_take(in, (size_t)(*group - '0')));
            buf_put_text(out, group[1] ? "-" : "");
        }
        break;
    case OID_BYTEA:
        buf_put_text(out, "\\x");
        put_hex(out, reader_take(in, in->rest.length));
        break;
    default:
        in->has_failed |= type->oid == OID_JSONB && reader_unsigned(in, 1) != 1;
        buf_put(out, in->rest.data, in->rest.length);
        reader_take(in, in->rest.length);
    }
}

static void put_items(const struct wire_type *type, const int64_t *sizes, size_t dimensions,
                      struct reader *in, struct buf *out)
{
    struct buf text = {0};

    buf_put_byte(out, '{');
    for (int64_t i = 0; dimensions && i < *sizes && !in->has_failed; i++) {
        buf_put_text(out, i ? "," : "");
        if (dimensions > 1) {
            put_items(type, sizes + 1, dimensions - 1, in, out);
            continue;
        }

        struct reader item = {reader_value(in)};
        if (!item.rest.data) {
            buf_put_text(out, "NULL");
            continue;
        }
        buf_clear(&text);
        put_scalar(type, &item, &text);
        put_quoted(out, buf_slice(&text), '"', '\\');
        in->has_failed |= item.has_failed || item.rest.length;
        out->failed |= text.failed;
    }
    buf_put_byte(out, '}');
    buf_reset(&text);
}

static void put_array(struct reader *in, struct buf *out)
{
    const uint64_t dimensions = reader_unsigned(in, 4);
    const uint32_t oid = (reader_take(in, 4), (uint32_t)reader_unsigned(in, 4));
    const struct wire_type *type = wire_type_find(oid);
    int64_t sizes[MOST_DIMENSIONS];

    in->has_failed |= dimensions > MOST_DIMENSIONS || !type || type->oid != oid;
    for (size_t i = 0; i < dimensions && !in->has_failed; i++) {
        sizes[i] = reader_signed(in, 4);
        reader_take(in, 4);

        /* Every item takes bytes, which bounds the work, unless an inner array is empty. */
        in->has_failed |= sizes[i] < (dimensions > 1);
    }
    if (!in->has_failed)
        put_items(type, sizes, dimensions, in, out);
}

varve_status value_put_text(uint32_t oid, struct slice binary, struct buf *out, varve_error *err)
{
    const struct wire_type *type = wire_type_find(oid);
    struct reader in = {binary};

    if (!type)
        return error_set(err, VARVE_UNSUPPORTED, "a value of type %u must be sent as text", oid);
    if (type->oid == oid)
        put_scalar(type, &in, out);
    else
        put_array(&in, out);
    if (in.has_failed || in.rest.length)
        return error_set(err, VARVE_INVALID, "these %zu bytes are no %s%s in binary", binary.length,
                         type->sql ? type->sql : "VARCHAR", type->oid == oid ? "" : "[]");
    return buf_check(out, err);
}

/* From text to a literal. */

/* A decimal with room for just these digits, or a double where there is none. */
static void put_numeric_cast(struct slice text, struct buf *out)
{
    struct cursor in = cursor_of(text);

    cursor_take_sign(&in);

    int64_t whole = (int64_t)cursor_take_digits(&in).length;
    int64_t fraction = cursor_take(&in, '.') ? (int64_t)cursor_take_digits(&in).length : 0;
    int32_t exponent = 0;
    const bool is_number = whole + fraction > 0 &&
                           (cursor_done(&in) || ((cursor_take(&in, 'e') || cursor_take(&in, 'E')) &&
                                                 int32_parse(cursor_rest(&in), &exponent)));

    whole = MAX(whole + exponent, 1);
    fraction = MAX(fraction - exponent, 0);
    if (is_number && whole + fraction <= MOST_DECIMAL_DIGITS)
        buf_put_format(out, "::DECIMAL(%" PRId64 ", %" PRId64 ")", whole + fraction, fraction);
    else
        buf_put_text(out, "::DOUBLE");
}

/* DuckDB would round what does not fit. */
static varve_status check_number(uint32_t oid, int32_t modifier, struct slice text,
                                 varve_error *err)
{
    const int precision = modifier > 4 ? (modifier - 4) >> 16 : MOST_DECIMAL_DIGITS;
    const int scale = modifier > 4 ? (modifier - 4) & UINT16_MAX : 12;
    int64_t integer;
    int128 unscaled;

    if (oid != OID_NUMERIC && !int64_parse(text, &integer))
        return error_set(err, VARVE_INVALID, "'%.*s' is not an integer", SLICE_ARGS(text));
    if (oid == OID_NUMERIC && !decimal_parse(text, precision, scale, &unscaled))
        return error_set(err, VARVE_INVALID, "'%.*s' does not convert exactly to decimal(%d, %d)",
                         SLICE_ARGS(text), precision, scale);
    return VARVE_OK;
}

static varve_status check_numbers(uint32_t oid, int32_t modifier, struct slice array,
                                  varve_error *err)
{
    for (size_t start = 0, end = 0; end <= array.length; end++) {
        if (end < array.length && !strchr("{}[],\"", array.data[end]))
            continue;

        const struct slice item = ascii_trim(slice_of(array.data + start, end - start));
        if (item.length && !ascii_is_word(item, "NULL"))
            TRY(check_number(oid, modifier, item, err));
        start = end + 1;
    }
    return VARVE_OK;
}

varve_status value_check(uint32_t oid, int32_t modifier, struct slice text, varve_error *err)
{
    const struct wire_type *type = wire_type_find(oid);
    const uint32_t item = type ? type->oid : OID_TEXT;

    if (memchr(text.data, 0, text.length) || !utf8_is_valid(text))
        return error_set(err, VARVE_INVALID, "text must be UTF-8 without zero bytes");

    /* DuckDB would put a zero before it. */
    if (oid == OID_BYTEA && slice_starts_with(text, slice_of_text("\\x")) && text.length % 2)
        return error_set(err, VARVE_INVALID, "'%.*s' has an odd number of digits",
                         SLICE_ARGS(text));
    if (item != OID_INT2 && item != OID_INT4 && item != OID_INT8 && item != OID_NUMERIC)
        return VARVE_OK;
    if (item != oid)
        return check_numbers(item, modifier, text, err);
    return oid == OID_NUMERIC && modifier < 0 ? VARVE_OK
                                              : check_number(oid, modifier, ascii_trim(text), err);
}

/* Takes one item, and gives it without its quotes. The data of a null is NULL. */
static bool take_item(struct cursor *in, struct slice *item)
{
    const bool is_quoted = cursor_take(in, '"');
    const uint8_t *start = in->at;

    for (; !cursor_done(in) && (is_quoted ? *in->at != '"' : !strchr("{},\"\\", *in->at)); in->at++)
        in->at += *in->at == '\\' && cursor_rest(in).length > 1;
    *item = slice_of(start, (size_t)(in->at - start));
    if (is_quoted)
        return cursor_take(in, '"');
    *item = ascii_trim(*item);
    if (ascii_is_word(*item, "NULL"))
        item->data = NULL;
    return item->length > 0;
}

varve_status value_check_array(uint32_t item_oid, int32_t modifier, struct slice text,
                               varve_error *err)
{
    struct cursor in = cursor_of(text);
    bool is_sound = cursor_take(&in, '{');

    if (is_sound && !cursor_take(&in, '}')) {
        do {
            struct slice item;

            is_sound = take_item(&in, &item);
            if (is_sound && item.data)
                TRY(value_check(item_oid, modifier, item, err));
        } while (is_sound && cursor_take(&in, ','));
        is_sound = is_sound && cursor_take(&in, '}');
    }
    if (is_sound && cursor_done(&in))
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "'%.*s' is not an array such as {1,2} or {a,\"b c\"}",
                     SLICE_ARGS(text));
}

struct slice value_without_offset(struct slice text)
{
    size_t end = text.length;

    while (end && (ascii_is_digit(text.data[end - 1]) || text.data[end - 1] == ':'))
        end--;
    if (end < sizeof "0:00" || end == text.length || !ascii_is_digit(text.data[0]) ||
        (text.data[end - 1] != '+' && text.data[end - 1] != '-'))
        return text;

    /* The last dash of a bare date is no sign, and nor is one between a date and its time. */
    const struct slice before = slice_of(text.data, end - 1);
    const bool is_offset =
        before.data[before.length - 1] == ' ' || memchr(before.data, ':', before.length);
    return is_offset ? ascii_trim(before) : text;
}

static bool has_nanoseconds(struct slice text)
{
    const uint8_t *point = memchr(text.data, '.', text.length);
    struct cursor in = cursor_of(text);

    in.at = point ? point + 1 : text.data + text.length;
    return cursor_take_digits(&in).length > 6;
}

varve_status value_put_literal(uint32_t oid, struct slice text, struct buf *out, varve_error *err)
{
    const struct wire_type *type = wire_type_find(oid);
    double number;

    /* PostgreSQL ignores it, and DuckDB would shift the time by it. */
    if (text.data && (oid == OID_TIMESTAMP || oid == OID_DATE || oid == OID_TIME))
        text = value_without_offset(text);
    if (text.data) {
        TRY(value_check(oid, -1, text, err));
        put_quoted(out, text, '\'', '\'');
    } else {
        buf_put_text(out, "NULL");
    }

    /* A cast would cut them, though its place may have room. */
    if (text.data && (oid == OID_TIMESTAMP || oid == OID_TIMESTAMPTZ) && has_nanoseconds(text))
        return VARVE_OK;

    /* Plain text takes the type of its place, unless it could be rounded there. */
    if (text.data && oid == OID_NUMERIC)
        put_numeric_cast(ascii_trim(text), out);
    else if (type && (type->sql || type->oid != oid || (text.data && double_parse(text, &number))))
        wire_type_put_cast(oid, out);
    return VARVE_OK;
}
