/* The bytes of one input, which can be read any number of times, and their decoding into UTF-8. */
#ifndef TEXT_PARSE_INPUT_H
#define TEXT_PARSE_INPUT_H

#include <iconv.h>

#include "store/store.h"
#include "text/options.h"

/* Everything is borrowed. Only the first `size` bytes are read, so a log may grow meanwhile. */
struct input {
    const char *name; /* For messages. */
    uint64_t size;
    enum {
        INPUT_MEMORY,
        INPUT_DESCRIPTOR,
        INPUT_STORE,
    } kind;
    const uint8_t *memory;
    int descriptor;
    struct store *store;
    const char *location;

    /* As iconv names it. If NULL, the first stream that meets more than ASCII settles it. */
    const char *encoding;
    bool encoding_guessed;
};

/* Whether data that starts so is gzip or zstd. */
bool input_is_packed(struct slice head);

/* An input's bytes, with gzip or zstd undone. */
struct byte_stream;

varve_status byte_stream_open(const struct input *input, struct byte_stream **out,
                              varve_error *err);
void byte_stream_close(struct byte_stream *stream);

/* Appends `wanted` bytes, or fewer at the end. */
varve_status byte_stream_read(struct byte_stream *stream, size_t wanted, struct buf *out,
                              varve_error *err);

/* How many of the input's own bytes have been taken. */
uint64_t byte_stream_position(const struct byte_stream *stream);

/* An input as UTF-8 without a byte order mark. Input that already claims to be UTF-8 is passed on
 * unchecked. All zero is closed. */
struct text_stream {
    struct input *input;
    struct byte_stream *bytes;
    struct buf pending; /* Read but not yet decoded. */
    iconv_t decoder;    /* NULL until it is needed. */
    bool started;
    bool ended;
};

varve_status text_stream_open(struct text_stream *stream, struct input *input, varve_error *err);
void text_stream_close(struct text_stream *stream);

/* Appends the text of about `wanted` bytes, which is at least 4, and leaves `out` owned. */
varve_status text_stream_read(struct text_stream *stream, size_t wanted, struct buf *out,
                              varve_error *err);

#endif
