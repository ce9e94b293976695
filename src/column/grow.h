/* Making room in a flat vector, for the kernels of this folder. None of these changes the length:
 * the kernel adds its rows to that once it has written them. */
#ifndef COLUMN_GROW_H
#define COLUMN_GROW_H

#include "column/vector.h"

/* Kernels are written once for any width, and compiled again for each constant one. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Calls `kernel(width, ...)`, with a constant for the usual widths. */
#define FOR_WIDTH(width, kernel, ...)   \
    do {                                \
        if ((width) == 8)               \
            kernel(8, __VA_ARGS__);     \
        else if ((width) == 4)          \
            kernel(4, __VA_ARGS__);     \
        else if ((width) == 1)          \
            kernel(1, __VA_ARGS__);     \
        else if ((width) == 16)         \
            kernel(16, __VA_ARGS__);    \
        else                            \
            kernel(width, __VA_ARGS__); \
    } while (0)

static inline uint32_t *vector_offsets(const struct vector *vector)
{
    return (uint32_t *)vector->offsets.data;
}

static inline bool type_has_offsets(const struct type *type)
{
    return type_is_bytes(type) || type->kind == TYPE_LIST || type->kind == TYPE_MAP;
}

/* VARVE_LIMIT unless `count` can be added to `length` rows, elements or bytes. */
varve_status grow_check(size_t length, size_t count, varve_error *err);

/* Makes the bitmap cover `count` more rows, all marked as values. */
varve_status grow_validity(struct vector *to, size_t count, varve_error *err);

/* Points `*out` at `count` new slots of a type of fixed width. */
varve_status grow_values(struct vector *to, size_t count, uint8_t **out, varve_error *err);

/* Points `*out` at the last offset, after which `count` more follow. */
varve_status grow_offsets(struct vector *to, size_t count, uint32_t **out, varve_error *err);

/* Points `*out` at room for `count` bytes of strings after the first `used`. */
varve_status grow_bytes(struct vector *to, size_t used, size_t count, uint8_t **out,
                        varve_error *err);

/* Copies into owned memory. A short range goes as one block, which may run into the slack of the
 * target but never past `readable` bytes of the source. */
ALWAYS_INLINE void copy_short(uint8_t *to, const uint8_t *from, size_t length, size_t readable)
{
    if (length <= 32 && readable >= 32)
        memcpy(to, from, 32);
    else if (length <= BUF_SLACK && readable >= BUF_SLACK)
        memcpy(to, from, BUF_SLACK);
    else if (length)
        memcpy(to, from, length);
}

/* vector_find_run for a row that is likely in run `hint` or the next. Any hint is safe. */
static inline size_t vector_seek_run(const struct vector *runs, size_t row, size_t hint)
{
    const uint32_t *ends = VECTOR_DATA(uint32_t, runs);
    const size_t run_count = runs->children[0].length;

    if (hint < run_count && (hint == 0 || ends[hint - 1] <= row)) {
        if (row < ends[hint])
            return hint;
        if (row < ends[hint + 1])
            return hint + 1;
    }
    return vector_find_run(runs, row);
}

/* Adds `count` copies of one row of the flat primitive vector `from` to a flat or runs vector. */
varve_status vector_append_copies(struct vector *to, const struct vector *from, size_t row,
                                  size_t count, varve_error *err);

#endif
