/* PostgreSQL's dialect, for a session that has asked for it.
 *
 * Its literals and operators are respelled among the tokens, so that they mean the same in every
 * kind of statement, and in the stored text of a view. Its catalog and functions are definitions in
 * SQL, which take the place of their names in a query's tree before anything else sees it. So they
 * can reach nothing that the user could not, and the planner's rules apply through them. */
#ifndef SQL_POSTGRES_POSTGRES_H
#define SQL_POSTGRES_POSTGRES_H

#include <jansson.h>

#include "sql/duck/tokens.h"
#include "sql/session.h"

struct statement;

struct postgres {
    char *user;
    json_t *settings; /* Those that have been set. */
    json_t *locals;   /* The same, until the transaction ends. */

    /* Of the open transaction. */
    char *held;    /* The statement that waits for its COMMIT, or NULL. */
    char *dropped; /* The full name of what that drops, if a CREATE could replace it. */
    bool drops_view;
    json_t *savepoints; /* [name, changes] for each. */
    int64_t changes;    /* Statements that have written, or tried to. */
    bool is_read_only;
    bool has_changed_rows;
    bool has_acted; /* Something has been done that ROLLBACK does not undo. */

    bool names_columns; /* While the user's own query is planned. */
};

void postgres_free(struct postgres *postgres);

/* spelling.c. Leaves `out` empty if nothing changes. */
void postgres_respell(const char *text, struct tokens tokens, struct buf *out);

/* catalog.c. NULL if there is no such thing. A function's arguments are $1, $2 and so on. */
const char *postgres_find_view(const char *schema, const char *name);
const char *postgres_find_function(const char *name);

/* time_pattern.c. Adds the definition of to_char, to_date or to_timestamp for one pattern. */
varve_status postgres_put_pattern_call(const char *function, const char *pattern, struct buf *out,
                                       varve_error *err);

/* expand.c. Does nothing for a session of another dialect. */
varve_status postgres_expand(varve_sql *sql, json_t *query, bool *changed, varve_error *err);

/* marks.c. `*out` is for mem_free and for the second, and stays NULL if there is nothing to mark.
 */
varve_status postgres_find_marks(varve_sql *sql, duck_statement statement, const char *text,
                                 char **out, varve_error *err);
void postgres_mark_columns(const char *marks, struct ArrowSchema *columns);

/* settings.c */

/* The usual spelling of the name, or NULL if it is none of PostgreSQL's. */
const char *postgres_setting_name(const char *name);
varve_status postgres_setting_put(varve_sql *sql, const char *name, struct buf *out,
                                  varve_error *err);

/* Adds the query of pg_settings. */
varve_status postgres_settings_put_query(varve_sql *sql, struct buf *out, varve_error *err);

/* A NULL value restores the default. */
varve_status postgres_setting_set(varve_sql *sql, const char *name, const char *value,
                                  bool is_local, varve_error *err);

/* Like the next, leaves `*is_taken` false for a statement that should go the usual way. */
varve_status postgres_take_setting(struct statement *statement, bool *is_taken, varve_error *err);

/* transaction.c. Also takes the settings. Nothing acts while a statement is being bound. */
varve_status postgres_take_statement(struct statement *statement, bool *is_taken, varve_error *err);

#endif
