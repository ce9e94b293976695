/* What a server of the protocol must know of statements before it runs them. */
#include "base/ascii.h"
#include "base/json_writer.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "sql/postgres/postgres.h"
#include "sql/statement/script.h"
#include "sql/statement/statement.h"
#include "varve_sql_postgres.h"

#define MOST_PARAMETERS 65535

/* Statements and places of parameters. Each costs the server a hundred times its text. */
#define MOST_ITEMS 100000

struct outliner {
    const char *text;
    struct json_writer json;
    struct arena arena;
    size_t items;
};

static varve_status count_item(struct outliner *self, varve_error *err)
{
    if (++self->items <= MOST_ITEMS)
        return VARVE_OK;
    return error_set(err, VARVE_LIMIT, "at most %d statements and parameters can be sent at once",
                     MOST_ITEMS);
}

static int64_t start_of(const struct outliner *self, const struct token *token)
{
    return (const char *)token->text.data - self->text;
}

static int64_t end_of(const struct outliner *self, const struct token *token)
{
    return start_of(self, token) + (int64_t)token->text.length;
}

static void put_kind(struct outliner *self, const char *kind, const char *command)
{
    json_member_text(&self->json, "kind", kind);
    json_member_text(&self->json, "command", command);
}

static void put_tokens(struct outliner *self, const char *key, struct tokens tokens)
{
    json_put_key(&self->json, key);
    json_put_slice(&self->json, tokens_text(&tokens));
}

static varve_status put_parameters(struct outliner *self, struct tokens rest, varve_error *err)
{
    const struct token *first = rest.next;

    json_member_array(&self->json, "parameters");
    while (!tokens_at_end(&rest)) {
        const struct token *sign = rest.next;
        const struct tokens before = {sign - (sign > first), sign};
        struct slice name;
        int32_t number;

        if (!tokens_accept_parameter(&rest, &name)) {
            rest.next++;
            continue;
        }
        if (!int32_parse(name, &number) || number < 1 || number > MOST_PARAMETERS)
            return error_set(err, VARVE_INVALID,
                             "syntax error: parameters are $1 to $%d, not $%.*s", MOST_PARAMETERS,
                             SLICE_ARGS(name));
        TRY(count_item(self, err));

        const struct tokens opening = {sign - MIN(3, sign - first), sign};
        const bool is_list = tokens_peek(&opening, "= ANY (") && tokens_accept(&rest, ")");
        const bool is_count = tokens_peek(&before, "LIMIT") || tokens_peek(&before, "OFFSET");
        json_begin_array(&self->json);
        json_put_int(&self->json, start_of(self, is_list ? opening.next : sign));
        json_put_int(&self->json, end_of(self, rest.next - 1));
        json_put_int(&self->json, number);
        json_put_text(&self->json, is_list ? "any" : is_count ? "count" : "value");
        json_end_array(&self->json);
    }
    json_end_array(&self->json);
    return VARVE_OK;
}

static struct tokens take_path(struct tokens *rest)
{
    const struct token *first = rest->next;

    do
        rest->next += tokens_peek_name(rest);
    while (tokens_accept(rest, "."));
    return (struct tokens){first, rest->next};
}

/* Without quotes it is in lower case. */
static varve_status take_folded(struct outliner *self, struct tokens *rest, const char **out,
                                varve_error *err)
{
    const bool is_quoted = !tokens_at_end(rest) && rest->next->text.data[0] == '"';

    TRY(tokens_take_name(rest, &self->arena, out, err));
    for (char *at = (char *)*out; !is_quoted && *at; at++)
        *at = (char)ascii_lower((uint8_t)*at);
    return VARVE_OK;
}

static varve_status put_name(struct outliner *self, struct tokens *rest, varve_error *err)
{
    const char *name;

    TRY(take_folded(self, rest, &name, err));
    json_member_text(&self->json, "name", name);
    return VARVE_OK;
}

/* COPY. */

static varve_status take_option_value(struct outliner *self, struct tokens *rest, const char **out,
                                      varve_error *err)
{
    if (tokens_accept(rest, "E'\\t'") || tokens_accept(rest, "'\t'")) {
        *out = "\t";
        return VARVE_OK;
    }
    if (tokens_peek_name(rest))
        return take_folded(self, rest, out, err);

    struct tokens one = {rest->next, rest->next + !tokens_at_end(rest)};
    rest->next = one.end;
    return tokens_take_value(&one, &self->arena, out, err);
}

