/* Divides one aggregate call. What is the same for a whole group of the scan, such as a FILTER on
 * keys, stays above; scan/call.h knows the rest. */
#include "base/mem.h"
#include "scan/aggregate/measure.h"
#include "sql/plan/clauses.h"
#include "sql/rule/split.h"
#include "sql/rule/where_terms.h"

static bool is_one_of(const json_t *call, const char *const *names)
{
    while (*names && !is_named(tree_text(call, "function_name"), *names))
        names++;
    return *names != NULL;
}

#define IS_ONE_OF(call, ...) is_one_of(call, (const char *const[]){__VA_ARGS__, NULL})

static bool is_null(const json_t *expression)
{
    return is_named(tree_text(json_object_get(expression, "literal"), "kind"), "NULL_LITERAL");
}

/* Whether a row of nulls leaves the call as it is, if its argument is null there. */
static bool skips_nulls(const json_t *call)
{
    return IS_ONE_OF(call, "count", "sum", "avg", "mean", "min", "max", "stddev", "stddev_samp",
                     "stddev_pop", "variance", "var_samp", "var_pop");
}

static enum verdict count_lone_rows(json_t *node, void *context)
{
    (void)context;
    if (!tree_is_class(node, "COLUMN_REF"))
        return VERDICT_LOOK_INSIDE;
    return tree_replace(node, tree_make_coalesce(json_deep_copy(node), tree_make_integer(1)))
               ? VERDICT_YES
               : VERDICT_NO;
}

static enum verdict take_first(json_t *node, void *context)
{
    (void)context;
    if (!tree_is_class(node, "COLUMN_REF"))
        return VERDICT_LOOK_INSIDE;
    return tree_replace(node, tree_make_call("first", json_deep_copy(node))) ? VERDICT_YES
                                                                             : VERDICT_NO;
}

/* Exact quantiles cannot be combined, but a grain may turn out to be just the query's bucket. */
static json_t *ask_for_whole(struct split *self, json_t *call)
{
    struct scan_calls calls = {&self->uses.grouping, &self->route, true};
    json_t *result = scan_calls_add(&calls, call);

    self->needs_own_groups = true;
    if (tree_all(result, take_first, NULL))
        return result;
    json_decref(result);
    return NULL;
}

/* After an outer join, a row without a partner stands for itself and has no state. */
static json_t *ask_scan(struct split *self, json_t *call)
{
    struct scan_calls calls = {&self->uses.grouping, &self->route, split_is_final(self)};
    const int column = lake_select_column(&self->table, tree_argument(call, 0));
    const bool counts_rows = tree_is_call(call, "count_star", 0);
    const bool may_ask = !self->outer_join || counts_rows ||
                         (skips_nulls(call) && !tree_has(call, "filter") && column >= 0 &&
                          !self->table.pin->is_key[column]);
    const bool is_whole = self->way == SPLIT_BY_GRAIN &&
                          IS_ONE_OF(call, "median", "quantile", "quantile_cont", "quantile_disc");
    json_t *result = NULL;

    if (may_ask && split_is_own(self, call))
        result = is_whole ? ask_for_whole(self, call) : scan_calls_add(&calls, call);
    if (result && (!self->outer_join || !counts_rows || tree_all(result, count_lone_rows, NULL)))
        return result;
    json_decref(result);
    self->why = "it cannot compute one of the aggregates";
    return NULL;
}

/* Final figures. */

/* A query without groups gives a row even where DuckDB proves the filter false and leaves the scan
 * out, so it keeps an aggregate. */
static json_t *make_final(struct split *self, json_t *call)
{
    const struct grouping *grouping = &self->uses.grouping;
    json_t *result = ask_scan(self, call);
    struct scan_call read;

    if (split_drops_grouping(self))
        return result;
    if (!tree_all(result, take_first, NULL)) {
        json_decref(result);
        return NULL;
    }
    return IS_ONE_OF(call, "count", "count_star") ||
                   (scan_call_read(grouping, call, &read) && read.counts)
               ? tree_make_coalesce(result, tree_make_integer(0))
               : result;
}

/* Partial states. */

static enum verdict add_filter(json_t *node, void *condition)
{
    if (!clauses_is_aggregate(node))
        return VERDICT_LOOK_INSIDE;
    return clauses_add_term(node, "filter", json_deep_copy(condition)) ? VERDICT_YES : VERDICT_NO;
}

