#include "base/radix.h"

#include <string.h>

enum {
    INSERTION_SORT_ITEMS = 48,
    NARROW_DIGIT_BITS = 8,
    /* Spans the bits that vary in two characters of a number in text. */
    WIDE_DIGIT_BITS = 12,
    WIDE_DIGIT_ITEMS = 8192,
};

static void insertion_sort(struct radix_item *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const struct radix_item item = items[i];
        size_t at = i;
        for (; at && items[at - 1].key > item.key; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

static void sort_by_digit(const struct radix_item *from, struct radix_item *to, size_t count,
                          unsigned shift, uint64_t mask)
{
    uint32_t next[1 << WIDE_DIGIT_BITS];
    uint32_t total = 0;

    memset(next, 0, (mask + 1) * sizeof *next);
    for (size_t i = 0; i < count; i++)
        next[from[i].key >> shift & mask]++;
    for (size_t digit = 0; digit <= mask; digit++) {
        const uint32_t size = next[digit];
        next[digit] = total;
        total += size;
    }
    for (size_t i = 0; i < count; i++)
        to[next[from[i].key >> shift & mask]++] = from[i];
}

void radix_sort(struct radix_item *items, struct radix_item *scratch, size_t count)
{
    struct radix_item *from = items;
    struct radix_item *to = scratch;
    const uint64_t mask =
        (UINT64_C(1) << (count < WIDE_DIGIT_ITEMS ? NARROW_DIGIT_BITS : WIDE_DIGIT_BITS)) - 1;
    uint64_t varying = 0;

    if (count <= INSERTION_SORT_ITEMS) {
        insertion_sort(items, count);
        return;
    }

    for (size_t i = 1; i < count; i++)
        varying |= items[i].key ^ items[0].key;
    while (varying) {
        const unsigned shift = (unsigned)__builtin_ctzll(varying);
        struct radix_item *sorted = to;
        sort_by_digit(from, to, count, shift, mask);
        to = from;
        from = sorted;
        varying &= ~(mask << shift);
    }
    if (from != items)
        memcpy(items, from, count * sizeof *items);
}
