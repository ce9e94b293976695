/* Where S3 is and who we are to it: from the options, then the profile files, then a container or
 * instance role if one was asked for. Not thread-safe. No error message holds a key. */
#ifndef STORE_S3_ACCOUNT_H
#define STORE_S3_ACCOUNT_H

#include "store/http/http.h"

struct aws_key {
    const char *id; /* NULL: requests go unsigned. */
    const char *secret;
    const char *token;
};

struct aws_account {
    struct arena arena;
    const char *endpoint; /* NULL for AWS itself. */
    const char *region;
    const char *service; /* What requests are signed for. NULL: S3. */
    struct aws_key key;

    bool uses_role;
    struct arena role_arena; /* Holds the key of a role, which changes. */
    int64_t role_expires_s;
    int64_t role_renews_s;
};

/* Fills a zeroed account. It reads local files only. */
varve_status aws_account_load(struct aws_account *account, const struct store_options *options,
                              varve_error *err);
void aws_account_reset(struct aws_account *account);

/* Fetches the key of a role if it has none yet or is about to expire. */
varve_status aws_account_refresh(struct aws_account *account, const struct store_options *options,
                                 struct http *http, varve_error *err);

#endif
