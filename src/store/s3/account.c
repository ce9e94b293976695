#include "store/s3/account.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/ascii.h"
#include "base/mem.h"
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
