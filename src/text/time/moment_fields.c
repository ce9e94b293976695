#include "text/time/moment_fields.h"

#include "base/mem.h"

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

bool moment_take_month_name(struct cursor *in, int32_t *month)
{
    static const char *const names[] = {"january",   "february", "march",    "april",
                                        "may",       "june",     "july",     "august",
                                        "september", "october",  "november", "december"};

    *month = take_name(in, names, COUNT_OF(names));
    return *month != 0;
}

bool moment_take_weekday_name(struct cursor *in)
{
    static const char *const names[] = {"monday", "tuesday",  "wednesday", "thursday",
                                        "friday", "saturday", "sunday"};

    return take_name(in, names, COUNT_OF(names)) != 0;
}

bool moment_take_half_day(struct cursor *in, enum half_day *out)
{
    if (take_word(in, "am") || take_word(in, "a.m."))
        *out = HALF_DAY_AM;
    else if (take_word(in, "pm") || take_word(in, "p.m."))
        *out = HALF_DAY_PM;
    else
        return false;
    return true;
}

void moment_take_fraction(struct cursor *in, int32_t *nanos)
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

bool moment_set_day_of_year(struct moment_fields *fields, int32_t day)
{
    const bool leap = civil_is_valid((struct civil_date){fields->date.year, 2, 29});

    fields->date.month = 1;
    fields->date.day = 1;
    fields->extra_days = day - 1;
    return day >= 1 && day <= 365 + leap;
}

bool moment_assemble(const struct moment_fields *fields, struct timestamp_parts *out)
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
