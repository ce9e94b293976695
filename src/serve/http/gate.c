/* What every request passes before any of its body is kept, whatever its path. */
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "base/ascii.h"
#include "base/base64.h"
#include "base/mem.h"
#include "base/runtime.h"
#include "base/time_text.h"
#include "serve/http/exchange.h"

#define TOKEN_WAIT_US (5 * US_PER_SECOND)

static bool is_listed(struct slice name, const char *list)
{
    for (const char *at = list; at;) {
        const size_t length = strcspn(at, ",");

        if (ascii_equal_fold(ascii_trim(slice_of(at, length)), name))
            return true;
        at = at[length] ? at + length + 1 : NULL;
    }
    return false;
}

/* A page can point a name of its own at this machine, and is then its own origin. It cannot do that
 * with an address, or with a name that is ours. */
static bool is_our_host(const struct request *request, const char *header,
                        gnutls_x509_crt_t certificate)
{
    const struct serve_settings *settings = &request->server->settings;
    struct in6_addr address;
    char text[NI_MAXHOST];
    char own[NI_MAXHOST] = "";
    const char *port;

    const struct slice name = address_host(header, &port);
    if (name.length >= sizeof text)
        return false;
    snprintf(text, sizeof text, "%.*s", SLICE_WHOLE(name));
    return inet_pton(AF_INET, text, &address) == 1 || inet_pton(AF_INET6, text, &address) == 1 ||
           ascii_is_word(name, "localhost") || is_listed(name, settings->hosts) ||
           ascii_equal_fold(name, address_host(settings->http, &port)) ||
           (gethostname(own, sizeof own - 1) == 0 && ascii_is_word(name, own)) ||
           (certificate && gnutls_x509_crt_check_hostname(certificate, text));
}

/* The scheme may differ, for a proxy can end TLS. */
static bool is_same_origin(const char *origin, const char *host)
{
    const char *rest = strstr(origin, "://");

    return rest && host && ascii_is_word(slice_of_text(rest + 3), host);
}

/* A page's links and images come without an Origin. */
static bool is_from_other_site(const struct request *request)
{
    const char *site = request_header(request, "Sec-Fetch-Site");

    return site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0;
}

static bool check_origin(struct request *request, gnutls_x509_crt_t certificate)
{
    const char *host = request_header(request, "Host");
    const char *origin = request_header(request, "Origin");

    if (host && !is_our_host(request, host, certificate))
        request_refuse(request, MHD_HTTP_FORBIDDEN,
                       "the server is not known as '%.200s'; add the name to its --hosts", host);
    else if (origin && !is_same_origin(origin, host))
        request_refuse(request, MHD_HTTP_FORBIDDEN, "a page of '%.200s' may not use this server",
                       origin);
    else if (is_from_other_site(request) && !(request->route && request->route->is_public))
        request_refuse(request, MHD_HTTP_FORBIDDEN,
                       "a page of another site may not use this server");
    return request->state == REQUEST_AT_GATE;
}

/* Empty if there is none. What precedes a colon is a user's name, which does not matter. */
static struct slice find_secret(struct request *request, uint8_t *room, size_t room_size)
{
    const char *header = request_header(request, "Authorization");
    const char *parameter = request->route ? request->route->token_parameter : NULL;
    const char *in_query = parameter ? request_parameter(request, parameter) : NULL;

    if ((in_query && *in_query) || !header)
        return slice_of_text(in_query ? in_query : "");

    const struct slice scheme = slice_of(header, strcspn(header, " "));
    struct slice secret = ascii_trim(slice_of_text(header + scheme.length));
    size_t length;
    if (ascii_is_word(scheme, "Basic") && secret.length <= room_size &&
        base64_parse(secret, room, &length))
        secret = slice_of(room, length);
    else if (!ascii_is_word(scheme, "Bearer") && !ascii_is_word(scheme, "Token"))
        return slice_of_text("");

    const uint8_t *colon = memrchr(secret.data, ':', secret.length);
    return colon ? slice_of(colon + 1, secret.length - (size_t)(colon + 1 - secret.data)) : secret;
}

