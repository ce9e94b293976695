/* Building expressions: which types each operator takes, and which it gives. */
#include "column/expression/expression.h"

#include <math.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "base/number_text.h"

enum signature {
    OF_NOTHING,
    OF_BOOLEANS,
    TEST_OF_ANY,
    CHOICE, /* Of values of any one type. */
    OF_NUMBERS,
    OF_INTEGERS,
    OF_REALS,   /* Floats stay floats. */
    OF_DOUBLES, /* And here they do not. */
    TEST_OF_DOUBLES,
    OF_TIME,
};

static const struct {
    const char *name;
    size_t argument_count;
    enum signature signature;
    bool chains; /* More arguments are taken two at a time. */
} OPERATORS[EXPRESSION_OP_COUNT] = {
    [EXPRESSION_COLUMN] = {"column"},
    [EXPRESSION_CONSTANT] = {"constant"},
    [EXPRESSION_CAST] = {"cast"},
    [EXPRESSION_IF] = {"if", 3, CHOICE},
    [EXPRESSION_AND] = {"and", 2, OF_BOOLEANS, true},
    [EXPRESSION_OR] = {"or", 2, OF_BOOLEANS, true},
    [EXPRESSION_NOT] = {"not", 1, OF_BOOLEANS},
    [EXPRESSION_IS_NULL] = {"isnull", 1, TEST_OF_ANY},
    [EXPRESSION_EQUAL] = {"=", 2, TEST_OF_ANY},
    [EXPRESSION_LESS] = {"<", 2, TEST_OF_ANY},
    [EXPRESSION_COALESCE] = {"coalesce", 2, CHOICE, true},
    [EXPRESSION_LEAST] = {"least", 2, CHOICE, true},
    [EXPRESSION_GREATEST] = {"greatest", 2, CHOICE, true},
    [EXPRESSION_ADD] = {"+", 2, OF_NUMBERS},
    [EXPRESSION_SUBTRACT] = {"-", 2, OF_NUMBERS},
    [EXPRESSION_MULTIPLY] = {"*", 2, OF_NUMBERS},
    [EXPRESSION_DIVIDE] = {"/", 2, OF_REALS},
    [EXPRESSION_QUOTIENT] = {"//", 2, OF_INTEGERS},
    [EXPRESSION_REMAINDER] = {"%", 2, OF_NUMBERS},
    [EXPRESSION_NEGATE] = {"-", 1, OF_NUMBERS},
    [EXPRESSION_ABS] = {"abs", 1, OF_NUMBERS},
    [EXPRESSION_BIT_AND] = {"&", 2, OF_INTEGERS},
    [EXPRESSION_BIT_OR] = {"|", 2, OF_INTEGERS},
    [EXPRESSION_BIT_XOR] = {"xor", 2, OF_INTEGERS},
    [EXPRESSION_SHIFT_RIGHT] = {">>", 2, OF_INTEGERS},
    [EXPRESSION_FLOOR] = {"floor", 1, OF_REALS},
    [EXPRESSION_CEIL] = {"ceil", 1, OF_REALS},
    [EXPRESSION_TRUNC] = {"trunc", 1, OF_REALS},
    [EXPRESSION_ROUND] = {"round", 2, OF_REALS},
    [EXPRESSION_SQRT] = {"sqrt", 1, OF_DOUBLES},
    [EXPRESSION_POW] = {"pow", 2, OF_DOUBLES},
    [EXPRESSION_EXP] = {"exp", 1, OF_DOUBLES},
    [EXPRESSION_LN] = {"ln", 1, OF_DOUBLES},
    [EXPRESSION_LOG10] = {"log10", 1, OF_DOUBLES},
    [EXPRESSION_LOG2] = {"log2", 1, OF_DOUBLES},
    [EXPRESSION_SIN] = {"sin", 1, OF_DOUBLES},
    [EXPRESSION_COS] = {"cos", 1, OF_DOUBLES},
    [EXPRESSION_RADIANS] = {"radians", 1, OF_DOUBLES},
    [EXPRESSION_DEGREES] = {"degrees", 1, OF_DOUBLES},
    [EXPRESSION_IS_NAN] = {"isnan", 1, TEST_OF_DOUBLES},
    [EXPRESSION_IS_INFINITE] = {"isinf", 1, TEST_OF_DOUBLES},
    [EXPRESSION_IS_FINITE] = {"isfinite", 1, TEST_OF_DOUBLES},
    [EXPRESSION_EPOCH] = {"epoch", 1, OF_TIME},
};

