/* PostgreSQL's protocol. Each connection has a thread and a confined session of its own, and waits
 * for its own socket, so a slow client holds back nobody else.
 *
 * - Until its token has passed, a connection has ten seconds and a few kilobytes, and there are few
 *   such: a new one ends the oldest.
 * - The lake is reached only through the session, COPY included.
 * - A session has one open result. A portal that another statement interrupts keeps its remaining
 *   rows in memory, up to a limit.
 *
 * A function that takes a connection and fails leaves the cause in it. */
#ifndef SERVE_POSTGRES_POSTGRES_H
#define SERVE_POSTGRES_POSTGRES_H

#include <gnutls/gnutls.h>

#include "base/limits.h"
#include "serve/postgres/encode.h"
#include "serve/serve.h"
#include "serve/sessions.h"
#include "varve_sql_postgres.h"

/* Of SQL in one message, and of a statement with its values. A session takes no more. */
#define MOST_TEXT_BYTES (4 * MIB)

/* An object of varve_sql_outline, or NULL for an empty statement. */
typedef json_t outline;

struct prepared {
    struct prepared *next;
    struct arena arena;
    const char *name;
    const char *text;
    outline *outline;
    size_t parameter_count;
    uint32_t *types; /* OID_UNKNOWN where neither the client nor a description has told. */
    bool is_described;
    bool has_promised; /* The client has been told of the columns. */
    struct ArrowSchema columns;
    struct encoder encoder;
};

struct portal {
    struct portal *next;
    struct arena arena;
    const char *name;
    const char *text; /* With the values of its parameters. */
    outline *outline;
    struct formats formats;
    const uint32_t *promised; /* The types that the client was told to expect, or NULL. */
    size_t promised_count;
    bool outlasts_transaction;

    bool has_run;
    struct ArrowArrayStream stream; /* Released once it has ended. */
    struct ArrowSchema schema;
    struct encoder encoder;
    struct ArrowArray *batches; /* Pulled, and from `first_batch` on not yet sent. */
    size_t batch_count;
    size_t batch_capacity;
    size_t first_batch;
    int64_t next_row; /* Of that batch. */
    size_t held_bytes;
    varve_error failure; /* What comes after those batches. */
};

struct connection {
    varve_server *server;
    struct postgres *daemon;
    struct connection *next;
    struct chore thread;

    /* Other threads use these, under the daemon's lock. */
    int socket; /* -1 once the thread is done with it. */
    bool is_stranger;
    uint64_t cancel_key;
    varve_sql *sql;
    atomic_bool is_cancelled;

    gnutls_session_t tls;
    struct buf in;
    size_t in_start;
    struct buf out;
    int64_t login_deadline_us; /* 0 afterwards. */
    bool is_copying;
    bool is_broken; /* Nothing more can be read. */

    struct arena arena;
    struct grant grant;
    char token_hash[TOKEN_HASH_SIZE];
    const char *user;
    const char *database;
    json_t *first_settings;
    json_t *reported;
    struct session *session;

    struct prepared *statements;
    struct portal *portals;
    char *implicit_table;    /* Set while the transaction is one that the client did not begin. */
    bool implicit_drops;     /* That transaction began with a DROP of it. */
    bool has_committed_part; /* Of the statements since the client was last told to go on. */
    _Atomic int64_t statement_deadline_us; /* Or 0. */

    varve_error error;
    const char *state; /* Its SQLSTATE, or NULL if that follows from the error. */
};

/* Sets the connection's error, and yields its status. */
#define FAIL(connection, sqlstate, ...) \
    ((connection)->state = (sqlstate), error_set(&(connection)->error, VARVE_INVALID, __VA_ARGS__))

/* For a call that was given the connection's error. */
static inline varve_status with_state(struct connection *connection, const char *state,
                                      varve_status rc)
{
    if (rc == VARVE_INVALID)
        connection->state = state;
    return rc;
}

static inline const char *outline_text(const outline *statement, const char *key)
{
    return json_string_value(json_object_get(statement, key));
}

static inline size_t outline_number(const outline *statement, const char *key)
{
    return (size_t)json_integer_value(json_object_get(statement, key));
}

static inline bool outline_has(const outline *statement, const char *key, const char *value)
{
    return outline_text(statement, key) && strcmp(outline_text(statement, key), value) == 0;
}

/* About what its parameters take in memory, which is far more than their text. */
static inline size_t outline_bytes(const outline *statement)
{
    return 512 * json_array_size(json_object_get(statement, "parameters"));
}

