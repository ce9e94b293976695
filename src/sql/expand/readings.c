/* The functions of a time and a value. Either may be written first. On a lake table they also get
 * the marks of origin.h, which DuckDB's rows lack: the order of readings that share a time, and
 * their series. */
#include "sql/plan/expand.h"

#include <strings.h>

#include "base/mem.h"
#include "sql/duck/types.h"
#include "sql/function/functions.h"

/* DuckDB folds the index while it binds, so each of these has the type of one argument. */
#define IS_SWAPPED "(NOT " IS_TIME("\"#0\"") " AND " IS_TIME("\"#1\"") ")::INTEGER"
#define THE_TIME "row(\"#0\", \"#1\")[1 + " IS_SWAPPED "]"
#define THE_VALUE "row(\"#0\", \"#1\")[2 - " IS_SWAPPED "]"

struct readings {
    struct tracer *tracer;
    const struct scope *scope;
    json_t *marked; /* For each time that has marks: [time, order, series]. */
    bool *changed;
};

bool expand_is_time(const struct type *type)
{
    return type->kind == TYPE_DATE || type_is_timestamp(type);
}

json_t *expand_time_argument(const json_t *call)
{
    json_t *named = tree_named_argument(call, "time");

    return named ? named : tree_argument(call, 0);
}

static bool is_one_of(const json_t *call, const char *const *names)
{
    while (*names && strcasecmp(tree_text(call, "function_name"), *names) != 0)
        names++;
    return *names != NULL;
}

/* The lake table and column that an expression just is, or NULL. */
static const struct pin *find_lake_column(const struct readings *self, const json_t *expression,
                                          int *column)
{
    json_t *origin = origin_of(self->tracer, self->scope, expression);
    const struct pin *pin = origin_lake_column(self->tracer->sql, origin, column);

    json_decref(origin);
    return pin;
}

json_t *expand_find_converted(const json_t *origin)
{
    const char *type = tree_text(json_object_get(origin, "type_expr"), "type_name");

    if (tree_is_call(origin, "timezone", 2))
        return tree_argument(origin, 1);
    return strcasecmp(type, "TIMESTAMP") == 0 || strcasecmp(type, "DATETIME") == 0 ||
                   strcasecmp(type, "TIMESTAMP_NS") == 0
               ? json_object_get(origin, "child")
               : NULL;
}

/* Puts the time first. With `by_duckdb`, also where only DuckDB knows the types. */
static varve_status put_time_first(const struct readings *self, json_t *call, bool by_duckdb,
                                   varve_error *err)
{
    json_t *arguments = json_object_get(call, "arguments");
    bool is_known[2];
    bool is_time[2];

    if (!tree_argument(call, 1) || *tree_text(json_array_get(arguments, 1), "name"))
        return VARVE_OK;
    for (size_t i = 0; i < 2; i++) {
        json_t *origin = origin_of(self->tracer, self->scope, tree_argument(call, i));
        const json_t *converted = expand_find_converted(origin);
        int column;
        const struct pin *pin =
            origin_lake_column(self->tracer->sql, converted ? converted : origin, &column);

        is_time[i] = pin && expand_is_time(&pin->schema.fields[column].type);
        is_known[i] = converted ? is_time[i] : pin != NULL;
        json_decref(origin);
    }
    if (is_time[0] || (is_known[1] && !is_time[1]))
        return VARVE_OK;
    if (is_known[0] && is_time[1]) {
        *self->changed = true;
        return json_array_insert(arguments, 0, json_array_get(arguments, 1)) == 0 &&
                       json_array_remove(arguments, 2) == 0
                   ? VARVE_OK
                   : error_no_memory(err);
    }
    if (!by_duckdb)
        return VARVE_OK;

    struct pattern pattern = {
        THE_TIME, {json_deep_copy(tree_argument(call, 0)), json_deep_copy(tree_argument(call, 1))}};
    varve_status rc = expand_pattern(self->tracer->sql, &pattern, tree_argument(call, 0), err);
    pattern.text = THE_VALUE;
    if (rc == VARVE_OK)
        rc = expand_pattern(self->tracer->sql, &pattern, tree_argument(call, 1), err);
    json_decref(pattern.arguments[0]);
    json_decref(pattern.arguments[1]);
    *self->changed = true;
    return rc;
}

