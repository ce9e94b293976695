/* Takes connections, and gives each a thread. */
#include <errno.h>
#include <gnutls/crypto.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/runtime.h"
#include "base/time_text.h"
#include "serve/postgres/postgres.h"

#define MOST_STRANGERS 128
#define LOGIN_US (10 * US_PER_SECOND)
#define REAP_EVERY_MS 1000
#define ACCEPT_RETRY_US (50 * US_PER_MS)

struct postgres {
    varve_server *server;
    struct listener listener;
    int stop_signal;
    gnutls_certificate_credentials_t credentials;
    struct chore acceptor;

    pthread_mutex_t lock;
    struct connection *connections; /* The newest first. Only the acceptor changes the list. */
};

gnutls_certificate_credentials_t daemon_credentials(const struct postgres *daemon)
{
    return daemon->credentials;
}

int daemon_stop_signal(const struct postgres *daemon)
{
    return daemon->stop_signal;
}

void daemon_set_session(struct connection *connection, varve_sql *sql)
{
    pthread_mutex_lock(&connection->daemon->lock);
    connection->is_stranger = false;
    connection->sql = sql;
    pthread_mutex_unlock(&connection->daemon->lock);
}

void daemon_cancel(struct postgres *daemon, uint64_t key)
{
    pthread_mutex_lock(&daemon->lock);
    for (struct connection *each = daemon->connections; each; each = each->next) {
        if (each->sql && each->cancel_key == key) {
            each->is_cancelled = true;
            varve_sql_interrupt(each->sql);
        }
    }
    pthread_mutex_unlock(&daemon->lock);
}

static void *serve_connection(void *context)
{
    struct connection *connection = context;
    varve_status rc = login_run(connection);

    if (rc == VARVE_OK && connection->session)
        rc = conversation_run(connection);
    if (rc != VARVE_OK)
        connection_report(connection, "FATAL");
    login_close_session(connection);
    link_close(connection);
    json_decref(connection->reported);
    json_decref(connection->first_settings);
    arena_reset(&connection->arena);

    pthread_mutex_lock(&connection->daemon->lock);
    close(connection->socket);
    connection->socket = -1;
    pthread_mutex_unlock(&connection->daemon->lock);
    return NULL;
}

/* Frees the connections that have ended, and ends the oldest stranger if there are too many. Gives
 * the count of strangers. */
static size_t sweep(struct postgres *daemon)
{
    struct connection *ended = NULL;
    size_t strangers = 0;

    pthread_mutex_lock(&daemon->lock);
    for (struct connection **link = &daemon->connections, *each; (each = *link);) {
        if (each->socket < 0) {
            *link = each->next;
            each->next = ended;
            ended = each;
            continue;
        }
        if (each->is_stranger && ++strangers > MOST_STRANGERS)
            shutdown(each->socket, SHUT_RDWR);
        link = &each->next;
    }
    pthread_mutex_unlock(&daemon->lock);
    for (struct connection *next; ended; ended = next) {
        next = ended->next;
        chore_stop(&ended->thread);
        mem_free(ended);
    }
    return strangers;
}

static void welcome(struct postgres *daemon, int socket)
{
    struct connection *connection = mem_zalloc(1, sizeof *connection);
    const int on = 1;
    uint64_t key;

    if (!connection || gnutls_rnd(GNUTLS_RND_RANDOM, &key, sizeof key) != 0) {
        mem_free(connection);
        close(socket);
        return;
    }
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);

    /* Its first half passes for a process id, which clients take to be positive. */
    *connection = (struct connection){daemon->server,
                                      daemon,
                                      daemon->connections,
                                      .socket = socket,
                                      .is_stranger = true,
                                      .cancel_key = key >> 1,
                                      .login_deadline_us = monotonic_us() + LOGIN_US};
    pthread_mutex_lock(&daemon->lock);
    daemon->connections = connection;
    if (chore_start(&connection->thread, serve_connection, connection, NULL) != VARVE_OK) {
        close(socket);
        connection->socket = -1;
    }
    pthread_mutex_unlock(&daemon->lock);
}

static void *accept_connections(void *context)
{
    struct postgres *daemon = context;
    struct pollfd watched[] = {{daemon->listener.socket, POLLIN}, {daemon->stop_signal, POLLIN}};

    while (poll(watched, COUNT_OF(watched), REAP_EVERY_MS) < 0 || !watched[1].revents) {
        /* Those that have been ended need a moment to go. */
        const bool has_room = sweep(daemon) < 2 * MOST_STRANGERS;
        const int socket =
            has_room ? accept4(daemon->listener.socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)
                     : -1;

        if (socket >= 0)
            welcome(daemon, socket);
        else if (!has_room || (errno != EAGAIN && errno != ECONNABORTED))
            chore_rest(&daemon->acceptor, ACCEPT_RETRY_US);
    }
    return NULL;
}

static varve_status load_certificate(struct postgres *daemon, varve_error *err)
{
    const struct serve_settings *settings = &daemon->server->settings;

    if (gnutls_certificate_allocate_credentials(&daemon->credentials) != 0)
        return error_no_memory(err);

    const int code = gnutls_certificate_set_x509_key_file(daemon->credentials, settings->tls_cert,
                                                          settings->tls_key, GNUTLS_X509_FMT_PEM);
    if (code < 0)
        return error_set(err, VARVE_INVALID,
                         "%s and %s are not a certificate and its key in PEM: %s",
                         settings->tls_cert, settings->tls_key, gnutls_strerror(code));
    return VARVE_OK;
}

varve_status postgres_open(varve_server *server, struct postgres **out, varve_error *err)
{
    struct postgres *daemon;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(daemon, 1, err));
    *daemon = (struct postgres){server, {-1}, eventfd(0, EFD_CLOEXEC)};
    pthread_mutex_init(&daemon->lock, NULL);
    if (daemon->stop_signal < 0)
        TRY_DONE(error_from_errno(err, errno, "listen on %s", server->settings.postgres));
    if (server->settings.tls_cert)
        TRY_DONE(load_certificate(daemon, err));
    TRY_DONE(listener_open(server->settings.postgres, &server->settings, &daemon->listener, err));
    *out = daemon;
    daemon = NULL;
done:
    postgres_close(daemon);
    return rc;
}

varve_status postgres_start(struct postgres *daemon, varve_error *err)
{
    return chore_start(&daemon->acceptor, accept_connections, daemon, err);
}

const char *postgres_address(const struct postgres *daemon)
{
    return daemon->listener.address;
}

void postgres_close(struct postgres *daemon)
{
    if (!daemon)
        return;
    if (daemon->stop_signal >= 0)
        eventfd_write(daemon->stop_signal, 1);
    chore_stop(&daemon->acceptor);
    if (daemon->listener.socket >= 0)
        close(daemon->listener.socket);

    /* One may yet look for another, to cancel it. */
    for (struct connection *each = daemon->connections; each; each = each->next) {
        daemon_cancel(daemon, each->cancel_key);
        chore_stop(&each->thread);
    }
    for (struct connection *next; daemon->connections; daemon->connections = next) {
        next = daemon->connections->next;
        mem_free(daemon->connections);
    }
    if (daemon->credentials)
        gnutls_certificate_free_credentials(daemon->credentials);
    if (daemon->stop_signal >= 0)
        close(daemon->stop_signal);
    pthread_mutex_destroy(&daemon->lock);
    mem_free(daemon);
}
