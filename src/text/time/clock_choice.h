/* Which column holds the time of day that goes with a column of dates. Its values tell, in any
 * language; a name only chooses among several, or turns a doubt into a question. */
#ifndef TEXT_TIME_CLOCK_CHOICE_H
#define TEXT_TIME_CLOCK_CHOICE_H

#include "text/infer/survey.h"

/* Whether the column has text like a time of day in an unusual form: 18.00.00, 8h30, 08:00Z. */
bool clock_is_resembled(const struct evidence *column);

/* Sets `*out` to the position of the clocks for column `dates`, or to -1. Columns marked in
 * `is_spoken_for` are passed over. A doubt is an error that says what to pass. */
varve_status clock_choose_column(const struct evidence *sheet, int dates, const bool *is_spoken_for,
                                 int *out, varve_error *err);

/* 2, 4 or 6 if the column has numbers that spell HH, HHMM or HHMMSS; else 0. */
unsigned clock_digits(const struct evidence *column);

#endif
