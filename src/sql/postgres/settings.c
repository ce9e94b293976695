/* PostgreSQL's settings. One whose other values would change what a client is sent refuses them. */
#include <strings.h>

#include "base/ascii.h"
#include "base/cursor.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "sql/confine.h"
#include "sql/plan/plans.h"
#include "sql/postgres/postgres.h"
#include "sql/query.h"
#include "sql/statement/statement.h"
#include "varve_sql_postgres.h"

#define MOST_VALUE_BYTES 1024

struct setting {
    const char *name;
    const char *initial; /* NULL if the session keeps the value elsewhere. */
    bool is_reported;
    bool is_free;          /* It takes any value. */
    const char *spellings; /* Otherwise these, between bars, which all stand for the initial one. */
};

#define LEVELS "|read uncommitted|read committed|repeatable read|"

static const struct setting settings[] = {
    {"application_name", "", true, true},
    {"bytea_output", "hex"},
    {"client_encoding", "UTF8", true, .spellings = "|utf-8|unicode|sql_ascii|"},
    {"client_min_messages", "notice", false, true},
    {"DateStyle", "ISO, MDY", true, .spellings = "|iso|iso,mdy|iso, ymd|iso,ymd|iso, dmy|iso,dmy|"},
    {"default_transaction_isolation", "repeatable read", .spellings = LEVELS},
    {"default_transaction_read_only", "off", true, .spellings = "|false|"},
    {"extra_float_digits", "1", false, true},
    {"idle_in_transaction_session_timeout", "0", false, true},
    {"in_hot_standby", "off", true},
    {"integer_datetimes", "on", true},
    {"IntervalStyle", "postgres", true},
    {"is_superuser", "off", true},
    {"lock_timeout", "0", false, true},
    {"max_identifier_length", "255"},
    {"max_index_keys", "32"},
    {"search_path"},
    {"server_encoding", "UTF8", true},
    {"server_version", "14.0", true},
    {"server_version_num", "140000"},
    {"standard_conforming_strings", "on", true, .spellings = "|true|"},
    {"statement_timeout", "0", false, true},
    {"TimeZone", NULL, true},
    {"transaction_isolation", "repeatable read", .spellings = LEVELS},
    {"transaction_read_only", "off", .spellings = "|false|"},
};

static const struct setting *find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (strcasecmp(settings[i].name, name) == 0)
            return &settings[i];
    }
    return NULL;
}

const char *postgres_setting_name(const char *name)
{
    return find(name) ? find(name)->name : NULL;
}

static const char *kept_value(const struct postgres *postgres, const struct setting *setting)
{
    const json_t *local = json_object_get(postgres->locals, setting->name);
    const json_t *value = local ? local : json_object_get(postgres->settings, setting->name);

    return value ? json_string_value(value) : setting->initial;
}

static varve_status put_value(varve_sql *sql, const struct setting *setting, struct buf *out,
                              varve_error *err)
{
    if (sql->postgres->is_read_only && setting == find("transaction_read_only"))
        buf_put_text(out, "on");
    else if (setting->initial)
        buf_put_text(out, kept_value(sql->postgres, setting));
    else if (setting->is_reported)
        TRY(duck_option(sql->connection, setting->name, out, err));
    for (size_t i = 0; setting == find("search_path") && i < json_array_size(sql->names.path);
         i++) {
        const char *name = json_string_value(json_array_get(sql->names.path, i));
        char quoted[MOST_VALUE_BYTES];
        idx_t length = 0;

        TRY(DUCK(err, identifier_render_quoted, DUCK_TEXT(name), quoted, sizeof quoted, &length));
        buf_put_format(out, "%s%.*s", i ? ", " : "", (int)length, quoted);
    }
    return buf_check(out, err);
}

varve_status postgres_setting_put(varve_sql *sql, const char *name, struct buf *out,
                                  varve_error *err)
{
    struct buf value = {0};
    const varve_status rc = put_value(sql, find(name), &value, err);

    sql_put_string(out, buf_slice(&value));
    buf_reset(&value);
    return rc;
}

varve_status postgres_settings_put_query(varve_sql *sql, struct buf *out, varve_error *err)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        buf_put_format(out, "%s('%s', ", i ? ", " : "FROM (VALUES ", settings[i].name);
        TRY(postgres_setting_put(sql, settings[i].name, out, err));
        buf_put_byte(out, ')');
    }
    buf_put_text(out, ") t(name, setting)");
    return VARVE_OK;
}

