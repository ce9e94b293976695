/* Numbers the distinct pairs of two codes, from 1 in order of arrival. Number 0 is spare. */
#ifndef WRITE_PAIRS_H
#define WRITE_PAIRS_H

#include "write/coder.h"

/* All zero is empty. */
struct pairs {
    /* Where most possible pairs occur, or few are possible, a pair's number is looked up by its
     * codes, with no hash and no branch. From the moment that it is not so, they are hashed. */
    struct buf list;  /* uint64_t: the left code above the right. */
    struct buf table; /* uint32_t, by the left code and then the right. */
    size_t lefts;
    size_t rights;
    bool is_hashed;
    struct coder hashed;
};

void pairs_reset(struct pairs *pairs);

static inline const struct buf *pairs_list(const struct pairs *pairs)
{
    return pairs->is_hashed ? &pairs->hashed.values.bytes : &pairs->list;
}

/* Every number is below this. */
static inline size_t pairs_count(const struct pairs *pairs)
{
    return pairs_list(pairs)->length / sizeof(uint64_t) + 1;
}

/* The spare number stands for the pair of zeros. */
static inline uint64_t pairs_at(const struct pairs *pairs, size_t number)
{
    return number ? load_u64(pairs_list(pairs)->data + (number - 1) * sizeof(uint64_t)) : 0;
}

size_t pairs_memory(const struct pairs *pairs);

/* Makes ready for left codes below `lefts` and right codes below `rights`. */
varve_status pairs_expect(struct pairs *pairs, size_t lefts, size_t rights, varve_error *err);

/* Replaces each of the `left` codes with the number of its pair. `scratch` has room for `count`.
 * `may_add` is as for coder_encode. */
varve_status pairs_encode(struct pairs *pairs, uint32_t *left, const uint32_t *right, size_t count,
                          bool may_add, uint64_t *scratch, varve_error *err);

#endif
