/* One window function: what it is, and computing it for some of the rows that a reader holds. */
#ifndef SCAN_WINDOW_CALL_H
#define SCAN_WINDOW_CALL_H

#include "column/expression/expression.h"
#include "scan/read/series.h"
#include "scan/view.h"
#include "scan/window/rows.h"
#include "varve/window.h"

enum window_function {
    WINDOW_COUNT,
    WINDOW_SUM,
    WINDOW_AVG,
    WINDOW_STDDEV,
    WINDOW_VARIANCE,
    WINDOW_STDDEV_POP,
    WINDOW_VAR_POP,
    WINDOW_EWMA,
    WINDOW_MIN,
    WINDOW_MAX,
    WINDOW_FIRST_VALUE,
    WINDOW_LAST_VALUE,
    WINDOW_LAG, /* Once bound, these two count only values that are not null. */
    WINDOW_LEAD,
    WINDOW_ROW_NUMBER, /* Becomes a count. */
    WINDOW_RANK,
    WINDOW_DENSE_RANK,
    WINDOW_FUNCTION_COUNT
};

/* Times are in the unit of the time column. */
struct window_call {
    enum window_function function;
    const struct field *field;         /* May be NULL. */
    const struct expression *computed; /* If set, `field` is its result. */
    size_t column;                     /* Of the held rows. */
    varve_edge start;
    varve_edge end;
    int64_t argument;
    bool skips_nulls;
    struct field result;
};

varve_status window_call_bind(const struct view *view, const varve_window *given,
                              struct arena *arena, struct window_call *out, varve_error *err);

bool window_call_needs_times(const struct window_call *call);

/* Flat columns. The first `pinned` rows are single ones that calls have asked to keep, and the rest
 * are consecutive. Of those before `done` the results have been given. */
struct held_rows {
    struct vector rows;
    struct vector series; /* Of the rows after the pinned ones. */
    const int64_t *times; /* NULL if no call needs them. */
    uint32_t pinned;
    uint32_t done;
};

static inline uint32_t held_series_start(const struct held_rows *held, size_t index)
{
    return held->pinned + series_start(&held->series, index);
}

static inline uint32_t held_series_end(const struct held_rows *held, size_t index)
{
    return held->pinned + series_end(&held->series, index);
}

/* What some consecutive rows come to. All zero stands for none. With no union, the fields that a
 * function uses stay in registers. */
struct fold {
    int64_t count;
    int64_t key; /* What min and max compare; for ewma the time. */
    int64_t row;
    double mean;    /* Or the sum. */
    double squares; /* Or the weight. */
    int128 total;
};

/* What a call carries from one step to the next, all about the series of the last row done, which
 * is the first that is held. All zero is the start of a part. */
struct window_state {
    uint32_t needed;  /* The first row that it will look at again. */
    struct fold fold; /* With an unbounded start, of the series' rows before that one. */
    bool pins_row;    /* That of `fold`. */
    int64_t rank;
};

/* Shared by the calls of a reader. All zero is empty. */
struct window_scratch {
    struct buf starts;
    struct buf ends;
    struct buf values;
    struct buf folds;
    struct buf picks;
    struct buf gathered;
};

/* Computing the rows from `held->done` up to `end`. */
struct window_step {
    const struct window_call *call;
    struct window_state *state;
    const struct held_rows *held;
    struct window_scratch *scratch;
    uint32_t end;
    struct vector *out; /* Flat and empty. */
};

/* Where the rows end whose results cannot change if the last series goes on. */
uint32_t window_call_ready(const struct window_call *call, const struct held_rows *held);

varve_status window_call_compute(const struct window_step *step, varve_error *err);

/* For call.c: the functions that fold frames, given the frame [starts[i], ends[i]) of each row. */
varve_status window_fold(const struct window_step *step, const uint32_t *starts,
                         const uint32_t *ends, varve_error *err);

#endif
