#include "sql/query.h"

#include "sql/duck/types.h"
#include "sql/function/functions.h"
#include "sql/plan/explain.h"
#include "sql/plan/plans.h"
#include "sql/postgres/postgres.h"
#include "sql/result.h"
#include "sql/rule/pivot_values.h"
#include "sql/scan/function.h"
#include "sql/scan/series_set.h"
#include "sql/statement/parameters.h"

/* Rows in a batch of the result. */
#define RESULT_BATCH_ROWS 65536

#define SMALL_QUERY_ROWS 100000

static void start_attempt(struct execution *execution, const struct plan *plan)
{
    execution->failure.code = VARVE_OK;
    execution->scans_bound = 0;
    execution->filtered_scans = 0;
    execution->plan_was_copied = false;
    execution->filters_are_hints = plan->is_plain;
    execution->projection = NULL;
    execution->is_direct = false;
}

static varve_status parse(varve_sql *sql, const char *text, duck_statement *out, varve_error *err)
{
    TRY(macros_provide(sql, text, err));
    return duck_parse(sql->connection, text, out, err);
}

/* Saves binding and optimising, which take much of a small query's time. With parameters DuckDB
 * would do both again anyway, to give their values to the scan. It runs the last pipeline of a
 * prepared statement on one thread, so that must hold neither a large scan nor many rows. */
static void prepare(varve_sql *sql, struct run *run)
{
    idx_t parameters = 0;

    duckdb_v2_sql_statement_get_parameter_count(run->statement, &parameters, NULL);
    if (!run->prepared && run->work.rows_given)
        run->gathers_rows = !run->work.kept_order;
    if ((run->gathers_rows ? run->work.rows_given : run->work.rows_decoded) > SMALL_QUERY_ROWS)
        duckdb_v2_prepared_statement_destroy(&run->prepared);
    else if (!run->prepared && !parameters && run->count > 1)
        duckdb_v2_prepared_statement_create(sql->connection, run->statement, false, &run->prepared,
                                            NULL);
}

static varve_status describe(varve_sql *sql, duck_statement statement, varve_error *err)
{
    struct description *out = sql->execution.description;
    DUCKDB_V2_STATEMENT_TYPE type;

    TRY(DUCK(err, sql_statement_get_type, statement, &type));
    TRY(DUCK(err, statement_bind, sql->connection, statement, &out->columns, &out->parameters));
    if (type != DUCKDB_V2_STATEMENT_TYPE_SELECT && type != DUCKDB_V2_STATEMENT_TYPE_CALL &&
        type != DUCKDB_V2_STATEMENT_TYPE_PRAGMA && !out->returns_rows)
        duckdb_v2_schema_destroy(&out->columns);
    return VARVE_OK;
}

static varve_status start(varve_sql *sql, const struct run *run,
                          duckdb_v2_arrow_result_handle *running, varve_error *err)
{
    struct arguments arguments = {0};

    if (sql->execution.description)
        return describe(sql, run->statement, err);
    if (run->prepared)
        return DUCK(err, prepared_statement_execute_arrow, run->prepared, NULL, NULL, 0,
                    RESULT_BATCH_ROWS, running);

    varve_status rc = arguments_match(sql->execution.parameters, run->statement, &arguments, err);
    if (rc == VARVE_OK)
        rc = DUCK(err, statement_execute_arrow, sql->connection, run->statement, arguments.names,
                  arguments.values, arguments.count, RESULT_BATCH_ROWS, running);
    arguments_reset(&arguments);
    return rc;
}

static varve_status execute_aside(varve_sql *sql, duck_statement statement,
                                  duckdb_v2_result_handle *result, varve_error *err)
{
    struct arguments arguments = {0};

    sql->execution.filters_are_hints = true;
    sql->execution.projection = NULL;

    varve_status rc = arguments_match(sql->execution.parameters, statement, &arguments, err);
    if (rc == VARVE_OK)
        rc = DUCK(err, statement_execute, sql->connection, statement, arguments.names,
                  arguments.values, arguments.count, result);
    arguments_reset(&arguments);
    return rc;
}

static varve_status read_columns(varve_sql *sql, duck_statement statement, duck_schema *out,
                                 varve_error *err)
{
    duckdb_v2_result_handle result = NULL;
    idx_t changed;
    varve_status rc;

    TRY(execute_aside(sql, statement, &result, err));
    TRY_DONE(DUCK(err, result_drain, result, &changed));
    rc = DUCK(err, result_get_schema, result, out);
done:
    duckdb_v2_result_destroy(&result);
    return rc;
}

