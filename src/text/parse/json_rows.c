#include "text/parse/json_rows.h"

#include "base/bits.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/utf8.h"

struct parser {
    struct cursor in;
    struct sheets *sheets;
    struct sheet *sheet;
    varve_error *err;
};

static varve_status expected(const struct parser *parser, const char *what)
{
    struct slice rest = utf8_truncate(cursor_rest(&parser->in), 24);
    const uint8_t *line_end = rest.length ? memchr(rest.data, '\n', rest.length) : NULL;

    if (!rest.length)
        return error_set(parser->err, VARVE_INVALID, "the JSON ends where %s is expected", what);
    if (line_end)
        rest.length = (size_t)(line_end - rest.data);
    return error_set(parser->err, VARVE_INVALID, "bad JSON: expected %s at '%.*s'", what,
                     SLICE_ARGS(rest));
}

static inline void skip_space(struct parser *parser)
{
    struct cursor *in = &parser->in;

    for (; in->at < in->end && *in->at <= ' ' && ascii_is_space(*in->at); in->at++)
        parser->sheets->line += *in->at == '\n';
}

static inline bool take_mark(struct parser *parser, char mark)
{
    skip_space(parser);
    return cursor_take(&parser->in, mark);
}

/* The next quote, backslash or control character, or the end. */
static inline const uint8_t *find_string_stop(const uint8_t *at, const uint8_t *end)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);

    for (; end - at >= 8; at += 8) {
        const uint64_t bytes = load_u64(at);
        const uint64_t below =
            ((bytes ^ ones * '"') - ones) | ((bytes ^ ones * '\\') - ones) | (bytes - ones * ' ');
        const uint64_t found = below & ~bytes & ones * 0x80;

        if (found)
            return at + __builtin_ctzll(found) / 8;
    }
    while (at < end && *at != '"' && *at != '\\' && *at >= ' ')
        at++;
    return at;
}

/* The closing quote of a string that `at` is inside, or the end. */
static const uint8_t *find_string_end(const uint8_t *at, const uint8_t *end)
{
    while ((at = find_string_stop(at, end)) < end && *at != '"')
        at += *at == '\\' && at + 1 < end ? 2 : 1;
    return at;
}

static bool take_hex4(struct cursor *in, uint32_t *out)
{
    *out = 0;
    for (int i = 0; i < 4; i++, in->at++) {
        const int digit = ascii_hex_value(cursor_peek(in));

        if (digit < 0)
            return false;
        *out = *out << 4 | (uint32_t)digit;
    }
    return true;
}

/* What follows a backslash. */
static bool take_escape(struct cursor *in, uint32_t *code_point)
{
    static const char letters[] = "\"\\/bfnrt";
    const char *letter = memchr(letters, cursor_peek(in), sizeof letters - 1);
    uint32_t low;

    if (letter) {
        in->at++;
        *code_point = (uint8_t) "\"\\/\b\f\n\r\t"[letter - letters];
        return true;
    }
    if (!cursor_take(in, 'u') || !take_hex4(in, code_point))
        return false;
    if (*code_point < 0xD800 || *code_point > 0xDFFF)
        return true;
    if (*code_point >= 0xDC00 || !cursor_take(in, '\\') || !cursor_take(in, 'u') ||
        !take_hex4(in, &low) || low < 0xDC00 || low > 0xDFFF)
        return false;
    *code_point = 0x10000 + ((*code_point - 0xD800) << 10) + (low - 0xDC00);
    return true;
}

static varve_status take_escaped_string(struct parser *parser, struct slice *out)
{
    struct cursor *in = &parser->in;
    uint8_t *plain;
    size_t length = 0;

    TRY(ARENA_NEW(&parser->sheets->arena, plain,
                  (size_t)(find_string_end(in->at, in->end) - in->at), parser->err));
    while (!cursor_take(in, '"')) {
        struct cursor ahead = *in;
        uint32_t code_point;

        if (cursor_peek(in) < ' ')
            return expected(parser, "a closing quote");
        if (!cursor_take(&ahead, '\\')) {
            plain[length++] = *in->at++;
            continue;
        }
        if (!take_escape(&ahead, &code_point))
            return expected(parser, "a valid escape");
        length += utf8_encode(code_point, plain + length);
        *in = ahead;
    }
    *out = slice_of(plain, length);
    return VARVE_OK;
}

/* The opening quote has been taken. */
static inline varve_status take_string(struct parser *parser, struct slice *out)
{
    struct cursor *in = &parser->in;
    const uint8_t *stop = find_string_stop(in->at, in->end);

    if (stop == in->end || *stop != '"')
        return take_escaped_string(parser, out);
    *out = slice_of(in->at, (size_t)(stop - in->at));
    in->at = stop + 1;
    return VARVE_OK;
}

