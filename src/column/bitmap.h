/* Ranges of bits. Nothing outside the range is changed, and no byte outside it is touched. */
#ifndef COLUMN_BITMAP_H
#define COLUMN_BITMAP_H

#include <stddef.h>

#include "base/bits.h"

size_t bitmap_count(const uint8_t *bitmap, size_t start, size_t count);

/* The first bit from `start` up to `end` that has `value`, or `end`. */
size_t bitmap_find(const uint8_t *bitmap, size_t start, size_t end, bool value);
void bitmap_fill(uint8_t *bitmap, size_t start, size_t count, bool value);
void bitmap_copy(uint8_t *to, size_t to_start, const uint8_t *from, size_t from_start,
                 size_t count);

/* Writes the numbers of the bytes that are 1 rather than 0 to `rows`, which has room for `count`,
 * and returns how many there are. */
size_t mask_list_rows(const uint8_t *mask, size_t count, uint32_t *rows);

#endif
