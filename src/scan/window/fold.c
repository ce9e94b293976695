/* Folding moving frames with no subtraction, in constant time for each row.
 *
 * A frame is cut at a pivot. The rows after it are folded as they come, and for each row before it
 * there is the fold from that row up to the pivot. When the frame's start passes the pivot, the
 * pivot moves to the frame's end and those folds are made anew. */
#include <math.h>

#include "column/grow.h"
#include "scan/aggregate/measure_decay.h"
#include "scan/window/call.h"

enum fold_kind {
    FOLD_COUNT,
    FOLD_SUM,
    FOLD_TOTAL, /* Of integers, exactly. */
    FOLD_MOMENTS,
    FOLD_DECAY,
    FOLD_LEAST, /* This and the rest pick a row. */
    FOLD_FIRST,
    FOLD_LAST,
};

struct folder {
    const struct window_step *step;
    const uint32_t *starts;
    const uint32_t *ends;
    const uint8_t *validity; /* NULL if every row counts. */
    const double *reals;
    const int64_t *integers;
    double unit; /* Of a decimal: ten to the power of its scale. */
    double rate; /* Of ewma. */
    uint8_t *results;
};

static const struct vector *argument_of(const struct window_step *step)
{
    return &step->held->rows.children[step->call->column];
}

static double unit_of(const struct type *type)
{
    return type->kind == TYPE_DECIMAL ? pow(10, type->scale) : 1;
}

static varve_status read_reals(const struct window_step *step, const double **out, varve_error *err)
{
    const struct vector *column = argument_of(step);
    const double unit = unit_of(column->type);
    int64_t *integers = NULL;

    *out = VECTOR_DATA(double, column);
    if (column->type->kind == TYPE_DOUBLE)
        return VARVE_OK;
    if (column->type->kind == TYPE_FLOAT)
        TRY(buf_resize(&step->scratch->values, column->length * sizeof **out, err));
    else
        TRY(rows_rank(column, false, &step->scratch->values, &integers, err));

    uint8_t *reals = step->scratch->values.data;
    for (size_t i = 0; i < column->length; i++) {
        const double real = integers ? (double)integers[i] / unit : VECTOR_DATA(float, column)[i];

        memcpy(reals + i * sizeof real, &real, sizeof real);
    }
    *out = (const double *)reals;
    return VARVE_OK;
}

ALWAYS_INLINE struct fold fold_row(enum fold_kind kind, const struct folder *folder, uint32_t row)
{
    struct fold fold = {0};

    if (folder->validity && !bit_get(folder->validity, row))
        return fold;
    fold.count = 1;
    if (kind == FOLD_SUM || kind == FOLD_MOMENTS || kind == FOLD_DECAY)
        fold.mean = folder->reals[row];
    if (kind == FOLD_DECAY) {
        fold.key = folder->step->held->times[row];
        fold.squares = 1;
    }
    if (kind == FOLD_MOMENTS)
        fold.squares = isfinite(fold.mean) ? 0 : NAN;
    if (kind == FOLD_TOTAL)
        fold.total = folder->integers[row];
    if (kind == FOLD_LEAST)
        fold.key = folder->integers[row];
    if (kind >= FOLD_LEAST)
        fold.row = row;
    return fold;
}

/* The rows of `a` come just before those of `b`. */
ALWAYS_INLINE struct fold fold_join(enum fold_kind kind, const struct folder *folder, struct fold a,
                                    struct fold b)
{
    struct fold both = {a.count + b.count};

