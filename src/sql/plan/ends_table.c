/* What the rule of ends.h needs to know of a table and the query around it. */
#include "sql/plan/ends.h"

#include <stdlib.h>
#include <strings.h>

#include "sql/plan/clauses.h"

#define MAX_ALIAS_DEPTH 4

bool ends_table_open(varve_sql *sql, json_t *node, json_t *reference, struct ends_table *out)
{
    if (!tree_is(node, "SELECT_NODE") || tree_has(node, "sample") ||
        !lake_select_open_table(sql, reference, &out->select))
        return false;
    out->select.node = node;
    out->reference = reference;
    return out->select.pin->time_column >= 0;
}

bool ends_table_is_alone(const struct ends_table *table)
{
    return json_object_get(table->select.node, "from_table") == table->reference;
}

/* Expressions. */

static const char *name_part(const json_t *reference, size_t index)
{
    const char *part = json_string_value(tree_item(reference, "column_names", index));

    return part ? part : "";
}

static unsigned uses_of_column(const struct pin *pin, int column)
{
    if (column < 0)
        return 0;
    return pin->is_key[column] ? USES_KEYS : column == pin->time_column ? USES_TIME : USES_VALUES;
}

/* For a subquery, whose names are not resolved. */
static enum verdict judge_no_value(json_t *node, void *context)
{
    const struct lake_select *select = context;
    const size_t parts = tree_count(node, "column_names");

    if (strcasecmp(tree_text(node, "relation_name"), select->alias) == 0 && *select->alias)
        return VERDICT_NO;
    for (size_t i = 0; i < parts; i++) {
        const int column = pin_find_column(select->pin, name_part(node, i));

        if ((uses_of_column(select->pin, column) & VARIES_IN_SERIES) ||
            (i + 1 == parts && strcasecmp(name_part(node, i), select->alias) == 0))
            return VERDICT_NO;
    }
    return VERDICT_LOOK_INSIDE;
}

static bool may_name_values(const struct ends_table *table, json_t *node)
{
    return !tree_all(node, judge_no_value, (void *)&table->select);
}

struct usage {
    const struct ends_table *table;
    bool aliases_may_hide;
    unsigned depth;
    unsigned uses;
};

static enum verdict note_uses(json_t *node, void *context);

static unsigned uses_of_name(const struct usage *usage, json_t *reference)
{
    const struct lake_select *select = &usage->table->select;
    const size_t parts = tree_count(reference, "column_names");
    const char *name = name_part(reference, 0);
    const int column = pin_find_column(select->pin, name);
    struct usage inner = {usage->table, false, usage->depth + 1,
                          uses_of_column(select->pin, column)};

    if (strcasecmp(name, select->alias) == 0 && (parts > 1 || column < 0)) {
        const int named = pin_find_column(select->pin, name_part(reference, 1));

        return named < 0 ? USES_UNKNOWN : inner.uses | uses_of_column(select->pin, named);
    }
    if (usage->depth == MAX_ALIAS_DEPTH || parts > 2)
        return USES_UNKNOWN;
    for (size_t i = 0; i < tree_count(select->node, "select_list"); i++) {
        json_t *item = tree_item(select->node, "select_list", i);

        if (is_named(clauses_item_name(item), name) && !tree_same(item, reference) &&
            (column < 0 || usage->aliases_may_hide)) {
            inner.uses |= USES_ALIAS;
            tree_all(item, note_uses, &inner);
        }
    }
    if (parts == 1 && tree_judge_pure(reference, NULL) == VERDICT_YES)
        return inner.uses;
    return inner.uses | (column < 0 || parts > 1 ? USES_OTHERS : 0);
}

static enum verdict note_uses(json_t *node, void *context)
{
    struct usage *usage = context;

    if (tree_is_class(node, "COLUMN_REF")) {
        usage->uses |= uses_of_name(usage, node);
        return VERDICT_YES;
    }
    if (tree_is_class(node, "SUBQUERY")) {
        usage->uses |= USES_SUBQUERY | USES_KEYS;
        if (may_name_values(usage->table, json_object_get(node, "subquery")))
            usage->uses |= USES_VALUES;
        tree_all(json_object_get(node, "child"), note_uses, usage);
        return VERDICT_YES;
    }
    if (tree_judge_pure(node, NULL) != VERDICT_NO)
        return VERDICT_LOOK_INSIDE;
    usage->uses |= USES_UNKNOWN;
    return VERDICT_YES;
}

