/* Where in a caller's text an error lies. DuckDB's C API gives only the message, which quotes a
 * line of what DuckDB was given; that may be one statement of several, or a rewritten one. So the
 * quotation is looked for in the text, and counts only if it is there once. */
#include "base/ascii.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "varve_sql.h"

/* From here on, most characters take two columns. */
#define FIRST_WIDE 0x2E80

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

/* "LINE 2: ...a, nope FROM...", and under it a caret. */
static const char *find_quotation(const char *text, const char *message)
{
    const char *line = strstr(message, "\n\nLINE ");
    const char *start = line ? strstr(line, ": ") : NULL;
    const char *end = start ? strchr(start, '\n') : NULL;

    if (!end || end[1 + strspn(end + 1, " ")] != '^')
        return NULL;
    start += strncmp(start, ": ...", 5) == 0 ? 5 : 2;

    ptrdiff_t columns = (ptrdiff_t)strspn(end + 1, " ") - (start - (line + 2));
    if (end - start > 3 && memcmp(end - 3, "...", 3) == 0)
        end -= 3;

    const char *at = find_once(text, slice_of(start, (size_t)(end - start)), false);
    for (size_t size; at && columns > 0 && start < end; at += size, start += size) {
        uint32_t character = 0;

        size = utf8_decode(slice_of(start, (size_t)(end - start)), &character);
        size = MAX(size, 1);
        columns -= 1 + (character >= FIRST_WIDE);
    }
    return at;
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