/* Milliseconds, unless there is a unit. */
static bool parse_timeout(const char *text, int64_t *ms)
{
    struct cursor in = cursor_of(ascii_trim(slice_of_text(text)));
    const struct slice digits = cursor_take_digits(&in);
    const struct slice unit = ascii_trim(cursor_rest(&in));
    int64_t us = 0;

    if (!unit.length || ascii_is_word(unit, "ms"))
        return int64_parse(digits, ms) && *ms <= INT32_MAX;

    const bool is_duration = duration_parse(ascii_trim(slice_of_text(text)), &us);
    *ms = us / US_PER_MS;
    return is_duration && *ms <= INT32_MAX;
}

int64_t varve_sql_statement_timeout_ms(const varve_sql *sql)
{
    int64_t ms;

    return parse_timeout(kept_value(sql->postgres, find("statement_timeout")), &ms) ? ms : 0;
}

/* PostgreSQL's usual path names schemas that a lake need not have. */
static varve_status set_path(varve_sql *sql, const char *list, varve_error *err)
{
    struct arena arena = {0};
    char *rest = arena_strdup(&arena, list ? list : "");
    const char **names = rest ? arena_alloc(&arena, strlen(rest) + 1, sizeof *names) : NULL;
    size_t count = 0;

    for (const char *name; names && (name = strtok_r(rest, ",\" ", &rest));) {
        const char *spelled;

        if (!strcasecmp(name, "public") &&
            names_spell_namespace(sql, name, &arena, &spelled, NULL) == VARVE_NOT_FOUND)
            continue;
        if (strcmp(name, "$user") != 0 && strncasecmp(name, "pg_", 3) != 0)
            names[count++] = name;
    }

    const varve_status rc = names ? names_set_path(sql, names, count, err) : error_no_memory(err);
    arena_reset(&arena);
    return rc;
}

static bool is_initial(const struct setting *setting, const char *value)
{
    const char *found = *value && setting->spellings ? setting->spellings : NULL;

    while (found && (found = strcasestr(found + 1, value))) {
        if (found[-1] == '|' && found[strlen(value)] == '|')
            return true;
    }
    return strcasecmp(value, setting->initial) == 0;
}

varve_status postgres_setting_set(varve_sql *sql, const char *name, const char *value,
                                  bool is_local, varve_error *err)
{
    const struct setting *setting = find(name);
    struct postgres *postgres = sql->postgres;
    int64_t ms;

    if (!setting->initial && is_local)
        return error_set(err, VARVE_UNSUPPORTED, "%s cannot be set LOCAL", setting->name);
    if (!setting->initial)
        return set_path(sql, value, err);
    value = value ? value : setting->initial;
    if (!setting->is_free)
        return is_initial(setting, value) ? VARVE_OK
                                          : error_set(err, VARVE_UNSUPPORTED, "%s can only be '%s'",
                                                      setting->name, setting->initial);
    if (strlen(value) > MOST_VALUE_BYTES ||
        (strstr(setting->name, "timeout") && !parse_timeout(value, &ms)))
        return error_set(err, VARVE_INVALID, "%s cannot be '%.100s'", setting->name, value);
    if (is_local && !sql->transaction)
        return VARVE_OK;
    plans_clear(sql);
    json_object_del(postgres->locals, setting->name);
    return names_add(is_local ? &postgres->locals : &postgres->settings, setting->name,
                     json_string(value), err);
}

static varve_status take_values(struct statement *statement, const char **out, varve_error *err)
{
    struct tokens *rest = &statement->rest;
    const char *value;

    *out = NULL;
    if (!tokens_accept(rest, "TO"))
        TRY(tokens_expect(rest, "=", err));
    if (tokens_accept(rest, "DEFAULT"))
        return VARVE_OK;
    do {
        if (*out && strlen(*out) > MOST_VALUE_BYTES)
            return error_set(err, VARVE_LIMIT, "a setting has at most %d bytes", MOST_VALUE_BYTES);
        TRY(tokens_take_value(rest, &statement->arena, &value, err));
        *out = *out ? arena_format(&statement->arena, "%s, %s", *out, value) : value;
        if (!*out)
            return error_no_memory(err);
    } while (tokens_accept(rest, ","));
    return VARVE_OK;
}

