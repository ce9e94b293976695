#include "stream/events.h"

#include <stdarg.h>
#include <stdio.h>

void events_tell(const struct events *events, const char *kind, const char *format, ...)
{
    char message[2 * VARVE_ERROR_MESSAGE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    events->tell(events->context, kind, message);
}
