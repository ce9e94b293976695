/* "Did you mean": finds the known name that a mistyped one is closest to.
 *
 *     struct suggestion near = {.typed = name};
 *     for (each known name)
 *         suggest_consider(&near, known);
 *     return error_set(err, VARVE_NOT_FOUND, "no column '%s'%s", name, suggest_hint(&near));
 *
 * Case is ignored, and so is the difference between a space, `-` and `_`. */
#ifndef BASE_SUGGEST_H
#define BASE_SUGGEST_H

#include <stddef.h>

#define SUGGEST_NAME_MAX 96

struct suggestion {
    const char *typed;
    char best[SUGGEST_NAME_MAX + 1]; /* Empty while nothing is close enough. */
    size_t distance;
    char hint[SUGGEST_NAME_MAX + 24];
};

void suggest_consider(struct suggestion *suggestion, const char *known);

/* "; did you mean 'NAME'?", or "". Lives as long as the suggestion. */
const char *suggest_hint(struct suggestion *suggestion);

#endif
