/* A growable byte buffer. All zero is empty.
 *
 * Hot loops call buf_reserve once and then write unchecked. Serialisers use the buf_put family,
 * which remembers a failed allocation, and call buf_check once at the end.
 *
 * Owned memory is followed by BUF_SLACK bytes that kernels may read or overwrite. A borrowed
 * buffer has no slack, must not be written in place, and is copied when it first grows. */
#ifndef BASE_BUF_H
#define BASE_BUF_H

#include "base/error.h"
#include "base/slice.h"

#define BUF_SLACK 64

struct buf {
    uint8_t *data;
    size_t length;
    size_t capacity; /* 0 while the data is borrowed. */
    bool failed;
};

static inline struct buf buf_borrow(const void *data, size_t length)
{
    return (struct buf){.data = (uint8_t *)data, .length = length};
}

static inline struct slice buf_slice(const struct buf *buf)
{
    return slice_of(buf->data, buf->length);
}

/* Frees the memory. */
void buf_reset(struct buf *buf);

/* Empties the buffer, keeping owned memory for reuse. */
static inline void buf_clear(struct buf *buf)
{
    if (!buf->capacity)
        buf->data = NULL;
    buf->length = 0;
    buf->failed = false;
}

varve_status buf_grow(struct buf *buf, size_t extra, varve_error *err);

/* Makes room for `extra` more bytes. Afterwards the data is owned and not NULL. */
static inline varve_status buf_reserve(struct buf *buf, size_t extra, varve_error *err)
{
    if (buf->capacity && extra <= buf->capacity - buf->length)
        return VARVE_OK;
    return buf_grow(buf, extra, err);
}

/* Sets the length. Added bytes are not initialised. */
varve_status buf_resize(struct buf *buf, size_t length, varve_error *err);

static inline varve_status buf_append(struct buf *buf, const void *data, size_t length,
                                      varve_error *err)
{
    TRY(buf_reserve(buf, length, err));
    if (length)
        memcpy(buf->data + buf->length, data, length);
    buf->length += length;
    return VARVE_OK;
}

static inline void buf_put(struct buf *buf, const void *data, size_t length)
{
    if (buf_append(buf, data, length, NULL) != VARVE_OK)
        buf->failed = true;
}

static inline void buf_put_byte(struct buf *buf, uint8_t byte)
{
    buf_put(buf, &byte, 1);
}

static inline void buf_put_text(struct buf *buf, const char *text)
{
    buf_put(buf, text, strlen(text));
}

void buf_put_format(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);

/* Unsigned LEB128, as Thrift, Parquet and Avro write it. */
void buf_put_varint(struct buf *buf, uint64_t value);

/* Fails if any buf_put call since the last clear or reset did. */
static inline varve_status buf_check(const struct buf *buf, varve_error *err)
{
    return buf->failed ? error_no_memory(err) : VARVE_OK;
}

/* The contents of an owned or empty buffer as a C string, valid until the next change. */
const char *buf_text(struct buf *buf);

/* Hands the contents over as a C string for mem_free. The buffer is empty even after a failure. */
varve_status buf_take_text(struct buf *buf, char **out, varve_error *err);

#endif
