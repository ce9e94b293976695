/* Character tests that, unlike <ctype.h>, ignore the locale. */
#ifndef BASE_ASCII_H
#define BASE_ASCII_H

#include "base/slice.h"

static inline bool ascii_is_digit(uint8_t c)
{
    return (unsigned)(c - '0') < 10;
}

static inline bool ascii_is_letter(uint8_t c)
{
    return (unsigned)((c | 0x20) - 'a') < 26;
}

static inline bool ascii_is_space(uint8_t c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline uint8_t ascii_lower(uint8_t c)
{
    return (unsigned)(c - 'A') < 26 ? (uint8_t)(c | 0x20) : c;
}

/* -1 if `c` is not a hexadecimal digit. */
static inline int ascii_hex_value(uint8_t c)
{
    if (ascii_is_digit(c))
        return c - '0';
    return (unsigned)((c | 0x20) - 'a') < 6 ? (c | 0x20) - 'a' + 10 : -1;
}

static inline bool ascii_equal_fold(struct slice a, struct slice b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++) {
        if (ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return false;
    }
    return true;
}

/* Whether `text` is `word`, in any case. */
static inline bool ascii_is_word(struct slice text, const char *word)
{
    return ascii_equal_fold(text, slice_of_text(word));
}

static inline struct slice ascii_trim(struct slice text)
{
    while (text.length && ascii_is_space(text.data[0])) {
        text.data++;
        text.length--;
    }
    while (text.length && ascii_is_space(text.data[text.length - 1]))
        text.length--;
    return text;
}

#endif
