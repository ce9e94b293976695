#include "text/time/repeats.h"

#include "base/mem.h"
#include "column/key.h"

/* How far from a change of the clock a row may be and still tell something: a daily reading. */
#define NEIGHBOUR_SECONDS (INT64_C(26) * 3600)

/* As a side of the hour, FORWARD is after it. */
enum direction {
    BACKWARD,
    FORWARD,
};

enum hour_pass {
    PASS_UNKNOWN,
    PASS_EARLIER,
    PASS_LATER,
};

/* The time nearest to the hour on one side, and how many rows have it. */
struct neighbour {
    int64_t gap;  /* To the edge of the two passes. */
    int64_t pace; /* To the next nearest time; 0 if there is none. */
    uint64_t rows;
};

/* The way of one series through one repeated hour, in which times count from its start. A leap is a
 * step of half that hour or more, which a row that is merely late does not take. */
struct walk {
    struct neighbour neighbours[2]; /* These six are by direction. */
    uint64_t steps[2];
    uint64_t leaps[2];
    uint64_t rows_before_leap[2]; /* The first. */
    bool enters[2];               /* Going this way, from a row outside the hour. */
    bool leaves[2];

    int64_t previous;
    int64_t earliest;
    int64_t latest;
    int64_t stride; /* The length of the first step. */
    bool is_uneven;
    bool is_broken; /* It leapt while outside the hour, as from one file to another. */

    int64_t leap[2]; /* The length of the first, by direction. */

    uint64_t hash; /* Of the values of the last row in or near the hour. */
    bool values_vary;
    bool has_copies; /* A time came again with the same values, */
    bool has_rivals; /* or with others. */

    uint64_t rows;
    uint64_t run; /* Of rows with one time. */
    uint64_t longest_run;
    uint64_t rows_placed;
    enum hour_pass placed; /* Of the last row. */
};

/* A time in or near a repeated hour. All three numbers are in the unit of its column. */
struct sighting {
    int64_t start; /* Of the first pass. */
    int64_t shift; /* To the second. */
    int64_t per_second;
    struct zone_change change;
    struct walk *walk; /* NULL if there is no such hour. */
};

void repeats_reset(struct repeats *repeats)
{
    intern_reset(&repeats->keys);
    buf_reset(&repeats->walks);
    buf_reset(&repeats->key);
    intern_reset(&repeats->times);
    buf_reset(&repeats->hashes);
    *repeats = (struct repeats){0};
}

static varve_status sight(struct repeats *repeats, const struct plan *plan, const struct zone *zone,
                          const struct vector *batch, size_t column, size_t row,
                          struct sighting *out, varve_error *err)
{
    const struct vector *times = &batch->children[column];
    const char *name = batch->type->fields[column].name;
    const int64_t per_second = type_is_nanoseconds(times->type) ? NS_PER_SECOND : US_PER_SECOND;
    const int64_t seconds = VECTOR_DATA(int64_t, times)[row] / per_second;
    const struct zone_change change = zone_nearest_change(zone, seconds);
    uint32_t id;

    *out = (struct sighting){.per_second = per_second, .change = change};
    if (change.seconds_back <= 0 || seconds < change.at - NEIGHBOUR_SECONDS ||
        seconds > change.at + NEIGHBOUR_SECONDS ||
        __builtin_mul_overflow(change.at - change.seconds_back, per_second, &out->start))
        return VARVE_OK;
    buf_clear(&repeats->key);
    buf_put(&repeats->key, &change.at, sizeof change.at);
    buf_put(&repeats->key, name, strlen(name) + 1);
    plan_put_series(plan, batch, row, &repeats->key);
    TRY(buf_check(&repeats->key, err));
    TRY(intern_add(&repeats->keys, buf_slice(&repeats->key), &id, err));
    if (id == repeats->walks.length / sizeof(struct walk))
        TRY(buf_append(&repeats->walks, &(struct walk){0}, sizeof(struct walk), err));
    out->shift = change.seconds_back * per_second;
    out->walk = (struct walk *)repeats->walks.data + id;
    return VARVE_OK;
}

