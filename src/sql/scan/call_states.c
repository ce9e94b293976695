/* The states that the scan keeps for a call of an aggregate, and the expression that makes the
 * call's value of them. */
#include "sql/scan/call.h"

#include <stdio.h>
#include <strings.h>

#include "base/intern.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "scan/aggregate/moments.h"
#include "sql/function/functions.h"
#include "sql/scan/translate.h"

/* A smaller table is quick either way. */
#define FEWEST_ROWS_TO_SAMPLE 1000000
#define SAMPLE_ROWS 4096

typedef const struct expression *input;

/* One call, while it is divided. */
struct division {
    struct scan_calls *calls;
    struct arena arena;
    const json_t *call;
    const char *name;
    input filter; /* May be NULL. */
};

#define IS_ANY(name, ...) is_any(name, (const char *const[]){__VA_ARGS__, NULL})

static bool is_any(const char *name, const char *const *names)
{
    while (*names && strcasecmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

static bool is_of_two(const char *function)
{
    const enum statistic statistic = statistic_find(function);

    return (statistic >= STATISTIC_COVAR_SAMP && statistic < STATISTIC_COUNT) ||
           IS_ANY(function, "comoments", "arg_min", "arg_max");
}

/* The output that holds this aggregate, which is added unless the scan computes it already. It
 * takes over `argument`. */
static json_t *add_output(struct route *route, const char *function, const char *column,
                          json_t *argument)
{
    json_t *wanted = json_pack("[ooo]", tree_make_string(function),
                               column ? tree_make_string(column) : NULL, argument);
    const size_t count = json_array_size(route->aggregates);
    size_t i = 0;
    char name[32];

    while (i < count && !tree_same(json_array_get(route->aggregates, i), wanted))
        i++;
    snprintf(name, sizeof name, "#aggregate%zu", i);

    const bool is_there =
        wanted && (i < count || (json_array_append(route->aggregates, wanted) == 0 &&
                                 json_array_append_new(route->outputs, json_string(name)) == 0));
    json_decref(wanted);
    return is_there ? tree_make_column(name) : NULL;
}

/* Inputs. All these take NULL for one that the scan cannot evaluate, and pass it on. */

static const char *text_of(struct arena *arena, input value)
{
    if (!value)
        return NULL;
    return value->op == EXPRESSION_COLUMN ? value->field.name : translate_text(arena, value);
}

static input apply(struct division *self, const char *name, const input *arguments, size_t count)
{
    input result = NULL;

    for (size_t i = 0; i < count; i++) {
        if (!arguments[i])
            return NULL;
    }
    return expression_call(&self->arena, slice_of_text(name), arguments, count, &result, NULL)
               ? NULL
               : result;
}

static input cast(struct division *self, input value, enum type_kind kind)
{
    return value && !expression_cast(&self->arena, value, type_primitive(kind), &value, NULL)
               ? value
               : NULL;
}

static input constant(struct division *self, const struct type *type, struct value value)
{
    input result = NULL;

    return expression_constant(&self->arena, type, value, &result, NULL) ? NULL : result;
}

static input only_where(struct division *self, input condition, input value)
{
    return apply(self, "if", (input[]){condition, value, constant(self, NULL, VALUE_NULL)}, 3);
}

static input only_with(struct division *self, input other, input value)
{
    return apply(
        self, "if",
        (input[]){apply(self, "isnull", &other, 1), constant(self, NULL, VALUE_NULL), value}, 3);
}

static input read_input(struct division *self, const json_t *expression)
{
    return translate_tree(self->calls->grouping->select, expression, &self->arena);
}

/* Each function here skips nulls, so the FILTER makes the other rows null. */
static input read_value(struct division *self, const json_t *expression)
{
    const input value = read_input(self, expression);

    return self->filter ? only_where(self, self->filter, value) : value;
}

static bool is_number(input value)
{
    return value && type_is_number(&value->field.type);
}

/* Outputs. */

static json_t *make_state(struct division *self, const char *function, input value,
                          const char *more)
{
    return add_output(self->calls->route, function, text_of(&self->arena, value),
                      more ? tree_make_string(more) : NULL);
}

/* For the functions whose partial results combine by another aggregate. */
static json_t *make_folded(struct division *self, const char *fold, json_t *state)
{
    return self->calls->is_final ? state : tree_make_call(fold, state);
}

static json_t *make_count(struct division *self, json_t *state)
{
    if (self->calls->is_final)
        return state;
    return tree_make_cast(tree_make_coalesce(tree_make_call("sum", state), tree_make_integer(0)),
                          "BIGINT");
}

static json_t *make_sum(struct division *self, input value)
{
    json_t *state = is_number(value) ? make_state(self, "sum", value, "") : NULL;

    if (state && type_is_integer(&value->field.type))
        state = tree_make_cast(state, "HUGEINT");
    return make_folded(self, "sum", state);
}

static json_t *make_mean(struct division *self, input value)
{
    if (self->calls->is_final)
        return is_number(value) ? make_state(self, "avg", value, "") : NULL;

    /* The session may have asked for integer division. */
    json_t *total = tree_make_cast(make_sum(self, value), "DOUBLE");
    return tree_make_operator("/", total,
                              tree_make_call("sum", make_state(self, "count", value, "")));
}

static json_t *make_merged(json_t *state, const char *wanted)
{
    json_t *call = tree_make_call(COMBINE_FUNCTION, tree_make_call("list", state));

    if (tree_add_argument(call, NULL, tree_make_string(wanted)))
        return call;
    json_decref(call);
    return NULL;
}

static json_t *make_statistic(struct division *self, const char *name, input y, input x)
{
    const bool of_two = is_of_two(name);
    const char *second = of_two ? text_of(&self->arena, x) : "";

    if (!is_number(y) || (of_two && !is_number(x)))
        return NULL;
    if (self->calls->is_final)
        return make_state(self, name, y, second);
    return make_merged(make_state(self, of_two ? "comoments" : "moments", y, second), name);
}

/* A plain literal from 0 to 1; one with an exponent would be a double, and round otherwise. */
static const char *read_fraction(const json_t *expression)
{
    const json_t *literal = json_object_get(expression, "literal");
    const char *text = tree_text(literal, "text");
    int128 parts;

    return IS_ANY(tree_text(literal, "kind"), "NUMERIC", "INTEGER") && !strpbrk(text, "eE") &&
                   decimal_parse(slice_of_text(text), 10, 9, &parts) && parts >= 0 &&
                   parts <= 1000000000
               ? text
               : NULL;
}

static json_t *make_quantile(struct division *self, const char *name, input value,
                             const char *fraction)
{
    static const char *const spellings[] = {[TYPE_INT] = "INTEGER",
                                            [TYPE_LONG] = "BIGINT",
                                            [TYPE_FLOAT] = "FLOAT",
                                            [TYPE_DOUBLE] = "DOUBLE"};
    const bool is_exact = !IS_ANY(name, "approx_quantile");

    if (!is_number(value) || !fraction || (is_exact && !self->calls->is_final))
        return NULL;

    const enum type_kind kind = value->field.type.kind;
    if (kind == TYPE_DECIMAL || (!is_exact && kind == TYPE_LONG))
        return NULL;

    json_t *result = self->calls->is_final
                         ? make_state(self, name, value, fraction)
                         : make_merged(make_state(self, "sketch", value, ""), fraction);
    return kind == TYPE_FLOAT || !is_exact ? tree_make_cast(result, spellings[kind]) : result;
}

/* The calls for a list of fractions share one state in the scan. */
static json_t *make_quantiles(struct division *self, const json_t *of, const json_t *fractions)
{
    const char *name = IS_ANY(self->name, "quantile", "quantile_disc") ? "quantile_disc"
                       : IS_ANY(self->name, "quantile_cont")           ? "quantile_cont"
                                                                       : "approx_quantile";
    const size_t count = tree_count(fractions, "arguments");
    const input value = read_value(self, of);

    if (!count || !tree_is_call(fractions, "list_value", count))
        return make_quantile(self, name, value, read_fraction(fractions));

    json_t *list = tree_make_empty_call("list_value");
    for (size_t i = 0; list && i < count; i++) {
        if (!tree_add_argument(
                list, NULL,
                make_quantile(self, name, value, read_fraction(tree_argument(fractions, i))))) {
            json_decref(list);
            return NULL;
        }
    }

    /* No values give null, and not a list of nulls. */
    json_t *is_there = json_pack("{sssss[o]}", "class", "OPERATOR", "type", "OPERATOR_IS_NOT_NULL",
                                 "children", json_deep_copy(tree_argument(list, 0)));
    return json_pack("{sssss[{soso}]so}", "class", "CASE", "type", "CASE_EXPR", "case_checks",
                     "when_expr", is_there, "then_expr", list, "else_expr", tree_make_null());
}

static bool is_time(const struct division *self, input value)
{
    const struct pin *pin = self->calls->grouping->select->pin;

    return value && value->op == EXPRESSION_COLUMN && pin->time_column >= 0 &&
           strcmp(value->field.name, pin->schema.fields[pin->time_column].name) == 0;
}

/* Among readings of one time only the scan knows which is the first. */
static json_t *make_pick(struct division *self, bool is_least, input value, input by)
{
    const char *name = is_least ? "arg_min" : "arg_max";

    if (is_time(self, by))
        return self->calls->is_final ? make_state(self, is_least ? "first" : "last", value, "")
                                     : NULL;
    if (!by || value_has_bytes(&by->field.type) || by->field.type.kind == TYPE_DECIMAL)
        return NULL;

    json_t *pick =
        make_folded(self, name, make_state(self, name, value, text_of(&self->arena, by)));
    if (self->calls->is_final ||
        tree_add_argument(
            pick, NULL, make_state(self, is_least ? "min" : "max", only_with(self, value, by), "")))
        return pick;
    json_decref(pick);
    return NULL;
}

static json_t *divide_of_one(struct division *self, input value)
{
    const char *name = self->name;
    const bool is_boolean = value && value->field.type.kind == TYPE_BOOLEAN;

    if (IS_ANY(name, "count"))
        return make_count(self, make_state(self, "count", value, ""));
    if (IS_ANY(name, "sum") || (is_boolean && IS_ANY(name, "count_if", "countif")))
        return make_sum(self, is_boolean ? cast(self, value, TYPE_INT) : value);
    if (IS_ANY(name, "avg", "mean"))
        return make_mean(self, value);
    if (IS_ANY(name, "min") || (is_boolean && IS_ANY(name, "bool_and")))
        return make_folded(self, "min", make_state(self, "min", value, ""));
    if (IS_ANY(name, "max") || (is_boolean && IS_ANY(name, "bool_or")))
        return make_folded(self, "max", make_state(self, "max", value, ""));
    if (IS_ANY(name, "median"))
        return make_quantile(self, "quantile_cont", value, "0.5");
    name = IS_ANY(name, "stddev") ? "stddev_samp" : IS_ANY(name, "variance") ? "var_samp" : name;
    return statistic_find(name) < STATISTIC_COVAR_SAMP ? make_statistic(self, name, value, NULL)
                                                       : NULL;
}

static json_t *divide_of_two(struct division *self, const json_t *first, const json_t *second)
{
    const char *name = self->name;
    const bool is_least = IS_ANY(name, "arg_min", "argmin", "min_by");

    if (IS_ANY(name, "quantile", "quantile_disc", "quantile_cont", "approx_quantile"))
        return make_quantiles(self, first, second);

    const input y = read_value(self, first);
    const input x = y ? read_input(self, second) : NULL;
    if (is_least || IS_ANY(name, "arg_max", "argmax", "max_by"))
        return make_pick(self, is_least, y, x);
    if (!is_number(y) || !is_number(x))
        return NULL;
    if (IS_ANY(name, "regr_count"))
        return tree_make_cast(
            make_count(self, make_state(self, "count", only_with(self, x, y), "")), "UINTEGER");
    if (IS_ANY(name, "regr_avgx"))
        return make_mean(self, only_with(self, y, cast(self, x, TYPE_DOUBLE)));
    if (IS_ANY(name, "regr_avgy"))
        return make_mean(self, only_with(self, x, cast(self, y, TYPE_DOUBLE)));
    return statistic_find(name) < STATISTIC_COUNT && is_of_two(name)
               ? make_statistic(self, name, y, x)
               : NULL;
}

static json_t *divide_count_of_rows(struct division *self)
{
    const input yes = constant(self, type_primitive(TYPE_BOOLEAN), (struct value){.integer = 1});

    if (self->filter)
        return make_count(self, make_state(self, "count", only_where(self, self->filter, yes), ""));
    return make_count(self, add_output(self->calls->route, "count", "", tree_make_string("")));
}

/* `call` has no FILTER. */
static json_t *divide(struct division *self)
{
    const struct lake_select *select = self->calls->grouping->select;
    const json_t *call = self->call;
    const json_t *orders = json_object_get(call, "order_bys");
    const json_t *order = tree_item(orders, "orders", 0);
    const json_t *first = tree_argument(call, 0);
    const int column = lake_select_column(select, first);
    int64_t number;

    /* As percentile_cont(fraction) WITHIN GROUP (ORDER BY value) is parsed. */
    if (order) {
        const bool rises = tree_is(order, "ASCENDING") ||
                           (tree_is(order, "ORDER_DEFAULT") && select->sql->sorts_ascending);

        return rises && tree_count(orders, "orders") == 1 && tree_is_call(call, self->name, 1) &&
                       IS_ANY(self->name, "quantile_cont", "quantile_disc")
                   ? make_quantiles(self, json_object_get(order, "expression"), first)
                   : NULL;
    }
    if (tree_is_call(call, "count_star", 0) ||
        (tree_is_call(call, "count", 1) && tree_integer(first, &number)))
        return divide_count_of_rows(self);
    if (tree_is_call(call, "count", 1) && column >= 0 && !self->filter &&
        !type_is_nested(&select->pin->schema.fields[column].type)) {
        return make_count(self, add_output(self->calls->route, "count",
                                           select->pin->schema.fields[column].name,
                                           tree_make_string("")));
    }
    if (tree_is_call(call, self->name, 1))
        return divide_of_one(self, read_value(self, first));
    return tree_is_call(call, self->name, 2) ? divide_of_two(self, first, tree_argument(call, 1))
                                             : NULL;
}

json_t *scan_calls_add(struct scan_calls *calls, const json_t *call)
{
    json_t *unfiltered = json_copy((json_t *)call);
    struct division self = {calls, .call = unfiltered, .name = tree_text(call, "function_name")};
    json_t *result = NULL;
    struct scan_call by_time;

    if (calls->is_final && scan_call_read(calls->grouping, call, &by_time)) {
        result = add_output(calls->route, by_time.function, by_time.column->name,
                            scan_call_make_argument(&by_time));
    } else if (unfiltered) {
        json_object_del(unfiltered, "filter");
        self.filter = cast(&self, read_input(&self, json_object_get(call, "filter")), TYPE_BOOLEAN);
        result = self.filter || !tree_has(call, "filter") ? divide(&self) : NULL;
    }
    json_decref(unfiltered);
    arena_reset(&self.arena);
    return result;
}

/* Groups. */

/* Measurements and times seldom repeat, unless they are rounded or chosen from constants. */
static bool may_repeat(input value)
{
    const struct type *type = &value->field.type;
    bool all_do = value->op != EXPRESSION_COLUMN;

    if ((!type_is_floating(type) && !type_is_timestamp(type) && type->kind != TYPE_TIME) ||
        (value->op >= EXPRESSION_FLOOR && value->op <= EXPRESSION_ROUND))
        return true;
    for (size_t i = 0; i < value->argument_count; i++)
        all_do &= may_repeat(value->arguments[i]);
    return all_do;
}

static bool is_mostly_distinct(const struct ArrowArray *column, const struct type *type)
{
    const size_t width = type_width(type);
    const uint8_t *bytes = column->buffers[width ? 1 : 2];
    const int32_t *offsets = column->buffers[1];
    struct intern seen = {0};
    uint32_t id;

    for (size_t i = 0; column->length >= SAMPLE_ROWS && i < SAMPLE_ROWS; i++) {
        const size_t row = (size_t)column->offset + i;
        const struct slice value =
            width ? slice_of(bytes + row * width, width)
                  : slice_of(bytes + offsets[row], (size_t)(offsets[row + 1] - offsets[row]));

        if (intern_add(&seen, value, &id, NULL) != VARVE_OK)
            break;
    }

    const size_t count = seen.count;
    intern_reset(&seen);
    return count > SAMPLE_ROWS - SAMPLE_ROWS / 16;
}

/* Such as an order's number, by which DuckDB groups faster alone. A guess from the first rows. */
static bool looks_unique(const struct pin *pin, input value)
{
    const varve_scan_options options = {sizeof options, &value->field.name, 1, .any_order = true};
    struct ArrowArrayStream stream = {0};
    struct ArrowArray batch = {0};
    varve_scan *scan = NULL;
    bool is_unique = false;

    if (value->op != EXPRESSION_COLUMN || value->field.type.kind == TYPE_BOOLEAN ||
        varve_view_stored_rows(pin->view) < FEWEST_ROWS_TO_SAMPLE)
        return false;
    if (varve_scan_open(pin->view, &options, &scan, NULL) == VARVE_OK &&
        varve_scan_worker(scan, &stream, NULL) == VARVE_OK) {
        if (stream.get_next(&stream, &batch) == 0 && batch.release) {
            is_unique = is_mostly_distinct(batch.children[0], &value->field.type);
            batch.release(&batch);
        }
        stream.release(&stream);
    }
    varve_scan_close(scan);
    return is_unique;
}

json_t *scan_calls_add_group(struct scan_calls *calls, const json_t *expression)
{
    struct route *route = calls->route;
    const size_t count = json_array_size(route->column_names);
    struct arena arena = {0};
    const input value = translate_tree(calls->grouping->select, expression, &arena);
    const char *text = value && may_repeat(value) ? text_of(&arena, value) : NULL;
    json_t *output = NULL;
    size_t i = 0;

    while (text && i < count &&
           strcmp(json_string_value(json_array_get(route->column_names, i)), text) != 0)
        i++;

    const bool is_column = text && lake_select_column(calls->grouping->select, expression) >= 0;
    const char *name = is_column ? text : arena_format(&arena, "#group%zu", i);
    if (text && name && (is_column || value->op != EXPRESSION_COLUMN) &&
        (i < count || !looks_unique(calls->grouping->select->pin, value)) &&
        (i < count || (json_array_append_new(route->column_names, json_string(text)) == 0 &&
                       json_array_insert_new(route->outputs, i, json_string(name)) == 0))) {
        output = tree_make_column(name);
        route->partial_groups = !calls->is_final;
    }
    arena_reset(&arena);
    return output;
}

/* Types. */

const struct type *scan_input_type(const struct type *schema, struct arena *arena, const char *text)
{
    const int column = type_find_name(schema, text);
    input value;

    if (column >= 0)
        return &schema->fields[column].type;
    return expression_parse(arena, text, schema, &value, NULL) ? NULL : &value->field.type;
}

bool scan_call_complete(const struct pin *pin, struct arena *arena, varve_aggregate *aggregate,
                        struct type *type)
{
    const char *name = aggregate->function;
    const struct measure *measure = measure_find(name);
    const struct type *of =
        aggregate->column ? scan_input_type(&pin->schema, arena, aggregate->column) : NULL;

    if (is_of_two(name)) {
        aggregate->second = aggregate->argument;
        aggregate->argument = NULL;
    }
    *type = *type_primitive(TYPE_LONG);
    if (!of || (measure && pin->time_column < 0) || IS_ANY(name, "count"))
        return IS_ANY(name, "count");
    if (measure)
        *type = *measure_result_type(measure, pin->schema.fields[pin->time_column].type.kind);
    else if (IS_ANY(name, "moments", "comoments", "sketch"))
        *type = *type_primitive(TYPE_BINARY);
    else if (IS_ANY(name, "sum") && !type_is_floating(of))
        *type = (struct type){TYPE_DECIMAL, DECIMAL_MAX_DIGITS, of->scale};
    else if (IS_ANY(name, "sum", "avg", "quantile_cont", "approx_quantile") ||
             statistic_find(name) < STATISTIC_COUNT)
        *type = *type_primitive(TYPE_DOUBLE);
    else
        *type = *of;
    return true;
}
