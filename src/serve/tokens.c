#include "serve/tokens.h"

#include <gnutls/crypto.h>
#include <stdio.h>

#include "base/ascii.h"
#include "base/base64.h"
#include "base/mem.h"
#include "base/sized.h"
#include "base/suggest.h"
#include "base/time_text.h"
#include "serve/tables.h"

#define PREFIX "varve_"
#define PREFIX_LENGTH (sizeof PREFIX - 1)
#define SECRET_BYTES ((size_t)24)
#define TOKEN_LENGTH (PREFIX_LENGTH + 2 * SECRET_BYTES)
#define SHORTEST_HIDDEN 8

#define DIGEST_BYTES ((size_t)32)
#define SALT_BYTES 16
#define SCRAM_START "SCRAM-SHA-256$4096:"

#define OWN_NAMESPACE "varve"
#define FIRST_NAME "admin"
#define MOST_TOKENS 10000

/* In the order of their bits. */
static const char *const access_names[] = {"read", "write", "admin"};

bool grant_covers(const struct grant *grant, struct slice namespace)
{
    /* In any case, since a file system may not tell the difference. */
    if (ascii_is_word(namespace, OWN_NAMESPACE))
        return false;
    for (const char *at = grant->namespaces; at;) {
        const size_t length = strcspn(at, ",");

        if (slice_equal(slice_of(at, length), namespace))
            return true;
        at = at[length] ? at + length + 1 : NULL;
    }
    return !grant->namespaces;
}

/* False if some word is unknown. */
static bool access_parse(const char *text, unsigned *out)
{
    bool is_known = true;

    *out = 0;
    for (const char *at = text; at;) {
        const size_t length = strcspn(at, ",");
        unsigned bit = 0;

        for (size_t i = 0; i < COUNT_OF(access_names); i++)
            bit |= (unsigned)ascii_is_word(ascii_trim(slice_of(at, length)), access_names[i]) << i;
        is_known &= bit != 0;
        *out |= bit;
        at = at[length] ? at + length + 1 : NULL;
    }
    return is_known;
}

void access_put(struct buf *out, unsigned access, const char *separator)
{
    for (size_t i = 0; i < COUNT_OF(access_names); i++) {
        if (access >> i & 1)
            buf_put_format(out, "%s%s", access_names[i], access >> i > 1 ? separator : "");
    }
}

struct grant grant_read(struct json_reader *reader, const char *name, const json_t *stored)
{
    struct grant grant = {.name = json_read_keep(reader, name),
                          .namespaces = json_read_text_or(reader, stored, "namespaces", NULL)};

    (void)access_parse(json_read_text(reader, stored, "access"), &grant.access);
    if (grant.access & VARVE_ACCESS_ADMIN)
        grant.access |= VARVE_ACCESS_READ | VARVE_ACCESS_WRITE;
    return grant;
}

static void write_hex(const uint8_t *bytes, size_t count, char *out)
{
    for (size_t i = 0; i < 2 * count; i++)
        out[i] = "0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    out[2 * count] = '\0';
}

bool token_hash(struct slice secret, char hash[TOKEN_HASH_SIZE])
{
    uint8_t digest[DIGEST_BYTES];

    if (secret.length != TOKEN_LENGTH || !slice_starts_with(secret, slice_of_text(PREFIX)) ||
        gnutls_hash_fast(GNUTLS_DIG_SHA256, secret.data, secret.length, digest) != 0)
        return false;
    write_hex(digest, sizeof digest, hash);
    return true;
}

void tokens_hide(char *text)
{
    while ((text = strstr(text, PREFIX))) {
        text += PREFIX_LENGTH;

        const size_t digits = strspn(text, "0123456789abcdef");
        if (digits >= SHORTEST_HIDDEN)
            memset(text, '*', digits);
    }
}

static bool read_key(const char *text, uint8_t key[DIGEST_BYTES])
{
    uint8_t bytes[2 * DIGEST_BYTES];
    size_t length;

    if (!base64_parse(slice_of_text(text), bytes, &length) || length != DIGEST_BYTES)
        return false;
    memcpy(key, bytes, DIGEST_BYTES);
    return true;
}

bool verifier_read(const json_t *stored, struct verifier *out, char salt[SCRAM_SALT_TEXT_SIZE])
{
    const char *scram = json_string_value(json_object_get(stored, "scram"));
    const char *hash = json_string_value(json_object_get(stored, "sha256"));
    char keys[2][2 * DIGEST_BYTES];

    return scram && hash && snprintf(out->hash, sizeof out->hash, "%s", hash) > 0 &&
           sscanf(scram, SCRAM_START "%24[^$]$%44[^:]:%44s", salt, keys[0], keys[1]) == 3 &&
           read_key(keys[0], out->stored_key) && read_key(keys[1], out->server_key);
}

