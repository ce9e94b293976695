/* The ways in which a SELECT picks rows by their order; see ends.h. */
#include "sql/plan/rewrite.h"

#include <stdio.h>
#include <strings.h>

#include "base/mem.h"
#include "sql/plan/clauses.h"
#include "sql/plan/ends.h"
#include "sql/plan/expand.h"
#include "sql/plan/explain.h"
#include "sql/plan/plan.h"
#include "sql/scan/translate.h"

struct finder {
    varve_sql *sql;
    json_t *node;
    bool *changed;

    /* What a query around `node` demands of its rows, and the name by which it knows them. */
    const json_t *outer_terms;
    const char *outer_name;

    struct ends_table table;
    struct ends_demand demand; /* Owns its members. */
    const char *picker;        /* For EXPLAIN, like the next. */
    const char *obstacle;

    /* If each series has one row, all of this goes: a window, or DISTINCT ON. */
    json_t *pick;

    json_t *numbering; /* A row_number() whose bound is of a kind that DuckDB makes use of. */
};

static bool refuse(struct finder *self, const char *obstacle)
{
    self->obstacle = obstacle;
    return false;
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcasecmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

static bool add_once(json_t *names, const char *name)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (strcmp(json_string_value(json_array_get(names, i)), name) == 0)
            return true;
    }
    return json_array_append_new(names, json_string(name)) == 0;
}

static bool groups_by_all(const json_t *node)
{
    return strcmp(tree_text(node, "aggregate_handling"), "STANDARD_HANDLING") != 0;
}

static bool groups_rows(const json_t *node)
{
    return tree_count(node, "group_expressions") || tree_has(node, "having") || groups_by_all(node);
}

/* Any window but the given one sees other rows, and unnest can drop a row. */
static enum verdict judge_row_by_row(json_t *node, void *window)
{
    static const char *const unnesting[] = {"unnest", "unlist", "generate_subscripts",
                                            "regexp_split_to_table", NULL};

    if (tree_is_class(node, "WINDOW"))
        return window && tree_same(node, window) ? VERDICT_YES : VERDICT_NO;
    return is_among(tree_text(node, "function_name"), unnesting) ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

static enum verdict judge_of_one_row(json_t *node, void *context)
{
    if (tree_is_class(node, "COLUMN_REF") || tree_is_class(node, "STAR"))
        return VERDICT_LOOK_INSIDE;
    return tree_judge_pure(node, context);
}

static bool works_row_by_row(json_t *node, json_t *window)
{
    return !groups_rows(node) && tree_all_results(node, judge_row_by_row, window);
}

/* Orders. Numbers stand for items of the select list in a query's own clauses, not in a window. */

static int column_of(const struct ends_table *table, const json_t *expression, bool numbers)
{
    const json_t *item = numbers ? lake_select_numbered(&table->select, expression) : NULL;

    return item ? lake_select_column(&table->select, item) : ends_resolve(table, expression);
}

static bool is_same_in_series(const struct ends_table *table, json_t *expression, bool numbers)
{
    json_t *item = numbers ? lake_select_numbered(&table->select, expression) : NULL;

    if (numbers && !item &&
        (tree_is_class(expression, "CONSTANT") || tree_is_class(expression, "PARAMETER") ||
         tree_is_class(expression, "COLLATE")) &&
        !tree_has_class(expression, "COLUMN_REF"))
        return false;
    return !(ends_uses(table, item ? item : expression, !item) & VARIES_IN_SERIES);
}

static bool are_same_in_series(const struct ends_table *table, const json_t *list, bool numbers)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!is_same_in_series(table, json_array_get(list, i), numbers))
            return false;
    }
    return true;
}

static bool has_whole_key(const struct ends_table *table, const json_t *list, bool numbers)
{
    const struct pin *pin = table->select.pin;

    for (int key = 0; key < (int)pin->schema.field_count; key++) {
        bool found = !pin->is_key[key];

        for (size_t i = 0; !found && i < json_array_size(list); i++)
            found = column_of(table, json_array_get(list, i), numbers) == key;
        if (!found)
            return false;
    }
    return !table->select.sql->collates;
}

static bool rises(const varve_sql *sql, const json_t *order)
{
    return tree_is(order, "ASCENDING") || (tree_is(order, "ORDER_DEFAULT") && sql->sorts_ascending);
}

