#include "sql/statement/transaction.h"

static void take_noise(struct tokens *rest)
{
    if (!tokens_accept(rest, "TRANSACTION"))
        tokens_accept(rest, "WORK");
}

/* Snapshot isolation gives all that the lower levels promise. */
static varve_status take_mode(struct tokens *rest, varve_transaction_options *options,
                              varve_error *err)
{
    if (tokens_peek(rest, "ISOLATION LEVEL SERIALIZABLE"))
        return error_set(err, VARVE_UNSUPPORTED,
                         "transactions have snapshot isolation, which is REPEATABLE READ");
    if (tokens_accept(rest, "READ ONLY"))
        options->read_only = true;
    else if (tokens_accept(rest, "READ WRITE"))
        options->read_only = false;
    else if (!tokens_accept(rest, "ISOLATION LEVEL REPEATABLE READ") &&
             !tokens_accept(rest, "ISOLATION LEVEL READ COMMITTED") &&
             !tokens_accept(rest, "ISOLATION LEVEL READ UNCOMMITTED"))
        return tokens_unexpected(rest, "READ ONLY, READ WRITE or an ISOLATION LEVEL", err);
    return VARVE_OK;
}

varve_status statement_begin(struct statement *statement, varve_error *err)
{
    varve_transaction_options options = {.struct_size = sizeof options};
    struct tokens *rest = &statement->rest;
    varve_sql *sql = statement->sql;

    for (take_noise(rest); !tokens_at_end(rest); tokens_accept(rest, ","))
        TRY(take_mode(rest, &options, err));
    if (statement->only_parses)
        return VARVE_OK;
    if (session_transaction(sql))
        return error_set(err, VARVE_INVALID, "a transaction is open already, and they do not nest");
    return varve_transaction_begin(sql->lake, &options, &sql->transaction, err);
}

static varve_status commit(varve_sql *sql, varve_error *err)
{
    varve_transaction_result result = {.struct_size = sizeof result};

    if (!sql->transaction)
        return error_set(err, VARVE_INVALID, "there is no transaction to commit");
    if (sql->transaction_failed)
        return error_set(err, VARVE_INVALID,
                         "a statement of the transaction failed, so it has been rolled back");
    TRY(varve_transaction_commit(sql->transaction, &result, err));
    if (result.maintenance.code != VARVE_OK)
        sql->notes.maintenance = result.maintenance;
    return VARVE_OK;
}

static varve_status end(struct statement *statement, bool commits, varve_error *err)
{
    varve_sql *sql = statement->sql;

    take_noise(&statement->rest);
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;
    if (sql->lent_transaction)
        return error_set(err, VARVE_INVALID,
                         "the transaction was not begun in SQL, and cannot be ended in it");

    const varve_status rc = commits ? commit(sql, err) : VARVE_OK;
    varve_transaction_close(sql->transaction);
    sql->transaction = NULL;
    sql->transaction_failed = false;
    return rc;
}

varve_status statement_commit(struct statement *statement, varve_error *err)
{
    return end(statement, true, err);
}

varve_status statement_rollback(struct statement *statement, varve_error *err)
{
    return end(statement, false, err);
}

/* All of it but a WITH clause before a change of rows. */
static struct tokens from_verb(const struct statement *statement)
{
    return tokens_at_end(&statement->with)
               ? statement->whole
               : (struct tokens){statement->with.end, statement->whole.end};
}

static bool changes_rows(const struct tokens *verb)
{
    static const char *const verbs[] = {"COPY",     "DELETE", "INSERT", "MERGE",
                                        "TRUNCATE", "UPDATE", NULL};

    return tokens_peek_any(verb, verbs);
}

varve_status statement_check_transaction(struct statement *statement, varve_error *err)
{
    static const char *const endings[] = {"ABORT", "COMMIT", "END", "ROLLBACK", NULL};
    static const char *const harmless[] = {
        "BEGIN",   "CALL",  "DEALLOCATE", "DESC", "DESCRIBE", "EXECUTE",   "EXPLAIN", "PRAGMA",
        "PREPARE", "RESET", "SET",        "SHOW", "START",    "SUMMARIZE", "USE",     NULL};
    const struct tokens verb = from_verb(statement);

    if (!session_transaction(statement->sql) || tokens_peek_any(&verb, endings))
        return VARVE_OK;
    if (statement->sql->transaction_failed)
        return error_set(err, VARVE_INVALID,
                         "a statement of the transaction failed, so it takes only ROLLBACK");
    if (statement_peek_query(&verb) || changes_rows(&verb) || tokens_peek_any(&verb, harmless))
        return VARVE_OK;
    TRY(statement_check(statement, err));
    return error_set(err, VARVE_UNSUPPORTED,
                     "%.*s cannot be part of a transaction, which only reads and changes rows",
                     SLICE_ARGS(verb.next->text));
}

varve_status statement_check_passing_on(struct statement *statement, varve_error *err)
{
    const struct tokens verb = from_verb(statement);

    if (!session_transaction(statement->sql) || !changes_rows(&verb))
        return VARVE_OK;
    return error_set(err, VARVE_UNSUPPORTED,
                     "a transaction writes only to a table of the lake, since a change to a "
                     "temporary or attached one could not be rolled back");
}

varve_sql_transaction_state varve_sql_transaction_status(const varve_sql *sql)
{
    if (sql->transaction_failed)
        return VARVE_SQL_TRANSACTION_FAILED;
    return sql->transaction ? VARVE_SQL_TRANSACTION_OPEN : VARVE_SQL_TRANSACTION_NONE;
}
