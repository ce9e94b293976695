/* The measures as DuckDB aggregates. Rows come in any order, so a group keeps them until it is
 * finished, unless its measure does not mind. */
#include "sql/function/functions.h"

#include <math.h>
#include <sys/queue.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/radix.h"
#include "base/time_text.h"
#include "scan/aggregate/measure.h"

/* The aggregate that joins the states of groups. */
#define JOIN_STEPS "varve_join_steps"

/* The ranked readings of one group. */
struct kept {
    LIST_ENTRY(kept) link;
    struct buf readings;
};

struct bound_measure {
    struct measure_call call; /* All zero for JOIN_STEPS. */
    DUCKDB_V2_LOGICAL_TYPE_ID values;
    bool gives_state;

    /* DuckDB does not count the readings that groups keep, and cannot spill them. */
    uint64_t memory_limit;
    atomic_uint_fast64_t memory_kept;

    /* Nor does it destroy every state of a query that fails. */
    pthread_mutex_t lock;
    LIST_HEAD(, kept) all_kept;
};

/* Of the readings of one time, the first and the last go by `order`, and then by value. */
struct ranked_reading {
    struct reading reading;
    int64_t order;
};

struct group_state {
    struct group_steps steps; /* Its state is that of the extremes, or of JOIN_STEPS. */
    struct ranked_reading first;
    struct ranked_reading last;
    struct kept *kept; /* NULL without readings. */
};

static const struct time_type {
    DUCKDB_V2_LOGICAL_TYPE_ID id;
    const char *name;
    int64_t units_per_second;
} time_types[] = {
    {TYPE_ID(TIMESTAMP_TZ), "TIMESTAMPTZ", US_PER_SECOND},
    {TYPE_ID(TIMESTAMP), "TIMESTAMP", US_PER_SECOND},
    {TYPE_ID(TIMESTAMP_TZ_NS), "TIMESTAMPTZ_NS", NS_PER_SECOND},
    {TYPE_ID(TIMESTAMP_NS), "TIMESTAMP_NS", NS_PER_SECOND},
    {TYPE_ID(TIMESTAMP_MS), "TIMESTAMP_MS", 1000},
    {TYPE_ID(TIMESTAMP_SEC), "TIMESTAMP_S", 1},
};

/* False for a type that is not handled. */
static inline bool read_number(DUCKDB_V2_LOGICAL_TYPE_ID type, const void *data, size_t slot,
                               double *out)
{
    switch (type) {
    case TYPE_ID(DOUBLE):
        *out = ((const double *)data)[slot];
        return true;
    case TYPE_ID(FLOAT):
        *out = ((const float *)data)[slot];
        return true;
    case TYPE_ID(BOOLEAN):
        *out = ((const bool *)data)[slot];
        return true;
    case TYPE_ID(SMALLINT):
        *out = ((const int16_t *)data)[slot];
        return true;
    case TYPE_ID(INTEGER):
        *out = ((const int32_t *)data)[slot];
        return true;
    case TYPE_ID(BIGINT):
        *out = (double)((const int64_t *)data)[slot];
        return true;
    default:
        return false;
    }
}

static varve_status argument_type(duckdb_v2_function_bind_info_handle info, idx_t index,
                                  DUCKDB_V2_LOGICAL_TYPE_ID *out, varve_error *err)
{
    duck_type type = NULL;

    TRY(DUCK(err, function_bind_get_arg_type, info, index, &type));
    const varve_status rc = DUCK(err, logical_type_get_id, type, out);
    duckdb_v2_logical_type_destroy(&type);
    return rc;
}

static varve_status find_time_type(duckdb_v2_function_bind_info_handle info, idx_t index,
                                   const char *function, const struct time_type **out,
                                   varve_error *err)
{
    DUCKDB_V2_LOGICAL_TYPE_ID id;

    TRY(argument_type(info, index, &id, err));
    for (*out = time_types; *out < time_types + COUNT_OF(time_types); ++*out) {
        if ((*out)->id == id)
            return VARVE_OK;
    }
    return error_set(err, VARVE_INVALID, "the first argument of %s must be a timestamp", function);
}

varve_status measures_check_time(duckdb_v2_function_bind_info_handle info, idx_t index,
                                 const char *function, int64_t *units_per_second, varve_error *err)
{
    const struct time_type *time;

    TRY(find_time_type(info, index, function, &time, err));
    *units_per_second = time->units_per_second;
    return VARVE_OK;
}

