#include "sql/statement/statement.h"
#include "base/sized.h"
#include "sql/plan/expand.h"

#include "base/ascii.h"
#include "base/mem.h"
#include "sql/plan/lake_select.h"
#include "sql/plan/time_travel.h"
#include "sql/query.h"
#include "sql/result.h"
#include "sql/statement/parameters.h"
#include "sql/statement/script.h"

/* Past this many terms such as `(a AND b) OR`, DuckDB's rewriting takes most of a second. */
#define MOST_TERMS_TO_REWRITE 500

bool statement_peek_query(const struct tokens *tokens)
{
    static const char *const openings[] = {"SELECT", "FROM", "WITH", "VALUES", "TABLE", "("};

    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        if (tokens_peek(tokens, openings[i]))
            return true;
    }
    return false;
}

static varve_status is_duck_database(varve_sql *sql, const char *name, bool *out, varve_error *err)
{
    struct buf answer = {0};

    if (!sql->has_own_objects)
        return VARVE_OK;
    const varve_status rc = duck_ask(sql->connection,
                                     "SELECT (count(*) > 0)::VARCHAR FROM duckdb_databases() "
                                     "WHERE lower(database_name) = lower($1::VARCHAR)",
                                     &sql->find_database, name, &answer, err);
    *out = strcmp(buf_text(&answer), "true") == 0;
    buf_reset(&answer);
    return rc;
}

varve_status statement_take_table(struct statement *statement, const char **name, varve_error *err)
{
    struct tokens ahead = statement->rest;
    const char *namespace;
    const char *table;
    bool is_duck = false;

    *name = NULL;
    if (!tokens_peek_name(&ahead) || tokens_peek(&ahead, "temp ."))
        return VARVE_OK;
    TRY(tokens_take_name(&ahead, &statement->arena, &namespace, err));
    if (!tokens_accept(&ahead, "."))
        return VARVE_OK;
    TRY(tokens_take_name(&ahead, &statement->arena, &table, err));
    TRY(is_duck_database(statement->sql, namespace, &is_duck, err));
    if (is_duck || tokens_peek(&ahead, "."))
        return VARVE_OK;

    const char *path = arena_format(&statement->arena, "%s.%s", namespace, table);
    if (!path)
        return error_no_memory(err);

    /* A statement changes the table that a query of the same name reads. */
    if (lake_select_is_hidden(statement->sql, path))
        return VARVE_OK;
    statement->rest = ahead;
    *name = path;
    return VARVE_OK;
}

static varve_status take_setting(struct tokens *tokens, struct arena *arena, bool with_value,
                                 varve_property *out, varve_error *err)
{
    if (tokens_peek_name(tokens))
        TRY(tokens_take_path(tokens, arena, &out->name, err));
    else
        TRY(tokens_take_value(tokens, arena, &out->name, err));
    if (!with_value)
        return VARVE_OK;
    TRY(tokens_expect(tokens, "=", err));
    return tokens_take_value(tokens, arena, &out->value, err);
}

static bool is_same_setting(const char *a, const char *b)
{
    for (; *a && *b; a++, b++) {
        if (ascii_lower((uint8_t)*a) != ascii_lower((uint8_t)*b) &&
            !(strchr("-_", *a) && strchr("-_", *b)))
            return false;
    }
    return *a == *b;
}

static varve_status refuse_second_value(const struct setting_list *list, varve_error *err)
{
    const varve_property *last = &list->items[list->count - 1];

    for (const varve_property *earlier = list->items; earlier < last; earlier++) {
        if (is_same_setting(earlier->name, last->name) && strcmp(earlier->value, last->value) != 0)
            return error_set(err, VARVE_INVALID,
                             "%s is given twice, as '%s' and '%s'; a list is written ('a', 'b')",
                             last->name, earlier->value, last->value);
    }
    return VARVE_OK;
}

varve_status statement_take_settings(struct statement *statement, bool with_values,
                                     struct setting_list *out, varve_error *err)
{
    struct tokens inside;

    TRY(tokens_take_brackets(&statement->rest, &inside, err));
    TRY(ARENA_NEW(&statement->arena, out->items, (size_t)(inside.end - inside.next), err));
    out->count = 0;
    while (!tokens_at_end(&inside)) {
        TRY(take_setting(&inside, &statement->arena, with_values, &out->items[out->count++], err));
        if (with_values)
            TRY(refuse_second_value(out, err));
        if (!tokens_at_end(&inside))
            TRY(tokens_expect(&inside, ",", err));
    }
    return VARVE_OK;
}

