/* The functions that are other names for DuckDB's windows and aggregates over a series. Spelled out
 * before the rules, they take whatever route those have. */
#include "sql/plan/expand.h"

#include <strings.h>

#include "base/mem.h"
#include "base/time_text.h"
#include "scan/aggregate/measure_decay.h"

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

/* A DOUBLE would round large integers before they are subtracted. */
#define IS_LARGE_INTEGER(x) "(typeof(" x ") SIMILAR TO 'U?BIGINT|HUGEINT|DECIMAL.*,0.')::INTEGER"
#define TO_SUBTRACT(value, x) \
    "cast_to_type(" value ", row(NULL::DOUBLE, NULL::HUGEINT)[1 + " IS_LARGE_INTEGER(x) "])"

#define PREVIOUS(x) "lag(" x ") OVER ()"
#define CHANGE(x) "(" TO_SUBTRACT(x, x) " - " TO_SUBTRACT(PREVIOUS(x), x) ")::DOUBLE"
#define PERCENT_CHANGE CHANGE("\"#0\"") " / nullif((" PREVIOUS("\"#0\"") ")::DOUBLE, 0)"
#define RATE CHANGE("\"#1\"") " / nullif(" SECONDS_BETWEEN(PREVIOUS("\"#0\""), "\"#0\"") ", 0)"

/* "#1" has become the number of earlier rows. */
#define LAST_ROWS "(\"#0\") OVER (ROWS \"#1\" PRECEDING)"
#define ROLLING(function) "CASE WHEN count" LAST_ROWS " > \"#1\" THEN " function LAST_ROWS " END"
#define BAD_ROW_COUNT "the n of a rolling function is a whole number of rows, from 1"
#define EARLIER_ROWS                                                                       \
    "CASE WHEN regexp_full_match(\"#0\"::VARCHAR, '[1-9][0-9]*') THEN \"#0\"::BIGINT - 1 " \
    "ELSE error('" BAD_ROW_COUNT "') END"

#define ZSCORE "(\"#0\"::DOUBLE - avg(\"#0\") OVER ()) / nullif(stddev_samp(\"#0\") OVER (), 0)"

/* How a function reads its window's ORDER BY and its second argument. */
enum shape {
    FILL_WITH_AGE, /* For the fills, time runs forward whichever way the window is ordered. */
    FILL_WITH_TIME,
    IN_ORDER,
    IN_ORDER_WITH_TIME,
    IN_ORDER_WITH_ROWS,
    WHOLE_PARTITION
};

static const struct series_window {
    const char *names[2];
    const char *arguments;
    enum shape shape;
    const char *patterns[2]; /* For one argument, and for two. */
} windows[] = {
    {{"forward_fill", "ffill"},
     "value [, max_age]",
     FILL_WITH_AGE,
     {LAST_VALUE BEFORE, LAST_VALUE "OVER (RANGE \"#1\" PRECEDING)"}},
    {{"backward_fill", "bfill"},
     "value [, max_age]",
     FILL_WITH_AGE,
     {FIRST_VALUE AFTER, FIRST_VALUE "OVER (RANGE BETWEEN CURRENT ROW AND \"#1\" FOLLOWING)"}},
    {{"interpolate"}, "value [, time]", FILL_WITH_TIME, {INTERPOLATE, INTERPOLATE}},
    {{"diff"}, "value", IN_ORDER, {CHANGE("\"#0\"")}},
    {{"percent_change", "pct_change"}, "value", IN_ORDER, {PERCENT_CHANGE}},
    {{"rate"}, "time, value", IN_ORDER_WITH_TIME, {NULL, RATE}},
    {{"rolling_mean"}, "value, n", IN_ORDER_WITH_ROWS, {NULL, ROLLING("avg")}},
    {{"rolling_std"}, "value, n", IN_ORDER_WITH_ROWS, {NULL, ROLLING("stddev_samp")}},
    {{"zscore"}, "value", WHOLE_PARTITION, {ZSCORE}},
};

