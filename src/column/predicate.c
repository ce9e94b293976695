#include "column/predicate.h"

#include <math.h>
#include <stdlib.h>

#include "base/cpu.h"
#include "base/mem.h"
#include "column/bitmap.h"
#include "column/expression/expression.h"

/* Building predicates, and matching them against statistics. */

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
    if (predicate->op == PREDICATE_EXPRESSION)
        return expression_visit_fields(predicate->expression, visit, context);
    if (predicate_is_leaf(predicate))
        return visit(context, predicate->field);
    for (size_t i = 0; i < predicate->child_count; i++) {
        if (!predicate_visit_fields(&predicate->children[i], visit, context))
            return false;
    }
    return true;
}

bool predicate_has_expression(const struct predicate *predicate)
{
    bool found = predicate->op == PREDICATE_EXPRESSION;

    for (size_t i = 0; i < predicate->child_count; i++)
        found |= predicate_has_expression(&predicate->children[i]);
    return found;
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
    if (predicate->op == PREDICATE_EXPRESSION)
        return MATCH_SOME;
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

/* Testing rows against a predicate. */

/* Comparisons of numbers all come down to "is it within [low, high]", possibly negated. The loops
 * are written once and compiled twice, so that the compiler vectorises them for each target. */
#define DEFINE_WITHIN(name, attributes, T)                                             \
    attributes static void name(const T values[restrict], size_t count, T low, T high, \
                                uint8_t negate, uint8_t mask[restrict])                \
    {                                                                                  \
        for (size_t i = 0; i < count; i++)                                             \
            mask[i] = (uint8_t)(((values[i] >= low) & (values[i] <= high)) ^ negate);  \
    }

DEFINE_WITHIN(ints_within_portable, , int32_t)
DEFINE_WITHIN(longs_within_portable, , int64_t)
DEFINE_WITHIN(floats_within_portable, , float)
DEFINE_WITHIN(doubles_within_portable, , double)

#if HAVE_AVX2
DEFINE_WITHIN(ints_within_avx2, TARGET_AVX2, int32_t)
DEFINE_WITHIN(longs_within_avx2, TARGET_AVX2, int64_t)
DEFINE_WITHIN(floats_within_avx2, TARGET_AVX2, float)
DEFINE_WITHIN(doubles_within_avx2, TARGET_AVX2, double)
#endif

static bool is_negation(enum predicate_op op)
{
    return op == PREDICATE_NOT_IN || op == PREDICATE_GREATER || op == PREDICATE_GREATER_EQUAL;
}

/* Whether the range to test stops just short of the constant. */
static bool excludes_constant(enum predicate_op op)
{
    return op == PREDICATE_LESS || op == PREDICATE_GREATER_EQUAL;
}

static bool is_equality(enum predicate_op op)
{
    return op == PREDICATE_IN || op == PREDICATE_NOT_IN;
}

/* "Above" is the negation of "at most", which lets NaN pass as the greatest value. */
static bool test_reals(const struct predicate *leaf, const struct vector *column,
                       struct row_range rows, uint8_t *mask)
{
    const double constant = leaf->values[0].real;
    const double low = is_equality(leaf->op) ? constant : -INFINITY;
    const bool exclude = excludes_constant(leaf->op);

    if (!isfinite(constant))
        return false;
    if (column->type->kind == TYPE_FLOAT) {
        const float high = exclude ? nextafterf((float)constant, -INFINITY) : (float)constant;
        CPU_PICK(floats_within)
        (VECTOR_DATA(float, column) + rows.start, rows.count, (float)low, high,
         is_negation(leaf->op), mask);
    } else {
        const double high = exclude ? nextafter(constant, -INFINITY) : constant;
        CPU_PICK(doubles_within)
        (VECTOR_DATA(double, column) + rows.start, rows.count, low, high, is_negation(leaf->op),
         mask);
    }
    return true;
}

static bool test_integers(const struct predicate *leaf, const struct vector *column,
                          struct row_range rows, uint8_t *mask)
{
    const bool narrow = type_width(column->type) == sizeof(int32_t);
    const int64_t least = narrow ? INT32_MIN : INT64_MIN;
    const int64_t constant = leaf->values[0].integer;

    if (constant <= least || (narrow && constant > INT32_MAX))
        return false;

    const int64_t low = is_equality(leaf->op) ? constant : least;
    const int64_t high = constant - excludes_constant(leaf->op);
    if (narrow) {
        CPU_PICK(ints_within)
        (VECTOR_DATA(int32_t, column) + rows.start, rows.count, (int32_t)low, (int32_t)high,
         is_negation(leaf->op), mask);
    } else {
        CPU_PICK(longs_within)
        (VECTOR_DATA(int64_t, column) + rows.start, rows.count, low, high, is_negation(leaf->op),
         mask);
    }
    return true;
}

static void test_bits(const struct predicate *leaf, const struct vector *column,
                      struct row_range rows, uint8_t *restrict mask)
{
    const int64_t bits = leaf->values[0].integer;
    const bool wanted = leaf->op == PREDICATE_HAS_BITS;

    if (column->type->kind == TYPE_INT) {
        const int32_t *values = VECTOR_DATA(int32_t, column) + rows.start;
        for (size_t i = 0; i < rows.count; i++)
            mask[i] = ((values[i] & (int32_t)bits) == (int32_t)bits) == wanted;
    } else {
        const int64_t *values = VECTOR_DATA(int64_t, column) + rows.start;
        for (size_t i = 0; i < rows.count; i++)
            mask[i] = ((values[i] & bits) == bits) == wanted;
    }
}

/* Returns false, having done nothing, for the rare cases that have no kernel. */
static bool test_with_kernel(const struct predicate *leaf, const struct vector *column,
                             struct row_range rows, uint8_t *mask)
{
    const struct type *type = column->type;

    if (leaf->op == PREDICATE_IS_NULL || leaf->op == PREDICATE_IS_NOT_NULL) {
        memset(mask, leaf->op == PREDICATE_IS_NOT_NULL, rows.count);
        return true;
    }
    if (leaf->op == PREDICATE_HAS_BITS || leaf->op == PREDICATE_LACKS_BITS) {
        test_bits(leaf, column, rows, mask);
        return true;
    }
    if (leaf->value_count != 1 || value_has_bytes(type) || type->kind == TYPE_BOOLEAN ||
        type->kind == TYPE_DECIMAL)
        return false;
    if (type_is_floating(type))
        return test_reals(leaf, column, rows, mask);
    return test_integers(leaf, column, rows, mask);
}

static bool value_passes(const struct predicate *leaf, struct value value)
{
    const struct bounds exactly = {value, value, 1, value.is_null, 0};

    return predicate_match_leaf(leaf, &exactly) == MATCH_ALL;
}

static bool all_values(const struct predicate *of, const struct predicate *leaf, bool pass)
{
    for (size_t i = 0; i < of->value_count; i++) {
        if (value_passes(leaf, of->values[i]) != pass)
            return false;
    }
    return true;
}

static bool leaf_implies(const struct predicate *given, const struct predicate *wanted)
{
    if (given->op == PREDICATE_EXPRESSION || wanted->op == PREDICATE_EXPRESSION)
        return expression_equal(given->expression, wanted->expression);
    if (given->field->id != wanted->field->id)
        return false;
    if (given->op == PREDICATE_IS_NULL)
        return wanted->op == PREDICATE_IS_NULL;
    if (given->op == PREDICATE_IN || wanted->op == PREDICATE_IS_NOT_NULL)
        return all_values(given, wanted, true);
    if (wanted->op == PREDICATE_NOT_IN)
        return all_values(wanted, given, false);
    if (given->op == wanted->op && given->value_count == 1 &&
        value_compare(&given->field->type, given->values, wanted->values) == 0)
        return true;

    const bool are_below = (given->op == PREDICATE_LESS || given->op == PREDICATE_LESS_EQUAL) &&
                           (wanted->op == PREDICATE_LESS || wanted->op == PREDICATE_LESS_EQUAL);
    const bool are_above =
        (given->op == PREDICATE_GREATER || given->op == PREDICATE_GREATER_EQUAL) &&
        (wanted->op == PREDICATE_GREATER || wanted->op == PREDICATE_GREATER_EQUAL);
    return (are_below || are_above) && all_values(given, wanted, true);
}

bool predicate_implies(const struct predicate *given, const struct predicate *wanted)
{
    bool holds = given->op == PREDICATE_OR || wanted->op == PREDICATE_AND;

    if (holds) {
        for (size_t i = 0; holds && given->op == PREDICATE_OR && i < given->child_count; i++)
            holds = predicate_implies(&given->children[i], wanted);
        for (size_t i = 0; holds && given->op != PREDICATE_OR && i < wanted->child_count; i++)
            holds = predicate_implies(given, &wanted->children[i]);
        return holds;
    }
    if (predicate_is_leaf(given) && predicate_is_leaf(wanted))
        return leaf_implies(given, wanted);
    if (given->op == PREDICATE_IN && given->value_count > 1) {
        struct predicate one = {PREDICATE_IN, given->field, given->values, 1};

        while (one.values < given->values + given->value_count && predicate_implies(&one, wanted))
            one.values++;
        return one.values == given->values + given->value_count;
    }
    for (size_t i = 0; !holds && i < given->child_count; i++)
        holds = predicate_implies(&given->children[i], wanted);
    for (size_t i = 0; !holds && i < wanted->child_count; i++)
        holds = predicate_implies(given, &wanted->children[i]);
    return holds;
}

static void test_flat(const struct predicate *leaf, const struct vector *column,
                      struct row_range rows, uint8_t *mask)
{
    if (!test_with_kernel(leaf, column, rows, mask)) {
        for (size_t i = 0; i < rows.count; i++)
            mask[i] = value_passes(leaf, vector_get(column, rows.start + i));
        return;
    }
    for (size_t first = 0; column->null_count && first < rows.count; first += 64) {
        uint64_t valid = UINT64_MAX;

        bitmap_copy((uint8_t *)&valid, 0, column->validity.data, rows.start + first,
                    MIN(rows.count - first, 64));
        for (uint64_t nulls = ~valid; nulls; nulls &= nulls - 1)
            mask[first + (size_t)__builtin_ctzll(nulls)] = leaf->op == PREDICATE_IS_NULL;
    }
}

static void test_runs(const struct predicate *leaf, const struct vector *column,
                      struct row_range rows, uint8_t *mask)
{
    const uint32_t *ends = VECTOR_DATA(uint32_t, column);
    size_t done = 0;

    for (size_t run = vector_find_run(column, rows.start); done < rows.count; run++) {
        const size_t end = MIN(ends[run] - rows.start, rows.count);
        memset(mask + done, value_passes(leaf, vector_get(column->children, run)), end - done);
        done = end;
    }
}

static varve_status test_dictionary(const struct predicate *leaf, const struct vector *column,
                                    struct row_range rows, uint8_t *mask, varve_error *err)
{
    const struct vector *entries = column->children;
    const uint32_t *indexes = VECTOR_DATA(uint32_t, column) + rows.start;
    uint8_t *passes;

    TRY(MEM_NEW(passes, entries->length, err));
    test_flat(leaf, entries, (struct row_range){0, entries->length}, passes);
    for (size_t i = 0; i < rows.count; i++)
        mask[i] = passes[indexes[i]];
    mem_free(passes);
    return VARVE_OK;
}

static varve_status test_leaf(const struct predicate *leaf, const struct predicate_input *input,
                              uint8_t *mask, varve_error *err)
{
    const struct vector *column = input->column_of(input->context, leaf->field);

    if (column->layout == VECTOR_DICTIONARY)
        return test_dictionary(leaf, column, input->rows, mask, err);
    if (column->layout == VECTOR_RUNS)
        test_runs(leaf, column, input->rows, mask);
    else
        test_flat(leaf, column, input->rows, mask);
    return VARVE_OK;
}

static void combine(enum predicate_op op, uint8_t *restrict mask, const uint8_t *restrict other,
                    size_t count)
{
    if (op == PREDICATE_AND) {
        for (size_t i = 0; i < count; i++)
            mask[i] &= other[i];
    } else {
        for (size_t i = 0; i < count; i++)
            mask[i] |= other[i];
    }
}

varve_status predicate_test(const struct predicate *predicate, const struct predicate_input *input,
                            uint8_t *mask, varve_error *err)
{
    const size_t count = input->rows.count;

    if (count == 0)
        return VARVE_OK;
    if (predicate->op == PREDICATE_EXPRESSION)
        return expression_narrow(predicate->expression, input, memset(mask, 1, count), err);
    if (predicate_is_leaf(predicate))
        return test_leaf(predicate, input, mask, err);
    if (predicate->child_count == 0) {
        memset(mask, predicate->op == PREDICATE_AND, count);
        return VARVE_OK;
    }

    TRY(predicate_test(&predicate->children[0], input, mask, err));
    if (predicate->child_count == 1)
        return VARVE_OK;

    varve_status rc = VARVE_OK;
    uint8_t *other;
    TRY(MEM_NEW(other, count, err));
    for (size_t i = 1; i < predicate->child_count; i++) {
        const struct predicate *child = &predicate->children[i];

        if (predicate->op == PREDICATE_AND && child->op == PREDICATE_EXPRESSION) {
            TRY_DONE(expression_narrow(child->expression, input, mask, err));
            continue;
        }
        TRY_DONE(predicate_test(child, input, other, err));
        combine(predicate->op, mask, other, count);
    }
done:
    mem_free(other);
    return rc;
}
