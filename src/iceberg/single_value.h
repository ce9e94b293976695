/* Iceberg's binary form of one primitive value (appendix D of the specification). */
#ifndef ICEBERG_SINGLE_VALUE_H
#define ICEBERG_SINGLE_VALUE_H

#include "column/value.h"

#define SINGLE_VALUE_SCRATCH 16

/* `value` is not null. The result is borrowed from it, or from `scratch`. */
struct slice single_value_encode(const struct type *type, const struct value *value,
                                 uint8_t scratch[SINGLE_VALUE_SCRATCH]);

/* The same as a lower or an upper bound, in the arena. A null or NaN gives no bound. */
varve_status single_value_bound(struct arena *arena, const struct type *type,
                                const struct value *value, bool is_upper, struct slice *out,
                                varve_error *err);

/* Also reads what a narrower type wrote. Null if the bytes are absent, malformed or NaN. */
struct value single_value_decode(const struct type *type, struct slice bytes);

#endif