/* Takes over both. */
static json_t *with_filter(json_t *result, json_t *condition)
{
    if (!condition || !tree_all(result, add_filter, condition)) {
        json_decref(result);
        result = NULL;
    }
    json_decref(condition);
    return result;
}

static json_t *make_test(const char *type, json_t *operand)
{
    return json_pack("{sssss[o]}", "class", "OPERATOR", "type", type, "children", operand);
}

static json_t *make_combined(struct split *self, json_t *call);

/* Takes over the call. */
static json_t *combine(struct split *self, json_t *call)
{
    json_t *result = call ? make_combined(self, call) : NULL;

    json_decref(call);
    return result;
}

/* The call itself, if it is of values that are the same within a group and ignores repeats. */
static json_t *make_unchanged(struct split *self, const json_t *call)
{
    static const char *const parts[] = {"arguments", "order_bys"};
    const struct split_uses uses = self->uses;
    const bool is_distinct = json_is_true(json_object_get(call, "distinct"));

    if (!is_distinct &&
        !IS_ONE_OF(call, "min", "max", "any_value", "bool_and", "bool_or", "bit_and", "bit_or",
                   "approx_count_distinct", "arg_min", "arg_max", "min_by", "max_by"))
        return NULL;

    /* With one more argument, several give a list of the best so many. */
    const size_t most = IS_ONE_OF(call, "min", "max") ? 1 : 2;
    json_t *copy = tree_count(call, "arguments") <= most ? json_deep_copy(call) : NULL;
    for (size_t i = 0; copy && i < COUNT_OF(parts); i++) {
        if (json_object_set_new(
                copy, parts[i],
                split_make_above(self, json_object_get(call, parts[i]), is_distinct)) != 0) {
            json_decref(copy);
            self->uses = uses;
            return NULL;
        }
    }
    return copy;
}

/* f(CASE WHEN condition THEN x END), or with ELSE 0 for a sum. */
static json_t *make_from_case(struct split *self, json_t *call)
{
    const json_t *choice = tree_argument(call, 0);
    const json_t *check = tree_item(choice, "case_checks", 0);
    const bool is_if = tree_is_call(choice, "if", 3);
    json_t *then = is_if ? tree_argument(choice, 1) : json_object_get(check, "then_expr");
    json_t *otherwise = is_if ? tree_argument(choice, 2) : json_object_get(choice, "else_expr");
    int64_t number;
    const bool adds_zero = IS_ONE_OF(call, "sum") && tree_integer(otherwise, &number) && !number;

    if ((!is_if && tree_count(choice, "case_checks") != 1) || (!adds_zero && !is_null(otherwise)) ||
        !skips_nulls(call))
        return NULL;

    json_t *condition = split_make_above(
        self, is_if ? tree_argument(choice, 0) : json_object_get(check, "when_expr"), false);
    if (!condition)
        return NULL;

    json_t *plain = tree_make_call(tree_text(call, "function_name"), json_deep_copy(then));
    json_t *result = with_filter(combine(self, plain), json_incref(condition));
    if (adds_zero) {
        json_t *holds = tree_make_cast(json_incref(condition), "BOOLEAN");
        json_t *fails = tree_make_coalesce(holds, tree_make_cast(tree_make_integer(0), "BOOLEAN"));

        result = tree_make_coalesce(result, with_filter(tree_make_call("min", tree_make_integer(0)),
                                                        make_test("OPERATOR_NOT", fails)));
    }
    json_decref(condition);
    return result;
}

static json_t *make_count(struct split *self)
{
    return combine(self, tree_make_empty_call("count_star"));
}

static bool is_integer(const json_t *expression)
{
    int64_t number;

    for (size_t i = 0; i < tree_count(expression, "case_checks"); i++) {
        if (!is_integer(json_object_get(tree_item(expression, "case_checks", i), "then_expr")))
            return false;
    }
    if (tree_is_class(expression, "CASE"))
        return is_null(json_object_get(expression, "else_expr")) ||
               is_integer(json_object_get(expression, "else_expr"));
    return tree_integer(expression, &number) || time_is_cast_to(expression, "INTEGER") ||
           time_is_cast_to(expression, "INT");
}

static enum verdict find_aggregate(json_t *node, void *found)
{
    if (!clauses_is_aggregate(node))
        return VERDICT_LOOK_INSIDE;
    *(json_t **)found = node;
    return VERDICT_NO;
}

/* The sum or the mean of an integer that is the same for all rows of a group, which it takes over.
 */
