#include "base/formula.h"

/* Takes the next byte if it is one of `choices`. */
static bool take(struct slice *text, const char *choices)
{
    if (!text->length || !text->data[0] || !strchr(choices, text->data[0]))
        return false;
    *text = slice_of(text->data + 1, text->length - 1);
    return true;
}

static size_t take_all(struct slice *text, const char *choices)
{
    size_t count = 0;

    while (take(text, choices))
        count++;
    return count;
}

/* Takes nothing unless an unsigned number comes next. */
static void take_number(struct slice *text)
{
    static const char digits[] = "0123456789";
    struct slice rest = *text;
    size_t count = take_all(&rest, digits);

    if (take(&rest, "."))
        count += take_all(&rest, digits);
    if (count && take(&rest, "eE")) {
        take(&rest, "+-");
        count = take_all(&rest, digits);
    }
    if (count)
        *text = rest;
}

bool formula_needs_guard(struct slice text)
{
    take_all(&text, "'");
    take_all(&text, " ");
    if (!take(&text, "+-"))
        return take(&text, "=@\t\r\n");
    take_number(&text);
    take_all(&text, " \t");
    return text.length > 0;
}