/* In brackets, or else in the older way, as in CSV HEADER DELIMITER AS ';'. */
static varve_status put_options(struct outliner *self, struct tokens rest, varve_error *err)
{
    struct tokens options = rest;

    tokens_accept(&options, "WITH");
    rest = options;

    const bool is_listed = tokens_peek(&rest, "(");
    if (is_listed) {
        TRY(tokens_take_brackets(&rest, &options, err));
        TRY(tokens_expect_end(&rest, err));
    }
    json_member_object(&self->json, "options");
    for (; !tokens_at_end(&options); tokens_accept(&options, ",")) {
        const char *name = "format";
        const char *value = "true";

        if (!tokens_peek(&options, "CSV") && !tokens_peek(&options, "BINARY"))
            TRY(take_folded(self, &options, &name, err));
        tokens_accept(&options, "AS");
        if (is_listed ? !tokens_at_end(&options) && !tokens_peek(&options, ",")
                      : strcmp(name, "header") != 0)
            TRY(take_option_value(self, &options, &value, err));
        json_member_text(&self->json, name, value);
    }
    json_end_object(&self->json);
    return VARVE_OK;
}

static varve_status put_copy(struct outliner *self, struct tokens rest, varve_error *err)
{
    const struct tokens table = take_path(&rest);
    struct tokens inside = {0};

    if (tokens_peek(&rest, "("))
        TRY(tokens_take_brackets(&rest, &inside, err));

    const bool is_in = !tokens_at_end(&table) && tokens_accept(&rest, "FROM STDIN");
    if (!is_in && !tokens_accept(&rest, "TO STDOUT")) {
        put_kind(self, "change", "COPY");
        return VARVE_OK;
    }
    put_kind(self, is_in ? "copy-in" : "copy-out", "COPY");
    if (!tokens_at_end(&table))
        put_tokens(self, "table", table);
    if (tokens_at_end(&table) || !tokens_at_end(&inside))
        put_tokens(self, tokens_at_end(&table) ? "query" : "columns", inside);
    if (tokens_contain(&inside, ";"))
        return tokens_unexpected(&inside, "one query", err);
    return put_options(self, rest, err);
}

/* Cursors and prepared statements. */

static varve_status put_declare(struct outliner *self, struct tokens rest, varve_error *err)
{
    put_kind(self, "declare", "DECLARE CURSOR");
    TRY(put_name(self, &rest, err));
    if (tokens_peek(&rest, "SCROLL") || tokens_peek(&rest, "BINARY"))
        return error_set(err, VARVE_UNSUPPORTED, "a cursor cannot be %.*s",
                         SLICE_ARGS(rest.next->text));
    tokens_accept(&rest, "INSENSITIVE");
    tokens_accept(&rest, "NO SCROLL");
    TRY(tokens_expect(&rest, "CURSOR", err));
    json_member_bool(&self->json, "hold", tokens_accept(&rest, "WITH HOLD"));
    tokens_accept(&rest, "WITHOUT HOLD");
    TRY(tokens_expect(&rest, "FOR", err));
    if (!statement_peek_query(&rest))
        return tokens_unexpected(&rest, "a query", err);
    json_member_int(&self->json, "query", start_of(self, rest.next));
    return VARVE_OK;
}

static varve_status put_fetch(struct outliner *self, struct tokens rest, bool moves,
                              varve_error *err)
{
    static const char *const jumps[] = {"PRIOR",    "FIRST", "LAST", "ABSOLUTE", "RELATIVE",
                                        "BACKWARD", "-",     "0",    NULL};
    int64_t count = 1;

    put_kind(self, moves ? "move" : "fetch", moves ? "MOVE" : "FETCH");
    if (!tokens_accept(&rest, "NEXT"))
        tokens_accept(&rest, "FORWARD");
    if (tokens_peek_any(&rest, jumps))
        return error_set(err, VARVE_UNSUPPORTED, "a cursor only moves forward");
    if (tokens_accept(&rest, "ALL"))
        count = 0;
    else if (!tokens_at_end(&rest) && rest.next->type == DUCKDB_V2_TOKEN_TYPE_NUMBER_LITERAL &&
             int64_parse(rest.next->text, &count))
        rest.next++;
    json_member_int(&self->json, "count", count);
    if (!tokens_accept(&rest, "FROM"))
        tokens_accept(&rest, "IN");
    TRY(put_name(self, &rest, err));
    return tokens_expect_end(&rest, err);
}

