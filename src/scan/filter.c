#include "scan/filter.h"

#include "base/limits.h"
#include "base/number_text.h"
#include "base/sized.h"
#include "column/cast.h"
#include "column/expression/expression.h"

static bool parse_number(struct slice text, const struct type *type, struct value *out)
{
    float narrow;

    switch (type->kind) {
    case TYPE_DECIMAL:
        return decimal_parse(text, type->precision, type->scale, &out->decimal);
    case TYPE_DOUBLE:
        return double_parse(text, &out->real);
    case TYPE_FLOAT:
        if (!float_parse(text, &narrow))
            return false;
        out->real = narrow;
        return true;
    default:
        return int64_parse(text, &out->integer);
    }
}

/* Booleans, dates and times of day have no literal kind of their own. */
static const struct type *integer_type(const struct type *column, int64_t integer)
{
    const bool fits = (column->kind == TYPE_BOOLEAN && (integer == 0 || integer == 1)) ||
                      (column->kind == TYPE_DATE && integer == (int32_t)integer) ||
                      column->kind == TYPE_TIME;

    return fits ? column : type_primitive(TYPE_LONG);
}

/* The literal as a value of the type that it names, or NULL if it is malformed. */
static const struct type *read_literal(const varve_literal *literal, const struct type *column,
                                       struct value *out)
{
    const struct slice bytes = slice_of(literal->bytes, literal->bytes ? literal->length : 0);

    *out = (struct value){.integer = literal->integer};
    switch (literal->kind) {
    case VARVE_LITERAL_NULL:
        *out = VALUE_NULL;
        return column;
    case VARVE_LITERAL_INTEGER:
        return integer_type(column, literal->integer);
    case VARVE_LITERAL_REAL:
        out->real = literal->real;
        return type_primitive(TYPE_DOUBLE);
    case VARVE_LITERAL_TIMESTAMP_US:
        return type_primitive(TYPE_TIMESTAMPTZ);
    case VARVE_LITERAL_TIMESTAMP_NS:
        return type_primitive(TYPE_TIMESTAMPTZ_NS);
    case VARVE_LITERAL_BYTES:
        out->bytes = bytes;
        return type_primitive(TYPE_BINARY);
    case VARVE_LITERAL_TEXT:
        if (!type_is_number(column)) {
            out->bytes = bytes;
            return type_primitive(TYPE_STRING);
        }
        if (!parse_number(bytes, column, out))
            return NULL;
        return column->kind == TYPE_INT ? type_primitive(TYPE_LONG) : column;
    }
    return NULL;
}

varve_status filter_bind_literal(const varve_literal *literal, const struct field *field,
                                 struct arena *arena, struct value *out, varve_error *err)
{
    const struct type *type = read_literal(literal, &field->type, out);
    struct vector cell = {0};
    varve_status rc = VARVE_OK;

    if (!type) {
        char name[TYPE_TEXT_SIZE];
        return error_set(err, VARVE_INVALID, "a constant is not a valid %s, as column '%s' needs",
                         type_text(&field->type, name), field->name);
    }
    if (!type_equal(type, &field->type)) {
        TRY_DONE(vector_init(&cell, type, VECTOR_FLAT, err));
        TRY_DONE(vector_append_value(&cell, out, 1, err));
        TRY_DONE(vector_cast(&cell, field, 0, err));
        *out = vector_get(&cell, 0);
    }
    TRY_DONE(value_keep(arena, &field->type, out, err));
done:
    vector_reset(&cell);
    return rc;
}

static varve_status bind_leaf(const struct view *view, const varve_filter *filter,
                              struct arena *arena, struct predicate *out, varve_error *err)
{
    const bool tests_null =
        filter->op == VARVE_FILTER_IS_NULL || filter->op == VARVE_FILTER_IS_NOT_NULL;
    const size_t count = tests_null ? 0 : filter->value_count;
    const struct field *field;
    struct value *values;

    TRY(view_find_column(view, filter->column, &field, err));
    if (field->type.flavor == FLAVOR_VARIANT && filter->value_count)
        return error_set(err, VARVE_UNSUPPORTED, "only SQL can look into the variant '%s'",
                         field->name);
    if (type_is_nested(&field->type))
        return error_set(err, VARVE_UNSUPPORTED, "column '%s' is nested", field->name);
    if (filter->op >= VARVE_FILTER_LESS && count != 1)
        return error_set(err, VARVE_INVALID, "a comparison of '%s' needs one value", field->name);
    if (filter->op >= VARVE_FILTER_HAS_BITS &&
        (!type_is_integer(&field->type) || filter->values[0].kind != VARVE_LITERAL_INTEGER))
        return error_set(err, VARVE_INVALID, "a test of the bits of '%s' needs integers",
                         field->name);

    TRY(ARENA_NEW(arena, values, count, err));
    for (size_t i = 0; i < count; i++)
        TRY(filter_bind_literal(&filter->values[i], field, arena, &values[i], err));
    *out = predicate_leaf((enum predicate_op)filter->op, field, values, count);
    return VARVE_OK;
}

static bool is_junction(const struct expression *condition)
{
    return condition->op == EXPRESSION_AND || condition->op == EXPRESSION_OR;
}

