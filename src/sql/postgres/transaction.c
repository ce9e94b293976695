/* Drivers begin a transaction before whatever their user runs, but ours hold only changes of rows.
 * So in one of them a statement that adds something, or that keeps to temporary tables, acts at
 * once. One that could destroy something waits for the COMMIT, so that ROLLBACK never comes too
 * late. It must then be the transaction's only change, or a failure could leave half of it done. */
#include <strings.h>

#include "base/limits.h"
#include "base/mem.h"
#include "sql/plan/plans.h"
#include "sql/postgres/postgres.h"
#include "sql/statement/statement.h"
#include "varve_sql_postgres.h"

#define MOST_SAVEPOINTS 1000

static varve_status run_as_usual(struct statement *statement, varve_error *err)
{
    struct postgres *postgres = statement->sql->postgres;

    statement->sql->postgres = NULL;

    const varve_status rc = statement_run(statement, err);
    statement->sql->postgres = postgres;
    return rc;
}

static varve_status run_outside(struct statement *statement, varve_error *err)
{
    varve_sql *sql = statement->sql;
    varve_transaction *transaction = sql->transaction;

    sql->transaction = NULL;

    const varve_status rc = statement_run(statement, err);
    sql->transaction = transaction;
    sql->postgres->has_acted |= rc == VARVE_OK;
    return rc;
}

static varve_status refuse_while_held(const struct postgres *postgres, varve_error *err)
{
    return error_set(err, VARVE_UNSUPPORTED,
                     "%.60s waits for the COMMIT, since it could not be rolled back; commit first",
                     postgres->held);
}

static varve_status keep(struct postgres *postgres, struct buf *text, varve_error *err)
{
    char *kept;

    TRY(buf_take_text(text, &kept, err));
    mem_free(postgres->held);
    mem_free(postgres->dropped);
    postgres->held = kept;
    postgres->dropped = NULL;
    return VARVE_OK;
}

/* What cannot be found is left for the DROP itself to judge. */
static varve_status note_dropped(struct statement *statement, varve_error *err)
{
    struct postgres *postgres = statement->sql->postgres;
    const char *name;
    varve_entry entry;
    varve_error ignored;

    statement->rest = statement->whole;

    const bool is_view = tokens_accept(&statement->rest, "DROP VIEW");
    if (!is_view && !tokens_accept(&statement->rest, "DROP TABLE"))
        return VARVE_OK;
    tokens_accept(&statement->rest, "IF EXISTS");
    if (statement_take_table(statement, &name, &ignored) != VARVE_OK || !name ||
        !tokens_at_end(&statement->rest) ||
        tables_find(statement->sql, name, &statement->arena, &entry, &ignored) != VARVE_OK ||
        entry.kind != (is_view ? VARVE_KIND_VIEW : VARVE_KIND_TABLE))
        return VARVE_OK;
    postgres->drops_view = is_view;
    postgres->dropped = mem_strdup(entry.name);
    return postgres->dropped ? VARVE_OK : error_no_memory(err);
}

static varve_status hold(struct statement *statement, varve_error *err)
{
    struct postgres *postgres = statement->sql->postgres;
    const struct slice written = tokens_text(&statement->whole);
    struct buf text = {0};

    if (postgres->has_changed_rows)
        return error_set(err, VARVE_UNSUPPORTED,
                         "%.*s cannot share a commit with changes of rows; commit first",
                         SLICE_ARGS(written));
    TRY(statement_check(statement, err));
    statement->only_parses = false;
    buf_put(&text, written.data, written.length);
    TRY(keep(postgres, &text, err));
    return note_dropped(statement, err);
}

