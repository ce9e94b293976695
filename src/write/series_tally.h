/* Refuses a write whose own rows have more series than a table may. Private to this folder.
 *
 * Each series sets one bit, chosen by its hash. Series that share a bit count once, so the tally
 * can fall short, by 3% at the limit, but is never too high. All zero is empty. */
#ifndef WRITE_SERIES_TALLY_H
#define WRITE_SERIES_TALLY_H

#include "write/load.h"

struct series_tally {
    uint64_t groups; /* In all loads so far; there are no more series than that. */
    uint64_t series;
    uint8_t *bits;
    struct buf key;
};

void series_tally_reset(struct series_tally *tally);

/* `load` is sorted. */
varve_status series_tally_add(struct series_tally *tally, const struct load *load, bool is_last,
                              varve_error *err);

#endif
