/* The life of a vector, and single values in and out. Bulk copies are in copy.c. */
#include "column/vector.h"

#include <assert.h>

#include "base/mem.h"
#include "column/bitmap.h"
#include "column/grow.h"
#include "column/runs.h"

varve_status vector_init(struct vector *vector, const struct type *type, enum vector_layout layout,
                         varve_error *err)
{
    const bool flat = layout == VECTOR_FLAT;
    const size_t child_count = flat ? type->field_count : 1;
    varve_status rc = VARVE_OK;

    assert(flat || !type_is_nested(type));
    *vector = (struct vector){.type = type, .layout = layout};
    if (child_count)
        TRY_DONE(MEM_NEW(vector->children, child_count, err));
    vector->child_count = child_count;
    for (size_t i = 0; i < child_count; i++) {
        const struct type *child_type = flat ? &type->fields[i].type : type;
        TRY_DONE(vector_init(&vector->children[i], child_type, VECTOR_FLAT, err));
    }
done:
    if (rc != VARVE_OK)
        vector_reset(vector);
    return rc;
}

void vector_reset(struct vector *vector)
{
    for (size_t i = 0; i < vector->child_count; i++)
        vector_reset(&vector->children[i]);
    mem_free(vector->children);
    buf_reset(&vector->validity);
    buf_reset(&vector->values);
    buf_reset(&vector->offsets);
    *vector = (struct vector){0};
}

void vector_clear(struct vector *vector)
{
    for (size_t i = 0; i < vector->child_count; i++)
        vector_clear(&vector->children[i]);
    buf_clear(&vector->validity);
    buf_clear(&vector->values);
    buf_clear(&vector->offsets);
    vector->length = 0;
    vector->null_count = 0;
}

size_t vector_bytes(const struct vector *vector)
{
    size_t bytes = vector->values.length + vector->offsets.length;

    if (vector->null_count)
        bytes += vector->validity.length;
    for (size_t i = 0; i < vector->child_count; i++)
        bytes += vector_bytes(&vector->children[i]);
    return bytes;
}

size_t vector_find_run(const struct vector *runs, size_t row)
{
    const uint32_t *ends = VECTOR_DATA(uint32_t, runs);
    size_t first = 0;

    for (size_t count = runs->children[0].length; count > 1; count -= count / 2)
        first += ends[first + count / 2 - 1] <= row ? count / 2 : 0;
    return first;
}

struct value vector_get(const struct vector *vector, size_t row)
{
    if (vector->layout == VECTOR_DICTIONARY)
        return vector_get(vector->children, VECTOR_DATA(uint32_t, vector)[row]);
    if (vector->layout == VECTOR_RUNS)
        return vector_get(vector->children, vector_find_run(vector, row));
    if (vector_is_null(vector, row))
        return VALUE_NULL;

    switch (vector->type->kind) {
    case TYPE_BOOLEAN:
        return (struct value){.integer = vector->values.data[row]};
    case TYPE_INT:
    case TYPE_DATE:
        return (struct value){.integer = VECTOR_DATA(int32_t, vector)[row]};
    case TYPE_FLOAT:
        return (struct value){.real = VECTOR_DATA(float, vector)[row]};
    case TYPE_DOUBLE:
        return (struct value){.real = VECTOR_DATA(double, vector)[row]};
    case TYPE_DECIMAL:
        return (struct value){.decimal = VECTOR_DATA(int128, vector)[row]};
    case TYPE_UUID:
    case TYPE_FIXED: {
        const size_t width = type_width(vector->type);
        return (struct value){.bytes = slice_of(vector->values.data + row * width, width)};
    }
    case TYPE_STRING:
    case TYPE_BINARY:
        return (struct value){.bytes = vector_bytes_at(vector, row)};
    default:
        assert(!type_is_nested(vector->type));
        return (struct value){.integer = VECTOR_DATA(int64_t, vector)[row]};
    }
}

