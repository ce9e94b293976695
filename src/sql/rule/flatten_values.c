/* Runs first the subqueries that give a SELECT from the lake one row, and puts their values in it
 * as constants: scalar subqueries in WHERE, and aggregates that are joined to every row. */
#include "sql/plan/clauses.h"
#include "sql/plan/explain.h"
#include "sql/plan/first_queries.h"
#include "sql/plan/rewrite.h"

struct lifting {
    varve_sql *sql;
    const char *table;
    bool *changed;
    varve_status status;
    varve_error *err;

    /* For a joined one. */
    json_t *select;
    const json_t *joined;
    json_t *others; /* The other side of the join. */
    int number;     /* -1 while its uses are only checked. */
};

static enum verdict judge_one_value(json_t *node, void *context)
{
    if (tree_is_class(node, "STAR"))
        return VERDICT_NO;
    return tree_is_class(node, "COLUMN_REF") || clauses_is_aggregate(node)
               ? VERDICT_LOOK_INSIDE
               : tree_judge_pure(node, context);
}

static bool always_gives_one_row(json_t *query)
{
    json_t *items = json_object_get(query, "select_list");

    return tree_is(query, "SELECT_NODE") && tree_all(items, judge_one_value, NULL) &&
           (clauses_have_aggregate(items) ||
            (tree_is(json_object_get(query, "from_table"), "EMPTY") &&
             !tree_has(query, "where_clause"))) &&
           is_named(tree_text(query, "aggregate_handling"), "STANDARD_HANDLING") &&
           !tree_count(query, "group_sets") && !tree_count(query, "modifiers") &&
           !tree_has(query, "having") && !tree_has(query, "qualify");
}

static enum verdict judge_no_own_table(json_t *node, void *context)
{
    (void)context;
    return tree_is(node, "BASE_TABLE") ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

static bool can_run_first(varve_sql *sql, json_t *subquery)
{
    /* A value would lose the collation of its column. */
    if ((sql->names.may_collate || sql->names.attachments) &&
        !tree_all(subquery, judge_no_own_table, NULL))
        return false;
    return first_queries_may_take(sql, subquery) && clauses_stand_alone(sql, subquery) != ABSENT;
}

/* Takes over the query. */
static varve_status run_first(struct lifting *self, json_t *query, int *number, varve_error *err)
{
    TRY(first_queries_add(self->sql, query,
                          (struct first_query){.spell = first_queries_spell_values}, number, err));
    if (*number >= 0) {
        *self->changed = true;
        explain_rule(self->sql, self->table, "a subquery runs first, and gives constants");
    }
    return VARVE_OK;
}

static varve_status lift_scalar(struct lifting *self, json_t *subquery, varve_error *err)
{
    json_t *query = clauses_subquery(subquery);
    int number;

    query = always_gives_one_row(query) && tree_count(query, "select_list") == 1
                ? json_deep_copy(query)
                : tree_make_select(json_pack("[o]", tree_with_alias(json_deep_copy(subquery), "#")),
                                   json_pack("{ss}", "type", "EMPTY"), json_null());
    TRY(run_first(self, query, &number, err));
    return number < 0 || tree_replace(subquery, first_queries_make_value(self->sql, number, 0))
               ? VARVE_OK
               : error_no_memory(err);
}

static enum verdict lift_scalars(json_t *node, void *context)
{
    struct lifting *self = context;

    if (!tree_is_class(node, "SUBQUERY"))
        return VERDICT_LOOK_INSIDE;
    if (is_named(tree_text(node, "subquery_type"), "SCALAR") && can_run_first(self->sql, node))
        self->status = lift_scalar(self, node, self->err);
    return self->status == VARVE_OK ? VERDICT_YES : VERDICT_NO;
}

/* The joined row's column of this name, or -1. */
static int find_value(const struct lifting *self, const char *name)
{
    const json_t *query = clauses_subquery(self->joined);

    for (size_t i = 0; name && i < tree_count(query, "select_list"); i++) {
        if (is_named(tree_text(tree_item(query, "select_list", i), "alias"), name))
            return (int)i;
    }
    return -1;
}

/* A name that could mean anything but one of the row's columns stands in the way. */
static enum verdict put_values(json_t *node, void *context)
{
    const struct lifting *self = context;
    const char *first = json_string_value(tree_item(node, "column_names", 0));
    const size_t parts = tree_count(node, "column_names");

