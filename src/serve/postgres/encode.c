#include "serve/postgres/encode.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/ascii.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "varve_sql_postgres.h"

#define PIECE_BYTES (64 * KIB)
#define MOST_COLUMNS INT16_MAX

/* For any number or time. */
#define ROOM 96

/* Types. */

static uint32_t scalar_oid(const struct column *column)
{
    const size_t width = column->width << (column->kind == KIND_UNSIGNED);

    switch (column->kind) {
    case KIND_BOOLEAN:
        return OID_BOOL;
    case KIND_SIGNED:
    case KIND_UNSIGNED:
        return width <= 2 ? OID_INT2 : width == 4 ? OID_INT4 : width == 8 ? OID_INT8 : OID_NUMERIC;
    case KIND_FLOAT:
        return width == sizeof(float) ? OID_FLOAT4 : OID_FLOAT8;
    case KIND_DECIMAL:
        return OID_NUMERIC;
    case KIND_DATE:
        return OID_DATE;
    case KIND_TIME:
        return OID_TIME;
    case KIND_TIMESTAMP:
        return column->zone ? OID_TIMESTAMPTZ : OID_TIMESTAMP;
    case KIND_INTERVAL:
        return OID_INTERVAL;
    case KIND_BINARY:
        return OID_BYTEA;
    case KIND_UUID:
        return OID_UUID;
    case KIND_NULL:
    case KIND_STRING:
    case KIND_UNION:
        return OID_TEXT;
    default:
        return OID_JSON;
    }
}

static int32_t modifier_of(const struct column *column, const struct ArrowSchema *schema)
{
    const long precision = column->kind == KIND_DECIMAL ? strtol(schema->format + 2, NULL, 10) : 0;

    return precision ? (int32_t)(precision << 16 | column->scale) + 4 : -1;
}

static struct wire_field field_of(const struct column *column, const struct ArrowSchema *schema)
{
    const struct slice mark = arrow_metadata_find(schema, VARVE_POSTGRES_TYPE_KEY);
    const uint32_t item_oid = column->kind == KIND_LIST ? scalar_oid(column->children) : OID_JSON;

    if (mark.data)
        return (struct wire_field){column->name, ascii_is_word(mark, "uuid") ? OID_UUID : OID_JSON,
                                   0, -1};
    if (item_oid != OID_JSON)
        return (struct wire_field){
            column->name, wire_type_find(item_oid)->array_oid, item_oid,
            modifier_of(column->children,
                        (schema->dictionary ? schema->dictionary : schema)->children[0])};
    return (struct wire_field){column->name, scalar_oid(column), 0, modifier_of(column, schema)};
}

varve_status encoder_init(struct encoder *encoder, const struct ArrowSchema *schema,
                          varve_error *err)
{
    const size_t count = (size_t)schema->n_children;

    if (count > MOST_COLUMNS)
        return error_set(err, VARVE_LIMIT, "a result may have %d columns", MOST_COLUMNS);
    TRY(column_init(&encoder->row, schema, &encoder->arena, err));
    TRY(ARENA_NEW(&encoder->arena, encoder->fields, count, err));
    for (size_t i = 0; i < count; i++)
        encoder->fields[i] = field_of(&encoder->row.children[i], schema->children[i]);
    encoder->count = count;
    return VARVE_OK;
}

void encoder_reset(struct encoder *encoder)
{
    buf_reset(&encoder->scratch);
    arena_reset(&encoder->arena);
    *encoder = (struct encoder){0};
}

bool encoder_promise(struct encoder *encoder, size_t column, uint32_t oid)
{
    if (oid == OID_TEXT || encoder->row.children[column].kind == KIND_NULL)
        encoder->fields[column].oid = oid;
    return encoder->fields[column].oid == oid;
}

void encoder_put_description(const struct encoder *encoder, struct formats formats, struct buf *out)
{
    const size_t place = message_begin(out, encoder->count ? 'T' : 'n');

    if (encoder->count)
        put_integer(out, encoder->count, 2);
    for (size_t i = 0; i < encoder->count; i++) {
        const struct wire_field *field = &encoder->fields[i];
        const struct wire_type *type = wire_type_find(field->oid);

        put_string(out, field->name);
        put_integer(out, 0, 6); /* Its table and its place there. */
        put_integer(out, field->oid, 4);
        put_integer(out, (uint16_t)(type->oid == field->oid ? type->length : -1), 2);
        put_integer(out, (uint32_t)field->modifier, 4);
        put_integer(out, formats_is_binary(formats, i), 2);
    }
    message_end(out, place);
}

