/* Finds the delimiter, which is the one that gives the most rows the same number of fields, and
 * then the header. */
#include "base/mem.h"
#include "base/number_text.h"
#include "column/key.h"
#include "text/names.h"
#include "text/parse/csv.h"
#include "text/time/choice.h"

/* The first rows of a CSV file, and what their values say about where the table starts.
 *
 * A header is known by how its fields differ from the values below them, never by its words. */

#define SAMPLE_ROWS 200
#define SAMPLE_COLUMNS 64 /* That are compared from row to row. */

enum field_kind {
    FIELD_EMPTY,
    FIELD_WORD,
    FIELD_CODE, /* Text that starts with a digit, such as a time in an unknown form. */
    FIELD_NUMBER,
    FIELD_TIME, /* Also a time of day, or a likely count since 1970. */
    FIELD_KINDS
};

struct sample_field {
    uint32_t hash;
    uint8_t kind;
    bool is_fraction;
    bool names_time;
    bool leads_with_digit;
};

struct sample_row {
    struct slice text; /* With its line end. */
    uint32_t line;
    uint32_t next_line;
    size_t fields;
    size_t filled;
    size_t extent; /* The fields up to the last one that is filled. */
    size_t numbers;
    size_t times;
    bool leads_with_text;
    bool is_comment;
    bool is_faulty;
    bool has_bare_field;
    struct sample_field columns[SAMPLE_COLUMNS];
};

struct sample {
    struct slice text;
    const char *time_pattern; /* May be NULL. */
    struct sample_row rows[SAMPLE_ROWS];
    size_t count;
    size_t fields; /* The most common number, */
    size_t votes;  /* and how many rows have it. */
};

static inline size_t sample_typed_fields(const struct sample_row *row)
{
    return row->numbers + row->times;
}

#define COMPARED_ROWS 20
#define SHAPES_FRACTION (SHAPE_RANGE(SHAPE_POINT, SHAPE_COMMA_OR_GROUP))

static enum field_kind kind_of(struct slice field, enum shape shape)
{
    struct cursor in = cursor_of(field);
    uint64_t whole;

    if (shape == SHAPE_NULL)
        return FIELD_EMPTY;
    if (shape == SHAPE_TEXT)
        return ascii_is_digit(field.data[0]) ? FIELD_CODE : FIELD_WORD;
    if (shape >= SHAPE_MOMENT ||
        (uint64_parse(cursor_take_digits(&in), &whole) && time_likely_unit(whole)))
        return FIELD_TIME;
    return FIELD_NUMBER;
}

static void add_field(struct sample_row *row, struct slice field, const char *time_pattern)
{
    const enum shape shape = shape_of_text(field, time_pattern);

    if (!row->filled++)
        row->leads_with_text = shape == SHAPE_TEXT;
    row->extent = row->fields;
    row->numbers += (SHAPE_BIT(shape) & SHAPES_NUMBER) != 0;
    row->times += (SHAPE_BIT(shape) & SHAPES_TIME) != 0;
    if (row->fields <= SAMPLE_COLUMNS)
        row->columns[row->fields - 1] = (struct sample_field){
            .hash = (uint32_t)key_hash(field),
            .kind = (uint8_t)kind_of(field, shape),
            .is_fraction = (SHAPE_BIT(shape) & SHAPES_FRACTION) != 0,
            .names_time = shape == SHAPE_TEXT && names_is_time(field),
            .leads_with_digit = ascii_is_digit(field.data[0]),
        };
}

static varve_status read_row(struct csv_scanner *scanner, const char *time_pattern,
                             struct sample_row *row, varve_error *err)
{
    const uint8_t *start = scanner->in.at;

    *row = (struct sample_row){.line = scanner->line};
    scanner->row_end = NULL;
    scanner->fault = NULL;
    while (!scanner->row_end) {
        struct slice field;

        TRY(csv_next_field(scanner, &field, err));
        row->fields++;
        row->has_bare_field |= field.length && !scanner->was_quoted;
        if (field.length)
            add_field(row, field, time_pattern);
    }
    row->text = slice_of(start, (size_t)(scanner->in.at - start));
    row->next_line = scanner->line;
    row->is_faulty = scanner->fault != NULL;

