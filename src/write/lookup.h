/* Finding the stored rows that have the keys of a sorted load. In a time series, only the pages
 * that may hold one of its series and times are read. */
#ifndef WRITE_LOOKUP_H
#define WRITE_LOOKUP_H

#include "scan/scan.h"
#include "write/load.h"

/* Row rows[i] of `stored` has the key of the load's row at positions[i] of its order. */
struct matches {
    const struct vector *stored;
    const uint32_t *rows;
    const uint32_t *positions;
    size_t count;
    const size_t *files; /* The index in the view that each SCAN_FILE stands for. */
};

struct lookup {
    const struct load *load;
    const struct view *view;    /* With dedup, or a primary key. */
    const struct type *columns; /* To read. They have the key, but may lack the series key. */
    varve_status (*visit)(void *context, const struct matches *matches, varve_error *err);
    void *context;
    struct scan_stats *stats; /* May be NULL. */
};

/* Rows that dedup has dropped are not looked up. A primary key must not be in the load twice. */
varve_status lookup_run(const struct lookup *lookup, varve_error *err);

/* VARVE_INVALID, naming the key of a row that is not the only one with it. */
varve_status lookup_refuse_repeated(const struct load *load, uint32_t row, varve_error *err);

#endif