/* Values. */

static const void *slot_of(struct cell cell)
{
    return (const char *)cell.array->buffers[1] + (size_t)cell.position * cell.column->width;
}

static int64_t integer_of(struct cell cell)
{
    const void *slot = slot_of(cell);
    const bool is_unsigned = cell.column->kind == KIND_UNSIGNED;

    switch (cell.column->width) {
    case 0:
        return bit_get(cell.array->buffers[1], (size_t)cell.position);
    case 1:
        return is_unsigned ? *(const uint8_t *)slot : *(const int8_t *)slot;
    case 2:
        return is_unsigned ? *(const uint16_t *)slot : *(const int16_t *)slot;
    case 4:
        return is_unsigned ? (int64_t)load_u32(slot) : (int32_t)load_u32(slot);
    default:
        return (int64_t)load_u64(slot);
    }
}

/* DuckDB keeps its infinite dates and times as the type's extremes. */
static bool is_infinite(struct cell cell, int64_t value)
{
    const int64_t most = cell.column->kind == KIND_DATE ? INT32_MAX : INT64_MAX;

    return value >= most || value <= -most;
}

static int64_t to_us(struct cell cell, int64_t value)
{
    const int64_t per_second = cell.column->per_second;

    if (per_second == US_PER_SECOND)
        return value;
    return per_second > US_PER_SECOND
               ? floor_div(value, per_second / US_PER_SECOND)
               : (int64_t)((uint64_t)value * (uint64_t)(US_PER_SECOND / per_second));
}

struct interval {
    int32_t months;
    int32_t days;
    int64_t nanos;
};

static struct interval interval_of(struct cell cell)
{
    struct interval interval;

    memcpy(&interval, slot_of(cell), sizeof interval);
    return interval;
}

/* Text. Each of these writes at most ROOM bytes, and gives their count. */

static size_t write_word(char *text, const char *word)
{
    return (size_t)(stpcpy(text, word) - text);
}

/* Ours has the same digits, but ends a whole number in .0, and turns to an exponent later. */
static size_t write_float(struct cell cell, char *text)
{
    const bool is_narrow = cell.column->width == sizeof(float);
    const double value = is_narrow ? *(const float *)slot_of(cell) : *(const double *)slot_of(cell);

    if (!isfinite(value))
        return write_word(text, isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity");

    size_t length = is_narrow ? float_format((float)value, text) : double_format(value, text);
    if (fabs(value) < (is_narrow ? 1e6 : 1e15) || strchr(text, 'e'))
        return length - (text[length - 2] == '.' && text[length - 1] == '0' ? 2 : 0);

    char *digits = text + (value < 0);
    const size_t exponent = strcspn(digits, ".") - 1;
    memmove(digits + 2, digits + 1, exponent);
    digits[1] = '.';
    while (text[length - 1] == '0')
        length--;
    length -= text[length - 1] == '.';
    return length + (size_t)snprintf(text + length, ROOM - length, "e+%02zu", exponent);
}

static size_t write_offset(int64_t seconds, char *text)
{
    const int64_t size = llabs(seconds);
    const int64_t parts[] = {size / 3600, size / 60 % 60, size % 60};
    const size_t count = parts[2] ? 3 : parts[1] ? 2 : 1;

    for (size_t i = 0; i < count; i++) {
        text[3 * i] = i ? ':' : seconds < 0 ? '-' : '+';
        text[3 * i + 1] = (char)('0' + parts[i] / 10);
        text[3 * i + 2] = (char)('0' + parts[i] % 10);
    }
    return 3 * count;
}

/* Ours gives a sign to a year past 9999, and has a year 0. */
static size_t mend_year(char *text, size_t length)
{
    if (ascii_is_digit((uint8_t)*text) && memcmp(text, "0000", 4) != 0)
        return length;

    char copy[ROOM];
    char *rest;
    memcpy(copy, text, length);
    copy[length] = '\0';

    const long year = strtol(copy, &rest, 10);
    return (size_t)snprintf(text, ROOM, "%04ld%s%s", year > 0 ? year : 1 - year, rest,
                            year > 0 ? "" : " BC");
}

static size_t write_moment(struct cell cell, char *text)
{
    const int64_t value = integer_of(cell);

    if (is_infinite(cell, value))
        return write_word(text, value < 0 ? "-infinity" : "infinity");
    if (cell.column->kind == KIND_DATE)
        return mend_year(text, date_format((int32_t)value, text));

    const struct zone *zone = cell.column->zone;
    const int64_t us = to_us(cell, value);
    int64_t offset = zone ? zone_offset(zone, floor_div(us, US_PER_SECOND)) : 0;
    int64_t local_us;
    if (__builtin_add_overflow(us, offset * US_PER_SECOND, &local_us)) {
        local_us = us;
        offset = 0;
    }

    const size_t length = timestamp_format_us(local_us, TIMESTAMP_SPACE, text);
    return mend_year(text, length + (zone ? write_offset(offset, text + length) : 0));
}

/* HH:MM:SS, with any number of hours. */
static size_t write_clock(int64_t us, const char *before, char *text)
{
    char clock[TIME_TEXT_SIZE];

    time_of_day_format(us % US_PER_HOUR, clock);
    return (size_t)snprintf(text, TIME_TEXT_SIZE, "%s%02" PRId64 "%s", before, us / US_PER_HOUR,
                            clock + 2);
}

/* A part that is positive says so after one that is negative. */
static size_t write_interval(struct interval interval, char *text)
{
    static const char *const units[] = {"year", "mon", "day"};
    const int counts[] = {interval.months / 12, interval.months % 12, interval.days};
    const int64_t us = interval.nanos / NS_PER_US;
    const char *plus = "";
    size_t length = 0;

    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (!counts[i])
            continue;
        length +=
            (size_t)snprintf(text + length, ROOM - length, "%s%d %s%s ", counts[i] > 0 ? plus : "",
                             counts[i], units[i], counts[i] == 1 ? "" : "s");
        plus = counts[i] < 0 ? "+" : "";
    }
    return us || !length ? length + write_clock(llabs(us), us < 0 ? "-" : plus, text + length)
                         : length - 1;
}

