#include "cli/common.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

varve_status fail(varve_error *err, varve_status code, const char *format, ...)
{
    char message[sizeof err->message];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    memcpy(err->message, message, sizeof message);
    return err->code = code;
}

varve_status library_load(const char *file, const struct symbol *symbols, size_t count, void *out,
                          varve_error *err)
{
    struct text path = {0};
    Dl_info libvarve;

    /* The version's text lies inside libvarve, whereas a function's address may be a stub's. */
    if (dladdr(varve_version(), &libvarve) && strrchr(libvarve.dli_fname, '/'))
        text_add(&path, libvarve.dli_fname,
                 (size_t)(strrchr(libvarve.dli_fname, '/') + 1 - libvarve.dli_fname));
    text_add_string(&path, file);

    const varve_status rc = symbols_load(path.data, symbols, count, out, err);
    if (rc != VARVE_OK)
        error_prefix(err, "this needs %s", file);
    text_reset(&path);
    return rc;
}

void *must_have(void *memory)
{
    if (!memory) {
        fputs("varve: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return must_have(calloc(MAX(count, 1), size));
}

void text_reset(struct text *text)
{
    free(text->data);
    *text = (struct text){0};
}

void text_clear(struct text *text)
{
    text->length = 0;
    if (text->data)
        text->data[0] = '\0';
}

void text_add(struct text *text, const char *bytes, size_t length)
{
    if (text->length + length >= text->capacity) {
        text->capacity = 2 * (text->length + length) + 16;
        text->data = must_have(realloc(text->data, text->capacity));
    }
    if (length)
        memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_add_format(struct text *text, const char *format, ...)
{
    char *piece;
    va_list args;

    va_start(args, format);
    const int length = vasprintf(&piece, format, args);
    va_end(args);
    text_add_string(text, must_have(length < 0 ? NULL : piece));
    free(piece);
}

void text_add_repeated(struct text *text, const char *piece, size_t count)
{
    while (count-- > 0)
        text_add_string(text, piece);
}

void text_flush(struct text *text, FILE *to)
{
    fwrite(text_string(text), 1, text->length, to);
    text_clear(text);
}

const char *with_commas(uint64_t number, char out[VARVE_TEXT_SIZE])
{
    char digits[24];
    const int count = snprintf(digits, sizeof digits, "%" PRIu64, number);
    size_t length = 0;

    for (int i = 0; i < count; i++) {
        if (i > 0 && (count - i) % 3 == 0)
            out[length++] = ',';
        out[length++] = digits[i];
    }
    out[length] = '\0';
    return out;
}
