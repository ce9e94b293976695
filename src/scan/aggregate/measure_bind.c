/* The measures' names, arguments and result types. */
#include "scan/aggregate/measure.h"

#include <math.h>
#include <strings.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"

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
