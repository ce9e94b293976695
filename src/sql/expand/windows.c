/* Windows cannot be nested, and come after HAVING. So before the functions over steps get windows
 * of their own, a query that has some already is split: one groups the rows, and another around it
 * has the windows. */
#include "sql/plan/expand.h"

#include <stdio.h>
#include <strings.h>

#include "base/mem.h"
#include "sql/plan/grouping.h"

struct split {
    json_t *outer_items;
    json_t *inner_items;
    json_t *names;  /* Of those, as the outer query knows them. */
    size_t visible; /* So many of the outer items can be named. */
};

/* Whether the name is the alias of an item that only the outer query computes. */
static bool names_outer_item(const struct split *split, const char *name)
{
    for (size_t i = 0; name && i < split->visible; i++) {
        if (strcasecmp(tree_text(json_array_get(split->outer_items, i), "alias"), name) == 0)
            return !*tree_text(json_array_get(split->inner_items, i), "alias");
    }
    return false;
}

static enum verdict judge_is_inner(json_t *node, void *split)
{
    if (tree_is(node, "SELECT_NODE"))
        return VERDICT_YES;
    if (tree_is_class(node, "WINDOW") || grouping_is_unnest(node) ||
        names_outer_item(split, tree_bare_name(node)))
        return VERDICT_NO;
    return VERDICT_LOOK_INSIDE;
}

/* Makes `item` the next column of the inner query, and gives a reference to it. */
static json_t *add_column(struct split *split, json_t *item)
{
    char name[32];

    snprintf(name, sizeof name, "#inner%zu", json_array_size(split->names));
    if (json_array_append_new(split->inner_items, item) != 0 ||
        json_array_append_new(split->names, json_string(name)) != 0)
        return NULL;
    return tree_make_column(name);
}

/* Says no only when out of memory. */
static enum verdict move_inside(json_t *node, void *split)
{
    if (tree_is_class(node, "LAMBDA") || tree_is_class(node, "STAR") ||
        tree_all(node, tree_judge_pure, NULL))
        return VERDICT_YES;

    /* Taken out of its CASE, error() would fail for every row. */
    if (!tree_has(node, "class") || tree_is_call(node, "error", 1) ||
        !tree_all(node, judge_is_inner, split))
        return VERDICT_LOOK_INSIDE;
    return tree_replace(node, add_column(split, tree_with_alias(json_deep_copy(node), "")))
               ? VERDICT_YES
               : VERDICT_NO;
}

/* The inner query has each item in its place, for the aliases and numbers in its clauses. */
static bool split_items(struct split *split)
{
    const size_t count = json_array_size(split->outer_items);

    for (; split->visible < count; split->visible++) {
        json_t *item = json_array_get(split->outer_items, split->visible);
        const bool is_inner = tree_all(item, judge_is_inner, split);
        json_t *column = add_column(split, is_inner ? json_deep_copy(item) : tree_make_integer(0));

        if (is_inner ? !tree_replace(item, column) : !column)
            return false;
        if (!is_inner)
            json_decref(column);
    }
    for (split->visible = 0; split->visible < count; split->visible++) {
        json_t *item = json_array_get(split->outer_items, split->visible);

        if (!tree_all(item, judge_is_inner, split) && !tree_all(item, move_inside, split))
            return false;
    }
    return true;
}

/* In ORDER BY and DISTINCT ON, an alias hides a column. */
static enum verdict split_modifier(json_t *node, void *context)
{
    const struct split *split = context;

    if (!tree_has(node, "class"))
        return VERDICT_LOOK_INSIDE;
    for (size_t i = 0; tree_bare_name(node) && i < split->visible; i++) {
        if (strcasecmp(tree_text(json_array_get(split->outer_items, i), "alias"),
                       tree_bare_name(node)) == 0)
            return VERDICT_YES;
    }
    return tree_all(node, move_inside, context) ? VERDICT_YES : VERDICT_NO;
}

static bool move_clauses(json_t *from, json_t *to)
{
    static const char *const clauses[] = {"from_table", "where_clause", "group_expressions",
                                          "group_sets", "having",       "sample"};

    for (size_t i = 0; i < COUNT_OF(clauses); i++) {
        if (tree_has(from, clauses[i]) &&
            json_object_set(to, clauses[i], json_object_get(from, clauses[i])) != 0)
            return false;
        json_object_del(from, clauses[i]);
    }
    return true;
}

json_t *expand_split_off_windows(json_t *node)
{
    struct split split = {json_object_get(node, "select_list"), json_array(), json_array()};
    json_t *inner = tree_make_select(split.inner_items, json_null(), json_null());
    json_t *from = json_pack("{sssss{so}so}", "type", "SUBQUERY", "alias", "#groups", "subquery",
                             "node", inner, "column_name_alias", split.names);
    bool done = from && split_items(&split) &&
                tree_all(json_object_get(node, "qualify"), move_inside, &split);

    for (size_t i = 0; done && i < tree_count(node, "modifiers"); i++) {
        json_t *modifier = tree_item(node, "modifiers", i);

        done = tree_is(modifier, "LIMIT_MODIFIER") || tree_all(modifier, split_modifier, &split);
    }
    done = done && move_clauses(node, inner) && json_object_set(node, "from_table", from) == 0;
    json_decref(from);
    return done ? inner : NULL;
}
