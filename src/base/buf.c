#include "base/buf.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/mem.h"

void buf_reset(struct buf *buf)
{
    if (buf->capacity)
        mem_free(buf->data);
    *buf = (struct buf){0};
}

varve_status buf_grow(struct buf *buf, size_t extra, varve_error *err)
{
    if (extra > PTRDIFF_MAX / 2 - buf->length)
        return error_no_memory(err);

    const size_t needed = MAX(buf->length + extra, 64);
    const size_t capacity = MAX(needed, buf->capacity + buf->capacity / 2);
    const bool borrowed = buf->capacity == 0;
    uint8_t *data = mem_resize(borrowed ? NULL : buf->data, capacity + BUF_SLACK, 1);
    if (!data)
        return error_no_memory(err);
    if (borrowed && buf->length)
        memcpy(data, buf->data, buf->length);
    buf->data = data;
    buf->capacity = capacity;
    return VARVE_OK;
}

varve_status buf_resize(struct buf *buf, size_t length, varve_error *err)
{
    TRY(buf_reserve(buf, length > buf->length ? length - buf->length : 0, err));
    buf->length = length;
    return VARVE_OK;
}

void buf_put_format(struct buf *buf, const char *format, ...)
{
    size_t wanted = 64;

    while (buf_reserve(buf, wanted, NULL) == VARVE_OK) {
        const size_t room = buf->capacity - buf->length;
        va_list args;
        va_start(args, format);
        const int length = vsnprintf((char *)buf->data + buf->length, room, format, args);
        va_end(args);
        if (length < 0)
            break;
        if ((size_t)length < room) {
            buf->length += (size_t)length;
            return;
        }
        wanted = (size_t)length + 1;
    }
    buf->failed = true;
}

void buf_put_varint(struct buf *buf, uint64_t value)
{
    uint8_t bytes[10];
    size_t count = 0;

    for (; value >= 0x80; value >>= 7)
        bytes[count++] = (uint8_t)(value | 0x80);
    bytes[count++] = (uint8_t)value;
    buf_put(buf, bytes, count);
}

const char *buf_text(struct buf *buf)
{
    if (!buf->data)
        return "";
    assert(buf->capacity);
    buf->data[buf->length] = '\0';
    return (const char *)buf->data;
}

varve_status buf_take_text(struct buf *buf, char **out, varve_error *err)
{
    varve_status rc;

    *out = NULL;
    TRY_DONE(buf_check(buf, err));
    TRY_DONE(buf_reserve(buf, 0, err));
    buf->data[buf->length] = '\0';
    *out = (char *)buf->data;
    *buf = (struct buf){0};
done:
    buf_reset(buf);
    return rc;
}
