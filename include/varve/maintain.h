/* Upkeep on demand. Appends do the routine part of it themselves unless auto-maintain is off. */
#ifndef VARVE_MAINTAIN_H
#define VARVE_MAINTAIN_H

#include "varve/table.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_maintain_options {
    size_t struct_size;
    bool dry_run; /* Only report what would be read and removed. */
    bool skip_retention;
    bool skip_compaction;
    bool skip_expiry; /* Keep all snapshots, and delete nothing. */

    /* For `shard_count` workers, each with its own index from 0: they compact different partitions,
     * and worker 0 does the rest. */
    uint32_t shard_index;
    uint32_t shard_count;

    varve_progress progress;

    /* For a timer: only what has fallen due, as after an append, and nothing if auto-maintain is
     * off. */
    bool routine;
} varve_maintain_options;

/* Applies retention, compacts every partition, expires snapshots and deletes what is due. It is
 * safe beside other writers and maintainers, and commits step by step, so a failure or a
 * cancellation keeps what was done.
 *
 * `*report` is a JSON object of counts, for varve_free. `report` may be NULL. */
VARVE_API varve_status varve_table_maintain(varve_table *table,
                                            const varve_maintain_options *options, char **report,
                                            varve_error *err);

/* Returns once the thread of background-maintenance is idle, with the failure of any
 * run that no append has reported yet. With `cancel` the work is abandoned, which harms nothing.
 * Closing the lake waits too, but cannot report. */
VARVE_API varve_status varve_lake_finish_maintenance(varve_lake *lake, bool cancel,
                                                     varve_error *err);

/* For a program that deletes rows by their age: the time that is `age_us` before the clock. The
 * system's clock may have jumped ahead, so pauses between commits that come to more than that age
 * are noted in the table, and left out until they have stood for a day or for the age. */
VARVE_API varve_status varve_table_time_ago(varve_table *table, int64_t age_us, int64_t *time_us,
                                            varve_error *err);

typedef struct varve_check_options {
    size_t struct_size;
    varve_progress progress;
} varve_check_options;

/* Reads the whole table and verifies its files, checksums, order, counts, bounds and derived
 * objects. It changes nothing.
 *
 * `*report` is a JSON object, for varve_free, in which `ok` is the verdict and `problems` names
 * what is wrong. If `report` is NULL, the first problem is returned as VARVE_CORRUPT. */
VARVE_API varve_status varve_table_check(varve_table *table, const varve_check_options *options,
                                         char **report, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
