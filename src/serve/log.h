/* The server's log. Clients' text gets into it, so each line is cleared of controls and tokens.
 * Safe to share between threads. */
#ifndef SERVE_LOG_H
#define SERVE_LOG_H

#include <pthread.h>
#include <stdint.h>

#include "base/error.h"

struct log {
    void (*write)(void *context, const char *line); /* May be NULL. */
    void *context;

    pthread_mutex_t lock;
    int64_t spent_until_us; /* The allowance of log_sparingly, as a time. */
    uint64_t left_out;
};

void log_line(struct log *log, const char *format, ...) PRINTF_LIKE(2, 3);

/* For what a client can cause at will: after a burst, one line a second. */
void log_sparingly(struct log *log, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
