#include "text/time/moment.h"

#include "base/mem.h"
#include "base/number_text.h"

/* The pieces of a written time, shared by the free-form and the pattern parser. */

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

static bool take_word(struct cursor *in, const char *word)
{
    const struct slice rest = cursor_rest(in);
    const size_t length = strlen(word);

    if (rest.length < length || !ascii_is_word(slice_of(rest.data, length), word))
        return false;
    in->at += length;
    return true;
}

/* One of `names`, whole or cut to three letters or more. Returns its number from 1, or 0. */
static int32_t take_name(struct cursor *in, const char *const *names, size_t count)
{
    struct cursor ahead = *in;

    while (ascii_is_letter(cursor_peek(&ahead)))
        ahead.at++;

    const struct slice word = slice_of(in->at, (size_t)(ahead.at - in->at));
    for (size_t i = 0; i < count && word.length >= 3; i++) {
        if ((uint8_t)names[i][0] == ascii_lower(word.data[0]) && word.length <= strlen(names[i]) &&
            ascii_equal_fold(word, slice_of(names[i], word.length))) {
            *in = ahead;
            return (int32_t)i + 1;
        }
    }
    return 0;
}

static bool moment_take_month_name(struct cursor *in, int32_t *month)
{
    static const char *const names[] = {"january",   "february", "march",    "april",
                                        "may",       "june",     "july",     "august",
                                        "september", "october",  "november", "december"};

    *month = take_name(in, names, COUNT_OF(names));
    return *month != 0;
}

static bool moment_take_weekday_name(struct cursor *in)
{
    static const char *const names[] = {"monday", "tuesday",  "wednesday", "thursday",
                                        "friday", "saturday", "sunday"};

    return take_name(in, names, COUNT_OF(names)) != 0;
}

static bool moment_take_half_day(struct cursor *in, enum half_day *out)
{
    if (take_word(in, "am") || take_word(in, "a.m."))
        *out = HALF_DAY_AM;
    else if (take_word(in, "pm") || take_word(in, "p.m."))
        *out = HALF_DAY_PM;
    else
        return false;
    return true;
}

/* An optional point or comma with its digits. */
static void moment_take_fraction(struct cursor *in, int32_t *nanos)
{
    struct cursor ahead = *in;

    if ((cursor_take(&ahead, '.') || cursor_take(&ahead, ',')) && cursor_take_nanos(&ahead, nanos))
        *in = ahead;
}

bool moment_take_offset(struct cursor *in, int32_t *seconds)
{
    struct cursor ahead = *in;
    const bool named =
        take_word(&ahead, "z") || take_word(&ahead, "utc") || take_word(&ahead, "gmt");
    const uint8_t sign = cursor_peek(&ahead);
    int32_t hour = 0;
    int32_t minute = 0;

    if (cursor_take(&ahead, '+') || cursor_take(&ahead, '-')) {
        if (!cursor_take_number(&ahead, 1, 2, &hour))
            return false;
        if ((cursor_take(&ahead, ':') || ascii_is_digit(cursor_peek(&ahead))) &&
            !cursor_take_number(&ahead, 2, 2, &minute))
            return false;
    } else if (!named) {
        return false;
    }
    if (hour > 23 || minute > 59)
        return false;
    *seconds = (hour * 3600 + minute * 60) * (sign == '-' ? -1 : 1);
    *in = ahead;
    return true;
}

/* Needs the year to be set already. */
static bool moment_set_day_of_year(struct moment_fields *fields, int32_t day)
{
    const bool leap = civil_is_valid((struct civil_date){fields->date.year, 2, 29});

    fields->date.month = 1;
    fields->date.day = 1;
    fields->extra_days = day - 1;
    return day >= 1 && day <= 365 + leap;
}

