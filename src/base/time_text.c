#include "base/time_text.h"

#include <stdio.h>

#include "base/bits.h"
#include "base/cursor.h"
#include "base/mem.h"
#include "base/number_text.h"

/* The calendar repeats every 400 years. Years are counted from March, so that a leap day is last.
 */
#define DAYS_PER_ERA 146097
#define DAYS_FROM_YEAR_ZERO 719468

bool civil_is_valid(struct civil_date date)
{
    static const uint8_t longest[] = {31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};

    if (date.month < 1 || date.month > 12 || date.day < 1 || date.day > longest[date.month - 1])
        return false;
    if (date.month != 2 || date.day != 29)
        return true;
    return date.year % 4 == 0 && (date.year % 100 != 0 || date.year % 400 == 0);
}

int64_t days_from_civil(struct civil_date date)
{
    const int64_t year = (int64_t)date.year - (date.month <= 2);
    const int64_t era = floor_div(year, 400);
    const uint32_t year_of_era = (uint32_t)(year - era * 400);
    const uint32_t month = (uint32_t)(date.month > 2 ? date.month - 3 : date.month + 9);
    const uint32_t day_of_year = (153 * month + 2) / 5 + (uint32_t)date.day - 1;
    const uint32_t day_of_era =
        year_of_era * 365 + year_of_era / 4 - year_of_era / 100 + day_of_year;

    return era * DAYS_PER_ERA + day_of_era - DAYS_FROM_YEAR_ZERO;
}

struct civil_date civil_from_days(int64_t days)
{
    const int64_t era = floor_div(days + DAYS_FROM_YEAR_ZERO, DAYS_PER_ERA);
    const int32_t day = (int32_t)(days + DAYS_FROM_YEAR_ZERO - era * DAYS_PER_ERA);
    const int32_t year = (day - day / 1460 + day / 36524 - day / (DAYS_PER_ERA - 1)) / 365;
    const int32_t day_of_year = day - (365 * year + year / 4 - year / 100);
    const int32_t month = (5 * day_of_year + 2) / 153;

    return (struct civil_date){
        .year = (int32_t)(era * 400 + year + (month >= 10)),
        .month = month < 10 ? month + 3 : month - 9,
        .day = day_of_year - (153 * month + 2) / 5 + 1,
    };
}

static bool take_date(struct cursor *in, int64_t *days)
{
    const bool has_sign = cursor_peek(in) == '+' || cursor_peek(in) == '-';
    const bool negative = cursor_take_sign(in);
    struct civil_date date;

    if (!cursor_take_number(in, 4, has_sign ? 7 : 4, &date.year) || !cursor_take(in, '-') ||
        !cursor_take_number(in, 2, 2, &date.month) || !cursor_take(in, '-') ||
        !cursor_take_number(in, 2, 2, &date.day))
        return false;
    if (negative)
        date.year = -date.year;
    if (!civil_is_valid(date))
        return false;
    *days = days_from_civil(date);
    return true;
}

static bool take_time(struct cursor *in, int32_t *seconds, int32_t *nanos)
{
    int32_t hour;
    int32_t minute;
    int32_t second = 0;

    *nanos = 0;
    if (!cursor_take_number(in, 2, 2, &hour) || !cursor_take(in, ':') ||
        !cursor_take_number(in, 2, 2, &minute))
        return false;
    if (cursor_take(in, ':')) {
        if (!cursor_take_number(in, 2, 2, &second))
            return false;
        if (cursor_take(in, '.') && !cursor_take_nanos(in, nanos))
            return false;
    }
    *seconds = hour * 3600 + minute * 60 + second;
    return hour < 24 && minute < 60 && second < 60;
}

static bool take_offset(struct cursor *in, int32_t *seconds)
{
    int32_t hour;
    int32_t minute = 0;
    int32_t second = 0;

    *seconds = 0;
    if (cursor_take(in, 'Z') || cursor_take(in, 'z'))
        return true;
    if (cursor_peek(in) != '+' && cursor_peek(in) != '-')
        return false;
    const bool negative = cursor_take_sign(in);
    if (!cursor_take_number(in, 2, 2, &hour))
        return false;
    if ((cursor_take(in, ':') || !cursor_done(in)) && !cursor_take_number(in, 2, 2, &minute))
        return false;

    /* Before standard time, zones were not whole minutes from UTC. */
    if (cursor_take(in, ':') && !cursor_take_number(in, 2, 2, &second))
        return false;
    *seconds = (hour * 3600 + minute * 60 + second) * (negative ? -1 : 1);
    return hour < 24 && minute < 60 && second < 60;
}