varve_status vector_extend(struct vector *vector, const uint8_t *validity, size_t first_bit,
                           size_t count, varve_error *err)
{
    TRY(grow_check(vector->length, count, err));

    const size_t nulls = validity ? count - bitmap_count(validity, first_bit, count) : 0;
    if (nulls || vector->null_count)
        TRY(grow_validity(vector, count, err));
    if (nulls)
        bitmap_copy(vector->validity.data, vector->length, validity, first_bit, count);
    vector->null_count += nulls;
    vector->length += count;
    return VARVE_OK;
}

/* The bytes that stand for a row of a flat primitive vector. */
static struct slice stored_bytes(const struct vector *vector, size_t row)
{
    if (type_is_bytes(vector->type))
        return vector_bytes_at(vector, row);

    const size_t width = type_width(vector->type);
    return slice_of(vector->values.data + row * width, width);
}

ALWAYS_INLINE void fill_slots(size_t width, uint8_t *restrict out, const uint8_t *restrict slot,
                              size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * width, slot, width);
}

static varve_status fill_flat(struct vector *to, struct slice bytes, size_t count, varve_error *err)
{
    uint8_t *out = NULL;

    if (type_is_bytes(to->type)) {
        uint32_t *offsets = NULL;
        TRY(grow_offsets(to, count, &offsets, err));
        TRY(grow_check(0, bytes.length, err));
        const uint32_t base = offsets[0];
        TRY(grow_bytes(to, base, bytes.length * count, &out, err));
        for (uint32_t i = 1; i <= count; i++)
            offsets[i] = base + i * (uint32_t)bytes.length;
    } else {
        assert(bytes.length == type_width(to->type));
        TRY(grow_values(to, count, &out, err));
    }

    if (count > 4 && bytes.length && bytes.length <= 32 && type_is_bytes(to->type)) {
        uint8_t block[32] = {0};
        memcpy(block, bytes.data, bytes.length);
        for (size_t i = 0; i < count; i++)
            memcpy(out + i * bytes.length, block, sizeof block);
    } else if (bytes.length) {
        FOR_WIDTH(bytes.length, fill_slots, out, bytes.data, count);
    }
    return vector_extend(to, NULL, 0, count, err);
}

/* Adds `count` copies of the value stored as `*bytes`, or of null, to the last run if it holds the
 * same bits, else as a new run. */
static varve_status add_run(struct vector *to, const struct slice *bytes, size_t count,
                            varve_error *err)
{
    struct vector *values = to->children;
    bool same = false;

    TRY(grow_check(to->length, count, err));
    if (values->length && vector_is_null(values, values->length - 1))
        same = !bytes;
    else if (values->length && bytes)
        same = slice_equal(*bytes, stored_bytes(values, values->length - 1));

    if (!same)
        TRY(bytes ? fill_flat(values, *bytes, 1, err) : vector_append_nulls(values, 1, err));
    TRY(buf_resize(&to->values, values->length * sizeof(uint32_t), err));
    to->length += count;
    VECTOR_DATA(uint32_t, to)[values->length - 1] = (uint32_t)to->length;
    return VARVE_OK;
}

static varve_status append_stored(struct vector *to, struct slice bytes, size_t count,
                                  varve_error *err)
{
    assert(to->layout != VECTOR_DICTIONARY);
    if (count == 0)
        return VARVE_OK;
    if (to->layout == VECTOR_RUNS)
        return add_run(to, &bytes, count, err);
    return fill_flat(to, bytes, count, err);
}

varve_status vector_append_copies(struct vector *to, const struct vector *from, size_t row,
                                  size_t count, varve_error *err)
{
    if (vector_is_null(from, row))
        return vector_append_nulls(to, count, err);
    return append_stored(to, stored_bytes(from, row), count, err);
}

static varve_status add_dictionary_entry(struct vector *to, const struct value *value, size_t count,
                                         varve_error *err)
{
    const uint32_t index = (uint32_t)to->children[0].length;

    TRY(grow_check(to->length, count, err));
    TRY(vector_append_value(&to->children[0], value, 1, err));
    TRY(buf_resize(&to->values, (to->length + count) * sizeof index, err));
    for (size_t i = 0; i < count; i++)
        VECTOR_DATA(uint32_t, to)[to->length++] = index;
    return VARVE_OK;
}