static void pass_by(struct walk *walk, int64_t time, int64_t shift)
{
    const enum direction side = time < 0 ? BACKWARD : FORWARD;
    const int64_t gap = side == BACKWARD ? -time : time - 2 * shift;
    struct neighbour *neighbour = &walk->neighbours[side];
    bool *moves = walk->rows ? walk->leaves : walk->enters;

    if (gap < 0)
        return; /* It was written with its offset. */
    if (!neighbour->rows || gap < neighbour->gap)
        *neighbour = (struct neighbour){gap, neighbour->rows ? neighbour->gap - gap : 0};
    else if (gap > neighbour->gap && (!neighbour->pace || gap - neighbour->gap < neighbour->pace))
        neighbour->pace = gap - neighbour->gap;
    neighbour->rows += gap == neighbour->gap;
    moves[FORWARD] = (side == FORWARD) == (walk->rows > 0);
    moves[BACKWARD] = !moves[FORWARD];
}

static void take_step(struct walk *walk, int64_t time, int64_t shift)
{
    const int64_t step = walk->rows ? time - walk->previous : 0;
    const int64_t length = MAX(step, -step);
    const enum direction direction = step > 0 ? FORWARD : BACKWARD;

    if (2 * length >= shift) {
        walk->is_broken |= walk->leaves[FORWARD] || walk->leaves[BACKWARD];
        if (walk->leaps[direction]++ == 0) {
            walk->rows_before_leap[direction] = walk->rows;
            walk->leap[direction] = length;
        }
    }
    walk->leaves[FORWARD] = walk->leaves[BACKWARD] = false;
    walk->steps[direction] += step != 0;
    walk->stride = walk->stride ? walk->stride : length;
    walk->is_uneven |= step && length != walk->stride;
    walk->run = step ? 1 : walk->run + 1;
    walk->longest_run = MAX(walk->longest_run, walk->run);
    walk->earliest = walk->rows ? MIN(walk->earliest, time) : time;
    walk->latest = MAX(walk->latest, time);
    walk->previous = time;
    walk->rows++;
}

/* Compares a row with the one before it, and, in the hour, with the first that had its time. */
static varve_status compare_values(struct repeats *repeats, const struct vector *batch,
                                   size_t column, size_t row, bool is_in_hour, struct walk *walk,
                                   varve_error *err)
{
    const int64_t place[] = {walk - (struct walk *)repeats->walks.data,
                             VECTOR_DATA(int64_t, &batch->children[column])[row]};
    const uint32_t known = repeats->times.count;
    uint32_t id;

    buf_clear(&repeats->key);
    for (size_t i = 0; i < batch->child_count; i++) {
        const struct type *type = &batch->type->fields[i].type;

        if (i == column || type_is_nested(type))
            continue;

        const struct value value = vector_get(&batch->children[i], row);
        key_put_value(&repeats->key, type, &value);
    }
    TRY(buf_check(&repeats->key, err));

    const uint64_t hash = key_hash(buf_slice(&repeats->key));
    walk->values_vary |= walk->hash && walk->hash != hash;
    walk->hash = hash;
    if (!is_in_hour)
        return VARVE_OK;
    TRY(intern_add(&repeats->times, slice_of(place, sizeof place), &id, err));
    if (id == known)
        return buf_append(&repeats->hashes, &hash, sizeof hash, err);
    if (((const uint64_t *)repeats->hashes.data)[id] == hash)
        walk->has_copies = true;
    else
        walk->has_rivals = true;
    return VARVE_OK;
}

varve_status repeats_observe(struct repeats *repeats, const struct plan *plan,
                             const struct text_options *options, struct vector *batch,
                             const struct wall_times *times, varve_error *err)
{
    for (size_t column = 0; column < batch->child_count; column++) {
        const struct vector *values = &batch->children[column];

        for (size_t row = 0; times->is_repeated[column] && row < batch->length; row++) {
            struct sighting seen;

            if (vector_is_null(values, row))
                continue;
            TRY(sight(repeats, plan, options->zone, batch, column, row, &seen, err));
            if (!seen.walk)
                continue;

            const bool is_in_hour = times->is_repeated[column][row];
            TRY(compare_values(repeats, batch, column, row, is_in_hour, seen.walk, err));
            (is_in_hour ? take_step : pass_by)(
                seen.walk, VECTOR_DATA(int64_t, values)[row] - seen.start, seen.shift);
        }
    }
    return VARVE_OK;
}

