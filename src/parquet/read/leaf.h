/* A cursor over one leaf column: its levels and its values. */
#ifndef PARQUET_READ_LEAF_H
#define PARQUET_READ_LEAF_H

#include "parquet/read/pager.h"

struct leaf {
    const struct schema_node *node;
    struct pager pager;
    struct value_decoder values;
    bool levels_only;

    /* While `is_placed`, the decoders stand in the pager's page, at the start of `row`. */
    bool is_placed;
    uint64_t row;
    struct rle_decoder repetitions;
    struct rle_decoder definitions;
    struct buf old_levels[2]; /* BIT_PACKED levels, turned into the usual bit order. */

    /* The stretch that was weighed last. */
    struct row_range weighed;
    size_t row_bytes;

    /* Nested leaves only. */
    uint64_t entries_left; /* In the page, and not yet in `ahead`. */
    struct levels_ahead *ahead;
    size_t ahead_start;
    size_t ahead_end;

    /* The levels of the last read, a byte for each entry. */
    struct buf repetition_levels;
    struct buf definition_levels;
};

/* With no `wanted` type, only levels are read. Borrows its arguments. */
struct leaf leaf_of(struct parquet_file *file, const struct schema_node *top, size_t index,
                    const struct type *wanted);

/* Frees what the next read can get again. */
void leaf_release(struct leaf *leaf);
void leaf_reset(struct leaf *leaf);

/* See parquet_column_weigh. */
varve_status leaf_weigh(struct leaf *leaf, uint64_t row, struct row_weight *weight,
                        varve_error *err);

/* Appends rows of a top-level primitive to a vector of any layout. */
varve_status leaf_read_flat(struct leaf *leaf, const struct row_range *rows, size_t count,
                            struct vector *out, varve_error *err);

/* The same for a column that the file lacks: nulls. */
varve_status leaf_read_absent(size_t rows, struct vector *out, varve_error *err);

/* The number of entries in the dictionary that `row` is encoded with, or 0. */
varve_status leaf_dictionary_size(struct leaf *leaf, uint64_t row, size_t *out, varve_error *err);

/* Keeps the levels of rows within a struct, list or map, and appends their values to the flat
 * vector `out`, which is NULL if only levels are read. */
varve_status leaf_read_nested(struct leaf *leaf, struct row_range rows, struct vector *out,
                              varve_error *err);

#endif
