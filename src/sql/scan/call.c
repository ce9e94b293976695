/* The calls that go by the table's time. call_states.c has the rest. */
#include "sql/scan/call.h"

#include "base/mem.h"
#include "scan/aggregate/measure.h"
#include "sql/plan/expand.h"

enum spelling {
    OF_VALUE_AND_TIME,
    OF_TIME_AND_VALUE,
    OF_TIME_VALUE_AND_MOMENT
};

static const struct {
    const char *in_sql;
    const char *in_scan;
    enum spelling spelling;
} functions[] = {
    {"arg_min_null", "first_row", OF_VALUE_AND_TIME},
    {"arg_max_null", "last_row", OF_VALUE_AND_TIME},
    {"first", "first", OF_TIME_AND_VALUE},
    {"last", "last", OF_TIME_AND_VALUE},
    {"value_at", "value_at", OF_TIME_VALUE_AND_MOMENT},
};

static const struct field *field_of(const struct lake_select *select, const json_t *expression)
{
    const int column = lake_select_column(select, expression);

    return column < 0 ? NULL : &select->pin->schema.fields[column];
}

static bool is_time(const struct lake_select *select, const json_t *expression)
{
    return select->pin->time_column >= 0 &&
           lake_select_column(select, expression) == select->pin->time_column;
}

static bool is_constant(const json_t *expression)
{
    return tree_all((json_t *)expression, tree_judge_pure, NULL);
}

/* The scan has the last word, but by then DuckDB may have given out rows of other reads. */
static bool scan_can_compute(const struct scan_call *call)
{
    const struct type *type = call->column ? &call->column->type : NULL;

    return type && !type_is_nested(type) && !(value_has_bytes(type) && type->flavor);
}

/* The moment goes to the scan as a time in UTC, in microseconds. */
static bool can_pass_moment(const struct lake_select *select, const json_t *call)
{
    const enum type_kind kind = select->pin->schema.fields[select->pin->time_column].type.kind;

    return select->sql->in_utc && (kind == TYPE_TIMESTAMP || kind == TYPE_TIMESTAMPTZ) &&
           is_constant(tree_argument(call, 2));
}

/* Which of the first two arguments is the value. The time comes first unless only the second is
 * one. */
static size_t value_position(const struct lake_select *select, const json_t *call)
{
    const struct field *first = field_of(select, tree_argument(call, 0));

    return !first || expand_is_time(&first->type);
}

static bool read_listed(const struct lake_select *select, const json_t *call, struct scan_call *out)
{
    static const size_t argument_counts[] = {2, 2, 3};

    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        const enum spelling spelling = functions[i].spelling;
        const size_t value = spelling >= OF_TIME_AND_VALUE ? value_position(select, call) : 0;

        if (!tree_is_call(call, functions[i].in_sql, argument_counts[spelling]))
            continue;
        *out =
            (struct scan_call){functions[i].in_scan, field_of(select, tree_argument(call, value)),
                               tree_argument(call, 2)};
        return is_time(select, tree_argument(call, !value)) &&
               (!out->argument || can_pass_moment(select, call)) && scan_can_compute(out);
    }
    return false;
}

/* first(value ORDER BY time) and the like, which unlike arg_min do not skip nulls. */
static bool read_ordered(const struct lake_select *select, const json_t *call,
                         struct scan_call *out)
{
    const json_t *orders = json_object_get(call, "order_bys");
    const json_t *order = tree_item(orders, "orders", 0);
    const bool is_first = tree_is_call(call, "first", 1);
    const bool rises = tree_is(order, "ASCENDING") ||
                       (tree_is(order, "ORDER_DEFAULT") && select->sql->sorts_ascending);

    *out = (struct scan_call){is_first == rises ? "first_row" : "last_row",
                              field_of(select, tree_argument(call, 0))};
    return (is_first || tree_is_call(call, "last", 1)) && tree_count(orders, "orders") == 1 &&
           is_time(select, json_object_get(order, "expression")) && scan_can_compute(out);
}

static bool fixes_column(const struct lake_select *select, const json_t *condition, int column)
{
    const json_t *left = json_object_get(condition, "left");
    const json_t *right = json_object_get(condition, "right");
    bool fixes = tree_is(condition, "COMPARE_EQUAL") &&
                 ((lake_select_column(select, left) == column && is_constant(right)) ||
                  (lake_select_column(select, right) == column && is_constant(left)));

    for (size_t i = 0;
         tree_is(condition, "CONJUNCTION_AND") && i < tree_count(condition, "children"); i++)
        fixes |= fixes_column(select, tree_item(condition, "children", i), column);
    return fixes;
}

static bool groups_are_series(const struct grouping *grouping)
{
    const struct lake_select *select = grouping->select;

    for (int column = 0; column < (int)select->pin->schema.field_count; column++) {
        if (select->pin->is_key[column] && !grouping_has_key(grouping, column) &&
            !fixes_column(select, json_object_get(select->node, "where_clause"), column))
            return false;
    }
    return true;
}

static bool read_measure(const struct grouping *grouping, const struct measure *measure,
                         const json_t *call, struct scan_call *out)
{
    const struct lake_select *select = grouping->select;
    const size_t values = measure_takes_values(measure);
    const size_t value = values ? value_position(select, call) : 0;

    *out = (struct scan_call){measure->name, field_of(select, tree_argument(call, value)),
                              tree_argument(call, values + 1), measure->counts};
    if (!tree_is_call(call, measure->name, values + 1 + (out->argument && measure->argument)) ||
        !is_time(select, tree_argument(call, values - value)) || !out->column ||
        !is_constant(out->argument))
        return false;
    return (!values || measure_reads_type(measure, &out->column->type)) &&
           (measure->rule == RULE_EXTREMES || groups_are_series(grouping));
}

bool scan_call_read(const struct grouping *grouping, const json_t *call, struct scan_call *out)
{
    const struct measure *measure = measure_find(tree_text(call, "function_name"));

    if (tree_count(json_object_get(call, "order_bys"), "orders"))
        return read_ordered(grouping->select, call, out);
    if (measure)
        return read_measure(grouping, measure, call, out);
    return read_listed(grouping->select, call, out);
}

json_t *scan_call_make_argument(const struct scan_call *call)
{
    json_t *argument = json_deep_copy(call->argument);

    if (!call->argument)
        return tree_make_string("");
    if (strcmp(call->function, "value_at") == 0)
        argument = tree_make_cast(tree_make_cast(argument, "TIMESTAMPTZ"), "TIMESTAMP");
    return tree_make_cast(argument, "VARCHAR");
}
