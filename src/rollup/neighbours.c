/* The figure of a function over steps depends on the readings around its bucket. So a change also
 * changes the figures of the nearest buckets of its series, however far away those are. They are
 * worked out from the states that the rollup holds, which is possible for closed buckets too. */
#include "rollup/neighbours.h"

#include "scan/plan/prune.h"

/* Each round of the search for the nearest readings looks so much further. */
#define GROWTH 64

static struct time_range whole_buckets(const struct rollup *rollup, struct time_range times)
{
    return (struct time_range){buckets_find(&rollup->buckets, times.first).first,
                               buckets_find(&rollup->buckets, times.last).last};
}

static struct time_range add_file_times(const struct view *view, struct time_range times)
{
    for (size_t i = 0; i < view->file_count; i++)
        times = time_range_join(times, prune_file_times(view, &view->files[i]->file));
    return times;
}

varve_status neighbours_init(struct neighbours *self, struct rollup *rollup,
                             const struct time_set *dirty, varve_error *err)
{
    const struct time_range none = {INT64_MAX, INT64_MIN};

    self->rollup = rollup;
    self->bounds = add_file_times(rollup->source, add_file_times(&rollup->view, none));
    if (self->bounds.first <= self->bounds.last)
        self->bounds = whole_buckets(rollup, self->bounds);
    TRY(time_set_add_all(&self->clean, dirty, err));
    TRY(time_set_invert(&self->clean, err));
    TRY(rollup_make_request(rollup, &self->request, err));
    TRY(rollup_match_calls(rollup, &self->request, &self->stored, err));
    self->stored.ranges = self->clean.items;
    self->stored.range_count = self->clean.count;
    return VARVE_OK;
}

void neighbours_reset(struct neighbours *self)
{
    time_set_reset(&self->clean);
}

static varve_status open_groups(struct neighbours *self, struct aggregate_request request,
                                struct time_range window, struct parted_read **out,
                                varve_error *err)
{
    request.focus = &self->focus;
    request.stats = self->stats;
    TRY(time_range_predicate(&self->rollup->arena, request.view->time, window, &request.filter,
                             err));
    return aggregate_open(&request, out, err);
}

static varve_status look_around(struct neighbours *self, const struct stored_groups *stored,
                                struct time_range window, varve_error *err)
{
    struct aggregate_request request = self->request;
    struct batch_source *source;
    struct parted_read *read;
    struct vector *batch;
    varve_status rc;

    request.buckets = (struct buckets){0};
    request.stored = stored;
    TRY(open_groups(self, request, window, &read, err));
    TRY(parted_read_into_source(read, self->progress, &source, err));
    do
        rc = source->next(source, &batch, err);
    while (rc == VARVE_OK && batch);
    source->close(source);
    return rc;
}

/* Widens whole buckets to all the readings that matter to their figures. */
static varve_status find_reach(struct neighbours *self, const struct stored_groups *stored,
                               struct time_range times, struct time_range *reach, varve_error *err)
{
    const struct time_range bounds = self->bounds;
    struct time_range window = times;
    bool earlier = times.first > bounds.first;
    bool later = times.last < bounds.last;

    *reach = times;
    for (int128 span = (int128)times.last - times.first + 1; earlier || later; span *= GROWTH) {
        if (earlier)
            window.first = (int64_t)MAX(times.first - span, (int128)bounds.first);
        if (later)
            window.last = (int64_t)MIN(times.last + span, (int128)bounds.last);
        window = whole_buckets(self->rollup, window);
        self->focus.times = times;
        TRY(look_around(self, stored, window, err));
        *reach = whole_buckets(self->rollup, self->focus.reach);
        earlier = self->focus.wants_earlier && window.first > bounds.first;
        later = self->focus.wants_later && window.last < bounds.last;
    }
    return VARVE_OK;
}

varve_status neighbours_add(struct neighbours *self, struct time_range dirty, struct time_set *out,
                            varve_error *err)
{
    struct stored_groups as_they_were = self->stored;
    struct time_range reach;

    dirty = time_range_common(dirty, self->bounds);
    if (dirty.first > dirty.last)
        return VARVE_OK;
    TRY(find_reach(self, &self->stored, dirty, &reach, err));
    TRY(time_set_add(out, reach, err));

    /* A series may have lost all its rows there. */
    as_they_were.ranges = &TIME_RANGE_ALL;
    as_they_were.range_count = 1;
    TRY(find_reach(self, &as_they_were, dirty, &reach, err));
    return time_set_add(out, reach, err);
}

varve_status neighbours_open(struct neighbours *self, struct time_range times,
                             struct parted_read **out, varve_error *err)
{
    struct aggregate_request request = self->request;
    struct time_range reach;

    TRY(find_reach(self, &self->stored, times, &reach, err));
    request.stored = &self->stored;
    self->focus.times = times;
    return open_groups(self, request, reach, out, err);
}
