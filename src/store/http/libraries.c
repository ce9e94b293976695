#include "store/http/libraries.h"

#include <dlfcn.h>

#include "base/mem.h"
#include "base/symbols.h"

#define SYMBOL(name) {#name, offsetof(struct net_libraries, name)},

static const struct symbol curl_symbols[] = {CURL_FUNCTIONS(SYMBOL)};
static const struct symbol crypto_symbols[] = {CRYPTO_FUNCTIONS(SYMBOL)};
static const struct symbol expat_symbols[] = {EXPAT_FUNCTIONS(SYMBOL)};

static const struct library {
    const char *file;
    const char *other_file;
    const struct symbol *symbols;
    size_t count;
} libraries[] = {
    {"libcurl.so.4", "libcurl-gnutls.so.4", curl_symbols, COUNT_OF(curl_symbols)},
    {"libcrypto.so.3", "libcrypto.so.1.1", crypto_symbols, COUNT_OF(crypto_symbols)},
    {"libexpat.so.1", "libexpat.so", expat_symbols, COUNT_OF(expat_symbols)},
};

static varve_status load(const struct library *library, struct net_libraries *out, varve_error *err)
{
    void *handle = dlopen(library->file, RTLD_LAZY);

    if (!handle && !(handle = dlopen(library->other_file, RTLD_LAZY)))
        return error_set(err, VARVE_UNSUPPORTED, "remote stores need %s, which is not installed",
                         library->file);

    const char *missing = symbols_find(handle, library->symbols, library->count, out);
    if (missing)
        return error_set(err, VARVE_UNSUPPORTED, "%s is too old: it lacks %s", library->file,
                         missing);
    return VARVE_OK;
}

varve_status net_libraries_load(struct net_libraries *out, varve_error *err)
{
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        TRY(load(&libraries[i], out, err));
    if (out->curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(err, VARVE_IO, "libcurl did not start");
    return VARVE_OK;
}
