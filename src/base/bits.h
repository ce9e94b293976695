/* Bitmaps, unaligned loads and small integer helpers. Varve needs a little-endian host. */
#ifndef BASE_BITS_H
#define BASE_BITS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Varve needs a little-endian host");

/* Aligned like Arrow's decimal buffers, which promise only eight bytes. */
__extension__ typedef __int128 int128 __attribute__((aligned(8)));
__extension__ typedef unsigned __int128 uint128 __attribute__((aligned(8)));

static inline size_t bitmap_bytes(size_t bits)
{
    return (bits + 7) / 8;
}

static inline bool bit_get(const uint8_t *bitmap, size_t index)
{
    return (bitmap[index / 8] >> (index % 8)) & 1;
}

static inline void bit_put(uint8_t *bitmap, size_t index, bool value)
{
    const unsigned others = bitmap[index / 8] & ~(1U << (index % 8));

    bitmap[index / 8] = (uint8_t)(others | (unsigned)value << (index % 8));
}

static inline uint32_t load_u32(const void *from)
{
    uint32_t value;

    memcpy(&value, from, sizeof value);
    return value;
}

static inline uint64_t load_u64(const void *from)
{
    uint64_t value;

    memcpy(&value, from, sizeof value);
    return value;
}

static inline void store_u32(void *to, uint32_t value)
{
    memcpy(to, &value, sizeof value);
}

static inline void store_u64(void *to, uint64_t value)
{
    memcpy(to, &value, sizeof value);
}

/* The number of bits needed to hold `value`; 0 for 0. */
static inline unsigned bit_width(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

static inline uint64_t zigzag_encode(int64_t value)
{
    return ((uint64_t)value << 1) ^ (uint64_t)(value >> 63);
}

static inline int64_t zigzag_decode(uint64_t value)
{
    return (int64_t)((value >> 1) ^ (0 - (value & 1)));
}

/* Division that rounds down, for times before 1970. `divisor` is positive. */
static inline int64_t floor_div(int64_t value, int64_t divisor)
{
    return value / divisor - (value % divisor < 0);
}

#endif
