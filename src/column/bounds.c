#include "column/bounds.h"

#include <math.h>

#include "base/cpu.h"
#include "base/mem.h"
#include "column/bitmap.h"
#include "column/grow.h"

/* Each kernel keeps this many bytes of running minima, and of maxima, so that the compiler turns
 * its inner loop into vector instructions. A comparison with NaN is false, which leaves it out. */
#define LANE_BYTES 64

#define DEFINE_KERNEL(name, attributes, T, Count, member, least, most)             \
    attributes static void name(const T *values, size_t count, struct bounds *out) \
    {                                                                              \
        enum {                                                                     \
            LANES = LANE_BYTES / sizeof(T)                                         \
        };                                                                         \
        T lower[LANES];                                                            \
        T upper[LANES];                                                            \
        Count nans[LANES] = {0};                                                   \
        for (size_t lane = 0; lane < LANES; lane++) {                              \
            lower[lane] = (most);                                                  \
            upper[lane] = (least);                                                 \
        }                                                                          \
        for (; count >= LANES; count -= LANES, values += LANES) {                  \
            _Pragma("GCC unroll 1") for (size_t lane = 0; lane < LANES; lane++)    \
                TAKE(lane, values[lane]);                                          \
        }                                                                          \
        for (size_t lane = 0; lane < count; lane++)                                \
            TAKE(lane, values[lane]);                                              \
        for (size_t lane = 1; lane < LANES; lane++) {                              \
            lower[0] = MIN(lower[lane], lower[0]);                                 \
            upper[0] = MAX(upper[lane], upper[0]);                                 \
            nans[0] += nans[lane];                                                 \
        }                                                                          \
        out->lower = (struct value){lower[0] > upper[0], .member = lower[0]};      \
        out->upper = (struct value){lower[0] > upper[0], .member = upper[0]};      \
        out->nan_count = nans[0];                                                  \
    }