/* Other names, some of which swap the arguments or negate the result. */
static const struct {
    const char *name;
    const char *meaning;
    bool swaps;
    bool negates;
} SYNONYMS[] = {
    {"==", "="},         {"!=", "=", false, true}, {"<>", "=", false, true},
    {">", "<", true},    {">=", "<", false, true}, {"<=", "<", true, true},
    {"ceiling", "ceil"}, {"power", "pow"},         {"**", "pow"},
    {"^", "pow"},        {"log", "log10"},         {"mod", "%"},
};

const char *expression_op_name(enum expression_op op)
{
    return OPERATORS[op].name;
}

bool expression_has_function(struct slice name)
{
    bool found = false;

    for (enum expression_op op = EXPRESSION_IF; op < EXPRESSION_OP_COUNT; op++)
        found |= ascii_is_word(name, OPERATORS[op].name);
    for (size_t i = 0; i < COUNT_OF(SYNONYMS); i++)
        found |= ascii_is_word(name, SYNONYMS[i].name);
    return found;
}

static const struct type *type_of(const struct expression *expression)
{
    return &expression->field.type;
}

static bool is_exact(const struct type *type)
{
    return type_is_integer(type) || type->kind == TYPE_DECIMAL;
}

static varve_status add_node(struct arena *arena, struct expression node,
                             const struct expression **out, varve_error *err)
{
    node.node_count = 1;
    node.depth = 1;
    for (size_t i = 0; i < node.argument_count; i++) {
        node.node_count += node.arguments[i]->node_count;
        node.depth = MAX(node.depth, 1 + i + node.arguments[i]->depth);
        node.can_fail |= node.arguments[i]->can_fail;
    }
    if (node.node_count > EXPRESSION_MOST_NODES) {
        return error_set(err, VARVE_LIMIT, "an expression has more than the limit of %d parts",
                         EXPRESSION_MOST_NODES);
    }
    if (node.op != EXPRESSION_COLUMN)
        node.field.id = FIELD_ID_NONE;
    *out = arena_copy(arena, &node, sizeof node);
    return *out ? VARVE_OK : error_no_memory(err);
}

varve_status expression_column(struct arena *arena, const struct field *column,
                               const struct expression **out, varve_error *err)
{
    char type[TYPE_TEXT_SIZE];

    if (type_is_nested(&column->type) || column->type.flavor) {
        return error_set(err, VARVE_UNSUPPORTED, "an expression cannot read '%s', which is %s",
                         column->name, type_text(&column->type, type));
    }
    return add_node(arena, (struct expression){EXPRESSION_COLUMN, *column}, out, err);
}

varve_status expression_constant(struct arena *arena, const struct type *type, struct value value,
                                 const struct expression **out, varve_error *err)
{
    const struct type unknown = {.kind = TYPE_INT, .flavor = FLAVOR_UNKNOWN};
    const struct expression node = {EXPRESSION_CONSTANT, {.type = type ? *type : unknown}, value};

    return add_node(arena, node, out, err);
}

/* The most digits before the point. */
static int32_t whole_digits(const struct type *type)
{
    if (type->kind == TYPE_DECIMAL)
        return type->precision - type->scale;
    return type->kind == TYPE_LONG ? 19 : 10;
}

static bool can_cast(const struct type *from, const struct type *to)
{
    if (type_is_timestamp(from) && type_is_timestamp(to))
        return type_is_nanoseconds(from) == type_is_nanoseconds(to);
    if (from->kind == TYPE_BOOLEAN)
        return type_is_integer(to) || type_is_floating(to);
    if (to->kind == TYPE_BOOLEAN)
        return type_is_integer(from) || type_is_floating(from);
    if (to->kind == TYPE_DECIMAL)
        return is_exact(from);
    if (from->kind == TYPE_DECIMAL && to->kind == TYPE_FLOAT)
        return false;
    return type_is_number(from) && type_is_number(to);
}

