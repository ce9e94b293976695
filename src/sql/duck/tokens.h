/* DuckDB's tokens, and a cursor from which our own statements are parsed. */
#ifndef SQL_DUCK_TOKENS_H
#define SQL_DUCK_TOKENS_H

#include "base/arena.h"
#include "sql/duck/duck.h"

struct token {
    DUCKDB_V2_TOKEN_TYPE type;
    struct slice text; /* As written, quotes included. */
};

/* The tokens of some text, comments left out. All zero is empty. */
struct token_list {
    struct token *items;
    size_t count;
    size_t capacity;
    bool ends_in_block_comment;
};

/* The tokens borrow `text`. */
varve_status token_list_read(duck_connection connection, const char *text, struct token_list *out,
                             varve_error *err);
void token_list_reset(struct token_list *list);

/* What is left to parse. Copy it to look ahead.
 *
 * A `phrase` is one or more words or signs with single spaces between them, such as "IF NOT EXISTS"
 * or "AT (". It matches in any case, and never a quoted name. */
struct tokens {
    const struct token *next;
    const struct token *end;
};

static inline struct tokens token_list_all(const struct token_list *list)
{
    return (struct tokens){list->items, list->count ? list->items + list->count : list->items};
}

static inline bool tokens_at_end(const struct tokens *tokens)
{
    return tokens->next == tokens->end;
}

/* The text from the first token left to the last. */
struct slice tokens_text(const struct tokens *tokens);

/* Adds that text to generated SQL. */
void tokens_put(const struct tokens *tokens, struct buf *out);

bool tokens_peek(const struct tokens *tokens, const char *phrase);
bool tokens_accept(struct tokens *tokens, const char *phrase);

/* Whether any of the phrases, which end with NULL, comes next. */
bool tokens_peek_any(const struct tokens *tokens, const char *const *phrases);
varve_status tokens_expect(struct tokens *tokens, const char *phrase, varve_error *err);
varve_status tokens_expect_end(const struct tokens *tokens, varve_error *err);

/* A syntax error that says what was `wanted` and what was found. */
varve_status tokens_unexpected(const struct tokens *tokens, const char *wanted, varve_error *err);

/* Whether the phrase occurs at any depth. */
bool tokens_contain(const struct tokens *tokens, const char *phrase);

/* Takes everything before the first `phrase` outside brackets, or before a closing bracket that
 * has no opening one, or else all that is left. `phrase` may be NULL. */
struct tokens tokens_take_until(struct tokens *tokens, const char *phrase);

/* Takes "(", what is inside and ")". */
varve_status tokens_take_brackets(struct tokens *tokens, struct tokens *inside, varve_error *err);

/* Takes $1 or $name, if one comes next, and gives what follows the sign. */
bool tokens_accept_parameter(struct tokens *tokens, struct slice *name);

/* Whether a word or a quoted name comes next. */
bool tokens_peek_name(const struct tokens *tokens);

/* These give text without its quotes. The second takes names joined by dots. */
varve_status tokens_take_name(struct tokens *tokens, struct arena *arena, const char **name,
                              varve_error *err);
varve_status tokens_take_path(struct tokens *tokens, struct arena *arena, const char **path,
                              varve_error *err);

/* Takes the value of a setting: a string, a word, a number with or without a unit, INTERVAL '...',
 * or a list of these in brackets, which is joined by commas. */
varve_status tokens_take_value(struct tokens *tokens, struct arena *arena, const char **value,
                               varve_error *err);

#endif
