/* Rollups: tables that hold one row for each group of another table's rows, by time bucket.
 *
 * A refresh commits its rows together with a mark of the source that it read, and one of the
 * rollup that it left. A bucket is clean while neither table has changed there since. Buckets that
 * have lost rows to retention, in either table, are closed: not computed again while
 * the rows are gone. Queries are routed only to buckets that come after all of those.
 *
 * All times here are in microseconds. */
#ifndef ROLLUP_ROLLUP_H
#define ROLLUP_ROLLUP_H

#include "rollup/definition.h"
#include "rollup/mark.h"
#include "scan/aggregate/aggregate.h"
#include "table/warehouse.h"

#define PROPERTY_ROLLUP_PROGRESS "varve.rollup-progress"

/* Each range of times costs a scan of its own. */
#define ROLLUP_MAX_RANGES 32

static inline bool is_rollup(const struct metadata *metadata)
{
    return properties_get(&metadata->properties, PROPERTY_ROLLUP) != NULL;
}

/* Under the rules 1, the largest of the readings at one time counted as the last, and the figure of
 * a bucket ended at its last reading. */
#define ROLLUP_RULES 2

struct rollup_progress {
    struct mark source;
    struct mark own;
    int64_t rules; /* By which the rollup was computed. */
    int64_t refreshed_us;
    int64_t closed_before_us;
    struct time_set backfilled; /* Buckets before that which are still open. Not to be reset. */
    int64_t rows_refused;       /* In all, for having come to closed buckets. */
};

struct derived_column {
    const struct field *column;
    const struct expression *expression; /* Of the rollup's keys, bucket and calls. */
};

/* One version of a rollup. It must stay where it is. All zero is empty. */
struct rollup {
    struct table *table;
    struct view view;
    struct arena arena;
    struct rollup_definition definition;
    struct buckets buckets;
    bool has_progress; /* False before the first refresh, and if the record of it is damaged. */
    struct rollup_progress progress;

    /* Set by rollup_bind. Calls and keys have the names of the rollup's columns. */
    const struct view *source;
    const struct field **keys; /* For each column of the source's series key: ours, or NULL. */
    struct aggregate_call *calls;
    const struct field **call_columns;
    size_t call_count;
    struct derived_column *derived;
    size_t derived_count;
    struct predicate filter; /* On the source. */
};

/* `max_age_us` is as for table_current. VARVE_INVALID if the table is no rollup. Reset `rollup`
 * even after a failure. */
varve_status rollup_load(struct table *table, int64_t max_age_us, struct rollup *rollup,
                         varve_error *err);
void rollup_reset(struct rollup *rollup);

/* Opens a table that the source lists. `*out` is NULL if it is gone or going, or is not that
 * source's. */
varve_status rollup_open_listed(struct warehouse *warehouse, const char *name,
                                const struct metadata *source, struct table **out,
                                varve_error *err);

/* Finds the definition's columns in both tables. Borrows `source`. */
varve_status rollup_bind(struct rollup *rollup, const struct view *source, varve_error *err);

/* The newest versions of a rollup and its source, bound. It must stay where it is. */
struct rollup_pair {
    struct rollup rollup;
    struct table *source_table;
    struct view source;
};

/* Reset `pair` even after a failure. */
varve_status rollup_pair_load(struct warehouse *warehouse, struct table *table,
                              struct rollup_pair *pair, varve_error *err);
void rollup_pair_reset(struct rollup_pair *pair);

/* From here to rollup_find_dirty, the rollup must be bound. */

/* The aggregate that gives the rollup's groups, with no filter yet. */
varve_status rollup_make_request(struct rollup *rollup, struct aggregate_request *out,
                                 varve_error *err);

/* The filter for those of some times. */
varve_status rollup_make_filter(struct rollup *rollup, struct time_range times,
                                struct predicate *out, varve_error *err);

/* Replaces a source of such groups with one that has the derived columns too. Close `*groups` even
 * after a failure. */
varve_status rollup_derive(const struct rollup *rollup, struct batch_source **groups,
                           varve_error *err);

/* Takes off the start of `rest` the buckets of one chunk of the rollup, which bounds the groups
 * held in memory. False when the source has no more files there. */
bool rollup_take_chunk(const struct rollup *rollup, struct time_range *rest,
                       struct time_range *chunk);

/* Fills in all of `out` but its ranges, or says which call of the request the rollup lacks. */
varve_status rollup_match_calls(struct rollup *rollup, const struct aggregate_request *request,
                                struct stored_groups *out, varve_error *err);

/* Whether the figures of a bucket depend on the buckets around it; see refresh.c. */
bool rollup_follows(const struct rollup *rollup);

/* The start of the first bucket past all that retention has dropped. */
int64_t rollup_open_from(const struct rollup *rollup);

/* The buckets before it that have figures and are open all the same. The rollup owns the set. */
struct time_set rollup_backfilled(const struct rollup *rollup);

