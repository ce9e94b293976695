#include "sql/plan/lake_select.h"

#include <stdio.h>
#include <strings.h>

#include "base/mem.h"
#include "sql/scan/function.h"

const struct pin *lake_select_find_table(varve_sql *sql, const json_t *from)
{
    const json_t *call = json_object_get(from, "function");
    const char *name = tree_string(tree_named_argument(call, "name"));
    const struct pin *pin;

    /* If the table cannot be opened, binding will say why. */
    if (!name || strcmp(tree_text(call, "function_name"), SCAN_FUNCTION) != 0 ||
        tables_pin(sql, name, &pin, NULL) != VARVE_OK)
        return NULL;
    return pin;
}

bool lake_select_open_table(varve_sql *sql, const json_t *from, struct lake_select *out)
{
    if (tree_count(json_object_get(from, "function"), "arguments") != 1 ||
        tree_has(from, "sample") || tree_count(from, "column_name_alias"))
        return false;
    *out = (struct lake_select){sql, .pin = lake_select_find_table(sql, from),
                                .alias = tree_text(from, "alias")};
    return out->pin != NULL;
}

bool lake_select_open(varve_sql *sql, json_t *node, struct lake_select *out)
{
    if (!tree_is(node, "SELECT_NODE") || tree_has(node, "sample") ||
        !lake_select_open_table(sql, json_object_get(node, "from_table"), out))
        return false;
    out->node = node;
    return true;
}

bool lake_select_ask(json_t *from, const char *flag)
{
    json_t *call = json_object_get(from, "function");

    return tree_named_argument(call, flag) || tree_add_argument(call, flag, tree_make_integer(1));
}

int lake_select_column(const struct lake_select *select, const json_t *expression)
{
    const size_t parts = tree_count(expression, "column_names");

    if (!tree_is_class(expression, "COLUMN_REF") || parts == 0 || parts > 2)
        return -1;

    const char *first = json_string_value(tree_item(expression, "column_names", 0));
    if (parts == 1)
        return pin_find_column(select->pin, first);
    if (strcasecmp(first, select->alias) != 0)
        return -1;
    return pin_find_column(select->pin,
                           json_string_value(tree_item(expression, "column_names", 1)));
}

json_t *lake_select_aliased(const struct lake_select *select, const char *name)
{
    for (size_t i = tree_count(select->node, "select_list"); name && i-- > 0;) {
        json_t *item = tree_item(select->node, "select_list", i);

        if (strcasecmp(tree_text(item, "alias"), name) == 0)
            return item;
    }
    return NULL;
}

static enum verdict judge_one_column(json_t *node, void *context)
{
    (void)context;
    return tree_is_class(node, "STAR") ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

json_t *lake_select_numbered(const struct lake_select *select, const json_t *expression)
{
    int64_t number;

    if (!tree_integer(expression, &number) || number < 1 ||
        !tree_all(json_object_get(select->node, "select_list"), judge_one_column, NULL))
        return NULL;
    return tree_item(select->node, "select_list", (size_t)number - 1);
}

/* REPLACE, RENAME and COLUMNS give out names that are not in the tree as aliases. */
static enum verdict judge_keeps_names(json_t *node, void *context)
{
    (void)context;
    if (tree_is_class(node, "STAR") &&
        (tree_count(node, "replace_list") || tree_count(node, "rename_list") ||
         json_is_true(json_object_get(node, "columns"))))
        return VERDICT_NO;
    return VERDICT_LOOK_INSIDE;
}

bool lake_select_is_plain_star(const json_t *item)
{
    return tree_is_class(item, "STAR") && judge_keeps_names((json_t *)item, NULL) != VERDICT_NO &&
           !tree_count(item, "exclude_list") && !tree_count(item, "qualified_exclude_list") &&
           !tree_has(item, "expr");
}

int lake_select_resolve(const struct lake_select *select, const json_t *expression)
{
    const json_t *item = lake_select_aliased(select, tree_bare_name(expression));
    const int column = lake_select_column(select, expression);

    if (!tree_all(json_object_get(select->node, "select_list"), judge_keeps_names, NULL))
        return -1;
    if (!item)
        return column;

    const int aliased = lake_select_column(select, item);
    return column < 0 || column == aliased ? aliased : -1;
}

struct filter_check {
    const struct lake_select *select;
    bool allow_subqueries;
};

static enum verdict judge_filter(json_t *node, void *context)
{
    const struct filter_check *check = context;

