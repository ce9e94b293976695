/* EXECUTE. DuckDB binds a prepared statement anew if it reads one of its own tables, but would keep
 * the plan of one that reads the lake, and with it the time zone, columns and settings of the day.
 * So each is prepared again before it runs. */
#include "sql/statement/statement.h"

#include "sql/query.h"

/* Adds nothing if there is no such statement, which DuckDB will say. */
static varve_status put_prepare(varve_sql *sql, const char *name, struct buf *out, varve_error *err)
{
    return duck_ask(sql->connection,
                    "SELECT coalesce(any_value('PREPARE \"' || replace(name, '\"', '\"\"') || "
                    "'\" AS ' || statement), '') FROM duckdb_prepared_statements() "
                    "WHERE lower(name) = lower($1::VARCHAR)",
                    &sql->find_prepared, name, out, err);
}

varve_status statement_execute(struct statement *statement, varve_error *err)
{
    varve_sql *sql = statement->sql;
    struct execution *execution = &sql->execution;
    const struct parameters *parameters = execution->parameters;
    struct buf prepare = {0};
    const char *name;
    varve_status rc;

    TRY(tokens_take_name(&statement->rest, &statement->arena, &name, err));
    TRY_DONE(put_prepare(sql, name, &prepare, err));
    if (prepare.length) {
        execution->parameters = NULL;
        TRY_DONE(query_run_buffer(sql, &prepare, &statement->result, err));
        execution->parameters = parameters;
        session_repeat_statement(sql);
    }
    rc = statement_pass_on(statement, err);
done:
    buf_reset(&prepare);
    return rc;
}
