/* Copying rows chosen one by one: the kernel of every sort and filter. */
#include "base/mem.h"
#include "column/grow.h"

/* Row numbers are translated this many at a time, on the stack. */
#define BLOCK_ROWS 512

/* No AVX2 twin: its gather instruction measured no faster than this loop. */
ALWAYS_INLINE void gather_slots(size_t width, uint8_t *restrict out, const uint8_t *restrict in,
                                const uint32_t *restrict rows, size_t count)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * width, in + rows[i] * width, width);
}

static varve_status gather_fixed(struct vector *to, const struct vector *from, const uint32_t *rows,
                                 size_t count, varve_error *err)
{
    const size_t width = type_width(to->type);
    uint8_t *out = NULL;

    TRY(grow_values(to, count, &out, err));
    FOR_WIDTH(width, gather_slots, out, from->values.data, rows, count);
    return VARVE_OK;
}

/* Writes the offsets of the new rows, and points `*out` at the first of them. */
static varve_status gather_offsets(struct vector *to, const struct vector *from,
                                   const uint32_t *rows, size_t count, uint32_t **out,
                                   varve_error *err)
{
    const uint32_t *in = vector_offsets(from);

    TRY(grow_offsets(to, count, out, err));
    uint32_t *offsets = *out;
    size_t end = offsets[0];
    for (size_t i = 0; i < count; i++) {
        end += in[rows[i] + 1] - in[rows[i]];
        offsets[i + 1] = (uint32_t)end;
    }
    return grow_check(0, end, err);
}

static varve_status gather_bytes(struct vector *to, const struct vector *from, const uint32_t *rows,
                                 size_t count, varve_error *err)
{
    const uint32_t *in = vector_offsets(from);
    const uint8_t *bytes = from->values.data;
    const size_t readable = from->values.length + (from->values.capacity ? BUF_SLACK : 0);
    uint32_t *offsets = NULL;
    uint8_t *out = NULL;

    TRY(gather_offsets(to, from, rows, count, &offsets, err));
    TRY(grow_bytes(to, offsets[0], offsets[count] - offsets[0], &out, err));
    if (offsets[count] == offsets[0])
        return VARVE_OK; /* `bytes` may be NULL. */
    for (size_t i = 0; i < count; i++) {
        const uint32_t start = in[rows[i]];
        const uint32_t length = offsets[i + 1] - offsets[i];
        copy_short(out, bytes + start, length, readable - start);
        out += length;
    }
    return VARVE_OK;
}

static varve_status gather_lists(struct vector *to, const struct vector *from, const uint32_t *rows,
                                 size_t count, varve_error *err)
{
    const uint32_t *in = vector_offsets(from);
    uint32_t *offsets = NULL;
    struct span *spans = NULL;
    varve_status rc = VARVE_OK;

    TRY(gather_offsets(to, from, rows, count, &offsets, err));
    TRY(MEM_NEW(spans, count, err));
    for (size_t i = 0; i < count; i++)
        spans[i] = (struct span){0, in[rows[i]], offsets[i + 1] - offsets[i]};
    for (size_t i = 0; i < to->child_count && rc == VARVE_OK; i++) {
        const struct vector *source = &from->children[i];
        rc = vector_append_spans(&to->children[i], &source, spans, count,
                                 offsets[count] - offsets[0], err);
    }
    mem_free(spans);
    return rc;
}

static varve_status gather_validity(struct vector *to, const struct vector *from,
                                    const uint32_t *rows, size_t count, varve_error *err)
{
    if (!from->null_count)
        return vector_extend(to, NULL, 0, count, err);

    for (size_t done = 0; done < count; done += BLOCK_ROWS) {
        const size_t block = MIN(count - done, BLOCK_ROWS);
        uint64_t words[BLOCK_ROWS / 64];
        for (size_t first = 0; first < block; first += 64) {
            uint64_t word = 0;
            for (size_t i = MIN(block - first, 64); i--;)
                word = 2 * word + bit_get(from->validity.data, rows[done + first + i]);
            words[first / 64] = word;
        }
        TRY(vector_extend(to, (const uint8_t *)words, 0, block, err));
    }
    return VARVE_OK;
}

