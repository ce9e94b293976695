#include "scan/window/call.h"

#include "column/grow.h"
#include "scan/aggregate/aggregate.h"

static const char *const names[WINDOW_FUNCTION_COUNT] = {
    [WINDOW_COUNT] = "count",
    [WINDOW_SUM] = "sum",
    [WINDOW_AVG] = "avg",
    [WINDOW_STDDEV] = "stddev",
    [WINDOW_VARIANCE] = "variance",
    [WINDOW_STDDEV_POP] = "stddev_pop",
    [WINDOW_VAR_POP] = "var_pop",
    [WINDOW_EWMA] = "ewma",
    [WINDOW_MIN] = "min",
    [WINDOW_MAX] = "max",
    [WINDOW_FIRST_VALUE] = "first_value",
    [WINDOW_LAST_VALUE] = "last_value",
    [WINDOW_LAG] = "lag",
    [WINDOW_LEAD] = "lead",
    [WINDOW_ROW_NUMBER] = "row_number",
    [WINDOW_RANK] = "rank",
    [WINDOW_DENSE_RANK] = "dense_rank",
};

/* Further than any series is long, and safe to add to a row number. */
#define FARTHEST_ROW ((int64_t)1 << 60)

/* Binding. */

static bool is_rank(enum window_function function)
{
    return function >= WINDOW_ROW_NUMBER && function <= WINDOW_DENSE_RANK;
}

/* False if the function cannot take the type. */
static bool find_result_type(enum window_function function, const struct type *type,
                             struct type *out)
{
    const bool is_narrow =
        type && !type->flavor && (type->kind != TYPE_DECIMAL || type->precision <= 18);

    if (function == WINDOW_COUNT || is_rank(function)) {
        *out = (struct type){TYPE_LONG};
        return true;
    }
    if (function >= WINDOW_MIN && function <= WINDOW_LEAD) {
        *out = *type;
        return function > WINDOW_MAX || rows_can_rank(type);
    }
    *out = (struct type){TYPE_DOUBLE};
    if (function == WINDOW_SUM && !type_is_floating(type))
        *out = (struct type){TYPE_DECIMAL, DECIMAL_MAX_DIGITS, type->scale};
    return is_narrow && type_is_number(type);
}

static varve_status bind_edge(const struct view *view, varve_edge *edge, varve_error *err)
{
    const bool has_ties = !view->contract.read_dedup || view->sort_count > view->key_count + 1;

    if ((unsigned)edge->kind > VARVE_EDGE_TIME)
        return error_set(err, VARVE_INVALID, "unknown kind of edge %d", (int)edge->kind);
    if (edge->kind == VARVE_EDGE_TIME && edge->offset == 0 && !has_ties)
        edge->kind = VARVE_EDGE_ROWS;
    if (edge->kind == VARVE_EDGE_TIME)
        edge->offset = view_time_from_us(view, edge->offset);
    else
        edge->offset = MIN(MAX(edge->offset, -FARTHEST_ROW), FARTHEST_ROW);
    return VARVE_OK;
}

/* Gives a function that takes no frame the one that it looks at. */
static void imply_frame(struct window_call *call)
{
    const int64_t steps = MIN(MAX(call->argument, -FARTHEST_ROW), FARTHEST_ROW);
    const int64_t offset = call->function == WINDOW_LAG ? -steps : steps;

    call->start = call->end = (varve_edge){VARVE_EDGE_UNBOUNDED};
    if (call->function > WINDOW_LEAD) {
        call->end = (varve_edge){VARVE_EDGE_ROWS, 0};
        if (call->function == WINDOW_ROW_NUMBER)
            call->function = WINDOW_COUNT;
    } else if (!call->skips_nulls || offset == 0) {
        call->function = WINDOW_LAST_VALUE;
        call->skips_nulls = false;
        call->start = call->end = (varve_edge){VARVE_EDGE_ROWS, offset};
    } else if (offset < 0) {
        call->function = offset == -1 ? WINDOW_LAST_VALUE : WINDOW_LAG;
        call->argument = -offset;
        call->end = (varve_edge){VARVE_EDGE_ROWS, -1};
    } else {
        call->function = WINDOW_LEAD;
        call->argument = offset;
        call->start = (varve_edge){VARVE_EDGE_ROWS, 1};
    }
}

static varve_status bind_result(const varve_window *given, struct arena *arena,
                                struct window_call *call, varve_error *err)
{
    const struct field *field = call->field;
    char type[TYPE_TEXT_SIZE];

