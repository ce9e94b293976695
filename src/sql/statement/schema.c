/* Namespaces, which SQL calls schemas, and comments. */
#include <strings.h>

#include "sql/query.h"
#include "sql/statement/statement.h"

/* Gives NULL for a schema of an attached database. */
static varve_status take_namespace(struct statement *statement, const char **name, varve_error *err)
{
    const struct names *names = &statement->sql->names;
    struct written_name written;

    TRY(statement_take_name(statement, &statement->rest, &written, err));
    *name = written.parts[written.count - 1];
    if (names_are_elsewhere(statement->sql, written) ||
        names_find(names->databases, written.parts[0]))
        *name = NULL;
    else if (written.count > 2 ||
             (written.count == 2 && strcasecmp(written.parts[0], LAKE_DATABASE) != 0))
        return error_set(err, VARVE_INVALID, "a namespace cannot lie within another");
    return VARVE_OK;
}

varve_status statement_create_schema(struct statement *statement, varve_error *err)
{
    const bool may_exist = tokens_accept(&statement->rest, "IF NOT EXISTS") ||
                           tokens_peek(&statement->whole, "CREATE OR REPLACE");
    const char *name;

    TRY(take_namespace(statement, &name, err));
    if (!name)
        return statement_pass_on(statement, err);
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;

    /* One that differs only in case could not be told apart. */
    varve_status rc = names_spell_namespace(statement->sql, name, &statement->arena, &name, err);
    TRY(rc == VARVE_NOT_FOUND ? VARVE_OK : rc);
    TRY(confine_check_name(statement->sql, name, err));
    TRY(confine_check_room(statement->sql, name, err));
    rc = varve_namespace_create(statement->sql->lake, name, err);
    return rc == VARVE_EXISTS && may_exist ? VARVE_OK : rc;
}

static varve_status confirm_drop(struct statement *statement, const char *namespace,
                                 const varve_entry *entries, varve_error *err)
{
    varve_sql *sql = statement->sql;
    size_t count = 0;

    while (entries[count].name)
        count++;

    const char *notice = arena_format(
        &statement->arena, "This drops the %zu tables and views of %s.", count, namespace);
    if (!notice)
        return error_no_memory(err);
    if (count && sql->confirm && !sql->confirm(sql->confirm_context, notice))
        return error_set(err, VARVE_CANCELLED, "nothing was changed");
    return VARVE_OK;
}

/* Rollups go first, or their tables would refresh them. */
static varve_status drop_contents(struct statement *statement, const char *namespace,
                                  varve_error *err)
{
    static const varve_kind order[] = {VARVE_KIND_VIEW, VARVE_KIND_ROLLUP, VARVE_KIND_TABLE};
    const varve_list_options options = {sizeof options, namespace, .tell_rollups = true};
    varve_lake *lake = statement->sql->lake;
    varve_entry *entries = NULL;
    varve_status rc;

    TRY(varve_lake_list(lake, &options, &entries, err));
    TRY_DONE(confirm_drop(statement, namespace, entries, err));
    tables_close(statement->sql);
    for (size_t i = 0; i < sizeof order / sizeof *order; i++) {
        for (const varve_entry *entry = entries; entry->name; entry++) {
            if (entry->kind == order[i])
                TRY_DONE(entry->kind == VARVE_KIND_VIEW ? varve_view_drop(lake, entry->name, err)
                                                        : varve_table_drop(lake, entry->name, err));
        }
    }
done:
    varve_free(entries);
    return rc;
}

varve_status statement_drop_schema(struct statement *statement, varve_error *err)
{
    const bool if_exists = tokens_accept(&statement->rest, "IF EXISTS");
    const char *name;

    TRY(take_namespace(statement, &name, err));
    if (!name)
        return statement_pass_on(statement, err);

    const bool cascades = tokens_accept(&statement->rest, "CASCADE");
    if (!cascades)
        tokens_accept(&statement->rest, "RESTRICT");
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;

    varve_status rc = names_spell_namespace(statement->sql, name, &statement->arena, &name, err);
    TRY(confine_check_name(statement->sql, name, err));
    if (rc != VARVE_OK)
        return rc == VARVE_NOT_FOUND && if_exists ? VARVE_OK : rc;
    if (cascades && strcmp(name, DEFAULT_NAMESPACE) != 0)
        TRY(drop_contents(statement, name, err));

    /* One that was never created has gone with its last table. */
    rc = varve_namespace_drop(statement->sql->lake, name, err);
    return rc == VARVE_NOT_FOUND && cascades ? VARVE_OK : rc;
}

varve_status statement_use(struct statement *statement, varve_error *err)
{
    varve_sql *sql = statement->sql;
    struct written_name written;
    const char *name;

    TRY(statement_take_name(statement, &statement->rest, &written, err));
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;
    if (names_find(sql->names.databases, written.parts[0])) {
        TRY(statement_pass_on(statement, err));
        json_array_clear(sql->names.path);
        return VARVE_OK;
    }

    const bool names_lake = strcasecmp(written.parts[0], LAKE_DATABASE) == 0;
    name = written.parts[written.count - 1];
    if (written.count > 1 + (size_t)names_lake)
        return error_set(err, VARVE_NOT_FOUND, "no database %s; USE takes a namespace",
                         written.parts[0]);

    const varve_status rc = names_set_path(sql, &name, 1, err);
    return rc == VARVE_NOT_FOUND && names_lake && written.count == 1
               ? names_set_path(sql, NULL, 0, err)
               : rc;
}

varve_status statement_comment(struct statement *statement, varve_error *err)
{
    varve_sql *sql = statement->sql;
    struct tokens *rest = &statement->rest;
    const bool of_column = tokens_accept(rest, "COLUMN");
    struct buf comment = {0};
    const char *name = NULL;
    struct written_name written;
    const struct pin *pin;

    if (!of_column && !tokens_accept(rest, "TABLE") && !tokens_accept(rest, "VIEW"))
        return statement_pass_on(statement, err);
    TRY(statement_take_name(statement, rest, &written, err));

    const char *column = of_column ? written.parts[--written.count] : NULL;
    TRY(names_for_lake(sql, written, true, &statement->arena, &name, err));
    if (!name)
        return statement_pass_on(statement, err);
    TRY(tokens_expect(rest, "IS", err));
    TRY(statement_parse(statement, "SELECT ", rest, err));
    if (statement->only_parses)
        return VARVE_OK;

    varve_status rc = tables_pin_any(sql, name, &pin, err);
    TRY(rc == VARVE_NOT_FOUND ? tables_not_found(sql, name, err) : rc);
    if (column && pin_find_column(pin, column) >= 0)
        column = pin->schema.fields[pin_find_column(pin, column)].name;
    rc = query_value(sql, tokens_text(rest), &comment, err);
    if (rc == VARVE_OK)
        rc = varve_comment_set(sql->lake, pin->name, column,
                               comment.length ? buf_text(&comment) : NULL, err);
    buf_reset(&comment);
    return rc;
}
