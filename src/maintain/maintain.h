/* The upkeep of a table: its rollups, retention, compaction, then snapshot expiry and cleanup.
 *
 * Each step is a commit of its own, or several, and is safe beside other writers and maintainers:
 * work that another has made stale is dropped. After a failure the table is whole, and the report
 * holds what was done before it. */
#ifndef MAINTAIN_MAINTAIN_H
#define MAINTAIN_MAINTAIN_H

#include "maintain/partitions.h"
#include "table/warehouse.h"
#include "varve/rollup.h"

/* What routine maintenance of one table found last time, which spares the next a listing. Out of
 * date it only delays a deletion. All zero knows nothing; threads may share one. */
struct upkeep_memo {
    _Atomic int64_t oldest_list_us;
    _Atomic int64_t oldest_version;
};

struct maintain_options {
    /* After an append: only what has fallen due, and a bounded amount of deleting. */
    bool routine;
    bool hurried; /* Routine, while appends keep coming: what gets cheaper by waiting, waits. */
    bool erases;  /* No snapshot or file stays for its age alone; see maintain/erase.h. */
    bool thins_history; /* For a writer, whose commits are many and alike. */
    bool dry_run;
    bool skip_retention;
    bool skip_compaction;
    bool skip_expiry;            /* And all deleting. */
    struct upkeep_memo *memo;    /* May be NULL. */
    struct warehouse *warehouse; /* Where rollups are found. NULL leaves them alone. */
    struct shard shard;
    varve_progress progress;

    /* For retention: the state whose rollups have seen its rows. NULL waits for no rollup. */
    const struct table_state *rolled_up;
};

/* A dry run counts what it would read and remove, but cannot know what would be written. */
struct maintain_report {
    uint64_t rollups_refreshed;
    uint64_t rollup_rows_written;
    uint64_t rollup_rows_refused;

    uint64_t partitions_dropped;
    uint64_t files_dropped;
    uint64_t rows_dropped;
    uint64_t rows_held; /* Past retention, but only by a clock that has leapt. */

    uint64_t files_rewritten;
    uint64_t bytes_rewritten;
    uint64_t files_written;
    uint64_t bytes_written;
    uint64_t duplicates_removed;

    uint64_t snapshots_expired;
    bool day_ended; /* The last snapshot of some day was among them. */
    uint64_t objects_deleted;
    uint64_t versions_deleted;
    uint64_t orphans_deleted;
    uint64_t orphan_bytes;
};

/* As JSON, for mem_free. */
varve_status maintain_report_format(const char *name, bool dry_run,
                                    const struct maintain_report *report, char **out,
                                    varve_error *err);

/* All of these add to `report`. */
varve_status maintain_table(struct table *table, const struct maintain_options *options,
                            struct maintain_report *report, varve_error *err);

/* The steps. */
varve_status maintain_retention(struct table *table, const struct maintain_options *options,
                                struct maintain_report *report, varve_error *err);
varve_status maintain_repartition(struct table *table, const struct maintain_options *options,
                                  struct maintain_report *report, varve_error *err);
varve_status maintain_compaction(struct table *table, const struct maintain_options *options,
                                 struct maintain_report *report, varve_error *err);
varve_status maintain_expiry(struct table *table, const struct maintain_options *options,
                             struct maintain_report *report, varve_error *err);
varve_status maintain_delta_log(struct table *table, const struct maintain_options *options,
                                struct maintain_report *report, varve_error *err);
varve_status maintain_cleanup(struct table *table, const struct maintain_options *options,
                              struct maintain_report *report, varve_error *err);
varve_status maintain_orphans(struct table *table, const struct maintain_options *options,
                              struct maintain_report *report, varve_error *err);

/* Makes a rollup and fills it. A failure takes that back. */
varve_status maintain_create_rollup(struct warehouse *warehouse, const char *name,
                                    const varve_rollup_options *options, varve_error *err);

/* Refreshes the rollups of `state` that are due, and all of them if retention is about to drop
 * rows. `*may_drop` says whether retention should follow: never after a failure. */
varve_status maintain_rollups(struct table *table, const struct table_state *state,
                              const struct maintain_options *options, bool *may_drop,
                              struct maintain_report *report, varve_error *err);

/* Refuses settings that leave a rollup too little time. `*shorter_us` is their retention if it is
 * shorter than the table's, or else SETTING_NONE. */
varve_status retention_check_change(struct warehouse *warehouse, struct table *table,
                                    const varve_property *settings, size_t count,
                                    int64_t *shorter_us, varve_error *err);

/* The rows that a scan would lose if this retention were applied now. */
varve_status retention_count_rows(struct table *table, int64_t retention_us, uint64_t *count,
                                  varve_error *err);

/* For the steps: a view of the newest state that the handle knows, with dedup as the table has it
 * whatever read-dedup says. */
varve_status maintain_view(struct table *table, struct view *view, varve_error *err);

#endif
