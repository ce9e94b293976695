/* Dates and times as people write them. Month and weekday names are English.
 *
 * The rest of this folder chooses the time column, and takes local times to UTC. None of it
 * depends on the locale. */
#ifndef TEXT_TIME_MOMENT_H
#define TEXT_TIME_MOMENT_H

#include "base/cursor.h"
#include "base/error.h"
#include "base/time_text.h"

enum day_order {
    ORDER_UNKNOWN,
    ORDER_DAY_FIRST,
    ORDER_MONTH_FIRST,
};

enum moment_form {
    MOMENT_INVALID,
    MOMENT_PLAIN,       /* It can be read in one way only. */
    MOMENT_PERIOD,      /* A month, a week or 2024-123: in most columns, more likely a label. */
    MOMENT_DAY_FIRST,   /* 31/01/2024 */
    MOMENT_MONTH_FIRST, /* 01/31/2024 */
    MOMENT_EITHER,      /* 01/02/2024 */
};

/* Reads any form that needs no pattern. `order` settles MOMENT_EITHER and nothing else; when it is
 * unknown the day is taken first. */
enum moment_form moment_parse(struct slice text, enum day_order order, struct timestamp_parts *out);

/* A time such as 2024-05-02 04:00-05:00, which ends in an offset or in the end of a period. */
struct period {
    struct slice start;
    int32_t start_minute; /* Of its day. */
    int32_t minutes;      /* Not above 0 if it would run through midnight. */
    bool is_certain;      /* No zone has such an offset. */
};

/* Only for text that ends in a digit, a colon and two digits. */
bool moment_take_period(struct slice text, struct period *out);

static inline bool moment_split_period(struct slice text, struct period *out)
{
    return text.length > 16 && text.data[text.length - 3] == ':' &&
           text.data[text.length - 6] != ':' && moment_take_period(text, out);
}

/* Spreadsheets and Access put a time of day alone on 30 or 31 December 1899. */
static inline bool moment_is_on_day_zero(const struct timestamp_parts *parts)
{
    return parts->seconds < INT64_C(-25567) * SECONDS_PER_DAY &&
           parts->seconds >= INT64_C(-25569) * SECONDS_PER_DAY;
}

/* A time of day on a 12- or 24-hour clock, up to 24:00. */
bool moment_parse_clock(struct slice text, struct timestamp_parts *out);

/* A count of units since the epoch, which may have a fraction or an exponent. */
bool moment_parse_epoch(struct slice text, int64_t unit_ns, struct timestamp_parts *out);

/* Patterns are those of strptime, as far as docs/import.md lists them. `*order` says whether the
 * day or the month leads. */
varve_status moment_check_pattern(const char *pattern, enum day_order *order, varve_error *err);
bool moment_parse_pattern(struct slice text, const char *pattern, struct timestamp_parts *out);

/* Z, UTC or GMT, a signed offset, or one of each. */
bool moment_take_offset(struct cursor *in, int32_t *seconds);

#endif