    if (kind == FOLD_SUM) {
        both.mean = a.mean + b.mean;
    } else if (kind == FOLD_TOTAL) {
        both.total = a.total + b.total;
    } else if (kind == FOLD_MOMENTS && a.count && b.count) {
        const double step = b.mean - a.mean;
        const double share = (double)b.count / (double)both.count;

        both.mean = a.mean + step * share;
        both.squares = a.squares + b.squares + step * step * share * (double)a.count;
    } else if (kind == FOLD_MOMENTS) {
        both.mean = a.count ? a.mean : b.mean;
        both.squares = a.count ? a.squares : b.squares;
    } else if (kind == FOLD_DECAY) {
        struct decay decay = {a.key, a.squares, a.mean};

        decay_merge(folder->rate, &decay, (struct decay){b.key, b.squares, b.mean});
        both.key = decay.time;
        both.squares = decay.weight;
        both.mean = decay.sum;
    } else if (kind != FOLD_COUNT) {
        const bool takes_b =
            (!a.count) |
            ((b.count != 0) & (kind == FOLD_LEAST ? b.key < a.key : kind == FOLD_LAST));

        both.key = takes_b ? b.key : a.key;
        both.row = takes_b ? b.row : a.row;
    }
    return both;
}

/* Writes a row's result, or returns false for null. */
ALWAYS_INLINE bool fold_finish(enum fold_kind kind, enum window_function function,
                               const struct folder *folder, struct fold fold, size_t i)
{
    double *reals = (double *)folder->results;

    if (kind == FOLD_COUNT) {
        ((int64_t *)folder->results)[i] = fold.count;
    } else if (kind >= FOLD_LEAST) {
        ((uint32_t *)folder->results)[i] = fold.count ? (uint32_t)fold.row : NO_ROW;
    } else if (kind == FOLD_SUM) {
        reals[i] = function == WINDOW_SUM ? fold.mean : fold.mean / (double)fold.count;
    } else if (kind == FOLD_DECAY) {
        reals[i] = fold.mean / fold.squares;
    } else if (kind == FOLD_TOTAL && function == WINDOW_SUM) {
        ((int128 *)folder->results)[i] = fold.total;
    } else if (kind == FOLD_TOTAL) {
        const int64_t narrow = (int64_t)fold.total;

        reals[i] = (narrow == fold.total ? (double)narrow : (double)fold.total) /
                   ((double)fold.count * folder->unit);
    } else {
        const int64_t freedom = fold.count - (function < WINDOW_STDDEV_POP);
        const double variance = fold.count > 1 ? fold.squares / (double)freedom : 0;

        reals[i] =
            function == WINDOW_STDDEV || function == WINDOW_STDDEV_POP ? sqrt(variance) : variance;
        return freedom > 0;
    }
    return fold.count || kind == FOLD_COUNT || kind >= FOLD_LEAST;
}

ALWAYS_INLINE varve_status fold_running(enum fold_kind kind, const struct folder folder,
                                        varve_error *err)
{
    const struct window_step *step = folder.step;
    const enum window_function function = step->call->function;
    const size_t count = step->end - step->held->done;
    uint32_t start = step->held->pinned;
    uint32_t next = step->state->needed;
    struct fold fold = step->state->fold;

    for (size_t i = 0; i < count; i++) {
        if (folder.starts[i] > start) {
            next = start = folder.starts[i];
            fold = (struct fold){0};
        }
        for (; next < folder.ends[i]; next++)
            fold = fold_join(kind, &folder, fold, fold_row(kind, &folder, next));
        if (!fold_finish(kind, function, &folder, fold, i))
            TRY(rows_set_null(step->out, i, err));
    }
    *step->state = (struct window_state){next, fold, kind >= FOLD_LEAST && fold.count};
    return VARVE_OK;
}

