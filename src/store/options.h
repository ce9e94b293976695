/* Storage options: what the caller gave, else what the environment said when the store was made. */
#ifndef STORE_OPTIONS_H
#define STORE_OPTIONS_H

#include "base/arena.h"
#include "varve/common.h"

enum store_option {
    OPTION_ENDPOINT,
    OPTION_REGION,
    OPTION_ACCESS_KEY_ID,
    OPTION_SECRET_ACCESS_KEY,
    OPTION_SESSION_TOKEN,
    OPTION_PROFILE,
    OPTION_ROLE_CREDENTIALS,
    OPTION_METADATA_ENDPOINT,
    OPTION_SKIP_SIGNATURE,
    OPTION_VIRTUAL_HOSTED,
    OPTION_ALLOW_HTTP,
    OPTION_CA_BUNDLE,
    OPTION_CONNECT_TIMEOUT,
    OPTION_TIMEOUT,
    OPTION_MAX_RETRIES,
    OPTION_CATALOG,
    OPTION_CATALOG_WAREHOUSE,
    OPTION_CATALOG_TOKEN,
    OPTION_CATALOG_CREDENTIAL,
    OPTION_CATALOG_OAUTH_URL,
    OPTION_CATALOG_SCOPE,
    OPTION_CATALOG_SIGNING_NAME,
    OPTION_COUNT,
};

struct store_options {
    struct arena arena;
    const char *text[OPTION_COUNT]; /* NULL where there is none. */
    int64_t number[OPTION_COUNT];   /* Of a switch, count or duration in microseconds. */
    bool given[OPTION_COUNT];       /* By the caller. */
};

/* The caller resets `out->arena` whatever happens. */
varve_status store_options_read(const varve_property *given, size_t count,
                                struct store_options *out, varve_error *err);

/* Whether credentials may be sent to `address`, the value of the option `name`. Unless allow_http
 * says otherwise, plain HTTP may lead only to this machine. */
varve_status store_options_check_address(const struct store_options *options, const char *name,
                                         const char *address, varve_error *err);

/* NULL if the variable is unset or empty. */
const char *environment_value(const char *name);

#endif