static bool cast_can_fail(const struct type *from, const struct type *to)
{
    if (type_is_floating(from))
        return type_is_integer(to) || to->kind == TYPE_FLOAT;
    if (!is_exact(from) || !is_exact(to) || (from->kind == TYPE_INT && to->kind == TYPE_LONG))
        return false;
    return to->kind != TYPE_DECIMAL || to->scale < from->scale ||
           whole_digits(to) < whole_digits(from);
}

/* Text is read as the type, and a whole number is a time in its own unit. */
static varve_status cast_constant(struct arena *arena, const struct expression *from,
                                  const struct type *type, const struct expression **out,
                                  varve_error *err)
{
    const struct field field = {.name = "", .type = *type};
    const struct value *value = &from->constant;
    struct value special = {0};
    char name[TYPE_TEXT_SIZE];

    if (!value->is_null && type_of(from)->kind == TYPE_STRING) {
        if (type_is_floating(type) && double_parse(value->bytes, &special.real) &&
            !isfinite(special.real))
            return expression_constant(arena, type, special, out, err);

        const varve_status rc = value_parse_default(arena, &field, value->bytes, &value, NULL);

        if (rc == VARVE_NO_MEMORY)
            return error_no_memory(err);
        if (rc != VARVE_OK) {
            return error_set(err, VARVE_INVALID, "'%.*s' is not a valid %s",
                             SLICE_ARGS(from->constant.bytes), type_text(type, name));
        }
    }
    return expression_constant(arena, type, *value, out, err);
}

varve_status expression_cast(struct arena *arena, const struct expression *from,
                             const struct type *type, const struct expression **out,
                             varve_error *err)
{
    const struct type *had = type_of(from);
    const bool counts_time = had->kind == TYPE_INT
                                 ? type->kind >= TYPE_DATE
                                 : had->kind == TYPE_LONG && type->kind > TYPE_DATE;
    const bool keeps_integer = (counts_time && type->kind <= TYPE_TIMESTAMPTZ_NS) ||
                               (had->kind == TYPE_INT && type->kind == TYPE_LONG);
    char names[2][TYPE_TEXT_SIZE];

    *out = from;
    if (type_equal(had, type))
        return VARVE_OK;
    if (from->op == EXPRESSION_CONSTANT && !type_is_nested(type) && !type->flavor &&
        (from->constant.is_null || had->kind == TYPE_STRING || keeps_integer))
        return cast_constant(arena, from, type, out, err);

    /* So that x * 2 is the same expression as x * 2.0. */
    if (from->op == EXPRESSION_CONSTANT && type_is_integer(had) && type->kind == TYPE_DOUBLE) {
        const struct value real = {.real = (double)from->constant.integer};

        return expression_constant(arena, type, real, out, err);
    }
    if (type->flavor || !can_cast(had, type)) {
        return error_set(err, VARVE_UNSUPPORTED, "an expression cannot cast %s to %s",
                         type_text(had, names[0]), type_text(type, names[1]));
    }
    return add_node(arena,
                    (struct expression){.op = EXPRESSION_CAST,
                                        .field.type = *type,
                                        .arguments = {from},
                                        .argument_count = 1,
                                        .can_fail = cast_can_fail(had, type)},
                    out, err);
}

static struct type widest_decimal(int32_t scale)
{
    return (struct type){.kind = TYPE_DECIMAL, .precision = DECIMAL_MAX_DIGITS, .scale = scale};
}

static bool takes_any_type(const struct expression *expression)
{
    return expression->op == EXPRESSION_CONSTANT &&
           (type_of(expression)->flavor || type_of(expression)->kind == TYPE_STRING);
}

/* The type in which two values meet. Where there is none, the cast to it says so. */
static struct type common_type(const struct expression *left, const struct expression *right)
{
    const struct type *a = type_of(left);
    const struct type *b = type_of(right);

