/* The event loop, on libmicrohttpd, which shows a request's head before it reads the body.
 *
 * A connection is a stranger until a token has passed on it. Strangers have a deadline that no
 * trickle of bytes puts off, and give way when connections run short. */
#include <errno.h>
#include <gnutls/gnutls.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/runtime.h"
#include "base/time_text.h"
#include "serve/http/exchange.h"

#define STRANGER_US (10 * US_PER_SECOND)
#define CROWDED_STRANGER_US US_PER_SECOND
#define SPARE_CONNECTIONS 64 /* Past the limit, to be told so. */
#define TURN_MS 100
#define GATE_TURN_MS 5

/* When the server stops: for bodies to come in, and for replies to go out. */
#define LAST_BODIES_US (3 * US_PER_SECOND)
#define LAST_REPLIES_US (2 * US_PER_SECOND)

/* A client that is cut off while it sends does not see why, so this much of a refused body is read
 * and dropped. */
#define MOST_DROPPED_BYTES (512 * MIB)

/* A body takes a turn of the loop for each half of this, and every connection holds all of it. */
#define CONNECTION_BYTES (64 * KIB)

struct stranger {
    int socket;
    int64_t since_us;
    struct stranger *earlier; /* In a ring; both point here once it has left. */
    struct stranger *later;
};

struct http {
    varve_server *server;
    struct listener listener;
    struct MHD_Daemon *daemon;
    gnutls_datum_t certificate_text;
    gnutls_datum_t key_text;
    gnutls_x509_crt_t certificate;
    uint64_t most_connections;
    struct chore loop;
    int wake; /* An eventfd. */

    /* The loop's own. */
    struct stranger strangers;
    struct request *at_gate;
    struct request *paused; /* Their handlers wait for their clients. */
    int64_t gate_due_us;    /* When those are asked about again. */
    size_t open_requests;
    size_t receiving;
    size_t working;
    bool is_draining;
    bool is_closed;

    atomic_size_t handlers;
    pthread_mutex_t lock; /* Guards `handed_back`. */
    struct request *handed_back;
};

/* Connections. */

static void leave_ring(struct stranger *stranger)
{
    stranger->earlier->later = stranger->later;
    stranger->later->earlier = stranger->earlier;
    stranger->earlier = stranger->later = stranger;
}

static void note_connection(void *context, struct MHD_Connection *connection, void **own,
                            enum MHD_ConnectionNotificationCode code)
{
    struct http *http = context;
    struct stranger *stranger = *own;

    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        http->server->counts.connections--;
        if (stranger)
            leave_ring(stranger);
        mem_free(stranger);
        return;
    }

    const int socket =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    http->server->counts.connections++;
    *own = stranger = mem_alloc(1, sizeof *stranger);
    if (!stranger) {
        shutdown(socket, SHUT_RDWR);
        return;
    }
    *stranger =
        (struct stranger){socket, monotonic_us(), http->strangers.earlier, &http->strangers};
    stranger->earlier->later = stranger->later->earlier = stranger;
}

static void expel_strangers(struct http *http)
{
    const bool is_crowded = http->server->counts.connections >= http->most_connections;
    const int64_t patience_us =
        MIN(is_crowded ? CROWDED_STRANGER_US : STRANGER_US, http->server->settings.idle_timeout_us);
    const int64_t now_us = monotonic_us();

    for (struct stranger *oldest; (oldest = http->strangers.later) != &http->strangers &&
                                  now_us - oldest->since_us > patience_us;) {
        shutdown(oldest->socket, SHUT_RDWR);
        leave_ring(oldest);
    }
}

/* Requests. */

static void wake(const struct http *http)
{
    (void)eventfd_write(http->wake, 1);
}

void http_hand_back(struct http *http, struct request *request)
{
    pthread_mutex_lock(&http->lock);
    if (!http->handed_back)
        wake(http);
    request->next = http->handed_back;
    http->handed_back = request;
    pthread_mutex_unlock(&http->lock);
}

static void work(void *context)
{
    struct request *request = context;
    struct http *http = request->server->http;

    request_handle(request);
    http->handlers--;
    request_release(request);
}

static void *work_at_length(void *request)
{
    work(request);
    return NULL;
}

static void start_thread(struct http *http, struct request *request)
{
    varve_error err;

    sem_init(&request->may_go_on, 0, 0);
    if (chore_start(&request->thread, work_at_length, request, &err) == VARVE_OK)
        return;
    request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", err.message);
    http->handlers--;
    request_release(request);
}

