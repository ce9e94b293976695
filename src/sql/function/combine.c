/* COMBINE_FUNCTION, which merges the states that the scan gives for moments and sketches. */
#include "sql/function/functions.h"

#include "base/number_text.h"
#include "scan/aggregate/moments.h"
#include "scan/aggregate/sketch.h"

struct states {
    const duckdb_v2_vector_view *view;
    duckdb_v2_list_entry list;
};

static bool combine_moments(struct states states, enum statistic statistic, struct value *out)
{
    const bool of_two = statistic >= STATISTIC_COVAR_SAMP;
    struct moments total = {0};
    size_t slot;

    for (size_t i = 0; i < states.list.length; i++) {
        struct moments one = {0};

        if (!duck_view_find(states.view, states.list.offset + i, &slot))
            continue;

        const struct slice bytes = duck_view_bytes(states.view, slot);
        if (bytes.length != (of_two ? sizeof one : MOMENTS_OF_ONE_SIZE))
            return false;
        memcpy(&one, bytes.data, bytes.length);
        if (one.count < 0 || one.count > INT64_MAX - total.count)
            return false;
        moments_merge(&total, &one, of_two);
    }
    out->is_null = !moments_finish(&total, statistic, &out->real);
    return true;
}

static bool combine_sketches(struct states states, double fraction, struct value *out)
{
    struct sketch total = {0};
    bool is_sound = fraction >= 0 && fraction <= 1;
    size_t slot;

    for (size_t i = 0; is_sound && i < states.list.length; i++) {
        if (duck_view_find(states.view, states.list.offset + i, &slot))
            is_sound = sketch_absorb(&total, duck_view_bytes(states.view, slot));
    }
    is_sound &= !total.table.failed;
    out->is_null = !is_sound || !sketch_quantile(&total, fraction, &out->real);
    buf_reset(&total.table);
    return is_sound;
}

static bool combine(struct states states, struct slice wanted, struct value *out)
{
    char name[32] = {0};
    double fraction;

    if (double_parse(wanted, &fraction))
        return combine_sketches(states, fraction, out);
    memcpy(name, wanted.data, wanted.length < sizeof name ? wanted.length : 0);
    return statistic_find(name) != STATISTIC_COUNT &&
           combine_moments(states, statistic_find(name), out);
}

static varve_status combine_rows(duckdb_v2_scalar_function_exec_info_handle info, varve_error *err)
{
    duckdb_v2_vector_view lists;
    duckdb_v2_vector_view items;
    duckdb_v2_vector_view wanted;
    struct vector results = {0};
    duck_vector vector = NULL;
    idx_t count = 0;
    varve_status rc;

    TRY(DUCK(err, scalar_function_exec_get_row_count, info, &count));
    TRY(DUCK(err, scalar_function_exec_get_arg, info, 1, &vector));
    TRY(duck_view(vector, &wanted, err));
    TRY(DUCK(err, scalar_function_exec_get_arg, info, 0, &vector));
    TRY(DUCK(err, vector_flatten, vector));
    TRY(duck_view(vector, &lists, err));
    TRY(DUCK(err, vector_get_child, vector, 0, &vector));
    TRY(duck_view(vector, &items, err));
    TRY_DONE(vector_init(&results, type_primitive(TYPE_DOUBLE), VECTOR_FLAT, err));
    for (size_t row = 0; row < count; row++) {
        struct value result = VALUE_NULL;
        size_t list;
        size_t name;

        if (duck_view_find(&lists, row, &list) && duck_view_find(&wanted, row, &name) &&
            !combine((struct states){&items, ((const duckdb_v2_list_entry *)lists.data)[list]},
                     duck_view_bytes(&wanted, name), &result))
            TRY_DONE(error_set(err, VARVE_INVALID, COMBINE_FUNCTION " cannot merge these states"));
        TRY_DONE(vector_append_value(&results, &result, 1, err));
    }
    TRY_DONE(DUCK(err, scalar_function_exec_get_result, info, &vector));
    rc = duck_copy_vector(&results, vector, 0, err);
done:
    vector_reset(&results);
    return rc;
}

static void on_execute(duckdb_v2_scalar_function_exec_info_handle info, duck_context context,
                       duck_error *slot)
{
    varve_error failure;

    (void)context;
    if (combine_rows(info, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

static void check_types(duckdb_v2_function_bind_info_handle info,
                        duckdb_v2_scalar_function_resolve_types_info_handle result,
                        duck_context context, duck_error *slot)
{
    struct buf name = {0};
    duck_type type = NULL;

    (void)result;
    (void)context;
    if (duckdb_v2_function_bind_get_arg_type(info, 0, &type, NULL) ||
        duck_type_text(type, &name, NULL) != VARVE_OK || strcmp(buf_text(&name), "BLOB[]") != 0)
        duck_raise(slot, COMBINE_FUNCTION " takes a list of states");
    duckdb_v2_logical_type_destroy(&type);
    buf_reset(&name);
}

varve_status combine_register(struct engine *engine, varve_error *err)
{
    static const struct scalar_parameter parameters[] = {
        {"states", TYPE_ID(ANY)}, {"wanted", TYPE_ID(VARCHAR)}, {NULL}};
    const struct scalar_definition definition = {
        COMBINE_FUNCTION, parameters, TYPE_ID(DOUBLE), NULL, on_execute, check_types};

    return scalar_register(engine, &definition, err);
}
