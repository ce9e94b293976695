/* DuckDB adds to a zoned time, and subtracts two, by way of the calendar. That costs several times
 * as much as a window or an as-of join, and what follows those is often a test of how far apart two
 * times are. Where the calendar has no say, this compares microseconds instead. */
#include "sql/plan/asof_tolerance.h"
#include "sql/plan/clauses.h"
#include "sql/plan/expand.h"
#include "sql/plan/rewrite.h"

/* "#0" is the test as written, "#1" the same in microseconds, "#2" and "#3" are the times and "#4"
 * is the interval. DuckDB folds the condition while it plans. Infinite times have no microseconds.
 */
#define IS_ZONED(time) "typeof(\"" time "\") = 'TIMESTAMP WITH TIME ZONE' AND "
#define LACKS(part) "date_part('" part "', \"#4\") = 0"
#define PATTERN(condition)                                                                    \
    "CASE WHEN " IS_ZONED("#2") IS_ZONED("#3") LACKS("year") " AND " LACKS("month") condition \
        " THEN coalesce(\"#1\", \"#0\") ELSE \"#0\" END"

struct pass {
    varve_sql *sql;
    bool changed;
    varve_status status;
    varve_error *err;
};

static bool is_interval(json_t *expression)
{
    static const char *const makers[] = {"to_microseconds", "to_milliseconds", "to_seconds",
                                         "to_minutes",      "to_hours",        "to_days"};
    bool is_one =
        is_named(tree_text(json_object_get(expression, "type_expr"), "type_name"), "INTERVAL");

    for (size_t i = 0; i < sizeof makers / sizeof *makers; i++)
        is_one |= tree_is_call(expression, makers[i], 1);
    return is_one && tree_all(expression, tree_judge_pure, NULL);
}

static json_t *make_microseconds(const json_t *value)
{
    return tree_make_call("epoch_us", json_deep_copy(value));
}

/* `sum` is one side of the comparison, and `alone` the other. */
static varve_status compare_microseconds(struct pass *pass, json_t *test, const char *sum,
                                         const char *alone, varve_error *err)
{
    json_t *call = json_object_get(test, sum);
    json_t *parts[] = {tree_argument(call, 0), tree_argument(call, 1),
                       json_object_get(test, alone)};
    const bool is_difference = tree_is_call(call, "-", 2) && is_interval(parts[2]);
    json_t *other = parts[is_difference ? 1 : 2];
    json_t *interval = parts[is_difference ? 2 : 1];

    if ((!tree_is_call(call, "+", 2) && !tree_is_call(call, "-", 2)) || !is_interval(interval) ||
        !tree_is_class(parts[0], "COLUMN_REF") || !tree_is_class(other, "COLUMN_REF") ||
        tree_judge_pure(parts[0], NULL) == VERDICT_YES ||
        tree_judge_pure(other, NULL) == VERDICT_YES || (is_difference && !pass->sql->in_utc))
        return VARVE_OK;

    json_t *written = tree_with_alias(json_deep_copy(test), "");
    json_t *quick =
        json_pack("{sssssoso}", "class", "COMPARISON", "type", tree_text(test, "type"), sum,
                  tree_make_operator(tree_text(call, "function_name"), make_microseconds(parts[0]),
                                     make_microseconds(parts[1])),
                  alone, make_microseconds(parts[2]));
    const struct pattern pattern = {pass->sql->in_utc ? PATTERN("") : PATTERN(" AND " LACKS("day")),
                                    {written, quick, parts[0], other, interval}};
    const varve_status rc =
        written && quick ? expand_pattern(pass->sql, &pattern, test, err) : error_no_memory(err);

    pass->changed = true;
    json_decref(written);
    json_decref(quick);
    return rc;
}

static enum verdict rewrite_tests(json_t *node, void *context)
{
    struct pass *pass = context;
    struct inequality inequality;

    if (tree_has(node, "node") || tree_is(node, "TABLE_FUNCTION"))
        return VERDICT_YES;
    if (!asof_read_inequality(node, &inequality))
        return VERDICT_LOOK_INSIDE;
    pass->status = tree_is_class(json_object_get(node, "left"), "FUNCTION") &&
                           !is_interval(json_object_get(node, "left"))
                       ? compare_microseconds(pass, node, "left", "right", pass->err)
                       : compare_microseconds(pass, node, "right", "left", pass->err);
    return pass->status == VARVE_OK ? VERDICT_YES : VERDICT_NO;
}

varve_status rewrite_time_distances(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    struct pass pass = {sql, .err = err};

    if (!rewrite_reads_windows(json_object_get(node, "from_table")))
        return VARVE_OK;

    /* An item that is also a group must stay as the group is written. */
    if (tree_all(json_object_get(node, "where_clause"), rewrite_tests, &pass) &&
        tree_all(json_object_get(node, "group_expressions"), rewrite_tests, &pass))
        tree_all_results(node, rewrite_tests, &pass);
    *changed |= pass.changed;
    return pass.status;
}
