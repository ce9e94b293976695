/* Finds the delimiter, which is the one that gives the most rows the same number of fields, and
 * then the header. */
#include "base/mem.h"
#include "text/parse/csv_sample.h"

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
