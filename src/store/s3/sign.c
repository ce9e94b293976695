#include "store/s3/sign.h"

#include <time.h>

#include "base/mem.h"
#include "base/percent.h"
#include "store/http/libraries.h"
#include "store/location.h"

#define SHA256_BYTES 32
#define SIGNED_HEADERS "host;x-amz-content-sha256;x-amz-date"

static void to_hex(const uint8_t digest[SHA256_BYTES], char out[SHA256_TEXT_SIZE])
{
    for (size_t i = 0; i < SHA256_BYTES; i++)
        snprintf(out + 2 * i, 3, "%02x", digest[i]);
}

varve_status aws_hash(const struct net_libraries *lib, struct slice data,
                      char out[SHA256_TEXT_SIZE], varve_error *err)
{
    uint8_t digest[SHA256_BYTES];

    if (!lib->EVP_Digest(data.data, data.length, digest, NULL, lib->EVP_sha256(), NULL))
        return error_set(err, VARVE_IO, "libcrypto could not compute SHA-256");
    to_hex(digest, out);
    return VARVE_OK;
}

/* Signs each of `messages` with the result of the one before. */
static varve_status chain(const struct net_libraries *lib, struct slice key,
                          const char *const *messages, size_t count, char out[SHA256_TEXT_SIZE],
                          varve_error *err)
{
    uint8_t digests[2][SHA256_BYTES];

    for (size_t i = 0; i < count; i++) {
        if (!lib->HMAC(lib->EVP_sha256(), key.data, (int)key.length, (const uint8_t *)messages[i],
                       strlen(messages[i]), digests[i % 2], NULL))
            return error_set(err, VARVE_IO, "libcrypto could not compute an HMAC");
        key = slice_of(digests[i % 2], SHA256_BYTES);
    }
    to_hex(key.data, out);
    return VARVE_OK;
}

struct signing {
    const struct net_libraries *lib;
    const struct aws_account *account;
    struct arena arena;
    char date[16];
    char stamp[24];
    const char *header_names;
};

/* Every service but S3 signs the path encoded a second time. NULL if out of memory. */
static const char *signed_path(struct signing *signing, struct slice path)
{
    struct buf text = {0};

    if (signing->account->service)
        percent_encode(&text, path, UNRESERVED "/");
    else
        buf_put(&text, path.data, path.length);

    const char *copy = text.failed ? NULL : arena_strdup(&signing->arena, buf_text(&text));
    buf_reset(&text);
    return copy;
}

static varve_status hash_request(struct signing *signing, struct http_request *request,
                                 const char *body_hash, char out[SHA256_TEXT_SIZE],
                                 varve_error *err)
{
    const char *token = signing->account->key.token;
    const char *authority = location_path(buf_text(&request->url));
    const char *path = authority + strcspn(authority, "/");
    const char *query = path + strcspn(path, "?");
    const char *host = arena_copy(&signing->arena, authority, (size_t)(path - authority));
    const char *resource = signed_path(signing, slice_of(path, (size_t)(query - path)));

    if (!host || !resource)
        return error_no_memory(err);
    http_add_header(request, "Host", host);
    http_add_header(request, "x-amz-content-sha256", body_hash);
    http_add_header(request, "x-amz-date", signing->stamp);
    if (token)
        http_add_header(request, "x-amz-security-token", token);
    signing->header_names = token ? SIGNED_HEADERS ";x-amz-security-token" : SIGNED_HEADERS;

    const char *canonical =
        arena_format(&signing->arena,
                     "%s\n%s\n%s\nhost:%s\nx-amz-content-sha256:%s\nx-amz-date:%s%s%s\n\n%s\n%s",
                     request->method, resource, *query ? query + 1 : "", host, body_hash,
                     signing->stamp, token ? "\nx-amz-security-token:" : "", token ? token : "",
                     signing->header_names, body_hash);
    if (!canonical)
        return error_no_memory(err);
    return aws_hash(signing->lib, slice_of_text(canonical), out, err);
}

static varve_status authorize(struct signing *signing, struct http_request *request,
                              const char *body_hash, varve_error *err)
{
    const struct aws_account *account = signing->account;
    const char *service = account->service ? account->service : "s3";
    struct arena *arena = &signing->arena;
    char request_hash[SHA256_TEXT_SIZE];
    char signature[SHA256_TEXT_SIZE];

    TRY(hash_request(signing, request, body_hash, request_hash, err));
    const char *key = arena_format(arena, "AWS4%s", account->key.secret);
    const char *scope =
        arena_format(arena, "%s/%s/%s/aws4_request", signing->date, account->region, service);
    const char *text = scope ? arena_format(arena, "AWS4-HMAC-SHA256\n%s\n%s\n%s", signing->stamp,
                                            scope, request_hash)
                             : NULL;
    if (!key || !text)
        return error_no_memory(err);

    const char *const messages[] = {signing->date, account->region, service, "aws4_request", text};
    TRY(chain(signing->lib, slice_of_text(key), messages, COUNT_OF(messages), signature, err));
    const char *value =
        arena_format(arena, "AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                     account->key.id, scope, signing->header_names, signature);
    if (!value)
        return error_no_memory(err);
    http_add_header(request, "Authorization", value);
    return VARVE_OK;
}

varve_status aws_sign(const struct net_libraries *lib, const struct aws_account *account,
                      const char *body_hash, int64_t now_s, struct http_request *request,
                      varve_error *err)
{
    struct signing signing = {lib, account};
    const time_t now = now_s;
    struct tm utc;

    gmtime_r(&now, &utc);
    strftime(signing.date, sizeof signing.date, "%Y%m%d", &utc);
    strftime(signing.stamp, sizeof signing.stamp, "%Y%m%dT%H%M%SZ", &utc);

    const varve_status rc = authorize(&signing, request, body_hash, err);
    arena_reset(&signing.arena);
    return rc;
}