/* REPLACE, RENAME and COLUMNS give out names that are not in the tree. */
static enum verdict judge_plain_star(json_t *node, void *context)
{
    (void)context;
    if (tree_count(node, "replace_list") || tree_count(node, "rename_list") ||
        json_is_true(json_object_get(node, "columns")))
        return VERDICT_NO;
    return VERDICT_LOOK_INSIDE;
}

unsigned ends_uses(const struct ends_table *table, json_t *expression, bool aliases_may_hide)
{
    struct usage usage = {table, aliases_may_hide};

    if (aliases_may_hide &&
        !tree_all(json_object_get(table->select.node, "select_list"), judge_plain_star, NULL))
        return USES_UNKNOWN;
    tree_all(expression, note_uses, &usage);
    return usage.uses;
}

static enum verdict judge_comparison(json_t *node, void *context)
{
    const struct ends_table *table = context;

    if (lake_select_column(&table->select, node) >= 0 || !ends_uses(table, node, false))
        return VERDICT_YES;
    return tree_is_class(node, "CONJUNCTION") || tree_is_class(node, "COMPARISON") ||
                   tree_is_class(node, "BETWEEN") || tree_is_class(node, "OPERATOR")
               ? VERDICT_LOOK_INSIDE
               : VERDICT_NO;
}

bool ends_scan_likely_applies(const struct ends_table *table, json_t *condition, unsigned spared)
{
    json_t *terms = clauses_list_terms(condition);
    bool applies = terms != NULL;

    for (size_t i = 0; applies && i < json_array_size(terms); i++) {
        json_t *term = json_array_get(terms, i);

        applies = !(ends_uses(table, term, false) & ~spared) ||
                  (table->select.pin->switches[SWITCH_FILTER_PUSHDOWN] &&
                   tree_all(term, judge_comparison, (void *)table));
    }
    json_decref(terms);
    return applies;
}

static bool others_may_have(const struct ends_table *table, const json_t *from, const char *name)
{
    const struct pin *pin = lake_select_find_table(table->select.sql, from);

    if (tree_is(from, "JOIN"))
        return others_may_have(table, json_object_get(from, "left"), name) ||
               others_may_have(table, json_object_get(from, "right"), name);
    return from != table->reference &&
           (!pin || tree_count(from, "column_name_alias") || pin_find_column(pin, name) >= 0);
}

bool ends_names_only_item(const struct ends_table *table, const char *name)
{
    const json_t *node = table->select.node;

    return pin_find_column(table->select.pin, name) < 0 &&
           !others_may_have(table, json_object_get(node, "from_table"), name) &&
           tree_all(json_object_get(node, "select_list"), judge_plain_star, NULL);
}

int ends_resolve(const struct ends_table *table, const json_t *expression)
{
    const struct lake_select *select = &table->select;
    const int column = lake_select_resolve(select, expression);
    const char *name = tree_bare_name(expression);

    /* In a window, another table's column would hide the alias. */
    if (name && pin_find_column(select->pin, name) < 0 && !ends_names_only_item(table, name))
        return -1;
    for (size_t i = 0; name && i < tree_count(select->node, "select_list"); i++) {
        const json_t *item = tree_item(select->node, "select_list", i);

        if (tree_is_class(item, "STAR")
                ? strcasecmp(tree_text(item, "relation_name"), select->alias) != 0 &&
                      (*tree_text(item, "relation_name") ||
                       others_may_have(table, json_object_get(select->node, "from_table"), name))
                : is_named(clauses_item_name(item), name) &&
                      lake_select_column(select, item) != column)
            return -1;
    }
    return column;
}

/* Joins. */

static bool is_join_type(const json_t *join, const char *type)
{
    return strcmp(tree_text(join, "join_type"), type) == 0;
}

bool ends_joins_only(const json_t *join, const json_t *a, const json_t *b)
{
    const json_t *left = json_object_get(join, "left");
    const json_t *right = json_object_get(join, "right");

    return tree_is(join, "JOIN") && ((left == a && right == b) || (left == b && right == a));
}

