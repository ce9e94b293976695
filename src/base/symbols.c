#include "base/symbols.h"

#include <dlfcn.h>
#include <string.h>

varve_status symbols_load(const char *file, const struct symbol *symbols, size_t count, void *out,
                          varve_error *err)
{
    void *library = dlopen(file, RTLD_LAZY);

    if (!library)
        return error_set(err, VARVE_UNSUPPORTED, "%s", dlerror());
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(library, symbols[i].name);

        if (!function)
            return error_set(err, VARVE_UNSUPPORTED, "%s lacks %s", file, symbols[i].name);
        memcpy((char *)out + symbols[i].offset, &function, sizeof function);
    }
    return VARVE_OK;
}
