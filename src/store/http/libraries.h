/* libcurl, libcrypto and expat, loaded when a remote store is first used. With the libraries that
 * they need in turn, linking them would slow every start, also of programs that use only a disk. */
#ifndef STORE_HTTP_LIBRARIES_H
#define STORE_HTTP_LIBRARIES_H

#include <curl/curl.h>
#include <expat.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "base/error.h"

#define CURL_FUNCTIONS(X)       \
    X(curl_global_init)         \
    X(curl_easy_init)           \
    X(curl_easy_setopt)         \
    X(curl_easy_getinfo)        \
    X(curl_easy_strerror)       \
    X(curl_easy_cleanup)        \
    X(curl_getdate)             \
    X(curl_slist_append)        \
    X(curl_slist_free_all)      \
    X(curl_multi_init)          \
    X(curl_multi_setopt)        \
    X(curl_multi_add_handle)    \
    X(curl_multi_perform)       \
    X(curl_multi_poll)          \
    X(curl_multi_info_read)     \
    X(curl_multi_remove_handle) \
    X(curl_multi_cleanup)

#define CRYPTO_FUNCTIONS(X) X(EVP_sha256) X(EVP_Digest) X(HMAC)

#define EXPAT_FUNCTIONS(X)            \
    X(XML_ParserCreate)               \
    X(XML_SetUserData)                \
    X(XML_SetElementHandler)          \
    X(XML_SetCharacterDataHandler)    \
    X(XML_SetStartDoctypeDeclHandler) \
    X(XML_Parse)                      \
    X(XML_StopParser)                 \
    X(XML_ParserFree)

/* curl.h wraps these in macros that check their arguments, and that would hide the members. */
#undef curl_easy_setopt
#undef curl_easy_getinfo
#undef curl_multi_setopt

struct net_libraries {
#define X(name) __typeof__(name) *(name);
    CURL_FUNCTIONS(X)
    CRYPTO_FUNCTIONS(X)
    EXPAT_FUNCTIONS(X)
#undef X
};

/* The libraries stay loaded for the rest of the process. */
varve_status net_libraries_load(struct net_libraries *out, varve_error *err);

#endif