static void put_text(struct cell cell, struct buf *out)
{
    if (buf_reserve(out, ROOM, NULL) != VARVE_OK) {
        out->failed = true;
        return;
    }

    char *text = (char *)out->data + out->length;
    switch (cell.column->kind) {
    case KIND_BOOLEAN:
        out->length += write_word(text, integer_of(cell) ? "t" : "f");
        break;
    case KIND_SIGNED:
        out->length += int64_format(integer_of(cell), text);
        break;
    case KIND_FLOAT:
        out->length += write_float(cell, text);
        break;
    case KIND_DATE:
    case KIND_TIMESTAMP:
        out->length += write_moment(cell, text);
        break;
    case KIND_TIME:
        out->length += write_clock(to_us(cell, integer_of(cell)), "", text);
        break;
    case KIND_INTERVAL:
        out->length += write_interval(interval_of(cell), text);
        break;
    default:
        cell_add_text(out, cell);
    }
}

static bool needs_quotes(struct slice item)
{
    for (size_t i = 0; i < item.length; i++) {
        if (ascii_is_space(item.data[i]) || strchr("{},\"\\", item.data[i]))
            return true;
    }
    return !item.length || ascii_is_word(item, "NULL");
}

static void put_text_array(struct cell list, struct buf *out)
{
    struct buf text = {0};

    buf_put_byte(out, '{');
    for (int64_t i = 0, count = cell_item_count(list); i < count; i++) {
        const struct cell item = cell_item(list, i);

        buf_put_text(out, i ? "," : "");
        buf_clear(&text);
        if (item.array)
            put_text(item, &text);
        if (item.array && needs_quotes(buf_slice(&text)))
            put_quoted(out, buf_slice(&text), '"', '\\');
        else
            buf_put_text(out, item.array ? buf_text(&text) : "NULL");
        out->failed |= text.failed;
    }
    buf_put_byte(out, '}');
    buf_reset(&text);
}

/* Binary. */

