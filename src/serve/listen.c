/* Listening sockets, for any protocol. */
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

#include "base/number_text.h"
#include "serve/serve.h"

struct slice address_host(const char *address, const char **port)
{
    const char *bracket = *address == '[' ? strchr(address, ']') : NULL;
    const char *start = bracket ? address + 1 : address;
    const char *end = bracket ? bracket : address + strcspn(address, ":");
    const char *rest = bracket ? end + 1 : end;

    *port = rest + (*rest == ':');
    return slice_of(start, (size_t)(end - start));
}

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 ==
               IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

static varve_status check_exposure(const char *address, const struct addrinfo *found,
                                   const struct serve_settings *settings, varve_error *err)
{
    if (is_loopback(found->ai_addr))
        return VARVE_OK;
    if (settings->no_auth)
        return error_set(err, VARVE_INVALID, "--no-auth is only for loopback, and %s is not",
                         address);
    if (!settings->tls_cert && !settings->insecure)
        return error_set(err, VARVE_INVALID,
                         "on %s tokens would cross the network unencrypted; give --tls-cert and "
                         "--tls-key, or --insecure",
                         address);
    return VARVE_OK;
}

static bool describe(struct listener *listener)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[ADDRESS_SIZE - 16];
    char port[8];

    if (getsockname(listener->socket, (struct sockaddr *)&bound, &size) != 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return false;
    snprintf(listener->address, sizeof listener->address,
             bound.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
    return true;
}

static varve_status bind_to(const char *address, const struct addrinfo *found, struct listener *out,
                            varve_error *err)
{
    const int on = 1;

    out->socket = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (out->socket >= 0 &&
        setsockopt(out->socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(out->socket, found->ai_addr, found->ai_addrlen) == 0 &&
        listen(out->socket, SOMAXCONN) == 0 && describe(out))
        return VARVE_OK;

    const varve_status rc = error_from_errno(err, errno, "listen on %s", address);
    if (out->socket >= 0)
        close(out->socket);
    out->socket = -1;
    return rc;
}

varve_status listener_open(const char *address, const struct serve_settings *settings,
                           struct listener *out, varve_error *err)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    char host[NI_MAXHOST];
    const char *port;
    int64_t number;

    const struct slice name = address_host(address, &port);
    out->socket = -1;
    if (!name.length || name.length >= sizeof host || !int64_parse(slice_of_text(port), &number) ||
        number < 0 || number > UINT16_MAX)
        return error_set(err, VARVE_INVALID,
                         "'%s' is not an address such as 127.0.0.1:8181 or [::1]:8181", address);
    snprintf(host, sizeof host, "%.*s", SLICE_WHOLE(name));

    const int failure = getaddrinfo(host, port, &hints, &found);
    if (failure)
        return error_set(err, VARVE_INVALID, "listen on %s: %s", address, gai_strerror(failure));

    varve_status rc = check_exposure(address, found, settings, err);
    if (rc == VARVE_OK)
        rc = bind_to(address, found, out, err);
    freeaddrinfo(found);
    return rc;
}
