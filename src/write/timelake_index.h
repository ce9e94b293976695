/* Timelake's last-value index, without which Timelake 0.7.0 cannot give latest values. It is one
 * Parquet file that each commit writes whole, so only tables shared with Timelake pay for it. */
#ifndef WRITE_TIMELAKE_INDEX_H
#define WRITE_TIMELAKE_INDEX_H

#include "table/commit/transaction.h"

#define SUMMARY_TIMELAKE_INDEX "timelake.last-value-index"
#define TIMELAKE_INDEX_PREFIX "lvi-"

/* Whether Timelake made the table or has written to it, and can still open it. */
varve_status timelake_writes_table(const struct table_state *state, struct arena *arena,
                                   bool *writes, varve_error *err);

/* Has the commit write a new index if the snapshot that it builds on has one. For a transaction
 * that only adds and removes data files. */
varve_status timelake_index_keep(struct transaction *transaction, varve_error *err);

#endif
