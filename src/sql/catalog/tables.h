/* The lake's tables and views as a statement sees them: each at one snapshot, however often it is
 * named. A name here is what names_for_lake gives, and matches in any case. */
#ifndef SQL_CATALOG_TABLES_H
#define SQL_CATALOG_TABLES_H

#include "column/type.h"
#include "sql/session.h"
#include "varve/catalog.h"

/* The settings that turn a way of reading on or off. */
enum table_switch {
    SWITCH_FILTER_PUSHDOWN,
    SWITCH_LAST_VALUES,
    SWITCH_NEWEST_FIRST,
    SWITCH_SORTED_READS,
    SWITCH_AGGREGATE,
    SWITCH_WINDOW,
    SWITCH_JOIN_PRUNING,
    SWITCH_FLATTEN,
    SWITCH_DIRECT_RESULTS,
    SWITCH_COUNT
};

/* Immutable, and valid until the statement ends. */
struct pin {
    const char *name;                   /* As the lake spells it. */
    varve_view_definition *stored_view; /* If set, only the fingerprint is, of what follows. */
    varve_table *table;
    varve_view *view;
    struct type schema;
    int time_column;  /* -1 if there is none. */
    bool *is_key;     /* For each column: whether it is part of the series key. */
    bool has_ties;    /* Rows of one series may share a time. */
    bool sees_copies; /* Older copies of rows, which the library's filters do not. */
    bool switches[SWITCH_COUNT];

    /* What a read to change rows calls their addresses. No column has these names. */
    const char *file_column;
    const char *position_column;

    /* Of all the above that a plan depends on. */
    uint64_t fingerprint;

    const char *written_name;
    const struct pin *same_as; /* If set, this only records another spelling of that. */
    varve_table *joined;       /* In a transaction: `table`, which the pin then owns. */
    struct arena arena;
    struct pin *next;
};

/* After a table's name, one of these and a version, or microseconds, pins an earlier snapshot. */
#define PIN_AT_VERSION " at version "
#define PIN_AT_TIME " at time "

/* Callable from DuckDB's threads. The first refuses a view. The second is VARVE_NOT_FOUND with no
 * message, which tables_not_found gives at the cost of a listing. */
varve_status tables_pin(varve_sql *sql, const char *name, const struct pin **out, varve_error *err);
varve_status tables_pin_any(varve_sql *sql, const char *name, const struct pin **out,
                            varve_error *err);
void tables_unpin(varve_sql *sql);

/* Whether the statement has looked at the table of this full name. */
bool tables_are_pinned(const varve_sql *sql, const char *name);

/* For a statement that writes, since a stale read would last in what it commits. Drops the pins so
 * far; each later one looks for new commits, and so is no older than those before it. */
void tables_read_newest(varve_sql *sql);

/* The column of this name in any case, or -1. */
int pin_find_column(const struct pin *pin, const char *name);

/* The name of the setting behind a switch. */
const char *table_switch_name(enum table_switch which);

/* A handle that the session owns. Unlike a pin, it needs no readable snapshot, and is no part of
 * a transaction. */
varve_status tables_open(varve_sql *sql, const char *name, varve_table **out, varve_error *err);

/* Unpins and closes every table. */
void tables_close(varve_sql *sql);

/* The full name as the lake spells it, in the arena; or else the error of tables_not_found. */
varve_status tables_find(varve_sql *sql, const char *name, struct arena *arena, varve_entry *out,
                         varve_error *err);

/* Respells a full name as that of the table or view which has it in some case, if one does. */
varve_status tables_spell_new(varve_sql *sql, const char **name, struct arena *arena,
                              varve_error *err);

/* names_for_lake, for a name as DuckDB hands it to a callback. */
varve_status tables_read_name(const varve_sql *sql, duckdb_v2_qname_handle qualified,
                              struct arena *arena, const char **out, varve_error *err);

/* Writes a full name into a statement. */
void tables_put_name(struct buf *out, const char *name);

/* VARVE_NOT_FOUND, with the nearest name in the message. */
varve_status tables_not_found(varve_sql *sql, const char *name, varve_error *err);

#endif
