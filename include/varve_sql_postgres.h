/* What a server of PostgreSQL's protocol needs of a connection. Link with libvarve_sql. */
#ifndef VARVE_SQL_POSTGRES_H
#define VARVE_SQL_POSTGRES_H

#include "varve_sql.h"

#ifdef __cplusplus
extern "C" {
#endif

/* In the metadata of a column of strings: "uuid" or "json". */
#define VARVE_POSTGRES_TYPE_KEY "postgres.type"

/* From now on the connection has PostgreSQL's catalog, settings, literals and division, as
 * docs/postgres.md describes. `user` is only what current_user gives. The functions below are for
 * such a connection. */
VARVE_API varve_status varve_sql_speak_postgres(varve_sql *sql, const char *user, varve_error *err);

/* A JSON array, for varve_free, with an object for each statement of `text`. Runs nothing, and
 * leaves an open result alone. Places count bytes.
 *
 *   start, end   Where it is
 *   command      The words of its tag, such as "CREATE TABLE"
 *   kind         "read", "change" (of rows) or "other", for varve_sql_query; or else one that the
 *                server must carry out: "copy-in", "copy-out", "declare", "fetch", "close",
 *                "deallocate" or "discard"
 *   gives_rows   Whether one that does more than read may do so
 *   parameters   [start, end, number, role] for each $1, $2 and so on. The role is "value",
 *                "count" (of rows), or "any" for a place that is all of `= ANY ($1)`
 *   table        Of a change, TRUNCATE or copy, as written; so are a copy's "columns", if listed
 *   is_partial   Whether a ROLLBACK is to a savepoint
 *   query        The start of a cursor's query; and for a copy out, its text
 *   name         Of a cursor or a prepared statement; missing for ALL
 *   count, hold  Of a fetch, 0 for ALL; whether a cursor outlasts its transaction
 *   options      Of a copy, by their names in lower case */
VARVE_API varve_status varve_sql_outline(varve_sql *sql, const char *text, char **json,
                                         varve_error *err);

/* Whether two tables of outlines are one table of the lake. Fails if either is nowhere. Like a
 * query, it ends the session's open result. */
VARVE_API varve_status varve_sql_is_same_table(varve_sql *sql, const char *one, const char *other,
                                               bool *out, varve_error *err);

/* A JSON object, for varve_free, of those settings that a client must be told of. */
VARVE_API varve_status varve_sql_reported_settings(varve_sql *sql, char **json, varve_error *err);

/* The setting statement_timeout, which is for the server to apply; 0 for none. */
VARVE_API int64_t varve_sql_statement_timeout_ms(const varve_sql *sql);

/* For a failure outside the connection: the open transaction, if any, then takes only ROLLBACK. */
VARVE_API void varve_sql_fail_transaction(varve_sql *sql);

#ifdef __cplusplus
}
#endif

#endif
