/* Where in a caller's text an error lies. DuckDB's C API gives only the message, which quotes a
 * line of what DuckDB was given; that may be one statement of several, or a rewritten one. So the
 * quotation is looked for in the text, and counts only if it is there once. */
#include <locale.h>
#include <wchar.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "varve_sql.h"

static bool is_in_word(char letter)
{
    return letter == '_' || ascii_is_digit((uint8_t)letter) || ascii_is_letter((uint8_t)letter);
}

static const char *find_once(const char *text, struct slice wanted, bool is_word)
{
    const char *end = text + strlen(text);
    const char *found = NULL;

    for (const char *at = text;
         wanted.length && (at = memmem(at, (size_t)(end - at), wanted.data, wanted.length)); at++) {
        if (is_word && ((at > text && is_in_word(at[-1])) || is_in_word(at[wanted.length])))
            continue;
        if (found)
            return NULL;
        found = at;
    }
    return found;
}

/* The bytes at the start of `text` that take so many of a terminal's columns. */
static size_t bytes_in_columns(struct slice text, ptrdiff_t columns)
{
    const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    const locale_t usual = uselocale(utf8);
    size_t bytes = 0;

    while (bytes < text.length) {
        uint32_t character = 0;
        const size_t size =
            utf8_decode(slice_of(text.data + bytes, text.length - bytes), &character);
        const int width = character < 0x80 ? 1 : wcwidth((wchar_t)character);

        columns -= width < 0 ? 1 : width;
        if (columns < 0)
            break;
        bytes += MAX(size, 1);
    }
    uselocale(usual);
    if (utf8)
        freelocale(utf8);
    return bytes;
}

/* "LINE 2: ...a, nope FROM...", and under it a caret. */
static const char *find_quotation(const char *text, const char *message)
{
    const char *line = strstr(message, "\n\nLINE ");
    const char *start = line ? strstr(line, ": ") : NULL;
    const char *end = start ? strchr(start, '\n') : NULL;

    if (!end || end[1 + strspn(end + 1, " ")] != '^')
        return NULL;
    start += strncmp(start, ": ...", 5) == 0 ? 5 : 2;

    const ptrdiff_t columns = (ptrdiff_t)strspn(end + 1, " ") - (start - (line + 2));
    if (end - start > 3 && memcmp(end - 3, "...", 3) == 0)
        end -= 3;

    const struct slice quoted = slice_of(start, (size_t)(end - start));
    const char *at = find_once(text, quoted, false);
    return at ? at + bytes_in_columns(quoted, columns) : NULL;
}

/* The name that the message is about. */
static const char *find_subject(const char *text, const char *message)
{
    static const char *const openings[] = {"no table ", "with name ", "\""};

    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        const char *name = strstr(message, openings[i]);

        if (name) {
            name += strlen(openings[i]);
            return find_once(text, slice_of(name, strcspn(name, i == 2 ? "\"" : " ;")), true);
        }
    }
    return NULL;
}

size_t varve_sql_error_place(const char *text, const char *message)
{
    const char *at = find_quotation(text, message);
    size_t place = 1;

    if (!at && !(at = find_subject(text, message)))
        return 0;
    for (; text < at; text++)
        place += !utf8_is_continuation((uint8_t)*text);
    return place;
}
