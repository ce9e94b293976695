#include "sql/plan/holes.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "sql/rule/time_grain.h"

#define NAME_SIZE 48

/* No user's text has this, and a token's number follows. */
static void name_prefix(const varve_sql *sql, char out[NAME_SIZE])
{
    snprintf(out, NAME_SIZE, "$hole%.8s_", sql->key);
}

/* What a string in plain quotes or a number in plain digits says; nothing for another token. */
static struct slice plain_constant(const struct token *token)
{
    const struct slice text = token->text;

    if (token->type == DUCKDB_V2_TOKEN_TYPE_STRING_LITERAL && text.length > 1 &&
        text.data[0] == '\'' && text.data[text.length - 1] == '\'')
        return slice_of(text.data + 1, text.length - 2);
    for (size_t i = 0; i < text.length; i++) {
        if (!ascii_is_digit(text.data[i]) && text.data[i] != '.')
            return slice_of(NULL, 0);
    }
    return token->type == DUCKDB_V2_TOKEN_TYPE_NUMBER_LITERAL ? text : slice_of(NULL, 0);
}

struct digging {
    struct holes *holes;
    char prefix[NAME_SIZE];
    bool keeps_numbers; /* Rules read the number that a window's rank is compared with. */
};

static int compare_place(const void *place, const void *token)
{
    const uint8_t *start = ((const struct token *)token)->text.data;

    return ((const uint8_t *)place > start) - ((const uint8_t *)place < start);
}

/* Says no only when out of memory, like the next two. */
static enum verdict dig_constant(json_t *node, void *context)
{
    const struct digging *self = context;
    struct holes *holes = self->holes;
    const json_t *place = json_object_get(node, "query_location");
    char name[2 * NAME_SIZE];

    if (!tree_is_class(node, "CONSTANT"))
        return tree_is_class(node, "TYPE") ? VERDICT_YES : VERDICT_LOOK_INSIDE;
    if (!json_is_integer(place) || (size_t)json_integer_value(place) >= holes->written.length)
        return VERDICT_YES;

    /* The parser folds a minus sign into its number. */
    const struct token *token =
        bsearch(holes->written.data + json_integer_value(place), holes->tokens, holes->token_count,
                sizeof *token, compare_place);
    if (!token || token == holes->tokens || !plain_constant(token).data ||
        !slice_equal(plain_constant(token),
                     slice_of_text(tree_text(json_object_get(node, "literal"), "text"))) ||
        (token->type == DUCKDB_V2_TOKEN_TYPE_NUMBER_LITERAL &&
         (self->keeps_numbers || token[-1].text.data[token[-1].text.length - 1] == '-')))
        return VERDICT_YES;
    holes->is_hole[token - holes->tokens] = true;
    snprintf(name, sizeof name, "%s%td", self->prefix + 1, token - holes->tokens);
    return tree_replace(node, json_pack("{ssssss}", "class", "PARAMETER", "type", "VALUE_PARAMETER",
                                        "identifier", name))
               ? VERDICT_YES
               : VERDICT_NO;
}

static enum verdict dig_queries(json_t *node, void *context);

/* Takes an operand that is constant as a whole, and none that is part of a function of a column. */
static enum verdict dig_condition(json_t *node, void *context)
{
    /* A time of day decides how finely the scan must group. */
    if (time_is_cast_to(json_object_get(node, "left"), "TIME"))
        return VERDICT_YES;
    if (tree_is_class(node, "CONJUNCTION") || tree_is_class(node, "COMPARISON") ||
        tree_is_class(node, "BETWEEN") || tree_is(node, "COMPARE_IN") ||
        tree_is(node, "COMPARE_NOT_IN") || tree_is(node, "OPERATOR_NOT"))
        return VERDICT_LOOK_INSIDE;
    return tree_all(node, tree_all(node, tree_judge_pure, NULL) ? dig_constant : dig_queries,
                    context)
               ? VERDICT_YES
               : VERDICT_NO;
}

/* A select list is left whole, since its columns are named after their text. */
static enum verdict dig_queries(json_t *node, void *context)
{
    if (!tree_is(node, "SELECT_NODE"))
        return VERDICT_LOOK_INSIDE;
    return tree_all(json_object_get(node, "cte_map"), dig_queries, context) &&
                   tree_all(json_object_get(node, "from_table"), dig_queries, context) &&
                   tree_all(json_object_get(node, "where_clause"), dig_condition, context)
               ? VERDICT_YES
               : VERDICT_NO;
}

/* Of the outermost query alone: rules read the limit of a subquery. */
static bool dig_limit(json_t *query, struct digging *self)
{
    json_t *modifier = tree_modifier(query, "LIMIT_MODIFIER");
    json_t *bounds[] = {json_object_get(modifier, "limit"), json_object_get(modifier, "offset")};
    int64_t number;

    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        if (tree_integer(bounds[i], &number) && dig_constant(bounds[i], self) == VERDICT_NO)
            return false;
    }
    return true;
}

varve_status holes_make(const varve_sql *sql, const struct tokens *query, json_t *root,
                        struct arena *arena, struct holes *out, varve_error *err)
{
    const struct slice text = tokens_text(query);
    const size_t count = (size_t)(query->end - query->next);
    const uint8_t *copy = arena_copy(arena, text.data, text.length);
    struct digging self = {out, .keeps_numbers = tokens_contain(query, "OVER")};

    if (!copy)
        return error_no_memory(err);
    TRY(ARENA_NEW(arena, out->tokens, count, err));
    TRY(ARENA_NEW(arena, out->is_hole, count, err));
    out->written = slice_of(copy, text.length);
    out->token_count = count;
    for (size_t i = 0; i < count; i++) {
        out->tokens[i] = query->next[i];
        out->tokens[i].text.data = copy + (query->next[i].text.data - text.data);
    }
    name_prefix(sql, self.prefix);
    if (!tree_all(root, dig_queries, &self) || !dig_limit(tree_query(root), &self))
        return error_no_memory(err);
    return VARVE_OK;
}

bool holes_fit(const struct holes *holes, const struct tokens *query)
{
    if (!holes->token_count || holes->token_count != (size_t)(query->end - query->next))
        return false;
    for (size_t i = 0; i < holes->token_count; i++) {
        const struct token *known = &holes->tokens[i];
        const struct token *given = &query->next[i];

        if (holes->is_hole[i] ? given->type != known->type || !plain_constant(given).data
                              : !slice_equal(given->text, known->text))
            return false;
    }
    return true;
}

void holes_fill(const varve_sql *sql, const struct holes *holes, const char *text,
                const struct tokens *query, struct buf *out)
{
    char prefix[NAME_SIZE];

    name_prefix(sql, prefix);
    for (const char *hole; holes->token_count && (hole = strstr(text, prefix));) {
        char *after;
        const size_t token = strtoul(hole + strlen(prefix), &after, 10);

        if (token >= holes->token_count)
            break;
        buf_put(out, text, (size_t)(hole - text));
        buf_put(out, query->next[token].text.data, query->next[token].text.length);
        text = after;
    }
    buf_put_text(out, text);
}