/* Whether the scan can tell which rows come first by an expression of their values. */
static bool read_ranking(struct finder *self, const json_t *order, bool numbers)
{
    const struct ends_table *table = &self->table;
    const struct lake_select *select = &table->select;
    struct arena *arena = &self->sql->execution.planning->arena;
    json_t *expression = json_object_get(order, "expression");
    json_t *item = numbers ? lake_select_numbered(select, expression) : NULL;
    const int column = column_of(table, expression, numbers);
    const char *nulls = tree_text(order, "null_order");

    if (!item && numbers && tree_bare_name(expression) &&
        ends_names_only_item(table, tree_bare_name(expression)))
        item = lake_select_aliased(select, tree_bare_name(expression));

    const unsigned uses = ends_uses(table, item ? item : expression, !item);
    if (self->sql->collates ||
        (strcmp(nulls, "ORDER_DEFAULT") == 0 ? !self->sql->sorts_nulls_last
                                             : strcmp(nulls, "NULLS LAST") != 0))
        return false;
    if (column >= 0) {
        const struct field *field = &select->pin->schema.fields[column];

        self->demand.ranked_by = field->type.kind <= TYPE_TIMESTAMPTZ_NS ? field->name : NULL;
    } else if ((uses & USES_VALUES) && !(uses & ~(unsigned)(USES_KEYS | USES_TIME | USES_VALUES))) {
        const struct expression *value = translate_tree(select, item ? item : expression, arena);

        if (value && !value->can_fail)
            self->demand.ranked_by = translate_text(arena, value);
    }
    self->demand.earliest = rises(self->sql, order) || !self->demand.ranked_by;
    return self->demand.ranked_by != NULL;
}

/* `ordered` is a window or an ORDER_MODIFIER. `*has_time` is also set for an order by values. */
static bool read_order(struct finder *self, const json_t *ordered, bool numbers, bool *has_time)
{
    const struct ends_table *table = &self->table;
    bool varies = false;

    *has_time = false;
    self->demand.earliest = true;
    for (size_t i = 0; i < tree_count(ordered, "orders"); i++) {
        const json_t *order = tree_item(ordered, "orders", i);
        json_t *expression = json_object_get(order, "expression");

        if (*has_time || column_of(table, expression, numbers) != table->select.pin->time_column) {
            const bool is_same = is_same_in_series(table, expression, numbers);

            if (!is_same && !varies && !*has_time && read_ranking(self, order, numbers)) {
                self->demand.of_table = i == 0 && ends_table_is_alone(table);
                return *has_time = true;
            }
            varies |= !is_same;
            continue;
        }
        if (varies)
            return refuse(self, "the order goes by more than keys before it goes by time");
        *has_time = true;
        self->demand.earliest = rises(self->sql, order);
        self->demand.of_table = i == 0 && ends_table_is_alone(table);
    }
    self->demand.with_ties = varies && table->select.pin->has_ties;
    return *has_time || !varies;
}

/* The names of the columns, if the query's order may be one in which the scan can give rows. */
static json_t *make_stored_order(const struct ends_table *table)
{
    const json_t *ordering = tree_modifier(table->select.node, "ORDER_MODIFIER");
    const struct pin *pin = table->select.pin;
    json_t *names = json_array();
    json_t *passed = json_array();
    bool fits = pin->switches[SWITCH_SORTED_READS] && !table->select.sql->collates &&
                ends_table_is_alone(table);

    for (size_t i = 0; fits && i < tree_count(ordering, "orders"); i++) {
        const json_t *order = tree_item(ordering, "orders", i);
        json_t *expression = json_object_get(order, "expression");
        const int column = column_of(table, expression, true);

        fits = column >= 0 && (pin->is_key[column] || column == pin->time_column) &&
               !pin->schema.fields[column].type.flavor && rises(table->select.sql, order) &&
               add_once(names, pin->schema.fields[column].name) &&
               json_array_append(passed, expression) == 0;
        if (column == pin->time_column && !pin->has_ties && has_whole_key(table, passed, true))
            break;
    }
    json_decref(passed);
    if (fits && json_array_size(names))
        return names;
    json_decref(names);
    return NULL;
}

/* A rank that is compared with a number. */