    if (b->flavor || type_equal(a, b))
        return a->flavor ? *type_primitive(TYPE_INT) : *a;
    if (takes_any_type(left))
        return *b;
    if (!type_is_number(a) || !type_is_number(b))
        return b->kind == TYPE_BOOLEAN || !type_is_number(b) ? *a : *b;
    if (a->kind != TYPE_DECIMAL && b->kind != TYPE_DECIMAL)
        return a->kind > b->kind ? *a : *b;
    if (type_is_floating(a) || type_is_floating(b))
        return *type_primitive(TYPE_DOUBLE);
    return widest_decimal(MAX(a->scale, b->scale));
}

/* Changes `*type`, that of the arguments, to the one that the operator takes them in. */
static bool fit_signature(enum expression_op op, struct type *type)
{
    switch (OPERATORS[op].signature) {
    case OF_BOOLEANS:
        return type->kind == TYPE_BOOLEAN;
    case OF_NUMBERS:
        return type_is_number(type) && (op != EXPRESSION_REMAINDER || type->kind != TYPE_DECIMAL);
    case OF_INTEGERS:
        return type_is_integer(type);
    case OF_REALS:
    case OF_DOUBLES:
    case TEST_OF_DOUBLES:
        if (!type_is_number(type))
            return false;
        if (type->kind != TYPE_FLOAT || OPERATORS[op].signature != OF_REALS)
            *type = *type_primitive(TYPE_DOUBLE);
        return true;
    case OF_TIME:
        return type_is_timestamp(type) && !type_is_nanoseconds(type);
    default:
        return true;
    }
}

static varve_status refuse_type(enum expression_op op, const struct type *type, varve_error *err)
{
    char name[TYPE_TEXT_SIZE];

    return error_set(err, VARVE_UNSUPPORTED, "in an expression, %s cannot take %s",
                     OPERATORS[op].name, type_text(type, name));
}

/* Fewer than its type allows, for a constant or a cast that widens. */
static int32_t whole_digits_used(const struct expression *value)
{
    const struct type *type = type_of(value);
    int32_t digits = -type->scale;

    if (value->op == EXPRESSION_CAST && is_exact(type_of(value->arguments[0])) &&
        type_of(value->arguments[0])->scale <= type->scale)
        return MIN(whole_digits_used(value->arguments[0]), whole_digits(type));
    if (value->op != EXPRESSION_CONSTANT || value->constant.is_null)
        return whole_digits(type);
    for (int128 rest = type->kind == TYPE_DECIMAL ? value->constant.decimal
                                                  : value->constant.integer;
         rest; rest /= 10)
        digits++;
    return MAX(digits, 1);
}

/* Decimals are added in one scale and multiplied in their own. The result has room for any
 * arguments, as far as it can, and they are narrow only if it is. */
static varve_status type_decimals(struct arena *arena, struct expression *node, varve_error *err)
{
    const struct type *a = type_of(node->arguments[0]);
    const struct type *b = type_of(node->arguments[1]);
    const bool multiplies = node->op == EXPRESSION_MULTIPLY;
    const int32_t used[] = {whole_digits_used(node->arguments[0]),
                            whole_digits_used(node->arguments[1])};
    const int32_t whole = multiplies ? used[0] + used[1] : MAX(used[0], used[1]) + 1;
    struct type *result = &node->field.type;

    *result = widest_decimal(multiplies ? a->scale + b->scale : MAX(a->scale, b->scale));
    if (result->scale > DECIMAL_MAX_DIGITS)
        return refuse_type(node->op, result, err);
    node->can_fail = whole + result->scale > DECIMAL_MAX_DIGITS;
    if (whole + result->scale <= EXPRESSION_NARROW_DIGITS)
        result->precision = whole + result->scale;
    for (size_t i = 0; i < 2; i++) {
        const struct type *had = type_of(node->arguments[i]);
        struct type wanted = widest_decimal(multiplies ? had->scale : result->scale);

        if (result->precision <= EXPRESSION_NARROW_DIGITS)
            wanted.precision = MIN(whole_digits(had) + wanted.scale, EXPRESSION_NARROW_DIGITS);
        TRY(expression_cast(arena, node->arguments[i], &wanted, &node->arguments[i], err));
    }
    return VARVE_OK;
}

