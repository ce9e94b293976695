/* CREATE, REFRESH and DROP MATERIALIZED ROLLUP. */
#include <inttypes.h>

#include "sql/catalog/tables.h"
#include "sql/plan/rollup_query.h"
#include "sql/query.h"
#include "sql/scan/binding.h"
#include "sql/statement/statement.h"

static varve_status take_name(struct statement *statement, const char **name, varve_error *err)
{
    TRY(statement_take_table(statement, name, err));
    if (*name)
        return VARVE_OK;
    return tokens_unexpected(&statement->rest, "a name such as plant.hourly", err);
}

static varve_status take_settings(struct statement *statement, struct setting_list *settings,
                                  varve_error *err)
{
    if (settings->items || !tokens_accept(&statement->rest, "WITH"))
        return VARVE_OK;
    return statement_take_settings(statement, true, settings, err);
}

varve_status statement_create_rollup(struct statement *statement, varve_error *err)
{
    varve_sql *sql = statement->sql;
    struct tokens *rest = &statement->rest;
    varve_rollup_options options = {
        .struct_size = sizeof options,
        .if_not_exists = tokens_accept(rest, "IF NOT EXISTS"),
        .progress = sql->execution.progress,
    };
    struct setting_list settings = {0};
    const char *name;

    TRY(statement_take_new_table(statement, &name, err));
    if (!name)
        return tokens_unexpected(rest, "a name in the lake", err);
    TRY(take_settings(statement, &settings, err));
    TRY(tokens_expect(rest, "AS", err));

    const struct tokens select = tokens_take_until(rest, "WITH (");
    TRY(take_settings(statement, &settings, err));
    TRY(tokens_expect_end(rest, err));
    if (statement->only_parses)
        return statement_parse(statement, "", &select, err);
    TRY(confine_check_room(sql, name, err));
    options.settings = settings.items;
    options.setting_count = settings.count;

    varve_status rc = rollup_query_read(sql, &select, &statement->arena, &options, err);
    if (rc == VARVE_OK)
        rc = varve_rollup_create(sql->lake, name, &options, err);
    else
        error_prefix(err, "create the rollup %s", name);
    if (sql->execution.filter_taker)
        binding_release(sql->execution.filter_taker);
    return rc;
}

/* A refresh reads the source, and tells how many rows that has. */
static varve_status check_source(const varve_sql *sql, varve_table *rollup, varve_error *err)
{
    char *text;

    if (!sql->confinement || !sql->confinement->given.namespaces)
        return VARVE_OK;
    TRY(varve_table_info(rollup, &text, err));

    json_t *info = json_loads(text, JSON_ALLOW_NUL, NULL);
    const char *source =
        json_string_value(json_object_get(json_object_get(info, "rollup"), "source"));
    varve_status rc = info ? VARVE_OK : error_no_memory(err);
    if (source && !confine_covers(sql, source))
        rc = confine_deny(sql, err, "the source of %s is in another namespace",
                          varve_table_name(rollup));
    json_decref(info);
    varve_free(text);
    return rc;
}

varve_status statement_refresh_rollup(struct statement *statement, varve_error *err)
{
    varve_sql *sql = statement->sql;
    varve_rollup_refresh_options options = {sizeof options, .progress = sql->execution.progress};
    varve_rollup_refresh_result result = {.struct_size = sizeof result};
    struct buf text = {0};
    varve_table *table;
    const char *name;

    TRY(take_name(statement, &name, err));
    options.full = tokens_accept(&statement->rest, "FULL");
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;
    TRY(tables_open(sql, name, &table, err));
    TRY(check_source(sql, table, err));
    TRY(varve_rollup_refresh(sql->lake, varve_table_name(table), &options, &result, err));
    buf_put_format(&text,
                   "SELECT %" PRIu64 "::BIGINT AS rows_read, %" PRIu64 "::BIGINT AS rows_written, "
                   "%" PRIu64 "::BIGINT AS rows_refused",
                   result.rows_read, result.rows_written, result.rows_refused);
    return query_run_buffer(sql, &text, &statement->result, err);
}

varve_status statement_drop_rollup(struct statement *statement, varve_error *err)
{
    varve_sql *sql = statement->sql;
    const bool if_exists = tokens_accept(&statement->rest, "IF EXISTS");
    varve_table *table;
    const char *name;

    TRY(take_name(statement, &name, err));
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;

    varve_status rc = tables_open(sql, name, &table, err);
    if (rc == VARVE_OK)
        rc = varve_rollup_drop(sql->lake, varve_table_name(table), err);
    tables_close(sql);
    return rc == VARVE_NOT_FOUND && if_exists ? VARVE_OK : rc;
}