/* A DROP and a CREATE of one name become a replacement, which is all or nothing. */
static varve_status hold_replacement(struct statement *statement, varve_error *err)
{
    struct postgres *postgres = statement->sql->postgres;
    const char *object = postgres->drops_view ? "VIEW" : "TABLE";
    struct tokens rest = statement->whole;
    struct buf text = {0};
    const char *name;

    if (!postgres->dropped || !tokens_accept(&rest, "CREATE"))
        return refuse_while_held(postgres, err);
    tokens_accept(&rest, "OR REPLACE");
    if (!tokens_accept(&rest, object))
        return refuse_while_held(postgres, err);
    tokens_accept(&rest, "IF NOT EXISTS");
    statement->rest = rest;
    TRY(statement_take_new_table(statement, &name, err));
    if (!name || strcmp(name, postgres->dropped) != 0)
        return refuse_while_held(postgres, err);
    TRY(statement_check(statement, err));
    buf_put_format(&text, "CREATE OR REPLACE %s %.*s", object, SLICE_WHOLE(tokens_text(&rest)));
    return keep(postgres, &text, err);
}

static varve_status run_held(varve_sql *sql, const char *written, varve_error *err)
{
    struct statement statement = {sql};
    struct buf text = {0};

    buf_put_text(&text, written);
    session_repeat_statement(sql);

    varve_status rc = statement_tokenize(&statement, &text, &statement.whole, err);
    if (rc == VARVE_OK)
        rc = statement_run(&statement, err);
    if (statement.result.release)
        statement.result.release(&statement.result);
    if (rc != VARVE_OK)
        error_prefix(err, "%.80s", written);
    arena_reset(&statement.arena);
    return rc;
}

/* As in PostgreSQL, COMMIT rolls a failed transaction back without an error. */
static varve_status end(struct statement *statement, bool commits, varve_error *err)
{
    varve_sql *sql = statement->sql;
    struct postgres *postgres = sql->postgres;
    char *held = postgres->held;
    struct buf text = {0};

    commits &= !sql->transaction_failed;
    if (!commits && postgres->has_acted)
        sql->notes.warning = "ROLLBACK does not undo a CREATE, an added column, a comment or a "
                             "change of a temporary table";
    if (postgres->locals || postgres->is_read_only)
        plans_clear(sql);
    mem_free(postgres->dropped);
    json_decref(postgres->savepoints);
    json_decref(postgres->locals);
    *postgres = (struct postgres){postgres->user, postgres->settings};
    buf_put_text(&text, commits ? "COMMIT" : "ROLLBACK");

    varve_status rc = statement_tokenize(statement, &text, &statement->whole, err);
    if (rc == VARVE_OK)
        rc = run_as_usual(statement, err);
    if (commits && rc == VARVE_OK && held)
        rc = run_held(sql, held, err);
    mem_free(held);
    return rc;
}

static bool accept_any(struct tokens *rest, const char *const *phrases)
{
    while (*phrases && !tokens_accept(rest, *phrases))
        phrases++;
    return *phrases != NULL;
}

static bool names_temporary(struct statement *statement, struct tokens rest)
{
    struct written_name name;
    varve_error ignored;

    tokens_accept(&rest, "IF EXISTS");
    return names_refresh(statement->sql, &ignored) == VARVE_OK &&
           statement_take_name(statement, &rest, &name, &ignored) == VARVE_OK &&
           names_find_temporary(statement->sql, name) &&
           !(tokens_peek(&statement->whole, "DROP") && tokens_peek(&rest, ","));
}

/* DROP ... IF EXISTS often comes before a CREATE, and need not make that wait. */
static bool drops_nothing(struct statement *statement, struct tokens rest)
{
    const struct pin *pin;
    const char *name;
    varve_error ignored;

    statement->rest = rest;
    return tokens_peek(&statement->whole, "DROP") && tokens_accept(&statement->rest, "IF EXISTS") &&
           statement_take_table(statement, &name, &ignored) == VARVE_OK && name &&
           !tokens_peek(&statement->rest, ",") &&
           tables_pin_any(statement->sql, name, &pin, &ignored) == VARVE_NOT_FOUND;
}

