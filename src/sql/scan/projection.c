/* Here VARVE_INVALID means that the query is no projection. */
#include "sql/scan/projection.h"

#include <strings.h>

#include "base/mem.h"
#include "sql/duck/tokens.h"
#include "sql/scan/function.h"

#define MAX_DEPTH 8

struct item {
    const char *table; /* NULL if the name is not qualified. */
    const char *name;  /* NULL for a star. */
    const char *alias;
};

struct projection {
    struct item *items;
    size_t item_count;
    const struct projection *from; /* NULL for the read. */
    const char *from_name;         /* May be NULL. */
    bool has_filter;
};

static bool peek_any(const struct tokens *tokens, const char *const *phrases, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (tokens_peek(tokens, phrases[i]))
            return true;
    }
    return false;
}

static bool has_more_than_expressions(const struct tokens *tokens)
{
    static const char *const clauses[] = {
        "SELECT", "FROM",      "VALUES", "TABLE",   "GROUP", "HAVING",   "WINDOW",   "QUALIFY",
        "ORDER",  "LIMIT",     "OFFSET", "FETCH",   "FOR",   "USING",    "UNION",    "TABLESAMPLE",
        "EXCEPT", "INTERSECT", "PIVOT",  "UNPIVOT", "SHOW",  "DESCRIBE", "SUMMARIZE"};

    for (struct tokens rest = *tokens; !tokens_at_end(&rest); rest.next++) {
        if (peek_any(&rest, clauses, COUNT_OF(clauses)))
            return true;
    }
    return false;
}

/* DuckDB offers the scan every term of such a condition. The functions are those in which it
 * spells an interval. */
static bool is_plain_condition(const struct tokens *condition)
{
    static const char *const before_brackets[] = {
        "AND",   "OR",       "NOT",     "IN",       "BETWEEN",    "CAST",      "now",
        "trunc", "to_weeks", "to_days", "to_hours", "to_minutes", "to_seconds"};

    for (struct tokens rest = *condition; !tokens_at_end(&rest); rest.next++) {
        const struct tokens after = {rest.next + 1, rest.end};

        if (tokens_peek_name(&rest) && tokens_peek(&after, "(") &&
            !peek_any(&rest, before_brackets, COUNT_OF(before_brackets)))
            return false;
    }
    return !has_more_than_expressions(condition);
}

/* latest() is a macro, and a term that could raise an error, as arithmetic and casts can, stays
 * outside it without being offered. So there must be no second term, nor a way to derive one. */
static bool is_one_term(struct tokens condition)
{
    if (tokens_contain(&condition, "AND") || tokens_contain(&condition, "OR"))
        return false;
    while (tokens_peek_name(&condition)) {
        condition.next++;
        if (!tokens_accept(&condition, "."))
            return tokens_peek(&condition, "=") || tokens_peek(&condition, "IN");
    }
    return false;
}

static varve_status read_item(struct tokens *tokens, struct arena *arena, struct item *out)
{
    static const char *const constants[] = {"NULL", "TRUE", "FALSE"};

    if (tokens_accept(tokens, "*"))
        return VARVE_OK;
    if (peek_any(tokens, constants, COUNT_OF(constants)))
        return VARVE_INVALID;
    TRY(tokens_take_name(tokens, arena, &out->name, NULL));
    if (tokens_accept(tokens, ".")) {
        out->table = out->name;
        TRY(tokens_take_name(tokens, arena, &out->name, NULL));
    }
    out->alias = out->name;
    return tokens_accept(tokens, "AS") ? tokens_take_name(tokens, arena, &out->alias, NULL)
                                       : VARVE_OK;
}

static varve_status read_items(struct tokens *tokens, struct arena *arena, struct projection *out)
{
    if (!tokens_accept(tokens, "SELECT")) {
        out->item_count = 1;
        return ARENA_NEW(arena, out->items, 1, NULL);
    }

    struct tokens list = tokens_take_until(tokens, "FROM");
    TRY(ARENA_NEW(arena, out->items, (size_t)(list.end - list.next) / 2 + 1, NULL));
    do {
        TRY(read_item(&list, arena, &out->items[out->item_count++]));
    } while (tokens_accept(&list, ","));
    return tokens_expect_end(&list, NULL);
}

static varve_status read_select(struct tokens *tokens, unsigned depth, struct arena *arena,
                                const struct projection **out);

static varve_status read_source(struct tokens *tokens, unsigned depth, struct arena *arena,
                                struct projection *out)
{
    struct tokens inside;

