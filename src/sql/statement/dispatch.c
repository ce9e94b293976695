/* From a caller's text to the handlers of its statements. */
#include "base/mem.h"
#include "base/sized.h"
#include "sql/function/functions.h"
#include "sql/postgres/postgres.h"
#include "sql/query.h"
#include "sql/result.h"
#include "sql/statement/script.h"
#include "sql/statement/staged.h"
#include "sql/statement/transaction.h"

static varve_status refuse_download(struct statement *statement, varve_error *err)
{
    (void)statement;
    return error_set(err, VARVE_UNSUPPORTED, "Varve does not download DuckDB extensions");
}

static varve_status refuse_export(struct statement *statement, varve_error *err)
{
    (void)statement;
    return error_set(err, VARVE_UNSUPPORTED,
                     "EXPORT DATABASE would leave out every lake table; use COPY t TO 't.parquet' "
                     "for each, or copy the warehouse's folder");
}

struct tokens statement_take_with(struct tokens *tokens)
{
    static const char *const verbs[] = {
        "DELETE FROM", "INSERT INTO", "INSERT OR", "INSERT OVERWRITE",
        "MERGE INTO",  "UPDATE",      NULL};
    const struct token *first = tokens->next;
    struct tokens ahead = *tokens;

    while (tokens_peek(tokens, "WITH") && !tokens_peek(&ahead, "SELECT") &&
           !tokens_peek(&ahead, "FROM")) {
        struct tokens inside;

        tokens_take_until(&ahead, "(");
        if (tokens_take_brackets(&ahead, &inside, NULL) != VARVE_OK)
            break;
        if (tokens_peek_any(&ahead, verbs))
            *tokens = ahead;
    }
    return (struct tokens){first, tokens->next};
}

static varve_status refuse_import(struct statement *statement, varve_error *err)
{
    (void)statement;
    return error_set(
        err, VARVE_UNSUPPORTED,
        "a whole database cannot be loaded; use CREATE TABLE t AS FROM ... for each of "
        "its tables");
}

static varve_status run_query(struct statement *statement, varve_error *err)
{
    return query_run(statement->sql, &(struct query){.select = statement->whole},
                     &statement->result, err);
}

enum effect {
    DEFINES, /* Or sets. */
    READS,
    CHANGES_ROWS
};

struct kind {
    const char *words;
    statement_handler *run;
    enum need need; /* Of a confined session. A handler may ask for more. */
    bool has_own_grammar;
    enum effect effect;
    const char *columns; /* For one that does more than read and gives rows. */
};