/* False if nothing tells. */
static bool find_direction(const struct walk *walk, enum direction *out)
{
    const bool forward = walk->enters[FORWARD] || walk->leaves[FORWARD];
    const bool backward = walk->enters[BACKWARD] || walk->leaves[BACKWARD];

    if (forward != backward) {
        *out = forward ? FORWARD : BACKWARD;
        return true;
    }
    *out = walk->steps[FORWARD] >= walk->steps[BACKWARD] ? FORWARD : BACKWARD;
    return walk->steps[FORWARD] != walk->steps[BACKWARD];
}

static uint64_t rows_per_time(const struct walk *walk)
{
    return MAX(walk->neighbours[BACKWARD].rows, walk->neighbours[FORWARD].rows);
}

/* Each time is there twice in a row, though not outside the hour: the rows are hourly, or were
 * sorted by the wall clock. One time twice in a quicker series is a row that was sent again. */
static bool is_paired(const struct walk *walk, int64_t shift)
{
    const uint64_t times = walk->steps[FORWARD] + walk->steps[BACKWARD] + 1;
    const struct neighbour *before = &walk->neighbours[BACKWARD];

    return walk->longest_run == 2 && walk->rows == 2 * times && rows_per_time(walk) == 1 &&
           (times > 1 || !before->rows || 2 * (before->gap + walk->earliest) >= shift);
}

/* Exports that overlap also step back, to rows that were there already. So does a clock under
 * steady values, but at the usual pace; and rows on both sides show that the hour did come twice.
 */
static bool may_be_overlap(const struct walk *walk, enum direction against, int64_t shift,
                           bool is_live)
{
    const bool is_whole = walk->neighbours[BACKWARD].rows && walk->neighbours[FORWARD].rows;

    if (!walk->has_copies || walk->has_rivals)
        return false;
    if (walk->leaps[against] && shift - walk->leap[against] != walk->stride)
        return true;
    return walk->values_vary && !is_whole && !is_live;
}

/* Where the series has both passes, the clock went back where it leaps against its direction. */
static enum hour_pass pass_by_order(const struct walk *walk, int64_t shift, bool is_live)
{
    enum direction direction = FORWARD;
    bool comes_second;

    if (!is_live && (!find_direction(walk, &direction) || walk->is_broken))
        return PASS_UNKNOWN;

    const enum direction against = direction == FORWARD ? BACKWARD : FORWARD;
    if (may_be_overlap(walk, against, shift, is_live))
        return PASS_UNKNOWN;
    if (walk->leaps[against] == 1 || (walk->leaps[against] && is_live))
        comes_second = walk->rows_placed >= walk->rows_before_leap[against];
    else if (!walk->steps[against] && is_paired(walk, shift))
        comes_second = walk->rows_placed % 2;
    else
        return PASS_UNKNOWN;
    return comes_second == (direction == FORWARD) ? PASS_LATER : PASS_EARLIER;
}

/* Whether `step` suits the pace of the series better than a step that is longer by `shift`. */
static bool continues(const struct walk *walk, const struct neighbour *side, int64_t step,
                      int64_t shift)
{
    const int64_t pace = walk->stride ? walk->stride : side->pace;

    return step <= shift && (pace ? 2 * pace < 2 * step + shift : 2 * step < shift);
}

/* Where it has one pass, that is the one that continues the rows next to it. */
static enum hour_pass pass_by_neighbours(const struct walk *walk, int64_t shift)
{
    const struct neighbour *before = &walk->neighbours[BACKWARD];
    const struct neighbour *after = &walk->neighbours[FORWARD];
    const int64_t step_in = before->gap + walk->earliest;       /* To the first pass. */
    const int64_t step_out = after->gap + shift - walk->latest; /* From the second. */
    enum direction direction;

