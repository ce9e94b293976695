/* The bytes of version 3.0 of PostgreSQL's protocol. Nothing here touches a socket or the lake.
 *
 * A reader that meets the end of its message, or text that is not UTF-8, gives zeros from then on,
 * so that it is checked once. What is read borrows from the message. */
#ifndef SERVE_POSTGRES_MESSAGE_H
#define SERVE_POSTGRES_MESSAGE_H

#include "base/buf.h"

struct reader {
    struct slice rest;
    bool has_failed;
};

struct slice reader_take(struct reader *reader, size_t length);
uint64_t reader_unsigned(struct reader *reader, size_t width);
int64_t reader_signed(struct reader *reader, size_t width);
const char *reader_text(struct reader *reader);

/* A length and as many bytes. The data of a null is NULL. */
struct slice reader_value(struct reader *reader);

/* Fails unless all was read, and no more. */
varve_status reader_finish(const struct reader *reader, const char *what, varve_error *err);

/* Two bytes each: none for all text, one for all, or else one for each value. */
struct formats {
    struct slice codes;
};

static inline bool formats_is_binary(struct formats formats, size_t index)
{
    return formats.codes.length && formats.codes.data[formats.codes.length > 2 ? 2 * index + 1 : 1];
}

static inline bool formats_fit(struct formats formats, size_t count)
{
    return formats.codes.length <= 2 || formats.codes.length == 2 * count;
}

struct parse_message {
    const char *name;
    const char *text;
    size_t type_count;
    struct reader types;
};

struct bind_message {
    const char *portal;
    const char *statement;
    struct formats value_formats; /* They fit. */
    size_t value_count;
    struct reader values;
    struct formats result_formats;
};

varve_status message_read_parse(struct slice body, struct parse_message *out, varve_error *err);
varve_status message_read_bind(struct slice body, struct bind_message *out, varve_error *err);

/* The client's two messages of SCRAM, by RFC 5802. */

#define SCRAM_KEY_BYTES 32

struct scram_first {
    struct slice header;
    struct slice bare;
    struct slice nonce;
};

struct scram_final {
    struct slice binding; /* The first message's header, in Base64. */
    struct slice nonce;
    struct slice without_proof;
    uint8_t proof[SCRAM_KEY_BYTES];
};

varve_status message_read_scram_first(struct slice body, struct scram_first *out, varve_error *err);
varve_status message_read_scram_final(struct slice body, struct scram_final *out, varve_error *err);

/* Writing. Check the buffer afterwards. */

static inline void put_integer(struct buf *out, uint64_t value, size_t width)
{
    const uint64_t bytes = __builtin_bswap64(value << (64 - 8 * width));

    if (buf_reserve(out, sizeof bytes, NULL) != VARVE_OK) {
        out->failed = true;
        return;
    }
    memcpy(out->data + out->length, &bytes, sizeof bytes);
    out->length += width;
}

static inline void put_string(struct buf *out, const char *text)
{
    buf_put(out, text, strlen(text) + 1);
}

/* Leaves room for a length, and gives its place. */
static inline size_t length_begin(struct buf *out)
{
    put_integer(out, 0, 4);
    return out->length - 4;
}

static inline void length_store(struct buf *out, size_t place, size_t length)
{
    const uint32_t bytes = __builtin_bswap32((uint32_t)length);

    out->failed |= length > INT32_MAX;
    if (!out->failed)
        memcpy(out->data + place, &bytes, sizeof bytes);
}

/* A message's length counts itself, and a value's does not. */
static inline void value_end(struct buf *out, size_t place)
{
    length_store(out, place, out->length - place - 4);
}

static inline size_t message_begin(struct buf *out, char type)
{
    put_integer(out, (uint8_t)type, 1);
    return length_begin(out);
}

static inline void message_end(struct buf *out, size_t place)
{
    length_store(out, place, out->length - place);
}

static inline void message_put_empty(struct buf *out, char type)
{
    message_end(out, message_begin(out, type));
}

/* An error, or a notice if `severity` is WARNING. */
void message_put_report(struct buf *out, const char *severity, const char *state,
                        const char *message);

#endif