/* The window that an operand stands for, or NULL. `outer_name` is NULL in QUALIFY. */
static json_t *find_window(const struct finder *self, json_t *operand, const char *outer_name)
{
    const char *name = tree_bare_name(operand);
    size_t count = 0;

    if (outer_name && tree_count(operand, "column_names") == 2 &&
        strcasecmp(json_string_value(tree_item(operand, "column_names", 0)), outer_name) == 0)
        name = json_string_value(tree_item(operand, "column_names", 1));
    if (!name)
        return !outer_name && tree_is_class(operand, "WINDOW") ? operand : NULL;

    /* Nothing else may have that name. */
    for (size_t i = 0; i < tree_count(self->node, "select_list"); i++)
        count += strcasecmp(tree_text(tree_item(self->node, "select_list", i), "alias"), name) == 0;

    json_t *item = lake_select_aliased(&self->table.select, name);
    return count == 1 && tree_is_class(item, "WINDOW") && ends_names_only_item(&self->table, name)
               ? item
               : NULL;
}

/* The greatest value of `*operand` that a condition lets through, as a new expression; or NULL. */
static json_t *make_upper_bound(const json_t *condition, json_t **operand)
{
    json_t *bound = json_object_get(condition, "right");
    int64_t number;

    *operand = json_object_get(condition, "left");
    if (tree_is(condition, "COMPARE_BETWEEN")) {
        *operand = json_object_get(condition, "input");
        bound = json_object_get(condition, "upper");
    } else if (tree_is(condition, "COMPARE_IN")) {
        int64_t greatest = 0;

        *operand = tree_item(condition, "children", 0);
        for (size_t i = 1; i < tree_count(condition, "children"); i++) {
            if (!tree_integer(tree_item(condition, "children", i), &number))
                return NULL;
            greatest = MAX(greatest, number);
        }
        return tree_make_integer(MAX(greatest, 1));
    } else if (tree_is(condition, "COMPARE_GREATERTHAN") ||
               tree_is(condition, "COMPARE_GREATERTHANOREQUALTO") ||
               (tree_is(condition, "COMPARE_EQUAL") && tree_integer(*operand, &number))) {
        bound = *operand;
        *operand = json_object_get(condition, "right");
    } else if (!tree_is(condition, "COMPARE_EQUAL") && !tree_is(condition, "COMPARE_LESSTHAN") &&
               !tree_is(condition, "COMPARE_LESSTHANOREQUALTO")) {
        return NULL;
    }
    if (!tree_integer(bound, &number))
        return tree_is_class(bound, "PARAMETER") ? tree_make_cast(json_deep_copy(bound), "BIGINT")
                                                 : NULL;
    number -= tree_is(condition, "COMPARE_LESSTHAN") || tree_is(condition, "COMPARE_GREATERTHAN");
    return tree_make_integer(MAX(number, 1));
}

static bool is_plain_bound(const json_t *condition)
{
    int64_t number;

    return tree_integer(json_object_get(condition, "right"), &number) &&
           (tree_is(condition, "COMPARE_LESSTHAN") ||
            tree_is(condition, "COMPARE_LESSTHANOREQUALTO") ||
            (tree_is(condition, "COMPARE_EQUAL") && number == 1));
}

static json_t *find_bounded_rank(struct finder *self, const json_t *terms, const char *outer_name)
{
    for (size_t i = 0; i < json_array_size(terms); i++) {
        json_t *operand;
        json_t *count = make_upper_bound(json_array_get(terms, i), &operand);
        json_t *window = count ? find_window(self, operand, outer_name) : NULL;

        if (tree_is(window, "WINDOW_ROW_NUMBER") || tree_is(window, "WINDOW_RANK") ||
            tree_is(window, "WINDOW_RANK_DENSE")) {
            self->demand.count = count;
            if (tree_is(window, "WINDOW_ROW_NUMBER") && json_array_size(terms) == 1 &&
                is_plain_bound(json_array_get(terms, i)))
                self->numbering = window;
            return window;
        }
        json_decref(count);
    }
    return NULL;
}