static void start_work(struct http *http, struct request *request)
{
    request->state = REQUEST_WORKING;
    request->arrival_us = varve_lake_now_us(http->server->lake);
    request->status = MHD_HTTP_NO_CONTENT;
    request->holds = 1;
    request->job = (struct pool_job){work, request};
    http->working++;
    http->handlers++;
    MHD_suspend_connection(request->connection);
    if (request->route->is_lengthy)
        start_thread(http, request);
    else
        pool_submit(http->server->workers, &request->job);
}

static void free_request(struct http *http, struct request *request)
{
    http->open_requests--;
    request_drop_body(request);
    buf_reset(&request->reply);
    buf_reset(&request->headers);
    arena_reset(&request->arena);
    mem_free(request);
}

/* Lets a handler return from request_flush. */
static void unpause(struct http *http, struct request *request)
{
    struct request **link = &http->paused;

    while (*link != request)
        link = &(*link)->next;
    *link = request->next;
    request->is_paused = false;
    request->state = REQUEST_WORKING;
    http->working++;
    sem_post(&request->may_go_on);
}

ssize_t http_read_reply(void *context, uint64_t position, char *room, size_t size)
{
    struct request *request = context;

    (void)position;
    if (request->state == REQUEST_WORKING)
        return 0;
    size = MIN(size, request->reply.length - request->sent_bytes);
    if (size) {
        memcpy(room, request->reply.data + request->sent_bytes, size);
        request->sent_bytes += size;
        return (ssize_t)size;
    }
    if (!request->is_paused)
        return request->is_cut_short ? MHD_CONTENT_READER_END_WITH_ERROR
                                     : MHD_CONTENT_READER_END_OF_STREAM;
    MHD_suspend_connection(request->connection);
    unpause(request->server->http, request);
    return 0;
}

static void join_handler(struct http *http, struct request *request)
{
    if (request->route->is_lengthy) {
        chore_stop(&request->thread);
        sem_destroy(&request->may_go_on);
    } else {
        pool_wait(http->server->workers, &request->job);
    }
}

static void take_back(struct http *http)
{
    pthread_mutex_lock(&http->lock);

    struct request *request = http->handed_back;
    http->handed_back = NULL;
    pthread_mutex_unlock(&http->lock);
    for (struct request *next; request; request = next) {
        next = request->next;
        if (request->is_paused) {
            request->next = http->paused;
            http->paused = request;
        } else {
            join_handler(http, request);
        }
        request->state = REQUEST_DECIDED;
        http->working--;
        if (request->connection)
            MHD_resume_connection(request->connection);
        else
            free_request(http, request);
    }
}

/* With a `claim` for the whole body, of which `data` is the next piece. */
static void keep_body(struct request *request, uint64_t claim, struct slice data)
{
    varve_error err;

    varve_status rc = request_claim(request, claim, &err);
    if (rc == VARVE_OK && claim)
        rc = buf_reserve(&request->body, (size_t)claim - request->body.length, &err);
    if (rc == VARVE_OK && data.length)
        rc = buf_append(&request->body, data.data, data.length, &err);
    if (rc != VARVE_OK)
        request_refuse(request, request_status_of(request, rc), "%s", err.message);
}

static uint64_t declared_length(const struct request *request)
{
    const char *text = request_header(request, "Content-Length");
    int64_t length;

    return text && int64_parse(slice_of_text(text), &length) && length > 0 ? (uint64_t)length : 0;
}

static void admit(struct http *http, struct request *request)
{
    struct stranger *stranger =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
            ->socket_context;

    if (http->server->counts.connections > http->most_connections && stranger &&
        stranger->later != stranger) {
        request->is_last = true;
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the server has too many connections; try again");
        return;
    }
    if (stranger)
        leave_ring(stranger);
    keep_body(request, declared_length(request), (struct slice){0});
    if (request->state == REQUEST_AT_GATE) {
        request->state = REQUEST_RECEIVING;
        http->receiving++;
    }
}

static enum MHD_Result take_head(struct http *http, struct request *request, const char *method,
                                 const char *path)
{
    if (!gate_check(request, method, path, http->certificate) && !http->is_closed) {
        request->next = http->at_gate;
        http->at_gate = request;
        MHD_suspend_connection(request->connection);
        return MHD_YES;
    }
    if (request->state == REQUEST_AT_GATE && http->is_closed)
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the server is stopping");
    if (request->state == REQUEST_AT_GATE)
        admit(http, request);
    if (request->state == REQUEST_DECIDED &&
        (request_header(request, "Expect") || declared_length(request) > MOST_DROPPED_BYTES))
        return request_send(request);
    return MHD_YES;
}

