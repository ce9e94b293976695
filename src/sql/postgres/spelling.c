/* Literals, operators and names of types that DuckDB would refuse, or read otherwise. Respelling
 * what has been respelled changes nothing. */
#include "base/cursor.h"
#include "base/mem.h"
#include "sql/postgres/postgres.h"

/* So that odd text cannot take quadratic time. */
#define MOST_LOOKED_AT 200

struct speller {
    const struct token *first; /* Of the statement. */
    struct tokens rest;
    const char *copied; /* Up to here the text is in `out`. */
    struct buf *out;
};

/* Drops the tokens before `end`. What is added to `out` next takes their place. */
static void replace_until(struct speller *self, const struct token *end)
{
    buf_put(self->out, self->copied,
            (size_t)((const char *)self->rest.next->text.data - self->copied));
    buf_put_byte(self->out, ' ');
    self->copied = (const char *)end[-1].text.data + end[-1].text.length;
    self->rest.next = end;
}

static bool replace(struct speller *self, const char *phrase, const char *with)
{
    struct tokens ahead = self->rest;

    if (!tokens_accept(&ahead, phrase))
        return false;
    replace_until(self, ahead.next);
    buf_put_text(self->out, with);
    return true;
}

static bool follows(const struct speller *self, const struct token *token, const char *phrase)
{
    return token > self->first && tokens_peek(&(struct tokens){token - 1, self->rest.end}, phrase);
}

static struct tokens near(const struct speller *self)
{
    return (struct tokens){self->rest.next,
                           self->rest.next + MIN(MOST_LOOKED_AT, self->rest.end - self->rest.next)};
}

/* Whether `end` is in brackets that follow one of these names. */
static bool is_in_call(const struct speller *self, const struct token *end,
                       const char *const *openings)
{
    const struct token *at = end;

    for (size_t depth = 1; depth;) {
        if (at - self->first < 2 || end - at > MOST_LOOKED_AT)
            return false;
        at--;
        depth += (size_t)(at->text.data[0] == ')') - (size_t)(at->text.data[0] == '(');
    }
    return tokens_peek_any(&(struct tokens){at - 1, end}, openings);
}

/* Takes a string in plain quotes, and gives what is between them, with quotes still doubled. */
static bool take_string(struct tokens *tokens, struct slice *out)
{
    const struct slice text = tokens_at_end(tokens) ? slice_of(NULL, 0) : tokens->next->text;

    if (text.length < 2 || text.data[0] != '\'' || text.data[text.length - 1] != '\'')
        return false;
    *out = slice_of(text.data + 1, text.length - 2);
    tokens->next++;
    return true;
}

/* Arrays. */

static bool put_element(struct cursor *in, bool is_bytes, struct buf *out)
{
    const bool is_quoted = cursor_take(in, '"');
    struct buf text = {0};

    while (!cursor_done(in) && !strchr(is_quoted ? "\"" : ",{}", cursor_peek(in))) {
        if (cursor_take(in, '\\') && cursor_done(in))
            break;
        buf_put_byte(&text, *in->at++);
    }

    const struct slice value = is_quoted ? buf_slice(&text) : ascii_trim(buf_slice(&text));
    const bool is_whole = is_quoted ? cursor_take(in, '"') : value.length > 0;
    if (!is_quoted && ascii_is_word(value, "NULL"))
        buf_put_text(out, "NULL");
    else if (is_bytes && slice_starts_with(value, slice_of_text("\\x")))
        buf_put_format(out, "unhex('%.*s')",
                       SLICE_WHOLE(slice_of(value.data + 2, value.length - 2)));
    else
        buf_put_format(out, "'%.*s'", SLICE_WHOLE(value));
    out->failed |= text.failed;
    buf_reset(&text);
    return is_whole;
}

/* Adds {a,"b"} as 'a','b', and inner arrays as lists. Gives the depth, or 0 if it is no array. */
static size_t put_elements(struct slice literal, bool is_bytes, struct buf *out)
{
    struct cursor in = cursor_of(ascii_trim(literal));
    size_t depth = 1;
    size_t deepest = 1;

    if (!cursor_take(&in, '{'))
        return 0;
    while (depth && !cursor_done(&in)) {
        if (cursor_take(&in, '{')) {
            depth++;
            deepest = MAX(deepest, depth);
            buf_put_byte(out, '[');
        } else if (cursor_take(&in, '}')) {
            buf_put_text(out, --depth ? "]" : "");
        } else if (cursor_peek(&in) == ',' || ascii_is_space(cursor_peek(&in))) {
            buf_put_byte(out, *in.at++);
        } else if (!put_element(&in, is_bytes, out)) {
            return 0;
        }
    }
    return !depth && cursor_done(&in) ? deepest : 0;
}

