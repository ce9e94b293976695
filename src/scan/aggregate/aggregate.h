/* Aggregates by series and time bucket, computed on the scan's sorted runs.
 *
 * When the groups are by the whole series key, most of them lie within one part of the scan and are
 * given out as soon as their rows have passed. Only the rest go through a hash table, in which the
 * parts are combined in order, so the result does not depend on how threads were scheduled. */
#ifndef SCAN_AGGREGATE_AGGREGATE_H
#define SCAN_AGGREGATE_AGGREGATE_H

#include "scan/aggregate/buckets.h"
#include "scan/aggregate/function.h"
#include "scan/scan.h"
#include "varve/aggregate.h"

/* Binds a call of the public API to a view. Its text is copied into the arena. */
varve_status aggregate_call_from_public(struct arena *arena, const struct view *view,
                                        const varve_aggregate *given, struct aggregate_call *call,
                                        varve_error *err);

/* A column by its name, for which `*computed` is NULL; or else an expression and its result. */
varve_status aggregate_bind_input(struct arena *arena, const struct view *view, const char *text,
                                  const struct field **field, const struct expression **computed,
                                  varve_error *err);

/* A table of finer groups, which stands in for the rows of some times. Its time is the start of a
 * bucket. Each of its buckets in `ranges` must lie within one bucket of the request, and within or
 * outside each of the filter's terms on time; the other terms must be on its keys, or follow from
 * its own filter. */
struct stored_groups {
    const struct view *view;
    const struct field *const *keys; /* For each column of the rows' series key; may hold NULL. */
    const struct field *(
        *partials)[MAX_PARTIALS];    /* For each call; see scan/aggregate/partials.h. */
    const struct time_range *ranges; /* Rising and apart. */
    size_t range_count;
    struct predicate filter; /* On the rows; all that went into the groups have passed it. */
};

/* Asks for the groups of some whole buckets only. The other rows that pass the filter serve the
 * calls that follow, as what lies around those buckets. */
struct aggregate_focus {
    struct time_range times;

    /* Set by the time that the first group is given, for the series that have readings there. */
    struct time_range reach; /* `times`, and the readings around them that matter. */
    bool wants_earlier;      /* Readings before those that pass the filter could matter too. */
    bool wants_later;
};

/* What it points to must outlive the read. */
struct aggregate_request {
    const struct view *view;
    struct predicate filter;

    const struct field *const *group_by;
    size_t group_count;

    /* For each of those, NULL if it is a column of the series key, else what gives it. NULL if they
     * all are. */
    const struct expression *const *group_values;
    bool partial_groups; /* As in varve/aggregate.h. */

    struct buckets buckets;
    const char *bucket_name; /* NULL for "bucket". */

    const struct aggregate_call *calls; /* Already bound. */
    size_t call_count;

    const struct stored_groups *stored; /* May be NULL. */
    struct aggregate_focus *focus;      /* NULL unless some call follows. */
    struct scan_stats *stats;           /* May be NULL. */
};

static inline const char *aggregate_route(const struct aggregate_request *request)
{
    return request->stored ? "rollup" : "aggregate";
}

/* Whether the result of a bucket depends on the buckets around it. */
static inline bool aggregate_follows(const struct aggregate_request *request)
{
    bool follows = false;

    for (size_t i = 0; i < request->call_count; i++)
        follows |= aggregate_call_follows(&request->calls[i]);
    return follows && (buckets_divide_time(&request->buckets) || request->focus);
}

/* The columns of the result: those grouped by, the bucket if time is divided, then the calls. */
varve_status aggregate_schema(const struct aggregate_request *request, struct arena *arena,
                              struct type *out, varve_error *err);

/* One row for each group, in no order; exactly one if nothing is grouped by. Every part must be
 * read, because whichever finishes last also gives the groups that were combined. */
varve_status aggregate_open(const struct aggregate_request *request, struct parted_read **out,
                            varve_error *err);

/* The groups of at least the newest `count` buckets that have rows. */
varve_status aggregate_newest_open(const struct aggregate_request *request, uint64_t count,
                                   const varve_progress *progress, struct parted_read **out,
                                   varve_error *err);

#endif
