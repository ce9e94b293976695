/* The server's one way to SQL: a session that is confined to what a token grants. Its queries stop
 * at the server's limits, when the client hangs up, and when the server stops. Run them on a thread
 * of their own, since writes need the workers. */
#ifndef SERVE_SESSIONS_H
#define SERVE_SESSIONS_H

#include "serve/tokens.h"
#include "varve_sql.h"

struct sessions;
struct session;

varve_status sessions_new(struct sessions **out, varve_error *err);

/* Interrupts every query, from now on. These two accept NULL. */
void sessions_stop(struct sessions *sessions);
void sessions_free(struct sessions *sessions); /* All have been given back. */

/* From any thread. Borrows `grant`. `socket` is the client's, and must be open whenever the session
 * works. Past its share of max-sessions it is VARVE_LIMIT. */
varve_status session_take(varve_server *server, const struct grant *grant, int socket,
                          struct session **out, varve_error *err);
varve_sql *session_sql(const struct session *session);

/* Whether the client has hung up, or the server is stopping. */
bool session_is_abandoned(const struct session *session);

/* Its work also stops whenever this says so. It is asked from another thread. Only for a session
 * that has kept something, and so will not be used again. */
void session_stop_when(struct session *session, bool (*must_stop)(void *context), void *context);

/* After its result has been released. Accepts NULL. */
void session_give_back(struct session *session);

#endif
