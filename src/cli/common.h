/* cli is the varve command. It reaches tables only through include/. Results go to standard
 * output, and all else to standard error.
 *
 * Errors, memory and growable text for the command. It exits when memory runs out. */
#ifndef CLI_COMMON_H
#define CLI_COMMON_H

#include <stdio.h>
#include <string.h>

#include <varve.h>

#include "base/buf.h"
#include "base/mem.h"
#include "base/symbols.h"

varve_status fail(varve_error *err, varve_status code, const char *format, ...) PRINTF_LIKE(3, 4);

/* symbols_load for an optional library, which lies in the folder of libvarve. */
varve_status library_load(const char *file, const struct symbol *symbols, size_t count, void *out,
                          varve_error *err);

/* Passes on a pointer that is not NULL. */
void *must_have(void *memory);

/* The same for the text in a buffer. */
static inline const char *must_have_text(struct buf *buf)
{
    return buf->failed ? must_have(NULL) : buf_text(buf);
}

/* Zeroed, for free. */
void *allocate(size_t count, size_t size);

/* All zero is empty. Once anything was added, the data ends in a zero. */
struct text {
    char *data;
    size_t length;
    size_t capacity;
};

void text_reset(struct text *text);
void text_clear(struct text *text);
void text_add(struct text *text, const char *bytes, size_t length);
void text_add_format(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_add_repeated(struct text *text, const char *piece, size_t count);

static inline void text_add_string(struct text *text, const char *string)
{
    text_add(text, string, strlen(string));
}

static inline const char *text_string(const struct text *text)
{
    return text->data ? text->data : "";
}

/* Writes the text out and empties it. */
void text_flush(struct text *text, FILE *to);

/* 1234567 as "1,234,567". Returns `out`. */
const char *with_commas(uint64_t number, char out[VARVE_TEXT_SIZE]);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

#endif
