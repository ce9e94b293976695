#include "column/identical.h"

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