#define TAKE(lane, value)                                                          \
    (lower[lane] = MIN(value, lower[lane]), upper[lane] = MAX(value, upper[lane]), \
     nans[lane] += (value) != values[lane])

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_KERNELS(suffix, attributes)                                                     \
    DEFINE_KERNEL(int32_##suffix, attributes, int32_t, int32_t, integer, INT32_MIN, INT32_MAX) \
    DEFINE_KERNEL(int64_##suffix, attributes, int64_t, int64_t, integer, INT64_MIN, INT64_MAX) \
    DEFINE_KERNEL(float_##suffix, attributes, float, int32_t, real, -INFINITY, INFINITY)       \
    DEFINE_KERNEL(double_##suffix, attributes, double, int64_t, real, -INFINITY, INFINITY)
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_KERNELS(portable, )
#if HAVE_AVX2
DEFINE_KERNELS(avx2, TARGET_AVX2)
#endif

void bounds_add(const struct type *type, struct bounds *total, const struct bounds *part)
{
    if (!part->lower.is_null) {
        if (total->lower.is_null || value_compare(type, &part->lower, &total->lower) < 0)
            total->lower = part->lower;
        if (value_compare(type, &part->upper, &total->upper) > 0)
            total->upper = part->upper;
    }
    total->value_count += part->value_count;
    total->null_count += part->null_count;
    total->nan_count += part->nan_count;
}

/* Adds `count` rows that all hold one row of the flat vector `values`. */
static void add_copies(const struct vector *values, size_t row, size_t count, struct bounds *total)
{
    const struct value value = vector_get(values, row);
    struct bounds part = BOUNDS_EMPTY;

    part.value_count = (int64_t)count;
    if (value.is_null)
        part.null_count = part.value_count;
    else if (type_is_floating(values->type) && isnan(value.real))
        part.nan_count = part.value_count;
    else
        part.lower = part.upper = value;
    bounds_add(values->type, total, &part);
}

static void bytes_bounds(const struct vector *vector, size_t start, size_t count,
                         struct bounds *out)
{
    struct slice lower = vector_bytes_at(vector, start);
    struct slice upper = lower;

    for (size_t row = start + 1; row < start + count; row++) {
        const struct slice bytes = vector_bytes_at(vector, row);
        if (slice_compare(bytes, upper) > 0)
            upper = bytes;
        else if (slice_compare(bytes, lower) < 0)
            lower = bytes;
    }
    out->lower = (struct value){.bytes = lower};
    out->upper = (struct value){.bytes = upper};
}

static bool has_kernel(const struct type *type)
{
    return !value_has_bytes(type) && type_width(type) >= 4 && type_width(type) <= 8;
}

/* Adds `count` numbers, none of them null, of a type that has a kernel. */
static void add_numbers(const struct type *type, const void *values, size_t count,
                        struct bounds *total)
{
    struct bounds part = {.value_count = (int64_t)count};

    if (type->kind == TYPE_DOUBLE)
        CPU_PICK(double)(values, count, &part);
    else if (type->kind == TYPE_FLOAT)
        CPU_PICK(float)(values, count, &part);
    else if (type_width(type) == 8)
        CPU_PICK(int64)(values, count, &part);
    else
        CPU_PICK(int32)(values, count, &part);
    bounds_add(type, total, &part);
}

/* Packs the values among some rows to the front of `out`, and counts them in `*kept`. */
ALWAYS_INLINE void pack_values(size_t width, const struct vector *vector, size_t start,
                               size_t count, uint8_t *out, size_t *kept)
{
    size_t used = 0;

    for (size_t row = start; row < start + count; row++) {
        memcpy(out + used * width, vector->values.data + row * width, width);
        used += bit_get(vector->validity.data, row);
    }
    *kept = used;
}

static void add_numbers_with_nulls(const struct vector *vector, size_t start, size_t count,
                                   struct bounds *total)
{
    union {
        int32_t int32[2048];
        int64_t int64[1024];
        float float32[2048];
        double float64[1024];
    } block;

    for (size_t done = 0; done < count; done += COUNT_OF(block.int64)) {
        const size_t rows = MIN(count - done, COUNT_OF(block.int64));
        size_t kept = 0;
        if (type_width(vector->type) == 8)
            pack_values(8, vector, start + done, rows, (uint8_t *)&block, &kept);
        else
            pack_values(4, vector, start + done, rows, (uint8_t *)&block, &kept);
        add_numbers(vector->type, &block, kept, total);
        total->value_count += (int64_t)(rows - kept);
        total->null_count += (int64_t)(rows - kept);
    }
}

static void add_flat(const struct vector *vector, size_t start, size_t count, struct bounds *total)
{
    const struct type *type = vector->type;
    const bool has_nulls =
        vector->null_count && bitmap_count(vector->validity.data, start, count) < count;

    if (has_kernel(type) && has_nulls) {
        add_numbers_with_nulls(vector, start, count, total);
    } else if (has_kernel(type)) {
        add_numbers(type, vector->values.data + start * type_width(type), count, total);
    } else if (type_is_bytes(type) && !has_nulls) {
        bytes_bounds(vector, start, count, total);
        total->value_count = (int64_t)count;
    } else {
        for (size_t row = start; row < start + count; row++)
            add_copies(vector, row, 1, total);
    }
}

static void add_runs(const struct vector *vector, size_t start, size_t count, struct bounds *total)
{
    const uint32_t *ends = VECTOR_DATA(uint32_t, vector);
    const size_t end = start + count;
    size_t run = vector_find_run(vector, start);

    /* Only nulls and NaNs need the lengths of their runs. */
    if (!vector->children->null_count && !type_is_floating(vector->type)) {
        add_flat(vector->children, run, vector_find_run(vector, end - 1) - run + 1, total);
        total->value_count = (int64_t)count;
        return;
    }
    for (; start < end; run++) {
        const size_t stop = MIN(ends[run], end);
        add_copies(vector->children, run, stop - start, total);
        start = stop;
    }
}

static void add_dictionary(const struct vector *vector, size_t start, size_t count,
                           struct bounds *total)
{
    const uint32_t *indexes = VECTOR_DATA(uint32_t, vector) + start;
    size_t end = 0;

    for (size_t first = 0; first < count; first = end) {
        while (end < count && indexes[end] == indexes[first])
            end++;
        add_copies(vector->children, indexes[first], end - first, total);
    }
}

struct bounds vector_bounds(const struct vector *vector, size_t start, size_t count)
{
    struct bounds total = BOUNDS_EMPTY;

    if (count == 0)
        return total;
    if (vector->layout == VECTOR_RUNS)
        add_runs(vector, start, count, &total);
    else if (vector->layout == VECTOR_DICTIONARY)
        add_dictionary(vector, start, count, &total);
    else
        add_flat(vector, start, count, &total);

    if (type_is_floating(vector->type) && !total.lower.is_null) {
        if (total.lower.real == 0)
            total.lower.real = -0.0;
        if (total.upper.real == 0)
            total.upper.real = 0.0;
    }
    return total;
}
