#include "sql/plan/expand.h"

#include <strings.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "scan/aggregate/measure.h"
#include "sql/plan/rewrite.h"

#define MOST_TERMS_TO_FACTOR 500
#define TERMS_IN_GROUP 32

#define BEFORE "OVER (ROWS UNBOUNDED PRECEDING)"
#define AFTER "OVER (ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)"
#define LAST_VALUE "last_value(\"#0\" IGNORE NULLS) "
#define FIRST_VALUE "first_value(\"#0\" IGNORE NULLS) "

/* DuckDB's fill would also extrapolate. */
#define INTERPOLATE                                                                \
    "CASE WHEN count(\"#0\") " BEFORE " > 0 AND count(\"#0\") " AFTER " > 0 THEN " \
    "fill(\"#0\"::DOUBLE) OVER () END"

/* DuckDB folds the index while it binds. */
#define AS_AGE                                                                                     \
    "row(\"#0\", to_seconds(if(typeof(\"#0\") = 'INTERVAL', NULL, \"#0\"::VARCHAR)::DOUBLE))[1 + " \
    "(" IS_TIME(                                                                                   \
        "\"#1\"") " AND typeof(\"#0\") <> 'INTERVAL' AND typeof(\"#1\") <> 'DATE')::INTEGER]"

static const struct fill {
    const char *names[2];
    const char *patterns[2]; /* For one argument, and for two. */
    bool second_is_order;
} fills[] = {
    {{"forward_fill", "ffill"}, {LAST_VALUE BEFORE, LAST_VALUE "OVER (RANGE \"#1\" PRECEDING)"}},
    {{"backward_fill", "bfill"},
     {FIRST_VALUE AFTER, FIRST_VALUE "OVER (RANGE BETWEEN CURRENT ROW AND \"#1\" FOLLOWING)"}},
    {{"interpolate", "interpolate"}, {INTERPOLATE, INTERPOLATE}, true},
};

json_t *expand_make_order(const json_t *expression)
{
    return json_pack("{ssssso}", "type", "ASCENDING", "null_order", "ORDER_DEFAULT", "expression",
                     json_deep_copy(expression));
}

static enum verdict fill_in(json_t *node, void *context)
{
    const struct pattern *pattern = context;
    const char *name = tree_bare_name(node);

    if (!name || name[0] != '#' || !ascii_is_digit(name[1]))
        return VERDICT_LOOK_INSIDE;
    return tree_replace(node, json_deep_copy(pattern->arguments[name[1] - '0'])) ? VERDICT_YES
                                                                                 : VERDICT_NO;
}

static enum verdict fill_in_windows(json_t *node, void *context)
{
    const struct pattern *pattern = context;

    if (!tree_is_class(node, "WINDOW"))
        return fill_in(node, context);
    if (!tree_all(node, fill_in, context) ||
        (pattern->order &&
         json_object_set_new(node, "orders", json_pack("[o]", expand_make_order(pattern->order))) !=
             0) ||
        (pattern->partitions &&
         json_object_set_new(node, "partitions", json_deep_copy(pattern->partitions)) != 0))
        return VERDICT_NO;
    return VERDICT_YES;
}

varve_status expand_pattern(varve_sql *sql, const struct pattern *pattern, json_t *node,
                            varve_error *err)
{
    char *query = mem_format("SELECT %s", pattern->text);
    json_t *root = NULL;
    varve_status rc;

    if (!query)
        return error_no_memory(err);
    TRY_DONE(tree_parse(sql, query, &root, err));

    json_t *made = tree_item(tree_query(root), "select_list", 0);
    if (!made || !tree_all(made, fill_in_windows, (void *)pattern) ||
        !tree_replace(node, json_incref(made)))
        rc = error_no_memory(err);
done:
    json_decref(root);
    mem_free(query);
    return rc;
}

bool expand_rename(json_t *call, const char *name)
{
    return json_object_set_new(call, "function_name", json_string(name)) == 0 &&
           json_object_set_new(call, "qualified_name", json_pack("{s[s]}", "path", name)) == 0;
}

/* Where rows go by a time, text and numbers are durations as the aggregates take them. */
static varve_status read_max_age(varve_sql *sql, json_t *order, json_t *age, varve_error *err)
{
    static const struct measure fill = {"a fill", RULE_GAPS, "max_age"};
    struct measure_call call;

    if (!tree_string(age))
        return expand_pattern(sql, &(struct pattern){AS_AGE, {age, order}}, age, err);
    TRY(measure_bind(&call, &fill, US_PER_SECOND, tree_string(age), err));
    return tree_replace(age,
                        tree_make_call("to_microseconds", tree_make_integer((int64_t)call.longest)))
               ? VARVE_OK
               : error_no_memory(err);
}