static bool is_digit_count(const struct expression *digits)
{
    return digits->op == EXPRESSION_CONSTANT && type_of(digits)->kind == TYPE_INT &&
           !digits->constant.is_null && digits->constant.integer >= -30 &&
           digits->constant.integer <= 30;
}

static varve_status apply(struct arena *arena, enum expression_op op,
                          const struct expression *const *arguments, const struct expression **out,
                          varve_error *err)
{
    const enum signature signature = OPERATORS[op].signature;
    struct expression node = {.op = op, .argument_count = OPERATORS[op].argument_count};
    const size_t first = op == EXPRESSION_IF;
    const size_t last = op == EXPRESSION_ROUND ? 0 : node.argument_count - 1;
    struct type *type = &node.field.type;

    for (size_t i = 0; i < node.argument_count; i++)
        node.arguments[i] = arguments[i];
    if (op == EXPRESSION_ROUND && !is_digit_count(arguments[1]))
        return error_set(err, VARVE_UNSUPPORTED, "round takes a constant from -30 to 30");
    if (op == EXPRESSION_IF)
        TRY(expression_cast(arena, arguments[0], type_primitive(TYPE_BOOLEAN), node.arguments,
                            err));

    *type = signature == OF_BOOLEANS ? *type_primitive(TYPE_BOOLEAN)
                                     : common_type(arguments[first], arguments[last]);
    if (!fit_signature(op, type))
        return refuse_type(op, type, err);
    node.can_fail = is_exact(type) && (signature == OF_NUMBERS || op == EXPRESSION_QUOTIENT);
    if (type->kind == TYPE_DECIMAL && signature == OF_NUMBERS && last == 1) {
        TRY(type_decimals(arena, &node, err));
        return add_node(arena, node, out, err);
    }
    for (size_t i = first; i <= last; i++)
        TRY(expression_cast(arena, arguments[i], type, &node.arguments[i], err));
    if (signature == TEST_OF_ANY || signature == TEST_OF_DOUBLES)
        *type = *type_primitive(TYPE_BOOLEAN);
    if (signature == OF_TIME)
        *type = *type_primitive(TYPE_DOUBLE);
    return add_node(arena, node, out, err);
}

static varve_status apply_two(struct arena *arena, enum expression_op op,
                              const struct expression *left, const struct expression *right,
                              const struct expression **out, varve_error *err)
{
    const struct expression *const arguments[EXPRESSION_MOST_ARGUMENTS] = {left, right};

    return apply(arena, op, arguments, out, err);
}

/* As a balanced tree, so that a long list holds few results at once. Each is first compared with
 * `sought`, if there is one. */
static varve_status chain(struct arena *arena, enum expression_op op,
                          const struct expression *sought, const struct expression *const *items,
                          size_t count, const struct expression **out, varve_error *err)
{
    const struct expression *left;
    const struct expression *right;

    *out = items[0];
    if (count == 1)
        return sought ? apply_two(arena, EXPRESSION_EQUAL, sought, items[0], out, err) : VARVE_OK;
    TRY(chain(arena, op, sought, items, count / 2, &left, err));
    TRY(chain(arena, op, sought, items + count / 2, count - count / 2, &right, err));
    return apply_two(arena, op, left, right, out, err);
}

static varve_status call_if(struct arena *arena, const struct expression *const *arguments,
                            size_t count, const struct expression **out, varve_error *err)
{
    const struct expression *rest = arguments[count - 1];

    for (size_t i = count - 1; i >= 2; i -= 2) {
        const struct expression *const three[] = {arguments[i - 2], arguments[i - 1], rest};

        TRY(apply(arena, EXPRESSION_IF, three, &rest, err));
    }
    *out = rest;
    return VARVE_OK;
}

