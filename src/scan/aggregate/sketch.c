#include "scan/aggregate/sketch.h"

#include <float.h>
#include <stdlib.h>

#include "base/mem.h"

#define FORMAT_VERSION 1
#define FEWEST_SLOTS 16

/* A slot of the hash table, which is free while its count is 0. */
struct bin {
    int64_t number;
    uint64_t count;
};

static size_t slot_count(const struct sketch *sketch)
{
    return sketch->table.length / sizeof(struct bin);
}

static inline struct bin *find_slot(const struct sketch *sketch, int64_t number)
{
    struct bin *slots = (struct bin *)sketch->table.data;
    const size_t mask = slot_count(sketch) - 1;
    const uint64_t folded = (uint64_t)number ^ (uint64_t)number >> 32;
    size_t slot = (folded * 0x9E3779B97F4A7C15) >> __builtin_clzll(mask);

    while (slots[slot].count && slots[slot].number != number)
        slot = (slot + 1) & mask;
    return &slots[slot];
}

static inline void put(struct sketch *sketch, int64_t number, uint64_t count)
{
    struct bin *bin = find_slot(sketch, number);

    sketch->bin_count += bin->count == 0;
    *bin = (struct bin){number, bin->count + count};
}

/* `out` has room for SKETCH_BINS + 1. */
static size_t list_bins(const struct sketch *sketch, struct bin *out)
{
    const struct bin *slots = (const struct bin *)sketch->table.data;
    size_t count = 0;

    for (size_t i = 0; i < slot_count(sketch); i++) {
        if (slots[i].count)
            out[count++] = slots[i];
    }
    return count;
}

/* Makes the table anew with wider bins, a quarter full at most. */
static void rebuild(struct sketch *sketch, uint32_t more_bits)
{
    struct bin bins[SKETCH_BINS + 1];
    const size_t count = list_bins(sketch, bins);
    size_t slots = MAX(slot_count(sketch), FEWEST_SLOTS);

    while (slots < 4 * MIN(count + 1, SKETCH_BINS))
        slots *= 2;
    if (buf_resize(&sketch->table, slots * sizeof(struct bin), NULL) != VARVE_OK) {
        buf_reset(&sketch->table);
        *sketch = (struct sketch){.table.failed = true};
        return;
    }
    memset(sketch->table.data, 0, sketch->table.length);
    sketch->bin_count = 0;
    sketch->dropped_bits += more_bits;
    for (size_t i = 0; i < count; i++)
        put(sketch, bins[i].number >> more_bits, bins[i].count);
}

static inline void add_rank(struct sketch *sketch, int64_t rank, uint64_t count)
{
    if (slot_count(sketch) < 4 * MIN((size_t)sketch->bin_count + 1, SKETCH_BINS) &&
        !sketch->table.failed)
        rebuild(sketch, 0);
    if (sketch->table.failed)
        return;
    put(sketch, rank >> sketch->dropped_bits, count);
    while (sketch->bin_count > SKETCH_BINS)
        rebuild(sketch, 1);
}

void sketch_add(struct sketch *sketch, const double *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_rank(sketch, double_rank(values[i]), 1);
}

static int64_t first_rank(int64_t number, uint32_t dropped_bits)
{
    return (int64_t)((uint64_t)number << dropped_bits);
}

static void widen_to(struct sketch *sketch, uint32_t dropped_bits)
{
    if (dropped_bits > sketch->dropped_bits && !sketch->table.failed)
        rebuild(sketch, dropped_bits - sketch->dropped_bits);
}

void sketch_merge(struct sketch *sketch, const struct sketch *other)
{
    const struct bin *slots = (const struct bin *)other->table.data;

    sketch->table.failed |= other->table.failed;
    widen_to(sketch, other->dropped_bits);
    for (size_t i = 0; i < slot_count(other); i++) {
        if (slots[i].count)
            add_rank(sketch, first_rank(slots[i].number, other->dropped_bits), slots[i].count);
    }
}

static int compare_bins(const void *a, const void *b)
{
    const int64_t left = ((const struct bin *)a)->number;
    const int64_t right = ((const struct bin *)b)->number;

    return (left > right) - (left < right);
}

static size_t sort_bins(const struct sketch *sketch, struct bin *out)
{
    const size_t count = list_bins(sketch, out);

    qsort(out, count, sizeof *out, compare_bins);
    return count;
}

void sketch_encode(const struct sketch *sketch, struct buf *out)
{
    struct bin bins[SKETCH_BINS + 1];
    const size_t count = sort_bins(sketch, bins);

    if (count == 0)
        return;
    buf_put_byte(out, FORMAT_VERSION);
    buf_put_byte(out, (uint8_t)sketch->dropped_bits);
    for (size_t i = 0; i < count; i++) {
        buf_put_varint(out, (uint64_t)bins[i].number - (i ? (uint64_t)bins[i - 1].number : 0));
        buf_put_varint(out, bins[i].count);
    }
}

static bool take_varint(struct slice *bytes, uint64_t *out)
{
    *out = 0;
    for (unsigned shift = 0; shift < 64 && bytes->length; shift += 7) {
        const uint8_t byte = *bytes->data;

        *bytes = slice_of(bytes->data + 1, bytes->length - 1);
        *out |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

bool sketch_absorb(struct sketch *sketch, struct slice bytes)
{
    uint64_t number = 0;
    uint64_t step;
    uint64_t count;

    if (bytes.length < 2 || bytes.data[0] != FORMAT_VERSION || bytes.data[1] >= 64)
        return bytes.length == 0;

    const uint32_t dropped_bits = bytes.data[1];
    widen_to(sketch, dropped_bits);
    for (bytes = slice_of(bytes.data + 2, bytes.length - 2); bytes.length;) {
        if (!take_varint(&bytes, &step) || !take_varint(&bytes, &count) || !count || count >> 48)
            return false;
        number += step;
        add_rank(sketch, first_rank((int64_t)number, dropped_bits), count);
    }
    return true;
}

/* Values are taken to be spread evenly in a bin, unless it has the infinities, NaN or zero. */
static double value_within(int64_t number, uint32_t dropped_bits, double share)
{
    const int64_t first = first_rank(number, dropped_bits);
    const double low = double_of_rank(first);
    const double high = double_of_rank(first | (int64_t)(((uint64_t)1 << dropped_bits) - 1));

    if (first <= double_rank(-INFINITY))
        return -INFINITY;
    if (!isfinite(low) || low == high || low == 0)
        return low;
    if (high == 0)
        return high;
    return low + ((isfinite(high) ? high : DBL_MAX) - low) * share;
}

bool sketch_quantile(const struct sketch *sketch, double fraction, double *out)
{
    struct bin bins[SKETCH_BINS + 1];
    const size_t count = sort_bins(sketch, bins);
    uint64_t total = 0;

    for (size_t i = 0; i < count; i++)
        total += bins[i].count;

    uint64_t rank = total ? (uint64_t)(fraction * (double)(total - 1) + 0.5) : 0;
    for (size_t i = 0; i < count; rank -= bins[i++].count) {
        if (rank < bins[i].count || i + 1 == count) {
            *out = value_within(bins[i].number, sketch->dropped_bits,
                                ((double)rank + 0.5) / (double)bins[i].count);
            return true;
        }
    }
    return false;
}