bool ends_shows_right_side(const json_t *join)
{
    return !is_join_type(join, "SEMI") && !is_join_type(join, "ANTI");
}

/* Each pair of rows is judged by itself. */
static bool is_plain_join(const json_t *join)
{
    const char *form = tree_text(join, "ref_type");

    return tree_is(join, "JOIN") && !tree_has(join, "sample") && !*tree_text(join, "alias") &&
           !is_join_type(join, "FULL") &&
           (strcmp(form, "REGULAR") == 0 || strcmp(form, "CROSS") == 0);
}

/* Whether the rows of a side stay as they are, with a partner or without. */
static bool is_leading_side(const json_t *join, bool is_left)
{
    return !is_join_type(join, "INNER") && is_left != is_join_type(join, "RIGHT");
}

static bool contains(const json_t *from, const json_t *table)
{
    return from == table ||
           (tree_is(from, "JOIN") && (contains(json_object_get(from, "left"), table) ||
                                      contains(json_object_get(from, "right"), table)));
}

/* With NULL `terms`, no term may tell the rows of a series apart. */
static bool isolate_condition(const struct ends_table *table, json_t *condition, json_t *terms)
{
    if (tree_is(condition, "CONJUNCTION_AND")) {
        for (size_t i = 0; i < tree_count(condition, "children"); i++) {
            if (!isolate_condition(table, tree_item(condition, "children", i), terms))
                return false;
        }
        return true;
    }

    const unsigned uses = ends_uses(table, condition, false);
    if (!(uses & VARIES_IN_SERIES))
        return true;
    return terms && !(uses & ~(unsigned)(USES_KEYS | USES_TIME | USES_VALUES)) &&
           json_array_append_new(terms, json_deep_copy(condition)) == 0;
}

/* Clears `*terms` once nulls may stand in for the table's rows. */
static bool isolate_join(const struct ends_table *table, json_t *join, json_t **terms)
{
    if (join == table->reference)
        return true;

    const struct pin *pin = table->select.pin;
    const bool is_left = contains(json_object_get(join, "left"), table->reference);
    const bool leads = is_leading_side(join, is_left);
    const bool is_optional = !leads && !is_join_type(join, "INNER");
    json_t *other = json_object_get(join, is_left ? "right" : "left");

    if (!is_plain_join(join) || (!is_left && !ends_shows_right_side(join)) ||
        !isolate_join(table, json_object_get(join, is_left ? "left" : "right"), terms) ||
        may_name_values(table, other) ||
        !isolate_condition(table, json_object_get(join, "condition"), leads ? NULL : *terms))
        return false;
    for (size_t i = 0; i < tree_count(join, "using_columns"); i++) {
        const char *name = json_string_value(tree_item(join, "using_columns", i));

        if (uses_of_column(pin, pin_find_column(pin, name)) & VARIES_IN_SERIES)
            return false;
    }
    if (is_optional)
        *terms = NULL;
    return true;
}

bool ends_table_isolate(const struct ends_table *table, json_t *terms)
{
    json_t *where = json_object_get(table->select.node, "where_clause");

    /* The read sees for itself what DuckDB keeps of its own WHERE clause. */
    if (ends_table_is_alone(table))
        return !(ends_uses(table, where, false) & (USES_ALIAS | USES_UNKNOWN));
    return isolate_join(table, json_object_get(table->select.node, "from_table"), &terms) &&
           isolate_condition(table, where, terms);
}

static varve_status visit_from(json_t *from, const json_t *terms, ends_visitor *visit,
                               void *context, varve_error *err)
{
    varve_status rc = VARVE_OK;

    if (!is_plain_join(from))
        return visit(context, from, terms, err);

    /* A visitor may replace the join by one of its sides. */
    for (int side = 0; side < 2 && rc == VARVE_OK && is_plain_join(from); side++) {
        const bool leads = is_leading_side(from, side == 0);
        const bool must_match = !leads || is_join_type(from, "SEMI");
        json_t *own = clauses_list_terms(must_match ? json_object_get(from, "condition") : NULL);

        if (!own || (must_match && json_array_append(own, from) != 0) ||
            ((leads || is_join_type(from, "INNER")) &&
             json_array_extend(own, (json_t *)terms) != 0))
            rc = error_no_memory(err);
        else
            rc = visit_from(json_object_get(from, side ? "right" : "left"), own, visit, context,
                            err);
        json_decref(own);
    }
    return rc;
}