/* The arguments that are given by name follow the others: "#order", "#series" and "#gives". */
static idx_t first_named(const struct measure *measure)
{
    return 1 + measure_takes_values(measure) + (measure->argument != NULL);
}

static varve_status read_gives(duckdb_v2_function_bind_info_handle info,
                               struct bound_measure *bound, varve_error *err)
{
    const struct measure *measure = bound->call.measure;
    duck_value value = NULL;
    int64_t number = 0;

    TRY(DUCK(err, function_bind_get_arg_value, info, first_named(measure) + 2, &value));
    const varve_status rc = DUCK(err, value_get_bigint, value, &number);
    duckdb_v2_value_destroy(&value);
    bound->gives_state = number == GIVES_STATE && measure_follows(measure);
    if (rc == VARVE_OK && number == GIVES_NOTHING && measure_follows(measure)) {
        return error_set(err, VARVE_UNSUPPORTED,
                         "%s must be written in the SELECT that groups its rows, not in PIVOT, a "
                         "scalar macro or a string; compute it in a subquery",
                         measure->name);
    }
    return rc;
}

varve_status measures_read_constant(duckdb_v2_function_bind_info_handle info, idx_t index,
                                    const char *function, const char *name, struct buf *out,
                                    varve_error *err)
{
    duck_value value = NULL;

    if (DUCK(NULL, function_bind_get_arg_value, info, index, &value) != VARVE_OK)
        return error_set(err, VARVE_INVALID, "the %s of %s must be a constant", name, function);
    const varve_status rc = duck_value_text(value, out, err);
    duckdb_v2_value_destroy(&value);
    return rc;
}

/* DuckDB writes it as "1.5 GiB". */
static varve_status read_memory_limit(duck_context context, uint64_t *out, varve_error *err)
{
    static const char *const units[] = {" bytes", " KiB", " MiB", " GiB", " TiB"};
    duckdb_v2_config_handle config = NULL;
    struct buf text = {0};
    double number;

    TRY(DUCK(err, context_get_config, context, &config));

    const varve_status rc = duck_config_option(config, "memory_limit", &text, err);
    const size_t digits = strcspn(buf_text(&text), " ");
    *out = UINT64_MAX;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strcmp(buf_text(&text) + digits, units[i]) == 0 &&
            double_parse(slice_of(text.data, digits), &number))
            *out = (uint64_t)ldexp(number, 10 * (int)i);
    }
    buf_reset(&text);
    return rc;
}

static varve_status declare_result(duckdb_v2_aggregate_function_bind_info_handle result,
                                   duck_context context, const struct bound_measure *bound,
                                   const struct time_type *time, varve_error *err)
{
    duck_factory factory = NULL;
    duck_type type = NULL;
    struct buf text = {0};
    varve_status rc;

    if (bound->gives_state)
        buf_put_text(&text, "BLOB");
    else if (bound->call.measure == &MEASURES[MEASURE_M4])
        buf_put_format(&text, "STRUCT(\"time\" %s, \"value\" DOUBLE)[]", time->name);
    else
        buf_put_text(&text, "STRUCT(open DOUBLE, high DOUBLE, low DOUBLE, \"close\" DOUBLE)");
    TRY_DONE(buf_check(&text, err));
    TRY_DONE(DUCK(err, context_get_factory, context, &factory));
    TRY_DONE(DUCK(err, factory_create_type_from_text, factory, DUCK_TEXT(buf_text(&text)), &type));
    rc = DUCK(err, aggregate_function_bind_set_return_type, result, type);
done:
    duckdb_v2_logical_type_destroy(&type);
    buf_reset(&text);
    return rc;
}

static void free_kept(struct bound_measure *bound, struct kept *kept)
{
    pthread_mutex_lock(&bound->lock);
    LIST_REMOVE(kept, link);
    pthread_mutex_unlock(&bound->lock);
    atomic_fetch_sub(&bound->memory_kept, kept->readings.capacity);
    buf_reset(&kept->readings);
    mem_free(kept);
}

static void free_bound(void *data)
{
    struct bound_measure *bound = data;

    for (struct kept *kept = LIST_FIRST(&bound->all_kept), *next; kept; kept = next) {
        next = LIST_NEXT(kept, link);
        free_kept(bound, kept);
    }
    pthread_mutex_destroy(&bound->lock);
    mem_free(bound);
}

