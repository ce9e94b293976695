#include "text/infer/shape.h"

#include <math.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "text/infer/spelling.h"

#define SAFE_DIGITS 18    /* So many always fit in a long. */
#define DOUBLE_DIGITS 15  /* So many always come back from a double. */
#define PRINTED_DIGITS 17 /* So many tell all doubles apart. */
#define AMOUNT_DIGITS 13  /* Before the point, of a sum of money that a double may not hold. */
#define NO_DECIMAL 1000   /* More digits than any decimal has. */
#define STRETCH_BITS 21
#define CONCLUSIVE_TEXTS 128
#define PHONE_DIGITS 8 /* A plus before so many is a telephone number. */

static inline void note_magnitude(struct tally *tally, uint64_t magnitude)
{
    tally->smallest = MIN(tally->smallest, magnitude);
    tally->largest = MAX(tally->largest, magnitude);
}

static void note_finest_place(struct tally *tally, struct slice number)
{
    const uint8_t *point = memchr(number.data, '.', number.length);
    const uint8_t *end = number.data + number.length;
    const uint8_t *whole_end = point ? point : end;

    while (end > number.data && (end[-1] == '0' || end[-1] == '.'))
        end--;

    const ptrdiff_t place = end - whole_end - (end > whole_end);
    tally->finest_place = MAX(tally->finest_place, (int)MIN(place, EPOCH_DIGITS));
}

/* Copies the digits before any exponent, without leading zeros, and returns how many. */
static int significant_digits(struct slice number, char out[PLAIN_NUMBER_SIZE])
{
    int count = 0;

    for (size_t i = 0; i < number.length && number.data[i] != 'e' && count < PLAIN_NUMBER_SIZE;
         i++) {
        if (ascii_is_digit(number.data[i]) && (count || number.data[i] != '0'))
            out[count++] = (char)number.data[i];
    }
    return count;
}

/* Whether the nearest double gives these digits when it is printed with as many. */
static bool prints_back(struct slice number, const char *digits, int count)
{
    char printed[2 * PLAIN_NUMBER_SIZE];
    char again[PLAIN_NUMBER_SIZE];
    double value;

    if (!double_parse(number, &value))
        return false;
    (void)snprintf(printed, sizeof printed, "%.*e", count - 1, value);
    return significant_digits(slice_of_text(printed), again) == count &&
           memcmp(digits, again, (size_t)count) == 0;
}

/* Programs print doubles with up to 17 digits that are not always the nearest, so those count as a
 * double unless they look like a large amount. */
static void note_digits(struct tally *tally, struct slice plain)
{
    const uint8_t *mark = memchr(plain.data, 'e', plain.length);
    const uint8_t *point = memchr(plain.data, '.', plain.length);
    const uint8_t *end = plain.data + plain.length;
    char digits[PLAIN_NUMBER_SIZE];
    int count = significant_digits(plain, digits);
    int32_t power = 0;

    if (mark && !int32_parse(slice_of(mark + 1, (size_t)(end - mark - 1)), &power))
        power = NO_DECIMAL;

    const ptrdiff_t written = point ? (mark ? mark : end) - point - 1 : 0;
    const int places = (int)MAX(MIN((int64_t)written - power, NO_DECIMAL), -NO_DECIMAL);
    const int whole = count ? count - places : 0;
    const bool is_amount = !mark && whole >= AMOUNT_DIGITS && written > 1;

    tally->places = MAX(tally->places, places);
    tally->whole_digits = MAX(tally->whole_digits, whole);
    while (count && digits[count - 1] == '0')
        count--;
    if (count > (is_amount ? DOUBLE_DIGITS : PRINTED_DIGITS))
        tally->beyond_double += !prints_back(plain, digits, count);
}

