/* A note of which files a table had, from which to tell later at which times it has changed.
 *
 * There are three ways to tell, from the most exact down:
 *   1. While the snapshots since the mark are all there, and only appended, compacted or applied
 *      retention, they name the new files. A small change names its times.
 *   2. Once some have expired, the table may still be in the same chain (table/chain.h). New rows
 *      are then in the files with higher sequence numbers, perhaps beside old ones.
 *   3. After any other change, or a rollback, the files are compared with the mark's digests,
 *      one for each stretch of time. That trusts no writer, but takes a compaction for a change. */
#ifndef ROLLUP_MARK_H
#define ROLLUP_MARK_H

#include "base/json_reader.h"
#include "scan/aggregate/aggregate.h"
#include "scan/scan.h"
#include "scan/time_set.h"

/* Some files, by where their times start: from `times.first` until the next stretch does. */
struct stretch {
    struct time_range times;
    uint64_t digest;
};

struct mark {
    int64_t snapshot_id; /* Or SNAPSHOT_NONE. */
    int64_t sequence_number;
    int64_t chain_id;
    struct stretch *stretches;
    size_t stretch_count;
};

/* A mark of the view as it is. */
varve_status mark_view(struct arena *arena, const struct view *view, struct mark *out,
                       varve_error *err);

/* Fills in the stretches of what the view's table will be, once its data files that meet `replaced`
 * have made way for `added`. */
varve_status mark_outcome(struct arena *arena, const struct view *view,
                          const struct time_set *replaced, const struct data_file *added,
                          size_t added_count, struct mark *mark, varve_error *err);

static inline bool mark_is_current(const struct mark *mark, const struct view *view)
{
    return mark->snapshot_id == (view->snapshot ? view->snapshot->id : SNAPSHOT_NONE);
}

/* Adds to `changed` at least the times at which the view's rows differ from those marked, other
 * than by retention. Small new files are read to learn which `buckets` they touch. `stats` may be
 * NULL. */
varve_status mark_find_changes(const struct mark *mark, const struct view *view,
                               const struct buckets *buckets, struct scan_stats *stats,
                               struct time_set *changed, varve_error *err);

/* Adds the buckets that a request with no groups and no calls finds rows in. */
varve_status mark_read_buckets(const struct aggregate_request *request, struct time_set *out,
                               varve_error *err);

/* The time before which retention may have dropped rows, or INT64_MIN. */
int64_t mark_expired_before(const struct mark *mark, const struct view *view);

void mark_put_json(const struct mark *mark, struct json_writer *json);
struct mark mark_read(struct json_reader *reader, const json_t *object);

#endif
