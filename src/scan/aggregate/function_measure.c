/* The measures of scan/aggregate/measure.h, on the scan's runs. */
#include "scan/aggregate/function.h"

#include "base/mem.h"
#include "base/time_text.h"

#define MEMBER(name, kind, member)                         \
    {                                                      \
        name, kind, offsetof(struct measure_state, member) \
    }
#define PART(name, kind, member, part)                                                      \
    {                                                                                       \
        name, kind, offsetof(struct measure_state, member) + offsetof(struct reading, part) \
    }
#define READING(name, member) \
    PART(name "_time", MEMBER_TIME, member, time), PART(name "_value", MEMBER_REAL, member, value)
#define END_MEMBERS \
    MEMBER("started", MEMBER_FLAG, started), READING("first", first), READING("last", last)
#define TOTAL_MEMBERS                                                            \
    END_MEMBERS, MEMBER("holding", MEMBER_FLAG, holding), READING("held", held), \
        MEMBER("total", MEMBER_REAL, total)

static const struct state_member TOTALS[] = {TOTAL_MEMBERS};
static const struct state_member EXTREMES[] = {END_MEMBERS, READING("low", low),
                                               READING("high", high)};
static const struct state_member RUNS[] = {
    TOTAL_MEMBERS,
    MEMBER("changed", MEMBER_FLAG, changed),
    MEMBER("head_end", MEMBER_TIME, head_end),
    MEMBER("tail_start", MEMBER_TIME, tail_start),
};

static varve_status bind(struct aggregate_call *call, varve_error *err)
{
    const struct measure *measure = measure_find(call->function->name);
    const enum type_kind time = call->time->type.kind;
    const bool in_ns = time == TYPE_TIMESTAMP_NS || time == TYPE_TIMESTAMPTZ_NS;

    if (measure_takes_values(measure) ? !measure_reads_type(measure, &call->input->type)
                                      : call->input->id != call->time->id)
        return aggregate_call_refuse(call, err);
    call->result = *measure_result_type(measure, time);
    call->state_size = sizeof(struct measure_state);
    return measure_bind(&call->measure, measure, in_ns ? NS_PER_SECOND : US_PER_SECOND,
                        call->argument, err);
}

static double value_at(const struct vector *values, size_t row)
{
    switch (values->type->kind) {
    case TYPE_DOUBLE:
        return VECTOR_DATA(double, values)[row];
    case TYPE_FLOAT:
        return VECTOR_DATA(float, values)[row];
    case TYPE_INT:
        return VECTOR_DATA(int32_t, values)[row];
    case TYPE_LONG:
        return (double)VECTOR_DATA(int64_t, values)[row];
    default:
        return values->values.data[row];
    }
}

static void update(const struct aggregate_call *call, void *state,
                   const struct aggregate_rows *rows)
{
    const struct vector *column = rows->values;
    const size_t count = rows->end - rows->start;

    if (!measure_takes_values(call->measure.measure)) {
        measure_add(&call->measure, state, rows->times + rows->start, NULL, count);
        return;
    }
    if (column->type->kind == TYPE_DOUBLE && aggregate_rows_values(rows) == count) {
        measure_add(&call->measure, state, rows->times + rows->start,
                    VECTOR_DATA(double, column) + rows->start, count);
        return;
    }
    for (size_t row = rows->start; row < rows->end;) {
        int64_t times[MEASURE_BLOCK];
        double values[MEASURE_BLOCK];
        size_t kept = 0;

        for (; row < rows->end && kept < MEASURE_BLOCK; row++) {
            times[kept] = rows->times[row];
            values[kept] = value_at(column, row);
            kept += !vector_is_null(column, row);
        }
        measure_add(&call->measure, state, times, values, kept);
    }
}

static void merge(const struct aggregate_call *call, void *state, const void *later)
{
    measure_merge(&call->measure, state, later);
}

static varve_status finish(const struct aggregate_call *call, const void *state, struct vector *out,
                           varve_error *err)
{
    return measure_finish(&call->measure, state, out, err);
}

#define FUNCTION(its_name, its_members)                                                     \
    .name = (its_name), .needs_time = true, .bind = bind, .update = update, .merge = merge, \
    .finish = finish, .members = (its_members), .member_count = COUNT_OF(its_members)
#define OF_SERIES(name, members) FUNCTION(name, members), .needs_one_series = true
#define OF_COUNTER(name) \
    OF_SERIES(name, TOTALS), .stored_as = &FUNCTION_MEASURES[MEASURE_COUNTER_STATE]

const struct aggregate_function FUNCTION_MEASURES[MEASURE_COUNT] = {
    [MEASURE_TIME_WEIGHTED_MEAN] = {OF_SERIES("time_weighted_mean", TOTALS)},
    [MEASURE_INTEGRAL] = {OF_SERIES("integral", TOTALS)},
    [MEASURE_COUNTER_DIFF] = {OF_COUNTER("counter_diff")},
    [MEASURE_COUNTER_RATE] = {OF_COUNTER("counter_rate")},
    [MEASURE_COUNTER_STATE] = {OF_SERIES("counter_state", TOTALS)},
    [MEASURE_TIME_IN_STATE] = {OF_SERIES("time_in_state", TOTALS)},
    [MEASURE_GAP_COUNT] = {OF_SERIES("gap_count", TOTALS)},
    [MEASURE_GAP_SECONDS] = {OF_SERIES("gap_seconds", TOTALS)},
    [MEASURE_FLATLINE_COUNT] = {OF_SERIES("flatline_count", RUNS)},
    [MEASURE_FLATLINE_SECONDS] = {OF_SERIES("flatline_seconds", RUNS)},
    [MEASURE_OHLC] = {FUNCTION("ohlc", EXTREMES)},
    [MEASURE_M4] = {FUNCTION("m4", EXTREMES)},
};
