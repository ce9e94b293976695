#include "base/suggest.h"

#include <stdio.h>

#include "base/ascii.h"
#include "base/mem.h"

static uint8_t fold(uint8_t c)
{
    return c == '-' || c == ' ' ? '_' : ascii_lower(c);
}

static bool same(struct slice a, size_t i, struct slice b, size_t j)
{
    return fold(a.data[i]) == fold(b.data[j]);
}

/* Counts insertions, deletions, substitutions and swaps of neighbours. */
static size_t edit_distance(struct slice a, struct slice b)
{
    size_t rows[3][SUGGEST_NAME_MAX + 1] = {0};

    for (size_t j = 0; j <= b.length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a.length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3];
        const size_t *two_above = rows[(i + 1) % 3];

        row[0] = i;
        for (size_t j = 1; j <= b.length; j++) {
            const size_t substituted = above[j - 1] + !same(a, i - 1, b, j - 1);

            row[j] = MIN(substituted, MIN(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && same(a, i - 1, b, j - 2) && same(a, i - 2, b, j - 1))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a.length % 3][b.length];
}

static bool begins_with(struct slice text, struct slice prefix)
{
    return prefix.length >= 3 && prefix.length <= text.length &&
           edit_distance(slice_of(text.data, prefix.length), prefix) == 0;
}

void suggest_consider(struct suggestion *suggestion, const char *known)
{
    const struct slice typed = slice_of_text(suggestion->typed);
    const struct slice name = slice_of_text(known);

    if (typed.length > SUGGEST_NAME_MAX || name.length > SUGGEST_NAME_MAX)
        return;
    const size_t distance = edit_distance(typed, name);
    const size_t longer = MAX(typed.length, name.length);
    const bool close = distance <= MIN((longer + 1) / 3, 3) || begins_with(name, typed) ||
                       begins_with(typed, name);
    if (close && (!suggestion->best[0] || distance < suggestion->distance)) {
        memcpy(suggestion->best, known, name.length + 1);
        suggestion->distance = distance;
    }
}

const char *suggest_hint(struct suggestion *suggestion)
{
    if (!suggestion->best[0])
        return "";
    (void)snprintf(suggestion->hint, sizeof suggestion->hint, "; did you mean '%s'?",
                   suggestion->best);
    return suggestion->hint;
}
