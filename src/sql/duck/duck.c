#include "sql/duck/duck.h"

#include <strings.h>

static varve_status status_of(DUCKDB_V2_ERROR code)
{
    switch (code) {
    case DUCKDB_V2_ERROR_IO_FILE_NOT_FOUND:
        return VARVE_NOT_FOUND;
    case DUCKDB_V2_ERROR_IO_READ_FAILURE:
    case DUCKDB_V2_ERROR_IO_EOF:
    case DUCKDB_V2_ERROR_IO_GENERAL:
    case DUCKDB_V2_ERROR_IO_NETWORK:
    case DUCKDB_V2_ERROR_IO_HTTP:
        return VARVE_IO;
    case DUCKDB_V2_ERROR_RESOURCE_OUT_OF_MEMORY:
        return VARVE_NO_MEMORY;
    case DUCKDB_V2_ERROR_RESOURCE_MISSING_EXTENSION:
    case DUCKDB_V2_ERROR_RESOURCE_AUTOLOAD:
    case DUCKDB_V2_ERROR_QUERY_NOT_IMPLEMENTED:
        return VARVE_UNSUPPORTED;
    case DUCKDB_V2_ERROR_RUNTIME_INTERRUPT:
        return VARVE_CANCELLED;
    default:
        return VARVE_INVALID;
    }
}

varve_status duck_take_error(DUCKDB_V2_ERROR code, duck_error info, varve_error *err)
{
    const varve_status status = status_of(code);
    duckdb_v2_str text = {0};

    if (info)
        duckdb_v2_error_info_get_text(info, &text);
    if (text.len > VARVE_ERROR_MESSAGE_SIZE)
        text.len = VARVE_ERROR_MESSAGE_SIZE;
    if (text.len)
        error_write(err, status, "%.*s", (int)text.len, text.ptr);
    else
        error_write(err, status, "DuckDB failed with code %d", (int)code);
    duckdb_v2_error_info_destroy(&info);
    return status;
}

void duck_raise(duck_error *slot, const char *message)
{
    duckdb_v2_error_info_set_code(*slot, DUCKDB_V2_ERROR_INPUT_INVALID);
    duckdb_v2_error_info_set_text(*slot, DUCK_TEXT(message));
}

varve_status duck_parse(duck_connection connection, const char *text, duck_statement *out,
                        varve_error *err)
{
    duckdb_v2_statement_iterator_handle statements = NULL;

    *out = NULL;
    TRY(DUCK(err, parse_sql, connection, text, &statements));
    const varve_status rc = DUCK(err, statement_iterator_next, statements, out);
    duckdb_v2_statement_iterator_destroy(&statements);
    if (rc == VARVE_OK && !*out)
        return error_set(err, VARVE_INVALID, "the statement is empty");
    return rc;
}

varve_status duck_run(duck_connection connection, const char *text, varve_error *err)
{
    duck_statement statement = NULL;
    duckdb_v2_result_handle result = NULL;
    idx_t changed = 0;
    varve_status rc;

    TRY_DONE(duck_parse(connection, text, &statement, err));
    TRY_DONE(DUCK(err, statement_execute, connection, statement, NULL, NULL, 0, &result));
    rc = DUCK(err, result_drain, result, &changed);
done:
    duckdb_v2_result_destroy(&result);
    duckdb_v2_sql_statement_destroy(&statement);
    return rc;
}

varve_status duck_run_buffer(duck_connection connection, struct buf *text, varve_error *err)
{
    varve_status rc = buf_check(text, err);

    if (rc == VARVE_OK)
        rc = duck_run(connection, buf_text(text), err);
    buf_reset(text);
    return rc;
}

static varve_status prepare(duck_connection connection, const char *query, duck_prepared *out,
                            varve_error *err)
{
    duck_statement statement = NULL;

    TRY(duck_parse(connection, query, &statement, err));
    const varve_status rc = DUCK(err, prepared_statement_create, connection, statement, false, out);
    duckdb_v2_sql_statement_destroy(&statement);
    return rc;
}

varve_status duck_read_text(duckdb_v2_result_handle result, struct buf *out, varve_error *err)
{
    return duck_read_column(result, 0, out, err);
}

varve_status duck_read_column(duckdb_v2_result_handle result, size_t index, struct buf *out,
                              varve_error *err)
{
    duck_value answer = NULL;
    duck_chunk chunk = NULL;
    duck_vector column = NULL;
    duckdb_v2_str text = {0};
    idx_t changed = 0;
    varve_status rc;

    TRY_DONE(DUCK(err, result_fetch_chunk, result, &chunk));
    TRY_DONE(DUCK(err, data_chunk_get_vector, chunk, index, &column));
    TRY_DONE(DUCK(err, vector_get_value, column, 0, &answer));
    TRY_DONE(DUCK(err, value_get_varchar, answer, &text));
    TRY_DONE(buf_append(out, text.ptr, text.len, err));
    rc = DUCK(err, result_drain, result, &changed);
done:
    duckdb_v2_value_destroy(&answer);
    duckdb_v2_data_chunk_destroy(&chunk);
    return rc;
}

varve_status duck_ask(duck_connection connection, const char *query, const char *argument,
                      struct buf *out, varve_error *err)
{
    duck_factory factory = NULL;
    duck_prepared prepared = NULL;
    duck_value given = NULL;
    duckdb_v2_result_handle result = NULL;
    varve_status rc;

