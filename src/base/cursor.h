/* A position in text that is being parsed. A `take` moves on only if it succeeds. */
#ifndef BASE_CURSOR_H
#define BASE_CURSOR_H

#include <stddef.h>

#include "base/ascii.h"

struct cursor {
    const uint8_t *at;
    const uint8_t *end;
};

static inline struct cursor cursor_of(struct slice text)
{
    return (struct cursor){text.data, text.length ? text.data + text.length : text.data};
}

static inline bool cursor_done(const struct cursor *cursor)
{
    return cursor->at == cursor->end;
}

static inline struct slice cursor_rest(const struct cursor *cursor)
{
    return slice_of(cursor->at, (size_t)(cursor->end - cursor->at));
}

/* Zero at the end. */
static inline uint8_t cursor_peek(const struct cursor *cursor)
{
    return cursor_done(cursor) ? 0 : *cursor->at;
}

static inline bool cursor_take(struct cursor *cursor, char c)
{
    if (cursor_done(cursor) || *cursor->at != (uint8_t)c)
        return false;
    cursor->at++;
    return true;
}

static inline bool cursor_take_text(struct cursor *cursor, const char *text)
{
    if (!slice_starts_with(cursor_rest(cursor), slice_of_text(text)))
        return false;
    cursor->at += strlen(text);
    return true;
}

/* Takes an optional sign, and says whether it was a minus. */
static inline bool cursor_take_sign(struct cursor *cursor)
{
    return !cursor_take(cursor, '+') && cursor_take(cursor, '-');
}

/* A run of digits, which may be empty. */
static inline struct slice cursor_take_digits(struct cursor *cursor)
{
    const uint8_t *start = cursor->at;

    while (ascii_is_digit(cursor_peek(cursor)))
        cursor->at++;
    return slice_of(start, (size_t)(cursor->at - start));
}

/* A number of `fewest` to `most` digits; `most` is at most 9. */
static inline bool cursor_take_number(struct cursor *cursor, int fewest, int most, int32_t *out)
{
    struct cursor ahead = *cursor;
    int32_t value = 0;
    int count = 0;

    for (; count < most && ascii_is_digit(cursor_peek(&ahead)); count++)
        value = value * 10 + (*ahead.at++ - '0');
    if (count < fewest)
        return false;
    *cursor = ahead;
    *out = value;
    return true;
}

/* The digits after a decimal point, as billionths. Fails if any finer digit is not zero. */
static inline bool cursor_take_nanos(struct cursor *cursor, int32_t *nanos)
{
    struct cursor ahead = *cursor;

    if (!cursor_take_number(&ahead, 1, 9, nanos))
        return false;
    for (ptrdiff_t digits = ahead.at - cursor->at; digits < 9; digits++)
        *nanos *= 10;
    while (cursor_peek(&ahead) == '0')
        ahead.at++;
    if (ascii_is_digit(cursor_peek(&ahead)))
        return false;
    *cursor = ahead;
    return true;
}

#endif
