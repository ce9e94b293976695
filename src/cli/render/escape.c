#include "cli/render/escape.h"

#include <locale.h>
#include <stdlib.h>
#include <wchar.h>

#include "text/print/quote.h"

static void add_visible(struct text *out, const char *bytes, size_t length, bool keep_lines)
{
    char room[QUOTE_CONTROL_SIZE];
    size_t copied = 0;

    for (size_t at = 0, size; at < length; at += size) {
        uint32_t c;

        size = quote_decode(bytes + at, length - at, &c);
        if (c != NOT_UTF8 && (!quote_is_control(c) || (keep_lines && c == '\n')))
            continue;
        text_add(out, bytes + copied, at - copied);
        copied = at + size;
        if (c == NOT_UTF8)
            text_add_format(out, "\\x%02x", (uint8_t)bytes[at]);
        else
            text_add_string(out, quote_control(c, room));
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
        const size_t size = quote_decode(string + at, length - at, &c);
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