/* The first row whose words match is taken. */
static const struct kind kinds[] = {
    {"ABORT", statement_rollback, NEED_SESSION, true},
    {"ALTER TABLE", statement_alter_table, NEED_WRITE, true},
    {"ALTER VIEW", statement_alter_view, NEED_BOTH, true},
    {"ATTACH", statement_attach},
    {"BEGIN", statement_begin, NEED_SESSION, true},
    {"COMMENT ON", statement_comment, NEED_BOTH, true},
    {"COMMIT", statement_commit, NEED_SESSION, true},
    {"COPY FROM DATABASE", refuse_import},
    {"COPY", statement_copy},
    {"CREATE MATERIALIZED ROLLUP", statement_create_rollup, NEED_BOTH, true},
    {"CREATE NAMESPACE", statement_create_schema, NEED_WRITE, true},
    {"CREATE SCHEMA", statement_create_schema, NEED_WRITE, true},
    {"CREATE OR REPLACE SCHEMA", statement_create_schema, NEED_WRITE, true},
    {"CREATE TABLE", statement_create_table, NEED_WRITE, true},
    {"CREATE OR REPLACE TABLE", statement_create_table, NEED_BOTH, true},
    {"CREATE VIEW", statement_create_view, NEED_READ},
    {"CREATE OR REPLACE VIEW", statement_create_view, NEED_READ},
    {"CREATE", statement_create_other, NEED_SESSION},
    {"DEALLOCATE", statement_deallocate, NEED_SESSION, true},
    {"DELETE FROM", statement_delete, NEED_BOTH, false, CHANGES_ROWS},
    {"DESC", statement_describe, NEED_READ, true, READS},
    {"DESCRIBE", statement_describe, NEED_READ, true, READS},
    {"DETACH", statement_attach},
    {"DROP MATERIALIZED ROLLUP", statement_drop_rollup, NEED_BOTH, true},
    {"DROP NAMESPACE", statement_drop_schema, NEED_BOTH, true},
    {"DROP SCHEMA", statement_drop_schema, NEED_BOTH, true},
    {"DROP TABLE", statement_drop_table, NEED_BOTH, true},
    {"DROP VIEW", statement_drop_view, NEED_BOTH, true},
    {"END", statement_commit, NEED_SESSION, true},
    {"ERASE DELETED FROM", statement_erase, NEED_BOTH, true},
    {"EXECUTE", statement_execute, NEED_SESSION, false, READS},
    {"EXPLAIN", statement_explain, NEED_READ, false, DEFINES,
     "'' AS explain_key, '' AS explain_value"},
    {"EXPORT DATABASE", refuse_export},
    {"FORCE INSTALL", refuse_download},
    {"IMPORT DATABASE", refuse_import},
    {"INSERT INTO", statement_insert, NEED_WRITE, true, CHANGES_ROWS},
    {"INSERT OR IGNORE INTO", statement_insert, NEED_BOTH, false, CHANGES_ROWS},
    {"INSERT OR REPLACE INTO", statement_insert, NEED_BOTH, false, CHANGES_ROWS},
    {"INSERT OVERWRITE", statement_overwrite, NEED_BOTH, true, CHANGES_ROWS},
    {"INSTALL", refuse_download},
    {"MERGE INTO", statement_merge, NEED_BOTH, false, CHANGES_ROWS},
    {"PRAGMA IMPORT_DATABASE", refuse_import},
    {"PRAGMA TABLE_INFO", statement_pass_on, NEED_READ, false, READS},
    {"PRAGMA", statement_pragma, NEED_FREEDOM, false, READS},
    {"PREPARE", statement_prepare, NEED_SESSION, true},
    {"REFRESH MATERIALIZED ROLLUP", statement_refresh_rollup, NEED_BOTH, true, DEFINES,
     "0::BIGINT AS rows_read, 0::BIGINT AS rows_written, 0::BIGINT AS rows_refused"},
    {"RESET", statement_reset, NEED_SESSION, true},
    {"ROLLBACK", statement_rollback, NEED_SESSION, true},
    {"SET", statement_set, NEED_SESSION, true},
    {"SHOW ALL TABLES", statement_show_tables, NEED_READ, true, READS},
    {"SHOW CREATE", statement_show_create, NEED_READ, true, READS},
    {"SHOW NAMESPACES", statement_show_schemas, NEED_READ, true, READS},
    {"SHOW SCHEMAS", statement_show_schemas, NEED_READ, true, READS},
    {"SHOW TABLES", statement_show_tables, NEED_READ, true, READS},
    {"SHOW", statement_show, NEED_SESSION, true, READS},
    {"START TRANSACTION", statement_begin, NEED_SESSION, true},
    {"SUMMARIZE", statement_pass_on, NEED_READ, false, READS},
    {"TRUNCATE TABLE", statement_delete, NEED_BOTH},
    {"TRUNCATE", statement_delete, NEED_BOTH},
    {"UPDATE EXTENSIONS", refuse_download},
    {"UPDATE", statement_update, NEED_BOTH, false, CHANGES_ROWS},
    {"USE", statement_use, NEED_SESSION, true},
};

static const struct kind *classify(struct statement *statement)
{
    static const struct kind query = {"", run_query, NEED_SESSION, false, READS};
    static const struct kind other = {"", statement_pass_on, NEED_FREEDOM, false, READS};

    statement->rest = statement->whole;
    statement->with = statement_take_with(&statement->rest);
    if (statement_peek_query(&statement->rest))
        return &query;
    for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        if (tokens_accept(&statement->rest, kind->words))
            return kind;
    }
    return &other;
}