    /* "#5" may be the name of a pump. */
    row->is_comment = start[0] == '#' && !(ascii_is_digit(start[1]) && sample_typed_fields(row));
    return VARVE_OK;
}

/* Fills in the rest from `text`, leaving out blank rows and the lines before `first_line`. */
static varve_status sample_read(struct sample *sample, char delimiter, uint32_t first_line,
                                varve_error *err)
{
    struct arena scratch = {0};
    struct csv_scanner scanner = {
        .in = cursor_of(sample->text), .delimiter = (uint8_t)delimiter, .arena = &scratch};
    varve_status rc = VARVE_OK;

    sample->count = sample->votes = 0;
    sample->fields = 1;
    while (sample->count < SAMPLE_ROWS && !cursor_done(&scanner.in)) {
        struct sample_row *row = &sample->rows[sample->count];

        TRY_DONE(read_row(&scanner, sample->time_pattern, row, err));
        sample->count += row->filled && row->line >= first_line;
    }
    for (size_t i = 0; i < sample->count; i++) {
        size_t votes = 0;

        for (size_t j = 0; j < sample->count; j++)
            votes += sample->rows[j].fields == sample->rows[i].fields && !sample->rows[j].is_faulty;
        if (sample->rows[i].fields > 1 && votes > sample->votes) {
            sample->fields = sample->rows[i].fields;
            sample->votes = votes;
        }
    }

done:
    arena_reset(&scratch);
    return rc;
}

/* What a column holds in the rows below row `index`, as far as any further header. */
static enum field_kind kind_below(const struct sample *sample, size_t index, size_t column)
{
    const size_t end = MIN(sample->count, index + 1 + COMPARED_ROWS);
    size_t votes[FIELD_KINDS] = {0};
    enum field_kind best = FIELD_EMPTY;
    bool has_values = false;

    for (const struct sample_row *row = &sample->rows[index + 1]; row < &sample->rows[end]; row++) {
        const enum field_kind kind = row->columns[column].kind;

        if (row->is_comment || (has_values && !sample_typed_fields(row)))
            continue;
        has_values |= sample_typed_fields(row) > 0;
        votes[kind] += kind != FIELD_EMPTY;
    }
    for (enum field_kind kind = FIELD_WORD; kind < FIELD_KINDS; kind++)
        best = votes[kind] && votes[kind] >= votes[best] ? kind : best;
    return best;
}

/* Whether a field is found again in its column, from row `from` on. */
static bool recurs(const struct sample *sample, const struct sample_row *row, size_t column,
                   size_t from)
{
    for (size_t i = from; i < sample->count; i++) {
        const struct sample_field *other = &sample->rows[i].columns[column];

        if (other->kind && other->hash == row->columns[column].hash)
            return true;
    }
    return false;
}

enum verdict {
    HOLDS_NAMES,
    HOLDS_VALUES,
    HOLDS_EITHER,
};

static enum verdict judge_row(const struct sample *sample, size_t index)
{
    const struct sample_row *row = &sample->rows[index];
    bool above_times = false; /* These two: text stands above them. */
    bool above_numbers = false;
    bool names_time = false;
    bool has_fractions = false;
    bool has_values = false;
    bool has_label = false;