/* Nearly all numbers are short, with at most a minus and a point. SHAPE_TEXT for the others. */
static inline enum shape shape_of_common_number(struct slice text, struct tally *tally)
{
    const uint8_t *end = text.data + text.length;
    const uint8_t *start = text.data + (text.data[0] == '-');
    const uint8_t *at = start;
    uint64_t whole = 0;

    for (; at < end && ascii_is_digit(*at); at++)
        whole = whole * 10 + (uint64_t)(*at - '0');

    const ptrdiff_t digits = at - start;
    if (!digits || digits > SAFE_DIGITS || (digits > 1 && *start == '0'))
        return SHAPE_TEXT;
    if (digits >= EPOCH_DIGITS)
        note_finest_place(tally, text);
    if (at == end) {
        tally->respelled += !whole && start > text.data;
        note_magnitude(tally, whole);
        return integer_fits_double(whole) ? SHAPE_INTEGER : SHAPE_WIDE_INTEGER;
    }
    if (*at++ != '.')
        return SHAPE_TEXT;

    const ptrdiff_t decimals = end - at;
    for (; at < end; at++) {
        if (!ascii_is_digit(*at))
            return SHAPE_TEXT;
    }
    note_magnitude(tally, whole);
    if (digits >= AMOUNT_DIGITS || digits - !whole + decimals > PRINTED_DIGITS)
        note_digits(tally, text);
    else
        tally->places = MAX(tally->places, (int)decimals);
    return decimals == 3 && digits <= 3 && whole ? SHAPE_POINT_OR_GROUP : SHAPE_POINT;
}

static bool has_byte(struct slice text, char c)
{
    return memchr(text.data, c, text.length) != NULL;
}

static enum shape shape_of_integer(struct slice written, struct slice plain, struct tally *tally)
{
    const size_t sign = plain.data[0] == '-';
    const size_t digits = plain.length - sign;
    int64_t value;

    if (!int64_parse(plain, &value))
        return SHAPE_IDENTIFIER;

    const uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    note_magnitude(tally, magnitude);
    note_finest_place(tally, plain);
    tally->respelled += !spelling_is_plain_integer(written);
    if ((digits > 1 && plain.data[sign] == '0') ||
        (written.data[0] == '+' && digits >= PHONE_DIGITS))
        return SHAPE_IDENTIFIER;
    if (has_byte(written, '.'))
        return SHAPE_POINT_GROUPS;
    if (has_byte(written, ','))
        return SHAPE_COMMA_GROUPS;
    tally->doubtful += has_byte(written, ' ') || !ascii_is_digit(written.data[written.length - 1]);
    return integer_fits_double(magnitude) ? SHAPE_INTEGER : SHAPE_WIDE_INTEGER;
}

static enum shape shape_of_any_number(struct slice text, struct tally *tally)
{
    char storage[2][PLAIN_NUMBER_SIZE];
    const struct slice by_point = spelling_plain_number(text, '.', storage[0]);
    const struct slice by_comma = spelling_plain_number(text, ',', storage[1]);
    const struct slice plain = by_point.length ? by_point : by_comma;
    double value;

    if (!plain.length) {
        if (!double_parse(text, &value) || isfinite(value))
            return SHAPE_TEXT;
        tally->whole_digits = NO_DECIMAL;
        return SHAPE_REAL;
    }

    const bool reads_both_ways = by_point.length && by_comma.length;
    if (reads_both_ways && !slice_equal(by_point, by_comma))
        return has_byte(text, ',') ? SHAPE_COMMA_OR_GROUP : SHAPE_POINT_OR_GROUP;
    if (!has_byte(plain, '.') && !has_byte(plain, 'e'))
        return shape_of_integer(text, plain, tally);
    if (!double_parse(plain, &value))
        return SHAPE_IDENTIFIER;
    note_magnitude(tally, fabs(value) < 0x1p63 ? (uint64_t)fabs(value) : UINT64_MAX);
    note_digits(tally, plain);
    if (reads_both_ways)
        return SHAPE_REAL;
    return by_point.length ? SHAPE_POINT : SHAPE_COMMA;
}

