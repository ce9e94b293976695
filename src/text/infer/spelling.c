#include "text/infer/spelling.h"

#include "base/cursor.h"
#include "base/mem.h"

bool spelling_is_null(struct slice text)
{
    if (text.length == 2)
        return memcmp(text.data, "\\N", 2) == 0;
    return text.length == 4 &&
           (memcmp(text.data, "NULL", 4) == 0 || memcmp(text.data, "null", 4) == 0 ||
            memcmp(text.data, "#N/A", 4) == 0);
}

bool spelling_is_missing(struct slice text)
{
    static const char *const words[] = {"na",  "n/a",  "null", "none", "nil", "nat",
                                        "\\n", "#n/a", "<na>", "-",    "--"};

    if (!text.length)
        return true;
    for (size_t i = 0; i < COUNT_OF(words) && text.length <= 4; i++) {
        if (ascii_lower(text.data[0]) == (uint8_t)words[i][0] && ascii_is_word(text, words[i]))
            return true;
    }
    return false;
}

bool spelling_boolean(struct slice text, bool *out)
{
    *out = ascii_is_word(text, "true");
    return *out || ascii_is_word(text, "false");
}

bool spelling_is_plain_integer(struct slice text)
{
    struct cursor in = cursor_of(text);

    cursor_take(&in, '-');

    const struct slice digits = cursor_take_digits(&in);
    return digits.length && cursor_done(&in) && (digits.data[0] != '0' || text.length == 1);
}

/* The thousands separator at `in`, or NULL. */
static const char *peek_separator(struct cursor in, char decimal_mark)
{
    /* After the ASCII ones: a no-break, a narrow and a thin space, and a curly apostrophe. */
    static const char *const separators[] = {
        ",", ".", " ", "'", "\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x89", "\xE2\x80\x99"};

    for (size_t i = 0; i < COUNT_OF(separators); i++) {
        if (separators[i][0] != decimal_mark && cursor_take_text(&in, separators[i]))
            return separators[i];
    }
    return NULL;
}

static size_t copy_digits(struct cursor *in, char **out)
{
    const struct slice digits = cursor_take_digits(in);

    memcpy(*out, digits.data, digits.length);
    *out += digits.length;
    return digits.length;
}

/* Accountants write (5) or 5-, and typesetters have a minus of their own. */
static bool take_minus(struct cursor *in)
{
    if (in->end[-1] == '-' || (in->end[-1] == ')' && cursor_take(in, '('))) {
        in->end--;
        return true;
    }
    return cursor_take_text(in, "\xE2\x88\x92") || cursor_take_sign(in);
}

struct slice spelling_plain_number(struct slice text, char decimal_mark,
                                   char storage[PLAIN_NUMBER_SIZE])
{
    const struct slice none = slice_of(storage, 0);
    struct cursor in = cursor_of(text);
    char *out = storage;

    if (!text.length || text.length > PLAIN_NUMBER_SIZE)
        return none;
    if (take_minus(&in))
        *out++ = '-';

    const bool leading_zero = cursor_peek(&in) == '0';
    size_t digits = copy_digits(&in, &out);
    const char *separator =
        digits && digits <= 3 && !leading_zero ? peek_separator(in, decimal_mark) : NULL;
    while (separator && cursor_take_text(&in, separator)) {
        if (copy_digits(&in, &out) != 3)
            return none;
    }
    if (cursor_take(&in, decimal_mark)) {
        *out++ = '.';
        digits += copy_digits(&in, &out);
    }
    if (cursor_take(&in, 'e') || cursor_take(&in, 'E')) {
        *out++ = 'e';
        if (cursor_take_sign(&in))
            *out++ = '-';
        if (!copy_digits(&in, &out))
            return none;
    }
    return digits && cursor_done(&in) ? slice_of(storage, (size_t)(out - storage)) : none;
}
