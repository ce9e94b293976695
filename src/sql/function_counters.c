/* counter_diff_after(state, earlier) and counter_rate_after(state, earlier). */
#include "sql/functions.h"

#include "base/mem.h"
#include "column/measure.h"

static varve_status read_summary(const duckdb_v2_vector_view *view, size_t row,
                                 struct counter_summary *out, bool *found, varve_error *err)
{
    size_t slot;

    *found = duck_view_find(view, row, &slot);
    if (!*found)
        return VARVE_OK;

    const duckdb_v2_bytes *bytes = (const duckdb_v2_bytes *)view->data + slot;
    if (bytes->value.pointer.length != sizeof *out)
        return error_set(err, VARVE_INVALID, "a counter's state must come from counter_state");
    memcpy(out, bytes->value.pointer.ptr, sizeof *out);
    return VARVE_OK;
}

static varve_status finish_rows(duckdb_v2_scalar_function_exec_info_handle info, varve_error *err)
{
    duckdb_v2_vector_view views[2];
    duck_vector out = NULL;
    void *measure = NULL;
    void *numbers = NULL;
    idx_t count = 0;

    TRY(DUCK(err, scalar_function_exec_get_user_data, info, &measure));
    TRY(DUCK(err, scalar_function_exec_get_row_count, info, &count));
    TRY(DUCK(err, scalar_function_exec_get_result, info, &out));
    TRY(DUCK(err, vector_set_size, out, count));
    TRY(DUCK(err, vector_get_data_mutable, out, &numbers));
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        duck_vector vector = NULL;

        TRY(DUCK(err, scalar_function_exec_get_arg, info, i, &vector));
        TRY(duck_view(vector, &views[i], err));
    }
    for (size_t row = 0; row < count; row++) {
        struct counter_summary own;
        struct counter_summary earlier;
        bool has_own;
        bool has_earlier;

        TRY(read_summary(&views[0], row, &own, &has_own, err));
        TRY(read_summary(&views[1], row, &earlier, &has_earlier, err));
        if (!has_own || !counter_summary_finish(measure, &own, has_earlier ? &earlier : NULL,
                                                (double *)numbers + row))
            TRY(DUCK(err, vector_set_null, out, row));
    }
    return VARVE_OK;
}

static void on_execute(duckdb_v2_scalar_function_exec_info_handle info, duck_context context,
                       duck_error *slot)
{
    varve_error failure;

    (void)context;
    if (finish_rows(info, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

static varve_status register_scalar(varve_sql *sql, const char *name, enum measure_id id,
                                    varve_error *err)
{
    const DUCKDB_V2_LOGICAL_TYPE_ID blob = DUCKDB_V2_LOGICAL_TYPE_ID_BLOB;
    duckdb_v2_scalar_function_handle function = NULL;
    duckdb_v2_function_signature_handle signature = NULL;
    duckdb_v2_opaque data = {(void *)&MEASURES[id]};
    varve_status rc;

    TRY(DUCK(err, scalar_function_create, sql->factory, &function));
    TRY_DONE(DUCK(err, scalar_function_set_name, function, DUCK_TEXT(name)));
    TRY_DONE(DUCK(err, scalar_function_get_signature, function, &signature));
    TRY_DONE(signature_add(sql->factory, signature, "state", blob, NULL, err));
    TRY_DONE(signature_add(sql->factory, signature, "earlier", blob, NULL, err));
    TRY_DONE(signature_returns(sql->factory, signature, DUCKDB_V2_LOGICAL_TYPE_ID_DOUBLE, err));
    TRY_DONE(DUCK(err, scalar_function_set_user_data, function, &data));
    TRY_DONE(DUCK(err, scalar_function_set_property, function,
                  DUCKDB_V2_FUNCTION_PROPERTY_NULL_HANDLING,
                  DUCKDB_V2_FUNCTION_PROPERTY_NULL_HANDLING_SPECIAL));
    TRY_DONE(DUCK(err, scalar_function_set_exec_callback, function, on_execute));
    rc = DUCK(err, connection_register_scalar_function, sql->connection, function);
done:
    duckdb_v2_scalar_function_destroy(&function);
    return rc;
}

varve_status counters_register(varve_sql *sql, varve_error *err)
{
    TRY(register_scalar(sql, "counter_diff_after", MEASURE_COUNTER_DIFF, err));
    return register_scalar(sql, "counter_rate_after", MEASURE_COUNTER_RATE, err);
}