varve_status statement_parse(struct statement *statement, const char *before,
                             const struct tokens *tokens, varve_error *err)
{
    duck_statement parsed = NULL;
    struct buf text = {0};

    buf_put_text(&text, before);
    tokens_put(tokens, &text);

    varve_status rc = buf_check(&text, err);
    if (rc == VARVE_OK)
        rc = duck_parse(statement->sql->connection, buf_text(&text), &parsed, err);
    duckdb_v2_sql_statement_destroy(&parsed);
    buf_reset(&text);
    return rc;
}

varve_status statement_pass_on(struct statement *statement, varve_error *err)
{
    varve_sql *sql = statement->sql;

    if (statement->only_parses)
        return statement_parse(statement, "", &statement->whole, err);
    TRY(query_run_text(sql, tokens_text(&statement->whole), &statement->result, err));
    if (!statement->result.release)
        return session_changed(sql, err);
    return VARVE_OK;
}

static varve_status refuse_change(struct statement *statement, varve_error *err)
{
    const struct tokens words = {statement->with.end, statement->rest.next};
    const char *table;

    TRY(statement_take_table(statement, &table, err));
    if (!table)
        return statement_pass_on(statement, err);
    return error_set(err, VARVE_UNSUPPORTED, "%.*s is not supported on lake tables such as %s",
                     SLICE_ARGS(tokens_text(&words)), table);
}

static varve_status refuse_transaction(struct statement *statement, varve_error *err)
{
    (void)statement;
    return error_set(err, VARVE_UNSUPPORTED,
                     "there are no transactions: each statement commits on its own");
}

static varve_status refuse_download(struct statement *statement, varve_error *err)
{
    (void)statement;
    return error_set(err, VARVE_UNSUPPORTED, "Varve does not download DuckDB extensions");
}

/* A macro can hide anything, so rewrites leave alone the queries that name one. */
static varve_status note_macro(struct statement *statement, varve_error *err)
{
    const char *path;
    uint32_t id;

    tokens_accept(&statement->rest, "IF NOT EXISTS");
    TRY(tokens_take_path(&statement->rest, &statement->arena, &path, err));

    const char *dot = strrchr(path, '.');
    return intern_add(&statement->sql->macros, slice_of_text(dot ? dot + 1 : path), &id, err);
}

static varve_status create_other(struct statement *statement, varve_error *err)
{
    struct tokens *rest = &statement->rest;

    statement->sql->has_own_objects = true;
    tokens_accept(rest, "OR REPLACE");
    if (!tokens_accept(rest, "TEMP"))
        tokens_accept(rest, "TEMPORARY");
    if (tokens_accept(rest, "MACRO") || tokens_accept(rest, "FUNCTION"))
        TRY(note_macro(statement, err));
    return statement_pass_on(statement, err);
}

static varve_status refuse_export(struct statement *statement, varve_error *err)
{
    (void)statement;
    return error_set(err, VARVE_UNSUPPORTED,
                     "EXPORT DATABASE would leave out every lake table; use COPY t TO 't.parquet' "
                     "for each, or copy the warehouse's folder");
}

/* Takes a WITH clause if a change of rows follows it, and otherwise nothing. */
static struct tokens take_with_before_change(struct tokens *tokens)
{
    static const char *const verbs[] = {"DELETE FROM",      "INSERT INTO", "INSERT OR",
                                        "INSERT OVERWRITE", "MERGE INTO",  "UPDATE"};
    const struct token *first = tokens->next;
    struct tokens ahead = *tokens;

    while (tokens_peek(tokens, "WITH") && !tokens_peek(&ahead, "SELECT") &&
           !tokens_peek(&ahead, "FROM")) {
        struct tokens inside;

        tokens_take_until(&ahead, "(");
        if (tokens_take_brackets(&ahead, &inside, NULL) != VARVE_OK)
            break;
        for (size_t i = 0; i < COUNT_OF(verbs); i++) {
            if (tokens_peek(&ahead, verbs[i]))
                *tokens = ahead;
        }
    }
    return (struct tokens){first, tokens->next};
}

/* DuckDB would run the statement itself, and knows neither our COPY nor how to change a table. */
static varve_status prepare(struct statement *statement, varve_error *err)
{
    static const char *const verbs[] = {"DELETE FROM",    "INSERT INTO", "INSERT OVERWRITE",
                                        "TRUNCATE TABLE", "TRUNCATE",    "UPDATE"};
    struct tokens *rest = &statement->rest;
    const char *subject = NULL;

    tokens_take_until(rest, "AS");
    tokens_accept(rest, "AS");
    take_with_before_change(rest);
    if (tokens_peek(rest, "COPY"))
        subject = "COPY";
    for (size_t i = 0; !subject && i < COUNT_OF(verbs); i++) {
        const char *table = NULL;

        if (tokens_accept(rest, verbs[i]))
            TRY(statement_take_table(statement, &table, err));
        subject = table ? "a change of a lake table" : NULL;
    }
    if (!subject)
        return statement_pass_on(statement, err);
    return error_set(err, VARVE_UNSUPPORTED,
                     "%s cannot be prepared; run it directly, where it takes parameters too",
                     subject);
}

