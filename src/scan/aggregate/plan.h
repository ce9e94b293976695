/* The inside of an aggregate, shared by its plan and its readers. */
#ifndef SCAN_AGGREGATE_PLAN_H
#define SCAN_AGGREGATE_PLAN_H

#include "scan/aggregate/aggregate.h"
#include "scan/plan/plan.h"
#include "scan/time_set.h"

/* Groups that may have rows in several parts. A key is the group's encoded columns, those of the
 * series key first, followed by the eight bytes of its bucket. All zero is empty. */
struct group_table {
    struct intern keys;
    struct buf states;
    size_t held_bytes; /* By the states. */
    uint32_t next;     /* After the last one met, since each series meets them in the same order. */
};

static inline size_t group_table_memory(const struct group_table *table)
{
    return intern_memory(&table->keys) + table->states.length + table->held_bytes;
}

/* A source from this on is among a shape's expressions. */
#define FIRST_COMPUTED ((size_t)1 << 30)

struct call_plan {
    size_t state_offset;
    bool settled; /* Metadata has given its answer. */
    bool borrows; /* The state is that of an earlier call. */
};

/* How the request's groups and calls are found in one table. */
struct input_shape {
    const struct view *view;
    const struct stored_groups *stored; /* NULL for the rows themselves. */

    struct type columns; /* To scan. */
    size_t time_column;  /* Or SLOT_NONE. */

    bool *stays_encoded; /* For each column: no call needs it flat. */
    const struct expression **computed;
    size_t computed_count;

    /* For each call, the sources of its inputs, or of its partials. SLOT_NONE for the rest. */
    size_t (*call_columns)[MAX_PARTIALS];

    size_t *key_positions; /* Of the grouping columns that are in the series key. */
    size_t key_count;
    bool by_whole_key;
    bool in_key_order; /* The groups' keys are then the series' own. */
    bool needs_series;
};

/* A scan that is the only source for some times. */
struct input {
    const struct input_shape *shape;
    struct scan *scan;
    struct time_range times;
    size_t first_part;
};

struct finished_part {
    bool finished;
    struct group_table groups;
};

struct aggregate {
    struct parted_read read;
    struct aggregate_request request;
    struct arena arena;
    struct type schema;

    struct call_plan *calls;
    size_t state_size; /* Of all calls of one group. */
    bool holds_bytes;

    /* For aggregate_follows, else 0: where the states have a byte that marks a stand-in. */
    size_t stand_in_offset;

    struct input_shape rows;
    struct input_shape groups;
    struct input *inputs; /* In time order. With none, the read has one empty part. */
    size_t input_count;

    pthread_mutex_t lock; /* Guards the rest. */
    struct finished_part *parts;
    size_t parts_combined;
    struct group_table combined;
};

/* Frees what the states of `count` groups hold. */
void states_release(const struct aggregate *aggregate, uint8_t *states, size_t count);

/* For states that were copied: leaves what they held to the copy. */
static inline void states_disown(const struct aggregate *aggregate, uint8_t *states)
{
    if (aggregate->holds_bytes)
        memset(states, 0, aggregate->state_size);
}

void group_table_reset(const struct aggregate *aggregate, struct group_table *table);

/* Merges `states` into the group with this key, which is added if it is new. If it succeeds they
 * hold nothing any more. */
varve_status group_table_merge(const struct aggregate *aggregate, struct group_table *table,
                               struct slice key, uint8_t *states, varve_error *err);

/* Takes over a part's groups. `*last` says that all parts are now in `combined`, which is then the
 * caller's to read. */
varve_status aggregate_finish_part(struct aggregate *aggregate, size_t part,
                                   struct group_table *groups, bool *last, varve_error *err);

/* One of the groups of a series, in time order. */
struct series_link {
    uint8_t *states;
    int64_t time;
    bool is_given;
    struct measure_state after; /* Scratch. */
};

/* For aggregate_follows, these two give groups their share of the steps across their edges.
 *
 * The first takes groups that follow one another, and does so for those that have all they need
 * among them. It sets their `is_given`. They lie together, and `stand_in` gets the states that the
 * other groups need in their place. The second does the rest, once they are in `combined`. */
void aggregate_follow_inner(const struct aggregate *aggregate, struct series_link *links,
                            size_t count, uint8_t *stand_in);
varve_status aggregate_follow_combined(struct aggregate *aggregate, varve_error *err);

/* Around a focus, all earlier times are one bucket, and all later times another. */
static inline struct time_range aggregate_find_bucket(const struct aggregate *aggregate,
                                                      int64_t time)
{
    const struct aggregate_focus *focus = aggregate->request.focus;

    if (!focus)
        return buckets_find(&aggregate->request.buckets, time);
    if (time < focus->times.first)
        return (struct time_range){INT64_MIN, focus->times.first - 1};
    if (time > focus->times.last)
        return (struct time_range){focus->times.last + 1, INT64_MAX};
    return time_range_common(buckets_find(&aggregate->request.buckets, time), focus->times);
}

static inline struct slice group_key_columns(struct slice key)
{
    return slice_of(key.data, key.length - sizeof(int64_t));
}

/* The start of the group's bucket. */
static inline int64_t group_key_time(struct slice key)
{
    return (int64_t)load_u64(key.data + key.length - sizeof(int64_t));
}

/* Whether a combined group is to be given out. */
static inline bool aggregate_gives(const struct aggregate *aggregate, struct slice key,
                                   const uint8_t *states)
{
    const struct aggregate_focus *focus = aggregate->request.focus;
    const int64_t time = group_key_time(key);

    if (aggregate->stand_in_offset && states[aggregate->stand_in_offset])
        return false;
    return !focus || (focus->times.first <= time && time <= focus->times.last);
}

varve_status aggregate_reader_new(struct parted_read *read, struct part_reader **out,
                                  varve_error *err);

#endif
