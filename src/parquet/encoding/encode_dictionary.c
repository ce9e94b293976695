#include "parquet/encoding/encode_dictionary.h"

#include <math.h>

#include "base/bits.h"
#include "base/cpu.h"
#include "base/mem.h"
#include "base/radix.h"
#include "column/grow.h"

/* A dictionary for numbers that lie on a grid: integers that are close together, and floats with a
 * few decimals, as most instruments give. Each value is turned into its step on the grid, and the
 * steps that occur are marked and counted. That takes no hashing, and leaves the entries in order.
 */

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

/* `values` are four or eight bytes wide, and `dictionary` has room for their indexes. Without
 * `*on_grid` nothing was decided; with it, no entries mean that there are too many. */
static varve_status grid_dictionary_build(const struct physical_values *values, size_t max_entries,
                                          struct buf *scratch,
                                          struct encoded_dictionary *dictionary, bool *on_grid,
                                          varve_error *err)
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

/* The dictionary of any other values, by hashing. */

enum {
    FIRST_SLOT_BITS = 10,
    SLOTS_PER_ENTRY = 4, /* Sparse, because a second probe is a mispredicted branch. */
};

void encoded_dictionary_reset(struct encoded_dictionary *dictionary)
{
    buf_reset(&dictionary->page);
    buf_reset(&dictionary->indexes);
    dictionary->entries = 0;
}

void dictionary_encoder_reset(struct dictionary_encoder *encoder)
{
    buf_reset(&encoder->words);
    buf_reset(&encoder->slots);
    intern_reset(&encoder->strings);
}

/* The slot that holds `word`, or the empty one where it belongs. A slot is an index plus one. */
static inline uint32_t *find_slot(uint32_t *slots, unsigned bits, const uint64_t *words,
                                  uint64_t word)
{
    size_t at = ((word ^ word >> 32) * UINT64_C(0x9E3779B97F4A7C15)) >> (64 - bits);

    while (slots[at] && words[slots[at] - 1] != word)
        at = (at + 1) & (((size_t)1 << bits) - 1);
    return &slots[at];
}

static varve_status resize_slots(struct dictionary_encoder *encoder,
                                 struct encoded_dictionary *dictionary, unsigned bits,
                                 varve_error *err)
{
    const size_t count = (size_t)1 << bits;

    TRY(buf_resize(&encoder->words, count / SLOTS_PER_ENTRY * sizeof(uint64_t), err));
    TRY(buf_resize(&encoder->slots, count * sizeof(uint32_t), err));

    const uint64_t *words = (const uint64_t *)encoder->words.data;
    uint32_t *slots = (uint32_t *)encoder->slots.data;
    memset(slots, 0, encoder->slots.length);
    for (uint32_t i = 0; i < dictionary->entries; i++)
        *find_slot(slots, bits, words, words[i]) = i + 1;
    return VARVE_OK;
}

/* Indexes values from `at` on until one would be entry number `room`, and returns where it is. */
static size_t index_words(struct dictionary_encoder *encoder, struct encoded_dictionary *dictionary,
                          const struct physical_values *values, size_t at, unsigned bits,
                          size_t room)
{
    const uint8_t *data = values->data;
    const size_t count = values->count;
    const bool wide = values->width == sizeof(uint64_t);
    uint64_t *words = (uint64_t *)encoder->words.data;
    uint32_t *slots = (uint32_t *)encoder->slots.data;
    uint32_t *indexes = (uint32_t *)dictionary->indexes.data;
    size_t entries = dictionary->entries;

    for (; at < count; at++) {
        const uint64_t word = wide ? load_u64(data + 8 * at) : load_u32(data + 4 * at);
        uint32_t *slot = find_slot(slots, bits, words, word);
        if (!*slot) {
            if (entries == room)
                break;
            words[entries++] = word;
            *slot = (uint32_t)entries;
        }
        indexes[at] = *slot - 1;
    }
    dictionary->entries = entries;
    return at;
}

static void put_words(struct dictionary_encoder *encoder, struct encoded_dictionary *dictionary,
                      size_t width)
{
    const uint64_t *words = (const uint64_t *)encoder->words.data;

    for (size_t i = 0; i < dictionary->entries; i++)
        store_u64(dictionary->page.data + i * width, words[i]);
}