/* Takes the words and brackets of a type, if [] follows them. */
static bool take_array_type(struct tokens *tokens, struct tokens *type)
{
    struct tokens ahead = *tokens;
    struct tokens inside;

    if (!tokens_accept(&ahead, "::") || !tokens_peek_name(&ahead))
        return false;
    tokens_accept(&ahead, "pg_catalog .");
    type->next = ahead.next;
    ahead.next += !tokens_at_end(&ahead);
    while (tokens_accept(&ahead, "PRECISION") || tokens_accept(&ahead, "VARYING") ||
           tokens_accept(&ahead, "WITH TIME ZONE") || tokens_accept(&ahead, "WITHOUT TIME ZONE"))
        continue;
    if (tokens_peek(&ahead, "("))
        status_ignore(tokens_take_brackets(&ahead, &inside, NULL));
    type->end = ahead.next;
    if (!tokens_peek(&ahead, "[ ]"))
        return false;
    while (tokens_accept(&ahead, "[ ]"))
        continue;
    *tokens = ahead;
    return true;
}

/* `= ANY ('{1,2}')` becomes IN, whose items take the other side's type, and which the scan can
 * apply. Any other array needs its cast. */
static bool respell_array(struct speller *self)
{
    struct tokens ahead = near(self);
    const bool is_in = tokens_accept(&ahead, "= ANY (");
    const bool is_not_in =
        !is_in && (tokens_accept(&ahead, "<> ALL (") || tokens_accept(&ahead, "!= ALL ("));
    struct tokens type = {0};
    struct buf items = {0};
    struct slice literal;

    if (!take_string(&ahead, &literal))
        return false;

    const bool has_type = take_array_type(&ahead, &type);
    const bool is_list = (is_in || is_not_in) && tokens_accept(&ahead, ")");
    if (is_in || is_not_in ? !is_list : !has_type)
        return false;

    const size_t depth = put_elements(literal, has_type && tokens_peek(&type, "BYTEA"), &items);
    if (depth)
        replace_until(self, ahead.next);
    if (depth && is_list && (!has_type || tokens_peek(&type, "VARCHAR"))) {
        buf_put_format(self->out, "%sIN (%s)", is_in ? "" : "NOT ",
                       items.length ? buf_text(&items) : "SELECT NULL WHERE false");
    } else if (depth) {
        buf_put_format(self->out, "%s[%s]::",
                       is_in       ? "= ANY ("
                       : is_not_in ? "<> ALL ("
                                   : "",
                       buf_text(&items));
        tokens_put(&type, self->out);
        for (size_t i = 0; i < depth; i++)
            buf_put_text(self->out, "[]");
        buf_put_text(self->out, is_list ? ")" : "");
    }
    self->out->failed |= items.failed;
    buf_reset(&items);
    return depth > 0;
}

/* Other strings. */

/* Such as "1 day" or "5m": a number, and a word straight after it. */
static bool is_interval(struct slice text)
{
    struct cursor in = cursor_of(ascii_trim(text));

    cursor_take_sign(&in);
    if (!cursor_take_digits(&in).length)
        return false;
    if (cursor_take(&in, '.'))
        cursor_take_digits(&in);

    const bool has_space = cursor_take(&in, ' ');
    return ascii_is_letter(cursor_peek(&in)) && (has_space || ascii_lower(cursor_peek(&in)) != 'e');
}

static bool respell_string(struct speller *self)
{
    const struct token *token = self->rest.next;
    struct tokens ahead = self->rest;
    struct slice text;

    if (!take_string(&ahead, &text))
        return false;
    if (slice_starts_with(text, slice_of_text("\\x")) && tokens_accept(&ahead, ":: BYTEA")) {
        replace_until(self, ahead.next);
        buf_put_format(self->out, "unhex('%.*s')", (int)text.length - 2, text.data + 2);
    } else if ((follows(self, token, "-") || follows(self, token, "+")) && is_interval(text) &&
               !tokens_peek(&ahead, "::")) {
        replace_until(self, ahead.next);
        buf_put_format(self->out, "'%.*s'::INTERVAL", SLICE_WHOLE(text));
    } else if ((follows(self, token, "LIKE") || follows(self, token, "ILIKE")) &&
               memchr(text.data, '\\', text.length)) {
        tokens_accept(&ahead, ":: VARCHAR");
        if (tokens_peek_any(&ahead, (const char *const[]){"ESCAPE", "||", "::", NULL}))
            return false;
        replace_until(self, ahead.next);
        buf_put_format(self->out, "'%.*s' ESCAPE '\\'", SLICE_WHOLE(text));
    } else {
        return false;
    }
    return true;
}

