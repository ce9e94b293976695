#include "column/arrow/values.h"

#include <math.h>

#include "base/limits.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "base/utf8.h"
#include "column/convert.h"
#include "column/grow.h"

#define VIEW_BYTES 16
#define VIEW_INLINE_BYTES 12

varve_status arrow_malformed(const struct place *place, const char *fault, varve_error *err)
{
    error_write(err, VARVE_INVALID, "the Arrow array is malformed: %s", fault);
    return place_name_column(place, VARVE_INVALID, err);
}

static const uint8_t *first_slot(const struct arrow_rows *rows)
{
    return (const uint8_t *)rows->array->buffers[1] + rows->start * (size_t)rows->format.width;
}

/* Arrow only recommends alignment, so a buffer without it is copied. */
static varve_status borrow_slots(const uint8_t *slots, size_t width, size_t count, struct buf *out,
                                 varve_error *err)
{
    *out = buf_borrow(slots, width * count);
    return (uintptr_t)slots % MIN(width & -width, 8) ? buf_reserve(out, 0, err) : VARVE_OK;
}

/* Copies the offsets, less the first, to `out` unless it is NULL. False if they ever fall. */
ALWAYS_INLINE bool rebase_offsets(size_t width, const uint8_t *in, size_t count, uint32_t *out)
{
    const int64_t first = arrow_integer_at(in, width, true, 0);
    int falls = 0;

    for (size_t i = 0; i < count; i++) {
        if (width == 4)
            falls |= (int32_t)load_u32(in + 4 * i + 4) < (int32_t)load_u32(in + 4 * i);
        else
            falls |= (int64_t)load_u64(in + 8 * i + 8) < (int64_t)load_u64(in + 8 * i);
    }
    for (size_t i = 0; out && i <= count; i++)
        out[i] = load_u32(in + i * width) - (uint32_t)first;
    return first >= 0 && !falls;
}

varve_status arrow_import_offsets(const struct arrow_rows *rows, struct vector *out,
                                  struct row_range *inner, varve_error *err)
{
    const size_t width = (size_t)rows->format.width;
    const uint8_t *in = first_slot(rows);
    const int64_t first = arrow_integer_at(in, width, true, 0);
    uint32_t *copy = NULL;

    if (width == 4 && first == 0) {
        TRY(borrow_slots(in, width, rows->count + 1, &out->offsets, err));
    } else {
        TRY(buf_resize(&out->offsets, (rows->count + 1) * sizeof *copy, err));
        copy = vector_offsets(out);
    }
    if (width == 4 ? !rebase_offsets(4, in, rows->count, copy)
                   : !rebase_offsets(8, in, rows->count, copy))
        return arrow_malformed(rows->place, "its offsets are negative or fall", err);
    inner->start = (uint64_t)first;
    inner->count = (uint64_t)(arrow_integer_at(in, width, true, rows->count) - first);
    return grow_check(0, inner->count, err);
}

static bool is_ascii(struct slice bytes)
{
    uint8_t seen = 0;

    for (size_t i = 0; i < bytes.length; i++)
        seen |= bytes.data[i];
    return seen < 0x80;
}

static varve_status check_bytes(const struct place *place, varve_error *err)
{
    const struct vector *vector = place->vector;
    const bool check_text =
        vector->type->kind == TYPE_STRING && !is_ascii(buf_slice(&vector->values));

    if (!check_text && vector->values.length <= LIMIT_VALUE_BYTES)
        return VARVE_OK;
    for (size_t row = 0; row < vector->length; row++) {
        const struct slice bytes = vector_bytes_at(vector, row);
        if (bytes.length > LIMIT_VALUE_BYTES && !place_hides(place, row)) {
            error_write(err, VARVE_LIMIT, "a value of %zu bytes is past the limit of %zu MiB",
                        bytes.length, LIMIT_VALUE_BYTES / MIB);
            return place_name_row(place, row, VARVE_LIMIT, err);
        }
        if (check_text && !utf8_is_valid(bytes) && !place_hides(place, row)) {
            error_write(err, VARVE_INVALID, "the text is not valid UTF-8 at byte %zu",
                        utf8_valid_length(bytes) + 1);
            return place_name_row(place, row, VARVE_INVALID, err);
        }
    }
    return VARVE_OK;
}

