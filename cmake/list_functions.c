/* Asks the pinned DuckDB which of its functions aggregate, are stable or give tables, and writes
 * the rows of the table in src/sql/duck/builtins.c to the file named. Asking takes as long as
 * starting DuckDB, so it is done when building. A macro is judged by all that it calls. */
#include <stdio.h>

#define DUCKDB_V2_API_ALLOW_UNSTABLE 1
#include <duckdb_v2.h>

static const char QUERY[] =
    "WITH RECURSIVE known AS (FROM duckdb_functions()\n"
    "    WHERE function_type IN ('scalar', 'aggregate', 'window', 'macro')),\n"
    "  calls AS (SELECT function_name AS name, unnest(regexp_extract_all(lower(macro_definition),\n"
    "    '(\\w+)\"?\\(', 1)) AS called FROM known),\n"
    "  reach AS (SELECT function_name AS name, name AS used FROM known\n"
    "    UNION SELECT r.name, called FROM reach r JOIN calls c ON used = c.name),\n"
    "  kinds AS (SELECT lower(name) AS name, CASE\n"
    "      WHEN bool_or(macro_definition ILIKE '%select%' OR function_type = 'window') THEN NULL\n"
    "      WHEN bool_or(function_type = 'aggregate') THEN 'AGGREGATE'\n"
    "      WHEN bool_or(stability = 'VOLATILE' OR macro_definition ILIKE '%unnest%') THEN NULL\n"
    "      ELSE 'STABLE' END AS kind\n"
    "    FROM reach JOIN known ON used = function_name GROUP BY 1\n"
    "    UNION SELECT lower(function_name), 'TABLE' FROM duckdb_functions()\n"
    "      WHERE function_type IN ('table', 'table_macro')\n"
    "      AND function_name NOT IN (SELECT function_name FROM known))\n"
    "SELECT string_agg('{\"' || name || '\", BUILTIN_' || kind || '},', chr(10) ORDER BY name)\n"
    "  FROM kinds";

int main(int argc, char **argv)
{
    duckdb_v2_environment_handle environment;
    duckdb_v2_instance_handle instance;
    duckdb_v2_connection_handle connection;
    duckdb_v2_statement_iterator_handle statements;
    duckdb_v2_sql_statement_handle statement;
    duckdb_v2_result_handle result;
    duckdb_v2_data_chunk_handle chunk;
    duckdb_v2_vector_handle column;
    duckdb_v2_value_handle value;
    duckdb_v2_error_info_handle error = NULL;
    duckdb_v2_str text = {"", 0};

    if (argc != 2 || duckdb_v2_environment_create(&environment, &error) ||
        duckdb_v2_instance_create(environment, &instance, &error) ||
        duckdb_v2_connection_create(instance, &connection, &error) ||
        duckdb_v2_parse_sql(connection, QUERY, &statements, &error) ||
        duckdb_v2_statement_iterator_next(statements, &statement, &error) ||
        duckdb_v2_statement_execute(connection, statement, NULL, NULL, 0, &result, &error) ||
        duckdb_v2_result_fetch_chunk(result, &chunk, &error) ||
        duckdb_v2_data_chunk_get_vector(chunk, 0, &column, &error) ||
        duckdb_v2_vector_get_value(column, 0, &value, &error) ||
        duckdb_v2_value_get_varchar(value, &text, &error)) {
        if (error)
            duckdb_v2_error_info_get_text(error, &text);
        fprintf(stderr, "cannot list DuckDB's functions: %.*s\n", (int)text.len, text.ptr);
        return 1;
    }

    FILE *out = fopen(argv[1], "w");
    const bool failed = !out || fprintf(out, "%.*s\n", (int)text.len, text.ptr) < 0;
    duckdb_v2_result_destroy(&result);
    return (out && fclose(out) != 0) || failed;
}
