#include "sql/query.h"

#include "base/ascii.h"
#include "base/mem.h"
#include "sql/duck/types.h"
#include "sql/plan/expand.h"
#include "sql/plan/explain.h"
#include "sql/plan/plans.h"
#include "sql/plan/rewrite.h"
#include "sql/result.h"
#include "sql/scan/function.h"
#include "sql/scan/projection.h"
#include "sql/statement/parameters.h"

/* Rows in a batch of the result. */
#define RESULT_BATCH_ROWS 65536

#define SMALL_QUERY_ROWS 100000

static varve_status execute_once(varve_sql *sql, const struct plan *plan,
                                 struct ArrowArrayStream *out, varve_error *err)
{
    struct execution *execution = &sql->execution;
    struct arguments arguments = {0};
    duckdb_v2_arrow_result_handle running = NULL;
    varve_status rc;

    execution->failure.code = VARVE_OK;
    execution->scans_bound = 0;
    memset(execution->links, 0, sizeof execution->links);
    execution->plan_was_copied = false;
    execution->filters_are_hints = plan->filters_are_hints;
    execution->projection = plan->projection;
    execution->is_direct = false;
    TRY_DONE(arguments_match(execution->parameters, plan->statement, &arguments, err));
    if (plan->prepared)
        rc = DUCK(err, prepared_statement_execute_arrow, plan->prepared, NULL, NULL, 0,
                  RESULT_BATCH_ROWS, &running);
    else
        rc = DUCK(err, statement_execute_arrow, sql->connection, plan->statement, arguments.names,
                  arguments.values, arguments.count, RESULT_BATCH_ROWS, &running);
    rc = rc == VARVE_OK ? result_open(sql, running, out, err) : session_blame(sql, rc, err);
done:
    scan_function_release(scan_function_take_direct(sql));
    arguments_reset(&arguments);
    return rc;
}

static varve_status execute(varve_sql *sql, struct plan *plan, struct ArrowArrayStream *out,
                            varve_error *err)
{
    const varve_status rc = execute_once(sql, plan, out, err);

    if (rc != VARVE_UNSUPPORTED || !sql->execution.is_direct)
        return rc;
    plan->projection = NULL;
    return execute_once(sql, plan, out, err);
}

static varve_status parse(varve_sql *sql, const char *text, duck_statement *out, varve_error *err)
{
    struct expansion expansion = {0};
    varve_status rc = expand_aggregates(sql, &text, &expansion, err);

    if (rc == VARVE_OK)
        rc = duck_parse(sql->connection, text, out, err);
    expansion_reset(&expansion);
    return rc;
}

static varve_status execute_text(varve_sql *sql, const char *text, struct plan *plan,
                                 struct ArrowArrayStream *out, varve_error *err)
{
    plan_reset(plan);
    TRY(parse(sql, text, &plan->statement, err));
    TRY(projection_read(sql, text, &plan->arena, &plan->projection, err));

    const varve_status rc = execute(sql, plan, out, err);
    if (rc != VARVE_INVALID || !sql->execution.plan_was_copied)
        return rc;
    explain_restart(sql, "DuckDB copies part of this plan, so it applies the filters itself too");
    plan->filters_are_hints = true;
    return execute(sql, plan, out, err);
}

/* After these, the query as the user wrote it may still run, or will fail in the user's words. */
static bool is_worth_another_try(varve_status rc, const varve_error *err)
{
    return (rc == VARVE_INVALID && !strstr(err->message, "INTERNAL Error")) ||
           rc == VARVE_UNSUPPORTED;
}

static varve_status compose(const struct query *query, struct slice select, struct buf *out,
                            varve_error *err)
{
    buf_put_text(out, query->before ? query->before : "");
    buf_put(out, select.data, select.length);
    buf_put_text(out, query->after ? query->after : "");
    return buf_check(out, err);
}

static varve_status plan_and_execute(varve_sql *sql, const struct query *query, const char *text,
                                     struct plan *plan, struct ArrowArrayStream *out,
                                     varve_error *err)
{
    struct buf select = {0};
    struct buf rewritten = {0};
    varve_status rc;

    TRY_DONE(rewrite_select(sql, &query->select, &select, err));
    if (select.length) {
        TRY_DONE(compose(query, buf_slice(&select), &rewritten, err));
        rc = execute_text(sql, buf_text(&rewritten), plan, out, err);
        if (!is_worth_another_try(rc, err))
            goto done;
        explain_restart(sql, err->message);
    }
    rc = execute_text(sql, text, plan, out, err);
done:
    buf_reset(&rewritten);
    buf_reset(&select);
    return rc;
}

/* DuckDB's plan is run again only for a plain query on one lake table. Binding a file reads its
 * columns and binding a pattern lists a folder, both of which may change; a view may hide either;
 * the time of AT (...) may depend on the clock; and DuckDB 2.0 fails when it runs the plan of an
 * ASOF JOIN twice. */
