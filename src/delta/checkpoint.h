/* Writing checkpoints, and deleting the part of a log that they have made unnecessary. */
#ifndef DELTA_CHECKPOINT_H
#define DELTA_CHECKPOINT_H

#include "base/intern.h"
#include "delta/log.h"
#include "table/state.h"

/* Of a replayed log's newest version: sidecars, then the checkpoint, then the hint. */
varve_status checkpoint_write(const struct delta_log *log, bool v2, varve_error *err);

/* Adds the data files that any version still in the table's log names. Keys end in a zero byte. */
varve_status delta_named_files(const struct table_state *state, struct intern *locations,
                               varve_error *err);

/* Deletes the log before the newest checkpoint that the table's snapshot settings have outlived, or
 * `at_once` the newest of all, and the sidecars that only it needed. Adds the data files that the
 * deleted versions removed. */
varve_status delta_log_trim(const struct table_state *state, bool at_once, struct intern *released,
                            varve_error *err);

#endif