/* Whether a condition only compares columns with constants, as the terms that prune do. */
static bool is_plain(const struct expression *condition)
{
    const struct expression *const *sides = condition->arguments;

    if (is_junction(condition))
        return is_plain(sides[0]) && is_plain(sides[1]);
    if (condition->op == EXPRESSION_NOT)
        return is_plain(sides[0]);
    if (condition->op == EXPRESSION_IS_NULL)
        return sides[0]->op == EXPRESSION_COLUMN;
    if (condition->op != EXPRESSION_EQUAL && condition->op != EXPRESSION_LESS)
        return condition->op == EXPRESSION_COLUMN;

    const bool is_mirrored = sides[1]->op == EXPRESSION_COLUMN;
    return sides[is_mirrored]->op == EXPRESSION_COLUMN &&
           sides[!is_mirrored]->op == EXPRESSION_CONSTANT && !sides[!is_mirrored]->constant.is_null;
}

static struct predicate plain_leaf(const struct expression *condition, bool negated)
{
    static const struct value truths[] = {{.integer = 1}, {.integer = 0}};
    static const enum predicate_op orders[2][2] = {{PREDICATE_LESS, PREDICATE_GREATER_EQUAL},
                                                   {PREDICATE_GREATER, PREDICATE_LESS_EQUAL}};
    const struct expression *const *sides = condition->arguments;

    if (condition->op == EXPRESSION_COLUMN)
        return (struct predicate){PREDICATE_IN, &condition->field, &truths[negated], 1};
    if (condition->op == EXPRESSION_IS_NULL)
        return (struct predicate){negated ? PREDICATE_IS_NOT_NULL : PREDICATE_IS_NULL,
                                  &sides[0]->field};

    const bool is_mirrored = sides[1]->op == EXPRESSION_COLUMN;
    const enum predicate_op equality = negated ? PREDICATE_NOT_IN : PREDICATE_IN;
    return (struct predicate){condition->op == EXPRESSION_EQUAL ? equality
                                                                : orders[is_mirrored][negated],
                              &sides[is_mirrored]->field, &sides[!is_mirrored]->constant, 1};
}

/* Only a plain condition is negated. */
static varve_status split_condition(struct arena *arena, const struct expression *condition,
                                    bool negated, struct predicate *out, varve_error *err)
{
    const bool is_and = condition->op == EXPRESSION_AND;
    struct predicate *sides;

    if (!is_and && !is_plain(condition)) {
        *out = (struct predicate){PREDICATE_EXPRESSION, &condition->field, .expression = condition};
        return VARVE_OK;
    }
    if (condition->op == EXPRESSION_NOT)
        return split_condition(arena, condition->arguments[0], !negated, out, err);
    if (!is_junction(condition)) {
        *out = plain_leaf(condition, negated);
        return VARVE_OK;
    }
    TRY(ARENA_NEW(arena, sides, 2, err));
    for (size_t i = 0; i < 2; i++)
        TRY(split_condition(arena, condition->arguments[i], negated, &sides[i], err));
    if (is_and != negated)
        return predicate_conjoin(arena, sides, 2, out, err);
    *out = (struct predicate){PREDICATE_OR, .children = sides, .child_count = 2};
    return VARVE_OK;
}

static varve_status bind_expression(const struct view *view, const char *text, struct arena *arena,
                                    struct predicate *out, varve_error *err)
{
    const struct expression *condition;

    TRY(expression_parse(arena, text ? text : "", view->schema, &condition, err));
    if (condition->field.type.kind != TYPE_BOOLEAN)
        return error_set(err, VARVE_INVALID, "'%.80s' is not a condition", text);
    return split_condition(arena, condition, false, out, err);
}

_Static_assert((int)PREDICATE_LACKS_BITS == (int)VARVE_FILTER_LACKS_BITS,
               "the two lists of operators are the same");

static varve_status bind_node(const struct view *view, const varve_filter *filter, unsigned depth,
                              struct arena *arena, struct predicate *out, varve_error *err)
{
    struct predicate *children;

    TRY(reserved_check(filter->reserved, sizeof filter->reserved, err));
    if (filter->op == VARVE_FILTER_EXPRESSION)
        return bind_expression(view, filter->column, arena, out, err);
    if ((unsigned)filter->op > VARVE_FILTER_LACKS_BITS)
        return error_set(err, VARVE_INVALID, "unknown operator %d", (int)filter->op);
    if (filter->op != VARVE_FILTER_AND && filter->op != VARVE_FILTER_OR)
        return bind_leaf(view, filter, arena, out, err);
    if (depth == LIMIT_NESTING)
        return error_set(err, VARVE_LIMIT, "nested deeper than the limit of %d", LIMIT_NESTING);

    TRY(ARENA_NEW(arena, children, filter->child_count, err));
    for (size_t i = 0; i < filter->child_count; i++)
        TRY(bind_node(view, &filter->children[i], depth + 1, arena, &children[i], err));
    *out = (struct predicate){
        .op = (enum predicate_op)filter->op,
        .children = children,
        .child_count = filter->child_count,
    };
    return VARVE_OK;
}

varve_status filter_bind(const struct view *view, const varve_filter *filter, struct arena *arena,
                         struct predicate *out, varve_error *err)
{
    *out = (struct predicate){0};

    const varve_status rc = filter ? bind_node(view, filter, 0, arena, out, err) : VARVE_OK;
    if (rc != VARVE_OK)
        error_prefix(err, "filter");
    return rc;
}