static bool read_rank(struct finder *self)
{
    const struct ends_table *table = &self->table;
    json_t *terms = clauses_list_terms(json_object_get(self->node, "qualify"));
    json_t *window = find_bounded_rank(self, terms, NULL);
    bool has_time;

    json_decref(terms);
    if (!window && !tree_modifier(self->node, "LIMIT_MODIFIER") &&
        !tree_modifier(self->node, "DISTINCT_MODIFIER"))
        window = find_bounded_rank(self, self->outer_terms, self->outer_name);
    if (!window || tree_count(window, "arg_orders"))
        return false;

    const json_t *partitions = json_object_get(window, "partitions");
    self->picker = "the window";
    if (!read_order(self, window, false, &has_time) || !has_time)
        return false;
    if (self->demand.ranked_by && tree_is(window, "WINDOW_RANK_DENSE"))
        return refuse(self, "any number of rows may share a dense rank");
    if (!are_same_in_series(table, partitions, false))
        return refuse(self, "it is partitioned by more than keys");
    if (!works_row_by_row(self->node, window))
        return refuse(self, "the query has groups, unnest or another window");
    self->demand.with_ties |= !tree_is(window, "WINDOW_ROW_NUMBER") && table->select.pin->has_ties;
    self->demand.of_table &= !json_array_size(partitions) && !tree_is(window, "WINDOW_RANK_DENSE");
    self->pick = has_whole_key(table, partitions, false) ? window : NULL;
    return true;
}

/* Says no to any window but this very node. */
static enum verdict judge_only_window(json_t *node, void *window)
{
    if (!tree_is_class(node, "WINDOW"))
        return VERDICT_LOOK_INSIDE;
    return node == window ? VERDICT_YES : VERDICT_NO;
}

/* False if the order is not of a column that create_sort_key sorts as ORDER BY does. */
static bool add_sort_key(const struct finder *self, const json_t *order, json_t *call)
{
    json_t *expression = json_object_get(order, "expression");
    const int column = column_of(&self->table, expression, false);
    const char *nulls = tree_text(order, "null_order");
    char manner[32];

    if (strcmp(nulls, "ORDER_DEFAULT") == 0 && self->sql->sorts_nulls_last)
        nulls = "NULLS LAST";
    if (column < 0 || strncmp(nulls, "NULLS ", strlen("NULLS ")) != 0)
        return false;

    const struct type *type = &self->table.select.pin->schema.fields[column].type;
    snprintf(manner, sizeof manner, "%s %s", rises(self->sql, order) ? "ASC" : "DESC", nulls);
    return !type_is_nested(type) && !type->flavor && !self->sql->collates &&
           tree_add_argument(call, NULL, json_deep_copy(expression)) &&
           tree_add_argument(call, NULL, tree_make_string(manner));
}

/* DuckDB keeps only the first rows of each partition instead of sorting them all, but just for an
 * order by one value. What it keeps cannot spill. */
static void order_by_one_key(struct finder *self)
{
    json_t *window = self->numbering;
    const struct pin *pin = self->table.select.pin;
    json_t *key = tree_make_empty_call("create_sort_key");
    bool fits = key && pin->switches[SWITCH_NEWEST_FIRST] && tree_count(window, "orders") > 1 &&
                !varve_lake_has_own_memory_limit(self->sql->lake) && !groups_rows(self->node) &&
                tree_all_results(self->node, judge_only_window, window);

    for (size_t i = 0; fits && i < tree_count(window, "partitions"); i++)
        fits = tree_is_class(tree_item(window, "partitions", i), "COLUMN_REF");
    for (size_t i = 0; fits && i < tree_count(window, "orders"); i++)
        fits = add_sort_key(self, tree_item(window, "orders", i), key);
    if (fits && json_object_set_new(window, "orders",
                                    json_pack("[{sssssO}]", "type", "ASCENDING", "null_order",
                                              "NULLS LAST", "expression", key)) == 0) {
        explain_rule(self->sql, pin->name,
                     "the window goes by one sort key, so that only its first rows are kept");
        *self->changed = true;
    }
    json_decref(key);
}

/* DISTINCT ON and LIMIT. */

