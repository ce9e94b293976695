#include "column/roaring.h"

#include <inttypes.h>

#include "base/mem.h"
#include "column/bitmap.h"

enum {
    COOKIE_WITHOUT_RUNS = 12346,
    COOKIE_WITH_RUNS = 12347,
    CONTAINER_BITS = 1 << 16,
    CONTAINER_BYTES = CONTAINER_BITS / 8,
    MOST_CONTAINERS = 1 << 16,
    MOST_IN_ARRAY = 4096,
    FEWEST_WITH_OFFSETS = 4, /* Containers, in a bitmap that may have runs. */
};

/* Decoding. */

struct decoder {
    struct slice rest;
    uint8_t *bitmap;
    uint64_t bits;
    uint64_t members;
};

static uint32_t load_u16(const uint8_t *from)
{
    return from[0] | (uint32_t)from[1] << 8;
}

static varve_status damaged(varve_error *err)
{
    return error_set(err, VARVE_CORRUPT, "the Roaring bitmap is damaged");
}

static varve_status take(struct decoder *self, size_t length, const uint8_t **out, varve_error *err)
{
    if (length > self->rest.length)
        return damaged(err);
    *out = self->rest.data;
    self->rest = slice_of(self->rest.data + length, self->rest.length - length);
    return VARVE_OK;
}

static varve_status add_members(struct decoder *self, uint64_t first, uint32_t count,
                                varve_error *err)
{
    if (first >= self->bits || count > self->bits - first)
        return error_set(err, VARVE_CORRUPT,
                         "the Roaring bitmap holds %" PRIu64 ", but must end before %" PRIu64,
                         first + count - 1, self->bits);
    for (uint32_t i = 0; i < count; i++)
        bit_put(self->bitmap, first + i, true);
    self->members += count;
    return VARVE_OK;
}

/* An array is a list of runs whose lengths are left out. */
static varve_status decode_list(struct decoder *self, uint64_t base, size_t count, bool has_lengths,
                                varve_error *err)
{
    const size_t width = has_lengths ? 4 : 2;
    const uint8_t *item;

    TRY(take(self, count * width, &item, err));
    for (uint32_t end = 0; count; count--, item += width) {
        const uint32_t start = load_u16(item);
        const uint32_t length = has_lengths ? load_u16(item + 2) + 1 : 1;

        if (start < end || start + length > CONTAINER_BITS)
            return damaged(err);
        TRY(add_members(self, base + start, length, err));
        end = start + length;
    }
    return VARVE_OK;
}

static varve_status decode_container(struct decoder *self, uint64_t base, uint32_t members,
                                     bool has_runs, varve_error *err)
{
    const uint8_t *bytes;

    if (has_runs) {
        TRY(take(self, 2, &bytes, err));
        return decode_list(self, base, load_u16(bytes), true, err);
    }
    if (members <= MOST_IN_ARRAY)
        return decode_list(self, base, members, false, err);
    TRY(take(self, CONTAINER_BYTES, &bytes, err));
    for (uint32_t i = 0; i < CONTAINER_BITS; i++) {
        if (bit_get(bytes, i))
            TRY(add_members(self, base + i, 1, err));
    }
    return VARVE_OK;
}

/* One 32-bit bitmap, whose members count from `base`. */
static varve_status decode_bucket(struct decoder *self, uint64_t base, varve_error *err)
{
    const uint8_t *run_flags = NULL;
    const uint8_t *headers;
    const uint8_t *bytes;
    size_t count;

    TRY(take(self, 4, &bytes, err));
    if (load_u16(bytes) == COOKIE_WITH_RUNS) {
        count = load_u16(bytes + 2) + 1;
        TRY(take(self, bitmap_bytes(count), &run_flags, err));
    } else if (load_u32(bytes) == COOKIE_WITHOUT_RUNS) {
        TRY(take(self, 4, &bytes, err));
        count = load_u32(bytes);
    } else {
        return damaged(err);
    }
    TRY(take(self, 4 * count, &headers, err));
    if (!run_flags || count >= FEWEST_WITH_OFFSETS)
        TRY(take(self, 4 * count, &bytes, err));

    for (size_t i = 0; i < count; i++) {
        const uint64_t key = load_u16(headers + 4 * i);
        const uint32_t members = load_u16(headers + 4 * i + 2) + 1;
        const uint64_t before = self->members;

        if (i && key <= load_u16(headers + 4 * (i - 1)))
            return damaged(err);
        TRY(decode_container(self, base + key * CONTAINER_BITS, members,
                             run_flags && bit_get(run_flags, i), err));
        if (self->members - before != members)
            return damaged(err);
    }
    return VARVE_OK;
}