static varve_status gather_flat(struct vector *to, const struct vector *from, const uint32_t *rows,
                                size_t count, varve_error *err)
{
    if (to->type->kind == TYPE_STRUCT) {
        for (size_t i = 0; i < to->child_count; i++)
            TRY(vector_append_rows(&to->children[i], &from->children[i], rows, count, err));
    } else if (type_is_nested(to->type)) {
        TRY(gather_lists(to, from, rows, count, err));
    } else if (type_is_bytes(to->type)) {
        TRY(gather_bytes(to, from, rows, count, err));
    } else {
        TRY(gather_fixed(to, from, rows, count, err));
    }
    return gather_validity(to, from, rows, count, err);
}

static varve_status gather_into_runs(struct vector *to, const struct vector *from,
                                     const uint32_t *rows, size_t count, varve_error *err)
{
    size_t end = 0;

    for (size_t start = 0; start < count; start = end) {
        while (end < count && rows[end] == rows[start])
            end++;
        TRY(vector_append_copies(to, from, rows[start], end - start, err));
    }
    return VARVE_OK;
}

/* Turns rows of a dictionary or of runs into rows of its child, and gathers those. */
static varve_status gather_encoded(struct vector *to, const struct vector *from,
                                   const uint32_t *rows, size_t count, varve_error *err)
{
    uint32_t indexes[BLOCK_ROWS];
    size_t run = 0;

    for (size_t done = 0; done < count; done += BLOCK_ROWS) {
        const size_t block = MIN(count - done, BLOCK_ROWS);
        if (from->layout == VECTOR_DICTIONARY) {
            gather_slots(sizeof *indexes, (uint8_t *)indexes, from->values.data, rows + done,
                         block);
        } else {
            for (size_t i = 0; i < block; i++) {
                run = vector_seek_run(from, rows[done + i], run);
                indexes[i] = (uint32_t)run;
            }
        }
        TRY(vector_append_rows(to, from->children, indexes, block, err));
    }
    return VARVE_OK;
}

varve_status vector_append_rows(struct vector *to, const struct vector *from, const uint32_t *rows,
                                size_t count, varve_error *err)
{
    if (count == 0)
        return VARVE_OK;
    if (from->layout != VECTOR_FLAT)
        return gather_encoded(to, from, rows, count, err);
    if (to->layout == VECTOR_RUNS)
        return gather_into_runs(to, from, rows, count, err);
    return gather_flat(to, from, rows, count, err);
}

/* Nulls are mostly rare, so the values between them are copied in stretches. */
ALWAYS_INLINE void pack_slots(size_t width, uint8_t *out, const struct vector *from)
{
    const uint8_t *in = from->values.data;
    size_t start = 0;

    for (size_t first = 0; first < from->length; first += 64) {
        const size_t rows = MIN(from->length - first, 64);
        const uint64_t beyond = rows == 64 ? 0 : UINT64_MAX << rows;
        uint64_t word = 0;

        memcpy(&word, from->validity.data + first / 8, bitmap_bytes(rows));
        for (uint64_t nulls = ~(word | beyond); nulls; nulls &= nulls - 1) {
            const size_t row = first + (size_t)__builtin_ctzll(nulls);
            copy_short(out, in + start * width, (row - start) * width,
                       (from->length - start) * width);
            out += (row - start) * width;
            start = row + 1;
        }
    }
    memcpy(out, in + start * width, (from->length - start) * width);
}

varve_status vector_append_present(struct vector *to, const struct vector *from, varve_error *err)
{
    const size_t count = from->length - from->null_count;
    uint32_t rows[BLOCK_ROWS];

    if (!count || !from->null_count)
        return vector_append_range(to, from, 0, count, err);
    if (!type_is_bytes(from->type)) {
        const size_t width = type_width(from->type);
        uint8_t *out = NULL;

        TRY(grow_values(to, count, &out, err));
        FOR_WIDTH(width, pack_slots, out, from);
        return vector_extend(to, NULL, 0, count, err);
    }
    for (size_t first = 0; first < from->length; first += BLOCK_ROWS) {
        size_t kept = 0;

        for (size_t row = first; row < MIN(first + BLOCK_ROWS, from->length); row++) {
            rows[kept] = (uint32_t)row;
            kept += bit_get(from->validity.data, row);
        }
        TRY(gather_bytes(to, from, rows, kept, err));
        TRY(vector_extend(to, NULL, 0, kept, err));
    }
    return VARVE_OK;
}
