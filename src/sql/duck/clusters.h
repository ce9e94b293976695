/* The rows of a batch, brought together by the entries that they have in all its dictionaries.
 *
 * DuckDB computes a function of a string once for each entry only in dictionaries of its own. But
 * in a chunk from one cluster every string is a constant. */
#ifndef SQL_DUCK_CLUSTERS_H
#define SQL_DUCK_CLUSTERS_H

#include "base/buf.h"
#include "varve/arrow.h"

/* All zero is empty. */
struct clusters {
    size_t count;    /* Some may be empty. 0 if the batch is best left as it is. */
    struct buf ends; /* For each cluster, a uint32_t: where it ends in `rows`. */
    struct buf rows; /* A uint32_t for each. */
    struct buf numbers;
};

/* The batch's dictionaries must be those of varve_scan_options. */
varve_status clusters_find(struct clusters *clusters, const struct ArrowArray *batch,
                           varve_error *err);
void clusters_reset(struct clusters *clusters);

#endif
