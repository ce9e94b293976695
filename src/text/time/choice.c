#include "text/time/choice.h"

#include "base/mem.h"
#include "table/settings/contract.h"
#include "text/names.h"

#define SHAPES_EPOCH (SHAPES_NUMBER | SHAPE_BIT(SHAPE_IDENTIFIER))

/* 1970 and 2100, in the days since 1899 by which spreadsheets count. */
#define FIRST_LIKELY_SHEET_DAY 25569
#define LAST_LIKELY_SHEET_DAY 73051

/* A unit is guessed only if it puts the times between 1973 and 2286. */
#define FIRST_LIKELY_SECOND UINT64_C(100000000)
#define LAST_LIKELY_SECOND UINT64_C(9999999999)

/* Other ways to count land before these: calendar digits and Windows' FILETIME in the 1970s, and
 * the ticks of .NET, taken for nanoseconds, in 1990. Or they land years from now. */
#define SECOND_OF_1980 UINT64_C(315532800)
#define SECOND_OF_1991 UINT64_C(662688000)
#define SECONDS_AHEAD (INT64_C(3) * 365 * SECONDS_PER_DAY)
#define RELEASE_SECOND INT64_C(1800000000) /* For a host whose clock is not set. */
#define HOUR_OF_1900 UINT64_C(1900010100)

static const struct epoch_unit epoch_units[] = {
    {"seconds", NS_PER_SECOND},
    {"milliseconds", 1000000},
    {"microseconds", NS_PER_US},
    {"nanoseconds", 1},
};

const struct epoch_unit *time_likely_unit(uint64_t magnitude)
{
    for (size_t i = 0; i < COUNT_OF(epoch_units); i++) {
        const uint64_t seconds = magnitude / (uint64_t)(NS_PER_SECOND / epoch_units[i].ns);

        if (seconds >= FIRST_LIKELY_SECOND && seconds <= LAST_LIKELY_SECOND)
            return &epoch_units[i];
    }
    return NULL;
}

varve_status time_note_unit(struct notes *notes, const char *column, const struct epoch_unit *unit,
                            varve_error *err)
{
    return notes_add(notes, err, "Column '%s' is read as %s since 1970; --time-unit changes that.",
                     column, unit->name);
}

/* Numbers that spell a date. As epochs they would be in the 1970s or far ahead. */
static const char *likely_pattern(const struct tally *tally)
{
    static const struct {
        uint64_t first;
        uint64_t last;
        const char *pattern;
    } patterns[] = {
        {18000101, 21991231, "%Y%m%d"},
        {180001010000, 219912312400, "%Y%m%d%H%M"},
        {18000101000000, 21991231240000, "%Y%m%d%H%M%S"},
    };

    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        if (tally->smallest >= patterns[i].first && tally->largest <= patterns[i].last)
            return patterns[i].pattern;
    }
    return NULL;
}

static bool mostly(const struct evidence *column, unsigned shapes)
{
    return tally_is_mostly(&column->tally, shapes);
}

static bool contains(struct slice name, const char *word)
{
    const size_t length = strlen(word);

    for (size_t at = 0; at + length <= name.length; at++) {
        if (ascii_is_word(slice_of(name.data + at, length), word))
            return true;
    }
    return false;
}

static bool hints_at_time(struct slice name)
{
    return contains(name, "time") || contains(name, "date") || contains(name, "epoch") ||
           contains(name, "_ts") || contains(name, "ts_") || contains(name, "_at") ||
           ascii_is_word(name, "t");
}

/* Higher is likelier; 0 is no candidate. */
static int rank_column(struct slice name, const struct evidence *column)
{
    const struct tally *tally = &column->tally;
    const bool likely_numbers =
        mostly(column, SHAPES_EPOCH) && (time_likely_unit(tally->largest) || likely_pattern(tally));

    if (slice_equal(name, slice_of_text(INGEST_COLUMN_NAME)))
        return 0;
    if (names_is_time(name)) {
        const bool maybe_durations =
            mostly(column, SHAPES_EPOCH | SHAPE_BIT(SHAPE_CLOCK)) || clock_is_resembled(column);
        return likely_numbers || !maybe_durations ? 4 : 1;
    }
    if (mostly(column, SHAPES_TIME))
        return 3;
    if (!hints_at_time(name))
        return 0;
    return likely_numbers ? 3 : 0;
}

varve_status time_choose_column(const struct evidence *sheet, int *out, varve_error *err)
{
    int best = 0;
    int rival = -1;

    for (uint32_t i = 0; i < sheet->names.count; i++) {
        const int rank = rank_column(intern_key(&sheet->names, i), sheet->members[i]);

        if (rank > best) {
            best = rank;
            *out = (int)i;
            rival = -1;
        } else if (rank == best && rival < 0) {
            rival = (int)i;
        }
    }
    if (!best)
        return error_set(err, VARVE_INVALID,
                         "no column looks like a time; name it with --time-column, and its form "
                         "with --time-format or --time-unit, or give --no-time-column");
    if (rival >= 0)
        return error_set(err, VARVE_INVALID,
                         "both '%.*s' and '%.*s' look like the time; choose with --time-column",
                         SLICE_ARGS(intern_key(&sheet->names, (uint32_t)*out)),
                         SLICE_ARGS(intern_key(&sheet->names, (uint32_t)rival)));
    return VARVE_OK;
}

