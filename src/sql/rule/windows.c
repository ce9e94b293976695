/* Hands the scan the windows of a SELECT that are partitioned by the series and ordered by time.
 * Each becomes a column of the table, and the other windows stay DuckDB's. */
#include <stdio.h>

#include "base/mem.h"
#include "base/time_text.h"
#include "sql/plan/clauses.h"
#include "sql/plan/explain.h"
#include "sql/plan/grouping.h"
#include "sql/plan/plan.h"
#include "sql/plan/rewrite.h"
#include "sql/rule/time_grain.h"
#include "sql/rule/where_terms.h"
#include "sql/scan/translate.h"
#include "sql/scan/windows.h"

/* Frames of so many rows fit within any memory limit. */
#define FEW_ROWS 100

enum shape {
    SHAPE_AGGREGATE, /* The order within the frame makes no difference. */
    SHAPE_TIMED,     /* The same, with the time before its value and a constant after. */
    SHAPE_END,       /* Of the frame. */
    SHAPE_STEP,
    SHAPE_RANK
};

static const struct function {
    const char *name;
    enum shape shape;
    const char *rising;  /* The scan's name for it, if that is another. */
    const char *falling; /* The same where time falls. */
} functions[] = {
    {"count"},
    {"count_star", .rising = "count"},
    {"sum"},
    {"avg"},
    {"mean", .rising = "avg"},
    {"min"},
    {"max"},
    {"stddev"},
    {"stddev_samp", .rising = "stddev"},
    {"stddev_pop"},
    {"variance"},
    {"var_samp", .rising = "variance"},
    {"var_pop"},
    {"ewma", SHAPE_TIMED},
    {"first_value", SHAPE_END, NULL, "last_value"},
    {"last_value", SHAPE_END, NULL, "first_value"},
    {"lag", SHAPE_STEP, NULL, "lead"},
    {"lead", SHAPE_STEP, NULL, "lag"},
    {"row_number", SHAPE_RANK},
    {"rank", SHAPE_RANK},
    {"dense_rank", SHAPE_RANK},
    {"rank_dense", SHAPE_RANK, "dense_rank"},
};

struct edge {
    const char *kind; /* As scan/windows.h has it. */
    const json_t *offset;
};

/* A window as the scan takes it. Expressions are borrowed. */
struct window {
    const char *function;
    const struct field *column; /* Or an expression's result, named by its text. */
    bool ignores_nulls;
    const json_t *argument;
    struct edge start;
    struct edge end;
    json_t *fallback;  /* Of lag and lead. */
    int64_t period_us; /* Of the buckets that it is partitioned by as well; or 0. */
};

struct windows {
    struct lake_select select;
    struct arena *arena;
    json_t *calls;   /* For each, an array of its texts. */
    json_t *outputs; /* Names of the table's columns, and then of the calls. */
    bool *is_fixed;  /* For each column: a key that some window leaves to WHERE. */
    int64_t period_us;
    bool is_stack;  /* Windows may stand inside others. */
    json_t *filter; /* An object whose "where_clause" the scan applies first, like the next. */
    json_t *later;  /* Conditions on keys that take subqueries, and drop whole series afterwards. */
    size_t left;    /* Windows that stay. */
    const char *why; /* The last of them does. */
};

static bool is_constant(const json_t *expression)
{
    return tree_all((json_t *)expression, tree_judge_pure, NULL);
}

static bool partitions_by(const struct windows *self, const json_t *node, int column)
{
    for (size_t i = 0; i < tree_count(node, "partitions"); i++) {
        if (lake_select_column(&self->select, tree_item(node, "partitions", i)) == column)
            return true;
    }
    return false;
}

/* The width of the buckets of time that an expression tells apart, if they fit into days; or 0. */
static int64_t read_period(const struct lake_select *select, json_t *expression)
{
    const struct grouping grouping = {select, .bucket = expression};
    int64_t width_us = 0;

    if (!grouping_is_bucket(select, expression) || grouping_is_in_zone(&grouping) ||
        tree_argument(expression, 2))
        return time_grain_labelled(select, expression);

    json_t *width = grouping_make_width(&grouping);
    const bool is_read = time_grain_read_width(select->sql, width, &width_us);
    json_decref(width);
    return is_read && width_us > 0 && US_PER_DAY % width_us == 0 ? width_us : 0;
}

