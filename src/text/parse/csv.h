/* CSV and its relatives, after RFC 4180 but with any line ending. A quote counts only at the start
 * of a field, spaces around a field are dropped, and an empty field is null unless it is quoted. */
#ifndef TEXT_PARSE_CSV_H
#define TEXT_PARSE_CSV_H

#include "text/parse/sheet.h"

struct csv_dialect {
    char delimiter;
    bool raw;        /* The guards of base/formula.h are not taken off. */
    bool quotes_all; /* So quotes do not set text apart from null. */
    const char **names;
    const bool *named; /* False where the header is blank. */
    size_t column_count;
    size_t fewest_fields; /* A row may leave out unnamed columns at its end. */

    /* The name of a column of times or numbers, or NULL. Only a row with no digit at the start of
     * that field is examined for being a further header. */
    const char *anchor;
    bool anchor_is_time;

    uint32_t header_line; /* From 1; 0 if there is no header. */
    uint32_t title_lines; /* Lines with text that come before the table. */
    size_t data_offset;   /* The bytes, and the lines, before the first row. */
    uint32_t data_line;
};

/* Every function here needs text that is followed by a line feed and then BUF_SLACK - 1 readable
 * bytes. csv_terminate arranges that for an owned buffer. */
static inline struct slice csv_terminate(struct buf *text)
{
    text->data[text->length] = '\n';
    return buf_slice(text);
}

/* Works out the dialect from the first lines, which must be whole. */
varve_status csv_sniff(struct arena *arena, struct slice head, const struct text_options *options,
                       struct csv_dialect *out, varve_error *err);

/* The length of the whole rows at the start of `text`. */
size_t csv_cut(char delimiter, struct slice text);

/* A further header names the columns of the rows after it. `header` is the last one before the
 * text, or empty; the one in force at its end is left in `out->header`. */
varve_status csv_parse(const struct csv_dialect *dialect, struct slice header, struct slice text,
                       struct sheets *out, varve_error *err);

/* Sets the columns of a dialect from its header, or from its first row of values. */
varve_status csv_read_names(struct arena *arena, struct slice row, bool has_names,
                            struct csv_dialect *dialect, varve_error *err);

/* Field by field, for the sniffer. */
struct csv_scanner {
    struct cursor in;
    uint8_t delimiter;
    bool raw;
    bool was_quoted; /* The last field. */
    uint32_t line;
    const uint8_t *row_end; /* Set, to before the line end, by the last field of a row. */
    const char *fault;      /* Set by a field that is badly quoted. */
    struct arena *arena;    /* For fields with doubled quotes. */
};

varve_status csv_next_field(struct csv_scanner *scanner, struct slice *field, varve_error *err);

#endif
