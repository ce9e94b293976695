#include "text/parse/line_protocol.h"

#include <stdlib.h>

#include "base/mem.h"
#include "base/number_text.h"

struct parser {
    struct cursor in;
    const struct line_filter *filter;
    struct sheets *sheets;
    struct sheet *sheet;
    uint32_t position;
    struct buf overflow; /* struct late_tag */
    varve_error *err;
};

struct late_tag {
    struct slice name;
    struct slice written; /* name=value */
};

/* Passes over a name or a tag's value, up to an unescaped comma, space or `also`. */
static inline struct slice skip_token(struct cursor *in, uint8_t also, bool *escaped)
{
    const uint8_t *start = in->at;
    const uint8_t *at = start;

    for (; at < in->end && *at != ',' && *at != ' ' && *at != also && *at != '\n'; at++) {
        if (*at == '\\' && at + 1 < in->end && at[1] != '\n') {
            *escaped = true;
            at++;
        }
    }
    in->at = at;
    return slice_of(start, (size_t)(at - start));
}

/* Passes over the inside of a string, up to its closing quote or the end. */
static struct slice skip_string(struct cursor *in, bool *escaped)
{
    const uint8_t *start = in->at;

    for (; !cursor_done(in) && *in->at != '"'; in->at++) {
        if (*in->at == '\\' && in->at + 1 < in->end) {
            *escaped = true;
            in->at++;
        }
    }
    return slice_of(start, (size_t)(in->at - start));
}

static void skip_blanks(struct cursor *in)
{
    while (cursor_take(in, ' ') || cursor_take(in, '\t'))
        continue;
}

static const uint8_t *find_feed(struct cursor in)
{
    const uint8_t *feed = memchr(in.at, '\n', cursor_rest(&in).length);

    return feed ? feed : in.end;
}

/* The line feed that ends the point at `in`, or the end of the text. */
static const uint8_t *find_line_end(struct cursor in)
{
    const uint8_t *feed = find_feed(in);
    bool escaped;

    skip_blanks(&in);
    if (cursor_peek(&in) == '#' || !memchr(in.at, '"', (size_t)(feed - in.at)))
        return feed;

    /* A quote opens a string only as the value of a field. */
    do
        skip_token(&in, ' ', &escaped);
    while (cursor_take(&in, ','));
    skip_blanks(&in);
    do {
        skip_token(&in, '=', &escaped);
        if (cursor_take(&in, '=') && cursor_take(&in, '"')) {
            skip_string(&in, &escaped);
            cursor_take(&in, '"');
        }
        skip_token(&in, ' ', &escaped);
    } while (cursor_take(&in, ','));
    return find_feed(in);
}

/* A backslash before anything but `special` stands for itself. */
static varve_status unescape(struct parser *parser, const char *special, struct slice *text)
{
    uint8_t *plain;
    size_t length = 0;

    TRY(ARENA_NEW(&parser->sheets->arena, plain, text->length, parser->err));
    for (size_t i = 0; i < text->length; i++) {
        if (text->data[i] == '\\' && i + 1 < text->length && text->data[i + 1] &&
            strchr(special, text->data[i + 1]))
            i++;
        plain[length++] = text->data[i];
    }
    *text = slice_of(plain, length);
    return VARVE_OK;
}

static inline varve_status take_token(struct parser *parser, uint8_t also, struct slice *out)
{
    bool escaped = false;

    *out = skip_token(&parser->in, also, &escaped);
    return escaped ? unescape(parser, ", =\\", out) : VARVE_OK;
}

static varve_status add_cell(struct parser *parser, struct slice name, struct slice text,
                             enum cell_kind kind)
{
    const uint32_t row = sheet_row_count(parser->sheet);
    struct cell_column *column;

    TRY(sheet_member(parser->sheet, &parser->sheet->root, name, &parser->position, &column,
                     parser->err));
    if (column_has_slot(column, row))
        return error_set(parser->err, VARVE_INVALID, "'%.*s' appears twice", SLICE_ARGS(name));
    return column_add_cell(column, text, kind, row, parser->err);
}

