/* How far a table is exact: free of copies for a reader that knows nothing of dedup.
 *
 * A snapshot's summary names a sequence number, and among the rows that are not deleted in the
 * files up to that number, none has a copy. Commits that mask raise it, and all others of ours
 * carry it on. Other programs' new files come with higher numbers, so it stays true. */
#ifndef TABLE_EXACTNESS_H
#define TABLE_EXACTNESS_H

#include "table/state.h"

#define SUMMARY_EXACT_THROUGH "varve.exact-through"

/* The number that holds for the current snapshot, or for another; -1 if none is known. No I/O. */
int64_t exact_through(const struct metadata *metadata);
int64_t exact_through_at(const struct metadata *metadata, const struct snapshot *snapshot);

/* Whether it covers every file. Never for a table without dedup. */
varve_status table_is_exact(const struct table_state *state, bool *is_exact, varve_error *err);

#endif
