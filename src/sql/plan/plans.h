/* What a session remembers of the queries it has run: their parsed and rewritten form and, for one
 * that comes again, DuckDB's plan. Never their results. */
#ifndef SQL_PLAN_PLANS_H
#define SQL_PLAN_PLANS_H

#include "sql/session.h"

/* All zero is empty. */
struct plan {
    duck_statement statement;
    const struct projection *projection; /* In the arena; may be NULL. */
    bool can_rerun;
    bool filters_are_hints;
    duck_prepared prepared;
    uint64_t rows_decoded; /* By its last run. */

    struct arena arena;

    /* The cache's own. */
    const char *text;
    uint64_t last_execution;
    struct plan_table *tables;
    size_t table_count;
    struct plan *next;
};

void plan_reset(struct plan *plan);

/* Pins the tables of the plan for `text`. NULL if there is none, or if it no longer suits them. */
struct plan *plans_find(varve_sql *sql, const char *text);

/* Offers a plan that has just run over the tables now pinned. If it is kept, `plan` is emptied. */
void plans_keep(varve_sql *sql, const char *text, struct plan *plan);

/* Notes the work of the statement that has just ended, if it used a kept plan. */
void plans_note_work(varve_sql *sql);

void plans_remove(varve_sql *sql, struct plan *plan);
void plans_clear(varve_sql *sql);

#endif
