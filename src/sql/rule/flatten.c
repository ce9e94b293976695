/* Merges a subquery that only projects and filters lake tables into the SELECT that reads it.
 *
 * The subquery's columns are replaced by what computes them. Its tables bring other names into
 * sight, so it stays wherever one of those might be taken for a name that the SELECT uses. */
#include "base/mem.h"
#include "sql/plan/clauses.h"
#include "sql/plan/explain.h"
#include "sql/plan/rewrite.h"

/* Each use copies an item, so a chain of subqueries could grow without end. */
#define MAX_ITEM_NODES 200

/* Both SELECTs are copies, which are dropped if anything stands in the way. */
struct merge {
    varve_sql *sql;
    json_t *outer;
    json_t *inner;
    json_t *tables;          /* Of the inner one. */
    const char *alias;       /* Of the subquery. */
    const json_t *names;     /* That the outer one gives its first columns. */
    const char *table_alias; /* What its table is to be called, if it has just one. */
    json_t *columns;         /* Its items, with stars spelled out; each has an alias. */
    size_t nodes;
    bool aliases_may_win; /* Over columns, in the clause at hand. */
};

static enum verdict judge_of_one_row(json_t *node, void *takes_windows)
{
    if (tree_is_class(node, "COLUMN_REF") || tree_is_class(node, "STAR"))
        return VERDICT_YES;
    return *(bool *)takes_windows && tree_is_class(node, "WINDOW") ? VERDICT_LOOK_INSIDE
                                                                   : tree_judge_pure(node, NULL);
}

static bool keeps_rows(json_t *select, bool takes_windows)
{
    return tree_is(select, "SELECT_NODE") && !tree_count(select, "modifiers") &&
           !tree_count(select, "group_sets") && !tree_has(select, "having") &&
           !tree_has(select, "qualify") && !tree_has(select, "sample") &&
           !tree_count(json_object_get(select, "cte_map"), "map") &&
           is_named(tree_text(select, "aggregate_handling"), "STANDARD_HANDLING") &&
           tree_all(json_object_get(select, "select_list"), judge_of_one_row, &takes_windows) &&
           clauses_are_stable(json_object_get(select, "where_clause"));
}

bool flatten_takes(json_t *select)
{
    return keeps_rows(select, false);
}

static const char *first_part(const json_t *column)
{
    return json_string_value(tree_item(column, "column_names", 0));
}

static json_t *find_named(const json_t *items, const char *name)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        if (is_named(tree_text(json_array_get(items, i), "alias"), name))
            return json_array_get(items, i);
    }
    return NULL;
}

/* The inner SELECT. */

static json_t *make_table_column(const struct merge *self, const struct lake_select *table,
                                 size_t column)
{
    return tree_make_qualified(self->table_alias ? self->table_alias : table->alias,
                               table->pin->schema.fields[column].name);
}

/* The column with its table's name, so that no alias can hide it; or NULL. */
static json_t *make_qualified(const struct merge *self, const json_t *reference)
{
    struct lake_select table;

    for (size_t i = 0; lake_select_open_table(self->sql, json_array_get(self->tables, i), &table);
         i++) {
        const int column = lake_select_column(&table, reference);

        if (column >= 0)
            return make_table_column(self, &table, (size_t)column);
    }
    return NULL;
}

static enum verdict count_node(json_t *node, void *count)
{
    (void)node;
    ++*(size_t *)count;
    return VERDICT_LOOK_INSIDE;
}

static enum verdict qualify(json_t *node, void *context)
{
    struct merge *self = context;
    json_t *qualified = tree_is_class(node, "COLUMN_REF") ? make_qualified(self, node) : NULL;

    /* An item may be named by later ones, and by WHERE. */
    if (!qualified && tree_bare_name(node) && !json_array_size(self->names)) {
        json_t *item = find_named(self->columns, tree_bare_name(node));

        qualified = json_deep_copy(item);
        tree_all(qualified, count_node, &self->nodes);
    }
    self->nodes++;
    if (qualified)
        return tree_replace(node, qualified) ? VERDICT_YES : VERDICT_NO;
    if (!tree_is_class(node, "SUBQUERY"))
        return tree_is_class(node, "WINDOW") ? VERDICT_LOOK_INSIDE : tree_judge_pure(node, NULL);
    return clauses_stand_alone(self->sql, clauses_subquery(node)) == FOUND &&
                   tree_all(json_object_get(node, "child"), qualify, self)
               ? VERDICT_YES
               : VERDICT_NO;
}

