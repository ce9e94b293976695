/* Sends aggregates by series and time bucket to the aggregating scan.
 *
 * The scan gives one row for each group, so GROUP BY goes, each aggregate becomes a column, and
 * HAVING becomes WHERE. A query without groups keeps a trivial aggregate, because it must give one
 * row even where DuckDB proves the filter false and leaves the scan out. */
#include "sql/rewrite.h"

#include <stdio.h>

#include "base/mem.h"
#include "column/value.h"
#include "sql/grouping.h"

#define BUCKET_NAME "#bucket"

static const struct {
    const char *in_sql;
    const char *in_scan;
    bool by_time;
} functions[] = {
    {"count", "count"},
    {"min", "min"},
    {"max", "max"},
    {"sum", "sum"},
    {"avg", "avg"},
    {"mean", "avg"},
    {"arg_min", "first", .by_time = true},
    {"min_by", "first", .by_time = true},
    {"arg_max", "last", .by_time = true},
    {"max_by", "last", .by_time = true},
};

struct translation {
    const struct grouping *grouping;
    struct route route;
};

static bool has_groups(const struct grouping *grouping)
{
    return grouping->key_count || grouping->bucket;
}

/* The scan has the last word, but by then DuckDB may have given out rows of other reads. */
static bool scan_can_compute(const char *function, const struct type *type)
{
    if (strcmp(function, "sum") == 0 || strcmp(function, "avg") == 0)
        return type_is_integer(type) || type_is_floating(type);
    return !type_is_nested(type) && (strcmp(function, "count") == 0 || !value_has_bytes(type));
}

static bool append_text(json_t *list, const char *text)
{
    return json_array_append_new(list, json_string(text)) == 0;
}

/* The column that holds this aggregate, which is added unless the scan computes it already. */
static json_t *make_result(struct route *route, const char *function, const char *column)
{
    const size_t count = json_array_size(route->aggregates) / 2;
    size_t i = 0;
    char name[32];

    while (i < count &&
           (strcmp(json_string_value(json_array_get(route->aggregates, 2 * i)), function) != 0 ||
            strcmp(json_string_value(json_array_get(route->aggregates, 2 * i + 1)), column) != 0))
        i++;
    snprintf(name, sizeof name, "#aggregate%zu", i);
    if (i == count &&
        !(append_text(route->aggregates, function) && append_text(route->aggregates, column) &&
          append_text(route->outputs, name)))
        return NULL;
    return tree_make_column(name);
}

/* `column` is NULL for count(*). */
static enum verdict replace_aggregate(struct translation *translation, json_t *call,
                                      const char *function, const struct field *column)
{
    json_t *result = make_result(&translation->route, function, column ? column->name : "");

    if (strcmp(function, "sum") == 0 && type_is_integer(&column->type))
        result = tree_make_cast(result, "HUGEINT");
    if (!has_groups(translation->grouping)) {
        result = tree_make_call("first", result);
        if (strcmp(function, "count") == 0)
            result = tree_make_coalesce(result, tree_make_integer(0));
    }
    return tree_replace(call, result) ? VERDICT_YES : VERDICT_NO;
}

static bool counts_rows(const json_t *call)
{
    int64_t constant;

    return tree_is_call(call, "count_star", 0) ||
           (tree_is_call(call, "count", 1) && tree_integer(tree_argument(call, 0), &constant));
}

static enum verdict translate(json_t *node, void *context)
{
    struct translation *translation = context;
    const struct grouping *grouping = translation->grouping;

    if (grouping->bucket && tree_same(node, grouping->bucket))
        return tree_replace(node, tree_make_column(BUCKET_NAME)) ? VERDICT_YES : VERDICT_NO;
    if (counts_rows(node))
        return replace_aggregate(translation, node, "count", NULL);
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        const int column =
            grouping_aggregated_column(grouping, node, functions[i].in_sql, functions[i].by_time);

        if (column < 0)
            continue;

