#include "iceberg/catalog/rest_client.h"

#include <pthread.h>
#include <time.h>

#include "base/mem.h"
#include "base/percent.h"
#include "base/time_text.h"
#include "store/location.h"
#include "store/s3/sign.h"

#define DEFAULT_TOKEN_LIFE_S 3600
#define LONGEST_TOKEN_LIFE_S 86400

struct rest_client {
    struct http *http;
    const struct store_options *options;
    char *address; /* With no slash at the end. */

    pthread_mutex_t config_lock;
    char *base; /* The address with the version and the prefix; set once, on first use. */

    pthread_mutex_t key_lock; /* Guards the rest. */
    char *token;              /* From the OAuth2 server. */
    int64_t token_renews_us;
    bool has_account;
    struct aws_account account;
};

static const char *option(const struct rest_client *client, enum store_option which)
{
    return client->options->text[which];
}

varve_status rest_client_new(struct store *store, struct rest_client **out, varve_error *err)
{
    const struct store_options *options = store_options_of(store);
    const char *const *text = options->text;
    size_t length = strlen(text[OPTION_CATALOG]);
    struct rest_client *client;

    *out = NULL;
    TRY(store_options_check_address(options, "catalog", text[OPTION_CATALOG], err));
    if (text[OPTION_CATALOG_OAUTH_URL])
        TRY(store_options_check_address(options, "catalog_oauth_url",
                                        text[OPTION_CATALOG_OAUTH_URL], err));
    if (!!text[OPTION_CATALOG_TOKEN] + !!text[OPTION_CATALOG_CREDENTIAL] +
            !!text[OPTION_CATALOG_SIGNING_NAME] >
        1)
        return error_set(err, VARVE_INVALID,
                         "give one of catalog_token, catalog_credential and catalog_signing_name");
    while (text[OPTION_CATALOG][length - 1] == '/')
        length--;
    TRY(MEM_NEW(client, 1, err));
    pthread_mutex_init(&client->config_lock, NULL);
    pthread_mutex_init(&client->key_lock, NULL);
    client->http = store_http(store);
    client->options = options;
    client->address = mem_strndup(text[OPTION_CATALOG], length);
    if (!client->address) {
        rest_client_free(client);
        return error_no_memory(err);
    }
    *out = client;
    return VARVE_OK;
}

void rest_client_free(struct rest_client *client)
{
    if (!client)
        return;
    aws_account_reset(&client->account);
    mem_free(client->token);
    mem_free(client->base);
    mem_free(client->address);
    pthread_mutex_destroy(&client->key_lock);
    pthread_mutex_destroy(&client->config_lock);
    mem_free(client);
}

/* The part of "id:secret", or of "secret", that is secret. */
static const char *client_secret(const char *credential)
{
    const char *colon = credential ? strchr(credential, ':') : NULL;

    return colon ? colon + 1 : credential;
}

static void put_token_form(const struct rest_client *client, struct buf *form)
{
    const char *credential = option(client, OPTION_CATALOG_CREDENTIAL);
    const char *secret = client_secret(credential);

    buf_put_text(form, "grant_type=client_credentials&scope=");
    percent_encode(form, slice_of_text(option(client, OPTION_CATALOG_SCOPE)), UNRESERVED);
    if (secret != credential) {
        buf_put_text(form, "&client_id=");
        percent_encode(form, slice_of(credential, (size_t)(secret - credential - 1)), UNRESERVED);
    }
    buf_put_text(form, "&client_secret=");
    percent_encode(form, slice_of_text(secret), UNRESERVED);
}

/* A parser's message would quote the reply, and so perhaps the token. */
static varve_status keep_token(struct rest_client *client, struct slice body, varve_error *err)
{
    json_t *reply = NULL;

    if (json_parse(body, &reply, NULL) == VARVE_NO_MEMORY)
        return error_no_memory(err);

    const char *token = json_string_value(json_object_get(reply, "access_token"));
    const int64_t life_s = json_integer_value(json_object_get(reply, "expires_in"));
    const int64_t life_us =
        (life_s > 0 ? MIN(life_s, LONGEST_TOKEN_LIFE_S) : DEFAULT_TOKEN_LIFE_S) * US_PER_SECOND;
    varve_status rc = VARVE_OK;

    if (!token)
        rc = error_set(err, VARVE_IO, "the catalog's OAuth2 server sent no access_token");
    else if (!(client->token = mem_strdup(token)))
        rc = error_no_memory(err);
    client->token_renews_us = monotonic_us() + life_us / 10 * 9;
    json_decref(reply);
    return rc;
}