/* Adds a text that has no holes to `out`, with the values so far. It is checked and then reset. */
static varve_status put_values(const varve_sql *sql, struct buf *text, const struct buf *values,
                               struct buf *out, varve_error *err)
{
    const varve_status rc = buf_check(text, err);

    if (rc == VARVE_OK)
        first_queries_fill(sql, buf_text(text), values, out);
    buf_reset(text);
    return rc == VARVE_OK ? buf_check(out, err) : rc;
}

static varve_status run_first(varve_sql *sql, const struct query *query, const struct plan *plan,
                              size_t number, struct buf *values, struct series_set *set,
                              varve_error *err)
{
    const struct first_query *first = &plan->first.queries[number];
    const char *route = sql->execution.finished.route;
    const struct pin *pin;
    duckdb_v2_result_handle result = NULL;
    struct arguments arguments = {0};
    struct buf filled = {0};
    struct buf text = {0};
    struct run *run;
    idx_t changed;
    varve_status rc;

    holes_fill(sql, &plan->holes, first->text, &query->select, &filled);
    TRY_DONE(put_values(sql, &filled, values, &text, err));
    TRY_DONE(plans_get_run(sql, buf_text(&text), &run, err));
    if (!run->statement)
        TRY_DONE(parse(sql, run->text, &run->statement, err));
    if (first->can_rerun)
        prepare(sql, run);
    TRY_DONE(arguments_match(sql->execution.parameters, run->statement, &arguments, err));
    TRY_DONE(run->prepared
                 ? DUCK(err, prepared_statement_execute, run->prepared, NULL, NULL, 0, &result)
                 : DUCK(err, statement_execute, sql->connection, run->statement, arguments.names,
                        arguments.values, arguments.count, &result));
    if (first->table) {
        TRY_DONE(tables_pin(sql, first->table, &pin, err));
        rc = series_set_read(pin, result, set, err);
    } else {
        TRY_DONE(first->spell(first->context, result, &values[number], err));
        rc = DUCK(err, result_drain, result, &changed);
    }
done:
    duckdb_v2_result_destroy(&result);
    sql->execution.finished.route = route;

    /* A prepared plan keeps its binding, which is no part of the next. */
    sql->execution.filtered_scans = 0;
    arguments_reset(&arguments);
    buf_reset(&text);
    return rc;
}

static varve_status compose(varve_sql *sql, const struct query *query, const struct plan *plan,
                            struct series_set *sets, struct buf *out, varve_error *err)
{
    struct buf values[MAX_FIRST_QUERIES] = {0};
    struct buf text = {0};
    varve_status rc;

    for (size_t i = 0; i < plan->first.count; i++)
        TRY_DONE(run_first(sql, query, plan, i, values, &sets[i], err));
    buf_put_text(out, query->before ? query->before : "");
    plan_put_text(sql, plan, &query->select, &text);
    TRY_DONE(put_values(sql, &text, values, out, err));
    buf_put_text(out, query->after ? query->after : "");
    rc = buf_check(out, err);
done:
    for (size_t i = 0; i < plan->first.count; i++)
        buf_reset(&values[i]);
    return rc;
}

void query_drop_quotation(varve_error *err)
{
    char *line = strstr(err->message, "\n\nLINE ");

    if (line)
        *line = '\0';
}

static varve_status attempt(varve_sql *sql, const struct query *query, bool is_plain,
                            struct ArrowArrayStream *out, bool *is_declined, varve_error *err)
{
    struct execution *execution = &sql->execution;
    duckdb_v2_arrow_result_handle running = NULL;
    struct series_set sets[MAX_FIRST_QUERIES] = {0};
    struct buf text = {0};
    struct plan *plan;
    struct run *run;
    varve_status rc;

    TRY(plans_get(sql, &query->select, is_plain, &plan, err));
    start_attempt(execution, plan);
    execution->series_sets = sets;
    TRY_DONE(compose(sql, query, plan, sets, &text, err));
    TRY_DONE(plans_get_run(sql, buf_text(&text), &run, err));
    if (!run->statement)
        TRY_DONE(parse(sql, run->text, &run->statement, err));
    if (!run->marks && !query->after && !execution->description)
        TRY_DONE(postgres_find_marks(sql, run->statement, run->text, &run->marks, err));
    if (!query->before) {
        execution->projection = plan->projection;
        if (plan->can_rerun)
            prepare(sql, run);
    }
    TRY_DONE(query->columns ? read_columns(sql, run->statement, query->columns, err)
                            : start(sql, run, &running, err));
    if (running)
        rc = result_open(sql, running, run->marks, out, err);
done:
    execution->series_sets = NULL;
    for (size_t i = 0; i < plan->first.count; i++)
        series_set_reset(&sets[i]);
    scan_function_release(scan_function_take_direct(sql));
    rc = session_blame(sql, rc, err);
    if (rc != VARVE_OK && plan->text)
        query_drop_quotation(err);
    *is_declined =
        !plan->is_plain &&
        ((rc == VARVE_INVALID && ((plan->has_rules && !running) || execution->plan_was_copied)) ||
         (rc == VARVE_LIMIT && plan->has_rules) ||
         (rc == VARVE_UNSUPPORTED && (plan->has_rules || execution->is_direct)));
    buf_reset(&text);
    return rc;
}

