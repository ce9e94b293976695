#include "text/notes.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/utf8.h"

varve_status notes_add(struct notes *notes, varve_error *err, const char *format, ...)
{
    char text[VARVE_ERROR_MESSAGE_SIZE];
    va_list arguments;
    uint32_t id;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    utf8_scrub(text, strlen(text));
    return intern_add(&notes->sentences, slice_of_text(text), &id, err);
}

void notes_reset(struct notes *notes)
{
    intern_reset(&notes->sentences);
}