varve_status expand_duration(varve_sql *sql, const char *function, const char *name,
                             json_t *duration, json_t *time, varve_error *err)
{
    const struct measure taker = {function, RULE_GAPS, name};
    struct measure_call call;

    if (!tree_string(duration)) {
        const char *text = time ? AS_AGE
                                : "coalesce(to_seconds(TRY_CAST(\"#0\"::VARCHAR AS DOUBLE)), "
                                  "\"#0\"::VARCHAR::INTERVAL)";

        return expand_pattern(sql, &(struct pattern){text, {duration, time}}, duration, err);
    }
    TRY(measure_bind(&call, &taker, US_PER_SECOND, tree_string(duration), err));
    return tree_replace(duration,
                        tree_make_call("to_microseconds", tree_make_integer((int64_t)call.longest)))
               ? VARVE_OK
               : error_no_memory(err);
}

static varve_status count_earlier_rows(varve_sql *sql, json_t *rows, varve_error *err)
{
    int64_t count = 0;

    if (tree_integer(rows, &count) && count > 0)
        return tree_replace(rows, tree_make_integer(count - 1)) ? VARVE_OK : error_no_memory(err);
    if (tree_is_class(rows, "CONSTANT"))
        return error_set(err, VARVE_INVALID, BAD_ROW_COUNT);
    return expand_pattern(sql, &(struct pattern){EARLIER_ROWS, {rows}}, rows, err);
}

/* The one expression by which a window is ordered, or NULL. */
static json_t *sole_order(const json_t *call)
{
    return tree_count(call, "orders") == 1
               ? json_object_get(tree_item(call, "orders", 0), "expression")
               : NULL;
}

static bool has_no_frame(const json_t *call)
{
    return strcmp(tree_text(call, "start"), "UNBOUNDED_PRECEDING") == 0 &&
           strcmp(tree_text(call, "end"), "CURRENT_ROW_RANGE") == 0;
}

static bool is_plain_window(const json_t *call)
{
    /* Arguments go by their places, so names could only mislead. */
    return tree_is_class(call, "WINDOW") && !*tree_text(tree_item(call, "arguments", 0), "name") &&
           has_no_frame(call) && !tree_has(call, "filter_expr") &&
           !json_is_true(json_object_get(call, "distinct"));
}

static varve_status expand_window(varve_sql *sql, const struct series_window *window, json_t *call,
                                  varve_error *err)
{
    const size_t count = tree_count(call, "arguments");
    json_t *second = tree_argument(call, 1);
    struct pattern pattern = {
        count == 1 || count == 2 ? window->patterns[count - 1] : NULL,
        {tree_argument(call, 0), second},
        json_object_get(call, "partitions"),
    };

    if (window->shape == FILL_WITH_TIME && second)
        pattern.order = second;
    else if (window->shape == FILL_WITH_TIME || window->shape == FILL_WITH_AGE)
        pattern.order = sole_order(call);
    else if (window->shape != WHOLE_PARTITION && tree_count(call, "orders"))
        pattern.orders = json_object_get(call, "orders");
    if (!pattern.text || !is_plain_window(call) ||
        (window->shape != WHOLE_PARTITION && !pattern.order && !pattern.orders))
        return error_set(
            err, VARVE_INVALID, "write %s(%s) OVER ([PARTITION BY series]%s), with no frame%s",
            window->names[0], window->arguments,
            window->shape == WHOLE_PARTITION ? "" : " ORDER BY time",
            window->shape == FILL_WITH_TIME ? ", or group by time_bucket_gapfill" : "");
    if (window->shape == FILL_WITH_AGE && second)
        TRY(expand_duration(sql, "a fill", "max_age", second, pattern.order, err));
    if (window->shape == IN_ORDER_WITH_ROWS)
        TRY(count_earlier_rows(sql, second, err));

    /* The time may come second. */
    if (window->shape == IN_ORDER_WITH_TIME && tree_same(second, sole_order(call))) {
        pattern.arguments[1] = pattern.arguments[0];
        pattern.arguments[0] = second;
    }
    return expand_pattern(sql, &pattern, call, err);
}

