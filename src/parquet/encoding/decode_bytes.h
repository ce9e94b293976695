/* The part of a value decoder that handles byte arrays. */
#ifndef PARQUET_ENCODING_DECODE_BYTES_H
#define PARQUET_ENCODING_DECODE_BYTES_H

#include "parquet/encoding/decode_values.h"

/* Appends `count` values to `bytes`, and writes its length after each to `ends`. */
varve_status values_read_bytes(struct value_decoder *decoder, size_t count, struct buf *bytes,
                               uint32_t *ends, varve_error *err);

/* For plain and delta-encoded strings. */
varve_status values_skip_bytes(struct value_decoder *decoder, size_t count, varve_error *err);

/* For the rest of a page of plain or delta-encoded strings: the most bytes that one takes from the
 * string before it, and the most that one has of its own. */
size_t values_longest_prefix(const struct value_decoder *decoder);
size_t values_longest_suffix(const struct value_decoder *decoder);

#endif
