/* Leaving out of an append the rows that would change nothing, because the table has them already.
 * Most copies are of that kind, and then need neither room nor a mask.
 *
 * That holds only for the state in which they were looked up. So the rows are held in memory, and
 * an attempt at the commit that builds on other rows writes them after all. */
#ifndef WRITE_APPEND_RESENDS_H
#define WRITE_APPEND_RESENDS_H

#include "table/commit/transaction.h"
#include "write/load.h"

/* All zero is empty. */
struct resends {
    struct vector rows;
    uint64_t differing; /* Those of them that lose under the rule `first`, but are not the same. */

    /* The state that the whole input was looked up in, or NULL; and whether it has copies of the
     * rows that were not left out. */
    const struct table_state *seen;
    bool others_have_copies;
};

void resends_reset(struct resends *resends);

/* Takes them out of a sorted load, which must be the whole input. */
varve_status resends_take(struct resends *resends, struct load *load, varve_error *err);

/* For a hook. `*holds` says whether `base` has just the rows that were seen; if not, the rows that
 * were left out are added to the attempt. */
varve_status resends_confirm(const struct resends *resends, struct transaction *transaction,
                             const struct table_state *base, bool *holds, varve_error *err);

#endif
