#include "sql/plan/resolve.h"

#include <strings.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "sql/plan/expand.h"
#include "sql/plan/rewrite.h"
#include "sql/postgres/postgres.h"
#include "sql/query.h"
#include "sql/scan/function.h"

#define MAX_VIEW_DEPTH 64
#define MAX_VIEWS_OPENED 2000

struct common_table {
    const char *name;
    const struct common_table *next;
    bool recurs;
};

/* One text: the query, or a view that it reads. */
struct resolver {
    struct resolution *shared;
    const struct resolver *reader;     /* Of the view. */
    const varve_view_definition *view; /* If it is a stored one. */
    unsigned depth;
    struct arena arena;
    json_t *views; /* The queries of those that it reads. */
    bool has_subqueries;
    json_t *
        tables; /* For each of its FROM clauses' tables: [node, full name or "", lacks an alias]. */
};

static varve_status walk(struct resolver *self, const struct common_table *scope, json_t *node,
                         varve_error *err);

static varve_status refuse_in_view(const struct resolver *self, const char *what, varve_error *err)
{
    return error_set(err, VARVE_UNSUPPORTED,
                     "the view %s uses %s, but a stored view can use only the lake; "
                     "CREATE TEMP VIEW has no such limit",
                     self->view->name, what);
}

/* Columns with a namespace. A table function has none, so their tables go by an alias. */

static const char *full_name(const json_t *table)
{
    return json_string_value(json_array_get(table, 1));
}

/* Where the table's own name is among the parts of a column's, if they name it in full; or 0. */
static size_t find_qualifier(const json_t *column, const char *name)
{
    const size_t dot = strcspn(name, ".");
    const size_t count = tree_count(column, "column_names");
    const char *first = json_string_value(tree_item(column, "column_names", 0));

    for (size_t at = 1; name[dot] && at + 1 < count && at <= 2; at++) {
        const char *namespace = json_string_value(tree_item(column, "column_names", at - 1));

        if ((at == 1 || strcasecmp(first, LAKE_DATABASE) == 0) &&
            ascii_is_word(slice_of(name, dot), namespace) &&
            strcasecmp(json_string_value(tree_item(column, "column_names", at)), name + dot + 1) ==
                0)
            return at;
    }
    return 0;
}

static bool is_known_by(const json_t *table, const char *alias)
{
    return strcasecmp(tree_table_alias(json_array_get(table, 0)), alias) == 0;
}

/* If another table is known by the bare name too, each that has no alias goes by its full one. */
static const char *choose_alias(const struct resolver *self, const json_t *table)
{
    const char *name = full_name(table);
    const char *bare = strchr(name, '.') + 1;
    bool is_shared = false;

    if (!is_known_by(table, bare))
        return is_known_by(table, name) ? name : NULL;
    for (size_t i = 0; i < json_array_size(self->tables); i++) {
        const json_t *other = json_array_get(self->tables, i);

        is_shared |= is_known_by(other, bare) && strcmp(full_name(other), name) != 0;
    }
    for (size_t i = 0; is_shared && i < json_array_size(self->tables); i++) {
        const json_t *other = json_array_get(self->tables, i);
        json_t *node = json_array_get(other, 0);

        if (is_known_by(other, bare) && json_is_true(json_array_get(other, 2)) &&
            json_object_set(node, "alias", json_array_get(other, 1)) != 0)
            return NULL;
    }
    if (is_known_by(table, name))
        return name;
    for (size_t i = 0; i < json_array_size(self->tables); i++) {
        const json_t *other = json_array_get(self->tables, i);

        if (is_known_by(other, bare) && strcmp(full_name(other), name) != 0)
            return NULL;
    }
    return bare;
}

/* Says no only when out of memory. */
static enum verdict requalify(json_t *node, void *context)
{
    const struct resolver *self = context;
    json_t *parts = json_object_get(node, "column_names");