static bool read_distinct_on(struct finder *self)
{
    json_t *distinct = tree_modifier(self->node, "DISTINCT_MODIFIER");
    const json_t *targets = json_object_get(distinct, "distinct_on_targets");
    bool has_time;

    self->picker = "DISTINCT ON";
    if (!read_order(self, tree_modifier(self->node, "ORDER_MODIFIER"), true, &has_time) ||
        !has_time)
        return false;
    if (!are_same_in_series(&self->table, targets, true))
        return refuse(self, "it goes by more than keys");
    self->demand.of_table = false;
    self->demand.count = tree_make_integer(1);
    self->pick = has_whole_key(&self->table, targets, true) ? distinct : NULL;
    return true;
}

static bool read_limit(struct finder *self)
{
    const json_t *ordering = tree_modifier(self->node, "ORDER_MODIFIER");
    bool has_time = false;

    self->picker = "LIMIT";
    if (!ordering || tree_count(self->node, "modifiers") != 2 ||
        !read_order(self, ordering, true, &has_time))
        return false;
    self->demand.count = tree_make_rows_reached(self->node);
    self->demand.order = make_stored_order(&self->table);

    /* An order that names no column of the row does not rule out an aggregate of all rows. */
    if (!has_time &&
        (!ends_table_is_alone(&self->table) ||
         !tree_all(json_object_get(self->node, "select_list"), judge_of_one_row, NULL)))
        return false;
    return self->demand.count || refuse(self, "it is not a whole number or a parameter");
}

/* Aggregates. */

struct pick_check {
    struct finder *finder;
    bool groups_columns; /* In the select list of GROUP BY ALL. */
    bool ends[2];        /* Whether the latest rows are asked for, and the earliest. */
    bool picks_value;
};

static bool is_time(const struct ends_table *table, const json_t *expression)
{
    return lake_select_column(&table->select, expression) == table->select.pin->time_column;
}

/* Of two arguments that are times, first and last go by the first. */
static bool may_be_time(const struct ends_table *table, const json_t *expression)
{
    const int column = lake_select_column(&table->select, expression);

    return column < 0 || expand_is_time(&table->select.pin->schema.fields[column].type);
}

static bool note_pick(struct pick_check *check, json_t *value, bool earliest, bool skips_nulls)
{
    const struct ends_table *table = &check->finder->table;
    const int column = lake_select_column(&table->select, value);

    check->ends[earliest] = true;
    check->picks_value = true;
    if (!skips_nulls)
        return !(ends_uses(table, value, false) & (USES_UNKNOWN | USES_SUBQUERY));
    return column >= 0 && (table->select.pin->schema.fields[column].required ||
                           add_once(check->finder->demand.not_null,
                                    table->select.pin->schema.fields[column].name));
}

static bool is_pick(struct pick_check *check, const json_t *call)
{
    static const char *const by_least[] = {"arg_min", "argmin", "min_by", "arg_min_null", NULL};
    static const char *const keeping_nulls[] = {"arg_min_null", "arg_max_null", NULL};
    static const char *const by_greatest[] = {"arg_max", "argmax", "max_by", "arg_max_null", NULL};
    const struct ends_table *table = &check->finder->table;
    const char *name = tree_text(call, "function_name");
    const json_t *orders = json_object_get(json_object_get(call, "order_bys"), "orders");
    const json_t *order = json_array_get(orders, 0);
    const bool is_first = strcasecmp(name, "first") == 0;
    const bool is_end = is_first || strcasecmp(name, "last") == 0;
    json_t *left = tree_argument(call, 0);
    json_t *right = tree_argument(call, 1);

    if (order)
        return is_end && tree_is_call(call, name, 1) && json_array_size(orders) == 1 &&
               is_time(table, json_object_get(order, "expression")) &&
               note_pick(check, left, is_first == rises(table->select.sql, order), false);
    if (tree_is_call(call, "min", 1) || tree_is_call(call, "max", 1)) {
        check->ends[tree_is_call(call, "min", 1)] |= is_time(table, left);
        return is_time(table, left) || !(ends_uses(table, left, false) & VARIES_IN_SERIES);
    }
    if (!tree_is_call(call, name, 2))
        return false;
    if (is_end && is_time(table, left))
        return note_pick(check, right, is_first, true);
    if (is_end)
        return is_time(table, right) && !may_be_time(table, left) &&
               note_pick(check, left, is_first, true);
    return (is_among(name, by_least) || is_among(name, by_greatest)) && is_time(table, right) &&
           note_pick(check, left, is_among(name, by_least), !is_among(name, keeping_nulls));
}

