/* Works out one field of a table's partition spec for the rows of a batch. */
#ifndef WRITE_PARTITIONER_H
#define WRITE_PARTITIONER_H

#include "column/vector.h"
#include "table/state.h"

/* Must stay where it was initialised. */
struct partitioner {
    struct type type; /* Of the partition values. */

    /* The rest is private. */
    const struct partition_field *field;
    const struct type *source; /* NULL if every value is null. */
    int position;              /* Of the source among the table's columns, unless it is nested. */
    struct vector values;
    struct vector view; /* Borrows `values` as its child, and its indexes or run ends. */
    uint32_t only_run_end;
};

/* VARVE_UNSUPPORTED, naming the field, if Varve cannot write by it. Borrows its arguments. */
varve_status partitioner_init(struct partitioner *partitioner, const struct table_state *state,
                              const struct partition_field *field, varve_error *err);
void partitioner_reset(struct partitioner *partitioner);

/* `batch` has the table's schema, and rows. `*out` lasts as long as the batch, until the next
 * call. */
varve_status partitioner_apply(struct partitioner *partitioner, const struct vector *batch,
                               const struct vector **out, varve_error *err);

#endif
