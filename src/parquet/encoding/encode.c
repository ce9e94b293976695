#include "parquet/encoding/encode.h"

#include "base/bits.h"
#include "base/cpu.h"
#include "base/mem.h"
#include "column/bitmap.h"
#include "column/grow.h"

#if HAVE_AVX2
#include <immintrin.h>
#endif

enum {
    GROUP_VALUES = 8, /* The hybrid packs values in groups of this many. */
    BLOCK_VALUES = 128,
    MINIBLOCK_VALUES = 32,
    MINIBLOCKS = BLOCK_VALUES / MINIBLOCK_VALUES,
};

/* Adds `length` bytes for the caller to fill, who may overrun them by BUF_SLACK. */
static uint8_t *extend(struct buf *out, size_t length)
{
    if (buf_reserve(out, length, NULL) != VARVE_OK) {
        out->failed = true;
        return NULL;
    }
    out->length += length;
    return out->data + out->length - length;
}

void encode_plain(const struct physical_values *values, struct buf *out)
{
    if (!values->offsets) {
        buf_put(out, values->data, values->count * values->width);
        return;
    }

    const size_t bytes = values->offsets[values->count] - values->offsets[0];
    uint8_t *to = extend(out, bytes + values->count * sizeof(uint32_t));
    for (size_t i = 0; to && i < values->count; i++) {
        const struct slice value = physical_value(values, i);
        store_u32(to, (uint32_t)value.length);
        if (value.length)
            memcpy(to + sizeof(uint32_t), value.data, value.length);
        to += sizeof(uint32_t) + value.length;
    }
}

void encode_booleans(const struct physical_values *values, struct buf *out)
{
    uint8_t *to = extend(out, bitmap_bytes(values->count));

    if (!to)
        return;
    memset(to, 0, bitmap_bytes(values->count));
    for (size_t i = 0; i < values->count; i++)
        to[i / 8] |= (uint8_t)((values->data[i] & 1) << (i % 8));
}

/* Byte stream split. */

static void split_portable(const struct physical_values *values, size_t start, uint8_t *to)
{
    const size_t count = values->count;
    const size_t width = values->width;
    const uint8_t *from = values->data;

    for (size_t byte = 0; byte < width; byte++) {
        for (size_t i = start; i < count; i++)
            to[byte * count + i] = from[i * width + byte];
    }
}

#if HAVE_AVX2
/* Parts the even bytes of `width` registers from the odd ones until each holds one stream. */
TARGET_AVX2 ALWAYS_INLINE size_t split_width_avx2(const uint8_t *from, size_t count, size_t width,
                                                  uint8_t *to)
{
    const __m256i low = _mm256_set1_epi16(0xFF);
    size_t done = 0;

    for (; done + sizeof(__m256i) <= count; done += sizeof(__m256i)) {
        __m256i rows[8];
        __m256i parted[8];
        memcpy(rows, from + done * width, width * sizeof(__m256i));
        for (size_t round = 1; round < width; round *= 2) {
            for (size_t i = 0; i < width / 2; i++) {
                const __m256i a = rows[2 * i];
                const __m256i b = rows[2 * i + 1];
                const __m256i even =
                    _mm256_packus_epi16(_mm256_and_si256(a, low), _mm256_and_si256(b, low));
                const __m256i odd =
                    _mm256_packus_epi16(_mm256_srli_epi16(a, 8), _mm256_srli_epi16(b, 8));
                parted[i] = _mm256_permute4x64_epi64(even, 0xD8);
                parted[width / 2 + i] = _mm256_permute4x64_epi64(odd, 0xD8);
            }
            memcpy(rows, parted, width * sizeof(__m256i));
        }
        for (size_t byte = 0; byte < width; byte++)
            _mm256_storeu_si256((__m256i *)(to + byte * count + done), rows[byte]);
    }
    return done;
}

