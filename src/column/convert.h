/* Exact conversion of single values, by the rules of cast.h. */
#ifndef COLUMN_CONVERT_H
#define COLUMN_CONVERT_H

#include "column/value.h"

#define UUID_BYTES 16

/* Whether any value of one primitive type can be a value of the other. */
bool type_converts_to(const struct type *from, const struct type *to);

/* Converts a value that is not null, between types that convert. False if it would change.
 * `out` may borrow from `in` or from `scratch`. */
bool value_convert(const struct type *from, const struct value *in, const struct type *to,
                   uint8_t scratch[UUID_BYTES], struct value *out);

/* The smallest number with more than `digits` digits, for up to 38. */
int128 decimal_limit(int digits);

/* How many nanoseconds one unit of a date or timestamp type is; 0 for other types. */
int64_t type_tick_ns(const struct type *type);

#endif
