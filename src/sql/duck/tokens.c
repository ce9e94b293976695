#include "sql/duck/tokens.h"

#include <strings.h>

#include "base/mem.h"

varve_status token_list_read(duck_connection connection, const char *text, struct token_list *out,
                             varve_error *err)
{
    duckdb_v2_token_iterator_handle iterator = NULL;
    bool last_is_block = false;
    varve_status rc;

    TRY(DUCK(err, tokenize_sql, connection, DUCK_TEXT(text), &iterator));
    for (;;) {
        DUCKDB_V2_TOKEN_TYPE type;
        idx_t start;
        idx_t length;

        TRY_DONE(DUCK(err, token_iterator_next, iterator, &type, &start, &length));
        if (type == DUCKDB_V2_TOKEN_TYPE_END_OF_INPUT)
            break;
        last_is_block = type == DUCKDB_V2_TOKEN_TYPE_COMMENT && text[start] == '/';
        if (type == DUCKDB_V2_TOKEN_TYPE_COMMENT)
            continue;
        TRY_DONE(MEM_GROW(out->items, out->capacity, out->count + 1, err));
        out->items[out->count++] = (struct token){type, slice_of(text + start, length)};
    }
    if (last_is_block)
        rc = DUCK(err, token_iterator_ends_unterminated, iterator, &out->ends_in_block_comment);
done:
    duckdb_v2_token_iterator_destroy(&iterator);
    return rc;
}

void token_list_reset(struct token_list *list)
{
    mem_free(list->items);
    *list = (struct token_list){0};
}

struct slice tokens_text(const struct tokens *tokens)
{
    if (tokens_at_end(tokens))
        return slice_of_text("");

    const uint8_t *start = tokens->next->text.data;
    const struct slice last = tokens->end[-1].text;
    return slice_of(start, (size_t)(last.data - start) + last.length);
}

void tokens_put(const struct tokens *tokens, struct buf *out)
{
    const struct slice text = tokens_text(tokens);

    buf_put(out, text.data, text.length);
}

bool tokens_accept(struct tokens *tokens, const char *phrase)
{
    const struct token *token = tokens->next;

    while (*phrase) {
        const size_t length = strcspn(phrase, " ");

        if (token == tokens->end || token->text.length != length ||
            strncasecmp((const char *)token->text.data, phrase, length) != 0)
            return false;
        token++;
        phrase += length + (phrase[length] == ' ');
    }
    tokens->next = token;
    return true;
}

bool tokens_peek(const struct tokens *tokens, const char *phrase)
{
    struct tokens ahead = *tokens;

    return tokens_accept(&ahead, phrase);
}

bool tokens_peek_any(const struct tokens *tokens, const char *const *phrases)
{
    while (*phrases && !tokens_peek(tokens, *phrases))
        phrases++;
    return *phrases != NULL;
}

varve_status tokens_unexpected(const struct tokens *tokens, const char *wanted, varve_error *err)
{
    if (tokens_at_end(tokens))
        return error_set(err, VARVE_INVALID, "syntax error: expected %s, but found nothing",
                         wanted);
    return error_set(err, VARVE_INVALID, "syntax error: expected %s, but found %.*s", wanted,
                     SLICE_ARGS(tokens->next->text));
}

varve_status tokens_expect(struct tokens *tokens, const char *phrase, varve_error *err)
{
    return tokens_accept(tokens, phrase) ? VARVE_OK : tokens_unexpected(tokens, phrase, err);
}

varve_status tokens_expect_end(const struct tokens *tokens, varve_error *err)
{
    return tokens_at_end(tokens) ? VARVE_OK : tokens_unexpected(tokens, "nothing more", err);
}

bool tokens_contain(const struct tokens *tokens, const char *phrase)
{
    for (struct tokens rest = *tokens; !tokens_at_end(&rest); rest.next++) {
        if (tokens_peek(&rest, phrase))
            return true;
    }
    return false;
}

static bool is_sign_among(const struct token *token, const char *signs)
{
    return token->text.length == 1 && strchr(signs, token->text.data[0]);
}

struct tokens tokens_take_until(struct tokens *tokens, const char *phrase)
{
    const struct token *first = tokens->next;
    size_t depth = 0;

    for (; !tokens_at_end(tokens); tokens->next++) {
        const bool closes = is_sign_among(tokens->next, ")]}");

        if (depth == 0 && (closes || (phrase && tokens_peek(tokens, phrase))))
            break;
        if (closes)
            depth--;
        else if (is_sign_among(tokens->next, "([{"))
            depth++;
    }
    return (struct tokens){first, tokens->next};
}

varve_status tokens_take_brackets(struct tokens *tokens, struct tokens *inside, varve_error *err)
{
    TRY(tokens_expect(tokens, "(", err));
    *inside = tokens_take_until(tokens, NULL);
    return tokens_expect(tokens, ")", err);
}

