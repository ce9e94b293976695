/* The arithmetic of ewma: a mean in which a reading's weight halves with each half-life of its age.
 *
 * The ratio of two weights does not depend on the moment from which ages count, so readings are
 * added, and states merged, in any order. */
#ifndef SCAN_AGGREGATE_MEASURE_DECAY_H
#define SCAN_AGGREGATE_MEASURE_DECAY_H

#include <float.h>
#include <math.h>

#include "base/time_text.h"
#include "scan/aggregate/measure.h"

#define DECAY_FUNCTION "ewma"

/* All zero is no readings. */
struct decay {
    int64_t time; /* Of the newest reading, whose weight is 1. */
    double weight;
    double sum;
};

/* `*rate` is the halvings in one unit of time. `half_life` is a duration, as for measure_bind. */
static inline varve_status decay_bind(const char *half_life, int64_t units_per_second, double *rate,
                                      varve_error *err)
{
    static const struct measure duration = {DECAY_FUNCTION, RULE_GAPS, "half_life"};
    struct measure_call call;

    TRY(measure_bind(&call, &duration, NS_PER_SECOND, half_life, err));
    if (!call.longest)
        return error_set(err, VARVE_INVALID, "the half_life of " DECAY_FUNCTION " cannot be zero");
    *rate = (double)NS_PER_SECOND / (double)units_per_second / (double)call.longest;
    return VARVE_OK;
}

static inline void decay_merge(double rate, struct decay *into, struct decay other)
{
    if (into->weight == 0 || other.weight == 0) {
        *into = other.weight == 0 ? *into : other;
        return;
    }

    const struct decay older = other.time < into->time ? other : *into;
    const struct decay newer = other.time < into->time ? *into : other;
    const double age = (double)((uint64_t)newer.time - (uint64_t)older.time);

    /* Never zero, which would turn an infinite sum into NaN in some orders of merging. */
    const double share = fmax(exp2(-age * rate), DBL_MIN);
    *into = (struct decay){newer.time, newer.weight + share * older.weight,
                           newer.sum + share * older.sum};
}

static inline void decay_add(double rate, struct decay *into, int64_t time, double value)
{
    decay_merge(rate, into, (struct decay){time, 1, value});
}

/* False for null. */
static inline bool decay_mean(const struct decay *decay, double *out)
{
    *out = decay->weight == 0 ? 0 : decay->sum / decay->weight;
    return decay->weight != 0;
}

#endif