/* Returns how many values it has done. */
TARGET_AVX2 static size_t split_avx2(const struct physical_values *values, uint8_t *to)
{
    if (values->width == sizeof(double))
        return split_width_avx2(values->data, values->count, sizeof(double), to);
    if (values->width == sizeof(float))
        return split_width_avx2(values->data, values->count, sizeof(float), to);
    return 0;
}
#endif

void encode_byte_stream_split(const struct physical_values *values, struct buf *out)
{
    uint8_t *to = extend(out, values->count * values->width);
    size_t done = 0;

    if (!to)
        return;
#if HAVE_AVX2
    if (cpu_has_avx2())
        done = split_avx2(values, to);
#endif
    split_portable(values, done, to);
}

/* Bit packing, which writes up to eight bytes past its last bit. */

struct bit_writer {
    uint8_t *to;
    uint64_t pending;
    unsigned bits; /* In `pending`; below 8 between calls. */
};

/* `width` is at most 56. */
ALWAYS_INLINE void put_bits(struct bit_writer *writer, uint64_t value, unsigned width)
{
    writer->pending |= value << writer->bits;
    writer->bits += width;
    store_u64(writer->to, writer->pending);
    writer->to += writer->bits / 8;
    writer->pending >>= writer->bits & ~7U;
    writer->bits %= 8;
}

static void pack_groups_portable(const uint32_t *values, size_t groups, unsigned width, uint8_t *to)
{
    struct bit_writer writer = {to};

    for (size_t i = 0; i < groups * GROUP_VALUES; i++)
        put_bits(&writer, values[i], width);
}

#if HAVE_AVX2
/* Joins neighbours twice, so that each half of a group is one word. `width` is at most 16. */
TARGET_AVX2 static void pack_groups_avx2(const uint32_t *values, size_t groups, unsigned width,
                                         uint8_t *to)
{
    const __m128i once = _mm_cvtsi32_si128((int)width);
    const __m128i twice = _mm_cvtsi32_si128((int)width * 2);
    const __m256i low = _mm256_set1_epi64x(UINT32_MAX);

    for (size_t group = 0; group < groups; group++, to += width) {
        const __m256i singles = _mm256_loadu_si256((const __m256i *)values + group);
        const __m256i pairs = _mm256_or_si256(
            _mm256_and_si256(singles, low), _mm256_sll_epi64(_mm256_srli_epi64(singles, 32), once));
        const __m256i fours =
            _mm256_or_si256(pairs, _mm256_sll_epi64(_mm256_bsrli_epi128(pairs, 8), twice));
        const uint128 eight = (uint64_t)_mm256_extract_epi64(fours, 0) |
                              (uint128)(uint64_t)_mm256_extract_epi64(fours, 2) << (4 * width);
        store_u64(to, (uint64_t)eight);
        store_u64(to + sizeof(uint64_t), (uint64_t)(eight >> 64));
    }
}
#endif

static void pack_groups(const uint32_t *values, size_t groups, unsigned width, uint8_t *to)
{
#if HAVE_AVX2
    if (width <= 16 && cpu_has_avx2()) {
        pack_groups_avx2(values, groups, width, to);
        return;
    }
#endif
    pack_groups_portable(values, groups, width, to);
}

/* The hybrid. */

void encode_hybrid_run(uint32_t value, size_t count, unsigned width, struct buf *out)
{
    buf_put_varint(out, count << 1);
    buf_put(out, &value, bitmap_bytes(width));
}

/* A count that is no multiple of the group is padded, so it must end the data. */
static void put_literals(const uint32_t *values, size_t count, unsigned width, struct buf *out)
{
    const size_t whole = count / GROUP_VALUES;
    const size_t rest = count % GROUP_VALUES;
    const size_t groups = whole + (rest != 0);

    if (!count)
        return;
    buf_put_varint(out, groups << 1 | 1);
    uint8_t *to = extend(out, groups * width);
    if (!to)
        return;
    pack_groups(values, whole, width, to);
    if (rest) {
        uint32_t padded[GROUP_VALUES] = {0};
        memcpy(padded, values + count - rest, rest * sizeof *values);
        pack_groups(padded, 1, width, to + whole * width);
    }
}

