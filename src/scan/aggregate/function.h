/* The aggregate functions that the scan computes itself.
 *
 * A state is plain bytes of a fixed size, aligned to eight, and all zero stands for no rows. One
 * that holds bytes ends with a struct buf, which moves with it and remembers a failed allocation.
 */
#ifndef SCAN_AGGREGATE_FUNCTION_H
#define SCAN_AGGREGATE_FUNCTION_H

#include "column/bitmap.h"
#include "column/expression/expression.h"
#include "scan/aggregate/measure.h"
#include "scan/aggregate/moments.h"

/* A function applied to a column. */
struct aggregate_call {
    const struct aggregate_function *function;
    const char *name;          /* Of the result. */
    const struct field *input; /* NULL only for count(*). */
    const struct field *time;  /* NULL in a plain table. */
    const char *argument;      /* May be NULL. */

    const struct expression *computed; /* If set, `input` is its result and no column. */
    const struct expression *second;   /* For a function of two. */

    /* Set by the function's `bind`. */
    bool holds_bytes;
    struct type result;
    size_t state_size;
    int64_t parameter; /* Whatever it made of `argument`. */
    struct measure_call measure;

    /* If set, the call gives its state in this form instead of its result; see
     * scan/aggregate/partials.h. */
    const struct type *state_type;
};

static inline const struct type *aggregate_call_type(const struct aggregate_call *call)
{
    return call->state_type ? call->state_type : &call->result;
}

static inline struct buf *aggregate_call_bytes(const struct aggregate_call *call, const void *state)
{
    return (struct buf *)((const uint8_t *)state + call->state_size) - 1;
}

bool aggregate_calls_share_inputs(const struct aggregate_call *a, const struct aggregate_call *b);

/* Rows [start, end) of one group; never none. If the function needs time they are all of one
 * series, in time order, and follow any that the state has seen of that series. */
struct aggregate_rows {
    const int64_t *times;        /* NULL unless some function needs it. */
    const struct vector *values; /* Flat, with zero in the slots of nulls. NULL for count(*). */
    size_t start;
    size_t end;
    const struct vector *second; /* As `values`. */
};

/* The comment on each kind is the C type of the member. */
enum member_kind {
    MEMBER_FLAG,  /* bool */
    MEMBER_COUNT, /* int64_t */
    MEMBER_REAL,  /* double */
    MEMBER_TIME,  /* int64_t, in the unit of the time column */
    MEMBER_VALUE, /* struct value of the input's type; the only kind that may be null */
};

/* Rollups store these by name, so they are part of the on-disk format. */
struct state_member {
    const char *name;
    enum member_kind kind;
    size_t offset;
};

#define MAX_PARTIALS 2

struct aggregate_function {
    const char *name;
    bool needs_time;
    bool needs_one_series; /* Refused unless the groups are by the whole series key. */
    bool takes_argument;
    bool takes_second;
    bool takes_doubles;    /* Other numbers are cast. */
    bool takes_any_layout; /* Of strings and other bytes. */
    bool shares_state;     /* With any call that has the same `update` and inputs. */

    /* VARVE_UNSUPPORTED for an input it cannot take. */
    varve_status (*bind)(struct aggregate_call *call, varve_error *err);
    void (*update)(const struct aggregate_call *call, void *state,
                   const struct aggregate_rows *rows);

    /* Optional: `update` for rows of several groups, whose states are `stride` bytes apart.
     * `groups` has a number for each row of the vectors. Returns false, having done nothing, if it
     * has no way for these rows. */
    bool (*scatter)(const struct aggregate_call *call, uint8_t *states, size_t stride,
                    const uint32_t *groups, const struct aggregate_rows *rows);

    /* For any one series, and at any one time, the rows of `later` follow those of `state`. */
    void (*merge)(const struct aggregate_call *call, void *state, const void *later);

    /* Appends one row to a flat vector of the result type. */
    varve_status (*finish)(const struct aggregate_call *call, const void *state, struct vector *out,
                           varve_error *err);

    /* A rollup can hold the function if it lists all the members of its state... */
    const struct state_member *members;
    size_t member_count;
    const struct aggregate_function *stored_as; /* Optional: one that has the same state. */

    /* ...or if the state follows from the results of these functions. `absorb` is like `update`,
     * and is given the same rows of each of those results. */
    const struct aggregate_function *partials[MAX_PARTIALS];
    void (*absorb)(const struct aggregate_call *call, void *state,
                   const struct aggregate_rows *partials);
};

/* If so, its state is a struct measure_state. */
static inline bool aggregate_call_follows(const struct aggregate_call *call)
{
    return call->measure.measure && measure_follows(call->measure.measure) && !call->state_type;
}

/* Finds a function by any of its names. */
varve_status aggregate_function_find(const char *name, const struct aggregate_function **out,
                                     varve_error *err);

/* Finds the function by name and binds a call whose other inputs are set. */
varve_status aggregate_call_bind(struct aggregate_call *call, const char *function_name,
                                 varve_error *err);

/* For `bind`: the refusal of the call's input. */
varve_status aggregate_call_refuse(const struct aggregate_call *call, varve_error *err);

/* For `finish`: appends one value of a fixed width, given in the vector's own form. */
static inline varve_status result_append(struct vector *out, const void *value, size_t width,
                                         varve_error *err)
{
    TRY(buf_append(&out->values, value, width, err));
    if (out->null_count)
        return vector_extend(out, NULL, 0, 1, err);
    out->length++;
    return VARVE_OK;
}

/* How many of the rows have a value. */
static inline size_t aggregate_rows_values(const struct aggregate_rows *rows)
{
    const size_t count = rows->end - rows->start;

    if (!rows->values || !rows->values->null_count)
        return count;

    const struct buf *validity = &rows->values->validity;
    if (count <= 56 && rows->start / 8 + sizeof(uint64_t) <= validity->length) {
        const uint64_t all = ((uint64_t)1 << count) - 1;

        if ((load_u64(validity->data + rows->start / 8) >> rows->start % 8 & all) == all)
            return count;
    }
    return bitmap_count(validity->data, rows->start, count);
}

extern const struct aggregate_function FUNCTION_COUNT;
extern const struct aggregate_function FUNCTION_SUM;
extern const struct aggregate_function FUNCTION_AVG;
extern const struct aggregate_function FUNCTION_MIN;
extern const struct aggregate_function FUNCTION_MAX;
extern const struct aggregate_function FUNCTION_FIRST;
extern const struct aggregate_function FUNCTION_LAST;
extern const struct aggregate_function FUNCTION_FIRST_ROW;
extern const struct aggregate_function FUNCTION_LAST_ROW;
extern const struct aggregate_function FUNCTION_VALUE_AT;
extern const struct aggregate_function FUNCTION_ARG_MIN;
extern const struct aggregate_function FUNCTION_ARG_MAX;
extern const struct aggregate_function FUNCTION_MEDIAN;
extern const struct aggregate_function FUNCTION_QUANTILE_CONT;
extern const struct aggregate_function FUNCTION_QUANTILE_DISC;
extern const struct aggregate_function FUNCTION_APPROX_QUANTILE;
extern const struct aggregate_function FUNCTION_SKETCH;
extern const struct aggregate_function FUNCTION_MOMENTS[2 + STATISTIC_COUNT];
extern const struct aggregate_function FUNCTION_MEASURES[MEASURE_COUNT];

#endif