static inline bool take_literal(struct cursor *in)
{
    struct cursor ahead = *in;

    cursor_take(&ahead, '-');
    if (cursor_take_digits(&ahead).length) {
        if (cursor_take(&ahead, '.') && !cursor_take_digits(&ahead).length)
            return false;
        if (cursor_take(&ahead, 'e') || cursor_take(&ahead, 'E')) {
            cursor_take_sign(&ahead);
            if (!cursor_take_digits(&ahead).length)
                return false;
        }
    } else if (!cursor_take_text(&ahead, "Infinity")) {
        return cursor_take_text(in, "true") || cursor_take_text(in, "false") ||
               cursor_take_text(in, "NaN");
    }
    *in = ahead;
    return true;
}

static varve_status take_value(struct parser *parser, struct cell_column *column, uint32_t slot,
                               unsigned depth);

/* Compares as many bytes as the name has, without a call. */
static inline bool begins_with_name(const uint8_t *at, struct slice name)
{
    if (name.length >= sizeof(uint64_t))
        return slice_equal_short(slice_of(at, name.length), name);
    if (name.length >= sizeof(uint32_t)) {
        const size_t last = name.length - sizeof(uint32_t);

        return load_u32(at) == load_u32(name.data) &&
               load_u32(at + last) == load_u32(name.data + last);
    }
    return !name.length ||
           (at[0] == name.data[0] && at[name.length / 2] == name.data[name.length / 2] &&
            at[name.length - 1] == name.data[name.length - 1]);
}

/* A member of this name whose value is a scalar, with no escapes and no space but one before the
 * key and one before the value. A failure may leave `in` anywhere. */
static inline bool take_plain_member(struct cursor *in, struct slice name, struct slice *text,
                                     enum cell_kind *kind)
{
    cursor_take(in, ' ');
    if (!cursor_take(in, '"'))
        return false;

    const uint8_t *start = in->at;
    in->at = find_string_stop(start, in->end);
    if ((size_t)(in->at - start) != name.length || !begins_with_name(start, name) ||
        !cursor_take(in, '"') || !cursor_take(in, ':'))
        return false;
    cursor_take(in, ' ');
    if (cursor_take(in, '"')) {
        start = in->at;
        in->at = find_string_stop(start, in->end);
        *text = slice_of(start, (size_t)(in->at - start));
        *kind = CELL_QUOTED;
        return cursor_take(in, '"');
    }
    start = in->at;
    *kind = take_literal(in) ? CELL_LITERAL : CELL_NULL;
    if (*kind == CELL_NULL && !cursor_take_text(in, "null"))
        return false;
    *text = slice_of(start, (size_t)(in->at - start));
    return true;
}

/* Most objects are flat and repeat the keys of the first, in order. This takes such members from
 * the start of an object, each with the mark after it, and counts them in `*position`. */
static varve_status take_usual_members(struct parser *parser, struct cell_column *column,
                                       uint32_t slot, uint32_t *position, bool *is_closed)
{
    struct cursor in = parser->in;
    struct slice text;
    enum cell_kind kind;

    for (uint32_t i = 0; i < column->names.count && !*is_closed; i++) {
        if (!take_plain_member(&in, intern_key(&column->names, i), &text, &kind))
            break;
        *is_closed = cursor_take(&in, '}');
        if (!*is_closed && !cursor_take(&in, ','))
            break;
        TRY(column_add_cell(column->members[i], text, kind, slot, parser->err));
        parser->in.at = in.at;
        *position = i + 1;
    }
    return VARVE_OK;
}

/* The opening brace has been taken. */
static varve_status take_members(struct parser *parser, struct cell_column *column, uint32_t slot,
                                 unsigned depth)
{
    uint32_t position = 0;
    bool is_closed = false;

    if (depth + 1 < LIMIT_NESTING)
        TRY(take_usual_members(parser, column, slot, &position, &is_closed));
    if (is_closed || (position == 0 && take_mark(parser, '}')))
        return VARVE_OK;
    do {
        struct cell_column *member;
        struct slice key;

        if (!take_mark(parser, '"'))
            return expected(parser, "a key in double quotes");
        TRY(take_string(parser, &key));
        if (!take_mark(parser, ':'))
            return expected(parser, "':'");
        TRY(sheet_member(parser->sheet, column, key, &position, &member, parser->err));
        if (column_has_slot(member, slot))
            return error_set(parser->err, VARVE_INVALID, "the key '%.*s' appears twice",
                             SLICE_ARGS(key));
        TRY(take_value(parser, member, slot, depth + 1));
    } while (take_mark(parser, ','));
    return take_mark(parser, '}') ? VARVE_OK : expected(parser, "',' or '}'");
}