/* False while that cannot be told. */
static bool check_token(struct request *request)
{
    struct keyring *keyring = request->server->keyring;
    struct grant grant;
    uint8_t room[512];

    if (request->server->settings.no_auth) {
        request->grant =
            (struct grant){"none", VARVE_ACCESS_READ | VARVE_ACCESS_WRITE | VARVE_ACCESS_ADMIN};
        return true;
    }

    const struct slice secret = find_secret(request, room, sizeof room);
    const enum verdict verdict =
        keyring_check(keyring, secret, &request->ticket, &request->arena, &grant);
    if (verdict == VERDICT_PENDING && monotonic_us() - request->begun_us < TOKEN_WAIT_US)
        return false;
    if (verdict == VERDICT_GRANTED) {
        request->grant = grant;
    } else if (verdict == VERDICT_REFUSED) {
        /* Some clients that have a password send it only when they are asked. */
        if (request->route && request->route->token_parameter)
            request_add_header(request, "WWW-Authenticate", "Basic realm=\"varve\"");
        request_add_header(request, "WWW-Authenticate", "Bearer realm=\"varve\"");
        request_refuse(request, MHD_HTTP_UNAUTHORIZED, "%s",
                       secret.length ? "the token is not known"
                                     : "send a token, as in 'Authorization: Bearer TOKEN'");
    } else {
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the token cannot be checked just now");
    }
    return true;
}

static void refuse_access(struct request *request)
{
    struct buf needed = {0};

    access_put(&needed, request->route->access, " or ");
    request_refuse(request, MHD_HTTP_FORBIDDEN, "the token '%s' has no %s access",
                   request->grant.name, buf_text(&needed));
    buf_reset(&needed);
}

static void refuse_method(struct request *request, const char *path)
{
    static const char *const methods[] = {"GET", "HEAD", "POST", "PUT", "DELETE"};
    struct buf allowed = {0};
    struct slice wildcard;

    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (route_takes(route_find(methods[i], path, &wildcard), methods[i]))
            buf_put_format(&allowed, "%s%s", allowed.length ? ", " : "", methods[i]);
    }
    request_add_header(request, "Allow", buf_text(&allowed));
    request_refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, "%s takes %s", request->route->path,
                   buf_text(&allowed));
    buf_reset(&allowed);
}

static void check_route(struct request *request, const char *method, const char *path)
{
    const struct route *route = request->route;

    if (!route) {
        request_refuse(request, MHD_HTTP_NOT_FOUND, "there is no path %.200s; /api lists them",
                       path);
    } else if (!route_takes(route, method)) {
        refuse_method(request, path);
    } else if (route->access && !(route->access & request->grant.access)) {
        refuse_access(request);
    } else if (route->access == VARVE_ACCESS_WRITE && request->server->settings.read_only) {
        request_refuse(request, MHD_HTTP_FORBIDDEN, "the server is read-only");
    }
}

/* The connection stays a stranger's, and any body is dropped. */
static void answer_public(struct request *request)
{
    varve_error err;

    const varve_status rc = request->route->run(request, &err);
    if (rc != VARVE_OK)
        request_refuse(request, request_status_of(request, rc), "%s", err.message);
    request->state = REQUEST_DECIDED;
    request->is_last = true;
}

bool gate_check(struct request *request, const char *method, const char *path,
                gnutls_x509_crt_t certificate)
{
    struct slice wildcard;

    request->route = route_find(method, path, &wildcard);
    if (!check_origin(request, certificate))
        return true;

    const struct route *route = request->route;
    const bool is_public = route && route->is_public && route_takes(route, method);
    if (!is_public && !check_token(request))
        return false;
    if (request->state != REQUEST_AT_GATE)
        return true;
    request->wildcard =
        wildcard.length ? arena_copy(&request->arena, wildcard.data, wildcard.length) : "";
    if (!request->wildcard)
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory");
    else if (is_public)
        answer_public(request);
    else
        check_route(request, method, path);
    return true;
}