    if (is_rank(call->function) ? field != NULL : !field && call->function != WINDOW_COUNT)
        return error_set(err, VARVE_INVALID, "%s %s column", given->function,
                         field ? "takes no" : "needs a");
    if (!find_result_type(call->function, field ? &field->type : NULL, &call->result.type))
        return error_set(err, VARVE_UNSUPPORTED, "%s cannot take '%s', which is a %s",
                         given->function, field->name, type_text(&field->type, type));
    call->result.id = FIELD_ID_NONE;
    call->result.name = given->name ? arena_strdup(arena, given->name)
                        : field     ? arena_format(arena, "%s_%s", given->function, field->name)
                                    : names[call->function];
    return call->result.name ? VARVE_OK : error_no_memory(err);
}

varve_status window_call_bind(const struct view *view, const varve_window *given,
                              struct arena *arena, struct window_call *out, varve_error *err)
{
    const char *name = given->function ? given->function : "";

    *out = (struct window_call){.start = given->start, .end = given->end};
    while (strcmp(names[out->function], name) != 0) {
        if (++out->function == WINDOW_FUNCTION_COUNT)
            return error_set(err, VARVE_UNSUPPORTED, "there is no window function '%s'", name);
    }
    if (given->column)
        TRY(aggregate_bind_input(arena, view, given->column, &out->field, &out->computed, err));
    TRY(bind_result(given, arena, out, err));
    TRY(bind_edge(view, &out->start, err));
    TRY(bind_edge(view, &out->end, err));
    out->argument = given->argument;
    out->skips_nulls = out->function < WINDOW_FIRST_VALUE || given->ignore_nulls;
    if (out->function == WINDOW_EWMA) {
        if (given->argument <= 0)
            return error_set(err, VARVE_INVALID, "the half-life of ewma must be positive");
        out->argument = view_time_from_us(view, given->argument);
    }
    if (out->function >= WINDOW_LAG)
        imply_frame(out);
    return VARVE_OK;
}

bool window_call_needs_times(const struct window_call *call)
{
    return call->start.kind == VARVE_EDGE_TIME || call->end.kind == VARVE_EDGE_TIME ||
           call->function == WINDOW_EWMA || is_rank(call->function);
}

/* Frames. */

uint32_t window_call_ready(const struct window_call *call, const struct held_rows *held)
{
    const uint32_t start = held_series_start(held, series_count(&held->series) - 1);
    const uint32_t end = (uint32_t)held->rows.length;

    if (call->end.kind == VARVE_EDGE_UNBOUNDED)
        return start;
    if (call->end.kind == VARVE_EDGE_ROWS)
        return (uint32_t)MAX(end - MAX(call->end.offset, 0), start);
    if (call->end.offset < 0)
        return end;
    return (uint32_t)times_lower_bound(held->times, start, end,
                                       time_add(held->times[end - 1], -call->end.offset));
}

/* For `rows` of the series that spans [first, end): the first row of each frame, or with `is_end`
 * the one after its last. */
static void find_edges(varve_edge edge, bool is_end, const int64_t *times, int32_t first,
                       int32_t end, struct row_range rows, uint32_t *restrict out)
{
    const int32_t start = (int32_t)rows.start;
    const int32_t count = (int32_t)rows.count;

    if (edge.kind == VARVE_EDGE_UNBOUNDED) {
        for (int32_t i = 0; i < count; i++)
            out[i] = (uint32_t)(is_end ? end : first);
    } else if (edge.kind == VARVE_EDGE_ROWS) {
        const int32_t place = (int32_t)MIN(MAX(start + edge.offset + is_end, -count), end);

        for (int32_t i = 0; i < count; i++)
            out[i] = (uint32_t)MIN(MAX(place + i, first), end);
    } else {
        const int64_t offset = time_add(edge.offset, is_end);
        int32_t row = (int32_t)times_lower_bound(times, (size_t)first, (size_t)end,
                                                 time_add(times[start], offset));

        for (int32_t i = 0; i < count; i++) {
            const int64_t time = time_add(times[start + i], offset);

            while (row < end && times[row] < time)
                row++;
            out[i] = (uint32_t)row;
        }
    }
}

