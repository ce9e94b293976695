/* column has types, values, vectors and the kernels over them. It does no I/O, and a conversion
 * is exact or an error.
 *
 * A column of values in memory, laid out so that most of it passes to and from Arrow uncopied.
 *
 * A flat vector holds one value for each row. The other two layouts hold their values, nulls
 * included, in one flat child, and exist only for primitive types: series keys travel as runs, so
 * that no loop touches a key once per row.
 *
 * All zero is a valid empty state. The type is borrowed and must outlive the vector. Buffers may
 * be borrowed too (see buf.h); such a vector is copied when first appended to. */
#ifndef COLUMN_VECTOR_H
#define COLUMN_VECTOR_H

#include "column/value.h"

/* Offsets and row numbers are 32 bits wide. Growing past this is VARVE_LIMIT. */
#define VECTOR_MAX_LENGTH ((size_t)INT32_MAX)

enum vector_layout {
    VECTOR_FLAT,
    VECTOR_DICTIONARY, /* `values` holds a uint32_t index into the child for each row. */
    VECTOR_RUNS,       /* `values` holds a rising uint32_t end row for each row of the child. */
};

struct vector {
    const struct type *type;
    enum vector_layout layout;
    size_t length;

    /* Flat only. While `null_count` is 0 the bitmap is not kept and must not be read. A null row
     * still has a slot, whose content means nothing; under a null struct, so do the children's. */
    size_t null_count;
    struct buf validity; /* A set bit is a value. */

    struct buf values;
    struct buf offsets; /* length + 1 uint32_t from 0, for bytes, lists and maps; none if empty. */
    size_t child_count;
    struct vector *children;
};

/* Rows [start, start + count) of some vector, file or row group. */
struct row_range {
    uint64_t start;
    uint64_t count;
};

/* Makes an empty vector, children included. */
varve_status vector_init(struct vector *vector, const struct type *type, enum vector_layout layout,
                         varve_error *err);
void vector_reset(struct vector *vector);

/* Drops the rows, keeping the type, the layout and the memory. */
void vector_clear(struct vector *vector);

/* Clears a vector that has this type and layout already, and otherwise makes it anew. */
static inline varve_status vector_ready(struct vector *vector, const struct type *type,
                                        enum vector_layout layout, varve_error *err)
{
    if (vector->type == type && vector->layout == layout) {
        vector_clear(vector);
        return VARVE_OK;
    }
    vector_reset(vector);
    return vector_init(vector, type, layout, err);
}

static inline void vector_swap(struct vector *a, struct vector *b)
{
    const struct vector first = *a;

    *a = *b;
    *b = first;
}

/* The bytes that the rows take, children included. */
size_t vector_bytes(const struct vector *vector);

/* The next two are for flat vectors. */
static inline bool vector_is_null(const struct vector *vector, size_t row)
{
    return vector->null_count && !bit_get(vector->validity.data, row);
}

static inline struct slice vector_bytes_at(const struct vector *vector, size_t row)
{
    const uint32_t *offsets = (const uint32_t *)vector->offsets.data;

    return slice_of(vector->values.data + offsets[row], offsets[row + 1] - offsets[row]);
}

/* The values as an array of T; the indexes of a dictionary; the ends of runs. */
#define VECTOR_DATA(T, vector) ((T *)(vector)->values.data)

/* The index of the run that holds `row`. */
size_t vector_find_run(const struct vector *runs, size_t row);

/* A row of a primitive vector in any layout. Bytes are borrowed from the vector. */
struct value vector_get(const struct vector *vector, size_t row);

/* The functions below add rows to a flat or runs vector `to`, from a vector of an equal type in
 * any layout. Runs added to runs stay runs. After a failure `to` can only be cleared or reset. */

/* Adds `count` copies of a primitive value; to a dictionary vector too. */
varve_status vector_append_value(struct vector *to, const struct value *value, size_t count,
                                 varve_error *err);
varve_status vector_append_nulls(struct vector *to, size_t count, varve_error *err);
varve_status vector_append_range(struct vector *to, const struct vector *from, size_t start,
                                 size_t count, varve_error *err);

/* Adds from[rows[0]], from[rows[1]] and so on. */
varve_status vector_append_rows(struct vector *to, const struct vector *from, const uint32_t *rows,
                                size_t count, varve_error *err);

/* Adds the rows of a flat primitive vector that are not null to a flat one. */
varve_status vector_append_present(struct vector *to, const struct vector *from, varve_error *err);

/* Rows [start, start + count) of one of several vectors. */
struct span {
    uint32_t source;
    uint32_t start;
    uint32_t count;
};

/* Adds each span in turn; the kernel of every merge. `rows` is the sum of their counts. */
varve_status vector_append_spans(struct vector *to, const struct vector *const *sources,
                                 const struct span *spans, size_t span_count, size_t rows,
                                 varve_error *err);

/* For code that fills the buffers of a flat vector itself: records the validity of `count` more
 * rows and adds them to the length. `validity` is read from bit `first_bit` on; NULL means that
 * none of the rows is null. */
varve_status vector_extend(struct vector *vector, const uint8_t *validity, size_t first_bit,
                           size_t count, varve_error *err);

/* Turns any layout into the flat one, in place. */
varve_status vector_flatten(struct vector *vector, varve_error *err);

/* Rows of several columns: a flat TYPE_STRUCT vector with no nulls, whose children may have any
 * layout, is called a batch. This pulls batches from a reader of any kind. */
struct batch_source {
    const struct type *schema;

    /* Points `*batch` at the next rows, or at NULL after the last. The batch is the source's and
     * lasts until the next call; the caller may change it or move its children out. */
    varve_status (*next)(struct batch_source *source, struct vector **batch, varve_error *err);
    void (*close)(struct batch_source *source);

    /* If set, the last batch's borrowed buffers last as long as a reference to this. */
    struct cache_item *lender;
};

/* Whether two rows hold the very same value. Unlike value_compare, this goes by bits, so that the
 * two zeros differ, and it looks inside nested values. */

/* The vectors are flat, and of equal types. */
bool rows_are_identical(const struct vector *a, size_t a_row, const struct vector *b, size_t b_row);

#endif
