#include "base/symbols.h"

#include <dlfcn.h>
#include <string.h>

const char *symbols_find(void *library, const struct symbol *symbols, size_t count, void *out)
{
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(library, symbols[i].name);

        if (!function)
            return symbols[i].name;
        memcpy((char *)out + symbols[i].offset, &function, sizeof function);
    }
    return NULL;
}
