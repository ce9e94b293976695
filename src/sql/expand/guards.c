/* A function over steps takes the readings that it is given for neighbours. These guards refuse a
 * query that deals the readings of one series out in a way that makes that false. */
#include "sql/plan/expand.h"

#include <strings.h>

#include "base/mem.h"
#include "sql/function/functions.h"

#define SPAN(low, high) \
    "CASE WHEN " low " OVER () IS NOT NULL THEN row(" low " OVER (), " high " OVER ()) END"
#define SPAN_OF_ROWS SPAN("min(\"#0\")", "max(\"#0\")")
#define SPAN_OF_GROUPS SPAN("min(min(\"#0\"))", "max(max(\"#0\"))")

static bool is_separate(const json_t *call)
{
    const json_t *literal = json_object_get(tree_named_argument(call, SEPARATE), "literal");

    return strcmp(tree_text(literal, "text"), "true") == 0;
}

static json_t *filter_of(const json_t *call)
{
    const char *key = tree_is_class(call, "WINDOW") ? "filter_expr" : "filter";

    return tree_has(call, key) ? json_object_get(call, key) : NULL;
}

/* Filters. */

/* Whether the expression does not use the time, or never falls while that rises. */
static bool rises_with(json_t *node, json_t *time)
{
    static const char *const rising[] = {"date_trunc", "time_bucket", "timezone", "year",
                                         "epoch",      "epoch_ms",    "epoch_us", "epoch_ns",
                                         "date",       "+",           "-"};
    const char *type = tree_text(json_object_get(node, "type_expr"), "type_name");
    bool rises = false;

    if (origin_same(node, time) || !origins_meet(node, time))
        return true;
    if (strcasecmp(type, "DATE") == 0 || strncasecmp(type, "TIMESTAMP", strlen("TIMESTAMP")) == 0)
        return rises_with(json_object_get(node, "child"), time);
    for (size_t i = 0; i < COUNT_OF(rising); i++)
        rises |= strcasecmp(tree_text(node, "function_name"), rising[i]) == 0;

    size_t uses = 0;
    for (size_t i = 0; rises && i < tree_count(node, "arguments"); i++) {
        uses += origins_meet(tree_argument(node, i), time);
        rises = uses <= 1 && rises_with(tree_argument(node, i), time);
    }
    return rises;
}

static enum verdict judge_keeps_one_stretch(json_t *node, void *time)
{
    static const char *const operands[] = {"left", "right", "input", "lower", "upper"};

    if (tree_is(node, "CONJUNCTION_AND"))
        return VERDICT_LOOK_INSIDE;
    if (!origins_meet(node, time) || tree_is(node, "OPERATOR_IS_NOT_NULL"))
        return VERDICT_YES;

    bool keeps = tree_is_class(node, "BETWEEN") ||
                 (tree_is_class(node, "COMPARISON") && !tree_is(node, "COMPARE_NOTEQUAL") &&
                  !tree_is(node, "COMPARE_DISTINCT_FROM"));
    for (size_t i = 0; keeps && i < COUNT_OF(operands); i++)
        keeps = rises_with(json_object_get(node, operands[i]), time);
    return keeps ? VERDICT_YES : VERDICT_NO;
}

varve_status expand_check_filter(struct tracer *tracer, const struct scope *scope,
                                 const json_t *call, varve_error *err)
{
    if (!filter_of(call) || is_separate(call))
        return VARVE_OK;

    json_t *time = origin_of(tracer, scope, expand_time_argument(call));
    json_t *filter = origin_of(tracer, scope, filter_of(call));
    const bool keeps_one = tree_all(filter, judge_keeps_one_stretch, time);

    json_decref(filter);
    json_decref(time);
    if (keeps_one || tracer->status != VARVE_OK)
        return tracer->status;
    return error_set(err, VARVE_INVALID,
                     "%s would count the times that its FILTER leaves out, as one long step; "
                     "filter by a range of time, or group by time buckets and filter those in an "
                     "outer query",
                     tree_text(call, "function_name"));
}

/* Labels. */

struct labels {
    struct tracer *tracer;
    const struct scope *scope;
    json_t *time; /* Its origin. */
    bool is_of_one_series;
};

/* Where a table declares no series key, any column that could be a name may be one. */
static bool tells_series_apart(const struct pin *pin, int column)
{
    const varve_contract *contract = varve_view_contract(pin->view);
    const struct field *field = &pin->schema.fields[column];
    const char *const *names;

    if (varve_contract_series_key(contract, &names) == 0)
        return !type_is_floating(&field->type) && field->type.kind != TYPE_BOOLEAN;
    for (size_t i = varve_contract_sort_columns(contract, &names); i-- > 0;) {
        if (strcmp(names[i], field->name) == 0)
            return true;
    }
    return false;
}

