#include "store/s3/account.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "base/percent.h"
#include "base/time_text.h"
#include "store/location.h"

struct profile {
    const char *name;
    bool found;
    const char *region;
    const char *endpoint;
    struct aws_key key;
};

static bool is_word(struct slice text, const char *word)
{
    return slice_equal(ascii_trim(text), slice_of_text(word));
}

/* "[name]", or in the config file "[profile name]". */
static bool is_section_of(const char *line, const char *name)
{
    const size_t skipped = strncmp(line, "[profile ", 9) == 0 ? 9 : 1;

    return is_word(slice_of(line + skipped, strcspn(line + skipped, "]")), name);
}

static varve_status read_entry(struct profile *profile, const char *line, struct arena *arena,
                               varve_error *err)
{
    const struct {
        const char *name;
        const char **value;
    } entries[] = {
        {"region", &profile->region},
        {"endpoint_url", &profile->endpoint},
        {"aws_access_key_id", &profile->key.id},
        {"aws_secret_access_key", &profile->key.secret},
        {"aws_session_token", &profile->key.token},
    };
    const char *equals = strchr(line, '=');

    for (size_t i = 0; equals && i < COUNT_OF(entries); i++) {
        const struct slice value = ascii_trim(slice_of(equals + 1, strcspn(equals + 1, "\r\n")));

        if (!is_word(slice_of(line, (size_t)(equals - line)), entries[i].name) || !value.length)
            continue;
        if (!(*entries[i].value = arena_copy(arena, value.data, value.length)))
            return error_no_memory(err);
    }
    return VARVE_OK;
}

/* A file that cannot be opened holds no profile. */
static varve_status read_profile_file(struct profile *profile, const char *variable,
                                      const char *usual_name, struct arena *arena, varve_error *err)
{
    const char *path = environment_value(variable);
    const char *home = environment_value("HOME");

    if (!path && home && !(path = arena_format(arena, "%s/.aws/%s", home, usual_name)))
        return error_no_memory(err);
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return VARVE_OK;

    varve_status rc = VARVE_OK;
    char line[16384];
    bool inside = false;
    while (rc == VARVE_OK && fgets(line, sizeof line, file)) {
        const char *start = line + strspn(line, " \t");

        if (*start == '[')
            inside = is_section_of(start, profile->name);
        else if (inside)
            rc = read_entry(profile, start, arena, err);
        profile->found |= inside;
    }
    fclose(file);
    return rc;
}

