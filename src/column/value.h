/* One value of a primitive type. The type is kept by whoever holds the value.
 *
 * Everything that orders or matches values uses one order, which is also DuckDB's: nulls first,
 * -0.0 equal to 0.0, NaN equal to itself and above all numbers, bytes unsigned. */
#ifndef COLUMN_VALUE_H
#define COLUMN_VALUE_H

#include "base/bits.h"
#include "column/type.h"

struct value {
    bool is_null;
    union {
        int64_t integer;    /* Booleans, integers, dates, times and timestamps. */
        double real;        /* Floats and doubles. */
        int128 decimal;     /* Unscaled. */
        struct slice bytes; /* Strings, binary, fixed and UUID; borrowed. */
    };
};

#define VALUE_NULL ((struct value){.is_null = true})

/* Whether values of the type use `bytes`. */
static inline bool value_has_bytes(const struct type *type)
{
    return type_is_bytes(type) || type->kind == TYPE_FIXED || type->kind == TYPE_UUID;
}

int value_compare(const struct type *type, const struct value *a, const struct value *b);

/* Moves the bytes that `value` borrows, if any, into the arena. */
varve_status value_keep(struct arena *arena, const struct type *type, struct value *value,
                        varve_error *err);

/* Text for people: ISO times, shortest exact floats, hexadecimal binary, "null". */
void value_format(const struct type *type, const struct value *value, struct buf *out);

/* Reads what value_format writes, exactly, as a default for `field`. The result is in the arena. */
varve_status value_parse_default(struct arena *arena, const struct field *field, struct slice text,
                                 const struct value **out, varve_error *err);

/* What statistics say about a column in a file, row group or page. `lower` and `upper` are null
 * when unknown, leave NaN out, and may be wider than the data. A count is -1 when unknown. */
struct bounds {
    struct value lower;
    struct value upper;
    int64_t value_count; /* Nulls included. */
    int64_t null_count;
    int64_t nan_count;
};

#define BOUNDS_UNKNOWN ((struct bounds){VALUE_NULL, VALUE_NULL, -1, -1, -1})

#endif