static varve_status import_bytes(const struct arrow_rows *rows, struct vector *out,
                                 varve_error *err)
{
    const uint8_t *bytes = rows->array->buffers[2];
    struct row_range used;

    TRY(arrow_import_offsets(rows, out, &used, err));
    if (used.count && !bytes)
        return arrow_malformed(rows->place, "a buffer is missing", err);
    out->values = used.count ? buf_borrow(bytes + used.start, used.count) : buf_borrow("", 0);
    return check_bytes(rows->place, err);
}

/* Where the bytes of a view are, or NULL if it points outside the array's buffers. */
static const uint8_t *view_bytes(const struct ArrowArray *array, const uint8_t *view)
{
    const int64_t length = load_u32(view);
    const int64_t buffer = load_u32(view + 8);
    const int64_t offset = load_u32(view + 12);
    const void *sizes = array->buffers[array->n_buffers - 1];

    if (length <= VIEW_INLINE_BYTES)
        return view + 4;
    if (buffer >= array->n_buffers - 3 || !sizes || !array->buffers[2 + buffer] ||
        offset + length > arrow_integer_at(sizes, 8, true, (size_t)buffer))
        return NULL;
    return (const uint8_t *)array->buffers[2 + buffer] + offset;
}

static varve_status import_views(const struct arrow_rows *rows, struct vector *out,
                                 varve_error *err)
{
    const uint8_t *views = first_slot(rows);
    uint8_t *bytes = NULL;
    size_t total = 0;

    TRY(buf_resize(&out->offsets, (rows->count + 1) * sizeof(uint32_t), err));
    uint32_t *offsets = vector_offsets(out);
    offsets[0] = 0;
    for (size_t row = 0; row < rows->count; row++) {
        total += vector_is_null(out, row) ? 0 : load_u32(views + row * VIEW_BYTES);
        offsets[row + 1] = (uint32_t)total;
    }
    TRY(grow_bytes(out, 0, total, &bytes, err));

    for (size_t row = 0; row < rows->count; row++) {
        const uint8_t *view = views + row * VIEW_BYTES;
        const size_t length = offsets[row + 1] - offsets[row];
        if (length <= VIEW_INLINE_BYTES) {
            memcpy(bytes + offsets[row], view + 4, VIEW_INLINE_BYTES);
            continue;
        }
        const uint8_t *from = view_bytes(rows->array, view);
        if (!from)
            return arrow_malformed(rows->place, "a view points outside its buffers", err);
        memcpy(bytes + offsets[row], from, length);
    }
    return check_bytes(rows->place, err);
}

static float half_to_float(uint16_t half)
{
    const int exponent = half >> 10 & 31;
    const int fraction = half & 1023;
    float magnitude = fraction ? NAN : INFINITY;

    if (exponent < 31)
        magnitude = ldexpf((float)(exponent ? fraction + 1024 : fraction), MAX(exponent, 1) - 25);
    return half >> 15 ? -magnitude : magnitude;
}

static varve_status refuse_number(const struct arrow_rows *rows, size_t row, const char *number,
                                  varve_error *err)
{
    char type[TYPE_TEXT_SIZE];

    if (place_hides(rows->place, row))
        return VARVE_OK;
    error_write(err, VARVE_INVALID, "%s (Arrow format \"%.40s\") is not exactly a %s", number,
                rows->schema->format, type_text(rows->place->vector->type, type));
    return place_name_row(rows->place, row, VARVE_INVALID, err);
}

