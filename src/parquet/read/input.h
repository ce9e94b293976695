/* A position in bytes from a file, with reads that never pass their end. */
#ifndef PARQUET_READ_INPUT_H
#define PARQUET_READ_INPUT_H

#include "base/error.h"
#include "base/slice.h"

struct input {
    const uint8_t *at;
    const uint8_t *end;
};

#define error_corrupt(err, ...) error_set(err, VARVE_CORRUPT, __VA_ARGS__)

static inline struct input input_of(struct slice bytes)
{
    return (struct input){bytes.data, bytes.data + bytes.length};
}

static inline size_t input_left(const struct input *in)
{
    return (size_t)(in->end - in->at);
}

/* The next `length` bytes, or NULL if there are fewer. */
static inline const uint8_t *input_take(struct input *in, uint64_t length)
{
    if (length > input_left(in))
        return NULL;
    in->at += length;
    return in->at - length;
}

/* Unsigned LEB128. */
static inline bool input_varint(struct input *in, uint64_t *out)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64 && in->at < in->end; shift += 7) {
        const uint8_t byte = *in->at++;
        value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) {
            *out = value;
            return true;
        }
    }
    return false;
}

#endif