static bool add_column(struct merge *self, json_t *expression, const char *name)
{
    const char *given =
        json_string_value(json_array_get(self->names, json_array_size(self->columns)));

    name = given ? given : name;
    if (name && !find_named(self->columns, name))
        return json_array_append_new(self->columns, tree_with_alias(expression, name)) == 0;
    json_decref(expression);
    return false;
}

/* Strikes the name from the star's EXCLUDE list, if it is there. */
static bool take_exclusion(json_t *star, const char *name)
{
    for (size_t i = 0; i < tree_count(star, "exclude_list"); i++) {
        if (is_named(json_string_value(tree_item(star, "exclude_list", i)), name))
            return json_array_remove(json_object_get(star, "exclude_list"), i) == 0;
    }
    return false;
}

static bool add_star(struct merge *self, json_t *star)
{
    const char *relation = tree_text(star, "relation_name");
    struct lake_select table;
    size_t matches = 0;

    for (size_t i = 0; lake_select_open_table(self->sql, json_array_get(self->tables, i), &table);
         i++) {
        if (*relation ? !is_named(table.alias, relation) : !self->table_alias)
            continue;
        matches++;
        for (size_t j = 0; j < table.pin->schema.field_count; j++) {
            const char *name = table.pin->schema.fields[j].name;

            if (!take_exclusion(star, name) &&
                !add_column(self, make_table_column(self, &table, j), name))
                return false;
        }
    }
    return matches == 1 && lake_select_is_plain_star(star);
}

static bool add_item(struct merge *self, json_t *item)
{
    if (tree_is_class(item, "STAR"))
        return add_star(self, item);
    self->nodes = 0;
    if (tree_bare_name(item) && !*tree_text(item, "alias") &&
        clauses_find_column(self->sql, json_object_get(self->inner, "from_table"),
                            tree_bare_name(item)) != FOUND)
        return false;

    /* A literal is typed by its use, and may be taken for the number of an item. */
    return !tree_all(item, tree_judge_pure, NULL) && tree_all(item, qualify, self) &&
           self->nodes <= MAX_ITEM_NODES &&
           add_column(self, json_deep_copy(item), clauses_item_name(item));
}

/* With USING, a bare name must be the first table's column. */
static bool read_inner(struct merge *self, bool is_alone)
{
    json_t *from = json_object_get(self->inner, "from_table");
    json_t *first = json_array_get(self->tables, 0);
    struct lake_select table;

    for (size_t i = 0; i < json_array_size(self->tables); i++) {
        if (!lake_select_open_table(self->sql, json_array_get(self->tables, i), &table) ||
            !table.pin->switches[SWITCH_FLATTEN] || !clauses_keep_rows_of(from, first))
            return false;
    }
    if (from == first)
        self->table_alias = *self->alias ? self->alias : tree_text(first, "alias");
    if (!is_alone && (from != first || !*self->alias))
        return false;
    for (size_t i = 0; i < tree_count(self->inner, "select_list"); i++) {
        if (!add_item(self, tree_item(self->inner, "select_list", i)))
            return false;
    }
    return tree_all(json_object_get(self->inner, "where_clause"), qualify, self) &&
           json_array_size(self->names) <= json_array_size(self->columns) &&
           (from != first ||
            json_object_set_new(first, "alias", json_string(self->table_alias)) == 0);
}

/* The outer SELECT. */

/* Whether the name will mean the same column without any change. */
static bool keeps_meaning(const struct merge *self, const json_t *column)
{
    return self->table_alias && tree_is_class(column, "COLUMN_REF") &&
           strcmp(column_name_part(column, 0), tree_text(column, "alias")) == 0;
}

static bool comes_into_sight(const struct merge *self, const char *name)
{
    for (size_t i = 0; i < json_array_size(self->tables); i++) {
        if (is_named(tree_text(json_array_get(self->tables, i), "alias"), name))
            return true;
    }
    return is_named(self->alias, name) ||
           clauses_find_column(self->sql, json_object_get(self->inner, "from_table"), name);
}

/* The subquery's column that a reference names, or starts with; or NULL. */
static json_t *find_column(const struct merge *self, const json_t *reference, bool *is_whole)
{
    const size_t parts = tree_count(reference, "column_names");
    const size_t at = parts > 1 && is_named(self->alias, first_part(reference));

    *is_whole = parts == at + 1;
    return find_named(self->columns, json_string_value(tree_item(reference, "column_names", at)));
}

static bool may_stay(const struct merge *self, const json_t *reference)
{
    bool is_whole;
    const json_t *column = find_column(self, reference, &is_whole);

    return column ? keeps_meaning(self, column) : !comes_into_sight(self, first_part(reference));
}

