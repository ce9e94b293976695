/* The exponentially weighted mean, as a DuckDB aggregate. */
#include "sql/function/functions.h"

#include "base/mem.h"
#include "scan/aggregate/measure_decay.h"

/* The bind data is the rate of decay. */
static varve_status bind_rate(duckdb_v2_function_bind_info_handle info, varve_error *err)
{
    struct buf half_life = {0};
    int64_t units_per_second;
    double *rate = NULL;
    varve_status rc;

    TRY(measures_check_time(info, 0, DECAY_FUNCTION, &units_per_second, err));
    TRY_DONE(measures_read_constant(info, 2, DECAY_FUNCTION, "half_life", &half_life, err));
    TRY_DONE(MEM_NEW(rate, 1, err));
    TRY_DONE(decay_bind(buf_text(&half_life), units_per_second, rate, err));
    rc = DUCK(err, function_bind_set_bind_data, info, &(duckdb_v2_opaque){rate, mem_free});
done:
    if (rc != VARVE_OK)
        mem_free(rate);
    buf_reset(&half_life);
    return rc;
}

static varve_status add_rows(duckdb_v2_aggregate_function_update_info_handle info, varve_error *err)
{
    duckdb_v2_vector_view views[2];
    void *rate = NULL;
    void **states = NULL;
    idx_t count = 0;

    TRY(DUCK(err, aggregate_function_update_get_bind_data, info, &rate));
    TRY(DUCK(err, aggregate_function_update_get_row_count, info, &count));
    TRY(DUCK(err, aggregate_function_update_get_states, info, &states));
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        duck_vector vector = NULL;

        TRY(DUCK(err, aggregate_function_update_get_arg, info, i, &vector));
        TRY(duck_view(vector, &views[i], err));
    }
    for (size_t row = 0; row < count; row++) {
        int64_t time;
        size_t slot;

        if (duck_view_integer(&views[0], row, &time) && duck_view_find(&views[1], row, &slot))
            decay_add(*(double *)rate, states[row], time, ((const double *)views[1].data)[slot]);
    }
    return VARVE_OK;
}

static varve_status finish_states(duckdb_v2_aggregate_function_finalize_info_handle info,
                                  varve_error *err)
{
    struct vector results = {0};
    duck_vector out = NULL;
    void **states = NULL;
    idx_t count = 0;
    idx_t offset = 0;
    varve_status rc;

    TRY(DUCK(err, aggregate_function_finalize_get_state_count, info, &count));
    TRY(DUCK(err, aggregate_function_finalize_get_states, info, &states));
    TRY(DUCK(err, aggregate_function_finalize_get_result, info, &out));
    TRY(DUCK(err, aggregate_function_finalize_get_result_offset, info, &offset));
    TRY_DONE(vector_init(&results, type_primitive(TYPE_DOUBLE), VECTOR_FLAT, err));
    for (size_t i = 0; i < count; i++) {
        struct value mean = {0};

        mean.is_null = !decay_mean(states[i], &mean.real);
        TRY_DONE(vector_append_value(&results, &mean, 1, err));
    }
    rc = duck_copy_vector(&results, out, offset, err);
done:
    vector_reset(&results);
    return rc;
}

static void on_bind(duckdb_v2_function_bind_info_handle info,
                    duckdb_v2_aggregate_function_bind_info_handle result, duck_context context,
                    duck_error *slot)
{
    varve_error failure;

    (void)result;
    (void)context;
    if (bind_rate(info, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

static void on_size(duckdb_v2_aggregate_function_size_info_handle info, duck_error *slot)
{
    duckdb_v2_aggregate_function_size_set_state_size(info, sizeof(struct decay), slot);
}

static void on_init(duckdb_v2_aggregate_function_init_info_handle info, duck_error *slot)
{
    void **states = NULL;
    idx_t count = 0;

    duckdb_v2_aggregate_function_init_get_state_count(info, &count, slot);
    duckdb_v2_aggregate_function_init_get_states(info, &states, slot);
    for (size_t i = 0; i < count; i++)
        *(struct decay *)states[i] = (struct decay){0};
}

static void on_update(duckdb_v2_aggregate_function_update_info_handle info, duck_error *slot)
{
    varve_error failure;

    if (add_rows(info, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

static void on_combine(duckdb_v2_aggregate_function_combine_info_handle info, duck_error *slot)
{
    void *rate = NULL;
    void **sources = NULL;
    void **targets = NULL;
    idx_t count = 0;

    duckdb_v2_aggregate_function_combine_get_bind_data(info, &rate, slot);
    duckdb_v2_aggregate_function_combine_get_state_count(info, &count, slot);
    duckdb_v2_aggregate_function_combine_get_sources(info, &sources, slot);
    duckdb_v2_aggregate_function_combine_get_targets(info, &targets, slot);
    for (size_t i = 0; i < count; i++)
        decay_merge(*(double *)rate, targets[i], *(struct decay *)sources[i]);
}

static void on_finish(duckdb_v2_aggregate_function_finalize_info_handle info, duck_error *slot)
{
    varve_error failure;

    if (finish_states(info, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

varve_status ewma_register(struct engine *engine, varve_error *err)
{
    duckdb_v2_aggregate_function_handle function = NULL;
    duckdb_v2_function_signature_handle signature = NULL;
    varve_status rc;

    TRY(DUCK(err, aggregate_function_create, engine->factory, &function));
    TRY_DONE(DUCK(err, aggregate_function_set_name, function, DUCK_TEXT(DECAY_FUNCTION)));
    TRY_DONE(DUCK(err, aggregate_function_get_signature, function, &signature));
    TRY_DONE(signature_add(engine->factory, signature, "time", TYPE_ID(ANY), NULL, err));
    TRY_DONE(signature_add(engine->factory, signature, "value", TYPE_ID(DOUBLE), NULL, err));
    TRY_DONE(signature_add(engine->factory, signature, "half_life", TYPE_ID(ANY), NULL, err));
    TRY_DONE(signature_returns(engine->factory, signature, TYPE_ID(DOUBLE), err));
    TRY_DONE(DUCK(err, aggregate_function_set_property, function,
                  DUCKDB_V2_FUNCTION_PROPERTY_AGG_ORDER_DEPENDENT,
                  DUCKDB_V2_FUNCTION_PROPERTY_AGG_ORDER_DEPENDENT_NO));
    TRY_DONE(DUCK(err, aggregate_function_set_bind_callback, function, on_bind));
    TRY_DONE(DUCK(err, aggregate_function_set_size_callback, function, on_size));
    TRY_DONE(DUCK(err, aggregate_function_set_init_callback, function, on_init));
    TRY_DONE(DUCK(err, aggregate_function_set_update_callback, function, on_update));
    TRY_DONE(DUCK(err, aggregate_function_set_combine_callback, function, on_combine));
    TRY_DONE(DUCK(err, aggregate_function_set_finalize_callback, function, on_finish));
    rc = DUCK(err, connection_register_aggregate_function, engine->connection, function);
done:
    duckdb_v2_aggregate_function_destroy(&function);
    return rc;
}