varve_status ends_visit_tables(json_t *node, ends_visitor *visit, void *context, varve_error *err)
{
    json_t *terms = clauses_list_terms(json_object_get(node, "where_clause"));
    varve_status rc = VARVE_OK;

    if (!terms)
        rc = error_no_memory(err);
    else if (!tree_has(node, "sample"))
        rc = visit_from(json_object_get(node, "from_table"), terms, visit, context, err);
    json_decref(terms);
    return rc;
}

struct name_count {
    const char *name;
    size_t count;
};

/* Table functions such as query_table take a name as a string. */
static enum verdict count_uses(json_t *node, void *context)
{
    struct name_count *uses = context;

    uses->count += strcasecmp(tree_text(node, "table_name"), uses->name) == 0 ||
                   (tree_string(node) && strcasecmp(tree_string(node), uses->name) == 0);
    return VERDICT_LOOK_INSIDE;
}

json_t *ends_find_query(json_t *node, const json_t *table, bool alone)
{
    const json_t *expressions = json_object_get(node, "cte_map");
    struct name_count uses = {tree_text(table, "table_name")};

    if (tree_has(table, "sample") || tree_count(table, "column_name_alias"))
        return NULL;
    if (tree_is(table, "SUBQUERY"))
        return clauses_subquery(table);
    if (!tree_is(table, "BASE_TABLE") || *tree_text(table, "schema_name"))
        return NULL;

    if (alone)
        tree_all(node, count_uses, &uses);
    for (size_t i = 0; uses.count <= 1 && i < tree_count(expressions, "map"); i++) {
        const json_t *entry = tree_item(expressions, "map", i);
        const json_t *definition = json_object_get(entry, "value");

        if (strcasecmp(tree_text(entry, "key"), uses.name) == 0 &&
            !tree_count(definition, "aliases"))
            return json_object_get(definition, "query_node");
    }
    return NULL;
}

/* The read. */

json_t *ends_make_argument(const struct ends_demand *demand)
{
    json_t *facts =
        json_pack("{sbsbsbsbsbsO*ss*}", "filter", demand->takes_filter, "earliest",
                  demand->earliest, "ties", demand->with_ties, "table", demand->of_table, "exact",
                  demand->is_exact, "order", demand->order, "ranked_by", demand->ranked_by);
    char *text = facts ? json_dumps(facts, JSON_COMPACT) : NULL;
    json_t *argument = text ? tree_make_string(text) : NULL;

    free(text);
    json_decref(facts);
    return argument;
}

static json_t *make_conjunction(const json_t *terms)
{
    if (json_array_size(terms) < 2)
        return json_array_size(terms) ? json_deep_copy(json_array_get(terms, 0)) : json_null();
    return json_pack("{ssssso}", "class", "CONJUNCTION", "type", "CONJUNCTION_AND", "children",
                     json_deep_copy(terms));
}

varve_status ends_table_read(struct ends_table *table, const struct ends_demand *demand,
                             const json_t *terms, const char *alias, varve_error *err)
{
    const struct route route = {READ_LATEST_WHERE, .column_names = demand->not_null,
                                .newest = demand->count, .ends = ends_make_argument(demand)};
    struct lake_select read = {table->select.sql, .pin = table->select.pin, .alias = alias};
    varve_status rc;

    if (terms)
        read.node = json_pack("{so}", "where_clause", make_conjunction(terms));
    if (!route.ends || (terms && !read.node))
        TRY_DONE(error_no_memory(err));
    TRY_DONE(lake_select_reroute(terms ? &read : &table->select, &route, err));
    if (terms &&
        !tree_replace(table->reference, json_incref(json_object_get(read.node, "from_table"))))
        rc = error_no_memory(err);
done:
    json_decref(read.node);
    json_decref(route.ends);
    return rc;
}
