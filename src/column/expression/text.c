/* Expressions as text: a small part of SQL, with its order of operators. */
#include "column/expression/expression.h"

#include <strings.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/suggest.h"

/* Above the depth of any tree that is worth evaluating, and far below that of the stack. */
#define MOST_NESTING 400

enum level {
    LEVEL_OR,
    LEVEL_AND,
    LEVEL_NOT,
    LEVEL_COMPARISON,
    LEVEL_BITS,
    LEVEL_SUM,
    LEVEL_PRODUCT,
    LEVEL_SIGN,
};

/* Longer spellings come first. */
static const struct {
    const char *text;
    enum level level;
} INFIXES[] = {
    {"or", LEVEL_OR},         {"and", LEVEL_AND},       {">>", LEVEL_BITS},
    {"<=", LEVEL_COMPARISON}, {">=", LEVEL_COMPARISON}, {"<>", LEVEL_COMPARISON},
    {"!=", LEVEL_COMPARISON}, {"=", LEVEL_COMPARISON},  {"<", LEVEL_COMPARISON},
    {">", LEVEL_COMPARISON},  {"&", LEVEL_BITS},        {"|", LEVEL_BITS},
    {"+", LEVEL_SUM},         {"-", LEVEL_SUM},         {"*", LEVEL_PRODUCT},
    {"//", LEVEL_PRODUCT},    {"/", LEVEL_PRODUCT},     {"%", LEVEL_PRODUCT},
};

struct parser {
    struct arena *arena;
    const struct type *schema;
    const char *at;
    unsigned nesting;
    varve_error *err;
};

typedef const struct expression *node;

/* Grows by doubling, in the arena. */
struct list {
    node *items;
    size_t count;
};

static varve_status parse(struct parser *parser, enum level least, node *out);

static bool is_digit(char c)
{
    return ascii_is_digit((uint8_t)c);
}

static bool is_letter(char c)
{
    return ascii_is_letter((uint8_t)c) || c == '_' || (uint8_t)c >= 0x80;
}

static char peek(struct parser *parser)
{
    parser->at += strspn(parser->at, " \t\r\n");
    return *parser->at;
}

static bool is_next(struct parser *parser, const char *text)
{
    const size_t length = strlen(text);

    return peek(parser) && strncasecmp(parser->at, text, length) == 0 &&
           !(is_letter(*text) && (is_letter(parser->at[length]) || is_digit(parser->at[length])));
}

static bool accept(struct parser *parser, const char *text)
{
    const bool found = is_next(parser, text);

    parser->at += found ? strlen(text) : 0;
    return found;
}

static varve_status unexpected(struct parser *parser, const char *wanted)
{
    if (!peek(parser))
        return error_set(parser->err, VARVE_INVALID, "expected %s at the end", wanted);
    return error_set(parser->err, VARVE_INVALID, "expected %s at '%.20s'", wanted, parser->at);
}

static varve_status expect(struct parser *parser, const char *text)
{
    return accept(parser, text) ? VARVE_OK : unexpected(parser, text);
}

static struct slice take_word(struct parser *parser)
{
    peek(parser);

    const char *start = parser->at;
    while (is_letter(*parser->at) || is_digit(*parser->at))
        parser->at++;
    return slice_of(start, (size_t)(parser->at - start));
}

static varve_status take_quoted(struct parser *parser, struct slice *out)
{
    const char quote[] = {*parser->at++, '\0'};
    const char *end = parser->at;
    size_t length = 0;
    char *text;

    while (*end && (*end != *quote || end[1] == *quote))
        end += 1 + (*end == *quote);
    TRY(ARENA_NEW(parser->arena, text, (size_t)(end - parser->at) + 1, parser->err));
    for (; parser->at < end; parser->at += 1 + (*parser->at == *quote))
        text[length++] = *parser->at;
    *out = slice_of(text, length);
    return expect(parser, quote);
}