static varve_status run_planned(varve_sql *sql, const struct query *query,
                                struct ArrowArrayStream *out, varve_error *err)
{
    bool is_declined = false;
    const varve_status rc =
        attempt(sql, query, sql->execution.description != NULL, out, &is_declined, err);

    if (!is_declined)
        return rc;
    explain_restart(sql, err->message);
    return attempt(sql, query, true, out, &is_declined, err);
}

varve_status query_run(varve_sql *sql, const struct query *query, struct ArrowArrayStream *out,
                       varve_error *err)
{
    struct query chosen = *query;
    struct token_list tokens = {0};
    struct buf listed = {0};
    varve_status rc;

    TRY_DONE(pivot_list_values(sql, &query->select, &listed, err));
    if (listed.length) {
        TRY_DONE(token_list_read(sql->aside, buf_text(&listed), &tokens, err));
        chosen.select = token_list_all(&tokens);
    }
    rc = run_planned(sql, &chosen, out, err);
done:
    token_list_reset(&tokens);
    buf_reset(&listed);
    return rc;
}

varve_status query_run_buffer(varve_sql *sql, struct buf *text, struct ArrowArrayStream *out,
                              varve_error *err)
{
    varve_status rc = buf_check(text, err);

    if (rc == VARVE_OK)
        rc = query_run(sql, &(struct query){.before = buf_text(text)}, out, err);
    buf_reset(text);
    return rc;
}

varve_status query_bind(varve_sql *sql, const char *text, varve_error *err)
{
    duck_statement statement = NULL;
    duck_schema columns = NULL;

    varve_status rc = parse(sql, text, &statement, err);
    if (rc == VARVE_OK)
        rc = DUCK(err, statement_bind, sql->connection, statement, &columns, NULL);
    duckdb_v2_schema_destroy(&columns);
    duckdb_v2_sql_statement_destroy(&statement);
    rc = session_blame(sql, rc, err);
    if (rc != VARVE_OK)
        query_drop_quotation(err);
    return rc;
}

varve_status query_start_aside(varve_sql *sql, struct buf *text, duckdb_v2_result_handle *result,
                               varve_error *err)
{
    duck_statement statement = NULL;
    varve_status rc;

    TRY_DONE(buf_check(text, err));
    TRY_DONE(parse(sql, buf_text(text), &statement, err));
    rc = execute_aside(sql, statement, result, err);
done:
    duckdb_v2_sql_statement_destroy(&statement);
    buf_reset(text);
    return session_blame(sql, rc, err);
}

varve_status query_value(varve_sql *sql, struct slice expression, struct buf *out, varve_error *err)
{
    duckdb_v2_result_handle result = NULL;
    struct buf text = {0};

    buf_put_text(&text, "SELECT coalesce((");
    buf_put(&text, expression.data, expression.length);
    buf_put_text(&text, ")::VARCHAR, '')");

    varve_status rc = query_start_aside(sql, &text, &result, err);
    if (rc == VARVE_OK)
        rc = duck_read_text(result, out, err);
    duckdb_v2_result_destroy(&result);
    return session_blame(sql, rc, err);
}

varve_status query_schema(varve_sql *sql, const struct tokens *select, duck_schema *out,
                          varve_error *err)
{
    return query_run(sql, &(struct query){"FROM (", *select, ") LIMIT 0", out}, NULL, err);
}

varve_status query_columns(varve_sql *sql, const struct tokens *select, struct arena *arena,
                           struct type *out, varve_error *err)
{
    duck_schema schema = NULL;
    varve_status rc = query_schema(sql, select, &schema, err);

    if (rc == VARVE_OK)
        rc = types_from_schema(schema, false, arena, out, err);
    duckdb_v2_schema_destroy(&schema);
    return rc;
}