/* A FILTER on keys takes or leaves whole series. */
static bool is_filtered_pick(struct pick_check *check, json_t *call)
{
    json_t *plain = json_copy(call);

    json_object_del(plain, "filter");

    const bool is_one =
        !(ends_uses(&check->finder->table, json_object_get(call, "filter"), false) & ~USES_KEYS) &&
        is_pick(check, plain);
    json_decref(plain);
    return is_one;
}

static enum verdict judge_picks(json_t *node, void *context)
{
    struct pick_check *check = context;
    const bool is_column = tree_is_class(node, "COLUMN_REF");

    if (clauses_is_aggregate(node))
        return is_filtered_pick(check, node) ? VERDICT_YES : VERDICT_NO;
    if ((is_column && check->groups_columns) || tree_is_class(node, "SUBQUERY"))
        return ends_uses(&check->finder->table, node, false) & VARIES_IN_SERIES ? VERDICT_NO
                                                                                : VERDICT_YES;
    if (is_column || (tree_is_class(node, "STAR") && !check->groups_columns))
        return VERDICT_YES;
    return tree_is_class(node, "WINDOW") ? VERDICT_LOOK_INSIDE : tree_judge_pure(node, NULL);
}

static bool read_aggregates(struct finder *self)
{
    static const char *const later_clauses[] = {"having", "qualify", "modifiers"};
    const struct ends_table *table = &self->table;
    struct pick_check check = {self, groups_by_all(self->node)};

    self->picker = "the aggregates";
    self->demand.not_null = json_array();
    if (!tree_all(json_object_get(self->node, "select_list"), judge_picks, &check))
        return false;
    check.groups_columns = false;
    for (size_t i = 0; i < COUNT_OF(later_clauses); i++) {
        if (!tree_all(json_object_get(self->node, later_clauses[i]), judge_picks, &check))
            return false;
    }
    for (size_t i = 0; i < tree_count(self->node, "group_expressions"); i++) {
        json_t *group = tree_item(self->node, "group_expressions", i);

        if (tree_is_class(group, "COLUMN_REF") ? ends_uses(table, group, false) & VARIES_IN_SERIES
                                               : !is_same_in_series(table, group, true))
            return false;
    }
    self->demand.earliest = check.ends[true];
    self->demand.count = tree_make_integer(1);

    /* The statistics of the files give the bare ends of a whole table's time. */
    return check.ends[false] != check.ends[true] &&
           (check.picks_value || groups_rows(self->node) || !ends_table_is_alone(table) ||
            (ends_uses(table, json_object_get(self->node, "where_clause"), false) & USES_OTHERS));
}

/* The rule. */

static void forget_demand(struct finder *self)
{
    json_decref(self->demand.count);
    json_decref(self->demand.order);
    json_decref(self->demand.not_null);
    self->demand = (struct ends_demand){0};
    self->pick = NULL;
}

static bool read_demand(struct finder *self)
{
    if (read_rank(self))
        return true;
    forget_demand(self);
    if (self->obstacle)
        return false;
    if (read_aggregates(self))
        return true;
    forget_demand(self);
    if (!works_row_by_row(self->node, NULL))
        return false;
    if (tree_count(tree_modifier(self->node, "DISTINCT_MODIFIER"), "distinct_on_targets"))
        return read_distinct_on(self);
    return tree_modifier(self->node, "LIMIT_MODIFIER") && read_limit(self);
}

static void remove_modifier(json_t *node, const json_t *modifier)
{
    for (size_t i = 0; i < tree_count(node, "modifiers"); i++) {
        if (tree_item(node, "modifiers", i) == modifier)
            json_array_remove(json_object_get(node, "modifiers"), i);
    }
    if (!tree_count(node, "modifiers"))
        json_object_del(node, "modifiers");
}

/* Says no only when out of memory. */
static enum verdict rank_first(json_t *node, void *context)
{
    (void)context;
    if (!tree_is_class(node, "WINDOW"))
        return VERDICT_LOOK_INSIDE;
    return tree_replace(node, tree_make_cast(tree_make_integer(1), "BIGINT")) ? VERDICT_YES
                                                                              : VERDICT_NO;
}

