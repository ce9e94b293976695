#include "column/key.h"

#include <assert.h>
#include <math.h>

#include "base/hash.h"
#include "base/mem.h"
#include "base/radix.h"
#include "column/grow.h"

#define SIGN_BIT (UINT64_C(1) << 63)
#define ONE_NAN UINT64_C(0x7FF8000000000000)

static inline uint8_t *put_word(uint8_t *out, uint64_t word)
{
    store_u64(out, __builtin_bswap64(word));
    return out + sizeof word;
}

static inline uint8_t *put_integer(uint8_t *out, int64_t integer)
{
    return put_word(out, (uint64_t)integer ^ SIGN_BIT);
}

static inline uint8_t *put_real(uint8_t *out, double real)
{
    uint64_t bits = load_u64(&real);

    if (isnan(real))
        bits = ONE_NAN;
    else if (real == 0)
        bits = 0;
    return put_word(out, bits & SIGN_BIT ? ~bits : bits ^ SIGN_BIT);
}

static inline uint8_t *put_decimal(uint8_t *out, int128 decimal)
{
    return put_word(put_integer(out, (int64_t)(decimal >> 64)), (uint64_t)decimal);
}

static inline uint8_t *put_bytes(uint8_t *out, struct slice bytes, bool may_have_zeros)
{
    if (may_have_zeros) {
        for (size_t i = 0; i < bytes.length; i++) {
            *out++ = bytes.data[i];
            if (bytes.data[i] == 0)
                *out++ = 0xFF;
        }
    } else if (bytes.length) {
        memcpy(out, bytes.data, bytes.length);
        out += bytes.length;
    }
    out[0] = 0;
    out[1] = 0;
    return out + 2;
}

static bool has_zeros(struct slice bytes)
{
    return bytes.length && memchr(bytes.data, 0, bytes.length);
}

void key_put_value(struct buf *out, const struct type *type, const struct value *value)
{
    const bool is_bytes = !value->is_null && value_has_bytes(type);

    if (buf_reserve(out, is_bytes ? 3 + 2 * value->bytes.length : 17, NULL) != VARVE_OK) {
        out->failed = true;
        return;
    }
    uint8_t *at = out->data + out->length;
    *at++ = !value->is_null;
    if (is_bytes)
        at = put_bytes(at, value->bytes, has_zeros(value->bytes));
    else if (!value->is_null && type->kind == TYPE_DECIMAL)
        at = put_decimal(at, value->decimal);
    else if (!value->is_null)
        at = type_is_floating(type) ? put_real(at, value->real) : put_integer(at, value->integer);
    out->length = (size_t)(at - out->data);
}

/* `width` is that of the column's type, and 0 for strings and binary. */
static inline struct slice bytes_of_row(const struct vector *column, size_t width, size_t row)
{
    return width ? slice_of(column->values.data + row * width, width)
                 : vector_bytes_at(column, row);
}

/* Adds the column's share to the size of each key, and returns the sum of the shares. */
static size_t measure_column(const struct vector *column, size_t rows, uint32_t *sizes)
{
    const size_t width = type_width(column->type);
    const bool is_bytes = value_has_bytes(column->type);
    const bool zeros = is_bytes && has_zeros(buf_slice(&column->values));
    const size_t number_size = column->type->kind == TYPE_DECIMAL ? 17 : 9;
    size_t total = 0;

    for (size_t row = 0; row < rows; row++) {
        size_t size = number_size;
        if (vector_is_null(column, row)) {
            size = 1;
        } else if (is_bytes) {
            const struct slice bytes = bytes_of_row(column, width, row);
            size = bytes.length + 3;
            for (size_t i = 0; zeros && i < bytes.length; i++)
                size += bytes.data[i] == 0;
        }
        sizes[row] += (uint32_t)size;
        total += size;
    }
    return total;
}

/* Writes one column at each row's cursor, and moves the cursor on. `put` writes a value at `at`. */
#define ENCODE_ROWS(put)                                          \
    for (size_t row = 0; row < rows; row++) {                     \
        const bool present = !vector_is_null(column, row);        \
        uint8_t *at = keys + cursors[row];                        \
        *at++ = present;                                          \
        cursors[row] = (uint32_t)((present ? (put) : at) - keys); \
    }

