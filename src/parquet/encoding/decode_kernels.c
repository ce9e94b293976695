/* Each AVX2 path does the whole groups of eight or 32 values, and leaves the ends to its twin. */
#include "parquet/encoding/decode_kernels.h"

#include "base/bits.h"
#include "base/cpu.h"
#include "base/mem.h"
#include "column/grow.h"

#if HAVE_AVX2
#include <immintrin.h>
#endif

static uint64_t low_mask(unsigned bits)
{
    return bits < 64 ? (UINT64_C(1) << bits) - 1 : UINT64_MAX;
}

static void unpack_portable(const uint8_t *packed, unsigned bits, size_t first, size_t count,
                            uint32_t *out)
{
    const uint64_t mask = low_mask(bits);

    for (size_t i = 0, bit = first * bits; i < count; i++, bit += bits)
        out[i] = (uint32_t)(load_u64(packed + bit / 8) >> (bit % 8) & mask);
}

ALWAYS_INLINE uint64_t sum_deltas(struct packed_deltas deltas, uint64_t last, size_t count,
                                  size_t width, uint8_t *out)
{
    const uint64_t mask = low_mask(deltas.bits);
    const bool spans_nine_bytes = deltas.bits > 57;

    for (size_t i = 0, bit = deltas.first * deltas.bits; i < count; i++, bit += deltas.bits) {
        uint64_t word = load_u64(deltas.packed + bit / 8) >> (bit % 8);
        if (spans_nine_bytes)
            word |= (uint64_t)deltas.packed[bit / 8 + 8] << 1 << (63 - bit % 8);
        last += (word & mask) + deltas.min_delta;
        memcpy(out + i * width, &last, width);
    }
    return last;
}

ALWAYS_INLINE uint64_t sum_steps(uint64_t step, uint64_t last, size_t count, size_t width,
                                 uint8_t *out)
{
    for (size_t i = 0; i < count; i++) {
        last += step;
        memcpy(out + i * width, &last, width);
    }
    return last;
}

static uint64_t deltas_portable(const struct packed_deltas *deltas, uint64_t last, size_t count,
                                size_t width, uint8_t *out)
{
    if (deltas->bits == 0 && width == 8)
        return sum_steps(deltas->min_delta, last, count, 8, out);
    if (deltas->bits == 0)
        return sum_steps(deltas->min_delta, last, count, 4, out);
    if (width == 8)
        return sum_deltas(*deltas, last, count, 8, out);
    return sum_deltas(*deltas, last, count, 4, out);
}

static uint32_t highest_portable(const uint32_t *values, size_t count)
{
    uint32_t highest = 0;

    for (size_t i = 0; i < count; i++)
        highest = MAX(highest, values[i]);
    return highest;
}

/* No AVX2 twin: its gather instruction takes almost twice as long as this loop. */
ALWAYS_INLINE void gather(size_t width, const uint8_t *table, const uint32_t *indexes, size_t count,
                          uint8_t *out)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * width, table + indexes[i] * width, width);
}

static uint32_t look_up_portable(const struct packed_indexes *indexes, size_t width, size_t count,
                                 uint8_t *out)
{
    uint32_t unpacked[256];

    for (size_t done = 0; done < count; done += COUNT_OF(unpacked)) {
        const size_t step = MIN(count - done, COUNT_OF(unpacked));

        decode_unpack(indexes->packed, indexes->bits, indexes->first + done, step, unpacked);
        const uint32_t highest = decode_highest(unpacked, step);
        if (highest >= indexes->entry_count)
            return highest;
        FOR_WIDTH(width, gather, indexes->entries, unpacked, step, out + done * width);
    }
    return 0;
}

ALWAYS_INLINE void join_streams(size_t width, const uint8_t *streams, size_t stride, size_t count,
                                uint8_t *restrict out)
{
    for (size_t i = 0; i < count; i++)
        for (size_t byte = 0; byte < width; byte++)
            out[i * width + byte] = streams[byte * stride + i];
}

static void byte_streams_portable(const uint8_t *streams, size_t stride, size_t width, size_t count,
                                  uint8_t *out)
{
    FOR_WIDTH(width, join_streams, streams, stride, count, out);
}

/* Returns how many values come before `row`. Nulls are hard to predict, so narrow values take no
 * branch on them. */