    for (size_t i = 0; json_array_size(parts) > 2 && i < json_array_size(self->tables); i++) {
        const json_t *table = json_array_get(self->tables, i);
        size_t at = find_qualifier(node, full_name(table));
        const char *alias = at ? choose_alias(self, table) : NULL;

        if (!alias)
            continue;
        self->shared->changed = true;
        while (at--)
            json_array_remove(parts, 0);
        return json_array_set_new(parts, 0, json_string(alias)) == 0 ? VERDICT_YES : VERDICT_NO;
    }
    return VERDICT_LOOK_INSIDE;
}

static varve_status note_table(struct resolver *self, json_t *from, const char *name,
                               bool may_be_renamed, varve_error *err)
{
    json_t *table = json_pack("[Os%b]", from, name, strcspn(name, " "), may_be_renamed);

    return json_array_append_new(self->tables, table) == 0 ? VARVE_OK : error_no_memory(err);
}

/* A subquery takes a column that its own tables lack from the tables beside it. So a view that has
 * lost a column would not fail, unless it is bound alone. */
static varve_status bind_alone(varve_sql *sql, const json_t *view, varve_error *err)
{
    json_t *root =
        json_pack("{sbs[{so}]}", "error", false, "statements", "node", json_deep_copy(view));
    struct buf text = {0};
    bool changed = false;
    varve_status rc;

    TRY_DONE(root ? expand_functions(sql, root, &changed, err) : error_no_memory(err));
    TRY_DONE(expand_aggregates(sql, root, &changed, err));
    TRY_DONE(tree_print(sql, root, &text, err));
    rc = query_bind(sql, buf_text(&text), err);
done:
    buf_reset(&text);
    json_decref(root);
    return rc;
}

static varve_status resolve_text(struct resolver self, json_t *query, varve_error *err)
{
    varve_status rc;

    self.tables = json_array();
    self.views = json_array();
    TRY_DONE(walk(&self, NULL, query, err));
    if (!tree_all(query, requalify, &self))
        TRY_DONE(error_no_memory(err));
    if (self.shared->is_binding || (json_array_size(self.tables) == 1 && !self.has_subqueries))
        goto done;
    for (size_t i = 0; i < json_array_size(self.views); i++)
        TRY_DONE(bind_alone(self.shared->sql, json_array_get(self.views, i), err));
done:
    json_decref(self.views);
    json_decref(self.tables);
    arena_reset(&self.arena);
    return rc;
}

/* Views. */

/* Iceberg keeps a view's names for its columns in its schema. A star follows the tables' columns
 * instead, so that no name can slip to another. */
static varve_status name_columns(const varve_view_definition *view, json_t *query, varve_error *err)
{
    json_t *items = json_object_get(query, "select_list");
    bool differs = false;

    if (json_array_size(items) != view->column_count || tree_has_class(items, "STAR"))
        return VARVE_OK;
    for (size_t i = 0; i < view->column_count; i++) {
        const json_t *item = json_array_get(items, i);
        const char *own =
            *tree_text(item, "alias") ? tree_text(item, "alias") : tree_bare_name(item);

        differs |= !own || strcmp(own, view->column_names[i]) != 0;
    }
    if (!differs)
        return VARVE_OK;

    json_t *names = json_array();
    json_t *from = tree_make_subquery(json_deep_copy(query), "named");
    bool made = json_object_set_new(from, "column_name_alias", names) == 0;
    for (size_t i = 0; made && i < view->column_count; i++)
        made = json_array_append_new(names, json_string(view->column_names[i])) == 0;

    json_t *all = json_pack("[{ssss}]", "class", "STAR", "type", "STAR");
    json_t *select = tree_make_select(all, from, json_null());
    made =
        made && select && json_object_clear(query) == 0 && json_object_update(query, select) == 0;
    json_decref(select);
    return made ? VARVE_OK : error_no_memory(err);
}

