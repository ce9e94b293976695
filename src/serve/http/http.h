/* What a handler of HTTP sees. A protocol is some rows in routes.c, and their functions.
 *
 * Before a handler runs, the request has passed the checks of Host, Origin, token and size, and its
 * body is whole and decompressed. The handler runs on a worker. It hands its rows to request_write,
 * sets a reply and returns. The reply leaves once all those rows are durable, and no thread waits
 * for that. If some fail instead, the client gets that failure in place of the reply. */
#ifndef SERVE_HTTP_HTTP_H
#define SERVE_HTTP_HTTP_H

#include "base/arena.h"
#include "base/buf.h"
#include "serve/tables.h"
#include "varve_serve.h"

#define MEDIA_JSON "application/json"
#define MEDIA_TEXT "text/plain; charset=utf-8"

/* Rows in memory may take this many times the largest body. */
#define MOST_EXPANSION 4

struct request;
struct vector;

struct route {
    const char *method; /* GET also serves HEAD. */
    const char *path;   /* Each "*" is any text without a slash. */
    unsigned access;    /* The token needs one of these VARVE_ACCESS bits; 0 takes any token. */

    /* A failure becomes a reply: 4xx if a retry cannot help, and 5xx if it can. */
    varve_status (*run)(struct request *request, varve_error *err);

    /* Sets the reply for any failure, with request_reply. `message` is UTF-8. It may run on the
     * event loop, before there is a body. NULL gives {"error": message}. */
    void (*spell_error)(struct request *request, unsigned status, const char *message);

    const char *token_parameter; /* A parameter of the query that may hold the token, or NULL. */
    const void *context;         /* For the two functions. */
    bool is_lengthy;             /* It gets a thread of its own, and may call request_flush. */

    /* It needs no token, and so may tell nothing of the lake. It runs on the event loop, without a
     * body. */
    bool is_public;
};

/* Ends with NULL. */
extern const struct route *const routes[];

/* What was asked. Text lasts as long as the request, and need not be UTF-8. */

const struct route *request_route(const struct request *request);
varve_lake *request_lake(const struct request *request);
struct influx *request_influx(const struct request *request);

/* NULL if it was not sent. A parameter without a value is "". */
const char *request_header(const struct request *request, const char *name);
const char *request_parameter(const struct request *request, const char *name);

/* The names of the parameters, from 0; NULL after the last. */
const char *request_parameter_name(const struct request *request, size_t index);

/* What the route's "*" stands for; with several, the path from the first to the last. */
const char *request_wildcard(const struct request *request);

/* Whether Content-Type is `type`, in any case and with any parameters. */
bool request_has_type(const struct request *request, const char *type);

/* With its Content-Encoding undone: gzip, zstd or snappy. It is followed by BUF_SLACK bytes, and
 * lasts until the handler returns, as does the arena. */
struct slice request_body(const struct request *request);
struct arena *request_arena(struct request *request);

/* The server's max-body. Bound by it whatever a body expands to. */
size_t request_body_limit(const struct request *request);

/* By the lake's clock. */
int64_t request_arrival_us(const struct request *request);

/* For rows without a time: the first of `count` microseconds, from the arrival on, that no other
 * request gets, so that such rows do not replace one another. */
int64_t request_take_times(struct request *request, uint64_t count);

/* Tables. Names are "namespace.table". One that the token may not use fails as 403. */

/* For lists of names, which leave the others out. */
bool request_may_use(const struct request *request, struct slice namespace);

varve_status request_check_may_read(struct request *request, const char *name, varve_error *err);

/* The checks of request_write, for a handler that wants them before it has a table. */
varve_status request_check_may_write(struct request *request, struct slice namespace,
                                     varve_error *err);

/* `*out` is borrowed until the handler returns, and is NULL if there is no such table. On the way
 * to a write, read it through table_glance. */
varve_status request_table(struct request *request, const char *name, varve_table **out,
                           varve_error *err);

/* Creates or adapts the table as the rows need, and has them written, all or none. On success they
 * are copied, and the reply will wait for them. A failure leaves the request's other rows alone. */
varve_status request_write(struct request *request, const struct delivery *delivery,
                           varve_error *err);

/* The same for rows that are a batch, whose buffers are moved, in place of `delivery->rows`. */
varve_status request_write_batch(struct request *request, const struct delivery *delivery,
                                 struct vector *batch, varve_error *err);

/* Counts in /metrics the lines or samples that a request brought and that were not stored. */
void request_count_refused(struct request *request, uint64_t rows);

/* Likewise what came beside them, such as exemplars. */
void request_count_omitted(struct request *request, uint64_t count);

/* A session for the token, to be given back; see serve/sessions.h. */
struct session;
varve_status request_session(struct request *request, bool only_reads, struct session **out,
                             varve_error *err);

/* The reply, which is 204 unless it is set. */

/* Returns the body, emptied, to be filled with buf_put. `type` is static, and NULL for no body. */
struct buf *request_reply(struct request *request, unsigned status, const char *type);

/* Sends the reply so far, waits until the socket has taken it, and empties it. From then on the
 * status and the headers are fixed, and what was asked is gone. If the handler fails later, the
 * rest of the reply is sent and the connection is cut. VARVE_CANCELLED: the client has gone. */
varve_status request_flush(struct request *request, varve_error *err);

/* Both texts are copied. The header goes with a failure too. */
void request_add_header(struct request *request, const char *name, const char *value);

/* Logs why the reply that has been set refuses something. Failures are logged without this. */
void request_log(struct request *request, const char *format, ...) PRINTF_LIKE(2, 3);

/* As error_set, for a failure that has an HTTP status of its own. */
varve_status request_fail(struct request *request, unsigned status, varve_error *err,
                          const char *format, ...) PRINTF_LIKE(4, 5);

/* The HTTP status that `failure` would get if the handler returned it now. A handler that goes on
 * after a failure of request_write must do so only for 400. */
unsigned request_status_of(const struct request *request, varve_status failure);

#endif
