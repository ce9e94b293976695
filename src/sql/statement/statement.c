#include "sql/statement/statement.h"

#include "base/ascii.h"
#include "base/mem.h"
#include "sql/query.h"
#include "sql/statement/transaction.h"

bool statement_peek_query(const struct tokens *tokens)
{
    static const char *const openings[] = {"SELECT", "FROM",  "WITH",    "VALUES", "TABLE",
                                           "(",      "PIVOT", "UNPIVOT", NULL};

    return tokens_peek_any(tokens, openings);
}

varve_status statement_take_name(struct statement *statement, struct tokens *tokens,
                                 struct written_name *out, varve_error *err)
{
    out->count = 0;
    do {
        TRY(tokens_take_name(tokens, &statement->arena, &out->parts[out->count++], err));
    } while (out->count < MAX_NAME_PARTS && tokens_accept(tokens, "."));
    return VARVE_OK;
}

/* A statement changes the table that a query of the same name reads. */
varve_status statement_take_table(struct statement *statement, const char **name, varve_error *err)
{
    struct tokens ahead = statement->rest;
    struct written_name written;

    *name = NULL;
    if (!tokens_peek_name(&ahead))
        return VARVE_OK;
    TRY(statement_take_name(statement, &ahead, &written, err));
    TRY(names_for_lake(statement->sql, written, true, &statement->arena, name, err));
    if (*name)
        statement->rest = ahead;
    return VARVE_OK;
}

/* Looking for the name in other cases takes a listing, which the plainest CREATE is spared. */
static bool may_have_twin(const struct statement *statement, const char *name)
{
    struct tokens head = statement->whole;

    head.end = statement->rest.next;
    return !statement->only_parses &&
           (strpbrk(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") || tokens_contain(&head, "OR REPLACE") ||
            tokens_contain(&head, "IF NOT EXISTS"));
}

/* The library has the best words for a name that no table can have. */
varve_status statement_take_new_table(struct statement *statement, const char **name,
                                      varve_error *err)
{
    varve_sql *sql = statement->sql;
    struct tokens ahead = statement->rest;
    struct written_name written;
    const char *namespace = names_current(sql);

    *name = NULL;
    TRY(statement_take_name(statement, &ahead, &written, err));
    if (names_are_elsewhere(sql, written))
        return VARVE_OK;

    const char *bare = written.parts[written.count - 1];
    const bool names_lake = ascii_is_word(slice_of_text(written.parts[0]), LAKE_DATABASE);
    if (written.count > 2 + (size_t)names_lake)
        return error_set(err, VARVE_INVALID,
                         "a name is namespace.name, and this one has more parts");
    namespace = written.count > 1 ? written.parts[written.count - 2] : namespace;
    if (!statement->only_parses)
        TRY(names_spell_new_namespace(sql, &namespace, &statement->arena, err));
    if (!statement->only_parses)
        TRY(confine_check_name(sql, namespace, err));
    statement->rest = ahead;
    *name = arena_format(&statement->arena, "%s.%s", namespace, bare);
    if (!*name)
        return error_no_memory(err);
    return may_have_twin(statement, bare) ? tables_spell_new(sql, name, &statement->arena, err)
                                          : VARVE_OK;
}

static varve_status take_setting(struct tokens *tokens, struct arena *arena, bool with_value,
                                 varve_property *out, varve_error *err)
{
    if (tokens_peek_name(tokens))
        TRY(tokens_take_path(tokens, arena, &out->name, err));
    else
        TRY(tokens_take_value(tokens, arena, &out->name, err));
    if (!with_value)
        return VARVE_OK;
    TRY(tokens_expect(tokens, "=", err));
    return tokens_take_value(tokens, arena, &out->value, err);
}

static bool is_same_setting(const char *a, const char *b)
{
    for (; *a && *b; a++, b++) {
        if (ascii_lower((uint8_t)*a) != ascii_lower((uint8_t)*b) &&
            !(strchr("-_", *a) && strchr("-_", *b)))
            return false;
    }
    return *a == *b;
}

static varve_status refuse_second_value(const struct setting_list *list, varve_error *err)
{
    const varve_property *last = &list->items[list->count - 1];

    for (const varve_property *earlier = list->items; earlier < last; earlier++) {
        if (is_same_setting(earlier->name, last->name) && strcmp(earlier->value, last->value) != 0)
            return error_set(err, VARVE_INVALID,
                             "%s is given twice, as '%s' and '%s'; a list is written ('a', 'b')",
                             last->name, earlier->value, last->value);
    }
    return VARVE_OK;
}

varve_status statement_take_settings(struct statement *statement, bool with_values,
                                     struct setting_list *out, varve_error *err)
{
    struct tokens inside;

    TRY(tokens_take_brackets(&statement->rest, &inside, err));
    TRY(ARENA_NEW(&statement->arena, out->items, (size_t)(inside.end - inside.next), err));
    out->count = 0;
    while (!tokens_at_end(&inside)) {
        TRY(take_setting(&inside, &statement->arena, with_values, &out->items[out->count++], err));

        /* Iceberg's own properties say where other engines put a table's files, and much else. */
        if (strchr(out->items[out->count - 1].name, '.'))
            TRY(confine_require(statement->sql, NEED_FREEDOM, out->items[out->count - 1].name,
                                err));
        if (with_values)
            TRY(refuse_second_value(out, err));
        if (!tokens_at_end(&inside))
            TRY(tokens_expect(&inside, ",", err));
    }
    return VARVE_OK;
}

varve_status statement_parse(struct statement *statement, const char *before,
                             const struct tokens *tokens, varve_error *err)
{
    duck_statement parsed = NULL;
    struct buf text = {0};

    buf_put_text(&text, before);
    tokens_put(tokens, &text);

    varve_status rc = buf_check(&text, err);
    if (rc == VARVE_OK)
        rc = duck_parse(statement->sql->connection, buf_text(&text), &parsed, err);
    duckdb_v2_sql_statement_destroy(&parsed);
    buf_reset(&text);
    return rc;
}

varve_status statement_tokenize(struct statement *statement, struct buf *text, struct tokens *out,
                                varve_error *err)
{
    const char *kept = text->failed ? NULL : arena_strdup(&statement->arena, buf_text(text));
    struct token_list list = {0};

    varve_status rc =
        kept ? token_list_read(statement->sql->connection, kept, &list, err) : error_no_memory(err);
    const struct token *items =
        arena_copy(&statement->arena, list.items, list.count * sizeof *list.items);
    if (rc == VARVE_OK && !items)
        rc = error_no_memory(err);
    if (rc == VARVE_OK)
        *out = (struct tokens){items, items + list.count};
    token_list_reset(&list);
    buf_reset(text);
    return rc;
}

varve_status statement_pass_on(struct statement *statement, varve_error *err)
{
    static const char *const defining[] = {"CREATE", "DROP", "ALTER", NULL};
    varve_sql *sql = statement->sql;

    if (statement->only_parses)
        return statement_parse(statement, "", &statement->whole, err);
    TRY(statement_check_passing_on(statement, err));
    sql->names.are_stale |= tokens_peek_any(&statement->whole, defining);

    const varve_status rc =
        query_run(sql, &(struct query){.select = statement->whole}, &statement->result, err);
    if (!statement->result.release)
        confine_note_state(sql);
    TRY(rc);
    return statement->result.release ? VARVE_OK : session_changed(sql, err);
}

varve_status statement_pass_on_text(struct statement *statement, struct buf *text, varve_error *err)
{
    TRY(statement_tokenize(statement, text, &statement->whole, err));
    return statement_pass_on(statement, err);
}
