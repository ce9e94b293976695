#include "sql/plan/time_literals.h"

#include "base/ascii.h"

#define MICROSECOND_DIGITS 6

struct visitor {
    varve_status (*visit)(struct slice literal, struct buf *out, varve_error *err);
    bool only_zoned;
    struct buf *out;
};

/* A type with a precision of its own is left alone. */
static bool accept_type(struct tokens *tokens, bool only_zoned)
{
    if (tokens_accept(tokens, "TIMESTAMPTZ") || tokens_accept(tokens, "TIMESTAMP WITH TIME ZONE"))
        return !tokens_peek(tokens, "(");
    return !only_zoned &&
           (tokens_accept(tokens, "TIMESTAMP WITHOUT TIME ZONE") ||
            tokens_accept(tokens, "TIMESTAMP") || tokens_accept(tokens, "TIMESTAMP_US") ||
            tokens_accept(tokens, "DATETIME")) &&
           !tokens_peek(tokens, "(");
}

static bool peek_string(const struct tokens *tokens)
{
    return !tokens_at_end(tokens) && tokens->next->type == DUCKDB_V2_TOKEN_TYPE_STRING_LITERAL;
}

/* Takes a string or a parameter, and the brackets around it. `*string` is NULL for the latter. */
static bool accept_operand(struct tokens *tokens, const struct token **string)
{
    size_t depth = 0;

    while (tokens_accept(tokens, "("))
        depth++;
    if (tokens_at_end(tokens))
        return false;

    const uint8_t sign = tokens->next->text.data[0];
    *string = peek_string(tokens) ? tokens->next : NULL;
    if (!*string && sign != '$')
        return false;
    tokens->next += 1 + (tokens_peek(tokens, "$") && tokens->next + 1 < tokens->end);
    while (depth && tokens_accept(tokens, ")"))
        depth--;
    return depth == 0;
}

/* Whether such a cast starts here. */
static bool peek_cast(struct tokens tokens, bool only_zoned, const struct token **string)
{
    struct tokens ahead = tokens;

    if (accept_type(&ahead, only_zoned)) {
        *string = ahead.next;
        return peek_string(&ahead);
    }

    const bool is_call = tokens_accept(&tokens, "CAST (") || tokens_accept(&tokens, "TRY_CAST (");
    return accept_operand(&tokens, string) && tokens_accept(&tokens, is_call ? "AS" : "::") &&
           accept_type(&tokens, only_zoned);
}

/* Any that is text and starts with a digit may be the one that is cast. */
static varve_status visit_parameters(const struct parameters *parameters,
                                     const struct visitor *visitor, varve_error *err)
{
    struct buf text = {0};
    struct buf literal = {0};
    varve_status rc = VARVE_OK;

    for (size_t i = 0; parameters && i < parameters->count; i++) {
        if (parameters_type(parameters->values[i]) != TYPE_ID(VARCHAR))
            continue;
        buf_clear(&text);
        buf_clear(&literal);
        TRY_DONE(duck_value_text(parameters->values[i], &text, err));
        sql_put_string(&literal, buf_slice(&text));
        TRY_DONE(buf_check(&literal, err));
        if (ascii_is_digit((uint8_t)*buf_text(&text)))
            TRY_DONE(visitor->visit(buf_slice(&literal), visitor->out, err));
    }
done:
    buf_reset(&literal);
    buf_reset(&text);
    return rc;
}

static varve_status visit_all(struct tokens rest, const struct parameters *parameters,
                              const struct visitor *visitor, varve_error *err)
{
    bool casts_parameter = false;

    for (; !tokens_at_end(&rest); rest.next++) {
        const struct token *string;

        if (!peek_cast(rest, visitor->only_zoned, &string))
            continue;
        if (string)
            TRY(visitor->visit(string->text, visitor->out, err));
        casts_parameter |= !string;
    }
    return casts_parameter ? visit_parameters(parameters, visitor, err) : VARVE_OK;
}

static varve_status check_digits(struct slice literal, struct buf *out, varve_error *err)
{
    const uint8_t *end = literal.data + literal.length;
    const uint8_t *colon = memchr(literal.data, ':', literal.length);
    const uint8_t *point = colon ? memchr(colon, '.', (size_t)(end - colon)) : NULL;

    (void)out;
    for (size_t i = 1; point && point + i < end && ascii_is_digit(point[i]); i++) {
        if (i > MICROSECOND_DIGITS && point[i] != '0')
            return error_set(err, VARVE_INVALID,
                             "%.*s is finer than the microseconds of its type; use TIMESTAMPTZ_NS "
                             "or TIMESTAMP_NS, or leave out the last digits",
                             SLICE_ARGS(literal));
    }
    return VARVE_OK;
}

varve_status time_literals_check_digits(struct tokens statement,
                                        const struct parameters *parameters, varve_error *err)
{
    return visit_all(statement, parameters, &(struct visitor){check_digits}, err);
}

static varve_status put_literal(struct slice literal, struct buf *out, varve_error *err)
{
    buf_put(out, literal.data, literal.length);
    return buf_append(out, ",", 1, err);
}

varve_status time_literals_put_zoned(struct tokens statement, const struct parameters *parameters,
                                     struct buf *out, varve_error *err)
{
    return visit_all(statement, parameters, &(struct visitor){put_literal, true, out}, err);
}
