#include "text/print/cell.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "text/print/quote.h"
#include "varve/text.h"

#define INLINE_VIEW_BYTES 12

struct span {
    int64_t start;
    int64_t length;
};

struct moment {
    int64_t seconds;
    uint32_t nanos;
};

static uint64_t unsigned_at(const void *values, size_t width, int64_t position)
{
    uint64_t value = 0;

    memcpy(&value, (const char *)values + (size_t)position * width, width);
    return value;
}

static int64_t signed_at(const void *values, size_t width, int64_t position)
{
    const size_t unused_bits = 64 - 8 * width;

    return (int64_t)(unsigned_at(values, width, position) << unused_bits) >> unused_bits;
}

static const char *value_of(struct cell cell)
{
    return (const char *)cell.array->buffers[1] + (size_t)cell.position * cell.column->width;
}

static int64_t signed_of(struct cell cell)
{
    return signed_at(value_of(cell), cell.column->width, 0);
}

static uint64_t unsigned_of(struct cell cell)
{
    return unsigned_at(value_of(cell), cell.column->width, 0);
}

static double float_of(struct cell cell)
{
    if (cell.column->width == sizeof(float))
        return ((const float *)cell.array->buffers[1])[cell.position];
    return ((const double *)cell.array->buffers[1])[cell.position];
}

static bool is_null(const struct ArrowArray *array, int64_t position)
{
    return array->null_count != 0 && array->buffers[0] &&
           !bit_get(array->buffers[0], (size_t)position);
}

static struct cell union_member(struct cell cell)
{
    const int64_t code =
        signed_at(cell.array->buffers[cell.array->n_buffers - 1], 1, cell.position);
    const char *codes = cell.column->type_codes;

    for (size_t i = 0; i < cell.column->child_count; i++) {
        char *rest;

        if (strtol(codes, &rest, 10) == code)
            return cell_field(cell, i);
        codes = rest + 1;
    }
    return (struct cell){cell.column};
}

struct cell cell_at(const struct column *column, const struct ArrowArray *array, int64_t row)
{
    struct cell cell = {column, array, array->offset + row};

    if (column->index_width) {
        if (is_null(array, cell.position))
            return (struct cell){column};
        row = (int64_t)unsigned_at(array->buffers[1], column->index_width, cell.position);
        cell = (struct cell){column, array->dictionary, array->dictionary->offset + row};
    }
    if (column->kind == KIND_UNION)
        return union_member(cell);
    if (column->kind == KIND_NULL || is_null(cell.array, cell.position))
        cell.array = NULL;
    return cell;
}

struct cell cell_field(struct cell parent, size_t field)
{
    return cell_at(&parent.column->children[field], parent.array->children[field], parent.position);
}

static struct span span_of(struct cell cell)
{
    const size_t width = cell.column->width;

    if (cell.column->storage == ARROW_SLOTS || cell.column->storage == ARROW_FIXED_LIST)
        return (struct span){cell.position * (int64_t)width, (int64_t)width};

    const int64_t start = signed_of(cell);
    if (cell.column->storage == ARROW_LIST_VIEWS)
        return (struct span){start, signed_at(cell.array->buffers[2], width, cell.position)};
    return (struct span){start, signed_at(value_of(cell), width, 1) - start};
}

static const char *bytes_of(struct cell cell, size_t *length)
{
    if (cell.column->storage == ARROW_BYTE_VIEWS) {
        const char *view = value_of(cell);

        *length = unsigned_at(view, 4, 0);
        if (*length <= INLINE_VIEW_BYTES)
            return view + 4;
        return (const char *)cell.array->buffers[2 + signed_at(view, 4, 2)] + signed_at(view, 4, 3);
    }
    const struct span span = span_of(cell);
    const char *data = cell.array->buffers[cell.column->storage == ARROW_SLOTS ? 1 : 2];

    *length = (size_t)span.length;
    return span.length ? data + span.start : "";
}

int64_t cell_item_count(struct cell list)
{
    return span_of(list).length;
}

struct cell cell_item(struct cell list, int64_t index)
{
    return cell_at(list.column->children, *list.array->children, span_of(list).start + index);
}

struct slice cell_bytes(struct cell cell)
{
    size_t length;
    const char *bytes = bytes_of(cell, &length);

    return slice_of(bytes, length);
}

