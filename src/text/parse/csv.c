#include "text/parse/csv.h"

#include "base/limits.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "text/infer/shape.h"
#include "text/names.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#include "base/formula.h"
#include "column/grow.h"
#include "text/infer/spelling.h"

static varve_status csv_follow_header(struct arena *arena, const struct csv_dialect *first,
                                      struct slice header, struct csv_dialect *out,
                                      varve_error *err);
static bool csv_is_annotation(struct slice row);
static varve_status csv_is_header(struct arena *arena, const struct csv_dialect *first,
                                  struct slice row, bool *out, varve_error *err);

static inline bool is_line_end(uint8_t c)
{
    return c == '\n' || c == '\r';
}

static inline bool is_padding(uint8_t c, uint8_t delimiter)
{
    return (c == ' ' || c == '\t') && c != delimiter;
}

/* The line feed after the text stops the search. */
static inline const uint8_t *find_field_end(const uint8_t *at, uint8_t delimiter)
{
#if defined(__SSE2__)
    for (;; at += sizeof(__m128i)) {
        const __m128i bytes = _mm_loadu_si128((const __m128i *)at);
        const __m128i line_ends = _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('\n')),
                                               _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\r')));
        const __m128i delimiters = _mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)delimiter));
        const unsigned found = (unsigned)_mm_movemask_epi8(_mm_or_si128(line_ends, delimiters));

        if (found)
            return at + __builtin_ctz(found);
    }
#else
    while (*at != delimiter && !is_line_end(*at))
        at++;
    return at;
#endif
}

static const uint8_t *find_quote(const uint8_t *at, const uint8_t *end)
{
    return memchr(at, '"', (size_t)(end - at));
}

/* `at` is just inside the opening quote. NULL if there is no closing one. */
static const uint8_t *find_closing_quote(const uint8_t *at, const uint8_t *end)
{
    while ((at = find_quote(at, end)) && at[1] == '"')
        at += 2;
    return at;
}

static varve_status undouble_quotes(struct arena *arena, struct slice *field, varve_error *err)
{
    uint8_t *plain;
    size_t length = 0;

    TRY(ARENA_NEW(arena, plain, field->length, err));
    for (size_t i = 0; i < field->length; i += field->data[i] == '"' ? 2 : 1)
        plain[length++] = field->data[i];
    *field = slice_of(plain, length);
    return VARVE_OK;
}

/* Leaves the scanner at the delimiter or line end. */
static varve_status take_quoted(struct csv_scanner *scanner, struct slice *field, varve_error *err)
{
    const uint8_t *start = scanner->in.at + 1;
    const uint8_t *at = find_closing_quote(start, scanner->in.end);
    bool doubled = false;

    if (!at) {
        scanner->fault = "a quote is never closed";
        at = scanner->in.end;
    }
    *field = slice_of(start, (size_t)(at - start));
    for (const uint8_t *inside = start; inside < at; inside++) {
        if (*inside > '"')
            continue;
        doubled |= *inside == '"';
        scanner->line += *inside == '\n' || (*inside == '\r' && inside[1] != '\n');
    }
    at += at < scanner->in.end;
    while (is_padding(*at, scanner->delimiter))
        at++;
    scanner->in.at = find_field_end(at, scanner->delimiter);
    if (scanner->in.at != at)
        scanner->fault = "text follows a closing quote; a quote inside quotes is written twice";
    return doubled ? undouble_quotes(scanner->arena, field, err) : VARVE_OK;
}