/* The first row whose words match is taken. */
static const struct {
    const char *words;
    statement_handler *run;
    bool has_own_grammar;
} handlers[] = {
    {"ALTER TABLE", statement_alter_table, true},
    {"ATTACH", create_other},
    {"BEGIN", refuse_transaction},
    {"COPY", statement_copy},
    {"CREATE MATERIALIZED ROLLUP", statement_create_rollup, true},
    {"CREATE TABLE", statement_create_table, true},
    {"CREATE OR REPLACE TABLE", statement_create_table, true},
    {"CREATE", create_other},
    {"DELETE FROM", statement_delete},
    {"DESC", statement_describe, true},
    {"DESCRIBE", statement_describe, true},
    {"DROP MATERIALIZED ROLLUP", statement_drop_rollup, true},
    {"DROP TABLE", statement_drop_table, true},
    {"EXECUTE", statement_execute},
    {"EXPLAIN", statement_explain},
    {"EXPORT DATABASE", refuse_export},
    {"FORCE INSTALL", refuse_download},
    {"INSERT INTO", statement_insert, true},
    {"INSERT OR IGNORE INTO", refuse_change},
    {"INSERT OR REPLACE INTO", refuse_change},
    {"INSERT OVERWRITE", statement_overwrite, true},
    {"INSTALL", refuse_download},
    {"MERGE INTO", refuse_change},
    {"PREPARE", prepare},
    {"REFRESH MATERIALIZED ROLLUP", statement_refresh_rollup, true},
    {"RESET", statement_reset, true},
    {"SET", statement_set, true},
    {"SHOW ALL TABLES", statement_show_tables, true},
    {"SHOW TABLES", statement_show_tables, true},
    {"SHOW", statement_show, true},
    {"START TRANSACTION", refuse_transaction},
    {"TRUNCATE TABLE", statement_delete},
    {"TRUNCATE", statement_delete},
    {"UPDATE EXTENSIONS", refuse_download},
    {"UPDATE", statement_update},
};

static varve_status dispatch(struct statement *statement, varve_error *err)
{
    const struct query query = {.select = statement->whole, .reuse = true};

    statement->with = take_with_before_change(&statement->rest);
    if (statement_peek_query(&statement->rest))
        return query_run(statement->sql, &query, &statement->result, err);
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        if (tokens_accept(&statement->rest, handlers[i].words))
            return handlers[i].run(statement, err);
    }
    return statement_pass_on(statement, err);
}

/* Either grammar will do, since earlier statements may yet decide whose table is meant. */
static varve_status check_syntax(struct statement *statement, varve_error *err)
{
    const varve_status rc = statement_parse(statement, "", &statement->whole, err);

    for (size_t i = 0; rc == VARVE_INVALID && i < COUNT_OF(handlers); i++) {
        if (tokens_accept(&statement->rest, handlers[i].words))
            return handlers[i].has_own_grammar ? handlers[i].run(statement, err) : rc;
    }
    return rc;
}

static varve_status expand_and_dispatch(struct statement *statement, varve_error *err)
{
    struct expansion expansion = {0};

    if (statement->only_parses)
        return check_syntax(statement, err);

    varve_status rc = expand_statement(statement->sql, &statement->whole, &expansion, err);

    statement->rest = statement->whole;
    if (rc == VARVE_OK)
        rc = dispatch(statement, err);
    expansion_reset(&expansion);
    return rc;
}

static varve_status run_statement(struct statement *statement, varve_error *err)
{
    struct token_list list = {0};
    struct buf text = {0};
    varve_status rc;

    if (!time_travel_is_used(&statement->whole))
        return expand_and_dispatch(statement, err);
    TRY_DONE(time_travel_expand(&statement->whole, &text, err));
    TRY_DONE(token_list_read(statement->sql->connection, buf_text(&text), &list, err));
    statement->whole = statement->rest = (struct tokens){list.items, list.items + list.count};
    rc = expand_and_dispatch(statement, err);
done:
    token_list_reset(&list);
    buf_reset(&text);
    return rc;
}

static bool has_many_terms(struct tokens tokens)
{
    size_t ands = 0;
    size_t ors = 0;

    for (; !tokens_at_end(&tokens); tokens.next++) {
        ands += tokens_peek(&tokens, "AND");
        ors += tokens_peek(&tokens, "OR");
    }
    return MIN(ands, ors) > MOST_TERMS_TO_REWRITE;
}