/* False if a field is out of range. */
static bool moment_assemble(const struct moment_fields *fields, struct timestamp_parts *out)
{
    int32_t hour = fields->hour;

    if (fields->half_day) {
        if (hour > 12)
            return false;
        hour = hour % 12 + (fields->half_day == HALF_DAY_PM ? 12 : 0);
    }

    const int32_t seconds = hour * 3600 + fields->minute * 60 + fields->second;
    if (!civil_is_valid(fields->date) || fields->minute > 59 || fields->second > 59 ||
        seconds + (fields->nanos > 0) > SECONDS_PER_DAY)
        return false;

    const int64_t days = days_from_civil(fields->date) + fields->extra_days;
    *out = (struct timestamp_parts){
        .seconds = days * SECONDS_PER_DAY + seconds - fields->offset,
        .nanos = fields->nanos,
        .has_time = fields->has_time,
        .has_offset = fields->has_offset,
    };
    return true;
}

#define SHORTEST_DATE 7 /* 2024-05 */
#define LONGEST_MOMENT 80
#define ISO_SECONDS_LENGTH 19
#define DAY_MINUTES (24 * 60)

static bool take_spaces(struct cursor *in)
{
    const struct slice narrow = slice_of_text("\xE2\x80\xAF"); /* Browsers put it before AM. */
    const uint8_t *start = in->at;

    while (cursor_take(in, ' '))
        continue;
    if (slice_starts_with(cursor_rest(in), narrow))
        in->at += narrow.length;
    return in->at != start;
}

static bool is_date_separator(uint8_t c)
{
    return c == '-' || c == '/' || c == '.';
}

/* Whatever stands between a month's name and its numbers. */
static void skip_punctuation(struct cursor *in)
{
    while (is_date_separator(cursor_peek(in)) || cursor_peek(in) == ',' || cursor_peek(in) == ' ')
        in->at++;
}

static enum moment_form take_week(struct cursor *in, struct moment_fields *fields)
{
    int32_t week;
    int32_t weekday = 1;

    if (!cursor_take_number(in, 2, 2, &week))
        return MOMENT_INVALID;
    cursor_take(in, '-');
    const bool has_day = cursor_take_number(in, 1, 1, &weekday);

    /* Week 1 holds 4 January, and a week belongs to the year of its Thursday. */
    fields->date = (struct civil_date){fields->date.year, 1, 4};
    const int64_t fourth = days_from_civil(fields->date);
    const int32_t monday = 7 * (week - 1) - (int32_t)((fourth % 7 + 10) % 7);
    fields->extra_days = monday + weekday - 1;
    if (weekday < 1 || weekday > 7 ||
        civil_from_days(fourth + monday + 3).year != fields->date.year)
        return MOMENT_INVALID;
    return has_day ? MOMENT_PLAIN : MOMENT_PERIOD;
}

static enum moment_form take_year_first(struct cursor *in, struct moment_fields *fields)
{
    struct civil_date *date = &fields->date;
    int32_t day_of_year;

    cursor_take_number(in, 4, 4, &date->year);
    const char separator = (char)cursor_peek(in);
    if (is_date_separator((uint8_t)separator))
        in->at++;
    if (cursor_take(in, 'W'))
        return take_week(in, fields);
    if (!is_date_separator((uint8_t)separator))
        return MOMENT_INVALID;
    if (separator == '-' && cursor_take_number(in, 3, 3, &day_of_year))
        return moment_set_day_of_year(fields, day_of_year) ? MOMENT_PERIOD : MOMENT_INVALID;
    if (!cursor_take_number(in, 1, 2, &date->month) && !moment_take_month_name(in, &date->month))
        return MOMENT_INVALID;
    if (cursor_done(in) && separator != '.')
        return MOMENT_PERIOD;
    return cursor_take(in, separator) && cursor_take_number(in, 1, 2, &date->day) ? MOMENT_PLAIN
                                                                                  : MOMENT_INVALID;
}

/* 31 Jan 2024, 31/01/2024, 01/31/2024 or 01/2024. */
static enum moment_form take_year_last(struct cursor *in, enum day_order order,
                                       struct civil_date *date)
{
    int32_t first = 0;
    int32_t second;

