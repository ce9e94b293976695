/* A zoned time as the clock in UTC shows it, and back: the same bits under another type. Any other
 * value passes as it is, so a rule can write these without knowing types; see rule/utc_calendar.c.
 */
#include "base/mem.h"
#include "sql/function/functions.h"

struct relabelling {
    const char *name;
    struct scalar_parameter parameters[3];
    DUCKDB_V2_LOGICAL_TYPE_ID from;
    DUCKDB_V2_LOGICAL_TYPE_ID to;
    idx_t zoned_argument; /* Nothing changes unless this is a TIMESTAMPTZ. */
};

static const struct relabelling relabellings[] = {
    {CLOCK_FUNCTION, {{"time", TYPE_ID(ANY)}}, TYPE_ID(TIMESTAMP_TZ), TYPE_ID(TIMESTAMP), 0},
    {CLOCK_FUNCTION,
     {{"time", TYPE_ID(ANY)}, {"like", TYPE_ID(ANY)}},
     TYPE_ID(TIMESTAMP_TZ),
     TYPE_ID(TIMESTAMP),
     1},
    {ZONED_FUNCTION,
     {{"clock", TYPE_ID(ANY)}, {"like", TYPE_ID(ANY)}},
     TYPE_ID(TIMESTAMP),
     TYPE_ID(TIMESTAMP_TZ),
     1},
};

static bool argument_is(duckdb_v2_function_bind_info_handle info, idx_t index,
                        DUCKDB_V2_LOGICAL_TYPE_ID id)
{
    duck_type type = NULL;

    return !duckdb_v2_function_bind_get_arg_type(info, index, &type, NULL) &&
           duck_take_type_id(type) == id;
}

static varve_status declare_result(duckdb_v2_function_bind_info_handle info,
                                   duckdb_v2_scalar_function_resolve_types_info_handle result,
                                   duck_context context, varve_error *err)
{
    duck_factory factory = NULL;
    duck_type type = NULL;
    void *data = NULL;

    TRY(DUCK(err, function_bind_get_user_data, info, &data));
    TRY(DUCK(err, context_get_factory, context, &factory));

    const struct relabelling *self = data;
    if (argument_is(info, 0, self->from) &&
        argument_is(info, self->zoned_argument, TYPE_ID(TIMESTAMP_TZ)))
        TRY(DUCK(err, factory_create_type_from_id, factory, self->to, NULL, NULL, 0, &type));
    else
        TRY(DUCK(err, function_bind_get_arg_type, info, 0, &type));

    const varve_status rc = DUCK(err, scalar_function_resolve_types_set_return_type, result, type);
    duckdb_v2_logical_type_destroy(&type);
    return rc;
}

static void on_bind(duckdb_v2_function_bind_info_handle info,
                    duckdb_v2_scalar_function_resolve_types_info_handle result,
                    duck_context context, duck_error *slot)
{
    varve_error failure;

    if (declare_result(info, result, context, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

static varve_status copy_times(duck_vector from, size_t count, duck_vector to, varve_error *err)
{
    duckdb_v2_vector_view view;
    void *times = NULL;

    TRY(duck_view(from, &view, err));
    TRY(DUCK(err, vector_set_size, to, count));
    TRY(DUCK(err, vector_get_data_mutable, to, &times));
    if (!view.sel && !view.validity) {
        memcpy(times, view.data, count * sizeof(int64_t));
        return VARVE_OK;
    }
    for (size_t row = 0; row < count; row++) {
        if (!duck_view_integer(&view, row, (int64_t *)times + row))
            TRY(DUCK(err, vector_set_null, to, row));
    }
    return VARVE_OK;
}

static varve_status relabel(duckdb_v2_scalar_function_exec_info_handle info, varve_error *err)
{
    duck_vector vectors[2];
    DUCKDB_V2_LOGICAL_TYPE_ID ids[2];
    idx_t count = 0;

    TRY(DUCK(err, scalar_function_exec_get_arg, info, 0, &vectors[0]));
    TRY(DUCK(err, scalar_function_exec_get_result, info, &vectors[1]));
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        duck_type type = NULL;

        TRY(DUCK(err, vector_get_logical_type, vectors[i], &type));
        ids[i] = duck_take_type_id(type);
    }
    if (ids[0] == ids[1])
        return DUCK(err, vector_reference, vectors[1], vectors[0]);
    TRY(DUCK(err, scalar_function_exec_get_row_count, info, &count));
    return copy_times(vectors[0], count, vectors[1], err);
}

static void on_execute(duckdb_v2_scalar_function_exec_info_handle info, duck_context context,
                       duck_error *slot)
{
    varve_error failure;

    (void)context;
    if (relabel(info, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

varve_status utc_clock_register(struct engine *engine, varve_error *err)
{
    for (size_t i = 0; i < COUNT_OF(relabellings); i++) {
        const struct relabelling *each = &relabellings[i];
        const struct scalar_definition definition = {
            each->name, each->parameters, TYPE_ID(ANY), each, on_execute, on_bind, true};

        TRY(scalar_register(engine, &definition, err));
    }
    return VARVE_OK;
}
