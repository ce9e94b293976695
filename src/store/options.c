#include "store/options.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "store/location.h"
#include "store/store.h"

#define MAX_RETRIES 100

enum syntax {
    SYNTAX_TEXT,
    SYNTAX_SWITCH,
    SYNTAX_RETRIES,
    SYNTAX_DURATION,
};

/* Names go without the prefix "aws_", which each may carry. */
static const struct definition {
    const char *name;
    const char *variables[3];
    enum syntax syntax;
    const char *fallback;
} definitions[OPTION_COUNT] = {
    [OPTION_ENDPOINT] = {"endpoint", {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"}},
    [OPTION_REGION] = {"region", {"AWS_REGION", "AWS_DEFAULT_REGION"}},
    [OPTION_ACCESS_KEY_ID] = {"access_key_id", {"AWS_ACCESS_KEY_ID"}},
    [OPTION_SECRET_ACCESS_KEY] = {"secret_access_key", {"AWS_SECRET_ACCESS_KEY"}},
    [OPTION_SESSION_TOKEN] = {"session_token", {"AWS_SESSION_TOKEN"}},
    [OPTION_PROFILE] = {"profile", {"AWS_PROFILE"}},
    [OPTION_ROLE_CREDENTIALS] = {"role_credentials", {"VARVE_ROLE_CREDENTIALS"}},
    [OPTION_METADATA_ENDPOINT] = {"metadata_endpoint", {"AWS_EC2_METADATA_SERVICE_ENDPOINT"}},
    [OPTION_SKIP_SIGNATURE] = {"skip_signature", {"AWS_SKIP_SIGNATURE"}, SYNTAX_SWITCH},
    [OPTION_VIRTUAL_HOSTED] = {"virtual_hosted_style_request", {0}, SYNTAX_SWITCH},
    [OPTION_ALLOW_HTTP] = {"allow_http", {"AWS_ALLOW_HTTP"}, SYNTAX_SWITCH},
    [OPTION_CA_BUNDLE] = {"ca_bundle", {"AWS_CA_BUNDLE"}},
    [OPTION_CONNECT_TIMEOUT] = {"connect_timeout", {0}, SYNTAX_DURATION, "5s"},
    [OPTION_TIMEOUT] = {"timeout", {0}, SYNTAX_DURATION, "30s"},
    [OPTION_MAX_RETRIES] = {"max_retries", {0}, SYNTAX_RETRIES, "6"},
    [OPTION_CATALOG] = {"catalog", {"VARVE_CATALOG"}},
    [OPTION_CATALOG_WAREHOUSE] = {"catalog_warehouse", {"VARVE_CATALOG_WAREHOUSE"}},
    [OPTION_CATALOG_TOKEN] = {"catalog_token", {"VARVE_CATALOG_TOKEN"}},
    [OPTION_CATALOG_CREDENTIAL] = {"catalog_credential", {"VARVE_CATALOG_CREDENTIAL"}},
    [OPTION_CATALOG_OAUTH_URL] = {"catalog_oauth_url"},
    [OPTION_CATALOG_SCOPE] = {"catalog_scope", {0}, SYNTAX_TEXT, "catalog"},
    [OPTION_CATALOG_SIGNING_NAME] = {"catalog_signing_name"},
};

const char *environment_value(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static enum store_option find(const char *name)
{
    enum store_option option = 0;

    if (strncasecmp(name, "aws_", 4) == 0)
        name += 4;
    if (strcasecmp(name, "endpoint_url") == 0)
        return OPTION_ENDPOINT;
    while (option < OPTION_COUNT && strcasecmp(name, definitions[option].name) != 0)
        option++;
    return option;
}

bool store_is_option(const char *name)
{
    return find(name) != OPTION_COUNT;
}

/* What the value should have been, or NULL if it is good. */
static const char *parse(enum syntax syntax, const char *text, int64_t *number)
{
    switch (syntax) {
    case SYNTAX_SWITCH:
        *number = strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0;
        if (!*number && strcasecmp(text, "false") != 0 && strcmp(text, "0") != 0)
            return "true or false";
        return NULL;
    case SYNTAX_RETRIES:
        if (!int64_parse(slice_of_text(text), number) || *number < 0 || *number > MAX_RETRIES)
            return "a count from 0 to 100";
        return NULL;
    case SYNTAX_DURATION:
        if (!duration_parse_typed(slice_of_text(text), number) || *number <= 0 ||
            *number > US_PER_DAY)
            return "a duration from 1s to 1d";
        return NULL;
    default:
        return NULL;
    }
}

/* The parts of a key come from one source, so that a stray token never joins another key. */
static bool takes_environment(const struct store_options *options, enum store_option option)
{
    if (option < OPTION_ACCESS_KEY_ID || option > OPTION_SESSION_TOKEN)
        return true;
    return !options->given[OPTION_ACCESS_KEY_ID] && !options->given[OPTION_SECRET_ACCESS_KEY] &&
           !options->given[OPTION_PROFILE] && !options->given[OPTION_ROLE_CREDENTIALS];
}

static varve_status settle(struct store_options *options, enum store_option option,
                           varve_error *err)
{
    const struct definition *definition = &definitions[option];
    const char *text = options->text[option];

    for (size_t i = 0; i < COUNT_OF(definition->variables) && !text; i++) {
        if (definition->variables[i] && takes_environment(options, option))
            text = environment_value(definition->variables[i]);
    }
    if (!text && !(text = definition->fallback))
        return VARVE_OK;

    const char *expected = parse(definition->syntax, text, &options->number[option]);
    if (expected)
        return error_set(err, VARVE_INVALID, "the storage option %s must be %s", definition->name,
                         expected);
    options->text[option] = arena_strdup(&options->arena, text);
    return options->text[option] ? VARVE_OK : error_no_memory(err);
}

varve_status store_options_read(const varve_property *given, size_t count,
                                struct store_options *out, varve_error *err)
{
    for (size_t i = 0; i < count; i++) {
        const enum store_option option = find(given[i].name);

        if (option == OPTION_COUNT)
            return error_set(err, VARVE_INVALID, "unknown storage option '%s'", given[i].name);
        out->given[option] = given[i].value && *given[i].value;
        out->text[option] = out->given[option] ? given[i].value : NULL;
    }
    for (enum store_option option = 0; option < OPTION_COUNT; option++)
        TRY(settle(out, option, err));
    return VARVE_OK;
}

/* `host` is followed by the rest of an address. */
static bool is_this_machine(const char *host)
{
    const size_t length = *host == '[' ? strcspn(host, "]") + 1 : strcspn(host, ":/");
    char name[INET_ADDRSTRLEN];
    struct in_addr address;

    if (snprintf(name, sizeof name, "%.*s", (int)length, host) >= (int)sizeof name)
        return false;
    if (inet_pton(AF_INET, name, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return strcasecmp(name, "localhost") == 0 || strcmp(name, "[::1]") == 0;
}

varve_status store_options_check_address(const struct store_options *options, const char *name,
                                         const char *address, varve_error *err)
{
    /* It is not quoted, since it may hold a password. */
    if (location_scheme(address) != SCHEME_HTTP || strpbrk(address, "@?# "))
        return error_set(err, VARVE_INVALID,
                         "%s must look like https://HOST or http://HOST:PORT, without a user or a "
                         "query",
                         name);
    if (strncasecmp(address, "https", strlen("https")) == 0 || options->number[OPTION_ALLOW_HTTP])
        return VARVE_OK;
    if (options->text[OPTION_ALLOW_HTTP])
        return error_set(err, VARVE_INVALID, "%s is not https://, and allow_http is false", name);
    if (is_this_machine(location_path(address)))
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     "%s is not https://, so rows and tokens would cross the network in the clear; "
                     "allow_http=true permits that",
                     name);
}
