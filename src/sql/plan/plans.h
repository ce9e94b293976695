/* What a session remembers of the statements it has run: their plans and, for a text that comes
 * again, DuckDB's own. Never their results. */
#ifndef SQL_PLAN_PLANS_H
#define SQL_PLAN_PLANS_H

#include "sql/plan/plan.h"

/* One text that a plan gave. */
struct run {
    char *text;
    duck_statement statement;
    duck_prepared prepared;
    char *marks;       /* See postgres/postgres.h. */
    uint64_t count;    /* How often it has been asked for. */
    struct work work;  /* The last time. */
    bool gathers_rows; /* It was seen to sort or group the scan's rows before giving any. */
};

/* The plan for a statement, made unless a kept one suits the text and the tables, which are then
 * pinned. With `is_plain`, a plain one takes its place. It lasts until the next call. */
varve_status plans_get(varve_sql *sql, const struct tokens *statement, bool is_plain,
                       struct plan **out, varve_error *err);

/* The run of a text that the last plan gave. It lasts as long, and is at first not parsed. */
varve_status plans_get_run(varve_sql *sql, const char *text, struct run **out, varve_error *err);

void plans_clear(varve_sql *sql);

#endif