bool date_parse(struct slice text, int32_t *days)
{
    struct cursor in = cursor_of(text);
    int64_t wide;

    if (!take_date(&in, &wide) || !cursor_done(&in) || wide < INT32_MIN || wide > INT32_MAX)
        return false;
    *days = (int32_t)wide;
    return true;
}

bool time_of_day_parse(struct slice text, int64_t *us)
{
    struct cursor in = cursor_of(text);
    int32_t seconds;
    int32_t nanos;

    if (!take_time(&in, &seconds, &nanos) || !cursor_done(&in) || nanos % NS_PER_US)
        return false;
    *us = seconds * US_PER_SECOND + nanos / NS_PER_US;
    return true;
}

bool timestamp_parse_parts(struct slice text, struct timestamp_parts *out)
{
    struct cursor in = cursor_of(text);
    int64_t days;
    int32_t seconds = 0;
    int32_t offset = 0;

    *out = (struct timestamp_parts){0};
    if (!take_date(&in, &days))
        return false;
    if (cursor_take(&in, 'T') || cursor_take(&in, ' ') || cursor_take(&in, 't')) {
        if (!take_time(&in, &seconds, &out->nanos))
            return false;
        out->has_time = true;
        out->has_offset = !cursor_done(&in);
        if (out->has_offset && !take_offset(&in, &offset))
            return false;
    }
    out->seconds = days * SECONDS_PER_DAY + seconds - offset;
    return cursor_done(&in);
}

static bool narrow(int128 wide, int64_t *out)
{
    *out = (int64_t)wide;
    return *out == wide;
}

bool timestamp_parts_to_us(const struct timestamp_parts *parts, int64_t *us)
{
    return parts->nanos % NS_PER_US == 0 &&
           narrow((int128)parts->seconds * US_PER_SECOND + parts->nanos / NS_PER_US, us);
}

bool timestamp_parts_to_ns(const struct timestamp_parts *parts, int64_t *ns)
{
    return narrow((int128)parts->seconds * NS_PER_SECOND + parts->nanos, ns);
}

bool timestamp_parse_us(struct slice text, int64_t *us)
{
    struct timestamp_parts parts;

    return timestamp_parse_parts(text, &parts) && timestamp_parts_to_us(&parts, us);
}

bool timestamp_parse_ns(struct slice text, int64_t *ns)
{
    struct timestamp_parts parts;

    return timestamp_parse_parts(text, &parts) && timestamp_parts_to_ns(&parts, ns);
}

static char *put_padded(char *out, int64_t value, int width)
{
    for (int i = width - 1; i >= 0; i--) {
        out[i] = (char)('0' + value % 10);
        value /= 10;
    }
    return out + width;
}

static char *put_date(char *out, int64_t days)
{
    const struct civil_date date = civil_from_days(days);
    const int32_t year = date.year < 0 ? -date.year : date.year;

    if (date.year < 0 || date.year > 9999)
        *out++ = date.year < 0 ? '-' : '+';
    out = year > 9999 ? out + int64_format(year, out) : put_padded(out, year, 4);
    *out++ = '-';
    out = put_padded(out, date.month, 2);
    *out++ = '-';
    return put_padded(out, date.day, 2);
}

/* `ticks` counts from midnight. */
static char *put_time(char *out, int64_t ticks, int64_t per_second, unsigned style)
{
    const int64_t seconds = ticks / per_second;
    const int64_t fraction = ticks % per_second;

    out = put_padded(out, seconds / 3600, 2);
    *out++ = ':';
    out = put_padded(out, seconds / 60 % 60, 2);
    *out++ = ':';
    out = put_padded(out, seconds % 60, 2);
    if (!fraction && !(style & TIMESTAMP_FULL_FRACTION))
        return out;
    *out++ = '.';
    out = put_padded(out, fraction, per_second == NS_PER_SECOND ? 9 : 6);
    while (!(style & TIMESTAMP_FULL_FRACTION) && out[-1] == '0')
        out--;
    return out;
}

static size_t finish(const char *start, char *end)
{
    *end = '\0';
    return (size_t)(end - start);
}

