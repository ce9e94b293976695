/* Sentences for the user about what was guessed. Each is kept once. All zero is empty. */
#ifndef TEXT_NOTES_H
#define TEXT_NOTES_H

#include "base/intern.h"

struct notes {
    struct intern sentences;
};

varve_status notes_add(struct notes *notes, varve_error *err, const char *format, ...)
    PRINTF_LIKE(3, 4);
void notes_reset(struct notes *notes);

#endif
