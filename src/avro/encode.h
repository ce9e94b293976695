/* Writes Avro's binary encoding. Check the buffer once at the end. */
#ifndef AVRO_ENCODE_H
#define AVRO_ENCODE_H

#include "base/bits.h"
#include "base/buf.h"

/* An int, a long, or the number of items that follow. */
static inline void avro_put_long(struct buf *out, int64_t value)
{
    buf_put_varint(out, zigzag_encode(value));
}

static inline void avro_put_bytes(struct buf *out, struct slice bytes)
{
    avro_put_long(out, (int64_t)bytes.length);
    buf_put(out, bytes.data, bytes.length);
}

static inline void avro_put_text(struct buf *out, const char *text)
{
    avro_put_bytes(out, slice_of_text(text));
}

/* The branch of a union of null and one other type. Returns `present`. */
static inline bool avro_put_optional(struct buf *out, bool present)
{
    avro_put_long(out, present);
    return present;
}

/* Ends an array or a map. */
static inline void avro_put_end(struct buf *out)
{
    avro_put_long(out, 0);
}

/* Null if negative. */
static inline void avro_put_optional_count(struct buf *out, int64_t value)
{
    if (avro_put_optional(out, value >= 0))
        avro_put_long(out, value);
}

/* Null if `data` is. */
static inline void avro_put_optional_bytes(struct buf *out, struct slice bytes)
{
    if (avro_put_optional(out, bytes.data != NULL))
        avro_put_bytes(out, bytes);
}

#endif