varve_status resolve_parse_view(varve_sql *sql, const varve_view_definition *view, json_t **root,
                                varve_error *err)
{
    if (strcmp(view->dialect, VARVE_VIEW_DIALECT) != 0)
        return error_set(err, VARVE_UNSUPPORTED,
                         "the view %s is written in the SQL of %s, which may mean something else "
                         "here; SHOW CREATE VIEW gives its text",
                         view->name, view->dialect);
    if (view->default_catalog && strcmp(view->default_catalog, LAKE_DATABASE) != 0)
        return error_set(err, VARVE_UNSUPPORTED,
                         "the view %s reads the catalog %s, which may not be this lake; replace "
                         "the view if it is",
                         view->name, view->default_catalog);
    TRY(tree_parse(sql, view->sql, root, err));
    if (*root)
        return name_columns(view, tree_query(*root), err);
    return error_set(err, VARVE_INVALID,
                     "the view %s must be one valid SELECT, in which each PIVOT lists its values",
                     view->name);
}

/* `definition` is CREATE VIEW name [(aliases)] AS query; and the root is FROM (query) v(aliases).
 */
static varve_status parse_temporary_view(varve_sql *sql, const char *definition, json_t **root,
                                         varve_error *err)
{
    struct token_list list = {0};
    struct buf select = {0};
    varve_status rc;

    TRY_DONE(token_list_read(sql->aside, definition, &list, err));

    struct tokens query = token_list_all(&list);
    struct tokens aliases = tokens_take_until(&query, "AS");
    tokens_take_until(&aliases, "(");
    tokens_accept(&query, "AS");
    query = tokens_take_until(&query, ";");
    buf_put_text(&select, "FROM (");
    tokens_put(&query, &select);
    buf_put_text(&select, ") v ");
    tokens_put(&aliases, &select);
    TRY_DONE(buf_check(&select, err));
    rc = tree_parse(sql, buf_text(&select), root, err);
done:
    buf_reset(&select);
    token_list_reset(&list);
    return rc;
}

/* The reader's names for the columns come before the view's own. */
static varve_status open_view(struct resolver *self, const varve_view_definition *stored,
                              json_t *query, const json_t *aliases, json_t *from, varve_error *err)
{
    for (const struct resolver *reader = self; stored && reader; reader = reader->reader) {
        if (reader->view && strcmp(reader->view->name, stored->name) == 0)
            return error_set(err, VARVE_INVALID, "the view %s reads itself", stored->name);
    }
    if (self->depth == MAX_VIEW_DEPTH || ++self->shared->views_opened > MAX_VIEWS_OPENED)
        return error_set(err, VARVE_LIMIT,
                         "a query reads at most %d views, which nest at most %d deep and never "
                         "read themselves",
                         MAX_VIEWS_OPENED, MAX_VIEW_DEPTH);
    if (!stored && !self->shared->is_binding)
        TRY(postgres_expand(self->shared->sql, query, &self->shared->changed, err));
    TRY(resolve_text((struct resolver){self->shared, self, stored, self->depth + 1}, query, err));
    self->shared->changed = true;
    if (json_array_append(self->views, query) != 0 ||
        !tree_replace_table(from, tree_make_subquery(json_incref(query), "")) ||
        (!tree_has(from, "column_name_alias") &&
         json_object_set_new(from, "column_name_alias", json_array()) != 0))
        return error_no_memory(err);
    for (size_t i = tree_count(from, "column_name_alias"); i < json_array_size(aliases); i++) {
        if (json_array_append(json_object_get(from, "column_name_alias"),
                              json_array_get(aliases, i)))
            return error_no_memory(err);
    }
    return VARVE_OK;
}

static varve_status open_stored_view(struct resolver *self, const struct pin *pin, json_t *from,
                                     varve_error *err)
{
    json_t *root = NULL;

    TRY(resolve_parse_view(self->shared->sql, pin->stored_view, &root, err));
    const varve_status rc = open_view(self, pin->stored_view, tree_query(root), NULL, from, err);
    json_decref(root);
    return rc;
}