static bool has_series_partition(const struct windows *self, const json_t *node, int64_t *period_us)
{
    const struct pin *pin = self->select.pin;
    json_t *where = json_object_get(self->select.node, "where_clause");

    for (size_t i = 0; i < tree_count(node, "partitions"); i++) {
        json_t *part = tree_item(node, "partitions", i);
        const int column = lake_select_column(&self->select, part);

        if (column >= 0 ? !pin->is_key[column]
                        : *period_us || !(*period_us = read_period(&self->select, part)))
            return false;
    }
    for (int column = 0; (size_t)column < pin->schema.field_count; column++) {
        if (pin->is_key[column] && !partitions_by(self, node, column) &&
            !lake_select_fixes(&self->select, where, column))
            return false;
    }
    return true;
}

/* 1 if the rows go by rising time, -1 by falling time, and else 0. Keys are the same throughout a
 * partition, and only ties would go by columns after the time. */
static int read_direction(const struct windows *self, const json_t *node)
{
    const struct pin *pin = self->select.pin;
    int direction = 0;

    for (size_t i = 0; i < tree_count(node, "orders"); i++) {
        const json_t *order = tree_item(node, "orders", i);
        const int column = lake_select_column(&self->select, json_object_get(order, "expression"));
        const bool rises = tree_is(order, "ASCENDING") ||
                           (tree_is(order, "ORDER_DEFAULT") && self->select.sql->sorts_ascending);

        if (column == pin->time_column && !direction)
            direction = rises ? 1 : -1;
        else if (column < 0 || (!pin->is_key[column] && (!direction || pin->has_ties)))
            return 0;
    }
    return direction;
}

static bool read_edge(const struct windows *self, const json_t *node, bool is_end, int direction,
                      struct edge *out)
{
    const struct pin *pin = self->select.pin;
    const char *name = tree_text(node, is_end ? "end" : "start");
    const bool is_back = (strstr(name, "PRECEDING") != NULL) == (direction >= 0);

    *out = (struct edge){"", json_object_get(node, is_end ? "end_expr" : "start_expr")};
    if (strstr(name, "UNBOUNDED") || (!direction && strcmp(name, "CURRENT_ROW_RANGE") == 0))
        return true;
    if (strstr(name, "_ROWS"))
        out->kind = is_back ? "rows-" : "rows+";
    else if (strstr(name, "_RANGE"))
        out->kind = is_back ? "time-" : "time+";

    /* DuckDB rounds nanoseconds when it adds an interval. */
    if (out->kind[0] == 't' && tree_has(node, is_end ? "end_expr" : "start_expr") &&
        (tree_count(node, "orders") > 1 ||
         type_is_nanoseconds(&pin->schema.fields[pin->time_column].type)))
        return false;
    return direction && *out->kind && is_constant(out->offset);
}

/* Its `column_names`, `windows` and `bucket` are new. False if out of memory. */
static bool make_route(const struct windows *self, struct route *out)
{
    const struct pin *pin = self->select.pin;
    bool made = true;

    *out = (struct route){READ_WINDOW_WHERE, .column_names = json_array(), .windows = json_array(),
                          .outputs = self->outputs};
    if (self->period_us)
        made =
            (out->bucket = tree_make_call("to_microseconds", tree_make_integer(self->period_us)));
    for (size_t i = 0; i < pin->schema.field_count; i++) {
        if (pin->is_key[i] && !self->is_fixed[i])
            made &=
                !json_array_append_new(out->column_names, json_string(pin->schema.fields[i].name));
    }
    for (size_t i = 0; i < json_array_size(self->calls); i++)
        made &= !json_array_extend(out->windows, json_array_get(self->calls, i));
    return made && out->column_names && out->windows;
}

static void route_reset(struct route *route)
{
    json_decref(route->column_names);
    json_decref(route->windows);
    json_decref(route->bucket);
}

/* For an expression that may name the windows so far. The scan knows those by their places. */
static const struct expression *translate_value(const struct windows *self, const json_t *value)
{
    const struct type *schema = &self->select.pin->schema;
    const size_t count = json_array_size(self->outputs);
    const struct expression *result = NULL;
    const char **names;
    struct route route;

    if (!self->is_stack || translate_is_lasting(&self->select, value))
        return translate_tree(&self->select, value, self->arena);
    if (make_route(self, &route) && ARENA_NEW(self->arena, names, count, NULL) == VARVE_OK) {
        for (size_t i = 0; i < count; i++)
            names[i] = i < schema->field_count ? schema->fields[i].name
                                               : arena_format(self->arena, "#%zu", i);
        result = translate_outputs(&self->select, &route, names, value, self->arena);
    }
    route_reset(&route);
    return result;
}