static enum verdict judge_is_no_label(json_t *node, void *context)
{
    const struct labels *self = context;
    int column;

    if (tree_is(node, "GROUPING_FUNCTION") || origin_is_window(node))
        return VERDICT_YES;
    if (!tree_is_class(node, "ORIGIN"))
        return VERDICT_LOOK_INSIDE;
    if (origins_meet(node, self->time))
        return VERDICT_NO;

    const struct pin *pin = origin_lake_column(self->tracer->sql, node, &column);
    return !self->is_of_one_series || (pin && tells_series_apart(pin, column)) ? VERDICT_YES
                                                                               : VERDICT_NO;
}

/* Adds to `out` the partitions that keep each series whole. */
static varve_status drop_labels(struct labels *self, const json_t *partitions, json_t *out,
                                varve_error *err)
{
    for (size_t i = 0; i < json_array_size(partitions); i++) {
        json_t *origin = origin_of(self->tracer, self->scope, json_array_get(partitions, i));
        const bool is_kept = tree_all(origin, judge_is_no_label, self);

        json_decref(origin);
        if (is_kept && json_array_append(out, json_array_get(partitions, i)) != 0)
            return error_no_memory(err);
    }
    return self->tracer->status;
}

/* Turns `out` into the first and last time of the call's series, within some partitions. */
static varve_status write_span(varve_sql *sql, const json_t *call, const json_t *partitions,
                               json_t *out, varve_error *err)
{
    const bool is_window = tree_is_class(call, "WINDOW");
    json_t *series = json_deep_copy(tree_named_argument(call, "#series"));
    json_t *time = json_deep_copy(expand_time_argument(call));
    json_t *all = json_deep_copy(partitions);
    struct pattern filtered = {"CASE WHEN \"#1\" THEN \"#0\" END", {time, filter_of(call)}};
    varve_status rc;

    if (!time || !all ||
        (tree_named_argument(call, "#series") && json_array_append(all, series) != 0))
        TRY_DONE(error_no_memory(err));
    if (filter_of(call))
        TRY_DONE(expand_pattern(sql, &filtered, time, err));
    filtered.arguments[0] = series;
    filtered.text = filter_of(call) ? "min(\"#0\") FILTER (\"#1\")" : "min(\"#0\")";
    if (series && !is_window)
        TRY_DONE(expand_pattern(sql, &filtered, series, err));
    rc = expand_pattern(
        sql, &(struct pattern){is_window ? SPAN_OF_ROWS : SPAN_OF_GROUPS, {time}, all}, out, err);
done:
    json_decref(all);
    json_decref(time);
    json_decref(series);
    return rc;
}

varve_status expand_make_guard(struct tracer *tracer, const struct scope *scope, const json_t *call,
                               const json_t *partitions, json_t **guard, varve_error *err)
{
    *guard = NULL;
    if (!json_array_size(partitions) || is_separate(call))
        return VARVE_OK;

    struct labels labels = {tracer, scope, origin_of(tracer, scope, expand_time_argument(call)),
                            tree_named_argument(call, "#series") ||
                                expand_groups_by_series(tracer, scope, expand_time_argument(call))};
    json_t *whole = json_array();
    json_t *spans = json_pack("[{}{}]");
    varve_status rc;

    TRY_DONE(whole && spans ? drop_labels(&labels, partitions, whole, err) : error_no_memory(err));
    if (json_array_size(whole) == json_array_size(partitions))
        goto done;
    TRY_DONE(write_span(tracer->sql, call, partitions, json_array_get(spans, 0), err));
    TRY_DONE(write_span(tracer->sql, call, whole, json_array_get(spans, 1), err));
    *guard = json_incref(spans);
done:
    json_decref(spans);
    json_decref(whole);
    json_decref(labels.time);
    return rc;
}

varve_status expand_apply_guard(varve_sql *sql, const json_t *guard, json_t *call, varve_error *err)
{
    static const char text[] =
        "CASE WHEN varve_refuse_division(\"#1\" <> \"#2\") IS NULL THEN \"#0\" END";
    json_t *yes = json_pack("{sssss{ssss}}", "class", "CONSTANT", "type", "VALUE_CONSTANT",
                            "literal", "kind", "BOOLEAN", "text", "true");
    json_t *given = tree_named_argument(call, SEPARATE);

    /* A prepared statement is spelled out again, and needs no second guard. */
    if (!tree_named_argument(call, "#gives"))
        json_decref(yes);
    else if (given ? !tree_replace(given, yes) : !tree_add_argument(call, SEPARATE, yes))
        return error_no_memory(err);
    return expand_pattern(
        sql, &(struct pattern){text, {call, json_array_get(guard, 0), json_array_get(guard, 1)}},
        call, err);
}
