/* SHOW and DESCRIBE of what the lake holds. */
#include "sql/statement/statement.h"

#include <strings.h>

#include "sql/catalog/definition.h"
#include "sql/query.h"
#include "sql/scan/function.h"

static bool is_in_namespace(const char *table, const char *namespace)
{
    const size_t length = strlen(namespace);

    return strncasecmp(table, namespace, length) == 0 && table[length] == '.';
}

/* After USE, only the search path counts, unless ALL is asked for. */
static bool is_shown(const struct statement *statement, const char *namespace, const char *table)
{
    const struct names *names = &statement->sql->names;
    bool is_on_path = !names->is_chosen || tokens_peek(&statement->whole, "SHOW ALL");

    for (size_t i = 0; i < json_array_size(names->path); i++)
        is_on_path |= is_in_namespace(table, json_string_value(json_array_get(names->path, i)));
    return namespace ? is_in_namespace(table, namespace) : is_on_path;
}

static void put_name(const char *name, struct buf *list)
{
    buf_put_text(list, list->length ? ", " : "SELECT unnest([");
    sql_put_string(list, slice_of_text(name));
}

static varve_status show_names(struct statement *statement, struct buf *list, varve_error *err)
{
    buf_put_format(list, "%s]::VARCHAR[]) AS name", list->length ? "" : "SELECT unnest([");
    return query_run_buffer(statement->sql, list, &statement->result, err);
}

varve_status statement_show_tables(struct statement *statement, varve_error *err)
{
    const char *namespace = NULL;
    varve_entry *entries = NULL;
    struct buf list = {0};
    const char *name;
    json_t *member;

    if (tokens_accept(&statement->rest, "FROM") || tokens_accept(&statement->rest, "IN"))
        TRY(tokens_take_name(&statement->rest, &statement->arena, &namespace, err));
    if (namespace && names_find(statement->sql->names.databases, namespace))
        return statement_pass_on(statement, err);
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;
    TRY(confine_list(statement->sql, NULL, &entries, err));
    for (const varve_entry *entry = entries; entry->name; entry++) {
        if (is_shown(statement, namespace, entry->name))
            put_name(entry->name, &list);
    }
    varve_free(entries);
    json_object_foreach(namespace ? NULL : statement->sql->names.temporaries, name, member)
    {
        put_name(name, &list);
    }
    return show_names(statement, &list, err);
}

varve_status statement_show_schemas(struct statement *statement, varve_error *err)
{
    char **names = NULL;
    struct buf list = {0};

    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;
    TRY(confine_namespaces(statement->sql, &names, err));
    for (char **name = names; *name; name++)
        put_name(*name, &list);
    varve_free(names);
    return show_names(statement, &list, err);
}

static varve_status put_definition(varve_sql *sql, const char *name, struct buf *out,
                                   varve_error *err)
{
    const struct pin *pin;
    const varve_status rc = tables_pin_any(sql, name, &pin, err);

    TRY(rc == VARVE_NOT_FOUND ? tables_not_found(sql, name, err) : rc);
    if (!pin->stored_view)
        return definition_put_table(pin->table, out, err);
    definition_put_view(pin->stored_view, out);
    return buf_check(out, err);
}

varve_status statement_show_create(struct statement *statement, varve_error *err)
{
    struct buf definition = {0};
    struct buf text = {0};
    const char *name;
    varve_status rc;

    if (!tokens_accept(&statement->rest, "VIEW"))
        TRY(tokens_expect(&statement->rest, "TABLE", err));
    TRY(statement_take_table(statement, &name, err));
    if (!name)
        return tokens_unexpected(&statement->rest, "a table or a view of the lake", err);
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;
    TRY_DONE(put_definition(statement->sql, name, &definition, err));
    buf_put_text(&text, "SELECT ");
    sql_put_string(&text, buf_slice(&definition));
    buf_put_text(&text, " AS sql");
    rc = query_run_buffer(statement->sql, &text, &statement->result, err);
done:
    buf_reset(&definition);
    return rc;
}

static const char *nullable(const struct pin *pin, size_t column)
{
    return pin->schema.fields[column].required ? "'NO'" : "'YES'";
}

static const char *role(const struct pin *pin, size_t column)
{
    if ((int)column == pin->time_column)
        return "'time'";
    return pin->is_key[column] ? "'series'" : "NULL";
}

static void put_by_column(const struct pin *pin, const char *(*fact)(const struct pin *, size_t),
                          struct buf *out)
{
    buf_put_text(out, "CASE column_name");
    for (size_t i = 0; i < pin->schema.field_count; i++) {
        buf_put_text(out, " WHEN ");
        sql_put_string(out, slice_of_text(pin->schema.fields[i].name));
        buf_put_format(out, " THEN %s", fact(pin, i));
    }
    buf_put_text(out, " END::VARCHAR");
}

/* DuckDB names the types; we add what it cannot know. */
varve_status statement_describe(struct statement *statement, varve_error *err)
{
    const char *table;
    const struct pin *pin;
    struct buf text = {0};

    tokens_accept(&statement->rest, "TABLE");
    TRY(statement_take_table(statement, &table, err));
    if (!table || !tokens_at_end(&statement->rest))
        return statement_pass_on(statement, err);
    if (statement->only_parses)
        return VARVE_OK;

    const varve_status rc = tables_pin_any(statement->sql, table, &pin, err);
    if (rc == VARVE_NOT_FOUND || (rc == VARVE_OK && pin->stored_view))
        return statement_pass_on(statement, err);
    TRY(rc);
    buf_put_text(&text, "SELECT * REPLACE (");
    put_by_column(pin, nullable, &text);
    buf_put_text(&text, " AS \"null\", ");
    put_by_column(pin, role, &text);
    buf_put_text(&text, " AS \"key\") FROM (DESCRIBE FROM " SCAN_FUNCTION "(name := ");
    sql_put_string(&text, slice_of_text(pin->name));
    buf_put_text(&text, "))");
    return query_run_buffer(statement->sql, &text, &statement->result, err);
}
