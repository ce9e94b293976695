#include "cli/render/escape.h"

#include <locale.h>
#include <stdlib.h>
#include <wchar.h>

#include "base/utf8.h"

#define NOT_UTF8 UINT32_MAX

/* Reads one character, or one byte that is NOT_UTF8. Returns its length. */
static size_t decode(const char *bytes, size_t length, uint32_t *character)
{
    *character = (uint8_t)*bytes;
    if (*character < 0x80)
        return 1;
    *character = NOT_UTF8;

    const size_t size = utf8_decode(slice_of(bytes, length), character);
    return MAX(size, 1);
}

/* Control codes, the marks that reorder or break a line, and the two that XML forbids. */
static bool is_control(uint32_t c)
{
    return c < 0x20 || (c >= 0x7F && c < 0xA0) || (c >= 0x2028 && c <= 0x202E) ||
           (c >= 0x2066 && c <= 0x2069) || c == 0xFFFE || c == 0xFFFF;
}

static void add_control(struct text *out, uint32_t c)
{
    if (c == '\n' || c == '\t' || c == '\r')
        text_add_string(out, c == '\n' ? "\\n" : c == '\t' ? "\\t" : "\\r");
    else
        text_add_format(out, "\\u%04x", c);
}

static void add_visible(struct text *out, const char *bytes, size_t length, bool keep_lines)
{
    size_t copied = 0;

    for (size_t at = 0, size; at < length; at += size) {
        uint32_t c;

        size = decode(bytes + at, length - at, &c);
        if (c != NOT_UTF8 && (!is_control(c) || (keep_lines && c == '\n')))
            continue;
        text_add(out, bytes + copied, at - copied);
        copied = at + size;
        if (c == NOT_UTF8)
            text_add_format(out, "\\x%02x", (uint8_t)bytes[at]);
        else
            add_control(out, c);
    }
    text_add(out, bytes + copied, length - copied);
}

void escape_terminal(struct text *out, const char *bytes, size_t length)
{
    add_visible(out, bytes, length, false);
}

void escape_terminal_lines(struct text *out, const char *bytes, size_t length)
{
    add_visible(out, bytes, length, true);
}

void escape_terminal_format(struct text *out, const char *format, va_list args)
{
    char *text;
    const int length = vasprintf(&text, format, args);

    escape_terminal_lines(out, must_have(length < 0 ? NULL : text), (size_t)length);
    free(text);
}

void escape_json(struct text *out, const char *bytes, size_t length)
{
    size_t copied = 0;

    text_add(out, "\"", 1);
    for (size_t at = 0, size; at < length; at += size) {
        uint32_t c;

        size = decode(bytes + at, length - at, &c);
        if (c != '"' && c != '\\' && c != NOT_UTF8 && !is_control(c))
            continue;
        text_add(out, bytes + copied, at - copied);
        copied = at + size;
        if (c == '"' || c == '\\')
            text_add_string(out, c == '"' ? "\\\"" : "\\\\");
        else
            add_control(out, c == NOT_UTF8 ? 0xFFFD : c);
    }
    text_add(out, bytes + copied, length - copied);
    text_add(out, "\"", 1);
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

void escape_csv(struct text *out, const char *bytes, size_t length, bool guards)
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
        text_add(out, "\"", 1);
    if (is_guarded)
        text_add(out, "'", 1);
    if (!quoted) {
        text_add(out, bytes, length);
        return;
    }
    for (size_t i = 0; i < length; i++) {
        if (bytes[i] == '"')
            text_add(out, "\"", 1);
        text_add(out, bytes + i, 1);
    }
    text_add(out, "\"", 1);
}

void escape_xml(struct text *out, const char *string)
{
    struct text visible = {0};

    escape_terminal(&visible, string, strlen(string));
    for (const char *c = visible.data; *c; c++) {
        if (strchr("<>&\"'", *c))
            text_add_format(out, "&#%d;", *c);
        else
            text_add(out, c, 1);
    }
    text_reset(&visible);
}

/* Output is UTF-8 whatever the user's locale, so widths are too. */
static size_t character_width(uint32_t c)
{
    static locale_t utf8;

    if (c < 0x300)
        return 1;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    const locale_t usual = uselocale(utf8);
    const int width = wcwidth((wchar_t)c);
    uselocale(usual);
    return width < 0 ? 1 : (size_t)width;
}

/* The bytes of the longest prefix that fits in `limit` columns. */
static size_t fitting_prefix(const char *string, size_t limit, size_t *width)
{
    const size_t length = strlen(string);
    size_t at = 0;

    for (*width = 0; at < length;) {
        uint32_t c;
        const size_t size = decode(string + at, length - at, &c);
        const size_t columns = character_width(c);

        if (columns > limit - *width)
            break;
        *width += columns;
        at += size;
    }
    return at;
}

size_t display_width(const char *string)
{
    size_t width;

    fitting_prefix(string, SIZE_MAX, &width);
    return width;
}

size_t add_fitted(struct text *out, const char *string, size_t width)
{
    size_t used;

    if (!string[fitting_prefix(string, width, &used)]) {
        text_add_string(out, string);
        return used;
    }
    text_add(out, string, fitting_prefix(string, MAX(width, 1) - 1, &used));
    text_add_string(out, "…");
    return used + 1;
}