ALWAYS_INLINE size_t place_value(size_t width, uint8_t *values, size_t row, size_t present,
                                 size_t is_valid)
{
    present -= is_valid;
    if (width <= sizeof(uint128)) {
        uint128 value = 0;
        memcpy(&value, values + present * width, width);
        value &= 0 - (uint128)is_valid;
        memcpy(values + row * width, &value, width);
    } else if (is_valid) {
        memmove(values + row * width, values + present * width, width);
    } else {
        memset(values + row * width, 0, width);
    }
    return present;
}

ALWAYS_INLINE void spread_values(size_t width, uint8_t *values, const uint8_t *validity,
                                 size_t rows, size_t present)
{
    for (; rows > present && rows % 8; rows--)
        present = place_value(width, values, rows - 1, present, bit_get(validity, rows - 1));

    while (rows > present) {
        rows -= 8;
        const unsigned bits = validity[rows / 8];
        if (bits == 0xFF) {
            present -= 8;
            memmove(values + rows * width, values + present * width, 8 * width);
            continue;
        }
#pragma GCC unroll 8
        for (unsigned i = 1; i <= 8; i++)
            present = place_value(width, values, rows + 8 - i, present, bits >> (8 - i) & 1);
    }
}

static void spread_portable(uint8_t *values, size_t width, const uint8_t *validity, size_t rows,
                            size_t present)
{
    FOR_WIDTH(width, spread_values, values, validity, rows, present);
}

#if HAVE_AVX2

/* A value and its offset within a byte must fit a 32-bit lane. */
enum {
    LANE_MAX_BITS = 25
};

/* Cached pages are rarely in the processor's cache, whose own prefetching starts slowly in each. */
static inline void prefetch_ahead(const uint8_t *from)
{
    __builtin_prefetch((const void *)((uintptr_t)from + 1024));
}

/* Eight values take `bits` bytes. Each half of a register unpacks four of them. */
struct unpacker {
    __m256i shuffle;
    __m256i shifts;
    __m256i mask;
    size_t second_half;
};

TARGET_AVX2 static inline __m256i load_256(const void *from)
{
    return _mm256_loadu_si256((const __m256i *)from);
}

TARGET_AVX2 static inline void store_256(void *to, __m256i value)
{
    _mm256_storeu_si256((__m256i *)to, value);
}

TARGET_AVX2 static inline struct unpacker unpacker_for(unsigned bits)
{
    const int odd = (int)(bits * 4 % 8);
    const __m256i starts = _mm256_add_epi32(
        _mm256_mullo_epi16(_mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3), _mm256_set1_epi32((int)bits)),
        _mm256_setr_epi32(0, 0, 0, 0, odd, odd, odd, odd));
    const __m256i bytes =
        _mm256_mullo_epi32(_mm256_srli_epi32(starts, 3), _mm256_set1_epi32(0x01010101));

    return (struct unpacker){
        .shuffle = _mm256_add_epi32(bytes, _mm256_set1_epi32(0x03020100)),
        .shifts = _mm256_and_si256(starts, _mm256_set1_epi32(7)),
        .mask = _mm256_set1_epi32((int)low_mask(bits)),
        .second_half = bits / 2,
    };
}

TARGET_AVX2 static inline __m256i unpack_eight(const struct unpacker *unpacker, const uint8_t *from)
{
    prefetch_ahead(from);

    const __m256i bytes =
        _mm256_loadu2_m128i((const __m128i *)(from + unpacker->second_half), (const __m128i *)from);
    const __m256i words = _mm256_shuffle_epi8(bytes, unpacker->shuffle);

    return _mm256_and_si256(_mm256_srlv_epi32(words, unpacker->shifts), unpacker->mask);
}

/* The values before the next multiple of eight. */
static size_t unaligned_values(size_t first, size_t count)
{
    return MIN((0 - first) % 8, count);
}

TARGET_AVX2 static void unpack_avx2(const uint8_t *packed, unsigned bits, size_t first,
                                    size_t count, uint32_t *out)
{
    size_t i = unaligned_values(first, count);
    unpack_portable(packed, bits, first, i, out);

    const struct unpacker unpacker = unpacker_for(bits);
    for (const uint8_t *from = packed + (first + i) / 8 * bits; i + 8 <= count; from += bits) {
        store_256(out + i, unpack_eight(&unpacker, from));
        i += 8;
    }
    unpack_portable(packed, bits, first + i, count - i, out + i);
}

