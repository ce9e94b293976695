/* An input together with how it is written, and the one place that chooses among the parsers. */
#ifndef TEXT_PARSE_DIALECT_H
#define TEXT_PARSE_DIALECT_H

#include "column/type.h"
#include "text/parse/csv.h"
#include "text/parse/input.h"
#include "text/parse/line_sheets.h"

/* A column that the name of a folder gives to the files under it. */
struct folder_column {
    const char *name;
    const char *value; /* May be NULL. */
    struct folder_column *next;
};

struct text_file {
    struct input input;
    enum text_format format; /* Unknown if there is nothing in the file. */
    bool is_json_lines;
    struct csv_dialect csv;
    struct folder_column *folders;

    size_t data_offset; /* The decoded bytes, and the lines, before the first row. */
    uint64_t data_line;
    struct slice header;  /* For a piece of CSV; see csv_parse. */
    bool starts_in_array; /* For a piece of a JSON stream. */
    bool is_piece;        /* More may follow. */
};

/* Reads the head of `file->input`, and fills in the rest. */
varve_status text_file_sniff(struct arena *arena, struct text_file *file,
                             const struct text_options *options, varve_error *err);

/* Respells the CSV headers of later files like those of earlier ones, where the names are alike and
 * neither a file nor `table`, which may be NULL, tells them apart. */
varve_status text_files_align_names(struct text_file *files, size_t count, const struct type *table,
                                    struct arena *arena, varve_error *err);

/* The length of the whole rows at the start of `text`, which is owned. `*in_array` is the state of
 * a JSON stream, and moves on with it. */
size_t text_file_cut(const struct text_file *file, struct buf *text, bool *in_array);

/* Parses whole rows, which `out` then borrows, as it does `header`, which is owned. A failure
 * happened on line `out->line`. */
varve_status text_file_parse(const struct text_file *file, struct buf *header, struct buf *text,
                             bool in_array, bool is_last, const struct line_filter *filter,
                             struct sheets *out, varve_error *err);

const char *text_format_name(enum text_format format);

#endif
