#include "text/time/moment_fields.h"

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
