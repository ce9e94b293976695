/* The steps between the buckets of a series. */
#include "scan/aggregate/plan.h"

#define NO_GROUP UINT32_MAX

static struct measure_state *state_of(const struct aggregate *self, const struct series_link *link,
                                      size_t call)
{
    return (struct measure_state *)(link->states + self->calls[call].state_offset);
}

/* Makes `state` start with the readings of `earlier`. */
static void prepend(const struct measure_call *call, struct measure_state *state,
                    const struct measure_state *earlier)
{
    struct measure_state joined = measure_settled(call, *earlier);

    measure_merge(call, &joined, state);
    *state = joined;
}

static void note_reach(struct aggregate_focus *focus, const struct measure_call *call,
                       const struct measure_state *beside, bool is_before)
{
    int64_t time;

    if (!measure_reach(call, beside, is_before, &time))
        *(is_before ? &focus->wants_earlier : &focus->wants_later) = true;
    if (beside->started)
        focus->reach = time_range_join(focus->reach, (struct time_range){time, time});
}

static void follow_call(const struct aggregate *self, size_t index, struct series_link *links,
                        size_t count)
{
    const struct measure_call *call = &self->request.calls[index].measure;
    struct aggregate_focus *focus = self->request.focus;
    struct measure_setting setting = {0};
    bool has_readings = false;

    for (size_t i = count; i-- > 0;) {
        links[i].after = setting.after;
        prepend(call, &setting.after, state_of(self, &links[i], index));
    }
    for (const struct series_link *link = links; link < links + count; link++) {
        struct measure_state *state = state_of(self, link, index);
        const struct measure_state own = measure_settled(call, *state);

        if (own.started && link->is_given) {
            const struct time_range bucket = aggregate_find_bucket(self, link->time);

            if (focus && !has_readings)
                note_reach(focus, call, &setting.before, true);
            has_readings = true;
            setting.after = link->after;
            setting.start = bucket.first;
            setting.end = bucket.last + (bucket.last < INT64_MAX);
            measure_follow(call, state, &setting);
        }
        measure_merge(call, &setting.before, &own);
    }
    if (focus && has_readings)
        note_reach(focus, call, &setting.after, false);
}

static void follow_calls(const struct aggregate *self, struct series_link *links, size_t count)
{
    for (size_t i = 0; i < self->request.call_count; i++) {
        if (aggregate_call_follows(&self->request.calls[i]))
            follow_call(self, i, links, count);
    }
}

/* How many groups from one end hold all that the groups further in need of that side. */
static size_t count_outer(const struct aggregate *self, size_t index,
                          const struct series_link *links, size_t count, bool from_start)
{
    const struct measure_call *call = &self->request.calls[index].measure;
    struct measure_state outer = {0};
    size_t taken = 0;
    int64_t time;

    for (; taken < count && !measure_reach(call, &outer, from_start, &time); taken++) {
        if (from_start)
            measure_merge(call, &outer, state_of(self, &links[taken], index));
        else
            prepend(call, &outer, state_of(self, &links[count - 1 - taken], index));
    }
    return taken;
}

void aggregate_follow_inner(const struct aggregate *aggregate, struct series_link *links,
                            size_t count, uint8_t *stand_in)
{
    const struct aggregate_request *request = &aggregate->request;
    size_t first = 0;
    size_t end = count;

    for (size_t i = 0; i < request->call_count; i++) {
        if (!aggregate_call_follows(&request->calls[i]))
            continue;

        const size_t at_start = count_outer(aggregate, i, links, count, true);
        const size_t at_end = count_outer(aggregate, i, links, count, false);
        first = MAX(first, at_start);
        end = MIN(end, count - at_end);
    }
    memset(stand_in, 0, aggregate->state_size);
    stand_in[aggregate->stand_in_offset] = true;
    for (size_t link = first; link < end; link++) {
        links[link].is_given = true;
        for (size_t i = 0; i < request->call_count; i++) {
            if (aggregate_call_follows(&request->calls[i]))
                request->calls[i].function->merge(&request->calls[i],
                                                  stand_in + aggregate->calls[i].state_offset,
                                                  state_of(aggregate, &links[link], i));
        }
    }
    if (first < end)
        follow_calls(aggregate, links, count);
}

/* Parts were combined in order, so the groups of a series have rising numbers. Sets `later` to the
 * group after each, and `oldest` to the first of each series. */
static varve_status chain_groups(const struct intern *keys, uint32_t *later, struct buf *oldest,
                                 varve_error *err)
{
    struct intern series = {0};
    varve_status rc = VARVE_OK;

    for (uint32_t group = keys->count; group-- > 0;) {
        const uint32_t known = series.count;
        uint32_t id;

        TRY_DONE(intern_add(&series, group_key_columns(intern_key(keys, group)), &id, err));
        if (id == known)
            TRY_DONE(buf_append(oldest, &(uint32_t){NO_GROUP}, sizeof(uint32_t), err));
        later[group] = ((uint32_t *)oldest->data)[id];
        ((uint32_t *)oldest->data)[id] = group;
    }
done:
    intern_reset(&series);
    return rc;
}

varve_status aggregate_follow_combined(struct aggregate *aggregate, varve_error *err)
{
    const struct group_table *groups = &aggregate->combined;
    struct aggregate_focus *focus = aggregate->request.focus;
    struct buf oldest = {0};
    struct series_link *links = NULL;
    size_t capacity = 0;
    uint32_t *later;
    varve_status rc;

    if (focus)
        *focus = (struct aggregate_focus){focus->times, focus->times};
    TRY(MEM_NEW(later, groups->keys.count, err));
    TRY_DONE(chain_groups(&groups->keys, later, &oldest, err));
    for (size_t series = 0; series < oldest.length / sizeof(uint32_t); series++) {
        size_t count = 0;

        for (uint32_t id = ((uint32_t *)oldest.data)[series]; id != NO_GROUP; id = later[id]) {
            const struct slice key = intern_key(&groups->keys, id);
            uint8_t *states = groups->states.data + id * aggregate->state_size;

            TRY_DONE(MEM_GROW(links, capacity, count + 1, err));
            links[count++] = (struct series_link){states, group_key_time(key),
                                                  aggregate_gives(aggregate, key, states)};
        }
        follow_calls(aggregate, links, count);
    }
done:
    mem_free(links);
    mem_free(later);
    buf_reset(&oldest);
    return rc;
}