    cursor_take_number(in, 1, 2, &first);
    struct cursor named = *in;
    skip_punctuation(&named);
    if (moment_take_month_name(&named, &date->month)) {
        *in = named;
        date->day = first;
        skip_punctuation(in);
        return cursor_take_number(in, 4, 4, &date->year) ? MOMENT_PLAIN : MOMENT_INVALID;
    }

    const char separator = (char)cursor_peek(in);
    if (!is_date_separator((uint8_t)separator))
        return MOMENT_INVALID;
    in->at++;
    if (separator == '/' && cursor_take_number(in, 4, 4, &date->year)) {
        date->month = first;
        return cursor_done(in) ? MOMENT_PERIOD : MOMENT_INVALID;
    }
    if (!cursor_take_number(in, 1, 2, &second) || !cursor_take(in, separator) ||
        !cursor_take_number(in, 4, 4, &date->year))
        return MOMENT_INVALID;

    const bool month_first = second > 12 || (first <= 12 && order == ORDER_MONTH_FIRST);
    date->month = month_first ? first : second;
    date->day = month_first ? second : first;
    if (first > 12 || second > 12)
        return month_first ? MOMENT_MONTH_FIRST : MOMENT_DAY_FIRST;
    return first == second ? MOMENT_PLAIN : MOMENT_EITHER;
}

/* January 31, 2024 or Jan 2024. */
static enum moment_form take_name_first(struct cursor *in, struct civil_date *date)
{
    if (!moment_take_month_name(in, &date->month))
        return MOMENT_INVALID;
    skip_punctuation(in);
    if (cursor_take_number(in, 4, 4, &date->year))
        return cursor_done(in) ? MOMENT_PERIOD : MOMENT_INVALID;
    if (!cursor_take_number(in, 1, 2, &date->day) || ascii_is_digit(cursor_peek(in)))
        return MOMENT_INVALID;
    skip_punctuation(in);
    return cursor_take_number(in, 4, 4, &date->year) ? MOMENT_PLAIN : MOMENT_INVALID;
}

static enum moment_form take_date(struct cursor *in, enum day_order order,
                                  struct moment_fields *fields)
{
    struct cursor ahead = *in;

    switch (cursor_take_digits(&ahead).length) {
    case 0:
        return take_name_first(in, &fields->date);
    case 1:
    case 2:
        return take_year_last(in, order, &fields->date);
    case 4:
        return take_year_first(in, fields);
    case 8:
        cursor_take_number(in, 4, 4, &fields->date.year);
        cursor_take_number(in, 2, 2, &fields->date.month);
        cursor_take_number(in, 2, 2, &fields->date.day);
        return MOMENT_PLAIN;
    default:
        return MOMENT_INVALID;
    }
}

/* After a T, ISO 8601 also allows 074500, 0745 and 07. */
static bool take_clock(struct cursor *in, bool after_t, struct moment_fields *fields)
{
    bool has_minutes = false;

    if (!cursor_take_number(in, after_t ? 2 : 1, 2, &fields->hour))
        return false;
    if (cursor_take(in, ':')) {
        has_minutes = true;
        if (!cursor_take_number(in, 2, 2, &fields->minute))
            return false;
        if (cursor_take(in, ':')) {
            if (!cursor_take_number(in, 2, 2, &fields->second))
                return false;
            moment_take_fraction(in, &fields->nanos);
        }
    } else if (after_t && cursor_take_number(in, 2, 2, &fields->minute) &&
               cursor_take_number(in, 2, 2, &fields->second)) {
        moment_take_fraction(in, &fields->nanos);
    }
    take_spaces(in);
    fields->has_time = true;
    return moment_take_half_day(in, &fields->half_day) || has_minutes || after_t;
}

/* A zone's name after a numeric offset adds nothing: +0100 CET, +01:00[Europe/Berlin]. */
static void skip_zone_name(struct cursor *in)
{
    struct cursor ahead = *in;

    if (cursor_peek(in) == '[' && in->end[-1] == ']') {
        in->at = in->end;
    } else if (take_spaces(&ahead) && !moment_take_half_day(&ahead, &(enum half_day){0})) {
        while (ascii_is_letter(cursor_peek(&ahead)))
            ahead.at++;
        *in = ahead;
    }
}