    if (tree_has(node, "node"))
        return clauses_stand_alone(self->sql, node) == FOUND ? VERDICT_YES : VERDICT_NO;
    if (tree_is(node, "ORDER_MODIFIER") && tree_count(node, "orders") == 1 &&
        tree_is_class(json_object_get(tree_item(node, "orders", 0), "expression"), "STAR"))
        return tree_has(json_object_get(tree_item(node, "orders", 0), "expression"), "expr")
                   ? VERDICT_NO
                   : VERDICT_YES;
    if (tree_is_class(node, "STAR") || tree_is_class(node, "POSITIONAL_REFERENCE") ||
        tree_is_class(node, "LAMBDA") || tree_is(node, "GROUPING_FUNCTION") ||
        *tree_text(node, "schema") ||
        strncasecmp(tree_text(node, "function_name"), "struct_", 7) == 0)
        return VERDICT_NO;

    const bool is_qualified = is_named(first, tree_text(self->joined, "alias"));
    if (!is_qualified && find_value(self, first) < 0)
        return VERDICT_LOOK_INSIDE;

    const int column = find_value(self, column_name_part(node, 0));
    const json_t *item = lake_select_aliased(&(struct lake_select){.node = self->select}, first);
    if (column < 0 || parts != 1 + (size_t)is_qualified ||
        (self->number < 0 &&
         (item || clauses_find_column(self->sql, self->others, first) != ABSENT)))
        return VERDICT_NO;
    return self->number < 0 || tree_replace(node, first_queries_make_value(self->sql, self->number,
                                                                           (size_t)column))
               ? VERDICT_YES
               : VERDICT_NO;
}

static bool put_values_in_clauses(struct lifting *self)
{
    return tree_all_results(self->select, put_values, self) &&
           tree_all(json_object_get(self->select, "where_clause"), put_values, self) &&
           tree_all(json_object_get(self->select, "group_expressions"), put_values, self);
}

static bool name_items(const struct lifting *self)
{
    for (size_t i = 0; i < tree_count(self->select, "select_list"); i++) {
        json_t *item = tree_item(self->select, "select_list", i);
        const bool is_ours = tree_bare_name(item) ||
                             is_named(column_name_part(item, 1), tree_text(self->joined, "alias"));
        const int column = is_ours ? find_value(self, column_name_part(item, 0)) : -1;
        const json_t *value =
            tree_item(clauses_subquery(self->joined), "select_list", (size_t)column);

        if (value && !*tree_text(item, "alias") &&
            json_object_set(item, "alias", json_object_get(value, "alias")) != 0)
            return false;
    }
    return true;
}

/* Under GROUP BY ALL, a constant would be no group. */
static bool may_be_group(const struct lifting *self, const json_t *query)
{
    for (size_t i = 0; i < tree_count(query, "select_list"); i++) {
        if (tree_names_column(json_object_get(self->select, "select_list"),
                              tree_text(tree_item(query, "select_list", i), "alias")))
            return !is_named(tree_text(self->select, "aggregate_handling"), "STANDARD_HANDLING");
    }
    return false;
}

static varve_status lift_joined(struct lifting *self, bool is_left, varve_error *err)
{
    json_t *join = json_object_get(self->select, "from_table");
    json_t *joined = json_object_get(join, is_left ? "left" : "right");
    json_t *query = clauses_subquery(joined);

    self->joined = joined;
    self->others = json_object_get(join, is_left ? "right" : "left");
    self->number = -1;
    if (!is_named(tree_text(join, "ref_type"), "CROSS") || tree_has(join, "sample") ||
        *tree_text(join, "alias") || tree_count(joined, "column_name_alias") ||
        may_be_group(self, query) ||
        (is_left && clauses_stand_alone(self->sql, self->others) != FOUND) ||
        tree_count(self->select, "group_sets") > 1 || !always_gives_one_row(query) ||
        !can_run_first(self->sql, joined) || !put_values_in_clauses(self))
        return VARVE_OK;
    TRY(run_first(self, json_deep_copy(query), &self->number, err));
    if (self->number < 0)
        return VARVE_OK;
    return name_items(self) && put_values_in_clauses(self) &&
                   json_object_set(self->select, "from_table", self->others) == 0
               ? VARVE_OK
               : error_no_memory(err);
}

varve_status flatten_values(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    struct lifting self = {sql, .changed = changed, .err = err, .select = node};
    json_t *tables = clauses_list_tables(json_object_get(node, "from_table"));

    if (!tables)
        return error_no_memory(err);
    for (size_t i = 0; i < json_array_size(tables) && !self.table; i++) {
        const struct pin *pin = lake_select_find_table(sql, json_array_get(tables, i));

        self.table = pin && pin->switches[SWITCH_FLATTEN] ? pin->name : NULL;
    }
    json_decref(tables);
    if (!self.table)
        return VARVE_OK;
    TRY(lift_joined(&self, false, err));
    TRY(lift_joined(&self, true, err));
    tree_all(json_object_get(node, "where_clause"), lift_scalars, &self);
    return self.status;
}
