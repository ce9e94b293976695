#include "parquet/encoding/encode_grid.h"

#include <math.h>

#include "base/bits.h"
#include "base/cpu.h"
#include "base/mem.h"
#include "column/grow.h"

enum {
    BLOCK_VALUES = 256,
    LANES = 4,
    MAX_DECIMALS = 9,
    STEPS_PER_VALUE = 128, /* On a sparser grid, hashing is faster. */
    MAX_STEPS = 1 << 25,
};

/* Adding this to a smaller number rounds it, and leaves the result in the low bits. */
#define ROUNDER 0x1p52

/* An integer is `origin` plus its step. A float is its step over `scale`, where negative floats
 * take the complement of their magnitude, so that -0.0 has a step of its own. */
struct grid {
    bool floating;
    size_t width;
    double scale;
    uint64_t origin;
    int32_t lowest;
    int32_t highest;
};

/* From values to steps. The compiler turns these loops into vector code. Each returns whether the
 * steps give back the very bits of the values. */

ALWAYS_INLINE uint64_t bits_of(double value)
{
    return load_u64(&value);
}

ALWAYS_INLINE bool step_floats(size_t width, const uint8_t *from, size_t count, double scale,
                               int32_t *restrict steps)
{
    uint64_t wrong = 0;

    for (size_t i = 0; i < count; i++) {
        double value;
        float narrow;
        if (width == sizeof value) {
            memcpy(&value, from + i * width, sizeof value);
        } else {
            memcpy(&narrow, from + i * width, sizeof narrow);
            value = narrow;
        }

        const double rounded = fabs(value) * scale + ROUNDER;
        const uint64_t magnitude = bits_of(rounded) - bits_of(ROUNDER);
        const double back = (rounded - ROUNDER) / scale;
        wrong |= magnitude >> 31;
        if (width == sizeof value) {
            wrong |= (bits_of(back) ^ bits_of(value)) << 1;
        } else {
            const float narrow_back = (float)back;
            wrong |= (uint32_t)((load_u32(&narrow_back) ^ load_u32(&narrow)) << 1);
        }
        steps[i] = (int32_t)(magnitude ^ -(bits_of(value) >> 63));
    }
    return !wrong;
}

ALWAYS_INLINE bool step_longs(const uint8_t *from, size_t count, uint64_t origin,
                              int32_t *restrict steps)
{
    uint64_t wrong = 0;

    for (size_t i = 0; i < count; i++) {
        const uint64_t step = load_u64(from + i * sizeof step) - origin;
        wrong |= (step + (UINT64_C(1) << 31)) >> 32;
        steps[i] = (int32_t)step;
    }
    return !wrong;
}

ALWAYS_INLINE bool step_block(const struct grid *grid, const uint8_t *from, size_t count,
                              int32_t *steps)
{
    if (grid->floating && grid->width == sizeof(double))
        return step_floats(sizeof(double), from, count, grid->scale, steps);
    if (grid->floating)
        return step_floats(sizeof(float), from, count, grid->scale, steps);
    if (grid->width == sizeof(int64_t))
        return step_longs(from, count, grid->origin, steps);
    memcpy(steps, from, count * sizeof *steps);
    return true;
}

static size_t step_count(const struct grid *grid)
{
    return (size_t)((int64_t)grid->highest - grid->lowest) + 1;
}

/* Finds the coarsest grid that holds all the values, unless it is too sparse. */
ALWAYS_INLINE bool find_grid(struct grid *grid, const struct physical_values *values,
                             int32_t *steps)
{
    const size_t most_steps = MIN(values->count * STEPS_PER_VALUE, MAX_STEPS);
    unsigned decimals = 0;

    for (size_t at = 0; at < values->count;) {
        const size_t count = MIN(BLOCK_VALUES, values->count - at);
        if (!step_block(grid, values->data + at * grid->width, count, steps + at)) {
            if (!grid->floating || decimals++ == MAX_DECIMALS)
                return false;
            grid->scale *= 10;
            at = 0;
            continue;
        }

        int32_t lowest = at ? grid->lowest : INT32_MAX;
        int32_t highest = at ? grid->highest : INT32_MIN;
        for (const size_t end = at + count; at < end; at++) {
            lowest = MIN(lowest, steps[at]);
            highest = MAX(highest, steps[at]);
        }
        grid->lowest = lowest;
        grid->highest = highest;
        if (step_count(grid) > most_steps)
            return false;
    }
    return true;
}

static bool find_grid_portable(struct grid *grid, const struct physical_values *values,
                               int32_t *steps)
{
    return find_grid(grid, values, steps);
}

#if HAVE_AVX2
TARGET_AVX2 static bool find_grid_avx2(struct grid *grid, const struct physical_values *values,
                                       int32_t *steps)
{
    return find_grid(grid, values, steps);
}
#endif

/* From steps to entries. */

