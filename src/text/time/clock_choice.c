#include "text/time/clock_choice.h"

#include "base/mem.h"
#include "text/time/choice.h"

#define SHAPES_DIGITS (SHAPE_BIT(SHAPE_INTEGER) | SHAPE_BIT(SHAPE_IDENTIFIER))
#define LONGEST_WORD 24

enum likeness {
    UNLIKE_CLOCKS,
    MAYBE_CLOCKS,
    SURELY_CLOCKS,
};

/* The name without brackets, digits and the like, in lower case. */
static const char *letters_of(struct slice name, char storage[LONGEST_WORD + 1])
{
    size_t length = 0;

    for (size_t i = 0; i < name.length && name.data[i] != '(' && length < LONGEST_WORD; i++) {
        if (ascii_is_letter(name.data[i]) || name.data[i] >= 0x80)
            storage[length++] = (char)ascii_lower(name.data[i]);
    }
    storage[length] = '\0';
    return storage;
}

static bool names_clock(struct slice name)
{
    static const char *const words[] = {
        "time",   "timeofday", "starttime",  "hhmm",          "hhmmss",    "hour", "hr",
        "hh",     "he",        "hourending", "hourbeginning", "hourofday", "zeit", "uhrzeit",
        "stunde", "hora",      "heure",      "ora",           "tijd",      "uur",  "tid"};
    char storage[LONGEST_WORD + 1];
    const char *letters = letters_of(name, storage);

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcmp(letters, words[i]) == 0)
            return true;
    }
    return false;
}

static bool names_duration(struct slice name)
{
    char storage[LONGEST_WORD + 1];
    const char *letters = letters_of(name, storage);

    return strstr(letters, "duration") || strstr(letters, "elapsed") || strstr(letters, "dauer");
}

bool clock_is_resembled(const struct evidence *column)
{
    const struct example *example = column->examples[SHAPE_TEXT];
    int32_t hour;
    int32_t minute;

    if (!example || !tally_is_mostly(&column->tally, SHAPE_BIT(SHAPE_TEXT)))
        return false;

    struct cursor in = cursor_of(slice_of_text(example->text));
    if (!cursor_take_number(&in, 1, 2, &hour) || hour > 24)
        return false;
    if (cursor_take(&in, '.'))
        return cursor_take_number(&in, 2, 2, &minute) && minute < 60 && cursor_take(&in, '.') &&
               cursor_take_digits(&in).length == 2 && cursor_done(&in);
    return (cursor_take(&in, ':') || cursor_take(&in, 'h')) &&
           cursor_take_number(&in, 2, 2, &minute) && minute < 60 && cursor_peek(&in) != '/';
}

unsigned clock_digits(const struct evidence *column)
{
    const struct example *padded = column->examples[SHAPE_IDENTIFIER];
    const size_t width = padded ? strlen(padded->text) : 0;
    const uint64_t largest = column->tally.largest;

    if (!tally_is_mostly(&column->tally, SHAPES_DIGITS) || largest > 240000 || width > 6)
        return 0;
    if (width > 4 || largest > 2400)
        return 6;
    if (width > 2 || largest >= 100)
        return 4;
    return largest <= 24 ? 2 : 0;
}

/* Whether its numbers go round the clock, as hours, half hours, quarters, HHMM or HHMMSS. */
static bool spans_day(const struct evidence *column)
{
    static const uint64_t ends[][3] = {
        {1, 23, 24}, {1, 47, 48}, {1, 95, 96}, {100, 2300, 2400}, {10000, 230000, 240000}};
    const struct tally *tally = &column->tally;

    for (size_t i = 0; i < COUNT_OF(ends) && tally_count(tally, SHAPES_DIGITS) >= 24; i++) {
        if (tally->smallest <= ends[i][0] && tally->largest >= ends[i][1] &&
            tally->largest <= ends[i][2])
            return tally_is_mostly(tally, SHAPES_DIGITS);
    }
    return false;
}

static enum likeness judge_column(const struct evidence *sheet, uint32_t position, int dates)
{
    const struct evidence *column = sheet->members[position];
    const struct slice name = intern_key(&sheet->names, position);
    const bool is_next = (int)position == dates + 1;

    /* Those that follow another column of dates are its own. */
    if (names_duration(name) ||
        (position && !is_next && time_holds_dates(sheet->members[position - 1])))
        return UNLIKE_CLOCKS;
    if (tally_is_mostly(&column->tally, SHAPE_BIT(SHAPE_CLOCK)))
        return SURELY_CLOCKS;
    if (clock_is_resembled(column))
        return MAYBE_CLOCKS;
    if (names_clock(name) && tally_count(&column->tally, SHAPES_VALUE))
        return MAYBE_CLOCKS;
    return is_next && spans_day(column) ? MAYBE_CLOCKS : UNLIKE_CLOCKS;
}

varve_status clock_choose_column(const struct evidence *sheet, int dates, const bool *is_spoken_for,
                                 int *out, varve_error *err)
{
    const struct slice date_name = intern_key(&sheet->names, (uint32_t)dates);
    unsigned best = 0;
    size_t ties = 0;

    *out = -1;
    for (uint32_t i = 0; i < sheet->names.count; i++) {
        const enum likeness likeness =
            (int)i == dates || is_spoken_for[i] ? UNLIKE_CLOCKS : judge_column(sheet, i, dates);
        const unsigned rank = 2 * likeness + names_clock(intern_key(&sheet->names, i));

        if (!likeness || rank < best)
            continue;
        ties = rank == best ? ties + 1 : 0;
        *out = ties ? *out : (int)i;
        best = rank;
    }
    if (*out < 0)
        return VARVE_OK;

    /* Times that are all at midnight may be whole times. */
    const struct slice name = intern_key(&sheet->names, (uint32_t)*out);
    const bool is_named = names_clock(name);
    if (!ties && (is_named || !sheet->members[dates]->tally.has_time_of_day) &&
        (best >= 2 * SURELY_CLOCKS ||
         (is_named && clock_is_resembled(sheet->members[*out]) &&
          !strchr(sheet->members[*out]->examples[SHAPE_TEXT]->text, '-'))))
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     "column '%.*s' may hold the time of day of the dates in '%.*s'; give "
                     "--time-column '%.*s,%.*s' to join them, or '%.*s,none' for the dates alone",
                     SLICE_ARGS(name), SLICE_ARGS(date_name), SLICE_ARGS(date_name),
                     SLICE_ARGS(name), SLICE_ARGS(date_name));
}
