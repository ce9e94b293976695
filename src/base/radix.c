#include "base/radix.h"

#include <string.h>

enum {
    INSERTION_SORT_ITEMS = 48,
    DIGIT_BITS = 8,
    DIGIT_VALUES = 1 << DIGIT_BITS,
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
                          unsigned shift)
{
    size_t next[DIGIT_VALUES] = {0};
    size_t total = 0;

    for (size_t i = 0; i < count; i++)
        next[(from[i].key >> shift) % DIGIT_VALUES]++;
    for (size_t digit = 0; digit < DIGIT_VALUES; digit++) {
        const size_t size = next[digit];
        next[digit] = total;
        total += size;
    }
    for (size_t i = 0; i < count; i++)
        to[next[(from[i].key >> shift) % DIGIT_VALUES]++] = from[i];
}

void radix_sort(struct radix_item *items, struct radix_item *scratch, size_t count)
{
    struct radix_item *from = items;
    struct radix_item *to = scratch;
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
        sort_by_digit(from, to, count, shift);
        to = from;
        from = sorted;
        varying &= ~((uint64_t)(DIGIT_VALUES - 1) << shift);
    }
    if (from != items)
        memcpy(items, from, count * sizeof *items);
}