static json_t *make_weighted(struct split *self, json_t *value, bool is_mean)
{
    json_t *count = make_count(self);
    json_t *sum = NULL;

    tree_all(count, find_aggregate, &sum);

    json_t *product = tree_make_operator("*", tree_make_cast(json_deep_copy(value), "HUGEINT"),
                                         json_deep_copy(tree_argument(sum, 0)));
    json_t *result = tree_make_call("sum", product);
    if (is_mean) {
        json_t *known = make_test("OPERATOR_IS_NOT_NULL", json_deep_copy(value));

        result = tree_make_operator("/", tree_make_cast(result, "DOUBLE"),
                                    with_filter(json_deep_copy(sum), known));
    }
    json_decref(count);
    json_decref(value);
    return result;
}

static json_t *make_from_argument(struct split *self, json_t *call)
{
    json_t *argument = tree_argument(call, 0);
    const bool tests = IS_ONE_OF(call, "count_if", "countif");
    json_t *value = tests || (IS_ONE_OF(call, "sum", "avg", "mean") && is_integer(argument))
                        ? split_make_above(self, argument, false)
                        : NULL;

    if (value)
        return make_weighted(self, tests ? tree_make_cast(value, "BOOLEAN") : value,
                             IS_ONE_OF(call, "avg", "mean"));

    json_t *above = IS_ONE_OF(call, "count") &&
                            (self->outer_join || lake_select_column(&self->table, argument) < 0)
                        ? split_make_above(self, argument, false)
                        : NULL;
    if (above)
        return with_filter(make_count(self), make_test("OPERATOR_IS_NOT_NULL", above));
    return make_from_case(self, call);
}

static json_t *make_combined(struct split *self, json_t *call)
{
    json_t *result = NULL;

    if (tree_has(call, "filter")) {
        json_t *condition = split_make_above(self, json_object_get(call, "filter"),
                                             json_is_true(json_object_get(call, "distinct")));

        if (!condition)
            return ask_scan(self, call);

        json_t *plain = json_deep_copy(call);
        json_object_del(plain, "filter");
        return with_filter(combine(self, plain), condition);
    }
    if (tree_is_call(call, tree_text(call, "function_name"), 1) &&
        !tree_count(json_object_get(call, "order_bys"), "orders"))
        result = make_from_argument(self, call);
    if (!result)
        result = make_unchanged(self, call);
    return result ? result : ask_scan(self, call);
}

/* The scan would do so for each row, and DuckDB does it once for a group. */
static bool tests_keys(const struct split *self, const json_t *call)
{
    json_t *argument = tree_argument(call, 0);

    return term_read_contents(&self->table, json_object_get(call, "filter")).has_key ||
           (!tree_is_class(argument, "COLUMN_REF") &&
            term_read_contents(&self->table, argument).has_key);
}

struct columns_seen {
    struct split *split;
    bool any;
};

static enum verdict judge_is_outer(json_t *node, void *context)
{
    struct columns_seen *seen = context;
    const struct lake_select *table = &seen->split->table;
    const json_t *from = json_object_get(table->node, "from_table");

    if (!tree_is_class(node, "COLUMN_REF") || tree_judge_pure(node, NULL) == VERDICT_YES)
        return VERDICT_LOOK_INSIDE;
    seen->any = true;
    if (lake_select_column(table, node) >= 0)
        return VERDICT_NO;

    const char *first = json_string_value(tree_item(node, "column_names", 0));
    for (size_t i = 0; i < json_array_size(seen->split->tables); i++) {
        const json_t *joined = json_array_get(seen->split->tables, i);
        const char *alias = tree_text(joined, "alias");

        if (is_named(*alias ? alias : tree_text(joined, "table_name"), first))
            return VERDICT_NO;
    }
    return clauses_find_column(table->sql, from, first) ? VERDICT_NO : VERDICT_YES;
}

json_t *split_aggregate(struct split *self, json_t *call)
{
    struct columns_seen seen = {self};

    /* A call that names only columns of a query around this one is that query's. */
    if (tree_all(call, judge_is_outer, &seen) && seen.any)
        return NULL;
    if (*tree_text(call, "schema") || json_is_true(json_object_get(call, "export_state")))
        return NULL;

    /* Other columns would cut a series into pieces, and lose the steps between them. */
    if (json_array_size(self->values) && measure_find(tree_text(call, "function_name")))
        return NULL;
    if (self->way == SPLIT_FINAL && tests_keys(self, call))
        return NULL;
    return split_is_final(self) ? make_final(self, call) : make_combined(self, call);
}
