#include "column/bitmap.h"

#include "base/cpu.h"
#include "column/grow.h"

ALWAYS_INLINE size_t count_bits(const uint8_t *bitmap, size_t start, size_t count)
{
    const size_t end = start + count;
    size_t at = start;
    size_t total = 0;

    for (; at < end && at % 8; at++)
        total += bit_get(bitmap, at);
    for (; end - at >= 64; at += 64)
        total += (size_t)__builtin_popcountll(load_u64(bitmap + at / 8));
    for (; at < end; at++)
        total += bit_get(bitmap, at);
    return total;
}

static size_t count_bits_portable(const uint8_t *bitmap, size_t start, size_t count)
{
    return count_bits(bitmap, start, count);
}

#if HAVE_AVX2
TARGET_AVX2 static size_t count_bits_avx2(const uint8_t *bitmap, size_t start, size_t count)
{
    return count_bits(bitmap, start, count);
}
#endif

size_t bitmap_count(const uint8_t *bitmap, size_t start, size_t count)
{
    return CPU_PICK(count_bits)(bitmap, start, count);
}

#define BLOCK_BITS 1024

static bool block_is_all(const uint8_t *block, uint64_t word)
{
    uint64_t differing = 0;

    for (size_t i = 0; i < BLOCK_BITS / 8; i += 8)
        differing |= load_u64(block + i) ^ word;
    return !differing;
}

size_t bitmap_find(const uint8_t *bitmap, size_t start, size_t end, bool value)
{
    const uint64_t without = value ? 0 : UINT64_MAX;
    size_t at = start;

    for (size_t word = at / 8 * 8; at < end && end - word >= 64; at = word += 64) {
        const uint64_t found = (load_u64(bitmap + word / 8) ^ without) >> (at - word);

        if (found)
            return at + (size_t)__builtin_ctzll(found);
        while (word % BLOCK_BITS < 64 && end - word >= 64 + BLOCK_BITS &&
               block_is_all(bitmap + word / 8 + 8, without))
            word += BLOCK_BITS;
    }
    while (at < end && bit_get(bitmap, at) != value)
        at++;
    return at;
}

void bitmap_fill(uint8_t *bitmap, size_t start, size_t count, bool value)
{
    const size_t end = start + count;
    size_t at = start;

    for (; at < end && at % 8; at++)
        bit_put(bitmap, at, value);
    const size_t bytes = (end - at) / 8;
    if (bytes)
        memset(bitmap + at / 8, value ? 0xFF : 0, bytes);
    for (at += bytes * 8; at < end; at++)
        bit_put(bitmap, at, value);
}

void bitmap_copy(uint8_t *to, size_t to_start, const uint8_t *from, size_t from_start, size_t count)
{
    size_t done = 0;

    for (; done < count && (to_start + done) % 8; done++)
        bit_put(to, to_start + done, bit_get(from, from_start + done));

    const size_t bytes = (count - done) / 8;
    if (bytes) {
        const unsigned shift = (from_start + done) % 8;
        const uint8_t *in = from + (from_start + done) / 8;
        uint8_t *out = to + (to_start + done) / 8;
        if (shift == 0)
            memcpy(out, in, bytes);
        for (size_t i = 0; shift && i < bytes; i++)
            out[i] = (uint8_t)(in[i] >> shift | in[i + 1] << (8 - shift));
    }
    for (done += bytes * 8; done < count; done++)
        bit_put(to, to_start + done, bit_get(from, from_start + done));
}

size_t mask_list_rows(const uint8_t *mask, size_t count, uint32_t *rows)
{
    uint32_t *next = rows;
    uint32_t first = 0;

    for (; first + 64 <= count; first += 64) {
        uint64_t word = 0;

        for (size_t i = 0; i < 64; i += 8)
            word |= load_u64(mask + first + i) * UINT64_C(0x0102040810204080) >> 56 << i;
        for (; word; word &= word - 1)
            *next++ = first + (uint32_t)__builtin_ctzll(word);
    }
    for (; first < count; first++) {
        *next = first;
        next += mask[first];
    }
    return (size_t)(next - rows);
}
