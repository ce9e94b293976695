/* SQL's spellings of "the latest row of each series" and "the newest rows".
 *
 * These rules change only where the rows come from. The window, DISTINCT ON, aggregate or LIMIT
 * stays, and picks its answer from fewer rows. So it is enough that the rows it would have picked
 * are among them: the first row of any part of the series key, in an order made of key columns and
 * falling time, is the latest row of its series. */
#include "sql/plan/rewrite.h"

#include <strings.h>

#include "base/mem.h"
#include "sql/plan/grouping.h"

static bool open_time_series(varve_sql *sql, json_t *node, struct lake_select *out)
{
    return lake_select_open(sql, node, out) && out->pin->time_column >= 0 &&
           lake_select_has_plain_filter(out, true);
}

static bool groups_rows(const json_t *node)
{
    return tree_count(node, "group_expressions") || tree_has(node, "having") ||
           strcmp(tree_text(node, "aggregate_handling"), "STANDARD_HANDLING") != 0;
}

/* Windows see other rows, and unnest can drop a row. */
struct row_effects {
    size_t windows;
    bool unnests;
};

static enum verdict note_effects(json_t *node, void *context)
{
    static const char *const unnesting[] = {"unnest", "unlist", "generate_subscripts",
                                            "regexp_split_to_table"};
    struct row_effects *effects = context;

    effects->windows += tree_is_class(node, "WINDOW");
    for (size_t i = 0; i < COUNT_OF(unnesting); i++)
        effects->unnests |= strcasecmp(tree_text(node, "function_name"), unnesting[i]) == 0;
    return VERDICT_LOOK_INSIDE;
}

static bool works_row_by_row(json_t *node, size_t windows)
{
    struct row_effects effects = {0};

    tree_all(json_object_get(node, "select_list"), note_effects, &effects);
    tree_all(json_object_get(node, "qualify"), note_effects, &effects);
    tree_all(json_object_get(node, "modifiers"), note_effects, &effects);
    return effects.windows == windows && !effects.unnests && !groups_rows(node);
}

/* Numbers stand for items of the select list in a query's own clauses, but not in a window. */
static int ordered_column(const struct lake_select *select, const json_t *expression, bool numbers)
{
    const json_t *item = numbers ? lake_select_numbered(select, expression) : NULL;

    return item ? lake_select_column(select, item) : lake_select_resolve(select, expression);
}

static bool is_key(const struct lake_select *select, const json_t *expression, bool numbers)
{
    const int column = ordered_column(select, expression, numbers);

    return column >= 0 && select->pin->is_key[column];
}

static bool are_keys(const struct lake_select *select, const json_t *expressions, bool numbers)
{
    for (size_t i = 0; i < json_array_size(expressions); i++) {
        if (!is_key(select, json_array_get(expressions, i), numbers))
            return false;
    }
    return true;
}

static bool is_falling_time(const struct lake_select *select, const json_t *order, bool numbers)
{
    return tree_is(order, "DESCENDING") &&
           ordered_column(select, json_object_get(order, "expression"), numbers) ==
               select->pin->time_column;
}

/* `ordered` is a window or an ORDER_MODIFIER. */
static bool puts_latest_first(const struct lake_select *select, const json_t *ordered, bool numbers)
{
    bool has_time = false;

    for (size_t i = 0; i < tree_count(ordered, "orders"); i++) {
        const json_t *order = tree_item(ordered, "orders", i);

        if (is_falling_time(select, order, numbers))
            has_time = true;
        else if (!is_key(select, json_object_get(order, "expression"), numbers))
            return false;
    }
    return has_time;
}

static varve_status read_latest(struct lake_select *select, json_t *not_null, bool *changed,
                                varve_error *err)
{
    const struct route route = {READ_LATEST_WHERE, .column_names = not_null};

    if (!select->pin->switches[SWITCH_LAST_VALUES])
        return VARVE_OK;
    *changed = true;
    return lake_select_reroute(select, &route, err);
}

static bool numbers_latest_first(const struct lake_select *select, const json_t *window)
{
    return tree_is(window, "WINDOW_ROW_NUMBER") && !tree_count(window, "arg_orders") &&
           are_keys(select, json_object_get(window, "partitions"), false) &&
           puts_latest_first(select, window, false) && works_row_by_row(select->node, 1);
}

