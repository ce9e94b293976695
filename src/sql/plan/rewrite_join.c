/* Finds joins of a time series with a smaller lake table on a column of its series key, and links
 * the two reads as join_keys.h describes. */
#include "sql/plan/rewrite.h"

#include "sql/plan/join_keys.h"

struct side {
    struct lake_select table;
    json_t *reference;
    int column;
};

static bool open_side(varve_sql *sql, json_t *reference, struct side *out)
{
    out->reference = reference;
    return lake_select_open_table(sql, reference, &out->table);
}

static const struct field *join_column(const struct side *side)
{
    return &side->table.pin->schema.fields[side->column];
}

static bool can_prune(const struct side *large, const struct side *small)
{
    const struct pin *pin = large->table.pin;

    return large->column >= 0 && small->column >= 0 && pin->switches[SWITCH_JOIN_PRUNING] &&
           pin->is_key[large->column] &&
           varve_view_stored_rows(small->table.pin->view) <=
               varve_view_stored_rows(pin->view) / 4 &&
           join_keys_can_match(&join_column(large)->type, &join_column(small)->type);
}

static bool replace_reference(struct side *side, struct route route)
{
    route.column_names = json_pack("[s]", join_column(side)->name);
    json_t *read = route.column_names ? lake_select_make_read(&side->table, &route) : NULL;
    const bool done = read && json_object_clear(side->reference) == 0 &&
                      json_object_update(side->reference, read) == 0;

    json_decref(read);
    json_decref(route.column_names);
    return done;
}

/* `select` is NULL unless its aggregates take the rows of an inner join of just these two. */
static varve_status link_sides(struct side *large, struct side *small, json_t *select,
                               bool *changed, varve_error *err)
{
    size_t *links = &large->table.sql->execution.links_made;

    if (*links == MAX_JOIN_LINKS)
        return VARVE_OK;
    ++*links;
    *changed = true;

    struct grouped_join join = {large->table, large->reference, large->column, &small->table,
                                *links};
    bool is_grouped = false;
    join.large.node = select;
    if (select)
        TRY(rewrite_grouped_join(&join, &is_grouped, err));
    if ((!is_grouped && !replace_reference(large, (struct route){.takes_keys = *links})) ||
        !replace_reference(small, (struct route){.gives_keys = *links}))
        return error_no_memory(err);
    return VARVE_OK;
}

/* These two set the columns of both sides to the first pair that allows pruning. */
static bool find_equality(const json_t *condition, struct side *large, struct side *small)
{
    static const char *const operands[] = {"left", "right"};

    for (size_t i = 0;
         tree_is(condition, "CONJUNCTION_AND") && i < tree_count(condition, "children"); i++) {
        if (find_equality(tree_item(condition, "children", i), large, small))
            return true;
    }
    for (size_t i = 0; tree_is(condition, "COMPARE_EQUAL") && i < 2; i++) {
        large->column = lake_select_column(&large->table, json_object_get(condition, operands[i]));
        small->column = lake_select_column(&small->table, json_object_get(condition, operands[!i]));
        if (can_prune(large, small))
            return true;
    }
    return false;
}

static bool find_columns(const json_t *join, const json_t *where, struct side *large,
                         struct side *small)
{
    for (size_t i = 0; i < tree_count(join, "using_columns"); i++) {
        const char *name = json_string_value(tree_item(join, "using_columns", i));

        large->column = pin_find_column(large->table.pin, name);
        small->column = pin_find_column(small->table.pin, name);
        if (can_prune(large, small))
            return true;
    }
    return find_equality(json_object_get(join, "condition"), large, small) ||
           find_equality(where, large, small);
}

/* A join that drops the rows without a partner, whichever side they are on. */
static bool is_strict_join(const json_t *join)
{
    const char *type = tree_text(join, "join_type");
    const char *form = tree_text(join, "ref_type");

    return (strcmp(type, "INNER") == 0 || strcmp(type, "SEMI") == 0) &&
           (strcmp(form, "REGULAR") == 0 || strcmp(form, "CROSS") == 0);
}

/* `select` is NULL unless it reads straight from this join. */
static varve_status visit_join(varve_sql *sql, json_t *join, json_t *select, bool *changed,
                               varve_error *err)
{
    json_t *left_reference = json_object_get(join, "left");
    json_t *right_reference = json_object_get(join, "right");
    struct side left;
    struct side right;

    if (!tree_is(join, "JOIN"))
        return VARVE_OK;
    TRY(visit_join(sql, left_reference, NULL, changed, err));
    TRY(visit_join(sql, right_reference, NULL, changed, err));
    if (!is_strict_join(join) || tree_has(join, "sample") ||
        !open_side(sql, left_reference, &left) || !open_side(sql, right_reference, &right))
        return VARVE_OK;
    if (strcmp(tree_text(join, "join_type"), "SEMI") == 0)
        select = NULL; /* It cannot see the right side. */

    const json_t *where = json_object_get(select, "where_clause");
    if (find_columns(join, where, &left, &right))
        return link_sides(&left, &right, select, changed, err);
    if (find_columns(join, where, &right, &left))
        return link_sides(&right, &left, select, changed, err);
    return VARVE_OK;
}

/* key IN (SELECT column FROM small ...) */
static varve_status visit_condition(struct side *large, const json_t *condition, bool *changed,
                                    varve_error *err)
{
    const json_t *inner = json_object_get(json_object_get(condition, "subquery"), "node");
    struct side small;

    for (size_t i = 0; tree_is(condition, "CONJUNCTION_AND") && !*changed &&
                       i < tree_count(condition, "children");
         i++)
        TRY(visit_condition(large, tree_item(condition, "children", i), changed, err));
    if (strcmp(tree_text(condition, "subquery_type"), "ANY") != 0 ||
        strcmp(tree_text(condition, "comparison_type"), "COMPARE_EQUAL") != 0 ||
        tree_count(inner, "select_list") != 1 ||
        !open_side(large->table.sql, json_object_get(inner, "from_table"), &small))
        return VARVE_OK;
    large->column = lake_select_column(&large->table, json_object_get(condition, "child"));
    small.column = lake_select_column(&small.table, tree_item(inner, "select_list", 0));
    return can_prune(large, &small) ? link_sides(large, &small, NULL, changed, err) : VARVE_OK;
}

varve_status rewrite_joins(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    json_t *from = json_object_get(node, "from_table");
    const json_t *where = json_object_get(node, "where_clause");
    struct side large;

    if (sql->collates || tree_has(node, "sample"))
        return VARVE_OK;
    if (open_side(sql, from, &large))
        return visit_condition(&large, where, changed, err);
    return visit_join(sql, from, node, changed, err);
}