static bool converts_to_utc(const varve_sql *sql, const json_t *conversion)
{
    const char *zone = tree_string(tree_argument(conversion, 0));

    return tree_is_class(conversion, "CAST") ? sql->in_utc : zone && strcasecmp(zone, "UTC") == 0;
}

/* Local time runs backwards when the clocks do, so a call goes by the instant behind it. */
static varve_status use_instant(const struct readings *self, json_t *call, varve_error *err)
{
    json_t *time = expand_time_argument(call);
    json_t *origin = time ? origin_of(self->tracer, self->scope, time) : NULL;
    const json_t *source = expand_find_converted(origin);
    int column;
    const struct pin *pin = origin_lake_column(self->tracer->sql, source, &column);
    const struct field *field = pin ? &pin->schema.fields[column] : NULL;
    varve_status rc = VARVE_OK;

    if (field && types_has_zone(&field->type)) {
        json_t *instant = origin_carry_column(self->tracer, self->scope, time, source);

        *self->changed |= instant != NULL;
        if (instant)
            rc = tree_replace(time, instant) ? VARVE_OK : error_no_memory(err);
        else if (self->tracer->status == VARVE_OK && !converts_to_utc(self->tracer->sql, origin))
            rc =
                error_set(err, VARVE_UNSUPPORTED,
                          "%s is given a local time, which runs backwards when the clocks do; give "
                          "it the column %s itself, and use the local time only to group by",
                          tree_text(call, "function_name"), field->name);
    }
    json_decref(origin);
    return rc == VARVE_OK ? self->tracer->status : rc;
}

static bool has_column(const struct readings *self, const char *clause, const json_t *time,
                       const struct pin *pin, int key)
{
    bool found = false;

    for (size_t i = 0; !found && i < tree_count(self->scope->query, clause); i++) {
        const json_t *item = tree_item(self->scope->query, clause, i);
        json_t *origin =
            tree_is_class(item, "COLUMN_REF") ? origin_of(self->tracer, self->scope, item) : NULL;
        int column;

        found = origin_lake_column(self->tracer->sql, origin, &column) == pin && column == key &&
                json_equal(json_object_get(origin, "path"), json_object_get(time, "path"));
        json_decref(origin);
    }
    return found;
}

bool expand_groups_by_series(struct tracer *tracer, const struct scope *scope, const json_t *time)
{
    const struct readings self = {tracer, scope};
    json_t *origin = origin_of(tracer, scope, time);
    int column;
    const struct pin *pin = origin_lake_column(tracer->sql, origin, &column);
    bool groups = pin != NULL;

    for (int key = 0; groups && key < (int)pin->schema.field_count; key++) {
        groups = !pin->is_key[key] || has_column(&self, "select_list", origin, pin, key) ||
                 has_column(&self, "group_expressions", origin, pin, key);
    }
    json_decref(origin);
    return groups;
}

/* Not if each group is one series, with one row for each time. */
static bool needs_marks(const struct readings *self, const json_t *call, const json_t *time)
{
    int column;
    const struct pin *pin = find_lake_column(self, time, &column);

    return !pin || pin->has_ties || tree_is_class(call, "WINDOW") ||
           tree_count(self->scope->query, "group_sets") > 1 ||
           !expand_groups_by_series(self->tracer, self->scope, time);
}

/* They are borrowed, and NULL if the time has none or needs none. */
static struct row_marks find_marks(const struct readings *self, const json_t *call,
                                   const json_t *time)
{
    struct row_marks marks = {0};

    if (!time || !needs_marks(self, call, time))
        return marks;
    for (size_t i = 0; i < json_array_size(self->marked); i++) {
        const json_t *known = json_array_get(self->marked, i);

        if (tree_same(json_array_get(known, 0), time))
            return (struct row_marks){json_array_get(known, 1), json_array_get(known, 2)};
    }
    if (!origin_carry_marks(self->tracer, self->scope, time, &marks))
        return marks;
    *self->changed = true;
    if (json_array_append_new(
            self->marked, json_pack("[ooo]", json_deep_copy(time), marks.order, marks.series)) == 0)
        return marks;
    self->tracer->status = error_no_memory(self->tracer->err);
    return (struct row_marks){0};
}

