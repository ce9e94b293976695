/* What a running binding tells its user. */
#ifndef STREAM_EVENTS_H
#define STREAM_EVENTS_H

#include "base/error.h"

/* `tell` may be called from any thread. `kind` is one of the words in docs/bindings.md. */
struct events {
    void (*tell)(void *context, const char *kind, const char *message);
    void *context;
};

void events_tell(const struct events *events, const char *kind, const char *format, ...)
    PRINTF_LIKE(3, 4);

#endif