static enum MHD_Result take_body(struct http *http, struct request *request, struct slice data)
{
    request->received_bytes += data.length;
    if (request->state == REQUEST_RECEIVING) {
        keep_body(request, request->received_bytes, data);
        http->receiving -= request->state != REQUEST_RECEIVING;
    }
    return request->received_bytes > MOST_DROPPED_BYTES ? MHD_NO : MHD_YES;
}

static enum MHD_Result take_end(struct http *http, struct request *request)
{
    if (request->state == REQUEST_RECEIVING) {
        http->receiving--;
        if (!http->is_closed) {
            start_work(http, request);
            return MHD_YES;
        }
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the server is stopping");
    }
    request->is_last |= http->is_draining;
    return request_send(request);
}

/* Called for the head, for each piece of the body, at its end, and again after each suspension. */
static enum MHD_Result advance(void *context, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *data,
                               size_t *size, void **own)
{
    struct http *http = context;
    struct request *request = *own;
    const struct slice piece = slice_of(data, *size);

    (void)version;
    if (!request) {
        *own = request = mem_zalloc(1, sizeof *request);
        if (!request)
            return MHD_NO;
        request->server = http->server;
        request->connection = connection;
        request->begun_us = monotonic_us();
        http->open_requests++;
    }
    if (request->state == REQUEST_AT_GATE)
        return take_head(http, request, method, path);
    *size = 0;
    return piece.length ? take_body(http, request, piece) : take_end(http, request);
}

static void end_request(void *context, struct MHD_Connection *connection, void **own,
                        enum MHD_RequestTerminationCode code)
{
    struct http *http = context;
    struct request *request = *own;

    (void)connection, (void)code;
    if (!request)
        return;
    http->receiving -= request->state == REQUEST_RECEIVING;
    request->connection = NULL;
    *own = NULL;
    if (request->is_paused)
        unpause(http, request);
    else
        free_request(http, request);
}

/* The loop. */

static void turn(struct http *http)
{
    struct pollfd watched[] = {
        {http->wake, POLLIN},
        {MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN},
    };
    const unsigned longest_ms = http->at_gate || http->is_draining ? GATE_TURN_MS : TURN_MS;
    MHD_UNSIGNED_LONG_LONG wait_ms = longest_ms;
    eventfd_t wakes;

    (void)MHD_get_timeout(http->daemon, &wait_ms);
    if (poll(watched, COUNT_OF(watched), (int)MIN(wait_ms, longest_ms)) > 0 && watched[0].revents)
        (void)eventfd_read(http->wake, &wakes);
    take_back(http);
    if (monotonic_us() >= http->gate_due_us) {
        for (; http->at_gate; http->at_gate = http->at_gate->next)
            MHD_resume_connection(http->at_gate->connection);
        http->gate_due_us = monotonic_us() + GATE_TURN_MS * US_PER_MS;
    }
    (void)MHD_run(http->daemon);
    expel_strangers(http);
}

static void *run_loop(void *context)
{
    struct http *http = context;

    while (!http->loop.is_stopping)
        turn(http);
    return NULL;
}

static varve_status read_pem(const char *path, gnutls_datum_t *out, varve_error *err)
{
    errno = 0;
    return gnutls_load_file(path, out) == 0
               ? VARVE_OK
               : error_from_errno(err, errno ? errno : EIO, "read %s", path);
}

/* Tries the pair out, since libmicrohttpd would not say what is wrong with it. */
static varve_status load_certificate(struct http *http, varve_error *err)
{
    const struct serve_settings *settings = &http->server->settings;
    gnutls_certificate_credentials_t trial;

    TRY(read_pem(settings->tls_cert, &http->certificate_text, err));
    TRY(read_pem(settings->tls_key, &http->key_text, err));
    if (gnutls_x509_crt_init(&http->certificate) != 0 ||
        gnutls_certificate_allocate_credentials(&trial) != 0)
        return error_no_memory(err);

    int code = gnutls_certificate_set_x509_key_mem(trial, &http->certificate_text, &http->key_text,
                                                   GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(trial);
    if (code >= 0)
        code =
            gnutls_x509_crt_import(http->certificate, &http->certificate_text, GNUTLS_X509_FMT_PEM);
    if (code >= 0)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "%s and %s are not a certificate and its key in PEM: %s",
                     settings->tls_cert, settings->tls_key, gnutls_strerror(code));
}

