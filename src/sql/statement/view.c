/* CREATE, ALTER and DROP VIEW. */
#include "column/arrow/schema.h"
#include "sql/duck/types.h"
#include "sql/plan/plan.h"
#include "sql/query.h"
#include "sql/statement/statement.h"

/* Its columns may change with its tables', so names for them are part of its text. */
static varve_status take_query(struct statement *statement, const char **out, varve_error *err)
{
    struct tokens *rest = &statement->rest;
    const struct tokens names = tokens_take_until(rest, "AS");
    struct buf text = {0};

    TRY(tokens_expect(rest, "AS", err));
    for (struct tokens ahead = *rest; !tokens_at_end(&ahead); ahead.next++) {
        if (tokens_accept_parameter(&ahead, &(struct slice){0}))
            return error_set(err, VARVE_INVALID, "a view cannot have parameters");
    }
    buf_put_text(&text, tokens_at_end(&names) ? "" : "SELECT * FROM (");
    tokens_put(rest, &text);
    buf_put_text(&text, tokens_at_end(&names) ? "" : ") AS named ");
    tokens_put(&names, &text);
    *out = text.failed ? NULL : arena_strdup(&statement->arena, buf_text(&text));
    buf_reset(&text);
    return *out ? VARVE_OK : error_no_memory(err);
}

/* A view only shows its columns, so it can have those that no table could hold. */
static varve_status read_columns(struct statement *statement, const varve_view_definition *view,
                                 struct ArrowSchema *out, varve_error *err)
{
    duck_schema schema = NULL;
    struct buf text = {0};
    struct tokens select;
    struct type columns;
    varve_status rc;

    TRY_DONE(plan_new_view(statement->sql, view, &text, err));
    TRY_DONE(statement_tokenize(statement, &text, &select, err));
    TRY_DONE(query_schema(statement->sql, &select, &schema, err));
    TRY_DONE(types_from_schema(schema, true, &statement->arena, &columns, err));
    rc = arrow_schema_export(&columns, NULL, out, err);
done:
    duckdb_v2_schema_destroy(&schema);
    buf_reset(&text);
    return rc;
}

varve_status statement_create_view(struct statement *statement, varve_error *err)
{
    varve_sql *sql = statement->sql;
    const bool if_not_exists = tokens_accept(&statement->rest, "IF NOT EXISTS");
    varve_view_definition view = {.dialect = VARVE_VIEW_DIALECT,
                                  .default_namespace = names_current(sql)};
    struct ArrowSchema schema = {0};
    struct tokens ahead = statement->rest;
    struct written_name written;

    TRY(statement_parse(statement, "", &statement->whole, err));
    TRY(statement_take_name(statement, &ahead, &written, err));
    if (written.count > 1 || sql->names.is_chosen)
        TRY(statement_take_new_table(statement, &view.name, err));
    if (!view.name) {
        TRY(statement_create_other(statement, err));
        sql->notes.made_temporary_view |= !names_are_elsewhere(sql, written);
        return VARVE_OK;
    }
    TRY(confine_require(sql, NEED_WRITE, "storing a view", err));
    TRY(confine_check_room(sql, view.name, err));
    TRY(take_query(statement, &view.sql, err));
    TRY(read_columns(statement, &view, &schema, err));

    const varve_view_create_options options = {
        sizeof options, view.sql, .default_namespace = view.default_namespace, .schema = &schema,
        .replace = tokens_peek(&statement->whole, "CREATE OR REPLACE")};
    const varve_status rc = varve_view_create(sql->lake, view.name, &options, err);
    schema.release(&schema);
    return rc == VARVE_EXISTS && if_not_exists ? VARVE_OK : rc;
}

varve_status statement_drop_view(struct statement *statement, varve_error *err)
{
    const bool if_exists = tokens_accept(&statement->rest, "IF EXISTS");
    const char *name;
    varve_entry entry;

    TRY(statement_take_table(statement, &name, err));
    if (!name)
        return statement_pass_on(statement, err);
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;

    varve_status rc = tables_find(statement->sql, name, &statement->arena, &entry, err);
    if (rc == VARVE_OK && entry.kind != VARVE_KIND_VIEW)
        return error_set(err, VARVE_INVALID, "%s is a table, not a view", entry.name);
    if (rc == VARVE_OK)
        rc = varve_view_drop(statement->sql->lake, entry.name, err);
    return rc == VARVE_NOT_FOUND && if_exists ? VARVE_OK : rc;
}

varve_status statement_alter_view(struct statement *statement, varve_error *err)
{
    const bool if_exists = tokens_accept(&statement->rest, "IF EXISTS");
    const char *name;

    TRY(statement_take_table(statement, &name, err));
    if (!name)
        return statement_pass_on(statement, err);
    TRY(tokens_expect(&statement->rest, "RENAME TO", err));
    return statement_rename(statement, name, if_exists, err);
}
