#include "base/intern.h"

#include "base/hash.h"
#include "base/mem.h"

enum {
    PREFETCH_KEYS = 12,
    SMALL_SET_KEYS = 1 << 16, /* Below this, room costs less than growing often. */
};

/* Open addressing with linear probing, at most half full. */
struct intern_slot {
    uint32_t hash;
    uint32_t id_plus_one; /* 0 marks a free slot. */
};

void intern_reset(struct intern *set)
{
    buf_reset(&set->bytes);
    mem_free(set->ends);
    mem_free(set->slots);
    *set = (struct intern){0};
}

void intern_clear(struct intern *set)
{
    buf_clear(&set->bytes);
    if (set->count)
        memset(set->slots, 0, set->slot_count * sizeof *set->slots);
    set->count = 0;
}

static inline struct intern_slot *probe(const struct intern *set, struct slice key, uint32_t hash)
{
    const size_t mask = set->slot_count - 1;

    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        struct intern_slot *slot = &set->slots[at];
        if (!slot->id_plus_one)
            return slot;
        if (slot->hash == hash && slice_equal_short(intern_key(set, slot->id_plus_one - 1), key))
            return slot;
    }
}

static varve_status grow_slots(struct intern *set, size_t keys, varve_error *err)
{
    size_t slot_count = MAX(set->slot_count, 32);
    struct intern_slot *slots;

    while (slot_count / 2 < keys)
        slot_count *= 2;
    if (slot_count > UINT32_MAX)
        return error_set(err, VARVE_LIMIT, "more than a billion distinct values");
    TRY(MEM_NEW(slots, slot_count, err));
    for (size_t i = 0; i < set->slot_count; i++) {
        if (!set->slots[i].id_plus_one)
            continue;
        size_t at = set->slots[i].hash & (slot_count - 1);
        while (slots[at].id_plus_one)
            at = (at + 1) & (slot_count - 1);
        slots[at] = set->slots[i];
    }
    mem_free(set->slots);
    set->slots = slots;
    set->slot_count = slot_count;
    return VARVE_OK;
}

varve_status intern_add(struct intern *set, struct slice key, uint32_t *id, varve_error *err)
{
    if (set->count >= set->slot_count / 2)
        TRY(grow_slots(set, (size_t)set->count + 1, err));

    const uint32_t hash = (uint32_t)hash_bytes(key);
    struct intern_slot *slot = probe(set, key, hash);
    if (!slot->id_plus_one) {
        if (set->count == set->ends_capacity)
            TRY(MEM_GROW(set->ends, set->ends_capacity, (size_t)set->count + 1, err));
        TRY(buf_append(&set->bytes, key.data, key.length, err));
        set->ends[set->count++] = set->bytes.length;
        *slot = (struct intern_slot){hash, set->count};
    }
    *id = slot->id_plus_one - 1;
    return VARVE_OK;
}

varve_status intern_add_many(struct intern *set, const uint8_t *bytes, const uint32_t *offsets,
                             size_t count, uint32_t *ids, varve_error *err)
{
    const size_t most = set->count + count;

    if (most > set->slot_count / 2)
        TRY(grow_slots(set, most < SMALL_SET_KEYS ? 2 * most : most, err));
    TRY(MEM_GROW(set->ends, set->ends_capacity, most, err));
    TRY(buf_reserve(&set->bytes, offsets[count] - offsets[0], err));

    /* The ids hold the hashes at first, so that slots can be fetched ahead. */
    for (size_t i = 0; i < count; i++)
        ids[i] = (uint32_t)hash_bytes(slice_of(bytes + offsets[i], offsets[i + 1] - offsets[i]));
    for (size_t i = 0; i < count; i++) {
        const struct slice key = slice_of(bytes + offsets[i], offsets[i + 1] - offsets[i]);

        if (i + PREFETCH_KEYS < count)
            __builtin_prefetch(&set->slots[ids[i + PREFETCH_KEYS] & (set->slot_count - 1)]);

        struct intern_slot *slot = probe(set, key, ids[i]);
        if (!slot->id_plus_one) {
            memcpy(set->bytes.data + set->bytes.length, key.data, key.length);
            set->bytes.length += key.length;
            set->ends[set->count++] = set->bytes.length;
            *slot = (struct intern_slot){ids[i], set->count};
        }
        ids[i] = slot->id_plus_one - 1;
    }
    return VARVE_OK;
}

bool intern_find(const struct intern *set, struct slice key, uint32_t *id)
{
    if (!set->count)
        return false;

    const struct intern_slot *slot = probe(set, key, (uint32_t)hash_bytes(key));
    if (slot->id_plus_one && id)
        *id = slot->id_plus_one - 1;
    return slot->id_plus_one != 0;
}

size_t intern_memory(const struct intern *set)
{
    return set->bytes.capacity + set->ends_capacity * sizeof *set->ends +
           set->slot_count * sizeof *set->slots;
}