/* Either argument may turn out to be the time. */
static struct row_marks find_marks_of_either(const struct readings *self, const json_t *call)
{
    const struct row_marks marks = find_marks(self, call, expand_time_argument(call));
    int column;

    if (marks.order || find_lake_column(self, expand_time_argument(call), &column))
        return marks;
    return find_marks(self, call, tree_argument(call, 1));
}

/* Turns `time` into what arg_min or arg_max should go by. `moment` may be NULL. DuckDB refuses
 * IS NOT NULL anywhere beside *COLUMNS. */
static varve_status break_ties(const struct readings *self, json_t *time, json_t *tie,
                               json_t *moment, varve_error *err)
{
    const struct pattern pattern = {
        moment ? "CASE WHEN \"#0\" <= \"#2\" THEN row(\"#0\", \"#1\") END"
               : "CASE WHEN \"#0\" IS DISTINCT FROM NULL THEN row(\"#0\", \"#1\") END",
        {time, tie, moment}};

    *self->changed = true;
    return expand_pattern(self->tracer->sql, &pattern, time, err);
}

/* first, last and value_at are arg_min and arg_max, but for how they break ties. With OVER, the
 * parser has taken the first two for first_value and last_value. */
static varve_status expand_pick(const struct readings *self, json_t *call, const char *function,
                                varve_error *err)
{
    TRY(put_time_first(self, call, false, err));
    if (!tree_argument(call, 2))
        TRY(use_instant(self, call, err));

    json_t *order = find_marks_of_either(self, call).order;
    TRY(put_time_first(self, call, true, err));

    json_t *time = tree_argument(call, 0);
    json_t *value = tree_argument(call, 1);
    TRY(break_ties(self, time, order ? order : value, tree_argument(call, 2), err));
    if (json_object_set_new(call, "arguments",
                            json_pack("[{sO}{sO}]", "expression", value, "expression", time)) !=
            0 ||
        !expand_rename(call, function) ||
        (tree_is_class(call, "WINDOW") &&
         json_object_set_new(call, "type", json_string("WINDOW_AGGREGATE")) != 0))
        return error_no_memory(err);
    return VARVE_OK;
}

/* The groups of an aggregate are for expand_steps to guard. */
static varve_status guard_steps(const struct readings *self, json_t *call, varve_error *err)
{
    json_t *guard;

    TRY(expand_check_filter(self->tracer, self->scope, call, err));
    TRY(expand_make_guard(self->tracer, self->scope, call, json_object_get(call, "partitions"),
                          &guard, err));

    const varve_status rc =
        guard ? expand_apply_guard(self->tracer->sql, guard, call, err) : VARVE_OK;
    json_decref(guard);
    return rc;
}

static varve_status expand_measure(const struct readings *self, json_t *call,
                                   const struct measure *measure, varve_error *err)
{
    /* DuckDB keeps a prepared statement as it was spelled out. */
    if (tree_named_argument(call, "#gives"))
        return VARVE_OK;
    if (measure_takes_values(measure))
        TRY(put_time_first(self, call, false, err));
    if (measure != &MEASURES[MEASURE_M4])
        TRY(use_instant(self, call, err));

    const bool is_extreme = measure->rule == RULE_EXTREMES;
    const struct row_marks marks = is_extreme ? find_marks_of_either(self, call)
                                              : find_marks(self, call, expand_time_argument(call));
    if (is_extreme)
        TRY(put_time_first(self, call, true, err));
    if (marks.order &&
        (!tree_add_argument(call, "#order", json_deep_copy(marks.order)) ||
         (!is_extreme && !tree_add_argument(call, "#series", json_deep_copy(marks.series)))))
        return error_no_memory(err);
    if (tree_is(self->scope->query, "PIVOT"))
        return VARVE_OK;
    *self->changed = true;
    if (!tree_add_argument(call, "#gives", tree_make_integer(GIVES_FIGURE)))
        return error_no_memory(err);
    return measure_follows(measure) && expand_time_argument(call) ? guard_steps(self, call, err)
                                                                  : VARVE_OK;
}

static json_t *orders_of(const json_t *call)
{
    return tree_is_class(call, "WINDOW")
               ? json_object_get(call, "arg_orders")
               : json_object_get(json_object_get(call, "order_bys"), "orders");
}