    if (lake_select_column(check->select, node) >= 0)
        return VERDICT_YES;
    if (check->allow_subqueries && tree_is_class(node, "SUBQUERY"))
        return tree_all(json_object_get(node, "child"), judge_filter, context) ? VERDICT_YES
                                                                               : VERDICT_NO;
    return tree_judge_pure(node, NULL);
}

bool lake_select_has_plain_filter(const struct lake_select *select, bool allow_subqueries)
{
    struct filter_check check = {select, allow_subqueries};

    return tree_all(json_object_get(select->node, "where_clause"), judge_filter, &check);
}

static bool is_constant(json_t *expression)
{
    return tree_all(expression, tree_judge_pure, NULL);
}

bool lake_select_fixes(const struct lake_select *select, json_t *where, int column)
{
    const bool is_binary = tree_is(where, "COMPARE_EQUAL");
    json_t *first = is_binary ? json_object_get(where, "left") : tree_item(where, "children", 0);
    json_t *second = is_binary ? json_object_get(where, "right") : tree_item(where, "children", 1);

    for (size_t i = 0; tree_is(where, "CONJUNCTION_AND") && i < tree_count(where, "children");
         i++) {
        if (lake_select_fixes(select, tree_item(where, "children", i), column))
            return true;
    }
    if (is_binary && lake_select_column(select, second) == column)
        return is_constant(first);
    return (is_binary || tree_is(where, "OPERATOR_IS_NULL") ||
            (tree_is(where, "COMPARE_IN") && tree_count(where, "children") == 2)) &&
           lake_select_column(select, first) == column && is_constant(second);
}

/* These return false when out of memory. */
static bool add_argument(json_t *arguments, const char *name, json_t *value)
{
    return json_array_append_new(arguments, json_pack("{ssso}", "name", name, "expression",
                                                      tree_with_alias(value, name))) == 0;
}

static bool add_expression(json_t *arguments, const char *name, const json_t *expression)
{
    return !expression || add_argument(arguments, name, json_deep_copy(expression));
}

static bool add_names(json_t *arguments, const char *name, const json_t *names)
{
    if (!json_array_size(names))
        return true;

    char *text = json_dumps(names, JSON_COMPACT);
    const bool added = text && add_argument(arguments, name, tree_make_string(text));
    free(text);
    return added;
}

/* Each item of a list costs DuckDB time to parse and bind, so it gets one only if it must compute.
 */
static bool add_texts(json_t *arguments, const char *name, const json_t *texts)
{
    json_t *known = json_array();
    bool added = true;

    for (size_t i = 0; i < json_array_size(texts); i++)
        json_array_append_new(known, json_string(tree_string(json_array_get(texts, i))));
    if (json_array_size(known) == json_array_size(texts)) {
        added = add_names(arguments, name, known);
    } else {
        json_t *list = tree_make_empty_call("list_value");

        for (size_t i = 0; i < json_array_size(texts); i++)
            added &= tree_add_argument(list, NULL, json_deep_copy(json_array_get(texts, i)));
        added &= add_argument(arguments, name,
                              tree_make_cast(tree_make_call("to_json", list), "VARCHAR"));
    }
    json_decref(known);
    return added;
}

static bool add_aggregates(json_t *arguments, const json_t *aggregates)
{
    json_t *texts = json_array();
    bool added = true;

    for (size_t i = 0; i < 3 * json_array_size(aggregates); i++)
        added &=
            !json_array_append(texts, json_array_get(json_array_get(aggregates, i / 3), i % 3));
    added = added && add_texts(arguments, "aggregates", texts);
    json_decref(texts);
    return added;
}

json_t *lake_select_make_read(const struct lake_select *select, const struct route *route)
{
    json_t *call = tree_make_empty_call(SCAN_FUNCTION);
    json_t *arguments = json_object_get(call, "arguments");

    if (!add_argument(arguments, "name", tree_make_string(select->pin->name)) ||
        !add_argument(arguments, "mode", tree_make_string(read_mode_name(route->mode))) ||
        !add_names(arguments, "column_names", route->column_names) ||
        !add_aggregates(arguments, route->aggregates) ||
        !add_texts(arguments, "windows", route->windows) ||
        !add_expression(arguments, "newest", route->newest) ||
        !add_expression(arguments, "ends", route->ends) ||
        !add_expression(arguments, "bucket", route->bucket) ||
        !add_expression(arguments, "origin", route->origin) ||
        !add_expression(arguments, "zone", route->zone) ||
        !add_expression(arguments, "unit", route->unit) ||
        (route->partial_groups &&
         !add_argument(arguments, "partial_groups", tree_make_integer(1))) ||
        (route->needs_modern_times && !add_argument(arguments, "modern", tree_make_integer(1)))) {
        json_decref(call);
        return NULL;
    }
    return json_pack("{ssssso}", "type", "TABLE_FUNCTION", "alias", select->alias, "function",
                     call);
}

static json_t *make_outputs(const struct lake_select *select, const json_t *names)
{
    const struct type *schema = &select->pin->schema;
    const size_t count = names ? json_array_size(names) : schema->field_count;
    json_t *items = json_array();

    for (size_t i = 0; i < count; i++) {
        const char *name =
            names ? json_string_value(json_array_get(names, i)) : schema->fields[i].name;
        char number[24];

        if (!name)
            continue;
        snprintf(number, sizeof number, "#%zu", i);
        if (json_array_append_new(items, tree_with_alias(tree_make_column(number), name)) != 0) {
            json_decref(items);
            return NULL;
        }
    }
    return items;
}

varve_status lake_select_reroute(struct lake_select *select, const struct route *route,
                                 varve_error *err)
{
    json_t *where = json_object_get(select->node, "where_clause");
    json_t *read =
        tree_make_select(make_outputs(select, route->outputs), lake_select_make_read(select, route),
                         where ? json_incref(where) : json_null());
    json_t *from = tree_make_subquery(read, select->alias);

    select->alias = tree_text(from, "alias");
    if (json_object_set_new(select->node, "from_table", from) != 0)
        return error_no_memory(err);
    json_object_del(select->node, "where_clause");
    return VARVE_OK;
}