static varve_status put_release(struct outliner *self, struct tokens rest, bool is_cursor,
                                varve_error *err)
{
    tokens_accept(&rest, "PREPARE");
    if (tokens_accept(&rest, "ALL")) {
        put_kind(self, is_cursor ? "close" : "deallocate",
                 is_cursor ? "CLOSE CURSOR ALL" : "DEALLOCATE ALL");
    } else {
        put_kind(self, is_cursor ? "close" : "deallocate",
                 is_cursor ? "CLOSE CURSOR" : "DEALLOCATE");
        TRY(put_name(self, &rest, err));
    }
    return tokens_expect_end(&rest, err);
}

/* The rest. */

/* Past a WITH clause, if a change of rows follows it. */
static bool put_change(struct outliner *self, struct tokens rest)
{
    static const char *const verbs[][2] = {
        {"INSERT INTO", "INSERT"},      {"INSERT OR IGNORE INTO", "INSERT"},
        {"INSERT OVERWRITE", "INSERT"}, {"INSERT OR REPLACE INTO", "INSERT"},
        {"DELETE FROM", "DELETE"},      {"UPDATE", "UPDATE"},
        {"MERGE INTO", "MERGE"}};

    statement_take_with(&rest);
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (!tokens_accept(&rest, verbs[i][0]))
            continue;
        put_kind(self, "change", verbs[i][1]);
        put_tokens(self, "table", take_path(&rest));
        json_member_bool(&self->json, "gives_rows", tokens_contain(&rest, "RETURNING"));
        return true;
    }
    return false;
}

static void put_upper(struct buf *out, struct tokens *rest)
{
    const struct slice word = rest->next++->text;

    for (size_t i = 0; i < MIN(word.length, 20) && ascii_is_letter(word.data[i]); i++)
        buf_put_byte(out, word.data[i] & ~0x20);
}

static void put_other(struct outliner *self, struct tokens rest)
{
    static const char *const reading[] = {"CALL", "DESC", "DESCRIBE", "SUMMARIZE", NULL};
    static const char *const giving[] = {"EXECUTE", "EXPLAIN", "PRAGMA", "REFRESH", NULL};
    static const char *const defining[] = {"ALTER", "CREATE", "DROP", NULL};
    static const char *const tags[][2] = {{"ABORT", "ROLLBACK"},
                                          {"END", "COMMIT"},
                                          {"START", "START TRANSACTION"},
                                          {"TRUNCATE", "TRUNCATE TABLE"}};
    static const char *const relations[] = {"CREATE TABLE", "CREATE VIEW", "DROP TABLE",
                                            "DROP VIEW", NULL};
    const bool has_object = tokens_peek_any(&rest, defining);
    const bool names_relation = tokens_peek_any(&rest, relations);
    struct buf command = {0};

    if (statement_peek_query(&rest) || tokens_peek_any(&rest, reading) ||
        tokens_peek(&rest, "SHOW")) {
        put_kind(self, "read", tokens_peek(&rest, "SHOW") ? "SHOW" : "SELECT");
        return;
    }
    json_member_bool(&self->json, "gives_rows", tokens_peek_any(&rest, giving));
    if (tokens_peek(&rest, "ROLLBACK"))
        json_member_bool(&self->json, "is_partial", tokens_contain(&rest, "TO"));

    struct tokens emptied = rest;
    if (tokens_accept(&emptied, "TRUNCATE TABLE") || tokens_accept(&emptied, "TRUNCATE"))
        put_tokens(self, "table", take_path(&emptied));
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        if (tokens_peek(&rest, tags[i][0])) {
            put_kind(self, "other", tags[i][1]);
            return;
        }
    }
    put_upper(&command, &rest);
    tokens_accept(&rest, "OR REPLACE");
    if (!tokens_accept(&rest, "TEMP"))
        tokens_accept(&rest, "TEMPORARY");
    if (has_object && !tokens_at_end(&rest)) {
        buf_put_byte(&command, ' ');
        put_upper(&command, &rest);
    }
    put_kind(self, "other", buf_text(&command));
    if (names_relation) {
        const bool drops = *buf_text(&command) == 'D';

        tokens_accept(&rest, drops ? "IF EXISTS" : "IF NOT EXISTS");
        if (tokens_peek_name(&rest))
            put_tokens(self, drops ? "drops" : "creates", take_path(&rest));
    }
    buf_reset(&command);
}