static varve_status open_temporary_view(struct resolver *self, const char *definition, json_t *from,
                                        varve_error *err)
{
    json_t *root = NULL;

    TRY(parse_temporary_view(self->shared->sql, definition, &root, err));

    const json_t *view = json_object_get(tree_query(root), "from_table");
    json_t *query = json_object_get(json_object_get(view, "subquery"), "node");
    const json_t *first = tree_item(json_object_get(query, "cte_map"), "map", 0);
    if (strcmp(tree_text(first, "key"), WRITTEN_QUERY) == 0)
        query = json_object_get(json_object_get(first, "value"), "query_node");

    /* If it cannot be parsed, DuckDB opens it. */
    const varve_status rc =
        query ? open_view(self, NULL, query, json_object_get(view, "column_name_alias"), from, err)
              : VARVE_OK;
    json_decref(root);
    return rc;
}

/* Tables. */

/* The snapshot of an AT clause, as the scan function takes it. A null would mean no clause. */
static json_t *make_moment(const json_t *clause, bool by_time)
{
    json_t *given = json_deep_copy(json_object_get(clause, "expr"));
    json_t *value = by_time ? tree_make_call("epoch_us", tree_make_cast(given, "TIMESTAMPTZ"))
                            : tree_make_cast(given, "VARCHAR");

    return tree_make_coalesce(
        value,
        tree_make_call("error", tree_make_string("AT (...) needs a value that is not null")));
}

/* Adds the moment to the table's name, so that rules see the columns of that snapshot. */
static varve_status name_snapshot(struct resolver *self, json_t *moment, bool by_time,
                                  const char **name, varve_error *err)
{
    varve_sql *sql = self->shared->sql;
    struct buf expression = {0};
    struct buf value = {0};
    const struct pin *pin;
    varve_status rc;

    TRY_DONE(tree_print_name(sql, moment, &expression, err));
    TRY_DONE(query_value(sql, buf_slice(&expression), &value, err));
    *name = arena_format(&self->arena, "%s%s%s", *name, by_time ? PIN_AT_TIME : PIN_AT_VERSION,
                         buf_text(&value));
    rc = *name ? tables_pin(sql, *name, &pin, err) : error_no_memory(err);
done:
    buf_reset(&value);
    buf_reset(&expression);
    return rc;
}

static varve_status read_table(struct resolver *self, const char *name, json_t *from,
                               varve_error *err)
{
    struct resolution *shared = self->shared;
    const json_t *clause = json_object_get(from, "at_clause");
    const bool by_time = strcasecmp(tree_text(clause, "unit"), "TIMESTAMP") == 0;
    const bool is_for_later =
        shared->lasts || shared->is_binding || shared->sql->execution.description;
    json_t *call = tree_make_empty_call(SCAN_FUNCTION);
    json_t *moment = NULL;
    varve_status rc = VARVE_OK;

    shared->lake_reads++;
    if (tree_has(from, "at_clause")) {
        shared->changed = shared->reads_the_past = true;
        moment = make_moment(clause, by_time);
        TRY_DONE(moment ? walk(self, NULL, moment, err) : error_no_memory(err));
        if (!is_for_later)
            TRY_DONE(name_snapshot(self, moment, by_time, &name, err));
    }
    if (!tree_add_argument(call, "name", tree_make_string(name)) ||
        (moment && is_for_later &&
         !tree_add_argument(call, by_time ? "at_time" : "at_version", json_incref(moment))) ||
        !tree_replace_table(from, json_pack("{sssO}", "type", "TABLE_FUNCTION", "function", call)))
        rc = error_no_memory(err);
done:
    json_decref(moment);
    json_decref(call);
    return rc;
}