/* DuckDB's lttb takes its points in the order in which they come. */
static varve_status expand_lttb(const struct readings *self, json_t *call, varve_error *err)
{
    TRY(put_time_first(self, call, false, err));

    const json_t *order = find_marks_of_either(self, call).order;
    TRY(put_time_first(self, call, true, err));

    json_t *orders = json_pack("[oo]", expand_make_order(tree_argument(call, 0)),
                               expand_make_order(order ? order : tree_argument(call, 1)));
    const bool is_window = tree_is_class(call, "WINDOW");
    *self->changed = true;
    if (json_object_set_new(is_window ? call : json_object_get(call, "order_bys"),
                            is_window ? "arg_orders" : "orders", orders) != 0)
        return error_no_memory(err);
    return VARVE_OK;
}

/* first(value ORDER BY time) and the like. */
static varve_status expand_ordered(const struct readings *self, json_t *call, varve_error *err)
{
    json_t *by_time = json_array_get(orders_of(call), 0);
    json_t *order = find_marks(self, call, json_object_get(by_time, "expression")).order;

    if (!order)
        return VARVE_OK;

    json_t *by_order = json_deep_copy(by_time);
    if (json_array_append_new(orders_of(call), by_order) != 0 ||
        json_object_set_new(by_order, "expression", json_deep_copy(order)) != 0)
        return error_no_memory(err);
    return VARVE_OK;
}

static varve_status expand_call(const struct readings *self, json_t *call, varve_error *err)
{
    static const char *const firsts[] = {"first", "first_value", NULL};
    static const char *const lasts[] = {"last", "last_value", NULL};
    static const char *const by_second[] = {"arg_min",      "argmin",       "min_by",
                                            "arg_min_null", "arg_max",      "argmax",
                                            "max_by",       "arg_max_null", NULL};
    const char *name = tree_text(call, "function_name");
    const struct measure *measure = measure_find(name);
    const size_t count = tree_count(call, "arguments");
    const size_t orders = json_array_size(orders_of(call));
    const bool is_first = is_one_of(call, firsts);

    if (measure)
        return expand_measure(self, call, measure, err);
    if ((is_first || is_one_of(call, lasts)) && count == 2)
        return expand_pick(self, call, is_first ? "arg_min" : "arg_max", err);
    if ((is_first || is_one_of(call, lasts)) && orders == 1 &&
        !json_is_true(json_object_get(call, "distinct")))
        return expand_ordered(self, call, err);
    if (strcasecmp(name, "value_at") == 0 && count == 3)
        return expand_pick(self, call, "arg_max", err);
    if (strcasecmp(name, "lttb") == 0 && count == 3 && orders == 0)
        return expand_lttb(self, call, err);
    if (!is_one_of(call, by_second) || orders)
        return VARVE_OK;

    json_t *order = find_marks(self, call, tree_argument(call, 1)).order;
    return order ? break_ties(self, tree_argument(call, 1), order, NULL, err) : VARVE_OK;
}

static bool names_main(const json_t *call)
{
    return strcasecmp(tree_text(call, "schema"), "main") == 0;
}

/* Innermost first, because a window may take an aggregate. */
static varve_status visit(const struct readings *self, json_t *node, varve_error *err)
{
    const char *key;
    json_t *member;

    if (tree_is(node, "SELECT_NODE"))
        return VARVE_OK;
    for (size_t i = 0; i < json_array_size(node); i++)
        TRY(visit(self, json_array_get(node, i), err));
    json_object_foreach(node, key, member)
    {
        TRY(visit(self, member, err));
    }
    if (tree_has(node, "function_name") && (!*tree_text(node, "schema") || names_main(node)))
        TRY(expand_call(self, node, err));
    return self->tracer->status;
}

static enum verdict visit_clause(json_t *node, void *context)
{
    const struct readings *self = context;

    self->tracer->status = visit(self, node, self->tracer->err);
    return self->tracer->status == VARVE_OK ? VERDICT_YES : VERDICT_NO;
}

varve_status expand_readings(struct tracer *tracer, const struct scope *scope, bool *changed)
{
    struct readings self = {tracer, scope, json_array(), changed};

    tree_all_results(scope->query, visit_clause, &self);
    json_decref(self.marked);
    return tracer->status;
}
