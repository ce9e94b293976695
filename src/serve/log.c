#include "serve/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/runtime.h"
#include "base/time_text.h"
#include "base/utf8.h"
#include "serve/tokens.h"

#define BURST_LINES 20
#define LINE_SIZE (VARVE_ERROR_MESSAGE_SIZE + 512)

static void clean(char *line)
{
    utf8_scrub(line, strlen(line));
    for (char *at = line; *at; at++) {
        const bool is_c1 = (uint8_t)at[0] == 0xC2 && (uint8_t)at[1] < 0xA0;

        if (is_c1)
            at[1] = '?';
        if (is_c1 || (uint8_t)*at < ' ' || *at == 0x7F)
            *at = '?';
    }
    tokens_hide(line);
}

/* The lock is held. */
static PRINTF_LIKE(2, 0) void write_line(struct log *log, const char *format, va_list args)
{
    char line[LINE_SIZE];

    if (!log->write)
        return;
    if (log->left_out) {
        snprintf(line, sizeof line, "%" PRIu64 " more lines about requests were left out",
                 log->left_out);
        log->write(log->context, line);
        log->left_out = 0;
    }
    vsnprintf(line, sizeof line, format, args);
    clean(line);
    log->write(log->context, line);
}

void log_line(struct log *log, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    pthread_mutex_lock(&log->lock);
    write_line(log, format, args);
    pthread_mutex_unlock(&log->lock);
    va_end(args);
}

void log_sparingly(struct log *log, const char *format, ...)
{
    const int64_t now_us = monotonic_us();
    va_list args;

    va_start(args, format);
    pthread_mutex_lock(&log->lock);
    if (log->spent_until_us - now_us < BURST_LINES * US_PER_SECOND) {
        log->spent_until_us = MAX(log->spent_until_us, now_us) + US_PER_SECOND;
        write_line(log, format, args);
    } else {
        log->left_out++;
    }
    pthread_mutex_unlock(&log->lock);
    va_end(args);
}
