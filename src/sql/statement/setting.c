/* SET, RESET and SHOW of the session's settings. */
#include "sql/statement/statement.h"

#include <jansson.h>
#include <strings.h>

#include "base/mem.h"
#include "sql/query.h"
#include "sql/result.h"

static bool has_our_prefix(const char *name)
{
    return strncasecmp(name, "varve.", 6) == 0 || strncasecmp(name, "timelake.", 9) == 0;
}

static size_t find_setting(const varve_sql *sql, const char *name)
{
    size_t i = 0;

    while (i < sql->setting_count && strcmp(sql->settings[i].name, name) != 0)
        i++;
    return i;
}

/* A NULL value restores the table's own. */
static varve_status change_setting(varve_sql *sql, const char *name, const char *value,
                                   varve_error *err)
{
    const char *canonical;
    char *copy = NULL;

    TRY(varve_session_setting_check(name, value, &canonical, err));
    TRY(MEM_GROW(sql->settings, sql->setting_capacity, sql->setting_count + 1, err));
    if (value) {
        copy = mem_strdup(value);
        if (!copy)
            return error_no_memory(err);
    }

    const size_t i = find_setting(sql, canonical);
    if (i < sql->setting_count) {
        mem_free((char *)sql->settings[i].value);
        sql->settings[i] = sql->settings[--sql->setting_count];
    }
    if (copy)
        sql->settings[sql->setting_count++] = (varve_property){canonical, copy};
    return VARVE_OK;
}

static varve_status set_duck_option(varve_sql *sql, const char *name, const char *value,
                                    varve_error *err)
{
    struct buf text = {0};

    TRY(session_start(sql, "", err));
    buf_put_text(&text, value ? "SET " : "RESET ");
    sql_put_name(&text, name);
    if (value) {
        buf_put_text(&text, " = ");
        sql_put_string(&text, slice_of_text(value));
    }
    varve_status rc = buf_check(&text, err);
    if (rc == VARVE_OK)
        rc = duck_run(sql->connection, buf_text(&text), err);
    buf_reset(&text);
    return rc == VARVE_OK ? session_changed(sql, err) : rc;
}

varve_status varve_sql_set(varve_sql *sql, const char *name, const char *value, varve_error *err)
{
    const char *canonical;

    result_abandon(sql);
    if (has_our_prefix(name) || strchr(name, '-') ||
        varve_session_setting_check(name, NULL, &canonical, NULL) == VARVE_OK)
        return change_setting(sql, name, value, err);
    return set_duck_option(sql, name, value, err);
}

/* Gives NULL for a setting of DuckDB's. */
static varve_status take_our_name(struct statement *statement, const char **name, varve_error *err)
{
    *name = NULL;
    tokens_accept(&statement->rest, "SESSION");
    if (tokens_peek_name(&statement->rest))
        TRY(tokens_take_path(&statement->rest, &statement->arena, name, err));
    if (*name && !has_our_prefix(*name))
        *name = NULL;
    return VARVE_OK;
}

varve_status statement_set(struct statement *statement, varve_error *err)
{
    struct tokens *rest = &statement->rest;
    const char *name;
    const char *value = NULL;

    TRY(take_our_name(statement, &name, err));
    if (!name)
        return statement_pass_on(statement, err);
    if (!tokens_accept(rest, "TO"))
        TRY(tokens_expect(rest, "=", err));
    if (!tokens_accept(rest, "DEFAULT"))
        TRY(tokens_take_value(rest, &statement->arena, &value, err));
    TRY(tokens_expect_end(rest, err));
    if (statement->only_parses)
        return VARVE_OK;
    return change_setting(statement->sql, name, value, err);
}

varve_status statement_reset(struct statement *statement, varve_error *err)
{
    const char *name;

    /* DuckDB would go back to the machine's zone. */
    if (tokens_accept(&statement->rest, "TimeZone") ||
        tokens_accept(&statement->rest, "TIME ZONE")) {
        TRY(tokens_expect_end(&statement->rest, err));
        return statement->only_parses ? VARVE_OK
                                      : set_duck_option(statement->sql, "TimeZone", "UTC", err);
    }

    TRY(take_our_name(statement, &name, err));
    if (!name)
        return statement_pass_on(statement, err);
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;
    return change_setting(statement->sql, name, NULL, err);
}

static varve_status put_default(const char *name, struct buf *out, varve_error *err)
{
    char *text = NULL;
    const char *value = "";
    json_t *setting;
    size_t i;

    TRY(varve_settings_json(NULL, &text, err));
    json_t *settings = json_loads(text, 0, NULL);
    varve_free(text);
    if (!settings)
        return error_no_memory(err);
    json_array_foreach(settings, i, setting)
    {
        const char *fallback = json_string_value(json_object_get(setting, "default"));

        if (fallback && strcmp(json_string_value(json_object_get(setting, "name")), name) == 0)
            value = fallback;
    }
    sql_put_string(out, slice_of_text(value));
    json_decref(settings);
    return VARVE_OK;
}

varve_status statement_show(struct statement *statement, varve_error *err)
{
    varve_sql *sql = statement->sql;
    const struct tokens subject = statement->rest;
    const char *name;
    const char *canonical;
    struct buf text = {0};

    TRY(take_our_name(statement, &name, err));
    if (!name) {
        statement->rest = subject;
        return statement_describe(statement, err);
    }
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;
    TRY(varve_session_setting_check(name, NULL, &canonical, err));

    const size_t i = find_setting(sql, canonical);
    buf_put_text(&text, "SELECT ");
    sql_put_string(&text, slice_of_text(canonical));
    buf_put_text(&text, " AS name, ");
    if (i < sql->setting_count) {
        sql_put_string(&text, slice_of_text(sql->settings[i].value));
    } else if (put_default(canonical, &text, err) != VARVE_OK) {
        buf_reset(&text);
        return err->code;
    }
    buf_put_text(&text, " AS value");
    return query_run_buffer(sql, &text, &statement->result, err);
}
