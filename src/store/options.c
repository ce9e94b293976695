#include "store/options.h"

#include <strings.h>

#include "store/store.h"

static const char *const names[OPTION_COUNT] = {
    [OPTION_ENDPOINT] = "aws_endpoint",
    [OPTION_REGION] = "aws_region",
    [OPTION_ACCESS_KEY_ID] = "aws_access_key_id",
    [OPTION_SECRET_ACCESS_KEY] = "aws_secret_access_key",
    [OPTION_SESSION_TOKEN] = "aws_session_token",
    [OPTION_PROFILE] = "aws_profile",
    [OPTION_ROLE_CREDENTIALS] = "aws_role_credentials",
    [OPTION_METADATA_ENDPOINT] = "aws_metadata_endpoint",
    [OPTION_SKIP_SIGNATURE] = "aws_skip_signature",
    [OPTION_VIRTUAL_HOSTED] = "aws_virtual_hosted_style_request",
    [OPTION_ALLOW_HTTP] = "aws_allow_http",
    [OPTION_CA_BUNDLE] = "aws_ca_bundle",
    [OPTION_CONNECT_TIMEOUT] = "connect_timeout",
    [OPTION_TIMEOUT] = "timeout",
    [OPTION_MAX_RETRIES] = "max_retries",
};

static enum store_option find(const char *name)
{
    enum store_option option = 0;

    while (option < OPTION_COUNT && strcasecmp(name, names[option]) != 0)
        option++;
    return option;
}

bool store_is_option(const char *name)
{
    return find(name) != OPTION_COUNT;
}

varve_status store_options_read(const varve_property *given, size_t count,
                                struct store_options *out, varve_error *err)
{
    for (size_t i = 0; i < count; i++) {
        const enum store_option option = find(given[i].name);

        if (option == OPTION_COUNT)
            return error_set(err, VARVE_INVALID, "unknown storage option '%s'", given[i].name);
        if (given[i].value && !(out->values[option] = arena_strdup(&out->arena, given[i].value)))
            return error_no_memory(err);
    }
    return VARVE_OK;
}