/* Takes whole groups of eight. One pass lets the look-ups overlap the wait for memory. */
TARGET_AVX2 ALWAYS_INLINE uint32_t look_up_groups(const struct packed_indexes *indexes,
                                                  size_t width, size_t count, uint8_t *out)
{
    const unsigned bits = indexes->bits;
    const struct unpacker unpacker = unpacker_for(bits);
    const __m256i last = _mm256_set1_epi32((int)(indexes->entry_count - 1));
    const uint8_t *from = indexes->packed + indexes->first / 8 * bits;
    const uint8_t *entries = indexes->entries;
    __m256i highest = _mm256_setzero_si256();
    uint32_t lanes[8];

    for (size_t i = 0; i < count; i += 8, from += bits) {
        const __m256i eight = unpack_eight(&unpacker, from);

        highest = _mm256_max_epu32(highest, eight);
        store_256(lanes, _mm256_min_epu32(eight, last));
        __asm__("" : "+m"(lanes)); /* Loading the lanes is faster than extracting them. */
        gather(width, entries, lanes, 8, out + i * width);
    }
    store_256(lanes, highest);
    return highest_portable(lanes, 8);
}

TARGET_AVX2 static uint32_t look_up_avx2(const struct packed_indexes *indexes, size_t width,
                                         size_t count, uint8_t *out)
{
    const size_t head = unaligned_values(indexes->first, count);
    const size_t body = (count - head) / 8 * 8;
    struct packed_indexes rest = *indexes;

    const uint32_t in_head = look_up_portable(&rest, width, head, out);
    rest.first += head;
    const uint32_t in_body = width == 8 ? look_up_groups(&rest, 8, body, out + head * 8)
                                        : look_up_groups(&rest, 4, body, out + head * 4);
    rest.first += body;
    const uint32_t in_tail =
        look_up_portable(&rest, width, count - head - body, out + (head + body) * width);
    return MAX(MAX(in_head, in_body), in_tail);
}

/* Eight values of LANE_MAX_BITS cannot overflow a lane. */
TARGET_AVX2 static inline __m256i prefix_sums(__m256i x)
{
    x = _mm256_add_epi32(x, _mm256_slli_si256(x, 4));
    x = _mm256_add_epi32(x, _mm256_slli_si256(x, 8));

    const __m256i totals = _mm256_shuffle_epi32(x, 0xFF);
    return _mm256_add_epi32(x, _mm256_permute2x128_si256(totals, totals, 0x08));
}

/* The next three take whole groups of eight. */

TARGET_AVX2 static uint64_t steps_64_avx2(uint64_t step, uint64_t last, size_t count, uint8_t *out)
{
    const __m256i stride = _mm256_set1_epi64x((int64_t)(8 * step));
    __m256i low = _mm256_setr_epi64x((int64_t)(last + step), (int64_t)(last + 2 * step),
                                     (int64_t)(last + 3 * step), (int64_t)(last + 4 * step));
    __m256i high = _mm256_add_epi64(low, _mm256_set1_epi64x((int64_t)(4 * step)));

    for (size_t i = 0; i < count; i += 8) {
        store_256(out + i * 8, low);
        store_256(out + i * 8 + 32, high);
        low = _mm256_add_epi64(low, stride);
        high = _mm256_add_epi64(high, stride);
    }
    return last + count * step;
}

TARGET_AVX2 static uint64_t deltas_64_avx2(const struct packed_deltas *deltas, uint64_t last,
                                           size_t count, uint8_t *out)
{
    const unsigned bits = deltas->bits;
    const struct unpacker unpacker = unpacker_for(bits);
    const uint64_t step = deltas->min_delta;
    const __m256i low_steps = _mm256_setr_epi64x((int64_t)step, (int64_t)(2 * step),
                                                 (int64_t)(3 * step), (int64_t)(4 * step));
    const __m256i high_steps = _mm256_add_epi64(low_steps, _mm256_set1_epi64x((int64_t)(4 * step)));
    const uint8_t *from = deltas->packed + deltas->first / 8 * bits;
    __m256i base = _mm256_set1_epi64x((int64_t)last);

    for (size_t i = 0; i < count; i += 8, from += bits) {
        const __m256i sums = prefix_sums(unpack_eight(&unpacker, from));
        const __m256i low =
            _mm256_add_epi64(low_steps, _mm256_cvtepu32_epi64(_mm256_castsi256_si128(sums)));
        const __m256i high =
            _mm256_add_epi64(high_steps, _mm256_cvtepu32_epi64(_mm256_extracti128_si256(sums, 1)));
        store_256(out + i * 8, _mm256_add_epi64(base, low));
        store_256(out + i * 8 + 32, _mm256_add_epi64(base, high));
        base = _mm256_add_epi64(base, _mm256_permute4x64_epi64(high, 0xFF));
    }
    return (uint64_t)_mm256_extract_epi64(base, 0);
}

