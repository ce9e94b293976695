/* A request from the inside, for the files that run HTTP: daemon.c has the sockets and the loop,
 * gate.c decides who gets in, and request.c runs the handler and makes the reply.
 *
 * A request belongs to the loop, except while it is WORKING: its connection is then suspended, and
 * it belongs to its handler and the writers' callbacks, the last of which hands it back. A reply
 * that streams goes to and fro: the handler waits while the loop sends what it has flushed. */
#ifndef SERVE_HTTP_EXCHANGE_H
#define SERVE_HTTP_EXCHANGE_H

#include <gnutls/x509.h>
#include <microhttpd.h>
#include <semaphore.h>

#include "serve/http/http.h"
#include "serve/serve.h"

enum request_state {
    REQUEST_AT_GATE,
    REQUEST_RECEIVING,
    REQUEST_WORKING,
    REQUEST_DECIDED, /* It has its reply. Any body that still comes is dropped. */
};

struct request {
    varve_server *server;
    struct MHD_Connection *connection;
    enum request_state state;
    struct request *next; /* In one of the loop's lists. */
    struct arena arena;
    int64_t begun_us; /* By the monotonic clock. */
    int64_t arrival_us;

    const struct route *route; /* NULL if there is none. */
    const char *wildcard;
    struct grant grant; /* Without a name until a token has passed. */
    uint64_t ticket;

    struct buf body;
    uint64_t received_bytes;
    uint64_t held_bytes; /* Its part of the server's count. */

    struct pool_job job;
    struct held_table *tables;
    atomic_size_t holds; /* The handler's, and one for each delivery that is not yet durable. */
    atomic_bool has_duplicate;
    atomic_bool has_lost_rows;
    varve_error loss; /* Written by whoever set `has_lost_rows`. */

    unsigned status_of_failure; /* From request_fail; else 0. */
    unsigned status;
    const char *type;
    struct buf reply;
    struct buf headers; /* Names and values, each ended by a zero. */
    bool is_last;       /* Of its connection. */

    /* For a lengthy route. `connection` is NULL once the client has gone. */
    struct chore thread;
    sem_t may_go_on;
    bool is_streaming;
    bool is_paused;    /* The handler waits in request_flush. */
    bool is_cut_short; /* It failed after that. */
    size_t sent_bytes; /* Of `reply`. */
};

/* gate.c */

/* Finds the route and checks the request's head. False if it must be asked again shortly. A request
 * that may not pass is then decided. `certificate` may be NULL. */
bool gate_check(struct request *request, const char *method, const char *path,
                gnutls_x509_crt_t certificate);

/* request.c */

/* Decides the request, as its route spells errors. */
void request_refuse(struct request *request, unsigned status, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Raises what the request counts for among all bodies to `bytes`. It fails as 413 or 503. */
varve_status request_claim(struct request *request, uint64_t bytes, varve_error *err);

/* Frees the body, and its claim. */
void request_drop_body(struct request *request);

/* On a worker. Then, once the last hold has gone, comes http_hand_back. */
void request_handle(struct request *request);
void request_release(struct request *request);

/* Queues the reply. */
enum MHD_Result request_send(struct request *request);

/* daemon.c */

void http_hand_back(struct http *http, struct request *request);

/* Gives libmicrohttpd the next piece of the reply of a request, its context. */
ssize_t http_read_reply(void *context, uint64_t position, char *room, size_t size);

/* routes.c. A wrong method finds the route of its path all the same. */
const struct route *route_find(const char *method, const char *path, struct slice *wildcard);
bool route_takes(const struct route *route, const char *method);

#endif