/* Commits need files too. */
static uint64_t connections_allowed(const varve_server *server)
{
    const uint64_t wanted = (uint64_t)server->settings.max_connections;
    struct rlimit files;

    return getrlimit(RLIMIT_NOFILE, &files) == 0 ? MIN(wanted, files.rlim_cur / 2) : wanted;
}

/* A zero byte would cut a name short, and so make it another's. Left as it is, it names nothing. */
static size_t unescape(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context, (void)connection;
    return strstr(text, "%00") ? strlen(text) : MHD_http_unescape(text);
}

static varve_status start_daemon(struct http *http, varve_error *err)
{
    const int64_t idle_s = (http->server->settings.idle_timeout_us - 1) / US_PER_SECOND + 1;
    const bool has_tls = http->certificate != NULL;
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, http->listener.socket},
        {MHD_OPTION_CONNECTION_LIMIT, (intptr_t)http->most_connections + SPARE_CONNECTIONS},
        {MHD_OPTION_CONNECTION_TIMEOUT, idle_s},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)note_connection, http},
        {MHD_OPTION_UNESCAPE_CALLBACK, (intptr_t)unescape},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)end_request, http},
        {has_tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, http->certificate_text.data},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, http->key_text.data},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END},
    };

    http->daemon =
        MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (has_tls ? MHD_USE_TLS : 0), 0,
                         NULL, NULL, advance, http, MHD_OPTION_ARRAY, options, MHD_OPTION_END);

    /* It is the daemon's now, or was closed by its failure. */
    http->listener.socket = -1;
    return http->daemon ? VARVE_OK
                        : error_set(err, VARVE_IO, "libmicrohttpd could not start on %s",
                                    http->listener.address);
}

varve_status http_open(varve_server *server, struct http **out, varve_error *err)
{
    struct http *http;
    varve_status rc = VARVE_OK;

    *out = NULL;
    TRY(MEM_NEW(http, 1, err));
    http->server = server;
    http->listener.socket = -1;
    http->strangers.earlier = http->strangers.later = &http->strangers;
    http->most_connections = connections_allowed(server);
    pthread_mutex_init(&http->lock, NULL);
    http->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (http->wake < 0)
        TRY_DONE(error_from_errno(err, errno, "make an eventfd"));
    if (server->settings.tls_cert)
        TRY_DONE(load_certificate(http, err));
    TRY_DONE(listener_open(server->settings.http, &server->settings, &http->listener, err));
    if (http->most_connections < (uint64_t)server->settings.max_connections)
        log_line(&server->log, "the limit on open files allows only %u connections",
                 (unsigned)http->most_connections);
    *out = http;
    http = NULL;
done:
    http_close(http);
    return rc;
}

varve_status http_start(struct http *http, varve_error *err)
{
    TRY(start_daemon(http, err));
    return chore_start(&http->loop, run_loop, http, err);
}

const char *http_address(const struct http *http)
{
    return http->listener.address;
}

/* From here on the caller's thread is the loop. */
void http_drain(struct http *http)
{
    if (!http || !http->daemon)
        return;
    http->loop.is_stopping = true;
    wake(http);
    chore_stop(&http->loop);
    http->is_draining = true;

    const int listening = MHD_quiesce_daemon(http->daemon);
    if (listening >= 0)
        close(listening);

    const int64_t until_us = monotonic_us() + LAST_BODIES_US;
    while (http->receiving && monotonic_us() < until_us)
        turn(http);
    http->is_closed = true;
    while (http->handlers) {
        /* No client that has stopped reading keeps the server from stopping. */
        for (const struct request *request = http->paused; request; request = request->next)
            shutdown(MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
                         ->connect_fd,
                     SHUT_RDWR);
        turn(http);
    }
}

void http_close(struct http *http)
{
    const int64_t until_us = monotonic_us() + LAST_REPLIES_US;

    if (!http)
        return;
    while (http->working || http->at_gate || (http->open_requests && monotonic_us() < until_us))
        turn(http);
    if (http->daemon)
        MHD_stop_daemon(http->daemon);
    if (http->listener.socket >= 0)
        close(http->listener.socket);
    if (http->wake >= 0)
        close(http->wake);
    if (http->certificate)
        gnutls_x509_crt_deinit(http->certificate);
    gnutls_free(http->certificate_text.data);
    gnutls_free(http->key_text.data);
    pthread_mutex_destroy(&http->lock);
    mem_free(http);
}
