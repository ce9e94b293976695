/* Aggregates a time series before it is joined, so that the join sees groups and not rows.
 *
 * The large side becomes a subquery that groups by the key columns and the bucket which the query
 * uses, and takes the terms of WHERE that concern it alone. The query's own aggregates then combine
 * those groups. A group with several partners is repeated, just as each of its rows would be. */
#include "sql/plan/rewrite.h"

#include <stdio.h>
#include <strings.h>

#include "base/mem.h"
#include "sql/scan/call.h"

#define BUCKET_NAME "#joined_bucket"

struct split {
    const struct lake_select *large;
    const struct lake_select *small;
    const json_t *join;
    json_t *items; /* Of the subquery. */
    const json_t *bucket;
    bool has_aggregate;
    bool in_ordering; /* Where aliases hide columns, and ALL is a star. */
};

static bool is_using(const json_t *join, const char *name)
{
    for (size_t i = 0; i < tree_count(join, "using_columns"); i++) {
        if (strcasecmp(json_string_value(tree_item(join, "using_columns", i)), name) == 0)
            return true;
    }
    return false;
}

static enum verdict judge_of_large_side(json_t *node, void *context)
{
    const struct split *split = context;
    const char *name = tree_bare_name(node);

    if (lake_select_column(split->large, node) < 0)
        return lake_select_column(split->small, node) < 0 ? tree_judge_pure(node, NULL)
                                                          : VERDICT_NO;
    if (lake_select_column(split->small, node) >= 0 && !(name && is_using(split->join, name)))
        return VERDICT_NO;
    return VERDICT_YES;
}

/* Takes over `item`, and gives the subquery's column for it. `name` may be NULL. */
static json_t *add_item(struct split *split, json_t *item, const char *name)
{
    char numbered[32];

    for (size_t i = 0; i < json_array_size(split->items); i++) {
        const json_t *known = json_array_get(split->items, i);

        if (tree_same(known, item)) {
            json_decref(item);
            return tree_make_column(tree_text(known, "alias"));
        }
    }
    snprintf(numbered, sizeof numbered, "#partial%zu", json_array_size(split->items));
    name = name ? name : numbered;
    if (json_array_append_new(split->items, tree_with_alias(item, name)) != 0)
        return NULL;
    return tree_make_column(name);
}

static bool add_key(struct split *split, int column)
{
    const char *name = split->large->pin->schema.fields[column].name;
    json_t *added =
        split->large->pin->is_key[column] ? add_item(split, tree_make_column(name), name) : NULL;
    const bool done = added != NULL;

    json_decref(added);
    return done;
}

static json_t *combine(struct split *split, const char *outside, const char *inside,
                       const struct field *column)
{
    json_t *input = column ? tree_make_column(column->name) : tree_make_integer(1);

    return tree_make_call(outside, add_item(split, tree_make_call(inside, input), NULL));
}

/* NULL for a function whose groups do not combine. */
static json_t *make_combined(struct split *split, const struct scan_call *call)
{
    const char *function = call->function;

    if (strcmp(function, "min") == 0 || strcmp(function, "max") == 0 ||
        strcmp(function, "sum") == 0)
        return combine(split, function, function, call->column);
    if (strcmp(function, "count") == 0) {
        json_t *total = combine(split, "sum", "count", call->column);
        return tree_make_cast(tree_make_coalesce(total, tree_make_integer(0)), "BIGINT");
    }
    if (strcmp(function, "avg") != 0)
        return NULL;

    /* The session may have asked for integer division. */
    json_t *total = tree_make_cast(combine(split, "sum", "sum", call->column), "DOUBLE");
    return tree_make_operator("/", total, combine(split, "sum", "count", call->column));
}

static enum verdict judge_column(struct split *split, const json_t *node)
{
    const int column = lake_select_column(split->large, node);
    const char *name = tree_bare_name(node);

    if (split->in_ordering && lake_select_aliased(split->large, name))
        return VERDICT_YES;
    if (column >= 0)
        return add_key(split, column) ? VERDICT_YES : VERDICT_NO;

    /* The table's own name stands for its whole row. */
    return name && strcasecmp(name, split->large->alias) == 0 ? VERDICT_NO : VERDICT_YES;
}

static enum verdict translate(json_t *node, void *context)
{
    struct split *split = context;
    struct scan_call call;
    json_t *result;

