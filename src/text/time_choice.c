#include "text/time_choice.h"

#include "base/mem.h"
#include "table/contract.h"
#include "text/names.h"

#define SHAPES_EPOCH (SHAPES_NUMBER | SHAPE_BIT(SHAPE_IDENTIFIER))

/* 1970 and 2100, in the days since 1899 by which spreadsheets count. */
#define FIRST_LIKELY_SHEET_DAY 25569
#define LAST_LIKELY_SHEET_DAY 73051

/* A unit is guessed only if it puts the times between 1973 and 2286. */
#define FIRST_LIKELY_SECOND UINT64_C(100000000)
#define LAST_LIKELY_SECOND UINT64_C(9999999999)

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
    return 2 * tally_count(&column->tally, shapes) > tally_count(&column->tally, SHAPES_VALUE);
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
        const bool maybe_durations = mostly(column, SHAPES_EPOCH | SHAPE_BIT(SHAPE_CLOCK));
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

bool time_find_pair(const struct evidence *sheet, int *dates, int *clocks)
{
    static const char *const words[] = {"zeit", "uhrzeit", "hora", "heure", "ora", "tijd", "tid"};
    size_t date_count = 0;
    size_t clock_count = 0;

    for (uint32_t i = 0; i < sheet->names.count; i++) {
        const struct evidence *column = sheet->members[i];
        const struct slice name = intern_key(&sheet->names, i);
        const bool starts_with_time = contains(slice_of(name.data, MIN(name.length, 4)), "time");

        if (mostly(column, SHAPES_TIME) && !slice_equal(name, slice_of_text(INGEST_COLUMN_NAME))) {
            date_count += column->tally.has_time_of_day ? 2 : 1;
            *dates = (int)i;
        } else if (mostly(column, SHAPE_BIT(SHAPE_CLOCK)) &&
                   (starts_with_time || names_is_one_of(name, words, COUNT_OF(words)))) {
            clock_count++;
            *clocks = (int)i;
        }
    }
    return date_count == 1 && clock_count == 1;
}

varve_status time_read_numbers(const struct evidence *column, bool is_line_protocol,
                               struct reading *reading, struct notes *notes, varve_error *err)
{
    const struct tally *tally = &column->tally;
    const char *name = reading->field->name;
    const struct epoch_unit *unit = time_likely_unit(tally->largest);

    /* A stray number among written times is an error on its own line. */
    if (reading->epoch_unit_ns || reading->time_pattern || !mostly(column, SHAPES_EPOCH))
        return VARVE_OK;
    reading->time_pattern = is_line_protocol ? NULL : likely_pattern(tally);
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
    if (!unit)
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