static varve_status call(struct parser *parser, const char *name, node left, node right, node *out)
{
    const node arguments[] = {left, right};

    return expression_call(parser->arena, slice_of_text(name), arguments, right ? 2 : 1, out,
                           parser->err);
}

static varve_status list_add(struct parser *parser, struct list *list, node item)
{
    if ((list->count & (list->count - 1)) == 0) {
        node *items;

        TRY(ARENA_NEW(parser->arena, items, 2 * list->count + 1, parser->err));
        for (size_t i = 0; i < list->count; i++)
            items[i] = list->items[i];
        list->items = items;
    }
    list->items[list->count++] = item;
    return VARVE_OK;
}

static varve_status parse_item(struct parser *parser, struct list *list)
{
    node item;

    TRY(parse(parser, LEVEL_OR, &item));
    return list_add(parser, list, item);
}

static varve_status parse_call(struct parser *parser, struct slice name, node first, node *out)
{
    struct list list = {0};

    if (first)
        TRY(list_add(parser, &list, first));
    TRY(expect(parser, "("));
    do
        TRY(parse_item(parser, &list));
    while (accept(parser, ","));
    TRY(expect(parser, ")"));
    return expression_call(parser->arena, name, list.items, list.count, out, parser->err);
}

static varve_status parse_case(struct parser *parser, node *out)
{
    struct list list = {0};
    node rest;

    TRY(expect(parser, "WHEN"));
    do {
        TRY(parse_item(parser, &list));
        TRY(expect(parser, "THEN"));
        TRY(parse_item(parser, &list));
    } while (accept(parser, "WHEN"));
    TRY(accept(parser, "ELSE")
            ? parse(parser, LEVEL_OR, &rest)
            : expression_constant(parser->arena, NULL, VALUE_NULL, &rest, parser->err));
    TRY(list_add(parser, &list, rest));
    TRY(expect(parser, "END"));
    return expression_call(parser->arena, slice_of_text("if"), list.items, list.count, out,
                           parser->err);
}

static varve_status parse_number(struct parser *parser, node *out)
{
    const char *end = parser->at + 1;
    struct value value = {0};
    enum type_kind kind = TYPE_DOUBLE;

    while (is_digit(*end) || *end == '.' || (*end | 0x20) == 'e' ||
           ((*end == '-' || *end == '+') && (end[-1] | 0x20) == 'e'))
        end++;

    const struct slice text = slice_of(parser->at, (size_t)(end - parser->at));
    if (int64_parse(text, &value.integer))
        kind = value.integer == (int32_t)value.integer ? TYPE_INT : TYPE_LONG;
    else if (!double_parse(text, &value.real))
        return unexpected(parser, "a number");
    parser->at = end;
    return expression_constant(parser->arena, type_primitive(kind), value, out, parser->err);
}

static varve_status find_column(struct parser *parser, struct slice name, bool by_id, node *out)
{
    const struct type *schema = parser->schema;
    struct suggestion nearest = {.typed = arena_copy(parser->arena, name.data, name.length)};
    int32_t id = FIELD_ID_NONE;

    if (!nearest.typed)
        return error_no_memory(parser->err);

    const int found = by_id && int32_parse(name, &id) ? type_find_id(schema, id)
                                                      : type_find_name(schema, nearest.typed);
    if (found >= 0)
        return expression_column(parser->arena, &schema->fields[found], out, parser->err);
    for (size_t i = 0; i < schema->field_count; i++)
        suggest_consider(&nearest, schema->fields[i].name);
    return error_set(parser->err, VARVE_INVALID, "the table has no column '%s%s'%s",
                     by_id ? "$" : "", nearest.typed, suggest_hint(&nearest));
}

