#include "sql/rule/where_terms.h"

#include "sql/plan/clauses.h"
#include "sql/rule/time_grain.h"
#include "sql/scan/series_set.h"

int term_find_column(const struct lake_select *table, const json_t *reference)
{
    const char *first = json_string_value(tree_item(reference, "column_names", 0));
    const char *second = json_string_value(tree_item(reference, "column_names", 1));

    if (!tree_is_class(reference, "COLUMN_REF"))
        return -1;
    if (second && is_named(first, table->alias) && pin_find_column(table->pin, second) >= 0)
        return pin_find_column(table->pin, second);
    if (pin_find_column(table->pin, first) >= 0)
        return pin_find_column(table->pin, first);
    return is_named(first, table->alias) ? (int)table->pin->schema.field_count : -1;
}

struct reading {
    const struct lake_select *table;
    struct term_contents found;
};

static enum verdict note_contents(json_t *node, void *context)
{
    struct reading *self = context;
    const struct pin *pin = self->table->pin;
    const int column = term_find_column(self->table, node);

    if (column < 0) {
        self->found.has_more |= tree_judge_pure(node, NULL) == VERDICT_NO;
        self->found.has_value |= tree_is_class(node, "POSITIONAL_REFERENCE") ||
                                 tree_is_class(node, "STAR") ||
                                 (tree_is_class(node, "FUNCTION") && *tree_text(node, "schema"));
    } else if (column == pin->time_column) {
        self->found.has_time = true;
    } else if ((size_t)column < pin->schema.field_count && pin->is_key[column]) {
        self->found.has_key = true;
    } else {
        self->found.has_value = true;
    }
    return tree_has(node, "node") && clauses_stand_alone(self->table->sql, node) == FOUND
               ? VERDICT_YES
               : VERDICT_LOOK_INSIDE;
}

struct term_contents term_read_contents(const struct lake_select *table, json_t *term)
{
    struct reading reading = {table};

    tree_all(term, note_contents, &reading);
    return reading.found;
}

static bool is_constant(json_t *expression)
{
    return tree_all(expression, tree_judge_pure, NULL);
}

/* See enum time_form. */
static bool is_operand(const struct lake_select *table, const json_t *expression, bool in_list)
{
    const int time = table->pin->time_column;
    const json_t *inner = time_part_argument(expression, "epoch");

    if (lake_select_column(table, expression) >= 0)
        return true;
    if (time < 0 || in_list)
        return false;

    const bool is_zoned = table->pin->schema.fields[time].type.kind == TYPE_TIMESTAMPTZ;
    if (tree_is_call(expression, "epoch_us", 1) || tree_is_call(expression, "epoch_ms", 1))
        inner = tree_argument(expression, 0);
    if (!inner && (table->sql->in_utc || !is_zoned))
        inner = time_part_argument(expression, "year");
    if (time_is_cast_to(expression, "DATE")
            ? table->sql->in_utc || !is_zoned
            : table->sql->in_utc && tree_is_class(expression, "CAST") &&
                  !time_is_cast_to(expression, "TIME"))
        inner = json_object_get(expression, "child");
    return lake_select_column(table, inner) == time;
}

static bool is_prefix_test(const json_t *term)
{
    const char *pattern = tree_string(tree_argument(term, 1));

    return pattern && (tree_is_call(term, "starts_with", 2) || tree_is_call(term, "prefix", 2) ||
                       (tree_is_call(term, "~~", 2) && *pattern != '%' &&
                        strcmp(pattern + strcspn(pattern, "%_"), "%") == 0));
}

bool term_is_simple(const struct lake_select *table, json_t *term)
{
    json_t *left = json_object_get(term, "left");
    json_t *right = json_object_get(term, "right");
    const bool joins_terms = tree_is_class(term, "CONJUNCTION") || tree_is(term, "OPERATOR_NOT");

    if (joins_terms || tree_is(term, "COMPARE_IN") || tree_is(term, "COMPARE_NOT_IN") ||
        tree_is(term, "OPERATOR_IS_NULL") || tree_is(term, "OPERATOR_IS_NOT_NULL")) {
        for (size_t i = 0; i < tree_count(term, "children"); i++) {
            json_t *child = tree_item(term, "children", i);

            if (!(joins_terms ? term_is_simple(table, child)
                  : i         ? is_constant(child)
                              : is_operand(table, child, true)))
                return false;
        }
        return true;
    }
    if (tree_is_class(term, "COMPARISON") && !strstr(tree_text(term, "type"), "DISTINCT"))
        return (is_operand(table, left, false) && is_constant(right)) ||
               (is_operand(table, right, false) && is_constant(left)) || is_constant(term);
    if (tree_is_class(term, "BETWEEN"))
        return is_operand(table, json_object_get(term, "input"), false) &&
               is_constant(json_object_get(term, "lower")) &&
               is_constant(json_object_get(term, "upper"));
    if (tree_is_call(term, "contains", 2) && !tree_string(tree_argument(term, 0)))
        return is_constant(tree_argument(term, 0)) &&
               is_operand(table, tree_argument(term, 1), true);
    return tree_is_call(term, SERIES_FUNCTION, 3) || is_operand(table, term, true) ||
           is_constant(term) ||
           (is_prefix_test(term) && is_operand(table, tree_argument(term, 0), true));
}