static varve_status bind_measure(duckdb_v2_function_bind_info_handle info,
                                 duckdb_v2_aggregate_function_bind_info_handle result,
                                 duck_context context, varve_error *err)
{
    DUCKDB_V2_LOGICAL_TYPE_ID values = TYPE_ID(DOUBLE);
    const struct time_type *time;
    struct bound_measure *bound = NULL;
    struct buf argument = {0};
    void *data = NULL;
    varve_status rc;

    TRY(DUCK(err, function_bind_get_user_data, info, &data));
    const struct measure *measure = data;
    if (!measure) {
        static const struct bound_measure joins = {.gives_state = true};

        return DUCK(err, function_bind_set_bind_data, info, &(duckdb_v2_opaque){(void *)&joins});
    }
    TRY(find_time_type(info, 0, measure->name, &time, err));
    if (measure->rule == RULE_IN_STATE)
        TRY(argument_type(info, 1, &values, err));
    if (!read_number(values, &(double){0}, 0, &(double){0}))
        return error_set(err, VARVE_INVALID,
                         "%s cannot take this type of value; give it a condition, as in "
                         "time_in_state(ts, mode = 'run')",
                         measure->name);
    if (measure->argument)
        TRY_DONE(measures_read_constant(info, 1 + measure_takes_values(measure), measure->name,
                                        measure->argument, &argument, err));
    TRY_DONE(MEM_NEW(bound, 1, err));
    pthread_mutex_init(&bound->lock, NULL);
    bound->values = values;
    TRY_DONE(measure_bind(&bound->call, measure, time->units_per_second,
                          measure->argument ? buf_text(&argument) : NULL, err));
    TRY_DONE(read_memory_limit(context, &bound->memory_limit, err));
    TRY_DONE(read_gives(info, bound, err));
    if (measure->rule == RULE_EXTREMES || bound->gives_state)
        TRY_DONE(declare_result(result, context, bound, time, err));
    rc = DUCK(err, function_bind_set_bind_data, info, &(duckdb_v2_opaque){bound, free_bound});
done:
    if (rc != VARVE_OK && bound)
        free_bound(bound);
    buf_reset(&argument);
    return rc;
}

static bool comes_before(const struct ranked_reading *a, const struct ranked_reading *b)
{
    if (a->reading.time != b->reading.time)
        return a->reading.time < b->reading.time;
    if (a->order != b->order)
        return a->order < b->order;
    return !isnan(a->reading.value) && !(a->reading.value >= b->reading.value);
}

/* Call it before the extremes themselves take the readings. */
static void add_ends(struct group_state *state, const struct ranked_reading *first,
                     const struct ranked_reading *last)
{
    if (!state->steps.state.started || comes_before(first, &state->first))
        state->first = *first;
    if (!state->steps.state.started || comes_before(&state->last, last))
        state->last = *last;
}

static varve_status add_readings(struct bound_measure *bound, struct group_state *state,
                                 const void *readings, size_t bytes, uint64_t series,
                                 varve_error *err)
{
    if (!state->kept) {
        TRY(MEM_NEW(state->kept, 1, err));
        pthread_mutex_lock(&bound->lock);
        LIST_INSERT_HEAD(&bound->all_kept, state->kept, link);
        pthread_mutex_unlock(&bound->lock);
        state->steps.series = series;
        state->steps.call = bound->call;
    }
    if (series != state->steps.series)
        state->steps.faults |= STEPS_MIXED;

    struct buf *kept = &state->kept->readings;
    const size_t capacity = kept->capacity;
    TRY(buf_append(kept, readings, bytes, err));

    const size_t grown = kept->capacity - capacity;
    if (!grown || atomic_fetch_add(&bound->memory_kept, grown) + grown <= bound->memory_limit)
        return VARVE_OK;
    return error_set(
        err, VARVE_LIMIT,
        "the readings of %s do not fit the memory limit; raise it, read fewer rows, or "
        "let the scan compute it (EXPLAIN shows the route)",
        bound->call.measure->name);
}

/* `views` are of the time, the value or threshold, the order and the series. */
static varve_status add_row(struct bound_measure *bound, const duckdb_v2_vector_view *views,
                            size_t row, struct group_state *state, varve_error *err)
{
    struct ranked_reading next = {0};
    int64_t series = 0;
    size_t slot;

    if (!duck_view_integer(&views[0], row, &next.reading.time) ||
        !duck_view_find(&views[1], row, &slot))
        return VARVE_OK;
    duck_view_integer(&views[2], row, &next.order);
    if (measure_takes_values(bound->call.measure))
        read_number(bound->values, views[1].data, slot, &next.reading.value);
    if (bound->call.rule != RULE_EXTREMES) {
        duck_view_integer(&views[3], row, &series);
        return add_readings(bound, state, &next, sizeof next, (uint64_t)series, err);
    }
    add_ends(state, &next, &next);
    measure_add(&bound->call, &state->steps.state, &next.reading.time, &next.reading.value, 1);
    return VARVE_OK;
}