static varve_status fetch_token(struct rest_client *client, varve_error *err)
{
    struct http_request request = {"POST", "the catalog's OAuth2 server"};
    struct buf form = {0};
    varve_status rc;

    mem_free(client->token);
    client->token = NULL;
    if (option(client, OPTION_CATALOG_OAUTH_URL))
        buf_put_text(&request.url, option(client, OPTION_CATALOG_OAUTH_URL));
    else
        buf_put_format(&request.url, "%s/v1/oauth/tokens", client->address);
    http_add_header(&request, "Content-Type", "application/x-www-form-urlencoded");
    put_token_form(client, &form);
    TRY_DONE(buf_check(&form, err));
    request.body = buf_slice(&form);
    TRY_DONE(http_send(client->http, &request, 1, err));
    if (request.reply.status == 404)
        TRY_DONE(error_set(err, VARVE_IO, "no OAuth2 server answers there; set catalog_oauth_url"));
    TRY_DONE(http_succeeded(&request) ? keep_token(client, buf_slice(&request.reply.body), err)
                                      : http_error(&request, err));
done:
    buf_reset(&form);
    http_request_reset(&request);
    return rc;
}

/* Fetches a token or a key, if there is none that is still good. */
static varve_status prepare_keys(struct rest_client *client, bool was_refused, varve_error *err)
{
    varve_status rc = VARVE_OK;

    pthread_mutex_lock(&client->key_lock);
    if (option(client, OPTION_CATALOG_CREDENTIAL) &&
        (!client->token || was_refused || monotonic_us() >= client->token_renews_us))
        TRY_DONE(fetch_token(client, err));
    if (!option(client, OPTION_CATALOG_SIGNING_NAME))
        goto done;
    if (!client->has_account) {
        aws_account_reset(&client->account);
        TRY_DONE(aws_account_load(&client->account, client->options, err));
        client->account.service = option(client, OPTION_CATALOG_SIGNING_NAME);
        client->has_account = true;
    }
    TRY_DONE(aws_account_refresh(&client->account, client->options, client->http, err));
    if (!client->account.key.id)
        rc = error_set(err, VARVE_INVALID, "catalog_signing_name needs an AWS key to sign with");
done:
    pthread_mutex_unlock(&client->key_lock);
    return rc;
}

static varve_status authenticate(struct http_request *request, void *context, varve_error *err)
{
    struct rest_client *client = context;
    const struct net_libraries *lib;
    char body_hash[SHA256_TEXT_SIZE];
    varve_status rc = VARVE_OK;

    pthread_mutex_lock(&client->key_lock);

    const char *token = client->token ? client->token : option(client, OPTION_CATALOG_TOKEN);
    if (token) {
        buf_put_format(&request->headers, "Authorization: Bearer %s", token);
        buf_put_byte(&request->headers, 0);
    } else if (client->has_account && client->account.key.id) {
        TRY_DONE(http_libraries(client->http, &lib, err));
        TRY_DONE(aws_hash(lib, request->body, body_hash, err));
        TRY_DONE(aws_sign(lib, &client->account, body_hash, time(NULL), request, err));
    }
done:
    pthread_mutex_unlock(&client->key_lock);
    return rc;
}

/* A server may echo the request's headers. */
static bool holds_secret(struct rest_client *client, const char *text)
{
    bool found = false;

    pthread_mutex_lock(&client->key_lock);

    const char *const secrets[] = {client->token, option(client, OPTION_CATALOG_TOKEN),
                                   client_secret(option(client, OPTION_CATALOG_CREDENTIAL)),
                                   client->account.key.secret, client->account.key.token};
    for (size_t i = 0; i < COUNT_OF(secrets); i++)
        found |= secrets[i] && strstr(text, secrets[i]);
    pthread_mutex_unlock(&client->key_lock);
    return found;
}