static void put_regular_expression(struct slice pattern, struct buf *out)
{
    bool is_in_class = false;

    for (struct cursor in = cursor_of(pattern); !cursor_done(&in);) {
        const uint8_t byte = *in.at++;

        if (byte == '\\' && !cursor_done(&in) && cursor_peek(&in) != '\'') {
            buf_put(out, in.at++ - 1, 2);
        } else if (is_in_class && byte == '[' && cursor_peek(&in) == ':') {
            buf_put_byte(out, byte);
            while (!cursor_done(&in) && in.at[-1] != ']')
                buf_put_byte(out, *in.at++);
        } else if (is_in_class || byte == '[') {
            is_in_class = byte != ']';
            buf_put_byte(out, byte);
        } else if (byte == '%' || byte == '_') {
            buf_put_text(out, byte == '%' ? ".*" : ".");
        } else {
            buf_put_text(out, strchr(".^$", byte) ? "\\" : "");
            buf_put_byte(out, byte);
        }
    }
}

/* DuckDB's SIMILAR TO takes a regular expression. */
static bool respell_similar(struct speller *self)
{
    struct tokens ahead = self->rest;
    const bool is_negated = tokens_accept(&ahead, "NOT");
    struct slice pattern;

    if (!tokens_accept(&ahead, "SIMILAR TO") || !take_string(&ahead, &pattern))
        return false;
    tokens_accept(&ahead, ":: VARCHAR");
    if (tokens_peek_any(&ahead, (const char *const[]){"ESCAPE", "||", "::", NULL}))
        return false;
    replace_until(self, ahead.next);
    buf_put_format(self->out, "%s '(?s)^(?:", is_negated ? "!~" : "~");
    put_regular_expression(pattern, self->out);
    buf_put_text(self->out, ")$'");
    return true;
}

/* PostgreSQL reads UTC+2 as POSIX does, as two hours west. So do the zones of Etc. */
static bool respell_zone(struct speller *self)
{
    static const char *const leads[] = {"TIME ZONE",      "timezone =", "timezone TO",
                                        "\"TimeZone\" =", "timezone (", NULL};
    const struct token *token = self->rest.next;
    struct tokens ahead = self->rest;
    struct slice zone;
    int32_t hours;

    if (token - self->first < 2 || !take_string(&ahead, &zone) || zone.length < 5 ||
        !tokens_peek_any(&(struct tokens){token - 2, token}, leads))
        return false;

    const struct slice name = slice_of(zone.data, 3);
    struct cursor in = cursor_of(slice_of(zone.data + 4, zone.length - 4));
    if ((!ascii_is_word(name, "UTC") && !ascii_is_word(name, "GMT")) ||
        !strchr("+-", zone.data[3]) || !cursor_take_number(&in, 1, 2, &hours) ||
        (!cursor_done(&in) && !ascii_is_word(cursor_rest(&in), ":00")))
        return false;
    replace_until(self, ahead.next);
    buf_put_format(self->out, "'Etc/GMT%c%d'", zone.data[3], (int)hours);
    return true;
}

/* Division. DuckDB's // is PostgreSQL's /, but the planner knows / better, and only that divides an
 * interval. So it stays where one side is plainly no integer in PostgreSQL. */

static const char *const inexact_calls[] = {
    "avg (", "date_part (", "epoch (", "exp (",  "extract (", "floor (", "ln (",
    "pow (", "power (",     "round (", "sqrt (", "stddev (",  "sum (",   NULL};

static bool is_fraction(const struct token *token)
{
    return token->type == DUCKDB_V2_TOKEN_TYPE_NUMBER_LITERAL &&
           memchr(token->text.data, '.', token->text.length);
}