static bool is_safe_to_rerun(const varve_sql *sql, const struct tokens *select)
{
    static const char *const prefixes[] = {"join",  "recursive", "sample",  "tablesample",
                                           "read_", "parquet_",  "sniff_",  "glob",
                                           "query", "pragma_",   "duckdb_", "at_time"};

    if (sql->execution.scans_bound != 1 || sql->execution.unknown_table || sql->has_own_objects)
        return false;
    for (const struct token *token = select->next; token < select->end; token++) {
        for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
            const size_t length = MIN(strlen(prefixes[i]), token->text.length);

            if (ascii_is_word(slice_of(token->text.data, length), prefixes[i]))
                return false;
        }
    }
    return true;
}

/* Saves binding and optimising, which take much of a small query's time. With parameters DuckDB
 * would do both again anyway, to give their values to the scan. A large query is better off
 * without: DuckDB runs the last pipeline of a prepared statement on one thread. */
static void prepare(varve_sql *sql, struct plan *plan)
{
    idx_t parameters = 0;

    duckdb_v2_sql_statement_get_parameter_count(plan->statement, &parameters, NULL);
    if (plan->rows_decoded > SMALL_QUERY_ROWS) {
        duckdb_v2_prepared_statement_destroy(&plan->prepared);
        return;
    }
    if (plan->prepared || parameters || !plan->can_rerun)
        return;
    sql->execution.filters_are_hints = plan->filters_are_hints;
    duckdb_v2_prepared_statement_create(sql->connection, plan->statement, false, &plan->prepared,
                                        NULL);
}

varve_status query_run(varve_sql *sql, const struct query *query, struct ArrowArrayStream *out,
                       varve_error *err)
{
    struct buf text = {0};
    struct plan fresh = {0};
    varve_status rc;

    TRY_DONE(compose(query, tokens_text(&query->select), &text, err));
    struct plan *known = query->reuse ? plans_find(sql, buf_text(&text)) : NULL;
    if (known) {
        prepare(sql, known);
        rc = execute(sql, known, out, err);
        if (!is_worth_another_try(rc, err))
            goto done;
        plans_remove(sql, known);
    }
    TRY_DONE(plan_and_execute(sql, query, buf_text(&text), &fresh, out, err));
    if (query->reuse) {
        fresh.can_rerun = is_safe_to_rerun(sql, &query->select);
        plans_keep(sql, buf_text(&text), &fresh);
    }
done:
    plan_reset(&fresh);
    buf_reset(&text);
    return rc;
}

varve_status query_run_buffer(varve_sql *sql, struct buf *text, struct ArrowArrayStream *out,
                              varve_error *err)
{
    struct plan plan = {0};

    varve_status rc = buf_check(text, err);
    if (rc == VARVE_OK)
        rc = execute_text(sql, buf_text(text), &plan, out, err);
    plan_reset(&plan);
    buf_reset(text);
    return rc;
}

varve_status query_run_text(varve_sql *sql, struct slice text, struct ArrowArrayStream *out,
                            varve_error *err)
{
    struct buf copy = {0};

    buf_put(&copy, text.data, text.length);
    return query_run_buffer(sql, &copy, out, err);
}

/* Starts a query that looks at a part of the user's statement, with the user's parameters. */
static varve_status start_aside(varve_sql *sql, const struct query *around, struct slice part,
                                duckdb_v2_result_handle *result, varve_error *err)
{
    struct buf text = {0};
    duck_statement statement = NULL;
    struct arguments arguments = {0};
    varve_status rc;

    sql->execution.filters_are_hints = true;
    TRY_DONE(compose(around, part, &text, err));
    TRY_DONE(parse(sql, buf_text(&text), &statement, err));
    TRY_DONE(arguments_match(sql->execution.parameters, statement, &arguments, err));
    rc = DUCK(err, statement_execute, sql->connection, statement, arguments.names, arguments.values,
              arguments.count, result);
done:
    arguments_reset(&arguments);
    duckdb_v2_sql_statement_destroy(&statement);
    buf_reset(&text);
    return rc;
}

varve_status query_value(varve_sql *sql, struct slice expression, struct buf *out, varve_error *err)
{
    const struct query around = {.before = "SELECT coalesce((", .after = ")::VARCHAR, '')"};
    duckdb_v2_result_handle result = NULL;
    varve_status rc = start_aside(sql, &around, expression, &result, err);

    if (rc == VARVE_OK)
        rc = duck_read_text(result, out, err);
    duckdb_v2_result_destroy(&result);
    return session_blame(sql, rc, err);
}

varve_status query_schema(varve_sql *sql, struct slice select, duck_schema *out, varve_error *err)
{
    const struct query empty = {.before = "FROM (", .after = ") LIMIT 0"};
    duckdb_v2_result_handle result = NULL;
    idx_t changed;
    varve_status rc;

    TRY_DONE(start_aside(sql, &empty, select, &result, err));
    TRY_DONE(DUCK(err, result_drain, result, &changed));
    rc = DUCK(err, result_get_schema, result, out);
done:
    duckdb_v2_result_destroy(&result);
    return session_blame(sql, rc, err);
}

varve_status query_columns(varve_sql *sql, const struct tokens *select, struct arena *arena,
                           struct type *out, varve_error *err)
{
    duck_schema schema = NULL;
    varve_status rc = query_schema(sql, tokens_text(select), &schema, err);

    if (rc == VARVE_OK)
        rc = types_from_schema(schema, arena, out, err);
    duckdb_v2_schema_destroy(&schema);
    return rc;
}
