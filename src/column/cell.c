#include "column/cell.h"

void cell_encode(struct buf *out, const struct vector *column, size_t row)
{
    const size_t width = type_width(column->type);
    const bool is_null = vector_is_null(column, row);
    uint32_t range[2] = {(uint32_t)row, (uint32_t)row + 1};

    buf_put_byte(out, is_null);
    if (is_null)
        return;
    if (width) {
        buf_put(out, column->values.data + row * width, width);
        return;
    }
    if (column->type->kind != TYPE_STRUCT) {
        memcpy(range, (const uint32_t *)column->offsets.data + row, sizeof range);
        buf_put_varint(out, range[1] - range[0]);
    }
    if (type_is_bytes(column->type) && range[1] > range[0])
        buf_put(out, column->values.data + range[0], range[1] - range[0]);
    for (size_t i = 0; i < column->child_count; i++) {
        for (size_t at = range[0]; at < range[1]; at++)
            cell_encode(out, &column->children[i], at);
    }
}
