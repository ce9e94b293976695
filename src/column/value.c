#include "column/value.h"

#include <math.h>

static int compare_reals(double a, double b)
{
    if (isnan(a) || isnan(b))
        return (isnan(a) != 0) - (isnan(b) != 0);
    return (a > b) - (a < b);
}

int value_compare(const struct type *type, const struct value *a, const struct value *b)
{
    if (a->is_null || b->is_null)
        return b->is_null - a->is_null;
    if (value_has_bytes(type))
        return slice_compare(a->bytes, b->bytes);
    if (type_is_floating(type))
        return compare_reals(a->real, b->real);
    if (type->kind == TYPE_DECIMAL)
        return (a->decimal > b->decimal) - (a->decimal < b->decimal);
    return (a->integer > b->integer) - (a->integer < b->integer);
}

varve_status value_keep(struct arena *arena, const struct type *type, struct value *value,
                        varve_error *err)
{
    if (value->is_null || !value_has_bytes(type))
        return VARVE_OK;

    const uint8_t *copy = arena_copy(arena, value->bytes.data, value->bytes.length);
    if (!copy)
        return error_no_memory(err);
    value->bytes.data = copy;
    return VARVE_OK;
}