static bool only_adds(struct tokens rest)
{
    static const char *const verbs[] = {"CREATE OR REPLACE TEMP", "CREATE OR REPLACE TEMPORARY",
                                        "COMMENT", "REFRESH", NULL};

    if (tokens_accept(&rest, "ALTER TABLE")) {
        tokens_take_until(&rest, "ADD");
        return !tokens_at_end(&rest);
    }
    return tokens_peek_any(&rest, verbs) ||
           (tokens_accept(&rest, "CREATE") && !tokens_peek(&rest, "OR REPLACE"));
}

static varve_status take_inside(struct statement *statement, bool *is_taken, varve_error *err)
{
    static const char *const defining[] = {"ALTER", "COMMENT", "CREATE", "DROP",
                                           "ERASE", "REFRESH", NULL};
    static const char *const objects[] = {"ALTER TABLE", "ALTER VIEW", "DROP TABLE", "DROP VIEW",
                                          NULL};
    static const char *const changes[] = {"DELETE FROM",
                                          "INSERT INTO",
                                          "INSERT OR IGNORE INTO",
                                          "INSERT OR REPLACE INTO",
                                          "MERGE INTO",
                                          "TRUNCATE TABLE",
                                          "TRUNCATE",
                                          "UPDATE",
                                          NULL};
    struct postgres *postgres = statement->sql->postgres;
    struct tokens rest = statement->whole;
    const bool defines = tokens_peek_any(&rest, defining);
    const bool is_plain_change = accept_any(&rest, changes);
    const bool changes_rows =
        is_plain_change || tokens_peek(&rest, "INSERT") || !tokens_at_end(&statement->with);
    const bool has_object = is_plain_change || accept_any(&rest, objects);
    const bool reads = tokens_contain(&rest, "FROM") || tokens_contain(&rest, "AS TABLE");

    *is_taken = true;
    if (tokens_accept(&rest, "SET TRANSACTION READ ONLY")) {
        postgres->is_read_only = true;
        return tokens_expect_end(&rest, err);
    }
    if (postgres->is_read_only && (defines || changes_rows))
        return error_set(err, VARVE_INVALID, "the transaction is read-only");
    postgres->changes += defines || changes_rows;
    if (postgres->held)
        return hold_replacement(statement, err);
    if (has_object && drops_nothing(statement, rest))
        return statement_check(statement, err);
    if ((has_object && names_temporary(statement, rest)) ||
        (defines && only_adds(statement->whole))) {
        if (postgres->has_changed_rows && reads && !tokens_peek(&statement->whole, "CREATE VIEW"))
            return error_set(err, VARVE_UNSUPPORTED,
                             "this statement would not see the rows that the transaction has "
                             "changed; commit first");
        return run_outside(statement, err);
    }
    *is_taken = defines;
    postgres->has_changed_rows |= changes_rows;
    return defines ? hold(statement, err) : VARVE_OK;
}

static varve_status add_savepoint(struct postgres *postgres, const char *name, varve_error *err)
{
    if (json_array_size(postgres->savepoints) == MOST_SAVEPOINTS || strlen(name) > KIB)
        return error_set(err, VARVE_LIMIT, "a transaction may have %d savepoints, with short names",
                         MOST_SAVEPOINTS);
    if (!postgres->savepoints)
        postgres->savepoints = json_array();
    return json_array_append_new(postgres->savepoints,
                                 json_pack("[sI]", name, (json_int_t)postgres->changes))
               ? error_no_memory(err)
               : VARVE_OK;
}

/* Drivers guard their own queries with savepoints. Writes cannot be undone in part. */
static varve_status leave_savepoint(varve_sql *sql, const char *name, bool rolls_back,
                                    varve_error *err)
{
    json_t *all = sql->postgres->savepoints;
    size_t count = json_array_size(all);

    while (count && strcasecmp(json_string_value(json_array_get(json_array_get(all, count - 1), 0)),
                               name) != 0)
        count--;
    if (!count)
        return error_set(err, VARVE_NOT_FOUND, "no savepoint %s", name);
    if (rolls_back && json_integer_value(json_array_get(json_array_get(all, count - 1), 1)) !=
                          sql->postgres->changes)
        return error_set(
            err, VARVE_UNSUPPORTED,
            "a write since the savepoint can be undone only with the whole transaction");
    while (json_array_size(all) > count - !rolls_back)
        json_array_remove(all, json_array_size(all) - 1);
    sql->transaction_failed = false;
    return VARVE_OK;
}

