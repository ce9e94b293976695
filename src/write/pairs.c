#include "write/pairs.h"

#include "base/mem.h"

enum {
    SMALL_TABLE_SLOTS = 1 << 17,
    SLOTS_PER_CODE = 8, /* A table of this size takes no more room than hashing. */
};

void pairs_reset(struct pairs *pairs)
{
    buf_reset(&pairs->list);
    buf_reset(&pairs->table);
    coder_reset(&pairs->hashed);
    *pairs = (struct pairs){0};
}

size_t pairs_memory(const struct pairs *pairs)
{
    return pairs->list.capacity + pairs->table.capacity + intern_memory(&pairs->hashed.values);
}

static varve_status start_hashing(struct pairs *pairs, varve_error *err)
{
    buf_reset(&pairs->table);
    pairs->is_hashed = true;
    for (size_t at = 0; at < pairs->list.length; at += sizeof(uint64_t)) {
        uint32_t id;
        TRY(intern_add(&pairs->hashed.values, slice_of(pairs->list.data + at, sizeof(uint64_t)),
                       &id, err));
    }
    buf_reset(&pairs->list);
    return VARVE_OK;
}

/* Leaves room to grow, so that the table is seldom made anew. */
static size_t grown(size_t have, size_t needed)
{
    return needed <= have ? have : MAX(needed, have + have / 2);
}

varve_status pairs_expect(struct pairs *pairs, size_t lefts, size_t rights, varve_error *err)
{
    if (pairs->is_hashed || (lefts <= pairs->lefts && rights <= pairs->rights))
        return VARVE_OK;
    if (lefts * rights > MAX(SMALL_TABLE_SLOTS, SLOTS_PER_CODE * (lefts + rights)))
        return start_hashing(pairs, err);

    lefts = grown(pairs->lefts, lefts);
    rights = grown(pairs->rights, rights);
    buf_clear(&pairs->table);
    TRY(buf_resize(&pairs->table, lefts * rights * sizeof(uint32_t), err));
    pairs->lefts = lefts;
    pairs->rights = rights;

    uint32_t *table = memset(pairs->table.data, 0, pairs->table.length);
    for (uint32_t number = 1; number < pairs_count(pairs); number++) {
        const uint64_t pair = pairs_at(pairs, number);
        table[(pair >> 32) * rights + (uint32_t)pair] = number;
    }
    return VARVE_OK;
}

static varve_status look_up(struct pairs *pairs, uint32_t *left, const uint32_t *right,
                            size_t count, bool may_add, varve_error *err)
{
    uint32_t *table = (uint32_t *)pairs->table.data;
    const size_t rights = pairs->rights;

    for (size_t i = 0; i < count; i++) {
        uint32_t *slot = &table[left[i] * rights + right[i]];
        if (!*slot) {
            const uint64_t pair = (uint64_t)left[i] << 32 | right[i];
            if (!may_add)
                return VARVE_NOT_FOUND;
            TRY(buf_append(&pairs->list, &pair, sizeof pair, err));
            *slot = (uint32_t)pairs_count(pairs) - 1;
        }
        left[i] = *slot;
    }
    return VARVE_OK;
}

varve_status pairs_encode(struct pairs *pairs, uint32_t *left, const uint32_t *right, size_t count,
                          bool may_add, uint64_t *scratch, varve_error *err)
{
    if (!pairs->is_hashed)
        return look_up(pairs, left, right, count, may_add, err);

    const struct vector column = {
        .type = type_primitive(TYPE_LONG),
        .length = count,
        .values = buf_borrow(scratch, count * sizeof *scratch),
    };
    for (size_t i = 0; i < count; i++)
        scratch[i] = (uint64_t)left[i] << 32 | right[i];
    return coder_encode(&pairs->hashed, &column, 0, count, may_add, left, err);
}