ALWAYS_INLINE varve_status next_field(struct csv_scanner *scanner, struct slice *field,
                                      varve_error *err)
{
    const uint8_t delimiter = scanner->delimiter;
    const uint8_t *start = scanner->in.at;
    const uint8_t *at;

    while (*start <= ' ' && is_padding(*start, delimiter))
        start++;
    scanner->was_quoted = *start == '"';
    if (scanner->was_quoted) {
        /* A copy lets the common path keep the scanner in registers. */
        struct csv_scanner inside = *scanner;
        struct slice quoted;

        inside.in.at = start;
        TRY(take_quoted(&inside, &quoted, err));
        *scanner = inside;
        *field = quoted;
        at = inside.in.at;
    } else {
        const uint8_t *stop = at = find_field_end(start, delimiter);

        while (stop > start && stop[-1] <= ' ' && is_padding(stop[-1], delimiter))
            stop--;
        *field = slice_of(start, (size_t)(stop - start));
    }
    if (!scanner->raw)
        *field = formula_unguard(*field);

    if (*at == delimiter) {
        scanner->in.at = at + 1;
        return VARVE_OK;
    }
    scanner->row_end = at;
    scanner->line += at < scanner->in.end;
    at += *at == '\r' && at[1] == '\n' ? 2 : 1;
    scanner->in.at = MIN(at, scanner->in.end);
    return VARVE_OK;
}

varve_status csv_next_field(struct csv_scanner *scanner, struct slice *field, varve_error *err)
{
    return next_field(scanner, field, err);
}

static varve_status check_row(const struct csv_dialect *dialect, const char *fault, size_t fields,
                              struct slice extra, varve_error *err)
{
    if (fault)
        return error_set(err, VARVE_INVALID, "%s", fault);
    if (extra.length)
        return error_set(err, VARVE_INVALID,
                         "%zu fields where %zu are expected; '%.*s' has no column", fields,
                         dialect->column_count, SLICE_ARGS(extra));
    if (fields < dialect->fewest_fields)
        return error_set(err, VARVE_INVALID,
                         "only %zu of %zu fields; the row ends before column '%s'", fields,
                         dialect->fewest_fields, dialect->names[fields]);
    return VARVE_OK;
}

/* The rows under one header. */
struct part {
    struct csv_dialect dialect;
    struct cell_column **columns;
    const struct cell_column *anchor; /* May be NULL. */
};

static varve_status begin_part(const struct csv_dialect *first, struct slice header,
                               struct sheet *sheet, struct arena *arena, struct part *out,
                               varve_error *err)
{
    const struct csv_dialect *dialect = &out->dialect;
    uint32_t position = 0;

    out->anchor = NULL;
    TRY(csv_follow_header(arena, first, header, &out->dialect, err));
    TRY(ARENA_NEW(arena, out->columns, dialect->column_count, err));
    for (size_t i = 0; i < dialect->column_count; i++) {
        TRY(sheet_member(sheet, &sheet->root, slice_of_text(dialect->names[i]), &position,
                         &out->columns[i], err));
        out->columns[i]->declared = true;
        out->columns[i]->unnamed = !dialect->named[i];
        if (dialect->anchor &&
            names_alike(slice_of_text(dialect->anchor), slice_of_text(dialect->names[i])) &&
            !out->anchor)
            out->anchor = out->columns[i];
    }
    return VARVE_OK;
}

static inline bool leads_with_digit(const struct cell_column *column, uint32_t row)
{
    return column_has_slot(column, row) &&
           ascii_is_digit(column_cells(column)[column_cell_count(column) - 1].data[0]);
}

/* Says whether the row, whose cells were just added, is values. A header begins the next part. */
static varve_status check_for_header(const struct csv_dialect *first, struct slice row,
                                     struct sheet *sheet, struct sheets *out, struct part *part,
                                     bool *has_values, varve_error *err)
{
    bool is_header;

    TRY(csv_is_header(&out->arena, first, row, &is_header, err));
    *has_values = !is_header && !csv_is_annotation(row);
    if (!is_header || slice_equal(row, out->header))
        return VARVE_OK;
    out->header = row;
    return begin_part(first, row, sheet, &out->arena, part, err);
}

