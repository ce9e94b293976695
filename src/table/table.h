/* table adds Varve's rules to an Iceberg table: its contract, features and history. A state
 * never changes, and the next one follows only from a state, a transaction and a time.
 *
 * A handle that follows one table from version to version. Counted by reference and safe to share
 * between threads. Get one from table/warehouse.h, and commit through table/commit/transaction.h.
 *
 * A handle belongs to the table it was opened on: once that is dropped every call is
 * VARVE_NOT_FOUND, even if another table has taken the name. */
#ifndef TABLE_TABLE_H
#define TABLE_TABLE_H

#include "table/seen.h"
#include "table/state.h"

struct table;

/* Runs after each commit through a handle. The commit stands whatever happens in it. */
typedef void (*commit_follower)(struct table *table);

struct table {
    const struct runtime *runtime;
    struct store *store;
    struct catalog *catalog;
    struct memo *memo;
    char *name;                   /* "namespace.table" */
    struct table_draft *draft;    /* NULL unless it is one; see table/commit/draft.h. */
    commit_follower after_commit; /* May be NULL. */
    atomic_bool follower_failed;  /* The follower's own. */

    /* The rest is this layer's own. */
    atomic_size_t references;
    pthread_mutex_t commit_lock; /* Threads of one process take turns instead of racing. */
    pthread_mutex_t lock;        /* Guards what follows; never held during a request. */
    struct table_version version;
    struct table_state *state;
    int64_t checked_us; /* When `version` was last found to be the newest, by both clocks. */
    int64_t checked_monotonic_us;
    int64_t known_number; /* The newest version that exists but could not be installed. */
    bool dropped;
    struct readers readers;
};

/* Returns its argument. */
struct table *table_retain(struct table *table);

/* Accepts NULL. */
void table_release(struct table *table);

/* Values of `max_age_us`. */
#define TABLE_AGE_FRESH ((int64_t)0)     /* Ask the catalog now. */
#define TABLE_AGE_CONTRACT ((int64_t)-1) /* The table's version-check-interval. */
#define TABLE_AGE_ANY INT64_MAX

/* A reference to a state that was the newest at most `max_age_us` ago. Commits made through this
 * handle are always seen. */
varve_status table_current(struct table *table, int64_t max_age_us, struct table_state **out,
                           varve_error *err);

/* Changes settings, by the names of table/settings/settings.h, in one commit. A NULL value restores
 * the default. */
varve_status table_alter(struct table *table, const varve_property *settings, size_t count,
                         varve_error *err);

/* Fails as table_alter would, and commits nothing. */
varve_status table_check_alter(struct table *table, const varve_property *settings, size_t count,
                               varve_error *err);

/* Commits a version on which no other can follow, so that the table can be dropped with no commit
 * lost. VARVE_CONFLICT if anything has been committed since `version`; VARVE_UNSUPPORTED in a
 * catalog where a commit could slip past. `new_name` is where its rows have gone, or NULL. */
varve_status table_seal(struct table *table, int64_t version, const char *new_name,
                        varve_error *err);

/* The same for a table that is as it was created, and empty. */
varve_status table_seal_unused(struct table *table, varve_error *err);

/* For the rest of this layer. */

/* Borrows the runtime, the store and the catalog for the handle's life. */
varve_status table_new(const struct runtime *runtime, struct store *store, struct catalog *catalog,
                       const char *name, const struct table_version *version, struct table **out,
                       varve_error *err);

/* As table_current, and also the version that a commit on that state must name as its base. */
varve_status table_current_version(struct table *table, int64_t max_age_us,
                                   struct table_state **state, struct table_version *version,
                                   varve_error *err);

/* Takes note of a version that was the newest just now, unless the handle knows a later one. */
varve_status table_install(struct table *table, const struct table_version *version,
                           varve_error *err);

/* Makes the next read ask the catalog, whatever the clocks say. */
void table_mark_outdated(struct table *table);
void table_mark_dropped(struct table *table);

#endif