/* Adding. */

static varve_status refuse_crypto(varve_error *err)
{
    return error_set(err, VARVE_IO, "GnuTLS failed to make a token");
}

/* SCRAM sends the salt before the client has shown which token it holds, so all share one. */
static varve_status choose_salt(json_t *tokens, uint8_t salt[SALT_BYTES], varve_error *err)
{
    const json_t *any = json_object_iter_value(json_object_iter(tokens));
    const char *scram = json_string_value(json_object_get(any, "scram"));
    uint8_t bytes[2 * SALT_BYTES];
    size_t length;

    if (!any)
        return gnutls_rnd(GNUTLS_RND_RANDOM, salt, SALT_BYTES) ? refuse_crypto(err) : VARVE_OK;

    const bool is_ours = scram && strncmp(scram, SCRAM_START, strlen(SCRAM_START)) == 0;
    const char *start = is_ours ? scram + strlen(SCRAM_START) : "";
    const struct slice text = slice_of(start, strcspn(start, "$"));
    if (text.length > sizeof bytes || !base64_parse(text, bytes, &length) || length != SALT_BYTES)
        return error_set(err, VARVE_CORRUPT, "a stored token has no verifier that can be read");
    memcpy(salt, bytes, SALT_BYTES);
    return VARVE_OK;
}

static bool sign(const uint8_t key[DIGEST_BYTES], const char *text, uint8_t out[DIGEST_BYTES])
{
    return gnutls_hmac_fast(GNUTLS_MAC_SHA256, key, DIGEST_BYTES, text, strlen(text), out) == 0;
}

/* The keys of RFC 5802, in the text form of RFC 5803. */
static varve_status put_scram(struct buf *out, json_t *tokens, char *secret, varve_error *err)
{
    uint8_t salt[SALT_BYTES];
    uint8_t salted[DIGEST_BYTES];
    uint8_t client_key[DIGEST_BYTES];
    uint8_t stored_key[DIGEST_BYTES];
    uint8_t server_key[DIGEST_BYTES];

    TRY(choose_salt(tokens, salt, err));
    if (gnutls_pbkdf2(GNUTLS_MAC_SHA256, &(gnutls_datum_t){(uint8_t *)secret, TOKEN_LENGTH},
                      &(gnutls_datum_t){salt, sizeof salt}, SCRAM_ROUNDS, salted, sizeof salted) ||
        !sign(salted, "Client Key", client_key) || !sign(salted, "Server Key", server_key) ||
        gnutls_hash_fast(GNUTLS_DIG_SHA256, client_key, sizeof client_key, stored_key))
        return refuse_crypto(err);
    buf_put_text(out, SCRAM_START);
    base64_put(out, slice_of(salt, sizeof salt));
    buf_put_byte(out, '$');
    base64_put(out, slice_of(stored_key, sizeof stored_key));
    buf_put_byte(out, ':');
    base64_put(out, slice_of(server_key, sizeof server_key));
    return buf_check(out, err);
}

struct addition {
    struct grant grant;
    bool must_be_first;
    int64_t now_us;
    char secret[TOKEN_LENGTH + 1];
};

static varve_status insert(void *context, json_t *tokens, varve_error *err)
{
    struct addition *addition = context;
    const struct grant *grant = &addition->grant;
    char hash[TOKEN_HASH_SIZE];
    char created[VARVE_TEXT_SIZE + 1];
    struct buf access = {0};
    struct buf scram = {0};
    varve_status rc;

    if (json_object_get(tokens, grant->name) ||
        (addition->must_be_first && json_object_size(tokens)))
        return error_set(err, VARVE_EXISTS, "there is a token '%s' already", grant->name);
    if (json_object_size(tokens) >= MOST_TOKENS)
        return error_set(err, VARVE_LIMIT, "a lake may have %d tokens", MOST_TOKENS);
    if (!token_hash(slice_of_text(addition->secret), hash))
        return refuse_crypto(err);
    memcpy(created + varve_format_timestamp(addition->now_us / US_PER_SECOND, 0, created), "Z", 2);
    access_put(&access, grant->access, ",");
    TRY_DONE(buf_check(&access, err));
    TRY_DONE(put_scram(&scram, tokens, addition->secret, err));
    rc = registry_set(tokens, grant->name,
                      json_pack("{ss ss* ss ss ss}", "access", buf_text(&access), "namespaces",
                                grant->namespaces, "created", created, "sha256", hash, "scram",
                                buf_text(&scram)),
                      err);
done:
    buf_reset(&scram);
    buf_reset(&access);
    return rc;
}