static varve_status parse_rows(const struct csv_dialect *first, struct part *part,
                               struct slice text, struct sheet *sheet, struct sheets *out,
                               varve_error *err)
{
    struct csv_scanner scanner = {.in = cursor_of(text),
                                  .delimiter = (uint8_t)first->delimiter,
                                  .raw = first->raw,
                                  .arena = &out->arena};
    varve_error cause;

    while (!cursor_done(&scanner.in)) {
        struct cell_column *const *columns = part->columns;
        const size_t column_count = part->dialect.column_count;
        const uint8_t *start = scanner.in.at;
        const uint32_t line = scanner.line;
        const uint32_t row = sheet_row_count(sheet);
        struct slice extra = {0};
        bool has_values = false;
        size_t fields = 0;

        scanner.row_end = NULL;
        scanner.fault = NULL;
        for (; !scanner.row_end; fields++) {
            struct slice field;

            TRY(next_field(&scanner, &field, err));

            const bool is_enclosed = scanner.was_quoted && !first->quotes_all &&
                                     (!field.length || spelling_is_null(field));
            if (!field.length && !is_enclosed)
                continue;
            has_values |= field.length > 0 || !first->anchor_is_time;
            if (fields < column_count)
                TRY(column_add_cell(columns[fields], field, is_enclosed ? CELL_ENCLOSED : CELL_BARE,
                                    row, err));
            else if (!extra.length)
                extra = field;
        }

        const struct slice whole = slice_of(start, (size_t)(scanner.row_end - start));
        if (part->anchor && !leads_with_digit(part->anchor, row) && has_values && !scanner.fault) {
            bool is_values;

            TRY(check_for_header(first, whole, sheet, out, part, &is_values, err));
            has_values = is_values;
        }
        if (has_values || scanner.fault)
            TRY(sheets_end_row(out, sheet, whole, line,
                               check_row(&part->dialect, scanner.fault, fields, extra, &cause),
                               &cause, err));
        else
            sheet_truncate(sheet, row);
    }
    out->line = scanner.line;
    return VARVE_OK;
}

varve_status csv_parse(const struct csv_dialect *dialect, struct slice header, struct slice text,
                       struct sheets *out, varve_error *err)
{
    struct sheet *sheet;
    struct part part;

    out->header = header;
    TRY(sheets_find(out, slice_of_text(""), &sheet, err));
    TRY(begin_part(dialect, header, sheet, &out->arena, &part, err));
    return parse_rows(dialect, &part, text, sheet, out, err);
}

static bool starts_field(struct slice text, const uint8_t *at, uint8_t delimiter)
{
    while (at > text.data && is_padding(at[-1], delimiter))
        at--;
    return at == text.data || at[-1] == delimiter || is_line_end(at[-1]);
}

size_t csv_cut(char delimiter, struct slice text)
{
    const uint8_t *end = text.data + text.length;
    const uint8_t *cut = text.data;

    /* A final carriage return may be half of a line end. */
    if (text.length && end[-1] == '\r')
        end--;

    /* Goes from one stretch outside quotes to the next, noting the last line end in each. */
    for (const uint8_t *at = text.data; at < end; at++) {
        const uint8_t *quote = find_quote(at, end);
        const uint8_t *last = quote ? quote : end;

        while (last > at && !is_line_end(last[-1]))
            last--;
        if (last > at)
            cut = last;
        if (!quote)
            break;
        at = starts_field(text, quote, (uint8_t)delimiter) ? find_closing_quote(quote + 1, end)
                                                           : quote;
        if (!at)
            break;
    }
    return (size_t)(cut - text.data);
}

/* The names in a header, and the further headers of a file that was written in parts. */

static struct csv_scanner scanner_of(struct arena *arena, const struct csv_dialect *dialect,
                                     struct slice row)
{
    return (struct csv_scanner){.in = cursor_of(row),
                                .delimiter = (uint8_t)dialect->delimiter,
                                .raw = dialect->raw,
                                .arena = arena};
}

static varve_status count_fields(struct csv_scanner scanner, struct csv_dialect *dialect,
                                 varve_error *err)
{
    dialect->column_count = dialect->fewest_fields = 0;
    while (!scanner.row_end) {
        struct slice field;

        TRY(csv_next_field(&scanner, &field, err));
        if (++dialect->column_count > LIMIT_COLUMNS)
            return error_set(err, VARVE_LIMIT, "more than the limit of %d columns", LIMIT_COLUMNS);
        if (field.length)
            dialect->fewest_fields = dialect->column_count;
    }
    return VARVE_OK;
}

