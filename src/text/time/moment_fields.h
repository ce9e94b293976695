/* The pieces of a written time, shared by the free-form and the pattern parser. */
#ifndef TEXT_TIME_MOMENT_FIELDS_H
#define TEXT_TIME_MOMENT_FIELDS_H

#include "text/time/moment.h"

enum half_day {
    HALF_DAY_NONE,
    HALF_DAY_AM,
    HALF_DAY_PM,
};

struct moment_fields {
    struct civil_date date;
    int32_t extra_days; /* For weeks and days of the year. */
    int32_t hour;
    int32_t minute;
    int32_t second;
    int32_t nanos;
    int32_t offset;
    enum half_day half_day;
    bool has_time;
    bool has_offset;
};

bool moment_take_month_name(struct cursor *in, int32_t *month);
bool moment_take_weekday_name(struct cursor *in);
bool moment_take_half_day(struct cursor *in, enum half_day *out);

/* An optional point or comma with its digits. */
void moment_take_fraction(struct cursor *in, int32_t *nanos);

/* Needs the year to be set already. */
bool moment_set_day_of_year(struct moment_fields *fields, int32_t day);

/* False if a field is out of range. */
bool moment_assemble(const struct moment_fields *fields, struct timestamp_parts *out);

#endif
