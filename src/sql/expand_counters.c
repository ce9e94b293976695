/* An aggregate sees one group, so a counter in time buckets would lose the step from each bucket to
 * the next. Its call becomes counter_state, which a window hands on to the series' next bucket. */
#include "sql/expand.h"

#include <strings.h>

#include "base/mem.h"
#include "column/measure.h"
#include "sql/grouping.h"

#define AFTER_EARLIER "_after(\"#0\", lag(\"#0\" IGNORE NULLS) OVER ())"

struct counters {
    varve_sql *sql;
    json_t *groups;    /* The expressions that the query groups by. */
    json_t *positions; /* For GROUP BY ALL, their numbers in the select list. */
    size_t expanded;
    bool has_windows; /* Of the user's. */
    varve_status status;
    varve_error *err;
};

static bool is_counter(const json_t *node)
{
    const char *name = tree_text(node, "function_name");

    return tree_is_class(node, "FUNCTION") &&
           (strcasecmp(name, "counter_diff") == 0 || strcasecmp(name, "counter_rate") == 0);
}

static enum verdict judge_no_counter(json_t *node, void *context)
{
    (void)context;
    if (tree_is(node, "SELECT_NODE"))
        return VERDICT_YES;
    return is_counter(node) ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

static bool is_scalar_function(varve_sql *sql, const char *name)
{
    static const char *const aggregates[] = {"count_star", "count", "sum", "avg", "min", "max"};
    duck_prepared query = NULL;
    struct buf answer = {0};

    for (size_t i = 0; i < COUNT_OF(aggregates); i++) {
        if (strcasecmp(name, aggregates[i]) == 0)
            return false;
    }
    if (measure_find(name))
        return false;
    status_ignore(duck_ask(sql->connection,
                           "SELECT (count(*) > 0)::VARCHAR FROM duckdb_functions() "
                           "WHERE function_name = lower($1::VARCHAR) AND function_type = 'scalar'",
                           &query, name, &answer, NULL));

    const bool is_scalar = strcmp(buf_text(&answer), "true") == 0;
    duckdb_v2_prepared_statement_destroy(&query);
    buf_reset(&answer);
    return is_scalar;
}

/* Whether GROUP BY ALL groups by an item. Where this is in doubt it says no, and if that is wrong
 * DuckDB refuses the query. */
static enum verdict judge_groups_by(json_t *node, void *sql)
{
    const char *name = tree_bare_name(node);

    if (tree_is_class(node, "COLUMN_REF"))
        return VERDICT_YES;
    if (!name && tree_judge_pure(node, NULL) != VERDICT_NO)
        return VERDICT_LOOK_INSIDE;
    if (tree_is_class(node, "FUNCTION") &&
        is_scalar_function(sql, tree_text(node, "function_name")))
        return VERDICT_LOOK_INSIDE;
    return VERDICT_NO;
}

static const char *column_name(const json_t *node)
{
    return json_string_value(tree_item(node, "column_names", tree_count(node, "column_names") - 1));
}

static enum verdict judge_lacks_column(json_t *node, void *name)
{
    return column_name(node) && strcasecmp(column_name(node), name) == 0 ? VERDICT_NO
                                                                         : VERDICT_LOOK_INSIDE;
}

static json_t *resolve_group(const struct lake_select *select, json_t *expression)
{
    const char *name = tree_bare_name(expression);
    json_t *item =
        name ? lake_select_aliased(select, name) : lake_select_numbered(select, expression);

    /* A column hides an alias, and an item that uses the name shows that there is one. */
    return item && (!name || tree_all(item, judge_lacks_column, (void *)name)) ? item : expression;
}

static bool add_group(struct counters *counters, const json_t *expression)
{
    return json_array_append_new(counters->groups,
                                 tree_with_alias(json_deep_copy(expression), "")) == 0;
}

static bool read_groups(struct counters *counters, json_t *node)
{
    const struct lake_select select = {.node = node};
    const bool by_all = strcmp(tree_text(node, "aggregate_handling"), "FORCE_AGGREGATES") == 0;

    for (size_t i = 0; i < tree_count(node, "group_expressions"); i++) {
        if (!add_group(counters, resolve_group(&select, tree_item(node, "group_expressions", i))))
            return false;
    }
    for (size_t i = 0; by_all && i < tree_count(node, "select_list"); i++) {
        json_t *item = tree_item(node, "select_list", i);

        if (tree_all(item, judge_groups_by, counters->sql) &&
            (!add_group(counters, item) ||
             json_array_append_new(counters->positions, tree_make_integer((int64_t)i + 1)) != 0))
            return false;
    }
    return true;
}

static bool is_bucket_of(const json_t *expression, const json_t *time)
{
    const json_t *bucketed = grouping_bucketed_time(expression);

    if (column_name(bucketed) && column_name(time))
        return strcasecmp(column_name(bucketed), column_name(time)) == 0;
    return bucketed && tree_same(bucketed, time);
}

static bool has_bucket(const struct counters *counters, const json_t *call)
{
    for (size_t i = 0; i < json_array_size(counters->groups); i++) {
        if (is_bucket_of(json_array_get(counters->groups, i), tree_argument(call, 0)))
            return true;
    }
    return false;
}

static varve_status expand_counter(struct counters *counters, json_t *call, varve_error *err)
{
    const bool is_rate = strcasecmp(tree_text(call, "function_name"), "counter_rate") == 0;
    struct pattern pattern = {is_rate ? "counter_rate" AFTER_EARLIER : "counter_diff" AFTER_EARLIER,
                              .arguments = {call}, .partitions = json_array()};
    size_t buckets = 0;
    varve_status rc;

    for (size_t i = 0; i < json_array_size(counters->groups); i++) {
        json_t *group = json_array_get(counters->groups, i);

        if (is_bucket_of(group, tree_argument(call, 0))) {
            pattern.order = group;
            buckets++;
        } else if (json_array_append(pattern.partitions, group) != 0) {
            TRY_DONE(error_no_memory(err));
        }
    }
    if (buckets > 1)
        TRY_DONE(error_set(err, VARVE_UNSUPPORTED, "a counter can be grouped by one time bucket"));
    if (!expand_rename(call, "counter_state"))
        TRY_DONE(error_no_memory(err));
    counters->expanded++;
    rc = expand_pattern(counters->sql, &pattern, call, err);
done:
    json_decref(pattern.partitions);
    return rc;
}

static varve_status refuse(const char *what, varve_error *err)
{
    return error_set(err, VARVE_UNSUPPORTED,
                     "a counter in time buckets cannot be used with %s; compute it in a subquery",
                     what);
}

static enum verdict judge_no_bucketed_counter(json_t *node, void *context)
{
    const enum verdict verdict = judge_no_counter(node, NULL);

