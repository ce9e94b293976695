/* min, max, first, last and their kin: the functions that pick one of the values. */
#include "scan/aggregate/function.h"

#include <math.h>

#include "base/mem.h"
#include "base/time_text.h"
#include "column/bounds.h"
#include "scan/aggregate/sketch.h"
#include "scan/read/series.h"

#define FEW 32

struct pick_state {
    bool found;
    int64_t time; /* For arg_min and arg_max, the rank of the second value. */
    struct value value;
};

/* The state for strings and the like. */
struct held_pick {
    struct pick_state pick;
    struct buf bytes;
};

static inline void take(const struct aggregate_call *call, void *state,
                        const struct pick_state *pick)
{
    struct held_pick *held = state;

    *(struct pick_state *)state = *pick;
    if (!call->holds_bytes || pick->value.is_null)
        return;
    held->bytes.length = 0;
    buf_put(&held->bytes, pick->value.bytes.data, pick->value.bytes.length);
    held->pick.value.bytes = buf_slice(&held->bytes);
}

static const struct state_member EDGE_MEMBERS[] = {
    {"found", MEMBER_FLAG, offsetof(struct pick_state, found)},
    {"time", MEMBER_TIME, offsetof(struct pick_state, time)},
    {"value", MEMBER_VALUE, offsetof(struct pick_state, value)},
};

static varve_status pick_bind(struct aggregate_call *call, varve_error *err)
{
    if (type_is_nested(&call->input->type) ||
        (value_has_bytes(&call->input->type) && call->input->type.flavor))
        return aggregate_call_refuse(call, err);
    call->result = call->input->type;
    call->holds_bytes = value_has_bytes(&call->result);
    call->state_size = call->holds_bytes ? sizeof(struct held_pick) : sizeof(struct pick_state);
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
           function == &FUNCTION_FIRST_ROW || function == &FUNCTION_ARG_MIN;
}

static void extreme_merge(const struct aggregate_call *call, void *state, const void *later)
{
    const struct pick_state *other = later;
    struct pick_state *pick = state;

    if (!other->found)
        return;

    const int order = pick->found ? value_compare(&call->result, &other->value, &pick->value) : 0;
    if (!pick->found || (wants_least(call->function) ? order < 0 : order > 0))
        take(call, pick, other);
}