static varve_status take_name(struct parser *parser, const char *what, struct slice *name)
{
    TRY(take_token(parser, '=', name));
    if (!name->length || !cursor_take(&parser->in, '='))
        return error_set(parser->err, VARVE_INVALID, "expected a %s as name=value, not '%.*s'",
                         what, SLICE_ARGS(*name));
    if (slice_equal(*name, slice_of_text(LINE_TIME_COLUMN)) ||
        slice_equal(*name, slice_of_text(LINE_OVERFLOW_COLUMN)))
        return error_set(parser->err, VARVE_INVALID, "a %s cannot be called '%.*s'", what,
                         SLICE_ARGS(*name));
    return VARVE_OK;
}

static int compare_late_tags(const void *a, const void *b)
{
    return slice_compare(((const struct late_tag *)a)->name, ((const struct late_tag *)b)->name);
}

static varve_status add_overflow(struct parser *parser)
{
    struct late_tag *tags = (struct late_tag *)parser->overflow.data;
    const size_t count = parser->overflow.length / sizeof *tags;
    size_t length = 0;
    uint8_t *joined;

    qsort(tags, count, sizeof *tags, compare_late_tags);
    for (size_t i = 0; i < count; i++) {
        if (i && slice_equal(tags[i - 1].name, tags[i].name))
            return error_set(parser->err, VARVE_INVALID, "'%.*s' appears twice",
                             SLICE_ARGS(tags[i].name));
        length += tags[i].written.length + 1;
    }
    TRY(ARENA_NEW(&parser->sheets->arena, joined, length, parser->err));
    for (size_t i = 0, at = 0; i < count; i++) {
        memcpy(joined + at, tags[i].written.data, tags[i].written.length);
        at += tags[i].written.length;
        joined[at++] = ',';
    }
    return add_cell(parser, slice_of_text(LINE_OVERFLOW_COLUMN), slice_of(joined, length - 1),
                    CELL_TAG);
}

static varve_status take_tags(struct parser *parser)
{
    const struct intern *key_tags = parser->filter->key_tags;

    buf_clear(&parser->overflow);
    while (cursor_take(&parser->in, ',')) {
        const uint8_t *start = parser->in.at;
        struct late_tag tag;
        struct slice value;

        TRY(take_name(parser, "tag", &tag.name));
        TRY(take_token(parser, ' ', &value));
        tag.written = slice_of(start, (size_t)(parser->in.at - start));
        if (!value.length)
            continue; /* To InfluxDB an empty tag is an absent one. */
        if (key_tags && !intern_find(key_tags, tag.name, NULL))
            TRY(buf_append(&parser->overflow, &tag, sizeof tag, parser->err));
        else
            TRY(add_cell(parser, tag.name, value, CELL_TAG));
    }
    return parser->overflow.length ? add_overflow(parser) : VARVE_OK;
}

/* Checks an unquoted value, and respells it as a cell of `*kind`. */
static bool read_scalar(struct slice *value, enum cell_kind *kind)
{
    int64_t integer;
    uint64_t natural;
    double real;

    if (!value->length)
        return false;
    *kind = CELL_LITERAL;

    const uint8_t suffix = value->data[value->length - 1];
    if (suffix == 'i' || suffix == 'u') {
        value->length--;
        return suffix == 'i' ? int64_parse(*value, &integer) : uint64_parse(*value, &natural);
    }
    if (ascii_is_word(*value, "t") || ascii_is_word(*value, "true")) {
        *value = slice_of_text("true");
        return true;
    }
    if (ascii_is_word(*value, "f") || ascii_is_word(*value, "false")) {
        *value = slice_of_text("false");
        return true;
    }
    *kind = CELL_REAL;
    return double_parse(*value, &real);
}

