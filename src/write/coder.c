/* Readings arrive in patterns: a run of one series, or all series in the same order as last time.
 * So each value is first compared with the one before it, then with the one that followed that
 * one last time, and is hashed only when both guesses fail.
 *
 * A wrong guess is a mispredicted branch, though. While a column has only a few short strings, it
 * is faster to take each as two words and find those in a small table. */
#include "write/coder.h"

#include "base/mem.h"
#include "column/grow.h"

enum {
    REMEMBERED_SUCCESSORS = 4096,
    SLOT_BITS = 12,
    SLOT_COUNT = 1 << SLOT_BITS,
    MAX_SLOTTED_VALUES = SLOT_COUNT / 4,
    MIN_SLOTTED_ROWS = SLOT_COUNT, /* For fewer, clearing the table costs more than it saves. */
    SHORT_BYTES = 16,
};

struct coder_slot {
    uint64_t words[2]; /* Padded with zeros. */
    uint32_t length_plus_one;
    uint32_t code;
};

void coder_reset(struct coder *coder)
{
    intern_reset(&coder->values);
    mem_free(coder->recent);
    *coder = (struct coder){0};
}

/* Keys are short, and a call to memcmp would cost more than the comparison. */
ALWAYS_INLINE bool same_bytes(struct slice a, struct slice b)
{
    const size_t length = a.length;

    if (length != b.length)
        return false;
    if (length >= 8) {
        if (load_u64(a.data + length - 8) != load_u64(b.data + length - 8))
            return false;
        for (size_t at = 0; at + 8 < length; at += 8) {
            if (load_u64(a.data + at) != load_u64(b.data + at))
                return false;
        }
        return true;
    }
    if (length >= 4)
        return load_u32(a.data + length - 4) == load_u32(b.data + length - 4) &&
               load_u32(a.data) == load_u32(b.data);
    return !length || (a.data[0] == b.data[0] && a.data[length / 2] == b.data[length / 2] &&
                       a.data[length - 1] == b.data[length - 1]);
}

ALWAYS_INLINE bool is_value(const struct intern *set, size_t width, uint32_t id, struct slice value)
{
    if (id >= set->count)
        return false;
    return same_bytes(width ? slice_of(set->bytes.data + id * width, width) : intern_key(set, id),
                      value);
}

/* `width` is 0 for strings and binary. */
ALWAYS_INLINE varve_status encode_rows(size_t width, struct intern *set,
                                       const struct vector *column, size_t start, size_t count,
                                       bool may_add, uint32_t *restrict codes, varve_error *err)
{
    /* How far past the next id each successor was, so that zero guesses the order of arrival. */
    uint32_t leaps[REMEMBERED_SUCCESSORS] = {0};
    const struct vector rows = *column;
    uint32_t id = UINT32_MAX;

    for (size_t i = 0; i < count; i++) {
        const size_t row = start + i;
        if (vector_is_null(&rows, row)) {
            codes[i] = 0;
            continue;
        }

        const struct slice value =
            width ? slice_of(rows.values.data + row * width, width) : vector_bytes_at(&rows, row);
        if (!is_value(set, width, id, value)) {
            uint32_t *leap = &leaps[id % REMEMBERED_SUCCESSORS];
            const uint32_t next = id + 1;
            id = next + *leap;
            if (!is_value(set, width, id, value)) {
                uint32_t found = next;
                if (!*leap || !is_value(set, width, next, value)) {
                    if (may_add)
                        TRY(intern_add(set, value, &found, err));
                    else if (!intern_find(set, value, &found))
                        return VARVE_NOT_FOUND;
                }
                *leap = found - next;
                id = found;
            }
        }
        codes[i] = id + 1;
    }
    return VARVE_OK;
}

/* Returns how many rows it has done. It stops at a value that is long, new to the table, or so near
 * the end of the column that two words cannot be read. `*stop` is then its slot, if it can have
 * one. */
