/* Makes nanosecond times usable in DuckDB, which has next to no function for the zoned ones, and
 * cannot compare them with now().
 *
 * Two implicit casts give them all that a TIMESTAMPTZ has. Comparisons take the cheaper, which
 * loses nothing. The other rounds down, where DuckDB's own would round to the nearest microsecond
 * and so move a row into the next bucket. */
#include "base/mem.h"
#include "base/time_text.h"
#include "sql/functions.h"

struct time_cast {
    DUCKDB_V2_LOGICAL_TYPE_ID from;
    DUCKDB_V2_LOGICAL_TYPE_ID to;
    bool to_nanoseconds;
    int64_t cost;
};

static const struct time_cast casts[] = {
    {TYPE_ID(TIMESTAMP_TZ), TYPE_ID(TIMESTAMP_TZ_NS), true, 110},
    {TYPE_ID(TIMESTAMP_TZ_NS), TYPE_ID(TIMESTAMP_TZ), false, 130},
    {TYPE_ID(TIMESTAMP_NS), TYPE_ID(TIMESTAMP), false, 120},
};

static bool convert(const struct time_cast *cast, int64_t time, int64_t *out)
{
    const bool is_infinite = time == INT64_MAX || time == -INT64_MAX;

    if (cast->to_nanoseconds && !is_infinite)
        return !__builtin_mul_overflow(time, NS_PER_US, out);
    *out = is_infinite ? time : floor_div(time, NS_PER_US);
    return true;
}

static varve_status cast_rows(duckdb_v2_cast_function_exec_info_handle info, varve_error *err)
{
    duckdb_v2_vector_view view;
    DUCKDB_V2_CAST_MODE mode;
    duck_vector in = NULL;
    duck_vector out = NULL;
    void *cast = NULL;
    void *times = NULL;
    idx_t count = 0;

    TRY(DUCK(err, cast_function_exec_get_user_data, info, &cast));
    TRY(DUCK(err, cast_function_exec_get_row_count, info, &count));
    TRY(DUCK(err, cast_function_exec_get_mode, info, &mode));
    TRY(DUCK(err, cast_function_exec_get_input, info, &in));
    TRY(DUCK(err, cast_function_exec_get_output, info, &out));
    TRY(duck_view(in, &view, err));
    TRY(DUCK(err, vector_set_size, out, count));
    TRY(DUCK(err, vector_get_data_mutable, out, &times));
    for (size_t row = 0; row < count; row++) {
        size_t at;
        const bool is_null = !duck_view_find(&view, row, &at);

        if (!is_null && convert(cast, ((const int64_t *)view.data)[at], (int64_t *)times + row))
            continue;
        if (!is_null && mode != DUCKDB_V2_CAST_MODE_TRY)
            return error_set(err, VARVE_INVALID, "nanosecond times lie between 1677 and 2262");
        TRY(DUCK(err, vector_set_null, out, row));
    }
    return VARVE_OK;
}

static void on_execute(duckdb_v2_cast_function_exec_info_handle info, duck_context context,
                       duck_error *slot)
{
    varve_error failure;

    (void)context;
    if (cast_rows(info, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

static varve_status register_cast(varve_sql *sql, const struct time_cast *cast, varve_error *err)
{
    duckdb_v2_cast_function_handle function = NULL;
    duckdb_v2_opaque data = {(void *)cast};
    duck_type from = NULL;
    duck_type to = NULL;
    varve_status rc;

    TRY(DUCK(err, cast_function_create, sql->factory, &function));
    TRY_DONE(
        DUCK(err, factory_create_type_from_id, sql->factory, cast->from, NULL, NULL, 0, &from));
    TRY_DONE(DUCK(err, factory_create_type_from_id, sql->factory, cast->to, NULL, NULL, 0, &to));
    TRY_DONE(DUCK(err, cast_function_set_source_type, function, from));
    TRY_DONE(DUCK(err, cast_function_set_target_type, function, to));
    TRY_DONE(DUCK(err, cast_function_set_implicit_cast_cost, function, cast->cost));
    TRY_DONE(DUCK(err, cast_function_set_user_data, function, &data));
    TRY_DONE(DUCK(err, cast_function_set_exec_callback, function, on_execute));
    rc = DUCK(err, connection_register_cast_function, sql->connection, function);
done:
    duckdb_v2_logical_type_destroy(&to);
    duckdb_v2_logical_type_destroy(&from);
    duckdb_v2_cast_function_destroy(&function);
    return rc;
}

varve_status nanoseconds_register(varve_sql *sql, varve_error *err)
{
    for (size_t i = 0; i < COUNT_OF(casts); i++)
        TRY(register_cast(sql, &casts[i], err));
    return VARVE_OK;
}
