/* Finds the delimiter and the header. The delimiter is the one that gives the most rows the same
 * number of fields; the header is the first row that spans the table and is not a title. */
#include "base/limits.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "text/csv.h"
#include "text/names.h"
#include "text/shape.h"

#define SAMPLE_ROWS 200

struct sample_row {
    const uint8_t *start;
    const uint8_t *next;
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
};

struct sample {
    struct slice text;
    char delimiter;
    struct sample_row rows[SAMPLE_ROWS];
    size_t count;
    size_t fields; /* The most common number, */
    size_t votes;  /* and how many rows have it. */
};

static varve_status read_row(struct csv_scanner *scanner, struct sample_row *row, varve_error *err)
{
    *row = (struct sample_row){.start = scanner->in.at, .line = scanner->line};
    row->is_comment = *row->start == '#';
    scanner->row_end = NULL;
    scanner->fault = NULL;
    while (!scanner->row_end) {
        struct slice field;

        TRY(csv_next_field(scanner, &field, err));
        row->fields++;
        if (!field.length)
            continue;

        const unsigned shape = SHAPE_BIT(shape_of_text(field));
        if (!row->filled++)
            row->leads_with_text = shape == SHAPE_BIT(SHAPE_TEXT);
        row->extent = row->fields;
        row->numbers += (shape & SHAPES_NUMBER) != 0;
        row->times += (shape & SHAPES_TIME) != 0;
    }
    row->next = scanner->in.at;
    row->next_line = scanner->line;
    row->is_faulty = scanner->fault != NULL;
    return VARVE_OK;
}

