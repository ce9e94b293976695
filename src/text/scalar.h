/* Reading one cell as a value of a primitive type. */
#ifndef TEXT_SCALAR_H
#define TEXT_SCALAR_H

#include "text/convert.h"

struct scalar_reader {
    const struct reading *reading;
    const struct text_options *options;
    struct wall_time_counts *counts;
};

/* Writes the value to `out` as a vector holds it, and returns NULL; or returns the rest of a
 * sentence that starts with the value, such as "is not a number". */
typedef const char *(*scalar_fn)(const struct scalar_reader *reader, const struct cell *cell,
                                 void *out);

#define SCALAR_BAD_BYTES "is not binary written as \\x and pairs of hexadecimal digits"

/* The bytes that \x00ff spells, or those of a cell without \x; `out` has room for the text. */
bool scalar_decode_bytes(const struct cell *cell, uint8_t *out, size_t *length);

/* For types of fixed width. */
scalar_fn scalar_function(const struct type *type);

#endif
