#include "scan/ranges.h"

void ranges_reset(struct ranges *ranges)
{
    mem_free(ranges->items);
    *ranges = (struct ranges){0};
}

varve_status ranges_add_all(struct ranges *ranges, const struct ranges *later, varve_error *err)
{
    for (size_t i = 0; i < later->count; i++)
        TRY(ranges_add(ranges, later->items[i].start, later->items[i].count, err));
    return VARVE_OK;
}

uint64_t ranges_rows(const struct ranges *ranges)
{
    uint64_t rows = 0;

    for (size_t i = 0; i < ranges->count; i++)
        rows += ranges->items[i].count;
    return rows;
}

size_t ranges_find(const struct ranges *ranges, uint64_t row)
{
    size_t first = 0;

    for (size_t end = ranges->count; first < end;) {
        const size_t middle = first + (end - first) / 2;
        if (range_end(ranges->items[middle]) <= row)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* Moves `result` into `ranges` on success, and frees whichever is left over. */
static varve_status replace(struct ranges *ranges, struct ranges *result, varve_status status)
{
    if (status != VARVE_OK) {
        ranges_reset(result);
        return status;
    }
    ranges_reset(ranges);
    *ranges = *result;
    return VARVE_OK;
}

varve_status ranges_intersect(struct ranges *ranges, const struct ranges *other, varve_error *err)
{
    struct ranges result = {0};
    varve_status rc = VARVE_OK;

    for (size_t i = 0, j = 0; rc == VARVE_OK && i < ranges->count && j < other->count;) {
        const struct row_range a = ranges->items[i];
        const struct row_range b = other->items[j];
        const uint64_t start = MAX(a.start, b.start);
        const uint64_t end = MIN(range_end(a), range_end(b));
        if (start < end)
            rc = ranges_add(&result, start, end - start, err);
        if (range_end(a) == end)
            i++;
        else
            j++;
    }
    return replace(ranges, &result, rc);
}

varve_status ranges_unite(struct ranges *ranges, const struct ranges *other, varve_error *err)
{
    struct ranges result = {0};
    varve_status rc = VARVE_OK;

    for (size_t i = 0, j = 0; rc == VARVE_OK && (i < ranges->count || j < other->count);) {
        const bool ours = j == other->count ||
                          (i < ranges->count && ranges->items[i].start < other->items[j].start);
        const struct row_range next = ours ? ranges->items[i++] : other->items[j++];
        rc = ranges_add(&result, next.start, next.count, err);
    }
    return replace(ranges, &result, rc);
}

varve_status ranges_pick(const struct ranges *ranges, const struct ranges *picks,
                         struct ranges *out, varve_error *err)
{
    const struct row_range *range = ranges->items;
    uint64_t first_number = 0;

    out->count = 0;
    for (size_t i = 0; i < picks->count; i++) {
        const uint64_t end = range_end(picks->items[i]);
        for (uint64_t number = picks->items[i].start; number < end;) {
            for (; number >= first_number + range->count; range++)
                first_number += range->count;
            const uint64_t count = MIN(end, first_number + range->count) - number;
            TRY(ranges_add(out, range->start + (number - first_number), count, err));
            number += count;
        }
    }
    return VARVE_OK;
}

varve_status ranges_add_mask(struct ranges *ranges, uint64_t first_row, const uint8_t *mask,
                             size_t count, varve_error *err)
{
    const uint8_t *end = mask + count;
    const uint8_t *start = count ? memchr(mask, 1, count) : NULL;

    while (start) {
        const uint8_t *stop = memchr(start, 0, (size_t)(end - start));
        const size_t length = (size_t)((stop ? stop : end) - start);
        TRY(ranges_add(ranges, first_row + (uint64_t)(start - mask), length, err));
        start = stop ? memchr(stop, 1, (size_t)(end - stop)) : NULL;
    }
    return VARVE_OK;
}