/* Time runs forward whichever way the window is ordered. */
static varve_status expand_fill(varve_sql *sql, const struct fill *fill, json_t *call,
                                varve_error *err)
{
    const size_t count = tree_count(call, "arguments");
    struct pattern pattern = {
        .arguments = {tree_argument(call, 0), tree_argument(call, 1)},
        .partitions = json_object_get(call, "partitions"),
    };

    if (count == 2 && fill->second_is_order)
        pattern.order = pattern.arguments[1];
    else if (tree_count(call, "orders") == 1)
        pattern.order = json_object_get(tree_item(call, "orders", 0), "expression");
    if (count < 1 || count > 2 || !pattern.order || !tree_is_class(call, "WINDOW") ||
        tree_has(call, "filter_expr") ||
        strcmp(tree_text(call, "start"), "UNBOUNDED_PRECEDING") != 0 ||
        strcmp(tree_text(call, "end"), "CURRENT_ROW_RANGE") != 0)
        return error_set(err, VARVE_INVALID,
                         "write %s(value [, %s]) OVER ([PARTITION BY series] ORDER BY time), with "
                         "no frame",
                         fill->names[0], fill->second_is_order ? "time" : "max_age");
    if (count == 2 && !fill->second_is_order)
        TRY(read_max_age(sql, pattern.order, pattern.arguments[1], err));
    pattern.text = fill->patterns[count - 1];
    return expand_pattern(sql, &pattern, call, err);
}

static varve_status expand_if_fill(varve_sql *sql, json_t *call, bool *changed, varve_error *err)
{
    const char *name = tree_text(call, "function_name");

    if (*tree_text(call, "schema"))
        return VARVE_OK;
    for (const struct fill *fill = fills; fill < fills + COUNT_OF(fills); fill++) {
        if (strcasecmp(name, fill->names[0]) == 0 || strcasecmp(name, fill->names[1]) == 0) {
            *changed = true;
            return expand_fill(sql, fill, call, err);
        }
    }
    return VARVE_OK;
}

/* The time that DuckDB takes to factor an OR of ANDs grows with the square of their number. It does
 * not look through a cast, so each so many get one. */
static varve_status expand_long_or(json_t *node, bool *changed, varve_error *err)
{
    const size_t count = tree_count(node, "children");
    json_t *groups = json_array();
    json_t *terms = NULL;
    size_t ands = 0;
    bool made = true;

    for (size_t i = 0; i < count; i++)
        ands += tree_is(tree_item(node, "children", i), "CONJUNCTION_AND");
    for (size_t i = 0; made && ands > MOST_TERMS_TO_FACTOR && i < count; i++) {
        if (i % TERMS_IN_GROUP == 0 && i + 1 < count) {
            json_t *group = json_pack("{sssss[]}", "class", "CONJUNCTION", "type", "CONJUNCTION_OR",
                                      "children");

            terms = json_object_get(group, "children");
            made = json_array_append_new(
                       groups, tree_make_cast(tree_make_cast(group, "TINYINT"), "BOOLEAN")) == 0;
        }
        made = made && json_array_append(terms, tree_item(node, "children", i)) == 0;
    }
    *changed |= terms != NULL;
    made = made && (!terms || json_object_set(node, "children", groups) == 0);
    json_decref(groups);
    return made ? VARVE_OK : error_no_memory(err);
}

/* One going over a statement. */
struct pass {
    struct tracer tracer;
    bool of_aggregates;
    bool changed;
};

static varve_status expand_select(struct pass *pass, const struct scope *scope,
                                  const json_t *items_before, varve_error *err)
{
    varve_sql *sql = pass->tracer.sql;

    if (pass->of_aggregates) {
        TRY(expand_readings(&pass->tracer, scope, &pass->changed));
        TRY(expand_steps(&pass->tracer, scope, &pass->changed, err));
        return rewrite_keep_names(sql, items_before, scope->query, err);
    }
    TRY(expand_group_by_all(sql, scope->query, &pass->changed, err));
    TRY(rewrite_keep_names(sql, items_before, scope->query, err));
    return expand_lineage(sql, scope->query, &pass->changed, err);
}

static varve_status visit(struct pass *pass, const struct scope *outer, json_t *node,
                          varve_error *err)
{
    const json_t *common_tables = json_object_get(node, "cte_map");
    json_t *items_before = json_deep_copy(json_object_get(node, "select_list"));
    struct scope scope = {node, 0, outer};
    const struct scope *inner = common_tables ? &scope : outer;
    const char *key;
    json_t *member;
    varve_status rc = VARVE_OK;

    for (; scope.visible < tree_count(common_tables, "map"); scope.visible++)
        TRY_DONE(visit(pass, inner, tree_item(common_tables, "map", scope.visible), err));
    for (size_t i = 0; i < json_array_size(node); i++)
        TRY_DONE(visit(pass, inner, json_array_get(node, i), err));
    json_object_foreach(node, key, member)
    {
        if (member != common_tables)
            TRY_DONE(visit(pass, inner, member, err));
    }
    if (tree_is(node, "SELECT_NODE"))
        rc = expand_select(pass, &scope, items_before, err);
    else if (tree_is(node, "PIVOT") && pass->of_aggregates)
        rc = expand_readings(&pass->tracer, &scope, &pass->changed);
    else if (tree_is(node, "CONJUNCTION_OR"))
        rc = expand_long_or(node, &pass->changed, err);
    else if (tree_has(node, "function_name"))
        rc = expand_if_fill(pass->tracer.sql, node, &pass->changed, err);
done:
    json_decref(items_before);
    return rc;
}

varve_status expand_functions(varve_sql *sql, json_t *root, bool *changed, varve_error *err)
{
    struct pass pass = {{sql, .err = err}};

    TRY(visit(&pass, NULL, root, err));
    *changed |= pass.changed;
    return VARVE_OK;
}

varve_status expand_aggregates(varve_sql *sql, json_t *root, bool *changed, varve_error *err)
{
    struct pass pass = {{sql, .err = err}, .of_aggregates = true};

    TRY(visit(&pass, NULL, root, err));
    *changed |= pass.changed;
    return VARVE_OK;
}
