/* min, max, first, last and their kin: the functions that pick one of the values. */
#include "scan/aggregate/function.h"

#include <math.h>

#include "base/mem.h"
#include "base/time_text.h"
#include "column/bounds.h"
#include "scan/read/series.h"

struct pick_state {
    bool found;
    int64_t time;
    struct value value;
};

static const struct state_member EDGE_MEMBERS[] = {
    {"found", MEMBER_FLAG, offsetof(struct pick_state, found)},
    {"time", MEMBER_TIME, offsetof(struct pick_state, time)},
    {"value", MEMBER_VALUE, offsetof(struct pick_state, value)},
};

static varve_status pick_bind(struct aggregate_call *call, varve_error *err)
{
    if (value_has_bytes(&call->input->type) || type_is_nested(&call->input->type))
        return aggregate_call_refuse(call, err);
    call->result = call->input->type;
    call->state_size = sizeof(struct pick_state);
    return VARVE_OK;
}

static varve_status value_at_bind(struct aggregate_call *call, varve_error *err)
{
    const enum type_kind kind = call->time->type.kind;
    const bool in_ns = kind == TYPE_TIMESTAMP_NS || kind == TYPE_TIMESTAMPTZ_NS;
    const char *text = call->argument ? call->argument : "";

    if (!(in_ns ? timestamp_parse_ns : timestamp_parse_us)(slice_of_text(text), &call->parameter))
        return error_set(err, VARVE_INVALID, "value_at needs a time, not '%s'", text);
    return pick_bind(call, err);
}

static bool wants_least(const struct aggregate_function *function)
{
    return function == &FUNCTION_MIN || function == &FUNCTION_FIRST ||
           function == &FUNCTION_FIRST_ROW;
}

static void extreme_merge(const struct aggregate_call *call, void *state, const void *later)
{
    const struct pick_state *other = later;
    struct pick_state *pick = state;

    if (!other->found)
        return;

    const int order = value_compare(&call->result, &other->value, &pick->value);
    if (!pick->found || (wants_least(call->function) ? order < 0 : order > 0))
        *pick = *other;
}

static void edge_merge(const struct aggregate_call *call, void *state, const void *later)
{
    const struct pick_state *other = later;
    struct pick_state *pick = state;

    if (other->found && (!pick->found || (other->time < pick->time) == wants_least(call->function)))
        *pick = *other;
}

/* Statistics give zero a sign that the data may not have. */
static struct value first_zero(const struct aggregate_rows *rows)
{
    for (size_t row = rows->start;; row++) {
        const struct value value = vector_get(rows->values, row);
        if (!value.is_null && value.real == 0)
            return value;
    }
}

static void extreme_update(const struct aggregate_call *call, void *state,
                           const struct aggregate_rows *rows)
{
    const struct bounds bounds = vector_bounds(rows->values, rows->start, rows->end - rows->start);
    const bool is_min = call->function == &FUNCTION_MIN;
    struct pick_state pick = {.value = is_min ? bounds.lower : bounds.upper};

    if (type_is_floating(&call->result)) {
        if (bounds.nan_count > 0 && (!is_min || pick.value.is_null))
            pick.value = (struct value){.real = NAN};
        else if (!pick.value.is_null && pick.value.real == 0)
            pick.value = first_zero(rows);
    }
    pick.found = !pick.value.is_null;
    extreme_merge(call, state, &pick);
}

static void edge_update(const struct aggregate_call *call, void *state,
                        const struct aggregate_rows *rows)
{
    const bool is_first = wants_least(call->function);
    const bool takes_nulls =
        call->function == &FUNCTION_FIRST_ROW || call->function == &FUNCTION_LAST_ROW;

    for (size_t i = 0; i < rows->end - rows->start; i++) {
        const size_t row = is_first ? rows->start + i : rows->end - 1 - i;
        if (!takes_nulls && vector_is_null(rows->values, row))
            continue;
        edge_merge(call, state,
                   &(struct pick_state){true, rows->times[row], vector_get(rows->values, row)});
        return;
    }
}

static void value_at_update(const struct aggregate_call *call, void *state,
                            const struct aggregate_rows *rows)
{
    struct aggregate_rows until = *rows;

    if (rows->times[rows->end - 1] > call->parameter)
        until.end = times_lower_bound(rows->times, rows->start, rows->end, call->parameter + 1);
    edge_update(call, state, &until);
}

static varve_status pick_finish(const struct aggregate_call *call, const void *state,
                                struct vector *out, varve_error *err)
{
    const struct pick_state *pick = state;

    if (!pick->found || pick->value.is_null)
        return vector_append_nulls(out, 1, err);
    if (type_width(&call->result) == sizeof(int64_t))
        return result_append(out, &pick->value.integer, sizeof(int64_t), err);
    return vector_append_value(out, &pick->value, 1, err);
}

const struct aggregate_function FUNCTION_MIN = {
    .name = "min",
    .bind = pick_bind,
    .update = extreme_update,
    .merge = extreme_merge,
    .finish = pick_finish,
    .partials = {&FUNCTION_MIN},
    .absorb = extreme_update,
};

const struct aggregate_function FUNCTION_MAX = {
    .name = "max",
    .bind = pick_bind,
    .update = extreme_update,
    .merge = extreme_merge,
    .finish = pick_finish,
    .partials = {&FUNCTION_MAX},
    .absorb = extreme_update,
};

const struct aggregate_function FUNCTION_FIRST = {
    .name = "first",
    .needs_time = true,
    .bind = pick_bind,
    .update = edge_update,
    .merge = edge_merge,
    .finish = pick_finish,
    .members = EDGE_MEMBERS,
    .member_count = COUNT_OF(EDGE_MEMBERS),
};

const struct aggregate_function FUNCTION_LAST = {
    .name = "last",
    .needs_time = true,
    .bind = pick_bind,
    .update = edge_update,
    .merge = edge_merge,
    .finish = pick_finish,
    .members = EDGE_MEMBERS,
    .member_count = COUNT_OF(EDGE_MEMBERS),
};

const struct aggregate_function FUNCTION_FIRST_ROW = {
    .name = "first_row",
    .needs_time = true,
    .bind = pick_bind,
    .update = edge_update,
    .merge = edge_merge,
    .finish = pick_finish,
    .members = EDGE_MEMBERS,
    .member_count = COUNT_OF(EDGE_MEMBERS),
};

const struct aggregate_function FUNCTION_LAST_ROW = {
    .name = "last_row",
    .needs_time = true,
    .bind = pick_bind,
    .update = edge_update,
    .merge = edge_merge,
    .finish = pick_finish,
    .members = EDGE_MEMBERS,
    .member_count = COUNT_OF(EDGE_MEMBERS),
};

const struct aggregate_function FUNCTION_VALUE_AT = {
    .name = "value_at",
    .needs_time = true,
    .bind = value_at_bind,
    .update = value_at_update,
    .merge = edge_merge,
    .finish = pick_finish,
    .members = EDGE_MEMBERS,
    .member_count = COUNT_OF(EDGE_MEMBERS),
};