static varve_status add_group(const duckdb_v2_vector_view *view, size_t row,
                              struct group_state *state, varve_error *err)
{
    struct group_steps steps;

    TRY(group_steps_read(view, row, &steps, err));
    group_steps_join(&state->steps, &steps);
    return VARVE_OK;
}

static varve_status add_rows(duckdb_v2_aggregate_function_update_info_handle info, varve_error *err)
{
    duckdb_v2_vector_view views[4];
    void *data = NULL;
    void **states = NULL;
    idx_t count = 0;

    TRY(DUCK(err, aggregate_function_update_get_bind_data, info, &data));
    TRY(DUCK(err, aggregate_function_update_get_row_count, info, &count));
    TRY(DUCK(err, aggregate_function_update_get_states, info, &states));

    struct bound_measure *bound = data;
    const struct measure *measure = bound->call.measure;
    for (size_t i = 0; i < (measure ? COUNT_OF(views) : 1); i++) {
        duck_vector vector = NULL;

        TRY(DUCK(err, aggregate_function_update_get_arg, info,
                 i < 2 ? i : first_named(measure) + i - 2, &vector));
        TRY(duck_view(vector, &views[i], err));
    }
    for (size_t row = 0; row < count; row++) {
        TRY(measure ? add_row(bound, views, row, states[row], err)
                    : add_group(views, row, states[row], err));
    }
    return VARVE_OK;
}

static varve_status combine_states(duckdb_v2_aggregate_function_combine_info_handle info,
                                   varve_error *err)
{
    void *data = NULL;
    void **sources = NULL;
    void **targets = NULL;
    idx_t count = 0;

    TRY(DUCK(err, aggregate_function_combine_get_bind_data, info, &data));
    TRY(DUCK(err, aggregate_function_combine_get_state_count, info, &count));
    TRY(DUCK(err, aggregate_function_combine_get_sources, info, &sources));
    TRY(DUCK(err, aggregate_function_combine_get_targets, info, &targets));

    struct bound_measure *bound = data;
    for (size_t i = 0; i < count; i++) {
        const struct group_state *from = sources[i];
        struct group_state *to = targets[i];

        if (!bound->call.measure) {
            group_steps_join(&to->steps, &from->steps);
        } else if (from->kept) {
            to->steps.faults |= from->steps.faults;
            TRY(add_readings(bound, to, from->kept->readings.data, from->kept->readings.length,
                             from->steps.series, err));
        } else if (from->steps.state.started) {
            add_ends(to, &from->first, &from->last);
            measure_merge(&bound->call, &to->steps.state, &from->steps.state);
        }
    }
    return VARVE_OK;
}

/* Leaves the readings as they are: a window may finish the same state on several threads. */
static varve_status add_in_order(const struct measure_call *call, const struct buf *kept,
                                 struct measure_state *state, struct buf *scratch, varve_error *err)
{
    const struct ranked_reading *readings = (const struct ranked_reading *)kept->data;
    const size_t count = kept->length / sizeof *readings;
    bool is_sorted = true;

    if (count > UINT32_MAX)
        return error_set(err, VARVE_LIMIT, "a group of %s has over 2^32 rows", call->measure->name);
    TRY(buf_resize(scratch, 2 * count * sizeof(struct radix_item), err));

    struct radix_item *order = (struct radix_item *)scratch->data;
    for (size_t i = 0; i < count; i++) {
        order[i] = (struct radix_item){radix_key_of_signed(readings[i].reading.time), (uint32_t)i};
        is_sorted &= i == 0 || readings[i - 1].reading.time <= readings[i].reading.time;
    }
    if (!is_sorted)
        radix_sort(order, order + count, count);
    for (size_t next = 0; next < count;) {
        int64_t times[MEASURE_BLOCK];
        double values[MEASURE_BLOCK];
        size_t length = 0;

        for (; next < count && length < MEASURE_BLOCK; length++) {
            const struct ranked_reading *last = &readings[order[next].row];

            while (++next < count && readings[order[next].row].reading.time == last->reading.time) {
                if (comes_before(last, &readings[order[next].row]))
                    last = &readings[order[next].row];
            }
            times[length] = last->reading.time;
            values[length] = last->reading.value;
        }
        measure_add(call, state, times, values, length);
    }
    *state = measure_settled(call, *state);
    return VARVE_OK;
}