/* Whether the query's QUALIFY, if any, does no more than keep the first rank. */
static bool qualifies_first(const json_t *node)
{
    const json_t *condition = json_object_get(node, "qualify");
    const bool is_strict = tree_is(condition, "COMPARE_LESSTHAN");
    int64_t number;

    return !tree_has(node, "qualify") ||
           ((is_strict || tree_is(condition, "COMPARE_EQUAL") ||
             tree_is(condition, "COMPARE_LESSTHANOREQUALTO")) &&
            tree_integer(json_object_get(condition, "right"), &number) && number == 1 + is_strict);
}

/* Leaves out the pick if the read gives just the rows that it would keep. */
static varve_status drop_pick(struct finder *self, varve_error *err)
{
    json_t *where = json_object_get(self->node, "where_clause");
    json_t *operand = json_object_get(json_object_get(self->node, "qualify"), "left");
    int64_t count;

    if (!self->pick || !tree_integer(self->demand.count, &count) || count != 1 ||
        self->demand.with_ties || self->demand.ranked_by || !ends_table_is_alone(&self->table) ||
        !ends_scan_likely_applies(&self->table, where, USES_KEYS) ||
        (ends_uses(&self->table, where, false) & (USES_OTHERS | USES_SUBQUERY)) ||
        !qualifies_first(self->node) || (operand && !find_window(self, operand, NULL)))
        return VARVE_OK;
    self->demand.is_exact = true;
    self->demand.of_table = false;
    remove_modifier(self->node, self->pick);
    json_object_del(self->node, "qualify");
    return tree_all_results(self->node, rank_first, NULL) ? VARVE_OK : error_no_memory(err);
}

static varve_status apply(struct finder *self, json_t *terms, varve_error *err)
{
    const struct pin *pin = self->table.select.pin;
    const bool is_alone = ends_table_is_alone(&self->table);

    if (self->demand.of_table || self->demand.ranked_by
            ? !pin->switches[SWITCH_NEWEST_FIRST]
            : !pin->switches[SWITCH_LAST_VALUES] && !self->demand.order)
        return VARVE_OK;
    if (!terms || !ends_table_isolate(&self->table, terms)) {
        refuse(self, is_alone ? "the filter is not a stable function of the row"
                              : "a join or the filter matches its rows by more than keys");
        return VARVE_OK;
    }
    if (pin->switches[SWITCH_LAST_VALUES])
        TRY(drop_pick(self, err));
    explain_rule(self->sql, pin->name, "only the %s rows%s can matter to %s%s",
                 self->demand.earliest || self->demand.ranked_by ? "first" : "last",
                 self->demand.of_table ? "" : " of each series", self->picker,
                 self->demand.is_exact ? ", which is left out" : "");
    *self->changed = true;
    return ends_table_read(&self->table, &self->demand, is_alone ? NULL : terms,
                           self->table.select.alias, err);
}

static varve_status try_table(void *context, json_t *reference, const json_t *conditions,
                              varve_error *err)
{
    struct finder self = *(const struct finder *)context;
    varve_status rc = VARVE_OK;

    (void)conditions;
    if (!ends_table_open(self.sql, self.node, reference, &self.table))
        return VARVE_OK;

    const bool has_demand = read_demand(&self) && self.demand.count;
    if (self.numbering && (!has_demand || self.demand.ranked_by))
        order_by_one_key(&self);
    if (has_demand) {
        json_t *terms = json_array();

        rc = apply(&self, terms, err);
        json_decref(terms);
    }
    if (self.obstacle && !self.outer_terms)
        explain_rule(self.sql, self.table.select.pin->name, "%s needs all rows, because %s",
                     self.picker, self.obstacle);
    forget_demand(&self);
    return rc;
}

/* The filter of a query may bound a rank that a subquery computes. */
static varve_status try_subquery(void *context, json_t *table, const json_t *terms,
                                 varve_error *err)
{
    const struct finder *outer = context;
    json_t *query = json_array_size(terms) ? ends_find_query(outer->node, table, true) : NULL;
    struct finder self = {outer->sql, query, outer->changed, terms, tree_table_alias(table)};

    if (!tree_is(query, "SELECT_NODE") ||
        !tree_has_class(json_object_get(query, "select_list"), "WINDOW"))
        return VARVE_OK;

    json_t *items_before = rewrite_note_names(query);
    varve_status rc =
        items_before ? ends_visit_tables(query, try_table, &self, err) : error_no_memory(err);
    if (rc == VARVE_OK)
        rc = rewrite_keep_names(self.sql, items_before, query, err);
    json_decref(items_before);
    return rc;
}

