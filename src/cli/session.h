/* A SQL connection whose results are printed. */
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include <varve_sql.h>

#include "cli/render/output.h"
#include "cli/verb/verb.h"

struct session {
    varve_lake *lake;
    varve_sql *sql;
    struct output_options output;
    bool show_stats;
    struct settings parameters;

    struct {
        __typeof__(varve_sql_open) *open;
        __typeof__(varve_sql_close) *close;
        __typeof__(varve_sql_set) *set;
        __typeof__(varve_sql_query) *query;
        __typeof__(varve_sql_check) *check;
        __typeof__(varve_sql_split) *split;
        __typeof__(varve_sql_stats) *stats;
        __typeof__(varve_sql_on_confirm) *on_confirm;
        __typeof__(varve_sql_transaction_status) *transaction_status;
    } api;
};

/* Opens a zeroed session. The caller closes it whatever happens. */
varve_status session_open(struct session *session, struct call *call, varve_error *err);
void session_close(struct session *session);

/* Runs every statement, up to the first that fails; or none, if one has a syntax error. */
varve_status session_run(struct session *session, const char *text, varve_error *err);

/* The same, and clears `pending`; but does nothing while its last statement has no semicolon. */
varve_status session_run_complete(struct session *session, struct text *pending, varve_error *err);

/* Passes on how a session's work ended, which is a failure if it leaves a transaction open. */
varve_status session_finish(const struct session *session, varve_status status, varve_error *err);

/* Reads statements from the terminal until the user leaves. */
void shell_run(struct session *session);

#endif
