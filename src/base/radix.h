/* A stable sort of row numbers by 64-bit keys, in linear time. */
#ifndef BASE_RADIX_H
#define BASE_RADIX_H

#include <stddef.h>
#include <stdint.h>

struct radix_item {
    uint64_t key;
    uint32_t row;
};

/* The key that orders signed integers. */
static inline uint64_t radix_key_of_signed(int64_t value)
{
    return (uint64_t)value ^ UINT64_C(1) << 63;
}

static inline int64_t radix_signed_of_key(uint64_t key)
{
    return (int64_t)(key ^ UINT64_C(1) << 63);
}

/* Sorts `items` by rising key. `scratch` has room for as many. */
void radix_sort(struct radix_item *items, struct radix_item *scratch, size_t count);

#endif
