#include "sql/catalog/names.h"

#include <strings.h>

#include "base/mem.h"
#include "sql/confine.h"
#include "sql/plan/plans.h"
#include "varve/catalog.h"

json_t *names_find(const json_t *object, const char *name)
{
    const char *key;
    json_t *member;

    json_object_foreach((json_t *)object, key, member)
    {
        if (strcasecmp(key, name) == 0)
            return member;
    }
    return NULL;
}

varve_status names_add(json_t **object, const char *name, json_t *value, varve_error *err)
{
    if (!*object)
        *object = json_object();
    return json_object_set_new(*object, name, value) == 0 ? VARVE_OK : error_no_memory(err);
}

/* `query` gives names and values. */
static varve_status ask_object(varve_sql *sql, const char *query, json_t **out, varve_error *err)
{
    char *text = mem_format("SELECT coalesce(json_group_object(name, value)::VARCHAR, $1::VARCHAR) "
                            "FROM (%s) t(name, value)",
                            query);
    struct buf answer = {0};

    *out = NULL;
    varve_status rc =
        text ? duck_ask(sql->connection, text, "{}", &answer, err) : error_no_memory(err);
    if (rc == VARVE_OK && !(*out = json_loads(buf_text(&answer), 0, NULL)))
        rc = error_no_memory(err);
    buf_reset(&answer);
    mem_free(text);
    return rc;
}

varve_status names_refresh(varve_sql *sql, varve_error *err)
{
    const unsigned attachments = atomic_load(&sql->engine->attachments);
    json_t *temporaries;

    if (attachments != sql->names.attachments)
        plans_clear(sql);
    sql->names.attachments = attachments;
    if (!sql->names.are_stale)
        return VARVE_OK;
    plans_clear(sql);
    TRY(ask_object(sql,
                   "SELECT table_name, '' FROM system.main.duckdb_tables() WHERE temporary "
                   "UNION ALL SELECT view_name, sql FROM system.main.duckdb_views() "
                   "WHERE temporary AND NOT internal",
                   &temporaries, err));
    json_decref(sql->names.temporaries);
    sql->names.temporaries = temporaries;
    sql->names.are_stale = false;
    return VARVE_OK;
}

varve_status names_attach(varve_sql *sql, varve_status (*run)(void *context, varve_error *err),
                          void *context, varve_error *err)
{
    static const char query[] = "SELECT database_name, 0 FROM system.main.duckdb_databases()";
    json_t *before = NULL;
    json_t *after = NULL;
    const char *name;
    json_t *member;
    varve_status rc;

    TRY(ask_object(sql, query, &before, err));
    atomic_fetch_add(&sql->engine->attachments, 1);
    TRY_DONE(run(context, err));
    TRY_DONE(ask_object(sql, query, &after, err));
    json_object_foreach(before, name, member)
    {
        if (!json_object_get(sql->names.databases, name))
            json_object_del(after, name);
    }
    json_decref(sql->names.databases);
    sql->names.databases = after;
done:
    json_decref(before);
    return rc;
}

void names_close(varve_sql *sql)
{
    const char *name;
    json_t *member;

    json_object_foreach(sql->names.databases, name, member)
    {
        struct buf text = {0};

        buf_put_text(&text, "DETACH DATABASE IF EXISTS ");
        sql_put_name(&text, name);
        status_ignore(duck_run_buffer(sql->aside, &text, NULL));
    }
    json_decref(sql->names.path);
    json_decref(sql->names.temporaries);
    json_decref(sql->names.databases);
    json_decref(sql->names.macros);
    mem_free(sql->names.last_spelled);
}

varve_status names_spell_namespace(varve_sql *sql, const char *name, struct arena *arena,
                                   const char **out, varve_error *err)
{
    char **names = NULL;
    const char *found = NULL;
    size_t count = 0;

    /* A store that cannot list must be taken at the user's word. */
    varve_status rc = confine_namespaces(sql, &names, err);
    if (rc == VARVE_UNSUPPORTED)
        found = name;
    else
        TRY(rc);
    for (; names && names[count]; count++) {
        if (strcmp(names[count], name) == 0 || (!found && strcasecmp(names[count], name) == 0))
            found = names[count];
    }

    const char *nearest = found ? NULL : varve_suggest(name, (const char *const *)names, count);
    if (found)
        rc = (*out = arena_strdup(arena, found)) ? VARVE_OK : error_no_memory(err);
    else if (nearest)
        rc = error_set(err, VARVE_NOT_FOUND, "no namespace %s; did you mean %s?", name, nearest);
    else
        rc = error_set(err, VARVE_NOT_FOUND, "no namespace %s in %s; CREATE SCHEMA makes one", name,
                       confine_location(sql));
    varve_free(names);
    return rc;
}

