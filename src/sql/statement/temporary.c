/* What a session makes in DuckDB. The engine's own database is every session's, and is lost with
 * the process, so all of it is made temporary. */
#include "sql/statement/guessed_files.h"
#include "sql/statement/statement.h"

varve_status statement_create_other(struct statement *statement, varve_error *err)
{
    static const char *const kinds[] = {"MACRO", "FUNCTION", "SEQUENCE",       "TYPE",
                                        "VIEW",  "TABLE",    "RECURSIVE VIEW", NULL};
    struct names *names = &statement->sql->names;
    struct tokens rest = statement->whole;
    struct written_name name;
    struct buf text = {0};

    tokens_accept(&rest, "CREATE");
    const bool replaces = tokens_accept(&rest, "OR REPLACE");
    if (!tokens_accept(&rest, "LOCAL"))
        tokens_accept(&rest, "GLOBAL");
    const bool is_temporary = tokens_accept(&rest, "TEMP") || tokens_accept(&rest, "TEMPORARY");
    const struct tokens from_kind = rest;
    if (!tokens_peek_any(&rest, kinds)) {
        TRY(confine_require(statement->sql, NEED_FREEDOM, "this CREATE", err));
        return statement_pass_on(statement, err);
    }

    rest.next += 1 + tokens_peek(&rest, "RECURSIVE");
    tokens_accept(&rest, "IF NOT EXISTS");
    TRY(statement_take_name(statement, &rest, &name, err));

    const char *bare = name.parts[name.count - 1];
    if (tokens_peek(&from_kind, "MACRO") || tokens_peek(&from_kind, "FUNCTION"))
        TRY(names_add(&names->macros, bare, json_true(), err));
    if (tokens_peek(&from_kind, "TABLE"))
        TRY(guessed_files_refuse(statement, &statement->whole, NULL, err));
    if (is_temporary || names_are_elsewhere(statement->sql, name))
        return statement_pass_on(statement, err);
    buf_put_text(&text, replaces ? "CREATE OR REPLACE TEMP " : "CREATE TEMP ");
    tokens_put(&from_kind, &text);
    return statement_pass_on_text(statement, &text, err);
}

static varve_status pass_on(void *statement, varve_error *err)
{
    return statement_pass_on(statement, err);
}

varve_status statement_attach(struct statement *statement, varve_error *err)
{
    struct tokens rest = statement->rest;

    tokens_accept(&rest, "DATABASE");
    tokens_accept(&rest, "IF EXISTS");
    if (tokens_contain(&rest, "AS " LAKE_DATABASE) || tokens_peek(&rest, LAKE_DATABASE) ||
        tokens_peek(&rest, "\"" LAKE_DATABASE "\""))
        return error_set(err, VARVE_INVALID, LAKE_DATABASE " is the lake itself");
    return names_attach(statement->sql, pass_on, statement, err);
}
