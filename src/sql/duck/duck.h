/* DuckDB's v2 C API, with shorter names and our error conventions. */
#ifndef SQL_DUCK_DUCK_H
#define SQL_DUCK_DUCK_H

#include "base/buf.h"
#include "varve/arrow.h"

#define DUCKDB_V2_API_ALLOW_UNSTABLE 1
#include <duckdb_v2.h>

typedef duckdb_v2_connection_handle duck_connection;
typedef duckdb_v2_context_handle duck_context;
typedef duckdb_v2_data_chunk_handle duck_chunk;
typedef duckdb_v2_error_info_handle duck_error;
typedef duckdb_v2_expression_handle duck_expression;
typedef duckdb_v2_factory_handle duck_factory;
typedef duckdb_v2_logical_type_handle duck_type;
typedef duckdb_v2_prepared_statement_handle duck_prepared;
typedef duckdb_v2_schema_handle duck_schema;
typedef duckdb_v2_sql_statement_handle duck_statement;
typedef duckdb_v2_value_handle duck_value;
typedef duckdb_v2_vector_handle duck_vector;

#define TYPE_ID(name) DUCKDB_V2_LOGICAL_TYPE_ID_##name
#define SCOPE(name) DUCKDB_V2_SETTING_SCOPE_##name

/* The most rows that a table function may give at once. */
#define DUCK_CHUNK_ROWS 2048

/* Calls duckdb_v2_<function> and yields a status. */
#define DUCK(err, function, ...)                                                       \
    __extension__({                                                                    \
        duck_error info_ = NULL;                                                       \
        const DUCKDB_V2_ERROR code_ = duckdb_v2_##function(__VA_ARGS__, &info_);       \
        code_ == DUCKDB_V2_ERROR_NONE ? VARVE_OK : duck_take_error(code_, info_, err); \
    })

/* A pointer to a view of a C string, good until the end of the block. */
#define DUCK_TEXT(text) (&(duckdb_v2_str){text, strlen(text)})

static inline struct slice duck_slice(duckdb_v2_str text)
{
    return slice_of(text.ptr, text.len);
}

/* Copies the message to `err` and destroys `info`. */
varve_status duck_take_error(DUCKDB_V2_ERROR code, duck_error info, varve_error *err);

/* Makes the callback that was given `slot` fail. */
void duck_raise(duck_error *slot, const char *message);

/* `text` is one statement. */
varve_status duck_parse(duck_connection connection, const char *text, duck_statement *out,
                        varve_error *err);

/* Runs one statement to its end. */
varve_status duck_run(duck_connection connection, const char *text, varve_error *err);

/* The same for the text in a buffer, which is checked first and reset afterwards. */
varve_status duck_run_buffer(duck_connection connection, struct buf *text, varve_error *err);

/* Add the one text value of a result to `out`, or that of a column of its one row. */
varve_status duck_read_text(duckdb_v2_result_handle result, struct buf *out, varve_error *err);
varve_status duck_read_column(duckdb_v2_result_handle result, size_t index, struct buf *out,
                              varve_error *err);

/* Runs a query with one text parameter and adds its one text value to `out`. */
varve_status duck_ask(duck_connection connection, const char *query, const char *argument,
                      struct buf *out, varve_error *err);

/* Adds the value in force of one of DuckDB's options to `out`. */
varve_status duck_option(duck_connection connection, const char *name, struct buf *out,
                         varve_error *err);
varve_status duck_config_option(duckdb_v2_config_handle config, const char *name, struct buf *out,
                                varve_error *err);

/* Sets an option without running a statement. */
varve_status duck_set_option(duck_connection connection, const char *name, const char *value,
                             DUCKDB_V2_SETTING_SCOPE scope, varve_error *err);

/* Whether a connection can have a value of its own for an option. */
bool duck_option_is_private(duck_connection connection, const char *name);

/* Takes the value of the option Calendar. */
bool duck_is_gregorian(const char *calendar);

/* Adds a value's text to `out`. */
varve_status duck_value_text(duck_value value, struct buf *out, varve_error *err);

varve_status duck_text_value(duck_factory factory, const char *text, duck_value *out,
                             varve_error *err);

/* A null of a type that has no parameters. */
varve_status duck_null_value(duck_factory factory, DUCKDB_V2_LOGICAL_TYPE_ID id, duck_value *out,
                             varve_error *err);

/* Adds a type's name in SQL to `out`. */
varve_status duck_type_text(duck_type type, struct buf *out, varve_error *err);

/* Destroys the type. */
DUCKDB_V2_LOGICAL_TYPE_ID duck_take_type_id(duck_type type);

/* Tells whether a BETWEEN includes each of its ends: the optimiser turns `a >= x AND a < y` into
 * one too. */
void duck_between_ends(duck_expression between, bool *has_lower, bool *has_upper);

/* Write "name" and 'text' into a statement. */
void sql_put_name(struct buf *out, const char *name);
void sql_put_slice_name(struct buf *out, struct slice name);
void sql_put_string(struct buf *out, struct slice text);

#endif