/* Sorts the buckets of `changed` that come before it into two empty sets. Those in which neither
 * table has rows may be left out. */
varve_status rollup_split_old(const struct rollup *rollup, const struct time_set *changed,
                              struct time_set *open, struct time_set *closed, varve_error *err);

/* Sets `out` to whole buckets that include all that are not clean. */
varve_status rollup_find_changes(const struct rollup *rollup, struct scan_stats *stats,
                                 struct time_set *out, varve_error *err);

/* The same from rollup_open_from on, in few ranges. */
varve_status rollup_find_dirty(const struct rollup *rollup, struct scan_stats *stats,
                               struct time_set *out, varve_error *err);

/* Adds to `*count` the rows of the view at these times that pass `filter`, which may be NULL. */
varve_status rollup_count_rows(const struct view *files, const struct time_set *times,
                               const struct predicate *filter, uint64_t *count, varve_error *err);

/* Of the rows that a snapshot added, those that a closed bucket cannot take, or that are past the
 * table's retention and that no rollup is sure to keep. `*count` comes in as the number past
 * retention, and stays so if the table has no rollup, and after a failure. */
varve_status rollups_count_unkept(struct warehouse *warehouse, struct table *table,
                                  int64_t snapshot_id, uint64_t *count, varve_error *err);

/* Whether a file that a snapshot added or removed reaches into a closed bucket. */
varve_status rollups_miss_change(struct warehouse *warehouse, struct table *table,
                                 int64_t snapshot_id, bool *out, varve_error *err);

/* The text of PROPERTY_ROLLUP_PROGRESS, for mem_free. */
varve_status rollup_progress_encode(const struct rollup_progress *progress, char **out,
                                    varve_error *err);

/* Writes a JSON object about a rollup: its source, its bucket and how fresh it is. */
varve_status rollup_describe(struct table *table, struct json_writer *json, varve_error *err);

/* Fails if the rollup can no longer be refreshed, or if its clean buckets disagree with the source
 * in their groups, counts, extremes or sums of integers. */
varve_status rollup_check(struct warehouse *warehouse, struct table *table,
                          const varve_progress *progress, varve_error *err);

/* Creating. */

/* Makes the table, which its first refresh lists in its source. Gives NULL if `if_not_exists` lets
 * a rollup pass that is there. */
varve_status rollup_create(struct warehouse *warehouse, const char *name,
                           const varve_rollup_options *options, struct table **out,
                           varve_error *err);

/* The name of a rollup's source, in the arena. VARVE_INVALID for a table that is no rollup. */
varve_status rollup_find_source(struct warehouse *warehouse, const char *name, struct arena *arena,
                                const char **source, varve_error *err);

/* Adds a name to a table's list of rollups, or removes it. */
varve_status rollup_set_listed(struct table *source, const char *name, bool listed,
                               varve_error *err);

/* Guarding against changes to a table. The second is a check for write_reshape. */

varve_status rollups_check_retention(struct warehouse *warehouse, const struct table_state *source,
                                     int64_t retention_us, varve_error *err);
varve_status rollups_check_change(struct warehouse *warehouse, const struct table_state *base,
                                  const struct table_state *next, varve_error *err);

/* Refreshing. */

struct refresh_options {
    bool full; /* Every bucket that is not closed counts as dirty. */
    bool dry_run;
    varve_progress progress;
};

struct refresh_report {
    uint64_t rollups;      /* That had dirty buckets. */
    uint64_t rows_read;    /* Of the source. */
    uint64_t rows_written; /* Computed afresh. */
    uint64_t rows_refused;
};

/* Computes the dirty buckets again and replaces them in one commit. Safe beside other writers and
 * refreshers. Adds to `report`. */
varve_status rollup_refresh(struct warehouse *warehouse, struct table *table,
                            const struct refresh_options *options, struct refresh_report *report,
                            varve_error *err);

/* Following the source. The rollup must be bound. */

/* Whether it lacks a type that the source now calls for, or a key without which it would mix the
 * series that one of its functions follows. Their times may then differ in unit, so ask first. */
bool rollup_is_behind(const struct rollup *rollup);

/* Makes a commit that mends one or the other. The rollup must then be loaded again. */
varve_status rollup_catch_up(const struct rollup *rollup, varve_error *err);

/* Fails unless all its figures could take those types. */
varve_status rollup_check_can_catch_up(const struct rollup *rollup, varve_error *err);

/* Routing. */

/* The choice of a rollup for one aggregate. It must stay where it is. All zero is empty. */
struct rollup_route {
    const struct stored_groups *stored; /* NULL if there is none. */
    char *note; /* What was chosen, or why nothing was. NULL if the table has no rollups. */
    struct route_candidate *chosen;
};

/* A rollup that cannot be read is passed over; only a lack of memory fails. The route borrows from
 * the request. */
varve_status rollup_route(struct warehouse *warehouse, const struct aggregate_request *request,
                          struct rollup_route *route, varve_error *err);
void rollup_route_reset(struct rollup_route *route);

#endif