    if (tree_is_class(node, "COLUMN_REF"))
        return judge_column(split, node);
    if (tree_is_class(node, "WINDOW") || (split->in_ordering && tree_is_class(node, "STAR")))
        return VERDICT_LOOK_INSIDE;
    if (grouping_is_bucket(split->large, node)) {
        if (!tree_all(node, judge_of_large_side, split) ||
            (split->bucket && !tree_same(split->bucket, node)))
            return VERDICT_NO;
        result = add_item(split, json_deep_copy(node), BUCKET_NAME);
        if (result && !split->bucket)
            split->bucket = json_array_get(split->items, json_array_size(split->items) - 1);
    } else if (scan_call_read(&(struct grouping){split->large}, node, &call)) {
        if (!tree_all(json_object_get(node, "arguments"), judge_of_large_side, split))
            return VERDICT_NO;
        result = make_combined(split, &call);
        split->has_aggregate = true;
    } else {
        return tree_judge_pure(node, NULL);
    }
    return tree_replace(node, result) ? VERDICT_YES : VERDICT_NO;
}

/* Takes over `term`. */
static bool add_term(json_t *select, json_t *term)
{
    json_t *where = json_object_get(select, "where_clause");

    if (tree_has(select, "where_clause"))
        term = json_pack("{sssss[Oo]}", "class", "CONJUNCTION", "type", "CONJUNCTION_AND",
                         "children", where, term);
    return json_object_set_new(select, "where_clause", term) == 0;
}

static bool divide_filter(struct split *split, json_t *condition, json_t *inner, json_t *outer)
{
    if (!tree_is(condition, "CONJUNCTION_AND")) {
        const bool is_inner = tree_all(condition, judge_of_large_side, split);

        return add_term(is_inner ? inner : outer, json_deep_copy(condition));
    }
    for (size_t i = 0; i < tree_count(condition, "children"); i++) {
        if (!divide_filter(split, tree_item(condition, "children", i), inner, outer))
            return false;
    }
    return true;
}

/* False if the query cannot be split, or memory ran out; either way it can still run as it is. */
static bool split_query(struct split *split, json_t *inner, json_t *outer)
{
    static const char *const clauses[] = {"where_clause", "select_list", "group_expressions",
                                          "having", "qualify"};
    const json_t *node = split->large->node;
    json_t *join = json_object_get(outer, "from_table");

    json_object_del(outer, "where_clause");
    if (tree_has(node, "where_clause") &&
        !divide_filter(split, json_object_get(node, "where_clause"), inner, outer))
        return false;
    for (size_t i = 0; i < tree_count(join, "using_columns"); i++) {
        const char *name = json_string_value(tree_item(join, "using_columns", i));
        const int column = pin_find_column(split->large->pin, name);

        if (column < 0 || !add_key(split, column))
            return false;
    }
    for (size_t i = 0; i < COUNT_OF(clauses); i++) {
        if (!tree_all(json_object_get(outer, clauses[i]), translate, split))
            return false;
    }
    if (!tree_all(json_object_get(join, "condition"), translate, split))
        return false;
    split->in_ordering = true;
    return tree_all(json_object_get(outer, "modifiers"), translate, split) &&
           split->has_aggregate &&
           json_object_set_new(inner, "aggregate_handling", json_string("FORCE_AGGREGATES")) == 0;
}

varve_status rewrite_grouped_join(const struct grouped_join *given, bool *changed, varve_error *err)
{
    json_t *node = given->large.node;
    json_t *join = json_object_get(node, "from_table");
    const char *side = json_object_get(join, "left") == given->reference ? "left" : "right";
    json_t *outer = json_deep_copy(node);
    json_t *inner = tree_make_select(json_array(), json_deep_copy(given->reference), json_null());
    struct split split = {&given->large, given->small, join, json_object_get(inner, "select_list")};
    varve_status rc = VARVE_OK;

    /* The scan prunes by the first column that it groups by. */
    *changed = false;
    if (outer && inner && add_key(&split, given->column) && split_query(&split, inner, outer))
        TRY_DONE(rewrite_grouped_taking_keys(given->large.sql, inner, given->link, changed, err));
    if (!*changed)
        goto done;

    json_t *groups = json_pack("{sssss{sO}}", "type", "SUBQUERY", "alias", given->large.alias,
                               "subquery", "node", inner);
    json_t *new_join = json_object_get(outer, "from_table");
    if (json_object_set_new(new_join, side, groups) != 0)
        TRY_DONE(error_no_memory(err));

    /* The caller still has to link the small side, so that node must stay the same. */
    side = strcmp(side, "left") == 0 ? "right" : "left";
    if (json_object_set(new_join, side, json_object_get(join, side)) != 0 ||
        json_object_clear(node) != 0 || json_object_update(node, outer) != 0)
        rc = error_no_memory(err);
done:
    json_decref(inner);
    json_decref(outer);
    return rc;
}
