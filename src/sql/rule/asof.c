/* Hands the scan an ASOF JOIN of two lake tables whose equalities pick out one series on the right.
 * The join becomes one subquery, and the SELECT's references to its sides follow.
 *
 * A plain join on equal times is the same with no tolerance, unless the right table has ties.
 *
 * With anything else on the left the join stays DuckDB's. If the left has few rows, their keys and
 * times are read first, and the right table gives only the rows that match them. */
#include <stdio.h>

#include "base/mem.h"
#include "sql/plan/asof_tolerance.h"
#include "sql/plan/clauses.h"
#include "sql/plan/explain.h"
#include "sql/plan/rewrite.h"
#include "sql/rule/probes.h"
#include "sql/rule/where_terms.h"
#include "sql/scan/series_set.h"
#include "sql/scan/windows.h"
#include "varve/window.h"

#define JOINED "#asof"
#define ASOF_LEFT "#left "

enum {
    LEFT,
    RIGHT
};

/* A table, or a subquery that only projects and filters one. */
struct side {
    struct lake_select table;
    const char *alias;
    json_t *items;  /* Expressions over the table, each with an alias. */
    json_t *filter; /* An object whose "where_clause" is over the table too. */
};

/* `select` is a copy, which is dropped if anything stands in the way. */
struct asof {
    varve_sql *sql;
    json_t *select;
    json_t *join;
    struct side sides[2];
    json_t *pairs; /* Names of columns, as scan/windows.h has them. */
    const struct field *time;
    varve_asof_match match;
    bool is_exact;  /* It is a plain join. */
    json_t *probes; /* If the left is no lake table: what it joins on, with the time last. */
    json_t *after;  /* An object whose "where_clause" a match must pass, over the scan's results. */
};

static const struct field *field_of(const struct side *side, int column)
{
    return &side->table.pin->schema.fields[column];
}

static json_t *find_item(const struct side *side, const char *name)
{
    for (size_t i = 0; i < json_array_size(side->items); i++) {
        if (is_named(name, tree_text(json_array_get(side->items, i), "alias")))
            return json_array_get(side->items, i);
    }
    return NULL;
}

/* Reading the sides. */

static enum verdict judge_of_table(json_t *node, void *table)
{
    return lake_select_column(table, node) >= 0 ? VERDICT_YES : tree_judge_pure(node, NULL);
}

static bool add_item(struct side *side, json_t *expression, const char *name)
{
    if (name && !find_item(side, name) && tree_all(expression, judge_of_table, &side->table))
        return json_array_append_new(side->items, tree_with_alias(expression, name)) == 0;
    json_decref(expression);
    return false;
}

static bool add_all_columns(struct side *side)
{
    for (int i = 0; (size_t)i < side->table.pin->schema.field_count; i++) {
        if (!add_item(side, tree_make_column(field_of(side, i)->name), field_of(side, i)->name))
            return false;
    }
    return true;
}

static bool read_side(varve_sql *sql, const json_t *from, struct side *side)
{
    json_t *query = clauses_subquery(from);

    side->alias = tree_text(from, "alias");
    if (lake_select_open_table(sql, from, &side->table))
        return add_all_columns(side);
    if (!flatten_takes(query) || !lake_select_open(sql, query, &side->table) ||
        tree_has(from, "sample") || tree_count(from, "column_name_alias") ||
        !lake_select_has_plain_filter(&side->table, false))
        return false;
    for (size_t i = 0; i < tree_count(query, "select_list"); i++) {
        json_t *item = tree_item(query, "select_list", i);

        if (lake_select_is_plain_star(item)
                ? !add_all_columns(side)
                : !add_item(side, json_deep_copy(item), clauses_item_name(item)))
            return false;
    }
    return !tree_has(query, "where_clause") ||
           clauses_add_term(side->filter, "where_clause",
                            json_deep_copy(json_object_get(query, "where_clause")));
}

static bool is_using(const struct asof *self, const char *name)
{
    for (size_t i = 0; i < tree_count(self->join, "using_columns"); i++) {
        if (is_named(json_string_value(tree_item(self->join, "using_columns", i)), name))
            return true;
    }
    return false;
}