static void encode_column(const struct vector *column, size_t rows, uint8_t *keys,
                          uint32_t *cursors)
{
    const size_t width = type_width(column->type);

    if (value_has_bytes(column->type)) {
        const bool zeros = has_zeros(buf_slice(&column->values));
        ENCODE_ROWS(put_bytes(at, bytes_of_row(column, width, row), zeros))
    } else if (column->type->kind == TYPE_DECIMAL) {
        ENCODE_ROWS(put_decimal(at, VECTOR_DATA(int128, column)[row]))
    } else if (column->type->kind == TYPE_DOUBLE) {
        ENCODE_ROWS(put_real(at, VECTOR_DATA(double, column)[row]))
    } else if (column->type->kind == TYPE_FLOAT) {
        ENCODE_ROWS(put_real(at, VECTOR_DATA(float, column)[row]))
    } else if (width == 8) {
        ENCODE_ROWS(put_integer(at, VECTOR_DATA(int64_t, column)[row]))
    } else if (width == 4) {
        ENCODE_ROWS(put_integer(at, VECTOR_DATA(int32_t, column)[row]))
    } else {
        ENCODE_ROWS(put_integer(at, column->values.data[row]))
    }
}

varve_status key_encode(const struct vector *const *columns, size_t column_count, size_t rows,
                        struct vector *keys, varve_error *err)
{
    uint32_t *offsets = NULL;
    uint8_t *unused = NULL;
    size_t total = 0;

    if (rows == 0)
        return VARVE_OK;
    TRY(grow_offsets(keys, rows, &offsets, err));

    /* The end offset of each key first holds its size, then its start, and moves as it is written.
     */
    uint32_t *cursors = offsets + 1;
    memset(cursors, 0, rows * sizeof *cursors);
    for (size_t i = 0; i < column_count; i++)
        total += measure_column(columns[i], rows, cursors);
    TRY(grow_bytes(keys, offsets[0], total, &unused, err));

    uint32_t start = offsets[0];
    for (size_t row = 0; row < rows; row++) {
        const uint32_t size = cursors[row];
        cursors[row] = start;
        start += size;
    }
    for (size_t i = 0; i < column_count; i++)
        encode_column(columns[i], rows, keys->values.data, cursors);
    return vector_extend(keys, NULL, 0, rows, err);
}

static void skip(struct slice *key, size_t length)
{
    *key = slice_of(key->data + length, key->length - length);
}

/* Points `out` into the key, or into `scratch` if zeros had to be restored. False if malformed. */
static bool take_bytes(struct slice *key, struct buf *scratch, struct slice *out)
{
    buf_clear(scratch);
    for (bool first = true;; first = false) {
        const uint8_t *zero = key->length > 1 ? memchr(key->data, 0, key->length - 1) : NULL;
        if (!zero || (zero[1] != 0 && zero[1] != 0xFF))
            return false;

        const bool last = zero[1] == 0;
        *out = slice_of(key->data, (size_t)(zero - key->data));
        skip(key, out->length + 2);
        if (first && last)
            return true;
        buf_put(scratch, out->data, out->length + !last);
        *out = buf_slice(scratch);
        if (last)
            return true;
    }
}

static bool take_number(struct slice *key, const struct type *type, struct value *out)
{
    const size_t size = type->kind == TYPE_DECIMAL ? 16 : 8;

    if (key->length < size)
        return false;
    const uint64_t word = __builtin_bswap64(load_u64(key->data));
    if (type->kind == TYPE_DECIMAL) {
        const uint64_t low = __builtin_bswap64(load_u64(key->data + 8));
        out->decimal = (int128)((uint128)(word ^ SIGN_BIT) << 64 | low);
    } else if (type_is_floating(type)) {
        store_u64(&out->real, word & SIGN_BIT ? word ^ SIGN_BIT : ~word);
    } else {
        out->integer = (int64_t)(word ^ SIGN_BIT);
    }
    skip(key, size);
    if (type->kind == TYPE_BOOLEAN)
        return out->integer == 0 || out->integer == 1;
    if (type->kind == TYPE_INT || type->kind == TYPE_DATE)
        return out->integer == (int32_t)out->integer;
    return true;
}

