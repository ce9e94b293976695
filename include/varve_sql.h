/* SQL over a lake, on DuckDB. Link with libvarve_sql. The conventions of varve.h apply. */
#ifndef VARVE_SQL_H
#define VARVE_SQL_H

#include "varve.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A connection with settings of its own. One thread uses it at a time, and it has one open result
 * at a time; only varve_sql_interrupt may be called from elsewhere. Connections are cheap: those of
 * one lake share an engine, with its threads and memory. */
typedef struct varve_sql varve_sql;

VARVE_API varve_status varve_sql_open(varve_lake *lake, varve_sql **out, varve_error *err);
VARVE_API void varve_sql_close(varve_sql *sql);

/* What a connection for strangers' SQL may do. A limit of 0 is none. */
typedef struct varve_sql_confinement {
    size_t struct_size;
    bool may_read;
    bool may_write;         /* Alone it only inserts, creates tables and adds columns. */
    const char *namespaces; /* Joined by commas; NULL for all. Never "varve". */

    int64_t time_limit_us;       /* For a call and its result, without the time between pulls. */
    uint64_t memory_limit_bytes; /* DuckDB's, which misses single huge values. No spilling. */
    size_t max_tables;           /* Of the lake, past which it creates none. */
    size_t max_columns;

    /* May be NULL. Asked on another thread while the connection works; true interrupts it. */
    bool (*is_abandoned)(void *context);

    /* May be NULL. Called before each statement that writes, which fails if this does. */
    varve_status (*before_write)(void *context, varve_error *err);
    void *context;
} varve_sql_confinement;

/* A connection that reaches the lake and nothing else: no files, addresses, extensions, secrets or
 * environment. It starts an engine of its own, so it shares nothing with other connections. */
VARVE_API varve_status varve_sql_open_confined(varve_lake *lake,
                                               const varve_sql_confinement *options,
                                               varve_sql **out, varve_error *err);

/* After a failure: whether the confinement forbids what was asked. */
VARVE_API bool varve_sql_was_denied(const varve_sql *sql);

/* Whether a confined connection has kept nothing of its statements, and so may be used again. */
VARVE_API bool varve_sql_is_as_new(const varve_sql *sql);

/* The same as the statement SET. */
VARVE_API varve_status varve_sql_set(varve_sql *sql, const char *name, const char *value,
                                     varve_error *err);

/* Has `confirm` called before a statement shortens a retention, with a sentence that says how many
 * rows will go. If it returns false, the statement is VARVE_CANCELLED. NULL asks nobody. */
VARVE_API void varve_sql_on_confirm(varve_sql *sql,
                                    bool (*confirm)(void *context, const char *notice),
                                    void *context);

typedef struct varve_sql_options {
    size_t struct_size;

    /* The values of ? or $1, $2 and so on: one row with a column for each, borrowed. Columns
     * whose names match $name parameters are matched by name. */
    const struct ArrowSchema *parameter_schema;
    const struct ArrowArray *parameters;

    /* Asked during the call, and whenever the result is pulled. */
    varve_progress progress;

    /* Instead of a row, values as text, each of which takes the type that its place needs; one
     * that is written as a number is never rounded for that. They are named "1", "2" and so on, or
     * as the statement names them. A NULL value is null. */
    const varve_property *text_parameters;
    size_t text_parameter_count;

    /* A transaction of the caller's for the statements to be part of, or NULL. Unlike one from
     * BEGIN, it goes on after one fails. Keep it open while the result is read. */
    varve_transaction *transaction;
} varve_sql_options;

/* Runs the statements in `text` and streams the result of the last. A statement with no result
 * gives a stream with no columns. `out` may be NULL to discard it. */
VARVE_API varve_status varve_sql_query(varve_sql *sql, const char *text,
                                       const varve_sql_options *options,
                                       struct ArrowArrayStream *out, varve_error *err);

/* Tells what one statement takes and gives, without running it, but ends the open result. Each
 * output is a struct, and may be NULL. `parameters` has a field for each, named "1", "2" and so on
 * or as the statement names it; one whose place fixes no type is a string. `columns` has none if
 * the statement gives no rows. */
VARVE_API varve_status varve_sql_describe(varve_sql *sql, const char *text,
                                          struct ArrowSchema *parameters,
                                          struct ArrowSchema *columns, varve_error *err);

/* Fails if `text` has a syntax error, as varve_sql_query would before its first statement. Runs
 * nothing, but ends the open result. For those who run a script a statement at a time. */
VARVE_API varve_status varve_sql_check(varve_sql *sql, const char *text, varve_error *err);

typedef enum varve_sql_transaction_state {
    VARVE_SQL_TRANSACTION_NONE = 0,
    VARVE_SQL_TRANSACTION_OPEN = 1,
    VARVE_SQL_TRANSACTION_FAILED = 2, /* It takes only ROLLBACK. COMMIT rolls back, and fails. */
} varve_sql_transaction_state;

/* Where the connection stands after BEGIN. Any failure of a query, its result, a description or a
 * check fails the transaction. Closing the connection rolls it back. */
VARVE_API varve_sql_transaction_state varve_sql_transaction_status(const varve_sql *sql);

/* Why the last result's stream failed, or VARVE_OK. */
VARVE_API varve_status varve_sql_status(varve_sql *sql, varve_error *err);

/* The character of `text`, counted from 1, that the message of its failure is about; or 0. */
VARVE_API size_t varve_sql_error_place(const char *text, const char *message);

/* The length of the first statement in `text`, its semicolon included; 0 if `text` ends before
 * one does. For shells, and for showing the result of each statement. */
VARVE_API varve_status varve_sql_split(varve_sql *sql, const char *text, size_t *length,
                                       varve_error *err);

/* Stops the running query with VARVE_CANCELLED. Safe in a signal handler. */
VARVE_API void varve_sql_interrupt(varve_sql *sql);

/* A JSON object, for varve_free, about the last query so far: route, files_read, rows_decoded,
 * bytes_read, requests and round_trips. After an INSERT whose upkeep failed, maintenance_error says
 * why; rows_differing, rows_superseded, rows_future, rows_expired and rows_unkept, as in
 * varve_append_result, are there unless they are 0, and rows_to_drop if it shortened a retention.
 * temporary_view is true if CREATE VIEW made one that is not stored.
 */
VARVE_API varve_status varve_sql_stats(varve_sql *sql, char **json, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