static varve_status admit(struct statement *statement, const struct kind *kind, varve_error *err)
{
    varve_sql *sql = statement->sql;

    if (!sql->confinement)
        return VARVE_OK;
    if (atomic_load(&sql->interrupted))
        return error_set(err, VARVE_CANCELLED, "the query was interrupted");
    if (kind->effect == DEFINES && kind->need == NEED_SESSION)
        confine_note_state(sql);

    /* A misspelled verb is no attempt at anything. */
    if (!*kind->words && kind->need == NEED_FREEDOM)
        TRY(statement_parse(statement, "", &statement->whole, err));
    return confine_require(sql, kind->need, *kind->words ? kind->words : "this statement", err);
}

static varve_status catch_up(varve_sql *sql, varve_error *err)
{
    stages_drop(sql, false);
    TRY(names_refresh(sql, err));
    return clock_follow_lake(sql, err);
}

varve_status statement_run(struct statement *statement, varve_error *err)
{
    static const char *const glancing[] = {"LIMIT",       "FETCH",     "SAMPLE",
                                           "TABLESAMPLE", "SUMMARIZE", "GROUP BY"};
    const struct kind *kind = classify(statement);
    bool is_taken;

    TRY(postgres_take_statement(statement, &is_taken, err));
    if (is_taken)
        return VARVE_OK;
    TRY(admit(statement, kind, err));
    TRY(statement_check_transaction(statement, err));
    if (kind->need & NEED_WRITE)
        TRY(confine_before_write(statement->sql, err));
    TRY(catch_up(statement->sql, err));
    for (size_t i = 0; i < COUNT_OF(glancing); i++)
        statement->sql->execution.is_glance |= tokens_contain(&statement->whole, glancing[i]);
    statement->sql->names.may_collate |= tokens_contain(&statement->whole, "COLLATE");
    return kind->run(statement, err);
}

/* Either grammar will do, since earlier statements may yet decide whose table is meant. */
varve_status statement_check(struct statement *statement, varve_error *err)
{
    const struct kind *kind = classify(statement);

    TRY(admit(statement, kind, err));

    const varve_status rc = statement_parse(statement, "", &statement->whole, err);
    statement->only_parses = true;
    return rc == VARVE_INVALID && kind->has_own_grammar ? kind->run(statement, err) : rc;
}

/* Takes the types of the parameters from the query in a COPY, a CREATE or an EXPLAIN, if any. */
static void bind_inner_query(struct statement *statement)
{
    static const char *const openings[] = {"SELECT", "FROM", "WITH", NULL};
    struct description *outer = statement->sql->execution.description;
    struct description inner = {0};
    struct tokens rest = statement->whole;
    varve_error ignored;

    while (!tokens_at_end(&rest) &&
           (!tokens_peek_any(&rest, openings) || tokens_peek(&rest, "WITH (")))
        rest.next++;

    const struct query query = {.select = tokens_take_until(&rest, "WITH (")};
    if (tokens_at_end(&query.select) || tokens_peek(&statement->whole, "PREPARE"))
        return;
    statement->sql->execution.description = &inner;
    status_ignore(query_run(statement->sql, &query, NULL, &ignored));
    statement->sql->execution.description = outer;
    description_reset(&(struct description){inner.columns, outer->parameters});
    outer->parameters = inner.parameters;
}

varve_status statement_bind(struct statement *statement, varve_error *err)
{
    const struct kind *kind = classify(statement);
    struct buf text = {0};
    bool is_taken;

    TRY(postgres_take_statement(statement, &is_taken, err));
    if (is_taken)
        return VARVE_OK;
    TRY(admit(statement, kind, err));
    TRY(catch_up(statement->sql, err));
    if (kind->effect == READS)
        return kind->run(statement, err);
    if (kind->effect == CHANGES_ROWS)
        return statement_bind_change(statement, err);
    TRY(statement_check(statement, err));
    if (kind->columns) {
        buf_put_format(&text, "SELECT %s", kind->columns);
        TRY(query_run_buffer(statement->sql, &text, &statement->result, err));
    }
    bind_inner_query(statement);
    return VARVE_OK;
}

