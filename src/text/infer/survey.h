/* The first pass: what every column of the input holds, so that types and readings are right for
 * all of it, and are settled before anything is written. */
#ifndef TEXT_INFER_SURVEY_H
#define TEXT_INFER_SURVEY_H

#include "text/infer/shape.h"
#include "text/parse/chunks.h"

/* The first value of some shape. */
struct example {
    const char *place; /* "file: line 7" */
    const char *text;
};

struct evidence {
    struct tally tally;
    const struct example *examples[SHAPE_COUNT];
    bool unnamed;
    const struct text_file *last_file; /* That has it. */
    const char *lacked_by; /* For a column of the first sheet, a file with rows but without it. */

    struct intern names; /* Of the members of objects, in order of appearance. */
    struct evidence **members;
    size_t member_capacity;
    struct evidence *element; /* Of arrays. */
};

/* All zero is empty. The members of `root` are the sheets, and theirs the columns. A sheet counts
 * each row as a SHAPE_OBJECT. */
struct survey {
    struct evidence root;
    uint64_t text_bytes;
    size_t column_count;
    const struct text_file *first_file; /* These two: of those with rows, so far. */
    const struct text_file *file;
    bool has_semicolons; /* Those who write them between fields often write decimal commas. */
    bool has_many_files;
    struct buf header; /* In force at the end of the input; see csv_parse. */
    struct arena arena;
};

/* Rows that do not parse are errors, or are rejected, here. */
varve_status survey_run(const struct text_set *set, struct survey *out, varve_error *err);

/* Adds rows that are parsed already. Examples are placed in `name`. */
varve_status survey_add_sheets(struct survey *survey, struct sheets *sheets, const char *name,
                               const struct text_options *options, varve_error *err);
void survey_reset(struct survey *survey);

static inline uint64_t evidence_rows(const struct evidence *sheet)
{
    return sheet->tally.counts[SHAPE_OBJECT];
}

/* An example of one of `shapes`, or NULL. */
const struct example *evidence_example(const struct evidence *column, unsigned shapes);

#endif