static varve_status choose_place(struct aws_account *account, const struct store_options *options,
                                 const struct profile *profile, varve_error *err)
{
    const char *endpoint = options->text[OPTION_ENDPOINT];
    const char *region = options->text[OPTION_REGION];

    account->endpoint = endpoint = endpoint ? endpoint : profile->endpoint;
    account->region = region = region ? region : profile->region ? profile->region : "us-east-1";
    if (region[strspn(region, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_")])
        return error_set(err, VARVE_INVALID, "'%s' is not the name of a region", region);
    return endpoint ? store_options_check_address(options, "aws_endpoint", endpoint, err)
                    : VARVE_OK;
}

static varve_status choose_key(struct aws_account *account, const struct store_options *options,
                               const struct profile *profile, varve_error *err)
{
    struct aws_key key = {options->text[OPTION_ACCESS_KEY_ID],
                          options->text[OPTION_SECRET_ACCESS_KEY],
                          options->text[OPTION_SESSION_TOKEN]};

    if (options->number[OPTION_SKIP_SIGNATURE])
        return VARVE_OK;
    if (!key.id && !key.secret) {
        account->uses_role = options->text[OPTION_ROLE_CREDENTIALS] != NULL;
        if (account->uses_role)
            return VARVE_OK;
        if (options->text[OPTION_PROFILE] && !profile->found)
            return error_set(err, VARVE_INVALID, "there is no AWS profile '%s'", profile->name);
        key = profile->key;
    }
    if (!key.id || !key.secret)
        return error_set(err, VARVE_INVALID,
                         "no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
                         "one of the options aws_profile, aws_role_credentials and "
                         "aws_skip_signature");
    account->key = key;
    return VARVE_OK;
}

varve_status aws_account_load(struct aws_account *account, const struct store_options *options,
                              varve_error *err)
{
    const char *name = options->text[OPTION_PROFILE];
    struct profile profile = {name ? name : "default"};

    TRY(read_profile_file(&profile, "AWS_CONFIG_FILE", "config", &account->arena, err));
    TRY(read_profile_file(&profile, "AWS_SHARED_CREDENTIALS_FILE", "credentials", &account->arena,
                          err));
    TRY(choose_place(account, options, &profile, err));
    return choose_key(account, options, &profile, err);
}

void aws_account_reset(struct aws_account *account)
{
    arena_reset(&account->arena);
    arena_reset(&account->role_arena);
    *account = (struct aws_account){0};
}

/* The temporary keys of a container's or an instance's role. */

#define CONTAINER_ADDRESS "http://169.254.170.2"
#define INSTANCE_ADDRESS "http://169.254.169.254"
#define ROLES_PATH "/latest/meta-data/iam/security-credentials/"

#define RENEW_EARLY_S 300
#define RENEW_PAUSE_S 10

/* Replaces `reply`, which `path` and `value` may point into. `header` may be NULL. */
static varve_status ask(struct http *http, const char *method, const char *base, const char *path,
                        const char *header, const char *value, struct buf *reply, varve_error *err)
{
    struct http_request request = {method, "the role's credentials", .bypasses_proxy = true};
    const size_t length = strlen(base);

    buf_put(&request.url, base, length - (*path && base[length - 1] == '/'));
    buf_put_text(&request.url, path);
    if (header)
        http_add_header(&request, header, value);

    varve_status rc = http_send(http, &request, 1, err);
    if (rc == VARVE_OK && request.reply.status == 404)
        rc = error_set(err, VARVE_IO, "no role is attached to this container or instance");
    else if (rc == VARVE_OK && !http_succeeded(&request))
        rc = http_error(&request, err);
    buf_reset(reply);
    *reply = request.reply.body;
    request.reply.body = (struct buf){0};
    http_request_reset(&request);
    return rc;
}

static varve_status ask_container(struct http *http, struct buf *reply, varve_error *err)
{
    const char *relative = environment_value("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *full = environment_value("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    const char *token_file = environment_value("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    const char *token = environment_value("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    char line[16384] = "";

    if (relative ? relative[0] != '/' : !full)
        return error_set(err, VARVE_INVALID,
                         "a container's role needs AWS_CONTAINER_CREDENTIALS_RELATIVE_URI or "
                         "AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (token_file) {
        FILE *file = fopen(token_file, "re");

        if (!file)
            return error_set(err, VARVE_IO, "cannot read the token in %s", token_file);
        token = fgets(line, sizeof line, file);
        line[strcspn(line, "\r\n")] = '\0';
        fclose(file);
    }
    return ask(http, "GET", relative ? CONTAINER_ADDRESS : full, relative ? relative : "",
               token ? "Authorization" : NULL, token, reply, err);
}

/* Version 2 of the instance metadata service: a session token, the role's name, then its key. */
static varve_status ask_instance(struct http *http, const struct store_options *options,
                                 struct buf *reply, varve_error *err)
{
    static const char header[] = "X-aws-ec2-metadata-token";
    const char *disabled = environment_value("AWS_EC2_METADATA_DISABLED");
    const char *endpoint = options->text[OPTION_METADATA_ENDPOINT];
    const char *base = endpoint ? endpoint : INSTANCE_ADDRESS;
    struct buf token = {0};
    struct buf path = {0};
    varve_status rc;

    if (disabled && strcasecmp(disabled, "true") == 0 && !options->given[OPTION_METADATA_ENDPOINT])
        return error_set(err, VARVE_INVALID,
                         "AWS_EC2_METADATA_DISABLED rules out an instance role");
    TRY_DONE(ask(http, "PUT", base, "/latest/api/token", "X-aws-ec2-metadata-token-ttl-seconds",
                 "60", &token, err));
    TRY_DONE(ask(http, "GET", base, ROLES_PATH, header, buf_text(&token), reply, err));

    const char *names = buf_text(reply);
    buf_put_text(&path, ROLES_PATH);
    percent_encode(&path, slice_of(names, strcspn(names, "\r\n")), UNRESERVED "+=,@");
    TRY_DONE(buf_check(&path, err));
    rc = ask(http, "GET", base, buf_text(&path), header, buf_text(&token), reply, err);

done:
    buf_reset(&token);
    buf_reset(&path);
    return rc;
}

static varve_status take_key(struct aws_account *account, struct buf *reply, varve_error *err)
{
    json_t *json = json_loads(buf_text(reply), 0, NULL);
    struct arena arena = {0};
    struct timestamp_parts expiry;
    struct aws_key key;
    const char *expiry_text;
    varve_status rc = VARVE_OK;

    if (json_unpack(json, "{s:s,s:s,s:s,s:s}", "AccessKeyId", &key.id, "SecretAccessKey",
                    &key.secret, "Token", &key.token, "Expiration", &expiry_text) != 0 ||
        !timestamp_parse_parts(slice_of_text(expiry_text), &expiry))
        rc = error_set(err, VARVE_IO, "the role's credentials are not in the expected form");
    else if (!(key.id = arena_strdup(&arena, key.id)) ||
             !(key.secret = arena_strdup(&arena, key.secret)) ||
             !(key.token = arena_strdup(&arena, key.token)))
        rc = error_no_memory(err);
    json_decref(json);

    arena_reset(rc == VARVE_OK ? &account->role_arena : &arena);
    if (rc == VARVE_OK) {
        account->role_arena = arena;
        account->key = key;
        account->role_expires_s = expiry.seconds;
    }
    return rc;
}

varve_status aws_account_refresh(struct aws_account *account, const struct store_options *options,
                                 struct http *http, varve_error *err)
{
    const char *kind = options->text[OPTION_ROLE_CREDENTIALS];
    const int64_t now_s = time(NULL);
    struct buf reply = {0};
    varve_status rc;

    if (!account->uses_role || (now_s < account->role_renews_s && now_s < account->role_expires_s))
        return VARVE_OK;
    if (strcmp(kind, "container") == 0)
        rc = ask_container(http, &reply, err);
    else if (strcmp(kind, "instance") == 0)
        rc = ask_instance(http, options, &reply, err);
    else
        rc = error_set(err, VARVE_INVALID, "aws_role_credentials is container or instance");
    if (rc == VARVE_OK)
        rc = take_key(account, &reply, err);
    buf_reset(&reply);

    /* The old key serves until it expires, and a new one is asked for now and then. */
    account->role_renews_s = MAX(account->role_expires_s - RENEW_EARLY_S, now_s + RENEW_PAUSE_S);
    return now_s < account->role_expires_s ? VARVE_OK : rc;
}