static bool take_value(struct slice *key, const struct type *type, struct buf *scratch,
                       struct value *out)
{
    if (key->length == 0 || key->data[0] > 1)
        return false;
    *out = (struct value){.is_null = key->data[0] == 0};
    skip(key, 1);
    if (out->is_null)
        return true;
    if (!value_has_bytes(type))
        return take_number(key, type, out);
    return take_bytes(key, scratch, &out->bytes) &&
           (type_is_bytes(type) || out->bytes.length == type_width(type));
}

varve_status key_decode(struct slice key, struct vector *const *columns, size_t column_count,
                        size_t count, varve_error *err)
{
    struct buf scratch = {0};
    varve_status rc = VARVE_OK;
    bool sound = true;

    for (size_t i = 0; i < column_count && sound; i++) {
        struct value value;
        sound = take_value(&key, columns[i]->type, &scratch, &value);
        TRY_DONE(buf_check(&scratch, err));
        if (sound)
            TRY_DONE(vector_append_value(columns[i], &value, count, err));
    }
    if (!sound || key.length)
        rc = error_set(err, VARVE_CORRUPT, "a stored key does not match the key columns");
done:
    buf_reset(&scratch);
    return rc;
}

/* Whether each key is one string or binary value, with no null and no zero in it: then the only
 * zeros are those of the end marks. */
static bool are_plain_bytes(const struct vector *keys, size_t first, size_t count)
{
    const uint32_t *offsets = vector_offsets(keys) + first;
    const uint8_t *data = keys->values.data;
    uint32_t zeros = 0;
    bool marked = true;

    for (size_t i = 0; i < count && marked; i++) {
        marked = offsets[i + 1] - offsets[i] >= 3 && data[offsets[i]] == 1 &&
                 !(data[offsets[i + 1] - 2] | data[offsets[i + 1] - 1]);
    }
    for (size_t at = offsets[0], end = offsets[count]; at < end; at++)
        zeros += data[at] == 0;
    return marked && zeros == 2 * count;
}

static varve_status decode_plain_bytes(const struct vector *keys, size_t first, size_t count,
                                       struct vector *column, varve_error *err)
{
    const uint32_t *from = vector_offsets(keys) + first;
    uint32_t *offsets = NULL;
    uint8_t *out = NULL;

    TRY(grow_offsets(column, count, &offsets, err));
    TRY(grow_bytes(column, offsets[0], from[count] - from[0] - 3 * count, &out, err));
    for (size_t i = 0; i < count; i++) {
        const uint32_t start = from[i] + 1;
        const uint32_t length = from[i + 1] - start - 2;

        copy_short(out, keys->values.data + start, length, keys->values.length - start);
        out += length;
        offsets[i + 1] = offsets[i] + length;
    }
    return vector_extend(column, NULL, 0, count, err);
}

varve_status key_decode_all(const struct vector *keys, size_t first, size_t count,
                            struct vector *const *columns, size_t column_count, varve_error *err)
{
    if (count && column_count == 1 && type_is_bytes(columns[0]->type) &&
        are_plain_bytes(keys, first, count))
        return decode_plain_bytes(keys, first, count, columns[0], err);
    for (size_t i = first; i < first + count; i++)
        TRY(key_decode(vector_bytes_at(keys, i), columns, column_count, 1, err));
    return VARVE_OK;
}

static size_t part_length(const uint8_t *part, const struct type *type)
{
    size_t length = 1;

    if (part[0] == 0)
        return length;
    if (!value_has_bytes(type))
        return length + (type->kind == TYPE_DECIMAL ? sizeof(int128) : sizeof(int64_t));
    while (part[length] || part[length + 1])
        length += part[length] ? 1 : 2;
    return length + 2;
}

void key_split(struct slice key, const struct field *const *columns, size_t column_count,
               struct slice *parts)
{
    for (size_t i = 0; i < column_count; i++) {
        parts[i] = slice_of(key.data, part_length(key.data, &columns[i]->type));
        key.data += parts[i].length;
    }
}

uint64_t key_hash(struct slice key)
{
    return hash_bytes(key);
}

/* Sorts byte strings seven bytes at a time, most significant first.
 *
 * A group of keys that agree so far first skips whatever else they all share. The next seven bytes
 * of each then go into one word, which is sorted without touching the keys again, and each set of
 * ties becomes a new group. Every step is stable. */

#define WORD_BYTES 7