varve_status roaring_decode(struct slice encoded, uint8_t *bitmap, uint64_t bits, uint64_t *members,
                            varve_error *err)
{
    struct decoder self = {.rest = encoded, .bits = bits};
    const uint8_t *bytes;
    uint64_t least_key = 0;

    self.bitmap = bitmap;
    TRY(take(&self, 8, &bytes, err));
    for (uint64_t buckets = load_u64(bytes); buckets; buckets--) {
        TRY(take(&self, 4, &bytes, err));
        const uint64_t key = load_u32(bytes);
        if (key < least_key)
            return damaged(err);
        TRY(decode_bucket(&self, key << 32, err));
        least_key = key + 1;
    }
    *members = self.members;
    return self.rest.length ? damaged(err) : VARVE_OK;
}

/* Encoding, as arrays and bitsets. */

static void put_number(struct buf *out, uint64_t number, size_t width)
{
    buf_put(out, &number, width);
}

static size_t count_pieces(struct slice bytes, size_t piece_bytes)
{
    return (bytes.length + piece_bytes - 1) / piece_bytes;
}

static struct slice piece_of(struct slice bytes, size_t piece_bytes, size_t index)
{
    const size_t start = index * piece_bytes;

    return slice_of(bytes.data + start, MIN(bytes.length - start, piece_bytes));
}

static uint32_t count_members(struct slice bucket, size_t key)
{
    const struct slice container = piece_of(bucket, CONTAINER_BYTES, key);

    return (uint32_t)bitmap_count(container.data, 0, container.length * 8);
}

static void encode_container(struct slice container, uint32_t members, struct buf *out)
{
    if (members > MOST_IN_ARRAY) {
        buf_put(out, container.data, container.length);
        for (size_t i = container.length; i < CONTAINER_BYTES; i++)
            buf_put_byte(out, 0);
        return;
    }
    for (size_t i = 0; members && i < container.length * 8; i++) {
        if (bit_get(container.data, i))
            put_number(out, i, 2);
    }
}

static void encode_bucket(struct slice bucket, struct buf *out)
{
    const size_t keys = count_pieces(bucket, CONTAINER_BYTES);
    size_t used = 0;

    for (size_t key = 0; key < keys; key++)
        used += count_members(bucket, key) > 0;
    put_number(out, COOKIE_WITHOUT_RUNS, 4);
    put_number(out, used, 4);
    for (size_t key = 0; key < keys; key++) {
        const uint64_t members = count_members(bucket, key);
        if (members)
            put_number(out, key | (members - 1) << 16, 4);
    }
    for (size_t key = 0, offset = 8 + 8 * used; key < keys; key++) {
        const size_t members = count_members(bucket, key);
        if (members)
            put_number(out, offset, 4);
        offset += members > MOST_IN_ARRAY ? CONTAINER_BYTES : 2 * members;
    }
    for (size_t key = 0; key < keys; key++)
        encode_container(piece_of(bucket, CONTAINER_BYTES, key), count_members(bucket, key), out);
}

void roaring_encode(const uint8_t *bitmap, uint64_t bits, struct buf *out)
{
    const size_t bucket_bytes = (size_t)MOST_CONTAINERS * CONTAINER_BYTES;
    const struct slice all = slice_of(bitmap, bitmap_bytes(bits));
    const size_t buckets = count_pieces(all, bucket_bytes);

    put_number(out, buckets, 8);
    for (size_t key = 0; key < buckets; key++) {
        put_number(out, key, 4);
        encode_bucket(piece_of(all, bucket_bytes, key), out);
    }
}