/* Turns the decimal digits at the end of the buffer, from `start`, into groups of four. */
static void turn_to_numeric(struct buf *out, size_t start)
{
    const char *text = buf_text(out) + (out->failed ? 0 : start);
    const bool is_negative = *text == '-';
    const char *digits = text + is_negative;
    const size_t whole = strcspn(digits, ".");
    const size_t scale = digits[whole] ? strlen(digits + whole + 1) : 0;
    uint16_t groups[NUMBER_TEXT_SIZE / 4 + 2] = {0};
    size_t first = 0;
    size_t place = (4 - whole % 4) % 4;

    if (out->failed)
        return;
    for (; *digits; digits++) {
        if (*digits != '.') {
            groups[place / 4] += (uint16_t)((*digits - '0') * (int[]){1000, 100, 10, 1}[place % 4]);
            place++;
        }
    }

    size_t end = (place + 3) / 4;
    while (end && !groups[end - 1])
        end--;
    while (first < end && !groups[first])
        first++;
    out->length = start;
    put_integer(out, end - first, 2);
    put_integer(out, end ? (uint16_t)((whole + 3) / 4 - 1 - first) : 0, 2);
    put_integer(out, is_negative ? NUMERIC_NEGATIVE : 0, 2);
    put_integer(out, scale, 2);
    while (first < end)
        put_integer(out, groups[first++], 2);
}

static void put_binary_moment(struct cell cell, struct buf *out)
{
    const int64_t value = integer_of(cell);
    const size_t width = cell.column->kind == KIND_DATE ? 4 : 8;
    const uint64_t top_bit = UINT64_C(1) << (8 * width - 1);

    if (is_infinite(cell, value))
        put_integer(out, value < 0 ? top_bit : top_bit - 1, width);
    else if (width == 4)
        put_integer(out, (uint64_t)(value - POSTGRES_EPOCH_DAYS), width);
    else
        put_integer(out, (uint64_t)to_us(cell, value) - POSTGRES_EPOCH_DAYS * US_PER_DAY, width);
}

/* From its bytes, or from its text. */
static void put_binary_uuid(struct slice given, struct buf *out)
{
    if (given.length == 16) {
        buf_put(out, given.data, given.length);
        return;
    }
    for (size_t i = 0; i + 1 < given.length; i += 2) {
        i += given.data[i] == '-';
        buf_put_byte(out, (uint8_t)(ascii_hex_value(given.data[i]) * 16 +
                                    ascii_hex_value(given.data[i + 1])));
    }
}

static void put_binary(uint32_t oid, struct cell cell, struct buf *out)
{
    const size_t start = out->length;

    switch (oid) {
    case OID_BOOL:
        put_integer(out, integer_of(cell) != 0, 1);
        break;
    case OID_INT2:
        put_integer(out, (uint64_t)integer_of(cell), 2);
        break;
    case OID_INT4:
    case OID_FLOAT4:
        put_integer(out, (uint64_t)integer_of(cell), 4);
        break;
    case OID_INT8:
    case OID_FLOAT8:
        put_integer(out, (uint64_t)integer_of(cell), 8);
        break;
    case OID_NUMERIC:
        cell_add_text(out, cell);
        turn_to_numeric(out, start);
        break;
    case OID_DATE:
    case OID_TIMESTAMP:
    case OID_TIMESTAMPTZ:
        put_binary_moment(cell, out);
        break;
    case OID_TIME:
        put_integer(out, (uint64_t)to_us(cell, integer_of(cell)), 8);
        break;
    case OID_INTERVAL:
        put_integer(out, (uint64_t)(interval_of(cell).nanos / NS_PER_US), 8);
        put_integer(out, (uint32_t)interval_of(cell).days, 4);
        put_integer(out, (uint32_t)interval_of(cell).months, 4);
        break;
    case OID_UUID:
        put_binary_uuid(cell_bytes(cell), out);
        break;
    case OID_BYTEA:
        buf_put(out, cell_bytes(cell).data, cell_bytes(cell).length);
        break;
    default:
        put_text(cell, out);
    }
}

static void put_binary_array(uint32_t item_oid, struct cell list, struct buf *out)
{
    const int64_t count = cell_item_count(list);
    bool has_null = false;

    for (int64_t i = 0; i < count; i++)
        has_null |= !cell_item(list, i).array;
    put_integer(out, count > 0, 4);
    put_integer(out, has_null, 4);
    put_integer(out, item_oid, 4);
    if (count) {
        put_integer(out, (uint64_t)count, 4);
        put_integer(out, 1, 4); /* The first index. */
    }
    for (int64_t i = 0; i < count; i++) {
        const struct cell item = cell_item(list, i);

        if (!item.array) {
            put_integer(out, UINT32_MAX, 4);
            continue;
        }

        const size_t place = length_begin(out);
        put_binary(item_oid, item, out);
        value_end(out, place);
    }
}

/* Rows. */

