/* Whose a name is in a session: DuckDB's, or else the lake's.
 *
 * A name without a namespace is that of a temporary table or view if there is one, and otherwise is
 * looked for along the search path. Nothing of the lake is copied into DuckDB's catalog, so there
 * is nothing to go stale, and a large lake costs no more than a small one. */
#ifndef SQL_CATALOG_NAMES_H
#define SQL_CATALOG_NAMES_H

#include <jansson.h>

#include "base/arena.h"
#include "varve_sql.h"

/* All zero is a new session's. The objects' keys match in any case. */
struct names {
    json_t *path;        /* Namespaces. Empty while an attached database is the current one. */
    bool is_chosen;      /* The path is the user's. */
    bool are_stale;      /* A statement may have changed the next two. */
    json_t *temporaries; /* The statement that made each view, and "" for each table. */
    json_t *databases;   /* Those that this session attached. */
    json_t *macros;
    bool may_collate;     /* A column of the session's own tables may have a collation. */
    unsigned attachments; /* The engine's, when the session last looked. */
    char *last_spelled;   /* A namespace that the lake had. Asking takes a listing. */
};

/* Detaches what the session attached, and frees the rest. */
void names_close(varve_sql *sql);

/* The member of an object whose key is `name` in any case, or NULL. */
json_t *names_find(const json_t *object, const char *name);

/* Sets a member, and makes the object if it is NULL. Takes over `value`. */
varve_status names_add(json_t **object, const char *name, json_t *value, varve_error *err);

/* To be called before each statement. */
varve_status names_refresh(varve_sql *sql, varve_error *err);

/* Runs an ATTACH or a DETACH. DuckDB has one list of databases for all sessions, but a database
 * hides a namespace only from the session that attached it. */
varve_status names_attach(varve_sql *sql, varve_status (*run)(void *context, varve_error *err),
                          void *context, varve_error *err);

/* Takes namespaces that exist, in any case. With none, goes back to "default". */
varve_status names_set_path(varve_sql *sql, const char *const *namespaces, size_t count,
                            varve_error *err);

/* The lake's spelling of a namespace, in the arena; or VARVE_NOT_FOUND. */
varve_status names_spell_namespace(varve_sql *sql, const char *name, struct arena *arena,
                                   const char **out, varve_error *err);

/* The same, but a namespace that does not exist keeps its name. */
varve_status names_spell_new_namespace(varve_sql *sql, const char **name, struct arena *arena,
                                       varve_error *err);

#define MAX_NAME_PARTS 4

/* A name as it was written, without quotes. */
struct written_name {
    const char *parts[MAX_NAME_PARTS];
    size_t count;
};

/* Gives "namespace.name", or just the name, in the arena; or NULL if it is for DuckDB. With
 * `sees_session` false, what the session has made or chosen does not count. */
varve_status names_for_lake(const varve_sql *sql, struct written_name name, bool sees_session,
                            struct arena *arena, const char **out, varve_error *err);

/* Whether what is made under this name belongs in one of DuckDB's databases. */
bool names_are_elsewhere(const varve_sql *sql, struct written_name name);

/* Whether DuckDB, left to itself, might find something of its own under a lake table's name: one of
 * its catalogs, or a table of a database that any session has attached. */
bool names_may_be_shadowed(const varve_sql *sql, struct written_name name);

/* The statement that made the temporary view of this name, "" for a table, or NULL. */
const char *names_find_temporary(const varve_sql *sql, struct written_name name);

/* Where a new table or view goes that is given no namespace. */
const char *names_current(const varve_sql *sql);

#endif