static varve_status parse_primary(struct parser *parser, node *out)
{
    const char next = peek(parser);
    struct value value = {.integer = is_next(parser, "true")};
    struct slice name;

    if (is_digit(next) || next == '.' || next == '-')
        return parse_number(parser, out);
    if (next == '\'') {
        TRY(take_quoted(parser, &value.bytes));
        return expression_constant(parser->arena, type_primitive(TYPE_STRING), value, out,
                                   parser->err);
    }
    if (next == '"') {
        TRY(take_quoted(parser, &name));
        return find_column(parser, name, false, out);
    }
    if (accept(parser, "$"))
        return find_column(parser, take_word(parser), true, out);
    if (accept(parser, "(")) {
        TRY(parse(parser, LEVEL_OR, out));
        return expect(parser, ")");
    }
    if (accept(parser, "CASE"))
        return parse_case(parser, out);
    if (accept(parser, "NULL"))
        return expression_constant(parser->arena, NULL, VALUE_NULL, out, parser->err);
    if (accept(parser, "true") || accept(parser, "false"))
        return expression_constant(parser->arena, type_primitive(TYPE_BOOLEAN), value, out,
                                   parser->err);
    if (!is_letter(next))
        return unexpected(parser, "a value");
    name = take_word(parser);
    return peek(parser) == '(' ? parse_call(parser, name, NULL, out)
                               : find_column(parser, name, false, out);
}

static varve_status parse_cast(struct parser *parser, node *out)
{
    const char *start = (const char *)take_word(parser).data;
    struct type type;

    if (*parser->at == '(' || *parser->at == '[') {
        parser->at += strcspn(parser->at, ")]");
        parser->at += *parser->at != '\0';
    }
    TRY(type_parse(parser->arena, slice_of(start, (size_t)(parser->at - start)), &type,
                   parser->err));
    return expression_cast(parser->arena, *out, &type, out, parser->err);
}

static varve_status parse_operand(struct parser *parser, node *out)
{
    if (accept(parser, "NOT")) {
        TRY(parse(parser, LEVEL_NOT, out));
        return call(parser, "not", *out, NULL, out);
    }
    if (peek(parser) == '-' && !is_digit(parser->at[1])) {
        parser->at++;
        TRY(parse(parser, LEVEL_SIGN, out));
        return call(parser, "-", *out, NULL, out);
    }
    TRY(parse_primary(parser, out));
    while (accept(parser, "::"))
        TRY(parse_cast(parser, out));
    return VARVE_OK;
}

static varve_status parse_between(struct parser *parser, node *out)
{
    node low;
    node high;

    TRY(parse(parser, LEVEL_BITS, &low));
    TRY(expect(parser, "AND"));
    TRY(parse(parser, LEVEL_BITS, &high));
    TRY(call(parser, ">=", *out, low, &low));
    TRY(call(parser, "<=", *out, high, &high));
    return call(parser, "and", low, high, out);
}

/* IS NULL, IN or BETWEEN, each perhaps with NOT. */
static varve_status parse_test(struct parser *parser, node *out)
{
    const bool tests_null = accept(parser, "IS");
    const bool is_negated = accept(parser, "NOT");

    if (tests_null) {
        TRY(expect(parser, "NULL"));
        TRY(call(parser, "isnull", *out, NULL, out));
    } else if (accept(parser, "IN")) {
        TRY(parse_call(parser, slice_of_text("in"), *out, out));
    } else {
        TRY(expect(parser, "BETWEEN"));
        TRY(parse_between(parser, out));
    }
    return is_negated ? call(parser, "not", *out, NULL, out) : VARVE_OK;
}

static varve_status parse(struct parser *parser, enum level least, node *out)
{
    if (++parser->nesting > MOST_NESTING)
        return error_set(parser->err, VARVE_LIMIT, "nested deeper than the limit of %d",
                         MOST_NESTING);
    TRY(parse_operand(parser, out));
    for (;;) {
        size_t i = 0;
        node right;

        if (least <= LEVEL_COMPARISON && (is_next(parser, "IS") || is_next(parser, "NOT") ||
                                          is_next(parser, "IN") || is_next(parser, "BETWEEN"))) {
            TRY(parse_test(parser, out));
            continue;
        }
        while (i < COUNT_OF(INFIXES) && !is_next(parser, INFIXES[i].text))
            i++;
        if (i == COUNT_OF(INFIXES) || INFIXES[i].level < least)
            break;
        parser->at += strlen(INFIXES[i].text);
        TRY(parse(parser, INFIXES[i].level + 1, &right));
        TRY(call(parser, INFIXES[i].text, *out, right, out));
    }
    parser->nesting--;
    return VARVE_OK;
}

