/* Testing rows against a predicate. */
#include "column/predicate.h"

#include <math.h>

#include "base/cpu.h"
#include "base/mem.h"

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

static void test_flat(const struct predicate *leaf, const struct vector *column,
                      struct row_range rows, uint8_t *mask)
{
    if (!test_with_kernel(leaf, column, rows, mask)) {
        for (size_t i = 0; i < rows.count; i++)
            mask[i] = value_passes(leaf, vector_get(column, rows.start + i));
        return;
    }
    if (!column->null_count)
        return;
    for (size_t i = 0; i < rows.count; i++) {
        if (!bit_get(column->validity.data, rows.start + i))
            mask[i] = leaf->op == PREDICATE_IS_NULL;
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
        TRY_DONE(predicate_test(&predicate->children[i], input, other, err));
        combine(predicate->op, mask, other, count);
    }
done:
    mem_free(other);
    return rc;
}