    for (size_t i = 0; i < MIN(row->extent, SAMPLE_COLUMNS) && !row->is_comment; i++) {
        const struct sample_field *field = &row->columns[i];
        const bool is_text = field->kind == FIELD_WORD || field->kind == FIELD_CODE;
        enum field_kind below = kind_below(sample, index, i);

        if (!below && (index + 1 == sample->count || field->kind == FIELD_TIME))
            below = field->kind;
        if (field->kind == FIELD_TIME && below == FIELD_TIME)
            return HOLDS_VALUES;
        above_times |= is_text && below == FIELD_TIME;
        above_numbers |= is_text && below == FIELD_NUMBER;
        names_time |= field->names_time;
        has_fractions |= field->is_fraction && below == FIELD_NUMBER;
        has_values |= field->kind == FIELD_TIME ? below != FIELD_NUMBER
                                                : field->kind > FIELD_WORD && field->kind == below;
        has_label |= is_text && recurs(sample, row, i, index + 1);
    }
    if (row->is_comment)
        return HOLDS_NAMES;
    if (above_times)
        return has_fractions && !names_time ? HOLDS_EITHER : HOLDS_NAMES;
    if (row->numbers == row->filled || (has_fractions && !above_numbers))
        return HOLDS_VALUES;
    if (has_values && has_label && !above_numbers)
        return HOLDS_VALUES;
    return has_values || (has_label && !above_numbers) ? HOLDS_EITHER : HOLDS_NAMES;
}

static bool spans_table(const struct sample *sample, const struct sample_row *row)
{
    /* Rows may end in a delimiter that the header lacks. */
    const struct sample_row *last = &sample->rows[sample->count - 1];
    const bool trailing = last->fields == sample->fields && last->extent < last->fields;

    return row->fields + trailing >= sample->fields && (row->filled > 1 || sample->fields == 1);
}

/* Such as "Exported,2024-05-02". */
static bool is_detail(const struct sample_row *row)
{
    return row->leads_with_text && row->extent <= 2;
}

/* The row of names that stands right above the first values; else the first that could be one. */
static size_t find_widest_header(const struct sample *sample)
{
    size_t found = sample->count;

    for (size_t i = 0; i < sample->count; i++) {
        const struct sample_row *row = &sample->rows[i];
        const bool above_data = i + 1 < sample->count && sample_typed_fields(&row[1]) &&
                                !row[1].is_comment && spans_table(sample, &row[1]);

        if (!spans_table(sample, row) || (row->is_comment && !above_data))
            continue;
        if (found == sample->count) {
            found = i;
        } else if (above_data && !sample_typed_fields(row)) {
            /* Details, or a sparse row of group names, came first. */
            const struct sample_row *first = &sample->rows[found];
            const bool gap_above = row[-1].next_line < row->line && first->filled <= 2;

            if (gap_above || (sample_typed_fields(first) && is_detail(first)) ||
                (i == found + 1 && first->filled + 1 < row->filled))
                found = i;
            break;
        }
        if (sample_typed_fields(row) && !is_detail(row))
            break;
    }
    return found == sample->count ? 0 : found;
}

/* Whether row `index` heads an earlier part of the table that `header` heads. */
static bool heads_earlier_part(const struct sample *sample, size_t index, size_t header)
{
    const struct sample_row *row = &sample->rows[index];
    size_t shared = 0;

    if (row->is_comment || sample_typed_fields(row) || !sample_typed_fields(&row[1]))
        return false;
    for (size_t i = 0; i < SAMPLE_COLUMNS; i++) {
        for (size_t j = 0; j < SAMPLE_COLUMNS && row->columns[i].kind; j++)
            shared += row->columns[i].hash == sample->rows[header].columns[j].hash;
    }
    return shared >= 2 &&
           (shared == row->filled || (index + 2 < header && sample_typed_fields(&row[2])));
}

/* Whether row `index`, which is above the table, is like the table's rows or like the next. */
static bool may_be_data(const struct sample *sample, size_t index, size_t header)
{
    const struct sample_row *row = &sample->rows[index];
    bool is_like_table = true;
    bool is_like_next = index + 1 < header;

    if (row->is_comment || row->filled < 2 || !sample_typed_fields(row))
        return false;
    if (is_detail(row))
        return recurs(sample, row, 0, header + 1);
    for (size_t i = 0; i < MIN(row->extent, SAMPLE_COLUMNS); i++) {
        const enum field_kind kind = row->columns[i].kind;
        const enum field_kind below = kind_below(sample, header, i);

        if (kind == FIELD_TIME && below == FIELD_TIME)
            return true;
        is_like_table &= !kind || kind == below;
        is_like_next = is_like_next && kind == row[1].columns[i].kind;
    }
    return is_like_table || is_like_next;
}