varve_status names_spell_new_namespace(varve_sql *sql, const char **name, struct arena *arena,
                                       varve_error *err)
{
    if (sql->names.last_spelled && strcmp(sql->names.last_spelled, *name) == 0)
        return VARVE_OK;

    const varve_status rc = names_spell_namespace(sql, *name, arena, name, err);
    if (rc == VARVE_OK) {
        mem_free(sql->names.last_spelled);
        sql->names.last_spelled = mem_strdup(*name);
    }
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

/* DuckDB is told too, for current_schema() and its kin. */
varve_status names_set_path(varve_sql *sql, const char *const *namespaces, size_t count,
                            varve_error *err)
{
    json_t *path = json_array();
    struct arena arena = {0};
    struct buf text = {0};
    struct buf statement = {0};
    varve_status rc;

    for (size_t i = 0; i < MAX(count, 1); i++) {
        const char *name = DEFAULT_NAMESPACE;

        if (count) {
            TRY_DONE(names_spell_namespace(sql, namespaces[i], &arena, &name, err));
            TRY_DONE(confine_check_name(sql, name, err));
            TRY_DONE(engine_add_schema(sql->engine, name, err));
        }
        if (json_array_append_new(path, json_string(name)) != 0)
            TRY_DONE(error_no_memory(err));
        buf_put_text(&text, i ? "," LAKE_DATABASE "." : LAKE_DATABASE ".");
        sql_put_name(&text, name);
    }
    TRY_DONE(buf_check(&text, err));
    buf_put_text(&statement, "SET search_path = ");
    sql_put_string(&statement, buf_slice(&text));
    TRY_DONE(duck_run_buffer(sql->connection, &statement, err));
    plans_clear(sql);
    json_decref(sql->names.path);
    sql->names.path = json_incref(path);
    sql->names.is_chosen = count > 0;
done:
    buf_reset(&text);
    arena_reset(&arena);
    json_decref(path);
    return rc;
}

const char *names_current(const varve_sql *sql)
{
    const char *first = json_string_value(json_array_get(sql->names.path, 0));

    return first ? first : DEFAULT_NAMESPACE;
}

const char *names_find_temporary(const varve_sql *sql, struct written_name name)
{
    for (size_t i = 0; i + 1 < name.count; i++) {
        if (strcasecmp(name.parts[i], "temp") != 0 && strcasecmp(name.parts[i], "main") != 0)
            return NULL;
    }
    return json_string_value(names_find(sql->names.temporaries, name.parts[name.count - 1]));
}

static bool is_duckdbs_own(struct written_name name)
{
    static const char *const own[] = {"temp", "system", "information_schema", "pg_catalog"};

    for (size_t i = 0; name.count > 1 && i < COUNT_OF(own); i++) {
        if (strcasecmp(name.parts[0], own[i]) == 0)
            return true;
    }
    return false;
}

bool names_are_elsewhere(const varve_sql *sql, struct written_name name)
{
    if (!json_array_size(sql->names.path))
        return name.count == 1 || strcasecmp(name.parts[0], LAKE_DATABASE) != 0;
    return is_duckdbs_own(name) ||
           (name.count > 1 && names_find(sql->names.databases, name.parts[0]));
}

bool names_may_be_shadowed(const varve_sql *sql, struct written_name name)
{
    static const char *const prefixes[] = {"duckdb_", "pg_", "pragma_", "sqlite_"};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncasecmp(name.parts[name.count - 1], prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return sql->names.attachments > 0 || name.count > 2 ||
           strcasecmp(name.parts[0], LAKE_DATABASE) == 0;
}

varve_status names_for_lake(const varve_sql *sql, struct written_name name, bool sees_session,
                            struct arena *arena, const char **out, varve_error *err)
{
    *out = NULL;
    if (name.count == 3 && strcasecmp(name.parts[0], LAKE_DATABASE) == 0) {
        name = (struct written_name){{name.parts[1], name.parts[2]}, 2};
        sees_session = false;
    }
    if (name.count == 0 || name.count > 2 || is_duckdbs_own(name) ||
        (sees_session && (names_are_elsewhere(sql, name) || names_find_temporary(sql, name))))
        return VARVE_OK;

    /* It may be a file's. */
    for (size_t i = 0; i < name.count; i++) {
        if (strpbrk(name.parts[i], "./ "))
            return VARVE_OK;
    }
    *out = name.count == 1 ? arena_strdup(arena, name.parts[0])
                           : arena_format(arena, "%s.%s", name.parts[0], name.parts[1]);
    return *out ? VARVE_OK : error_no_memory(err);
}