/* The item that a reference in ON names, or NULL. */
static json_t *resolve(const struct asof *self, const json_t *reference, int *side)
{
    const size_t parts = tree_count(reference, "column_names");
    json_t *found = NULL;

    for (int i = LEFT; i <= RIGHT && (parts == 1 || parts == 2); i++) {
        json_t *item = find_item(&self->sides[i], column_name_part(reference, 0));

        if (!item ||
            (parts == 2 && !is_named(column_name_part(reference, 1), self->sides[i].alias)))
            continue;
        if (found)
            return NULL;
        found = item;
        *side = i;
    }
    return found;
}

/* Expressions over the scan. */

struct naming {
    const struct asof *asof;
    int side;
    bool is_before_match;
};

static enum verdict name_column(json_t *node, void *context)
{
    const struct naming *naming = context;
    const struct side *sides = naming->asof->sides;
    const int column = lake_select_column(&sides[naming->side].table, node);
    const size_t first = naming->side == RIGHT ? sides[LEFT].table.pin->schema.field_count : 0;

    if (column < 0)
        return VERDICT_LOOK_INSIDE;

    char *name = naming->side == RIGHT && naming->is_before_match
                     ? mem_format(ASOF_RIGHT "%s", field_of(&sides[RIGHT], column)->name)
                     : mem_format("#%zu", first + (size_t)column);
    const bool done = name && tree_replace(node, tree_make_column(name));
    mem_free(name);
    return done ? VERDICT_YES : VERDICT_NO;
}

/* A copy of an expression over one side's table, over the scan's columns. */
static json_t *make_over_scan(const struct asof *self, int side, const json_t *expression,
                              bool is_before_match)
{
    json_t *copy = tree_with_alias(json_deep_copy(expression), "");

    if (tree_all(copy, name_column, &(struct naming){self, side, is_before_match}))
        return copy;
    json_decref(copy);
    return NULL;
}

/* Reading the condition. */

struct term {
    const struct asof *asof;
    bool names[2]; /* Whether it names each side. */
    bool is_over_scan;
};

static enum verdict note_sides(json_t *node, void *context)
{
    struct term *term = context;
    int side;

    if (!resolve(term->asof, node, &side))
        return tree_judge_pure(node, NULL);
    term->names[side] = true;
    return VERDICT_YES;
}

static enum verdict substitute_item(json_t *node, void *context)
{
    const struct term *term = context;
    int side;
    const json_t *item = resolve(term->asof, node, &side);

    if (!item)
        return VERDICT_LOOK_INSIDE;
    return tree_replace(node, term->is_over_scan ? make_over_scan(term->asof, side, item, false)
                                                 : json_deep_copy(item))
               ? VERDICT_YES
               : VERDICT_NO;
}

/* Sets the table's column of each side, if the two items are columns of different sides. */
static bool read_columns(const struct asof *self, const json_t *a, const json_t *b, int columns[2],
                         int *side_of_a)
{
    int side_of_b;
    const json_t *item_a = resolve(self, a, side_of_a);
    const json_t *item_b = resolve(self, b, &side_of_b);

    if (!item_a || !item_b || *side_of_a == side_of_b)
        return false;
    columns[*side_of_a] = lake_select_column(&self->sides[*side_of_a].table, item_a);
    columns[side_of_b] = lake_select_column(&self->sides[side_of_b].table, item_b);
    return columns[LEFT] >= 0 && columns[RIGHT] >= 0;
}

static bool have_one_type(const struct asof *self, const int columns[2])
{
    const struct type *left = &field_of(&self->sides[LEFT], columns[LEFT])->type;
    const struct type *right = &field_of(&self->sides[RIGHT], columns[RIGHT])->type;

    return !left->flavor &&
           (type_equal(left, right) || (type_is_integer(left) && type_is_integer(right)));
}

static bool is_joined_on(const struct asof *self, int column)
{
    for (size_t i = 1; i < json_array_size(self->pairs); i += 2) {
        if (strcmp(json_string_value(json_array_get(self->pairs, i)),
                   field_of(&self->sides[RIGHT], column)->name) == 0)
            return true;
    }
    return false;
}

