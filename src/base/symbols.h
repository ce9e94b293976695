/* Fills a struct of function pointers from a library that was opened with dlopen. */
#ifndef BASE_SYMBOLS_H
#define BASE_SYMBOLS_H

#include <stddef.h>

struct symbol {
    const char *name;
    size_t offset; /* Of its pointer in the struct. */
};

/* Returns the name of the first function that the library lacks, or NULL if it has them all. */
const char *symbols_find(void *library, const struct symbol *symbols, size_t count, void *out);

#endif