/* NULL if the scan cannot compute it. A result that is wider in DuckDB would change type. */
static const struct field *read_value(const struct windows *self, const json_t *value)
{
    const int column = lake_select_column(&self->select, value);
    struct field *result;

    if (column >= 0 || !value)
        return value ? &self->select.pin->schema.fields[column] : NULL;

    const struct expression *computed = translate_value(self, value);
    if (!computed || !(result = arena_copy(self->arena, &computed->field, sizeof *result)))
        return NULL;
    result->name = translate_text(self->arena, computed);
    return result->name && result->type.precision < DECIMAL_MAX_DIGITS ? result : NULL;
}

/* An aggregate skips nulls, so its FILTER can make the other rows null. */
static const struct field *read_filtered_value(const struct windows *self, const json_t *node,
                                               const json_t *value)
{
    if (!tree_has(node, "filter_expr"))
        return read_value(self, value);

    json_t *chosen = json_pack(
        "{sssss[{soso}]so}", "class", "CASE", "type", "CASE_EXPR", "case_checks", "when_expr",
        json_deep_copy(json_object_get(node, "filter_expr")), "then_expr",
        value ? json_deep_copy(value) : tree_make_integer(1), "else_expr", tree_make_null());
    const struct field *result = read_value(self, chosen);

    json_decref(chosen);
    return result;
}

static bool read_arguments(const struct windows *self, json_t *node, enum shape shape,
                           struct window *out)
{
    static const size_t most[] = {[SHAPE_AGGREGATE] = 1,
                                  [SHAPE_TIMED] = 3,
                                  [SHAPE_END] = 1,
                                  [SHAPE_STEP] = 3,
                                  [SHAPE_RANK] = 0};
    const size_t count = tree_count(node, "arguments");
    const size_t first = shape == SHAPE_TIMED;
    struct type type;
    int64_t steps = 1;

    for (size_t i = 0; i < count; i++) {
        if (*tree_text(tree_item(node, "arguments", i), "name"))
            return false;
    }
    out->column = read_filtered_value(self, node, tree_argument(node, first));
    out->argument = tree_argument(node, first + 1);
    out->fallback = tree_argument(node, first + 2);
    out->ignores_nulls = json_is_true(json_object_get(node, "ignore_nulls"));
    if (first && (!out->argument || lake_select_column(&self->select, tree_argument(node, 0)) !=
                                        self->select.pin->time_column))
        return false;
    if (count > most[shape] || ((count || tree_has(node, "filter_expr")) && !out->column) ||
        (tree_has(node, "has_ignore_nulls") && shape != SHAPE_END && shape != SHAPE_STEP))
        return false;
    if (out->ignores_nulls && out->argument && (!tree_integer(out->argument, &steps) || !steps))
        return false;
    return is_constant(out->argument) && !tree_has_class(out->fallback, "WINDOW") &&
           windows_result_type(out->function, out->column ? &out->column->type : NULL, &type);
}

static bool is_near(const json_t *offset, bool is_time)
{
    int64_t rows;

    return !json_is_object(offset) || (!is_time && tree_integer(offset, &rows) && rows <= FEW_ROWS);
}

static bool holds_few_rows(const struct window *window)
{
    if (strcmp(window->function, "lag") == 0 || strcmp(window->function, "lead") == 0)
        return !window->ignores_nulls && is_near(window->argument, false);
    return *window->end.kind && is_near(window->start.offset, *window->start.kind == 't') &&
           is_near(window->end.offset, *window->end.kind == 't');
}

static enum verdict judge_no_union(json_t *node, void *context)
{
    (void)context;
    return tree_is(node, "SET_OPERATION_NODE") || tree_is(node, "RECURSIVE_CTE_NODE")
               ? VERDICT_NO
               : VERDICT_LOOK_INSIDE;
}

/* Whether rows may have gone out before the scan starts, when it is too late to refuse. */
static bool may_follow_rows(const varve_sql *sql)
{
    json_t *query = (json_t *)sql->execution.planning->whole_query;

    return !query || !tree_all(query, judge_no_union, NULL);
}