static bool add_equality(struct asof *self, const int columns[2])
{
    bool done = self->sides[RIGHT].table.pin->is_key[columns[RIGHT]] &&
                have_one_type(self, columns) && !is_joined_on(self, columns[RIGHT]);

    for (int side = LEFT; done && side <= RIGHT; side++)
        done = !json_array_append_new(
            self->pairs, json_string(field_of(&self->sides[side], columns[side])->name));
    return done;
}

static varve_asof_match match_of(bool looks_back, bool is_strict)
{
    if (looks_back)
        return is_strict ? VARVE_ASOF_BEFORE : VARVE_ASOF_AT_OR_BEFORE;
    return is_strict ? VARVE_ASOF_AFTER : VARVE_ASOF_AT_OR_AFTER;
}

static bool set_order(struct asof *self, const int columns[2], bool looks_back, bool is_strict)
{
    if (self->time || columns[RIGHT] != self->sides[RIGHT].table.pin->time_column)
        return false;
    self->time = field_of(&self->sides[LEFT], columns[LEFT]);
    self->match = match_of(looks_back, is_strict);
    return have_one_type(self, columns);
}

/* What is only about the right side chooses the rows that can match. */
static bool add_other_term(struct asof *self, json_t *written, const struct inequality *order)
{
    struct term term = {self};

    if (!tree_all(written, note_sides, &term) ||
        (term.names[LEFT] && term.names[RIGHT] && !self->is_exact &&
         !asof_is_tolerance(written, order)))
        return false;

    json_t *copy = json_deep_copy(written);
    term.is_over_scan = term.names[LEFT] || !term.names[RIGHT];
    const bool done = tree_all(copy, substitute_item, &term);
    return clauses_add_term(term.is_over_scan ? self->after : self->sides[RIGHT].filter,
                            "where_clause", copy) &&
           done;
}

static bool read_terms(struct asof *self, const json_t *terms)
{
    struct inequality order = {0};
    struct inequality each;
    int columns[2];
    int side;

    for (size_t i = 0; i < json_array_size(terms); i++) {
        if (!asof_read_inequality(json_array_get(terms, i), &each) ||
            !read_columns(self, each.lesser, each.greater, columns, &side))
            continue;
        if (!set_order(self, columns, side == RIGHT, each.is_strict))
            return false;
        order = each;
    }
    for (size_t i = 0; self->time && i < json_array_size(terms); i++) {
        json_t *term = json_array_get(terms, i);

        if (asof_read_inequality(term, &each) && each.lesser == order.lesser)
            continue;
        if (tree_is(term, "COMPARE_EQUAL") &&
                    read_columns(self, json_object_get(term, "left"),
                                 json_object_get(term, "right"), columns, &side)
                ? !add_equality(self, columns)
                : !add_other_term(self, term, &order))
            return false;
    }
    return true;
}

static bool add_exact_pair(struct asof *self, const int columns[2])
{
    return columns[RIGHT] == self->sides[RIGHT].table.pin->time_column
               ? set_order(self, columns, true, false)
               : add_equality(self, columns);
}

static bool read_exact_terms(struct asof *self, const json_t *terms)
{
    for (size_t i = 0; i < json_array_size(terms); i++) {
        json_t *term = json_array_get(terms, i);
        int columns[2];
        int side;

        if (tree_is(term, "COMPARE_EQUAL") &&
                    read_columns(self, json_object_get(term, "left"),
                                 json_object_get(term, "right"), columns, &side)
                ? !add_exact_pair(self, columns)
                : !add_other_term(self, term, NULL))
            return false;
    }
    return true;
}

/* What WHERE asks of the right side of a plain inner join may as well choose its rows. */
static bool read_where(struct asof *self)
{
    const struct lake_select *right = &self->sides[RIGHT].table;
    json_t *terms = clauses_list_terms(json_object_get(self->select, "where_clause"));
    bool done = terms != NULL;

    if (!is_named(tree_text(self->join, "join_type"), "INNER") ||
        self->join != json_object_get(self->select, "from_table"))
        json_array_clear(terms);
    for (size_t i = 0; done && i < json_array_size(terms); i++) {
        json_t *written = json_array_get(terms, i);
        struct term term = {self};

        if (tree_all(written, note_sides, &term) && term.names[RIGHT] && !term.names[LEFT] &&
            term_is_simple(right, written))
            done = add_other_term(self, written, NULL);
    }
    json_decref(terms);
    return done;
}

