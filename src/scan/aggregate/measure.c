/* The arithmetic of the measures. All but the extremes add something up over the steps from each
 * reading to the next, so two states merge by taking the one step between them. */
#include "scan/aggregate/measure.h"

#include <math.h>
#include <strings.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"

/* So that each rule gets a loop of its own, with no switch in it. */
#define SPECIALISED static inline __attribute__((always_inline))

/* In the order of value.h. */
static inline bool is_above(double a, double b)
{
    return a > b || (isnan(a) && !isnan(b));
}

static inline bool is_same(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

static inline uint64_t elapsed(int64_t from, int64_t to)
{
    return (uint64_t)to - (uint64_t)from;
}

/* What a gap or flatline from one time to another adds to the total. */
static inline double score(const struct measure_call *call, int64_t from, int64_t to)
{
    if (elapsed(from, to) <= call->longest)
        return 0;
    return call->measure->counts ? 1 : (double)elapsed(from, to);
}

/* The first run may have begun in an earlier state, so it is scored only at the finish. */
static inline void end_run(const struct measure_call *call, struct measure_state *state,
                           int64_t end, int64_t next_start)
{
    if (state->changed)
        state->total += score(call, state->tail_start, end);
    else
        state->head_end = end;
    state->changed = true;
    state->tail_start = next_start;
}

SPECIALISED void step(enum measure_rule rule, const struct measure_call *call,
                      struct measure_state *state, struct reading to)
{
    const struct reading from = state->last;

    state->last = to;
    if (!state->started) {
        state->started = true;
        state->first = to;
        state->tail_start = to.time;
        return;
    }
    switch (rule) {
    case RULE_HELD_AREA:
        state->total += from.value * (double)elapsed(from.time, to.time);
        break;
    case RULE_LINEAR_AREA:
        state->total += (from.value + to.value) / 2 * (double)elapsed(from.time, to.time);
        break;
    case RULE_RESETS:
        /* Only what resets took away is summed, which loses less precision than every rise. */
        if (isnan(to.value))
            state->total = NAN;
        else if (from.value - to.value > call->level)
            state->total += from.value;
        break;
    case RULE_IN_STATE:
        if (is_same(from.value, call->level))
            state->total += (double)elapsed(from.time, to.time);
        break;
    case RULE_GAPS:
        if (elapsed(from.time, to.time) > call->longest)
            state->total += score(call, from.time, to.time);
        break;
    default:
        if (!is_same(from.value, to.value))
            end_run(call, state, from.time, to.time);
    }
}

SPECIALISED void add_steps(enum measure_rule rule, const struct measure_call *call,
                           struct measure_state *into, const int64_t *times, const double *values,
                           size_t count)
{
    struct measure_state state = *into;

    for (size_t i = 0; i < count; i++) {
        const struct reading next = {times[i], rule == RULE_GAPS ? 0 : values[i]};

        if (state.holding && next.time != state.held.time)
            step(rule, call, &state, state.held);
        state.held = next;
        state.holding = true;
    }
    *into = state;
}

static inline void add_extreme(struct measure_state *state, struct reading next)
{
    if (!state->started) {
        state->started = true;
        state->first = state->last = state->low = state->high = next;
        return;
    }
    if (next.time < state->first.time)
        state->first = next;
    if (next.time >= state->last.time)
        state->last = next;
    if (next.value > state->low.value && next.value < state->high.value)
        return;
    if (is_same(next.value, state->low.value) ? next.time < state->low.time
                                              : is_above(state->low.value, next.value))
        state->low = next;
    if (is_same(next.value, state->high.value) ? next.time < state->high.time
                                               : is_above(next.value, state->high.value))
        state->high = next;
}

void measure_add(const struct measure_call *call, struct measure_state *state, const int64_t *times,
                 const double *values, size_t count)
{
    switch (call->rule) {
    case RULE_HELD_AREA:
        add_steps(RULE_HELD_AREA, call, state, times, values, count);
        break;
    case RULE_LINEAR_AREA:
        add_steps(RULE_LINEAR_AREA, call, state, times, values, count);
        break;
    case RULE_RESETS:
        add_steps(RULE_RESETS, call, state, times, values, count);
        break;
    case RULE_IN_STATE:
        add_steps(RULE_IN_STATE, call, state, times, values, count);
        break;
    case RULE_GAPS:
        add_steps(RULE_GAPS, call, state, times, values, count);
        break;
    case RULE_FLATLINES:
        add_steps(RULE_FLATLINES, call, state, times, values, count);
        break;
    case RULE_EXTREMES:
        for (size_t i = 0; i < count; i++)
            add_extreme(state, (struct reading){times[i], values[i]});
    }
}

struct measure_state measure_settled(const struct measure_call *call, struct measure_state state)
{
    if (state.holding)
        step(call->rule, call, &state, state.held);
    state.holding = false;
    return state;
}

void measure_merge(const struct measure_call *call, struct measure_state *state,
                   const struct measure_state *later)
{
    const struct measure_state rest = measure_settled(call, *later);

    if (!rest.started)
        return;
    if (call->rule == RULE_EXTREMES) {
        add_extreme(state, rest.first);
        add_extreme(state, rest.low);
        add_extreme(state, rest.high);
        add_extreme(state, rest.last);
        return;
    }
    *state = measure_settled(call, *state);
    step(call->rule, call, state, rest.first);
    if (rest.changed)
        end_run(call, state, rest.head_end, rest.tail_start);
    state->total += rest.total;
    state->last = rest.last;
}

/* Where the first run of equal values ends. */
static int64_t first_run_end(const struct measure_state *state)
{
    return state->changed ? state->head_end : state->last.time;
}

/* A bucket's share of a gap or flatline. One is counted in the bucket in which it ends. */
static double share(const struct measure_call *call, int64_t from, int64_t to,
                    const struct measure_setting *setting)
{
    if (elapsed(from, to) <= call->longest)
        return 0;
    if (call->measure->counts)
        return to < setting->end;
    return (double)elapsed(MAX(from, setting->start), MIN(to, setting->end));
}

/* The curve at a time within a step. */
static struct reading reading_at(const struct measure_call *call, struct reading from,
                                 struct reading to, int64_t time)
{
    const double part = (double)elapsed(from.time, time) / (double)elapsed(from.time, to.time);

    if (time == to.time)
        return to;
    if (call->rule != RULE_LINEAR_AREA)
        return (struct reading){time, from.value};
    return (struct reading){time, from.value * (1 - part) + to.value * part};
}

static void start_from(const struct measure_call *call, struct measure_state *state,
                       struct reading first)
{
    struct measure_state joined = {.holding = true, .held = first};

    measure_merge(call, &joined, state);
    *state = joined;
}

static void follow_flatlines(const struct measure_call *call, struct measure_state *state,
                             const struct measure_setting *setting)
{
    const struct measure_state *before = &setting->before;
    const struct measure_state *after = &setting->after;
    const bool began_before = before->started && is_same(before->last.value, state->first.value);
    const bool goes_on = after->started && is_same(state->last.value, after->first.value);
    const int64_t start = began_before ? before->tail_start : state->first.time;
    const int64_t end = goes_on ? first_run_end(after) : state->last.time;

    if (state->changed)
        state->total += share(call, start, state->head_end, setting);
    state->total += share(call, state->changed ? state->tail_start : start, end, setting);

    /* No run is left for the finish to score. */
    state->changed = false;
    state->tail_start = state->last.time;
}

void measure_follow(const struct measure_call *call, struct measure_state *state,
                    const struct measure_setting *setting)
{
    const struct measure_state *before = &setting->before;
    const struct measure_state *after = &setting->after;

    *state = measure_settled(call, *state);
    if (!state->started)
        return;
    switch (call->rule) {
    case RULE_RESETS:
        if (before->started)
            start_from(call, state, before->last);
        break;
    case RULE_GAPS:
        if (before->started)
            state->total += share(call, before->last.time, state->first.time, setting);
        if (after->started)
            state->total += share(call, state->last.time, after->first.time, setting);
        break;
    case RULE_FLATLINES:
        follow_flatlines(call, state, setting);
        break;
    default:
        if (before->started && setting->start < state->first.time)
            start_from(call, state, reading_at(call, before->last, state->first, setting->start));
        if (after->started)
            step(call->rule, call, state,
                 reading_at(call, state->last, after->first, setting->end));
    }
}

double measure_within_step(const struct measure_call *call, struct reading from, struct reading to,
                           int64_t start, int64_t end)
{
    struct measure_state state = {0};
    double number = 0;

    step(call->rule, call, &state, reading_at(call, from, to, start));
    step(call->rule, call, &state, reading_at(call, from, to, end));
    measure_number(call, &state, &number);
    return number;
}

bool measure_reach(const struct measure_call *call, const struct measure_state *beside,
                   bool is_before, int64_t *time)
{
    if (call->rule != RULE_FLATLINES) {
        *time = is_before ? beside->last.time : beside->first.time;
        return beside->started;
    }
    *time = is_before ? beside->tail_start : first_run_end(beside);
    return beside->changed || elapsed(beside->first.time, beside->last.time) > call->longest;
}

bool measure_number(const struct measure_call *call, const struct measure_state *state, double *out)
{
    const double span = (double)elapsed(state->first.time, state->last.time);
    const double second = (double)call->units_per_second;
    double total = state->total;

    if (call->rule == RULE_RESETS)
        total += state->last.value - state->first.value;
    if (call->rule == RULE_FLATLINES) {
        total += score(call, state->tail_start, state->last.time);
        total += state->changed ? score(call, state->first.time, state->head_end) : 0;
    }
    switch (call->measure - MEASURES) {
    case MEASURE_TIME_WEIGHTED_MEAN:
        *out = span > 0 ? total / span : state->first.value;
        return true;
    case MEASURE_COUNTER_DIFF:
        *out = total;
        return true;
    case MEASURE_COUNTER_RATE:
        *out = span > 0 ? total / (span / second) : 0;
        return span > 0;
    default:
        *out = call->measure->counts ? total : total / second;
        return true;
    }
}

bool counter_summary_finish(const struct measure *measure, const struct counter_summary *summary,
                            const struct counter_summary *earlier, double *out)
{
    const struct measure_call call = {measure, RULE_RESETS, summary->units_per_second,
                                      .level = summary->level};
    struct measure_state state = {
        .started = true, .first = summary->first, .last = summary->last, .total = summary->resets};

    if (earlier)
        start_from(&call, &state, earlier->last);
    return measure_number(&call, &state, out);
}

/* `value` is a double or an int64_t, whichever the vector holds. */
static varve_status append_cell(struct vector *out, const void *value, varve_error *err)
{
    TRY(buf_append(&out->values, value, sizeof(int64_t), err));
    return vector_extend(out, NULL, 0, 1, err);
}

static varve_status append_candle(const struct measure_state *state, struct vector *out,
                                  varve_error *err)
{
    const struct reading parts[] = {state->first, state->high, state->low, state->last};

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        TRY(append_cell(&out->children[i], &parts[i].value, err));
    return vector_extend(out, NULL, 0, 1, err);
}

static bool is_same_reading(struct reading a, struct reading b)
{
    return a.time == b.time && is_same(a.value, b.value);
}

static varve_status append_points(const struct measure_state *state, struct vector *out,
                                  varve_error *err)
{
    const bool low_first = state->low.time != state->high.time
                               ? state->low.time < state->high.time
                               : !is_same_reading(state->low, state->last) &&
                                     !is_same_reading(state->high, state->first);
    const struct reading points[] = {state->first, low_first ? state->low : state->high,
                                     low_first ? state->high : state->low, state->last};
    struct vector *items = &out->children[0];

    for (size_t i = 0; i < COUNT_OF(points); i++) {
        if (i && is_same_reading(points[i], points[i - 1]))
            continue;
        TRY(append_cell(&items->children[0], &points[i].time, err));
        TRY(append_cell(&items->children[1], &points[i].value, err));
        TRY(vector_extend(items, NULL, 0, 1, err));
    }

    const uint32_t offsets[] = {0, (uint32_t)items->length};
    if (out->offsets.length == 0)
        TRY(buf_append(&out->offsets, &offsets[0], sizeof *offsets, err));
    TRY(buf_append(&out->offsets, &offsets[1], sizeof *offsets, err));
    return vector_extend(out, NULL, 0, 1, err);
}

static varve_status append_summary(const struct measure_call *call,
                                   const struct measure_state *state, struct vector *out,
                                   varve_error *err)
{
    const struct counter_summary summary = {call->units_per_second, call->level, state->total,
                                            state->first, state->last};

    return vector_append_value(out, &(struct value){.bytes = slice_of(&summary, sizeof summary)}, 1,
                               err);
}

varve_status measure_finish(const struct measure_call *call, const struct measure_state *state,
                            struct vector *out, varve_error *err)
{
    const struct measure_state whole = measure_settled(call, *state);
    double number = 0;

    if (!whole.started && !call->measure->counts)
        return vector_append_nulls(out, 1, err);
    switch (call->measure - MEASURES) {
    case MEASURE_M4:
        return append_points(&whole, out, err);
    case MEASURE_OHLC:
        return append_candle(&whole, out, err);
    case MEASURE_COUNTER_STATE:
        return append_summary(call, &whole, out, err);
    default:
        if (whole.started && !measure_number(call, &whole, &number))
            return vector_append_nulls(out, 1, err);
        if (call->measure->counts)
            return append_cell(out, &(int64_t){(int64_t)number}, err);
        return append_cell(out, &number, err);
    }
}

/* The measures' names, arguments and result types. */

const struct measure MEASURES[MEASURE_COUNT] = {
    [MEASURE_TIME_WEIGHTED_MEAN] = {"time_weighted_mean", RULE_HELD_AREA, "method", "forward_fill"},
    [MEASURE_INTEGRAL] = {"integral", RULE_HELD_AREA, "method", "forward_fill"},
    [MEASURE_COUNTER_DIFF] = {"counter_diff", RULE_RESETS, "threshold", "0"},
    [MEASURE_COUNTER_RATE] = {"counter_rate", RULE_RESETS, "threshold", "0"},
    [MEASURE_COUNTER_STATE] = {"counter_state", RULE_RESETS, "threshold", "0"},
    [MEASURE_TIME_IN_STATE] = {"time_in_state", RULE_IN_STATE, "state", "true"},
    [MEASURE_GAP_COUNT] = {"gap_count", RULE_GAPS, "threshold", .counts = true},
    [MEASURE_GAP_SECONDS] = {"gap_seconds", RULE_GAPS, "threshold"},
    [MEASURE_FLATLINE_COUNT] = {"flatline_count", RULE_FLATLINES, "threshold", .counts = true},
    [MEASURE_FLATLINE_SECONDS] = {"flatline_seconds", RULE_FLATLINES, "threshold"},
    [MEASURE_OHLC] = {"ohlc", RULE_EXTREMES},
    [MEASURE_M4] = {"m4", RULE_EXTREMES},
};

const struct measure *measure_find(const char *name)
{
    for (size_t i = 0; i < MEASURE_COUNT; i++) {
        if (strcasecmp(MEASURES[i].name, name) == 0)
            return &MEASURES[i];
    }
    return NULL;
}

#define FIELD(name, ...)                  \
    {                                     \
        FIELD_ID_NONE, false, name, NULL, \
        {                                 \
            __VA_ARGS__                   \
        }                                 \
    }
#define NESTED(its_kind, count, ...)                                                             \
    .kind = (its_kind), .field_count = (count), .fields = (struct field *)(const struct field[]) \
    {                                                                                            \
        __VA_ARGS__                                                                              \
    }
#define POINT(time) NESTED(TYPE_STRUCT, 2, FIELD("time", time), FIELD("value", TYPE_DOUBLE))
#define POINTS(time) [(time)-TYPE_TIMESTAMP] = {NESTED(TYPE_LIST, 1, FIELD("element", POINT(time)))}

static const struct type POINT_LISTS[] = {
    POINTS(TYPE_TIMESTAMP),
    POINTS(TYPE_TIMESTAMPTZ),
    POINTS(TYPE_TIMESTAMP_NS),
    POINTS(TYPE_TIMESTAMPTZ_NS),
};

static const struct type CANDLE = {
    NESTED(TYPE_STRUCT, 4, FIELD("open", TYPE_DOUBLE), FIELD("high", TYPE_DOUBLE),
           FIELD("low", TYPE_DOUBLE), FIELD("close", TYPE_DOUBLE)),
};

const struct type *measure_result_type(const struct measure *measure, enum type_kind time)
{
    switch (measure - MEASURES) {
    case MEASURE_M4:
        return &POINT_LISTS[time - TYPE_TIMESTAMP];
    case MEASURE_OHLC:
        return &CANDLE;
    case MEASURE_COUNTER_STATE:
        return type_primitive(TYPE_BINARY);
    default:
        return type_primitive(measure->counts ? TYPE_LONG : TYPE_DOUBLE);
    }
}

/* "HH:MM:SS[.fraction]", with any number of hours. */
static bool clock_parse(const char *text, int128 *ns)
{
    const char *colon = strchr(text, ':');
    uint64_t hours;
    uint64_t minutes;
    int128 rest;

    if (!colon || strlen(colon) < strlen(":MM:SS") || colon[3] != ':' ||
        !uint64_parse(slice_of(text, (size_t)(colon - text)), &hours) ||
        !uint64_parse(slice_of(colon + 1, 2), &minutes) ||
        !decimal_parse(slice_of_text(colon + 4), 11, 9, &rest))
        return false;
    *ns = ((int128)hours * 60 + minutes) * 60 * NS_PER_SECOND + rest;
    return true;
}

static bool span_parse(const char *text, int128 *ns)
{
    const char *space = strrchr(text, ' ');
    int64_t us = 0;

    *ns = 0;
    if (decimal_parse(slice_of_text(text), 28, 9, ns))
        return true;
    if (!duration_parse(slice_of_text(text), &us) &&
        (!clock_parse(space ? space + 1 : text, ns) ||
         (space && !duration_parse(slice_of(text, (size_t)(space - text)), &us))))
        return false;
    *ns += (int128)us * NS_PER_US;
    return true;
}

/* Returns what the text should have been, or NULL if it is good. */
static const char *read_argument(struct measure_call *call, const char *text)
{
    int128 ns;

    switch (call->rule) {
    case RULE_HELD_AREA:
        if (strcasecmp(text, "linear") == 0)
            call->rule = RULE_LINEAR_AREA;
        else if (strcasecmp(text, "forward_fill") != 0 && strcasecmp(text, "ffill") != 0 &&
                 strcasecmp(text, "step") != 0)
            return "'forward_fill' or 'linear'";
        return NULL;
    case RULE_RESETS:
        if (!double_parse(slice_of_text(text), &call->level) || !(call->level >= 0))
            return "a number that is not negative";
        return NULL;
    case RULE_IN_STATE:
        call->level = strcmp(text, "true") == 0;
        if (call->level == 0 && strcmp(text, "false") != 0 &&
            !double_parse(slice_of_text(text), &call->level))
            return "a number or a boolean";
        return NULL;
    default:
        if (!span_parse(text, &ns) || ns < 0)
            return "a duration of fixed length that is not negative";
        call->longest = (uint64_t)MIN(ns / (NS_PER_SECOND / call->units_per_second), UINT64_MAX);
        return NULL;
    }
}

varve_status measure_bind(struct measure_call *call, const struct measure *measure,
                          int64_t units_per_second, const char *argument, varve_error *err)
{
    *call = (struct measure_call){measure, measure->rule, units_per_second};
    if (!measure->argument)
        return argument ? error_set(err, VARVE_INVALID, "%s takes no argument", measure->name)
                        : VARVE_OK;
    if (!argument)
        argument = measure->fallback;
    if (!argument)
        return error_set(err, VARVE_INVALID, "%s needs a %s", measure->name, measure->argument);

    const char *wanted = read_argument(call, argument);
    if (!wanted)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "the %s of %s must be %s, not '%s'", measure->argument,
                     measure->name, wanted, argument);
}