/* NOT coalesce(a = b, a IS NULL AND b IS NULL) */
static varve_status call_distinct(struct arena *arena, const struct expression *const *arguments,
                                  const struct expression **out, varve_error *err)
{
    const struct expression *nulls[2];
    const struct expression *same;

    TRY(apply_two(arena, EXPRESSION_EQUAL, arguments[0], arguments[1], &same, err));
    for (size_t i = 0; i < 2; i++)
        TRY(apply_two(arena, EXPRESSION_IS_NULL, arguments[i], NULL, &nulls[i], err));
    TRY(apply_two(arena, EXPRESSION_AND, nulls[0], nulls[1], &nulls[0], err));
    TRY(apply_two(arena, EXPRESSION_COALESCE, same, nulls[0], &same, err));
    return apply_two(arena, EXPRESSION_NOT, same, NULL, out, err);
}

static varve_status call_operator(struct arena *arena, struct slice name,
                                  const struct expression *const *arguments, size_t count,
                                  const struct expression **out, varve_error *err)
{
    const struct expression *zero;

    if (ascii_is_word(name, "if") && count % 2)
        return call_if(arena, arguments, count, out, err);
    if (ascii_is_word(name, "in") && count > 1)
        return chain(arena, EXPRESSION_OR, arguments[0], arguments + 1, count - 1, out, err);
    if (ascii_is_word(name, "distinct") && count == 2)
        return call_distinct(arena, arguments, out, err);
    if (ascii_is_word(name, "round") && count == 1) {
        TRY(expression_constant(arena, type_primitive(TYPE_INT), (struct value){0}, &zero, err));
        return apply_two(arena, EXPRESSION_ROUND, arguments[0], zero, out, err);
    }
    for (enum expression_op op = EXPRESSION_IF; op < EXPRESSION_OP_COUNT; op++) {
        if (count == 0 || !ascii_is_word(name, OPERATORS[op].name))
            continue;
        if (OPERATORS[op].chains)
            return chain(arena, op, NULL, arguments, count, out, err);
        if (count == OPERATORS[op].argument_count)
            return apply(arena, op, arguments, out, err);
    }
    return error_set(err, VARVE_UNSUPPORTED, "expressions have no function %.*s of %zu argument%s",
                     SLICE_ARGS(name), count, count == 1 ? "" : "s");
}

varve_status expression_call(struct arena *arena, struct slice name,
                             const struct expression *const *arguments, size_t count,
                             const struct expression **out, varve_error *err)
{
    for (size_t i = 0; i < COUNT_OF(SYNONYMS); i++) {
        if (!ascii_is_word(name, SYNONYMS[i].name) || (SYNONYMS[i].swaps && count != 2))
            continue;

        const struct expression *const swapped[] = {count ? arguments[count - 1] : NULL,
                                                    count ? arguments[0] : NULL};
        TRY(call_operator(arena, slice_of_text(SYNONYMS[i].meaning),
                          SYNONYMS[i].swaps ? swapped : arguments, count, out, err));
        return SYNONYMS[i].negates ? apply_two(arena, EXPRESSION_NOT, *out, NULL, out, err)
                                   : VARVE_OK;
    }
    return call_operator(arena, name, arguments, count, out, err);
}

static bool constants_are_equal(const struct expression *a, const struct expression *b)
{
    if (a->constant.is_null || b->constant.is_null || !type_is_floating(type_of(a)))
        return value_compare(type_of(a), &a->constant, &b->constant) == 0;
    return load_u64(&a->constant.real) == load_u64(&b->constant.real);
}

bool expression_equal(const struct expression *a, const struct expression *b)
{
    if (!a || !b)
        return a == b;

    bool equal = a->op == b->op && a->field.id == b->field.id &&
                 type_equal(type_of(a), type_of(b)) &&
                 (a->op != EXPRESSION_CONSTANT || constants_are_equal(a, b));
    for (size_t i = 0; equal && i < a->argument_count; i++)
        equal = expression_equal(a->arguments[i], b->arguments[i]);
    return equal;
}

bool expression_visit_fields(const struct expression *expression,
                             bool (*visit)(void *context, const struct field *field), void *context)
{
    bool goes_on = expression->op != EXPRESSION_COLUMN || visit(context, &expression->field);

    for (size_t i = 0; goes_on && i < expression->argument_count; i++)
        goes_on = expression_visit_fields(expression->arguments[i], visit, context);
    return goes_on;
}