static varve_status refusal(struct rest_client *client, const struct http_request *request,
                            const char *path, varve_error *err)
{
    const long status = request->reply.status;
    const bool is_denied = status == 401 || status == 403;
    varve_status code = status == 400 ? VARVE_INVALID : VARVE_IO;
    json_t *reply = NULL;

    if (status == 0)
        return http_error(request, err);
    if (status == 404 || status == 409)
        code = status == 404 ? VARVE_NOT_FOUND : VARVE_CONFLICT;
    if (!is_denied)
        status_ignore(json_parse(buf_slice(&request->reply.body), &reply, NULL));

    const char *why =
        json_string_value(json_object_get(json_object_get(reply, "error"), "message"));
    if (!why || holds_secret(client, why))
        why = is_denied ? "check the credentials and what they permit" : "";
    error_write(err, code, "the catalog at %s answered %ld to %s %s%s%s", client->address, status,
                request->method, path, *why ? ": " : "", why);
    json_decref(reply);
    return code;
}

static varve_status exchange(struct rest_client *client, const char *base, struct rest_call *call,
                             varve_error *err)
{
    struct http_request request = {call->method,
                                   client->address,
                                   .body = call->body,
                                   .tries_once = call->tries_once,
                                   .before_try = authenticate,
                                   .context = client};
    varve_status rc;

    buf_put_format(&request.url, "%s/%s", base, call->path);
    http_add_header(&request, "Accept", "application/json");
    if (call->body.length)
        http_add_header(&request, "Content-Type", "application/json");
    TRY_DONE(prepare_keys(client, false, err));
    TRY_DONE(http_send(client->http, &request, 1, err));

    /* A token may be revoked before its time. */
    if ((request.reply.status == 401 || request.reply.status == 419) &&
        option(client, OPTION_CATALOG_CREDENTIAL)) {
        TRY_DONE(prepare_keys(client, true, err));
        request.settled = false;
        TRY_DONE(http_send(client->http, &request, 1, err));
    }
    if (!http_succeeded(&request))
        TRY_DONE(refusal(client, &request, call->path, err));
    if (!request.reply.body.length)
        goto done;

    /* A table's reply may carry storage keys, which a parser's message would quote. */
    rc = json_parse(buf_slice(&request.reply.body), &call->reply, NULL);
    if (rc != VARVE_OK)
        error_write(err, rc, "the reply of %s to %s could not be read as JSON", client->address,
                    call->path);
done:
    call->status = request.reply.status;
    call->date_us = request.reply.date_us;
    call->may_have_applied = request.may_have_applied;
    http_request_reset(&request);
    return rc;
}

static const char *configured(const json_t *config, const char *name)
{
    const char *value =
        json_string_value(json_object_get(json_object_get(config, "overrides"), name));

    return value ? value
                 : json_string_value(json_object_get(json_object_get(config, "defaults"), name));
}

static varve_status fetch_config(struct rest_client *client, varve_error *err)
{
    const char *warehouse = option(client, OPTION_CATALOG_WAREHOUSE);
    struct rest_call call = {"GET"};
    struct buf text = {0};
    varve_status rc;

    buf_put_format(&text, "v1/config%s", warehouse ? "?warehouse=" : "");
    percent_encode(&text, slice_of_text(warehouse ? warehouse : ""), UNRESERVED);
    TRY_DONE(buf_check(&text, err));
    call.path = buf_text(&text);
    TRY_DONE(exchange(client, client->address, &call, err));

    /* Servers send the prefix encoded already, or with slashes that are meant as such. */
    const char *prefix = configured(call.reply, "prefix");
    buf_clear(&text);
    buf_put_format(&text, "%s/v1%s", client->address, prefix && *prefix ? "/" : "");
    percent_encode(&text, slice_of_text(prefix ? prefix : ""), UNRESERVED "%/:");
    rc = buf_take_text(&text, &client->base, err);
done:
    json_decref(call.reply);
    buf_reset(&text);

    /* A wrong address must not look like a missing table. */
    if (rc == VARVE_NOT_FOUND && err)
        err->code = VARVE_IO;
    return rc == VARVE_NOT_FOUND ? VARVE_IO : rc;
}

varve_status rest_send(struct rest_client *client, struct rest_call *call, varve_error *err)
{
    pthread_mutex_lock(&client->config_lock);

    const varve_status rc = client->base ? VARVE_OK : fetch_config(client, err);

    pthread_mutex_unlock(&client->config_lock);
    return rc == VARVE_OK ? exchange(client, client->base, call, err) : rc;
}