/* NULL, or why the scan cannot compute it. */
static const char *read_window(const struct windows *self, json_t *node, struct window *out)
{
    const struct function *function = functions;
    const int direction = read_direction(self, node);
    int64_t period_us = 0;

    while (!is_named(tree_text(node, "function_name"), function->name)) {
        if (++function == functions + COUNT_OF(functions))
            return "the scan lacks its function";
    }
    if (!has_series_partition(self, node, &period_us))
        return "it is not partitioned by the whole series key, and at most one bucket of time";
    if (json_array_size(self->calls) && period_us != self->period_us)
        return "it is partitioned otherwise than the one before";
    if (!direction && (tree_count(node, "orders") || function->shape > SHAPE_TIMED))
        return "it is not ordered by time alone";
    if (direction < 0 && function->shape == SHAPE_RANK)
        return "it ranks from the newest row";
    if ((tree_has(node, "filter_expr") && function->shape > SHAPE_TIMED) ||
        tree_has(node, "exclude_clause") || tree_count(node, "arg_orders") ||
        json_is_true(json_object_get(node, "distinct")) || *tree_text(node, "schema"))
        return "it has EXCLUDE, DISTINCT or an order of its own";

    *out = (struct window){function->rising ? function->rising : function->name,
                           .period_us = period_us};
    if (direction < 0 && function->falling)
        out->function = function->falling;
    if (!read_arguments(self, node, function->shape, out))
        return "the scan cannot take its arguments";
    if (!read_edge(self, node, false, direction, direction < 0 ? &out->end : &out->start) ||
        !read_edge(self, node, true, direction, direction < 0 ? &out->start : &out->end))
        return "the scan cannot take its frame";
    if (!holds_few_rows(out) && may_follow_rows(self->select.sql))
        return "its frame might prove too long once part of a UNION has been given";
    return NULL;
}

static json_t *make_text(const json_t *expression, const char *otherwise)
{
    if (!json_is_object(expression))
        return tree_make_string(otherwise);
    return tree_make_cast(json_deep_copy(expression), "VARCHAR");
}

static json_t *make_offset(struct edge edge)
{
    return make_text(edge.offset, edge.kind[0] == 't' ? "00:00:00" : "0");
}

/* The output that holds the window, which is added unless the scan computes it already. */
static json_t *make_output(struct windows *self, const struct window *window)
{
    json_t *texts = json_pack("[oooooooo]", tree_make_string(window->function),
                              tree_make_string(window->column ? window->column->name : ""),
                              tree_make_string(window->ignores_nulls ? "ignore nulls" : ""),
                              make_text(window->argument, "1"),
                              tree_make_string(window->start.kind), make_offset(window->start),
                              tree_make_string(window->end.kind), make_offset(window->end));
    const size_t count = json_array_size(self->calls);
    size_t i = 0;
    char name[32];

    while (i < count && !tree_same(json_array_get(self->calls, i), texts))
        i++;
    snprintf(name, sizeof name, "#window%zu", i);

    const bool is_there =
        i < count || (json_array_append(self->calls, texts) == 0 &&
                      json_array_append_new(self->outputs, json_string(name)) == 0);
    json_decref(texts);
    return is_there ? tree_make_column(name) : NULL;
}

/* The default of lag or lead stands where there is no such row, and not for a null. */
static json_t *make_step(struct windows *self, const struct window *window, json_t *value)
{
    const struct edge edge = {strcmp(window->function, "lag") == 0 ? "step-" : "step+",
                              window->argument};
    json_t *fallback = tree_make_call("cast_to_type", json_deep_copy(window->fallback));

    if (!tree_add_argument(fallback, NULL, json_deep_copy(value))) {
        json_decref(fallback);
        fallback = NULL;
    }
    if (window->ignores_nulls)
        return tree_make_coalesce(value, fallback);

    json_t *rows = make_output(self, &(struct window){"count", .start = edge, .end = edge});
    return json_pack("{sssss[{soso}]so}", "class", "CASE", "type", "CASE_EXPR", "case_checks",
                     "when_expr", tree_make_cast(rows, "BOOLEAN"), "then_expr", value, "else_expr",
                     fallback);
}

