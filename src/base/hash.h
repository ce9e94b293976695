/* XXH3, inlined for the short keys of hot loops. Its results are stable and may be stored. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/slice.h"

static inline uint64_t hash_bytes(struct slice bytes)
{
    return XXH3_64bits(bytes.data, bytes.length);
}

#endif