    TRY(prepare(connection, query, &prepared, err));
    TRY_DONE(DUCK(err, connection_get_factory, connection, &factory));
    TRY_DONE(duck_text_value(factory, argument, &given, err));
    TRY_DONE(DUCK(err, prepared_statement_execute, prepared, NULL, &given, 1, &result));
    rc = duck_read_text(result, out, err);
done:
    duckdb_v2_result_destroy(&result);
    duckdb_v2_value_destroy(&given);
    duckdb_v2_prepared_statement_destroy(&prepared);
    return rc;
}

varve_status duck_config_option(duckdb_v2_config_handle config, const char *name, struct buf *out,
                                varve_error *err)
{
    DUCKDB_V2_SETTING_SCOPE scope;
    duck_value value = NULL;

    TRY(DUCK(err, config_get_option_value, config, DUCK_TEXT(name), &value, &scope));
    const varve_status rc = duck_value_text(value, out, err);
    duckdb_v2_value_destroy(&value);
    return rc;
}

varve_status duck_option(duck_connection connection, const char *name, struct buf *out,
                         varve_error *err)
{
    duckdb_v2_config_handle config = NULL;

    TRY(DUCK(err, connection_get_config, connection, &config));
    return duck_config_option(config, name, out, err);
}

bool duck_is_gregorian(const char *calendar)
{
    return strcasecmp(calendar, "gregorian") == 0;
}

varve_status duck_set_option(duck_connection connection, const char *name, const char *value,
                             DUCKDB_V2_SETTING_SCOPE scope, varve_error *err)
{
    duckdb_v2_config_handle config = NULL;

    TRY(DUCK(err, connection_get_config, connection, &config));
    return DUCK(err, config_set_option_text, config, DUCK_TEXT(name), DUCK_TEXT(value), scope);
}

bool duck_option_is_private(duck_connection connection, const char *name)
{
    duckdb_v2_config_handle config = NULL;
    duckdb_v2_option_handle option = NULL;
    bool is_private = false;

    duckdb_v2_connection_get_config(connection, &config, NULL);
    if (!duckdb_v2_config_get_option_by_name(config, DUCK_TEXT(name), &option, NULL))
        duckdb_v2_option_supports_scope(option, SCOPE(SESSION), &is_private, NULL);
    duckdb_v2_option_destroy(&option);
    return is_private;
}

varve_status duck_value_text(duck_value value, struct buf *out, varve_error *err)
{
    idx_t length = 0;

    TRY(DUCK(err, value_to_string, value, NULL, 0, &length));
    TRY(buf_reserve(out, length + 1, err));
    TRY(DUCK(err, value_to_string, value, (char *)out->data + out->length, length + 1, &length));
    out->length += length;
    return VARVE_OK;
}

varve_status duck_text_value(duck_factory factory, const char *text, duck_value *out,
                             varve_error *err)
{
    return DUCK(err, value_create_varchar, factory, DUCK_TEXT(text), out);
}

varve_status duck_null_value(duck_factory factory, DUCKDB_V2_LOGICAL_TYPE_ID id, duck_value *out,
                             varve_error *err)
{
    duck_type type = NULL;

    TRY(DUCK(err, factory_create_type_from_id, factory, id, NULL, NULL, 0, &type));
    const varve_status rc = DUCK(err, value_create_null, factory, type, out);
    duckdb_v2_logical_type_destroy(&type);
    return rc;
}

varve_status duck_type_text(duck_type type, struct buf *out, varve_error *err)
{
    idx_t length = 0;

    TRY(DUCK(err, logical_type_to_text, type, NULL, 0, &length));
    TRY(buf_reserve(out, length + 1, err));
    TRY(DUCK(err, logical_type_to_text, type, (char *)out->data + out->length, length + 1,
             &length));
    out->length += length;
    return VARVE_OK;
}

DUCKDB_V2_LOGICAL_TYPE_ID duck_take_type_id(duck_type type)
{
    DUCKDB_V2_LOGICAL_TYPE_ID id = TYPE_ID(INVALID);

    duckdb_v2_logical_type_get_id(type, &id, NULL);
    duckdb_v2_logical_type_destroy(&type);
    return id;
}

/* The C API lacks these two. In the pinned DuckDB an expression handle is the object that its C++
 * accessors take. */
#define BETWEEN_ACCESSOR(name)                                                              \
    __asm__("_ZN6duckdb22BoundBetweenExpression14" name "ERKNS_23BoundFunctionExpressionE") \
        __attribute__((visibility("default")))

bool between_has_lower(duck_expression between) BETWEEN_ACCESSOR("LowerInclusive");
bool between_has_upper(duck_expression between) BETWEEN_ACCESSOR("UpperInclusive");

void duck_between_ends(duck_expression between, bool *has_lower, bool *has_upper)
{
    *has_lower = between_has_lower(between);
    *has_upper = between_has_upper(between);
}

static void put_quoted(struct buf *out, struct slice text, uint8_t quote)
{
    buf_put_byte(out, quote);
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == quote)
            buf_put_byte(out, quote);
        buf_put_byte(out, text.data[i]);
    }
    buf_put_byte(out, quote);
}

void sql_put_name(struct buf *out, const char *name)
{
    put_quoted(out, slice_of_text(name), '"');
}

void sql_put_slice_name(struct buf *out, struct slice name)
{
    put_quoted(out, name, '"');
}

void sql_put_string(struct buf *out, struct slice text)
{
    put_quoted(out, text, '\'');
}