/* Decimals of every width, and uint64. Arrow does not promise that they fit their precision. */
static varve_status import_decimals(const struct arrow_rows *rows, struct vector *out,
                                    varve_error *err)
{
    const size_t width = (size_t)rows->format.width;
    const bool is_signed = rows->format.storage == ARROW_SIGNED;
    const int64_t multiply = MAX(rows->format.multiply, 1);
    const int128 limit = decimal_limit(out->type->precision) / multiply;
    const uint8_t *in = first_slot(rows);

    for (size_t row = 0; row < rows->count; row++, in += width) {
        const uint64_t low = width == 4 ? (uint64_t)(int32_t)load_u32(in) : load_u64(in);
        int128 number = is_signed ? (int128)(int64_t)low : (int128)low;
        if (width >= 16)
            memcpy(&number, in, sizeof number);

        const uint64_t sign = number < 0 ? UINT64_MAX : 0;
        const bool wide = width == 32 && (load_u64(in + 16) != sign || load_u64(in + 24) != sign);
        if (wide || number <= -limit || number >= limit) {
            char text[NUMBER_TEXT_SIZE] = "a number of more than 38 digits";
            if (!wide)
                decimal_format(number, out->type->scale, text);
            TRY(refuse_number(rows, row, text, err));
            number = 0;
        }
        VECTOR_DATA(int128, out)[row] = number * multiply;
    }
    return VARVE_OK;
}

/* Times of day, and timestamps in a unit that we lack. */
static varve_status import_scaled(const struct arrow_rows *rows, struct vector *out,
                                  varve_error *err)
{
    const struct arrow_format *format = &rows->format;
    const bool is_time = out->type->kind == TYPE_TIME;
    const int64_t multiply = MAX(format->multiply, 1);
    const uint8_t *in = first_slot(rows);

    for (size_t row = 0; row < rows->count; row++) {
        const int64_t stored = format->width == 4 ? arrow_integer_at(in, 4, true, row)
                                                  : arrow_integer_at(in, 8, true, row);
        int64_t us = 0;
        bool exact = !__builtin_mul_overflow(stored, multiply, &us);
        if (format->divide) {
            exact = stored % format->divide == 0;
            us = stored / format->divide;
        }
        if (!exact || (is_time && (us < 0 || us >= US_PER_DAY))) {
            char text[NUMBER_TEXT_SIZE];
            int64_format(stored, text);
            TRY(refuse_number(rows, row, text, err));
        }
        VECTOR_DATA(int64_t, out)[row] = us;
    }
    return VARVE_OK;
}

#define WIDEN(To, width, is_signed)                \
    for (size_t row = 0; row < rows->count; row++) \
    VECTOR_DATA(To, out)[row] = (To)arrow_integer_at(in, width, is_signed, row)

static void widen_integers(const struct arrow_rows *rows, struct vector *out)
{
    const uint8_t *in = first_slot(rows);
    const bool is_signed = rows->format.storage == ARROW_SIGNED;

    if (rows->format.width == 1)
        WIDEN(int32_t, 1, is_signed);
    else if (rows->format.width == 2)
        WIDEN(int32_t, 2, is_signed);
    else
        WIDEN(int64_t, 4, false);
}

varve_status arrow_import_values(const struct arrow_rows *rows, struct vector *out,
                                 varve_error *err)
{
    const struct arrow_format *format = &rows->format;
    const size_t width = type_width(out->type);
    const bool is_scaled = out->type->kind == TYPE_TIME || format->multiply;

    if (format->storage == ARROW_BYTES)
        return import_bytes(rows, out, err);
    if (format->storage == ARROW_BYTE_VIEWS)
        return import_views(rows, out, err);
    if ((size_t)format->width == width && out->type->kind != TYPE_DECIMAL && !is_scaled)
        return borrow_slots(first_slot(rows), width, rows->count, &out->values, err);

    TRY(buf_resize(&out->values, rows->count * width, err));
    if (out->type->kind == TYPE_DECIMAL)
        return import_decimals(rows, out, err);
    if (is_scaled)
        return import_scaled(rows, out, err);
    if (format->storage == ARROW_BITS) {
        for (size_t row = 0; row < rows->count; row++)
            out->values.data[row] = bit_get(rows->array->buffers[1], rows->start + row);
    } else if (format->storage == ARROW_HALF) {
        for (size_t row = 0; row < rows->count; row++) {
            const int64_t half = arrow_integer_at(first_slot(rows), 2, false, row);
            VECTOR_DATA(float, out)[row] = half_to_float((uint16_t)half);
        }
    } else {
        widen_integers(rows, out);
    }
    return VARVE_OK;
}