static enum verdict judge_may_stay(json_t *node, void *context)
{
    if (tree_is_class(node, "COLUMN_REF"))
        return may_stay(context, node) ? VERDICT_YES : VERDICT_NO;
    return tree_is_class(node, "FUNCTION") && *tree_text(node, "schema") ? VERDICT_NO
                                                                         : VERDICT_LOOK_INSIDE;
}

static bool substitute_column(struct merge *self, json_t *reference)
{
    bool is_whole;
    const json_t *column = find_column(self, reference, &is_whole);
    const char *name = tree_bare_name(reference);
    const json_t *item =
        name ? find_named(json_object_get(self->outer, "select_list"), name) : NULL;

    if (may_stay(self, reference))
        return true;

    /* Subtotals set to null whatever is written as a group is. */
    return column && is_whole && tree_count(self->outer, "group_sets") <= 1 &&
           (!item || !self->aliases_may_win || tree_same(item, column)) &&
           tree_replace(reference, json_deep_copy(column));
}

/* The functions that name their result's parts after their arguments. */
static bool reads_names(const json_t *call)
{
    const char *name = tree_text(call, "function_name");

    return strncasecmp(name, "struct_", strlen("struct_")) == 0 || is_named(name, "alias") ||
           is_named(name, "union_value");
}

static enum verdict substitute(json_t *node, void *context)
{
    struct merge *self = context;
    bool done;

    if (tree_is_class(node, "COLUMN_REF")) {
        done = substitute_column(self, node);
    } else if (tree_has(node, "node") || tree_is_class(node, "LAMBDA") || reads_names(node)) {
        done =
            clauses_stand_alone(self->sql, node) == FOUND || tree_all(node, judge_may_stay, self);
    } else if (clauses_is_aggregate(node) && self->aliases_may_win) {
        self->aliases_may_win = false;
        done = tree_all(node, substitute, self);
        self->aliases_may_win = true;
    } else if (tree_is_class(node, "STAR") || tree_is_class(node, "POSITIONAL_REFERENCE")) {
        done = false;
    } else {
        return judge_may_stay(node, self);
    }
    return done ? VERDICT_YES : VERDICT_NO;
}

static bool substitute_items(struct merge *self, bool is_alone)
{
    for (size_t i = 0; i < tree_count(self->outer, "select_list"); i++) {
        json_t *item = tree_item(self->outer, "select_list", i);
        const char *relation = tree_text(item, "relation_name");
        bool is_whole = false;
        const json_t *column =
            tree_is_class(item, "COLUMN_REF") ? find_column(self, item, &is_whole) : NULL;

        if (lake_select_is_plain_star(item) &&
            (*relation ? is_named(self->alias, relation) : is_alone))
            continue;
        if (is_whole && column && !*tree_text(item, "alias") && !keeps_meaning(self, column) &&
            json_object_set(item, "alias", json_object_get(column, "alias")) != 0)
            return false;
        if (!tree_all(item, substitute, self))
            return false;
    }
    return true;
}

static bool spell_out_stars(struct merge *self)
{
    json_t *items = json_array();
    bool done = true;

    for (size_t i = 0; i < tree_count(self->outer, "select_list"); i++) {
        json_t *item = tree_item(self->outer, "select_list", i);
        const bool is_star = tree_is_class(item, "STAR");

        for (size_t j = 0; j < (is_star ? json_array_size(self->columns) : 1); j++) {
            json_t *copy = json_deep_copy(is_star ? json_array_get(self->columns, j) : item);

            if (is_star && keeps_meaning(self, copy))
                json_object_del(copy, "alias");
            done &= json_array_append_new(items, copy) == 0;
        }
    }
    return json_object_set_new(self->outer, "select_list", items) == 0 && done;
}

/* An alias by itself in ORDER BY or DISTINCT ON is the item's, and a star there is ALL. */
static enum verdict substitute_in_modifier(json_t *node, void *context)
{
    const struct merge *self = context;
    const char *name = tree_bare_name(node);

    if (!*tree_text(node, "class"))
        return VERDICT_LOOK_INSIDE;
    if ((name && find_named(json_object_get(self->outer, "select_list"), name)) ||
        (tree_is_class(node, "STAR") && json_is_true(json_object_get(node, "columns")) &&
         !tree_has(node, "expr")))
        return VERDICT_YES;
    return tree_all(node, substitute, context) ? VERDICT_YES : VERDICT_NO;
}