/* daemon.c */

/* NULL without TLS. */
gnutls_certificate_credentials_t daemon_credentials(const struct postgres *daemon);

/* Readable once the server stops. */
int daemon_stop_signal(const struct postgres *daemon);

/* Makes a stranger a client that can be cancelled. NULL ends that, before its session does. */
void daemon_set_session(struct connection *connection, varve_sql *sql);
void daemon_cancel(struct postgres *daemon, uint64_t key);

/* link.c. Any failure breaks the connection. */

varve_status link_start_tls(struct connection *connection);

/* The body lasts until the next call. With a NULL `type` the message has none, as the first do. */
varve_status link_read(struct connection *connection, char *type, struct slice *body);

/* The type of the next message if it has begun to arrive, or else 0. */
char link_peek(const struct connection *connection);

varve_status link_flush(struct connection *connection);

/* Flushes if much has gathered. */
varve_status link_offer(struct connection *connection);

/* Sends what can be sent at once, and frees all but the socket. */
void link_close(struct connection *connection);

/* login.c */

/* Leaves the connection without a session if it came only to cancel. */
varve_status login_run(struct connection *connection);

/* Fails, and breaks the connection, if its token has been dropped. */
varve_status login_check(struct connection *connection);

/* Puts a fresh session, as the client first asked for it, in the place of any other. */
varve_status login_open_session(struct connection *connection);
void login_close_session(struct connection *connection);

/* Tells the client of each setting that has changed. */
varve_status login_report_settings(struct connection *connection);

/* conversation.c. Returns when the client leaves, or with the error that ends the connection. */
varve_status conversation_run(struct connection *connection);

/* prepared.c */

/* `*out` is an array. */
varve_status outline_read(struct connection *connection, const char *text, json_t **out);

struct prepared *prepared_find(struct connection *connection, const char *name);
varve_status prepared_add(struct connection *connection, struct parse_message *message);
varve_status prepared_describe(struct connection *connection, struct prepared *prepared);
varve_status prepared_bind(struct connection *connection, struct bind_message *message);

/* NULL drops all. */
void prepared_drop(struct connection *connection, const char *name);

/* portal.c */

struct portal *portal_find(struct connection *connection, const char *name);

/* Borrows nothing. An unnamed one takes the place of the last. */
varve_status portal_add(struct connection *connection, const char *name, struct slice text,
                        outline *statement, struct portal **out);
void portal_drop(struct connection *connection, struct portal *portal);

/* Drops all but `kept`, and with `keeps_held` but those that outlast a transaction. */
void portals_drop(struct connection *connection, const struct portal *kept, bool keeps_held);

/* To be called before anything that ends the session's open result. */
void portals_set_aside(struct connection *connection);
bool portals_are_streaming(const struct connection *connection);

/* Runs a statement for nothing but its effect. */
varve_status connection_run(struct connection *connection, const char *text);

/* Runs `text`, and makes its result the portal's. */
varve_status portal_start(struct connection *connection, struct portal *portal, const char *text);

/* Sends at most `most` rows, or with 0 all, as the encoder says. */
varve_status portal_send(struct connection *connection, struct portal *portal, uint64_t most,
                         uint64_t *sent);
varve_status portal_skip(struct connection *connection, struct portal *portal, uint64_t most,
                         uint64_t *skipped);

/* Whether the statement has been cancelled, or has run out of time. */
bool connection_must_stop(void *connection);
varve_status connection_check_progress(struct connection *connection);

/* execute.c */

varve_status execute_describe(struct connection *connection, struct portal *portal);

/* With `is_last`, no more statements share its implicit transaction. */
varve_status execute_portal(struct connection *connection, struct portal *portal, uint64_t most,
                            bool is_simple, bool is_last);

/* These do nothing if there is a transaction already, or no implicit one. */
varve_status implicit_begin(struct connection *connection, const char *table);
varve_status implicit_end(struct connection *connection, bool commits);

/* The count of rows that the last statement changed. Sends warnings of what else it did. */
varve_status execute_read_outcome(struct connection *connection, uint64_t *rows);

/* copy.c */
varve_status copy_in(struct connection *connection, const outline *statement, uint64_t *rows);
varve_status copy_out(struct connection *connection, struct portal *portal, uint64_t *rows);

/* sqlstate.c. Sends the connection's error, and forgets it. */
void connection_report(struct connection *connection, const char *severity);

#endif
