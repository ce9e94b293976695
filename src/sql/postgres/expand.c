/* Puts the definitions of catalog.c in the place of their names, and names columns as PostgreSQL
 * does. */
#include <stdlib.h>
#include <strings.h>

#include "base/mem.h"
#include "sql/duck/tree.h"
#include "sql/postgres/postgres.h"

/* A definition may repeat its arguments, so nested calls multiply. */
#define MOST_EXPANSIONS 1000

struct expander {
    varve_sql *sql;
    size_t expansions;
    bool changed;
    varve_status status;
    varve_error *err;
};

static bool is_any_of(const char *name, const char *const *names)
{
    while (*names && strcasecmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

/* A place in a definition is none in the user's text; see plan/holes.h. */
static enum verdict forget_place(json_t *node, void *context)
{
    (void)context;
    json_object_del(node, "query_location");
    return VERDICT_LOOK_INSIDE;
}

/* The buffer is checked and reset. */
static varve_status parse(struct expander *self, struct buf *text, json_t **query)
{
    json_t *root = NULL;
    varve_status rc = buf_check(text, self->err);

    if (++self->expansions > MOST_EXPANSIONS)
        rc = error_set(self->err, VARVE_LIMIT,
                       "a query may use pg_catalog and its functions at most %d times",
                       MOST_EXPANSIONS);
    if (rc == VARVE_OK)
        rc = tree_parse(self->sql, buf_text(text), &root, self->err);
    if (rc == VARVE_OK && !root)
        rc = error_set(self->err, VARVE_INVALID, "cannot parse %s", buf_text(text));
    *query = json_incref(tree_query(root));
    tree_all(*query, forget_place, NULL);
    self->changed = true;
    json_decref(root);
    buf_reset(text);
    return rc;
}

/* Says no only when out of memory. */
static enum verdict fill_argument(json_t *node, void *call)
{
    if (!tree_is_class(node, "PARAMETER"))
        return VERDICT_LOOK_INSIDE;

    const json_t *given = tree_argument(call, strtoul(tree_text(node, "identifier"), NULL, 10) - 1);
    return tree_replace(node, given ? json_deep_copy(given) : tree_make_null()) ? VERDICT_YES
                                                                                : VERDICT_NO;
}

/* `select` has one item, which takes the place of the call. */
static varve_status define(struct expander *self, json_t *call, struct buf *select)
{
    json_t *query;

    TRY(parse(self, select, &query));

    json_t *body = tree_item(query, "select_list", 0);
    const bool is_done =
        tree_all(body, fill_argument, call) && tree_replace(call, json_incref(body));
    json_decref(query);
    return is_done ? VARVE_OK : error_no_memory(self->err);
}

static varve_status replace(struct expander *self, json_t *node, json_t *with)
{
    self->changed = true;
    return tree_replace(node, with) ? VARVE_OK : error_no_memory(self->err);
}

/* A parameter's value comes with a cast. */
static const char *constant_text(const json_t *node)
{
    const char *type = tree_text(json_object_get(node, "type_expr"), "type_name");

    return tree_string(is_any_of(type, (const char *const[]){"VARCHAR", "TEXT", NULL})
                           ? json_object_get(node, "child")
                           : node);
}

static bool takes_pattern(const json_t *call, const char *name)
{
    return tree_count(call, "arguments") == 2 &&
           (!strcasecmp(name, "to_char") || !strcasecmp(name, "to_date") ||
            !strcasecmp(name, "to_timestamp"));
}

/* DuckDB's seconds and milliseconds have no fraction. */
static const char *fractional_part(const char *function, const char *part)
{
    static const char *const seconds[] = {"second", "seconds", "sec", "secs", "s", NULL};
    static const char *const thousandths[] = {"millisecond", "milliseconds", "msec", "ms", NULL};

    if (!part || strcasecmp(function, "date_part") != 0)
        return NULL;
    if (is_any_of(part, seconds))
        return "date_part('microseconds', $2) / 1e6";
    return is_any_of(part, thousandths) ? "date_part('microseconds', $2) / 1e3" : NULL;
}

/* Adds nothing for a function that is DuckDB's. */
static varve_status put_body(struct expander *self, const json_t *call, struct buf *out)
{
    const char *name = tree_text(call, "function_name");
    const char *setting = constant_text(tree_argument(call, 0));
    const char *pattern = constant_text(tree_argument(call, 1));
    const char *body = postgres_find_function(name);

    if (takes_pattern(call, name))
        return pattern ? postgres_put_pattern_call(name, pattern, out, self->err)
                       : error_set(self->err, VARVE_UNSUPPORTED,
                                   "the pattern of %s must be a constant", name);
    if (!strcasecmp(name, "current_setting") && setting && postgres_setting_name(setting))
        return postgres_setting_put(self->sql, postgres_setting_name(setting), out, self->err);
    body = body ? body : fractional_part(name, setting);
    buf_put_text(out, body ? body : "");
    return VARVE_OK;
}

static bool is_postgres_call(const json_t *call)
{
    const char *schema = tree_text(call, "schema");

    return tree_is_class(call, "FUNCTION") && (!*schema || !strcasecmp(schema, "pg_catalog") ||
                                               !strcasecmp(schema, "information_schema"));
}

static varve_status expand_call(struct expander *self, json_t *call, bool *is_replaced)
{
    const char *name = tree_text(call, "function_name");
    struct buf text = {0};

    if (*tree_text(call, "schema")) {
        self->changed = true;
        json_object_del(call, "schema");
        json_array_remove(json_object_get(json_object_get(call, "qualified_name"), "path"), 0);
    }
    if (names_find(self->sql->names.macros, name))
        return VARVE_OK;
    buf_put_text(&text, "SELECT ");

    varve_status rc = put_body(self, call, &text);
    *is_replaced = rc == VARVE_OK && (text.failed || text.length > strlen("SELECT "));
    if (*is_replaced)
        rc = define(self, call, &text);
    buf_reset(&text);
    return rc;
}

/* A name becomes its number, and a number its name. */
static varve_status expand_cast(struct expander *self, json_t *cast, bool *is_replaced)
{
    static const char *const casts[][3] = {
        {"regclass", "to_regclass", "varve_regclass"},
        {"regnamespace", "to_regnamespace", "varve_regnamespace"},
        {"regtype", "to_regtype", "varve_regtype"},
        {"regproc", "concat", "concat"},
    };
    const char *type = tree_text(json_object_get(cast, "type_expr"), "type_name");
    json_t *value = json_object_get(cast, "child");

    for (size_t i = 0; i < COUNT_OF(casts); i++) {
        *is_replaced = strcasecmp(type, casts[i][0]) == 0;
        if (*is_replaced)
            return replace(
                self, cast,
                tree_make_call(casts[i][constant_text(value) ? 1 : 2], json_incref(value)));
    }
    return VARVE_OK;
}

/* Not "user": tables have such columns, and the tree does not tell quoted from bare. */
static bool is_user(const json_t *node)
{
    static const char *const names[] = {"current_user", "session_user", "current_role", NULL};

    return tree_bare_name(node) && is_any_of(tree_bare_name(node), names);
}

static varve_status expand_column(struct expander *self, json_t *column)
{
    json_t *parts = json_object_get(column, "column_names");

    if (is_user(column))
        return replace(self, column, tree_make_string(self->sql->postgres->user));
    if (json_array_size(parts) == 3 &&
        strcasecmp(json_string_value(json_array_get(parts, 0)), "pg_catalog") == 0) {
        self->changed = true;
        json_array_remove(parts, 0);
    }
    return VARVE_OK;
}

static varve_status open_as_table(struct expander *self, json_t *from, json_t *query)
{
    self->changed = true;
    return tree_replace_table(from, tree_make_subquery(query, "")) ? VARVE_OK
                                                                   : error_no_memory(self->err);
}

static varve_status expand_table(struct expander *self, json_t *from)
{
    const char *schema = tree_text(from, "schema_name");
    const char *name = tree_text(from, "table_name");
    const char *definition = postgres_find_view(schema, name);
    const bool is_settings =
        !strcasecmp(name, "pg_settings") && (!*schema || !strcasecmp(schema, "pg_catalog"));
    struct buf text = {0};
    json_t *query;

    if ((!definition && !is_settings) ||
        tree_count(json_object_get(from, "qualified_name"), "path") > 2)
        return VARVE_OK;
    if (definition) {
        buf_put_text(&text, definition);
    } else if (postgres_settings_put_query(self->sql, &text, self->err) != VARVE_OK) {
        buf_reset(&text);
        return self->err->code;
    }
    TRY(parse(self, &text, &query));
    return open_as_table(self, from, query);
}

/* Any function can be a table, and the alias of one with a single column names that too. */
static varve_status expand_table_call(struct expander *self, json_t *from)
{
    static const char *const of_sets[] = {"generate_series", "unnest", NULL};
    static const char *const of_values[] = {"string_to_array", "parse_ident", "current_schemas",
                                            "current_setting", "version",     NULL};
    json_t *call = json_object_get(from, "function");
    const char *name = tree_text(call, "function_name");
    const char *alias = *tree_text(from, "alias") ? tree_text(from, "alias") : name;
    json_t *item;

    if (is_any_of(name, of_sets) && *tree_text(from, "alias") &&
        !tree_count(from, "column_name_alias")) {
        self->changed = true;
        return json_object_set_new(from, "column_name_alias", json_pack("[s]", alias)) == 0
                   ? VARVE_OK
                   : error_no_memory(self->err);
    }
    if (is_any_of(name, of_values)) {
        item = tree_with_alias(json_deep_copy(call), alias);
    } else if (strcasecmp(name, "pg_get_keywords") == 0) {
        item = tree_make_call("unnest", json_deep_copy(call));
        if (!tree_add_argument(item, "max_depth", tree_make_integer(2)))
            item = (json_decref(item), NULL);
    } else {
        return VARVE_OK;
    }
    return open_as_table(
        self, from,
        tree_make_select(json_pack("[o]", item), json_pack("{ss}", "type", "EMPTY"), json_null()));
}

/* As a column of a result it gives rows, where DuckDB's gives a list. */
static varve_status expand_series(struct expander *self, json_t *select)
{
    for (size_t i = 0; i < tree_count(select, "select_list"); i++) {
        json_t *item = tree_item(select, "select_list", i);

        if (strcasecmp(tree_text(item, "function_name"), "generate_series") == 0)
            TRY(replace(self, item,
                        tree_make_call("unnest", tree_with_alias(json_deep_copy(item), ""))));
    }
    return VARVE_OK;
}

static enum verdict expand_node(json_t *node, void *context)
{
    struct expander *self = context;
    bool is_replaced = true;

    while (is_replaced && self->status == VARVE_OK) {
        is_replaced = false;
        if (is_postgres_call(node))
            self->status = expand_call(self, node, &is_replaced);
        else if (tree_is_class(node, "CAST"))
            self->status = expand_cast(self, node, &is_replaced);
        else if (tree_is_class(node, "COLUMN_REF"))
            self->status = expand_column(self, node);
        else if (tree_is(node, "SELECT_NODE"))
            self->status = expand_series(self, node);
        else if (tree_is(node, "BASE_TABLE"))
            self->status = expand_table(self, node);
        else if (tree_is(node, "TABLE_FUNCTION"))
            self->status = expand_table_call(self, node);
    }
    return self->status == VARVE_OK ? VERDICT_LOOK_INSIDE : VERDICT_NO;
}

/* NULL for an item that may be several columns. */
static const char *usual_name(json_t *item)
{
    const char *function = tree_text(item, "function_name");

    if (*tree_text(item, "alias"))
        return tree_text(item, "alias");
    if (tree_has_class(item, "STAR") || strcasecmp(function, "unnest") == 0)
        return NULL;
    if (tree_is_class(item, "COLUMN_REF"))
        return json_string_value(
            tree_item(item, "column_names", tree_count(item, "column_names") - 1));
    if (tree_is_class(item, "CAST"))
        return usual_name(json_object_get(item, "child"));
    if (strcmp(function, "count_star") == 0)
        return "count";
    return *function && !json_is_true(json_object_get(item, "is_operator")) ? function : "?column?";
}

/* Rules may wrap a query in another, which needs its names to differ. So a name that would be there
 * twice stays DuckDB's. */
static varve_status name_columns(struct expander *self, json_t *query)
{
    json_t *items = json_object_get(query, "select_list");
    json_t *counts = json_object();
    bool is_done = counts != NULL;
    json_t *item;
    size_t i;

    json_array_foreach(items, i, item)
    {
        const char *name = usual_name(item);

        if (name)
            is_done &= !json_object_set(counts, name, json_boolean(json_object_get(counts, name)));
    }
    json_array_foreach(items, i, item)
    {
        const char *name = usual_name(item);
        const bool is_named =
            *tree_text(item, "alias") || (tree_is_class(item, "COLUMN_REF") && !is_user(item));

        if (!name || is_named || !json_is_false(json_object_get(counts, name)))
            continue;
        self->changed = true;
        is_done &= json_object_set_new(item, "alias", json_string(name)) == 0;
    }
    json_decref(counts);
    return is_done ? VARVE_OK : error_no_memory(self->err);
}

varve_status postgres_expand(varve_sql *sql, json_t *query, bool *changed, varve_error *err)
{
    struct expander self = {sql, .err = err};

    if (!sql->postgres)
        return VARVE_OK;
    if (sql->postgres->names_columns)
        TRY(name_columns(&self, query));
    sql->postgres->names_columns = false;
    tree_all(query, expand_node, &self);
    *changed |= self.changed;
    return self.status;
}