TARGET_AVX2 static uint64_t deltas_32_avx2(const struct packed_deltas *deltas, uint64_t last,
                                           size_t count, uint8_t *out)
{
    const unsigned bits = deltas->bits;
    const struct unpacker unpacker = unpacker_for(bits);
    const __m256i step = _mm256_set1_epi32((int32_t)deltas->min_delta);
    const uint8_t *from = deltas->packed + deltas->first / 8 * bits;
    __m256i base = _mm256_set1_epi32((int32_t)last);

    for (size_t i = 0; i < count; i += 8, from += bits) {
        const __m256i sums = prefix_sums(_mm256_add_epi32(unpack_eight(&unpacker, from), step));
        store_256(out + i * 4, _mm256_add_epi32(base, sums));
        base = _mm256_add_epi32(base, _mm256_permutevar8x32_epi32(sums, _mm256_set1_epi32(7)));
    }
    return (uint32_t)_mm256_extract_epi32(base, 0);
}

TARGET_AVX2 static uint64_t deltas_avx2(const struct packed_deltas *deltas, uint64_t last,
                                        size_t count, size_t width, uint8_t *out)
{
    const size_t head = deltas->bits ? unaligned_values(deltas->first, count) : 0;
    const size_t body = (count - head) / 8 * 8;
    const size_t done = head + body;
    struct packed_deltas rest = *deltas;

    if (head)
        last = deltas_portable(&rest, last, head, width, out);
    rest.first += head;
    if (width == 4)
        last = deltas_32_avx2(&rest, last, body, out + head * 4);
    else if (rest.bits)
        last = deltas_64_avx2(&rest, last, body, out + head * 8);
    else
        last = steps_64_avx2(rest.min_delta, last, body, out);
    rest.first += body;
    if (done < count)
        last = deltas_portable(&rest, last, count - done, width, out + done * width);
    return last;
}

TARGET_AVX2 static uint32_t highest_avx2(const uint32_t *values, size_t count)
{
    __m256i highest = _mm256_setzero_si256();
    uint32_t lanes[8];
    size_t i = 0;

    for (; i + 8 <= count; i += 8)
        highest = _mm256_max_epu32(highest, load_256(values + i));
    store_256(lanes, highest);

    const uint32_t in_groups = highest_portable(lanes, 8);
    const uint32_t in_rest = highest_portable(values + i, count - i);
    return MAX(in_groups, in_rest);
}

/* Interleaving the first half of the streams with the second, log2(width) times, transposes them
 * within each half of the registers. */
TARGET_AVX2 ALWAYS_INLINE void join_32_values(const uint8_t *streams, size_t stride, size_t width,
                                              uint8_t *out)
{
    __m256i rows[8];
    __m256i mixed[8];

#pragma GCC unroll 8
    for (size_t i = 0; i < width; i++) {
        __builtin_prefetch((const void *)((uintptr_t)(streams + i * stride) + 256));
        rows[i] = load_256(streams + i * stride);
    }
#pragma GCC unroll 3
    for (size_t round = 1; round < width; round *= 2) {
#pragma GCC unroll 4
        for (size_t i = 0; i < width / 2; i++) {
            mixed[2 * i] = _mm256_unpacklo_epi8(rows[i], rows[i + width / 2]);
            mixed[2 * i + 1] = _mm256_unpackhi_epi8(rows[i], rows[i + width / 2]);
        }
#pragma GCC unroll 8
        for (size_t i = 0; i < width; i++)
            rows[i] = mixed[i];
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < width; i += 2) {
        store_256(out + i * 16, _mm256_permute2x128_si256(rows[i], rows[i + 1], 0x20));
        store_256(out + (width + i) * 16, _mm256_permute2x128_si256(rows[i], rows[i + 1], 0x31));
    }
}

