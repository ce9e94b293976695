#include "sql/plan/clauses.h"

#include "base/mem.h"
#include "sql/duck/builtins.h"

static bool put_terms(json_t *condition, json_t *terms)
{
    if (!tree_is(condition, "CONJUNCTION_AND"))
        return !json_is_object(condition) || json_array_append(terms, condition) == 0;
    for (size_t i = 0; i < tree_count(condition, "children"); i++) {
        if (!put_terms(tree_item(condition, "children", i), terms))
            return false;
    }
    return true;
}

json_t *clauses_list_terms(json_t *condition)
{
    json_t *terms = json_array();

    if (put_terms(condition, terms))
        return terms;
    json_decref(terms);
    return NULL;
}

bool clauses_add_term(json_t *node, const char *member, json_t *term)
{
    json_t *known = json_object_get(node, member);

    if (tree_is(known, "CONJUNCTION_AND"))
        return json_array_append_new(json_object_get(known, "children"), term) == 0;
    if (tree_has(node, member))
        term = json_pack("{sssss[Oo]}", "class", "CONJUNCTION", "type", "CONJUNCTION_AND",
                         "children", known, term);
    return json_object_set_new(node, member, term) == 0;
}

static bool put_tables(json_t *from, json_t *tables)
{
    if (!tree_is(from, "JOIN"))
        return json_array_append(tables, from) == 0;
    return put_tables(json_object_get(from, "left"), tables) &&
           put_tables(json_object_get(from, "right"), tables);
}

json_t *clauses_list_tables(json_t *from)
{
    json_t *tables = json_array();

    if (put_tables(from, tables))
        return tables;
    json_decref(tables);
    return NULL;
}

const char *clauses_item_name(const json_t *item)
{
    if (*tree_text(item, "alias"))
        return tree_text(item, "alias");
    return tree_is_class(item, "COLUMN_REF") ? column_name_part(item, 0) : NULL;
}

static bool hides_right_side(const json_t *join)
{
    return is_named(tree_text(join, "join_type"), "SEMI") ||
           is_named(tree_text(join, "join_type"), "ANTI");
}

static enum finding find_in_items(varve_sql *sql, const json_t *select, const char *name)
{
    enum finding found = tree_is(select, "SELECT_NODE") ? ABSENT : POSSIBLE;

    for (size_t i = 0; i < tree_count(select, "select_list"); i++) {
        json_t *item = tree_item(select, "select_list", i);
        enum finding here = ABSENT;

        if (lake_select_is_plain_star(item) && !*tree_text(item, "relation_name"))
            here = clauses_find_column(sql, json_object_get(select, "from_table"), name);
        else if (tree_has_class(item, "STAR") || !clauses_item_name(item))
            here = POSSIBLE;
        else if (is_named(clauses_item_name(item), name))
            here = FOUND;
        found = MAX(found, here);
    }
    return found;
}

enum finding clauses_find_column(varve_sql *sql, const json_t *from, const char *name)
{
    struct lake_select table;

    for (size_t i = 0; i < tree_count(from, "column_name_alias"); i++) {
        if (is_named(json_string_value(tree_item(from, "column_name_alias", i)), name))
            return FOUND;
    }
    if (tree_count(from, "column_name_alias"))
        return POSSIBLE;
    if (tree_is(from, "JOIN")) {
        const enum finding left = clauses_find_column(sql, json_object_get(from, "left"), name);
        const enum finding right = clauses_find_column(sql, json_object_get(from, "right"), name);

        return MAX(left, hides_right_side(from) ? MIN(right, POSSIBLE) : right);
    }
    if (tree_is(from, "SUBQUERY"))
        return find_in_items(sql, clauses_subquery(from), name);
    if (lake_select_open_table(sql, from, &table))
        return pin_find_column(table.pin, name) < 0 ? ABSENT : FOUND;

    /* Every route has the table's columns, and some have more. */
    const struct pin *pin = lake_select_find_table(sql, from);
    if (pin && (*name == '#' || pin_find_column(pin, name) >= 0))
        return FOUND;
    if (pin && is_named(tree_string(tree_named_argument(json_object_get(from, "function"), "mode")),
                        read_mode_name(READ_LATEST)))
        return ABSENT;
    return tree_is(from, "EMPTY") ? ABSENT : POSSIBLE;
}

bool clauses_keep_rows_of(const json_t *from, const json_t *table)
{
    const char *type = tree_text(from, "join_type");
    const char *form = tree_text(from, "ref_type");

    if (from == table || !tree_is(from, "JOIN"))
        return from == table;
    if ((!is_named(form, "REGULAR") && !is_named(form, "CROSS")) || tree_has(from, "sample") ||
        *tree_text(from, "alias"))
        return false;
    if (clauses_keep_rows_of(json_object_get(from, "left"), table))
        return is_named(type, "INNER") || is_named(type, "LEFT") || hides_right_side(from);
    return (is_named(type, "INNER") || is_named(type, "RIGHT")) &&
           clauses_keep_rows_of(json_object_get(from, "right"), table);
}