static varve_status finish_state(const struct bound_measure *bound, const struct group_state *group,
                                 struct buf *scratch, struct vector *out, varve_error *err)
{
    struct group_steps steps = group->steps;

    if (bound->call.rule == RULE_EXTREMES) {
        steps.state.first = group->first.reading;
        steps.state.last = group->last.reading;
    } else if (group->kept) {
        TRY(group_steps_check(&steps, err));
        TRY(add_in_order(&bound->call, &group->kept->readings, &steps.state, scratch, err));
    }
    if (bound->gives_state)
        return group_steps_append(&steps, out, err);
    return measure_finish(&bound->call, &steps.state, out, err);
}

static varve_status finish_states(duckdb_v2_aggregate_function_finalize_info_handle info,
                                  varve_error *err)
{
    struct vector results = {0};
    struct buf scratch = {0};
    duck_vector out = NULL;
    void *data = NULL;
    void **states = NULL;
    idx_t count = 0;
    idx_t offset = 0;
    varve_status rc;

    TRY(DUCK(err, aggregate_function_finalize_get_bind_data, info, &data));
    TRY(DUCK(err, aggregate_function_finalize_get_state_count, info, &count));
    TRY(DUCK(err, aggregate_function_finalize_get_states, info, &states));
    TRY(DUCK(err, aggregate_function_finalize_get_result, info, &out));
    TRY(DUCK(err, aggregate_function_finalize_get_result_offset, info, &offset));

    const struct bound_measure *bound = data;
    TRY_DONE(vector_init(&results,
                         bound->gives_state
                             ? type_primitive(TYPE_BINARY)
                             : measure_result_type(bound->call.measure, TYPE_TIMESTAMP),
                         VECTOR_FLAT, err));
    for (size_t i = 0; i < count; i++)
        TRY_DONE(finish_state(bound, states[i], &scratch, &results, err));
    rc = duck_copy_vector(&results, out, offset, err);
done:
    buf_reset(&scratch);
    vector_reset(&results);
    return rc;
}

