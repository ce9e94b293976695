/* From the evidence about one column to its type, and to the way its cells are read.
 *
 * shape.h classifies a value by itself, and survey.h tallies the shapes of each column. A type
 * follows from that tally, and what was guessed is told in a note. */
#ifndef TEXT_INFER_INFER_H
#define TEXT_INFER_INFER_H

#include "table/settings/contract.h"
#include "text/convert.h"
#include "text/infer/survey.h"
#include "text/notes.h"

/* What the columns of a sheet have in common. A column that cannot decide a question by itself
 * follows the others. */
struct inference {
    struct arena *arena;
    struct notes *notes;
    const struct text_options *options;
    struct tally sheet; /* Of all columns together. */
    bool has_semicolons;
    bool is_line_protocol;
    bool is_sample; /* Of values to come, for which no decimal is sure to have the places. */
};

/* The narrowest type that holds every value. Where bad rows are skipped, a few strays do not make
 * a column text. A key is text unless it is all plain integers, since 1.1 and 1.10 are two names.
 */
varve_status infer_type(const struct inference *inference, const struct evidence *column,
                        const char *name, bool is_key, struct type *out, varve_error *err);

/* Adds the nested fields that `column` has values for and `type` lacks, and sets `*grew` if there
 * are any. What `type` pointed to is copied, not changed. */
varve_status infer_extension(const struct inference *inference, const struct evidence *column,
                             struct type *type, bool *grew, varve_error *err);

/* Widens the integers and the times of `type` that cannot hold the values of `column`, and sets
 * `*grew` if there are any. `reading` is for `type` as it is. What `type` pointed to is copied. */
varve_status infer_widening(const struct inference *inference, const struct evidence *column,
                            const struct reading *reading, struct type *type, bool *grew,
                            varve_error *err);

/* How to read `column`, which may be NULL, as `field`. An ambiguity is an error that names the
 * option that settles it. `out->source` is left alone. */
varve_status infer_reading(const struct inference *inference, const struct evidence *column,
                           const struct field *field, bool is_time_column, struct reading *out,
                           varve_error *err);

/* Where the members of an object go among the fields of a struct. */
struct placement {
    int *matches;       /* For each member its field, or -1. */
    const char **names; /* That field's name, or else one that no field has. */
};

/* `parent` may be NULL. An exact name is matched before one that is only alike, which only the
 * fields in `lenient` take, or all if that is NULL. A date column that `joined`, which may be NULL,
 * gives a time of day stands for the name of the two. */
varve_status infer_placement(struct arena *arena, const struct evidence *object,
                             const struct type *parent, const struct time_join *joined,
                             const struct name_list *lenient, struct placement *out,
                             varve_error *err);

#endif
