#include "sql/plan/time_travel.h"

#include "sql/scan/function.h"

static bool is_clause(const struct tokens *tokens)
{
    return tokens_peek(tokens, "AT ( VERSION") || tokens_peek(tokens, "AT ( TIMESTAMP");
}

bool time_travel_is_used(const struct tokens *statement)
{
    return tokens_contain(statement, "AT ( VERSION") || tokens_contain(statement, "AT ( TIMESTAMP");
}

/* namespace.table [[AS] alias [(columns)]] AT (kind => expression) */
struct reference {
    const char *table;
    struct slice bare_name;
    struct tokens alias;
    bool by_time;
    struct tokens expression;
};

static struct tokens take_alias(struct tokens *tokens)
{
    const struct token *first = tokens->next;
    struct tokens columns;

    tokens_accept(tokens, "AS");
    if (!is_clause(tokens) && tokens_peek_name(tokens)) {
        tokens->next++;
        if (tokens_peek(tokens, "("))
            status_ignore(tokens_take_brackets(tokens, &columns, NULL));
    }
    return (struct tokens){first, tokens->next};
}

/* Takes nothing, and leaves `table` NULL, unless such a reference starts here. */
static varve_status take_reference(struct tokens *tokens, struct arena *arena,
                                   struct reference *out, varve_error *err)
{
    const struct tokens after_name = {tokens->next + 1, tokens->end};
    struct tokens ahead = *tokens;
    const char *table;

    *out = (struct reference){0};
    if (!tokens_peek_name(tokens) || !tokens_peek(&after_name, ".") ||
        !tokens_peek_name(&(struct tokens){after_name.next + 1, tokens->end}))
        return VARVE_OK;
    ahead.next += 3;
    out->bare_name = ahead.next[-1].text;
    out->alias = take_alias(&ahead);
    if (!is_clause(&ahead))
        return VARVE_OK;

    TRY(tokens_take_path(tokens, arena, &table, err));
    ahead.next++;
    TRY(tokens_take_brackets(&ahead, &out->expression, err));
    out->by_time = tokens_peek(&out->expression, "TIMESTAMP");
    out->expression.next++;
    TRY(tokens_expect(&out->expression, "=>", err));
    if (tokens_at_end(&out->expression))
        return tokens_unexpected(&out->expression, "a snapshot or a time", err);
    out->table = table;
    *tokens = ahead;
    return VARVE_OK;
}

static void put_slice(struct buf *out, struct slice text)
{
    buf_put(out, text.data, text.length);
}

/* A null would mean no clause at all, so it is made an error. */
static void put_call(const struct reference *reference, bool needs_alias, struct buf *out)
{
    buf_put_text(out, " " SCAN_FUNCTION "(name := '");
    for (const char *letter = reference->table; *letter; letter++)
        buf_put_text(out, *letter == '\'' ? "''" : (char[]){*letter, '\0'});
    buf_put_text(out, reference->by_time ? "', at_time := " : "', at_version := ");
    buf_put_text(out, reference->by_time ? "coalesce(epoch_us(CAST((" : "coalesce((CAST((");
    put_slice(out, tokens_text(&reference->expression));
    buf_put_text(out, reference->by_time ? ") AS TIMESTAMPTZ)), " : ") AS VARCHAR)), ");
    buf_put_text(out, "error('AT (...) needs a value that is not null'))) ");
    if (!tokens_at_end(&reference->alias)) {
        put_slice(out, tokens_text(&reference->alias));
    } else if (needs_alias) {
        buf_put_text(out, "AS ");
        put_slice(out, reference->bare_name);
    }
    buf_put_byte(out, ' ');
}

varve_status time_travel_expand(const struct tokens *statement, struct buf *out, varve_error *err)
{
    const struct slice whole = tokens_text(statement);
    const uint8_t *copied = whole.data;
    struct tokens rest = *statement;
    struct arena arena = {0};
    varve_status rc = VARVE_OK;

    while (!tokens_at_end(&rest)) {
        const struct token *start = rest.next;
        struct reference reference;
        if (is_clause(&rest))
            TRY_DONE(
                error_set(err, VARVE_INVALID, "AT (...) must follow a name such as plant.sensor"));
        TRY_DONE(take_reference(&rest, &arena, &reference, err));
        if (!reference.table) {
            rest.next++;
            continue;
        }

        const bool has_prefix_alias =
            start > statement->next && tokens_peek(&(struct tokens){start - 1, start}, ":");
        put_slice(out, slice_of(copied, (size_t)(start->text.data - copied)));
        put_call(&reference, !has_prefix_alias && !tokens_peek(&rest, "AS"), out);
        copied = rest.next[-1].text.data + rest.next[-1].text.length;
    }
    put_slice(out, slice_of(copied, (size_t)(whole.data + whole.length - copied)));
    rc = buf_check(out, err);
done:
    arena_reset(&arena);
    return rc;
}
