/* Sorts byte strings seven bytes at a time, most significant first.
 *
 * A group of keys that agree so far first skips whatever else they all share. The next seven bytes
 * of each then go into one word, which is sorted without touching the keys again, and each set of
 * ties becomes a new group. Every step is stable. */
#include <assert.h>

#include "base/mem.h"
#include "base/radix.h"
#include "column/key.h"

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
