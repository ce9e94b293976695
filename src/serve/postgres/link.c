/* A connection's socket, with or without TLS. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/limits.h"
#include "base/mem.h"
#include "base/runtime.h"
#include "base/time_text.h"
#include "serve/postgres/postgres.h"

#define MOST_LOGIN_BYTES (8 * KIB)
#define READ_BYTES (16 * KIB)
#define SEND_BYTES (64 * KIB)
#define KEPT_BYTES MIB /* A buffer that has grown larger is freed when it is empty. */
#define CHECK_EVERY_MS 1000

#define BREAK(connection, ...) ((connection)->is_broken = true, FAIL(connection, __VA_ARGS__))

static varve_status lost(struct connection *connection)
{
    return BREAK(connection, "08006", "the connection was lost");
}

/* A client may be silent for as long as it likes only while it keeps nothing open. */
static varve_status await(struct connection *connection, short events, bool may_rest)
{
    const int64_t idle_us = connection->server->settings.idle_timeout_us;
    const int64_t deadline_us = connection->login_deadline_us ? connection->login_deadline_us
                                : may_rest                    ? INT64_MAX
                                                              : monotonic_us() + idle_us;
    struct pollfd watched[] = {{connection->socket, events},
                               {daemon_stop_signal(connection->daemon), POLLIN}};

    for (int64_t left_us; (left_us = deadline_us - monotonic_us()) > 0;) {
        if (poll(watched, COUNT_OF(watched), (int)MIN(left_us / US_PER_MS + 1, CHECK_EVERY_MS)) > 0)
            return watched[1].revents ? BREAK(connection, "57P01", "the server is stopping")
                                      : VARVE_OK;
        TRY(login_check(connection));
    }
    return BREAK(connection, "57P05", "the client was silent for too long");
}

static varve_status await_tls(struct connection *connection, ssize_t code, bool may_rest)
{
    if (code != GNUTLS_E_AGAIN && code != GNUTLS_E_INTERRUPTED)
        return lost(connection);
    return await(connection, gnutls_record_get_direction(connection->tls) ? POLLOUT : POLLIN,
                 may_rest);
}

static varve_status await_again(struct connection *connection, ssize_t code, short events,
                                bool may_rest)
{
    if (connection->tls)
        return await_tls(connection, code, may_rest);
    return code < 0 && (errno == EAGAIN || errno == EINTR) ? await(connection, events, may_rest)
                                                           : lost(connection);
}

varve_status link_start_tls(struct connection *connection)
{
    int code;

    if (gnutls_init(&connection->tls, GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL) != 0 ||
        gnutls_priority_set_direct(connection->tls, TLS_PRIORITIES, NULL) != 0 ||
        gnutls_credentials_set(connection->tls, GNUTLS_CRD_CERTIFICATE,
                               daemon_credentials(connection->daemon)) != 0)
        return lost(connection);
    gnutls_transport_set_int(connection->tls, connection->socket);
    while ((code = gnutls_handshake(connection->tls)) < 0)
        TRY(await_tls(connection, code, false));
    return VARVE_OK;
}

static ssize_t send_some(struct connection *connection, size_t sent)
{
    const struct buf *out = &connection->out;

    return connection->tls
               ? gnutls_record_send(connection->tls, out->data + sent, out->length - sent)
               : send(connection->socket, out->data + sent, out->length - sent, MSG_NOSIGNAL);
}

varve_status link_flush(struct connection *connection)
{
    struct buf *out = &connection->out;
    varve_status rc = out->failed ? BREAK(connection, "53200", "out of memory") : VARVE_OK;

    for (size_t sent = 0; rc == VARVE_OK && sent < out->length;) {
        const ssize_t count = send_some(connection, sent);

        if (count > 0)
            sent += (size_t)count;
        else if ((rc = await_again(connection, count, POLLOUT, false)) != VARVE_OK)
            shutdown(connection->socket, SHUT_WR); /* Nothing can follow half a message. */
    }
    if (out->capacity > KEPT_BYTES)
        buf_reset(out);
    buf_clear(out);
    return rc;
}

varve_status link_offer(struct connection *connection)
{
    return connection->out.length < SEND_BYTES ? VARVE_OK : link_flush(connection);
}

static bool keeps_nothing_open(const struct connection *connection)
{
    return connection->sql && !connection->in.length && !connection->is_copying &&
           varve_sql_transaction_status(connection->sql) == VARVE_SQL_TRANSACTION_NONE &&
           !portals_are_streaming(connection);
}

/* The buffer grows with what arrives, not with what a message claims. */
static varve_status receive(struct connection *connection, size_t needed)
{
    struct buf *in = &connection->in;

    if (in->length - connection->in_start >= needed)
        return VARVE_OK;
    if (connection->in_start)
        memmove(in->data, in->data + connection->in_start, in->length - connection->in_start);
    in->length -= connection->in_start;
    connection->in_start = 0;
    if (!in->length && in->capacity > KEPT_BYTES)
        buf_reset(in);
    TRY(link_flush(connection));
    while (in->length < needed) {
        if (buf_reserve(in, READ_BYTES, NULL) != VARVE_OK)
            return BREAK(connection, "53200", "out of memory");

        const size_t room = in->capacity - in->length;
        const ssize_t count = connection->tls
                                  ? gnutls_record_recv(connection->tls, in->data + in->length, room)
                                  : recv(connection->socket, in->data + in->length, room, 0);
        if (count > 0)
            in->length += (size_t)count;
        else
            TRY(await_again(connection, count, POLLIN, keeps_nothing_open(connection)));
    }
    return VARVE_OK;
}

varve_status link_read(struct connection *connection, char *type, struct slice *body)
{
    const size_t most = connection->login_deadline_us
                            ? MOST_LOGIN_BYTES
                            : (size_t)connection->server->settings.max_body_bytes;
    const size_t head = type ? 5 : 4;

    /* A client that never pauses is never waited for. */
    if (connection->thread.is_stopping)
        return BREAK(connection, "57P01", "the server is stopping");
    TRY(receive(connection, head));

    struct reader reader = {slice_of(connection->in.data + connection->in_start, head)};
    if (type)
        *type = (char)reader_unsigned(&reader, 1);

    const uint64_t length = reader_unsigned(&reader, 4);
    if (length < 4 || length - 4 > most)
        return BREAK(connection, "08P01", "a message has %" PRIu64 " bytes, and may have %zu%s",
                     length, most, connection->login_deadline_us ? "" : "; see --max-body");
    TRY(receive(connection, head + length - 4));
    *body = slice_of(connection->in.data + connection->in_start + head, length - 4);
    connection->in_start += head + body->length;
    return VARVE_OK;
}

char link_peek(const struct connection *connection)
{
    return connection->in_start < connection->in.length
               ? (char)connection->in.data[connection->in_start]
               : '\0';
}

void link_close(struct connection *connection)
{
    if (connection->out.length && !connection->out.failed)
        send_some(connection, 0);
    if (connection->tls) {
        gnutls_bye(connection->tls, GNUTLS_SHUT_WR);
        gnutls_deinit(connection->tls);
    }
    buf_reset(&connection->out);
    buf_reset(&connection->in);
}
