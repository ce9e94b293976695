/* Dates, times and durations as ISO 8601 text, in the proleptic Gregorian calendar. Nothing here
 * depends on the locale or the host's zone.
 *
 * Parsers take the whole slice, with no space around it, and never round. Formatters write a
 * terminated string of at most TIME_TEXT_SIZE bytes and return its length. */
#ifndef BASE_TIME_TEXT_H
#define BASE_TIME_TEXT_H

#include "base/slice.h"

#define TIME_TEXT_SIZE 48

#define SECONDS_PER_DAY INT64_C(86400)
#define US_PER_MS INT64_C(1000)
#define US_PER_SECOND INT64_C(1000000)
#define US_PER_MINUTE (60 * US_PER_SECOND)
#define US_PER_HOUR (60 * US_PER_MINUTE)
#define US_PER_DAY (24 * US_PER_HOUR)
#define NS_PER_US INT64_C(1000)
#define NS_PER_SECOND INT64_C(1000000000)

struct civil_date {
    int32_t year;
    int32_t month; /* 1 to 12 */
    int32_t day;   /* 1 to 31 */
};

bool civil_is_valid(struct civil_date date);

/* Days count from 1970-01-01. */
int64_t days_from_civil(struct civil_date date);
struct civil_date civil_from_days(int64_t days);

/* YYYY-MM-DD. A year outside 0000 to 9999 has a sign. */
bool date_parse(struct slice text, int32_t *days);
size_t date_format(int32_t days, char *out);

/* HH:MM[:SS[.fraction]], before 24:00. */
bool time_of_day_parse(struct slice text, int64_t *us);
size_t time_of_day_format(int64_t us, char *out);

/* A moment as it was written. */
struct timestamp_parts {
    int64_t seconds; /* Since the epoch: in UTC if there is an offset, else on the wall clock. */
    int32_t nanos;
    bool has_time;
    bool has_offset;
};

/* A date, optionally followed by `T` or a space, a time of day and `Z`, +HH, +HHMM or +HH:MM. */
bool timestamp_parse_parts(struct slice text, struct timestamp_parts *out);

/* False if the moment is out of range, or has digits finer than the unit. */
bool timestamp_parts_to_us(const struct timestamp_parts *parts, int64_t *us);
bool timestamp_parts_to_ns(const struct timestamp_parts *parts, int64_t *ns);

/* Both steps at once. Text without an offset is UTC. */
bool timestamp_parse_us(struct slice text, int64_t *us);
bool timestamp_parse_ns(struct slice text, int64_t *ns);

/* Flags. The plain form is 2024-05-02T07:45:00, with a fraction only as long as it needs to be. */
enum timestamp_style {
    TIMESTAMP_PLAIN = 0,
    TIMESTAMP_SPACE = 1,         /* A space in place of the T. */
    TIMESTAMP_Z = 2,             /* Ends in Z. */
    TIMESTAMP_OFFSET = 4,        /* Ends in +00:00. */
    TIMESTAMP_FULL_FRACTION = 8, /* Always six digits, or nine for nanoseconds. */
};

size_t timestamp_format_us(int64_t us, unsigned style, char *out);
size_t timestamp_format_ns(int64_t ns, unsigned style, char *out);

/* A whole number, optional spaces and one unit from seconds to years (of 365 days), such as `90d`
 * or `1 hour`. Months are not a fixed length, and so not a unit. `M` is minutes: this is for text
 * that may have been stored. */
bool duration_parse(struct slice text, int64_t *us);

/* Whether the unit is `M`, which is months to some and minutes to others. */
bool duration_is_ambiguous(struct slice text);
#define DURATION_AMBIGUOUS "M is ambiguous: write mo for months, or m for minutes"

/* For what a person has just typed. Refuses `M`, and takes months as the most days that so many can
 * have in a year of 365, so that nothing is kept for less time than was asked. */
bool duration_parse_typed(struct slice text, int64_t *us);

/* In the largest of d, h, m and s that divides exactly. `us` is a whole number of seconds. */
size_t duration_format(int64_t us, char *out);

/* The same with the unit as a word: `6 minutes`. */
void duration_spell(int64_t us, char out[TIME_TEXT_SIZE]);

#endif
