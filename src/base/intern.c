#include "base/intern.h"

#include "base/hash.h"
#include "base/mem.h"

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

static struct intern_slot *probe(const struct intern *set, struct slice key, uint32_t hash)
{
    const size_t mask = set->slot_count - 1;

    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        struct intern_slot *slot = &set->slots[at];
        if (!slot->id_plus_one)
            return slot;
        if (slot->hash == hash && slice_equal(intern_key(set, slot->id_plus_one - 1), key))
            return slot;
    }
}

static varve_status double_slots(struct intern *set, varve_error *err)
{
    const size_t slot_count = set->slot_count ? set->slot_count * 2 : 32;
    struct intern_slot *slots;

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
        TRY(double_slots(set, err));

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
