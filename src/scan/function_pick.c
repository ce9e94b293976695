/* min, max, first and last: the functions that pick one of the values. */
#include "scan/function.h"

#include <math.h>

#include "base/mem.h"
#include "column/bounds.h"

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

static void pick_merge(const struct aggregate_call *call, void *state, const void *later)
{
    const struct aggregate_function *function = call->function;
    const struct pick_state *other = later;
    struct pick_state *pick = state;
    bool better;

    if (!other->found)
        return;
    if (!pick->found) {
        better = true;
    } else if (function->needs_time) {
        better = function == &FUNCTION_FIRST ? other->time < pick->time : other->time >= pick->time;
    } else {
        const int order = value_compare(&call->result, &other->value, &pick->value);
        better = function == &FUNCTION_MIN ? order < 0 : order > 0;
    }
    if (better)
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
    pick_merge(call, state, &pick);
}

static void edge_update(const struct aggregate_call *call, void *state,
                        const struct aggregate_rows *rows)
{
    const bool is_first = call->function == &FUNCTION_FIRST;

    for (size_t i = 0; i < rows->end - rows->start; i++) {
        const size_t row = is_first ? rows->start + i : rows->end - 1 - i;
        if (vector_is_null(rows->values, row))
            continue;
        pick_merge(call, state,
                   &(struct pick_state){true, rows->times[row], vector_get(rows->values, row)});
        return;
    }
}

static varve_status pick_finish(const struct aggregate_call *call, const void *state,
                                struct vector *out, varve_error *err)
{
    const struct pick_state *pick = state;

    if (!pick->found)
        return vector_append_nulls(out, 1, err);
    if (type_width(&call->result) == sizeof(int64_t))
        return result_append(out, &pick->value.integer, sizeof(int64_t), err);
    return vector_append_value(out, &pick->value, 1, err);
}

const struct aggregate_function FUNCTION_MIN = {
    .name = "min",
    .bind = pick_bind,
    .update = extreme_update,
    .merge = pick_merge,
    .finish = pick_finish,
    .partials = {&FUNCTION_MIN},
    .absorb = extreme_update,
};

const struct aggregate_function FUNCTION_MAX = {
    .name = "max",
    .bind = pick_bind,
    .update = extreme_update,
    .merge = pick_merge,
    .finish = pick_finish,
    .partials = {&FUNCTION_MAX},
    .absorb = extreme_update,
};

const struct aggregate_function FUNCTION_FIRST = {
    .name = "first",
    .needs_time = true,
    .bind = pick_bind,
    .update = edge_update,
    .merge = pick_merge,
    .finish = pick_finish,
    .members = EDGE_MEMBERS,
    .member_count = COUNT_OF(EDGE_MEMBERS),
};

const struct aggregate_function FUNCTION_LAST = {
    .name = "last",
    .needs_time = true,
    .bind = pick_bind,
    .update = edge_update,
    .merge = pick_merge,
    .finish = pick_finish,
    .members = EDGE_MEMBERS,
    .member_count = COUNT_OF(EDGE_MEMBERS),
};