static varve_status note_files(const struct resolver *self, const json_t *node, varve_error *err)
{
    json_t *files = self->shared->files;

    self->shared->reads_more = true;
    if (files && json_array_append_new(files, json_deep_copy(node)) != 0)
        return error_no_memory(err);
    return VARVE_OK;
}

static varve_status leave_to_duckdb(struct resolver *self, struct written_name name, json_t *from,
                                    varve_error *err)
{
    const char *bare = name.parts[name.count - 1];
    const char *definition = names_find_temporary(self->shared->sql, name);

    if (self->view)
        return refuse_in_view(self, bare, err);
    if (tree_has(from, "at_clause"))
        return error_set(err, VARVE_INVALID, "AT (...) must follow a lake table, but %s is none",
                         bare);
    if (definition && *definition && !self->shared->lasts)
        return open_temporary_view(self, definition, from, err);

    /* Inside its reader, a view's table could be taken for a common table expression. */
    if (definition && self->reader &&
        json_object_set_new(from, "qualified_name",
                            json_pack("{s[sss]}", "path", "temp", "main", bare)) != 0)
        return error_no_memory(err);
    return note_files(self, from, err);
}

static bool is_common_table(const struct resolver *self, const struct common_table *scope,
                            struct written_name name)
{
    const struct tokens *before = &self->shared->before;
    const char *bare = name.parts[name.count - 1];

    if (name.count > 1 && (name.count > 2 || strcasecmp(name.parts[0], "recurring") != 0))
        return false;
    for (; scope; scope = scope->next) {
        if (strcasecmp(scope->name, bare) == 0 && (name.count == 1 || scope->recurs))
            return true;
    }
    for (const struct token *token = before->next;
         !self->reader && token != before->end && tokens_contain(before, "WITH"); token++) {
        const size_t quote = token->text.data[0] == '"' && token->text.length > 1;

        if (ascii_is_word(slice_of(token->text.data + quote, token->text.length - 2 * quote), bare))
            return true;
    }
    return false;
}

/* In a stored view, a name without a namespace is of the view's default one. */
static const char *place_in_view(struct resolver *self, const char *name)
{
    if (!self->view || strchr(name, '.'))
        return name;
    return arena_format(&self->arena, "%s.%s", self->view->default_namespace, name);
}

static varve_status resolve_table(struct resolver *self, const struct common_table *scope,
                                  json_t *from, varve_error *err)
{
    varve_sql *sql = self->shared->sql;
    const json_t *path = json_object_get(json_object_get(from, "qualified_name"), "path");
    const bool has_alias = *tree_text(from, "alias") != '\0';
    struct written_name written = {.count = MIN(json_array_size(path), MAX_NAME_PARTS)};
    const struct pin *pin = NULL;
    const char *name = NULL;

    for (size_t i = 0; i < written.count; i++)
        written.parts[i] = json_string_value(json_array_get(path, i));
    if (!written.count)
        return VARVE_OK;
    if (is_common_table(self, scope, written) && !tree_has(from, "at_clause")) {
        self->shared->reads_more = true;
        return note_table(self, from, "", false, err);
    }
    TRY(names_for_lake(sql, written, !self->view, &self->arena, &name, err));
    if (name && !(name = place_in_view(self, name)))
        return error_no_memory(err);

    const varve_status rc = name ? tables_pin_any(sql, name, &pin, err) : VARVE_NOT_FOUND;
    if (rc == VARVE_NOT_FOUND && name && (self->view || tree_has(from, "at_clause")))
        return tables_not_found(sql, name, err);
    TRY(rc == VARVE_NOT_FOUND ? VARVE_OK : rc);
    TRY(note_table(self, from, pin ? pin->name : "", pin && !has_alias, err));
    if (!pin)
        return leave_to_duckdb(self, written, from, err);
    self->shared->changed |= names_may_be_shadowed(sql, written);
    if (!pin->stored_view || tree_has(from, "at_clause"))
        return read_table(self, pin->name, from, err);
    return self->shared->lasts ? VARVE_OK : open_stored_view(self, pin, from, err);
}

