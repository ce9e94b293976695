/* From the cells of a sheet to a batch. A value is stored exactly or its row is a problem. */
#ifndef TEXT_CONVERT_H
#define TEXT_CONVERT_H

#include "column/vector.h"
#include "text/parse/sheet.h"

/* For an input that cannot be surveyed: each count since 1970 has the unit that its size suggests.
 */
#define EPOCH_UNIT_BY_SIZE INT64_C(-1)

/* How the cells of one column become the values of one field. */
struct reading {
    struct slice source; /* The column's name in the sheet; NULL data if it has none. */
    const struct field *field;
    struct reading
        *children; /* One for each field of a struct; the element of a list; a map's two. */

    char decimal_mark;
    enum day_order day_order;
    const char *time_pattern; /* May be NULL. */
    int64_t epoch_unit_ns;    /* 0: numbers are not times. Or EPOCH_UNIT_BY_SIZE. */
    bool has_default_time;    /* A row without a time gets `default_time`. */
    int64_t default_time;
    bool is_time_column;
    bool has_periods;       /* In 04:00-05:00 the second half is an end, and not an offset. */
    bool is_utc;            /* By its name, whatever the zone of the others. */
    bool is_placed_by_rows; /* Its repeated times are flagged, and left as the first. */
    bool is_key;            /* Of a key, so two spellings may be two things. */
    bool may_be_null;
    bool as_dictionary;
};

/* Times on the wall clock that a change of the zone's offset made doubtful. */
struct wall_time_counts {
    uint64_t skipped;
    uint64_t repeated;
    uint64_t later; /* Those of the repeated that are read as their second occurrence. */
};

struct wall_times {
    struct wall_time_counts counts;

    /* With a zone, for each column of the batch that is placed by rows, a flag for each row; in the
     * arena of its sheets. */
    bool **is_repeated;
};

/* Replaces `batch`, which is empty or an earlier result, with the good rows of `sheet`, and adds
 * the others to the problems of `sheets`. `row` reads a struct, whose type the batch borrows. */
varve_status convert_sheet(struct sheets *sheets, const struct sheet *sheet,
                           const struct reading *row, const struct text_options *options,
                           struct vector *batch, struct wall_times *times, varve_error *err);

#endif
