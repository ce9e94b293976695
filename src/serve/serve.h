/* serve is libvarve_serve. It reaches tables only through include/.
 *
 * One event loop holds the sockets and does nothing that waits; workers parse and hand rows to the
 * tables' writers; threads of their own keep the tokens fresh, tend the tables and run the
 * bindings.
 *
 * - Nothing of a request is kept before its token has passed.
 * - A success is sent only for rows that are durable.
 * - The server holds nothing that the warehouse lacks, except its journal. */
#ifndef SERVE_SERVE_H
#define SERVE_SERVE_H

#include "base/pool.h"
#include "serve/chore.h"
#include "serve/keyring.h"
#include "serve/tables.h"

/* Each is the setting of that name. */
struct serve_settings {
    const char *http; /* NULL: off. */
    const char *postgres;
    const char *tls_cert;
    const char *tls_key;
    const char *hosts;
    const char *journal;
    bool insecure;
    bool read_only;
    bool no_auth;
    int64_t commit_every_us;
    int64_t idle_timeout_us;
    int64_t max_body_bytes;
    int64_t max_connections;
    int64_t max_sessions;
    int64_t query_timeout_us;
    int64_t query_memory_bytes;
    int64_t max_tables;
    int64_t max_columns;
};

/* Below each bound of LATENCY_BOUNDS_US, and past the last. */
#define LATENCY_BOUNDS_US                                    \
    {                                                        \
        1000, 5000, 25000, 100000, 500000, 2500000, 10000000 \
    }
#define LATENCY_BUCKETS 8
#define HTTP_STATUS_END 600

/* What /metrics shows. */
struct serve_counts {
    _Atomic uint64_t replies[HTTP_STATUS_END];
    _Atomic uint64_t latencies[LATENCY_BUCKETS];
    _Atomic uint64_t latency_sum_us;
    _Atomic uint64_t connections;
    _Atomic uint64_t sessions;
    _Atomic uint64_t held_bytes; /* Of the bodies of requests that have no reply yet. */
    _Atomic uint64_t rows_refused;
    _Atomic uint64_t notes_omitted;
    _Atomic uint64_t rows_committed;
    _Atomic uint64_t commits;
    _Atomic uint64_t commit_failures;
    _Atomic uint64_t upkeep_failures;
    _Atomic uint64_t binding_failures;
};

struct varve_server {
    varve_lake *lake;
    struct arena arena;
    struct serve_settings settings;
    struct log log;
    struct serve_counts counts;
    char *first_token;
    _Atomic int64_t next_time_us; /* The first that no row without a time has been given. */

    struct pool *workers;
    struct keyring *keyring; /* NULL under no-auth. */
    struct tables *tables;
    struct influx *influx;
    struct sessions *sessions;
    struct tender *tender; /* NULL under read-only. */
    struct http *http;     /* NULL if off, like the next. */
    struct postgres *postgres;

    varve_property *source_settings;
    size_t source_setting_count;
    struct chore bindings;
};

/* settings.c. The text is copied into the arena. */
varve_status serve_settings_read(const varve_property *given, size_t count, struct arena *arena,
                                 struct serve_settings *out, varve_error *err);

/* listen.c */

#define ADDRESS_SIZE 80
#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

struct listener {
    int socket;
    char address[ADDRESS_SIZE]; /* In numbers, with the port that was picked. */
};

/* Binds to "HOST:PORT", if the settings are safe for an address of that kind. */
varve_status listener_open(const char *address, const struct serve_settings *settings,
                           struct listener *out, varve_error *err);

/* Takes "NAME", "NAME:PORT" or "[IPV6]:PORT" apart. `*port` is empty if there is none. */
struct slice address_host(const char *address, const char **port);

/* tend.c: upkeep for tables that no append follows. */

varve_status tender_new(struct varve_server *server, struct tender **out, varve_error *err);
varve_status tender_start(struct tender *tender, varve_error *err);
void tender_stop(struct tender *tender);
void tender_free(struct tender *tender); /* The last two accept NULL. */

/* From any thread, until it is freed. */
void tender_note_commit(struct tender *tender, const char *table);

/* postgres/daemon.c. As for HTTP, but closing ends each connection once its statement has. */

varve_status postgres_open(struct varve_server *server, struct postgres **out, varve_error *err);
varve_status postgres_start(struct postgres *daemon, varve_error *err);
const char *postgres_address(const struct postgres *daemon);
void postgres_close(struct postgres *daemon);

/* http/daemon.c */

/* Binds, but takes no request before http_start. */
varve_status http_open(struct varve_server *server, struct http **out, varve_error *err);
varve_status http_start(struct http *http, varve_error *err);
const char *http_address(const struct http *http);

/* Takes no more requests, and returns once no handler runs. */
void http_drain(struct http *http);

/* Sends the last replies. The tables must have been closed. These two accept NULL. */
void http_close(struct http *http);

#endif
