#include "column/grow.h"

varve_status grow_check(size_t length, size_t count, varve_error *err)
{
    if (length > VECTOR_MAX_LENGTH || count > VECTOR_MAX_LENGTH - length)
        return error_set(err, VARVE_LIMIT,
                         "one column of a batch is past the limit of %zu rows or bytes",
                         VECTOR_MAX_LENGTH);
    return VARVE_OK;
}

varve_status grow_validity(struct vector *to, size_t count, varve_error *err)
{
    const size_t kept = to->null_count ? to->length : 0;
    const size_t bytes = bitmap_bytes(to->length + count);

    TRY(grow_check(to->length, count, err));
    to->validity.length = bitmap_bytes(kept);
    TRY(buf_resize(&to->validity, bytes, err));
    memset(to->validity.data + bitmap_bytes(kept), 0xFF, bytes - bitmap_bytes(kept));
    if (kept % 8)
        to->validity.data[kept / 8] |= (uint8_t)(0xFF << kept % 8);
    return VARVE_OK;
}

varve_status grow_values(struct vector *to, size_t count, uint8_t **out, varve_error *err)
{
    const size_t width = type_width(to->type);

    TRY(grow_check(to->length, count, err));
    TRY(buf_resize(&to->values, (to->length + count) * width, err));
    *out = to->values.data + to->length * width;
    return VARVE_OK;
}

varve_status grow_offsets(struct vector *to, size_t count, uint32_t **out, varve_error *err)
{
    TRY(grow_check(to->length, count, err));
    TRY(buf_resize(&to->offsets, (to->length + count + 1) * sizeof **out, err));
    *out = vector_offsets(to) + to->length;
    if (to->length == 0)
        **out = 0;
    return VARVE_OK;
}

varve_status grow_bytes(struct vector *to, size_t used, size_t count, uint8_t **out,
                        varve_error *err)
{
    TRY(grow_check(used, count, err));
    TRY(buf_resize(&to->values, used + count, err));
    *out = to->values.data + used;
    return VARVE_OK;
}