static varve_status read_latest(struct resolver *self, json_t *from, varve_error *err)
{
    json_t *given = tree_argument(json_object_get(from, "function"), 0);
    const char *name = tree_string(given) ? place_in_view(self, tree_string(given)) : NULL;
    const struct pin *pin;

    if (name)
        TRY(tables_pin(self->shared->sql, name, &pin, err));
    else if (self->view)
        return refuse_in_view(self, "latest() of a name that is computed", err);
    self->shared->changed = true;
    self->shared->lake_reads++;
    self->shared->reads_more |= !name;

    json_t *call = tree_make_empty_call(SCAN_FUNCTION);
    const bool made =
        tree_add_argument(call, "name", name ? tree_make_string(name) : json_deep_copy(given)) &&
        tree_add_argument(call, "mode", tree_make_string(read_mode_name(READ_LATEST)));
    if (json_object_set_new(from, "function", call) != 0 || !made ||
        (!*tree_text(from, "alias") && json_object_set_new(from, "alias", json_string("latest"))))
        return error_no_memory(err);
    return VARVE_OK;
}

/* The lake table that query_table('namespace.table') reads, or else NULL. */
static varve_status find_queried(struct resolver *self, const json_t *call, const struct pin **out,
                                 varve_error *err)
{
    varve_sql *sql = self->shared->sql;
    const char *given = tree_string(tree_argument(call, 0));
    const char *dot = given ? strchr(given, '.') : NULL;
    const char *name = NULL;

    *out = NULL;
    if (!dot || !tree_is_call(call, "query_table", 1) || self->view || self->shared->lasts ||
        names_find(sql->names.macros, "query_table"))
        return VARVE_OK;

    const struct written_name written = {
        .parts = {arena_format(&self->arena, "%.*s", (int)(dot - given), given), dot + 1},
        .count = 2};
    TRY(written.parts[0] ? names_for_lake(sql, written, true, &self->arena, &name, err)
                         : error_no_memory(err));

    /* DuckDB will say what is wrong with the name. */
    if (name && (tables_pin_any(sql, name, out, NULL) != VARVE_OK || (*out)->stored_view))
        *out = NULL;
    return VARVE_OK;
}

static varve_status resolve_call(struct resolver *self, json_t *from, varve_error *err)
{
    static const char *const computed[] = {"generate_series", "json_each",    "json_tree",
                                           "range",           "repeat",       "runs",
                                           "sessions",        "time_buckets", "unnest"};
    json_t *call = json_object_get(from, "function");
    const char *function = tree_text(call, "function_name");
    const char *table = tree_string(tree_named_argument(call, "name"));
    const bool is_scan = strcmp(function, SCAN_FUNCTION) == 0;
    const struct pin *queried;
    bool reads_nothing = false;

    TRY(note_table(self, from, is_scan && table ? table : "", false, err));
    if (tree_is_call(call, "latest", 1) && !self->shared->lasts &&
        !names_find(self->shared->sql->names.macros, function))
        return read_latest(self, from, err);
    TRY(find_queried(self, call, &queried, err));
    if (queried) {
        self->shared->changed = true;
        return read_table(self, queried->name, from, err);
    }
    for (size_t i = 0; i < COUNT_OF(computed); i++)
        reads_nothing |= strcasecmp(function, computed[i]) == 0;
    if (self->view && !reads_nothing)
        return refuse_in_view(self, function, err);
    return note_files(self, call, err);
}

/* The walk. */