/* 18.00.00, which by itself may as well be a date or a version. */
static bool take_dotted_clock(struct cursor *in, struct moment_fields *fields)
{
    struct moment_fields found = *fields;
    struct cursor ahead = *in;

    if (!cursor_take_number(&ahead, 1, 2, &found.hour) || !cursor_take(&ahead, '.') ||
        !cursor_take_number(&ahead, 2, 2, &found.minute) || !cursor_take(&ahead, '.') ||
        !cursor_take_number(&ahead, 2, 2, &found.second))
        return false;
    moment_take_fraction(&ahead, &found.nanos);
    found.has_time = true;
    *fields = found;
    *in = ahead;
    return true;
}

static bool take_time(struct cursor *in, struct moment_fields *fields)
{
    const bool after_t = cursor_take(in, 'T') || cursor_take(in, 't');

    if (!after_t) {
        const bool marked = cursor_take(in, ',') || cursor_take(in, ':') || cursor_take(in, '_');
        if (!take_spaces(in) && !marked)
            return false;
    }
    if (!take_dotted_clock(in, fields) && !take_clock(in, after_t, fields))
        return false;
    take_spaces(in);
    fields->has_offset = moment_take_offset(in, &fields->offset);
    if (fields->has_offset)
        skip_zone_name(in);
    return cursor_done(in);
}

/* Checks eight bytes against a layout in which 0 stands for any digit, and gives the number that
 * each two neighbouring digits make, in the byte of the first. */
static inline bool match_layout(const uint8_t *at, const char *layout, const char *limits,
                                uint8_t pairs[8])
{
    const uint64_t values = load_u64(at) ^ load_u64(layout);

    store_u64(pairs, values * 10 + (values >> 8));
    return !((values | (values + load_u64(limits))) & UINT64_C(0x8080808080808080));
}

/* Nearly all times are 2024-05-02T07:45:00, with a fraction or a Z at most. */
static inline bool parse_common(struct slice text, struct timestamp_parts *out)
{
    uint8_t date[8];
    uint8_t time[8];

    /* A `v` (0x76) carries into the top bit above 9, and 0x7F above 0. */
    if (text.length < ISO_SECONDS_LENGTH ||
        !match_layout(text.data, "0000-00-", "vvvv\x7Fvv\x7F", date) ||
        !match_layout(text.data + 11, "00:00:00", "vv\x7Fvv\x7Fvv", time) ||
        !ascii_is_digit(text.data[8]) || !ascii_is_digit(text.data[9]) ||
        (text.data[10] != 'T' && text.data[10] != ' '))
        return false;

    const struct civil_date day = {date[0] * 100 + date[2], date[5],
                                   (text.data[8] - '0') * 10 + text.data[9] - '0'};
    struct cursor in = {text.data + ISO_SECONDS_LENGTH, text.data + text.length};
    int32_t nanos = 0;
    if (cursor_take(&in, '.') && !cursor_take_nanos(&in, &nanos))
        return false;

    const bool has_offset = cursor_take(&in, 'Z');
    if (!cursor_done(&in) || time[0] > 23 || time[3] > 59 || time[6] > 59 || !civil_is_valid(day))
        return false;
    *out = (struct timestamp_parts){
        .seconds = days_from_civil(day) * SECONDS_PER_DAY + time[0] * 3600 + time[3] * 60 + time[6],
        .nanos = nanos,
        .has_time = true,
        .has_offset = has_offset,
    };
    return true;
}

static enum moment_form parse_any(struct slice text, enum day_order order,
                                  struct timestamp_parts *out)
{
    struct moment_fields fields = {.date.day = 1};
    struct cursor in = cursor_of(text);

    if (moment_take_weekday_name(&in))
        skip_punctuation(&in);

