/* Expressions over the columns of a row, with the meaning that DuckDB gives them by default.
 *
 * An expression is an immutable tree in an arena, in which every cast is explicit. Its text, which
 * varve/scan.h describes, is the form in which it is passed and stored. */
#ifndef COLUMN_EXPRESSION_EXPRESSION_H
#define COLUMN_EXPRESSION_EXPRESSION_H

#include "column/predicate.h"

#define EXPRESSION_MOST_NODES 1000
#define EXPRESSION_MOST_ARGUMENTS 3
#define EXPRESSION_NARROW_DIGITS 18 /* Decimals of up to so many are computed in 64 bits. */

enum expression_op {
    EXPRESSION_COLUMN,
    EXPRESSION_CONSTANT,
    EXPRESSION_CAST,
    EXPRESSION_IF, /* A condition, the value where it is true, and the value elsewhere. */
    EXPRESSION_AND,
    EXPRESSION_OR,
    EXPRESSION_NOT,
    EXPRESSION_IS_NULL,
    EXPRESSION_EQUAL,
    EXPRESSION_LESS,
    EXPRESSION_COALESCE,
    EXPRESSION_LEAST,
    EXPRESSION_GREATEST,
    EXPRESSION_ADD,
    EXPRESSION_SUBTRACT,
    EXPRESSION_MULTIPLY,
    EXPRESSION_DIVIDE,
    EXPRESSION_QUOTIENT,
    EXPRESSION_REMAINDER,
    EXPRESSION_NEGATE,
    EXPRESSION_ABS,
    EXPRESSION_BIT_AND,
    EXPRESSION_BIT_OR,
    EXPRESSION_BIT_XOR,
    EXPRESSION_SHIFT_RIGHT,
    EXPRESSION_FLOOR,
    EXPRESSION_CEIL,
    EXPRESSION_TRUNC,
    EXPRESSION_ROUND, /* The second argument is a constant number of digits. */
    EXPRESSION_SQRT,
    EXPRESSION_POW,
    EXPRESSION_EXP,
    EXPRESSION_LN,
    EXPRESSION_LOG10,
    EXPRESSION_LOG2,
    EXPRESSION_SIN,
    EXPRESSION_COS,
    EXPRESSION_RADIANS,
    EXPRESSION_DEGREES,
    EXPRESSION_IS_NAN,
    EXPRESSION_IS_INFINITE,
    EXPRESSION_IS_FINITE,
    EXPRESSION_EPOCH,
    EXPRESSION_OP_COUNT
};

struct expression {
    enum expression_op op;

    /* The result as a column. Unless the expression is a column, its id is FIELD_ID_NONE, and only
     * the root of one that was parsed has a name: its text. */
    struct field field;

    struct value constant;
    const struct expression *arguments[EXPRESSION_MOST_ARGUMENTS];
    size_t argument_count;
    size_t node_count;
    size_t depth;  /* How many results are held at once while it is evaluated. */
    bool can_fail; /* On some values, by overflow or division by zero. */
};

/* Building. `*out` is in the arena and may be one of the arguments; what is given must last as
 * long. Types that an operator cannot take are VARVE_UNSUPPORTED. */
varve_status expression_column(struct arena *arena, const struct field *column,
                               const struct expression **out, varve_error *err);

/* With no type, it is a null that takes the type of what it meets. */
varve_status expression_constant(struct arena *arena, const struct type *type, struct value value,
                                 const struct expression **out, varve_error *err);
varve_status expression_cast(struct arena *arena, const struct expression *from,
                             const struct type *type, const struct expression **out,
                             varve_error *err);

/* Calls a function or operator by its name in SQL, and casts its arguments as need be. Beside
 * those of the text there are "not", "isnull", "distinct", "in" and "if", which takes conditions
 * and values in turn and then the value for the rest. */
varve_status expression_call(struct arena *arena, struct slice name,
                             const struct expression *const *arguments, size_t count,
                             const struct expression **out, varve_error *err);

bool expression_has_function(struct slice name);

/* Names are those of the fields of `schema`. */
varve_status expression_parse(struct arena *arena, const char *text, const struct type *schema,
                              const struct expression **out, varve_error *err);

/* Text that parses to an equal expression. `by_id` writes columns as $ID, which survives their
 * renaming. */
void expression_format(const struct expression *expression, bool by_id, struct buf *out);

/* Either may be NULL. Columns are compared by id. */
bool expression_equal(const struct expression *a, const struct expression *b);

/* As predicate_visit_fields. */
bool expression_visit_fields(const struct expression *expression,
                             bool (*visit)(void *context, const struct field *field),
                             void *context);

/* Makes `out`, which may be all zero or in use, a flat vector of the results, with zero in the
 * slots of nulls. A row fails only in the branches that it takes, with VARVE_INVALID. */
varve_status expression_evaluate(const struct expression *expression,
                                 const struct predicate_input *input, struct vector *out,
                                 varve_error *err);

/* Clears the bytes of `mask` for rows where a boolean expression is not true. Rows that are clear
 * already cannot make it fail. */
varve_status expression_narrow(const struct expression *expression,
                               const struct predicate_input *input, uint8_t *mask,
                               varve_error *err);

/* For messages and text. */
const char *expression_op_name(enum expression_op op);

#endif
