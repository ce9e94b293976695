/* SQL over a lake. A session is a connection to the lake's engine (engine.h).
 *
 * Text takes one way: it is split and classified (statement/), each query in it is parsed and
 * planned (plan/), and DuckDB runs the result (query.h), reading the lake through scan/. A
 * statement sees each table at one snapshot (catalog/).
 *
 * DuckDB binds and optimises on the calling thread, and scans on threads of its own. `lock` guards
 * what the scans share; all else belongs to the caller's thread. */
#ifndef SQL_SESSION_H
#define SQL_SESSION_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/arena.h"
#include "base/runtime.h"
#include "sql/catalog/names.h"
#include "sql/engine.h"

/* What the scans of a statement have done. */
struct work {
    const char *route; /* The first that was not a plain scan, or NULL. */
    uint64_t files_read;
    uint64_t rows_decoded;
    uint64_t rows_given; /* To DuckDB. */
    bool kept_order;     /* DuckDB did, as it does where rows stream into the result. */
};

/* Lasts from the start of a statement until the next starts. */
struct execution {
    uint64_t number;
    varve_progress progress;
    const struct parameters *parameters; /* Only during varve_sql_query. */
    varve_lake_counts counts_before;
    uint64_t rows_changed;
    varve_error outcome; /* Why the result's stream failed. */

    struct description *description; /* If set, queries are bound and not run. */
    struct run *run;                 /* See plans.h. */
    struct plan *planning;           /* While the rules run. */
    size_t scans_bound;
    size_t filtered_scans;  /* Bindings in the plan that have taken a filter over. */
    bool plan_was_copied;   /* See binding.h. */
    bool filters_are_hints; /* DuckDB applies every filter again. */
    struct probe *probe;    /* See translate.h. */
    bool explaining;
    struct buf rule_notes; /* See explain_rule. */
    bool is_glance;        /* See varve_view_options. */
    bool reads_newest;     /* See tables_read_newest. */

    /* A read to change rows that has taken over the whole WHERE clause gives no rows, but a
     * reference to its binding. Set the first only for a clause that is plain. */
    bool wants_filter;
    bool defines_rollup; /* So the filter may have expressions. */
    struct binding *filter_taker;
    struct varve_view *narrowed; /* If set, such a read is of this view; see statement/merge.h. */
    const struct pin *changed;   /* See statement_pin_to_change. */

    /* See direct.h. The scan waits here, under the lock, until the result takes it. */
    const struct projection *projection; /* May be NULL. Good until the query has started. */
    struct running_scan *direct_scan;
    bool is_direct;

    const struct series_set *series_sets; /* For each first query, while the query starts. */

    /* Under the lock. */
    struct pin *pins;
    struct running_scan *running;
    struct work finished;
    varve_error failure; /* The first that a callback met. */
    struct buf explanation;
};

/* What the user should hear of the writes of a query, over all its statements. */
struct write_notes {
    uint64_t rows_differing; /* These as in varve_append_result. */
    uint64_t rows_superseded;
    uint64_t rows_future;
    uint64_t rows_expired;
    uint64_t rows_unkept;
    bool shortened_retention;
    uint64_t rows_to_drop;
    bool made_temporary_view; /* Without being told to. */
    const char *warning;      /* Static, or NULL. */
    varve_error maintenance;  /* Why the upkeep after a good commit failed. */
};

struct varve_sql {
    atomic_size_t references; /* The caller's, and one for each unreleased stream. */
    atomic_bool interrupted;
    pthread_mutex_t lock;
    varve_lake *lake;
    struct confinement *confinement; /* NULL for a free session; see confine.h. */

    struct engine *engine; /* NULL until the first statement. */
    varve_sql *next_in_engine;
    char key[UUID_TEXT_SIZE];
    duck_connection connection;
    duck_factory factory;
    duck_connection aside; /* For syntax trees, since the other may be busy binding. */
    duck_statement to_tree;
    duck_statement to_text;

    struct postgres *postgres; /* NULL unless it speaks that dialect. */
    struct names names;
    json_t *prepared; /* The text of each statement of PREPARE, by name. */

    varve_property *settings; /* The names are static. */
    size_t setting_count;
    size_t setting_capacity;
    bool has_prefetched;       /* For a statement yet to run, whose figures must count that. */
    bool is_gregorian;         /* The calendar of zoned times. */
    bool in_utc;               /* And in that calendar, so that zoned times are as plain ones. */
    bool collates;             /* Strings that differ may be equal. */
    bool has_usual_arithmetic; /* Division by zero and the like give what they do by default. */
    bool sorts_ascending;      /* By default, like the next. */
    bool sorts_nulls_last;
    uint32_t macros_made; /* A bit for each of ours. */
    bool is_making_macro;
    unsigned stages;  /* A bit for each that may exist; see statement/staged.h. */
    bool has_listing; /* See listing_provide. */
    bool has_clock_macros;
    int64_t clock_macros_us; /* The time that they give. */

    varve_transaction *transaction;      /* From BEGIN, or NULL; see statement/transaction.h. */
    varve_transaction *lent_transaction; /* The caller's. Only during varve_sql_query. */
    bool transaction_failed;

    struct open_table *tables;
    struct kept_plan *plans; /* The most recently used first. */

    pthread_mutex_t result_lock; /* A stream may be released on any thread. */
    struct result *result;
    struct execution execution;
    bool (*confirm)(void *context, const char *notice); /* May be NULL. */
    void *confirm_context;
    struct write_notes notes;
};

void session_retain(varve_sql *sql);
void session_release(varve_sql *sql);

/* Joins the engine unless it has. `text` is what the session is about to run. */
varve_status session_start(varve_sql *sql, const char *text, varve_error *err);

/* Ends the open result, if any, and starts afresh. */
void session_begin_statement(varve_sql *sql);

/* The same for another run of the statement, which keeps its parameters and progress. */
void session_repeat_statement(varve_sql *sql);

/* The one that statements are part of, or NULL. */
static inline varve_transaction *session_transaction(const varve_sql *sql)
{
    return sql->transaction ? sql->transaction : sql->lent_transaction;
}

/* Ends what confine_begin_call began, and gives the caller the outcome. A failure also fails the
 * session's transaction. */
varve_status session_finish_call(varve_sql *sql, varve_status rc, varve_error *failure,
                                 varve_error *err);

/* Whether a local time may be skipped or repeated, in a calendar whose days we can name. */
static inline bool session_clocks_may_change(const varve_sql *sql)
{
    return !sql->in_utc && sql->is_gregorian;
}

/* To be called after a statement that may have changed DuckDB's options. */
varve_status session_changed(varve_sql *sql, varve_error *err);

/* Makes a callback fail, and keeps its status and message for the caller. */
void session_raise(varve_sql *sql, const varve_error *failure, duck_error *slot);

/* Replaces DuckDB's account of a failure with ours, where we have a better one. */
varve_status session_blame(varve_sql *sql, varve_status rc, varve_error *err);

#endif
