/* A dictionary for numbers that lie on a grid: integers that are close together, and floats with a
 * few decimals, as most instruments give. Each value is turned into its step on the grid, and the
 * steps that occur are marked and counted. That takes no hashing, and leaves the entries in order.
 */
#ifndef PARQUET_ENCODING_ENCODE_GRID_H
#define PARQUET_ENCODING_ENCODE_GRID_H

#include "parquet/encoding/encode_dictionary.h"

/* `values` are four or eight bytes wide, and `dictionary` has room for their indexes. Without
 * `*on_grid` nothing was decided; with it, no entries mean that there are too many. */
varve_status grid_dictionary_build(const struct physical_values *values, size_t max_entries,
                                   struct buf *scratch, struct encoded_dictionary *dictionary,
                                   bool *on_grid, varve_error *err);

#endif
