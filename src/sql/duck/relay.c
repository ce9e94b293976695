#include "sql/duck/relay.h"

struct relay {
    duck_factory factory;
    const char *input;
    struct buf *out;
};

/* A statement is bound by the thread that asks. NULL in any other statement. */
static _Thread_local const struct relay *current;

static varve_status check_current(varve_error *err)
{
    return current ? VARVE_OK
                   : error_set(err, VARVE_INVALID, "this function is for Varve's own use");
}

static varve_status give_input(duckdb_v2_scalar_function_exec_info_handle info, varve_error *err)
{
    duck_vector result = NULL;
    duck_value input = NULL;

    TRY(check_current(err));
    TRY(DUCK(err, scalar_function_exec_get_result, info, &result));
    TRY(DUCK(err, vector_set_size, result, 1));
    TRY(duck_text_value(current->factory, current->input, &input, err));
    const varve_status rc = DUCK(err, vector_set_value, result, 0, input);
    duckdb_v2_value_destroy(&input);
    return rc;
}

static void on_input(duckdb_v2_scalar_function_exec_info_handle info, duck_context context,
                     duck_error *slot)
{
    varve_error failure;

    (void)context;
    if (give_input(info, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

static varve_status take_output(duckdb_v2_function_bind_info_handle call,
                                duckdb_v2_table_function_bind_info_handle result, varve_error *err)
{
    duck_value output = NULL;
    duck_type type = NULL;
    duckdb_v2_str text = {0};
    varve_status rc;

    TRY(check_current(err));
    TRY(DUCK(err, function_bind_get_arg_value, call, 0, &output));
    TRY_DONE(DUCK(err, value_get_varchar, output, &text));
    TRY_DONE(buf_append(current->out, text.ptr, text.len, err));
    TRY_DONE(DUCK(err, value_get_logical_type, output, &type));
    rc = DUCK(err, table_function_bind_add_result_column, result, DUCK_TEXT("none"), type);
done:
    duckdb_v2_logical_type_destroy(&type);
    duckdb_v2_value_destroy(&output);
    return rc;
}

static void on_bind(duckdb_v2_function_bind_info_handle call,
                    duckdb_v2_table_function_bind_info_handle result, duck_context context,
                    duck_error *slot)
{
    varve_error failure;

    (void)context;
    if (take_output(call, result, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

static void give_no_rows(duckdb_v2_table_function_exec_info_handle info, duck_context context,
                         duck_error *slot)
{
    (void)info;
    (void)context;
    (void)slot;
}

varve_status relay_register(duck_connection connection, duck_factory factory, varve_error *err)
{
    duckdb_v2_scalar_function_handle input = NULL;
    duckdb_v2_table_function_handle output = NULL;
    duckdb_v2_function_signature_handle signature = NULL;
    duck_type text = NULL;
    varve_status rc;

    TRY(DUCK(err, factory_create_type_from_id, factory, TYPE_ID(VARCHAR), NULL, NULL, 0, &text));
    TRY_DONE(DUCK(err, scalar_function_create, factory, &input));
    TRY_DONE(DUCK(err, scalar_function_set_name, input, DUCK_TEXT("varve_relay_input")));
    TRY_DONE(DUCK(err, scalar_function_get_signature, input, &signature));
    TRY_DONE(DUCK(err, function_signature_set_return_type, signature, text));
    TRY_DONE(DUCK(err, scalar_function_set_exec_callback, input, on_input));
    TRY_DONE(DUCK(err, connection_register_scalar_function, connection, input));

    TRY_DONE(DUCK(err, table_function_create, factory, &output));
    TRY_DONE(DUCK(err, table_function_set_name, output, DUCK_TEXT("varve_relay")));
    TRY_DONE(DUCK(err, table_function_get_signature, output, &signature));
    TRY_DONE(DUCK(err, function_signature_add_parameter, signature, DUCK_TEXT("output"), text, NULL,
                  DUCKDB_V2_FUNCTION_PARAMETER_KIND_STANDARD));
    TRY_DONE(DUCK(err, table_function_set_bind_callback, output, on_bind));
    TRY_DONE(DUCK(err, table_function_set_exec_callback, output, give_no_rows));
    rc = DUCK(err, connection_register_table_function, connection, output);
done:
    duckdb_v2_table_function_destroy(&output);
    duckdb_v2_scalar_function_destroy(&input);
    duckdb_v2_logical_type_destroy(&text);
    return rc;
}

varve_status relay_pass(duck_connection connection, const char *text, duck_statement *statement,
                        const char *input, struct buf *out, varve_error *err)
{
    struct relay relay = {NULL, input, out};
    duck_schema columns = NULL;

    if (!*statement)
        TRY(duck_parse(connection, text, statement, err));
    TRY(DUCK(err, connection_get_factory, connection, &relay.factory));
    current = &relay;

    const varve_status rc = DUCK(err, statement_bind, connection, *statement, &columns, NULL);
    current = NULL;
    duckdb_v2_schema_destroy(&columns);
    return rc;
}