static bool ends_in_no_integer(const struct speller *self, const struct token *sign)
{
    static const char *const casts[] = {":: FLOAT",   ":: FLOAT8",   ":: DOUBLE", ":: REAL",
                                        ":: NUMERIC", ":: INTERVAL", NULL};
    const struct token *at = sign - 1;

    if (!follows(self, sign, ")"))
        return is_fraction(at) ||
               (at > self->first && tokens_peek_any(&(struct tokens){at - 1, sign}, casts)) ||
               (at->type == DUCKDB_V2_TOKEN_TYPE_STRING_LITERAL && follows(self, at, "INTERVAL"));
    return is_in_call(self, at, inexact_calls);
}

static bool respell_division(struct speller *self)
{
    struct tokens ahead = self->rest;

    if (!tokens_accept(&ahead, "/") || tokens_at_end(&ahead) || self->rest.next == self->first)
        return false;

    /* A cast may make an integer of what is on the right. */
    const bool is_cast = tokens_peek(&(struct tokens){ahead.next + 1, ahead.end}, "::");
    return !(is_fraction(ahead.next) && !is_cast) && !ends_in_no_integer(self, self->rest.next) &&
           replace(self, "/", "// ");
}

/* Names. */

static bool is_in_column_list(const struct speller *self)
{
    static const char *const starts[] = {"CREATE TABLE",
                                         "CREATE TEMP TABLE",
                                         "CREATE TEMPORARY TABLE",
                                         "CREATE OR REPLACE TABLE",
                                         "ALTER TABLE",
                                         NULL};
    static const char *const before_names[] = {"(", ",", "ADD", "COLUMN", NULL};
    const struct token *type = self->rest.next;

    return type - self->first > 3 &&
           tokens_peek_any(&(struct tokens){type - 2, type}, before_names) &&
           tokens_peek_name(&(struct tokens){type - 1, type}) && !follows(self, type, "COLUMN") &&
           !follows(self, type, "SELECT") && !tokens_peek(&self->rest, "name") &&
           tokens_peek_any(&(struct tokens){self->first, type}, starts);
}

/* DuckDB's FLOAT has 32 bits, and its NUMERIC three decimals. */
static bool respell_type(struct speller *self)
{
    static const char *const types[][2] = {{"name", "VARCHAR"},
                                           {"jsonb", "JSON"},
                                           {"float", "DOUBLE"},
                                           {"numeric", "DECIMAL(38, 12)"},
                                           {"decimal", "DECIMAL(38, 12)"}};
    static const char *const casts[] = {"CAST (", "TRY_CAST (", NULL};
    struct tokens ahead = self->rest;

    if (!follows(self, ahead.next, "::") && !is_in_column_list(self) &&
        !(follows(self, ahead.next, "AS") && is_in_call(self, ahead.next, casts)))
        return false;

    const bool is_qualified = tokens_accept(&ahead, "pg_catalog .");
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct tokens after = ahead;

        if (tokens_accept(&after, types[i][0]) && !tokens_peek(&after, "(")) {
            replace_until(self, after.next);
            buf_put_text(self->out, types[i][1]);
            return true;
        }
    }
    return is_qualified && replace(self, "pg_catalog .", "");
}

static bool respell_operator(struct speller *self)
{
    struct tokens ahead = near(self);

    if (!tokens_accept(&ahead, "OPERATOR ( pg_catalog"))
        return false;

    struct slice sign = tokens_text((struct tokens[]){tokens_take_until(&ahead, NULL)});
    if (sign.length < 2 || sign.data[0] != '.' || !tokens_accept(&ahead, ")"))
        return false;
    replace_until(self, ahead.next);
    buf_put_format(self->out, "%.*s ", (int)sign.length - 1, sign.data + 1);
    return true;
}

void postgres_respell(const char *text, struct tokens tokens, struct buf *out)
{
    struct speller self = {tokens.next, tokens, text, out};

    while (!tokens_at_end(&self.rest)) {
        if (tokens_accept(&self.rest, ";"))
            self.first = self.rest.next;
        else if (!respell_array(&self) && !respell_string(&self) && !respell_division(&self) &&
                 !respell_similar(&self) && !respell_zone(&self) && !respell_type(&self) &&
                 !respell_operator(&self) && !replace(&self, "COLLATE pg_catalog . default", "") &&
                 !replace(&self, "COLLATE \"default\"", ""))
            self.rest.next++;
    }
    if (self.copied != text)
        buf_put_text(out, self.copied);
}