/* Both ends never fall from one row to the next, even between series. */
static varve_status find_frames(const struct window_step *step, uint32_t **starts, uint32_t **ends,
                                varve_error *err)
{
    const struct held_rows *held = step->held;
    const size_t count = step->end - held->done;

    TRY(buf_resize(&step->scratch->starts, count * sizeof **starts, err));
    TRY(buf_resize(&step->scratch->ends, count * sizeof **ends, err));
    uint32_t *restrict lows = *starts = (uint32_t *)step->scratch->starts.data;
    uint32_t *restrict highs = *ends = (uint32_t *)step->scratch->ends.data;
    for (uint32_t series = 0, row = held->done; row < step->end; series++) {
        const int32_t first = (int32_t)held_series_start(held, series);
        const int32_t end = (int32_t)held_series_end(held, series);
        const struct row_range rows = {row, MIN((uint32_t)end, step->end) - row};

        if (rows.count == 0)
            continue;
        find_edges(step->call->start, false, held->times, first, end, rows,
                   lows + (row - held->done));
        find_edges(step->call->end, true, held->times, first, end, rows,
                   highs + (row - held->done));
        row += (uint32_t)rows.count;
    }
    for (size_t i = 0; i < count; i++)
        lows[i] = MIN(lows[i], highs[i]);
    return VARVE_OK;
}

/* The functions that do not fold. */

static const struct vector *argument_of(const struct window_step *step)
{
    return &step->held->rows.children[step->call->column];
}

/* `starts` becomes the picks, here and in the next. */
static void pick_ends(const struct window_step *step, uint32_t *restrict starts,
                      const uint32_t *restrict ends)
{
    const size_t count = step->end - step->held->done;
    const bool is_last = step->call->function == WINDOW_LAST_VALUE;

    for (size_t i = 0; i < count; i++)
        starts[i] = starts[i] == ends[i] ? NO_ROW : is_last ? ends[i] - 1 : starts[i];
}

/* Picks the nth value from the start of each frame, or for lag from its end. */
static varve_status pick_nth(const struct window_step *step, uint32_t *starts, const uint32_t *ends,
                             varve_error *err)
{
    const struct vector *values = argument_of(step);
    const size_t count = step->end - step->held->done;
    const bool is_lag = step->call->function == WINDOW_LAG;
    const int64_t steps = is_lag ? -step->call->argument : step->call->argument - 1;
    int64_t present_count = 0;
    int64_t passed = 0;

    TRY(buf_resize(&step->scratch->values, values->length * sizeof(uint32_t), err));
    uint32_t *present = (uint32_t *)step->scratch->values.data;
    for (uint32_t row = step->held->pinned; row < values->length; row++) {
        present[present_count] = row;
        present_count += !vector_is_null(values, row);
    }
    for (size_t i = 0; i < count; i++) {
        while (passed < present_count && present[passed] < (is_lag ? ends : starts)[i])
            passed++;

        const int64_t nth = passed + steps;
        const uint32_t row = nth >= 0 && nth < present_count ? present[nth] : NO_ROW;
        starts[i] = row >= starts[i] && row < ends[i] ? row : NO_ROW;
    }
    if (starts[count - 1] != NO_ROW && is_lag)
        step->state->needed = starts[count - 1];
    return VARVE_OK;
}

static varve_status compute_ranks(const struct window_step *step, const uint32_t *starts,
                                  varve_error *err)
{
    const int64_t *times = step->held->times;
    const size_t count = step->end - step->held->done;
    const bool is_dense = step->call->function == WINDOW_DENSE_RANK;
    int64_t rows = step->state->fold.count;
    int64_t rank = step->state->rank;
    uint8_t *room;

    TRY(grow_values(step->out, count, &room, err));
    for (size_t i = 0, row = step->held->done; i < count; i++, row++) {
        if (row == starts[i])
            rows = rank = 0;
        if (rows++ == 0 || times[row] != times[row - 1])
            rank = is_dense ? rank + 1 : rows;
        ((int64_t *)room)[i] = rank;
    }
    step->out->length = count;
    *step->state = (struct window_state){step->end, {rows}, .rank = rank};
    return VARVE_OK;
}

varve_status window_call_compute(const struct window_step *step, varve_error *err)
{
    const struct window_call *call = step->call;
    const size_t count = step->end - step->held->done;
    uint32_t *starts;
    uint32_t *ends;

    TRY(find_frames(step, &starts, &ends, err));
    if (is_rank(call->function))
        return compute_ranks(step, starts, err);
    if (call->function < WINDOW_LAG &&
        (call->skips_nulls || call->start.kind == VARVE_EDGE_UNBOUNDED))
        return window_fold(step, starts, ends, err);

    step->state->needed = starts[count - 1];
    if (call->function < WINDOW_LAG)
        pick_ends(step, starts, ends);
    else
        TRY(pick_nth(step, starts, ends, err));
    return rows_gather(step->out, argument_of(step), starts, count, &step->scratch->gathered, err);
}
