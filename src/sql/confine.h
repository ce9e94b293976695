/* Sessions for SQL from strangers. Each rule stands at the narrowest place there is:
 *
 * - The session has a DuckDB of its own, without files and with its options locked (engine.c).
 * - A kind of statement is refused unless dispatch.c says what it needs.
 * - A table function of DuckDB's is refused unless it is listed here.
 * - The lake is listed only here, tables are found only by catalog/tables.c, and both leave out the
 *   namespaces that are not the session's. Every read of rows binds the scan function.
 *
 * All these calls take any session, and restrict only a confined one. */
#ifndef SQL_CONFINE_H
#define SQL_CONFINE_H

#include "column/type.h"
#include "sql/duck/tokens.h"
#include "sql/session.h"
#include "varve/catalog.h"

enum need {
    NEED_FREEDOM = 0, /* No confined session has it. */
    NEED_SESSION = 1,
    NEED_READ = 2,
    NEED_WRITE = 4,
    NEED_BOTH = NEED_READ | NEED_WRITE,
};

struct confinement {
    varve_sql_confinement given; /* Owns `namespaces`. */
    struct watchdog *watchdog;
    varve_progress progress; /* The caller's. */
    atomic_bool was_denied;
    bool has_state; /* See varve_sql_is_as_new. */
};

/* Ends the watchdog, so it comes before the connections go. */
void confine_close(varve_sql *sql);

/* Fails with a message that starts "permission denied". */
varve_status confine_deny(const varve_sql *sql, varve_error *err, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* `what` is the subject of the message. */
varve_status confine_require(const varve_sql *sql, enum need need, const char *what,
                             varve_error *err);

/* These two take a namespace, or a full name that starts with one. */
bool confine_covers(const varve_sql *sql, const char *name);
varve_status confine_check_name(const varve_sql *sql, const char *name, varve_error *err);

/* varve_lake_list and varve_namespace_list, of what the session may see. */
varve_status confine_list(const varve_sql *sql, const varve_list_options *options,
                          varve_entry **out, varve_error *err);
varve_status confine_namespaces(const varve_sql *sql, char ***out, varve_error *err);

/* What messages call the lake. */
const char *confine_location(const varve_sql *sql);

/* Before a table, view or namespace of this name is made, and before a table gets these
 * columns. `added` is the type of one more, or NULL. */
varve_status confine_check_room(const varve_sql *sql, const char *name, varve_error *err);
varve_status confine_check_columns(const varve_sql *sql, const struct type *columns,
                                   const struct type *added, varve_error *err);

/* Of a caller's text, before and after it is tokenized: its size, and the functions that it names.
 */
varve_status confine_check_length(const varve_sql *sql, const char *text, varve_error *err);
varve_status confine_check_tokens(varve_sql *sql, struct tokens text, varve_error *err);

varve_status confine_before_write(const varve_sql *sql, varve_error *err);

/* Notes that later statements might tell that this one ran. */
void confine_note_state(varve_sql *sql);

/* Starts a call of the public interface, with the whole of the time limit. */
void confine_begin_call(varve_sql *sql);

/* The time between these counts, as does that of a call until confine_pause. They nest. That puts
 * a `failure`, if one is given, in the words of the limit or rule behind it. */
void confine_resume(varve_sql *sql);
void confine_pause(varve_sql *sql, varve_error *failure);

/* The caller's progress, which also stops work once the session is interrupted. */
varve_progress confine_progress(varve_sql *sql, varve_progress given);

#endif
