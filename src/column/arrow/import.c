/* Walks an Arrow array into vectors. The C interface gives no buffer sizes, so those are trusted;
 * every length, offset and index that can be checked is. */
#include <math.h>

#include "base/limits.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "base/utf8.h"
#include "column/arrow/array.h"
#include "column/arrow/format.h"
#include "column/convert.h"
#include "column/grow.h"
#include "column/place.h"

/* The step of an Arrow import that reads the buffers of one array. */

/* Some rows of an array whose number of buffers has been checked. */
struct arrow_rows {
    const struct ArrowSchema *schema;
    const struct ArrowArray *array;
    struct arrow_format format;
    size_t start; /* The array's own offset is included. */
    size_t count; /* Not 0. */
    const struct place *place;
};

/* Slot `index` of a buffer of integers of up to eight bytes, which need not be aligned. */
static inline int64_t arrow_integer_at(const void *buffer, size_t width, bool is_signed,
                                       size_t index)
{
    const unsigned spare_bits = 64 - 8 * (unsigned)width;
    uint64_t word = 0;

    memcpy(&word, (const uint8_t *)buffer + index * width, width);
    return is_signed ? (int64_t)(word << spare_bits) >> spare_bits : (int64_t)word;
}

/* These fill a flat vector that has its length and validity already. */

#define VIEW_BYTES 16
#define VIEW_INLINE_BYTES 12

/* VARVE_INVALID, for an array that breaks the Arrow format. */
static varve_status arrow_malformed(const struct place *place, const char *fault, varve_error *err)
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

