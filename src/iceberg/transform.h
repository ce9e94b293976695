/* Iceberg's partition transforms, on single values. */
#ifndef ICEBERG_TRANSFORM_H
#define ICEBERG_TRANSFORM_H

#include "column/value.h"

enum transform_kind {
    TRANSFORM_IDENTITY,
    TRANSFORM_YEAR,
    TRANSFORM_MONTH,
    TRANSFORM_DAY,
    TRANSFORM_HOUR,
    TRANSFORM_BUCKET,
    TRANSFORM_TRUNCATE,
    TRANSFORM_VOID,
    TRANSFORM_UNKNOWN, /* Says nothing about the rows, and cannot be written. */
};

struct transform {
    enum transform_kind kind;
    int32_t parameter; /* The number of buckets, or the width to truncate to. */
};

static inline bool transform_is_time(struct transform transform)
{
    return transform.kind >= TRANSFORM_YEAR && transform.kind <= TRANSFORM_HOUR;
}

/* Iceberg's spelling: "day", "bucket[16]". Anything else is TRANSFORM_UNKNOWN. */
struct transform transform_parse(const char *text);

/* Returns `text`. */
#define TRANSFORM_TEXT_SIZE 24
const char *transform_text(struct transform transform, char text[TRANSFORM_TEXT_SIZE]);

bool transform_accepts(struct transform transform, const struct type *source);

/* A date for `day`; an int for the other time transforms and `bucket`; else the source type. */
struct type transform_result_type(struct transform transform, const struct type *source);

/* The transform must accept `source`. Null gives null. Bytes are borrowed from `value`.
 * An hour beyond the range of an int is clamped to it. */
struct value transform_apply(struct transform transform, const struct type *source,
                             const struct value *value);

/* The first and the last source value, both included, that a time transform maps to `partition`,
 * in the unit of `source` and clamped to 64 bits. */
void transform_time_range(struct transform transform, const struct type *source, int64_t partition,
                          int64_t *first, int64_t *last);

/* A partition value as folder names show it, not yet escaped: "2026-01-01-00", "2026-01", "null".
 * `result` is the transform's result type. */
void transform_label(struct transform transform, const struct type *result,
                     const struct value *value, struct buf *out);

/* Whether a label has the transform's form. Never for one that shows the source's values, since
 * any text could be one of those. */
bool transform_has_label(struct transform transform, struct slice label);

#endif