    find_direction(walk, &direction);
    if (walk->steps[direction == FORWARD ? BACKWARD : FORWARD] ||
        walk->longest_run > rows_per_time(walk))
        return PASS_UNKNOWN;
    if (!after->rows)
        return continues(walk, before, step_in, shift) ? PASS_EARLIER : PASS_UNKNOWN;
    if (!before->rows)
        return continues(walk, after, step_out, shift) ? PASS_LATER : PASS_UNKNOWN;

    /* Even steps on the wall clock come from a source that has each time once. */
    if (step_in == step_out && !walk->is_uneven && (!walk->stride || walk->stride == step_in))
        return PASS_EARLIER;
    if (!walk->stride && step_in == step_out + shift)
        return PASS_EARLIER;
    return !walk->stride && step_in + shift == step_out ? PASS_LATER : PASS_UNKNOWN;
}

/* A row of a live feed is mostly of this moment. */
static enum hour_pass pass_by_clock(const struct sighting *seen, int64_t time, int64_t now_us)
{
    const int64_t age = now_us / US_PER_SECOND - time / seen->per_second;
    const int64_t slack = seen->change.seconds_back / 6;

    if (age >= -slack && age <= slack)
        return PASS_EARLIER;
    return age >= seen->change.seconds_back - slack && age <= seen->change.seconds_back + slack
               ? PASS_LATER
               : PASS_UNKNOWN;
}

static enum hour_pass choose_pass(const struct repeats *repeats, const struct text_options *options,
                                  const struct sighting *seen, int64_t time)
{
    const struct walk *walk = seen->walk;
    enum hour_pass pass =
        repeats->is_live ? pass_by_clock(seen, time, options->now_us) : PASS_UNKNOWN;

    if (!pass)
        pass = pass_by_order(walk, seen->shift, repeats->is_live);
    if (!pass && options->clock_change)
        pass = options->clock_change == CLOCK_CHANGE_AFTER ? PASS_LATER : PASS_EARLIER;
    if (!pass && (walk->placed == PASS_LATER || !walk->steps[BACKWARD]))
        pass = walk->placed;
    if (!pass)
        pass = pass_by_neighbours(walk, seen->shift);
    if (!pass && repeats->is_first_load && !rows_per_time(walk) && walk->longest_run == 1)
        pass = PASS_EARLIER;
    return pass;
}

static varve_status refuse_time(const struct field *field, const struct sighting *seen,
                                int64_t time, varve_error *err)
{
    const int64_t wall = time / seen->per_second + seen->change.offset_before;
    struct buf text = {0};

    value_format(type_primitive(TYPE_TIMESTAMP), &(struct value){.integer = wall * US_PER_SECOND},
                 &text);
    error_write(err, VARVE_INVALID,
                "column '%s': the clocks showed %s twice, and the rows of its series do not tell "
                "which is meant; give --clock-change before for the first time, or after for the "
                "second",
                field->name, buf_text(&text));
    buf_reset(&text);
    return VARVE_INVALID;
}

varve_status repeats_place(struct repeats *repeats, const struct plan *plan,
                           const struct text_options *options, struct vector *batch,
                           struct wall_times *times, varve_error *err)
{
    for (size_t column = 0; times->counts.repeated && column < batch->child_count; column++) {
        for (size_t row = 0; times->is_repeated[column] && row < batch->length; row++) {
            int64_t *time = &VECTOR_DATA(int64_t, &batch->children[column])[row];
            struct sighting seen;

            if (!times->is_repeated[column][row])
                continue;
            TRY(sight(repeats, plan, options->zone, batch, column, row, &seen, err));

            const enum hour_pass pass =
                seen.walk ? choose_pass(repeats, options, &seen, *time) : PASS_UNKNOWN;
            if (!pass)
                return refuse_time(&batch->type->fields[column], &seen, *time, err);
            seen.walk->placed = pass;
            seen.walk->rows_placed++;
            if (pass == PASS_LATER) {
                *time += seen.shift;
                times->counts.later++;
                repeats->is_first_load = false;
            }
        }
    }
    return VARVE_OK;
}