/* How many values from the first on are equal, if that is at least a group; else 0. */
static size_t run_length(const uint32_t *values, size_t count)
{
    const uint64_t pair = values[0] * UINT64_C(0x100000001);
    size_t length = 0;

    for (; length + GROUP_VALUES <= count; length += GROUP_VALUES) {
        const uint32_t *group = values + length;
        if ((load_u64(group) ^ pair) | (load_u64(group + 2) ^ pair) | (load_u64(group + 4) ^ pair) |
            (load_u64(group + 6) ^ pair))
            break;
    }
    while (length && length < count && values[length] == values[0])
        length++;
    return length;
}

void encode_hybrid(const uint32_t *values, size_t count, unsigned width, struct buf *out)
{
    /* A shorter run saves less than its headers cost, and slows the reader. */
    const size_t worthwhile = MAX(64 / width, 2 * GROUP_VALUES);
    size_t literal_start = 0;
    size_t at = 0;

    while (at < count) {
        const size_t length = run_length(values + at, count - at);
        if (length < worthwhile) {
            at += GROUP_VALUES;
            continue;
        }
        put_literals(values + literal_start, at - literal_start, width, out);
        encode_hybrid_run(values[at], length, width, out);
        at += length;
        literal_start = at;
    }
    put_literals(values + literal_start, count - literal_start, width, out);
}

void encode_hybrid_bitmap(const uint8_t *bitmap, size_t start, size_t count, struct buf *out)
{
    const size_t groups = bitmap_bytes(count);

    buf_put_varint(out, groups << 1 | 1);
    uint8_t *to = extend(out, groups);
    if (!to)
        return;
    memset(to, 0, groups);
    bitmap_copy(to, 0, bitmap, start, count);
}

/* Delta encoding. Steps wrap around at the width of the type, as the format asks. */

struct delta_block {
    int64_t least;
    size_t repeats;               /* Steps equal to the one before. */
    uint64_t steps[BLOCK_VALUES]; /* Less `least`, and padded with zeros. */
    uint64_t any[MINIBLOCKS];     /* The bits that are set in some step. */
};

/* Reads `count` + 1 values. Written so that the compiler turns each loop into vector code. */
ALWAYS_INLINE void measure_block(const uint8_t *from, size_t width, size_t count,
                                 struct delta_block *restrict block)
{
    uint64_t *steps = block->steps;
    int64_t least = INT64_MAX;
    size_t repeats = 0;

    if (width == sizeof(int64_t)) {
        for (size_t i = 0; i < count; i++)
            steps[i] = load_u64(from + 8 * i + 8) - load_u64(from + 8 * i);
    } else {
        for (size_t i = 0; i < count; i++)
            steps[i] = (uint64_t)(int32_t)(load_u32(from + 4 * i + 4) - load_u32(from + 4 * i));
    }
    for (size_t i = 0; i < count; i++)
        least = MIN(least, (int64_t)steps[i]);
    for (size_t i = 1; i < count; i++)
        repeats += steps[i] == steps[i - 1];
    for (size_t i = count; i < BLOCK_VALUES; i++)
        steps[i] = (uint64_t)least;
    for (size_t mini = 0; mini < MINIBLOCKS; mini++, steps += MINIBLOCK_VALUES) {
        uint64_t any = 0;
        for (size_t i = 0; i < MINIBLOCK_VALUES; i++) {
            steps[i] -= (uint64_t)least;
            any |= steps[i];
        }
        block->any[mini] = any;
    }
    block->least = least;
    block->repeats = repeats;
}

static void measure_block_portable(const uint8_t *from, size_t width, size_t count,
                                   struct delta_block *block)
{
    measure_block(from, width, count, block);
}

