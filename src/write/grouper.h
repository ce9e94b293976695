/* Gives rows that agree in some key columns the same id, and later ranks the ids by key.
 *
 * Each column is coded by itself, so that a dictionary or a run is looked at once for each entry.
 * The codes are then folded in from the left: the pair of the id so far and the next column's code
 * is itself coded to give the next id. With no columns every row has id 0. */
#ifndef WRITE_GROUPER_H
#define WRITE_GROUPER_H

#include "base/intern.h"
#include "column/vector.h"

/* Numbers the distinct values of one column: 0 is null, and the others count from 1 in order of
 * arrival. Values are told apart by their bytes. All zero is empty. */
struct coder {
    struct intern values;
    bool is_growing;           /* Of the last rows that could add values, many did. */
    struct coder_slot *recent; /* Short strings, while there are few; or NULL. */
};

/* Numbers the distinct pairs of two codes, from 1 in order of arrival. Number 0 is spare. All zero
 * is empty. */
struct pairs {
    /* Where most possible pairs occur, or few are possible, a pair's number is looked up by its
     * codes, with no hash and no branch. From the moment that it is not so, they are hashed. */
    struct buf list;  /* uint64_t: the left code above the right. */
    struct buf table; /* uint32_t, by the left code and then the right. */
    size_t lefts;
    size_t rights;
    bool is_hashed;
    struct coder hashed;
};

struct grouper_column {
    const struct type *type;

    /* After grouper_rank: the value of the group with rank r is row `codes[r]` of `values`. */
    struct vector values;
    uint32_t *codes;

    /* The rest is private. */
    struct coder coder;
    struct pairs pairs;     /* Unused in the first column. */
    struct buf entry_codes; /* uint32_t, for the entries of the batch's dictionary or runs. */
    struct vector flattened;
    const struct vector *input;
};

struct grouper {
    struct grouper_column *columns;
    size_t column_count;

    /* After grouper_rank. Some groups may have no rows. */
    uint32_t *ranks; /* By id, in the order of column/value.h. */
    size_t group_count;

    /* The rest is private. */
    size_t ranked_ids;
    struct pool *pool;
    struct buf *scratch; /* One for each thread. */
};

/* The caller then sets the `type` of each column. `pool` is borrowed. */
varve_status grouper_init(struct grouper *grouper, size_t column_count, struct pool *pool,
                          varve_error *err);
void grouper_reset(struct grouper *grouper);

/* Forgets every id. */
void grouper_clear(struct grouper *grouper);

/* Writes the id of each row. `inputs` has a primitive vector, in any layout, for each column. */
varve_status grouper_assign(struct grouper *grouper, const struct vector *const *inputs,
                            size_t rows, uint32_t *ids, varve_error *err);

/* Does nothing if no id is new since the last time. */
varve_status grouper_rank(struct grouper *grouper, varve_error *err);
bool grouper_is_ranked(const struct grouper *grouper);

/* Every id is below this. */
size_t grouper_id_count(const struct grouper *grouper);

/* What it holds, and will need for ranking. */
size_t grouper_memory(const struct grouper *grouper);

#endif