    if (tokens_peek(tokens, "(")) {
        TRY(tokens_take_brackets(tokens, &inside, NULL));
        return read_select(&inside, depth + 1, arena, &out->from);
    }
    if (tokens_peek(tokens, "latest (") || tokens_peek(tokens, SCAN_FUNCTION " (")) {
        tokens->next++;
        TRY(tokens_take_brackets(tokens, &inside, NULL));
        return has_more_than_expressions(&inside) ? VARVE_INVALID : VARVE_OK;
    }
    TRY(tokens_take_name(tokens, arena, &out->from_name, NULL));
    TRY(tokens_expect(tokens, ".", NULL));
    return tokens_take_name(tokens, arena, &out->from_name, NULL);
}

static varve_status read_select(struct tokens *tokens, unsigned depth, struct arena *arena,
                                const struct projection **out)
{
    struct projection *select;

    if (depth == MAX_DEPTH)
        return VARVE_INVALID;
    TRY(ARENA_NEW(arena, select, 1, NULL));
    TRY(read_items(tokens, arena, select));
    TRY(tokens_expect(tokens, "FROM", NULL));

    const bool reads_macro = tokens_peek(tokens, "latest (");
    TRY(read_source(tokens, depth, arena, select));
    if (tokens_accept(tokens, "AS") ||
        (!tokens_at_end(tokens) && tokens->next->type == DUCKDB_V2_TOKEN_TYPE_IDENTIFIER))
        TRY(tokens_take_name(tokens, arena, &select->from_name, NULL));

    select->has_filter = !select->from && tokens_accept(tokens, "WHERE");
    if (select->has_filter ? !is_plain_condition(tokens) : !tokens_at_end(tokens))
        return VARVE_INVALID;
    if (select->has_filter && reads_macro && !is_one_term(*tokens))
        return VARVE_INVALID;
    *out = select;
    return VARVE_OK;
}

varve_status projection_read(varve_sql *sql, const char *text, struct arena *arena,
                             const struct projection **out, varve_error *err)
{
    struct token_list list = {0};

    /* A view or a macro could stand between the query and the read. */
    *out = NULL;
    if (sql->has_own_objects || sql->macros.count)
        return VARVE_OK;

    varve_status rc = token_list_read(sql->connection, text, &list, err);
    if (rc == VARVE_OK && list.count) {
        struct tokens all = {list.items, list.items + list.count};

        if (read_select(&all, 0, arena, out) == VARVE_NO_MEMORY)
            rc = error_no_memory(err);
    }
    token_list_reset(&list);
    return rc;
}

/* The columns of a step, each of which is one of the binding's. */
struct columns {
    const char **names;
    size_t *sources;
    size_t count;
};

static varve_status columns_new(struct arena *arena, size_t most, struct columns *out)
{
    out->count = 0;
    TRY(ARENA_NEW(arena, out->names, most, NULL));
    return ARENA_NEW(arena, out->sources, most, NULL);
}

static void columns_add(struct columns *columns, const char *name, size_t source)
{
    columns->names[columns->count] = name;
    columns->sources[columns->count++] = source;
}

static varve_status add_item(const struct projection *select, const struct item *item,
                             const struct columns *from, struct columns *out)
{
    size_t matches = 0;

    if (item->table && (!select->from_name || strcasecmp(item->table, select->from_name) != 0))
        return VARVE_INVALID;
    for (size_t i = 0; i < from->count; i++) {
        if (!item->name)
            columns_add(out, from->names[i], from->sources[i]);
        else if (strcasecmp(item->name, from->names[i]) == 0 && matches++ == 0)
            columns_add(out, item->alias, from->sources[i]);
    }
    return !item->name || matches == 1 ? VARVE_OK : VARVE_INVALID;
}

static varve_status resolve(const struct projection *select, const struct binding *binding,
                            struct arena *arena, struct columns *out)
{
    struct columns from;
    size_t most = 0;

    if (select->has_filter && (!binding->took_filter_over || binding->declined_filter))
        return VARVE_INVALID;
    if (select->from) {
        TRY(resolve(select->from, binding, arena, &from));
    } else {
        TRY(columns_new(arena, binding->column_count, &from));
        for (size_t i = 0; i < binding->column_count; i++)
            columns_add(&from, binding->columns[i].name, i);
    }

    for (size_t i = 0; i < select->item_count; i++)
        most += select->items[i].name ? 1 : from.count;
    TRY(columns_new(arena, most, out));
    for (size_t i = 0; i < select->item_count; i++)
        TRY(add_item(select, &select->items[i], &from, out));
    return VARVE_OK;
}

varve_status projection_resolve(const struct projection *projection, const struct binding *binding,
                                struct arena *arena, size_t **columns, size_t *count,
                                varve_error *err)
{
    struct columns result = {0};

    const varve_status rc = resolve(projection, binding, arena, &result);
    *columns = result.sources;
    *count = rc == VARVE_OK ? result.count : 0;
    return rc == VARVE_NO_MEMORY ? error_no_memory(err) : VARVE_OK;
}