varve_status csv_read_names(struct arena *arena, struct slice row, bool has_names,
                            struct csv_dialect *dialect, varve_error *err)
{
    struct csv_scanner scanner = scanner_of(arena, dialect, row);
    struct slice *fields;
    bool *named;

    TRY(count_fields(scanner, dialect, err));
    TRY(ARENA_NEW(arena, fields, dialect->column_count, err));
    TRY(ARENA_NEW(arena, named, dialect->column_count, err));
    if (slice_starts_with(row, slice_of_text("# ")))
        scanner.in.at++;
    for (size_t i = 0; i < dialect->column_count && has_names && !scanner.row_end; i++) {
        TRY(csv_next_field(&scanner, &fields[i], err));
        if (scanner.fault || !utf8_is_valid(fields[i]))
            return error_set(err, VARVE_INVALID, "%s",
                             scanner.fault ? scanner.fault : "the text is not valid UTF-8");
        named[i] = fields[i].length > 0;
    }
    dialect->named = named;
    return names_make_unique(arena, fields, dialect->column_count, false, &dialect->names, err);
}

/* InfluxDB writes such rows above each header. */
static bool csv_is_annotation(struct slice row)
{
    static const char *const starts[] = {"#group,", "#datatype,", "#default,"};

    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (slice_starts_with(row, slice_of_text(starts[i])))
            return true;
    }
    return false;
}

static bool stands_for_anchor(const struct csv_dialect *first, struct slice name)
{
    return names_alike(name, slice_of_text(first->anchor)) ||
           (first->anchor_is_time && names_is_time(name));
}

/* `first` is the dialect at the start of the file, and has an anchor. */
static varve_status csv_is_header(struct arena *arena, const struct csv_dialect *first,
                                  struct slice row, bool *out, varve_error *err)
{
    struct csv_scanner scanner = scanner_of(arena, first, row);
    size_t known = 0;
    size_t filled = 0;
    bool has_anchor = false;
    bool has_blanks = false;

    *out = false;
    for (size_t fields = 1; !scanner.row_end; fields++) {
        struct slice field;

        TRY(csv_next_field(&scanner, &field, err));
        if (!field.length)
            continue;

        const bool is_known = names_is_one_of(field, first->names, first->column_count);
        if (!is_known && shape_of_text(field, NULL) != SHAPE_TEXT)
            return VARVE_OK;
        known += is_known;
        has_blanks = ++filled < fields;
        has_anchor |= stands_for_anchor(first, field);
    }
    *out = has_anchor && utf8_is_valid(row) &&
           (known >= MIN(2, first->fewest_fields) ||
            (first->anchor_is_time && filled > 1 && !has_blanks));
    return VARVE_OK;
}

static bool has_name(const struct csv_dialect *dialect, const char *name)
{
    for (size_t i = 0; i < dialect->column_count; i++) {
        if (strcmp(dialect->names[i], name) == 0)
            return true;
    }
    return false;
}

/* The dialect below `header`, with names spelled as in `first`; or `first` if it is empty. */
static varve_status csv_follow_header(struct arena *arena, const struct csv_dialect *first,
                                      struct slice header, struct csv_dialect *out,
                                      varve_error *err)
{
    *out = *first;
    if (!header.length)
        return VARVE_OK;
    TRY(csv_read_names(arena, header, true, out, err));
    for (size_t i = 0; i < out->column_count; i++) {
        const struct slice name = slice_of_text(out->names[i]);

        for (size_t j = 0; j < first->column_count && !has_name(first, out->names[i]); j++) {
            if (names_alike(name, slice_of_text(first->names[j])) &&
                !has_name(out, first->names[j]))
                out->names[i] = first->names[j];
        }
        if (!has_name(out, out->anchor) && stands_for_anchor(first, name))
            out->anchor = out->names[i];
    }
    return VARVE_OK;
}