        const struct field *field = &grouping->select->pin->schema.fields[column];
        if (!scan_can_compute(functions[i].in_scan, &field->type))
            return VERDICT_NO;
        return replace_aggregate(translation, node, functions[i].in_scan, field);
    }
    return VERDICT_LOOK_INSIDE;
}

static enum verdict judge_no_window(json_t *node, void *context)
{
    (void)context;
    return tree_is_class(node, "WINDOW") ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

/* For ORDER BY bucket DESC LIMIT k: each bucket gives a row, so the newest k are enough. */
static json_t *make_newest_buckets(const struct grouping *grouping)
{
    const struct lake_select *select = grouping->select;
    const json_t *order = tree_item(tree_modifier(select->node, "ORDER_MODIFIER"), "orders", 0);
    const json_t *expression = json_object_get(order, "expression");
    const json_t *item = lake_select_numbered(select, expression);

    if (!item)
        item = lake_select_aliased(select, tree_bare_name(expression));
    if (!select->pin->switches[SWITCH_NEWEST_FIRST] || !tree_is(order, "DESCENDING") ||
        !tree_same(item ? item : expression, grouping->bucket) ||
        tree_has(select->node, "having") || tree_modifier(select->node, "DISTINCT_MODIFIER") ||
        !tree_all(select->node, judge_no_window, NULL))
        return NULL;
    return tree_make_rows_reached(select->node);
}

static bool start_route(const struct grouping *grouping, struct route *route)
{
    *route = (struct route){READ_GROUPED_WHERE, .column_names = json_array(),
                            .aggregates = json_array(), .outputs = json_array()};
    for (size_t i = 0; i < grouping->key_count; i++) {
        const char *name = grouping->select->pin->schema.fields[grouping->keys[i]].name;

        if (!append_text(route->column_names, name) || !append_text(route->outputs, name))
            return false;
    }
    if (!grouping->bucket)
        return true;
    route->newest = make_newest_buckets(grouping);
    route->bucket = grouping_make_width(grouping);
    return route->bucket && append_text(route->outputs, BUCKET_NAME);
}

static bool drop_grouping(json_t *node)
{
    json_t *having = json_object_get(node, "having");

    if (having && json_object_set(node, "where_clause", having) != 0)
        return false;
    json_object_del(node, "having");
    json_object_del(node, "group_expressions");
    json_object_del(node, "group_sets");
    return json_object_set_new(node, "aggregate_handling", json_string("STANDARD_HANDLING")) == 0;
}

static varve_status adopt(struct lake_select *select, const struct translation *translation,
                          json_t *copy, varve_error *err)
{
    const bool is_grouped = has_groups(translation->grouping);
    struct lake_select rewritten = *select;

    rewritten.node = copy;
    TRY(lake_select_reroute(&rewritten, &translation->route, err));
    if ((is_grouped && !drop_grouping(copy)) || json_object_clear(select->node) != 0 ||
        json_object_update(select->node, copy) != 0)
        return error_no_memory(err);
    return VARVE_OK;
}

varve_status rewrite_grouped(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    struct lake_select select;
    struct grouping grouping;
    struct translation translation = {&grouping};
    struct route *route = &translation.route;
    varve_status rc = VARVE_OK;

    if (sql->collates || !lake_select_open(sql, node, &select) ||
        !select.pin->switches[SWITCH_AGGREGATE] || !select.pin->switches[SWITCH_FILTER_PUSHDOWN] ||
        !lake_select_has_plain_filter(&select, false) || !grouping_read(&select, &grouping))
        return VARVE_OK;

    json_t *copy = json_deep_copy(node);
    if (!copy || !start_route(&grouping, route))
        TRY_DONE(error_no_memory(err));
    if (grouping_all(&grouping, copy, translate, &translation) && json_array_size(route->outputs)) {
        *changed = true;
        rc = adopt(&select, &translation, copy, err);
    }
done:
    json_decref(copy);
    json_decref(route->column_names);
    json_decref(route->aggregates);
    json_decref(route->newest);
    json_decref(route->bucket);
    json_decref(route->outputs);
    return rc;
}
