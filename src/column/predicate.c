/* Building predicates, and matching them against statistics. */
#include "column/predicate.h"

#include <math.h>
#include <stdlib.h>

static int compare_values(const void *a, const void *b, void *type)
{
    return value_compare(type, a, b);
}

struct predicate predicate_leaf(enum predicate_op op, const struct field *field,
                                struct value *values, size_t value_count)
{
    const struct predicate never = {.op = PREDICATE_OR};
    size_t kept = 0;

    if (value_count > 1)
        qsort_r(values, value_count, sizeof *values, compare_values, (void *)&field->type);
    for (size_t i = 0; i < value_count; i++) {
        if (values[i].is_null && op != PREDICATE_IN)
            return never;
        if (values[i].is_null)
            continue;
        if (kept == 0 || value_compare(&field->type, &values[kept - 1], &values[i]) != 0)
            values[kept++] = values[i];
    }
    if (kept == 0 && op == PREDICATE_IN)
        return never;
    return (struct predicate){.op = op, .field = field, .values = values, .value_count = kept};
}

/* Counts the terms, and copies them too if `out` is given. */
static size_t flatten(const struct predicate *terms, size_t count, struct predicate *out)
{
    size_t total = 0;

    for (size_t i = 0; i < count; i++) {
        const bool lone_choice = terms[i].op == PREDICATE_OR && terms[i].child_count == 1;
        if (terms[i].op == PREDICATE_AND || lone_choice) {
            total += flatten(terms[i].children, terms[i].child_count, out ? out + total : NULL);
            continue;
        }
        if (out)
            out[total] = terms[i];
        total++;
    }
    return total;
}

varve_status predicate_conjoin(struct arena *arena, const struct predicate *terms, size_t count,
                               struct predicate *out, varve_error *err)
{
    struct predicate *children;

    TRY(ARENA_NEW(arena, children, flatten(terms, count, NULL), err));
    *out = (struct predicate){.children = children, .child_count = flatten(terms, count, children)};
    return VARVE_OK;
}

bool predicate_visit_fields(const struct predicate *predicate,
                            bool (*visit)(void *context, const struct field *field), void *context)
{
    if (predicate_is_leaf(predicate))
        return visit(context, predicate->field);
    for (size_t i = 0; i < predicate->child_count; i++) {
        if (!predicate_visit_fields(&predicate->children[i], visit, context))
            return false;
    }
    return true;
}

/* The verdict on some rows together with others. */
static enum match together(enum match a, enum match b)
{
    return a == b ? a : MATCH_SOME;
}

static enum match opposite(enum match match)
{
    if (match == MATCH_SOME)
        return match;
    return match == MATCH_ALL ? MATCH_NONE : MATCH_ALL;
}

static enum match match_list(const struct predicate *leaf, const struct value *lower,
                             const struct value *upper)
{
    const struct type *type = &leaf->field->type;
    size_t first = 0;

    for (size_t end = leaf->value_count; first < end;) {
        const size_t middle = first + (end - first) / 2;
        if (value_compare(type, &leaf->values[middle], lower) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    if (first == leaf->value_count)
        return MATCH_NONE;
    if (upper->is_null)
        return MATCH_SOME;
    if (value_compare(type, &leaf->values[first], upper) > 0)
        return MATCH_NONE;
    return value_compare(type, lower, upper) == 0 ? MATCH_ALL : MATCH_SOME;
}

static enum match match_below(const struct predicate *leaf, bool or_equal,
                              const struct value *lower, const struct value *upper)
{
    const struct type *type = &leaf->field->type;
    const int limit = or_equal ? 1 : 0;

    if (!upper->is_null && value_compare(type, upper, leaf->values) < limit)
        return MATCH_ALL;
    if (!lower->is_null && value_compare(type, lower, leaf->values) >= limit)
        return MATCH_NONE;
    return MATCH_SOME;
}

static enum match match_bits(const struct predicate *leaf, const struct value *lower,
                             const struct value *upper)
{
    const int64_t bits = leaf->values[0].integer;

    if (lower->is_null || upper->is_null || lower->integer != upper->integer)
        return MATCH_SOME;
    return (lower->integer & bits) == bits ? MATCH_ALL : MATCH_NONE;
}

/* The verdict on values that lie between two bounds; a null bound is open. */
static enum match match_between(const struct predicate *leaf, const struct value *lower,
                                const struct value *upper)
{
    switch (leaf->op) {
    case PREDICATE_IN:
        return match_list(leaf, lower, upper);
    case PREDICATE_NOT_IN:
        return opposite(match_list(leaf, lower, upper));
    case PREDICATE_LESS:
    case PREDICATE_LESS_EQUAL:
        return match_below(leaf, leaf->op == PREDICATE_LESS_EQUAL, lower, upper);
    case PREDICATE_GREATER:
    case PREDICATE_GREATER_EQUAL:
        return opposite(match_below(leaf, leaf->op == PREDICATE_GREATER, lower, upper));
    case PREDICATE_HAS_BITS:
        return match_bits(leaf, lower, upper);
    case PREDICATE_LACKS_BITS:
        return opposite(match_bits(leaf, lower, upper));
    default:
        return leaf->op == PREDICATE_IS_NULL ? MATCH_NONE : MATCH_ALL;
    }
}

enum match predicate_match_leaf(const struct predicate *leaf, const struct bounds *bounds)
{
    const enum match on_null = leaf->op == PREDICATE_IS_NULL ? MATCH_ALL : MATCH_NONE;

    if (bounds->value_count >= 0 && bounds->null_count == bounds->value_count)
        return on_null;

    enum match match = match_between(leaf, &bounds->lower, &bounds->upper);
    if (type_is_floating(&leaf->field->type) && bounds->nan_count != 0) {
        const struct value nan = {.real = NAN};
        match = together(match, match_between(leaf, &nan, &nan));
    }
    if (bounds->null_count != 0 && !leaf->field->required)
        match = together(match, on_null);
    return match;
}

enum match predicate_match(const struct predicate *predicate,
                           struct bounds (*bounds_of)(const void *context,
                                                      const struct field *field),
                           const void *context)
{
    if (predicate_is_leaf(predicate)) {
        const struct bounds bounds = bounds_of(context, predicate->field);
        return predicate_match_leaf(predicate, &bounds);
    }

    const enum match decisive = predicate->op == PREDICATE_AND ? MATCH_NONE : MATCH_ALL;
    enum match match = opposite(decisive);
    for (size_t i = 0; i < predicate->child_count; i++) {
        const enum match child = predicate_match(&predicate->children[i], bounds_of, context);
        if (child == decisive)
            return decisive;
        match = together(match, child);
    }
    return match;
}