static varve_status check_script(varve_sql *sql, struct tokens script, varve_error *err)
{
    for (;;) {
        struct statement statement = {sql, script_take_statement(&script)};

        if (tokens_at_end(&statement.whole))
            return VARVE_OK;

        const varve_status rc = statement_check(&statement, err);
        arena_reset(&statement.arena);
        TRY(rc);
    }
}

/* A statement that cannot be bound will say so when it runs. */
static varve_status type_parameters(varve_sql *sql, struct tokens whole,
                                    struct parameters *parameters, varve_error *err)
{
    struct statement statement = {sql, whole};
    struct description description = {0};

    if (!parameters_may_be_numbers(parameters))
        return VARVE_OK;
    session_begin_statement(sql);
    sql->execution.description = &description;
    status_ignore(statement_bind(&statement, err));
    sql->execution.description = NULL;
    arena_reset(&statement.arena);

    const varve_status rc =
        parameters_choose_types(sql->factory, description.parameters, parameters, err);
    description_reset(&description);
    return rc;
}

static varve_status run_script(varve_sql *sql, struct tokens script, varve_progress progress,
                               struct parameters *parameters, struct ArrowArrayStream *last,
                               varve_error *err)
{
    struct tokens later = script;

    /* The first statement is parsed before it acts in any case. */
    script_take_statement(&later);
    TRY(check_script(sql, later, err));
    for (;;) {
        struct statement statement = {sql, script_take_statement(&script)};

        if (tokens_at_end(&statement.whole))
            return VARVE_OK;
        TRY(result_discard(last, err));
        TRY(type_parameters(sql, statement.whole, parameters, err));
        session_begin_statement(sql);
        sql->has_prefetched = false;
        sql->execution.progress = progress;
        sql->execution.parameters = parameters;

        const varve_status rc = statement_run(&statement, err);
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
    confine_begin_call(sql);
    TRY_DONE(options_read(options, &chosen, sizeof chosen, &failure));
    TRY_DONE(session_start(sql, text, &failure));
    if (chosen.transaction && sql->transaction)
        TRY_DONE(error_set(&failure, VARVE_INVALID, "the session is in a transaction of its own"));
    sql->lent_transaction = chosen.transaction;
    TRY_DONE(parameters_read(sql->factory, &chosen, &parameters, &failure));
    TRY_DONE(script_read(sql, text, &parameters, &script, &failure));
    TRY_DONE(run_script(sql, script.rest, confine_progress(sql, chosen.progress), &parameters,
                        &last, &failure));
    if (!out)
        rc = result_discard(&last, &failure);
    else if (!last.release)
        result_empty(&last);
done:
    sql->lent_transaction = NULL;
    script_reset(&script);
    parameters_reset(&parameters);
    if (out)
        *out = last;
    return session_finish_call(sql, rc, &failure, err);
}

varve_status varve_sql_check(varve_sql *sql, const char *text, varve_error *err)
{
    struct script script = {0};
    varve_error failure;
    varve_status rc;

    session_begin_statement(sql);
    confine_begin_call(sql);
    TRY_DONE(session_start(sql, text, &failure));
    TRY_DONE(script_read(sql, text, &(struct parameters){0}, &script, &failure));
    rc = check_script(sql, script.rest, &failure);
done:
    script_reset(&script);
    return session_finish_call(sql, rc, &failure, err);
}

varve_status varve_sql_split(varve_sql *sql, const char *text, size_t *length, varve_error *err)
{
    struct token_list list = {0};

    *length = 0;
    TRY(confine_check_length(sql, text, err));
    TRY(session_start(sql, text, err));

    const varve_status rc = token_list_read(sql->connection, text, &list, err);
    for (size_t i = 0; rc == VARVE_OK && i < list.count && !*length; i++) {
        if (list.items[i].type == DUCKDB_V2_TOKEN_TYPE_TERMINATOR)
            *length = (size_t)((const char *)list.items[i].text.data - text) + 1;
    }
    token_list_reset(&list);
    return rc;
}