static inline enum shape shape_of_time(struct slice text, const char *pattern, struct tally *tally)
{
    struct timestamp_parts parts;
    enum moment_form form = MOMENT_PLAIN;
    struct period period = {0};

    if (!pattern || !moment_parse_pattern(text, pattern, &parts)) {
        const bool is_period = moment_split_period(text, &period) && period.is_certain;

        form = moment_parse(is_period ? period.start : text, ORDER_UNKNOWN, &parts);
        tally->clocks_on_day_zero += form && moment_is_on_day_zero(&parts);
    }
    if (!form)
        return SHAPE_TEXT;
    if (period.minutes > 0) {
        tally->periods.count++;
        tally->periods.starts |= UINT64_C(1) << period.start_minute / 15 % 64;
        tally->periods.lengths |= UINT64_C(1) << period.minutes / 15 % 64;
    }
    tally->periods.is_certain |= period.is_certain;
    if (form != MOMENT_EITHER) {
        const uint8_t stretch = (uint8_t)(parts.seconds >> STRETCH_BITS);

        tally->stretches[stretch / 64] |= UINT64_C(1) << stretch % 64;
    }
    tally->has_time_of_day |= parts.has_time;
    tally->leaves_midnight = tally->leaves_midnight || parts.seconds % SECONDS_PER_DAY;
    tally->passes_noon = tally->passes_noon || (floor_div(parts.seconds, 3600) % 24 + 24) % 24 > 12;
    tally->has_nanoseconds |= parts.nanos % NS_PER_US != 0;
    tally->lacks_offset |= !parts.has_offset;
    return (enum shape)(SHAPE_MOMENT + form - MOMENT_PLAIN);
}

static enum shape shape_of_uncommon(struct slice text, const char *pattern, struct tally *tally)
{
    struct timestamp_parts parts;
    struct cursor digits = cursor_of(text);
    enum shape shape = SHAPE_TEXT;
    bool truth;

    if (spelling_is_missing(text)) {
        tally->respelled += !spelling_is_null(text);
        return SHAPE_NULL;
    }
    if (cursor_take_digits(&digits).length < text.length)
        shape = shape_of_time(text, pattern, tally);
    if (shape != SHAPE_TEXT)
        return shape;
    if (spelling_boolean(text, &truth))
        return SHAPE_BOOLEAN;
    if (moment_parse_clock(text, &parts))
        return SHAPE_CLOCK;
    return shape_of_any_number(text, tally);
}

static inline enum shape shape_of_bare(struct slice text, const char *pattern, struct tally *tally)
{
    enum shape shape = SHAPE_TEXT;

    if (text.length > 4 && text.data[4] == '-')
        shape = shape_of_time(text, pattern, tally);
    else if (text.length)
        shape = shape_of_common_number(text, tally);
    return shape == SHAPE_TEXT ? shape_of_uncommon(ascii_trim(text), pattern, tally) : shape;
}

static inline enum shape shape_of_cell(const struct cell *cell, const char *pattern,
                                       struct tally *tally)
{
    static const uint8_t declared[] = {
        [CELL_REAL] = SHAPE_REAL,     [CELL_STRING] = SHAPE_TEXT, [CELL_TAG] = SHAPE_TAG,
        [CELL_ENCLOSED] = SHAPE_NULL, [CELL_NULL] = SHAPE_NULL,   [CELL_OBJECT] = SHAPE_OBJECT,
        [CELL_ARRAY] = SHAPE_ARRAY,
    };

    if (cell->kind != CELL_BARE && cell->kind != CELL_LITERAL && cell->kind != CELL_QUOTED)
        return (enum shape)declared[cell->kind];

    const enum shape shape = shape_of_bare(cell_text(cell), pattern, tally);
    if (cell->kind == CELL_BARE)
        return shape;
    if (cell->kind == CELL_QUOTED && shape > SHAPE_NULL && shape <= SHAPE_COMMA_GROUPS)
        tally->doubtful++;
    if (shape == SHAPE_POINT || shape == SHAPE_POINT_OR_GROUP)
        return SHAPE_REAL;
    return shape >= SHAPE_COMMA && shape <= SHAPE_COMMA_GROUPS ? SHAPE_TEXT : shape;
}

