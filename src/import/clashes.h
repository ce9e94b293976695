/* Finds rows of one input that have one dedup key and differ, before any of them is written. It
 * holds a copy of the rows, so the input must be bounded. */
#ifndef IMPORT_CLASHES_H
#define IMPORT_CLASHES_H

#include "base/intern.h"
#include "column/vector.h"
#include "table/settings/contract.h"

/* All zero but for the contract, which is borrowed. */
struct clashes {
    const struct contract *contract;
    struct intern keys;
    struct buf starts; /* For each key, the size_t at which `values` has its first row. */
    struct buf values;
    struct buf key;
    uint64_t rows;
};

/* VARVE_INVALID if a row clashes with an earlier one. Batches have one schema, and are flattened.
 */
varve_status clashes_check(struct clashes *clashes, struct vector *batch, varve_error *err);
void clashes_reset(struct clashes *clashes);

#endif
