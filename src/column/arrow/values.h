/* The step of an Arrow import that reads the buffers of one array. */
#ifndef COLUMN_ARROW_VALUES_H
#define COLUMN_ARROW_VALUES_H

#include "column/arrow/format.h"
#include "column/place.h"

/* Some rows of an array whose number of buffers has been checked. */
struct arrow_rows {
    const struct ArrowSchema *schema;
    const struct ArrowArray *array;
    struct arrow_format format;
    size_t start; /* The array's own offset is included. */
    size_t count; /* Not 0. */
    const struct place *place;
};

/* Slot `index` of a buffer of integers of up to eight bytes, which need not be aligned. */
static inline int64_t arrow_integer_at(const void *buffer, size_t width, bool is_signed,
                                       size_t index)
{
    const unsigned spare_bits = 64 - 8 * (unsigned)width;
    uint64_t word = 0;

    memcpy(&word, (const uint8_t *)buffer + index * width, width);
    return is_signed ? (int64_t)(word << spare_bits) >> spare_bits : (int64_t)word;
}

/* VARVE_INVALID, for an array that breaks the Arrow format. */
varve_status arrow_malformed(const struct place *place, const char *fault, varve_error *err);

/* These fill a flat vector that has its length and validity already. */

/* `inner` is the range of bytes or elements that the rows cover. */
varve_status arrow_import_offsets(const struct arrow_rows *rows, struct vector *out,
                                  struct row_range *inner, varve_error *err);
varve_status arrow_import_values(const struct arrow_rows *rows, struct vector *out,
                                 varve_error *err);

#endif
