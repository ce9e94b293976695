/* ERASE DELETED FROM table. */
#include "varve/erase.h"

#include "sql/statement/statement.h"

varve_status statement_erase(struct statement *statement, varve_error *err)
{
    varve_sql *sql = statement->sql;
    const varve_erase_options options = {sizeof options, sql->execution.progress};
    varve_table *table;
    const char *name;

    TRY(statement_take_table(statement, &name, err));
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;
    if (!name)
        return error_set(err, VARVE_INVALID, "ERASE DELETED FROM takes a table of the lake");
    TRY(tables_open(sql, name, &table, err));
    return varve_table_erase(table, &options, NULL, err);
}