static uint64_t magnitude_of(int64_t value)
{
    return value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
}

static size_t format_decimal(struct cell cell, char text[VARVE_TEXT_SIZE])
{
    const size_t width = cell.column->width;
    uint8_t unscaled[16];

    memset(unscaled, value_of(cell)[width - 1] & 0x80 ? 0xFF : 0, sizeof unscaled);
    memcpy(unscaled, value_of(cell), width);
    return varve_format_decimal(unscaled, cell.column->scale, text);
}

static struct moment moment_of(int64_t value, int64_t per_second)
{
    const int64_t rest = value % per_second;

    return (struct moment){
        value / per_second - (rest < 0),
        (uint32_t)((rest < 0 ? rest + per_second : rest) * (1000000000 / per_second))};
}

/* DuckDB keeps its infinite dates and times as the type's extremes. */
static bool is_infinite_time(struct cell cell)
{
    return magnitude_of(signed_of(cell)) == (cell.column->width == 4 ? INT32_MAX : INT64_MAX);
}

static void add_date_or_timestamp(struct buf *out, struct cell cell)
{
    char text[VARVE_TEXT_SIZE];

    if (is_infinite_time(cell)) {
        buf_put_text(out, signed_of(cell) < 0 ? "-infinity" : "infinity");
    } else if (cell.column->kind == KIND_DATE) {
        buf_put(out, text, varve_format_date((int32_t)signed_of(cell), text));
    } else {
        const struct moment at = moment_of(signed_of(cell), cell.column->per_second);
        const long exact = cell.column->zone ? zone_offset(cell.column->zone, at.seconds) : 0;
        const long offset = exact % 60 ? 0 : exact; /* ISO 8601 has no seconds in an offset. */

        buf_put(out, text, varve_format_timestamp(at.seconds + offset, at.nanos, text));
        if (offset)
            buf_put_format(out, "%c%02ld:%02ld", offset < 0 ? '-' : '+', labs(offset) / 3600,
                           labs(offset) / 60 % 60);
        else if (cell.column->zone)
            buf_put(out, "Z", 1);
    }
}

/* HH:MM:SS, with any number of hours. */
static void add_clock(struct buf *out, int64_t value, int64_t per_second)
{
    const uint64_t seconds = magnitude_of(value) / (uint64_t)per_second;
    const struct moment fraction = moment_of(llabs(value % per_second), per_second);
    char text[VARVE_TEXT_SIZE];

    varve_format_timestamp((int64_t)(seconds % 3600), fraction.nanos, text);
    buf_put_format(out, "%s%02" PRIu64 "%s", value < 0 ? "-" : "", seconds / 3600,
                   strchr(text, ':'));
}

static void add_interval(struct buf *out, struct cell cell)
{
    static const char *const units[] = {"year", "month", "day"};
    const int64_t months = signed_at(value_of(cell), 4, 0);
    const int64_t counts[] = {months / 12, months % 12, signed_at(value_of(cell), 4, 1)};
    const int64_t nanos = signed_at(value_of(cell), 8, 1);
    const char *space = "";

    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (counts[i] == 0)
            continue;
        buf_put_format(out, "%s%" PRId64 " %s%s", space, counts[i], units[i],
                       magnitude_of(counts[i]) == 1 ? "" : "s");
        space = " ";
    }
    if (nanos || !*space) {
        buf_put_text(out, space);
        add_clock(out, nanos, cell.column->per_second);
    }
}

static void add_bytes(struct buf *out, struct cell cell)
{
    static const char hex[] = "0123456789abcdef";
    size_t length;
    const char *bytes = bytes_of(cell, &length);

    if (cell.column->kind == KIND_STRING) {
        buf_put(out, bytes, length);
        return;
    }
    if (cell.column->kind == KIND_BINARY)
        buf_put_text(out, "\\x");
    for (size_t i = 0; i < length; i++) {
        if (cell.column->kind == KIND_UUID && (i == 4 || i == 6 || i == 8 || i == 10))
            buf_put(out, "-", 1);
        buf_put(out, (char[]){hex[(uint8_t)bytes[i] >> 4], hex[bytes[i] & 15]}, 2);
    }
}