static varve_status parse_whole(struct parser *parser, const struct expression **out)
{
    const char *text = arena_strdup(parser->arena, parser->at);
    struct expression *named;

    TRY(parse(parser, LEVEL_OR, out));
    if (peek(parser))
        return unexpected(parser, "an operator");
    if ((*out)->op == EXPRESSION_COLUMN)
        return VARVE_OK;
    named = text ? arena_copy(parser->arena, *out, sizeof **out) : NULL;
    if (!named)
        return error_no_memory(parser->err);
    named->field.name = text;
    named->field.type.flavor = FLAVOR_PLAIN;
    *out = named;
    return VARVE_OK;
}

varve_status expression_parse(struct arena *arena, const char *text, const struct type *schema,
                              const struct expression **out, varve_error *err)
{
    struct parser parser = {arena, schema, text, .err = err};
    const varve_status rc = parse_whole(&parser, out);

    if (rc != VARVE_OK) {
        *out = NULL;
        error_prefix(err, "expression '%.80s'", text);
    }
    return rc;
}

/* Writing. */

static void put_quoted(struct buf *out, char quote, struct slice text)
{
    buf_put_byte(out, (uint8_t)quote);
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == (uint8_t)quote)
            buf_put_byte(out, (uint8_t)quote);
        buf_put_byte(out, text.data[i]);
    }
    buf_put_byte(out, (uint8_t)quote);
}

static void put_type(struct buf *out, const struct type *type)
{
    buf_put_text(out, "::");
    type_format(type, out);
}

static void put_constant(struct buf *out, const struct type *type, const struct value *value)
{
    if (value->is_null) {
        buf_put_text(out, "NULL");
    } else if (type->kind == TYPE_STRING) {
        put_quoted(out, '\'', value->bytes);
    } else if (type_is_integer(type) || (type->kind >= TYPE_DATE && !value_has_bytes(type))) {
        buf_put_format(out, "%lld", (long long)value->integer);
    } else {
        buf_put_byte(out, '\'');
        value_format(type, value, out);
        buf_put_byte(out, '\'');
    }
    if (value->is_null ? !type->flavor : type->kind != TYPE_STRING && type->kind != TYPE_INT)
        put_type(out, type);
}

static bool is_infix(const struct expression *expression)
{
    bool found = false;

    for (size_t i = 0; i < COUNT_OF(INFIXES); i++)
        found |= strcmp(INFIXES[i].text, expression_op_name(expression->op)) == 0;
    return found && expression->argument_count == 2;
}

void expression_format(const struct expression *expression, bool by_id, struct buf *out)
{
    const struct field *field = &expression->field;
    const char *name = expression_op_name(expression->op);
    const bool is_prefix = expression->op == EXPRESSION_NOT || expression->op == EXPRESSION_NEGATE;

    if (expression->op == EXPRESSION_COLUMN && by_id) {
        buf_put_format(out, "$%d", (int)field->id);
    } else if (expression->op == EXPRESSION_COLUMN) {
        put_quoted(out, '"', slice_of_text(field->name));
    } else if (expression->op == EXPRESSION_CONSTANT) {
        put_constant(out, &field->type, &expression->constant);
    } else if (expression->op == EXPRESSION_CAST) {
        expression_format(expression->arguments[0], by_id, out);
        put_type(out, &field->type);
    } else {
        const bool between = is_infix(expression);

        buf_put_format(out, is_prefix ? "(%s " : "%s(", between ? "" : name);
        for (size_t i = 0; i < expression->argument_count; i++) {
            if (i)
                buf_put_format(out, between ? " %s " : "%s ", between ? name : ",");
            expression_format(expression->arguments[i], by_id, out);
        }
        buf_put_byte(out, ')');
    }
}
