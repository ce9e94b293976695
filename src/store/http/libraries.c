#include "store/http/libraries.h"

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

varve_status net_libraries_load(struct net_libraries *out, varve_error *err)
{
    for (const struct library *at = libraries; at < libraries + COUNT_OF(libraries); at++) {
        if (symbols_load(at->file, at->symbols, at->count, out, err) == VARVE_OK ||
            symbols_load(at->other_file, at->symbols, at->count, out, NULL) == VARVE_OK)
            continue;
        error_prefix(err, "remote stores need %s", at->file);
        return VARVE_UNSUPPORTED;
    }
    if (out->curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(err, VARVE_IO, "libcurl did not start");
    return VARVE_OK;
}
