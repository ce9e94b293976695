/* PREPARE, EXECUTE and DEALLOCATE. A session keeps the text, and runs it as if it had been given
 * then, with the columns and settings of that moment. */
#include "base/ascii.h"
#include "sql/query.h"
#include "sql/statement/script.h"
#include "sql/statement/statement.h"

/* Gives the name in lower case. */
static varve_status take_name(struct statement *statement, const char **out, varve_error *err)
{
    TRY(tokens_take_name(&statement->rest, &statement->arena, out, err));
    for (char *letter = (char *)*out; *letter; letter++)
        *letter = (char)ascii_lower((uint8_t)*letter);
    return VARVE_OK;
}

varve_status statement_prepare(struct statement *statement, varve_error *err)
{
    static const char *const changes[] = {"INSERT", "UPDATE", "DELETE", "TRUNCATE",
                                          "MERGE",  "COPY",   NULL};
    varve_sql *sql = statement->sql;
    struct description description = {0};
    const char *name;

    TRY(take_name(statement, &name, err));
    TRY(tokens_expect(&statement->rest, "AS", err));
    if (!statement_peek_query(&statement->rest) && !tokens_peek_any(&statement->rest, changes))
        return tokens_unexpected(&statement->rest, "a query or a change of rows", err);

    const struct slice text = tokens_text(&statement->rest);
    statement->whole = statement->rest;
    if (statement->only_parses)
        return statement_check(statement, err);

    sql->execution.description = &description;
    const varve_status rc = statement_bind(statement, err);
    sql->execution.description = NULL;
    description_reset(&description);
    TRY(rc);
    return names_add(&sql->prepared, name, json_stringn((const char *)text.data, text.length), err);
}

varve_status statement_deallocate(struct statement *statement, varve_error *err)
{
    const char *name = NULL;

    tokens_accept(&statement->rest, "PREPARE");
    if (!tokens_accept(&statement->rest, "ALL"))
        TRY(take_name(statement, &name, err));
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;
    if (name)
        json_object_del(statement->sql->prepared, name);
    else
        json_object_clear(statement->sql->prepared);
    return VARVE_OK;
}

/* Each is an expression, perhaps after `name :=`. Adds a SELECT of them to `text`. */
static varve_status take_arguments(struct statement *statement, struct tokens list,
                                   struct parameters *out, struct buf *text, varve_error *err)
{
    size_t count = 0;

    for (struct tokens ahead = list; !tokens_at_end(&ahead); tokens_accept(&ahead, ","), count++)
        tokens_take_until(&ahead, ",");
    TRY(parameters_init(out, count, err));
    for (size_t i = 0; i < count; i++, tokens_accept(&list, ",")) {
        struct tokens value = tokens_take_until(&list, ",");
        struct tokens after = {value.next + !tokens_at_end(&value), value.end};

        if (tokens_accept(&after, ":=") || tokens_accept(&after, "=>")) {
            TRY(tokens_take_name(&value, &statement->arena, &out->names[i], err));
            value = after;
        }
        buf_put_text(text, i ? ", (" : "SELECT (");
        tokens_put(&value, text);
        buf_put_byte(text, ')');
    }
    return VARVE_OK;
}

static varve_status evaluate(struct statement *statement, struct parameters *out, varve_error *err)
{
    duckdb_v2_result_handle result = NULL;
    duck_chunk chunk = NULL;
    struct buf text = {0};
    struct tokens list;
    varve_status rc;

    if (tokens_at_end(&statement->rest))
        return VARVE_OK;
    TRY(tokens_take_brackets(&statement->rest, &list, err));
    TRY_DONE(take_arguments(statement, list, out, &text, err));
    if (!out->count)
        goto done;
    TRY_DONE(query_start_aside(statement->sql, &text, &result, err));
    TRY_DONE(DUCK(err, result_fetch_chunk, result, &chunk));
    for (size_t i = 0; i < out->count; i++) {
        duck_vector column;

        TRY_DONE(DUCK(err, data_chunk_get_vector, chunk, i, &column));
        TRY_DONE(DUCK(err, vector_get_value, column, 0, &out->values[i]));
    }
done:
    duckdb_v2_data_chunk_destroy(&chunk);
    duckdb_v2_result_destroy(&result);
    buf_reset(&text);
    return rc;
}

varve_status statement_execute(struct statement *statement, varve_error *err)
{
    varve_sql *sql = statement->sql;
    const bool only_binds = sql->execution.description != NULL;
    const struct parameters *outer = sql->execution.parameters;
    struct parameters arguments = {0};
    struct script script = {0};
    const char *name;
    varve_status rc;

    TRY(statement_parse(statement, "", &statement->whole, err));
    TRY(take_name(statement, &name, err));

    const char *text = json_string_value(json_object_get(sql->prepared, name));
    if (!text)
        return error_set(err, VARVE_NOT_FOUND, "no statement was prepared as %s", name);
    if (!only_binds)
        TRY_DONE(evaluate(statement, &arguments, err));
    TRY_DONE(script_read(sql, text, &arguments, &script, err));
    statement->whole = script.rest;
    if (only_binds) {
        rc = statement_bind(statement, err);
        duckdb_v2_schema_destroy(&sql->execution.description->parameters);
        goto done;
    }
    sql->execution.parameters = &arguments;
    session_repeat_statement(sql);
    rc = statement_run(statement, err);
    sql->execution.parameters = outer;
done:
    script_reset(&script);
    parameters_reset(&arguments);
    return rc;
}
