/* Finding the other copies of some stored rows. Bounds come first: where no other file can share a
 * row with theirs, nothing is read. Then only their series and times are. */
#ifndef WRITE_COPIES_H
#define WRITE_COPIES_H

#include "scan/time_set.h"
#include "table/commit/next_files.h"
#include "write/marks.h"

/* The files in which to look for copies, by their sequence numbers, both ends included. */
struct rivals {
    int64_t first;
    int64_t last;
};

#define RIVALS_ALL ((struct rivals){INT64_MIN, INT64_MAX})

static inline bool rivals_include(struct rivals rivals, const struct manifest_entry *file)
{
    return file->sequence_number >= rivals.first && file->sequence_number <= rivals.last;
}

/* Sets `shared`, for each of the view's files that is `chosen`, to times that include all at which
 * it may have the same dedup key as a rival. Their ends are crossed if there are none. No I/O. */
varve_status copies_shared_times(const struct view *view, const bool *chosen, struct rivals rivals,
                                 struct time_range *shared, varve_error *err);

struct copy_search {
    struct marks *rows; /* Of a view with dedup or a primary key. */
    struct rivals rivals;

    /* Also look for copies within a file that is not trusted, if `rows` has some of it; or all. */
    bool within_files;
    bool within_whole_files;

    /* Read only the rows' own times in each series, which pays where they are scattered. `rows`
     * must be whole files. */
    bool seeks;

    /* Called for each row that has several copies, one of them in `rows`; from one thread at a
     * time. The first copy is the one that reads give, or that a merged row has the address of. */
    copies_visitor visit;

    /* The search goes through stretches of time in rising order, and calls this, if it is set,
     * after each. Every row that was visited in the stretch passes `searched`, a condition on the
     * dedup key, and none will be visited later that is as old as `last_time`. */
    varve_status (*end_stretch)(void *context, struct predicate searched, int64_t last_time,
                                varve_error *err);
    void *context;

    const varve_progress *progress; /* May be NULL, like the next. */
    struct scan_stats *stats;
    struct arena *arena;
};

varve_status copies_search(const struct copy_search *search, varve_error *err);

/* The table as an attempt at a commit would leave it, with the files of new rows marked whole. It
 * must stay where it is. All zero is empty. */
struct pending {
    struct view base;
    struct next_files files;
    struct view view;
    struct marks new_rows;
};

/* Reset `out` even after a failure. */
varve_status pending_open(const struct transaction *transaction, const struct table_state *base,
                          struct pending *out, varve_error *err);
void pending_reset(struct pending *pending);

#endif
