/* The user's terminal: its size and colours, messages, the progress bar and Ctrl-C. */
#ifndef CLI_TERMINAL_H
#define CLI_TERMINAL_H

#include "cli/common.h"

#define STYLE_BOLD "\033[1m"
#define STYLE_DIM "\033[2m"
#define STYLE_PLAIN "\033[0m"

/* 0 if `stream` is not a terminal. */
size_t terminal_width(FILE *stream);

/* `code`, or "" where standard output takes no colour. */
const char *style(const char *code);

/* A line for the user on standard error, with users' text made harmless. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);

double seconds_now(void);

/* From now on the first Ctrl-C or SIGTERM asks the work to stop, and a second ends the process. */
void interrupt_arm(void);
bool interrupt_pending(void);

/* Draws a bar on a terminal once the work has taken a moment, and stops it after Ctrl-C. */
varve_progress progress_begin(void);

/* Takes the bar off the screen, and keeps it off until the next progress_begin. */
void progress_end(void);

#endif
