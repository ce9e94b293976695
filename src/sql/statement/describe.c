/* SHOW TABLES and DESCRIBE. */
#include "sql/statement/statement.h"

#include <strings.h>

#include "sql/catalog/tables.h"
#include "sql/query.h"
#include "sql/scan/function.h"

static bool is_in_namespace(const char *table, const char *namespace)
{
    const size_t length = strlen(namespace);

    return strncasecmp(table, namespace, length) == 0 && table[length] == '.';
}

varve_status statement_show_tables(struct statement *statement, varve_error *err)
{
    const char *namespace = NULL;
    char **tables = NULL;
    struct buf text = {0};
    const char *comma = "";

    if (tokens_accept(&statement->rest, "FROM") || tokens_accept(&statement->rest, "IN"))
        TRY(tokens_take_name(&statement->rest, &statement->arena, &namespace, err));
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;
    TRY(varve_lake_tables(statement->sql->lake, &tables, err));

    buf_put_text(&text, "SELECT unnest([");
    for (char **table = tables; *table; table++) {
        if (namespace && !is_in_namespace(*table, namespace))
            continue;
        buf_put_text(&text, comma);
        sql_put_string(&text, slice_of_text(*table));
        comma = ", ";
    }
    buf_put_text(&text, "]::VARCHAR[]) AS name");
    if (!namespace && statement->sql->has_own_objects)
        buf_put_text(&text, " UNION ALL FROM (SHOW TABLES)");
    varve_free(tables);
    return query_run_buffer(statement->sql, &text, &statement->result, err);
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

    const varve_status rc = tables_pin(statement->sql, table, &pin, err);
    if (rc != VARVE_OK)
        return rc == VARVE_NOT_FOUND ? statement_pass_on(statement, err) : rc;
    buf_put_text(&text, "SELECT * REPLACE (");
    put_by_column(pin, nullable, &text);
    buf_put_text(&text, " AS \"null\", ");
    put_by_column(pin, role, &text);
    buf_put_text(&text, " AS \"key\") FROM (DESCRIBE FROM " SCAN_FUNCTION "(name := ");
    sql_put_string(&text, slice_of_text(pin->name));
    buf_put_text(&text, "))");
    return query_run_buffer(statement->sql, &text, &statement->result, err);
}
