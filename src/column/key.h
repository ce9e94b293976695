/* Keys of several columns as one byte string whose byte order is the order of value.h, column by
 * column. Equal keys have equal bytes, so the same string serves to sort, match and hash a series.
 *
 * The encoding is part of the on-disk format, because the series hash is XXH3-64 of it. Each
 * column is 0x00 for null, or 0x01 and then:
 *   - booleans, integers, dates and times: 8 bytes, big-endian, sign bit flipped;
 *   - floats and doubles: as a double with -0.0 made 0.0 and one NaN, big-endian, with the sign
 *     bit flipped for positive numbers and every bit for negative ones;
 *   - decimals: 16 bytes, big-endian, sign bit flipped;
 *   - bytes of any kind: each 0x00 written as 0x00 0xFF, then the end mark 0x00 0x00.
 * Widening a column's type therefore changes no key. */
#ifndef COLUMN_KEY_H
#define COLUMN_KEY_H

#include "column/vector.h"

/* Adds one column to the key in `out`; check the buffer afterwards. */
void key_put_value(struct buf *out, const struct type *type, const struct value *value);

/* Adds to the flat binary vector `keys` the key of each of the first `rows` rows of the flat
 * `columns`. With no columns every key is empty. */
varve_status key_encode(const struct vector *const *columns, size_t column_count, size_t rows,
                        struct vector *keys, varve_error *err);

/* Adds `count` copies of each part of `key` to the matching flat or runs vector. */
varve_status key_decode(struct slice key, struct vector *const *columns, size_t column_count,
                        size_t count, varve_error *err);

/* The reverse of key_encode: adds a row to each flat column for each of `count` keys from `first`.
 */
varve_status key_decode_all(const struct vector *keys, size_t first, size_t count,
                            struct vector *const *columns, size_t column_count, varve_error *err);

/* Points each of `parts` at the bytes of one column of a well-formed key. */
void key_split(struct slice key, const struct field *const *columns, size_t column_count,
               struct slice *parts);

/* The stable 64-bit hash of a series. */
uint64_t key_hash(struct slice key);

/* Fills `order` with the rows of the flat binary vector `keys` in rising order; stable. */
varve_status key_sort(const struct vector *keys, uint32_t *order, varve_error *err);

#endif