/* The time may be left to the window. As for the fills, a running mean looks back in time whichever
 * way that is ordered. */
static varve_status expand_ewma(json_t *call, bool *changed, varve_error *err)
{
    json_t *order = tree_item(call, "orders", 0);

    if (tree_count(call, "arguments") == 2 && sole_order(call)) {
        *changed = true;
        if (json_array_insert_new(
                json_object_get(call, "arguments"), 0,
                json_pack("{so}", "expression", json_deep_copy(sole_order(call)))))
            return error_no_memory(err);
    }
    if (tree_count(call, "arguments") != 3)
        return error_set(err, VARVE_INVALID, "write " DECAY_FUNCTION "(time, value, half_life)");
    if (!has_no_frame(call) || !tree_same(sole_order(call), expand_time_argument(call)) ||
        tree_is(order, "ASCENDING"))
        return VARVE_OK;
    *changed = true;
    return json_object_set_new(order, "type", json_string("ASCENDING")) == 0 ? VARVE_OK
                                                                             : error_no_memory(err);
}

/* DuckDB's histogram of two arguments counts the numbers of the bins. "#1" to "#3" are low, high
 * and bins. */
#define BIN_COUNT                                                                                  \
    "CASE WHEN \"#1\"::DOUBLE < \"#2\"::DOUBLE AND isfinite(\"#2\"::DOUBLE - \"#1\"::DOUBLE) AND " \
    "\"#3\"::DOUBLE = \"#3\"::BIGINT AND \"#3\"::BIGINT BETWEEN 1 AND 10000 THEN \"#3\"::BIGINT "  \
    "ELSE error('histogram(x, low, high, bins) needs low below high, and 1 to 10000 bins') END"
#define BIN                                                                                \
    "CASE WHEN \"#0\"::DOUBLE BETWEEN \"#1\"::DOUBLE AND \"#2\"::DOUBLE THEN "             \
    "least(floor((\"#0\"::DOUBLE - \"#1\"::DOUBLE) / (\"#2\"::DOUBLE - \"#1\"::DOUBLE) * " \
    "\"#3\"::BIGINT)::BIGINT, \"#3\"::BIGINT - 1) END"
#define COUNTS "list_resize(coalesce(map_values(\"#0\")::BIGINT[], []), " BIN_COUNT ", 0)"

static varve_status expand_histogram(varve_sql *sql, json_t *call, varve_error *err)
{
    json_t *written = json_deep_copy(call);
    struct pattern pattern = {BIN};
    varve_status rc;

    if (!written)
        return error_no_memory(err);
    for (size_t i = 0; i < 4; i++) {
        pattern.arguments[i] = tree_argument(written, i);
        if (*tree_text(tree_item(call, "arguments", i), "name"))
            TRY_DONE(error_set(err, VARVE_INVALID, "write histogram(x, low, high, bins)"));
    }
    TRY_DONE(expand_pattern(sql, &pattern, tree_argument(call, 0), err));
    pattern.text = "range(" BIN_COUNT ")";
    TRY_DONE(expand_pattern(sql, &pattern, tree_argument(call, 1), err));
    while (tree_count(call, "arguments") > 2)
        json_array_remove(json_object_get(call, "arguments"), 2);
    pattern.text = COUNTS;
    pattern.arguments[0] = call;
    rc = expand_pattern(sql, &pattern, call, err);
done:
    json_decref(written);
    return rc;
}

varve_status expand_series(varve_sql *sql, json_t *call, bool *changed, varve_error *err)
{
    if (expand_calls(sql, call, DECAY_FUNCTION))
        return expand_ewma(call, changed, err);
    if (expand_calls(sql, call, "histogram") && tree_count(call, "arguments") == 4) {
        *changed = true;
        return expand_histogram(sql, call, err);
    }
    for (const struct series_window *each = windows; each < windows + COUNT_OF(windows); each++) {
        if (expand_calls(sql, call, each->names[0]) ||
            (each->names[1] && expand_calls(sql, call, each->names[1]))) {
            *changed = true;
            return expand_window(sql, each, call, err);
        }
    }
    return VARVE_OK;
}