static varve_status build_from_words(struct dictionary_encoder *encoder,
                                     struct encoded_dictionary *dictionary,
                                     const struct physical_values *values, size_t max_entries,
                                     varve_error *err)
{
    size_t done = 0;

    TRY(grid_dictionary_build(values, max_entries, &encoder->slots, dictionary,
                              &dictionary->is_sorted, err));
    if (dictionary->is_sorted)
        return VARVE_OK;
    for (unsigned bits = FIRST_SLOT_BITS; done < values->count; bits += 2) {
        if (dictionary->entries == max_entries) {
            dictionary->entries = 0;
            return VARVE_OK;
        }
        TRY(resize_slots(encoder, dictionary, bits, err));
        done = index_words(encoder, dictionary, values, done, bits,
                           MIN(max_entries, ((size_t)1 << bits) / SLOTS_PER_ENTRY));
    }

    TRY(buf_resize(&dictionary->page, dictionary->entries * values->width, err));
    put_words(encoder, dictionary, values->width);
    return VARVE_OK;
}

/* As the first key of a sorted file does. Such values are their own dictionary. */
static bool strictly_rise(const struct physical_values *values)
{
    for (size_t i = 1; i < values->count; i++) {
        if (slice_compare(physical_value(values, i - 1), physical_value(values, i)) >= 0)
            return false;
    }
    return true;
}

static varve_status build_from_bytes(struct dictionary_encoder *encoder,
                                     struct encoded_dictionary *dictionary,
                                     const struct physical_values *values, size_t max_entries,
                                     size_t max_bytes, varve_error *err)
{
    struct intern *strings = &encoder->strings;
    uint32_t *indexes = (uint32_t *)dictionary->indexes.data;

    if (strictly_rise(values)) {
        if (values->count > max_entries)
            return VARVE_OK;
        for (uint32_t i = 0; i < values->count; i++)
            indexes[i] = i;
        encode_plain(values, &dictionary->page);
        dictionary->entries = dictionary->page.length <= max_bytes ? values->count : 0;
        return buf_check(&dictionary->page, err);
    }

    intern_clear(strings);
    for (size_t i = 0; i < values->count; i++) {
        const struct slice value = physical_value(values, i);
        const uint32_t known = strings->count;
        if (i && slice_equal(value, physical_value(values, i - 1))) {
            indexes[i] = indexes[i - 1];
            continue;
        }
        TRY(intern_add(strings, value, &indexes[i], err));
        if (indexes[i] < known)
            continue;

        const struct physical_values entry = physical_range(*values, i, 1);
        encode_plain(&entry, &dictionary->page);
        if (strings->count > max_entries || dictionary->page.length > max_bytes)
            return VARVE_OK;
    }
    dictionary->entries = strings->count;
    return buf_check(&dictionary->page, err);
}

static bool are_words(const struct physical_values *values)
{
    return !values->offsets && (values->width == 4 || values->width == 8);
}

varve_status dictionary_encoder_build(struct dictionary_encoder *encoder,
                                      const struct physical_values *values, size_t max_entries,
                                      size_t max_bytes, struct encoded_dictionary *dictionary,
                                      varve_error *err)
{
    dictionary->entries = 0;
    dictionary->is_sorted = false;
    buf_clear(&dictionary->page);
    buf_clear(&dictionary->indexes);
    TRY(buf_resize(&dictionary->indexes, values->count * sizeof(uint32_t), err));

    if (are_words(values))
        return build_from_words(encoder, dictionary, values,
                                MIN(max_entries, max_bytes / values->width), err);
    return build_from_bytes(encoder, dictionary, values, max_entries, max_bytes, err);
}

varve_status dictionary_encoder_sort(struct dictionary_encoder *encoder,
                                     const struct physical_values *values,
                                     struct encoded_dictionary *dictionary, varve_error *err)
{
    const size_t entries = dictionary->entries;

    if (dictionary->is_sorted || !are_words(values))
        return VARVE_OK;

    /* The hash table has done its work, so its memory serves for the sort. */
    TRY(buf_resize(&encoder->slots, 2 * entries * sizeof(struct radix_item), err));
    struct radix_item *items = (struct radix_item *)encoder->slots.data;
    uint64_t *words = (uint64_t *)encoder->words.data;
    for (uint32_t i = 0; i < entries; i++)
        items[i] = (struct radix_item){words[i], i};
    radix_sort(items, items + entries, entries);

    uint32_t *moved_to = (uint32_t *)(items + entries);
    for (uint32_t i = 0; i < entries; i++) {
        words[i] = items[i].key;
        moved_to[items[i].row] = i;
    }
    put_words(encoder, dictionary, values->width);

    uint32_t *indexes = (uint32_t *)dictionary->indexes.data;
    for (size_t i = 0, count = values->count; i < count; i++)
        indexes[i] = moved_to[indexes[i]];
    return VARVE_OK;
}