static void edge_merge(const struct aggregate_call *call, void *state, const void *later)
{
    const struct pick_state *other = later;
    struct pick_state *pick = state;

    if (other->found && (!pick->found || (other->time < pick->time) == wants_least(call->function)))
        take(call, pick, other);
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

/* Where rows are more than the entries of their dictionary, only those in use are compared. */
static bool update_by_entries(const struct aggregate_call *call, void *state,
                              const struct aggregate_rows *rows)
{
    const struct vector *entries = rows->values->children;
    const uint32_t *indexes = VECTOR_DATA(uint32_t, rows->values);
    const size_t end = rows->end;
    bool is_used[1024];

    if (entries->length > MIN(COUNT_OF(is_used), end - rows->start))
        return false;
    memset(is_used, 0, entries->length);
    for (size_t row = rows->start; row < end; row++)
        is_used[indexes[row]] = true;
    for (size_t i = 0; i < entries->length; i++) {
        const struct value value = vector_get(entries, i);

        extreme_merge(call, state, &(struct pick_state){is_used[i] && !value.is_null, 0, value});
    }
    return true;
}

/* As a comparison with NaN is false, the negated ones let it in only where it belongs. */
#define SCATTER_EXTREME(T, member)                                                      \
    for (size_t row = rows->start; row < end; row++) {                                  \
        struct pick_state *pick = (struct pick_state *)(states + groups[row] * stride); \
        const T value = ((const T *)values)[row];                                       \
        const T best = (T)pick->value.member;                                           \
        const T low = is_min ? value : best;                                            \
        const T high = is_min ? best : value;                                           \
        if ((!pick->found || (!(low >= high) && !isnan((double)low))) &&                \
            (!validity || bit_get(validity, row)))                                      \
            *pick = (struct pick_state){true, 0, {.member = value}};                    \
    }

static bool extreme_scatter(const struct aggregate_call *call, uint8_t *states, size_t stride,
                            const uint32_t *groups, const struct aggregate_rows *rows)
{
    const uint8_t *validity = rows->values->null_count ? rows->values->validity.data : NULL;
    const size_t width = call->holds_bytes ? 0 : type_width(&call->result);
    const bool is_min = call->function == &FUNCTION_MIN;
    const void *values = rows->values->values.data;
    const size_t end = rows->end;

    if (call->result.kind == TYPE_DOUBLE)
        SCATTER_EXTREME(double, real)
    else if (call->result.kind == TYPE_FLOAT)
        SCATTER_EXTREME(float, real)
    else if (width == sizeof(int32_t))
        SCATTER_EXTREME(int32_t, integer)
    else if (width == sizeof(int64_t))
        SCATTER_EXTREME(int64_t, integer)
    else
        return false;
    return true;
}

/* For a few numbers, finding bounds costs more than looking at each. */
static inline bool update_few(const struct aggregate_call *call, void *state,
                              const struct aggregate_rows *rows)
{
    static const uint32_t one_group[FEW];
    const size_t count = rows->end - rows->start;
    struct pick_state *pick = state;

    if (count > FEW || !type_is_number(&call->result) || aggregate_rows_values(rows) != count)
        return false;
    if (call->result.kind != TYPE_DOUBLE) {
        const size_t width = type_width(&call->result);
        const struct vector few = {
            .values = buf_borrow(rows->values->values.data + rows->start * width, count * width)};

        return extreme_scatter(call, state, 0, one_group,
                               &(struct aggregate_rows){.values = &few, .end = count});
    }

    const double *values = VECTOR_DATA(double, rows->values) + rows->start;
    const double sign = call->function == &FUNCTION_MIN ? -1 : 1;
    double best = sign * (pick->found ? pick->value.real : values[0]);
    double total = best;
    for (size_t i = 0; i < count; i++) {
        best = sign * values[i] > best ? sign * values[i] : best;
        total += values[i];
    }
    if (isnan(total))
        return false;
    pick->found = true;
    pick->value.is_null = false;
    pick->value.real = sign * best;
    return true;
}

static void extreme_update(const struct aggregate_call *call, void *state,
                           const struct aggregate_rows *rows)
{
    if (rows->values->layout == VECTOR_DICTIONARY ? update_by_entries(call, state, rows)
                                                  : update_few(call, state, rows))
        return;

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

static varve_status arg_bind(struct aggregate_call *call, varve_error *err)
{
    const struct field *by = &call->second->field;

    if (value_has_bytes(&by->type) || by->type.kind == TYPE_DECIMAL)
        return error_set(err, VARVE_UNSUPPORTED, "the scan cannot compute %s by '%s'",
                         call->function->name, by->name);
    return pick_bind(call, err);
}

/* Of equals, the first stays. */
static void arg_merge(const struct aggregate_call *call, void *state, const void *later)
{
    const struct pick_state *other = later;
    const struct pick_state *pick = state;

    if (!pick->found || other->time != pick->time)
        edge_merge(call, state, later);
}

#define FIND_BEST(T, rank_of)                                                               \
    for (size_t row = rows->start; row < rows->end; row++) {                                \
        const int64_t rank = rank_of(VECTOR_DATA(T, rows->second)[row] + 0) ^ flip;         \
        if ((best == SIZE_MAX || rank < best_rank) && !vector_is_null(rows->second, row) && \
            !vector_is_null(rows->values, row)) {                                           \
            best = row;                                                                     \
            best_rank = rank;                                                               \
        }                                                                                   \
    }

static void arg_update(const struct aggregate_call *call, void *state,
                       const struct aggregate_rows *rows)
{
    const struct type *type = rows->second->type;
    const int64_t flip = wants_least(call->function) ? 0 : -1;
    size_t best = SIZE_MAX;
    int64_t best_rank = 0;

    if (type->kind == TYPE_DOUBLE)
        FIND_BEST(double, double_rank)
    else if (type->kind == TYPE_FLOAT)
        FIND_BEST(float, double_rank)
    else if (type->kind == TYPE_BOOLEAN)
        FIND_BEST(uint8_t, (int64_t))
    else if (type_width(type) == sizeof(int32_t))
        FIND_BEST(int32_t, (int64_t))
    else
        FIND_BEST(int64_t, (int64_t))
    if (best != SIZE_MAX)
        arg_merge(call, state,
                  &(struct pick_state){true, best_rank ^ flip, vector_get(rows->values, best)});
}

static varve_status pick_finish(const struct aggregate_call *call, const void *state,
                                struct vector *out, varve_error *err)
{
    const struct pick_state *pick = state;

    if (!pick->found || pick->value.is_null)
        return vector_append_nulls(out, 1, err);
    if (call->result.kind == TYPE_DOUBLE || call->result.kind == TYPE_LONG ||
        type_is_timestamp(&call->result))
        return result_append(out, &pick->value.integer, sizeof(int64_t), err);
    return vector_append_value(out, &pick->value, 1, err);
}

#define EXTREME(its_name, itself)                                                              \
    .name = (its_name), .takes_any_layout = true, .bind = pick_bind, .update = extreme_update, \
    .scatter = extreme_scatter, .merge = extreme_merge, .finish = pick_finish,                 \
    .partials = {&(itself)}, .absorb = extreme_update

const struct aggregate_function FUNCTION_MIN = {EXTREME("min", FUNCTION_MIN)};
const struct aggregate_function FUNCTION_MAX = {EXTREME("max", FUNCTION_MAX)};

#define BY_TIME(its_name)                                                               \
    .name = (its_name), .needs_time = true, .merge = edge_merge, .finish = pick_finish, \
    .members = EDGE_MEMBERS, .member_count = COUNT_OF(EDGE_MEMBERS)
#define EDGE(its_name) BY_TIME(its_name), .bind = pick_bind, .update = edge_update

const struct aggregate_function FUNCTION_FIRST = {EDGE("first")};
const struct aggregate_function FUNCTION_LAST = {EDGE("last")};
const struct aggregate_function FUNCTION_FIRST_ROW = {EDGE("first_row")};
const struct aggregate_function FUNCTION_LAST_ROW = {EDGE("last_row")};
const struct aggregate_function FUNCTION_VALUE_AT = {
    BY_TIME("value_at"), .takes_argument = true, .bind = value_at_bind, .update = value_at_update};

#define ARG_FUNCTION(its_name)                                                        \
    .name = (its_name), .takes_second = true, .bind = arg_bind, .update = arg_update, \
    .merge = arg_merge, .finish = pick_finish

const struct aggregate_function FUNCTION_ARG_MIN = {ARG_FUNCTION("arg_min")};
const struct aggregate_function FUNCTION_ARG_MAX = {ARG_FUNCTION("arg_max")};