struct group {
    uint32_t start;
    uint32_t count;
    uint32_t depth;
};

static bool already_sorted(const struct vector *keys)
{
    for (size_t row = 1; row < keys->length; row++) {
        if (slice_compare(vector_bytes_at(keys, row - 1), vector_bytes_at(keys, row)) > 0)
            return false;
    }
    return true;
}

/* The length of the prefix that all the keys share, given that it is at least `depth`. */
static size_t shared_depth(const struct vector *keys, const struct radix_item *entries,
                           size_t count, size_t depth)
{
    const struct slice first = vector_bytes_at(keys, entries[0].row);
    size_t shared = first.length;

    for (size_t i = 1; i < count && shared > depth; i++) {
        const struct slice key = vector_bytes_at(keys, entries[i].row);
        const size_t limit = MIN(shared, key.length);
        shared = depth;
        while (shared + 8 <= limit && load_u64(key.data + shared) == load_u64(first.data + shared))
            shared += 8;
        while (shared < limit && key.data[shared] == first.data[shared])
            shared++;
    }
    return shared;
}

/* Big-endian key bytes, then a byte that counts them: 8 if the key goes on. */
static inline uint64_t word_at(struct slice key, size_t depth)
{
    const size_t left = key.length - depth;
    uint64_t word = left;

    if (left > WORD_BYTES)
        return (__builtin_bswap64(load_u64(key.data + depth)) & ~UINT64_C(0xFF)) | (WORD_BYTES + 1);
    for (size_t i = 0; i < left; i++)
        word |= (uint64_t)key.data[depth + i] << (56 - 8 * i);
    return word;
}

/* Sorts a group by its next word, and pushes its ties on `pending`. */
static varve_status sort_group(const struct vector *keys, struct radix_item *all,
                               struct group group, struct buf *pending, varve_error *err)
{
    struct radix_item *entries = all + group.start;
    const size_t depth = shared_depth(keys, entries, group.count, group.depth);

    for (size_t i = 0; i < group.count; i++)
        entries[i].key = word_at(vector_bytes_at(keys, entries[i].row), depth);
    radix_sort(entries, all + keys->length, group.count);

    uint32_t end = 0;
    for (uint32_t start = 0; start < group.count; start = end) {
        while (end < group.count && entries[end].key == entries[start].key)
            end++;
        if (end - start > 1 && (uint8_t)entries[start].key > WORD_BYTES) {
            const struct group ties = {group.start + start, end - start,
                                       (uint32_t)depth + WORD_BYTES};
            TRY(buf_append(pending, &ties, sizeof ties, err));
        }
    }
    return VARVE_OK;
}

#ifndef NDEBUG
/* Rows that rise strictly by key and then number are also distinct, and so a permutation. */
static bool is_stable_order(const struct vector *keys, const uint32_t *order)
{
    for (size_t i = 0; i < keys->length; i++) {
        if (order[i] >= keys->length)
            return false;

        const int step =
            i ? slice_compare(vector_bytes_at(keys, order[i - 1]), vector_bytes_at(keys, order[i]))
              : -1;
        if (step > 0 || (step == 0 && order[i - 1] >= order[i]))
            return false;
    }
    return true;
}
#endif

varve_status key_sort(const struct vector *keys, uint32_t *order, varve_error *err)
{
    const uint32_t count = (uint32_t)keys->length;
    struct group group = {.count = count};
    struct buf pending = {0};
    varve_status rc = VARVE_OK;

    for (uint32_t row = 0; row < count; row++)
        order[row] = row;
    if (already_sorted(keys))
        return VARVE_OK;

    /* The second half is scratch. */
    struct radix_item *entries = mem_alloc(count, 2 * sizeof *entries);
    if (!entries)
        return error_no_memory(err);
    for (uint32_t row = 0; row < count; row++)
        entries[row].row = row;

    TRY_DONE(sort_group(keys, entries, group, &pending, err));
    while (pending.length) {
        pending.length -= sizeof group;
        memcpy(&group, pending.data + pending.length, sizeof group);
        TRY_DONE(sort_group(keys, entries, group, &pending, err));
    }
    for (uint32_t i = 0; i < count; i++)
        order[i] = entries[i].row;
    assert(is_stable_order(keys, order));
done:
    buf_reset(&pending);
    mem_free(entries);
    return rc;
}