    const enum moment_form form = take_date(&in, order, &fields);
    if (!form || (!cursor_done(&in) && !take_time(&in, &fields)) || !moment_assemble(&fields, out))
        return MOMENT_INVALID;
    return form == MOMENT_PERIOD && fields.has_time ? MOMENT_PLAIN : form;
}

enum moment_form moment_parse(struct slice text, enum day_order order, struct timestamp_parts *out)
{
    if (parse_common(text, out))
        return MOMENT_PLAIN;
    if (text.length < SHORTEST_DATE || text.length > LONGEST_MOMENT)
        return MOMENT_INVALID;
    return parse_any(text, order, out);
}

/* Takes H:MM or HH:MM off the end of `text`, with the spaces after it. */
static bool take_last_minute(struct slice *text, int32_t *out)
{
    size_t at;
    int32_t hour;
    int32_t minute;

    *text = ascii_trim(*text);
    if (text->length <= 5)
        return false;
    at = text->length - (ascii_is_digit(text->data[text->length - 5]) ? 5 : 4);

    struct cursor in = {text->data + at, text->data + text->length};
    if (!cursor_take_number(&in, 1, 2, &hour) || !cursor_take(&in, ':') ||
        !cursor_take_number(&in, 2, 2, &minute) || minute > 59)
        return false;
    text->length = at;
    *out = hour * 60 + minute;
    return *out <= DAY_MINUTES;
}

bool moment_take_period(struct slice text, struct period *out)
{
    int32_t start;
    int32_t end;

    if (!take_last_minute(&text, &end))
        return false;

    const bool is_spaced = text.data[text.length - 1] == ' ';
    text = ascii_trim(text);
    if (!text.length || text.data[--text.length] != '-')
        return false;

    const struct slice whole_start = ascii_trim(text);
    if (!take_last_minute(&text, &start) || text.data[text.length - 1] == ':')
        return false;

    /* Newfoundland and the Marquesas are behind by half hours, and Venezuela was. */
    const bool may_be_offset =
        !is_spaced && end <= 12 * 60 &&
        (end % 60 == 0 || end == 150 || end == 210 || end == 270 || end == 570);
    const int32_t minutes = (end ? end : DAY_MINUTES) - start;
    *out = (struct period){whole_start, start, minutes, !may_be_offset};
    return true;
}

bool moment_parse_clock(struct slice text, struct timestamp_parts *out)
{
    struct moment_fields fields = {.date = {1970, 1, 1}};
    struct cursor in = cursor_of(text);

    return take_clock(&in, false, &fields) && cursor_done(&in) && moment_assemble(&fields, out);
}

bool moment_parse_epoch(struct slice text, int64_t unit_ns, struct timestamp_parts *out)
{
    const int64_t per_second = NS_PER_SECOND / unit_ns;
    int64_t count;
    int128 ns;
    int scale = 0;

    *out = (struct timestamp_parts){.has_time = true, .has_offset = true};
    if (int64_parse(text, &count)) {
        const int64_t rest = count % per_second;

        out->seconds = count / per_second - (rest < 0);
        out->nanos = (int32_t)((rest < 0 ? rest + per_second : rest) * unit_ns);
        return true;
    }
    for (int64_t unit = unit_ns; unit > 1; unit /= 10)
        scale++;
    if (!decimal_parse(text, 27, scale, &ns))
        return false;

    const int32_t rest = (int32_t)(ns % NS_PER_SECOND);
    out->seconds = (int64_t)(ns / NS_PER_SECOND) - (rest < 0);
    out->nanos = rest < 0 ? rest + (int32_t)NS_PER_SECOND : rest;
    return true;
}

#define DIRECTIVES "YymdejbBaAHIMSfpzFT%"
#define CENTURY_PIVOT 69 /* As in POSIX: 69 is 1969, and 68 is 2068. */

