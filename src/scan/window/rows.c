#include "scan/window/rows.h"

size_t columns_want(struct type *columns, const struct field *field)
{
    const int found = type_find_id(columns, field->id);

    if (found >= 0)
        return (size_t)found;
    columns->fields[columns->field_count] = *field;
    return columns->field_count++;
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