bool tokens_accept_parameter(struct tokens *tokens, struct slice *name)
{
    if (tokens_at_end(tokens) || tokens->next->text.data[0] != '$' ||
        tokens->next->type == DUCKDB_V2_TOKEN_TYPE_STRING_LITERAL)
        return false;
    *name = slice_of(tokens->next->text.data + 1, tokens->next->text.length - 1);
    if (++tokens->next < tokens->end && !name->length)
        *name = tokens->next++->text;
    if (name->length > 2 && name->data[0] == '"')
        *name = slice_of(name->data + 1, name->length - 2);
    return true;
}

static bool peek_type(const struct tokens *tokens, DUCKDB_V2_TOKEN_TYPE type)
{
    return !tokens_at_end(tokens) && tokens->next->type == type;
}

bool tokens_peek_name(const struct tokens *tokens)
{
    return peek_type(tokens, DUCKDB_V2_TOKEN_TYPE_IDENTIFIER) ||
           peek_type(tokens, DUCKDB_V2_TOKEN_TYPE_KEYWORD);
}

/* Takes one token and adds it to `out` without its quotes, if it has any. */
static varve_status take_unquoted(struct tokens *tokens, struct buf *out, varve_error *err)
{
    const struct slice text = tokens->next->text;
    const uint8_t quote = text.data[0];

    if (quote != '"' && quote != '\'') {
        if (peek_type(tokens, DUCKDB_V2_TOKEN_TYPE_STRING_LITERAL))
            return tokens_unexpected(tokens, "a string in plain quotes", err);
        tokens->next++;
        return buf_append(out, text.data, text.length, err);
    }
    for (size_t i = 1; i < text.length; i++) {
        if (text.data[i] == quote && ++i == text.length) {
            tokens->next++;
            return buf_check(out, err);
        }
        buf_put_byte(out, text.data[i]);
    }
    return error_set(err, VARVE_INVALID, "syntax error: the quote is not closed in %.*s",
                     SLICE_ARGS(text));
}

static varve_status put_name(struct tokens *tokens, struct buf *out, varve_error *err)
{
    if (!tokens_peek_name(tokens))
        return tokens_unexpected(tokens, "a name", err);
    return take_unquoted(tokens, out, err);
}

static varve_status put_path(struct tokens *tokens, struct buf *out, varve_error *err)
{
    TRY(put_name(tokens, out, err));
    while (tokens_accept(tokens, ".")) {
        buf_put_byte(out, '.');
        TRY(put_name(tokens, out, err));
    }
    return VARVE_OK;
}

static varve_status put_plain_value(struct tokens *tokens, struct buf *out, varve_error *err)
{
    tokens_accept(tokens, "INTERVAL");
    if (tokens_accept(tokens, "-"))
        buf_put_byte(out, '-');
    if (tokens_peek_name(tokens))
        return take_unquoted(tokens, out, err);
    if (!peek_type(tokens, DUCKDB_V2_TOKEN_TYPE_STRING_LITERAL) &&
        !peek_type(tokens, DUCKDB_V2_TOKEN_TYPE_NUMBER_LITERAL))
        return tokens_unexpected(tokens, "a value", err);
    TRY(take_unquoted(tokens, out, err));
    if (!tokens_peek_name(tokens))
        return VARVE_OK;
    buf_put_byte(out, ' ');
    return take_unquoted(tokens, out, err);
}

static varve_status put_value(struct tokens *tokens, struct buf *out, varve_error *err)
{
    const char *closing;

    if (tokens_accept(tokens, "("))
        closing = ")";
    else if (tokens_accept(tokens, "["))
        closing = "]";
    else
        return put_plain_value(tokens, out, err);

    if (tokens_accept(tokens, closing))
        return VARVE_OK;
    TRY(put_plain_value(tokens, out, err));
    while (tokens_accept(tokens, ",") && !tokens_peek(tokens, closing)) {
        buf_put_byte(out, ',');
        TRY(put_plain_value(tokens, out, err));
    }
    return tokens_expect(tokens, closing, err);
}

static varve_status take(varve_status (*put)(struct tokens *, struct buf *, varve_error *),
                         struct tokens *tokens, struct arena *arena, const char **out,
                         varve_error *err)
{
    struct buf text = {0};
    varve_status rc;

    TRY_DONE(put(tokens, &text, err));
    TRY_DONE(buf_check(&text, err));
    *out = arena_strdup(arena, buf_text(&text));
    if (!*out)
        rc = error_no_memory(err);
done:
    buf_reset(&text);
    return rc;
}

varve_status tokens_take_name(struct tokens *tokens, struct arena *arena, const char **name,
                              varve_error *err)
{
    return take(put_name, tokens, arena, name, err);
}

varve_status tokens_take_path(struct tokens *tokens, struct arena *arena, const char **path,
                              varve_error *err)
{
    return take(put_path, tokens, arena, path, err);
}

varve_status tokens_take_value(struct tokens *tokens, struct arena *arena, const char **value,
                               varve_error *err)
{
    return take(put_value, tokens, arena, value, err);
}
