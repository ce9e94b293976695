/* How one surveyed sheet becomes the rows of one table. */
#ifndef TEXT_PLAN_H
#define TEXT_PLAN_H

#include "table/settings/contract.h"
#include "text/convert.h"
#include "text/infer/survey.h"
#include "text/notes.h"

struct plan_request {
    const struct text_options *options;
    const struct survey *survey;
    uint32_t sheet; /* A position among the survey's. */
    bool is_line_protocol;

    const struct type *table; /* NULL if it is yet to be made. */
    bool adds_columns;
    bool widens_columns;
    bool key_is_tags;        /* So a field cannot fill it. */
    const char *time_column; /* NULL for a plain table. */
    const char *ingest_column;
    struct name_list series_key;
    struct name_list dedup_key;
};

/* Borrows from the survey, the request's text and types, and the arena. It points into itself, and
 * so must stay in place. */
struct plan {
    struct field row; /* A struct of the input's columns, with the table's names and types. */
    struct reading reading;
    struct type added;   /* Those of them that the table lacks, wholly or in part. */
    struct type widened; /* Those of them whose types in the table are too narrow. */

    struct slice measurement;
    struct intern key_tags;
    bool has_overflow;

    bool has_untimed_points;
    bool may_misfit; /* Some value of line protocol may not fit the table's column. */

    uint64_t rows;
    uint64_t days; /* Roughly how many the times cover. */
    size_t chunk_bytes;
};

varve_status plan_make(struct arena *arena, const struct plan_request *request, struct notes *notes,
                       struct plan *out, varve_error *err);
void plan_reset(struct plan *plan);

/* Adds the series of a row to `key`: the same bytes in every piece of a feed, whichever columns
 * that has. Check the buffer afterwards. */
void plan_put_series(const struct plan *plan, const struct vector *batch, size_t row,
                     struct buf *key);

#endif
