/* Measures of a signal: the aggregates that look at times as well as values.
 *
 * This is their only arithmetic. The aggregating scan feeds it sorted runs; SQL's aggregates sort
 * their rows first. docs/functions.md says what each measure means. */
#ifndef SCAN_AGGREGATE_MEASURE_H
#define SCAN_AGGREGATE_MEASURE_H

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

/* Whether its figure for a time bucket depends on the readings around the bucket. */
static inline bool measure_follows(const struct measure *measure)
{
    return measure->rule != RULE_EXTREMES && measure != &MEASURES[MEASURE_COUNTER_STATE];
}

/* Whether it follows the curve of the values, which also crosses time buckets without readings. */
static inline bool measure_has_curve(const struct measure *measure)
{
    return measure->rule == RULE_HELD_AREA || measure->rule == RULE_IN_STATE;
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
            /* The newest reading. It is counted once no other can come at its time. */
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

/* Times do not fall, from one call to the next either. Readings that share a time are in the order
 * that makes one of them the first and one the last. `values` is NULL if none are taken. */
void measure_add(const struct measure_call *call, struct measure_state *state, const int64_t *times,
                 const double *values, size_t count);

/* All times of `later` are after those of `state`. */
void measure_merge(const struct measure_call *call, struct measure_state *state,
                   const struct measure_state *later);

/* The same state with no reading held back. */
struct measure_state measure_settled(const struct measure_call *call, struct measure_state state);

/* What lies around one time bucket of a series. */
struct measure_setting {
    struct measure_state before; /* Of the series' readings before the bucket; settled. */
    struct measure_state after;  /* Likewise. */
    int64_t start;
    int64_t end; /* The first time that is not in the bucket. */
};

/* Gives the state of a bucket its share of the steps that cross the bucket's edges. It can then
 * only be finished. For measures that follow. */
void measure_follow(const struct measure_call *call, struct measure_state *state,
                    const struct measure_setting *setting);

/* The figure of a bucket that lies wholly within the step between two readings, for a measure that
 * has a curve. `end` is the first time that is not in it. */
double measure_within_step(const struct measure_call *call, struct reading from, struct reading to,
                           int64_t start, int64_t end);

/* `beside` is the settled state of the readings of some time just before a bucket, or just after.
 * If it has readings, `*time` is the furthest that matters to the bucket. False if readings
 * further away could matter too. */
bool measure_reach(const struct measure_call *call, const struct measure_state *beside,
                   bool is_before, int64_t *time);

/* Of a settled state that has readings, for a measure that gives a number. False for null. */
bool measure_number(const struct measure_call *call, const struct measure_state *state,
                    double *out);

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