static bool read_using(struct asof *self)
{
    const size_t count = tree_count(self->join, "using_columns");

    for (size_t i = 0; i < count; i++) {
        const char *name = json_string_value(tree_item(self->join, "using_columns", i));
        int columns[2];

        for (int side = LEFT; side <= RIGHT; side++) {
            columns[side] =
                lake_select_column(&self->sides[side].table, find_item(&self->sides[side], name));
            if (columns[side] < 0)
                return false;
        }
        if (self->is_exact  ? !add_exact_pair(self, columns)
            : i + 1 < count ? !add_equality(self, columns)
                            : !set_order(self, columns, true, false))
            return false;
    }
    return true;
}

/* The same where the left side is unknown, and so has no items. */

static enum verdict judge_of_left(json_t *node, void *context)
{
    int side;

    if (!tree_is_class(node, "COLUMN_REF"))
        return tree_judge_pure(node, NULL);
    return resolve(context, node, &side) || tree_count(node, "column_names") > 2 ? VERDICT_NO
                                                                                 : VERDICT_YES;
}

/* The right table's column if `a` is one and `b` is of the left side; else -1. */
static int find_probed(struct asof *self, const json_t *a, json_t *b)
{
    int side;

    return tree_has_class(b, "COLUMN_REF") && tree_all(b, judge_of_left, self)
               ? lake_select_column(&self->sides[RIGHT].table, resolve(self, a, &side))
               : -1;
}

static bool add_probe(struct asof *self, int column, const json_t *left, bool is_time)
{
    const struct pin *pin = self->sides[RIGHT].table.pin;
    const struct field *field = &pin->schema.fields[MAX(column, 0)];

    if (!probes_take_column(pin, column) ||
        (is_time ? self->time || column != pin->time_column : !pin->is_key[column]))
        return false;
    if (is_time) {
        self->time = field;
        return !json_array_append_new(self->probes, json_deep_copy(left));
    }
    return !is_joined_on(self, column) &&
           !json_array_insert_new(self->probes, json_array_size(self->pairs) / 2,
                                  json_deep_copy(left)) &&
           !json_array_append_new(self->pairs, json_null()) &&
           !json_array_append_new(self->pairs, json_string(field->name));
}

static bool read_probing_term(struct asof *self, json_t *term, const struct inequality *order)
{
    json_t *a = json_object_get(term, "left");
    json_t *b = json_object_get(term, "right");
    struct term right_only = {self};

    if (tree_is(term, "COMPARE_EQUAL") && find_probed(self, a, b) >= 0)
        return add_probe(self, find_probed(self, a, b), b, false);
    if (tree_is(term, "COMPARE_EQUAL") && find_probed(self, b, a) >= 0)
        return add_probe(self, find_probed(self, b, a), a, false);
    if (a && (a == order->lesser || a == order->greater))
        return true;
    if (asof_is_tolerance(term, order) || tree_all(term, judge_of_left, self))
        return true;
    return tree_all(term, note_sides, &right_only) && add_other_term(self, term, order);
}

static bool read_probes(struct asof *self, const json_t *terms)
{
    const size_t count = tree_count(self->join, "using_columns");
    struct inequality order = {0};
    bool done = true;

    for (size_t i = 0; i < json_array_size(terms) && !self->time; i++) {
        if (!asof_read_inequality(json_array_get(terms, i), &order))
            continue;

        const bool looks_back = find_probed(self, order.lesser, order.greater) >= 0;
        json_t *left = looks_back ? order.greater : order.lesser;
        const int column = find_probed(self, looks_back ? order.lesser : order.greater, left);

        self->match = match_of(looks_back, order.is_strict);
        if (column >= 0 && !add_probe(self, column, left, true))
            return false;
    }
    for (size_t i = 0; done && i < json_array_size(terms); i++)
        done = self->time && read_probing_term(self, json_array_get(terms, i), &order);
    for (size_t i = 0; done && i < count; i++) {
        const char *name = json_string_value(tree_item(self->join, "using_columns", i));
        const struct side *right = &self->sides[RIGHT];
        json_t *left = tree_make_column(name);

        done = add_probe(self, lake_select_column(&right->table, find_item(right, name)), left,
                         i + 1 == count);
        json_decref(left);
    }
    return done;
}