static varve_status take_savepoint(struct statement *statement, bool *is_taken, varve_error *err)
{
    static const char *const rollbacks[] = {"ROLLBACK TO", "ROLLBACK WORK TO",
                                            "ROLLBACK TRANSACTION TO", NULL};
    varve_sql *sql = statement->sql;
    struct tokens rest = statement->whole;
    const bool rolls_back = accept_any(&rest, rollbacks);
    const bool leaves = rolls_back || tokens_accept(&rest, "RELEASE");
    const char *name;

    *is_taken = tokens_accept(&rest, "SAVEPOINT") || leaves;
    if (!*is_taken)
        return VARVE_OK;
    TRY(tokens_take_name(&rest, &statement->arena, &name, err));
    TRY(tokens_expect_end(&rest, err));
    if (sql->execution.description)
        return VARVE_OK;
    if (!sql->transaction || (sql->transaction_failed && !rolls_back))
        return error_set(err, VARVE_INVALID, "a savepoint needs a transaction that has not failed");
    return leaves ? leave_savepoint(sql, name, rolls_back, err)
                  : add_savepoint(sql->postgres, name, err);
}

static varve_status begin(struct statement *statement, bool *is_taken, varve_error *err)
{
    struct postgres *postgres = statement->sql->postgres;

    *is_taken = true;
    TRY(run_as_usual(statement, err));
    postgres->is_read_only = tokens_contain(&statement->whole, "READ ONLY");
    return VARVE_OK;
}

varve_status postgres_take_statement(struct statement *statement, bool *is_taken, varve_error *err)
{
    static const char *const beginnings[] = {"BEGIN", "START TRANSACTION", NULL};
    static const char *const commits[] = {"COMMIT", "END", NULL};
    static const char *const rollbacks[] = {"ROLLBACK", "ABORT", NULL};
    varve_sql *sql = statement->sql;
    struct tokens rest = statement->whole;

    *is_taken = false;
    if (!sql->postgres)
        return VARVE_OK;
    sql->postgres->names_columns = statement_peek_query(&rest) && tokens_at_end(&statement->with);
    TRY(take_savepoint(statement, is_taken, err));

    /* A setting could change the meaning of a statement that waits. */
    if (!*is_taken && !sql->transaction_failed &&
        (!sql->postgres->held || tokens_peek(&rest, "SHOW")))
        TRY(postgres_take_setting(statement, is_taken, err));
    if (*is_taken || statement->only_parses || sql->execution.description)
        return VARVE_OK;

    const bool is_commit = accept_any(&rest, commits);
    if (is_commit || accept_any(&rest, rollbacks)) {
        *is_taken = true;
        TRY(statement_check(statement, err));
        statement->only_parses = false;
        if (tokens_contain(&rest, "CHAIN") || tokens_contain(&rest, "PREPARED"))
            return tokens_expect_end(&rest, err);
        if (sql->transaction)
            return end(statement, is_commit, err);
        sql->notes.warning = "there is no transaction in progress";
        return VARVE_OK;
    }
    if (!sql->transaction && tokens_peek_any(&rest, beginnings))
        return begin(statement, is_taken, err);
    if (!sql->transaction || sql->transaction_failed)
        return VARVE_OK;
    if (!tokens_peek_any(&rest, beginnings))
        return take_inside(statement, is_taken, err);
    *is_taken = true;
    sql->notes.warning = "there is already a transaction in progress";
    return VARVE_OK;
}

void varve_sql_fail_transaction(varve_sql *sql)
{
    sql->transaction_failed = sql->transaction != NULL;
}