/* The x of `x = 1`, `x <= 1`, `x < 2` or `1 = x`; else NULL. */
static const json_t *compared_with_first(const json_t *condition)
{
    const json_t *left = json_object_get(condition, "left");
    const json_t *right = json_object_get(condition, "right");
    const bool is_equality = tree_is(condition, "COMPARE_EQUAL");
    int64_t number;

    if (is_equality && tree_integer(left, &number))
        return number == 1 ? right : NULL;
    if (!tree_integer(right, &number))
        return NULL;
    if (is_equality || tree_is(condition, "COMPARE_LESSTHANOREQUALTO"))
        return number == 1 ? left : NULL;
    return tree_is(condition, "COMPARE_LESSTHAN") && number == 2 ? left : NULL;
}

/* The select item called `name`, if nothing else in the query's result can be. */
static const json_t *only_item_named(const struct lake_select *select, const char *name)
{
    size_t count = 0;

    if (!name || pin_find_column(select->pin, name) >= 0)
        return NULL;
    for (size_t i = 0; i < tree_count(select->node, "select_list"); i++) {
        const json_t *item = tree_item(select->node, "select_list", i);

        count += strcasecmp(tree_text(item, "alias"), name) == 0;
    }
    return count == 1 ? lake_select_aliased(select, name) : NULL;
}

/* `outer_name` is NULL for a QUALIFY clause, or else what the outer query calls `select`. */
static bool keeps_first_row(const struct lake_select *select, const json_t *condition,
                            const char *outer_name)
{
    if (tree_is(condition, "CONJUNCTION_AND")) {
        for (size_t i = 0; i < tree_count(condition, "children"); i++) {
            if (keeps_first_row(select, tree_item(condition, "children", i), outer_name))
                return true;
        }
        return false;
    }

    const json_t *number = compared_with_first(condition);
    const char *name = tree_bare_name(number);
    if (outer_name && tree_count(number, "column_names") == 2 &&
        strcasecmp(json_string_value(tree_item(number, "column_names", 0)), outer_name) == 0)
        name = json_string_value(tree_item(number, "column_names", 1));
    return numbers_latest_first(select,
                                name || outer_name ? only_item_named(select, name) : number);
}

varve_status rewrite_first_row_number(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    struct lake_select select;

    if (!tree_has(node, "qualify") || !open_time_series(sql, node, &select) ||
        !keeps_first_row(&select, json_object_get(node, "qualify"), NULL))
        return VARVE_OK;
    return read_latest(&select, NULL, changed, err);
}

struct name_count {
    const char *name;
    size_t count;
};

/* Table functions such as query_table take a name as a string. */
static enum verdict count_uses(json_t *node, void *context)
{
    struct name_count *uses = context;

    uses->count += strcasecmp(tree_text(node, "table_name"), uses->name) == 0 ||
                   (tree_string(node) && strcasecmp(tree_string(node), uses->name) == 0);
    return VERDICT_LOOK_INSIDE;
}

/* The query behind the FROM of `node`, if nothing else reads its rows: a subquery, or a common
 * table expression of this same node that is named once. */
static json_t *private_source(json_t *node)
{
    const json_t *from = json_object_get(node, "from_table");
    const json_t *expressions = json_object_get(node, "cte_map");
    struct name_count uses = {tree_text(from, "table_name")};

    if (tree_has(node, "sample") || tree_has(from, "sample") ||
        tree_count(from, "column_name_alias"))
        return NULL;
    if (tree_is(from, "SUBQUERY"))
        return json_object_get(json_object_get(from, "subquery"), "node");
    if (!tree_is(from, "BASE_TABLE") || *tree_text(from, "schema_name"))
        return NULL;

    tree_all(node, count_uses, &uses);
    for (size_t i = 0; uses.count == 1 && i < tree_count(expressions, "map"); i++) {
        const json_t *entry = tree_item(expressions, "map", i);
        const json_t *definition = json_object_get(entry, "value");

        if (strcasecmp(tree_text(entry, "key"), uses.name) == 0 &&
            !tree_count(definition, "aliases"))
            return json_object_get(definition, "query_node");
    }
    return NULL;
}

varve_status rewrite_first_row_number_outside(varve_sql *sql, json_t *node, bool *changed,
                                              varve_error *err)
{
    const json_t *from = json_object_get(node, "from_table");
    const char *name = tree_text(from, *tree_text(from, "alias") ? "alias" : "table_name");
    json_t *inner = tree_has(node, "where_clause") ? private_source(node) : NULL;
    struct lake_select select;

    if (tree_modifier(inner, "LIMIT_MODIFIER") || tree_modifier(inner, "DISTINCT_MODIFIER") ||
        !open_time_series(sql, inner, &select) ||
        !keeps_first_row(&select, json_object_get(node, "where_clause"), name))
        return VARVE_OK;
    return read_latest(&select, NULL, changed, err);
}