/* Writes eight bytes, of which the first `width` count. */
ALWAYS_INLINE void put_entry(const struct grid *grid, size_t offset, uint8_t *to)
{
    const int64_t step = grid->lowest + (int64_t)offset;

    if (!grid->floating) {
        store_u64(to, grid->origin + (uint64_t)step);
        return;
    }

    const double magnitude = (double)(step < 0 ? ~step : step) / grid->scale;
    const double value = step < 0 ? -magnitude : magnitude;
    const float narrow = (float)value;
    store_u64(to, grid->width == sizeof value ? bits_of(value) : load_u32(&narrow));
}

/* The steps of a chunk, on their way to becoming its indexes. */
struct ranking {
    struct grid grid;
    uint32_t *steps;
    size_t count;
    size_t max_entries;
    uint8_t *entries; /* Has room for that many. */
    void *scratch;    /* Zeroed. */
};

/* Both of these return the number of entries, or 0 for too many. */

/* With fewer steps than values, each step has a slot for its index. */
static size_t rank_dense(struct ranking job)
{
    const uint32_t lowest = (uint32_t)job.grid.lowest;
    uint32_t *indexes = job.scratch;
    uint32_t entries = 0;

    for (size_t i = 0; i < job.count; i++)
        indexes[job.steps[i] - lowest] = 1;
    for (size_t offset = 0; offset < step_count(&job.grid); offset++) {
        if (!indexes[offset])
            continue;
        if (entries == job.max_entries)
            return 0;
        put_entry(&job.grid, offset, job.entries + entries * job.grid.width);
        indexes[offset] = entries++;
    }
    for (size_t i = 0; i < job.count; i++)
        job.steps[i] = indexes[job.steps[i] - lowest];
    return entries;
}

static size_t word_count(const struct grid *grid)
{
    return step_count(grid) / 64 + 1;
}

ALWAYS_INLINE void mark(uint64_t *marks, uint32_t offset)
{
    marks[offset / 64] |= UINT64_C(1) << offset % 64;
}

/* Otherwise each step has a bit, and its index is the number of bits that are set before it. */
ALWAYS_INLINE size_t rank_sparse(struct ranking job)
{
    const uint32_t lowest = (uint32_t)job.grid.lowest;
    const size_t words = word_count(&job.grid);
    uint64_t *marks = job.scratch;
    uint32_t *before = (uint32_t *)(marks + words);
    size_t entries = 0;

    /* Neighbouring values tend to share a word, and would wait for one another. */
    const size_t stride = job.count / LANES;
    for (size_t i = 0; i < stride; i++) {
        for (size_t lane = 0; lane < LANES; lane++)
            mark(marks, job.steps[lane * stride + i] - lowest);
    }
    for (size_t i = LANES * stride; i < job.count; i++)
        mark(marks, job.steps[i] - lowest);
    for (size_t word = 0; word < words; word++) {
        before[word] = (uint32_t)entries;
        entries += (size_t)__builtin_popcountll(marks[word]);
    }
    if (entries > job.max_entries)
        return 0;

    for (size_t word = 0; word < words; word++) {
        for (uint64_t left = marks[word]; left; left &= left - 1, job.entries += job.grid.width)
            put_entry(&job.grid, word * 64 + (size_t)__builtin_ctzll(left), job.entries);
    }
    for (size_t i = 0; i < job.count; i++) {
        const uint32_t offset = job.steps[i] - lowest;
        const uint64_t lower = marks[offset / 64] & ((UINT64_C(1) << offset % 64) - 1);
        job.steps[i] = before[offset / 64] + (uint32_t)__builtin_popcountll(lower);
    }
    return entries;
}

static size_t rank_sparse_portable(struct ranking job)
{
    return rank_sparse(job);
}

#if HAVE_AVX2
TARGET_AVX2 static size_t rank_sparse_avx2(struct ranking job)
{
    return rank_sparse(job);
}
#endif

varve_status grid_dictionary_build(const struct physical_values *values, size_t max_entries,
                                   struct buf *scratch, struct encoded_dictionary *dictionary,
                                   bool *on_grid, varve_error *err)
{
    struct ranking job = {
        .grid = {.floating = values->floating, .width = values->width, .scale = 1},
        .steps = (uint32_t *)dictionary->indexes.data,
        .count = values->count,
    };

    if (values->count && values->width == sizeof(int64_t))
        job.grid.origin = load_u64(values->data);
    *on_grid = values->count && CPU_PICK(find_grid)(&job.grid, values, (int32_t *)job.steps);
    if (!*on_grid)
        return VARVE_OK;

    const size_t steps = step_count(&job.grid);
    const bool dense = steps <= values->count / 2;
    const size_t words = word_count(&job.grid);
    const size_t zeroed = dense ? steps * sizeof(uint32_t) : words * sizeof(uint64_t);
    job.max_entries = MIN(max_entries, MIN(steps, values->count));
    buf_clear(scratch);
    TRY(buf_reserve(scratch, zeroed + words * sizeof(uint32_t), err));
    TRY(buf_reserve(&dictionary->page, job.max_entries * values->width, err));
    job.scratch = memset(scratch->data, 0, zeroed);
    job.entries = dictionary->page.data;

    dictionary->entries = dense ? rank_dense(job) : CPU_PICK(rank_sparse)(job);
    dictionary->page.length = dictionary->entries * values->width;
    return VARVE_OK;
}
