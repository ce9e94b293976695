#include "scan/window/rows.h"

#include <math.h>

size_t columns_want(struct type *columns, const struct field *field)
{
    const int found = type_find_id(columns, field->id);

    if (found >= 0)
        return (size_t)found;
    columns->fields[columns->field_count] = *field;
    return columns->field_count++;
}

static bool want_input(void *columns, const struct field *field)
{
    columns_want(columns, field);
    return true;
}

void columns_want_inputs(struct type *columns, const struct expression *expression)
{
    expression_visit_fields(expression, want_input, columns);
}

varve_status columns_check_pair(const struct field *left, const struct field *right,
                                varve_error *err)
{
    if (!left->type.flavor && (type_equal(&left->type, &right->type) ||
                               (type_is_integer(&left->type) && type_is_integer(&right->type))))
        return VARVE_OK;
    return error_set(err, VARVE_UNSUPPORTED, "'%s' and '%s' differ in type", left->name,
                     right->name);
}

const struct vector *rows_find_column(const void *rows, const struct field *field)
{
    const struct vector *vector = rows;

    return &vector->children[type_find_id(vector->type, field->id)];
}

bool rows_can_rank(const struct type *type)
{
    return !type->flavor && (type->kind != TYPE_DECIMAL || type->precision <= 18) &&
           type->kind <= TYPE_TIMESTAMPTZ_NS;
}

/* Rises as the value does, with NaN on top. */
static int64_t key_of_real(double value)
{
    int64_t bits;

    value += 0.0;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? INT64_MAX : bits ^ (int64_t)((uint64_t)(bits >> 63) >> 1);
}

varve_status rows_rank(const struct vector *column, bool reversed, struct buf *scratch,
                       int64_t **out, varve_error *err)
{
    const int64_t flip = reversed ? -1 : 0;
    const size_t count = column->length;

    TRY(buf_resize(scratch, count * sizeof **out, err));
    int64_t *restrict keys = *out = (int64_t *)scratch->data;

#define CONVERT(T, convert)            \
    for (size_t i = 0; i < count; i++) \
    keys[i] = convert(VECTOR_DATA(const T, column)[i]) ^ flip

    if (column->type->kind == TYPE_DOUBLE) {
        CONVERT(double, key_of_real);
    } else if (column->type->kind == TYPE_FLOAT) {
        CONVERT(float, key_of_real);
    } else if (column->type->kind == TYPE_DECIMAL) {
        CONVERT(int128, (int64_t));
    } else if (type_width(column->type) == sizeof(int64_t)) {
        CONVERT(int64_t, (int64_t));
    } else if (type_width(column->type) == sizeof(int32_t)) {
        CONVERT(int32_t, (int64_t));
    } else {
        CONVERT(uint8_t, (int64_t));
    }
#undef CONVERT
    return VARVE_OK;
}

bool filter_fixes(const struct predicate *filter, const struct field *field, struct value *out)
{
    for (size_t i = 0; filter->op == PREDICATE_AND && i < filter->child_count; i++) {
        if (filter_fixes(&filter->children[i], field, out))
            return true;
    }
    if (!predicate_is_leaf(filter) || filter->field->id != field->id)
        return false;
    *out = filter->value_count ? filter->values[0] : VALUE_NULL;
    return filter->op == PREDICATE_IS_NULL ||
           (filter->op == PREDICATE_IN && filter->value_count <= 1);
}

varve_status rows_set_null(struct vector *vector, size_t row, varve_error *err)
{
    if (vector_is_null(vector, row))
        return VARVE_OK;
    if (vector->null_count == 0) {
        TRY(buf_resize(&vector->validity, (vector->length + 7) / 8, err));
        memset(vector->validity.data, 0xFF, vector->validity.length);
    }
    vector->validity.data[row / 8] &= (uint8_t) ~(1U << row % 8);
    vector->null_count++;
    return VARVE_OK;
}

varve_status rows_gather(struct vector *to, const struct vector *from, const uint32_t *rows,
                         size_t count, struct buf *scratch, varve_error *err)
{
    const size_t first = to->length;
    uint32_t missing = 0;

    for (size_t i = 0; i < count; i++)
        missing += rows[i] == NO_ROW;
    if (missing == count)
        return vector_append_nulls(to, count, err);
    if (missing == 0)
        return vector_append_rows(to, from, rows, count, err);

    TRY(buf_resize(scratch, count * sizeof *rows, err));
    uint32_t *present = (uint32_t *)scratch->data;
    for (size_t i = 0; i < count; i++)
        present[i] = rows[i] == NO_ROW ? 0 : rows[i];
    TRY(vector_append_rows(to, from, present, count, err));
    for (size_t i = 0; missing; i++) {
        if (rows[i] == NO_ROW) {
            TRY(rows_set_null(to, first + i, err));
            missing--;
        }
    }
    return VARVE_OK;
}