/* False for 20, 20.0 and 1.234,00. */
static bool may_have_fraction(struct slice number)
{
    bool has_digits = false;

    for (size_t i = number.length; i-- > 0;) {
        if (number.data[i] == '.' || number.data[i] == ',')
            return has_digits;
        if (ascii_is_letter(number.data[i]))
            return true;
        has_digits |= number.data[i] >= '1' && number.data[i] <= '9';
    }
    return false;
}

void tally_column(struct tally *tally, const struct cell_column *column, const char *pattern,
                  const struct cell *first[SHAPE_COUNT])
{
    const struct cell *cells = column_cells(column);
    const size_t count = column_cell_count(column);
    enum shape shape = SHAPE_NULL;

    for (size_t i = 0; i < count; i++) {
        if (shape != SHAPE_MOMENT || tally->periods.count || tally->clocks_on_day_zero ||
            !cell_equal(&cells[i - 1], &cells[i]))
            shape = shape_of_cell(&cells[i], pattern, tally);
        if (!tally->counts[shape]++)
            first[shape] = &cells[i];
        if (!tally->has_fraction && SHAPE_BIT(shape) & SHAPES_REAL)
            tally->has_fraction = may_have_fraction(cell_text(&cells[i]));

        /* A column that opens with this much text is text, whatever follows. */
        if (shape == SHAPE_TEXT && tally->counts[shape] == CONCLUSIVE_TEXTS &&
            i < 2 * CONCLUSIVE_TEXTS && cells[i].kind == CELL_BARE) {
            tally->counts[shape] += count - i - 1;
            return;
        }
    }
}

void tally_merge(struct tally *into, const struct tally *from)
{
    for (size_t i = 0; i < SHAPE_COUNT; i++) {
        into->counts[i] += from->counts[i];
        into->styles[i] |= from->styles[i];
    }
    into->clocks_on_day_zero += from->clocks_on_day_zero;
    into->periods.count += from->periods.count;
    into->periods.starts |= from->periods.starts;
    into->periods.lengths |= from->periods.lengths;
    into->periods.is_certain |= from->periods.is_certain;
    into->beyond_double += from->beyond_double;
    into->whole_digits = MAX(into->whole_digits, from->whole_digits);
    into->places = MAX(into->places, from->places);
    into->doubtful += from->doubtful;
    into->respelled += from->respelled;
    into->passes_noon |= from->passes_noon;
    into->leaves_midnight |= from->leaves_midnight;
    into->smallest = MIN(into->smallest, from->smallest);
    into->largest = MAX(into->largest, from->largest);
    for (size_t i = 0; i < COUNT_OF(into->stretches); i++)
        into->stretches[i] |= from->stretches[i];
    into->has_fraction |= from->has_fraction;
    into->has_time_of_day |= from->has_time_of_day;
    into->has_nanoseconds |= from->has_nanoseconds;
    into->finest_place = MAX(into->finest_place, from->finest_place);
    into->lacks_offset |= from->lacks_offset;
}

uint64_t tally_count(const struct tally *tally, unsigned shapes)
{
    uint64_t count = 0;

    for (unsigned i = 0; i < SHAPE_COUNT; i++)
        count += shapes & SHAPE_BIT(i) ? tally->counts[i] : 0;
    return count;
}

bool tally_has_periods(const struct tally *tally)
{
    const uint64_t times = tally_count(tally, SHAPES_TIME);

    /* A period through midnight is not counted. An offset does not move on with the clock. */
    if (tally->periods.is_certain)
        return 2 * tally->periods.count >= times;
    return tally->periods.count == times && __builtin_popcountll(tally->periods.lengths) == 1 &&
           __builtin_popcountll(tally->periods.starts) > 1;
}

uint64_t tally_days(const struct tally *tally)
{
    uint64_t count = 0;

    for (size_t i = 0; i < COUNT_OF(tally->stretches); i++)
        count += (uint64_t)__builtin_popcountll(tally->stretches[i]);
    return (count << STRETCH_BITS) / SECONDS_PER_DAY;
}

enum shape shape_of_text(struct slice text, const char *pattern)
{
    struct tally ignored = tally_empty();

    return shape_of_bare(text, pattern, &ignored);
}
