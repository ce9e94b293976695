/* A source of rows that gives a single batch, which stays the caller's to fill and reset. */
#ifndef SUPPORT_ONE_BATCH_H
#define SUPPORT_ONE_BATCH_H

#include "column/vector.h"

struct one_batch {
    struct batch_source base;
    struct vector batch;
    bool given;
};

static inline varve_status one_batch_next(struct batch_source *base, struct vector **batch,
                                          varve_error *err)
{
    struct one_batch *source = (struct one_batch *)base;

    *batch = source->given ? NULL : &source->batch;
    source->given = true;
    return VARVE_OK;
}

#endif