static varve_status read_sample(struct sample *sample, char delimiter, uint32_t first_line,
                                varve_error *err)
{
    struct arena scratch = {0};
    struct csv_scanner scanner = {
        .in = cursor_of(sample->text), .delimiter = (uint8_t)delimiter, .arena = &scratch};
    varve_status rc = VARVE_OK;

    sample->delimiter = delimiter;
    sample->count = sample->votes = 0;
    sample->fields = 1;
    while (sample->count < SAMPLE_ROWS && !cursor_done(&scanner.in)) {
        struct sample_row *row = &sample->rows[sample->count];

        TRY_DONE(read_row(&scanner, row, err));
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

static size_t typed_fields(const struct sample_row *row)
{
    return row->numbers + row->times;
}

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
    for (const char *candidate = "\t;|,"; *candidate; candidate++) {
        TRY(read_sample(sample, *candidate, first_line, err));
        if (sample_score(sample) > best) {
            best = sample_score(sample);
            *out = *candidate;
        }
    }
    return VARVE_OK;
}

static bool spans_table(const struct sample *sample, const struct sample_row *row)
{
    /* Rows may end in a delimiter that the header lacks. */
    const struct sample_row *last = &sample->rows[sample->count - 1];
    const bool trailing = last->fields == sample->fields && last->extent < last->fields;

    return row->fields + trailing >= sample->fields && (row->filled > 1 || sample->fields == 1);
}

static bool looks_like_data(const struct sample *sample, size_t index)
{
    const struct sample_row *row = &sample->rows[index];

    if (row->is_comment || (!row->times && row->numbers < row->filled))
        return false;
    return index + 1 == sample->count || row->times <= row[1].times || row->times == 1;
}

/* The row of names that stands right above the first values; else the first that could be one. */
static size_t find_header(const struct sample *sample)
{
    size_t found = sample->count;

    for (size_t i = 0; i < sample->count; i++) {
        const struct sample_row *row = &sample->rows[i];
        const bool above_data = i + 1 < sample->count && typed_fields(&row[1]) &&
                                !row[1].is_comment && spans_table(sample, &row[1]);

        if (!spans_table(sample, row) || (row->is_comment && !above_data))
            continue;
        if (found == sample->count) {
            found = i;
        } else if (above_data && !typed_fields(row)) {
            /* Details such as "Exported,2024-05-02", or a sparse row of group names, came first. */
            const struct sample_row *first = &sample->rows[found];
            const bool gap_above = row[-1].next_line < row->line && first->filled <= 2;

            if (gap_above ||
                (typed_fields(first) && first->leads_with_text && first->extent <= 2) ||
                (i == found + 1 && first->filled + 1 < row->filled))
                found = i;
            break;
        }
        if (typed_fields(row) && (!row->leads_with_text || row->extent > 2))
            break;
    }
    if (found == sample->count)
        return 0;

    /* Names that do not match the rows are an error to report, not a title to skip. */
    if (found && !sample->rows[found - 1].is_comment && looks_like_data(sample, found))
        return found - 1;
    return found;
}

static varve_status read_names(struct arena *arena, const struct sample *sample,
                               const struct sample_row *header, bool has_names,
                               struct csv_dialect *out, varve_error *err)
{
    struct csv_scanner scanner = {.in = {header->start, sample->text.data + sample->text.length},
                                  .delimiter = (uint8_t)sample->delimiter,
                                  .arena = arena};
    struct intern taken = {0};
    bool *named;
    varve_status rc = VARVE_OK;

    if (header->fields > LIMIT_COLUMNS)
        return error_set(err, VARVE_LIMIT, "more than the limit of %d columns", LIMIT_COLUMNS);
    TRY(ARENA_NEW(arena, out->names, header->fields, err));
    TRY(ARENA_NEW(arena, named, header->fields, err));
    out->named = named;
    out->column_count = header->fields;
    out->fewest_fields = header->extent;
    if (header->is_comment && scanner.in.at[1] == ' ')
        scanner.in.at++;
    for (size_t i = 0; i < header->fields; i++) {
        struct slice field = {0};

        if (has_names)
            TRY_DONE(csv_next_field(&scanner, &field, err));
        if (scanner.fault || !utf8_is_valid(field))
            TRY_DONE(error_set(err, VARVE_INVALID, "line %u: %s", header->line + 1,
                               scanner.fault ? scanner.fault : "the text is not valid UTF-8"));
        named[i] = field.length > 0;
        TRY_DONE(names_make_unique(arena, &taken, field, i, &out->names[i], err));
    }

done:
    intern_reset(&taken);
    return rc;
}

/* Excel takes a first line of "sep=;" as the delimiter. */
static char declared_delimiter(struct slice head)
{
    if (head.length < 6 || !ascii_is_word(slice_of(head.data, 4), "sep=") ||
        (head.data[5] != '\n' && head.data[5] != '\r'))
        return 0;
    return head.data[4] && strchr(",;|\t:", head.data[4]) ? (char)head.data[4] : 0;
}

static varve_status sniff(struct arena *arena, struct sample *sample,
                          const struct text_options *options, struct csv_dialect *out,
                          varve_error *err)
{
    const char declared = declared_delimiter(sample->text);
    const uint32_t first_line = options->header_line ? options->header_line - 1 : declared != 0;

    out->delimiter = options->delimiter ? options->delimiter : declared;
    if (!out->delimiter)
        TRY(choose_delimiter(sample, first_line, &out->delimiter, err));
    TRY(read_sample(sample, out->delimiter, first_line, err));
    if (!sample->count && options->header_line)
        return error_set(err, VARVE_INVALID, "--header-line: no header on line %u",
                         options->header_line);
    if (!sample->count)
        return VARVE_OK;

    const size_t index = options->header_line ? 0 : find_header(sample);
    const struct sample_row *row = &sample->rows[index];
    const bool has_names = options->header_line || !looks_like_data(sample, index);
    out->title_lines = (uint32_t)index;
    out->header_line = has_names ? row->line + 1 : 0;
    out->data_offset = (size_t)((has_names ? row->next : row->start) - sample->text.data);
    out->data_line = has_names ? row->next_line : row->line;
    return read_names(arena, sample, row, has_names, out, err);
}

varve_status csv_sniff(struct arena *arena, struct slice head, const struct text_options *options,
                       struct csv_dialect *out, varve_error *err)
{
    struct sample *sample;

    *out = (struct csv_dialect){0};
    TRY(MEM_NEW(sample, 1, err));
    sample->text = head;

    const varve_status rc = sniff(arena, sample, options, out, err);
    mem_free(sample);
    return rc;
}
