/* The inside of an aggregate, shared by its plan and its readers. */
#ifndef SCAN_AGGREGATE_PLAN_H
#define SCAN_AGGREGATE_PLAN_H

#include "scan/aggregate.h"
#include "scan/plan.h"
#include "scan/time_set.h"

/* Groups that may have rows in several parts. A key is the group's encoded columns followed by the
 * eight bytes of its bucket. All zero is empty. */
struct group_table {
    struct intern keys;
    struct buf states;
};

void group_table_reset(struct group_table *table);

struct call_plan {
    size_t state_offset;
    bool settled; /* Metadata has given its answer. */
};

/* How the request's groups and calls are found in one table. */
struct input_shape {
    const struct view *view;
    const struct stored_groups *stored; /* NULL for the rows themselves. */

    struct type columns; /* To scan. */
    size_t time_column;  /* Or SLOT_NONE. */

    /* For each call, among those scanned: its input, or its partials. SLOT_NONE for the rest. */
    size_t (*call_columns)[MAX_PARTIALS];

    size_t *key_positions; /* Of each grouping column in the series key. */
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

    struct input_shape rows;
    struct input_shape groups;
    struct input *inputs; /* In time order. With none, the read has one empty part. */
    size_t input_count;

    pthread_mutex_t lock; /* Guards the rest. */
    struct finished_part *parts;
    size_t parts_combined;
    struct group_table combined;
};

/* Fills in the shapes and the inputs, and counts their parts. */
varve_status aggregate_plan_inputs(struct aggregate *self, varve_error *err);

/* Merges `states` into the group with this key, which is added if it is new. */
varve_status group_table_merge(const struct aggregate *aggregate, struct group_table *table,
                               struct slice key, const uint8_t *states, varve_error *err);

/* Takes over a part's groups. `*last` says that all parts are now in `combined`, which is then the
 * caller's to read. */
varve_status aggregate_finish_part(struct aggregate *aggregate, size_t part,
                                   struct group_table *groups, bool *last, varve_error *err);

varve_status aggregate_reader_new(struct parted_read *read, struct part_reader **out,
                                  varve_error *err);

#endif
