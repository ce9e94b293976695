#include "sql/plan/asof_tolerance.h"

#include "base/mem.h"
#include "sql/plan/clauses.h"

bool asof_read_inequality(const json_t *term, struct inequality *out)
{
    const char *type = tree_text(term, "type");
    const bool is_less = strstr(type, "COMPARE_LESSTHAN") != NULL;

    *out = (struct inequality){json_object_get(term, is_less ? "left" : "right"),
                               json_object_get(term, is_less ? "right" : "left"),
                               !strstr(type, "EQUAL")};
    return is_less || strstr(type, "COMPARE_GREATERTHAN");
}

static bool is_constant(json_t *expression)
{
    return tree_all(expression, tree_judge_pure, NULL);
}

/* Whether it is `time` with a constant added, or with `sign` "-" taken away. */
static bool is_shifted(const json_t *expression, const char *sign, const json_t *time)
{
    json_t *first = tree_argument(expression, 0);
    json_t *second = tree_argument(expression, 1);

    return tree_is_call(expression, sign, 2) &&
           ((tree_same(first, time) && is_constant(second)) ||
            (*sign == '+' && tree_same(second, time) && is_constant(first)));
}

bool asof_is_tolerance(const json_t *term, const struct inequality *order)
{
    struct inequality bound;

    if (tree_is(term, "OPERATOR_COALESCE") && tree_count(term, "children") == 2 &&
        tree_same(tree_item(term, "children", 0), tree_item(term, "children", 1)))
        term = tree_item(term, "children", 0);
    if (!asof_read_inequality(term, &bound))
        return false;
    if (tree_same(bound.lesser, order->greater))
        return is_shifted(bound.greater, "+", order->lesser);
    if (tree_same(bound.greater, order->lesser))
        return is_shifted(bound.lesser, "-", order->greater);
    return tree_is_call(bound.lesser, "-", 2) && is_constant(bound.greater) &&
           tree_same(tree_argument(bound.lesser, 0), order->greater) &&
           tree_same(tree_argument(bound.lesser, 1), order->lesser);
}

static json_t *make_at_most(json_t *lesser, json_t *greater)
{
    return json_pack("{sssssoso}", "class", "COMPARISON", "type", "COMPARE_LESSTHANOREQUALTO",
                     "left", json_deep_copy(lesser), "right", json_deep_copy(greater));
}

/* The terms of ON, with BETWEEN as two. */
static json_t *list_terms(const json_t *join)
{
    json_t *terms = clauses_list_terms(json_object_get(join, "condition"));

    for (size_t i = 0; i < json_array_size(terms); i++) {
        json_t *term = json_array_get(terms, i);
        json_t *input = json_object_get(term, "input");

        if (tree_is_class(term, "BETWEEN") &&
            (json_array_append_new(terms, make_at_most(input, json_object_get(term, "upper"))) ||
             json_array_set_new(terms, i, make_at_most(json_object_get(term, "lower"), input)))) {
            json_decref(terms);
            return NULL;
        }
    }
    return terms;
}

static bool is_tolerance_among(const json_t *terms, const json_t *term)
{
    struct inequality order;

    for (size_t i = 0; i < json_array_size(terms); i++) {
        if (asof_read_inequality(json_array_get(terms, i), &order) && !is_constant(order.lesser) &&
            !is_constant(order.greater) && asof_is_tolerance(term, &order))
            return true;
    }
    return false;
}

/* In ON, DuckDB takes a tolerance that does not look like a comparison, but then tries all pairs of
 * rows. So where it can, it goes to the WHERE clause of `select`, which may be NULL. */
static bool expand_join(json_t *select, json_t *join, bool *changed)
{
    json_t *terms = list_terms(join);
    bool done = terms != NULL;
    bool has_any = false;

    for (size_t i = 0; i < json_array_size(terms); i++)
        has_any |= is_tolerance_among(terms, json_array_get(terms, i));
    if (has_any)
        json_object_del(join, "condition");
    for (size_t i = 0; has_any && i < json_array_size(terms); i++) {
        json_t *term = json_deep_copy(json_array_get(terms, i));

        if (!is_tolerance_among(terms, term))
            done &= clauses_add_term(join, "condition", term);
        else if (select && is_named(tree_text(join, "join_type"), "INNER"))
            done &= clauses_add_term(select, "where_clause", term);
        else
            done &=
                clauses_add_term(join, "condition", tree_make_coalesce(term, json_deep_copy(term)));
    }
    *changed |= has_any;
    json_decref(terms);
    return done;
}

static bool expand_joins(json_t *select, json_t *from, bool *changed)
{
    if (!tree_is(from, "JOIN"))
        return true;
    return expand_joins(NULL, json_object_get(from, "left"), changed) &&
           expand_joins(NULL, json_object_get(from, "right"), changed) &&
           (!is_named(tree_text(from, "ref_type"), "ASOF") || expand_join(select, from, changed));
}

varve_status asof_expand_tolerances(json_t *select, bool *changed, varve_error *err)
{
    /* A sample is taken before WHERE. */
    return expand_joins(tree_has(select, "sample") ? NULL : select,
                        json_object_get(select, "from_table"), changed)
               ? VARVE_OK
               : error_no_memory(err);
}
