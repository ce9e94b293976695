/* A set of byte strings, numbered from 0 in order of arrival. All zero is empty. With an array
 * indexed by that number it serves as a map. Not thread-safe while it grows. */
#ifndef BASE_INTERN_H
#define BASE_INTERN_H

#include "base/buf.h"

struct intern {
    struct buf bytes;
    size_t *ends;
    size_t ends_capacity;
    struct intern_slot *slots;
    size_t slot_count;
    uint32_t count;
};

void intern_reset(struct intern *set);

/* Empties the set, keeping its memory. */
void intern_clear(struct intern *set);

/* The key is new if `*id` equals the count before the call. */
varve_status intern_add(struct intern *set, struct slice key, uint32_t *id, varve_error *err);

/* The same for `count` keys, of which key i is `bytes` from offsets[i] to offsets[i + 1]. It is
 * faster where many are new, or the set outgrows the processor's cache. */
varve_status intern_add_many(struct intern *set, const uint8_t *bytes, const uint32_t *offsets,
                             size_t count, uint32_t *ids, varve_error *err);

/* `id` may be NULL. */
bool intern_find(const struct intern *set, struct slice key, uint32_t *id);

/* Valid until the next intern_add. */
static inline struct slice intern_key(const struct intern *set, uint32_t id)
{
    const size_t start = id ? set->ends[id - 1] : 0;

    return slice_of(set->bytes.data + start, set->ends[id] - start);
}

size_t intern_memory(const struct intern *set);

#endif
