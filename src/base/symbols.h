/* Libraries that are loaded only when they are needed, into a struct of function pointers. */
#ifndef BASE_SYMBOLS_H
#define BASE_SYMBOLS_H

#include <stddef.h>

#include "base/error.h"

struct symbol {
    const char *name;
    size_t offset; /* Of its pointer in the struct. */
};

/* The library stays for the rest of the process. VARVE_UNSUPPORTED if it or a function is missing.
 */
varve_status symbols_load(const char *file, const struct symbol *symbols, size_t count, void *out,
                          varve_error *err);

#endif