static bool read_condition(struct asof *self)
{
    const struct side *right = &self->sides[RIGHT];
    json_t *terms = clauses_list_terms(json_object_get(self->join, "condition"));
    bool is_read = terms != NULL;

    if (self->probes)
        is_read = is_read && read_probes(self, terms);
    else if (self->is_exact)
        is_read = is_read && read_exact_terms(self, terms) && read_using(self) && read_where(self);
    else
        is_read = is_read && read_terms(self, terms) && read_using(self);
    is_read = is_read && self->time;
    for (int i = 0; is_read && (size_t)i < right->table.pin->schema.field_count; i++)
        is_read =
            !right->table.pin->is_key[i] || is_joined_on(self, i) ||
            lake_select_fixes(&right->table, json_object_get(right->filter, "where_clause"), i);
    json_decref(terms);
    return is_read;
}

/* The subquery. */

/* A column keeps its name unless that would have been ambiguous, or the other side's. */
static bool keeps_name(const struct asof *self, int side, const char *name)
{
    return !find_item(&self->sides[!side], name) || (side == LEFT && is_using(self, name));
}

static json_t *make_name(const struct asof *self, int side, const json_t *item)
{
    const char *name = tree_text(item, "alias");
    const char *prefix = side == LEFT ? ASOF_LEFT : ASOF_RIGHT;

    /* One more mark than the scan's own names have. */
    return keeps_name(self, side, name) ? json_string(name) : json_sprintf("#%s%s", prefix, name);
}

static json_t *make_when(json_t *condition, json_t *value)
{
    return json_pack("{sssss[{soso}]so}", "class", "CASE", "type", "CASE_EXPR", "case_checks",
                     "when_expr", condition, "then_expr", value, "else_expr", tree_make_null());
}

static json_t *make_item(const struct asof *self, int side, const json_t *item, bool is_outer)
{
    const struct side *right = &self->sides[RIGHT];
    json_t *value = make_over_scan(self, side, item, false);
    json_t *name = make_name(self, side, item);

    if (is_outer && side == RIGHT && !tree_is_class(item, "COLUMN_REF")) {
        json_t *time = tree_make_column(field_of(right, right->table.pin->time_column)->name);

        value =
            make_when(json_pack("{sssss[o]}", "class", "OPERATOR", "type", "OPERATOR_IS_NOT_NULL",
                                "children", make_over_scan(self, RIGHT, time, false)),
                      value);
        json_decref(time);
    }
    if (is_outer && side == RIGHT && tree_has(self->after, "where_clause"))
        value = make_when(json_deep_copy(json_object_get(self->after, "where_clause")), value);
    if (json_object_set_new(value, "alias", name) == 0)
        return value;
    json_decref(value);
    return NULL;
}

/* If DuckDB proved the right side's filter false, it would drop the left rows with it. */
static bool add_hidden_terms(const struct asof *self, json_t *query, json_t *where)
{
    const struct side *right = &self->sides[RIGHT];
    json_t *time = tree_make_column(field_of(right, right->table.pin->time_column)->name);
    json_t *terms = clauses_list_terms(where);
    bool done = time && terms;

    for (size_t i = 0; done && i < json_array_size(terms); i++) {
        json_t *term = make_over_scan(self, RIGHT, json_array_get(terms, i), true);
        json_t *call = tree_make_call(SERIES_FUNCTION, tree_make_null());

        done = tree_add_argument(call, NULL, tree_make_cast(term, "BOOLEAN"));
        done &= tree_add_argument(call, NULL, make_over_scan(self, RIGHT, time, true));
        done &= clauses_add_term(query, "where_clause", call);
    }
    json_decref(terms);
    json_decref(time);
    return done;
}

