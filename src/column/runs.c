#include "column/runs.h"

#include "base/mem.h"
#include "column/grow.h"

#define RUNS_AT_ONCE 512
#define LONG_RUN_ROWS 32

varve_status runs_append(struct vector *to, const struct vector *from, const uint32_t *rows,
                         const uint32_t *ends, size_t count, varve_error *err)
{
    if (count == 0)
        return VARVE_OK;

    const uint32_t base = (uint32_t)to->length;
    TRY(grow_check(to->length, ends[count - 1], err));
    TRY(vector_append_copies(to, from, rows[0], ends[0], err));

    const size_t known = to->children->length;
    TRY(vector_append_rows(to->children, from, rows + 1, count - 1, err));
    TRY(buf_resize(&to->values, to->children->length * sizeof *ends, err));
    for (size_t i = 1; i < count; i++)
        VECTOR_DATA(uint32_t, to)[known + i - 1] = base + ends[i];
    to->length = base + ends[count - 1];
    return VARVE_OK;
}

/* `width` is 0 for strings and binary. */
static inline bool repeats_previous(const struct vector *from, size_t width, size_t row)
{
    if (vector_is_null(from, row) || vector_is_null(from, row - 1))
        return vector_is_null(from, row) == vector_is_null(from, row - 1);
    if (!width)
        return slice_equal_short(vector_bytes_at(from, row), vector_bytes_at(from, row - 1));

    const uint8_t *slot = from->values.data + row * width;
    return slice_equal_short(slice_of(slot, width), slice_of(slot - width, width));
}

varve_status runs_append_flat(struct vector *to, const struct vector *from, varve_error *err)
{
    const size_t width = type_width(from->type);

    for (uint32_t row = 0; row < from->length;) {
        const uint32_t first = row;
        uint32_t rows[RUNS_AT_ONCE];
        uint32_t ends[RUNS_AT_ONCE];
        size_t count = 0;

        for (; count < RUNS_AT_ONCE && row < from->length; count++) {
            rows[count] = row++;
            while (row < from->length && repeats_previous(from, width, row))
                row++;
            ends[count] = row - first;
        }
        TRY(runs_append(to, from, rows, ends, count, err));
    }
    return VARVE_OK;
}

/* Copies what it has written, and so twice as much each time. */
static void repeat_bytes(struct slice bytes, size_t count, uint8_t *out, uint32_t *offsets)
{
    const size_t total = bytes.length * count;
    uint32_t offset = offsets[0];

    if (total)
        memcpy(out, bytes.data, bytes.length);
    for (size_t done = bytes.length; done < total; done *= 2)
        memcpy(out + done, out, MIN(done, total - done));
    for (size_t i = 1; i <= count; i++)
        offsets[i] = offset += (uint32_t)bytes.length;
}

static varve_status expand_bytes(struct vector *to, const struct vector *from, varve_error *err)
{
    const struct vector *values = from->children;
    const uint32_t *ends = VECTOR_DATA(uint32_t, from);
    uint32_t *offsets = NULL;
    uint8_t *out = NULL;
    size_t total = 0;

    for (size_t run = 0, row = 0; run < values->length; row = ends[run++])
        total += vector_bytes_at(values, run).length * (ends[run] - row);
    TRY(grow_offsets(to, from->length, &offsets, err));
    TRY(grow_bytes(to, offsets[0], total, &out, err));

    const uint8_t *const readable_end = values->values.data + values->values.length;
    uint32_t offset = offsets[0];
    for (size_t run = 0, row = 0; run < values->length; run++) {
        const struct slice bytes = vector_bytes_at(values, run);

        if (ends[run] - row >= LONG_RUN_ROWS) {
            repeat_bytes(bytes, ends[run] - row, out, offsets + row);
            out += bytes.length * (ends[run] - row);
            row = ends[run];
            offset = offsets[row];
        }
        for (const size_t end = ends[run]; row < end; out += bytes.length) {
            copy_short(out, bytes.data, bytes.length, (size_t)(readable_end - bytes.data));
            offset += (uint32_t)bytes.length;
            offsets[++row] = offset;
        }
    }
    return vector_extend(to, NULL, 0, from->length, err);
}

varve_status runs_expand(struct vector *to, const struct vector *from, varve_error *err)
{
    const struct vector *values = from->children;
    const uint32_t *ends = VECTOR_DATA(uint32_t, from);

    if (from->length && type_is_bytes(from->type) && !values->null_count)
        return expand_bytes(to, from, err);
    for (size_t run = 0, row = 0; run < values->length; row = ends[run++])
        TRY(vector_append_copies(to, values, run, ends[run] - row, err));
    return VARVE_OK;
}