varve_status moment_check_pattern(const char *pattern, enum day_order *order, varve_error *err)
{
    bool has_year = false;

    *order = ORDER_UNKNOWN;
    for (const char *at = strchr(pattern, '%'); at; at = strchr(at + 2, '%')) {
        if (!at[1] || !strchr(DIRECTIVES, at[1]))
            return error_set(err, VARVE_INVALID,
                             "--time-format '%s': unknown directive '%.2s'; the letters are %s",
                             pattern, at, DIRECTIVES);
        if (!has_year && !*order && strchr("dem", at[1]))
            *order = at[1] == 'm' ? ORDER_MONTH_FIRST : ORDER_DAY_FIRST;
        has_year |= strchr("YyF", at[1]) != NULL;
    }
    if (!has_year)
        return error_set(err, VARVE_INVALID,
                         "--time-format '%s' has no year; give dmy, mdy or a pattern such as "
                         "'%%d/%%m/%%Y %%H:%%M'",
                         pattern);
    return VARVE_OK;
}

static bool take_pattern(struct cursor *in, const char *pattern, struct moment_fields *fields);

/* `rest` is the pattern after the directive. A number of two digits needs `fewest` of them. */
static bool take_directive(struct cursor *in, char letter, const char *rest, int fewest,
                           struct moment_fields *fields)
{
    struct civil_date *date = &fields->date;

    switch (letter) {
    case 'Y':
        return cursor_take_number(in, 4, 4, &date->year);
    case 'y':
        if (!cursor_take_number(in, 2, 2, &date->year))
            return false;
        date->year += date->year < CENTURY_PIVOT ? 2000 : 1900;
        return true;
    case 'm':
        return cursor_take_number(in, fewest, 2, &date->month);
    case 'd':
    case 'e':
        return cursor_take_number(in, fewest, 2, &date->day);
    case 'j':
        return cursor_take_number(in, 1, 3, &fields->extra_days) && fields->extra_days > 0;
    case 'b':
    case 'B':
        return moment_take_month_name(in, &date->month);
    case 'a':
    case 'A':
        return moment_take_weekday_name(in);
    case 'H':
    case 'I':
        fields->has_time = true;
        return cursor_take_number(in, fewest, 2, &fields->hour);
    case 'M':
        return cursor_take_number(in, fewest, 2, &fields->minute);
    case 'S':
        if (!cursor_take_number(in, fewest, 2, &fields->second))
            return false;
        if (*rest != '.' && *rest != ',')
            moment_take_fraction(in, &fields->nanos);
        return true;
    case 'f':
        return cursor_take_nanos(in, &fields->nanos);
    case 'p':
        return moment_take_half_day(in, &fields->half_day);
    case 'z':
        fields->has_offset = true;
        return moment_take_offset(in, &fields->offset);
    case 'F':
        return take_pattern(in, "%Y-%m-%d", fields);
    case 'T':
        return take_pattern(in, "%H:%M:", fields) && take_directive(in, 'S', rest, 1, fields);
    default:
        return cursor_take(in, '%');
    }
}

static bool starts_with_number(const char *pattern)
{
    return pattern[0] == '%' && pattern[1] && strchr("YymdHIMS", pattern[1]);
}

static bool take_pattern(struct cursor *in, const char *pattern, struct moment_fields *fields)
{
    for (const char *at = pattern; *at; at++) {
        if (*at == '%') {
            /* Under %H%M, 130 is not 13:00. */
            const bool abuts =
                starts_with_number(at + 2) || (at - pattern >= 2 && starts_with_number(at - 2));

            at++;
            if (!take_directive(in, *at, at + 1, abuts ? 2 : 1, fields))
                return false;
        } else if (*at == ' ') {
            while (cursor_take(in, ' '))
                continue;
        } else if (!cursor_take(in, *at)) {
            return false;
        }
    }
    return true;
}

bool moment_parse_pattern(struct slice text, const char *pattern, struct timestamp_parts *out)
{
    struct moment_fields fields = {.date = {.month = 1, .day = 1}};
    struct cursor in = cursor_of(text);

    if (!take_pattern(&in, pattern, &fields) || !cursor_done(&in))
        return false;
    if (fields.extra_days && !moment_set_day_of_year(&fields, fields.extra_days))
        return false;
    return moment_assemble(&fields, out);
}