static void put_value(const struct wire_field *field, struct cell cell, bool is_binary,
                      struct buf *out)
{
    is_binary &= field->oid != OID_TEXT;
    if (field->item_oid && is_binary)
        put_binary_array(field->item_oid, cell, out);
    else if (field->item_oid)
        put_text_array(cell, out);
    else if (is_binary)
        put_binary(field->oid, cell, out);
    else
        put_text(cell, out);
}

/* Wide tables have many small counts, which the general way would spend most of a row's time on. */
static bool put_small_count(const struct column *column, const struct ArrowArray *array,
                            int64_t row, struct buf *out)
{
    const int64_t position = array->offset + row;

    if (column->kind != KIND_SIGNED || column->width != sizeof(int64_t) || column->index_width ||
        (array->null_count && array->buffers[0] && !bit_get(array->buffers[0], (size_t)position)))
        return false;

    const uint64_t value = ((const uint64_t *)array->buffers[1])[position];
    if (value > 9999)
        return false;

    const unsigned length = 1U + (value > 9) + (value > 99) + (value > 999);
    const uint64_t digits =
        value / 1000 << 24 | value / 100 % 10 << 16 | value / 10 % 10 << 8 | value % 10;
    put_integer(out,
                (uint64_t)length << 8 * length |
                    ((digits | 0x30303030) & (UINT32_MAX >> (32 - 8 * length))),
                4 + length);
    return true;
}

static void put_fields(const struct encoder *encoder, struct cell row, struct buf *out)
{
    put_integer(out, encoder->count, 2);
    for (size_t i = 0; i < encoder->count; i++) {
        const bool is_binary = encoder->copy || formats_is_binary(encoder->formats, i);

        if (!is_binary &&
            put_small_count(&row.column->children[i], row.array->children[i], row.position, out))
            continue;

        const struct cell cell = cell_field(row, i);
        if (!cell.array) {
            put_integer(out, UINT32_MAX, 4);
            continue;
        }

        const size_t place = length_begin(out);
        put_value(&encoder->fields[i], cell, is_binary, out);
        value_end(out, place);
    }
}

static void put_line(struct encoder *encoder, struct cell row, struct buf *out)
{
    const struct copy_format *format = encoder->copy;

    for (size_t i = 0; i < encoder->count; i++) {
        const struct cell cell = cell_field(row, i);

        buf_clear(&encoder->scratch);
        if (cell.array) {
            put_value(&encoder->fields[i], cell, false, &encoder->scratch);
            copy_put_field(format, buf_slice(&encoder->scratch), out);
        } else {
            buf_put(out, format->null.data, format->null.length);
        }
        out->failed |= encoder->scratch.failed;
        buf_put_byte(out, i + 1 < encoder->count ? (uint8_t)format->delimiter : '\n');
    }
}

size_t encoder_begin_copy_data(struct encoder *encoder, struct buf *out)
{
    const size_t place = message_begin(out, 'd');

    if (encoder->owes_signature) {
        put_string(out, COPY_SIGNATURE);
        put_integer(out, 0, 8); /* No flags, and no extension. */
    }
    encoder->owes_signature = false;
    return place;
}

int64_t encoder_put_rows(struct encoder *encoder, const struct ArrowArray *batch, int64_t first,
                         int64_t count, struct buf *out)
{
    const size_t full = out->length + PIECE_BYTES;
    int64_t done = 0;

    for (; done < count && out->length < full; done++) {
        const struct cell row = {&encoder->row, batch, batch->offset + first + done};
        const size_t place =
            encoder->copy ? encoder_begin_copy_data(encoder, out) : message_begin(out, 'D');

        if (encoder->copy && !encoder->copy->is_binary)
            put_line(encoder, row, out);
        else
            put_fields(encoder, row, out);
        message_end(out, place);
    }
    return done;
}

size_t encoder_measure(struct encoder *encoder, const struct ArrowArray *batch)
{
    size_t bytes = 0;

    for (int64_t row = 0; row < batch->length; row++) {
        for (size_t i = 0; i < encoder->count; i++) {
            const struct cell cell =
                cell_field((struct cell){&encoder->row, batch, batch->offset + row}, i);

            buf_clear(&encoder->scratch);
            if (cell.array && cell.column->kind >= KIND_STRING)
                cell_add_text(&encoder->scratch, cell);
            bytes += sizeof(int64_t) + encoder->scratch.length;
        }
    }
    return bytes;
}