/* The opening bracket has been taken. */
static varve_status take_elements(struct parser *parser, struct cell_column *column, uint32_t slot,
                                  unsigned depth)
{
    struct cell_column *element;

    if (take_mark(parser, ']'))
        return VARVE_OK;
    TRY(sheet_element(parser->sheet, column, &element, parser->err));
    do {
        const uint32_t number = column_element_count(column);

        TRY(buf_append(&column->owners, &slot, sizeof slot, parser->err));
        TRY(take_value(parser, element, number, depth + 1));
    } while (take_mark(parser, ','));
    return take_mark(parser, ']') ? VARVE_OK : expected(parser, "',' or ']'");
}

static varve_status take_value(struct parser *parser, struct cell_column *column, uint32_t slot,
                               unsigned depth)
{
    struct cursor *in = &parser->in;
    enum cell_kind kind = CELL_LITERAL;
    struct slice text;

    if (depth >= LIMIT_NESTING)
        return error_set(parser->err, VARVE_LIMIT, "values nest deeper than the limit of %d",
                         LIMIT_NESTING);
    if (take_mark(parser, '"')) {
        TRY(take_string(parser, &text));
        return column_add_cell(column, text, CELL_QUOTED, slot, parser->err);
    }

    const uint8_t *start = in->at;
    if (cursor_take(in, '{')) {
        kind = CELL_OBJECT;
        TRY(take_members(parser, column, slot, depth));
    } else if (cursor_take(in, '[')) {
        kind = CELL_ARRAY;
        TRY(take_elements(parser, column, slot, depth));
    } else if (cursor_take_text(in, "null")) {
        kind = CELL_NULL;
    } else if (!take_literal(in)) {
        return expected(parser, "a value");
    }
    return column_add_cell(column, slice_of(start, (size_t)(in->at - start)), kind, slot,
                           parser->err);
}

static varve_status take_row(struct parser *parser)
{
    if (!take_mark(parser, '{'))
        return expected(parser, "an object");
    return take_members(parser, &parser->sheet->root, sheet_row_count(parser->sheet), 0);
}

varve_status json_rows_parse_lines(struct slice text, struct sheets *out, varve_error *err)
{
    struct cursor rest = cursor_of(text);
    varve_error cause;
    struct parser parser = {.sheets = out, .err = &cause};

    TRY(sheets_find(out, slice_of_text(""), &parser.sheet, err));
    while (!cursor_done(&rest)) {
        const uint8_t *feed = memchr(rest.at, '\n', cursor_rest(&rest).length);
        const uint8_t *stop = feed ? feed : rest.end;
        const struct slice line = ascii_trim(slice_of(rest.at, (size_t)(stop - rest.at)));

        if (line.length) {
            parser.in = cursor_of(line);
            varve_status parsed = take_row(&parser);
            if (parsed == VARVE_OK && !cursor_done(&parser.in))
                parsed = expected(&parser, "the end of the line");
            TRY(sheets_end_row(out, parser.sheet, line, out->line, parsed, &cause, err));
        }
        rest.at = stop;
        out->line += cursor_take(&rest, '\n');
    }
    return VARVE_OK;
}

varve_status json_rows_parse_stream(struct slice text, bool in_array, bool is_last,
                                    struct sheets *out, varve_error *err)
{
    struct parser parser = {.in = cursor_of(text), .sheets = out, .err = err};

    TRY(sheets_find(out, slice_of_text(""), &parser.sheet, err));
    for (skip_space(&parser); !cursor_done(&parser.in); skip_space(&parser)) {
        const uint8_t *start = parser.in.at;
        const uint32_t line = out->line;

        if (cursor_take(&parser.in, in_array ? ']' : '[')) {
            in_array = !in_array;
        } else if (!cursor_take(&parser.in, ',')) {
            TRY(take_row(&parser));
            TRY(sheets_end_row(out, parser.sheet, slice_of(start, (size_t)(parser.in.at - start)),
                               line, VARVE_OK, NULL, err));
        }
    }
    return is_last && in_array ? expected(&parser, "']'") : VARVE_OK;
}

size_t json_rows_cut_stream(struct slice text, bool *in_array)
{
    struct cursor in = cursor_of(text);
    bool inside = *in_array;
    size_t depth = 0;
    size_t cut = 0;

    while (!cursor_done(&in)) {
        const uint8_t c = *in.at++;

        if (c == '"') {
            in.at = find_string_end(in.at, in.end);
            cursor_take(&in, '"');
        } else if (c == '{') {
            depth++;
        } else if (c == '}' && depth) {
            depth--;
        } else if (!depth && (c == '[' || c == ']')) {
            inside = c == '[';
        }
        if (!depth && (c == '}' || c == ']' || c == '\n')) {
            cut = (size_t)(in.at - text.data);
            *in_array = inside;
        }
    }
    return cut;
}