/* The first row of the table, and whether it holds names. Where a row of values could be lost, as
 * a header or as a title, an error names the options that settle it. */
static varve_status sample_find_table(const struct sample *sample, size_t *first, bool *has_names,
                                      varve_error *err)
{
    size_t found = find_widest_header(sample);

    /* Names that do not match the rows are an error to report, not a title to skip. */
    while (found && !sample->rows[found - 1].is_comment && judge_row(sample, found) == HOLDS_VALUES)
        found--;
    for (size_t i = 0; i < found; i++) {
        if (heads_earlier_part(sample, i, found))
            found = i;
    }
    for (size_t i = 0; i < found; i++) {
        if (may_be_data(sample, i, found))
            return error_set(err, VARVE_INVALID,
                             "line %u holds values, but the table seems to start on line %u; give "
                             "the line of its header with --header-line, or --no-header",
                             sample->rows[i].line + 1, sample->rows[found].line + 1);
    }

    const enum verdict verdict = judge_row(sample, found);
    const uint32_t line = sample->rows[found].line + 1;
    if (verdict == HOLDS_EITHER)
        return error_set(err, VARVE_INVALID,
                         "line %u may hold names or values; give --header-line %u or --no-header",
                         line, line);
    *first = found;
    *has_names = verdict == HOLDS_NAMES;
    return VARVE_OK;
}

/* The first of the rows above `line` that holds a table's values, or NULL. The sample was read
 * with another delimiter than the table on that line, which starts with the field `header`. */
static const struct sample_row *sample_find_other_table(const struct sample *sample, uint32_t line,
                                                        struct sample_field header)
{
    for (size_t i = 0; i < sample->count && sample->rows[i].line < line; i++) {
        const struct sample_row *row = &sample->rows[i];
        const bool follows_like = i && row[-1].fields == row->fields && !row[-1].is_comment;

        if (row->is_comment || row->is_faulty || row->filled < 2 || !sample_typed_fields(row))
            continue;
        if (row->columns[0].kind == FIELD_TIME && row->numbers)
            return row;
        if (follows_like && (row[-1].columns[0].hash == header.hash ||
                             row->numbers == row->filled || (row->times && !is_detail(row))))
            return row;
    }
    return NULL;
}

/* Sets the dialect's anchor from the rows below its header. */
static void sample_choose_anchor(const struct sample *sample, size_t header,
                                 struct csv_dialect *dialect)
{
    const struct sample_row *row = &sample->rows[header];
    const bool is_last = header + 1 == sample->count;
    enum field_kind best = FIELD_CODE;

    for (size_t i = 0; i < MIN(row->extent, SAMPLE_COLUMNS); i++) {
        const bool is_quick = !is_last && row[1].columns[i].leads_with_digit;
        enum field_kind kind = kind_below(sample, header, i);

        if (is_last && row->columns[i].names_time)
            kind = FIELD_TIME;
        if (kind > best && dialect->named[i]) {
            best = kind;
            dialect->anchor = dialect->names[i];

            /* Not where a row of units follows, which would pass for a header. */
            dialect->anchor_is_time = kind == FIELD_TIME && (is_quick || is_last);
        }
    }
}

/* The dialect. */

#define DELIMITERS "\t;|,"

/* A delimiter that sets times apart is surely the right one, even if some rows are ragged. */
static size_t sample_score(const struct sample *sample)
{
    size_t score = 0;

    for (size_t i = 0; i < sample->count; i++) {
        const struct sample_row *row = &sample->rows[i];

        score += row->fields > 1 && row->times && !row->is_faulty;
    }
    return score + sample->votes;
}

/* On a tie the earlier wins, since commas also turn up inside values. */
static varve_status choose_delimiter(struct sample *sample, uint32_t first_line, char *out,
                                     varve_error *err)
{
    size_t best = 0;

    *out = ',';
    for (const char *candidate = DELIMITERS; *candidate; candidate++) {
        TRY(sample_read(sample, *candidate, first_line, err));
        if (sample_score(sample) > best) {
            best = sample_score(sample);
            *out = *candidate;
        }
    }
    return VARVE_OK;
}

