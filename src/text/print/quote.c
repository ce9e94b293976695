#include "text/print/quote.h"

#include <stdio.h>

#include "base/mem.h"
#include "base/utf8.h"
#include "varve/text.h"

size_t quote_decode(const char *bytes, size_t length, uint32_t *character)
{
    *character = (uint8_t)*bytes;
    if (*character < 0x80)
        return 1;
    *character = NOT_UTF8;

    const size_t size = utf8_decode(slice_of(bytes, length), character);
    return MAX(size, 1);
}

bool quote_is_control(uint32_t c)
{
    return c < 0x20 || (c >= 0x7F && c < 0xA0) || (c >= 0x2028 && c <= 0x202E) ||
           (c >= 0x2066 && c <= 0x2069) || c == 0xFFFE || c == 0xFFFF;
}

const char *quote_control(uint32_t c, char room[QUOTE_CONTROL_SIZE])
{
    if (c == '\n' || c == '\t' || c == '\r')
        return c == '\n' ? "\\n" : c == '\t' ? "\\t" : "\\r";
    snprintf(room, QUOTE_CONTROL_SIZE, "\\u%04x", c);
    return room;
}

void quote_json(struct buf *out, const char *bytes, size_t length)
{
    char room[QUOTE_CONTROL_SIZE];
    size_t copied = 0;

    buf_put(out, "\"", 1);
    for (size_t at = 0, size; at < length; at += size) {
        uint32_t c;

        size = quote_decode(bytes + at, length - at, &c);
        if (c != '"' && c != '\\' && c != NOT_UTF8 && !quote_is_control(c))
            continue;
        buf_put(out, bytes + copied, at - copied);
        copied = at + size;
        if (c == '"' || c == '\\')
            buf_put_text(out, c == '"' ? "\\\"" : "\\\\");
        else
            buf_put_text(out, quote_control(c == NOT_UTF8 ? 0xFFFD : c, room));
    }
    buf_put(out, bytes + copied, length - copied);
    buf_put(out, "\"", 1);
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

void quote_csv(struct buf *out, const char *bytes, size_t length, bool guards)
{
    static const char *const nulls[] = {"NULL", "null", "\\N", "#N/A", NULL};
    const bool is_guarded = guards && varve_text_needs_guard(bytes, length);

    /* So that it differs from null, and readers that trim fields keep its ends. */
    bool quoted = length == 0 || is_blank(bytes[0]) || is_blank(bytes[length - 1]);

    for (const char *const *null = nulls; *null && length <= 4 && !quoted; null++)
        quoted = length == strlen(*null) && memcmp(bytes, *null, length) == 0;
    for (size_t i = 0; i < length && !quoted; i++)
        quoted = bytes[i] == ',' || bytes[i] == '"' || bytes[i] == '\n' || bytes[i] == '\r';
    if (quoted)
        buf_put(out, "\"", 1);
    if (is_guarded)
        buf_put(out, "'", 1);
    if (!quoted) {
        buf_put(out, bytes, length);
        return;
    }
    for (size_t i = 0; i < length; i++) {
        if (bytes[i] == '"')
            buf_put(out, "\"", 1);
        buf_put(out, bytes + i, 1);
    }
    buf_put(out, "\"", 1);
}