/* Says no only when out of memory. */
static enum verdict take_window(json_t *node, void *context)
{
    struct windows *self = context;
    struct window window;

    if (tree_has(node, "node") || tree_is_class(node, "LAMBDA"))
        return VERDICT_YES;
    if (!tree_is_class(node, "WINDOW"))
        return VERDICT_LOOK_INSIDE;
    if (self->is_stack && (!tree_all(json_object_get(node, "arguments"), take_window, self) ||
                           !tree_all(json_object_get(node, "filter_expr"), take_window, self)))
        return VERDICT_NO;

    const char *why = read_window(self, node, &window);
    if (why) {
        self->left++;
        self->why = why;
        return VERDICT_YES;
    }
    for (int column = 0; (size_t)column < self->select.pin->schema.field_count; column++)
        self->is_fixed[column] |= !partitions_by(self, node, column);

    self->period_us = window.period_us;

    json_t *value = make_output(self, &window);
    if (window.fallback)
        value = make_step(self, &window, value);
    return tree_replace(node, value) ? VERDICT_YES : VERDICT_NO;
}

/* Says no to whatever would see the new columns. */
static enum verdict judge_unaffected(json_t *node, void *context)
{
    const struct lake_select *select = context;

    if (tree_is_class(node, "STAR") && tree_has(node, "expr"))
        return VERDICT_NO;
    return is_named(tree_bare_name(node), select->alias) && lake_select_column(select, node) < 0
               ? VERDICT_NO
               : VERDICT_LOOK_INSIDE;
}

static enum verdict judge_has_no_window(json_t *node, void *context)
{
    (void)context;
    return tree_has_class(node, "WINDOW") ? VERDICT_NO : VERDICT_YES;
}

static enum verdict judge_has_no_aggregate(json_t *node, void *context)
{
    (void)context;
    return clauses_have_aggregate(node) ? VERDICT_NO : VERDICT_YES;
}

static bool divide_filter(struct windows *self)
{
    json_t *terms = clauses_list_terms(json_object_get(self->select.node, "where_clause"));
    bool done = terms && self->filter && self->later;

    for (size_t i = 0; done && i < json_array_size(terms); i++) {
        json_t *term = json_array_get(terms, i);
        const struct term_contents contents = term_read_contents(&self->select, term);
        const bool may_wait = tree_has_class(term, "SUBQUERY") && contents.has_key &&
                              !contents.has_time && !contents.has_value && clauses_are_stable(term);

        done = clauses_add_term(may_wait ? self->later : self->filter, "where_clause",
                                json_incref(term));
    }
    json_decref(terms);
    return done;
}

/* NULL, or why the scan can compute none of the SELECT's windows. */
static const char *find_obstacle(struct windows *self)
{
    struct lake_select *select = &self->select;
    const struct lake_select filtered = {select->sql, self->filter, select->pin, select->alias};
    json_t *node = select->node;

    if (!select->pin->switches[SWITCH_WINDOW] ||
        (tree_has(node, "where_clause") && !select->pin->switches[SWITCH_FILTER_PUSHDOWN]))
        return "that is switched off";
    if (select->pin->time_column < 0)
        return "the table has no time column";
    if (select->sql->collates)
        return "the session has a collation";
    if (tree_count(node, "group_sets") || tree_has(node, "having") ||
        !is_named(tree_text(node, "aggregate_handling"), "STANDARD_HANDLING") ||
        !tree_all_results(node, judge_has_no_aggregate, NULL))
        return "they are over groups";
    if (!lake_select_has_plain_filter(&filtered, false))
        return "only DuckDB can apply part of the filter";
    if (!tree_all_results(node, judge_unaffected, select) ||
        tree_has_class(json_object_get(node, "qualify"), "STAR"))
        return "the query takes whole rows";
    return NULL;
}

/* Whether any text in the tree is the name, or anything there takes columns without naming them. */
static bool may_use(json_t *node, const char *name)
{
    const char *key;
    json_t *member;

    if (json_is_string(node))
        return is_named(json_string_value(node), name) ||
               strcmp(json_string_value(node), "STAR") == 0 ||
               strcmp(json_string_value(node), "POSITIONAL_REFERENCE") == 0;
    for (size_t i = 0; i < json_array_size(node); i++) {
        if (may_use(json_array_get(node, i), name))
            return true;
    }
    json_object_foreach(node, key, member)
    {
        if (may_use(member, name))
            return true;
    }
    return false;
}

