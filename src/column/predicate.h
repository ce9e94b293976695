/* Conditions on columns, tested against rows or against the statistics of many rows.
 *
 * A predicate has no NOT, so "unknown" and "false" need not be told apart: a comparison with null
 * simply fails. Values follow the order of value.h. Predicates are immutable trees in an arena. */
#ifndef COLUMN_PREDICATE_H
#define COLUMN_PREDICATE_H

#include "column/vector.h"

enum predicate_op {
    PREDICATE_AND, /* True with no children, so all zero keeps every row. */
    PREDICATE_OR,
    PREDICATE_IS_NULL,
    PREDICATE_IS_NOT_NULL,
    PREDICATE_IN,
    PREDICATE_NOT_IN,
    PREDICATE_LESS,
    PREDICATE_LESS_EQUAL,
    PREDICATE_GREATER,
    PREDICATE_GREATER_EQUAL,
    PREDICATE_HAS_BITS, /* An integer has all the bits of the one value. */
    PREDICATE_LACKS_BITS,
    PREDICATE_EXPRESSION, /* It is true. `field` is its result, and no column. */
};

struct predicate {
    enum predicate_op op;
    const struct field *field;  /* Of a leaf; a primitive column. */
    const struct value *values; /* Rising, distinct and not null. An inequality has one. */
    size_t value_count;
    const struct predicate *children;
    size_t child_count;
    const struct expression *expression; /* See column/expression/expression.h. */
};

static inline bool predicate_is_leaf(const struct predicate *predicate)
{
    return predicate->op != PREDICATE_AND && predicate->op != PREDICATE_OR;
}

static inline bool predicate_is_true(const struct predicate *predicate)
{
    return predicate->op == PREDICATE_AND && predicate->child_count == 0;
}

/* A leaf over `values`, which it sorts in place and borrows. They may repeat or be null. */
struct predicate predicate_leaf(enum predicate_op op, const struct field *field,
                                struct value *values, size_t value_count);

/* The AND of `terms`, with nested ANDs flattened into one list of children. */
varve_status predicate_conjoin(struct arena *arena, const struct predicate *terms, size_t count,
                               struct predicate *out, varve_error *err);

/* Calls `visit` with the field of each leaf until it returns false, and says if none did. */
bool predicate_visit_fields(const struct predicate *predicate,
                            bool (*visit)(void *context, const struct field *field), void *context);

/* Such a term may fail on a row, so it is for the rows that other terms let through. */
bool predicate_has_expression(const struct predicate *predicate);

enum match {
    MATCH_NONE,
    MATCH_SOME, /* Or it is not known. */
    MATCH_ALL,
};

enum match predicate_match_leaf(const struct predicate *leaf, const struct bounds *bounds);

/* Which of some rows can pass, given a way to get their statistics for a column. */
enum match predicate_match(const struct predicate *predicate,
                           struct bounds (*bounds_of)(const void *context,
                                                      const struct field *field),
                           const void *context);

/* Whether each row that passes `given` passes `wanted`. False where that is not plain. */
bool predicate_implies(const struct predicate *given, const struct predicate *wanted);

/* Where predicate_test finds the rows of a column, in any layout. */
struct predicate_input {
    const struct vector *(*column_of)(const void *context, const struct field *field);
    const void *context;
    struct row_range rows;
};

/* Sets one byte of `mask` for each row: 1 if it passes, else 0. */
varve_status predicate_test(const struct predicate *predicate, const struct predicate_input *input,
                            uint8_t *mask, varve_error *err);

#endif