static varve_status show(struct statement *statement, const struct setting *setting,
                         varve_error *err)
{
    struct buf text = {0};

    buf_put_text(&text, setting ? "SELECT " : "");

    varve_status rc = setting ? postgres_setting_put(statement->sql, setting->name, &text, err)
                              : postgres_settings_put_query(statement->sql, &text, err);
    if (setting)
        buf_put_format(&text, " AS \"%s\"", setting->name);
    if (rc == VARVE_OK)
        rc = query_run_buffer(statement->sql, &text, &statement->result, err);
    buf_reset(&text);
    return rc;
}

static const struct setting *take_name(struct tokens *rest)
{
    if (tokens_accept(rest, "TIME ZONE"))
        return find("TimeZone");
    if (tokens_accept(rest, "TRANSACTION ISOLATION LEVEL"))
        return find("transaction_isolation");
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (tokens_accept(rest, settings[i].name))
            return &settings[i];
    }
    return NULL;
}

varve_status postgres_take_setting(struct statement *statement, bool *is_taken, varve_error *err)
{
    struct tokens rest = statement->whole;
    const bool shows = tokens_accept(&rest, "SHOW");
    const bool sets = !shows && tokens_accept(&rest, "SET");
    const char *value = NULL;

    if (!shows && !sets && !tokens_accept(&rest, "RESET"))
        return VARVE_OK;

    const bool is_local = sets && !tokens_accept(&rest, "SESSION") && tokens_accept(&rest, "LOCAL");
    tokens_accept(&rest, "CHARACTERISTICS AS");

    const bool is_level = tokens_peek(&rest, "TRANSACTION ISOLATION LEVEL");
    const struct setting *setting = take_name(&rest);
    const bool shows_all = !setting && shows && tokens_accept(&rest, "ALL") && tokens_at_end(&rest);
    if (!shows_all && (!setting || (setting == find("TimeZone") && !shows && !is_local)))
        return VARVE_OK;

    *is_taken = true;
    statement->rest = rest;
    if (sets && (is_level || setting == find("TimeZone"))) {
        value = arena_format(&statement->arena, "%.*s", SLICE_WHOLE(tokens_text(&rest)));
        statement->rest.next = rest.end;
    } else if (sets) {
        TRY(take_values(statement, &value, err));
    }
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses || (!shows && statement->sql->execution.description))
        return VARVE_OK;
    return shows ? show(statement, setting, err)
                 : postgres_setting_set(statement->sql, setting->name, value, is_local, err);
}

varve_status varve_sql_reported_settings(varve_sql *sql, char **json, varve_error *err)
{
    json_t *all = json_pack("{ss}", "session_authorization", sql->postgres->user);
    struct buf value = {0};
    varve_status rc = VARVE_OK;

    *json = NULL;
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (!settings[i].is_reported)
            continue;
        buf_clear(&value);
        TRY_DONE(put_value(sql, &settings[i], &value, err));
        TRY_DONE(names_add(&all, settings[i].name, json_string(buf_text(&value)), err));
    }
    *json = json_dumps(all, JSON_COMPACT);
    rc = *json ? VARVE_OK : error_no_memory(err);
done:
    buf_reset(&value);
    json_decref(all);
    return rc;
}

varve_status varve_sql_speak_postgres(varve_sql *sql, const char *user, varve_error *err)
{
    struct postgres *postgres;

    TRY(session_start(sql, "", err));
    TRY(MEM_NEW(postgres, 1, err));
    postgres->user = mem_strdup(user);
    if (!postgres->user) {
        mem_free(postgres);
        return error_no_memory(err);
    }
    postgres_free(sql->postgres);
    sql->postgres = postgres;
    confine_note_state(sql);
    plans_clear(sql);
    return VARVE_OK;
}

void postgres_free(struct postgres *postgres)
{
    if (!postgres)
        return;
    mem_free(postgres->held);
    mem_free(postgres->dropped);
    json_decref(postgres->savepoints);
    json_decref(postgres->locals);
    json_decref(postgres->settings);
    mem_free(postgres->user);
    mem_free(postgres);
}