static varve_status reroute(struct windows *self, varve_error *err)
{
    const struct pin *pin = self->select.pin;
    json_t *node = self->select.node;
    struct route route;
    bool made = make_route(self, &route);

    for (size_t i = 0; i < json_array_size(self->outputs); i++) {
        const char *name = json_string_value(json_array_get(self->outputs, i));

        if (i >= pin->schema.field_count)
            made &= tree_hide_from_stars(node, self->select.alias, name);
        else if (!self->left && !may_use(node, name))
            made &= !json_array_set_new(self->outputs, i, json_null());
    }

    json_object_del(node, "where_clause");
    made &= json_object_update(node, self->filter) == 0;

    varve_status rc = made ? lake_select_reroute(&self->select, &route, err) : error_no_memory(err);
    if (rc == VARVE_OK && json_object_update(node, self->later) != 0)
        rc = error_no_memory(err);
    if (rc == VARVE_OK && !self->left && tree_has(node, "qualify") &&
        (!clauses_add_term(node, "where_clause", json_incref(json_object_get(node, "qualify"))) ||
         json_object_del(node, "qualify") != 0))
        rc = error_no_memory(err);
    route_reset(&route);
    return rc;
}

/* Of a stack it takes all windows or none, and then leaves the node in pieces. */
static varve_status take_windows(varve_sql *sql, json_t *node, bool is_stack, bool *changed,
                                 varve_error *err)
{
    struct arena arena = {0};
    struct windows self = {.arena = &arena, .is_stack = is_stack};
    varve_status rc;

    if (!lake_select_open(sql, node, &self.select) ||
        tree_all_results(node, judge_has_no_window, NULL))
        return VARVE_OK;

    const struct pin *pin = self.select.pin;
    self.filter = json_object();
    self.later = json_object();
    TRY_DONE(divide_filter(&self) ? VARVE_OK : error_no_memory(err));

    const char *obstacle = find_obstacle(&self);
    if (obstacle && !is_stack)
        explain_rule(sql, pin->name, "windows are left to DuckDB, because %s", obstacle);
    if (obstacle)
        goto done;

    self.calls = json_array();
    self.outputs = json_array();
    TRY_DONE(MEM_NEW(self.is_fixed, pin->schema.field_count, err));
    for (size_t i = 0; i < pin->schema.field_count; i++) {
        if (json_array_append_new(self.outputs, json_string(pin->schema.fields[i].name)) != 0)
            TRY_DONE(error_no_memory(err));
    }
    if (!tree_all_results(node, take_window, &self))
        TRY_DONE(error_no_memory(err));
    if (self.left && is_stack)
        goto done;
    if (self.left)
        explain_rule(sql, pin->name, "a window is left to DuckDB, because %s", self.why);
    if (json_array_size(self.calls)) {
        explain_rule(sql, pin->name, "windows stream through each series in the scan");
        *changed = true;
        rc = reroute(&self, err);
    }
done:
    json_decref(self.filter);
    json_decref(self.later);
    json_decref(self.calls);
    json_decref(self.outputs);
    mem_free(self.is_fixed);
    arena_reset(&arena);
    return rc;
}

varve_status rewrite_windows(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    return take_windows(sql, node, false, changed, err);
}

varve_status stack_windows(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    json_t *inner = clauses_subquery(json_object_get(node, "from_table"));
    bool is_merged = false;
    bool is_taken = false;
    varve_status rc;

    if (!inner || tree_has(node, "where_clause") ||
        tree_all_results(node, judge_has_no_window, NULL))
        return VARVE_OK;

    json_t *copy = json_deep_copy(node);
    json_t *items_before = NULL;
    TRY_DONE(copy ? flatten_windows(sql, copy, &is_merged, err) : error_no_memory(err));
    if (!is_merged)
        goto done;
    items_before = rewrite_note_names(copy);
    TRY_DONE(items_before ? take_windows(sql, copy, true, &is_taken, err) : error_no_memory(err));
    if (!is_taken)
        goto done;
    TRY_DONE(rewrite_keep_names(sql, items_before, copy, err));
    *changed = true;
    if (json_object_clear(node) != 0 || json_object_update(node, copy) != 0)
        rc = error_no_memory(err);
done:
    json_decref(items_before);
    json_decref(copy);
    return rc;
}