varve_status rewrite_distinct_on(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    const json_t *distinct = tree_modifier(node, "DISTINCT_MODIFIER");
    struct lake_select select;

    if (!tree_count(distinct, "distinct_on_targets") || !works_row_by_row(node, 0) ||
        !open_time_series(sql, node, &select) ||
        !are_keys(&select, json_object_get(distinct, "distinct_on_targets"), true) ||
        !puts_latest_first(&select, tree_modifier(node, "ORDER_MODIFIER"), true))
        return VARVE_OK;
    return read_latest(&select, NULL, changed, err);
}

struct latest_check {
    const struct grouping *grouping;
    json_t *not_null;
    size_t picks; /* Aggregates that pick a value from the latest row. */
    bool asks_time;
};

/* first(x ORDER BY time DESC) or last(x ORDER BY time ASC), which keep nulls. A direction that is
 * not spelled out depends on a setting. */
static bool is_ordered_pick(const struct lake_select *select, const json_t *call)
{
    const json_t *ordering = json_object_get(call, "order_bys");
    const json_t *order = tree_item(ordering, "orders", 0);
    const bool rises = tree_is(order, "ASCENDING") ||
                       (tree_is(order, "ORDER_DEFAULT") && select->sql->sorts_ascending);

    return tree_count(ordering, "orders") == 1 &&
           lake_select_column(select, json_object_get(order, "expression")) ==
               select->pin->time_column &&
           lake_select_column(select, tree_argument(call, 0)) >= 0 &&
           ((tree_is_call(call, "first", 1) && tree_is(order, "DESCENDING")) ||
            (tree_is_call(call, "last", 1) && rises));
}

static bool add_once(json_t *names, const char *name)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (strcmp(json_string_value(json_array_get(names, i)), name) == 0)
            return true;
    }
    return json_array_append_new(names, json_string(name)) == 0;
}

static enum verdict judge_latest(json_t *node, void *context)
{
    static const char *const skipping_nulls[] = {"arg_max", "argmax", "max_by"};
    struct latest_check *check = context;
    const struct pin *pin = check->grouping->select->pin;

    if (grouping_aggregated_column(check->grouping, node, "max", false) == pin->time_column) {
        check->asks_time = true;
        return VERDICT_YES;
    }
    if (grouping_aggregated_column(check->grouping, node, "arg_max_null", true) >= 0 ||
        is_ordered_pick(check->grouping->select, node)) {
        check->picks++;
        return VERDICT_YES;
    }
    for (size_t i = 0; i < COUNT_OF(skipping_nulls); i++) {
        const int column =
            grouping_aggregated_column(check->grouping, node, skipping_nulls[i], true);

        if (column < 0)
            continue;
        check->picks++;

        const struct field *field = &pin->schema.fields[column];
        return field->required || add_once(check->not_null, field->name) ? VERDICT_YES : VERDICT_NO;
    }
    return VERDICT_LOOK_INSIDE;
}

varve_status rewrite_latest_aggregates(varve_sql *sql, json_t *node, bool *changed,
                                       varve_error *err)
{
    struct lake_select select;
    struct grouping grouping;
    varve_status rc = VARVE_OK;

    if (!open_time_series(sql, node, &select) || !grouping_read(&select, &grouping) ||
        grouping.bucket)
        return VARVE_OK;

    struct latest_check check = {&grouping, json_array()};
    if (grouping_all(&grouping, node, judge_latest, &check) &&
        (check.picks || (check.asks_time && grouping.key_count)))
        rc = read_latest(&select, check.not_null, changed, err);
    json_decref(check.not_null);
    return rc;
}

varve_status rewrite_newest_rows(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    const json_t *ordering = tree_modifier(node, "ORDER_MODIFIER");
    struct lake_select select;
    int64_t rows;
    varve_status rc = VARVE_OK;

    if (tree_count(node, "modifiers") != 2 || !ordering || !works_row_by_row(node, 0) ||
        !open_time_series(sql, node, &select))
        return VARVE_OK;

    const struct route route = {READ_NEWEST_WHERE, .newest = tree_make_rows_reached(node)};
    if (tree_integer(route.newest, &rows) && rows == 1 &&
        puts_latest_first(&select, ordering, true))
        rc = read_latest(&select, NULL, changed, err);
    if (!*changed && route.newest && select.pin->switches[SWITCH_NEWEST_FIRST] &&
        is_falling_time(&select, tree_item(ordering, "orders", 0), true)) {
        *changed = true;
        rc = lake_select_reroute(&select, &route, err);
    }
    json_decref(route.newest);
    return rc;
}