#if HAVE_AVX2
TARGET_AVX2 static void measure_block_avx2(const uint8_t *from, size_t width, size_t count,
                                           struct delta_block *block)
{
    measure_block(from, width, count, block);
}
#endif

static void pack_miniblock(const uint64_t *steps, unsigned width, uint8_t *to)
{
    struct bit_writer writer = {to};

    if (width % 8 == 0) {
        for (size_t i = 0; i < MINIBLOCK_VALUES; i++)
            store_u64(to + i * (width / 8), steps[i]);
    } else if (width <= 56) {
        for (size_t i = 0; i < MINIBLOCK_VALUES; i++)
            put_bits(&writer, steps[i], width);
    } else {
        for (size_t i = 0; i < MINIBLOCK_VALUES; i++) {
            put_bits(&writer, steps[i] & UINT32_MAX, 32);
            put_bits(&writer, steps[i] >> 32, width - 32);
        }
    }
}

static void put_block(const struct delta_block *block, bool whole_bytes, struct buf *out)
{
    uint8_t widths[MINIBLOCKS];

    for (size_t mini = 0; mini < MINIBLOCKS; mini++) {
        const unsigned width = bit_width(block->any[mini]);
        widths[mini] = (uint8_t)(whole_bytes && width > 2 ? 8 * bitmap_bytes(width) : width);
    }
    buf_put_varint(out, zigzag_encode(block->least));
    buf_put(out, widths, sizeof widths);
    for (size_t mini = 0; mini < MINIBLOCKS; mini++) {
        uint8_t *to = widths[mini] ? extend(out, widths[mini] * MINIBLOCK_VALUES / 8) : NULL;
        if (to)
            pack_miniblock(block->steps + mini * MINIBLOCK_VALUES, widths[mini], to);
    }
}

void encode_delta(const struct physical_values *values, bool for_compression, struct buf *out)
{
    void (*measure)(const uint8_t *, size_t, size_t, struct delta_block *) =
        CPU_PICK(measure_block);
    const size_t width = values->width;
    int64_t first = 0;

    if (values->count && width == sizeof(int64_t))
        first = (int64_t)load_u64(values->data);
    else if (values->count)
        first = (int32_t)load_u32(values->data);
    buf_put_varint(out, BLOCK_VALUES);
    buf_put_varint(out, MINIBLOCKS);
    buf_put_varint(out, values->count);
    buf_put_varint(out, zigzag_encode(first));

    for (size_t at = 0; at + 1 < values->count; at += BLOCK_VALUES) {
        const size_t count = MIN(BLOCK_VALUES, values->count - 1 - at);
        struct delta_block block;
        measure(values->data + at * width, width, count, &block);
        put_block(&block, for_compression && block.repeats >= count / 4, out);
    }
}

static size_t shared_prefix(struct slice a, struct slice b)
{
    const size_t limit = MIN(a.length, b.length);
    size_t length = 0;

    while (length < limit && a.data[length] == b.data[length])
        length++;
    return length;
}

void encode_delta_bytes(const struct physical_values *values, struct buf *out)
{
    const size_t count = values->count;
    uint32_t *prefixes = mem_alloc(count, 2 * sizeof *prefixes);
    struct slice previous = {0};

    if (!prefixes) {
        out->failed = true;
        return;
    }

    uint32_t *suffixes = prefixes + count;
    for (size_t i = 0; i < count; i++) {
        const struct slice value = physical_value(values, i);
        prefixes[i] = (uint32_t)shared_prefix(previous, value);
        suffixes[i] = (uint32_t)value.length - prefixes[i];
        previous = value;
    }
    struct physical_values lengths = {(const uint8_t *)prefixes, NULL, sizeof *prefixes, count};
    encode_delta(&lengths, false, out);
    lengths.data = (const uint8_t *)suffixes;
    encode_delta(&lengths, false, out);
    for (size_t i = 0; i < count; i++)
        buf_put(out, physical_value(values, i).data + prefixes[i], suffixes[i]);
    mem_free(prefixes);
}