/* `inner` is the range of bytes or elements that the rows cover. */
static varve_status arrow_import_offsets(const struct arrow_rows *rows, struct vector *out,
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

static varve_status arrow_import_values(const struct arrow_rows *rows, struct vector *out,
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

/* The walk. */

/* `out` is the vector of `place`, and has only its type. After a failure it must be reset. */
static varve_status import_array(const struct ArrowSchema *schema, const struct ArrowArray *array,
                                 struct row_range range, const struct place *place,
                                 struct vector *out, varve_error *err);

static bool has_right_parts(const struct arrow_rows *rows)
{
    static const int64_t buffer_counts[] = {
        [ARROW_BITS] = 2,       [ARROW_SIGNED] = 2,     [ARROW_UNSIGNED] = 2,
        [ARROW_HALF] = 2,       [ARROW_SLOTS] = 2,      [ARROW_BYTES] = 3,
        [ARROW_STRUCT] = 1,     [ARROW_LIST] = 2,       [ARROW_BYTE_VIEWS] = 3,
        [ARROW_LIST_VIEWS] = 3, [ARROW_FIXED_LIST] = 1, [ARROW_RUN_ENDS] = 0,
    };
    const struct ArrowArray *array = rows->array;
    const int64_t buffers = buffer_counts[rows->format.storage];

    if (array->n_buffers < buffers || (buffers && !array->buffers) ||
        (buffers > 1 && !array->buffers[1]) ||
        (rows->format.storage == ARROW_LIST_VIEWS && !array->buffers[2]))
        return false;
    if (array->n_children != rows->schema->n_children || (array->n_children && !array->children))
        return false;
    for (int64_t i = 0; i < array->n_children; i++) {
        if (!array->children[i])
            return false;
    }
    return !rows->schema->dictionary == !array->dictionary;
}

static varve_status open_rows(const struct ArrowSchema *schema, const struct ArrowArray *array,
                              struct row_range range, const struct place *place,
                              struct arrow_rows *out, varve_error *err)
{
    const int64_t most = INT64_C(1) << 48;

    *out = (struct arrow_rows){.schema = schema, .array = array, .place = place};
    TRY(arrow_format_read(schema, &out->format, err));
    if (array->length < 0 || array->offset < 0 || array->length > most || array->offset > most ||
        range.start > (uint64_t)array->length ||
        range.count > (uint64_t)array->length - range.start)
        return arrow_malformed(place, "it is shorter than its parent says", err);
    if (!has_right_parts(out))
        return arrow_malformed(place, "its buffers or children do not match its schema", err);
    out->start = (size_t)array->offset + range.start;
    out->count = range.count;
    return grow_check(0, range.count, err);
}

static varve_status import_validity(const struct arrow_rows *rows, struct vector *out,
                                    varve_error *err)
{
    const uint8_t *validity = rows->array->null_count ? rows->array->buffers[0] : NULL;

    if (!validity && rows->array->null_count > 0)
        return arrow_malformed(rows->place, "it has nulls but no validity bitmap", err);
    return vector_extend(out, validity, rows->start, rows->count, err);
}

static varve_status make_children(struct vector *out, size_t count, varve_error *err)
{
    TRY(MEM_NEW(out->children, count, err));
    out->child_count = count;
    return VARVE_OK;
}

/* Imports `range` of each child of the array as a child of `out`. */
static varve_status import_fields(const struct arrow_rows *rows, struct row_range range,
                                  struct vector *out, varve_error *err)
{
    const bool is_batch = !rows->place->parent;

    TRY(make_children(out, out->type->field_count, err));
    for (size_t i = 0; i < out->child_count; i++) {
        struct vector *child = &out->children[i];
        const struct place place = {rows->place, child, out->type->fields[i].name};
        child->type = &out->type->fields[i].type;
        TRY(import_array(rows->schema->children[i], rows->array->children[i], range, &place, child,
                         err));
        if (!is_batch)
            TRY(vector_flatten(child, err));
    }
    return VARVE_OK;
}

static varve_status import_list(const struct arrow_rows *rows, struct vector *out, varve_error *err)
{
    struct arrow_rows entries;
    struct row_range inner;

    TRY(arrow_import_offsets(rows, out, &inner, err));
    if (out->type->kind == TYPE_LIST)
        return import_fields(rows, inner, out, err);
    TRY(open_rows(rows->schema->children[0], rows->array->children[0], inner, rows->place, &entries,
                  err));
    return import_fields(&entries, (struct row_range){entries.start, entries.count}, out, err);
}

static varve_status import_fixed_list(const struct arrow_rows *rows, struct vector *out,
                                      varve_error *err)
{
    const size_t size = (size_t)rows->format.width;
    struct row_range inner = {.count = rows->count * size};

    if (__builtin_mul_overflow(rows->start, size, &inner.start))
        return arrow_malformed(rows->place, "its offset is out of range", err);
    TRY(grow_check(0, inner.count, err));
    TRY(buf_resize(&out->offsets, (rows->count + 1) * sizeof(uint32_t), err));
    for (size_t row = 0; row <= rows->count; row++)
        vector_offsets(out)[row] = (uint32_t)(row * size);
    return import_fields(rows, inner, out, err);
}

/* Fills a span for each list, counted from the start of `inner`, which covers them all. */
static varve_status read_list_views(const struct arrow_rows *rows, struct vector *out,
                                    struct span *spans, struct row_range *inner, varve_error *err)
{
    const size_t width = (size_t)rows->format.width;
    const int64_t limit = rows->array->children[0]->length;
    int64_t lowest = INT64_MAX;
    int64_t highest = 0;

    TRY(buf_resize(&out->offsets, (rows->count + 1) * sizeof(uint32_t), err));
    uint32_t *offsets = vector_offsets(out);
    offsets[0] = 0;
    for (size_t row = 0; row < rows->count; row++) {
        const size_t slot = rows->start + row;
        const int64_t start = arrow_integer_at(rows->array->buffers[1], width, true, slot);
        const int64_t size = arrow_integer_at(rows->array->buffers[2], width, true, slot);
        if (size && !vector_is_null(out, row)) {
            if (start < 0 || size < 0 || start > limit || size > limit - start)
                return arrow_malformed(rows->place, "a list points outside its elements", err);
            TRY(grow_check(offsets[row], (size_t)size, err));
            lowest = MIN(lowest, start);
            highest = MAX(highest, start + size);
            spans[row] = (struct span){0, (uint32_t)start, (uint32_t)size};
        }
        offsets[row + 1] = offsets[row] + spans[row].count;
    }
    lowest = MIN(lowest, highest);
    for (size_t row = 0; row < rows->count; row++)
        spans[row].start -= spans[row].count ? (uint32_t)lowest : 0;
    *inner = (struct row_range){(uint64_t)lowest, (uint64_t)(highest - lowest)};
    return VARVE_OK;
}

static varve_status import_list_views(const struct arrow_rows *rows, struct vector *out,
                                      varve_error *err)
{
    /* Lists may share elements, so these are treated as a dictionary that belongs to no row. */
    const struct vector shared = {.layout = VECTOR_DICTIONARY};
    const struct place above = {rows->place, &shared};
    struct vector elements = {.type = &out->type->fields[0].type};
    const struct place place = {&above, &elements, out->type->fields[0].name};
    const struct vector *source = &elements;
    struct span *spans = NULL;
    struct row_range inner;
    varve_status rc = VARVE_OK;

    TRY_DONE(MEM_NEW(spans, rows->count, err));
    TRY_DONE(read_list_views(rows, out, spans, &inner, err));
    TRY_DONE(import_array(rows->schema->children[0], rows->array->children[0], inner, &place,
                          &elements, err));
    TRY_DONE(make_children(out, 1, err));
    TRY_DONE(vector_init(out->children, elements.type, VECTOR_FLAT, err));
    TRY_DONE(vector_append_spans(out->children, &source, spans, rows->count,
                                 vector_offsets(out)[rows->count], err));
done:
    vector_reset(&elements);
    mem_free(spans);
    return rc;
}

/* Imports the values of a dictionary or of runs. */
static varve_status import_encoded_values(const struct ArrowSchema *schema,
                                          const struct ArrowArray *array, struct row_range range,
                                          const struct place *parent, struct vector *out,
                                          varve_error *err)
{
    TRY(make_children(out, 1, err));

    const struct place place = {parent, out->children};
    out->children->type = out->type;
    TRY(import_array(schema, array, range, &place, out->children, err));
    return vector_flatten(out->children, err);
}

/* Copies the indexes, and returns the highest, which is huge if one is negative. */
ALWAYS_INLINE uint64_t copy_indexes(size_t width, const struct arrow_rows *rows, uint32_t *out)
{
    const bool is_signed = rows->format.storage == ARROW_SIGNED;
    const void *in = rows->array->buffers[1];
    const size_t start = rows->start;
    uint64_t highest = 0;

    for (size_t row = 0; row < rows->count; row++) {
        const uint64_t index = (uint64_t)arrow_integer_at(in, width, is_signed, start + row);
        highest = MAX(highest, index);
        out[row] = (uint32_t)index;
    }
    return highest;
}

/* Null rows get the index `size`, one past the dictionary. Sets `*has_nulls` if there are any. */
static varve_status import_indexes(const struct arrow_rows *rows, uint64_t size, struct vector *out,
                                   bool *has_nulls, varve_error *err)
{
    const uint8_t *validity = rows->array->null_count ? rows->array->buffers[0] : NULL;
    const size_t width = (size_t)rows->format.width;

    TRY(buf_resize(&out->values, rows->count * sizeof(uint32_t), err));
    uint32_t *indexes = VECTOR_DATA(uint32_t, out);
    const uint64_t highest = width == 4   ? copy_indexes(4, rows, indexes)
                             : width == 1 ? copy_indexes(1, rows, indexes)
                             : width == 2 ? copy_indexes(2, rows, indexes)
                                          : copy_indexes(8, rows, indexes);

    for (size_t row = 0; row < rows->count && (validity || highest >= size); row++) {
        const size_t slot = rows->start + row;
        if (validity && !bit_get(validity, slot)) {
            indexes[row] = (uint32_t)size;
            *has_nulls = true;
        } else if (highest >= size &&
                   (uint64_t)arrow_integer_at(rows->array->buffers[1], width,
                                              rows->format.storage == ARROW_SIGNED, slot) >= size) {
            error_write(err, VARVE_INVALID, "the index is outside the dictionary");
            return place_name_row(rows->place, row, VARVE_INVALID, err);
        }
    }
    return VARVE_OK;
}

static varve_status import_dictionary(const struct arrow_rows *rows, struct vector *out,
                                      varve_error *err)
{
    const struct row_range all = {0, (uint64_t)rows->array->dictionary->length};
    bool has_nulls = false;

    out->layout = VECTOR_DICTIONARY;
    out->length = rows->count;
    TRY(import_indexes(rows, all.count, out, &has_nulls, err));
    TRY(import_encoded_values(rows->schema->dictionary, rows->array->dictionary, all, rows->place,
                              out, err));
    return vector_append_nulls(out->children, has_nulls, err);
}

static int64_t run_end(const struct arrow_rows *ends, size_t run)
{
    return arrow_integer_at(ends->array->buffers[1], (size_t)ends->format.width, true,
                            ends->start + run);
}

static varve_status import_runs(const struct arrow_rows *rows, struct vector *out, varve_error *err)
{
    const struct ArrowArray *array = rows->array->children[0];
    const int64_t start = (int64_t)rows->start;
    struct arrow_rows ends;
    size_t first = 0;

    TRY(open_rows(rows->schema->children[0], array, (struct row_range){0, (uint64_t)array->length},
                  rows->place, &ends, err));
    for (size_t count = ends.count; count > 1; count -= count / 2)
        first += run_end(&ends, first + count / 2 - 1) <= start ? count / 2 : 0;

    size_t run = first;
    out->layout = VECTOR_RUNS;
    for (; out->length < rows->count; run++) {
        if (run == ends.count || run_end(&ends, run) <= start + (int64_t)out->length)
            return arrow_malformed(rows->place, "its run ends do not rise to its length", err);
        out->length = MIN((size_t)(run_end(&ends, run) - start), rows->count);
        const uint32_t end = (uint32_t)out->length;
        TRY(buf_append(&out->values, &end, sizeof end, err));
    }
    return import_encoded_values(rows->schema->children[1], rows->array->children[1],
                                 (struct row_range){first, run - first}, rows->place, out, err);
}

/* Nested values have only the flat layout. */
static varve_status expand_nested(struct vector *vector, varve_error *err)
{
    const uint32_t *slots = VECTOR_DATA(uint32_t, vector);
    struct vector flat = {0};
    uint32_t *rows = NULL;
    varve_status rc = VARVE_OK;

    TRY_DONE(MEM_NEW(rows, vector->length, err));
    for (size_t row = 0; row < vector->length; row++)
        rows[row] =
            vector->layout == VECTOR_RUNS ? (uint32_t)vector_find_run(vector, row) : slots[row];
    TRY_DONE(vector_init(&flat, vector->type, VECTOR_FLAT, err));
    TRY_DONE(vector_append_rows(&flat, vector->children, rows, vector->length, err));
done:
    vector_reset(vector);
    *vector = flat;
    mem_free(rows);
    return rc;
}

static varve_status import_array(const struct ArrowSchema *schema, const struct ArrowArray *array,
                                 struct row_range range, const struct place *place,
                                 struct vector *out, varve_error *err)
{
    struct arrow_rows rows;

    /* An empty array may have no buffers at all. */
    if (range.count == 0)
        return vector_init(out, out->type, VECTOR_FLAT, err);
    TRY(open_rows(schema, array, range, place, &rows, err));
    if (rows.format.storage == ARROW_NULL)
        return vector_append_nulls(out, rows.count, err);
    if (schema->dictionary || rows.format.storage == ARROW_RUN_ENDS) {
        TRY(schema->dictionary ? import_dictionary(&rows, out, err) : import_runs(&rows, out, err));
        return type_is_nested(out->type) ? expand_nested(out, err) : VARVE_OK;
    }

    TRY(import_validity(&rows, out, err));
    switch (rows.format.storage) {
    case ARROW_STRUCT:
        return import_fields(&rows, (struct row_range){rows.start, rows.count}, out, err);
    case ARROW_LIST:
        return import_list(&rows, out, err);
    case ARROW_FIXED_LIST:
        return import_fixed_list(&rows, out, err);
    case ARROW_LIST_VIEWS:
        return import_list_views(&rows, out, err);
    default:
        return arrow_import_values(&rows, out, err);
    }
}

varve_status arrow_array_import(const struct ArrowSchema *schema, const struct ArrowArray *array,
                                struct row_range rows, const struct type *type, uint64_t first_row,
                                struct vector *out, varve_error *err)
{
    const struct place place = {.vector = out, .first_row = first_row};

    *out = (struct vector){.type = type};
    const varve_status rc = import_array(schema, array, rows, &place, out, err);
    if (rc != VARVE_OK)
        vector_reset(out);
    return rc;
}
