/* Where a vector sits in a batch, so that a message can name the column and row of a bad value. */
#ifndef COLUMN_PLACE_H
#define COLUMN_PLACE_H

#include "column/vector.h"

/* The validity, offsets and indexes of each parent's vector are complete. */
struct place {
    const struct place *parent;
    const struct vector *vector;
    const char *name;   /* NULL for a batch, and for the child of a dictionary or of runs. */
    uint64_t first_row; /* Of the outermost place: the rows that came before it. */
};

/* Whether the row is null, or lies under a null parent: what it holds then means nothing. */
bool place_hides(const struct place *place, size_t row);
bool place_parent_hides(const struct place *place, size_t row);

/* Puts the column, or the column and the row, before the message in `err`, and returns `code`. */
varve_status place_name_column(const struct place *place, varve_status code, varve_error *err);
varve_status place_name_row(const struct place *place, size_t row, varve_status code,
                            varve_error *err);

#endif
