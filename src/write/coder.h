/* Numbers the distinct values of one column: 0 is null, and the others count from 1 in order of
 * arrival. Values are told apart by their bytes. */
#ifndef WRITE_CODER_H
#define WRITE_CODER_H

#include "base/intern.h"
#include "column/vector.h"

/* All zero is empty. */
struct coder {
    struct intern values;
    bool is_growing;           /* Of the last rows that could add values, many did. */
    struct coder_slot *recent; /* Short strings, while there are few; or NULL. */
};

void coder_reset(struct coder *coder);

static inline size_t coder_count(const struct coder *coder)
{
    return (size_t)coder->values.count + 1;
}

/* Writes the codes of some rows of a flat primitive vector. Without `may_add` it changes nothing,
 * so that several threads can share the coder, and a new value is VARVE_NOT_FOUND, with no
 * message. */
varve_status coder_encode(struct coder *coder, const struct vector *column, size_t start,
                          size_t count, bool may_add, uint32_t *codes, varve_error *err);

/* Adds the value of each code, in order, to an empty flat vector. */
varve_status coder_decode_all(const struct coder *coder, struct vector *out, varve_error *err);

#endif
