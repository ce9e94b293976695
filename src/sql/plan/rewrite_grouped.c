/* Sends aggregates by series and time bucket to the aggregating scan.
 *
 * The scan gives one row for each group, so GROUP BY goes, each aggregate becomes a column, and
 * HAVING becomes WHERE. A query without groups keeps a trivial aggregate, because it must give one
 * row even where DuckDB proves the filter false and leaves the scan out. */
#include "sql/plan/rewrite.h"

#include "sql/duck/builtins.h"
#include "sql/scan/call.h"

#define BUCKET_NAME "#bucket"

struct translation {
    const struct grouping *grouping;
    struct route route;
};

static bool has_groups(const struct grouping *grouping)
{
    return grouping->key_count || grouping->bucket;
}

static bool append_text(json_t *list, const char *text)
{
    return json_array_append_new(list, json_string(text)) == 0;
}

/* With no groups there must be a row even where DuckDB leaves the scan out. */
static json_t *make_aggregate(struct translation *translation, const json_t *call)
{
    struct scan_calls calls = {translation->grouping, &translation->route, true};
    json_t *result = scan_calls_add(&calls, call);
    struct scan_call read;

    if (has_groups(translation->grouping))
        return result;
    result = tree_make_call("first", result);
    return scan_call_read(translation->grouping, call, &read) && read.counts
               ? tree_make_coalesce(result, tree_make_integer(0))
               : result;
}

static enum verdict translate(json_t *node, void *context)
{
    struct translation *translation = context;
    const struct grouping *grouping = translation->grouping;
    json_t *result;

    if (grouping->bucket && tree_same(node, grouping->bucket)) {
        const struct pin *pin = grouping->select->pin;
        const struct type *time = &pin->schema.fields[pin->time_column].type;

        result = tree_make_column(BUCKET_NAME);
        if (tree_is_class(node, "CAST"))
            result = tree_make_cast(result, "DATE");
        else if (type_is_nanoseconds(time))
            result = tree_make_cast(result,
                                    time->kind == TYPE_TIMESTAMP_NS ? "TIMESTAMP" : "TIMESTAMPTZ");
    } else if (tree_is_class(node, "FUNCTION") &&
               builtin_kind(tree_text(node, "function_name")) == BUILTIN_AGGREGATE) {
        result = make_aggregate(translation, node);
    } else {
        return VERDICT_LOOK_INSIDE;
    }
    return tree_replace(node, result) ? VERDICT_YES : VERDICT_NO;
}

/* Each group then gives one row, whatever the other groups are. */
static enum verdict judge_no_window(json_t *node, void *context)
{
    (void)context;
    return tree_is_class(node, "WINDOW") || grouping_is_unnest(node) ? VERDICT_NO
                                                                     : VERDICT_LOOK_INSIDE;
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
    return grouping_route_bucket(grouping, route) && append_text(route->outputs, BUCKET_NAME);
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

varve_status rewrite_grouped_taking_keys(varve_sql *sql, json_t *node, size_t link, bool *changed,
                                         varve_error *err)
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
    route->takes_keys = link;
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
    json_decref(route->zone);
    json_decref(route->unit);
    json_decref(route->outputs);
    return rc;
}

varve_status rewrite_grouped(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    return rewrite_grouped_taking_keys(sql, node, 0, changed, err);
}
