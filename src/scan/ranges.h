/* Sets of rows, as rising ranges that neither overlap nor touch. All zero is empty. */
#ifndef SCAN_RANGES_H
#define SCAN_RANGES_H

#include "base/mem.h"
#include "column/vector.h"

struct ranges {
    struct row_range *items;
    size_t count;
    size_t capacity;
};

void ranges_reset(struct ranges *ranges);

static inline uint64_t range_end(struct row_range range)
{
    return range.start + range.count;
}

/* Adds rows that start no earlier than the last range does. */
static inline varve_status ranges_add(struct ranges *ranges, uint64_t start, uint64_t count,
                                      varve_error *err)
{
    struct row_range *last = ranges->count ? &ranges->items[ranges->count - 1] : NULL;

    if (count == 0)
        return VARVE_OK;
    if (last && start <= range_end(*last)) {
        last->count = MAX(range_end(*last), start + count) - last->start;
        return VARVE_OK;
    }
    if (ranges->count == ranges->capacity)
        TRY(MEM_GROW(ranges->items, ranges->capacity, ranges->count + 1, err));
    ranges->items[ranges->count++] = (struct row_range){start, count};
    return VARVE_OK;
}

/* Adds ranges that start no earlier than the last one of `ranges` does. */
varve_status ranges_add_all(struct ranges *ranges, const struct ranges *later, varve_error *err);

uint64_t ranges_rows(const struct ranges *ranges);

/* The index of the first range that ends after `row`, or the count. */
size_t ranges_find(const struct ranges *ranges, uint64_t row);

/* These two replace `ranges` with the result. */
varve_status ranges_intersect(struct ranges *ranges, const struct ranges *other, varve_error *err);
varve_status ranges_unite(struct ranges *ranges, const struct ranges *other, varve_error *err);

/* Numbers the rows of `ranges` from 0, and sets `out` to those whose numbers are in `picks`. */
varve_status ranges_pick(const struct ranges *ranges, const struct ranges *picks,
                         struct ranges *out, varve_error *err);

/* Adds the rows from `first_row` on whose byte in `mask` is 1. */
varve_status ranges_add_mask(struct ranges *ranges, uint64_t first_row, const uint8_t *mask,
                             size_t count, varve_error *err);

#endif