TARGET_AVX2 static void byte_streams_avx2(const uint8_t *streams, size_t stride, size_t width,
                                          size_t count, uint8_t *out)
{
    size_t i = 0;

    for (; width == 8 && i + 32 <= count; i += 32)
        join_32_values(streams + i, stride, 8, out + i * 8);
    for (; width == 4 && i + 32 <= count; i += 32)
        join_32_values(streams + i, stride, 4, out + i * 4);
    byte_streams_portable(streams + i, stride, width, count - i, out + i * width);
}

/* For four bits of validity, the lanes that each of four wide values comes from; negative if null.
 */
#define SOURCE_OF(bits, row) \
    ((bits) >> (row)&1 ? 0x0100 + 0x0202 * __builtin_popcount((bits) & ((1 << (row)) - 1)) : 0xFFFF)
#define SOURCES_OF(bits)                                                               \
    {                                                                                  \
        SOURCE_OF(bits, 0), SOURCE_OF(bits, 1), SOURCE_OF(bits, 2), SOURCE_OF(bits, 3) \
    }
#define FOUR_SOURCES(first) \
    SOURCES_OF(first), SOURCES_OF((first) + 1), SOURCES_OF((first) + 2), SOURCES_OF((first) + 3)

static const uint16_t spread_sources[16][4] = {FOUR_SOURCES(0), FOUR_SOURCES(4), FOUR_SOURCES(8),
                                               FOUR_SOURCES(12)};

TARGET_AVX2 static inline size_t spread_four(uint8_t *values, size_t row, size_t present,
                                             unsigned bits)
{
    const __m256i sources = _mm256_cvtepi8_epi32(_mm_loadu_si64(spread_sources[bits]));

    present -= (size_t)__builtin_popcount(bits);
    store_256(values + row * 8, _mm256_andnot_si256(_mm256_srai_epi32(sources, 31),
                                                    _mm256_permutevar8x32_epi32(
                                                        load_256(values + present * 8), sources)));
    return present;
}

TARGET_AVX2 static void spread_avx2(uint8_t *values, size_t width, const uint8_t *validity,
                                    size_t rows, size_t present)
{
    for (; width == 8 && rows > present && rows % 8; rows--)
        present = place_value(8, values, rows - 1, present, bit_get(validity, rows - 1));
    for (; width == 8 && rows > present; rows -= 8) {
        const unsigned bits = validity[rows / 8 - 1];

        present = spread_four(values, rows - 4, present, bits >> 4);
        present = spread_four(values, rows - 8, present, bits & 15);
    }
    spread_portable(values, width, validity, rows, present);
}

#endif

void decode_spread(uint8_t *values, size_t width, const uint8_t *validity, size_t rows,
                   size_t present)
{
    CPU_PICK(spread)(values, width, validity, rows, present);
}

void decode_unpack(const uint8_t *packed, unsigned bits, size_t first, size_t count, uint32_t *out)
{
#if HAVE_AVX2
    if (count >= 8 && bits <= LANE_MAX_BITS && cpu_has_avx2()) {
        unpack_avx2(packed, bits, first, count, out);
        return;
    }
#endif
    unpack_portable(packed, bits, first, count, out);
}

uint64_t decode_deltas(const struct packed_deltas *deltas, uint64_t last, size_t count,
                       size_t width, void *out)
{
#if HAVE_AVX2
    if (deltas->bits <= LANE_MAX_BITS && cpu_has_avx2())
        return deltas_avx2(deltas, last, count, width, out);
#endif
    return deltas_portable(deltas, last, count, width, out);
}

uint32_t decode_highest(const uint32_t *values, size_t count)
{
    return CPU_PICK(highest)(values, count);
}

uint32_t decode_look_up(const struct packed_indexes *indexes, size_t width, size_t count,
                        uint8_t *out)
{
#if HAVE_AVX2
    if ((width == 4 || width == 8) && indexes->entry_count && indexes->bits <= LANE_MAX_BITS &&
        cpu_has_avx2())
        return look_up_avx2(indexes, width, count, out);
#endif
    return look_up_portable(indexes, width, count, out);
}

ALWAYS_INLINE void fill(size_t width, const uint8_t *restrict value, size_t count,
                        uint8_t *restrict out)
{
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * width, value, width);
}

void decode_fill(const uint8_t *value, size_t width, size_t count, uint8_t *out)
{
    FOR_WIDTH(width, fill, value, count, out);
}

void decode_byte_streams(const uint8_t *streams, size_t stride, size_t width, size_t count,
                         uint8_t *out)
{
    CPU_PICK(byte_streams)(streams, stride, width, count, out);
}