ALWAYS_INLINE varve_status fold_moving(enum fold_kind kind, const struct folder folder,
                                       varve_error *err)
{
    const struct window_step *step = folder.step;
    const enum window_function function = step->call->function;
    const size_t count = step->end - step->held->done;
    uint32_t pivot = folder.starts[0];
    uint32_t next = pivot;
    uint32_t longest = 0;
    struct fold after = {0};

    for (size_t i = 0; i < count; i++)
        longest = MAX(longest, folder.ends[i] - folder.starts[i]);
    TRY(buf_resize(&step->scratch->folds, (longest + (size_t)1) * sizeof after, err));

    /* By the number of rows in them. */
    struct fold *before = (struct fold *)step->scratch->folds.data;
    before[0] = after;
    for (size_t i = 0; i < count; i++) {
        const uint32_t start = folder.starts[i];

        if (start > pivot) {
            struct fold fold = after = (struct fold){0};

            next = pivot = folder.ends[i];
            for (uint32_t rows = 1; rows <= pivot - start; rows++)
                before[rows] = fold =
                    fold_join(kind, &folder, fold_row(kind, &folder, pivot - rows), fold);
        }
        for (; next < folder.ends[i]; next++)
            after = fold_join(kind, &folder, after, fold_row(kind, &folder, next));
        if (!fold_finish(kind, function, &folder,
                         fold_join(kind, &folder, before[pivot - start], after), i))
            TRY(rows_set_null(step->out, i, err));
    }
    step->state->needed = folder.starts[count - 1];
    return VARVE_OK;
}

static varve_status fold_frames(enum fold_kind kind, const struct folder *folder, varve_error *err)
{
    const bool is_running = folder->step->call->start.kind == VARVE_EDGE_UNBOUNDED;

#define CASE(constant)                                           \
    case constant:                                               \
        return is_running ? fold_running(constant, *folder, err) \
                          : fold_moving(constant, *folder, err)

    switch (kind) {
        CASE(FOLD_COUNT);
        CASE(FOLD_SUM);
        CASE(FOLD_TOTAL);
        CASE(FOLD_MOMENTS);
        CASE(FOLD_DECAY);
        CASE(FOLD_LEAST);
        CASE(FOLD_FIRST);
        CASE(FOLD_LAST);
    }
#undef CASE
    return VARVE_OK;
}

static enum fold_kind kind_of(const struct window_call *call)
{
    switch (call->function) {
    case WINDOW_COUNT:
        return FOLD_COUNT;
    case WINDOW_SUM:
    case WINDOW_AVG:
        return type_is_floating(&call->field->type) ? FOLD_SUM : FOLD_TOTAL;
    case WINDOW_EWMA:
        return FOLD_DECAY;
    case WINDOW_MIN:
    case WINDOW_MAX:
        return FOLD_LEAST;
    case WINDOW_FIRST_VALUE:
        return FOLD_FIRST;
    case WINDOW_LAST_VALUE:
        return FOLD_LAST;
    default:
        return FOLD_MOMENTS;
    }
}

varve_status window_fold(const struct window_step *step, const uint32_t *starts,
                         const uint32_t *ends, varve_error *err)
{
    const struct window_call *call = step->call;
    const enum fold_kind kind = kind_of(call);
    const size_t count = step->end - step->held->done;
    struct folder folder = {step, starts, ends};
    struct buf *picks = &step->scratch->picks;

    if (call->field && call->skips_nulls && argument_of(step)->null_count)
        folder.validity = argument_of(step)->validity.data;
    if (kind == FOLD_DECAY)
        folder.rate = 1 / (double)call->argument;
    if (kind == FOLD_SUM || kind == FOLD_MOMENTS || kind == FOLD_DECAY)
        TRY(read_reals(step, &folder.reals, err));
    if (kind == FOLD_TOTAL || kind == FOLD_LEAST) {
        int64_t *integers;

        TRY(rows_rank(argument_of(step), call->function == WINDOW_MAX, &step->scratch->values,
                      &integers, err));
        folder.integers = integers;
        folder.unit = unit_of(&call->field->type);
    }
    if (kind < FOLD_LEAST) {
        TRY(grow_values(step->out, count, &folder.results, err));
        step->out->length = count;
        return fold_frames(kind, &folder, err);
    }
    TRY(buf_resize(picks, count * sizeof(uint32_t), err));
    folder.results = picks->data;
    TRY(fold_frames(kind, &folder, err));
    return rows_gather(step->out, argument_of(step), (const uint32_t *)picks->data, count,
                       &step->scratch->gathered, err);
}
