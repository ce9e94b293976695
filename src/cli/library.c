#include "cli/library.h"

#include <dlfcn.h>

varve_status library_load(const char *file, const struct library_symbol *symbols, size_t count,
                          varve_error *err)
{
    struct text path = {0};
    Dl_info libvarve;

    /* The version's text lies inside libvarve, whereas a function's address may be a stub's. */
    if (dladdr(varve_version(), &libvarve) && strrchr(libvarve.dli_fname, '/'))
        text_add(&path, libvarve.dli_fname,
                 (size_t)(strrchr(libvarve.dli_fname, '/') + 1 - libvarve.dli_fname));
    text_add_string(&path, file);
    void *library = dlopen(path.data, RTLD_LAZY);
    text_reset(&path);

    for (size_t i = 0; library && i < count; i++) {
        void *function = dlsym(library, symbols[i].name);

        if (!function)
            library = NULL;
        memcpy(symbols[i].pointer, &function, sizeof function);
    }
    if (!library)
        return fail(err, VARVE_UNSUPPORTED, "this needs %s: %s", file, dlerror());
    return VARVE_OK;
}
