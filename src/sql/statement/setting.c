/* SET, RESET, PRAGMA and SHOW of the session's settings. */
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

/* Other sessions share the engine, so an option is this one's alone wherever DuckDB allows. A NULL
 * value restores the default. */
static varve_status set_duck_option(varve_sql *sql, const char *name, const struct slice *value,
                                    varve_error *err)
{
    struct ArrowArrayStream none = {0};
    struct buf text = {0};

    /* The engine's lock would refuse it too, but not as a denial. */
    if (!engine_option_is_open(name))
        TRY(confine_require(sql, NEED_FREEDOM, name, err));

    /* DuckDB would go back to the machine's zone. */
    if (!value && strcasecmp(name, "TimeZone") == 0)
        return set_duck_option(sql, name, &(struct slice){(const uint8_t *)"'UTC'", 5}, err);
    buf_put_text(&text, value ? "SET " : "RESET ");
    buf_put_text(&text, duck_option_is_private(sql->connection, name) ? "SESSION " : "");
    sql_put_name(&text, name);
    if (value) {
        buf_put_text(&text, " = ");
        buf_put(&text, value->data, value->length);
    }
    if (strcasecmp(name, "disabled_optimizers") == 0) {
        buf_clear(&text);
        buf_put_text(&text, "SET disabled_optimizers = concat('" FAULTY_OPTIMIZER ",', ");
        buf_put(&text, value ? value->data : (const uint8_t *)"''", value ? value->length : 2);
        buf_put_byte(&text, ')');
    }
    TRY(query_run_buffer(sql, &text, &none, err));
    return session_changed(sql, err);
}

static bool is_search_path(const char *name)
{
    return strcasecmp(name, "search_path") == 0 || strcasecmp(name, "schema") == 0;
}

/* `list` has namespaces joined by commas, each perhaps in quotes. It may be NULL. */
static varve_status set_search_path(varve_sql *sql, const char *list, varve_error *err)
{
    struct arena arena = {0};
    char *rest = arena_strdup(&arena, list ? list : "");
    const char **namespaces =
        rest ? arena_alloc(&arena, strlen(rest) + 1, sizeof *namespaces) : NULL;
    size_t count = 0;

    for (const char *name; namespaces && (name = strtok_r(rest, ",\" ", &rest));) {
        const bool is_qualified = strncasecmp(name, LAKE_DATABASE ".", sizeof LAKE_DATABASE) == 0;

        name += is_qualified ? sizeof LAKE_DATABASE : 0;
        namespaces[count] = name;
        count += *name != '\0';
    }

    const varve_status rc =
        namespaces ? names_set_path(sql, namespaces, count, err) : error_no_memory(err);
    arena_reset(&arena);
    return rc;
}

varve_status varve_sql_set(varve_sql *sql, const char *name, const char *value, varve_error *err)
{
    const char *canonical;

    result_abandon(sql);
    confine_note_state(sql);
    if (has_our_prefix(name) || strchr(name, '-') ||
        varve_session_setting_check(name, NULL, &canonical, NULL) == VARVE_OK)
        return change_setting(sql, name, value, err);
    TRY(session_start(sql, "", err));
    if (is_search_path(name))
        return set_search_path(sql, value, err);

    struct buf quoted = {0};
    varve_error failure;
    sql_put_string(&quoted, slice_of_text(value ? value : ""));

    const struct slice text = buf_slice(&quoted);
    varve_status rc = buf_check(&quoted, &failure);
    if (rc == VARVE_OK)
        rc = set_duck_option(sql, name, value ? &text : NULL, &failure);
    buf_reset(&quoted);
    return rc == VARVE_OK ? rc : error_copy(err, &failure);
}

static varve_status take_name(struct statement *statement, const char **name, varve_error *err)
{
    struct tokens *rest = &statement->rest;

    *name = "";
    if (!tokens_accept(rest, "SESSION"))
        tokens_accept(rest, "GLOBAL");
    if (tokens_accept(rest, "TIME ZONE"))
        *name = "TimeZone";
    else if (tokens_peek_name(rest))
        TRY(tokens_take_path(rest, &statement->arena, name, err));
    return VARVE_OK;
}

static varve_status take_path(struct statement *statement, varve_error *err)
{
    struct buf list = {0};
    const char *value;
    varve_status rc;

    do {
        TRY_DONE(tokens_take_value(&statement->rest, &statement->arena, &value, err));
        buf_put_format(&list, "%s,", value);
    } while (tokens_accept(&statement->rest, ","));
    TRY_DONE(tokens_expect_end(&statement->rest, err));
    TRY_DONE(buf_check(&list, err));
    if (!statement->only_parses)
        rc = set_search_path(statement->sql, buf_text(&list), err);
done:
    buf_reset(&list);
    return rc;
}

static varve_status reset(struct statement *statement, const char *name, varve_error *err)
{
    if (!tokens_at_end(&statement->rest) && !has_our_prefix(name))
        return statement_pass_on(statement, err);
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;
    if (is_search_path(name))
        return set_search_path(statement->sql, NULL, err);
    return has_our_prefix(name) ? change_setting(statement->sql, name, NULL, err)
                                : set_duck_option(statement->sql, name, NULL, err);
}

varve_status statement_set(struct statement *statement, varve_error *err)
{
    struct tokens *rest = &statement->rest;
    const char *name;
    const char *value = NULL;

    TRY(take_name(statement, &name, err));

    const bool assigns = tokens_accept(rest, "TO") || tokens_accept(rest, "=");
    if (tokens_accept(rest, "DEFAULT") || (!assigns && tokens_accept(rest, "LOCAL")))
        return reset(statement, name, err);
    if (is_search_path(name))
        return take_path(statement, err);
    if (!has_our_prefix(name)) {
        const struct slice text = tokens_text(rest);

        if (!assigns || statement->only_parses)
            return statement_pass_on(statement, err);
        return set_duck_option(statement->sql, name, &text, err);
    }
    if (!assigns)
        return tokens_unexpected(rest, "=", err);
    TRY(tokens_take_value(rest, &statement->arena, &value, err));
    TRY(tokens_expect_end(rest, err));
    return statement->only_parses ? VARVE_OK : change_setting(statement->sql, name, value, err);
}

varve_status statement_reset(struct statement *statement, varve_error *err)
{
    const char *name;

    TRY(take_name(statement, &name, err));
    return reset(statement, name, err);
}

/* PRAGMA name = value is another way to write SET. */
varve_status statement_pragma(struct statement *statement, varve_error *err)
{
    struct tokens ahead = statement->rest;

    ahead.next += !tokens_at_end(&ahead);
    if (!tokens_peek(&ahead, "=") || tokens_peek(&statement->rest, "table_info"))
        return statement_pass_on(statement, err);
    statement->only_parses = statement->sql->execution.description != NULL;
    return statement_set(statement, err);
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

    TRY(take_name(statement, &name, err));
    if (!has_our_prefix(name)) {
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
