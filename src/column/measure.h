/* Measures of a signal: the aggregates that look at times as well as values.
 *
 * This is their only arithmetic. The aggregating scan feeds it sorted runs; SQL's aggregates sort
 * their rows first. docs/functions.md says what each measure means. */
#ifndef COLUMN_MEASURE_H
#define COLUMN_MEASURE_H

#include "column/vector.h"

enum measure_id {
    MEASURE_TIME_WEIGHTED_MEAN,
    MEASURE_INTEGRAL,
    MEASURE_COUNTER_DIFF,
    MEASURE_COUNTER_RATE,
    MEASURE_COUNTER_STATE,
    MEASURE_TIME_IN_STATE,
    MEASURE_GAP_COUNT,
    MEASURE_GAP_SECONDS,
    MEASURE_FLATLINE_COUNT,
    MEASURE_FLATLINE_SECONDS,
    MEASURE_OHLC,
    MEASURE_M4,
    MEASURE_COUNT
};

/* What is kept of the readings. */
enum measure_rule {
    RULE_HELD_AREA,
    RULE_LINEAR_AREA,
    RULE_RESETS,
    RULE_IN_STATE,
    RULE_GAPS,
    RULE_FLATLINES,
    RULE_EXTREMES /* The only one that takes readings, and merges states, in any order. */
};

struct measure {
    const char *name;
    enum measure_rule rule;
    const char *argument; /* Its name; NULL if there is none. */
    const char *fallback; /* Its text when left out; NULL if it must be given. */
    bool counts;          /* The result is a count of gaps or flatlines. */
};

extern const struct measure MEASURES[MEASURE_COUNT];

/* In any case; NULL if there is none. */
const struct measure *measure_find(const char *name);

static inline bool measure_takes_values(const struct measure *measure)
{
    return measure->rule != RULE_GAPS;
}

/* Whether the scan turns values of this type into doubles just as SQL does. */
static inline bool measure_reads_type(const struct measure *measure, const struct type *type)
{
    return type_is_floating(type) || type_is_integer(type) ||
           (type->kind == TYPE_BOOLEAN && measure->rule == RULE_IN_STATE);
}

/* A static type. `time` is a timestamp kind. */
const struct type *measure_result_type(const struct measure *measure, enum type_kind time);

struct measure_call {
    const struct measure *measure;
    enum measure_rule rule;
    int64_t units_per_second;
    uint64_t longest; /* What is longer, in units of time, is a gap or a flatline. */
    double level;     /* The largest fall that is no reset, or the state that is timed. */
};

/* `argument` may be NULL. A duration is a number of seconds, or as in "5m" or "1 day 00:05:00". */
varve_status measure_bind(struct measure_call *call, const struct measure *measure,
                          int64_t units_per_second, const char *argument, varve_error *err);

struct reading {
    int64_t time;
    double value;
};

/* All zero is no readings. */
struct measure_state {
    bool started; /* `first` and `last` are set. */
    bool holding; /* `held` is. */
    bool changed; /* The value has not always been the first. */
    struct reading first;
    struct reading last;
    union {
        struct {
            /* The newest reading. It is counted once no larger value can come at its time. */
            struct reading held;
            double total;
            int64_t head_end;   /* Of the first run of equal values, once `changed`. */
            int64_t tail_start; /* Of the last. */
        };
        struct {
            struct reading low;
            struct reading high;
        };
    };
};

/* How many readings are worth gathering for one call of the next. */
#define MEASURE_BLOCK ((size_t)256)

/* Times do not fall, from one call to the next either. `values` is NULL if none are taken. */
void measure_add(const struct measure_call *call, struct measure_state *state, const int64_t *times,
                 const double *values, size_t count);

/* All times of `later` are after those of `state`. */
void measure_merge(const struct measure_call *call, struct measure_state *state,
                   const struct measure_state *later);

/* Makes a state that has readings start from the last of `earlier`, so that the step between two
 * buckets counts in the later one. */
void measure_follow(const struct measure_call *call, struct measure_state *state,
                    const struct measure_state *earlier);

/* Appends one row to a flat vector of the result type. */
varve_status measure_finish(const struct measure_call *call, const struct measure_state *state,
                            struct vector *out, varve_error *err);

/* The bytes that counter_state gives: enough to finish either measure of a counter later. */
struct counter_summary {
    int64_t units_per_second;
    double level;
    double resets;
    struct reading first;
    struct reading last;
};

/* counter_diff or counter_rate of `summary`, after `earlier` unless that is NULL. False for null.
 */
bool counter_summary_finish(const struct measure *measure, const struct counter_summary *summary,
                            const struct counter_summary *earlier, double *out);

#endif