static varve_status take_field(struct parser *parser)
{
    enum cell_kind kind = CELL_STRING;
    struct slice name;
    struct slice value;
    bool escaped = false;

    TRY(take_name(parser, "field", &name));
    if (cursor_take(&parser->in, '"')) {
        value = skip_string(&parser->in, &escaped);
        if (!cursor_take(&parser->in, '"'))
            return error_set(parser->err, VARVE_INVALID, "field '%.*s': a quote is never closed",
                             SLICE_ARGS(name));
        if (escaped)
            TRY(unescape(parser, "\"\\", &value));
        return add_cell(parser, name, value, kind);
    }

    const struct slice written = value = skip_token(&parser->in, ' ', &escaped);
    if (!read_scalar(&value, &kind))
        return error_set(
            parser->err, VARVE_INVALID,
            "field '%.*s': '%.*s' is not a 64-bit number, a boolean or a quoted string",
            SLICE_ARGS(name), SLICE_ARGS(written));
    return add_cell(parser, name, value, kind);
}

static varve_status take_point(struct parser *parser, struct slice measurement)
{
    struct cursor *in = &parser->in;
    const bool joins = parser->filter->joins_measurements;
    struct cell_column *times;
    int64_t ticks;

    if (!measurement.length)
        return error_set(parser->err, VARVE_INVALID, "the measurement is missing");
    TRY(sheets_find(parser->sheets, joins ? slice_of_text("") : measurement, &parser->sheet,
                    parser->err));
    parser->position = 0;
    TRY(sheet_member(parser->sheet, &parser->sheet->root, slice_of_text(LINE_TIME_COLUMN),
                     &parser->position, &times, parser->err));
    times->declared = true;
    if (joins)
        TRY(add_cell(parser, slice_of_text(LINE_MEASUREMENT_COLUMN), measurement, CELL_TAG));
    TRY(take_tags(parser));
    skip_blanks(in);
    do
        TRY(take_field(parser));
    while (cursor_take(in, ','));
    if (cursor_done(in))
        return VARVE_OK;

    const struct slice time = ascii_trim(cursor_rest(in));
    if (*in->at != ' ' || !int64_parse(time, &ticks))
        return error_set(parser->err, VARVE_INVALID, "expected a timestamp, not '%.*s'",
                         SLICE_ARGS(time));
    return column_add_cell(times, time, CELL_LITERAL, sheet_row_count(parser->sheet), parser->err);
}

static varve_status parse_line(struct parser *parser, struct slice line, varve_error *err)
{
    const struct slice wanted = parser->filter->measurement;
    struct slice measurement;

    parser->in = cursor_of(line);
    parser->sheet = NULL;

    varve_status parsed = take_token(parser, ' ', &measurement);
    if (parsed == VARVE_OK) {
        if (wanted.length && !slice_equal(wanted, measurement))
            return VARVE_OK;
        parsed = take_point(parser, measurement);
    }
    return sheets_end_row(parser->sheets, parser->sheet, line, parser->sheets->line, parsed,
                          parser->err, err);
}

varve_status line_protocol_parse(struct slice text, const struct line_filter *filter,
                                 struct sheets *out, varve_error *err)
{
    struct cursor rest = cursor_of(text);
    varve_error cause;
    struct parser parser = {.filter = filter, .sheets = out, .err = &cause};
    varve_status rc = VARVE_OK;

    while (!cursor_done(&rest)) {
        const uint8_t *stop = find_line_end(rest);
        const struct slice line = ascii_trim(slice_of(rest.at, (size_t)(stop - rest.at)));

        if (line.length && line.data[0] != '#')
            TRY_DONE(parse_line(&parser, line, err));
        while (rest.at <= stop && !cursor_done(&rest)) {
            rest.at = find_feed(rest);
            out->line += cursor_take(&rest, '\n');
        }
    }

done:
    buf_reset(&parser.overflow);
    return rc;
}

size_t line_protocol_cut(struct slice text)
{
    struct cursor rest = cursor_of(text);

    while (!cursor_done(&rest)) {
        const uint8_t *stop = find_line_end(rest);

        if (stop == rest.end)
            break;
        rest.at = stop + 1;
    }
    return text.length - cursor_rest(&rest).length;
}
