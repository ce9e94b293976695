/* Which column of a sheet is the time, and how its numbers are to be read. */
#ifndef TEXT_TIME_CHOICE_H
#define TEXT_TIME_CHOICE_H

#include "text/convert.h"
#include "text/infer/survey.h"
#include "text/notes.h"

struct epoch_unit {
    const char *name;
    int64_t ns;
};

/* The unit in which a count since 1970 is a likely time, or NULL. */
const struct epoch_unit *time_likely_unit(uint64_t magnitude);
varve_status time_note_unit(struct notes *notes, const char *column, const struct epoch_unit *unit,
                            varve_error *err);

/* The position of the one obvious time column. Otherwise an error says what to pass. */
varve_status time_choose_column(const struct evidence *sheet, int *out, varve_error *err);

/* Whether the column holds days, with no time of day other than midnight. */
bool time_holds_dates(const struct evidence *column);

/* Whether counts in this range may well be something else than units since 1970. */
bool time_is_doubtful_epoch(uint64_t smallest, uint64_t largest, int64_t now_us);

/* Sets the epoch unit, or a pattern such as %Y%m%d, for a column of times that holds numbers. */
varve_status time_read_numbers(const struct evidence *column, bool is_line_protocol, int64_t now_us,
                               struct reading *reading, struct notes *notes, varve_error *err);

/* Roughly how many days the column's times cover. */
uint64_t time_days_covered(const struct evidence *column, const struct reading *reading);

/* Whether a time of the column, when read this way, is finer than a microsecond. */
bool time_has_nanoseconds(const struct evidence *column, const struct reading *reading);

/* Which column holds the time of day that goes with a column of dates. Its values tell, in any
 * language; a name only chooses among several, or turns a doubt into a question. */

/* Whether the column has text like a time of day in an unusual form: 18.00.00, 8h30, 08:00Z. */
bool clock_is_resembled(const struct evidence *column);

/* Sets `*out` to the position of the clocks for column `dates`, or to -1. Columns marked in
 * `is_spoken_for` are passed over. A doubt is an error that says what to pass. */
varve_status clock_choose_column(const struct evidence *sheet, int dates, const bool *is_spoken_for,
                                 int *out, varve_error *err);

/* 2, 4 or 6 if the column has numbers that spell HH, HHMM or HHMMSS; else 0. */
unsigned clock_digits(const struct evidence *column);

#endif