/* Some scalars read files, settings or a session's objects. */
static bool reaches_outside(const json_t *call)
{
    static const char *const functions[] = {
        "current_setting", "currval",         "getvariable", "json_serialize_plan",
        "nextval",         "setseed",         "sleep_ms",    "write_log",
        "varve_describe",  "varve_lake_name", "varve_list"};
    const char *argument = tree_string(tree_argument(call, 0));

    if (tree_is_call(call, "current_setting", 1) && argument && !strcasecmp(argument, "TimeZone"))
        return false;
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (strcasecmp(tree_text(call, "function_name"), functions[i]) == 0)
            return true;
    }
    return false;
}

static varve_status check_node(struct resolver *self, const json_t *node, varve_error *err)
{
    const char *type = tree_text(node, "type");
    const char *function = tree_text(node, "function_name");

    /* It would pass by the checks of our own COPY. */
    if (tree_is(node, "COPY_QUERY_NODE"))
        return error_set(err, VARVE_UNSUPPORTED, "COPY cannot be part of a WITH clause");
    if (self->view && (strstr(type, "_QUERY_NODE") || tree_is(node, "SHOW_REF")))
        return refuse_in_view(self, "a statement other than SELECT", err);
    if (self->view && reaches_outside(node))
        return refuse_in_view(self, function, err);
    self->has_subqueries |= tree_is_class(node, "SUBQUERY");
    if (*function && names_find(self->shared->sql->names.macros, function)) {
        self->shared->calls_macro = true;
        if (self->view)
            return refuse_in_view(self, function, err);
    }
    self->shared->reads_more |=
        tree_is(node, "JOIN") || tree_has(node, "sample") || strcasecmp(function, GAPFILL) == 0;
    return VARVE_OK;
}

static varve_status walk_members(struct resolver *self, const struct common_table *scope,
                                 json_t *node, varve_error *err)
{
    const json_t *common_tables = json_object_get(node, "cte_map");
    const char *key;
    json_t *member;

    for (size_t i = 0; i < tree_count(common_tables, "map"); i++) {
        json_t *entry = tree_item(common_tables, "map", i);
        struct common_table *inner;

        TRY(walk(self, scope, entry, err));
        TRY(ARENA_NEW(&self->arena, inner, 1, err));
        *inner = (struct common_table){tree_text(entry, "key"), scope};
        scope = inner;
    }

    const struct common_table itself = {tree_text(node, "cte_name"), scope, true};
    json_object_foreach(node, key, member)
    {
        const bool recurs = tree_is(node, "RECURSIVE_CTE_NODE") && strcmp(key, "right") == 0;

        /* The table of a change of rows is not read. */
        if (member != common_tables && strcmp(key, "table") != 0)
            TRY(walk(self, recurs ? &itself : scope, member, err));
    }
    return VARVE_OK;
}

static varve_status walk(struct resolver *self, const struct common_table *scope, json_t *node,
                         varve_error *err)
{
    for (size_t i = 0; i < json_array_size(node); i++)
        TRY(walk(self, scope, json_array_get(node, i), err));
    if (!json_is_object(node))
        return VARVE_OK;
    TRY(check_node(self, node, err));
    TRY(expand_episodes_table(self->shared->sql, node, err));
    if (tree_is(node, "BASE_TABLE"))
        return resolve_table(self, scope, node, err);

    json_t *items_before = tree_has(node, "select_list") ? rewrite_note_names(node) : NULL;
    varve_status rc = walk_members(self, scope, node, err);
    if (rc == VARVE_OK && tree_has(node, "select_list"))
        rc = items_before ? rewrite_keep_names(self->shared->sql, items_before, node, err)
                          : error_no_memory(err);
    json_decref(items_before);
    TRY(rc);
    if (tree_is(node, "TABLE_FUNCTION"))
        return resolve_call(self, node, err);
    return tree_is(node, "SUBQUERY") && !tree_has(node, "class")
               ? note_table(self, node, "", false, err)
               : VARVE_OK;
}

varve_status resolve_names(struct resolution *resolution, json_t *root, varve_error *err)
{
    return resolve_text((struct resolver){resolution, .view = resolution->view}, root, err);
}