static json_t *make_subquery(const struct asof *self)
{
    const bool is_outer = is_named(tree_text(self->join, "join_type"), "LEFT");
    const char match[] = {(char)('0' + self->match), self->is_exact ? '=' : '\0', '\0'};
    const struct route route = {
        READ_ASOF_WHERE, .column_names = self->pairs,
        .windows = json_pack("[oooo]", tree_make_string(self->sides[RIGHT].table.pin->name),
                             tree_make_string(self->time->name), tree_make_string(match),
                             tree_make_string(is_outer ? "keep unmatched" : ""))};
    json_t *items = json_array();
    json_t *query = tree_make_select(items, lake_select_make_read(&self->sides[LEFT].table, &route),
                                     json_null());
    bool done = query && route.windows;

    for (int side = LEFT; done && side <= RIGHT; side++) {
        json_t *where = json_object_get(self->sides[side].filter, "where_clause");

        for (size_t i = 0; i < json_array_size(self->sides[side].items); i++)
            done &= !json_array_append_new(
                items, make_item(self, side, json_array_get(self->sides[side].items, i), is_outer));
        if (where && is_outer && side == RIGHT)
            done &= add_hidden_terms(self, query, where);
        else if (where)
            done &=
                clauses_add_term(query, "where_clause", make_over_scan(self, side, where, true));
    }
    if (done && !is_outer && tree_has(self->after, "where_clause"))
        done = clauses_add_term(query, "where_clause",
                                json_incref(json_object_get(self->after, "where_clause")));
    json_decref(route.windows);
    if (done)
        return tree_make_subquery(query, JOINED);
    json_decref(query);
    return NULL;
}

/* The SELECT around it. */

static int side_named(const struct asof *self, const char *name)
{
    for (int side = LEFT; name && *name && side <= RIGHT; side++) {
        if (is_named(self->sides[side].alias, name))
            return side;
    }
    return -1;
}

static enum verdict judge_names_no_side(json_t *node, void *context)
{
    return side_named(context, json_string_value(tree_item(node, "column_names", 0))) < 0
               ? VERDICT_LOOK_INSIDE
               : VERDICT_NO;
}

static enum verdict redirect(json_t *node, void *context)
{
    const struct asof *self = context;
    json_t *parts = json_object_get(node, "column_names");
    const int side = side_named(self, json_string_value(json_array_get(parts, 0)));

    if (node == self->join || node == json_object_get(self->select, "cte_map"))
        return VERDICT_YES;
    if (tree_has(node, "node") || tree_is_class(node, "LAMBDA"))
        return clauses_stand_alone(self->sql, node) == FOUND ||
                       tree_all(node, judge_names_no_side, context)
                   ? VERDICT_YES
                   : VERDICT_NO;

    /* Only that of ORDER BY ALL is left of the stars. */
    if (tree_is_class(node, "STAR"))
        return json_is_true(json_object_get(node, "columns")) && !tree_has(node, "expr") &&
                       !tree_has_class(json_object_get(self->select, "select_list"), "STAR")
                   ? VERDICT_YES
                   : VERDICT_NO;
    if (tree_is_class(node, "POSITIONAL_REFERENCE") ||
        is_named(tree_text(node, "ref_type"), "NATURAL") ||
        (tree_is_class(node, "FUNCTION") &&
         (*tree_text(node, "schema") || strstr(tree_text(node, "function_name"), "struct_"))))
        return VERDICT_NO;
    if (side < 0)
        return VERDICT_LOOK_INSIDE;

    const json_t *item = find_item(&self->sides[side], json_string_value(json_array_get(parts, 1)));
    return item && !json_array_set_new(parts, 0, json_string(JOINED)) &&
                   !json_array_set_new(parts, 1, make_name(self, side, item))
               ? VERDICT_YES
               : VERDICT_NO;
}

