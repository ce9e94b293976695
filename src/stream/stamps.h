/* Rows without a time take their message's, which several may share. Dedup would take those of one
 * series for copies, so each is put a microsecond after the one before. Not thread-safe. */
#ifndef STREAM_STAMPS_H
#define STREAM_STAMPS_H

#include "column/vector.h"
#include "stream/layout.h"
#include "text/parse/sheet.h"

/* All zero is empty. */
struct stamps {
    struct intern series; /* By a hash of the key. */
    struct stamp_run *runs;
    size_t capacity;
    uint64_t *hashes; /* Room for one of each row. */
    size_t hash_capacity;
};

/* `cells` and `rows` are the layout's data before and after conversion. Changes the times of those
 * rows that `is_stamped` marks, which may be NULL for none. */
varve_status stamps_spread(struct stamps *stamps, const struct layout *layout,
                           const struct sheet *cells, const bool *is_stamped, struct vector *rows,
                           varve_error *err);

void stamps_reset(struct stamps *stamps);

#endif
