#include "text/repeats.h"

#include "base/mem.h"
#include "column/key.h"

enum direction {
    FORWARD,
    BACKWARD,
};

/* The way of one series through one repeated hour. A leap is a step of half that hour or more,
 * which a row that is merely late does not take. */
struct walk {
    int64_t previous;
    uint64_t rows;
    uint64_t steps[2]; /* These three are by direction. */
    uint64_t leaps[2];
    uint64_t rows_before_leap[2]; /* The first. */
    uint64_t rows_placed;
};

/* A row whose time the clock showed twice. */
struct repeated_row {
    int64_t *time;
    int64_t shift; /* To the later occurrence, in the unit of the time. */
    struct walk *walk;
};

void repeats_reset(struct repeats *repeats)
{
    intern_reset(&repeats->keys);
    buf_reset(&repeats->walks);
    buf_reset(&repeats->key);
    *repeats = (struct repeats){0};
}

static struct vector *find_times(const struct plan *plan, struct vector *batch)
{
    for (size_t i = 0; i < batch->child_count; i++) {
        if (plan->reading.children[i].is_time_column)
            return &batch->children[i];
    }
    return NULL;
}

/* The same bytes for a series in every piece of a feed, whichever columns that has. */
static void put_series(const struct plan *plan, const struct vector *batch, uint32_t row,
                       struct buf *key)
{
    buf_put(key, &plan->measurement.length, sizeof plan->measurement.length);
    buf_put(key, plan->measurement.data, plan->measurement.length);
    for (uint32_t tag = 0; tag < plan->key_tags.count; tag++) {
        for (size_t i = 0; i < batch->child_count; i++) {
            const struct field *field = &batch->type->fields[i];

            if (type_is_nested(&field->type) || vector_is_null(&batch->children[i], row) ||
                !slice_equal(intern_key(&plan->key_tags, tag), slice_of_text(field->name)))
                continue;

            const struct value value = vector_get(&batch->children[i], row);
            buf_put(key, &tag, sizeof tag);
            key_put_value(key, &field->type, &value);
        }
    }
}

static varve_status find_row(struct repeats *repeats, const struct plan *plan,
                             const struct zone *zone, struct vector *batch, uint32_t row,
                             struct repeated_row *out, varve_error *err)
{
    struct vector *times = find_times(plan, batch);
    const int64_t per_second = type_is_nanoseconds(times->type) ? NS_PER_SECOND : US_PER_SECOND;
    int64_t *time = &VECTOR_DATA(int64_t, times)[row];
    const int64_t seconds = *time / per_second - (*time % per_second < 0);
    const struct zone_repeat repeat = zone_find_repeat(zone, seconds);
    uint32_t id;

    buf_clear(&repeats->key);
    TRY(buf_append(&repeats->key, &repeat.at, sizeof repeat.at, err));
    put_series(plan, batch, row, &repeats->key);
    TRY(buf_check(&repeats->key, err));
    TRY(intern_add(&repeats->keys, buf_slice(&repeats->key), &id, err));
    if (id == repeats->walks.length / sizeof(struct walk))
        TRY(buf_append(&repeats->walks, &(struct walk){0}, sizeof(struct walk), err));
    *out = (struct repeated_row){time, repeat.seconds * per_second,
                                 (struct walk *)repeats->walks.data + id};
    return VARVE_OK;
}

static void take_step(const struct repeated_row *row)
{
    struct walk *walk = row->walk;
    const int64_t step = walk->rows ? *row->time - walk->previous : 0;
    const enum direction direction = step > 0 ? FORWARD : BACKWARD;

    walk->steps[direction] += step != 0;
    if (step && 2 * MAX(step, -step) >= row->shift && walk->leaps[direction]++ == 0)
        walk->rows_before_leap[direction] = walk->rows;
    walk->previous = *row->time;
    walk->rows++;
}

varve_status repeats_observe(struct repeats *repeats, const struct plan *plan,
                             const struct zone *zone, struct vector *batch,
                             const struct wall_times *times, varve_error *err)
{
    const int64_t *values = VECTOR_DATA(int64_t, find_times(plan, batch));

    if (!repeats->has_times)
        repeats->first_time = values[0];
    repeats->last_time = values[batch->length - 1];
    repeats->has_times = true;
    for (size_t i = 0; i < times->repeated_row_count; i++) {
        struct repeated_row row;

        TRY(find_row(repeats, plan, zone, batch, times->repeated_rows[i], &row, err));
        take_step(&row);
    }
    return VARVE_OK;
}

/* The clock stepped back where the series leaps against its own direction, if it does so once. A
 * logger that writes every hour shows that step as one time written twice. */
static bool is_in_later_pass(const struct repeats *repeats, const struct walk *walk,
                             uint64_t position)
{
    const uint64_t *steps = walk->steps;
    const bool runs_backward = steps[FORWARD] == steps[BACKWARD]
                                   ? repeats->last_time < repeats->first_time
                                   : steps[FORWARD] < steps[BACKWARD];
    const bool is_newest_first = runs_backward && !repeats->is_live;
    const enum direction against = is_newest_first ? FORWARD : BACKWARD;
    uint64_t rows_before;

    if (walk->leaps[against] == 1 || (walk->leaps[against] && repeats->is_live))
        rows_before = walk->rows_before_leap[against];
    else if (walk->rows == 2 && !steps[FORWARD] && !steps[BACKWARD])
        rows_before = 1;
    else
        return false;
    return (position < rows_before) == is_newest_first;
}

varve_status repeats_place(struct repeats *repeats, const struct plan *plan,
                           const struct zone *zone, struct vector *batch, struct wall_times *times,
                           varve_error *err)
{
    for (size_t i = 0; i < times->repeated_row_count; i++) {
        struct repeated_row row;

        TRY(find_row(repeats, plan, zone, batch, times->repeated_rows[i], &row, err));
        if (is_in_later_pass(repeats, row.walk, row.walk->rows_placed++)) {
            *row.time += row.shift;
            times->counts.later++;
        }
    }
    return VARVE_OK;
}