/* The time that DuckDB takes to factor an OR of ANDs grows with the square of their number. */
static varve_status run_without_rewriter(struct statement *statement, varve_error *err)
{
    duck_connection connection = statement->sql->connection;
    struct buf disabled = {0};
    varve_status rc;

    TRY_DONE(duck_option(connection, "disabled_optimizers", &disabled, err));

    const char *more =
        arena_format(&statement->arena, "%s,expression_rewriter", buf_text(&disabled));
    TRY_DONE(more ? duck_set_option(connection, "disabled_optimizers", more, err)
                  : error_no_memory(err));
    rc = run_statement(statement, err);

    /* The statement may have committed, and a failure here costs only speed. */
    status_ignore(duck_set_option(connection, "disabled_optimizers", buf_text(&disabled), NULL));
done:
    buf_reset(&disabled);
    return rc;
}

static varve_status check_script(varve_sql *sql, struct tokens script, varve_error *err)
{
    for (;;) {
        const struct tokens whole = script_take_statement(&script);
        struct statement statement = {
            .sql = sql, .whole = whole, .rest = whole, .only_parses = true};

        if (tokens_at_end(&whole))
            return VARVE_OK;

        const varve_status rc = run_statement(&statement, err);
        arena_reset(&statement.arena);
        TRY(rc);
    }
}

static varve_status run_script(varve_sql *sql, struct tokens script, varve_progress progress,
                               const struct parameters *parameters, struct ArrowArrayStream *last,
                               varve_error *err)
{
    struct tokens later = script;

    /* The first statement is parsed before it acts in any case. */
    script_take_statement(&later);
    TRY(check_script(sql, later, err));
    for (;;) {
        const struct tokens whole = script_take_statement(&script);
        struct statement statement = {.sql = sql, .whole = whole, .rest = whole};

        if (tokens_at_end(&whole))
            return VARVE_OK;
        TRY(result_discard(last, err));
        session_begin_statement(sql);
        sql->has_prefetched = false;
        sql->execution.progress = progress;
        sql->execution.parameters = parameters;

        const varve_status rc = has_many_terms(whole) ? run_without_rewriter(&statement, err)
                                                      : run_statement(&statement, err);
        sql->execution.parameters = NULL;
        arena_reset(&statement.arena);
        *last = statement.result;
        TRY(rc);
    }
}

varve_status varve_sql_query(varve_sql *sql, const char *text, const varve_sql_options *options,
                             struct ArrowArrayStream *out, varve_error *err)
{
    varve_sql_options chosen = {0};
    struct parameters parameters = {0};
    struct script script = {0};
    struct ArrowArrayStream last = {0};
    varve_error failure;
    varve_status rc;

    session_begin_statement(sql);
    sql->notes = (struct write_notes){0};
    atomic_store(&sql->interrupted, false);
    TRY_DONE(options_read(options, &chosen, sizeof chosen, &failure));
    TRY_DONE(session_start(sql, text, &failure));
    TRY_DONE(parameters_read(sql->factory, chosen.parameter_schema, chosen.parameters, &parameters,
                             &failure));
    TRY_DONE(script_read(sql->connection, text, &parameters, &script, &failure));
    TRY_DONE(run_script(sql, script.rest, chosen.progress, &parameters, &last, &failure));
    if (!out)
        rc = result_discard(&last, &failure);
    else if (!last.release)
        result_empty(&last);
done:
    script_reset(&script);
    parameters_reset(&parameters);
    if (out)
        *out = last;
    return rc == VARVE_OK ? rc : error_copy(err, &failure);
}

varve_status varve_sql_check(varve_sql *sql, const char *text, varve_error *err)
{
    struct script script = {0};
    varve_error failure;
    varve_status rc;

    session_begin_statement(sql);
    TRY_DONE(session_start(sql, text, &failure));
    TRY_DONE(script_read(sql->connection, text, &(struct parameters){0}, &script, &failure));
    rc = check_script(sql, script.rest, &failure);
done:
    script_reset(&script);
    return rc == VARVE_OK ? rc : error_copy(err, &failure);
}

varve_status varve_sql_split(varve_sql *sql, const char *text, size_t *length, varve_error *err)
{
    struct token_list list = {0};

    *length = 0;
    TRY(session_start(sql, text, err));

    const varve_status rc = token_list_read(sql->connection, text, &list, err);
    for (size_t i = 0; rc == VARVE_OK && i < list.count && !*length; i++) {
        if (list.items[i].type == DUCKDB_V2_TOKEN_TYPE_TERMINATOR)
            *length = (size_t)((const char *)list.items[i].text.data - text) + 1;
    }
    token_list_reset(&list);
    return rc;
}