size_t date_format(int32_t days, char *out)
{
    return finish(out, put_date(out, days));
}

size_t time_of_day_format(int64_t us, char *out)
{
    return finish(out, put_time(out, MAX(us, 0), US_PER_SECOND, TIMESTAMP_PLAIN));
}

static size_t timestamp_format(int64_t ticks, int64_t per_second, unsigned style, char *out)
{
    const int64_t per_day = per_second * SECONDS_PER_DAY;
    const int64_t rest = ticks % per_day;
    char *end = put_date(out, floor_div(ticks, per_day));

    *end++ = style & TIMESTAMP_SPACE ? ' ' : 'T';
    end = put_time(end, rest < 0 ? rest + per_day : rest, per_second, style);
    if (style & (TIMESTAMP_Z | TIMESTAMP_OFFSET))
        end = stpcpy(end, style & TIMESTAMP_Z ? "Z" : "+00:00");
    return finish(out, end);
}

size_t timestamp_format_us(int64_t us, unsigned style, char *out)
{
    return timestamp_format(us, US_PER_SECOND, style, out);
}

size_t timestamp_format_ns(int64_t ns, unsigned style, char *out)
{
    return timestamp_format(ns, NS_PER_SECOND, style, out);
}

bool duration_parse(struct slice text, int64_t *us)
{
    static const struct {
        int64_t us;
        const char *names[5];
    } units[] = {
        {US_PER_SECOND, {"s", "sec", "secs", "second", "seconds"}},
        {US_PER_MINUTE, {"m", "min", "mins", "minute", "minutes"}},
        {US_PER_HOUR, {"h", "hr", "hrs", "hour", "hours"}},
        {US_PER_DAY, {"d", "day", "days"}},
        {7 * US_PER_DAY, {"w", "week", "weeks"}},
        {365 * US_PER_DAY, {"y", "year", "years"}},
    };
    struct cursor in = cursor_of(text);
    int64_t count;

    if (!int64_parse(cursor_take_digits(&in), &count))
        return false;
    const struct slice name = ascii_trim(cursor_rest(&in));
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        for (size_t j = 0; j < COUNT_OF(units[i].names) && units[i].names[j]; j++) {
            if (ascii_is_word(name, units[i].names[j]))
                return !__builtin_mul_overflow(count, units[i].us, us);
        }
    }
    return false;
}

bool duration_is_ambiguous(struct slice text)
{
    struct cursor in = cursor_of(text);

    return cursor_take_digits(&in).length &&
           slice_equal(ascii_trim(cursor_rest(&in)), slice_of_text("M"));
}

bool duration_parse_typed(struct slice text, int64_t *us)
{
    static const char *const names[] = {"mo", "mon", "mons", "month", "months"};
    static const int most_days[] = {0, 31, 62, 92, 123, 153, 184, 215, 245, 276, 306, 337};
    struct cursor in = cursor_of(text);
    int32_t months;

    if (int32_parse(cursor_take_digits(&in), &months)) {
        const int64_t days = (int64_t)(months / 12) * 365 + most_days[months % 12];

        for (size_t i = 0; i < COUNT_OF(names); i++) {
            if (ascii_is_word(ascii_trim(cursor_rest(&in)), names[i]))
                return !__builtin_mul_overflow(days, US_PER_DAY, us);
        }
    }
    return !duration_is_ambiguous(text) && duration_parse(text, us);
}

size_t duration_format(int64_t us, char *out)
{
    static const int64_t sizes[] = {US_PER_DAY, US_PER_HOUR, US_PER_MINUTE, US_PER_SECOND};
    size_t unit = 0;

    while (unit + 1 < COUNT_OF(sizes) && (us == 0 || us % sizes[unit]))
        unit++;
    char *end = out + int64_format(us / sizes[unit], out);
    *end++ = "dhms"[unit];
    return finish(out, end);
}

void duration_spell(int64_t us, char out[TIME_TEXT_SIZE])
{
    const size_t digits = duration_format(us, out) - 1;
    const char unit = out[digits];
    const char *word = unit == 'd'   ? "day"
                       : unit == 'h' ? "hour"
                       : unit == 'm' ? "minute"
                                     : "second";

    (void)snprintf(out + digits, TIME_TEXT_SIZE - digits, " %s%s", word,
                   digits == 1 && *out == '1' ? "" : "s");
}
