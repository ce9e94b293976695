/* ALTER TABLE: its name, its settings, or one of its columns. */
#include "sql/statement/statement.h"

#include <strings.h>

#include "sql/catalog/definition.h"
#include "sql/catalog/tables.h"

struct alteration {
    bool of_column;
    struct setting_list settings;
    varve_column_change change;
    varve_status tolerated; /* What IF EXISTS or IF NOT EXISTS lets pass. */
};

static varve_status take_type_text(struct statement *statement, const char **out, varve_error *err)
{
    struct buf text = {0};
    struct type type;

    TRY(statement_take_type(statement, &statement->rest, &type, err));
    type_format(&type, &text);
    *out = text.failed ? NULL : arena_strdup(&statement->arena, buf_text(&text));
    buf_reset(&text);
    return *out ? VARVE_OK : error_no_memory(err);
}

static varve_status take_column(struct statement *statement, varve_column_action action,
                                struct alteration *out, varve_error *err)
{
    struct tokens *rest = &statement->rest;

    out->of_column = true;
    out->change.action = action;
    tokens_accept(rest, "COLUMN");
    if (action == VARVE_COLUMN_ADD && tokens_accept(rest, "IF NOT EXISTS"))
        out->tolerated = VARVE_EXISTS;
    if (action == VARVE_COLUMN_DROP && tokens_accept(rest, "IF EXISTS"))
        out->tolerated = VARVE_NOT_FOUND;
    return tokens_take_path(rest, &statement->arena, &out->change.column, err);
}

static varve_status take_addition(struct statement *statement, struct alteration *out,
                                  varve_error *err)
{
    TRY(take_column(statement, VARVE_COLUMN_ADD, out, err));
    TRY(take_type_text(statement, &out->change.value, err));
    TRY(statement_take_default(statement, &statement->rest, &out->change.default_value, err));
    if (tokens_peek(&statement->rest, "NOT NULL"))
        return error_set(
            err, VARVE_INVALID,
            "a new column is null in the rows so far, or has a default; it cannot be NOT NULL");
    tokens_accept(&statement->rest, "NULL");
    return VARVE_OK;
}

static varve_status take_alteration(struct statement *statement, struct alteration *out,
                                    varve_error *err)
{
    struct tokens *rest = &statement->rest;

    if (tokens_accept(rest, "SET"))
        return statement_take_settings(statement, true, &out->settings, err);
    if (tokens_accept(rest, "RESET"))
        return statement_take_settings(statement, false, &out->settings, err);
    if (tokens_accept(rest, "ADD"))
        return take_addition(statement, out, err);
    if (tokens_accept(rest, "DROP"))
        return take_column(statement, VARVE_COLUMN_DROP, out, err);
    if (tokens_accept(rest, "RENAME")) {
        TRY(take_column(statement, VARVE_COLUMN_RENAME, out, err));
        TRY(tokens_expect(rest, "TO", err));
        return tokens_take_name(rest, &statement->arena, &out->change.value, err);
    }
    if (!tokens_accept(rest, "ALTER"))
        return tokens_unexpected(rest, "ADD, RENAME, ALTER, DROP, SET or RESET", err);
    TRY(take_column(statement, VARVE_COLUMN_WIDEN, out, err));
    tokens_accept(rest, "SET DATA");
    TRY(tokens_expect(rest, "TYPE", err));
    return take_type_text(statement, &out->change.value, err);
}

static varve_status change_settings(varve_sql *sql, varve_table *table,
                                    const varve_property *settings, size_t count, varve_error *err)
{
    const varve_modify_options options = {sizeof options, .settings = settings, count,
                                          sql->execution.progress};
    varve_alter_preview preview = {.struct_size = sizeof preview};

    TRY(varve_table_preview_alter(table, settings, count, &preview, err));
    if (preview.shortens_retention && sql->confirm &&
        !sql->confirm(sql->confirm_context, preview.notice))
        return error_set(err, VARVE_CANCELLED, "nothing was changed");
    TRY(varve_table_modify(table, &options, err));
    sql->notes.shortened_retention = preview.shortens_retention;
    sql->notes.rows_to_drop = preview.rows_to_drop;
    return VARVE_OK;
}

/* A new name without a namespace stays in the old one. */
varve_status statement_rename(struct statement *statement, const char *name, bool if_exists,
                              varve_error *err)
{
    varve_sql *sql = statement->sql;
    struct tokens ahead = statement->rest;
    struct written_name written;
    const char *to = NULL;
    varve_entry from;

    TRY(statement_take_name(statement, &ahead, &written, err));
    TRY(tokens_expect_end(&ahead, err));
    if (statement->only_parses)
        return VARVE_OK;

    const varve_status rc = tables_find(sql, name, &statement->arena, &from, err);
    if (rc != VARVE_OK)
        return rc == VARVE_NOT_FOUND && if_exists ? VARVE_OK : rc;
    if (from.kind != VARVE_KIND_VIEW && tokens_peek(&statement->whole, "ALTER VIEW"))
        return error_set(err, VARVE_INVALID, "%s is a table, not a view", from.name);
    if (written.count > 1)
        TRY(statement_take_new_table(statement, &to, err));
    else
        to = arena_format(&statement->arena, "%.*s.%s", (int)strcspn(from.name, "."), from.name,
                          written.parts[0]);
    if (!to)
        return error_set(err, VARVE_INVALID, "%s can only get a name in the lake", from.name);
    if (strcasecmp(to, from.name) != 0)
        TRY(tables_spell_new(sql, &to, &statement->arena, err));
    tables_close(sql);
    return from.kind == VARVE_KIND_VIEW ? varve_view_rename(sql->lake, from.name, to, err)
                                        : varve_table_rename(sql->lake, from.name, to, err);
}

static varve_status check_width(struct statement *statement, varve_table *table, const char *type,
                                varve_error *err)
{
    struct type columns;
    struct type added;

    TRY(definition_read_columns(table, &statement->arena, &columns, err));
    TRY(type_parse(&statement->arena, slice_of_text(type), &added, err));
    return confine_check_columns(statement->sql, &columns, &added, err);
}

varve_status statement_alter_table(struct statement *statement, varve_error *err)
{
    const bool if_exists = tokens_accept(&statement->rest, "IF EXISTS");
    struct alteration alteration = {0};
    const char *name;
    varve_table *table;

    TRY(statement_take_table(statement, &name, err));
    if (!name)
        return statement_pass_on(statement, err);
    if (!tokens_peek(&statement->rest, "ADD"))
        TRY(confine_require(statement->sql, NEED_READ, "ALTER TABLE, except to add a column,",
                            err));
    if (tokens_accept(&statement->rest, "RENAME TO"))
        return statement_rename(statement, name, if_exists, err);
    TRY(take_alteration(statement, &alteration, err));
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;

    varve_status rc = tables_open(statement->sql, name, &table, err);
    if (rc != VARVE_OK)
        return rc == VARVE_NOT_FOUND && if_exists ? VARVE_OK : rc;
    if (!alteration.of_column)
        return change_settings(statement->sql, table, alteration.settings.items,
                               alteration.settings.count, err);

    if (alteration.change.action == VARVE_COLUMN_ADD && statement->sql->confinement)
        TRY(check_width(statement, table, alteration.change.value, err));

    const varve_modify_options options = {sizeof options, &alteration.change, 1,
                                          .progress = statement->sql->execution.progress};
    rc = varve_table_modify(table, &options, err);
    return rc == alteration.tolerated ? VARVE_OK : rc;
}