bool time_holds_dates(const struct evidence *column)
{
    const char *pattern = mostly(column, SHAPES_EPOCH) ? likely_pattern(&column->tally) : NULL;

    if (pattern)
        return strcmp(pattern, "%Y%m%d") == 0;
    return mostly(column, SHAPES_TIME) && !column->tally.leaves_midnight;
}

/* Whether the digits are YYYYMMDDHH. */
static bool spells_hour(uint64_t number)
{
    const uint64_t date = number / 100;

    return date >= 18000101 && date <= 21991231 && number % 100 <= 24 &&
           civil_is_valid((struct civil_date){(int32_t)(date / 10000), (int32_t)(date / 100 % 100),
                                              (int32_t)(date % 100)});
}

static bool is_far_ahead(uint64_t count, const struct epoch_unit *unit, int64_t now_us)
{
    const int64_t horizon = MAX(now_us / US_PER_SECOND, RELEASE_SECOND) + SECONDS_AHEAD;

    return count / (uint64_t)(NS_PER_SECOND / unit->ns) > (uint64_t)horizon;
}

bool time_is_doubtful_epoch(uint64_t smallest, uint64_t largest, int64_t now_us)
{
    const struct epoch_unit *unit = time_likely_unit(largest);

    if (!unit || is_far_ahead(smallest, unit, now_us))
        return true;
    if (spells_hour(largest) && (is_far_ahead(largest, unit, now_us) ||
                                 (spells_hour(smallest) && smallest >= HOUR_OF_1900)))
        return true;
    return largest / (uint64_t)(NS_PER_SECOND / unit->ns) <
           (unit->ns == 1 ? SECOND_OF_1991 : SECOND_OF_1980);
}

varve_status time_read_numbers(const struct evidence *column, bool is_line_protocol, int64_t now_us,
                               struct reading *reading, struct notes *notes, varve_error *err)
{
    const struct tally *tally = &column->tally;
    const char *name = reading->field->name;
    const struct epoch_unit *unit = time_likely_unit(tally->largest);

    /* A stray number among written times is an error on its own line. */
    if (reading->epoch_unit_ns || reading->time_pattern || !mostly(column, SHAPES_EPOCH))
        return VARVE_OK;
    reading->time_pattern = is_line_protocol ? NULL : likely_pattern(tally);
    if (!is_line_protocol && spells_hour(tally->smallest) && spells_hour(tally->largest) &&
        is_far_ahead(tally->largest, unit, now_us))
        reading->time_pattern = "%Y%m%d%H";
    if (reading->time_pattern)
        return notes_add(notes, err, "Column '%s' is read as %s; --time-unit reads it as an epoch.",
                         name, reading->time_pattern);
    if (!unit && is_line_protocol && tally->largest < FIRST_LIKELY_SECOND)
        unit = &epoch_units[0];

    const struct example *example = evidence_example(column, SHAPES_EPOCH);
    if (!unit && tally->smallest >= FIRST_LIKELY_SHEET_DAY &&
        tally->largest <= LAST_LIKELY_SHEET_DAY)
        return error_set(err, VARVE_INVALID,
                         "%s: column '%s': '%s' looks like a spreadsheet's day number; export the "
                         "column as dates, or give --time-unit if it is a count since 1970",
                         example->place, name, example->text);
    if (!unit ||
        (!is_line_protocol && time_is_doubtful_epoch(tally->smallest, tally->largest, now_us)))
        return error_set(err, VARVE_INVALID,
                         "%s: column '%s': cannot tell what time '%s' is; give --time-unit s, ms, "
                         "us or ns for a count since 1970, or --time-format, such as %%Y",
                         example->place, name, example->text);

    const struct epoch_unit *other = time_likely_unit(tally->smallest);
    if (other && other != unit)
        return error_set(err, VARVE_INVALID,
                         "%s: column '%s' seems to hold both %s and %s; give --time-unit",
                         example->place, name, other->name, unit->name);
    reading->epoch_unit_ns = unit->ns;
    return time_note_unit(notes, name, unit, err);
}

bool time_has_nanoseconds(const struct evidence *column, const struct reading *reading)
{
    int unit_digits = 0;

    for (int64_t unit = reading->epoch_unit_ns; unit > 1; unit /= 10)
        unit_digits++;
    return column->tally.has_nanoseconds ||
           (reading->epoch_unit_ns && unit_digits - column->tally.finest_place < 3);
}

uint64_t time_days_covered(const struct evidence *column, const struct reading *reading)
{
    const struct tally *tally = &column->tally;
    const uint64_t year_days = 365;

    if (!mostly(column, SHAPES_EPOCH) || tally->smallest > tally->largest)
        return tally_days(tally);

    uint64_t per_day = 1; /* Near enough for 20240502. */
    if (reading->epoch_unit_ns)
        per_day = (uint64_t)(SECONDS_PER_DAY * (NS_PER_SECOND / reading->epoch_unit_ns));
    else if (tally->largest >= FIRST_LIKELY_SECOND)
        return 0;

    /* The two ends may be strays, so they count for a year at most. */
    return MIN((tally->largest - tally->smallest) / per_day, year_days);
}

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