static void on_bind(duckdb_v2_function_bind_info_handle info,
                    duckdb_v2_aggregate_function_bind_info_handle result, duck_context context,
                    duck_error *slot)
{
    varve_error failure;

    if (bind_measure(info, result, context, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

static void on_size(duckdb_v2_aggregate_function_size_info_handle info, duck_error *slot)
{
    duckdb_v2_aggregate_function_size_set_state_size(info, sizeof(struct group_state), slot);
}

static void on_init(duckdb_v2_aggregate_function_init_info_handle info, duck_error *slot)
{
    void **states = NULL;
    idx_t count = 0;

    duckdb_v2_aggregate_function_init_get_state_count(info, &count, slot);
    duckdb_v2_aggregate_function_init_get_states(info, &states, slot);
    for (size_t i = 0; i < count; i++)
        memset(states[i], 0, sizeof(struct group_state));
}

static void on_update(duckdb_v2_aggregate_function_update_info_handle info, duck_error *slot)
{
    varve_error failure;

    if (add_rows(info, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

static void on_combine(duckdb_v2_aggregate_function_combine_info_handle info, duck_error *slot)
{
    varve_error failure;

    if (combine_states(info, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

static void on_finish(duckdb_v2_aggregate_function_finalize_info_handle info, duck_error *slot)
{
    varve_error failure;

    if (finish_states(info, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

static void on_destroy(duckdb_v2_aggregate_function_destroy_info_handle info, duck_error *slot)
{
    void **states = NULL;
    idx_t count = 0;
    void *bound = NULL;

    duckdb_v2_aggregate_function_destroy_get_bind_data(info, &bound, slot);
    duckdb_v2_aggregate_function_destroy_get_state_count(info, &count, slot);
    duckdb_v2_aggregate_function_destroy_get_states(info, &states, slot);
    for (size_t i = 0; i < count; i++) {
        struct group_state *state = states[i];

        if (state->kept)
            free_kept(bound, state->kept);
        state->kept = NULL;
    }
}

static varve_status declare(duck_factory factory, duckdb_v2_function_signature_handle signature,
                            const struct measure *measure, varve_error *err)
{
    if (!measure) {
        TRY(signature_add(factory, signature, "state", TYPE_ID(BLOB), NULL, err));
        return signature_returns(factory, signature, TYPE_ID(BLOB), err);
    }

    /* DuckDB turns any number into a double by itself, but not a boolean. */
    const DUCKDB_V2_LOGICAL_TYPE_ID values =
        measure->rule == RULE_IN_STATE ? TYPE_ID(ANY) : TYPE_ID(DOUBLE);

    TRY(signature_add(factory, signature, "time", TYPE_ID(ANY), NULL, err));
    if (measure_takes_values(measure))
        TRY(signature_add(factory, signature, "value", values, NULL, err));
    if (measure->argument)
        TRY(signature_add(factory, signature, measure->argument, TYPE_ID(ANY), measure->fallback,
                          err));
    TRY(signature_add_named(factory, signature, "#order", TYPE_ID(BIGINT), err));
    TRY(signature_add_named(factory, signature, "#series", TYPE_ID(UBIGINT), err));
    TRY(signature_add_named(factory, signature, "#gives", TYPE_ID(BIGINT), err));
    if (measure_follows(measure))
        TRY(signature_add_named(factory, signature, SEPARATE, TYPE_ID(BOOLEAN), err));
    switch (measure_result_type(measure, TYPE_TIMESTAMP)->kind) {
    case TYPE_DOUBLE:
        return signature_returns(factory, signature, TYPE_ID(DOUBLE), err);
    case TYPE_LONG:
        return signature_returns(factory, signature, TYPE_ID(BIGINT), err);
    case TYPE_BINARY:
        return signature_returns(factory, signature, TYPE_ID(BLOB), err);
    default:
        return signature_returns(factory, signature, TYPE_ID(ANY), err);
    }
}

/* JOIN_STEPS has no measure. It needs the states of a window joined in their order. */
static varve_status register_measure(struct engine *engine, const char *name,
                                     const struct measure *measure, varve_error *err)
{
    duckdb_v2_aggregate_function_handle function = NULL;
    duckdb_v2_function_signature_handle signature = NULL;
    duckdb_v2_opaque data = {(void *)measure};
    varve_status rc;

    TRY(DUCK(err, aggregate_function_create, engine->factory, &function));
    TRY_DONE(DUCK(err, aggregate_function_set_name, function, DUCK_TEXT(name)));
    TRY_DONE(DUCK(err, aggregate_function_get_signature, function, &signature));
    TRY_DONE(declare(engine->factory, signature, measure, err));
    TRY_DONE(DUCK(err, aggregate_function_set_user_data, function, &data));
    TRY_DONE(DUCK(err, aggregate_function_set_property, function,
                  DUCKDB_V2_FUNCTION_PROPERTY_AGG_ORDER_DEPENDENT,
                  measure ? DUCKDB_V2_FUNCTION_PROPERTY_AGG_ORDER_DEPENDENT_NO
                          : DUCKDB_V2_FUNCTION_PROPERTY_AGG_ORDER_DEPENDENT_YES));
    TRY_DONE(DUCK(err, aggregate_function_set_property, function,
                  DUCKDB_V2_FUNCTION_PROPERTY_NULL_HANDLING,
                  DUCKDB_V2_FUNCTION_PROPERTY_NULL_HANDLING_SPECIAL));
    TRY_DONE(DUCK(err, aggregate_function_set_bind_callback, function, on_bind));
    TRY_DONE(DUCK(err, aggregate_function_set_size_callback, function, on_size));
    TRY_DONE(DUCK(err, aggregate_function_set_init_callback, function, on_init));
    TRY_DONE(DUCK(err, aggregate_function_set_update_callback, function, on_update));
    TRY_DONE(DUCK(err, aggregate_function_set_combine_callback, function, on_combine));
    TRY_DONE(DUCK(err, aggregate_function_set_finalize_callback, function, on_finish));
    TRY_DONE(DUCK(err, aggregate_function_set_destroy_callback, function, on_destroy));
    rc = DUCK(err, connection_register_aggregate_function, engine->connection, function);
done:
    duckdb_v2_aggregate_function_destroy(&function);
    return rc;
}

varve_status measures_register(struct engine *engine, varve_error *err)
{
    for (size_t i = 0; i < MEASURE_COUNT; i++)
        TRY(register_measure(engine, MEASURES[i].name, &MEASURES[i], err));
    return register_measure(engine, JOIN_STEPS, NULL, err);
}