static size_t find_short_rows(const struct coder *coder, const struct vector *column, size_t start,
                              size_t count, uint32_t *restrict codes, struct coder_slot *wanted,
                              size_t *stop)
{
    static const uint8_t masks[2 * SHORT_BYTES] = {0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF,
                                                   0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF};
    const struct coder_slot *slots = coder->recent;
    const uint32_t *offsets = vector_offsets(column) + start;
    const uint8_t *bytes = column->values.data;
    const size_t readable = column->values.length;

    *stop = SLOT_COUNT;
    for (size_t i = 0; i < count; i++) {
        const uint32_t length = offsets[i + 1] - offsets[i];
        if (length > SHORT_BYTES || (size_t)offsets[i] + SHORT_BYTES > readable)
            return i;

        const uint8_t *mask = masks + SHORT_BYTES - length;
        const uint64_t low = load_u64(bytes + offsets[i]) & load_u64(mask);
        const uint64_t high = load_u64(bytes + offsets[i] + 8) & load_u64(mask + 8);
        size_t at = (low * UINT64_C(0x9E3779B97F4A7C15) + high * UINT64_C(0xC2B2AE3D27D4EB4F)) >>
                    (64 - SLOT_BITS);
        while ((slots[at].words[0] ^ low) | (slots[at].words[1] ^ high) |
               (slots[at].length_plus_one ^ (length + 1))) {
            if (!slots[at].length_plus_one) {
                *wanted = (struct coder_slot){{low, high}, length + 1};
                *stop = at;
                return i;
            }
            at = (at + 1) % SLOT_COUNT;
        }
        codes[i] = slots[at].code;
    }
    return count;
}

static varve_status encode_strings(struct coder *coder, const struct vector *column, size_t start,
                                   size_t count, bool may_add, uint32_t *codes, varve_error *err)
{
    struct intern *set = &coder->values;
    const size_t count_before = set->count;
    size_t done = 0;

    if (may_add && !coder->recent && count >= MIN_SLOTTED_ROWS && set->count < MAX_SLOTTED_VALUES)
        TRY(MEM_NEW(coder->recent, SLOT_COUNT, err));
    while (coder->recent && !column->null_count && set->count < MAX_SLOTTED_VALUES) {
        struct coder_slot wanted;
        size_t slot;

        done += find_short_rows(coder, column, start + done, count - done, codes + done, &wanted,
                                &slot);
        if (slot == SLOT_COUNT || !may_add)
            break;
        TRY(intern_add(set, vector_bytes_at(column, start + done), &wanted.code, err));
        wanted.code++;
        coder->recent[slot] = wanted;
    }
    if (done == count)
        return VARVE_OK;
    if (!may_add)
        return encode_rows(0, set, column, start + done, count - done, false, codes + done, err);

    /* Where the table has just overflowed, or many values are new, no guess would be right. */
    const bool is_growing = coder->is_growing || (done && set->count == MAX_SLOTTED_VALUES);
    if (is_growing && !column->null_count && column->values.length) {
        TRY(intern_add_many(set, column->values.data, vector_offsets(column) + start + done,
                            count - done, codes + done, err));
        for (size_t i = done; i < count; i++)
            codes[i]++;
    } else {
        TRY(encode_rows(0, set, column, start + done, count - done, true, codes + done, err));
    }
    coder->is_growing = set->count - count_before > count / 4;
    return VARVE_OK;
}

varve_status coder_encode(struct coder *coder, const struct vector *column, size_t start,
                          size_t count, bool may_add, uint32_t *codes, varve_error *err)
{
    const size_t width = type_width(column->type);
    struct intern *set = &coder->values;

    switch (width) {
    case 0:
        return encode_strings(coder, column, start, count, may_add, codes, err);
    case 4:
        return encode_rows(4, set, column, start, count, may_add, codes, err);
    case 8:
        return encode_rows(8, set, column, start, count, may_add, codes, err);
    default:
        return encode_rows(width, set, column, start, count, may_add, codes, err);
    }
}

varve_status coder_decode_all(const struct coder *coder, struct vector *out, varve_error *err)
{
    const struct intern *set = &coder->values;

    TRY(vector_append_nulls(out, 1, err));
    TRY(grow_check(0, set->bytes.length, err));
    TRY(buf_append(&out->values, set->bytes.data, set->bytes.length, err));
    if (type_is_bytes(out->type)) {
        uint32_t *offsets = NULL;
        TRY(grow_offsets(out, set->count, &offsets, err));
        for (size_t id = 0; id < set->count; id++)
            offsets[id + 1] = (uint32_t)set->ends[id];
    }
    return vector_extend(out, NULL, 0, set->count, err);
}
