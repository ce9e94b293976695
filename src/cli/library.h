/* The optional libraries, which are loaded only by the verbs that need them. */
#ifndef CLI_LIBRARY_H
#define CLI_LIBRARY_H

#include "cli/common.h"

struct library_symbol {
    const char *name;
    void *pointer; /* To the function pointer that is filled in. */
};

/* Loads `file` from the folder of libvarve, for the rest of the process. */
varve_status library_load(const char *file, const struct library_symbol *symbols, size_t count,
                          varve_error *err);

#endif
