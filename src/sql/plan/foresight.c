#include "sql/plan/foresight.h"

#include <stdio.h>

#include "base/ascii.h"
#include "base/mem.h"

#define MAX_DEPTH 64

static bool is_in_word(char c)
{
    return ascii_is_letter((uint8_t)c) || ascii_is_digit((uint8_t)c) || c == '_' ||
           (uint8_t)c > 127;
}

static const char *past(const char *text, const char *end)
{
    const char *found = strstr(text, end);

    return found ? found + strlen(end) : text + strlen(text);
}

/* A word, something in quotes, or one other character. Empty at the end. */
static struct slice take_token(const char **text)
{
    const char *start = *text;

    for (;;) {
        if (ascii_is_space((uint8_t)*start))
            start++;
        else if (strncmp(start, "--", 2) == 0)
            start = past(start, "\n");
        else if (strncmp(start, "/*", 2) == 0)
            start = past(start + 2, "*/");
        else
            break;
    }

    const char *end = start + (*start != '\0');
    if (*start == '\'' || *start == '"')
        end = past(end, *start == '"' ? "\"" : "'");
    while (is_in_word(*start) && is_in_word(*end))
        end++;
    *text = end;
    return slice_of(start, (size_t)(end - start));
}

static bool is_among(struct slice word, const char *const *words)
{
    while (*words && !ascii_is_word(word, *words))
        words++;
    return *words != NULL;
}

#define IS_ONE_OF(word, ...) is_among(word, (const char *const[]){__VA_ARGS__, NULL})

static bool is_quoted(struct slice token, uint8_t quote)
{
    return token.length > 2 && token.data[0] == quote && token.data[token.length - 1] == quote;
}

static struct slice unquoted(struct slice token, uint8_t quote)
{
    return is_quoted(token, quote) ? slice_of(token.data + 1, token.length - 2) : token;
}

static bool is_name(struct slice token)
{
    return is_quoted(token, '"') || (token.length && is_in_word((char)token.data[0]));
}

/* Reads `namespace.table` or `latest('name')`. */
static bool read_source(const char *text, struct foreseen_table *out)
{
    const struct slice first = take_token(&text);
    const struct slice second = take_token(&text);
    const struct slice third = take_token(&text);
    int length = 0;

    out->is_selective = ascii_is_word(second, ".");
    if (ascii_is_word(first, "latest") && ascii_is_word(second, "(") && is_quoted(third, '\'')) {
        length = snprintf(out->name, sizeof out->name, "%.*s", SLICE_WHOLE(unquoted(third, '\'')));
    } else if (out->is_selective && is_name(first) && is_name(third) &&
               !IS_ONE_OF(take_token(&text), ".", "(") &&
               !IS_ONE_OF(unquoted(first, '"'), "information_schema", "pg_catalog", "main",
                          "memory", "system", "temp")) {
        length = snprintf(out->name, sizeof out->name, "%.*s.%.*s",
                          SLICE_WHOLE(unquoted(first, '"')), SLICE_WHOLE(unquoted(third, '"')));
    }
    return length > 0 && (size_t)length < sizeof out->name;
}

static size_t add_source(const char *text, struct foreseen_table *tables, size_t count)
{
    struct foreseen_table found;
    size_t at = 0;

    if (!read_source(text, &found))
        return count;
    while (at < count && strcmp(tables[at].name, found.name) != 0)
        at++;
    if (at < count)
        tables[at].is_selective |= found.is_selective;
    else if (count < FORESIGHT_MAX_TABLES)
        tables[count++] = found;
    return count;
}

size_t foresee_tables(const char *text, struct foreseen_table out[FORESIGHT_MAX_TABLES])
{
    /* In other parentheses FROM belongs to a function, such as extract. */
    bool is_query[MAX_DEPTH] = {true};
    struct slice previous = {0};
    bool narrows = false;
    size_t depth = 0;
    size_t count = 0;

    for (struct slice token; (token = take_token(&text)).length; previous = token) {
        if (ascii_is_word(token, ";") || (ascii_is_word(token, "(") && ++depth == MAX_DEPTH))
            break;
        if (ascii_is_word(previous, "("))
            is_query[depth] = IS_ONE_OF(token, "SELECT", "FROM", "WITH");
        if (ascii_is_word(token, ")") && depth > 0)
            depth--;
        narrows |= IS_ONE_OF(token, "WHERE", "JOIN", "LIMIT", "FETCH");
        if (is_query[depth] && IS_ONE_OF(token, "FROM", "JOIN") &&
            !ascii_is_word(previous, "DISTINCT"))
            count = add_source(text, out, count);
    }
    for (size_t i = 0; i < count; i++)
        out[i].is_selective &= narrows;
    return count;
}