static varve_status add(varve_lake *lake, struct addition *addition, char **secret,
                        varve_error *err)
{
    struct registry registry = TOKEN_REGISTRY(lake);
    uint8_t random[SECRET_BYTES];

    if (gnutls_rnd(GNUTLS_RND_KEY, random, sizeof random) != 0)
        return refuse_crypto(err);
    memcpy(addition->secret, PREFIX, PREFIX_LENGTH);
    write_hex(random, sizeof random, addition->secret + PREFIX_LENGTH);
    addition->now_us = varve_lake_now_us(lake);

    /* First, so that no token is stored whose secret is then lost. */
    char *copy = mem_strdup(addition->secret);
    const varve_status rc =
        copy ? registry_edit(&registry, insert, addition, err) : error_no_memory(err);
    registry_reset(&registry);
    if (rc == VARVE_OK)
        *secret = copy;
    else
        mem_free(copy);
    return rc;
}

varve_status tokens_add_first(varve_lake *lake, char **secret, varve_error *err)
{
    struct addition addition = {{FIRST_NAME, VARVE_ACCESS_ADMIN}, .must_be_first = true};

    *secret = NULL;

    const varve_status rc = add(lake, &addition, secret, err);
    return rc == VARVE_EXISTS ? VARVE_OK : rc;
}

static varve_status join_namespaces(const varve_token_options *options, struct buf *out,
                                    varve_error *err)
{
    for (size_t i = 0; i < options->namespace_count; i++) {
        const char *name = options->namespaces ? options->namespaces[i] : NULL;

        TRY(name_check(slice_of_text(name ? name : ""), "namespace", err));
        if (!grant_covers(&(struct grant){0}, slice_of_text(name)))
            return error_set(err, VARVE_INVALID, "no token may use the namespace '%s'", name);
        buf_put_format(out, "%s%s", i ? "," : "", name);
    }
    return buf_check(out, err);
}

varve_status varve_token_add(varve_lake *lake, const char *name, const varve_token_options *options,
                             char **secret, varve_error *err)
{
    struct addition addition = {.grant.name = name};
    struct buf namespaces = {0};
    varve_token_options own;

    *secret = NULL;
    TRY(options_read(options, &own, sizeof own, err));
    TRY(name_check(slice_of_text(name ? name : ""), "token", err));
    if (!own.access || !access_parse(own.access, &addition.grant.access))
        return error_set(err, VARVE_INVALID,
                         "a token's access is read, write or admin, or several joined by commas; "
                         "not '%s'",
                         own.access ? own.access : "");

    varve_status rc = join_namespaces(&own, &namespaces, err);
    addition.grant.namespaces = own.namespace_count ? buf_text(&namespaces) : NULL;
    if (rc == VARVE_OK)
        rc = add(lake, &addition, secret, err);
    buf_reset(&namespaces);
    return rc;
}

/* Listing and dropping. */

varve_status varve_token_list(varve_lake *lake, char **json, varve_error *err)
{
    static const char *const shown[] = {"access", "namespaces", "created"};
    struct registry registry = TOKEN_REGISTRY(lake);
    struct buf text = {0};
    struct json_writer out = {.out = &text};
    const char *name;
    json_t *tokens;
    json_t *stored;

    *json = NULL;

    const varve_status rc = registry_read(&registry, &tokens, err);
    registry_reset(&registry);
    TRY(rc);
    json_begin_array(&out);
    json_object_foreach(tokens, name, stored)
    {
        json_begin_object(&out);
        json_member_text(&out, "name", name);
        for (size_t i = 0; i < COUNT_OF(shown); i++)
            json_member_text(&out, shown[i], json_string_value(json_object_get(stored, shown[i])));
        json_end_object(&out);
    }
    json_end_array(&out);
    json_decref(tokens);
    return buf_take_text(&text, json, err);
}

static varve_status erase(void *context, json_t *tokens, varve_error *err)
{
    struct suggestion nearest = {.typed = context};
    const char *known;
    json_t *stored;

    if (json_object_del(tokens, nearest.typed) == 0)
        return VARVE_OK;
    json_object_foreach(tokens, known, stored) suggest_consider(&nearest, known);
    return error_set(err, VARVE_NOT_FOUND, "there is no token '%s'%s", nearest.typed,
                     suggest_hint(&nearest));
}

varve_status varve_token_drop(varve_lake *lake, const char *name, varve_error *err)
{
    struct registry registry = TOKEN_REGISTRY(lake);

    TRY(name_check(slice_of_text(name ? name : ""), "token", err));

    const varve_status rc = registry_edit(&registry, erase, (void *)name, err);
    registry_reset(&registry);
    return rc;
}