static enum verdict judge_not_bare(json_t *node, void *name)
{
    return is_named(tree_bare_name(node), name) ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

/* A column that loses its name gets it as an alias, which must then hide nothing. */
static bool keep_column_names(const struct asof *self)
{
    for (size_t i = 0; i < tree_count(self->select, "select_list"); i++) {
        json_t *node = tree_item(self->select, "select_list", i);
        int side;
        const json_t *item = *tree_text(node, "alias") ? NULL : resolve(self, node, &side);
        const char *name = tree_text(item, "alias");

        if (!item || tree_count(node, "column_names") != 2)
            continue;
        if (side == RIGHT && is_using(self, name) &&
            !tree_all(json_object_get(self->select, "modifiers"), judge_not_bare, (void *)name))
            return false;
        if (json_object_set_new(node, "alias", json_string(name)) != 0)
            return false;
    }
    return true;
}

static bool add_star(const struct asof *self, const json_t *star, json_t *items)
{
    const char *relation = tree_text(star, "relation_name");
    const int only = side_named(self, relation);
    bool done = *relation ? only >= 0 : self->join == json_object_get(self->select, "from_table");

    for (int side = LEFT; done && side <= RIGHT; side++) {
        for (size_t i = 0; i < json_array_size(self->sides[side].items); i++) {
            const json_t *item = json_array_get(self->sides[side].items, i);
            json_t *name = make_name(self, side, item);

            if (only >= 0 ? side == only
                          : side == LEFT || !is_using(self, tree_text(item, "alias")))
                done &=
                    name &&
                    !json_array_append_new(
                        items, tree_with_alias(tree_make_qualified(JOINED, json_string_value(name)),
                                               tree_text(item, "alias")));
            json_decref(name);
        }
    }
    return done;
}

/* Takes the plain stars out of the select list, or with `with_stars` spells them out. */
static bool list_items(const struct asof *self, const json_t *written, bool with_stars)
{
    json_t *items = json_array();
    bool done = true;

    for (size_t i = 0; i < json_array_size(written); i++) {
        json_t *item = json_array_get(written, i);

        if (!lake_select_is_plain_star(item))
            done &= json_array_append(items, item) == 0;
        else if (with_stars)
            done &= add_star(self, item, items);
    }
    return json_object_set_new(self->select, "select_list", items) == 0 && done;
}

static varve_status replace_join(struct asof *self, const json_t *original, bool *changed,
                                 varve_error *err)
{
    json_t *items = json_incref(json_object_get(self->select, "select_list"));
    varve_status rc = VARVE_OK;

    if (!keep_column_names(self) || !list_items(self, items, false) ||
        !tree_all(self->select, redirect, self) ||
        json_object_set(self->select, "select_list", items) != 0)
        goto done;
    TRY_DONE(
        rewrite_keep_names(self->sql, json_object_get(original, "select_list"), self->select, err));
    if (!list_items(self, items, true))
        goto done;

    json_t *subquery = make_subquery(self);
    *changed = subquery && json_object_clear(self->join) == 0 &&
               json_object_update(self->join, subquery) == 0;
    json_decref(subquery);
    rc = *changed ? VARVE_OK : error_no_memory(err);
done:
    json_decref(items);
    return rc;
}

/* Seeking the matches of a small left side. */

static varve_status probe_right_side(struct asof *self, bool *changed, varve_error *err)
{
    struct side *side = &self->sides[RIGHT];
    json_t *right = json_object_get(self->join, "right");
    json_t *where = json_object_get(side->filter, "where_clause");
    struct lake_select table = side->table;
    const struct route route = {READ_PROBED_WHERE, .column_names = json_array()};
    const struct probes probes = {&table, route.column_names, self->probes, (int)self->match,
                                  json_object_get(self->join, "left")};
    json_t *value = NULL;
    varve_status rc = VARVE_OK;

    table.node = tree_make_select(json_incref(side->items), json_null(),
                                  where ? json_incref(where) : json_null());
    for (size_t i = 1; i < json_array_size(self->pairs); i += 2) {
        if (json_array_append(route.column_names, json_array_get(self->pairs, i)) != 0)
            TRY_DONE(error_no_memory(err));
    }
    TRY_DONE(table.node ? probes_add(&probes, &value, err) : error_no_memory(err));
    if (!value)
        goto done;
    TRY_DONE(lake_select_reroute(&table, &route, err));

    const json_t *read = clauses_subquery(json_object_get(table.node, "from_table"));
    *changed = tree_add_argument(json_object_get(json_object_get(read, "from_table"), "function"),
                                 "windows", json_incref(value)) &&
               tree_replace_table(right, tree_make_subquery(json_incref(table.node), ""));
    rc = *changed ? VARVE_OK : error_no_memory(err);
done:
    json_decref(value);
    json_decref(table.node);
    json_decref(route.column_names);
    return rc;
}

/* Whether a plain join may go by the times of a right side that has one row for each. */
static bool may_be_exact(varve_sql *sql, json_t *join)
{
    json_t *right = json_object_get(join, "right");
    json_t *query = clauses_subquery(right);
    const struct pin *pin =
        lake_select_find_table(sql, query ? json_object_get(query, "from_table") : right);

    return is_named(tree_text(join, "ref_type"), "REGULAR") && pin && pin->time_column >= 0 &&
           !pin->has_ties;
}

static json_t *find_join(varve_sql *sql, json_t *from, bool is_exact)
{
    if (!tree_is(from, "JOIN"))
        return NULL;

    json_t *inner = find_join(sql, json_object_get(from, "left"), is_exact);
    if (inner)
        return inner;
    return (is_exact ? may_be_exact(sql, from) : is_named(tree_text(from, "ref_type"), "ASOF"))
               ? from
               : NULL;
}

/* NULL, or why the scan cannot make the join. */
static const char *read_join(struct asof *self)
{
    const char *type = tree_text(self->join, "join_type");
    json_t *left = json_object_get(self->join, "left");

    if (!read_side(self->sql, json_object_get(self->join, "right"), &self->sides[RIGHT]))
        return "its right side does more than filter a lake table";
    if (!read_side(self->sql, left, &self->sides[LEFT])) {
        if (self->is_exact || !probes_may_repeat(self->sql, left) ||
            clauses_stand_alone(self->sql, left) == ABSENT || !(self->probes = json_array()))
            return "its left side might give other rows if it ran twice";
        json_array_clear(self->sides[LEFT].items);
    }
    for (int side = self->probes ? RIGHT : LEFT; side <= RIGHT; side++) {
        const bool *switches = self->sides[side].table.pin->switches;

        if (!switches[SWITCH_WINDOW] || !switches[SWITCH_FILTER_PUSHDOWN])
            return "that is switched off";
    }
    if (self->sql->collates)
        return "the session has a collation";
    if ((!is_named(type, "INNER") && !is_named(type, "LEFT")) || *tree_text(self->join, "alias") ||
        tree_has(self->join, "sample"))
        return "it is no plain inner or left join";
    return read_condition(self) ? NULL : "it does not go by the right table's series key and time";
}

varve_status rewrite_asof(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    const bool is_exact = !find_join(sql, json_object_get(node, "from_table"), false);

    if (is_exact && !find_join(sql, json_object_get(node, "from_table"), true))
        return VARVE_OK;

    struct asof self = {sql, json_deep_copy(node), .pairs = json_array(), .is_exact = is_exact,
                        .after = json_object()};
    varve_status rc = VARVE_OK;
    bool is_made = self.select && self.pairs && self.after;

    for (int side = LEFT; side <= RIGHT; side++) {
        self.sides[side] = (struct side){.items = json_array(), .filter = json_object()};
        is_made &= self.sides[side].items && self.sides[side].filter;
    }
    if (!is_made)
        TRY_DONE(error_no_memory(err));
    self.join = find_join(sql, json_object_get(self.select, "from_table"), is_exact);

    const char *obstacle = read_join(&self);
    if (!obstacle)
        TRY_DONE(self.probes ? probe_right_side(&self, changed, err)
                             : replace_join(&self, node, changed, err));
    if (!*changed && !is_exact)
        explain_rule(sql, NULL, "an as-of join is left to DuckDB, because %s",
                     obstacle ? obstacle : "the query names its sides in ways that cannot follow");
    if (!*changed)
        goto done;
    if (self.probes)
        explain_rule(sql, self.sides[RIGHT].table.pin->name,
                     "the scan seeks the matches of up to %d rows of an as-of join", MOST_PROBES);
    else
        explain_rule(sql, self.sides[LEFT].table.pin->name,
                     "the scan merges it with %s %s each time", self.sides[RIGHT].table.pin->name,
                     is_exact ? "at" : "as of");
    if (json_object_update(node, self.select) != 0)
        rc = error_no_memory(err);
done:
    for (int side = LEFT; side <= RIGHT; side++) {
        json_decref(self.sides[side].items);
        json_decref(self.sides[side].filter);
    }
    json_decref(self.probes);
    json_decref(self.after);
    json_decref(self.pairs);
    json_decref(self.select);
    return rc;
}
