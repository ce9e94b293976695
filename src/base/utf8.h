/* UTF-8 as RFC 3629 has it: no overlong forms, no surrogates, nothing past U+10FFFF. */
#ifndef BASE_UTF8_H
#define BASE_UTF8_H

#include "base/slice.h"

#define UTF8_MAX_BYTES 4

/* The length of the longest valid prefix. */
size_t utf8_valid_length(struct slice text);

static inline bool utf8_is_valid(struct slice text)
{
    return utf8_valid_length(text) == text.length;
}

static inline bool utf8_is_continuation(uint8_t byte)
{
    return (byte & 0xC0) == 0x80;
}

/* Reads the first character and returns its length, or 0 if there is no valid one. */
size_t utf8_decode(struct slice text, uint32_t *code_point);

/* Returns the number of bytes written. */
size_t utf8_encode(uint32_t code_point, uint8_t out[UTF8_MAX_BYTES]);

/* At most `limit` bytes of valid text, cut between characters. */
struct slice utf8_truncate(struct slice text, size_t limit);

/* Replaces each byte that is not part of a valid character with a question mark. */
void utf8_scrub(char *text, size_t length);

/* The length of the longest prefix that is plain ASCII. */
size_t utf8_ascii_length(struct slice text);

#endif
