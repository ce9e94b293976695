/* Changes of a table's columns, series key or chunk that may need all its rows written again.
 *
 * Such a rewrite is one commit, which replaces the table with one of the same rows; see
 * table/replaced.h. They keep their ingest times and ids.
 *
 * Files whose times overlap form a group, which holds all copies of its rows under any key. So each
 * is converted by itself, and when other commits have come between, only the groups that they
 * touched are converted again. If that does not catch up, the other writers are held for a round;
 * see table/commit/hold.h. */
#ifndef WRITE_CHANGE_RESHAPE_H
#define WRITE_CHANGE_RESHAPE_H

#include "table/commit/transaction.h"
#include "table/evolve.h"

struct reshape {
    struct evolution evolution;
    varve_progress progress;

    /* Lets a higher layer refuse the state that would follow, before any row is read, and again at
     * the commit. It is a successor if the change is a rewrite. May be NULL. */
    varve_status (*check)(void *context, const struct table_state *base,
                          const struct table_state *next, varve_error *err);
    void *check_context;

    /* Adds to the same commit; may be NULL. */
    transaction_hook hook;
    void *hook_context;
};

enum reshape_outcome {
    RESHAPE_NOTHING,
    RESHAPE_METADATA,
    RESHAPE_REWRITE,
    RESHAPE_BLOCKED, /* From upkeep_reshape: nothing, because of what depends on the table. */
};

/* VARVE_INVALID if a stored value would change, or dedup would drop a row under the new key. */
varve_status write_reshape(struct table *table, const struct reshape *reshape,
                           enum reshape_outcome *outcome, varve_error *err);

#endif