varve_status vector_append_value(struct vector *to, const struct value *value, size_t count,
                                 varve_error *err)
{
    if (to->layout == VECTOR_DICTIONARY)
        return add_dictionary_entry(to, value, count, err);
    if (value->is_null)
        return vector_append_nulls(to, count, err);
    if (value_has_bytes(to->type))
        return append_stored(to, value->bytes, count, err);
    if (to->type->kind == TYPE_FLOAT) {
        const float narrow = (float)value->real;
        return append_stored(to, slice_of(&narrow, sizeof narrow), count, err);
    }
    /* On a little-endian host, every other number is stored as the first bytes of the union. */
    assert(!type_is_nested(to->type));
    return append_stored(to, slice_of(&value->decimal, type_width(to->type)), count, err);
}

varve_status vector_append_nulls(struct vector *to, size_t count, varve_error *err)
{
    assert(to->layout != VECTOR_DICTIONARY);
    if (count == 0)
        return VARVE_OK;
    if (to->layout == VECTOR_RUNS)
        return add_run(to, NULL, count, err);

    if (type_has_offsets(to->type)) {
        uint32_t *offsets = NULL;
        TRY(grow_offsets(to, count, &offsets, err));
        const uint32_t end = offsets[0];
        for (size_t i = 1; i <= count; i++)
            offsets[i] = end;
    } else if (to->type->kind == TYPE_STRUCT) {
        for (size_t i = 0; i < to->child_count; i++)
            TRY(vector_append_nulls(&to->children[i], count, err));
    } else {
        uint8_t *out = NULL;
        TRY(grow_values(to, count, &out, err));
        memset(out, 0, count * type_width(to->type));
    }
    TRY(grow_validity(to, count, err));
    bitmap_fill(to->validity.data, to->length, count, false);
    to->null_count += count;
    to->length += count;
    return VARVE_OK;
}

varve_status vector_flatten(struct vector *vector, varve_error *err)
{
    if (vector->layout == VECTOR_FLAT)
        return VARVE_OK;

    struct vector flat = {.type = vector->type};
    const varve_status rc = vector->layout == VECTOR_RUNS
                                ? runs_expand(&flat, vector, err)
                                : vector_append_range(&flat, vector, 0, vector->length, err);
    if (rc != VARVE_OK) {
        vector_reset(&flat);
        return rc;
    }
    vector_reset(vector);
    *vector = flat;
    return VARVE_OK;
}

static bool children_are_identical(const struct vector *a, size_t a_row, const struct vector *b,
                                   size_t b_row, size_t rows)
{
    for (size_t i = 0; i < a->child_count; i++) {
        for (size_t row = 0; row < rows; row++) {
            if (!rows_are_identical(&a->children[i], a_row + row, &b->children[i], b_row + row))
                return false;
        }
    }
    return true;
}

bool rows_are_identical(const struct vector *a, size_t a_row, const struct vector *b, size_t b_row)
{
    const size_t width = type_width(a->type);

    if (vector_is_null(a, a_row) || vector_is_null(b, b_row))
        return vector_is_null(a, a_row) && vector_is_null(b, b_row);
    if (width)
        return memcmp(a->values.data + a_row * width, b->values.data + b_row * width, width) == 0;
    if (type_is_bytes(a->type))
        return slice_equal(vector_bytes_at(a, a_row), vector_bytes_at(b, b_row));
    if (a->type->kind == TYPE_STRUCT)
        return children_are_identical(a, a_row, b, b_row, 1);

    const uint32_t *first = (const uint32_t *)a->offsets.data + a_row;
    const uint32_t *second = (const uint32_t *)b->offsets.data + b_row;
    return first[1] - first[0] == second[1] - second[0] &&
           children_are_identical(a, first[0], b, second[0], first[1] - first[0]);
}