bool clauses_open_largest(varve_sql *sql, json_t *node, struct lake_select *out, size_t *place)
{
    json_t *from = json_object_get(node, "from_table");
    json_t *tables = clauses_list_tables(from);
    struct lake_select table;

    out->pin = NULL;
    for (size_t i = 0; i < json_array_size(tables); i++) {
        if (lake_select_open_table(sql, json_array_get(tables, i), &table) &&
            (!out->pin ||
             varve_view_stored_rows(table.pin->view) > varve_view_stored_rows(out->pin->view))) {
            *out = table;
            *place = i;
        }
    }
    out->node = node;

    const bool is_open = out->pin && clauses_keep_rows_of(from, json_array_get(tables, *place));
    json_decref(tables);
    return is_open;
}

/* The SELECTs whose names an expression can use, innermost first. */
struct sight {
    varve_sql *sql;
    const json_t *select;
    bool sees_aliases;
    const struct sight *outer;
    enum finding *alone;
};

static bool has_table(const json_t *from, const char *alias)
{
    if (!tree_is(from, "JOIN"))
        return is_named(tree_table_alias(from), alias);
    return has_table(json_object_get(from, "left"), alias) ||
           has_table(json_object_get(from, "right"), alias);
}

static enum finding find_in_sight(const struct sight *sight, const json_t *column)
{
    const char *first = json_string_value(tree_item(column, "column_names", 0));
    enum finding found = ABSENT;

    for (; sight->select; sight = sight->outer) {
        const json_t *from = json_object_get(sight->select, "from_table");
        const enum finding here = clauses_find_column(sight->sql, from, first);

        if (!tree_bare_name(column) && has_table(from, first))
            return FOUND;
        for (size_t i = 0; sight->sees_aliases && i < tree_count(sight->select, "select_list");
             i++) {
            if (is_named(tree_text(tree_item(sight->select, "select_list", i), "alias"), first))
                return FOUND;
        }
        if (tree_bare_name(column) || here == FOUND)
            found = MAX(found, here);
    }
    return found;
}

static enum verdict note_names(json_t *node, void *context);

/* A table sees its neighbours too, but one that does is taken for one that looks further. */
static void note_names_in_from(json_t *from, struct sight *inside)
{
    if (!tree_is(from, "JOIN")) {
        tree_all(from, note_names, (void *)inside->outer);
        return;
    }
    note_names_in_from(json_object_get(from, "left"), inside);
    note_names_in_from(json_object_get(from, "right"), inside);
    tree_all(json_object_get(from, "condition"), note_names, inside);
}

static enum verdict note_names(json_t *node, void *context)
{
    struct sight *sight = context;
    struct sight inside = {sight->sql, node, false, sight, sight->alone};
    const char *key;
    json_t *member;

    if (tree_is_class(node, "COLUMN_REF") && tree_judge_pure(node, NULL) != VERDICT_YES) {
        const enum finding found = find_in_sight(sight, node);

        *sight->alone = MIN(*sight->alone, found);
    } else if (tree_is_class(node, "FUNCTION") && *tree_text(node, "schema")) {
        *sight->alone = ABSENT;
    }
    if (!tree_is(node, "SELECT_NODE"))
        return VERDICT_LOOK_INSIDE;
    note_names_in_from(json_object_get(node, "from_table"), &inside);
    json_object_foreach(node, key, member)
    {
        inside.sees_aliases = strcmp(key, "select_list") != 0;
        if (strcmp(key, "from_table") != 0)
            tree_all(member, note_names, strcmp(key, "cte_map") == 0 ? sight : &inside);
    }
    return VERDICT_YES;
}

enum finding clauses_stand_alone(varve_sql *sql, json_t *node)
{
    enum finding alone = FOUND;

    tree_all(node, note_names, &(struct sight){sql, .alone = &alone});
    return alone;
}

static enum verdict judge_stable(json_t *node, void *context)
{
    if (tree_has(node, "sample") || strstr(tree_text(node, "type"), "_QUERY_NODE"))
        return VERDICT_NO;
    if (tree_is(node, "TABLE_FUNCTION")) {
        json_t *arguments = json_object_get(json_object_get(node, "function"), "arguments");

        return tree_all(arguments, judge_stable, context) ? VERDICT_YES : VERDICT_NO;
    }
    return tree_is_class(node, "FUNCTION") &&
                   builtin_kind(tree_text(node, "function_name")) == BUILTIN_OTHER
               ? VERDICT_NO
               : VERDICT_LOOK_INSIDE;
}

bool clauses_are_stable(json_t *node)
{
    return tree_all(node, judge_stable, NULL);
}

bool clauses_is_aggregate(const json_t *expression)
{
    return tree_is_class(expression, "FUNCTION") &&
           builtin_kind(tree_text(expression, "function_name")) == BUILTIN_AGGREGATE;
}

static enum verdict judge_no_aggregate(json_t *node, void *context)
{
    (void)context;
    if (tree_is(node, "SELECT_NODE"))
        return VERDICT_YES;
    return clauses_is_aggregate(node) ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

bool clauses_have_aggregate(json_t *expression)
{
    return !tree_all(expression, judge_no_aggregate, NULL);
}
