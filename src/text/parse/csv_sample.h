/* The first rows of a CSV file, and what their values say about where the table starts. */
#ifndef TEXT_PARSE_CSV_SAMPLE_H
#define TEXT_PARSE_CSV_SAMPLE_H

#include "text/parse/csv.h"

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

/* Fills in the rest from `text`, leaving out blank rows and the lines before `first_line`. */
varve_status sample_read(struct sample *sample, char delimiter, uint32_t first_line,
                         varve_error *err);

static inline size_t sample_typed_fields(const struct sample_row *row)
{
    return row->numbers + row->times;
}

/* The first row of the table, and whether it holds names. Where a row of values could be lost, as
 * a header or as a title, an error names the options that settle it. */
varve_status sample_find_table(const struct sample *sample, size_t *first, bool *has_names,
                               varve_error *err);

/* The first of the rows above `line` that holds a table's values, or NULL. The sample was read
 * with another delimiter than the table on that line, which starts with the field `header`. */
const struct sample_row *sample_find_other_table(const struct sample *sample, uint32_t line,
                                                 struct sample_field header);

/* Sets the dialect's anchor from the rows below its header. */
void sample_choose_anchor(const struct sample *sample, size_t header, struct csv_dialect *dialect);

#endif
