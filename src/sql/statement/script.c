#include "sql/statement/script.h"

#include "base/limits.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "sql/confine.h"
#include "sql/plan/time_literals.h"
#include "sql/postgres/postgres.h"

/* The length of the space beyond ASCII that starts here, or 0. These are DuckDB's. */
static size_t wide_space_length(const uint8_t *at, size_t left)
{
    if (left >= 2 && at[0] == 0xC2 && at[1] == 0xA0)
        return 2;
    if (left < 3 || (at[0] & 0xF0) != 0xE0)
        return 0;

    const unsigned code = (at[0] & 0x0FU) << 12 | (at[1] & 0x3FU) << 6 | (at[2] & 0x3FU);
    const bool is_space = (code >= 0x2000 && code <= 0x200F) || code == 0x202F || code == 0x205F ||
                          code == 0x2060 || code == 0x3000 || code == 0xFEFF;
    return is_space ? 3 : 0;
}

/* DuckDB's parser takes a no-break space for a space, but its tokenizer takes it for a letter. A
 * pasted WHERE and its condition would then be one name, the table's alias. */
static bool narrow_spaces(struct script *script)
{
    bool changed = false;

    for (size_t i = 0; i < script->list.count; i++) {
        const struct token *token = &script->list.items[i];
        uint8_t *text = (uint8_t *)token->text.data;

        if (token->type == DUCKDB_V2_TOKEN_TYPE_STRING_LITERAL || text[0] == '"')
            continue;
        for (size_t at = 0; at < token->text.length; at++) {
            const size_t length = wide_space_length(text + at, token->text.length - at);

            memset(text + at, ' ', length);
            changed |= length > 0;
        }
    }
    return changed;
}

struct tokens script_take_statement(struct tokens *script)
{
    while (tokens_accept(script, ";"))
        continue;

    const struct token *first = script->next;
    while (!tokens_at_end(script) && !tokens_peek(script, ";"))
        script->next++;
    return (struct tokens){first, script->next};
}

/* DuckDB's own limit misses subqueries in FROM, which overflow the stack, and allows lists that
 * take minutes to bind. */
static varve_status check_depth(struct tokens statement, varve_error *err)
{
    size_t round = 0;
    size_t others = 0;

    for (; !tokens_at_end(&statement); statement.next++) {
        const uint8_t sign = statement.next->text.data[0];

        round += sign == '(';
        round -= sign == ')' && round;
        others += sign == '[' || sign == '{';
        others -= (sign == ']' || sign == '}') && others;
        if (round > LIMIT_SQL_NESTING)
            return error_set(err, VARVE_LIMIT, "parentheses nest at most %d deep",
                             LIMIT_SQL_NESTING);
        if (others > LIMIT_NESTING)
            return error_set(err, VARVE_LIMIT, "lists and structs nest at most %d deep",
                             LIMIT_NESTING);
    }
    return VARVE_OK;
}

/* The highest number of a parameter, or SIZE_MAX if one has a name. */
static size_t count_parameters(struct tokens statement)
{
    size_t most = 0;

    while (!tokens_at_end(&statement)) {
        struct slice name;
        int32_t number;

        if (tokens_accept_parameter(&statement, &name))
            most = MAX(most, int32_parse(name, &number) ? (size_t)number : SIZE_MAX);
        else
            statement.next++;
    }
    return most;
}

static bool are_positional(const struct parameters *parameters)
{
    const char *name = parameters->count ? parameters->names[0] : NULL;

    return !name || !*name || strcmp(name, "1") == 0;
}

/* Numbers each ?, which DuckDB's tokenizer leaves inside an operator, as in `=?`; and quotes the
 * namespace that is a reserved word. Leaves `out` empty if nothing changes. */
static void respell_tokens(const char *whole, struct tokens rest, struct buf *out)
{
    const char *copied = whole;
    size_t count = 0;

    for (; !tokens_at_end(&rest); rest.next++) {
        const struct slice text = rest.next->text;
        const char *end = (const char *)text.data + text.length;

        count = tokens_peek(&rest, ";") ? 0 : count;
        if (tokens_peek(&rest, "default .")) {
            buf_put(out, copied, (size_t)((const char *)text.data - copied));
            buf_put_text(out, "\"default\"");
            copied = end;
        }
        if (rest.next->type == DUCKDB_V2_TOKEN_TYPE_STRING_LITERAL || text.data[0] == '"')
            continue;
        for (const char *at = (const char *)text.data;
             (at = memchr(at, '?', (size_t)(end - at)));) {
            buf_put(out, copied, (size_t)(at - copied));
            buf_put_format(out, "%s$%zu%s", at > whole && at[-1] == ' ' ? "" : " ", ++count,
                           strchr(" ,)", at[1]) ? "" : " ");
            copied = ++at;
        }
    }
    if (copied != whole)
        buf_put_text(out, copied);
}

static varve_status read_again(duck_connection connection, struct script *script, varve_error *err)
{
    token_list_reset(&script->list);
    return token_list_read(connection, script->text, &script->list, err);
}

static varve_status
respell(duck_connection connection, struct script *script,
        void (*speller)(const char *text, struct tokens tokens, struct buf *out), varve_error *err)
{
    struct buf text = {0};
    char *respelled = NULL;

    speller(script->text, token_list_all(&script->list), &text);
    if (!text.length && !text.failed)
        return VARVE_OK;

    const varve_status rc = buf_take_text(&text, &respelled, err);
    buf_reset(&text);
    TRY(rc);
    mem_free(script->text);
    script->text = respelled;
    return read_again(connection, script, err);
}

static varve_status check_statements(struct tokens rest, const struct parameters *parameters,
                                     varve_error *err)
{
    size_t most = 0;

    while (!tokens_at_end(&rest)) {
        const struct tokens statement = script_take_statement(&rest);
        const size_t count = count_parameters(statement);

        TRY(check_depth(statement, err));
        TRY(time_literals_check_digits(statement, parameters, err));
        most = MAX(most, count);
    }

    /* A value left over means that the text lost a condition, or that its values are shifted. */
    if (most < parameters->count && are_positional(parameters))
        return error_set(err, VARVE_INVALID,
                         "values were given for %zu parameters, but no statement has over %zu; "
                         "each statement counts its own from the first",
                         parameters->count, most);
    return VARVE_OK;
}

varve_status script_read(varve_sql *sql, const char *text, const struct parameters *parameters,
                         struct script *out, varve_error *err)
{
    duck_connection connection = sql->connection;

    TRY(confine_check_length(sql, text, err));
    out->text = mem_strdup(text);
    if (!out->text)
        return error_no_memory(err);
    TRY(token_list_read(connection, out->text, &out->list, err));
    if (narrow_spaces(out))
        TRY(read_again(connection, out, err));
    TRY(respell(connection, out, respell_tokens, err));
    if (sql->postgres)
        TRY(respell(connection, out, postgres_respell, err));

    /* DuckDB would let it swallow the rest, conditions included. */
    if (out->list.ends_in_block_comment)
        return error_set(err, VARVE_INVALID, "syntax error: a comment is not closed with */");
    out->rest = token_list_all(&out->list);
    TRY(confine_check_tokens(sql, out->rest, err));
    return check_statements(out->rest, parameters, err);
}

void script_reset(struct script *script)
{
    token_list_reset(&script->list);
    mem_free(script->text);
    *script = (struct script){0};
}