/* Excel takes a first line of "sep=;" as the delimiter. */
static char declared_delimiter(struct slice head)
{
    if (head.length < 6 || !ascii_is_word(slice_of(head.data, 4), "sep=") ||
        (head.data[5] != '\n' && head.data[5] != '\r'))
        return 0;
    return head.data[4] && strchr(",;|\t:", head.data[4]) ? (char)head.data[4] : 0;
}

/* Joined files may differ in their delimiters, and then each row of the first is one field. */
static varve_status check_titles(struct sample *sample, size_t first, char delimiter,
                                 uint32_t first_line, varve_error *err)
{
    const uint32_t line = sample->rows[first].line;
    const struct sample_field header = sample->rows[first].columns[0];

    for (const char *other = DELIMITERS; *other; other++) {
        if (*other == delimiter)
            continue;
        TRY(sample_read(sample, *other, first_line, err));

        const struct sample_row *row = sample_find_other_table(sample, line, header);
        if (row)
            return error_set(err, VARVE_INVALID,
                             "line %u holds values, but a table with another delimiter starts on "
                             "line %u; split the file there, or give --header-line %u to leave "
                             "out what is above",
                             row->line + 1, line + 1, line + 1);
    }
    return sample_read(sample, delimiter, first_line, err);
}

/* `values` is NULL if there are no rows yet. Text alone may need its quotes; numbers never do. */
static bool quotes_all(const struct sample_row *first, const struct sample_row *values)
{
    if (!values)
        return !first->has_bare_field;
    return !values->has_bare_field && (sample_typed_fields(values) || !first->has_bare_field);
}

static varve_status sniff(struct arena *arena, struct sample *sample,
                          const struct text_options *options, struct csv_dialect *out,
                          varve_error *err)
{
    const char declared = declared_delimiter(sample->text);
    const uint32_t first_line = options->header_line ? options->header_line - 1 : declared != 0;

    out->raw = options->raw;
    out->delimiter = options->delimiter ? options->delimiter : declared;
    if (!out->delimiter)
        TRY(choose_delimiter(sample, first_line, &out->delimiter, err));
    TRY(sample_read(sample, out->delimiter, first_line, err));
    if (!sample->count && options->header_line)
        return error_set(err, VARVE_INVALID, "--header-line: no header on line %u",
                         options->header_line);
    if (!sample->count)
        return VARVE_OK;

    size_t index = 0;
    bool has_names = !options->no_header;
    while (!has_names && index + 1 < sample->count && sample->rows[index].is_comment &&
           !sample->rows[index].times)
        index++;
    if (has_names && !options->header_line)
        TRY(sample_find_table(sample, &index, &has_names, err));
    if (index && !options->no_header)
        TRY(check_titles(sample, index, out->delimiter, first_line, err));

    const struct sample_row *row = &sample->rows[index];
    const varve_status rc = csv_read_names(arena, row->text, has_names, out, err);
    if (rc != VARVE_OK) {
        error_prefix(err, "line %u", row->line + 1);
        return rc;
    }
    out->quotes_all = quotes_all(row, index + has_names < sample->count ? row + has_names : NULL);
    out->title_lines = (uint32_t)index;
    out->header_line = has_names ? row->line + 1 : 0;
    out->data_offset =
        (size_t)(row->text.data - sample->text.data) + (has_names ? row->text.length : 0);
    out->data_line = has_names ? row->next_line : row->line;
    if (has_names)
        sample_choose_anchor(sample, index, out);
    return VARVE_OK;
}

varve_status csv_sniff(struct arena *arena, struct slice head, const struct text_options *options,
                       struct csv_dialect *out, varve_error *err)
{
    struct sample *sample;

    *out = (struct csv_dialect){0};
    TRY(MEM_NEW(sample, 1, err));
    sample->text = head;
    sample->time_pattern = options->time_pattern;

    const varve_status rc = sniff(arena, sample, options, out, err);
    mem_free(sample);
    return rc;
}