    return verdict == VERDICT_NO && !has_bucket(context, node) ? VERDICT_YES : verdict;
}

static enum verdict expand_each(json_t *node, void *context)
{
    struct counters *counters = context;

    if (tree_is(node, "SELECT_NODE"))
        return VERDICT_YES;
    if (tree_is_class(node, "WINDOW")) {
        counters->has_windows = true;
        if (!tree_all(node, judge_no_bucketed_counter, counters))
            counters->status = refuse("a window around it", counters->err);
    } else if (is_counter(node) && has_bucket(counters, node)) {
        counters->status = expand_counter(counters, node, counters->err);
    } else {
        return VERDICT_LOOK_INSIDE;
    }
    return counters->status == VARVE_OK ? VERDICT_YES : VERDICT_NO;
}

/* DuckDB would take the window for something to group by. */
static bool spell_out_groups(json_t *node, json_t *positions)
{
    json_t *set = json_array();

    for (size_t i = 0; i < json_array_size(positions); i++)
        json_array_append_new(set, json_integer((json_int_t)i));
    const bool is_whole = json_array_size(set) == json_array_size(positions);
    return json_object_set_new(node, "group_sets", json_pack("[o]", set)) == 0 && is_whole &&
           json_object_set(node, "group_expressions", positions) == 0 &&
           json_object_set_new(node, "aggregate_handling", json_string("STANDARD_HANDLING")) == 0;
}

static varve_status adapt_clauses(const struct counters *counters, json_t *node, varve_error *err)
{
    if (tree_count(node, "group_sets") > 1)
        return refuse("grouping sets", err);
    if (json_array_size(counters->positions) && !spell_out_groups(node, counters->positions))
        return error_no_memory(err);
    if (!tree_has(node, "having"))
        return VARVE_OK;

    /* HAVING would drop buckets before the window has seen them. */
    if (counters->has_windows || tree_has(node, "qualify"))
        return refuse("both HAVING and a window", err);
    if (json_object_set(node, "qualify", json_object_get(node, "having")) != 0)
        return error_no_memory(err);
    json_object_del(node, "having");
    return VARVE_OK;
}

varve_status expand_counters(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    static const char *const clauses[] = {"select_list", "having", "qualify", "modifiers"};
    bool has_counter = false;
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < COUNT_OF(clauses); i++)
        has_counter |= !tree_all(json_object_get(node, clauses[i]), judge_no_counter, NULL);
    if (!has_counter)
        return VARVE_OK;

    struct counters counters = {sql, json_array(), json_array(), .err = err};
    if (!read_groups(&counters, node))
        TRY_DONE(error_no_memory(err));
    for (size_t i = 0; i < COUNT_OF(clauses); i++) {
        if (!tree_all(json_object_get(node, clauses[i]), expand_each, &counters))
            TRY_DONE(counters.status);
    }
    if (counters.expanded) {
        *changed = true;
        rc = adapt_clauses(&counters, node, err);
    }
done:
    json_decref(counters.positions);
    json_decref(counters.groups);
    return rc;
}