static varve_status put_statement(struct outliner *self, struct tokens rest, varve_error *err)
{
    TRY(count_item(self, err));
    json_member_int(&self->json, "start", start_of(self, rest.next));
    json_member_int(&self->json, "end", end_of(self, rest.end - 1));

    /* Those of PREPARE are for EXECUTE to fill. */
    TRY(put_parameters(self, tokens_peek(&rest, "PREPARE") ? (struct tokens){0} : rest, err));
    if (tokens_accept(&rest, "COPY"))
        return put_copy(self, rest, err);
    if (tokens_accept(&rest, "DECLARE"))
        return put_declare(self, rest, err);
    if (tokens_accept(&rest, "FETCH"))
        return put_fetch(self, rest, false, err);
    if (tokens_accept(&rest, "MOVE"))
        return put_fetch(self, rest, true, err);
    if (tokens_accept(&rest, "CLOSE"))
        return put_release(self, rest, true, err);
    if (tokens_accept(&rest, "DEALLOCATE"))
        return put_release(self, rest, false, err);
    if (tokens_accept(&rest, "DISCARD ALL")) {
        put_kind(self, "discard", "DISCARD ALL");
        return tokens_expect_end(&rest, err);
    }
    if (!put_change(self, rest))
        put_other(self, rest);
    return VARVE_OK;
}

varve_status varve_sql_outline(varve_sql *sql, const char *text, char **json, varve_error *err)
{
    struct token_list list = {0};
    struct buf out = {0};
    struct outliner self = {text, {&out}};
    varve_status rc;

    *json = NULL;
    TRY_DONE(token_list_read(sql->aside, text, &list, err));
    if (list.ends_in_block_comment)
        TRY_DONE(error_set(err, VARVE_INVALID, "syntax error: a comment is not closed with */"));
    json_begin_array(&self.json);
    for (struct tokens script = token_list_all(&list);;) {
        const struct tokens statement = script_take_statement(&script);

        if (tokens_at_end(&statement))
            break;
        json_begin_object(&self.json);
        TRY_DONE(put_statement(&self, statement, err));
        json_end_object(&self.json);
    }
    json_end_array(&self.json);
    rc = buf_take_text(&out, json, err);
done:
    buf_reset(&out);
    arena_reset(&self.arena);
    token_list_reset(&list);
    return rc;
}

/* The name is NULL for one that is not the lake's. */
static varve_status find_written(struct statement *statement, const char *written, varve_entry *out,
                                 varve_error *err)
{
    struct buf text = {0};
    const char *name;

    buf_put_text(&text, written);
    TRY(statement_tokenize(statement, &text, &statement->rest, err));
    TRY(statement_take_table(statement, &name, err));
    return name ? tables_find(statement->sql, name, &statement->arena, out, err) : VARVE_OK;
}

varve_status varve_sql_is_same_table(varve_sql *sql, const char *one, const char *other, bool *out,
                                     varve_error *err)
{
    struct statement statement = {sql};
    varve_entry found[2] = {{0}};
    varve_error failure;
    varve_status rc;

    *out = false;
    session_begin_statement(sql);
    atomic_store(&sql->interrupted, false);
    confine_begin_call(sql);
    TRY_DONE(session_start(sql, other, &failure));
    TRY_DONE(names_refresh(sql, &failure));
    TRY_DONE(find_written(&statement, one, &found[0], &failure));
    TRY_DONE(find_written(&statement, other, &found[1], &failure));
    *out = found[0].name && found[1].name && strcmp(found[0].name, found[1].name) == 0;
done:
    arena_reset(&statement.arena);
    return session_finish_call(sql, rc, &failure, err);
}