void cell_add_text(struct buf *out, struct cell cell)
{
    char text[VARVE_TEXT_SIZE];

    switch (cell.column->kind) {
    case KIND_BOOLEAN: {
        const bool value = cell.column->width
                               ? signed_of(cell) != 0
                               : bit_get(cell.array->buffers[1], (size_t)cell.position);
        buf_put_text(out, value ? "true" : "false");
        break;
    }
    case KIND_SIGNED:
        buf_put(out, text, int64_format(signed_of(cell), text));
        break;
    case KIND_UNSIGNED:
        buf_put(out, text, uint64_format(unsigned_of(cell), text));
        break;
    case KIND_FLOAT:
        buf_put(out, text,
                cell.column->width == sizeof(float)
                    ? varve_format_float((float)float_of(cell), text)
                    : varve_format_double(float_of(cell), text));
        break;
    case KIND_DECIMAL:
        buf_put(out, text, format_decimal(cell, text));
        break;
    case KIND_DATE:
    case KIND_TIMESTAMP:
        add_date_or_timestamp(out, cell);
        break;
    case KIND_TIME:
        add_clock(out, signed_of(cell), cell.column->per_second);
        break;
    case KIND_INTERVAL:
        add_interval(out, cell);
        break;
    case KIND_STRING:
    case KIND_BINARY:
    case KIND_UUID:
        add_bytes(out, cell);
        break;
    default:
        cell_add_json(out, cell);
    }
}

static void add_json_string(struct buf *out, struct cell cell)
{
    struct buf text = {0};
    size_t length;

    if (cell.column->kind == KIND_STRING) {
        const char *bytes = bytes_of(cell, &length);

        quote_json(out, bytes, length);
        return;
    }
    cell_add_text(&text, cell);
    quote_json(out, buf_text(&text), text.length);
    out->failed |= text.failed;
    buf_reset(&text);
}

static void add_json_struct(struct buf *out, struct cell cell)
{
    buf_put(out, "{", 1);
    for (size_t i = 0; i < cell.column->child_count; i++) {
        const char *name = cell.column->children[i].name;

        buf_put(out, ",", i > 0);
        quote_json(out, name, strlen(name));
        buf_put(out, ":", 1);
        cell_add_json(out, cell_field(cell, i));
    }
    buf_put(out, "}", 1);
}

static void add_json_elements(struct buf *out, struct cell cell)
{
    const bool is_map = cell.column->kind == KIND_MAP;
    const struct span span = span_of(cell);

    buf_put(out, is_map ? "{" : "[", 1);
    for (int64_t i = 0; i < span.length; i++) {
        struct cell element = cell_at(cell.column->children, *cell.array->children, span.start + i);

        buf_put(out, ",", i > 0);
        if (is_map) {
            add_json_string(out, cell_field(element, 0));
            buf_put(out, ":", 1);
            element = cell_field(element, 1);
        }
        cell_add_json(out, element);
    }
    buf_put(out, is_map ? "}" : "]", 1);
}

void cell_add_json(struct buf *out, struct cell cell)
{
    const enum column_kind kind = cell.column->kind;

    if (!cell.array)
        buf_put_text(out, "null");
    else if (kind == KIND_STRUCT)
        add_json_struct(out, cell);
    else if (kind == KIND_LIST || kind == KIND_MAP)
        add_json_elements(out, cell);
    else if (kind == KIND_FLOAT ? isfinite(float_of(cell))
                                : kind == KIND_BOOLEAN || column_is_number(cell.column))
        cell_add_text(out, cell);
    else
        add_json_string(out, cell);
}

double cell_number(struct cell cell)
{
    char text[VARVE_TEXT_SIZE];

    switch (cell.array ? cell.column->kind : KIND_NULL) {
    case KIND_SIGNED:
        return (double)signed_of(cell);
    case KIND_UNSIGNED:
        return (double)unsigned_of(cell);
    case KIND_FLOAT:
        return float_of(cell);
    case KIND_DECIMAL:
        format_decimal(cell, text);
        return strtod(text, NULL);
    case KIND_DATE:
        return is_infinite_time(cell) ? NAN : (double)signed_of(cell) * SECONDS_PER_DAY;
    case KIND_TIMESTAMP: {
        const struct moment at = moment_of(signed_of(cell), cell.column->per_second);

        return is_infinite_time(cell) ? NAN : (double)at.seconds + at.nanos / 1e9;
    }
    default:
        return NAN;
    }
}
