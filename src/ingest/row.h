/* Rows that come a value at a time. A draft is the row being set, and belongs to the caller's
 * thread; a block gathers the finished ones, where other threads may take them. */
#ifndef INGEST_ROW_H
#define INGEST_ROW_H

#include "ingest/parcel.h"

struct cell {
    struct value value; /* In its column's type. Bytes are at `offset` in the draft's. */
    size_t offset;
    const char *name;
    int plain_kind; /* A value of this kind needs no conversion. -1 if there is none. */
    size_t width;
    size_t follower; /* The column that was set after this one last time. */
    bool is_set;
    bool is_needed;
};

/* All zero is a draft without a shape, which can only be given one. */
struct draft {
    struct shape *shape;
    struct cell *cells; /* One for each column, and one that is before the first. */
    size_t *set;        /* The columns that are set. */
    size_t set_count;
    size_t last_set;
    size_t needed_count;
    size_t needed_set_count;
    struct buf bytes;
    struct buf scratch;
};

void draft_reset(struct draft *draft);
void draft_clear(struct draft *draft);

/* Goes on in another shape, with what is set so far. A failure changes nothing. */
varve_status draft_reshape(struct draft *draft, struct shape *shape, bool needs_keys,
                           varve_error *err);

/* Bytes of TYPE_BINARY count as text for a column that has no use for bytes. */
varve_status draft_set(struct draft *draft, const char *column, enum type_kind kind,
                       const struct value *value, varve_error *err);

/* Fails if a column that is needed has not been set. */
varve_status draft_check(const struct draft *draft, varve_error *err);

/* All zero is empty. A column lags behind the batch while the rows leave it out. */
struct block {
    struct shape *shape;
    struct vector batch;
    size_t bytes;
};

void block_reset(struct block *block);

/* Adds the whole row or nothing. A block with rows must have the draft's shape. */
varve_status block_add(struct block *block, const struct draft *draft, varve_error *err);

/* Moves the rows, of which there must be some, into a parcel. After a failure they stay. */
varve_status block_take(struct block *block, bool keeps_ingest_time, struct parcel **out,
                        varve_error *err);

#endif