static bool substitute_in_joins(struct merge *self, json_t *from, const json_t *subquery)
{
    if (!tree_is(from, "JOIN"))
        return from == subquery || clauses_stand_alone(self->sql, from) == FOUND;
    for (size_t i = 0; i < tree_count(from, "using_columns"); i++) {
        const char *name = json_string_value(tree_item(from, "using_columns", i));
        const json_t *column = find_named(self->columns, name);

        if (column ? !keeps_meaning(self, column) : comes_into_sight(self, name))
            return false;
    }
    return !is_named(tree_text(from, "ref_type"), "NATURAL") &&
           tree_all(json_object_get(from, "condition"), substitute, self) &&
           substitute_in_joins(self, json_object_get(from, "left"), subquery) &&
           substitute_in_joins(self, json_object_get(from, "right"), subquery);
}

static bool merge_copies(struct merge *self, json_t *subquery)
{
    json_t *outer = self->outer;
    json_t *from = json_object_get(outer, "from_table");

    if (!clauses_keep_rows_of(from, subquery) || !read_inner(self, from == subquery) ||
        !substitute_in_joins(self, from, subquery) || !substitute_items(self, from == subquery) ||
        !tree_all(json_object_get(outer, "where_clause"), substitute, self) ||
        !tree_all(json_object_get(outer, "group_expressions"), substitute, self))
        return false;
    self->aliases_may_win = true;
    if (!tree_all(json_object_get(outer, "having"), substitute, self) ||
        !tree_all(json_object_get(outer, "qualify"), substitute, self) ||
        !tree_all(json_object_get(outer, "modifiers"), substitute_in_modifier, self))
        return false;

    /* The inner condition may guard the outer one, so it comes first. */
    return (!tree_has(outer, "where_clause") ||
            clauses_add_term(self->inner, "where_clause",
                             json_incref(json_object_get(outer, "where_clause")))) &&
           (!tree_has(self->inner, "where_clause") ||
            json_object_set(outer, "where_clause", json_object_get(self->inner, "where_clause")) ==
                0);
}

/* Merges the table at this place in the FROM clause, if it can. */
static varve_status merge_table(varve_sql *sql, json_t *node, size_t place, bool *changed,
                                varve_error *err)
{
    struct merge self = {sql, json_deep_copy(node), .columns = json_array()};
    json_t *tables = clauses_list_tables(json_object_get(self.outer, "from_table"));
    json_t *subquery = json_array_get(tables, place);
    varve_status rc = VARVE_OK;

    self.inner = json_incref(clauses_subquery(subquery));
    self.names = json_object_get(subquery, "column_name_alias");
    self.alias = tree_text(subquery, "alias");
    self.tables = clauses_list_tables(json_object_get(self.inner, "from_table"));
    if (!self.tables || !self.columns)
        TRY_DONE(error_no_memory(err));
    if (!merge_copies(&self, subquery))
        goto done;
    TRY_DONE(rewrite_keep_names(sql, json_object_get(node, "select_list"), self.outer, err));
    if (!tree_has_class(json_object_get(self.inner, "select_list"), "WINDOW"))
        explain_rule(sql, lake_select_find_table(sql, json_array_get(self.tables, 0))->name,
                     "%s is merged into the query that reads it",
                     *self.alias ? self.alias : "a subquery");
    *changed = true;
    if (!spell_out_stars(&self) || json_object_clear(subquery) != 0 ||
        json_object_update(subquery, json_object_get(self.inner, "from_table")) != 0 ||
        json_object_update(node, self.outer) != 0)
        rc = error_no_memory(err);
done:
    json_decref(tables);
    json_decref(self.tables);
    json_decref(self.columns);
    json_decref(self.inner);
    json_decref(self.outer);
    return rc;
}

varve_status flatten_subqueries(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    if (!tree_is(node, "SELECT_NODE") || tree_has(node, "sample"))
        return VARVE_OK;

    json_t *tables = clauses_list_tables(json_object_get(node, "from_table"));
    varve_status rc = tables ? VARVE_OK : error_no_memory(err);

    for (size_t i = 0; rc == VARVE_OK && i < json_array_size(tables); i++) {
        const json_t *table = json_array_get(tables, i);

        if (!tree_has(table, "sample") && flatten_takes(clauses_subquery(table)))
            rc = merge_table(sql, node, i, changed, err);
    }
    json_decref(tables);
    return rc;
}

varve_status flatten_windows(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    const json_t *from = json_object_get(node, "from_table");
    json_t *inner = clauses_subquery(from);
    bool is_merged = false;

    /* A filter here would come before the windows inside. */
    if (tree_has(node, "where_clause") || tree_has(node, "sample") || tree_has(from, "sample") ||
        !keeps_rows(inner, true))
        return VARVE_OK;
    TRY(flatten_windows(sql, inner, &is_merged, err));
    return merge_table(sql, node, 0, changed, err);
}
