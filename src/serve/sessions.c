/* A session takes a while to start, so one that has kept nothing waits for its token's next use. */
#include "serve/sessions.h"

#include <inttypes.h>
#include <poll.h>

#include "base/mem.h"
#include "serve/serve.h"

#define MOST_SPARE 8

struct session {
    varve_server *server;
    varve_sql *sql;
    char *key;                 /* All of the grant, as text. */
    const struct grant *grant; /* The taker's. */
    int socket;
    bool (*must_stop)(void *context); /* May be NULL. */
    void *context;
    struct session *next_taken;
};

struct sessions {
    atomic_bool is_stopping;
    pthread_mutex_t lock;              /* Guards the rest, and changes to the count of sessions. */
    struct session *spare[MOST_SPARE]; /* The oldest first. */
    size_t spare_count;
    struct session *taken;
};

static void close_session(struct session *session)
{
    if (!session)
        return;
    varve_sql_close(session->sql);
    mem_free(session->key);
    mem_free(session);
}

varve_status sessions_new(struct sessions **out, varve_error *err)
{
    TRY(MEM_NEW(*out, 1, err));
    pthread_mutex_init(&(*out)->lock, NULL);
    return VARVE_OK;
}

void sessions_stop(struct sessions *sessions)
{
    if (sessions)
        sessions->is_stopping = true;
}

void sessions_free(struct sessions *sessions)
{
    if (!sessions)
        return;
    while (sessions->spare_count)
        close_session(sessions->spare[--sessions->spare_count]);
    pthread_mutex_destroy(&sessions->lock);
    mem_free(sessions);
}

bool session_is_abandoned(const struct session *session)
{
    struct pollfd client = {session->socket, POLLRDHUP};

    return session->server->sessions->is_stopping || poll(&client, 1, 0) > 0;
}

void session_stop_when(struct session *session, bool (*must_stop)(void *context), void *context)
{
    session->must_stop = must_stop;
    session->context = context;
}

static bool is_abandoned(void *context)
{
    const struct session *session = context;

    return session_is_abandoned(session) ||
           (session->must_stop && session->must_stop(session->context));
}

static varve_status settle_journal(void *context, varve_error *err)
{
    const struct session *session = context;

    return tables_settle(session->server->tables, session->grant, err);
}

static varve_status open_sql(struct session *session, const struct grant *grant, varve_error *err)
{
    const struct serve_settings *settings = &session->server->settings;
    const varve_sql_confinement confinement = {
        .struct_size = sizeof confinement,
        .may_read = grant->access & VARVE_ACCESS_READ,
        .may_write = (grant->access & VARVE_ACCESS_WRITE) && !settings->read_only,
        .namespaces = grant->namespaces,
        .time_limit_us = settings->query_timeout_us,
        .memory_limit_bytes = (uint64_t)settings->query_memory_bytes,
        .max_tables = (size_t)settings->max_tables,
        .max_columns = (size_t)settings->max_columns,
        .is_abandoned = is_abandoned,
        .before_write = settle_journal,
        .context = session,
    };

    return varve_sql_open_confined(session->server->lake, &confinement, &session->sql, err);
}

static struct session *take_spare(struct sessions *sessions, size_t index)
{
    struct session *session = sessions->spare[index];

    for (sessions->spare_count--; index < sessions->spare_count; index++)
        sessions->spare[index] = sessions->spare[index + 1];
    return session;
}

/* Of the last quarter, a token gets one only while it has fewer than are left. So one that leaks
 * connections does not shut the others out. */
static bool has_room_for(const varve_server *server, const char *key)
{
    const uint64_t most = (uint64_t)server->settings.max_sessions;
    const uint64_t left = most - server->counts.sessions;
    uint64_t own = 0;

    if (left > most / 4 || server->settings.no_auth)
        return left > 0;
    for (const struct session *each = server->sessions->taken; each; each = each->next_taken)
        own += strcmp(each->key, key) == 0;
    return own < left;
}

/* Counts a new session as taken, and swaps it for a spare one if there is one. */
static bool take_place(struct session **session)
{
    varve_server *server = (*session)->server;
    struct sessions *sessions = server->sessions;

    pthread_mutex_lock(&sessions->lock);

    const bool has_room = has_room_for(server, (*session)->key);
    server->counts.sessions += has_room;
    for (size_t i = sessions->spare_count; has_room && i-- > 0 && !(*session)->sql;) {
        if (strcmp(sessions->spare[i]->key, (*session)->key) == 0) {
            close_session(*session);
            *session = take_spare(sessions, i);
        }
    }
    if (has_room) {
        (*session)->next_taken = sessions->taken;
        sessions->taken = *session;
    }
    pthread_mutex_unlock(&sessions->lock);
    return has_room;
}

varve_status session_take(varve_server *server, const struct grant *grant, int socket,
                          struct session **out, varve_error *err)
{
    struct session *session;

    *out = NULL;
    TRY(MEM_NEW(session, 1, err));
    session->server = server;
    session->key = mem_format("%u %s %s", grant->access,
                              grant->namespaces ? grant->namespaces : "*", grant->name);
    if (!session->key) {
        close_session(session);
        return error_no_memory(err);
    }
    if (!take_place(&session)) {
        close_session(session);
        return error_set(err, VARVE_LIMIT,
                         "the server's --max-sessions of %" PRId64
                         " leaves none for this token; try again",
                         server->settings.max_sessions);
    }
    session->grant = grant;
    session->socket = socket;

    const varve_status rc = session->sql ? VARVE_OK : open_sql(session, grant, err);
    if (rc == VARVE_OK)
        *out = session;
    else
        session_give_back(session);
    return rc;
}

varve_sql *session_sql(const struct session *session)
{
    return session->sql;
}

void session_give_back(struct session *session)
{
    if (!session)
        return;

    struct sessions *sessions = session->server->sessions;
    struct session *unwanted = session;
    pthread_mutex_lock(&sessions->lock);
    session->server->counts.sessions--;

    struct session **link = &sessions->taken;
    while (*link != session)
        link = &(*link)->next_taken;
    *link = session->next_taken;
    if (session->sql && varve_sql_is_as_new(session->sql)) {
        unwanted = sessions->spare_count == MOST_SPARE ? take_spare(sessions, 0) : NULL;
        sessions->spare[sessions->spare_count++] = session;
    }
    pthread_mutex_unlock(&sessions->lock);
    close_session(unwanted);
}
