/* Users' text stays text, wherever it is put. The input need not be valid UTF-8. */
#ifndef CLI_RENDER_ESCAPE_H
#define CLI_RENDER_ESCAPE_H

#include <stdarg.h>

#include "cli/common.h"

/* Spells out whatever a terminal would obey rather than show. */
void escape_terminal(struct text *out, const char *bytes, size_t length);

/* The same, but line breaks stay. */
void escape_terminal_lines(struct text *out, const char *bytes, size_t length);

/* The same for the text that a format gives. */
__attribute__((format(printf, 2, 0))) void escape_terminal_format(struct text *out,
                                                                  const char *format, va_list args);

/* XML character data. */
void escape_xml(struct text *out, const char *string);

/* The terminal columns that escaped text takes. */
size_t display_width(const char *string);

/* Adds escaped text, cut with an ellipsis to at most `width` columns. Returns the columns used. */
size_t add_fitted(struct text *out, const char *string, size_t width);

#endif