/* ORDER BY without a limit. */

/* DuckDB turns a long IN list into a join, which does not keep the order of rows. */
static enum verdict judge_keeps_order(json_t *node, void *context)
{
    static const char *const as_in[] = {"contains",       "list_contains", "list_has",
                                        "array_contains", "array_has",     NULL};

    if (tree_is(node, "COMPARE_IN") || tree_is(node, "COMPARE_NOT_IN") ||
        is_among(tree_text(node, "function_name"), as_in))
        return VERDICT_NO;
    return judge_of_one_row(node, context);
}

/* Whether a term leaves a key column one value. The scan checks what this only expects. */
static bool is_fixed(const struct ends_table *table, json_t *condition, int key)
{
    for (size_t i = 0; i < tree_count(condition, "children"); i++) {
        if (tree_is(condition, "CONJUNCTION_AND") &&
            is_fixed(table, tree_item(condition, "children", i), key))
            return true;
    }
    return tree_is(condition, "COMPARE_EQUAL") &&
           lake_select_column(&table->select, json_object_get(condition, "left")) == key &&
           !ends_uses(table, json_object_get(condition, "right"), false);
}

static bool is_stored_order(const struct ends_table *table, const json_t *names)
{
    const struct pin *pin = table->select.pin;
    json_t *where = json_object_get(table->select.node, "where_clause");
    const char *const *stored;
    const size_t count = varve_contract_sort_columns(varve_view_contract(pin->view), &stored);
    size_t next = 0;

    for (size_t i = 0; i < json_array_size(names); i++) {
        const int column = pin_find_column(pin, json_string_value(json_array_get(names, i)));

        if (pin->is_key[column] && is_fixed(table, where, column))
            continue;
        while (next < count && pin_find_column(pin, stored[next]) != pin->time_column &&
               is_fixed(table, where, pin_find_column(pin, stored[next])))
            next++;
        if (next == count || pin_find_column(pin, stored[next++]) != column)
            return false;
    }
    return true;
}

/* For the outermost query alone, as a read that refuses must do so before any row has gone out. */
static varve_status drop_order(varve_sql *sql, json_t *query, bool *changed, varve_error *err)
{
    const json_t *ordering = tree_modifier(query, "ORDER_MODIFIER");
    json_t *where = json_object_get(query, "where_clause");
    struct ends_demand demand = {.is_exact = true};
    struct ends_table table;
    varve_status rc = VARVE_OK;

    if (!ordering || tree_modifier(query, "DISTINCT_MODIFIER") || groups_rows(query) ||
        tree_has(tree_modifier(query, "LIMIT_MODIFIER"), "limit") ||
        !ends_table_open(sql, query, json_object_get(query, "from_table"), &table) ||
        tree_has(query, "qualify") ||
        !tree_all(json_object_get(query, "select_list"), judge_keeps_order, NULL) ||
        (ends_uses(&table, where, false) & (USES_SUBQUERY | USES_ALIAS | USES_UNKNOWN)))
        return VARVE_OK;
    demand.takes_filter = !tree_all(where, judge_keeps_order, NULL);
    if (demand.takes_filter && !ends_scan_likely_applies(&table, where, 0))
        return VARVE_OK;
    demand.order = make_stored_order(&table);
    if (demand.order && is_stored_order(&table, demand.order)) {
        explain_rule(sql, table.select.pin->name,
                     "ORDER BY is left out, as the rows come in order");
        *changed = true;
        remove_modifier(query, ordering);
        if (!tree_add_argument(json_object_get(table.reference, "function"), "ends",
                               ends_make_argument(&demand)))
            rc = error_no_memory(err);
    }
    json_decref(demand.order);
    return rc;
}

varve_status rewrite_ends(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    struct finder self = {sql, node, changed};

    if (node == tree_query(sql->execution.planning->whole_query))
        TRY(drop_order(sql, node, changed, err));
    TRY(ends_match_times(sql, node, changed, err));
    TRY(ends_visit_tables(node, try_subquery, &self, err));
    return ends_visit_tables(node, try_table, &self, err);
}
